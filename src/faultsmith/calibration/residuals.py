"""What a model's innovations say of the record, and of what the equations lack."""

import numpy as np

from faultsmith.calibration.fitting import Fit

MEMORY, LAGS = 4, 20  # rows of an input's own past that predict it; rows over which an echo is sought
SURE = 5  # standard errors
ECHO = 0.2  # a correlation that matters


def _shifted(values: np.ndarray, spans: np.ndarray, lag: int) -> np.ndarray:
    """Return (row, ...) as it was `lag` rows before; NaN where that is in another stretch."""
    stretch, moved = np.isinf(spans).cumsum(), np.roll(values, lag, axis=0)
    moved[(np.roll(stretch, lag) != stretch) | (np.arange(len(spans)) < lag)] = np.nan
    return moved


def correlations(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the correlations about 0 of two sets of columns with missing cells, and their standard errors."""
    known, (first, second) = (np.isfinite(first) * 1.0, np.isfinite(second) * 1.0), map(np.nan_to_num, (first, second))
    size = np.sqrt((first**2).T @ known[1] * (known[0].T @ second**2)).clip(min=1e-300)
    return first.T @ second / size, np.sqrt((first**2).T @ second**2) / size


def autocorrelations(fit: Fit) -> np.ndarray:
    """Return the correlation (lag, sensor) of each sensor's innovations with those 1 to LAGS readings before."""
    series = [column[np.isfinite(column)] for column in fit.evidence.innovations.T[: len(fit.equations.sensor_scale)]]
    return np.array(
        [[each[lag:] @ each[:-lag] / max(each @ each, 1e-300) for each in series] for lag in range(1, LAGS + 1)]
    )


def fed_back(fit: Fit) -> list[str]:
    """Return the inputs that a declared controller sets, or that answer what the filter did not foresee."""
    plant, history = fit.equations.given, fit.history
    found = [controller.output for controller in plant.controllers]
    innovations = fit.evidence.innovations[:, : len(plant.sensors)]
    surprises = np.hstack([innovations, _shifted(innovations, history.spans, 1)])
    for at, each in enumerate(plant.inputs):
        moves = history.drivers[:, at] - _shifted(history.drivers[:, at], history.spans, 1)
        past = np.column_stack([_shifted(moves, history.spans, lag) for lag in range(1, MEMORY + 1)])
        if each.name in found or (whole := np.isfinite(past).all(1)).sum() <= 10 * MEMORY:
            continue
        news = moves[whole] - past[whole] @ np.linalg.lstsq(past[whole], moves[whole])[0]
        # A wrong model is surprised by an input's move at once if the sensor is a function of that input.
        direct = len(plant.sensors) - len(plant.outputs)
        strength, error = correlations(news[:, None], np.delete(surprises[whole], slice(direct, len(plant.sensors)), 1))
        if (np.abs(strength) > np.maximum(ECHO / 2, SURE * error)).any():
            found.append(each.name)
    return found


def misfits(fit: Fit) -> list[str]:
    """Return a sentence for each sign of a delay, a lag or a missing state."""
    plant, history, sentences = fit.equations.given, fit.history, []
    innovations = fit.evidence.innovations[:, : len(plant.sensors)]
    inputs = history.drivers[:, : len(plant.inputs)]
    moves, step = inputs - _shifted(inputs, history.spans, 1), np.median(history.spans[np.isfinite(history.spans)])
    echoes = [correlations(_shifted(moves, history.spans, lag), innovations) for lag in range(1, LAGS + 1)]
    strength, error = np.abs(echoes).swapaxes(0, 1)  # (lag, input, sensor)
    strength[strength < np.maximum(ECHO, (SURE - 1) * error)] = 0
    memory, counts = autocorrelations(fit), np.isfinite(innovations).sum(0)
    for at, sensor in enumerate(plant.sensors):
        if strength[..., at].any():
            cause = int(strength[..., at].max(0).argmax())
            name, last = plant.inputs[cause].name, 1 + np.flatnonzero(strength[:, cause, at])[-1]
            sentences.append(
                f"{sensor.name} does not follow {name} as the equations say, for about {last * step:.3g} "
                f"{plant.time_unit} after each move. That suggests a delay or a lag: declare one under delays, "
                f"or add an unmeasured state."
            )
        elif np.abs(memory[:, at]).max() > max(ECHO, SURE / np.sqrt(max(counts[at], 1))):
            sentences.append(
                f"What is left of {sensor.name} is not noise: it has a correlation of "
                f"{np.abs(memory[:, at]).max():.2f} with its own past. That suggests a missing state."
            )
    return sentences
