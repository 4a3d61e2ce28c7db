"""One unbroken free run of a record by a calibrated plant, with a band."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from faultsmith.calibration.ensemble import Ensemble
from faultsmith.calibration.equations import Equations
from faultsmith.calibration.fitting import Fit
from faultsmith.calibration.following import follow
from faultsmith.calibration.history import History
from faultsmith.errors import NumericalError
from faultsmith.plants.faults import Fault
from faultsmith.plants.plant import Plant
from faultsmith.plants.priors import read_priors
from faultsmith.solving.stepper import Scenario

MOST_DRAWS, FEWEST_DRAWS, DRAWN_ROWS = 128, 32, 4_000_000


@dataclass(frozen=True)
class Change:
    """What is done to the plant in a replay. Times count from each run's start; `onset` is by default a third in."""

    conditions: Mapping[str, float]
    fault: Fault | None = None
    size: float = 0.0
    onset: float | None = None
    ramp: float = 0.0


@dataclass(frozen=True)
class Replayed:
    """One run as its sensors would report it, but for their noise. Declared controllers set their own inputs."""

    rows: slice
    values: np.ndarray  # (row, channel)
    spread: np.ndarray  # (row, channel) the sd of a reading about that
    unchanged: np.ndarray  # (row, channel) without the change
    course: np.ndarray  # (row,) the fault's size


def replay(plant: Plant, history: History, opening_rows: int, change: Change, seed: int) -> Iterator[Replayed]:
    """Yield each run. Of the sensors' readings, only those of its first `opening_rows` rows are used."""
    ensemble, rng = Ensemble(plant), np.random.default_rng(seed)
    firsts = np.flatnonzero(history.fresh)
    openings = history[np.flatnonzero(np.arange(len(history)) - firsts[history.fresh.cumsum() - 1] < opening_rows)]
    draws = int(np.clip(DRAWN_ROWS // len(history), FEWEST_DRAWS, MOST_DRAWS))
    runs = map(slice, firsts, [*firsts[1:], len(history)])
    for rows, (start, covariance) in zip(runs, _starts(ensemble, openings), strict=True):
        run = history[np.arange(rows.start, rows.stop)]
        yield Replayed(rows, *_replay_run(ensemble, run, start, covariance, change, draws, rng))


def _starts(ensemble: Ensemble, openings: History) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each run's first state (state,) and its covariance, by smoothing its opening rows."""
    plant, count = ensemble.plant, len(ensemble.plant.states)
    fit = Fit(equations := Equations(plant, read_priors(plant.spec), openings), openings, frozen=True)
    setting, nothing = fit.setting(fit.estimate), np.zeros(0, int)
    setting.handle_noise[: len(ensemble.noise)] = ensemble.noise**2
    rows, columns = equations.rows(openings, fit.estimate.unknowns), equations.columns(fit.estimate.unknowns, nothing)
    firsts = np.flatnonzero(openings.fresh)
    for ends in np.column_stack([firsts, [*firsts[1:], len(openings)]]):
        if not (found := follow(equations.code, setting, columns, rows, ends, 0, equations.terms.pairs[:0])):
            raise NumericalError("the equations cannot be solved along the opening rows")
        yield found.states[0, :count], found.first_covariance[:count, :count]


def _replay_run(
    ensemble: Ensemble,
    run: History,
    start: np.ndarray,
    covariance: np.ndarray,
    change: Change,
    draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    plant, count, times = ensemble.plant, len(ensemble.plant.inputs), run.times
    inputs, logged = run.drivers[:, :count], run.drivers[:, count:].mean(0)
    if (plant.controllers or plant.delays) and not np.allclose(np.diff(times), plant.dt, rtol=1e-3):
        times = plant.dt * np.arange(int(times[-1] / plant.dt) + 2)  # controllers and delays count in rows of dt
        whole = replace(run, spans=np.r_[np.inf, np.diff(run.times)])
        inputs = np.column_stack([whole.mean_of(at, times, times + plant.dt) for at in range(count)])
    onset = run.times[len(run) // 3] if change.onset is None else change.onset
    course = change.fault.course(times, change.size, onset, change.ramp) if change.fault else np.zeros(len(times))
    plain = Scenario(start, inputs, np.empty((len(times), 0)), np.diff(times, prepend=-plant.dt))
    scenario = replace(plain, fault=change.fault, course=course)
    conditions = np.array([change.conditions.get(*each) for each in zip(plant.spec["conditions"], logged, strict=True)])
    unchanged, values = ensemble.run(0, plain, logged).readings, ensemble.run(0, scenario, conditions).readings
    if np.isnan(values[-1]).any():
        raise NumericalError(f"the equations cannot be solved past time {times[np.isnan(values).any(1).argmax()]:g}")

    controlled = [controller.output for controller in plant.controllers]
    logged_noise = np.array([each.noise * (each.name not in controlled) for each in plant.inputs])
    noise, limits = np.zeros(len(plant.channels)), np.transpose([each.limits for each in plant.states])
    noise[plant.columns(plant.sensors)] = ensemble.misfit or [each.noise for each in plant.sensors]
    squares, solved = np.zeros((2, *values.shape))
    scales, axes = np.linalg.eigh(covariance)
    for draw in range(draws):
        # Sensor noise matters to the run only through controllers; the rest is added exactly.
        heard = rng.standard_normal(values.shape) * noise * bool(controlled)
        first = (start + axes @ (np.sqrt(scales.clip(min=0)) * rng.standard_normal(len(start)))).clip(*limits)
        drawn = replace(
            scenario, start=first, noise=heard, inputs=inputs + logged_noise * rng.standard_normal(inputs.shape)
        )
        gaps = ensemble.run(1 + draw, drawn, conditions, rng).readings - heard - values
        squares, solved = squares + np.nan_to_num(gaps) ** 2, solved + np.isfinite(gaps)
    spread = np.sqrt(squares / np.where(solved > 0, solved, np.nan) + noise**2)
    found = [values, spread, unchanged, course[:, None]]
    if times is not run.times:
        found = [np.column_stack([np.interp(run.times, times, column) for column in table.T]) for table in found]
        free = [at for at, each in enumerate(plant.inputs) if each.name not in controlled]
        found[0][:, plant.columns(plant.inputs)[free]] = run.drivers[:, free]
    return found[0], found[1], found[2], found[3][:, 0]
