"""Judge diagnosers of the reactor on long records solved by SciPy, through `faultsmith.diagnose`.

Later windows are given as runs of their own, so that nothing tells the diagnoser that they are no start-ups.
"""

import argparse
import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import faultsmith
from faultsmith.plants.hazard import CLASSES
from faultsmith.training import checkpoints

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from reference import CHANNELS, reactor_hazard, reactor_record

ROWS, WINDOWS = 100, 4
NOISE = np.array([0.01, 0.01, 0.01, 0.01, 1, 1, 1])
SWAPS = [("CO", "H2"), ("CO", "CO2"), ("H2O", "H2"), ("T", "Tc")]


class Windows:
    """The start-ups or the later windows (window, time, channel) of records, with their true classes and causes."""

    def __init__(self, records, conditions, start_up):
        cut = records[:, :ROWS] if start_up else records[:, ROWS - 3 : -3]  # out of step with the inputs
        self.values = cut.reshape(-1, ROWS, len(CHANNELS))
        self.conditions = conditions.repeat(len(self.values) // len(records), axis=0)
        self.classes = np.digitize([reactor_hazard(window, start_up) for window in self.values], [0.15, 0.35, 0.6])


def solve(conditions, hold, rng):
    """Return a record for each row of `conditions`, whose inputs step every `hold` rows."""
    starts = rng.uniform([1.5, 3, 0.2, 0.2, 500], [2, 3.5, 0.2, 0.2, 550], (len(conditions), 5))
    inputs = rng.uniform([350, 70], [500, 150], (len(conditions), WINDOWS * ROWS // hold, 2)).repeat(hold, axis=1)
    return np.stack([reactor_record(*each, *faults) for *each, faults in zip(starts, inputs, conditions, strict=True)])


def pool(count, rng):
    """Return conditions of which half are observed and half rare."""
    return np.concatenate(
        [rng.uniform(*box, (count // 2, 2)) for box in ([[0.6, 1], [1, 1.5]], [[0.5, 1.5], [0.6, 1.6]])]
    )


def diagnose(checkpoint, values):
    table = pd.DataFrame(values.reshape(-1, len(CHANNELS)), columns=CHANNELS)
    verdicts = faultsmith.diagnose(checkpoint, table.assign(run=np.arange(len(values)).repeat(ROWS)))
    return verdicts.assign(judged=verdicts.severity.map(CLASSES.index).astype(int))


def sound_scores(verdicts, windows):
    wrong, equal_classes = verdicts.judged != windows.classes, 1 / np.bincount(windows.classes)[windows.classes]
    errors = np.abs(verdicts[["f_estimate", "f_Ea_estimate"]].to_numpy() - windows.conditions)
    within = errors < 2 * verdicts[["f_sd", "f_Ea_sd"]].to_numpy()
    every_class = len(set(windows.classes)) == len(CLASSES) and np.ptp(windows.conditions, axis=0).any()
    return {
        "windows": len(verdicts),
        "macro F1": f1_score(windows.classes, verdicts.judged, average="macro", sample_weight=equal_classes)
        if every_class
        else np.nan,
        "misjudged": wrong.mean(),
        "at p > 0.99, unmarked": (
            wrong & (verdicts.filter(like="p_").max(axis=1) > 0.99) & ~verdicts.extrapolated
        ).mean(),
        "marked": verdicts.extrapolated.mean(),
        **dict(zip(("f error", "f_Ea error"), errors.mean(0), strict=True)),
        **dict(zip(("f in 2 sd", "f_Ea in 2 sd"), within.mean(0), strict=True)),
    }


def spoiled(values, seen):
    """Yield each kind of sensor fault, the sensors that have it, and the readings."""
    for name in seen:
        faulty, column = values.copy(), CHANNELS.index(name)
        faulty[..., column] = values[:, :1, column]
        yield "frozen", [name], faulty
        faulty = values.copy()
        faulty[..., column] *= 1.2
        yield "20 % high", [name], faulty
    for pair in SWAPS:
        if set(pair) <= set(seen):
            faulty, columns = values.copy(), [CHANNELS.index(name) for name in pair]
            faulty[..., columns] = values[..., columns[::-1]]
            yield "swapped", pair, faulty


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="+", help="such as outputs/study/gru and outputs/study/gru_sensors")
    parser.add_argument("--records", type=int, default=800)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    logging.getLogger("faultsmith").setLevel(logging.ERROR)
    rng, count = np.random.default_rng(arguments.seed), arguments.records
    sets, healthy = {}, np.ones((count // 8, 2))
    for name, conditions, hold in (
        ("healthy, stepping", healthy, 10),
        ("healthy, steady", healthy, WINDOWS * ROWS),
        ("every class, steady", pool(count // 2, rng), WINDOWS * ROWS),
        ("every class, stepping", pool(count, rng), 10),
    ):
        records = solve(conditions, hold, rng)
        sets[name] = Windows(records, conditions, start_up=False)
    sets["every class, start-up"] = Windows(records, conditions, start_up=True)
    disasters = [sets[f"every class, {name}"] for name in ("start-up", "stepping")]
    disasters = np.concatenate([each.values[each.classes == 3][: count // 4] for each in disasters])

    def noisy(values):
        return values + NOISE * rng.standard_normal(values.shape)

    for checkpoint in arguments.checkpoints:
        sound = {
            f"{name}, {kind}": sound_scores(diagnose(checkpoint, sense(windows.values)), windows)
            for name, windows in sets.items()
            for kind, sense in (("clean", np.asarray), ("noisy", noisy))
        }
        faults, seen = {}, checkpoints.load(checkpoint, checkpoints.DIAGNOSER).model.channels or CHANNELS
        for kind, names, values in spoiled(noisy(disasters), seen):
            verdicts = diagnose(checkpoint, values)
            faults[kind, " and ".join(names)] = {
                "disasters hidden": ((verdicts.judged != 3) & ~verdicts.extrapolated).mean(),
                "marked": verdicts.extrapolated.mean(),
                "sensor named": verdicts.reason.str.contains(rf"\b(?:{'|'.join(names)})\b").mean(),
            }
        tables = pd.DataFrame(sound).T, pd.DataFrame(faults).T.sort_index()
        print(f"\n{checkpoint}", *(table.round(4).to_string() for table in tables), sep="\n")


if __name__ == "__main__":
    main()
