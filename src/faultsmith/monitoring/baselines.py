"""The usual detectors, which see the readings alone: PCA, dynamic PCA, and smoothed T2 on all components."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter


@dataclass(frozen=True)
class Design:
    """With all the `variance`, there is T2 alone; with less, Q too."""

    variance: float
    lags: int = 0
    smoothing: int = 1  # steps

    def __str__(self) -> str:
        parts = [f"{100 * self.variance:g} % of the variance", *[f"lags up to {self.lags}"] * (self.lags > 0)]
        return ", ".join(parts + [f"smoothed over {self.smoothing} steps"] * (self.smoothing > 1))

    def rows(self, readings: np.ndarray, middle: np.ndarray) -> np.ndarray:
        """Return readings (step, tag) with their gaps filled, smoothed, and beside their lags."""
        filled = pd.DataFrame(readings - middle).ffill().fillna(0).to_numpy()
        kept = 1 - 1 / self.smoothing
        smooth = lfilter([1 - kept], [1, -kept], filled, axis=0, zi=kept * filled[:1])[0]
        return np.hstack([smooth[np.maximum(np.arange(len(smooth)) - lag, 0)] for lag in range(self.lags + 1)])


DESIGNS = {
    "PCA": [Design(share) for share in (0.9, 0.95, 0.99, 0.999)],
    "Dynamic PCA": [Design(share, lags) for share in (0.95, 0.99, 0.999) for lags in (1, 2)],
    "Smoothed T2": [Design(1, smoothing=steps) for steps in (1, 3, 9, 27)],
}


class Projection:
    """Hotelling's T2 on the leading components of healthy rows, and Q, the squared distance from them."""

    def __init__(self, rows: np.ndarray, variance: float) -> None:
        self.mean, self.sd = rows.mean(0), rows.std(0).clip(min=1e-12)
        scaled = (rows - self.mean) / self.sd
        values, vectors = np.linalg.eigh(scaled.T @ scaled / len(rows))
        self.values, self.vectors = values[::-1].clip(min=1e-9), vectors[:, ::-1]
        self.kept = 1 + int(np.searchsorted(self.values.cumsum() / self.values.sum(), variance))

    def statistics(self, rows: np.ndarray) -> np.ndarray:
        """Return the roots of T2 and Q, as (step, 2)."""
        squares = ((rows - self.mean) / self.sd @ self.vectors) ** 2
        return np.sqrt([(squares / self.values)[:, : self.kept].sum(1), squares[:, self.kept :].sum(1)]).T
