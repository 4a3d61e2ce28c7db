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
from faultsmith.training.checkpoints import KEY, MONITOR, Checkpoint
from faultsmith.training.datamodule import Batch, SteppedData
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


class MonitorData(SteppedData):
    """Generated faults. `describe` turns the present weights into what a checkpoint needs besides, such as the alarm's
    levels, which are set on the healthy record."""

    def __init__(
        self,
        draw: Callable[[int, torch.Generator], Batch],
        validation: Batch,
        batch_size: int,
        seed: int,
        describe: Callable[[dict[str, np.ndarray]], dict[str, Any]],
    ) -> None:
        super().__init__(draw, validation, batch_size, seed)
        self.describe = describe


class MonitorModule(Learner):
    """Learns to name and size faults. It trains on a `MonitorData`."""

    role = MONITOR
    network: Namers

    def __init__(self, features: int, classes: int, spec: MonitorSettings, seed: int = 0) -> None:
        super().__init__(spec, seed)
        self.network = Namers(features, classes, spec)

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "MonitorModule":
        spec, weights = checkpoint.model.as_a(MonitorSettings), checkpoint.weights
        return cls(weights["bounds"].shape[1], weights[f"biases.{spec.layers}"].shape[1] // 2, spec, seed)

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
        checkpoint[KEY] |= self.trainer.datamodule.describe(self.arrays())  # type: ignore[attr-defined]
