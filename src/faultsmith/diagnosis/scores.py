"""How right, how well calibrated and how early a diagnoser is."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional import classification

from faultsmith.plants.hazard import CLASSES, DISASTER
from faultsmith.reporting.intervals import with_interval

FALSE_ALARMS = 0.05  # share of the other validation runs that may set off a disaster alarm


def class_scores(probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    """Score probabilities (run, class) against labels (run,). The confusion matrix is confusion/TRUE/JUDGED."""
    count, judged = len(CLASSES), probabilities.argmax(1)

    def macro_f1(judged: np.ndarray, labels: np.ndarray) -> Tensor:
        pair = torch.from_numpy(judged), torch.from_numpy(labels)
        return classification.multiclass_f1_score(*pair, count, validate_args=False)

    scores = with_interval("macro_f1", macro_f1, judged, labels, paired=True)
    scores["errors"] = float((judged != labels).double().mean())
    scores["calibration_error"] = float(
        classification.multiclass_calibration_error(probabilities.float(), labels, count)
    )
    for metric, function in (
        ("precision", classification.multiclass_precision),
        ("recall", classification.multiclass_recall),
        ("f1", classification.multiclass_f1_score),
    ):
        values = function(judged, labels, count, average="none").tolist()
        scores |= {f"{metric}_{name}": value for name, value in zip(CLASSES, values, strict=True)}
    matrix = classification.multiclass_confusion_matrix(judged, labels, count)
    return scores | {f"confusion/{CLASSES[i]}/{CLASSES[j]}": float(matrix[i, j]) for i, j in np.ndindex(count, count)}


def confusion(metrics: Mapping[str, float], test: str) -> np.ndarray:
    """Rebuild a test's confusion matrix (true, judged) from flat metrics."""
    return np.array([[metrics[f"{test}/confusion/{true}/{judged}"] for judged in CLASSES] for true in CLASSES], int)


def alarm_level(suspicion: Tensor, labels: Tensor) -> float:
    """Return the level of suspicion (run, time) that only FALSE_ALARMS of the non-disasters ever pass."""
    others = suspicion[labels != DISASTER].amax(1)
    return float(others.quantile(1 - FALSE_ALARMS, interpolation="higher")) if len(others) else 0.0


def flagged(suspicion: Tensor, level: float) -> Tensor:
    """Mark the rows (run, time) by which the alarm has gone off."""
    return (suspicion > level).cumsum(1) > 0


def alarm_scores(flags: Tensor, labels: Tensor, dt: float) -> dict[str, float]:
    """Score an alarm. `warning_time` is the mean time left in a disaster when it is flagged; a miss counts as 0."""
    disasters, others = flags[labels == DISASTER].double(), flags[labels != DISASTER].double()
    if not len(disasters) or not len(others):
        return {}
    return {
        "false_alarms": float(others[:, -1].mean()),
        "detected": float(disasters[:, -1].mean()),
        "detected_by_half": float(disasters[:, (flags.shape[1] - 1) // 2].mean()),
    } | with_interval("warning_time", np.mean, disasters[:, :-1].sum(1) * dt)
