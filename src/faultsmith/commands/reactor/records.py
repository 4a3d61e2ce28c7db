"""Simulate a running plant into a table of records, labelled row by row."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.plants.faults import HEALTHY, Fault
from faultsmith.plants.plant import load_plant
from faultsmith.records.scenarios import simulate_record
from faultsmith.seeds import derive_seed
from faultsmith.settings.commands import SimulateCommand
from faultsmith.solving.compiled import Machine

DEFAULT_ROWS = 1440
MOST_CELLS = 300_000_000  # of one record, which is held in memory


def frames(settings: SimulateCommand) -> Iterator[pd.DataFrame]:
    """Yield a record at a time."""
    plant, rows = load_plant(settings.process), settings.rows or DEFAULT_ROWS
    if settings.plot:
        raise InputError("plot= draws short runs; to see a record, give it to faultsmith monitor")
    if unknown := [name for name in settings.conditions if name not in plant.spec["conditions"]]:
        raise InputError(f"unknown condition {unknown[0]!r}")
    if rows * len(plant.channels) > MOST_CELLS:
        raise InputError(f"rows={rows} of {len(plant.channels)} channels is past the limit of {MOST_CELLS:,} cells")
    plant = plant.replace(healthy=plant.spec["healthy"] | settings.conditions)
    fault, times = plant.fault(settings.fault), (plant.dt * np.arange(rows)).round(9)
    onset = times[rows // 3] if settings.onset is None else settings.onset
    if fault and not 0 <= onset <= times[-1]:
        raise InputError(f"onset={onset:g} lies outside the record, 0 to {times[-1]:g} {plant.time_unit}")
    machine = Machine(plant, strict=True)
    for index in range(settings.runs or 1):
        # The same seed gives the same operation with and without a fault.
        operation, sizes = (
            np.random.default_rng(derive_seed(settings.seed, f"{use} {index}")) for use in ("record", "size")
        )
        size = 0.0
        if fault:
            size = fault.draw_size(sizes) if settings.size is None else fault.checked(settings.size)
        yield labelled_record(
            machine, index, rows, operation, settings.noise is not False, fault, size, onset, settings.ramp or 0
        )


def labelled_record(
    machine: Machine,
    run: int,
    rows: int,
    rng: np.random.Generator,
    noise: bool = True,
    fault: Fault | None = None,
    size: float = 0.0,
    onset: float = 0.0,
    ramp: float = 0.0,
) -> pd.DataFrame:
    """Return one record of the plant in operation, with the fault and its size in each row."""
    times = (machine.plant.dt * np.arange(rows)).round(9)
    course = fault.course(times, size, onset, ramp) if fault else np.zeros(rows)
    readings = simulate_record(machine, rows, rng, noise, fault, course).readings
    labels = pd.Categorical.from_codes(
        ((times >= onset) & bool(fault)).astype(int), [HEALTHY, fault.name if fault else ""]
    )
    columns = {"run": run, "time": times, **dict(zip(machine.plant.names, readings.T, strict=True))}
    return pd.DataFrame(columns | {"fault": labels, "fault_size": course})
