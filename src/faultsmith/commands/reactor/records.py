"""Simulate a running plant into a table of records, labelled row by row."""

from collections.abc import Iterator

import pandas as pd

from faultsmith.commands.labelled import RecordCourse, courses, labelled
from faultsmith.errors import InputError
from faultsmith.plants.plant import load_plant
from faultsmith.records.scenarios import simulate_record
from faultsmith.settings.commands import SimulateCommand
from faultsmith.solving.compiled import Machine


def frames(settings: SimulateCommand) -> Iterator[pd.DataFrame]:
    """Yield a record at a time."""
    plant = load_plant(settings.process)
    if settings.plot:
        raise InputError("plot= draws short runs; to see a record, give it to faultsmith monitor")
    if settings.region:
        raise InputError("region= is for short runs; a record is healthy, or takes conditions.NAME= or fault=")
    if unknown := [name for name in settings.conditions if name not in plant.spec["conditions"]]:
        raise InputError(f"unknown condition {unknown[0]!r}")
    plant = plant.replace(healthy=plant.spec["healthy"] | settings.conditions)
    fault, machine = plant.fault(settings.fault), Machine(plant, strict=True)
    for course in courses(settings, fault, plant.dt, plant.time_unit, len(plant.channels)):
        yield labelled_record(machine, course, settings.noise is not False)


def labelled_record(machine: Machine, course: RecordCourse, noise: bool = True) -> pd.DataFrame:
    """Return one record of the plant in operation."""
    run = simulate_record(machine, len(course.times), course.rng, noise, course.fault, course.sizes)
    return labelled(course, machine.plant.names, run.readings)
