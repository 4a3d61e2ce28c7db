"""An ensemble as a LightningModule."""

from typing import Any

from torch import Tensor

from faultsmith.absorber.networks.ensemble import Ensemble, Sample
from faultsmith.absorber.networks.intervals import calibrate
from faultsmith.training.learner import Learner


class EnsembleModule(Learner):
    """Trains all members at once on full batches. Adam treats each weight alone, so each learns as it would alone."""

    network: Ensemble

    def __init__(self, network: Ensemble, inputs: Tensor, outlets: Tensor, counts: Tensor, seed: int) -> None:
        """`counts` (member, run) says how often each member trains on each of the runs."""
        super().__init__(network.spec, seed)
        self.network, self.inputs, self.outlets, self.counts = network, inputs, outlets, counts
        self.sample = Sample.of(inputs.float(), outlets.float(), counts)
        network.prepare(self.sample)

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

    def on_train_end(self) -> None:
        super().on_train_end()
        self.network.eval()
        self._look_at_left_out_runs()

    def _look_at_left_out_runs(self) -> Tensor:
        """Size the intervals, and return the standardised error. No weight or setting is chosen by this."""
        predicted, left_out = self.network.predict(self.inputs), self.counts == 0
        if not predicted.isfinite().all():
            raise self.diverged()
        self.network.interval.copy_(calibrate(predicted, self.outlets, left_out))
        return ((predicted - self.outlets) / self.network.outlet_std.cpu())[left_out].square().mean()
