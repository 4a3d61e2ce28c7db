"""A plant with a correction of a given form, compiled so that every constant and weight can be fitted."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from faultsmith.calibration.history import History
from faultsmith.calibration.kalman import Rows
from faultsmith.calibration.tangent import Code, Columns
from faultsmith.calibration.terms import MOST_WITHOUT_EQUATION, Terms, candidates, source_states, without_equation
from faultsmith.plants.channels import scales
from faultsmith.plants.correction import term_values
from faultsmith.plants.expressions import Expression, finite_or_zero, jacobian, lift, variables
from faultsmith.plants.plant import Plant
from faultsmith.plants.priors import Prior
from faultsmith.solving.native import Library
from faultsmith.solving.switches import Softened

SOURCE_SPREAD = 0.3  # prior size of a source, beside the usual rate of change of its state
TERM_SPREAD = 0.5  # prior size of a term, beside that of its entry
TOLERANCE = 1e-4  # of a state's spread, in one step
SWITCH_WIDTH = 1e-3  # of the same: the ramp that stands for a jump, and gives it derivatives
RANGE_SLACK = 0.05  # of its range: the noise with which a hidden state is taken to be read within it


class Equations:
    """Its *unknowns* are the uncertain constants and then the weights, each in units of its prior spread.

    Terms are centred over the data, so a constant's value is its average, and its weights say how it varies.
    The handles are the correction's entries, the disturbances and the inputs. After the plant's sensors come the
    hidden states, which are held to their declared ranges.
    """

    def __init__(
        self,
        given: Plant,
        priors: Mapping[str, Prior],
        history: History,
        states: np.ndarray | None = None,
        corrected: bool = False,
    ) -> None:
        """`states` (row, state) are an estimate of the true ones. A correction that `given` has stays as it is."""
        self.given, self.priors, self.leaders = given, dict(priors), source_states(given)
        self.hidden = [at for at, each in enumerate(given.states) if not each.measured and not each.starts_at]
        self._measure(history)
        points = np.column_stack([self.guesses(history)[0] if states is None else states, history.drivers])
        self.varying = [name for name, prior in priors.items() if prior.relative and name not in given.delays.values()]
        if given.spec.get("correction"):
            self.terms, self.stored = Terms.stored(given.spec["correction"])
            odds = np.full(len(self.stored), -np.inf)
        else:
            self.terms, odds = candidates(given, points, self.varying, corrected)
            self.stored = np.zeros(len(odds))
        # With a correction, a constant keeps its given value unless the data ask for another.
        self.log_odds = np.r_[np.full(len(priors), 0.0 if corrected else np.inf), odds]
        self.centre = np.r_[0, self.terms.values(points[:: 1 + len(points) // 5000]).mean(0)[1:]]

        apart = np.isfinite(history.spans[1:])
        moves = np.diff(points[:, : len(self.scale)], axis=0)[apart] / history.spans[1:][apart, None].clip(min=given.dt)
        pace = np.sqrt((moves**2).sum(0) / max(len(moves), 1))
        sources = SOURCE_SPREAD * np.maximum(pace, self.scale / np.where(pace > 0, 100, 10) / given.dt)
        # A state without an equation is all source, and may follow its causes within a row.
        sources[without_equation(given)] = 2 * self.scale[without_equation(given)] / given.dt
        self.entry_scale = np.r_[[prior.spread for prior in priors.values()], sources[self.leaders]]
        entry, term = self.terms.pairs.T
        self.weight_scale = self.entry_scale[entry] * np.where(term == 0, 1, TERM_SPREAD)
        self._compile()

    def _measure(self, history: History) -> None:
        """Find how far each sensor and each state usually moves."""
        given, least = self.given, dict(zip(self.given.names, scales(self.given.channels), strict=True))
        spread = {each.name: np.ptp(each.range) / 2 or 0.1 * least[each.name] for each in given.channels}
        for each, column in zip(given.sensors, history.readings.T, strict=True):
            if len(read := column[np.isfinite(column)]) > 10 and read.std() > 0:
                spread[each.name] = max(
                    float(read.clip(*np.quantile(read, [0.002, 0.998])).std()), 1e-4 * least[each.name]
                )
        self.scale = np.array([spread[each.starts_at or each.name] for each in given.states])
        self.sensor_scale = np.array([spread[each.name] for each in given.sensors])
        self.leeway = np.r_[0 * self.sensor_scale, self.scale[self.hidden]]
        self.range_noise = (2 * RANGE_SLACK * self.scale[self.hidden]) ** 2

    def _compile(self) -> None:
        given, names = self.given, [f"weight {index}" for index in range(len(self.stored))]
        plant = given.replace(
            programs=given.programs,
            constants=given.spec["constants"] | dict.fromkeys(names, 0.0),
            correction=self.terms.correction(names),
            faults={},
        )
        slot = {name: index for index, name in enumerate(plant.slots)}
        handles = [names[at] if name in self.varying else name for at, name in enumerate(self.priors)]
        handles += names[len(self.priors) : len(self.entry_scale)]
        handles += [each.name for each in given.disturbances] + [each.name for each in given.inputs]
        drivers = [*(each.name for each in given.inputs), *given.spec["conditions"], "time"]
        self.driver_slots, self._constant_slots, self._weight_slots, handle_slots = (
            np.array([slot[name] for name in group], np.int64) for group in (drivers, self.priors, names, handles)
        )
        state, frame = variables(0, len(plant.states)), variables(1, len(plant.slots))
        by_handle, widths = [frame[at] for at in handle_slots], [lift(SWITCH_WIDTH * each) for each in self.scale]
        rates = Softened(plant.rates(state, frame), state, widths)(state)
        sensors = [x for x, each in zip(state, plant.states, strict=True) if each.measured]
        sensors += [*plant.observe(state, frame), *(state[at] for at in self.hidden)]
        (slopes, slope_cells), (effects, effect_cells) = _sparse(rates, state), _sparse(rates, by_handle)
        sensing, sensing_cells = _sparse(sensors, state + by_handle)
        form = {key: getattr(self.terms, key).tolist() for key in ("middle", "reach", "factors")}
        terms = term_values(form, state + [frame[at] for at in self.driver_slots[:-1]])
        functions = {"rates": rates, "slopes": slopes, "effects": effects, "sensing": sensors + sensing}
        self._library = Library(functions | {"terms": list(map(Expression.__sub__, terms, self.centre))})
        self._frame, self.code = (
            plant.frame(),
            Code(
                **self._library.addresses,
                slope_cells=slope_cells,
                effect_cells=effect_cells,
                sensing_cells=sensing_cells,
                limits=np.array([each.limits for each in plant.states], float).T.copy(),
                tolerance=TOLERANCE * self.scale,
                handles=handle_slots,
            ),
        )

    def constants(self, unknowns: np.ndarray) -> dict[str, float]:
        """Return the uncertain constants."""
        return {name: float(prior.value(at)) for (name, prior), at in zip(self.priors.items(), unknowns, strict=False)}

    def weights(self, unknowns: np.ndarray) -> np.ndarray:
        """Return the weights (weight,) as a stored correction has them, on terms that are not centred."""
        (entry, term), weights = self.terms.pairs.T, unknowns[len(self.priors) :] * self.weight_scale
        weights[: len(self.entry_scale)] -= np.bincount(entry, weights * self.centre[term], len(self.entry_scale))
        return self.stored + weights

    def stabilised(self, unknowns: np.ndarray) -> np.ndarray:
        """Damp many states that have no equation, if need be, so that each of their modes dies out within a window.

        Their model is linear, and a fit of single rows cannot tell a slow decay from a slow growth.
        """
        learned, first = without_equation(self.given), len(self.priors)
        if len(learned) <= MOST_WITHOUT_EQUATION or self.stored.any():
            return unknowns
        entry, term = self.terms.pairs.T
        state, variable = np.r_[[-1] * first, self.leaders][entry], self.terms.factors[term, 0] - 1
        inner, slopes = np.isin(state, learned) & np.isin(variable, learned), np.zeros((len(self.scale),) * 2)
        unit = self.weight_scale / self.terms.reach[variable.clip(max=len(self.scale) - 1)]
        slopes[state[inner].astype(int), variable[inner]] = (unknowns[first:][: len(unit)] * unit)[inner]
        growth = np.linalg.eigvals(slopes[np.ix_(learned, learned)]).real.max() + 1 / window_length(self.given)
        damped = unknowns.copy()
        damped[first:][: len(unit)] -= max(growth, 0) * (inner & (state == variable)) / unit
        return damped

    def frame(self, unknowns: np.ndarray) -> np.ndarray:
        """Return the frame (slot,) for the kernels."""
        frame = self._frame.copy()
        frame[self._constant_slots] = list(self.constants(unknowns).values())
        frame[self._weight_slots] = self.weights(unknowns)
        return frame

    def columns(self, unknowns: np.ndarray, chosen: np.ndarray) -> Columns:
        """Return how the `chosen` (column,) unknowns act."""
        given, names, parts = self.given, list(self.priors), []
        for column, at in enumerate(chosen.tolist()):
            if at >= len(names):
                parts.append((column, *self.terms.pairs[at - len(names)], self.weight_scale[at - len(names)]))
                continue
            prior = self.priors[names[at]]
            parts.append((column, at, 0, prior.spread if names[at] in self.varying else prior.slope(unknowns[at])))
            for index, each in enumerate(given.inputs):
                if given.delays.get(each.name) == names[at]:
                    handle = len(self.code.handles) - len(given.inputs) + index
                    parts.append((column, handle, len(self.centre) + index, prior.slope(unknowns[at])))
        table = np.array(parts, float).reshape(-1, 4)
        return Columns(
            table[:, :3].astype(np.int64), table[:, 3].copy(), np.zeros(len(self.centre) + len(given.inputs))
        )

    def guesses(self, history: History, noise: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the variance (row, state) of each state, from the nearest readings or its range alone.

        A state that is read is left for the filter to find, unless the variances `noise` (sensor,) are given.
        """
        given, names = self.given, [each.name for each in self.given.sensors]
        mean = np.tile([np.mean(each.range) for each in given.states], (len(history), 1))
        variance, rows = np.tile(self.scale**2, (len(history), 1)), np.arange(len(history))
        for at, each in enumerate(given.states):
            if (name := each.starts_at or each.name) in names:
                column = history.readings[:, names.index(name)]
                if (read := np.isfinite(column)).any():
                    mean[:, at] = np.interp(rows, rows[read], column[read]).clip(*each.limits)
                    variance[read, at] *= 100 if each.measured else np.where(history.fresh[read], 1e-3, 4)
                    if noise is not None:
                        variance[read & (history.fresh | each.measured), at] = noise[names.index(name)]
        return mean, variance

    def rows(self, history: History, unknowns: np.ndarray, noise: np.ndarray | None = None) -> Rows:
        """Return the history as the kernels read it, with its delays applied. `noise` is for a fit of free runs."""
        given, constants = self.given, self.given.constants | self.constants(unknowns)
        going, times = np.isfinite(history.spans), history.times
        ends = times + np.r_[np.where(going, history.spans, given.dt)[1:], given.dt]
        seen, acting = (np.column_stack([history.drivers, clock]) for clock in (times, (times + ends) / 2))
        by_delay, controlled = np.zeros((len(times), len(given.inputs))), [each.output for each in given.controllers]
        for at, each in enumerate(given.inputs):
            if each.name in given.delays:
                # Half a row each way, since the slope at a whole number of rows has two values.
                shifts = constants[given.delays[each.name]] + given.dt * np.array([0, -0.25, 0.25])
                acting[:, at], early, late = (history.mean_of(at, times - by, ends - by) for by in shifts)
                by_delay[:, at] = (late - early) / (shifts[2] - shifts[1])
            if each.name in given.delays or each.name in controlled:  # the sensors see these as they stood
                seen[:, at] = np.where(going, np.roll(acting[:, at], 1), acting[:, at])
        ranges = np.full((len(times), len(self.hidden)), np.nan)
        firsts = history.windows(window_length(given))[:-1] if self.hidden else np.zeros(0, int)
        ranges[firsts[going[firsts]]] = [np.mean(given.states[at].range) for at in self.hidden]
        readings = np.column_stack([_unclipped(history.readings) if noise is None else history.readings, ranges])
        tables = (readings, history.spans, seen, acting, by_delay, *self.guesses(history, noise))
        return Rows(*map(np.ascontiguousarray, tables))


def window_length(plant: Plant) -> float:
    """Return the time over which a model is run freely to judge it."""
    return float(plant.spec["rows"] * plant.dt)


def _unclipped(readings: np.ndarray) -> np.ndarray:
    """Leave out where a sensor rests at its highest or lowest, as in a full tank: it would seem to have no noise."""
    resting = (readings == np.roll(readings, 1, 0)) & (readings == np.roll(readings, 2, 0))
    resting &= (readings == np.fmax.reduce(readings)) | (readings == np.fmin.reduce(readings))
    return np.where(resting & (resting.mean(0) < 0.5), np.nan, readings)


def _sparse(results: Sequence[Expression], by: Sequence[Expression]) -> tuple[list[Any], np.ndarray]:
    """Return the derivatives that are not always 0, and their (result, variable)."""
    cells = {(row, at): slope for row, slopes in enumerate(jacobian(results, by)) for at, slope in slopes.items()}
    return list(map(finite_or_zero, cells.values())), np.array(list(cells), np.int64).reshape(-1, 2)
