"""Add a fault to a healthy record, by the plant's equations and controllers.

The closed loop is solved twice with the record's own shocks, with and without the fault, and the difference is added.
If the declared controllers retrace the plant's record, the faulty run is taken as it is.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faultsmith.calibration.likelihood import Fitted
from faultsmith.calibration.ridge import fit_ridge
from faultsmith.errors import NumericalError
from faultsmith.operation.autoregression import MOST_ROWS, Linear
from faultsmith.operation.switching import Switching, fit_switching, thrown
from faultsmith.plants.controllers import PID
from faultsmith.plants.expressions import variables
from faultsmith.plants.faults import Fault
from faultsmith.plants.plant import Plant
from faultsmith.solving.compiled import Machine
from faultsmith.solving.mending import VIEWS, Following, Mending
from faultsmith.solving.observer import TOLERANCE, Observer
from faultsmith.solving.stepper import Run, Scenario, explain_scenario, run_scenario

LEAD = 200  # rows before a record, in which the unmeasured states and the controllers settle
RETRACED = 0.25  # of each tag's usual change in a row: the error within which the closed loop retraces a record
CURVATURE = 0.3  # the prior size of a square's weight, beside a level's
PIECE = 4000  # rows that are followed from one start, in fitting


@dataclass(frozen=True)
class Faulting:
    """A fitted plant, and what its equations miss."""

    plant: Plant
    mending: Mending
    in_loop: bool = False  # whether a record is replaced by its closed-loop run, and so obeys the controllers exactly
    switching: Switching | None = None

    @cached_property
    def machine(self) -> Machine:
        return Machine(self.plant)

    def follow(self, values: np.ndarray, spans: np.ndarray, keep: bool = False) -> tuple[Scenario, Run]:
        """Return the scenario that retraces a record (row, tag) without gaps, with its shocks, and its run."""
        plant, rows = self.plant, len(values)
        recorded = np.tile([np.mean(each.range) for each in plant.channels], (rows, 1))
        recorded[:, plant.columns(plant.tags)] = values
        start = recorded[0, [plant.names.index(each.starts_at or each.name) for each in plant.states]]
        following = Following.of(self.mending, np.full((rows, len(plant.sensors)), np.nan), recorded, keep)
        disturbances = np.tile([each.mean for each in plant.disturbances], (rows, 1))
        scenario = Scenario(start, recorded[:, plant.columns(plant.inputs)], disturbances, spans, following=following)
        return scenario, run_scenario(self.machine, scenario, self._frame())

    def _frame(self) -> np.ndarray:
        frame = self.machine.frame(TOLERANCE)
        frame[self.machine.code.clock] = -LEAD * self.plant.dt
        return frame

    def solve(
        self,
        values: np.ndarray,
        fault: Fault | None = None,
        course: np.ndarray | None = None,
        shocks: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return the readings (row, tag) of the closed loop, under a record's free inputs and its or other `shocks`."""
        scenario, _ = self.follow(values, np.full(len(values), self.plant.dt))
        following = Following.of(self.mending, np.nan_to_num(scenario.following.shocks) if shocks is None else shocks)
        closed = replace(scenario, fault=fault, course=course, following=following)
        readings = run_scenario(self.machine, closed, self._frame()).readings[:, self.plant.columns(self.plant.tags)]
        if not np.isfinite(readings).all():
            following.errors[:] = 0
            why = explain_scenario(self.machine, closed, self._frame())
            raise NumericalError(f"the equations cannot be solved{' under this fault' * bool(fault)}: {why}")
        return readings

    def __call__(self, values: np.ndarray, fault: Fault | None, course: np.ndarray) -> np.ndarray:
        """Return a record (LEAD + row, tag) under a fault whose size is `course` (LEAD + row,)."""
        plant, faulty = self.plant, self.solve(values, fault, course)
        if self.in_loop:
            return faulty
        found = values + faulty - self.solve(values)
        for each in plant.controllers:
            column = [tag.name for tag in plant.tags].index(each.output)
            limits = each.limits if isinstance(each, PID) else plant.tags[column].limits
            saturated = np.isin(faulty[:, column], limits) & (course != 0)
            found[:, column] = np.where(saturated, faulty[:, column], found[:, column].clip(*limits))
        return found


def fit_faulting(fitted: Fitted, linear: Linear, values: np.ndarray, spans: np.ndarray) -> Faulting:
    """Follow a healthy record (step, tag) without gaps, and regress the equations' errors on how it was driven."""
    plant = fitted.plant
    count, sensors = len(plant.channels), len(plant.sensors)
    spreads = dict(
        zip((each.name for each in plant.tags), zip(values.mean(0), values.std(0), strict=True), strict=True)
    )
    scaling = np.transpose([spreads.get(each.name, (np.mean(each.range), 0)) for each in plant.channels]).copy()
    scaling[1] = np.maximum(scaling[1], [np.ptp(each.range) / 6 or 1 for each in plant.channels])
    weights = np.zeros((VIEWS * (2 * count + sensors), sensors))
    mending = Mending(plant.columns(plant.sensors), _gain(fitted, values), scaling, np.ones(sensors), weights)
    edges = np.union1d(np.flatnonzero(np.isinf(spans)), np.arange(0, len(spans), PIECE))[1:]
    pieces = list(zip(np.split(values, edges), np.split(spans, edges), strict=True))[:: 1 + len(spans) // MOST_ROWS]

    controlled = np.isin([each.name for each in plant.tags], [each.output for each in plant.controllers])
    switches = np.flatnonzero(controlled & np.isfinite(linear.habits.logged().levels[:, 0]))

    def follow(mending: Mending) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        runs = [Faulting(plant, mending).follow(*piece, keep=True)[0].following for piece in pieces]
        terms = np.concatenate([each.terms[len(each.terms) // 20 + 1 :] for each in runs])
        errors = np.concatenate([each.shocks[len(each.terms) // 20 + 1 :] for each in runs])
        moved = np.concatenate([thrown(piece, switches)[len(piece) // 20 + 1 :] for piece, _ in pieces])
        solved = np.isfinite(errors).all(1)
        return terms[solved], errors[solved], moved[solved]

    mending = mending._replace(sizes=follow(mending)[1].std(0) + 1e-300)
    terms, errors, moved = follow(mending)
    terms, errors = terms[~moved], errors[~moved]
    for sensor, causes in enumerate(_causes(plant)):
        # The healthy states keep to a narrow ridge, which a fault leaves: so their changes count, but not their levels.
        driving, past = causes & (np.arange(count) >= len(plant.states)), np.ones(sensors)
        sizes = np.r_[0, driving, CURVATURE * driving, past, np.tile(np.r_[causes, 0 * causes, past], VIEWS - 1)]
        found, _ = fit_ridge(np.c_[np.ones(len(terms)), terms], errors[:, [sensor]], [sizes])
        weights[:, sensor] = found[1:, 0]
    faulting = Faulting(plant, mending._replace(weights=weights))
    if len(switches):  # runs that switch at other times cannot be subtracted
        switching = fit_switching(plant, switches, linear.habits.grid[1], *follow(faulting.mending)[1:])
        return replace(faulting, in_loop=True, switching=switching)
    longest = max((values for values, _ in pieces), key=len)
    return replace(faulting, in_loop=_closes(faulting, linear, longest))


def _closes(faulting: Faulting, linear: Linear, values: np.ndarray) -> bool:
    """Whether records should pass through the declared controllers, judged on a stretch (step, tag) of the plant's."""
    plant, habits = faulting.plant, linear.habits.logged()
    if not plant.controllers or any(plant.tags[tag] in plant.sensors for tag in habits.resting):
        return False
    with suppress(NumericalError):
        return bool(((faulting.solve(values) - values).std(0) < RETRACED * linear.units.pace[: len(plant.tags)]).all())
    return False


def _causes(plant: Plant) -> np.ndarray:
    """Mark the channels (sensor, channel) in each sensor's own equation, or in those of unmeasured states that it has.

    Only they may explain its errors: the others go with it in the healthy record, but not under a fault. An output
    that the equation uses stands for all that it is made of.
    """
    state, frame = variables(0, len(plant.states)), variables(1, len(plant.slots))
    outputs = plant.observe(state, frame)
    channels, rates = [*state, *frame[: len(plant.inputs)], *outputs], plant.rates(state, frame)
    hidden = {x: rate for x, rate, each in zip(state, rates, plant.states, strict=True) if not each.measured}
    found = []
    for column in plant.columns(plant.sensors):
        own = channels[column]
        met, pending = set(), [rates[column] if column < len(state) else own]
        while pending:
            if (node := pending.pop()) not in met:
                met.add(node)
                pending += (
                    [hidden[node]] if node in hidden else node.operands if node is own or node not in outputs else []
                )
        found.append([node in met and not (index == column >= len(state)) for index, node in enumerate(channels)])
    return np.array(found)


def _gain(fitted: Fitted, values: np.ndarray) -> np.ndarray:
    """Return how the settled observer moves its states for each sensor's error (sensor, state), at a usual row."""
    plant, machine = fitted.plant, Machine(fitted.plant)
    usual = (np.abs(values - np.median(values, axis=0)) / (values.std(0) + 1e-300)).sum(1).argmin()

    def estimate(nudge: np.ndarray) -> np.ndarray:
        rows = np.tile(values[usual], (LEAD, 1))
        rows[-1, [plant.tags.index(each) for each in plant.sensors]] += nudge
        return Observer(machine, fitted.noise).update(rows, np.full(LEAD, plant.dt)).states[-1, : len(plant.states)]

    nudges = np.diag(fitted.noise.sensors)
    return np.array([estimate(nudge) - estimate(-nudge) for nudge in nudges]) / (2 * fitted.noise.sensors[:, None])
