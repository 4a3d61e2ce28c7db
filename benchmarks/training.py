"""What Lightning, logging and data loading add to a training step, and two processes against two threads.

python benchmarks/training.py [MODEL ...]
"""

import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch

import faultsmith
from faultsmith.training.saving import Saver

MODELS = ("pgcddpm", "gru", "node", "procgnn", "balanced")
WARM_UP, TIMED = 50, 400
SMALL = ["data.collocation_runs=512", "data.scored_runs=8", "data.test_runs=8"]
OVERRIDES = {"pgcddpm": SMALL, "gru": ["data.per_class={observed:40,added:40,validation:8,test:8}"]}


def train(model, steps, *overrides):
    with tempfile.TemporaryDirectory() as folder:
        settings = [f"trainer.max_steps={steps}", "logger.mode=offline", *OVERRIDES.get(model, []), *overrides]
        return faultsmith.train(model, Path(folder), overrides=settings).metrics


def overhead(model):
    """Time whole steps, and within them the work that a bare loop would do too: loss, gradient, clipping, update."""
    clock = {"work": 0.0}
    stamps = []

    def timed(function, sign=1):
        def wrapper(*args, **kwargs):
            start = time.perf_counter()
            result = function(*args, **kwargs)
            clock["work"] += sign * (time.perf_counter() - start)
            return result

        return wrapper

    def begin(_, trainer, module):
        module.losses, module.backward = timed(module.losses), timed(module.backward)
        module.configure_gradient_clipping = timed(module.configure_gradient_clipping)
        # The optimiser calls back into Lightning for the gradient, and that time is not its own.
        step = timed(trainer.optimizers[0].step)
        trainer.optimizers[0].step = lambda closure: step(closure=timed(closure, -1))

    def end(*_):
        stamps.append((time.perf_counter(), clock["work"]))

    with mock.patch.multiple(Saver, on_train_start=begin, on_train_batch_end=end):
        train(model, WARM_UP + TIMED)
    whole, work = (last - first for first, last in zip(stamps[WARM_UP - 1], stamps[-1], strict=True))
    print(f"{model:10} {1000 * whole / TIMED:6.1f} ms a step; Lightning, logging and data: {1 - work / whole:.1%}")


def devices(model):
    batch = ["model.batch_size=40"] * (model == "procgnn")  # which ten flowsheets and two ranks share evenly
    times = {count: train(model, 1000, f"trainer.devices={count}", *batch)["training_seconds"] for count in (1, 2)}
    print(f"{model:10} 1,000 steps: {times[1]:.1f} s in one process, {times[2]:.1f} s in two")


if __name__ == "__main__":
    print(f"{torch.get_num_threads()} threads")
    for name in sys.argv[1:] or MODELS:
        overhead(name)
    for name in () if sys.argv[1:] else ("pgcddpm", "procgnn"):
        devices(name)
