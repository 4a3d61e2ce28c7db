"""Windows from anywhere in a record, solved from a process's equations.

A generator makes start-ups with inputs that step in a fixed rhythm. A plant's record is mostly later than that, with
inputs that rest, drift or step at any time.
"""

import json
import math
from functools import lru_cache

import torch
from torch import Tensor

from faultsmith.plants.hazard import both_scores, thresholds
from faultsmith.plants.loading import build_process
from faultsmith.plants.process import Process
from faultsmith.plants.start_up import begins_like_start_up
from faultsmith.records.by_class import classes_of, scores_of
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, draw_drivers, stream
from faultsmith.solving.solve import replay

WINDOWS = 4  # from each record: its start-up, and the rest from a random row on
REGIONS = {"healthy": 0.1, "observed": 0.3, "rare": 0.35, "allowed": 0.25}  # shares of the conditions
RHYTHMIC, RESTING = 0.45, 0.2  # shares of the records whose inputs step like a run's, and never move
RUNS_SHARE = 0.35  # of a training batch, which observed and generated runs keep
NEAR = 0.15  # of the narrowest class: how close a score near a threshold is
REACH = 4  # spans of the runs, by which a window may pass them
CHUNK = 4096  # records solved at once
CHANGES = 0.08  # chance that the conditions change within a later window


def as_first_windows(process: Process, runs: Runs, anywhere: bool = True) -> Runs:
    """Give whole runs the notes of `solve_windows`. Without `anywhere`, each is a start-up however it begins."""
    first = torch.ones(len(runs), dtype=torch.bool)
    start_up = begins_like_start_up(process, runs.values) if anywhere else first
    return Runs(runs.values, runs.conditions, {"first": first, "start_up": start_up, "changed": 0 * first.long()})


@lru_cache(maxsize=3)
def solve_windows(spec: str, seed: int, purpose: str, records: int) -> Runs:
    """Return windows, in single precision, of that many records of the process whose spec is this JSON.

    Their conditions are those at their end. Their notes are "first", for a window that follows no other in a user's
    file, "start_up", for such a one that is a start-up, and "changed", the row at which its conditions began, or 0.
    """
    process, rng = build_process(json.loads(spec)), stream(seed, f"diagnoser {purpose} windows")
    return Runs.join([_windows(process, min(left, CHUNK), rng) for left in range(records, 0, -CHUNK)])


def within_reach(windows: Runs, runs: Runs) -> Runs:
    """Drop the windows that run away from all `runs`, as an unstable plant's do: they would wreck the scaling."""
    low, high = runs.values.flatten(0, 1).aminmax(dim=0)
    reach = REACH * (high - low).maximum(1e-3 * high.abs())
    least, most = windows.values.aminmax(dim=1)
    return windows[((least >= low - reach) & (most <= high + reach)).all(1)]


def draw_weights(process: Process, runs: Runs, windows: Runs) -> Tensor:
    """Return how often training should draw each of `runs` and then of `windows`.

    Those of a rare class, and those near a threshold, have most to teach.
    """
    edges = torch.tensor(thresholds(process))

    def weights(part: Runs) -> Tensor:
        scores, classes = scores_of(process, part), classes_of(process, part)
        distance = (scores[:, None] - edges).abs().amin(1) / (NEAR * edges.diff().min())
        weight = (1 + 2 * (-distance.square() / 2).exp()) * classes.bincount()[classes].rsqrt()
        return weight.double() / weight.sum()

    return torch.cat([RUNS_SHARE * weights(runs), (1 - RUNS_SHARE) * weights(windows)])


def _windows(process: Process, records: int, rng: torch.Generator) -> Runs:
    values, conditions = _solve_records(process, records, rng)
    offsets = torch.randint(1, process.rows + 1, (records, 1), generator=rng)
    starts = torch.cat([0 * offsets, offsets + process.rows * torch.arange(WINDOWS - 1)], dim=1)
    windows = values[torch.arange(records)[:, None, None], starts[..., None] + torch.arange(process.rows)]
    changed = (conditions != conditions.roll(1, 1)).any(2) * (process.rows - offsets) * (starts > 0)
    # A user may cut a file anywhere, and a plant may be restarted with no gap in its record.
    first = (torch.rand(starts.shape, generator=rng) < torch.where(starts > 0, 0.5, 0.9)).flatten()
    windows, ceiling = windows.flatten(0, 1), process.bounds("limits")[1]
    notes = {"first": first, "start_up": first & begins_like_start_up(process, windows), "changed": changed.flatten()}
    runs = Runs(windows.float(), conditions.flatten(0, 1), notes)
    return runs[(windows <= ceiling).flatten(1).all(1) & both_scores(process, runs.values).isfinite().all(1)]


def _solve_records(process: Process, count: int, rng: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return records (record, time, channel), NaN from where they fail, and conditions (record, window, condition)."""
    states = len(process.states)
    values = torch.full((count, WINDOWS * process.rows + 1, len(process.channels)), torch.nan, dtype=torch.float64)
    values[:, 0] = draw_drivers(process, count, rng)[:, 0]
    values[..., states:] = _draw_inputs(process, count, values.shape[1], rng)
    conditions = torch.stack([_draw_conditions(process, count, rng) for _ in range(WINDOWS)], dim=1)
    for window in range(WINDOWS):
        if window:
            same = torch.rand(count, generator=rng) > CHANGES
            conditions[same, window] = conditions[same, window - 1]
        start, stop = window * process.rows, (window + 1) * process.rows + 1
        going = values[:, start].isfinite().all(1)
        solved = replay(process, values[going, :stop], conditions[going, window], start=start)
        values[going, start + 1 : stop] = solved[:, start + 1 :]
    return values, conditions


def _draw_conditions(process: Process, count: int, rng: torch.Generator) -> Tensor:
    fixed = {"healthy": process.spec["healthy"], "allowed": process.conditions}
    drawn = [
        draw_conditions(process, "observed" if name in fixed else name, count, rng, fixed.get(name)) for name in REGIONS
    ]
    chosen = torch.multinomial(torch.tensor(list(REGIONS.values())), count, replacement=True, generator=rng)
    return torch.stack(drawn)[chosen, torch.arange(count)]


def _draw_inputs(process: Process, count: int, rows: int, rng: torch.Generator) -> Tensor:
    """Return inputs (record, time, input) within their ranges."""
    low, high = process.bounds("range")[:, len(process.states) :]

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=rng, dtype=torch.float64)

    def log_uniform(least: float, most: float) -> Tensor:
        return least * (math.log(most / least) * uniform(count, 1, len(low))).exp()

    row, style = torch.arange(rows)[:, None], uniform(count, 1, 1)
    rhythmic, resting = style < RHYTHMIC, style > 1 - RESTING
    # Otherwise each input has its own pace and size of step, and may glide from level to level.
    steps = torch.where(rhythmic, row % process.hold == 0, uniform(count, rows, len(low)) < 1 / log_uniform(2, rows))
    size = torch.where(rhythmic, 1, log_uniform(0.05, 3).clamp(max=1)) * ~resting
    # Stretched a little, since plants often rest at the very end of a range.
    base = (1.1 * uniform(count, 1, len(low)) - 0.05).clamp(0, 1)
    levels = base.lerp(uniform(count, rows, len(low)), size).gather(1, (steps * row).cummax(1).values)
    pull = torch.where(rhythmic | (uniform(count, 1, 1) < 0.6), 1, 1 / log_uniform(1.5, process.rows))[:, 0]
    for index in range(1, rows):
        levels[:, index] = levels[:, index - 1].lerp(levels[:, index], pull)
    return low + (high - low) * levels
