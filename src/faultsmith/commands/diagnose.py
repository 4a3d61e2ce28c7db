"""`faultsmith diagnose`: a verdict for each run of a table."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faultsmith.commands.delivery import deliver
from faultsmith.commands.reactor.tables import class_names
from faultsmith.config import Config
from faultsmith.diagnosis.network import open_diagnoser
from faultsmith.errors import NumericalError
from faultsmith.plants.hazard import CLASSES
from faultsmith.progress import progress
from faultsmith.records.by_class import LARGEST_DRAW
from faultsmith.records.windows import read_windows
from faultsmith.training import checkpoints

log = logging.getLogger(__name__)


def frames(settings: Config) -> Iterator[pd.DataFrame]:
    """Yield the verdicts in pieces. A run longer than the process's is judged window by window."""
    checkpoint = checkpoints.load(settings["checkpoint"], checkpoints.DIAGNOSER)
    process, diagnoser, early = checkpoint.process, open_diagnoser(checkpoint), checkpoint.model["early"]
    windows, values, _ = read_windows(process, settings["file"], diagnoser.names, settings["table"], shortest=1)
    labels, extrapolated = np.array(windows.labels, dtype=object), 0
    # A long run's last few rows would be misjudged as a fresh start, so they get the rows before them.
    borrowed = np.zeros(len(labels), int)
    follows = (labels[1:] == labels[:-1]) & np.isclose(np.diff(windows.times), process.rows * process.dt)
    for index in (1 + np.flatnonzero(follows & (windows.lengths[1:] < process.rows))).tolist():
        length = windows.lengths[index]
        values[index] = torch.cat([values[index - 1, length:], values[index, :length]])
        borrowed[index] = process.rows - length
    with progress("Diagnosing", len(labels)) as advance:
        for first in range(0, len(labels), LARGEST_DRAW):
            advance(first)
            part = slice(first, first + LARGEST_DRAW)
            readings = values[part][..., diagnoser.columns]
            steps, last = np.arange(process.rows), (windows.lengths + borrowed)[part, None] - 1
            window, row = np.nonzero(
                (steps >= borrowed[part, None]) & (steps <= last) if settings["per_step"] else steps == last
            )
            logits, mean, spread = (field[window, row].double() for field in diagnoser.judge(readings))
            if not logits.isfinite().all():
                raise NumericalError("the diagnoser gave values that are not finite")
            columns = {"run": labels[part][window], "severity": class_names(logits.argmax(1))}
            columns |= {f"p_{name}": share for name, share in zip(CLASSES, logits.softmax(1).T.numpy(), strict=True)}
            columns |= {
                "time": (windows.times[part][window] + process.dt * (row - borrowed[part][window])).round(9),
                "rows": row + 1,
            }
            for index, name in enumerate(["hazard", *process.conditions] if checkpoint.model["side_weight"] else []):
                columns |= {f"{name}_estimate": mean[:, index].numpy(), f"{name}_sd": spread[:, index].numpy()}
            unfinished = (row < process.rows - 1) & (not early)
            columns["extrapolated"] = diagnoser.is_unfamiliar(readings)[window, row].numpy() | unfinished
            extrapolated += columns["extrapolated"].sum()
            yield pd.DataFrame(columns)
    if extrapolated:
        log.warning("%d verdicts lie beyond what the model was trained on, and are marked extrapolated", extrapolated)


def run(settings: Config, folder: Path) -> None:
    """Write the verdicts."""
    deliver(frames(settings), settings, folder, "verdicts.csv")
