"""`faultsmith generate`: runs to order, from a generator's checkpoint."""

import importlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faultsmith.commands.delivery import deliver
from faultsmith.commands.reactor.given import read_given
from faultsmith.commands.reactor.tables import run_frames
from faultsmith.diffusion.generator import open_generator
from faultsmith.errors import InputError
from faultsmith.plants.hazard import CLASSES
from faultsmith.plants.start_up import begins_like_start_up
from faultsmith.progress import progress
from faultsmith.records.by_class import LARGEST_DRAW, classes_of, draw_by_class
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, stream
from faultsmith.settings.commands import GenerateCommand
from faultsmith.training import checkpoints

log = logging.getLogger(__name__)
DEFAULT_RUNS = 512


class Order:
    """What the user asked for, and a tally of what was drawn to meet it."""

    def __init__(self, settings: GenerateCommand, checkpoint: checkpoints.Checkpoint) -> None:
        self.settings, self.checkpoint = settings, checkpoint
        self.process, self.rng = self.checkpoint.process, stream(settings.seed, "generate")
        self.opening = settings.opening_rows if settings.opening else 0
        self.given = read_given(self.process, settings)
        self.count = settings.runs or len(self.given.names) or DEFAULT_RUNS
        self.largest = max(LARGEST_DRAW * self.process.rows // max(map(len, self.given.runs)), 1)
        sampler = settings.sampler
        if sampler.physics is None and self.opening > 1:  # the network would carry on from the first row
            sampler = replace(sampler, physics=True)
        self.generator = open_generator(self.checkpoint, sampler)
        self.seen = np.zeros(len(CLASSES), int)

    def draw(self, count: int) -> Runs:
        """Draw the next runs, taking the given ones in turn. Long ones come fewer at a time."""
        process, settings, count = self.process, self.settings, min(count, self.largest)
        conditions = draw_conditions(process, settings.region or "rare", count, self.rng, settings.conditions)
        source = (int(self.seen.sum()) + torch.arange(count)) % len(self.given.runs)
        given, lengths = self.given.take(source)
        runs = self.generator.sample(conditions, self.rng, given[:, : process.rows], self.opening)
        runs = self.generator.carry_on(runs, given, lengths)
        low, high = process.bounds("range")[:, len(process.states) :]
        inputs, slack = given[..., len(process.states) :], checkpoints.MARGIN * (high - low)
        unusual = ((inputs < low - slack) | (inputs > high + slack)).flatten(1).any(1)
        start_up = begins_like_start_up(process, given)
        if not self.generator.settings.physics:  # the network has seen only start-ups
            unusual |= ~start_up
        notes = runs.notes | {"extrapolated": self.checkpoint.is_extrapolated(conditions) | unusual, "rows": lengths}
        if self.given.names:
            notes["source"] = source
        if self.opening:
            notes["start_up"] = start_up
        runs = Runs(runs.values, conditions, notes)
        self.seen += classes_of(process, runs).bincount(minlength=len(CLASSES)).numpy()
        return runs

    def _unsorted(self) -> Iterator[Runs]:
        while left := self.count - int(self.seen.sum()):
            yield self.draw(left)

    def fill(self) -> Iterator[Runs]:
        """Yield exactly the runs ordered, or raise an error that says why there are too few."""
        wanted = self.settings.severity
        if wanted is None:
            batches = self._unsorted()
        elif wanted in CLASSES:
            limit = max(self.count * self.settings.draws_per_run, LARGEST_DRAW)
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
        how = f"with physics: {checks}" if self.generator.settings.physics else "by the network alone"
        log.info("Kept %d of %d runs drawn %s", done, counts["drawn"], how)
        if extrapolated:
            log.warning("%d runs lie beyond what the model was trained on, and are marked extrapolated", extrapolated)


def frames(settings: GenerateCommand) -> Iterator[pd.DataFrame]:
    """Yield the table in pieces."""
    roles = checkpoints.GENERATOR, checkpoints.OPERATION, checkpoints.MONITOR
    checkpoint = checkpoints.load(settings.checkpoint, *roles, trust=settings.trusted)
    if checkpoint.about["role"] != checkpoints.GENERATOR:
        yield from importlib.import_module("faultsmith.commands.generate_records").frames(settings, checkpoint)
        return
    if settings.rows or settings.fault:
        raise InputError(
            f"{'fault' if settings.fault else 'rows'}= is for a running plant, from model=operation or monitor; "
            f"this {checkpoint.stated.name} model makes short runs, under conditions="
        )
    order = Order(settings, checkpoint)
    names = np.array(order.given.names, dtype=object)
    for frame in run_frames(order.process, order.fill(), settings):
        yield frame.assign(source=names[frame["source"]]) if order.given.names else frame


def run(settings: GenerateCommand, folder: Path) -> None:
    """Write the table."""
    deliver(frames(settings), settings, folder, "runs.csv")
