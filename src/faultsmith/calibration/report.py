"""A calibration's figures and its page."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from faultsmith.calibration.calibrate import Calibration
from faultsmith.calibration.findings import constants_table, describe, remarks, written_correction
from faultsmith.calibration.gate import MODELS, WORDING
from faultsmith.calibration.residuals import autocorrelations
from faultsmith.reporting import figures
from faultsmith.reporting.report import Part, Picture, Section, Table, cell, write_report

MOST_SENSORS, MOST_WINDOWS, MOST_POINTS = 8, 10, 4000  # in a figure


def _shown(calibration: Calibration) -> list[int]:
    """Return the sensors to draw: the headline, and those that are followed worst."""
    sensors, scores = calibration.plant.sensors, calibration.scores
    lead = np.array([each.name == calibration.plant.spec["headline"] for each in sensors])
    misfit = scores[calibration.chosen].overall() / scores["mean"].overall().clip(min=1e-300)
    return sorted(np.lexsort((-misfit, ~lead))[:MOST_SENSORS].tolist())


def free_runs(calibration: Calibration) -> Figure:
    """Draw the first windows' readings beside each model's free run, for which it was fitted without them."""
    plant, history, shown = calibration.plant, calibration.history, _shown(calibration)
    offsets = calibration.flexible.windows[: MOST_WINDOWS + 1]
    figure, axes = figures.grid(len(shown), 1, 11, 2, sharex="all")
    times = np.cumsum(np.nan_to_num(history.spans[: offsets[-1]], posinf=plant.dt)) - plant.dt
    for axis, at in zip(axes[:, 0], shown, strict=True):
        axis.plot(times, history.readings[: len(times), at], ".", color="0.6", ms=3, label="readings")
        low, high = axis.get_ylim()
        for name in (name for name in MODELS if name in calibration.scores):
            broken = (
                np.insert(each, offsets[1:-1], np.nan)
                for each in (times, calibration.scores[name].free[: len(times), at])
            )
            axis.plot(*broken, f"C{MODELS.index(name)}", lw=1, label=WORDING[name])
        axis.set_ylim(low - (high - low) / 5, high + (high - low) / 5)
        axis.set_ylabel(f"{plant.sensors[at].name} {plant.sensors[at].unit}", parse_math=False)
    axes[-1, 0].set_xlabel(f"time ({plant.time_unit})", parse_math=False)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def residuals(calibration: Calibration) -> Figure:
    """Draw what the chosen model misses: in free runs, and in its prediction of each next reading."""
    plant, shown, fit = calibration.plant, _shown(calibration), calibration.fits[calibration.chosen].watcher
    left, memory = calibration.history.readings - calibration.scores[calibration.chosen].free, autocorrelations(fit)
    figure, axes = figures.grid(len(shown), 3, 3.7, 2)
    for row, at in zip(axes, shown, strict=True):
        read = np.flatnonzero(np.isfinite(left[:, at]))
        picked = read[:: 1 + len(read) // MOST_POINTS]
        row[0].plot(picked, left[picked, at], ".", ms=2)
        row[1].plot(picked, fit.evidence.innovations[picked, at], ".", ms=2)
        row[2].bar(1 + np.arange(len(memory)), memory[:, at])
        row[2].axhspan(*(sign * 2 / np.sqrt(max(len(read), 1)) for sign in (-1, 1)), color="0.85", zorder=0)
        row[0].set_ylabel(f"{plant.sensors[at].name} {plant.sensors[at].unit}", parse_math=False)
    titles = "reading less free run", "reading less prediction, in sd", "autocorrelation of the latter"
    for top, bottom, title, label in zip(axes[0], axes[-1], titles, ("row", "row", "lag"), strict=True):
        top.set_title(title, fontsize=10)
        bottom.set_xlabel(label)
    return figure


def write_calibration_report(path: Path, calibration: Calibration, metrics: Mapping[str, float]) -> None:
    """Write the page."""
    plant, table = calibration.plant, constants_table(calibration.plant, metrics)
    wording = {name: text for name, text in (WORDING | {"mean": "the mean"}).items() if name in calibration.scores}
    errors = [
        [f"{each.name} {each.unit}", *(cell(metrics, f"validation/{name}/rmse_{each.name}") for name in wording)]
        for each in plant.sensors
    ]
    summary = [*describe(plant, {k: v for k, v in metrics.items() if "constant/" not in k}), *remarks(calibration)]
    sections = [Section("Summary", list(summary))]
    if len(table):
        rows = [
            [name, *(f"{value:.5g}" for value in values), "yes" if pinned else "no"]
            for name, *values, _, pinned in table.itertuples(index=False)
        ]
        caption = "The uncertain constants, with 90 % intervals."
        caption += " The given values stay in use." * (calibration.chosen == "given")
        header = ["constant", "given", "fitted", "from", "to", "pinned down"]
        sections.append(Section("Constants", [Table(caption, header, rows)]))
    if lines := written_correction(plant):
        sections.append(Section("Correction", list(lines)))
    judged: list[Part] = [
        Table("Free-run RMSE on windows that each model was fitted without.", ["sensor", *wording.values()], errors),
        Picture("The first of those windows.", figures.png(free_runs(calibration))),
    ]
    left = Picture(f"What is missed by {WORDING[calibration.chosen]}.", figures.png(residuals(calibration)))
    sections += [Section("Cross-validation", judged), Section("Residuals", [left])]
    write_report(path, f"faultsmith calibration: {plant.spec['name']}", sections)
