"""What a fault would have done to a stretch of the healthy record.

The equations are solved twice along the stretch, with and without the fault, and only the difference is used. So
their error cancels, and the plant's own noise and operation stay.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from faultsmith.monitoring.healthy import Healthy
from faultsmith.monitoring.residuals import Prediction, Predictor, hold, widened
from faultsmith.plants.faults import HELD, Fault
from faultsmith.plants.priors import read_priors
from faultsmith.solving.observer import TOLERANCE, Observer
from faultsmith.solving.stepper import Scenario, run_scenario

DOUBT = 0.3  # of a constant's declared spread, by which it varies from one solve to the next
WIDEST = 0.3  # a relative spread counts for no more than this, once the constant is fitted
PULLS = (0.01, 0.3)  # of the tether that stands in for controllers that were left out
MODEL_ERROR = (0.0, 1.4)  # how much of the regression's trend is taken to hold where a fault moves the plant


@dataclass(frozen=True)
class Effect:
    """A fault on the healthy steps `stretch`, which ends early if the plant cannot be solved."""

    stretch: slice
    course: np.ndarray  # (step,) the fault's size
    onset: int
    readings: np.ndarray  # (step, tag) with the fault
    levels: np.ndarray  # (step, tag)
    change: np.ndarray  # (step, residual) that it makes to the whitened residuals


class Effects:
    """Adds faults to a healthy record. With no equations, only a sensor's can be added."""

    def __init__(self, healthy: Healthy, names: list[str], dt: float) -> None:
        self.healthy, self.usual, self.names, self.dt = healthy, healthy.usual, names, dt

    def add(
        self, fault: Fault, size: float, stretch: slice, onset: int, ramp: float, rng: np.random.Generator
    ) -> Effect:
        """Return the effect of a fault that begins `onset` steps into `stretch`, and grows over `ramp` steps."""
        steps, model = self.healthy.steps[stretch], self.usual.regression
        course = fault.course(self.dt * np.arange(len(steps)), size, self.dt * onset, self.dt * ramp)
        innovation: np.ndarray | None
        variance: np.ndarray | None
        if self.usual.plant:
            actual, read, innovation, variance = self._solve(fault, course, stretch, rng)
        else:
            actual = read = np.zeros(steps.values.shape)
            innovation = variance = None
        readings = steps.values + read
        if fault.place == "sensor" and (innovation is None or fault.kind in HELD):
            column, action = readings[:, self.names.index(fault.target)], fault.action(course)
            before = column[: max(onset, 1)][np.isfinite(column[: max(onset, 1)])]
            stays = np.where(np.isfinite(column), before[-1] if len(before) else np.nan, np.nan)
            column[:] = np.where(action[:, 2], stays, column * action[:, 0] + action[:, 1])

        def predict(values: np.ndarray) -> Prediction:
            base = None if innovation is None else np.zeros(innovation.shape)
            return Predictor(model).update(replace(steps, values=values), base)

        usual, (faulty, sd, levels, *_) = predict(steps.values)[0], predict(readings)
        if innovation is None or variance is None:
            change = (readings - steps.values)[:, model.watched] - (faulty - usual)
        else:
            trend = rng.uniform(*MODEL_ERROR, len(model.watched)) * (predict(steps.values + actual)[0] - usual)
            change, sd = innovation - (faulty - usual) + trend, widened(sd, variance, self.usual.whitening)
        length = len(steps) if np.isfinite(read).all() else int(np.isfinite(read).all(1).argmin())
        change = hold(change / sd, self.usual.whitening.usual_gap[model.watched])
        change = np.nan_to_num(change, posinf=0, neginf=0) @ self.usual.whitening.matrix
        kept = slice(stretch.start, stretch.start + length)
        return Effect(kept, course[:length], onset, readings[:length], levels[:length], change[:length])

    def _solve(self, fault: Fault, course: np.ndarray, stretch: slice, rng: np.random.Generator) -> list[np.ndarray]:
        """Return the changes to the tags' true values, their readings and the innovations, and their variance."""
        plant, noise, estimates = self.usual.plant, self.usual.noise, self.healthy.estimates
        assert plant and noise and estimates
        machine, steps, model = self.usual.machine, self.healthy.steps[stretch], self.usual.regression
        frame = machine.frame(TOLERANCE)
        for name, prior in read_priors(plant.spec).items():
            share = min(1, WIDEST / prior.spread) if prior.relative else 0.3
            frame[plant.slots.index(name)] = prior.value(DOUBT * share * rng.standard_normal())
        filled = model.middle + model.reach * self.healthy.residuals.levels[stretch]
        inputs = filled[:, [plant.tags.index(each) for each in plant.inputs]]
        states, disturbances = np.hsplit(estimates.states[stretch], [len(plant.states)])
        pull = 0.0 if plant.controllers else float(np.exp(rng.uniform(*np.log(PULLS))))
        tags, parts = plant.columns(plant.tags), []
        for first, end in pairwise([*np.flatnonzero(np.isinf(steps.spans)), len(steps)]):
            piece = slice(first, end)
            scenario = Scenario(
                states[first], inputs[piece], disturbances[piece], steps.spans[piece], tether=states[piece], pull=pull
            )
            twins = []
            for each in (scenario, replace(scenario, fault=fault, course=course[piece])):
                run = run_scenario(machine, each, frame)
                readings = np.where(np.isnan(steps.values[piece]), np.nan, run.readings[:, tags])
                found = Observer(machine, noise, frame).update(readings, steps.spans[piece], run.pulls)
                twins.append([run.truth[:, tags], run.readings[:, tags], readings[:, model.watched] - found.expected])
            parts.append([*(faulty - usual for usual, faulty in zip(*twins, strict=True)), found.variance])
        return [np.concatenate(each) for each in zip(*parts, strict=True)]
