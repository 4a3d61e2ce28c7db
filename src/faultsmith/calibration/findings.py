"""Say what a calibration found."""

from collections.abc import Mapping

import torch
from matplotlib.figure import Figure

from faultsmith.calibration.calibrate import MODELS, Calibration
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.reporting import figures, run_figures
from faultsmith.reporting.report import number
from faultsmith.solving.solve import replay

WORDING = {"given": "the given equations", "fitted": "the fitted equations", "hybrid": "the hybrid model"}
SHOWN_RUNS = 3


def describe(process: Process, metrics: Mapping[str, float]) -> list[str]:
    """Return the findings as sentences."""
    lead = process.channels[process.names.index(process.spec["headline"])]
    chosen = next(name for name in MODELS if metrics[f"chosen_{name}"])
    noise = [(channel, metrics[f"noise_{channel.name}"]) for channel in process.states if channel.measured]
    errors = [
        f"{number(metrics.get(f'test/{name}/rmse_{lead.name}'))} {lead.unit} by {WORDING[name]}" for name in MODELS
    ]
    spreads = [
        f"{number(value)} {lead.unit} at the {key.removeprefix('spread_').replace('_', ' ')}"
        for key, value in metrics.items()
        if key.startswith("spread_")
    ]
    lines = [
        f"The validation runs chose {WORDING[chosen]}.",
        f"Sensor noise: {', '.join(f'{channel.name} {number(level)} {channel.unit}' for channel, level in noise)}.",
        f"Median free-run RMSE of {lead.name} on the test runs, noise included: {', '.join(errors)}.",
        f"Spread of {lead.name} among models that fit the data alike: {', '.join(spreads)}.",
    ]
    for name in process.uncertain:
        given, fitted, spread, pinned = (
            metrics[f"constant/{name}/{key}"] for key in ("given", "fitted", "relative_sd", "pinned")
        )
        remark = "" if pinned else " The data cannot pin it down."
        lines.append(
            f"{name}: given {given:.4g}, fitted {fitted:.4g} \N{PLUS-MINUS SIGN} {100 * spread:.2g} %.{remark}"
        )
    return lines


def free_runs(calibration: Calibration, readings: Runs) -> Figure:
    """Draw test runs' readings beside each model's solution from their first row."""
    process, runs = calibration.models["given"], calibration.states["test"][:SHOWN_RUNS]
    measured = [index for index, channel in enumerate(process.states) if channel.measured]
    figure, axes = figures.grid(len(measured), len(runs), 3.8, 1.9, sharex="all")
    solved = {name: replay(model, runs.values, runs.conditions) for name, model in calibration.models.items()}
    times = process.dt * torch.arange(process.rows)
    for row, index in zip(axes, measured, strict=True):
        for run, axis in enumerate(row):
            axis.plot(times, readings.values[run, :, index], ".", color="0.6", ms=4, label="readings")
            for name, values in solved.items():
                axis.plot(times, values[run, :, index], lw=1, label=WORDING[name])
        row[0].set_ylabel(run_figures.channel_label(process.states[index]))
    figure.supxlabel(run_figures.time_label(process), fontsize=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
