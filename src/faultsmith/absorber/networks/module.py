"""An ensemble as a LightningModule."""

from typing import Any

import torch
from torch import Tensor

from faultsmith.absorber.networks.ensemble import Ensemble, Sample, described_ensemble
from faultsmith.absorber.networks.intervals import calibrate
from faultsmith.training.checkpoints import DYNAMICS, Checkpoint
from faultsmith.training.datamodule import SteppedData
from faultsmith.training.learner import Learner


class EnsembleModule(Learner):
    """Trains all members at once on full batches. Adam treats each weight alone, so each learns as it would alone."""

    role = DYNAMICS
    network: Ensemble

    def __init__(self, network: Ensemble, seed: int = 0) -> None:
        super().__init__(network.spec, seed)
        self.network = network
        self.about = {"process": {"table": {}} | network.column.spec}

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "EnsembleModule":
        return cls(described_ensemble(checkpoint), seed)

    def serve(self, inputs: Tensor, outlets: Tensor, counts: Tensor) -> SteppedData:
        """Scale the members, and return the batches. `counts` (member, run) says how often each trains on each run."""
        self.network.prepare(sample := Sample.of(inputs.float(), outlets.float(), counts))
        self.about["coverage"] = torch.stack(list(inputs.aminmax(dim=0)))[None]
        return SteppedData(lambda *_: tuple(sample), (inputs, outlets, counts), 1, self.seed)

    def losses(self, *train: Tensor) -> dict[str, Tensor]:
        terms = self.network.losses(Sample(*train))
        means = {name: term.detach().mean() for name, term in terms.items()}
        # The sum's gradient does not depend on the number of members; the mean is what is logged.
        total = terms["loss"].sum()
        return means | {"loss": means["loss"] + (total - total.detach())}

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        """Do nothing: one norm over all members would tie them together."""

    def validation_step(self, _: tuple[Tensor, ...]) -> None:
        self.log("validation/loss", self._look_at_left_out_runs(), batch_size=1)

    def on_train_epoch_end(self) -> None:
        self.network.eval()
        self._look_at_left_out_runs()
        self.network.train()

    def _look_at_left_out_runs(self) -> Tensor:
        """Size the intervals, and return the standardised error. No weight or setting is chosen by this."""
        inputs, outlets, counts = self.trainer.datamodule.validation  # type: ignore[attr-defined]
        predicted, left_out = self.network.predict(inputs), counts == 0
        if not predicted.isfinite().all():
            raise self.diverged()
        self.network.interval.copy_(calibrate(predicted, outlets, left_out))
        return ((predicted - outlets) / self.network.outlet_std.cpu())[left_out].square().mean()
