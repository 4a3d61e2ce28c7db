"""A calibrated plant, and draws of the others that fit its data alike, as one machine."""

from dataclasses import astuple, replace
from typing import Any

import numpy as np

from faultsmith.calibration.fitting import Fit
from faultsmith.calibration.terms import Terms
from faultsmith.plants.plant import Plant
from faultsmith.records.scenarios import wander
from faultsmith.solving.compiled import Machine
from faultsmith.solving.stepper import Run, Scenario, run_scenario

DRAWS, SPREAD_RUNS = 64, 15
SLIGHT = 1e-3  # of a weight's prior sd: a term that is less uncertain than this, and not in use, is left out


def describe_uncertainty(fit: Fit) -> dict[str, Any]:
    """Return what a spec stores of a fit's posterior and noise, for `Ensemble`."""
    equations, estimate, covariance = fit.equations, fit.estimate, fit.covariance()
    uncertain = covariance.diagonal() > (SLIGHT * (estimate.unknowns[fit.chosen] == 0)) ** 2
    values, vectors = np.linalg.eigh(covariance[np.ix_(uncertain, uncertain)])
    normal = np.random.default_rng(0).standard_normal((DRAWS // 2, len(values)))
    if len(values) <= len(normal):  # so few draws would otherwise miss the covariance by a quarter
        normal = np.linalg.qr(normal)[0] * np.sqrt(len(normal))
    draws = np.tile(estimate.unknowns, (1 + DRAWS, 1))
    draws[1:, fit.chosen[uncertain]] += np.vstack([normal, -normal]) * np.sqrt(values.clip(min=0)) @ vectors.T
    weights, entries = np.array([equations.weights(draw[: fit.count]) for draw in draws]), len(equations.entry_scale)
    used, terms, setting = (
        weights.any(0) | (np.arange(weights.shape[1]) < entries),
        equations.terms,
        fit.watcher.setting(fit.watcher.estimate),
    )
    kept, places = np.unique(np.r_[0, terms.pairs[used, 1]], return_inverse=True)
    form = Terms(terms.middle, terms.reach, terms.factors[kept], np.column_stack([terms.pairs[used, 0], places[1:]]))
    constants = np.array([list(equations.constants(draw).values()) for draw in draws])
    drifts = zip(
        setting.drift_handles.tolist(), setting.drift_noise.tolist(), setting.drift_times.tolist(), strict=True
    )
    return {
        "constants": dict(zip(equations.priors, (constants - constants[0]).T.tolist(), strict=True)),
        "terms": {key: value.tolist() for key, value in vars(form).items()},
        "weights": weights[:, used].tolist(),
        "noise": np.sqrt(setting.handle_noise[:entries]).tolist(),
        "drifts": [[entry, variance**0.5, time] for entry, variance, time in drifts if entry < entries],
        # A fit of free runs knows by how much they miss, which the noise of single rows would only suggest.
        "misfit": None if fit.watcher is fit else np.sqrt(estimate.noise[: len(equations.sensor_scale)]).tolist(),
    }


def _certain(plant: Plant) -> dict[str, Any]:
    """Describe a plant of which nothing is known but its equations."""
    terms, weights = Terms(*np.zeros((4, 0))), np.zeros(0)
    if plant.spec.get("correction"):
        terms, weights = Terms.stored(plant.spec["correction"])
    entries = int((terms.pairs.reshape(-1, 2)[:, 1] == 0).sum())
    return {
        "constants": {},
        "terms": vars(terms),
        "weights": [weights],
        "noise": [0] * entries,
        "drifts": [],
        "misfit": None,
    }


class Ensemble:
    """Draw 0 is the calibrated plant itself. What its equations miss enters as disturbances, one for each entry."""

    def __init__(self, plant: Plant, strict: bool = False) -> None:
        self.plant, self._stored = plant, plant.spec.get("uncertainty") or _certain(plant)
        self.noise, self.misfit = np.array(self._stored["noise"], float), self._stored["misfit"]
        terms = Terms(**{key: np.array(value) for key, value in self._stored["terms"].items()})
        self._weights, entries = np.array(self._stored["weights"], float), len(self._stored["noise"])
        names, unit = [f"weight {at}" for at in range(len(terms.pairs))], {"mean": 0, "spread": 1, "time": 1}
        free = plant.replace(
            programs=plant.programs,
            disturbances=plant.spec.get("disturbances", {}) | dict.fromkeys(names[:entries], unit),
            constants=plant.spec["constants"] | dict.fromkeys(names[entries:], 0.0),
            correction=terms.correction(names) if names else None,
        )
        self.machine, self._slots = Machine(free, strict), {name: at for at, name in enumerate(free.slots)}
        self._weight_slots = [self._slots[name] for name in names]

    def run(self, draw: int, scenario: Scenario, conditions: np.ndarray, rng: np.random.Generator | None = None) -> Run:
        """Solve a scenario at `conditions` (condition,). Its disturbances are at rest, unless drawn from `rng`."""
        plant, stored, frame, spans = self.plant, self._stored, self.machine.frame(), scenario.spans
        draw = draw and (1 + (draw - 1) % DRAWS) % len(self._weights)
        frame[self._weight_slots] = self._weights[draw]
        frame[[self._slots[name] for name in plant.spec["conditions"]]] = conditions
        for name, offsets in stored["constants"].items():
            frame[self._slots[name]] += offsets[draw]
        declared, rows = len(plant.disturbances), len(spans)
        disturbances = np.tile(frame[len(plant.inputs) :][: declared + len(stored["noise"])], (rows, 1))
        if rng is not None:
            ahead, drifts = (
                np.r_[spans[1:], plant.dt],
                [(at, *astuple(each)[2:]) for at, each in enumerate(plant.disturbances)],
            )
            if not stored["misfit"]:
                white = rng.standard_normal((rows, len(stored["noise"]))) * stored["noise"]
                disturbances[:, declared:] += white * np.sqrt(plant.dt / ahead[:, None])
                drifts += [(declared + entry, *rest) for entry, *rest in stored["drifts"]]
            for at, spread, time in drifts:
                disturbances[:, at] += spread * wander(rng.standard_normal(rows), time / ahead.mean())
        return run_scenario(self.machine, replace(scenario, disturbances=disturbances), frame)


def probe_spreads(plant: Plant, seen: np.ndarray) -> dict[str, float]:
    """Return the RMS distance on the headline state within which nine in ten draws stay, in a typical trial run.

    That is at the conditions `seen` (run, condition) in the data, and at each probe.
    """
    ensemble, rng, lead = Ensemble(plant), np.random.default_rng(0), plant.names.index(plant.spec["headline"])
    scenarios = trial_runs(plant, SPREAD_RUNS, rng)
    places = {"data": list(rng.choice(seen, SPREAD_RUNS))}
    places |= {name: [draw_box(plant, box, rng) for _ in scenarios] for name, box in plant.spec["probes"].items()}
    spreads = {}
    for name, conditions in places.items():
        trials = list(zip(scenarios, conditions, strict=True))
        solved = np.array([[ensemble.run(draw, *each).truth[:, lead] for each in trials] for draw in range(1 + DRAWS)])
        distances = np.nan_to_num(np.sqrt(((solved[1:] - solved[0]) ** 2).mean(2)), nan=1e300)
        spreads[f"spread_{name}"] = float(np.quantile(np.median(distances, 1), 0.9))
    return {key: spread for key, spread in spreads.items() if spread < 1e290}


def trial_runs(plant: Plant, count: int, rng: np.random.Generator) -> list[Scenario]:
    """Return short runs from anywhere in the states' ranges, with inputs that step about within theirs."""
    rows, hold, scenarios = plant.spec["rows"], plant.spec["hold"], []
    for _ in range(count):
        first = {each.name: rng.uniform(*each.range) for each in plant.channels}
        inputs = np.zeros((rows // hold + 1, len(plant.inputs)))
        for at, each in enumerate(plant.inputs):
            inputs[:, at] = (
                rng.choice(each.levels, len(inputs)) if each.levels else rng.uniform(*each.range, len(inputs))
            )
        start = np.array([first[each.starts_at or each.name] for each in plant.states])
        scenarios.append(Scenario(start, inputs.repeat(hold, 0)[:rows], np.empty((rows, 0)), np.full(rows, plant.dt)))
    return scenarios


def draw_box(plant: Plant, box: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Return conditions (condition,) from a box of a region. One that it does not name spans its whole range."""
    spans = [np.broadcast_to(box.get(name, span), 2) for name, span in plant.spec["conditions"].items()]
    return np.array([rng.uniform(*span) for span in spans])
