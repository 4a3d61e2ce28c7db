"""What a flowsheet's surrogate must do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import Samples
from faultsmith.plugins import find_class, own_class
from faultsmith.settings.models import SurrogateSettings
from faultsmith.training.checkpoints import Checkpoint

Examples = tuple[Tensor, ...]  # all (example, part, ...)


class Surrogate(nn.Module, ABC):
    """Predicts all of a flowsheet's streams from its set-points alone. It is trained on `sheets`."""

    transfers = True  # whether it can take a flowsheet that it was not built for

    def __init__(self, spec: SurrogateSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__()
        self.spec, self.sheets = spec, list(sheets)

    @abstractmethod
    def examples(self, samples: Sequence[Samples]) -> list[Examples]:
        """Turn each flowsheet's samples into groups of examples.

        A batch takes equally many from every group, and joins them along their second dimension.
        """

    @abstractmethod
    def prepare(self, samples: Sequence[Samples]) -> list[Examples]:
        """Take from the training samples what scaling an earlier training has not set, and return their examples."""

    @abstractmethod
    def losses(self, batch: Examples, progress: float | Tensor) -> dict[str, Tensor]:
        """Return the total as "loss", and its terms. `progress` runs from 0 to 1 over the training."""

    @abstractmethod
    def predict(self, sheet: Flowsheet, points: np.ndarray) -> np.ndarray:
        """Return the streams (sample, stream, PROPERTIES) for set-points (sample, set-point)."""

    def check(self, sheet: Flowsheet) -> None:
        """Refuse a new flowsheet for which the model can have no answer."""
        if not self.transfers:
            raise InputError(f"model={self.spec.name} knows only the flowsheets that it was trained on")


def surrogate_class(spec: SurrogateSettings) -> type[Surrogate]:
    """Return the class that a model's settings name as `network`."""
    return own_class(spec.own_network, Surrogate) if spec.own_network else find_class("flowsheet network", spec.network)


def build_surrogate(spec: SurrogateSettings, sheets: Sequence[Flowsheet]) -> Surrogate:
    """Build an untrained surrogate."""
    return surrogate_class(spec)(spec, sheets)


def described_surrogate(checkpoint: Checkpoint) -> Surrogate:
    """Build the untrained surrogate that a checkpoint's weights fit."""
    sheets = [Flowsheet(spec) for spec in checkpoint.about["process"]["flowsheets"]]
    return build_surrogate(checkpoint.model.as_a(SurrogateSettings), sheets)
