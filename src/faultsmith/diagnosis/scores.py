"""How right, how well calibrated and how early a diagnoser is."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional import classification

from faultsmith.diagnosis.network import Verdict
from faultsmith.diagnosis.sensors import is_suspect
from faultsmith.plants.channels import interval
from faultsmith.plants.hazard import CLASSES, DISASTER
from faultsmith.plants.process import Process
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


def cause_scores(process: Process, mean: Tensor, spread: Tensor, conditions: Tensor) -> dict[str, float]:
    """Score estimates and their spreads (run, condition), on all runs and on those that have each fault.

    Most runs may be healthy, and then always guessing so would look good. `size` is that guess's error.
    """
    scores = {}
    for name, estimate, deviation, true in zip(process.conditions, mean.T, spread.T, conditions.T, strict=True):
        error, (low, high) = (estimate - true).abs(), interval(name, process.spec["healthy"].get(name, 0))
        size = (true - true.clamp(low, high)).abs() if name in process.spec["healthy"] else None
        for prefix, chosen in (("", slice(None)), ("faulty_", slice(None) if size is None else size > 1e-6)):
            if len(error[chosen]):
                scores[f"{prefix}cause_error_{name}"] = float(error[chosen].mean())
                scores[f"{prefix}cause_within_2sd_{name}"] = float((error < 2 * deviation)[chosen].double().mean())
        if size is not None and size.max() > 1e-6:
            scores[f"faulty_cause_size_{name}"] = float(size[size > 1e-6].mean())
    return scores


def sensor_scores(verdict: Verdict, faults: Tensor, labels: Tensor) -> dict[str, float]:
    """Score last-row verdicts on spoiled runs, given the `faults` (run, 1 + fault) to be found and the true classes."""
    sensors, evident = verdict.sensors[:, -1], faults[:, 0] == 0
    marked, named = is_suspect(sensors), faults.gather(1, sensors.argmax(1, keepdim=True))[:, 0] > 0
    hidden = (verdict.logits[:, -1].argmax(1) != DISASTER) & ~marked
    shares = {"marked": marked[evident], "named": named[evident], "hidden_disasters": hidden[labels == DISASTER]}
    return {name: float(share.double().mean()) for name, share in shares.items() if len(share)}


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
