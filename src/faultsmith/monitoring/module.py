"""The networks that name a fault and size it, as a LightningModule."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from faultsmith.monitoring.episodes import MEMBERS
from faultsmith.settings.models import MonitorSettings
from faultsmith.training.checkpoints import KEY
from faultsmith.training.learner import Learner


class Namers(nn.Module):
    """Small perceptrons side by side. Features outside what training held are clipped to it."""

    bounds: Tensor

    def __init__(self, features: int, classes: int, spec: MonitorSettings) -> None:
        super().__init__()
        sizes = [features, *[spec.width] * spec.layers, 2 * classes]
        layers = [[nn.Linear(*pair) for _ in range(MEMBERS)] for pair in pairwise(sizes)]
        self.weights = nn.ParameterList(torch.stack([each.weight.T for each in layer]).detach() for layer in layers)
        self.biases = nn.ParameterList(torch.stack([each.bias for each in layer]).detach() for layer in layers)
        self.dropout = spec.dropout
        self.register_buffer("bounds", torch.zeros(2, features))

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        """Map features (member, example, feature) to logits and sizes, both (member, example, class)."""
        hidden = functional.dropout(features.clamp(*self.bounds), self.dropout, self.training)
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            hidden = torch.baddbmm(bias[:, None], hidden.relu() if index else hidden, weight)
        return hidden.chunk(2, dim=2)


class MonitorModule(Learner):
    """`describe` turns the present weights into what a checkpoint needs besides: the alarm's levels."""

    def __init__(
        self, network: Namers, spec: MonitorSettings, seed: int, describe: Callable[[dict[str, np.ndarray]], Any]
    ) -> None:
        super().__init__(spec, seed)
        self.network, self.describe = network, describe

    def losses(self, features: Tensor, classes: Tensor, sizes: Tensor) -> dict[str, Tensor]:
        logits, estimates = self.network(features)
        naming = functional.cross_entropy(logits.flatten(0, 1), classes.flatten())
        estimate = estimates.gather(2, classes[..., None])[..., 0]
        sizing = (
            functional.smooth_l1_loss(estimate, sizes.nan_to_num(), reduction="none", beta=0.05) * sizes.isfinite()
        ).mean()
        return {"loss": naming + sizing, "naming": naming, "sizing": sizing}

    def validation_step(self, batch: tuple[Tensor, ...]) -> None:
        self.log_dict({f"validation/{name}": term for name, term in self.losses(*batch).items()}, batch_size=1)

    def arrays(self) -> dict[str, np.ndarray]:
        """Return the weights as NumPy's."""
        return {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[KEY] = checkpoint.get(KEY, {}) | self.describe(self.arrays())
