"""The base of the surrogates that predict each stream's properties outright, with ProcGNN's loss."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faultsmith.flowsheet.description.balances import KINDS, Balances
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import EMPTY, FRACTIONS, MASS, PROPERTIES, Samples
from faultsmith.flowsheet.surrogates.surrogate import Examples, Surrogate
from faultsmith.settings.models import DirectSettings

TRACE = 1e-6  # added to a mole fraction before its logarithm
SLIGHT = 1e-3  # of the streams' mean flow
OUTLET_WEIGHT = 5
PHASES = (5 / 30, 7 / 30)  # the shares of the training from which the penalties count by half, and in full
CHUNK = 256


def encode(rows: Tensor, logarithmic: bool) -> Tensor:
    """Turn rows (..., PROPERTIES) into T, P, 2 ln(mass flow) and ln(fractions). T and P may be logarithms too."""
    state = rows[..., :MASS].log() if logarithmic else rows[..., :MASS]
    return torch.cat([state, 2 * (rows[..., MASS, None] + EMPTY).log(), (rows[..., FRACTIONS] + TRACE).log()], dim=-1)


def decode(codes: Tensor, present: Tensor, logarithmic: bool) -> Tensor:
    """Undo `encode`, taking the fractions as logits. Species that are not `present` get exactly 0."""
    state = codes[..., :MASS].exp() if logarithmic else codes[..., :MASS]
    x = codes[..., FRACTIONS].masked_fill(~present, -1e4).softmax(-1)
    return torch.cat([state, (codes[..., MASS, None] / 2).clamp(max=40).exp(), x], dim=-1)


class Direct(Surrogate):
    """A subclass writes `inputs` and `codes`. Examples are its inputs followed by the true rows."""

    mean: Tensor  # of the codes of T, P and the flow
    std: Tensor
    spec: DirectSettings

    def __init__(self, spec: DirectSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("std", torch.zeros(3))

    @abstractmethod
    def inputs(self, sheet: Flowsheet, points: np.ndarray) -> Examples:
        """Return what the network reads of set-points (sample, set-point)."""

    @abstractmethod
    def codes(self, sheets: Sequence[Flowsheet], *inputs: Tensor) -> Tensor:
        """Return the encoded properties (sample, stream, 10) of flowsheets whose inputs are laid end to end."""

    def examples(self, samples: Sequence[Samples]) -> list[Examples]:
        return [
            (*self.inputs(sheet, part.points), torch.from_numpy(part.streams[..., : len(PROPERTIES)]).float())
            for sheet, part in zip(self.sheets, samples, strict=True)
        ]

    def prepare(self, samples: Sequence[Samples]) -> list[Examples]:
        train = self.examples(samples)
        if not self.std.any():
            rows = torch.cat([group[-1].flatten(0, 1) for group in train])
            codes = encode(rows[rows[:, MASS] > EMPTY], self.spec.logarithmic)[:, :3]
            self.mean, self.std = codes.mean(0), codes.std(0).clamp(min=1e-3)
        return train

    def unscaled(self, scores: Tensor) -> Tensor:
        """Turn outputs (..., 10) whose first three are z-scores into codes."""
        return torch.cat([self.mean + self.std * scores[..., :3].float(), scores[..., 3:].float()], dim=-1)

    @cached_property
    def _layout(self) -> tuple[Tensor, Tensor, Balances]:
        """Return the training streams' species and weights, and their balances."""
        present = np.concatenate([sheet.present for sheet in self.sheets])
        outlets = np.concatenate([np.isin(range(len(sheet.streams)), sheet.outlets) for sheet in self.sheets])
        weights = self.mean.new_tensor(np.where(outlets, OUTLET_WEIGHT, 1))
        return (
            self.mean.new_tensor(present, dtype=torch.bool),
            weights / weights.mean(),
            Balances(self.sheets, self.mean),
        )

    def losses(self, batch: Examples, progress: float | Tensor) -> dict[str, Tensor]:
        *inputs, true = batch
        codes, (present, weights, balances) = self.codes(self.sheets, *inputs), self._layout
        with torch.autocast(true.device.type, enabled=False):
            rows, wanted = decode(codes, present, self.spec.logarithmic), encode(true, self.spec.logarithmic)
            flowing = true[..., MASS] > EMPTY
            state = self._robust((codes[..., :MASS] - wanted[..., :MASS]) / self.std[:MASS]).sum(-1)
            # An empty stream's flow need only be slight. Left free, it would take a full stream's.
            surplus = (codes[..., MASS] - 2 * (SLIGHT * true[..., MASS].mean(1, keepdim=True)).log()).relu()
            flow = self._robust(torch.where(flowing, codes[..., MASS] - wanted[..., MASS], surplus))
            makeup = self._robust((rows[..., FRACTIONS] + TRACE).log() - wanted[..., FRACTIONS]).mean(-1)
            terms = {"data": (weights * (state / 3 + 2 * flow / 3 + flowing * makeup)).mean()}
            total, strength = terms["data"], sum(0.5 * (progress >= start) for start in PHASES)
            if any((penalties := self.spec.penalties.plain()).values()):
                predicted, truth = balances.totals(rows * flowing[..., None]), balances.totals(true)
                for kind in KINDS:
                    residual = (predicted[kind][0] - predicted[kind][1]) / (truth[kind].sum(0).clamp(min=1) + 1e-6)
                    losses = functional.huber_loss(residual.clamp(-10, 10), torch.zeros_like(residual), "none", 0.5)
                    terms[kind] = losses.sum() / max(losses.numel(), 1)
                    total = total + strength * penalties[kind] * terms[kind]
        return terms | {"loss": total}

    def _robust(self, errors: Tensor) -> Tensor:
        return functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=self.spec.knee)

    @torch.no_grad()
    def predict(self, sheet: Flowsheet, points: np.ndarray) -> np.ndarray:
        pieces = zip(*(part.to(self.mean.device).split(CHUNK) for part in self.inputs(sheet, points)), strict=True)
        codes = torch.cat([self.codes([sheet], *piece).cpu() for piece in pieces]).double()
        return decode(codes, torch.from_numpy(sheet.present), self.spec.logarithmic).numpy()
