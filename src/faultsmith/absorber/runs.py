"""The absorber's runs, measured or simulated, and who trains on which."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from faultsmith.absorber.column import Absorber
from faultsmith.errors import InputError
from faultsmith.evaluation.paired import repeated_folds
from faultsmith.records.cases import read_table
from faultsmith.records.simulation import stream
from faultsmith.records.tables import Column
from faultsmith.settings.data import AbsorberData
from faultsmith.settings.models import Resampling
from faultsmith.settings.training import TrainingSetup

log = logging.getLogger(__name__)
FEWEST_RUNS = 8
LARGEST_ENSEMBLE = 250_000  # members times runs
LIMITS = {"NaOH": (0.0, 0.2), "CO2": (0.0, 1.0)}  # mole ratios
SLACK = {"NaOH": 2e-4, "CO2": 0.01}  # by which a noisy outlet may read below 0
PHASES = {"NaOH": "Liquid", "CO2": "Gas"}  # as the published table has them


def table_columns(required: Sequence[str], optional: Sequence[str] = ()) -> list[Column]:
    """Describe columns such as CO2_in and NaOH_4, which may also have the published table's names."""
    columns = []
    for name in [*required, *optional]:
        species, _, end = name.partition("_")
        alias = f"Final_{PHASES[species]} Inlet" if end == "in" else f"{PHASES[species]} Outlet_{end}"
        slack = 0 if end == "in" else SLACK[species]
        columns.append(Column(name, "", LIMITS[species], slack, name in required, molar=True, aliases=(alias,)))
    return columns


@dataclass(frozen=True)
class StepRuns:
    """`inputs` (run, 4), `outlets` (run, time, species), and the runs' ids."""

    inputs: Tensor
    outlets: Tensor
    labels: np.ndarray

    @classmethod
    def of(cls, column: Absorber, settings: TrainingSetup) -> "StepRuns":
        """Read `data.path`, or simulate `data.runs` runs. Runs without ids are counted from 1."""
        data = settings.data
        if not data.path:
            inputs, outlets = column.simulate(data.as_a(AbsorberData).runs, stream(settings.seed, "absorber"))
            return cls(inputs, outlets, np.arange(1, len(inputs) + 1))
        names = column.inputs + column.outputs
        rows = read_table(data.path, table_columns(names), settings.table)
        values = torch.from_numpy(np.stack([rows.values[name] for name in names], axis=1))
        labels = np.arange(1, len(values) + 1) if rows.runs is None else rows.runs
        if len(set(labels)) < len(labels):
            raise InputError(f"{data.path} has several rows for one run; give each run one row")
        whole = values.isfinite().all(1).numpy()
        if not whole.all():
            log.warning("%s: left out rows %s, which lack a reading", data.path, rows.numbers[~whole].tolist())
        values = values[whole]
        return cls(values[:, :4], values[:, 4:].unflatten(1, (-1, 2)), labels[whole])


def resample(count: int, ensemble: Resampling) -> tuple[Tensor, Tensor]:
    """Return how often (member, run) each member trains on each run, and the runs (run,) that none may see."""
    method, seed = ensemble.resampling, ensemble.split_seed
    members = ensemble.folds * ensemble.repeats if method == "folds" else ensemble.members
    if count < FEWEST_RUNS:
        raise InputError(f"training needs {FEWEST_RUNS} whole runs; the data hold {count}")
    if count * members > LARGEST_ENSEMBLE:
        raise InputError(
            f"{members:,} members on {count:,} runs pass the limit of {LARGEST_ENSEMBLE:,} for their product; "
            f"lower ensemble.{'repeats' if method == 'folds' else 'members'}"
        )
    kept_out = np.zeros(count, bool)
    if method == "folds":
        counts = ~repeated_folds(count, ensemble.folds, range(seed, seed + ensemble.repeats)).reshape(-1, count)
    else:
        if method == "test_fold":
            kept_out = repeated_folds(count, ensemble.folds, [seed])[0, -1]
        pool = np.flatnonzero(~kept_out)
        draws = [np.random.default_rng(10_000 + seed + member).choice(pool, len(pool)) for member in range(members)]
        counts = np.array([np.bincount(draw, minlength=count) for draw in draws])
    return torch.from_numpy(counts.astype(int)), torch.from_numpy(kept_out)
