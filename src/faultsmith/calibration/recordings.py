"""A plant's noisy runs, from a user's table or a built-in stand-in, split for training, validation and test."""

import logging

import numpy as np
import torch

from faultsmith.config import Config
from faultsmith.errors import InputError
from faultsmith.plants.loading import build_process
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import add_state_noise, simulate_region, stream
from faultsmith.records.windows import read_windows

log = logging.getLogger(__name__)
FEWEST_RUNS = 4
FEWEST_RECORDS = 5  # with fewer, their windows are split in time instead


def hidden_plant(process: Process, data: Config) -> Process:
    """Return the stand-in plant that makes and judges the runs. Models never see it."""
    if process.spec["name"] != "wgs":
        raise InputError(f"data={data['name']} is a water-gas-shift plant; use data=table with this process")
    return build_process(process.spec | {"name": data["plant"]})


def read_splits(process: Process, settings: Config) -> dict[str, Runs]:
    """Return the "train", "validation" and "test" readings. Unmeasured states are NaN."""
    data = settings["data"]
    rng = stream(data["split_seed"], "recordings")
    if data["name"] == "table":
        runs, labels = read_runs(process, data["path"], settings["table"])
    else:
        true = simulate_region(hidden_plant(process, data), "observed", data["runs"], rng)
        runs, labels = (
            Runs(add_state_noise(process, true.values, rng), true.conditions),
            list(map(str, range(len(true)))),
        )
    if len(runs) < FEWEST_RUNS:
        raise InputError(
            f"training needs {FEWEST_RUNS} runs or windows of process.rows={process.rows}; the data hold {len(runs)}"
        )
    # Windows of one record stay together; a long record's last ones are held out.
    _, record = np.unique(labels, return_inverse=True)
    shuffled = torch.randperm(record.max() + 1, generator=rng)
    rank = shuffled[record] if len(shuffled) >= FEWEST_RECORDS else torch.arange(len(runs))
    count = int(rank.max()) + 1
    held = max(round(data["held_out"] * count), 1)
    if count - 2 * held < 2:
        raise InputError(f"data.held_out={data['held_out']} leaves too few of the {count} runs for training")
    train = runs[rank < count - 2 * held]
    return {
        "train": train[torch.randperm(len(train), generator=rng)],
        "validation": runs[(rank >= count - 2 * held) & (rank < count - held)],
        "test": runs[rank >= count - held],
    }


def read_runs(process: Process, path: str, table: Config) -> tuple[Runs, list[str]]:
    """Return a table's whole windows, and the record that each is from. With no fault labels they are healthy."""
    windows, values, found = read_windows(process, path, [*process.measured, *process.conditions], table, process.rows)
    missing = [name for name in process.conditions if name not in found]
    if missing and (len(missing) < len(process.conditions) or set(missing) - set(process.spec["healthy"])):
        raise InputError(
            f"{path} lacks the column {missing[0]}; label every condition, or none and give process.healthy for each"
        )
    if missing:
        log.info("%s has no fault labels, so it counts as healthy: %s", path, process.spec["healthy"])
        conditions = process.corners(process.spec["healthy"]).mean(0).repeat(len(values), 1)
    else:
        labelled = torch.from_numpy(windows.values[..., len(process.measured) :])
        if varying := int((labelled != labelled[:, :1]).flatten(1).any(1).sum()):
            log.warning("%s: conditions change within %d runs; their means are used", path, varying)
        conditions = labelled.mean(1).clamp(*process.corners({}))
    return Runs(values, conditions), windows.labels
