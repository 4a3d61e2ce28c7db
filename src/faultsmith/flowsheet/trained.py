"""A trained surrogate, set to work on one flowsheet."""

import logging

import numpy as np
import torch

from faultsmith.errors import InputError, NumericalError
from faultsmith.flowsheet.description.sheets import load_sheets
from faultsmith.flowsheet.surrogates.surrogate import described_surrogate
from faultsmith.training.checkpoints import Checkpoint, outside

log = logging.getLogger(__name__)


class Predictor:
    """`name` is that of a flowsheet that the model was trained on, a built-in one's, or a file's."""

    def __init__(self, checkpoint: Checkpoint, name: str | None) -> None:
        self.network = checkpoint.fill(described_surrogate(checkpoint))
        trained = self.network.sheets
        if name is None and len(trained) > 1:
            raise InputError(f"give flowsheet=...; the model was trained on {', '.join(each.name for each in trained)}")
        named = [each for each in trained if name is None or each.name.casefold() == str(name).casefold()]
        self.sheet = (named or load_sheets([name]))[0]
        boxes = zip(trained, checkpoint.about["coverage"], strict=True)
        self.box = next((box for each, box in boxes if each.spec == self.sheet.spec), None)
        if self.box is None:
            self.network.check(self.sheet)
            log.warning("The model was not trained on %s as it stands, so all of this is extrapolated", self.sheet.name)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Return the streams (case, stream, PROPERTIES) for set-points (case, set-point)."""
        streams = self.network.predict(self.sheet, points)
        if not np.isfinite(streams).all():
            raise NumericalError("the model gave values that are not finite")
        return streams

    def is_extrapolated(self, points: np.ndarray) -> np.ndarray:
        """Mark the cases that lie beyond the training samples."""
        return np.ones(len(points), bool) if self.box is None else outside(self.box, torch.from_numpy(points)).numpy()
