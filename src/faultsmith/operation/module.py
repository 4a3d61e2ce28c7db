"""The generator of a running plant's records as a LightningModule."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from faultsmith.diffusion.schedule import cosine
from faultsmith.operation.autoregression import Rows, held_out
from faultsmith.operation.habits import FREE
from faultsmith.operation.network import MODES, STEEPNESS, RowDenoiser
from faultsmith.settings.models import OperationSettings
from faultsmith.training.checkpoints import OPERATION, Checkpoint
from faultsmith.training.datamodule import Batch, SteppedData
from faultsmith.training.learner import Learner

HELD_OUT_CELLS = 60_000  # on which each part's say is set
STRETCHES, SURE = 18, 2.0  # of those, and the standard errors by which a part must gain on them


class OperationModule(Learner):
    """Trains a RowDenoiser on the rows that are not held out, and sets each part's say on those that are."""

    role = OPERATION
    network: RowDenoiser

    def __init__(self, tags: int, resting: np.ndarray, spec: OperationSettings, seed: int = 0) -> None:
        super().__init__(spec, seed)
        self.network, self.penalty = RowDenoiser(tags, resting, spec.width), spec.penalty
        self.held_out: Batch = ()

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "OperationModule":
        habits = checkpoint.about["operation"]["habits"]
        return cls(len(habits["order"]), habits["resting"].numpy(), checkpoint.model.as_a(OperationSettings), seed)

    def _parts(self, features: Tensor, leeway: Tensor, modes: Tensor, scores: Tensor, known: Tensor) -> list[Tensor]:
        """Return the own and shared logits and the wanted modes; then the own and shared `out`, and the wanted one."""
        network, free, features = self.network, known & (modes == FREE), self.network.scaled(features)
        own, shared = network.mode_logits(features, modes)
        own = own + leeway[:, network.resting]
        time, noise = torch.rand(len(scores), device=scores.device), torch.randn_like(scores)
        alpha, sigma = cosine(time[:, None])
        outs = network(features, modes, (alpha * scores + sigma * noise) * free, time)
        wanted = modes.masked_fill(~known, -100)[:, network.resting]
        return [own, shared, wanted, *(each * free for each in (*outs, sigma * scores - alpha * noise))]

    def losses(self, *batch: Tensor) -> dict[str, Tensor]:
        own_logits, shared_logits, modes, own, shared, wanted = self._parts(*batch)
        network = self.network
        odds = (_surprise(own_logits, modes) + _surprise(own_logits.detach() + shared_logits, modes)).mean(0).sum()
        denoising = ((own - wanted).square() + (own.detach() + shared - wanted).square()).mean(0).sum()
        sizes = network.odds.size() + network.own.size() + network.shared.size() + network.together.abs().sum()
        prior = (STEEPNESS * network.habits[:, MODES:]).square().sum()
        loss = (odds + denoising + (prior + self.penalty * sizes) / network.rows) / own.shape[1]
        return {"loss": loss, "modes": odds / 2, "denoising": denoising / 2 / own.shape[1]}

    @torch.no_grad()
    def set_say(self, batch: Batch) -> dict[str, Tensor]:
        """Give each part the say that does best on the held-out rows. Return the losses there."""
        self.reseed("validation")
        own_logits, shared_logits, modes, own, shared, wanted = self._parts(*(part.to(self.device) for part in batch))
        say, shares = self.network.say, torch.linspace(0, 1, 6, device=self.device)
        odds = torch.stack([_surprise(own_logits + share * shared_logits, modes) for share in shares])
        best, resting = odds.mean(1).argmin(0), torch.arange(odds.shape[2], device=self.device)
        best *= _significant(odds[0] - odds[best, :, resting].T)
        say[0, self.network.resting], odds, left = shares[best], odds.mean(1)[best, resting], wanted
        for index, part in enumerate((own, shared), 1):
            share = ((left * part).sum(0) / (part.square().sum(0) + 1e-9)).clamp(0, 1)
            say[index] = share * _significant(left.square() - (left - share * part).square())
            left = left - say[index] * part
        denoising, gaussian = left.square().mean(), wanted.square().mean()
        return {"loss": denoising + odds.sum() / own.shape[1], "denoising": denoising, "gaussian": gaussian}

    def validation_step(self, batch: Batch) -> None:
        self.log_dict({f"validation/{name}": term for name, term in self.set_say(batch).items()}, batch_size=1)

    def on_train_end(self) -> None:
        super().on_train_end()
        if self.held_out:
            self.set_say(self.held_out)


def serve_rows(module: OperationModule, rows: Rows) -> SteppedData:
    """Scale the module's network to the rows that are not held out, and return them as its data."""
    parts, unseen = [torch.from_numpy(each) for each in rows[:-1]], torch.from_numpy(held_out(len(rows.modes)))
    seen = (~unseen).nonzero()[:, 0]
    features, leeway, modes, _, known = (part[seen] for part in parts)
    module.network.prepare(features, leeway, modes, known, torch.from_numpy(rows.mirrors))

    def draw(size: int, rng: torch.Generator) -> Batch:
        chosen = seen[torch.randint(len(seen), (size,), generator=rng)]
        return tuple(part[chosen] for part in parts)

    # Rows are repeated if they are few, each time with other noise.
    picks = unseen.nonzero()[torch.linspace(0, int(unseen.sum()) - 1, HELD_OUT_CELLS // modes.shape[1]).long(), 0]
    module.held_out = tuple(part[picks] for part in parts)
    return SteppedData(draw, module.held_out, module.spec.as_a(OperationSettings).batch_size, module.seed)


def _surprise(logits: Tensor, modes: Tensor) -> Tensor:
    """Return the cross-entropy (row, resting tag)."""
    return functional.cross_entropy(logits.transpose(1, 2), modes, reduction="none")


def _significant(gains: Tensor) -> Tensor:
    """Mark the tags whose gains (row, tag) are clearly above 0, judged by stretches since rows are not independent."""
    means = torch.stack([part.mean(0) for part in gains.tensor_split(STRETCHES)])
    return means.mean(0) > SURE * (means - means.mean(0)).square().sum(0).sqrt() / STRETCHES
