"""A Kalman filter and smoother over a batch of linearised runs.

The filter removes the unknown true states from the fit, which leaves a linear regression on the parameters.
The smoother recovers those states, and the sensor noise that best explains them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from faultsmith.calibration.linearise import Linearised

SMALLEST = 2e-3**2  # of a sensor's scaled variance; below it, a fit would chase rounding
LOUDEST = 1e8  # of the factors on an outlier's variance
OUTLIER = 4.0**2  # squared standard deviations past which a row's noise is taken to be larger than usual


@dataclass
class Noise:
    """What is learned of the noise: the sensors' scaled variances, and factors for the rows that are outliers."""

    sensor: Tensor  # (measured,)
    sensor_boost: Tensor  # (run, time, measured), at least 1
    model_boost: Tensor  # (run, time - 1), at least 1


class _Row(NamedTuple):
    mean: Tensor  # predicted deviation (run, state, column)
    covariance: Tensor
    innovation: Tensor  # (run, measured, column)
    root: Tensor  # Cholesky factor of the innovation's covariance
    gain: Tensor


@dataclass(frozen=True)
class StateSpace:
    """Deviations from reference runs, seen through `residual` (run, time, measured) at the states `measured`."""

    steps: Linearised
    residual: Tensor
    measured: list[int]
    first_mean: Tensor  # (run, state)
    first_variance: Tensor  # (state,)
    model_error: Tensor  # (run, time - 1, outlet + state) variances, which enter at each outlet and each state
    noise: Noise

    def _entries(self, row: int) -> Tensor:
        """Return how each source of model error moves the next row, as (run, state, outlet + state)."""
        by_outlet = self.steps.by_outlet[:, row]
        return torch.cat([by_outlet, torch.eye(by_outlet.shape[1]).expand(len(by_outlet), -1, -1)], dim=2)

    def _filter(self, forcing: Callable[[int], Tensor]) -> Iterator[_Row]:
        """Filter several columns at once. The first holds the data; `forcing` is (run, state, column)."""
        mean = torch.zeros_like(forcing(0))
        mean[..., 0] = self.first_mean
        covariance = torch.diag(self.first_variance).expand(len(mean), -1, -1)
        for row in range(self.residual.shape[1]):
            innovation = -mean[:, self.measured]
            innovation[..., 0] += self.residual[:, row]
            seen = covariance[:, self.measured]
            sensor = torch.diag_embed(self.noise.sensor * self.noise.sensor_boost[:, row])
            root = torch.linalg.cholesky(seen[..., self.measured] + sensor)
            gain = torch.cholesky_solve(seen, root).mT
            yield _Row(mean, covariance, innovation, root, gain)
            if row < self.residual.shape[1] - 1:
                step, entries = self.steps.by_state[:, row], self._entries(row)
                boost = self.noise.model_boost[:, row].masked_fill(self.steps.failed[:, row], LOUDEST)
                mean = step @ (mean + gain @ innovation) + forcing(row)
                covariance = step @ (covariance - gain @ seen) @ step.mT
                covariance = (covariance + covariance.mT) / 2
                variance = self.model_error[:, row] * boost[:, None]
                covariance = covariance + entries * variance[:, None] @ entries.mT

    def normal_equations(self, terms: Tensor) -> tuple[Tensor, Tensor]:
        """Return G, and each run's b (run, weight), such that G w = sum(b) for the best change w of the weights.

        `terms` (run, time - 1, term) are the values that the weights (outlet x term,) multiply.
        """

        def forcing(row: int) -> Tensor:
            by_weight = self.steps.by_outlet[:, row, :, :, None] * terms[:, row, None, None]
            return torch.cat([self.steps.defect[:, row, :, None], by_weight.flatten(2)], dim=2)

        gram = pull = torch.zeros(())
        for row in self._filter(forcing):
            misfit, effect = (torch.linalg.inv(row.root) @ row.innovation).tensor_split([1], dim=2)
            gram, pull = gram + effect.flatten(0, 1).T @ effect.flatten(0, 1), pull - (misfit * effect).sum(1)
        return gram, pull

    def smooth(self, outlets: Tensor, learn: bool) -> Tensor:
        """Return the best deviations (run, time, state) if the outlets move by `outlets` (run, time - 1, outlet).

        The boosts of outlying rows are updated, and with `learn` the sensors' noise too, by MacKay's rule.
        """
        push = self.steps.defect[..., None] + self.steps.by_outlet @ outlets[..., None]
        rows = list(self._filter(lambda row: push[:, row]))
        states = rows[0].mean.shape[1]
        pick = torch.eye(states, dtype=push.dtype)[self.measured]
        # The score of the data for a row's state, and its information (Durbin and Koopman's r and N).
        score, information = torch.zeros_like(rows[0].mean), torch.zeros_like(rows[0].covariance)
        deviations, sensor_evidence, model_evidence = [], [], []
        for index, row in reversed(list(enumerate(rows))):
            if index < len(rows) - 1:
                step, entries = self.steps.by_state[:, index], self._entries(index)
                model_evidence.append([(entries.mT @ score)[..., 0] ** 2, (entries * (information @ entries)).sum(1)])
                score, information = step.mT @ score, step.mT @ information @ step
            precision = torch.cholesky_inverse(row.root)
            surprise = precision @ row.innovation - row.gain.mT @ score
            expected = precision + row.gain.mT @ information @ row.gain
            sensor_evidence.append([surprise[..., 0] ** 2, expected.diagonal(dim1=1, dim2=2)])
            kept = torch.eye(states) - row.gain @ pick
            score = score + pick.T @ surprise
            information = pick.T @ precision @ pick + kept.mT @ information @ kept
            deviations.append((row.mean + row.covariance @ score)[..., 0])
        self._reweigh(_in_time_order(sensor_evidence), _in_time_order(model_evidence), learn)
        return torch.stack(deviations[::-1], dim=1)

    def _reweigh(self, sensor: list[Tensor], model: list[Tensor], learn: bool) -> None:
        """Each of `sensor` and `model` holds squared surprises and their expectations, as (run, time, source)."""
        noise = self.noise
        sensor_ratio = sensor[0] / sensor[1]
        found, expected = ((part * self.model_error).sum(2) for part in model)
        model_ratio = found / expected.clamp(min=1e-300)
        if learn:
            found, expected = ((noise.sensor_boost * part).sum((0, 1)) for part in sensor)
            noise.sensor = (noise.sensor * (found / expected).nan_to_num(1).clamp(0.25, 4)).clamp(SMALLEST, 10)
        noise.sensor_boost = (noise.sensor_boost * sensor_ratio / OUTLIER).clamp(1, LOUDEST)
        noise.model_boost = (noise.model_boost * model_ratio / OUTLIER).clamp(1, LOUDEST)


def _in_time_order(evidence: list[list[Tensor]]) -> list[Tensor]:
    return [torch.stack(parts[::-1], dim=1) for parts in zip(*evidence, strict=True)]
