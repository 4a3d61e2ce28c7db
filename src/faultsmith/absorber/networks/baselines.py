"""Two models that are fitted in closed form, or nearly."""

from torch import Tensor, nn

from faultsmith.absorber.networks.ensemble import Ensemble, Sample


class LeastSquares(Ensemble):
    """Every outlet at every time is linear in the four inputs."""

    def prepare(self, train: Sample) -> None:
        super().prepare(train)
        root = train.weights[..., None].sqrt()
        self.slopes = (root * self._terms(train.inputs)).pinverse(1e-6) @ (root * train.outlets.flatten(2))

    def forward(self, inputs: Tensor) -> Tensor:
        return (self._terms(inputs) @ self.slopes).unflatten(2, (-1, 2))

    def _terms(self, inputs: Tensor) -> Tensor:
        return nn.functional.pad(self.scaled(inputs), (0, 1), value=1)


class ZoneEquations(Ensemble):
    """The steady state at every time, with kg and kl fitted."""

    def prepare(self, train: Sample) -> None:
        super().prepare(train)
        self.fitted = self.fitted_shifts(train)

    def shifts(self) -> Tensor:
        return self.fitted

    def forward(self, inputs: Tensor) -> Tensor:
        return self.steady(inputs, self.fitted)[:, :, None].expand(-1, -1, len(self.times), -1)
