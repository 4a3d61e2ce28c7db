"""`balanced`: one network that all units share predicts what each does, and species are carried through the graph.

A unit's inputs are its set-points and the streams that reach it. In training those are the table's, so all units
learn at once. In prediction they are the network's own, from the feeds onwards, and only set-points are given.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faultsmith.errors import InputError, NumericalError
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import H2O, PROPERTIES, VAPOUR, Samples, to_rows, to_states
from faultsmith.flowsheet.description.wiring import Node
from faultsmith.flowsheet.simulator import set_by_points
from faultsmith.flowsheet.simulator.loops import Solve, blank, settle
from faultsmith.flowsheet.surrogates import learned_heat
from faultsmith.flowsheet.surrogates.carrying import EXTENTS, PARAMETERS, Passage
from faultsmith.flowsheet.surrogates.surrogate import Examples, Surrogate
from faultsmith.settings.models import BalancedSettings

# What a node does. Weights depend on this order.
KINDS = (
    *("feed", "heater", "mixer or exchanger", "burner", "compressor", "pump", "turbine", "flash", "separator"),
    *("reformer", "shift", "adiabatic reformer", "adiabatic shift"),
)
ADIABATIC = ("mixer or exchanger", "burner", "adiabatic reformer", "adiabatic shift")  # but for their partners' heat
EMPHASIS = {"mixer or exchanger": 5, "reformer": 2, "adiabatic shift": 2}  # groups in a batch; other kinds have one
FEATURES = 22
IMPORTANCE = (3, 3, 1) * 2 + (1,) * 9  # of the parameters' errors
KNEE = 1e-3
SMALLEST_SCALE, SMALLEST_SPREAD = 1e-3, 0.05
CHUNK = 1024


def kind_of(node: Node) -> str:
    """Return what a node does. Heaters, coolers and the side of an exchanger that sets a temperature do the same."""
    if node.type in ("heater", "cooler", "exchanger", "mixer"):
        return "heater" if node.sets_T else "mixer or exchanger"
    return f"adiabatic {node.type}" if node.type in ("reformer", "shift") and not node.sets_T else node.type


def _features(passage: Passage, warmth: np.ndarray) -> np.ndarray:
    """Describe a node (sample, FEATURES), whatever its throughput."""
    x, given, nothing = passage.flows / passage.moles[:, None], passage.given, np.zeros(len(warmth))
    pressure = np.log(passage.pressures[0])
    conditions = [
        warmth,
        np.log(passage.temperature / 500),
        500 / passage.temperature,
        pressure,
        pressure - np.log(passage.inlet_pressure),
        given.get("efficiency", nothing),
        given.get("approach", nothing) * (passage.node.type != "exchanger"),
        np.log(1 - x[:, H2O] + 1e-3),
    ]
    return np.column_stack([x, np.log(x + 1e-4), *conditions]).astype(np.float32)


class Balanced(Surrogate):
    """It holds no thermodynamic data, and never calls the simulator."""

    mean: Tensor  # of the features, by kind
    std: Tensor
    usual: Tensor  # of the parameters, by kind
    scale: Tensor
    imbalances: Tensor  # see learned_heat.solve

    spec: BalancedSettings

    def __init__(self, spec: BalancedSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width = spec.width
        self.first, self.kind = nn.Linear(FEATURES, width), nn.Embedding(len(KINDS), width)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(spec.layers))
        self.last = nn.Parameter(torch.zeros(len(KINDS) * PARAMETERS, width))
        for name, size in (("mean", FEATURES), ("std", FEATURES), ("usual", PARAMETERS), ("scale", PARAMETERS)):
            self.register_buffer(name, torch.zeros(len(KINDS), size))
        self.register_buffer("imbalances", torch.zeros(learned_heat.TERMS, learned_heat.TERMS, dtype=torch.float64))
        self.register_buffer("importance", torch.tensor(IMPORTANCE), persistent=False)

    def forward(self, features: Tensor, kinds: Tensor) -> Tensor:
        """Return parameters (example, part, PARAMETERS) from features (example, part, FEATURES) and kinds (part,)."""
        # A kind that was never seen has no scale, so it gets no correction.
        x = self.first((features - self.mean[kinds]) / self.std[kinds].clamp(min=SMALLEST_SPREAD)) + self.kind(kinds)
        for layer in self.hidden:
            x = x + layer(nn.functional.silu(x))
        heads = self.last.unflatten(0, (len(KINDS), -1)).index_select(0, kinds)
        return self.usual[kinds] + self.scale[kinds] * torch.einsum("epw,pow->epo", x, heads).float()

    def _visits(self, samples: Sequence[Samples]) -> Iterator[tuple[Passage, np.ndarray, list[np.ndarray]]]:
        """Yield each node of the tables: what enters, its enthalpy's terms less what partners took, and its outlets."""
        for sheet, part in zip(self.sheets, samples, strict=True):
            settings, states = sheet.settings(part.points), to_states(part.streams).swapaxes(0, 1)
            states[..., VAPOUR] = np.nan_to_num(states[..., VAPOUR], nan=1) if self.spec.vapour else 1
            for node in (node for node in sheet.order if kind_of(node) in KINDS):
                hot, partners = sheet.hot_inlet(node), [sheet.nodes[name] for name in node.follows]
                entering = node.inlets + [inlet for each in partners for inlet in each.inlets]
                leaving = [outlet for each in partners for outlet in each.outlets]
                terms = learned_heat.terms(list(states[entering])) - learned_heat.terms(list(states[leaving]))
                passage = Passage(
                    sheet, node, settings[node.unit], list(states[node.inlets]), None if hot is None else states[hot]
                )
                yield passage, terms, list(states[node.outlets])

    def examples(self, samples: Sequence[Samples]) -> list[Examples]:
        found: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
        weights = learned_heat.solve(self.imbalances.cpu().numpy())
        for passage, terms, outlets in self._visits(samples):
            described, flowing = _features(passage, passage.warm(weights, terms)), passage.moles > 1e-12
            found.setdefault(kind_of(passage.node), []).append(
                (described[flowing], passage.parameters(outlets)[flowing])
            )
        groups: list[Examples] = []
        for kind, parts in found.items():
            features, wanted = (
                torch.from_numpy(np.concatenate(each)).float()[:, None] for each in zip(*parts, strict=True)
            )
            if len(features):
                kinds = torch.full((len(features), 1), KINDS.index(kind))
                groups += [(features, kinds, wanted)] * EMPHASIS.get(kind, 1)
        return groups

    def prepare(self, samples: Sequence[Samples]) -> list[Examples]:
        for passage, terms, outlets in self._visits(samples):
            if kind_of(passage.node) in ADIABATIC:
                left = ((terms - learned_heat.terms(outlets)) / passage.moles[:, None])[passage.moles > 1e-12]
                self.imbalances += torch.from_numpy(left.T @ left)
        train = self.examples(samples)
        spread = torch.cat([features[:, 0] for features, _, _ in train]).std(0, correction=0)
        for features, kinds, wanted in train:
            if not self.std[kind := kinds[0, 0]].any():
                # A feature that is steady here may not be on another flowsheet.
                self.mean[kind], self.std[kind] = features[:, 0].mean(0), (spread / 2).clamp(min=SMALLEST_SPREAD)
                self.usual[kind] = wanted[:, 0].nanmean(0).nan_to_num()
                scale = (wanted[:, 0] - self.usual[kind]).square().nanmean(0).sqrt()
                self.scale[kind] = scale.nan_to_num().clamp(min=SMALLEST_SCALE)
        return train

    def losses(self, batch: Examples, progress: float | Tensor) -> dict[str, Tensor]:
        features, kinds, wanted = batch
        errors = (self(features, kinds[0]) - wanted.nan_to_num()) * wanted.isfinite()
        return {"loss": (self.importance * ((errors.square() + KNEE**2).sqrt() - KNEE)).sum(2).mean()}

    def check(self, sheet: Flowsheet) -> None:
        for node in sheet.order:
            if (kind := kind_of(node)) in KINDS and not self.std[KINDS.index(kind)].any():
                raise InputError(f"the model has seen no {kind} like {node.name}; fine-tune it on {sheet.name} first")

    @torch.no_grad()
    def predict(self, sheet: Flowsheet, points: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self._carry(sheet, points[first : first + CHUNK]) for first in range(0, len(points), CHUNK)]
        )

    def _parameters_of(self, node: Node, features: np.ndarray) -> np.ndarray:
        """Run the network on one node. Its answers are logarithms and logits, bounded here against overflow."""
        kinds = torch.tensor([KINDS.index(kind_of(node))], device=self.mean.device)
        parameters = self(torch.from_numpy(features).to(self.mean)[:, None], kinds)[:, 0].clamp(-20, 20)
        parameters[:, :EXTENTS].clamp_(-3, 3)
        return parameters.cpu().double().numpy()

    def _carry(self, sheet: Flowsheet, points: np.ndarray) -> np.ndarray:
        settings = sheet.settings(points)
        known: dict[str, tuple[np.ndarray, np.ndarray, list[np.ndarray]]] = {}
        weights = learned_heat.solve(self.imbalances.cpu().numpy())
        leaders = {name for node in sheet.order for name in node.follows}

        def solver(frozen: bool) -> Solve:
            def solve(node: Node, inlets: list[np.ndarray], hot: np.ndarray | None, taken: np.ndarray | float) -> Any:
                if node.type == "splitter":
                    return set_by_points.split(sheet, node, settings[node.unit], inlets[0]), None
                passage = Passage(sheet, node, settings[node.unit], inlets, hot)
                if frozen:
                    parameters, passage.temperature, passage.pressures = known[node.name]
                    return passage.outlets(parameters), None
                terms = learned_heat.terms(inlets)
                parameters = self._parameters_of(node, _features(passage, passage.warm(weights, terms - taken)))
                known[node.name] = parameters, passage.temperature, passage.pressures
                outlets = passage.outlets(parameters)
                return outlets, learned_heat.terms(outlets) - terms if node.name in leaders else None

            return solve

        states = settle(sheet, solver(False), blank(sheet, len(points), VAPOUR + 1), 3e-4, 25).states
        # The network is too coarse to close a loop exactly, so its last parameters are held while the flows close.
        closed = settle(sheet, solver(True), states, 1e-14, 400)
        if not closed.converged.all():
            raise NumericalError(f"flowsheet {sheet.name}: something builds up in a recycle without end; add a purge")
        return to_rows(np.stack(closed.states, axis=1))[..., : len(PROPERTIES)]
