"""`faultsmith diagnose`: a verdict for each run of a table."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faultsmith.commands.delivery import deliver
from faultsmith.commands.reactor.tables import class_names, continues
from faultsmith.diagnosis.doubts import Doubts
from faultsmith.diagnosis.loading import open_diagnoser
from faultsmith.errors import NumericalError
from faultsmith.plants.hazard import CLASSES
from faultsmith.plants.start_up import exempt_rows
from faultsmith.progress import progress
from faultsmith.records.by_class import LARGEST_DRAW
from faultsmith.records.windows import read_windows
from faultsmith.settings.commands import DiagnoseCommand
from faultsmith.settings.models import DiagnoserSettings
from faultsmith.training import checkpoints

log = logging.getLogger(__name__)


def frames(settings: DiagnoseCommand) -> Iterator[pd.DataFrame]:
    """Yield the verdicts in pieces. A run longer than the process's is judged window by window."""
    checkpoint = checkpoints.load(settings.checkpoint, checkpoints.DIAGNOSER, trust=settings.trusted)
    process, diagnoser = checkpoint.process, open_diagnoser(checkpoint)
    spec = checkpoint.model.as_a(DiagnoserSettings)
    windows, values, _ = read_windows(process, settings.file, diagnoser.names, settings.table, shortest=1)
    labels, first, extrapolated = np.array(windows.labels, dtype=object), ~continues(process, windows), 0
    doubts, exempt = Doubts(diagnoser, spec.early), exempt_rows(process) * diagnoser.anywhere
    # A long run's last few rows say little alone, so they get the rows before them, but not those that may be exempt.
    borrowed = np.zeros(len(labels), int)
    for index in np.flatnonzero(~first & (windows.lengths < process.rows)).tolist():
        skipped = max(windows.lengths[index], exempt * first[index - 1])
        values[index] = torch.cat([values[index - 1, skipped:], values[index, :skipped]])
        borrowed[index] = process.rows - skipped
    with progress("Diagnosing", len(labels)) as advance:
        for start in range(0, len(labels), LARGEST_DRAW):
            advance(start)
            part = slice(start, start + LARGEST_DRAW)
            readings, firsts = values[part][..., diagnoser.columns], torch.from_numpy(first[part])
            steps, last = np.arange(process.rows), (windows.lengths + borrowed)[part, None] - 1
            window, row = np.nonzero(
                (steps >= borrowed[part, None]) & (steps <= last) if settings.per_step else steps == last
            )
            rows, place = np.unique(row, return_inverse=True)
            verdict = diagnoser.judge(readings, firsts, torch.from_numpy(rows))
            logits, mean, spread, sensors = (field[window, place].double() for field in verdict)
            if not logits.isfinite().all():
                raise NumericalError("the diagnoser gave values that are not finite")
            columns = {"run": labels[part][window], "severity": class_names(logits.argmax(1))}
            columns |= {f"p_{name}": share for name, share in zip(CLASSES, logits.softmax(1).T.numpy(), strict=True)}
            columns |= {
                "time": (windows.times[part][window] + process.dt * (row - borrowed[part][window])).round(9),
                "rows": row + 1,
            }
            for index, name in enumerate(["hazard", *process.conditions] if spec.side_weight else []):
                columns |= {f"{name}_estimate": mean[:, index].numpy(), f"{name}_sd": spread[:, index].numpy()}
            reasons = doubts.reasons(readings, firsts, window, row, sensors)
            extrapolated += (reasons != "").sum()
            yield pd.DataFrame(columns | {"extrapolated": reasons != "", "reason": reasons})
    if extrapolated:
        log.warning("%d verdicts are marked extrapolated; their column `reason` says why", extrapolated)


def run(settings: DiagnoseCommand, folder: Path) -> None:
    """Write the verdicts."""
    deliver(frames(settings), settings, folder, "verdicts.csv")
