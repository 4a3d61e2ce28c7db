"""`faultsmith generate`: runs to order, from a generator's checkpoint."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faultsmith.commands.delivery import deliver
from faultsmith.commands.reactor.tables import run_frames
from faultsmith.config import Config
from faultsmith.diffusion.generator import open_generator
from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES, class_counts
from faultsmith.plants.process import Process
from faultsmith.progress import progress
from faultsmith.records.by_class import LARGEST_DRAW, draw_by_class
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, stream
from faultsmith.records.windows import read_windows
from faultsmith.training import checkpoints

log = logging.getLogger(__name__)
DEFAULT_RUNS = 512


class Order:
    """What the user asked for, and a tally of what was drawn to meet it."""

    def __init__(self, settings: Config) -> None:
        self.settings = settings
        self.checkpoint = checkpoints.load(settings["checkpoint"], checkpoints.GENERATOR)
        self.process, self.generator = self.checkpoint.process, open_generator(self.checkpoint, settings["sampler"])
        self.rng = stream(settings["seed"], "generate")
        self.opening = settings["opening_rows"] if settings["opening"] else 0
        self.given, self.sources = read_given(self.process, settings)
        self.count = settings["runs"] or len(self.sources) or DEFAULT_RUNS
        self.seen = np.zeros(len(CLASSES), int)

    def draw(self, count: int) -> Runs:
        """Draw the next runs, taking the given ones in turn."""
        process, settings = self.process, self.settings
        conditions = draw_conditions(process, settings["region"], count, self.rng, settings["conditions"])
        source = (int(self.seen.sum()) + torch.arange(count)) % len(self.given)
        given = self.given[source]
        runs = self.generator.sample(conditions, self.rng, given, self.opening)
        self.seen += class_counts(process, runs.values)
        low, high = process.bounds("range")[:, len(process.states) :]
        inputs, slack = given[..., len(process.states) :], checkpoints.MARGIN * (high - low)
        unusual = ((inputs < low - slack) | (inputs > high + slack)).flatten(1).any(1)
        notes = runs.notes | {"extrapolated": self.checkpoint.is_extrapolated(conditions) | unusual}
        if self.sources:
            notes["source"] = source
        return Runs(runs.values, conditions, notes)

    def fill(self) -> Iterator[Runs]:
        """Yield exactly the runs ordered, or raise an error that says why there are too few."""
        wanted = self.settings["severity"]
        batches: Iterator[Runs]
        if wanted is None:
            batches = (self.draw(min(LARGEST_DRAW, left)) for left in range(self.count, 0, -LARGEST_DRAW))
        elif wanted in CLASSES:
            limit = max(self.count * self.settings["draws_per_run"], LARGEST_DRAW)
            order = [self.count * (name == wanted) for name in CLASSES]
            batches = draw_by_class(self.process, self.draw, order, limit)
        else:
            raise InputError(f"unknown severity {wanted!r}; choose from {', '.join(CLASSES)}")
        done = extrapolated = 0
        with progress("Generating", self.count) as advance:
            for runs in batches:
                done, extrapolated = done + len(runs), extrapolated + int(runs.notes["extrapolated"].sum())
                advance(done)
                yield runs
        if done < self.count:
            seen = ", ".join(f"{count} {name}" for count, name in zip(self.seen, CLASSES, strict=True))
            raise InputError(
                f"only {done} of {self.count} {wanted} runs turned up in {self.seen.sum()} draws ({seen}); "
                f"change region or conditions{', or raise draws_per_run' if done else ''}"
            )
        counts = self.generator.counts
        checks = f"{counts['corrected further']} corrected further, {counts['redrawn']} drawn again"
        how = f"with physics: {checks}" if self.generator.settings["physics"] else "by the network alone"
        log.info("Kept %d of %d runs drawn %s", done, counts["drawn"], how)
        if extrapolated:
            log.warning("%d runs lie beyond what the model was trained on, and are marked extrapolated", extrapolated)


def read_given(process: Process, settings: Config) -> tuple[Tensor, list[str]]:
    """Return the values that the user fixed (run, time, channel), NaN elsewhere, and those runs' names."""
    states, rows = len(process.states), settings["opening_rows"]
    given, names = torch.full((1, process.rows, len(process.channels)), torch.nan, dtype=torch.float64), []
    if settings["opening"]:
        if rows >= process.rows:
            raise InputError(f"opening_rows must be less than a run's {process.rows} rows")
        shortest = process.rows if settings["opening"] == settings["inputs"] else rows
        if rows > 1 and process.measured != process.names:
            raise InputError("a process with unmeasured states can only be given its first row: opening_rows=1")
        windows, given, _ = read_windows(process, settings["opening"], process.measured, settings["table"], shortest)
        given, names = process.fill_starts(given), windows.labels
        given[:, rows:] = torch.nan
        if settings["opening"] != settings["inputs"]:  # a long run has one opening, however many windows
            firsts = np.sort(np.unique(names, return_index=True)[1])
            given, names = given[firsts], [names[index] for index in firsts]
    elif rows != 1:
        raise InputError("opening_rows needs a table: give opening=FILE")
    if settings["inputs"]:
        windows, values, _ = read_windows(
            process, settings["inputs"], process.names[states:], settings["table"], process.rows
        )
        if len(given) > 1 and windows.labels != names:
            raise InputError("inputs and opening must hold the same runs in the same order, or opening only one")
        given, names = given.expand(len(windows.labels), -1, -1).clone(), windows.labels
        given[..., states:] = values[..., states:]
    return given.clamp(*process.bounds("limits")), names


def frames(settings: Config) -> Iterator[pd.DataFrame]:
    """Yield the table in pieces."""
    order = Order(settings)
    names = np.array(order.sources, dtype=object)
    for frame in run_frames(order.process, order.fill(), settings):
        yield frame.assign(source=names[frame["source"]]) if order.sources else frame


def run(settings: Config, folder: Path) -> None:
    """Write the table."""
    deliver(frames(settings), settings, folder, "runs.csv")
