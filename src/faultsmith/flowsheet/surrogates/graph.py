"""Flowsheets as ProcGNN sees them: units are nodes, streams are edges, and all outlets enter one node."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.catalogue import TYPES
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import H2O, N2, O2, SPECIES

# Weights depend on these orders.
EXCHANGERS = ("hot_T", "cold_T", "approach")
TOKENS = (*(kind for kind in TYPES if kind != "exchanger"), *EXCHANGERS)
FEEDS = ("methane", "air", "water")
RATIOS = ("air ratio", "water ratio")
SLOTS = (
    "H2",
    "CO2",
    "H2O",
    "others",
    "share 0",
    "share 1",
    "P",
    "T",
    *EXCHANGERS,
    "efficiency",
    "drop",
    *FEEDS,
    *RATIOS,
)
ALIASES = {"tail_P": "P", "ratio": "share 0"}
STREAM_IDS = 64  # later streams share the last


class Graph(NamedTuple):
    """Flowsheets side by side. Roles are 0 at a feed, 1 inside and 2 at the outlets."""

    node_role: Tensor
    node_token: Tensor
    node_sheet: Tensor
    source: Tensor
    target: Tensor
    edge_role: Tensor
    edge_id: Tensor
    pairs: Tensor  # (3, pair): a stream at an exchanger, the one that it faces, and 0 if it is the hot one
    members: Tensor  # (sheet, node), whether the node is the flowsheet's
    branches: Tensor  # the streams that leave a unit with several outlets
    rivals: Tensor  # see _rivals


def _unit_names(sheet: Flowsheet) -> list[str]:
    """The node for the outlets comes after these."""
    return [name for name, unit in sheet.units.items() if unit["type"] != "outlet"]


def build_graph(sheets: Sequence[Flowsheet], device: torch.device) -> Graph:
    """Return the structure, which is the same for all samples."""
    nodes: list[tuple[int, int, int]] = []
    edges: list[tuple[int, int, int, int]] = []
    pairs = []
    for number, sheet in enumerate(sheets):
        names, first = _unit_names(sheet), len(edges)
        place = {name: len(nodes) + index for index, name in enumerate(names)}
        for name in names:
            unit = sheet.units[name]
            token = next(key for key in EXCHANGERS if key in unit) if unit["type"] == "exchanger" else unit["type"]
            nodes.append((int(token != "feed"), TOKENS.index(token), number))
            if unit["type"] == "exchanger":
                hot, cold = sheet.nodes[f"{name}.hot"], sheet.nodes[f"{name}.cold"]
                for one, other in zip(hot.inlets + hot.outlets, cold.outlets + cold.inlets, strict=True):
                    pairs += [(first + one, first + other, 0), (first + other, first + one, 1)]
        nodes.append((2, TOKENS.index("outlet"), number))
        for index, stream in enumerate(sheet.streams):
            source, target = (
                place.get(sheet.nodes[end].unit, len(nodes) - 1) for end in (stream.source, stream.target)
            )
            edges.append(
                (source, target, 2 if index in sheet.outlets else nodes[source][0], min(index, STREAM_IDS - 1))
            )
    node_parts, edge_parts = np.transpose(nodes), np.transpose(edges)
    members = node_parts[2] == np.arange(len(sheets))[:, None]
    parts = [*node_parts, *edge_parts, np.array(pairs, int).reshape(-1, 3).T, members, *_rivals(edge_parts[0])]
    return Graph(*(torch.tensor(part, device=device).contiguous() for part in parts))


def _rivals(sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the branches, and a table (outlet, stream) of those that leave each stream's unit, its own first.

    The table counts branches from 2. In it 1 stands for a unit's only outlet, and 0 for none.
    """
    outlets = np.bincount(sources)
    branches = np.flatnonzero(outlets[sources] > 1)
    rivals = np.zeros((outlets.max(), len(sources)), int)
    rivals[0] = 1
    for place, stream in enumerate(branches):
        together = np.flatnonzero(sources[branches] == sources[stream])
        rivals[: len(together), stream] = 2 + np.roll(together, -together.searchsorted(place))
    return branches, rivals


def operating_values(sheet: Flowsheet, points: np.ndarray, ratios: bool) -> tuple[Tensor, Tensor]:
    """Return the nodes' values (sample, node, SLOTS) and the feeds' totals (sample, 1, FEEDS). NaN means none."""
    settings, names = sheet.settings(points), _unit_names(sheet)
    values = np.full((len(points), len(names) + 1, len(SLOTS)), np.nan, np.float32)
    feeds = {}
    for node in (node for node in sheet.order if node.type == "feed"):
        x = sheet.composition(node)
        feeds[node.name] = settings[node.name]["flow"][:, None] * [1 - x[[O2, N2, H2O]].sum(), x[O2] + x[N2], x[H2O]]
    totals = np.sum(list(feeds.values()), axis=0)
    # Methane means the first such feed. With the fuel added in, the ratios would hide the steam-to-carbon ratio.
    totals[:, 0] = next((feeds[name][:, 0] for name in names if name in feeds and feeds[name][0, 0] > 1e-9), 0)
    varied = {(point.unit, point.key) for point in sheet.set_points}
    for index, name in enumerate(names):
        found = {key: value for key, value in settings[name].items() if key != "flow"}
        if name in feeds:
            found |= dict(zip(FEEDS, _logarithm(feeds[name]).T, strict=True))
        if ratios and (name in feeds or sheet.units[name]["type"] == "burner"):
            found |= dict(zip(RATIOS, np.log((totals[:, 1:] + 1e-6) / (totals[:, :1] + 1e-6)).T, strict=True))
        for order, (key, value) in enumerate(found.items()):
            slot = f"share {order}" if key.startswith("to_") else ALIASES.get(key, key)
            if slot in SLOTS:
                values[:, index, SLOTS.index(slot)] = _stretched(key, value)
            elif (name, key) in varied:
                raise InputError(f"the graph networks have no input for {name}.{key}; fix it, or use model=balanced")
    return torch.from_numpy(values), torch.from_numpy(_logarithm(totals)[:, None]).float()


def _stretched(key: str, value: np.ndarray) -> np.ndarray:
    """Put a setting on the scale on which it acts. A separator's shares matter near 1 as they do near 0."""
    if key in (*SPECIES, "others"):
        return logit(value.clip(1e-6, 1 - 1e-6))
    return np.log(np.maximum(value, 1e-6)) if key in ("P", "tail_P", "ratio") else value


def _logarithm(flows: np.ndarray) -> np.ndarray:
    return np.log(np.where(flows > 1e-9, flows, np.nan))
