"""Flowsheets as ProcGNN sees them: units are nodes, streams are edges, and all outlets enter one node."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from faultsmith.errors import InputError
from faultsmith.flowsheet.catalogue import TYPES
from faultsmith.flowsheet.direct import Direct
from faultsmith.flowsheet.sheet import Flowsheet
from faultsmith.flowsheet.streams import H2O, N2, O2, Samples
from faultsmith.flowsheet.surrogate import Examples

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
    sheets: int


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
    node_parts, edge_parts = (
        torch.tensor(nodes, device=device).T.contiguous(),
        torch.tensor(edges, device=device).T.contiguous(),
    )
    return Graph(
        *node_parts, *edge_parts, torch.tensor(pairs, dtype=torch.long, device=device).view(-1, 3).T, len(sheets)
    )  # type: ignore[call-arg]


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
                values[:, index, SLOTS.index(slot)] = (
                    np.log(value + 1e-6) if key in ("P", "tail_P", "others", "ratio") else value
                )
            elif (name, key) in varied:
                raise InputError(f"the graph networks have no input for {name}.{key}; fix it, or use model=balanced")
    return torch.from_numpy(values), torch.from_numpy(_logarithm(totals)[:, None]).float()


def _logarithm(flows: np.ndarray) -> np.ndarray:
    return np.log(np.where(flows > 1e-9, flows, np.nan))


def block(*sizes: int, dropout: float) -> nn.Sequential:
    """Return Linear, LayerNorm, GELU, dropout, Linear."""
    inputs, hidden, outputs = sizes
    return nn.Sequential(
        nn.Linear(inputs, hidden), nn.LayerNorm(hidden), nn.GELU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
    )


def plain(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Return Linear, GELU, Linear."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class GraphNetwork(Direct):
    """The encoders, the decoder and the three heads. A subclass writes `propagate`.

    Tensors are (node or edge, sample, feature). Sizes are the published ones at a width of 384, and scale with it.
    """

    centre: Tensor  # of the values: (token, slot), and a last row for the feeds' totals
    spread: Tensor

    def __init__(self, spec: Mapping[str, Any], sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width, dropout = spec["width"], spec["dropout"]
        self.node_role, self.node_token = nn.Embedding(3, 32), nn.Embedding(len(TOKENS), 24)
        self.operating = plain(2 * len(SLOTS), 64, 64)
        self.node_encoder = block(120, width, width, dropout=dropout)
        self.edge_role, self.edge_id, self.structure = (
            nn.Embedding(3, 24),
            nn.Embedding(STREAM_IDS, 32),
            nn.Embedding(3, 16),
        )
        self.edge_encoder = block(72, width, width, dropout=dropout)
        self.feed_encoder = plain(2 * len(FEEDS), 32, 64)
        self.decoder = block(4 * width + 64, 2 * width, width, dropout=dropout).append(nn.LayerNorm(width))
        thin, wide = max(width // 4, 32), max(width // 3, 48)
        self.heads = nn.ModuleList([plain(width, thin, 2), plain(width, thin, 1), plain(width, wide, 7)])
        self.register_buffer("centre", torch.zeros(len(TOKENS) + 1, len(SLOTS)))
        self.register_buffer("spread", torch.zeros(len(TOKENS) + 1, len(SLOTS)))
        self.graphs: dict[tuple, Graph] = {}

    def propagate(self, nodes: Tensor, edges: Tensor, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        """Return the nodes, the edges, which have one sample, and each flowsheet's summary (sheet, sample, width)."""
        raise NotImplementedError

    def inputs(self, sheet: Flowsheet, points: np.ndarray) -> Examples:
        return operating_values(sheet, points, self.spec.get("ratios", True))

    def prepare(self, samples: Sequence[Samples]) -> list[Examples]:
        train = super().prepare(samples)
        graphs = [build_graph([sheet], torch.device("cpu")) for sheet in self.sheets]
        for token in (~self.spread.any(1)).nonzero().flatten().tolist():
            if token == len(TOKENS):
                values = nn.functional.pad(torch.cat([group[1][:, 0] for group in train]), (0, len(SLOTS) - len(FEEDS)))
            else:
                parts = zip(train, graphs, strict=True)
                values = torch.cat([group[0][:, graph.node_token == token].flatten(0, 1) for group, graph in parts])
            self.centre[token] = values.nanmean(0).nan_to_num()
            spread = (values - self.centre[token]).square().nanmean(0).sqrt()
            self.spread[token] = spread.maximum(1e-2 * self.centre[token].abs()).nan_to_num()
        return train

    def _masked(self, values: Tensor, tokens: Tensor | slice) -> Tensor:
        """Return z-scores and their masks. A value of a kind that training never saw counts as none."""
        centre, spread = (part[tokens, None, : values.shape[2]] for part in (self.centre, self.spread))
        known = values.transpose(0, 1).isfinite() & (spread > 0)
        return torch.cat([((values.transpose(0, 1) - centre) / spread).where(known, 0), known], dim=2)

    def codes(self, sheets: Sequence[Flowsheet], *inputs: Tensor) -> Tensor:
        values, feeds = inputs
        if (key := (*sheets, values.device)) not in self.graphs:
            self.graphs[key] = build_graph(sheets, values.device)
        graph = self.graphs[key]
        fixed = torch.cat([self.node_role(graph.node_role), self.node_token(graph.node_token)], dim=1)
        nodes = joined(self.node_encoder, fixed[:, None], self.operating(self._masked(values, graph.node_token)))
        parts = [self.edge_role(graph.edge_role), self.edge_id(graph.edge_id), self.structure(graph.edge_role)]
        nodes, edges, summary = self.propagate(nodes, self.edge_encoder(torch.cat(parts, dim=1))[:, None], graph)
        whole = torch.cat([summary, self.feed_encoder(self._masked(feeds, slice(-1, None)))], dim=2)
        ends = (nodes.index_select(0, end) for end in (graph.source, graph.target))
        streams = joined(self.decoder, *ends, edges, whole.index_select(0, graph.node_sheet[graph.source]))
        state, flow, logits = (head(streams) for head in self.heads)
        # The softmax has a temperature of 0.5.
        return self.unscaled(torch.cat([state, flow, 2 * logits], dim=2)).transpose(0, 1)


def joined(network: Any, *parts: Tensor) -> Tensor:
    """Apply layers to the concatenation of `parts`. A part that all samples share is multiplied once."""
    first, *rest = network
    weights = first.weight.split([part.shape[2] for part in parts], dim=1)
    shared = sum(
        (part @ weight.T for part, weight in zip(parts, weights, strict=True) if part.shape[1] == 1), first.bias
    )
    x = sum((part @ weight.T for part, weight in zip(parts, weights, strict=True) if part.shape[1] > 1), shared)
    for layer in rest:
        x = layer(x)
    return x
