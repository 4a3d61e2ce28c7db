"""`faultsmith generate` for a running plant: records like its own, labelled row by row."""

from collections.abc import Iterator

import pandas as pd

from faultsmith.commands.labelled import courses, labelled
from faultsmith.errors import InputError
from faultsmith.operation.generator import open_generator
from faultsmith.progress import progress
from faultsmith.settings.commands import GenerateCommand
from faultsmith.training.checkpoints import Checkpoint

SHORT_RUNS_ONLY = ("region", "conditions", "severity", "inputs", "opening", "noise", "plot")


def frames(settings: GenerateCommand, checkpoint: Checkpoint) -> Iterator[pd.DataFrame]:
    """Yield a record at a time."""
    unused = {key: getattr(settings, key) for key in SHORT_RUNS_ONLY}
    unused |= {f"sampler.{key}": getattr(settings.sampler, key) for key in ("method", "steps", "physics")}
    if given := [key for key, value in unused.items() if value not in (None, {})]:
        raise InputError(
            f"{given[0]}= is for short runs; a running plant's records take rows, fault, size, onset and ramp"
        )
    generator = open_generator(checkpoint)
    tags, fault = generator.tags, generator.fault(settings.fault)
    if fault and not any(fault.size) and settings.size is None:
        raise InputError(f"fault={fault.name} needs size=..., in the unit of {fault.target}")
    with progress("Generating", settings.runs or 1) as advance:
        for course in courses(settings, fault, tags.dt, tags.time_unit, len(tags.columns)):
            yield labelled(course, tags.names, generator.record(course.rng, fault, course.sizes, sparse=True))
            advance(course.run + 1)
