"""Why a verdict should not be trusted."""

import json
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from faultsmith.diagnosis.baselines import BoostedTrees
from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diagnosis.sensors import is_suspect, name_fault
from faultsmith.plants.hazard import both_scores, classify
from faultsmith.plants.start_up import outside_start_range
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_noise, stream

SMALL = 0.1  # of the narrowest class: a change in the score that does not matter
BEGINNING = 5  # one row in this many makes up a window's beginning
RECORDS = 6000  # that are solved to learn how start-ups begin
SURE = 0.9  # probability of being no start-up, from which a first window is marked


class Doubts:
    """Finds the reasons to doubt a diagnoser's verdicts. `early` says that it has learned to judge unfinished runs."""

    def __init__(self, diagnoser: Diagnoser, early: bool) -> None:
        self.diagnoser, self.process, self.early = diagnoser, diagnoser.process, early

    def reasons(
        self, readings: Tensor, first: Tensor, window: np.ndarray, row: np.ndarray, sensors: Tensor
    ) -> np.ndarray:
        """Return the reasons (verdict,), or "", for verdicts on `readings` (window, time, channel) at `window`, `row`.

        `first` (window,) and `sensors` (verdict, 1 + fault) are what the diagnoser took and gave.
        """
        names, reasons = self.diagnoser.names, np.full(len(window), "", dtype=object)
        for index in is_suspect(sensors).nonzero().flatten().tolist():
            reasons[index] = name_fault(sensors[index], names)
        outside = self.diagnoser.outside_span(readings)[window, row].numpy()
        marks = {f"{name} is beyond the values trained on": outside[:, column] for column, name in enumerate(names)}
        if not self.diagnoser.anywhere:
            marks["trained on start-ups only, and this is none"] = self._no_start_up(readings, first)[
                window, row
            ].numpy()
        if not self.early:
            marks["trained on whole runs only, and this is unfinished"] = row < self.process.rows - 1
        for reason, marked in marks.items():
            reasons[marked] += np.where(reasons[marked] == "", reason, f"; {reason}").astype(object)
        return reasons

    def _no_start_up(self, readings: Tensor, first: Tensor) -> Tensor:
        """Mark the rows (window, time) by which a window shows that it cannot be judged as a start-up."""
        process, columns = self.process, self.diagnoser.columns
        values = process.bounds("range").mean(0).repeat(*readings.shape[:2], 1)
        values[..., columns] = readings.double().clamp(*process.bounds("limits")[:, columns])
        # A later window may begin as start-ups do, but its first rows are not exempt.
        scores = both_scores(process, values)
        spared, strict = classify(process, scores).T
        matters = (spared != strict) | (scores.diff()[:, 0].abs() > SMALL * self.diagnoser.edges.cpu().diff().min())
        marked = outside_start_range(process, values).any(1) | (~first & matters)
        if marked.all() or set(range(len(process.states))) <= set(columns):
            return marked[:, None].expand(-1, process.rows)
        beginnings, unlike = self._beginnings
        if unlike[~beginnings.notes["first"]].double().mean() > 0.5:
            marked |= ~first
        by_row = marked[:, None].repeat(1, process.rows)
        if not marked.all() and 0 < unlike.sum() < len(unlike):
            rows = beginnings.values.shape[1]
            chances = self._trees.probabilities(readings[~marked, :rows])[..., 1]
            by_row[~marked] = chances[:, torch.arange(process.rows).clamp(max=rows - 1)] > SURE
        return by_row

    @cached_property
    def _beginnings(self) -> tuple[Runs, Tensor]:
        """Beginnings of windows whose seen states start in their ranges, and which (run,) have others that do not."""
        from faultsmith.diagnosis.anywhere import solve_windows  # the solver is slow to import, and seldom needed

        process = self.process
        windows = solve_windows(json.dumps(process.spec), 0, "beginning", RECORDS)
        outside = outside_start_range(process, windows.values)
        kept = ~outside[:, [column for column in self.diagnoser.columns if column < len(process.states)]].any(1)
        return replace(windows, values=windows.values[:, : max(process.rows // BEGINNING, 2)])[kept], outside[kept].any(
            1
        )

    @cached_property
    def _trees(self) -> BoostedTrees:
        """Trees that tell, from how the seen channels move, that the unseen states did not start in their ranges."""
        (beginnings, unlike), rng = self._beginnings, stream(0, "beginnings")
        noise = self.process.noise() * (torch.rand(len(beginnings), 1, 1, generator=rng) < 0.5)
        return BoostedTrees(add_noise(beginnings.values, noise, rng)[..., self.diagnoser.columns], unlike.long(), rng)
