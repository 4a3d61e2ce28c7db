"""The GRU diagnoser as a LightningModule."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional.classification import multiclass_f1_score

from faultsmith.diagnosis.network import Diagnoser
from faultsmith.plants.hazard import CLASSES, hazard_score, severity
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.training.learner import Learner

EARLY_ROWS = 8  # drawn at each step, beside the last row
LOUDEST = 1.5  # training noise is up to this many times the sensors'


class GRUModule(Learner):
    """Learns each run's class from what its sensors would show. Runs are labelled by their own score."""

    network: Diagnoser
    noise: Tensor

    def __init__(self, process: Process, spec: Mapping[str, Any], seed: int) -> None:
        super().__init__(spec, seed)
        self.process = process
        self.network = Diagnoser(process, spec)
        self.register_buffer("noise", process.noise()[self.network.columns].float(), persistent=False)

    def prepare(self, train: Runs) -> None:
        """Take the scaling from the training runs."""
        self.network.fit_scaling(train.values[..., self.network.columns], self._targets(train.values, train.conditions))

    def _targets(self, values: Tensor, conditions: Tensor) -> Tensor:
        return torch.cat([hazard_score(self.process, values)[:, None], conditions], dim=1)

    def losses(self, values: Tensor, conditions: Tensor) -> dict[str, Tensor]:
        readings = values[..., self.network.columns]
        if self.spec["noise"]:
            strength = LOUDEST * torch.rand_like(readings[:, :1])
            readings = readings + strength * self.noise * torch.randn_like(readings)
        last = values.shape[1] - 1
        rows = torch.randint(last, (1 + EARLY_ROWS * self.spec["early"],), device=self.device)
        rows[0] = last
        verdict = self.network(readings, rows)
        labels = severity(self.process, values)[:, None].expand(-1, len(rows))
        entropy = functional.cross_entropy(verdict.logits.mT, labels, reduction="none")
        # A Laplace likelihood: the score's dense signal sharpens the class boundaries.
        width = verdict.spread / 2**0.5
        gap = (verdict.mean - self._targets(values, conditions)[:, None]).abs()
        surprise = gap / width + (width / self.network.target_std).log()
        terms = {"class": _balance(entropy), "hazard": _balance(surprise[..., 0])}
        terms["cause"] = _balance(surprise[..., 1:].sum(2) / max(conditions.shape[1], 1))
        return terms | {"loss": terms["class"] + self.spec["side_weight"] * (terms["hazard"] + terms["cause"] / 2)}

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        values, _ = batch
        logits = self.network(values[..., self.network.columns], torch.tensor([-1], device=self.device)).logits[:, 0]
        labels = severity(self.process, values)
        scores = {
            "validation/loss": functional.cross_entropy(logits, labels),
            "validation/macro_f1": multiclass_f1_score(logits, labels, len(CLASSES)),
        }
        self.log_dict(scores, batch_size=len(values))


def _balance(losses: Tensor) -> Tensor:
    """Average (run, row) so that the last row, which comes first, counts as much as all the others."""
    return (losses[:, 0].mean() + losses[:, 1:].mean()) / 2 if losses.shape[1] > 1 else losses.mean()
