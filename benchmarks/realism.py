"""Can a discriminator tell generated records of a plant from true ones that no generator has seen?

The first FOLDER's table `healthy` is learned from. If the folders hold `test` and `truth` (with each row's `truth` and
`size`), their records are the true ones, and each faulty one is matched by a generated one with the same course. With
--blocks, every other block of `healthy` is held out instead. An AUC of 0.5 is chance.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from discriminator import Discriminator, copies
from monitoring import read

import faultsmith
from faultsmith import config
from faultsmith.operation.autoregression import filled
from faultsmith.operation.generator import open_generator
from faultsmith.operation.job import HistoryJob
from faultsmith.operation.module import OperationModule, serve_rows
from faultsmith.operation.rivals import autoregression, bootstrap
from faultsmith.operation.steadying import fit_steady
from faultsmith.operation.writer import Writer
from faultsmith.records.scenarios import simulate_record
from faultsmith.solving.compiled import Machine
from faultsmith.training import checkpoints

WINDOW = 120  # rows


def windows(records):
    """Cut records (record, row, tag) into windows, and say which record each is from."""
    records, count = np.asarray(records), len(records[0]) // WINDOW
    return records[:, -count * WINDOW :].reshape(-1, WINDOW, records.shape[2]), np.arange(len(records)).repeat(count)


def true_records(folders, tags):
    """Return the records, each with its fault's course, by their last label."""
    found = {}
    for folder in folders:
        truth = read(folder, "truth")
        for _, run in read(folder, "test").assign(truth=truth["truth"], size=truth["size"]).groupby("run"):
            found.setdefault(run["truth"].iloc[-1], []).append((run[tags].to_numpy(), run["size"].to_numpy()))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("process")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--blocks", type=int, help="rows in a block")
    parser.add_argument("--keep", type=Path, help="a folder for the training")
    arguments, overrides = parser.parse_known_args()
    table, rng = read(arguments.folders[0], "healthy"), np.random.default_rng(0)
    if arguments.blocks:
        table = table[: len(table) // arguments.blocks * arguments.blocks]
        table = table.assign(run=np.arange(len(table)) // arguments.blocks)
        table, unseen = table[table["run"] % 2 == 0], table[table["run"] % 2 == 1]
    with tempfile.TemporaryDirectory() as scratch:
        table.to_parquet(path := Path(scratch, "healthy.parquet"))
        settings = [f"process={arguments.process}", "data=table", f"data.path={path}", "logger=csv", *overrides]
        started = time.process_time()
        outcome = faultsmith.train("operation", arguments.keep or Path(scratch, "model"), overrides=settings)
        print(f"Training: {time.process_time() - started:.0f} s of CPU")
        checkpoint = checkpoints.load(outcome.folder)
        plant, history = HistoryJob.read(config.load("train", ["model=operation", *settings]))
    generator, record, tags = open_generator(checkpoint), filled(history)[0], history.tags.names
    if arguments.blocks:
        true, healthy = {}, unseen[tags].to_numpy(float).reshape(-1, arguments.blocks, len(tags))
        discriminator = Discriminator(windows([record])[0])
    else:
        true = true_records(arguments.folders, tags)
        healthy = np.array([values for values, _ in true.pop("healthy")])
        discriminator, healthy = Discriminator(windows(healthy[::5])[0]), np.delete(healthy, np.s_[::5], axis=0)
    rows, habits = healthy.shape[1], generator.writer.habits

    def judge(real, made):
        (real, groups), (made, _) = windows(real), windows(made)
        found = [discriminator.auc(real, made, np.tile(groups, 2), keen) for keen in (False, True)]
        return f"AUC {found[0]:.3f}, keen {found[1]:.3f}, copies {copies(record, real, made):.3f}"

    def simulated(rng, fault, course):
        run = simulate_record(machine, len(course), rng, True, fault, course)
        return habits.rounded(run.readings[:, plant.columns(plant.tags)])

    def healthy_from(make):
        return lambda rows, rng: make(rng, None, np.zeros(rows))

    linear, taught = fit_steady(history, plant)
    serve_rows(untrained := OperationModule(taught.modes.shape[1], linear.habits.resting, checkpoint.model), taught)
    sources = {
        "Diffusion": healthy_from(generator.record),
        "Untrained network": healthy_from(replace(generator, writer=Writer(linear, untrained.network)).record),
        "Gaussian autoregression": autoregression(history, plant),
        **{f"Bootstrap, blocks of {block}": bootstrap(history, block) for block in (10, 100)},
        "Replay": lambda rows, rng: record[rng.integers(len(record) - rows + 1) + np.arange(rows)],
    }
    if plant:
        machine, sources["faultsmith simulate"] = Machine(plant), healthy_from(simulated)
    for name, source in sources.items():
        started, made = time.process_time(), [source(rows, rng) for _ in healthy]
        seconds = time.process_time() - started
        print(f"healthy, {name}: {judge(healthy, made)}; {len(made)} records in {seconds:.1f} s", flush=True)
    for fault in (fault for fault in plant.faults.values() if fault.name in true) if plant else ():
        real, courses = zip(*true[fault.name], strict=True)
        if not fault.either_sign:  # a table may give a fall as a positive size
            courses = np.abs(courses) * np.sign(sum(fault.size))
        first = np.flatnonzero(np.all(courses, axis=0))[0]
        for name, make in (("Diffusion", generator.record), ("faultsmith simulate", simulated)):
            made = np.array([make(rng, fault, course) for course in courses])
            print(f"{fault.name}, {name}: {judge(np.array(real)[:, first:], made[:, first:])}", flush=True)


if __name__ == "__main__":
    main()
