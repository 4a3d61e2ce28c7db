"""The flowsheet simulator's speed, and the surrogates' beside it. Speed does not depend on how long they trained."""

import tempfile
import time
from collections import Counter

import numpy as np

import faultsmith
from faultsmith.flowsheet.description.sheets import load_sheets
from faultsmith.flowsheet.simulator.steady_state import feasible_samples, simulate
from faultsmith.flowsheet.trained import Predictor
from faultsmith.training import checkpoints

NAMES, COUNT = ["P01", "P06", "P10", "R01"], 10_000


def seconds(job, *arguments):
    start = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as folder:
        brief = [f"process.flowsheets=[{','.join(NAMES)}]", "data.samples=200", "model.steps=300", "logger=csv"]
        outcomes = {
            name: faultsmith.train(name, f"{folder}/{name}", overrides=brief) for name in ("balanced", "procgnn", "mlp")
        }
        trained = {name: checkpoints.load(each.folder, checkpoints.SURROGATE) for name, each in outcomes.items()}
    print(f"Seconds for {COUNT:,} feasible samples, then microseconds a sample")
    print(f"{'':4} {'samples':>8} {'one by one':>11} {'batched':>8}", *(f"{name:>9}" for name in trained))
    for sheet in load_sheets(NAMES):
        points = sheet.at(np.random.default_rng(1).random((2048, len(sheet.set_points))))
        sampling = seconds(list, feasible_samples(sheet, COUNT, 1, Counter()))
        alone = np.mean([seconds(simulate, sheet, point[None]) for point in points[:5]])
        batched = [
            seconds(simulate, sheet, points),
            *(seconds(Predictor(each, sheet.name), points) for each in trained.values()),
        ]
        print(
            f"{sheet.name:4} {sampling:>8.1f} {1e6 * alone:>11.0f}",
            *(f"{1e6 * each / len(points):>8.0f} " for each in batched),
        )


if __name__ == "__main__":
    main()
