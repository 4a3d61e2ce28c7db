"""Say what a calibration found."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from faultsmith.calibration.calibrate import Calibration
from faultsmith.calibration.gate import MODELS, WORDING
from faultsmith.calibration.residuals import misfits
from faultsmith.plants.correction import SATURATION, free_directions
from faultsmith.plants.plant import Plant
from faultsmith.reporting.report import number

FAR = 3  # prior spreads
NOTABLE = 0.1  # of a state's spread: what a drift must add in its time to be worth a word


def constants_table(plant: Plant, metrics: Mapping[str, float]) -> pd.DataFrame:
    """Return a row for each fitted constant, with the ends of its 90 % interval."""
    keys = {"given": "given", "fitted": "fitted", "low": "fitted_low", "high": "fitted_high"}
    keys |= {"relative_sd": "relative_sd", "pinned": "pinned"}
    names = [name for name in plant.spec["uncertain"] if f"constant/{name}/fitted" in metrics]
    columns = {
        column: [metrics.get(f"constant/{name}/{key}", np.nan) for name in names] for column, key in keys.items()
    }
    return pd.DataFrame({"constant": pd.Series(names, dtype=str)} | columns).astype({"pinned": bool})


def describe(plant: Plant, metrics: Mapping[str, float]) -> list[str]:
    """Return the figures as sentences."""
    lead = next((each for each in plant.sensors if each.name == plant.spec["headline"]), plant.sensors[0])
    chosen = next(name for name in MODELS if metrics[f"chosen_{name}"])

    def amounts(figures: Mapping[str, float | None]) -> str:
        found = {where: value for where, value in figures.items() if value is not None}
        return ", ".join(" ".join(f"{number(value)} {lead.unit} {where}".split()) for where, value in found.items())

    noises = [f"{each.name} {number(metrics.get(f'noise_{each.name}'))} {each.unit}".strip() for each in plant.sensors]
    lines = [f"In use: {WORDING[chosen]}.", f"Sensor noise: {', '.join(noises)}."]
    for split, where in (("validation", "held-out windows"), ("test", "the test runs (median)")):
        wording = WORDING | {"mean": "the mean"}
        if errors := amounts(
            {f"by {wording[name]}": metrics.get(f"{split}/{name}/rmse_{lead.name}") for name in wording}
        ):
            lines.append(f"Free-run RMSE of {lead.name} on {where}, noise included: {errors}.")
    places = {f"at the {key[7:].replace('_', ' ')}": value for key, value in metrics.items() if key[:7] == "spread_"}
    if places:
        lines.append(f"Nine in ten of the models that fit the data alike put {lead.name} within: {amounts(places)}.")
    for row in constants_table(plant, metrics).to_dict("records"):
        interval = f", 90 % between {row['low']:.4g} and {row['high']:.4g}" if np.isfinite(row["low"]) else ""
        remark = "" if row["pinned"] else " The data cannot pin it down."
        lines.append(f"{row['constant']}: given {row['given']:.4g}, fitted {row['fitted']:.4g}{interval}.{remark}")
    return lines


def remarks(calibration: Calibration) -> list[str]:
    """Return why each other model is not used, and what the residuals say is amiss."""
    plant, fit = calibration.plant, calibration.fits[calibration.chosen]
    lines = []
    for name, reason in sorted(calibration.reasons.items(), key=lambda each: MODELS.index(each[0])):
        verdict = "Forced into use" if name == calibration.chosen else "Not used"
        lines.append(f"{verdict}: {WORDING[name]}, since {reason}.")
    if calibration.fed_back:
        lines.append(
            f"The record is in closed loop, through {', '.join(calibration.fed_back)}. So models were judged by their "
            "predictions of the next reading; with logged inputs, even the true plant's free runs may stray."
        )
    equations = fit.equations
    for entry, spread, time in plant.spec["uncertainty"]["drifts"] if fit.watcher is fit else ():
        at = equations.leaders[entry - len(equations.priors)]
        if spread * time > NOTABLE * equations.scale[at]:
            state, unit = plant.states[at], plant.time_unit
            lines.append(
                f"The rate of {state.name} drifts by about {spread:.2g} {state.unit or 1}/{unit} over {time:.3g} "
                f"{unit}, as from an unmeasured disturbance or a missing state. The intervals allow for it."
            )
    for (name, prior), shift in zip(equations.priors.items(), fit.estimate.unknowns, strict=False):
        if prior.value(shift) in prior.bounds and shift:
            lines.append(f"{name} rests at its bound.")
        elif abs(shift) > FAR and prior.relative:
            lines.append(
                f"{name} ended {abs(shift):.0f} times its declared spread from its given value. Check its unit"
                + (", or give it an sd, with which it can change sign." if shift < 0 else ".")
            )
    return lines + misfits(fit.watcher)


def written_correction(plant: Plant) -> list[str]:
    """Return the correction as equations, and then what their symbols stand for."""
    if not (correction := plant.spec.get("correction")):
        return []
    names = [*plant.names[: len(plant.states) + len(plant.inputs)], *plant.spec["conditions"]]
    symbols = ["", *(f"[{name}]" for name in names), *(f"s[{name}]" for name in names)]

    def term(factors: list[int]) -> str:
        powers = {at: factors.count(at) for at in factors if at}
        return "".join(f" {symbols[at]}{f'^{power}' * (power > 1)}" for at, power in powers.items())

    sums = [
        "".join(
            f" {'-' if weight < 0 else '+'} {abs(weight):.4g}{term(factors)}"
            for weight, factors in zip(weights, correction["factors"], strict=True)
            if weight
        )
        .removeprefix(" +")
        .strip()
        for weights in correction["weights"]
    ]
    uncertain = list(plant.spec["uncertain"])
    lines = [
        f"{name} = {plant.constants[name]:.5g} exp({text})" for name, text in zip(uncertain, sums, strict=False) if text
    ]
    directions, _ = free_directions(plant.spec["conserved"], names[: len(plant.states)])
    for direction, text in zip(directions.T, sums[len(uncertain) :], strict=True):
        for at in np.flatnonzero(direction) if text else ():
            lines.append(f"d{names[at]}/dt += " + (text if direction[at] == 1 else f"{direction[at]:.4g} ({text})"))
    used = sorted({at for factors in correction["factors"] for at in factors if at})
    for at in sorted({(each - 1) % len(names) for each in used}):
        lines.append(f"[{names[at]}] = ({names[at]} - {correction['middle'][at]:.5g}) / {correction['reach'][at]:.5g}")
    return lines + [f"s[x] = {SATURATION} tanh([x] / {SATURATION})"] * (max(used, default=0) > len(names))
