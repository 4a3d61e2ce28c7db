"""Figures of the absorber. Predictions are tables with run, time, species, measured and predicted."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from faultsmith.absorber.column import Absorber
from faultsmith.reporting.figures import grid

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7"]
# By which zones are present, as bits from the top down.
REGIMES = {1: "#cfe3f1", 3: "#a8d8c5", 7: "#f6d68f", 2: "#d9d9d9", 6: "#eab8b8", 4: "#d3c2e3"}
SHOWN_RUNS = 6


def parity(models: Mapping[str, pd.DataFrame]) -> Figure:
    """Draw each model's mean prediction for unseen runs against the readings."""
    figure, axes = grid(2, len(models), 2.9, 2.7, sharey="row")
    for column, (model, table) in zip(axes.T, models.items(), strict=True):
        means = table.groupby(["species", "run", "time"])[["measured", "predicted"]].mean()
        for axis, species in zip(column, Absorber.species, strict=True):
            axis.axline((0, 0), slope=1, color="0.6", lw=0.8)
            axis.scatter(*means.loc[species].to_numpy().T, s=9, color=COLOURS[0], linewidths=0)
            axis.set_xlabel(f"measured {species} (mole ratio)")
            axis.locator_params(nbins=4)
        column[0].set_title(model, fontsize=10)
    for axis, species in zip(axes[:, 0], Absorber.species, strict=True):
        axis.set_ylabel(f"predicted {species}")
    return figure


def trajectories(models: Mapping[str, pd.DataFrame], starts: pd.DataFrame) -> Figure:
    """Draw test runs with each bag's mean and interval. `starts` holds the outlets at the step, by run."""
    runs = next(iter(models.values())).run.unique()[:SHOWN_RUNS]
    figure, axes = grid(2, len(runs), 2.1, 2.4, sharex="all", sharey="row")
    for row, species in zip(axes, Absorber.species, strict=True):
        for axis, run in zip(row, runs, strict=True):
            for colour, (model, table) in zip(COLOURS, models.items(), strict=False):
                part = table[(table.run == run) & (table.species == species)]
                axis.plot(part.time, part.predicted, color=colour, label=model)
                axis.fill_between(part.time, part.low, part.high, color=colour, alpha=0.15, lw=0)
            axis.plot([0, *part.time], [starts.loc[run, species], *part.measured], "ko", ms=3, label="measured")
            axis.set_title(f"run {run}", fontsize=10, parse_math=False)
        row[0].set_ylabel(f"{species} (mole ratio)")
    figure.supxlabel("time (min)", fontsize=10)
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure


def zone_map(column: Absorber, inlets: Tensor, coefficients: Mapping[str, Tensor]) -> Figure:
    """Draw which zones the column has across the inlets, under each pair of coefficients, with the runs on top."""
    liquid, gas = (1.05 * top * torch.linspace(0.002, 1, 200, dtype=torch.float64) for top in inlets.amax(0))
    figure, axes = grid(1, len(coefficients), 4.6, 3.6, sharey="all")
    shown = set()
    for axis, (title, pair) in zip(axes.flat, coefficients.items(), strict=True):
        present = column.heights(torch.cartesian_prod(liquid, gas), pair) > 1e-9
        codes = (present * torch.tensor([1, 2, 4])).sum(1).view(len(liquid), -1).T.numpy()
        for code in REGIMES.keys() & set(np.unique(codes)):
            axis.contourf(liquid, gas, codes == code, [0.5, 1], colors=[REGIMES[code]])
            shown.add(code)
        axis.plot(*inlets.T, "k.", ms=5)
        axis.set(xlabel="NaOH inlet (mole ratio)", title=title)
        axis.locator_params(nbins=5)
    axes[0, 0].set_ylabel("CO2 inlet (mole ratio)")
    names = {code: " + ".join(zone for bit, zone in enumerate(column.zones) if code >> bit & 1) for code in REGIMES}
    patches = [Patch(color=colour, label=names[code]) for code, colour in REGIMES.items() if code in shown]
    figure.legend(handles=patches, loc="outside lower center", ncols=len(patches), frameon=False)
    return figure
