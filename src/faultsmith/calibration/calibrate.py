"""Calibrate a process on a plant's runs, and let the validation runs decide how much of that to use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from faultsmith.calibration.fitting import Fit
from faultsmith.errors import NumericalError
from faultsmith.plants.process import Process
from faultsmith.progress import progress
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, draw_drivers, stream
from faultsmith.solving.solve import replay

MODELS = ("given", "fitted", "hybrid")  # from the simplest: as written, with fitted constants, with a correction
LEAST_GAIN = 0.005  # in the logarithm of the validation error, for which a less simple model is taken
RESOLUTION = 0.02  # of a state's spread: errors below this are all alike, and earn no correction
TRIAL_RUNS, SPREAD_RUNS, SPREAD_DRAWS = 512, 32, 8


@dataclass(frozen=True)
class Calibration:
    """The three models, the name of the chosen one, its estimate of each split's true states, and flat figures."""

    models: dict[str, Process]
    chosen: str
    states: dict[str, Runs]
    metrics: dict[str, float]


def calibrate(given: Process, readings: Mapping[str, Runs], most_runs: int, most_steps: int) -> Calibration:
    """Fit on the "train" readings, choose on "validation" and report on "test". Unmeasured states are NaN."""
    train = readings["train"][:most_runs]
    fits = {"fitted": Fit(given, train, most_steps), "hybrid": Fit(given, train, most_steps)}
    with progress("Calibrating", 4 * most_steps) as advance:
        ticks = iter(range(1, 100 * most_steps))

        def tick() -> None:
            advance(next(ticks))

        fits["hybrid"].solve(corrected=True, advance=tick)
        fits["fitted"].values = fits["hybrid"].values.clone()
        fits["fitted"].solve(corrected=False, advance=tick)
        noise = fits["hybrid"].sensor_noise()
        channels = {name: entry | noise.get(name, {}) for name, entry in given.spec["states"].items()}
        models = {"given": given} | {name: fit.process(plain=True) for name, fit in fits.items()}
        models = {name: model.replace(states=channels, calibrated=name) for name, model in models.items()}
        # The most flexible model estimates the states, whichever is chosen: it assumes the least.
        states = _estimate_states(fits["hybrid"], readings, tick)

    errors = {
        split: {name: _free_run_errors(model, readings[split], states[split]) for name, model in models.items()}
        for split in ("validation", "test")
    }
    candidates = [name for name in MODELS if (not given.lawless if name == "given" else _is_solvable(models[name]))]
    if not candidates:
        raise NumericalError(
            f"what was learned for {', '.join(given.lawless)} blows up; it needs an equation or more runs"
        )
    usable = {name: errors["validation"][name] for name in candidates}
    chosen = _choose(usable, RESOLUTION * fits["hybrid"].scale[fits["hybrid"].measured])
    metrics = {f"chosen_{name}": float(name == chosen) for name in MODELS}
    metrics |= {f"noise_{name}": entry["noise"] for name, entry in noise.items()}
    for split, by_model in errors.items():
        for name, rmse in by_model.items():
            medians = zip(noise, rmse.median(0).values.tolist(), strict=True)
            metrics |= {f"{split}/{name}/rmse_{channel}": value for channel, value in medians if value < torch.inf}
    fit = fits["hybrid" if chosen == "hybrid" else "fitted"]
    return Calibration(models, chosen, states, metrics | fit.constants() | _spread(fit))


def _estimate_states(fit: Fit, readings: Mapping[str, Runs], advance: Callable[[], None]) -> dict[str, Runs]:
    """Smooth the runs that the fit has not seen, with its parameters fixed."""
    unseen = Runs.join([readings["train"][len(fit.values) :], readings["validation"], readings["test"]])
    values = torch.cat([fit.values, fit.smooth(unseen, advance)]).split([len(runs) for runs in readings.values()])
    return {split: Runs(part, runs.conditions) for (split, runs), part in zip(readings.items(), values, strict=True)}


def _free_run_errors(model: Process, readings: Runs, states: Runs) -> Tensor:
    """Return the RMSE (run, measured state) of a solve from each run's first readings alone; inf if it fails."""
    start = model.fill_starts(readings.values)
    start = start.where(~start.isnan(), states.values).clamp(*model.bounds("limits"))
    gaps = (replay(model, start, readings.conditions) - readings.values)[
        ..., [index for index, each in enumerate(model.states) if each.measured]
    ]
    return gaps.square().mean(1).sqrt().nan_to_num(torch.inf, torch.inf)


def _is_solvable(model: Process) -> bool:
    """Whether the model can be solved wherever it will be used. Good on the data, it may still blow up beyond them."""
    rng = stream(0, "solvable")
    conditions = draw_conditions(model, "collocation", TRIAL_RUNS, rng)
    return bool(replay(model, draw_drivers(model, TRIAL_RUNS, rng), conditions).isfinite().all())


def _choose(errors: Mapping[str, Tensor], resolution: Tensor) -> str:
    """Take a less simple model only if it is better by more than chance would give."""
    scores = {name: (rmse / resolution).clamp(1, 1e12).log().mean(1) for name, rmse in errors.items()}
    chosen, *others = errors
    for name in others:
        gains = scores[chosen] - scores[name]
        chance = 2 * gains.std() / len(gains) ** 0.5 if len(gains) >= 5 else 0
        if gains.mean() > LEAST_GAIN + chance:
            chosen = name
    return chosen


def _spread(fit: Fit) -> dict[str, float]:
    """Return how far posterior draws of the model part on the headline state, on the data and at each probe."""
    process, rng = fit.process(plain=True), stream(0, "spread")
    places = {"data": fit.conditions[torch.arange(SPREAD_RUNS) % len(fit.conditions)]}
    places |= {
        name: draw_conditions(process, "rare", SPREAD_RUNS, rng, box) for name, box in process.spec["probes"].items()
    }
    conditions = torch.cat(list(places.values()))
    drivers, headline = draw_drivers(process, len(conditions), rng), process.names.index(process.spec["headline"])
    models = [process, *(fit.process(draw, plain=True) for draw in fit.draws[:SPREAD_DRAWS])]
    solved = torch.stack([replay(model, drivers, conditions)[..., headline] for model in models])
    spreads = (solved[1:] - solved[0]).square().nanmean((0, 2)).sqrt().view(len(places), -1).nanmedian(1).values
    return {f"spread_{name}": float(spread) for name, spread in zip(places, spreads, strict=True) if spread.isfinite()}
