"""A plant's noisy runs, from a user's table or a built-in stand-in, split for training, validation and test."""

import logging
from dataclasses import replace

import numpy as np
import torch

from faultsmith.calibration.history import History, lacks_labels, read_history
from faultsmith.errors import InputError
from faultsmith.plants.loading import build_process
from faultsmith.plants.plant import Plant
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_state_noise, simulate_region, stream
from faultsmith.records.windows import read_windows
from faultsmith.settings.data import AgedData, MeasuredData
from faultsmith.settings.rules import Names
from faultsmith.settings.training import TrainingSetup

log = logging.getLogger(__name__)
FEWEST_RUNS = 4
FEWEST_RECORDS = 5  # with fewer, their windows are split in time instead


def hidden_plant(process: Process, data: AgedData) -> Process:
    """Return the stand-in plant that makes and judges the runs. Models never see it."""
    if process.spec["name"] != "wgs":
        raise InputError(f"data={data.name} is a water-gas-shift plant; use data=table with this process")
    return build_process(process.spec | {"name": data.plant})


def read_splits(process: Process, settings: TrainingSetup) -> tuple[dict[str, Runs], History]:
    """Return the "train", "validation" and "test" windows, NaN where nothing was read, and all rows but the test's."""
    data = settings.data.as_a(MeasuredData)
    rng = stream(data.split_seed, "recordings")
    if not isinstance(data, AgedData):
        runs, labels = read_runs(process, data.path, settings.table)
    else:
        true = simulate_region(hidden_plant(process, data), "observed", data.runs, rng)
        runs = Runs(add_state_noise(process, true.values, rng), true.conditions, {"start": torch.zeros(len(true))})
        labels = list(map(str, range(len(true))))
    if len(runs) < FEWEST_RUNS:
        raise InputError(
            f"training needs {FEWEST_RUNS} runs or windows of process.rows={process.rows}; the data hold {len(runs)}"
        )
    # Windows of one record stay together; a long record's last ones are held out.
    names, record = np.unique(labels, return_inverse=True)
    runs.notes["record"] = torch.from_numpy(record)
    shuffled = torch.randperm(record.max() + 1, generator=rng)
    rank = shuffled[record] if len(shuffled) >= FEWEST_RECORDS else torch.arange(len(runs))
    count = int(rank.max()) + 1
    held = max(round(data.held_out * count), 1)
    if count - 2 * held < 2:
        raise InputError(f"data.held_out={data.held_out} leaves too few of the {count} runs for training")
    train = runs[rank < count - 2 * held]
    splits = {
        "train": train[torch.randperm(len(train), generator=rng)],
        "validation": runs[(rank >= count - 2 * held) & (rank < count - held)],
        "test": runs[rank >= count - held],
    }
    plant = Plant(process.spec)
    if isinstance(data, AgedData):
        return splits, as_history(plant, runs[rank < count - held])[0]
    # The fit takes the rows as they were logged, of which the windows are only a resampled part.
    history, found = read_history(plant, data.path, settings.table, quiet=True)
    ends, test = dict.fromkeys(found.labels, np.inf), splits["test"].notes
    for name, start in zip(names[test["record"].numpy()], test["start"].tolist(), strict=True):
        run = name if len(ends) > 1 else found.labels[0]  # a window of a file with no run ids has the file's name
        ends[run] = min(ends[run], start - process.dt / 2)
    return splits, history[np.flatnonzero(history.times < np.array(list(ends.values()))[history.fresh.cumsum() - 1])]


def as_history(plant: Plant, runs: Runs) -> tuple[History, np.ndarray]:
    """Lay windows end to end in their records' order, and return that order too."""
    record, start, rows = runs.notes["record"].numpy(), runs.notes["start"].numpy(), runs.values.shape[1]
    order = np.lexsort((start, record))
    columns = dict(zip(plant.names, runs.values[order].flatten(0, 1).numpy().T, strict=False))
    columns |= zip(plant.spec["conditions"], runs.conditions[order].numpy().repeat(rows, 0).T, strict=True)
    times = (start[order, None] + plant.dt * np.arange(rows)).ravel()
    history = History.of(plant, columns, times, rows * np.flatnonzero(np.diff(record[order], prepend=-1)))
    spans = np.where(history.spans > 1.5 * plant.dt, np.inf, history.spans)
    return replace(history, times=times, spans=spans, fresh=history.fresh & (times < plant.dt / 2)), order


def read_runs(process: Process, path: str, table: Names) -> tuple[Runs, list[str]]:
    """Return a table's whole windows, and the record that each is from. With no fault labels they are healthy."""
    names = [*process.measured, *process.conditions]
    windows, values, found = read_windows(process, path, names, table, process.rows, sparse=True)
    if lacks_labels(process.spec, found, path):
        conditions = process.corners(process.spec["healthy"]).mean(0).repeat(len(values), 1)
    else:
        labelled = torch.from_numpy(windows.values[..., len(process.measured) :])
        if varying := int((labelled != labelled[:, :1]).flatten(1).any(1).sum()):
            log.warning("%s: conditions change within %d runs; their means are used", path, varying)
        conditions = labelled.mean(1).clamp(*process.corners({}))
    return Runs(values, conditions, {"start": torch.from_numpy(windows.times).double()}), windows.labels
