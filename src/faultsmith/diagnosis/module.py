"""The GRU diagnoser as a LightningModule, and its batches."""

import torch
from torch import Tensor
from torch.nn import functional
from torchmetrics.functional.classification import multiclass_f1_score

from faultsmith.diagnosis.loading import build_diagnoser
from faultsmith.diagnosis.network import Diagnoser, Verdict
from faultsmith.diagnosis.sensors import sensor_noise, spoil
from faultsmith.diagnosis.window_gru import WindowGRU
from faultsmith.plants.hazard import CLASSES
from faultsmith.plants.process import Process
from faultsmith.records.by_class import scores_of
from faultsmith.records.runs import Runs
from faultsmith.settings.models import DiagnoserSettings
from faultsmith.training.checkpoints import DIAGNOSER, Checkpoint
from faultsmith.training.learner import Learner

EARLY_ROWS = 4  # drawn at each step, beside the last row
LOUD, LOUDEST, LOUD_RUNS = 1.5, 4.0, 0.08  # training noise is up to so many times the sensors', the more in this share
QUIET_RUNS, QUIET_CHANNELS = 0.2, 0.15  # shares that get none
SPOILED = 6  # one window in this many gets a faulty sensor
SHARP = 0.05  # scaled spread of the score, below which a run's likelihood counts for less
CAUSE_WEIGHT, CAUSE_SPREAD_WEIGHT, TRACKING_WEIGHT = 2.0, 0.125, 10.0


def batch_of(process: Process, windows: Runs) -> tuple[Tensor, ...]:
    """Return what `GRUModule.losses` takes. Runs are labelled by their own score."""
    targets = torch.cat([scores_of(process, windows)[:, None], windows.conditions], dim=1).float()
    return windows.values.float(), targets, *(windows.notes[name] for name in ("first", "start_up", "changed"))


class GRUModule(Learner):
    """Learns each window's class, score and conditions from what its sensors would show."""

    role = DIAGNOSER
    network: Diagnoser
    spec: DiagnoserSettings
    noise: Tensor
    columns: Tensor

    def __init__(self, process: Process, spec: DiagnoserSettings, seed: int = 0) -> None:
        super().__init__(spec, seed)
        self.network = build_diagnoser(process, spec)
        self.register_buffer("columns", torch.tensor(self.network.columns), persistent=False)
        self.register_buffer("noise", process.noise()[self.columns].float(), persistent=False)
        self.about = {"process": process.spec, "coverage": torch.empty(0, 2, len(process.conditions))}

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "GRUModule":
        return cls(checkpoint.process, checkpoint.model.as_a(DiagnoserSettings), seed)

    def losses(
        self, values: Tensor, targets: Tensor, first: Tensor, start_up: Tensor, changed: Tensor
    ) -> dict[str, Tensor]:
        network, readings = self.network, values.index_select(2, self.columns)
        noise = sensor_noise(self.noise, network.std)
        if self.spec.noise:
            readings = readings + _loudness(readings) * noise * torch.randn_like(readings)
        # A warning is won or lost in the first rows, so they are drawn more often.
        drawn = (network.rows - 1) * torch.rand(EARLY_ROWS * self.spec.early, device=self.device) ** 1.5
        rows = functional.pad(drawn.long(), (1, 0), value=network.rows - 1)
        if not isinstance(network, WindowGRU):
            return self._verdict_losses(network(readings, first, rows), targets, rows >= changed[:, None])

        spoiled = len(values) // SPOILED
        faulty, faults = spoil(readings[:spoiled], noise, network.span, network.std)
        verdict, begun, tracked = network.find(torch.cat([faulty, readings[spoiled:]]), first, rows)
        # A faulty sensor only has to be found.
        sound = slice(spoiled, None)
        terms = self._verdict_losses(
            Verdict(*(part[sound] for part in verdict)), targets[sound], rows >= changed[sound, None]
        )
        surprisal = -verdict.sensors.log_softmax(2)
        sensors = _balance(torch.cat([(surprisal[:spoiled] * faults[:, rows]).sum(2), surprisal[sound, :, 0]]))
        tracking = (tracked[sound] - network.to_track(values[sound])).abs().mean()
        beginning = functional.binary_cross_entropy_with_logits(begun[sound, 0], start_up[sound].float())
        total = terms["loss"] + sensors + beginning + TRACKING_WEIGHT * tracking
        return terms | {"sensors": sensors, "tracking": tracking, "start_up": beginning, "loss": total}

    def _verdict_losses(self, verdict: Verdict, targets: Tensor, in_force: Tensor) -> dict[str, Tensor]:
        """`in_force` (run, row) marks the rows by which the conditions in `targets` had begun."""
        labels = self._labels(targets)[:, None].expand(-1, in_force.shape[1])
        gap, spread = (
            part / self.network.target_std for part in ((verdict.mean - targets[:, None]).abs(), verdict.spread)
        )
        # A Laplace likelihood: the score's dense signal sharpens the class boundaries.
        score = 2**0.5 * gap[..., 0] / spread[..., 0] + spread[..., 0].log()
        # A likelihood would reward certainty about the many healthy runs, and give up on the faulty ones. So estimates
        # learn from their plain error, and spreads from the errors that are left.
        gap, width = gap[..., 1:], spread[..., 1:]
        misfit = functional.huber_loss(gap.detach() / width, torch.zeros_like(gap), reduction="none", delta=3.0)
        causes = CAUSE_WEIGHT * gap + CAUSE_SPREAD_WEIGHT * (misfit + width.log())
        terms = {
            "class": _balance(functional.cross_entropy(verdict.logits.mT, labels, reduction="none")),
            "hazard": _balance(score * (spread[..., 0].detach() / SHARP).clamp(max=1).sqrt()),
            "cause": _balance(in_force * causes.sum(2) / max(causes.shape[2], 1)),
        }
        return terms | {"loss": terms["class"] + self.spec.side_weight * (terms["hazard"] + terms["cause"])}

    def _labels(self, targets: Tensor) -> Tensor:
        return torch.bucketize(targets[:, 0].contiguous(), self.network.edges, right=True)

    def validation_step(self, batch: tuple[Tensor, ...]) -> None:
        values, targets, first, *_ = batch
        logits = self.network.judge(values[..., self.columns], first, torch.tensor([-1])).logits[:, 0].to(self.device)
        scores = {
            "validation/loss": functional.cross_entropy(logits, labels := self._labels(targets)),
            "validation/macro_f1": multiclass_f1_score(logits, labels, len(CLASSES)),
        }
        self.log_dict(scores, batch_size=len(values))


def _loudness(readings: Tensor) -> Tensor:
    """Draw each sensor's noise (run, 1, channel), over the stated one. Some have none, and some far too much."""
    by_channel, by_run = torch.rand_like(readings[:, :1]), torch.rand_like(readings[:, :1, :1])
    heard = (torch.rand_like(by_channel) > QUIET_CHANNELS) & (by_run > QUIET_RUNS)
    return heard * by_channel * torch.where(by_run > 1 - LOUD_RUNS, LOUDEST, LOUD)


def _balance(losses: Tensor) -> Tensor:
    """Average (run, row) so that the last row, which comes first, counts as much as all the others."""
    return (losses[:, 0].mean() + losses[:, 1:].mean()) / 2 if losses.shape[1] > 1 else losses.mean()
