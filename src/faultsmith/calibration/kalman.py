"""An extended Kalman filter that carries the derivatives of its predictions, and the smoother that goes with it.

The filter removes the unknown true states from the fit, which leaves a linear regression on the unknowns. Each
regressor depends on earlier readings only, so neither feedback nor sensor noise biases it. The smoother recovers the
states, and the evidence for each variance, at a cost that does not grow with their number.

The filter's state is the plant's, followed by *drifts*: first-order noises that are added to some handles.
"""

from typing import NamedTuple

import numpy as np

from faultsmith.calibration.tangent import Code, Columns, Room, carry
from faultsmith.solving.native import call, kernel

OUTLIER = 4.0**2  # squared standard deviations past which a row's noise is taken to be larger than usual
UNSOLVED = 20.0  # the cost of a row that the equations cannot reach
FIRST_READINGS = 3
BLAS_SIZE = 16  # from this many states on, the library multiplies faster than plain loops


class Rows(NamedTuple):
    """What the filter reads. All are (row, ...)."""

    readings: np.ndarray  # (row, sensor)
    spans: np.ndarray
    seen: np.ndarray  # (row, driver) as the sensors see them
    acting: np.ndarray  # (row, driver) until the next row
    by_delay: np.ndarray  # (row, input) the derivative of `acting` by the input's delay
    guess: np.ndarray  # (row, state) from which the filter would start here
    guess_variance: np.ndarray


class Setting(NamedTuple):
    """All but the rows. Noise is given as variances."""

    frame: np.ndarray
    driver_slots: np.ndarray
    dt: float
    scale: np.ndarray  # (state,) usual spread
    leeway: np.ndarray  # (sensor,) by which a reading may miss unnoticed
    sensor_noise: np.ndarray  # (sensor,)
    handle_noise: np.ndarray  # (handle,) white, of the mean over dt
    state_noise: np.ndarray  # (state,) in dt
    drift_noise: np.ndarray  # (drift,)
    drift_times: np.ndarray
    drift_handles: np.ndarray
    time_columns: np.ndarray  # (drift,) the unknown that is the logarithm of its time; -1 for none


class Memory(NamedTuple):
    """What the filter carries from one piece of a long record to the next."""

    mean: np.ndarray  # (size,)
    covariance: np.ndarray
    slopes: np.ndarray  # (size, unknown) of the mean
    frame: np.ndarray


class Trace(NamedTuple):
    """What the filter leaves for the regression and the smoother. A reading that was not used has the variance 0."""

    mean: np.ndarray  # (row, size) before the row is read
    covariance: np.ndarray
    transition: np.ndarray  # (row, size, size) from the row before
    entries: np.ndarray  # (row, handle, size) how each handle moved this row
    terms: np.ndarray  # (row, term) on the way here
    sensing: np.ndarray  # (row, sensor, size)
    gains: np.ndarray  # (row, sensor, size)
    gaps: np.ndarray  # (row, sensor) given also the row's earlier sensors
    variances: np.ndarray  # (row, sensor)
    design: np.ndarray  # (row, sensor, unknown) derivatives of the predictions, in their standard deviations
    costs: np.ndarray  # (row,) minus the log-likelihood


@kernel
def _multiply(left: np.ndarray, right: np.ndarray, product: np.ndarray) -> None:
    if right.shape[1] >= BLAS_SIZE:
        np.dot(left, right, product)
        return
    product.fill(0.0)
    for row in range(len(left)):
        for inner in range(len(right)):
            factor = left[row, inner]
            if factor != 0:
                for column in range(right.shape[1]):
                    product[row, column] += factor * right[inner, column]


@kernel
def _transpose(matrix: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            result[column, row] = matrix[row, column]


@kernel
def _drive(setting: Setting, code: Code, drivers: np.ndarray, row: int, mean: np.ndarray, frame: np.ndarray) -> None:
    for index in range(len(setting.driver_slots)):
        frame[setting.driver_slots[index]] = drivers[row, index]
    for index in range(len(setting.drift_handles)):
        slot = code.handles[setting.drift_handles[index]]
        frame[slot] = setting.frame[slot] + mean[len(setting.scale) + index]


@kernel
def _spread(
    setting: Setting, tangent: np.ndarray, span: float, row: int, memory: Memory, trace: Trace, work: np.ndarray
) -> bool:
    """Carry the covariance and the slopes over a row, and let the drifts decay. Return whether all is finite."""
    mean, covariance, slopes, _ = memory
    states, size, handles = len(tangent), len(mean), len(setting.handle_noise)
    transition, entries = trace.transition[row], trace.entries[row]
    for state in range(states):
        for other in range(states):
            transition[state, other] = tangent[state, other]
        for handle in range(handles):
            entries[handle, state] = tangent[state, states + handle]
        for column in range(slopes.shape[1]):
            slopes[state, column] = tangent[state, states + handles + column]
    for at in range(states, size):
        for state in range(states):
            effect = transition[state, at] = entries[setting.drift_handles[at - states], state]
            for column in range(slopes.shape[1] if effect else 0):
                slopes[state, column] += effect * slopes[at, column]
        elapsed = span / setting.drift_times[at - states]
        kept = transition[at, at] = np.exp(-elapsed)
        mean[at] *= kept
        for column in range(slopes.shape[1]):
            slopes[at, column] *= kept
        if setting.time_columns[at - states] >= 0:
            slopes[at, setting.time_columns[at - states]] += elapsed * mean[at]
    _multiply(transition, covariance, work[0])
    _transpose(work[0], work[1])
    _multiply(transition, work[1], covariance)
    for handle in range(handles):
        noise = setting.handle_noise[handle] * setting.dt / span
        for state in range(states):
            factor = noise * entries[handle, state]
            if factor != 0:
                for other in range(states):
                    covariance[state, other] += factor * entries[handle, other]
    total = 0.0
    for at in range(size):
        if at < states:
            covariance[at, at] += setting.state_noise[at] * span / setting.dt
        else:
            covariance[at, at] += setting.drift_noise[at - states] * (1 - transition[at, at] ** 2)
        for other in range(at):
            covariance[other, at] = covariance[at, other]
        total += covariance[at, at] / setting.scale[at] ** 2 if at < states else 0.0
    return total < 1e12


@kernel
def _read(
    setting: Setting,
    rows: Rows,
    source: int,
    row: int,
    expected: np.ndarray,
    memory: Memory,
    trace: Trace,
    work: np.ndarray,
) -> None:
    """Take a row's readings one by one. The design already holds how the unknowns act on the sensors directly."""
    mean, covariance, slopes, _ = memory
    size, states, sensing, design = len(mean), len(setting.scale), trace.sensing[row], trace.design[row]
    gain = work[0, 0]
    for sensor in range(len(setting.leeway)):
        reading, prediction = rows.readings[source, sensor], expected[sensor]
        for at in range(size):
            prediction += sensing[sensor, at] * (mean[at] - trace.mean[row, at])
        gap = np.sign(reading - prediction) * (abs(reading - prediction) - setting.leeway[sensor])
        if not (abs(reading - prediction) >= setting.leeway[sensor] and np.isfinite(gap)):
            trace.costs[row] += UNSOLVED * (np.isfinite(reading) and not np.isfinite(prediction))
            design[sensor].fill(0.0)
            continue
        gain.fill(0.0)
        variance, reach = setting.sensor_noise[sensor], 0.0
        for at in range(size):
            slope = sensing[sensor, at]
            if slope != 0:
                reach += (slope * setting.scale[at]) ** 2 if at < states else 0.0
                for other in range(size):
                    gain[other] += slope * covariance[at, other]
                for column in range(slopes.shape[1]):
                    design[sensor, column] += slope * slopes[at, column]
        for at in range(size):
            variance += sensing[sensor, at] * gain[at]
        excess = gap**2 / OUTLIER - variance
        if excess > 0:
            variance += excess
            following = rows.readings[source + 1, sensor] if source + 1 < len(rows.spans) else np.nan
            if reach > 0 and abs(following - reading) < abs(following - prediction):  # the plant leapt, not the sensor
                for at in range(states):
                    share = excess * sensing[sensor, at] * setting.scale[at] ** 2 / reach
                    gain[at] += share
                    for other in range(states):
                        more = share * sensing[sensor, other] * setting.scale[other] ** 2 / reach
                        covariance[at, other] += more
                        trace.covariance[row, at, other] += more
        for at in range(size):
            share = gain[at] / variance
            if share != 0:
                trace.gains[row, sensor, at] = share
                mean[at] += share * gap
                for other in range(size):
                    covariance[at, other] -= share * gain[other]
                for column in range(slopes.shape[1]):
                    slopes[at, column] -= share * design[sensor, column]
        whitening = 1 / np.sqrt(variance)
        for column in range(slopes.shape[1]):
            design[sensor, column] *= whitening
        trace.gaps[row, sensor], trace.variances[row, sensor] = gap, variance
        # A reading within its leeway costs nothing, so the cost of one beyond it must start from there.
        unit = setting.sensor_noise[sensor] if setting.leeway[sensor] else 1.0
        trace.costs[row] += (gap**2 / variance + np.log(variance / unit)) / 2


@kernel
def _sense(
    code: Code,
    setting: Setting,
    columns: Columns,
    row: int,
    memory: Memory,
    trace: Trace,
    sensed: np.ndarray,
    direct: np.ndarray,
) -> None:
    """Linearise the sensors about the mean: by the state, and by the unknowns that act on them directly."""
    mean, states, sensors, directly = memory.mean, len(setting.scale), len(setting.leeway), False
    for at in range(len(mean)):
        trace.mean[row, at] = mean[at]
    call(code.sensing, mean, memory.frame, sensed)
    for cell in range(len(code.sensing_cells)):
        sensor, by = code.sensing_cells[cell, 0], code.sensing_cells[cell, 1]
        if by < states:
            trace.sensing[row, sensor, by] = sensed[sensors + cell]
        else:
            direct[sensor, by - states], directly = sensed[sensors + cell], True
    if directly:
        call(code.terms, mean, memory.frame, columns.terms)
        for sensor in range(sensors):
            for at in range(states, len(mean)):
                trace.sensing[row, sensor, at] = direct[sensor, setting.drift_handles[at - states]]
            for part in range(len(columns.factors)):
                effect = direct[sensor, columns.cells[part, 1]] * columns.terms[columns.cells[part, 2]]
                trace.design[row, sensor, columns.cells[part, 0]] += columns.factors[part] * effect


@kernel
def _guess(setting: Setting, rows: Rows, source: int, mean: np.ndarray, covariance: np.ndarray) -> None:
    states = len(setting.scale)
    covariance.fill(0.0)
    for at in range(len(mean)):
        mean[at] = rows.guess[source, at] if at < states else 0.0
        covariance[at, at] = rows.guess_variance[source, at] if at < states else setting.drift_noise[at - states]


@kernel
def forward(
    code: Code, setting: Setting, columns: Columns, rows: Rows, first: int, memory: Memory, room: Room, trace: Trace
) -> int:
    """Fill the zeroed `trace` from row `first` on. Return how many rows could not be solved, or -1 if most."""
    mean, covariance, slopes, frame = memory
    states, size, sensors, handles = len(setting.scale), len(mean), len(setting.leeway), len(code.handles)
    state, tangent, work = mean[:states], np.empty_like(room.forcing), np.empty((2, size, size))
    sensed, direct = np.empty(sensors + len(code.sensing_cells)), np.zeros((sensors, handles))
    wanted, failures, terms = setting.dt, 0, trace.terms.shape[1]
    for row in range(len(trace.costs)):
        source, penalty = first + row, 0.0
        going = np.isfinite(rows.spans[source]) and not np.isnan(mean[0])
        if going:
            _drive(setting, code, rows.acting, source - 1, mean, frame)
            for index in range(rows.by_delay.shape[1]):
                columns.terms[terms + index] = rows.by_delay[source - 1, index]
            tangent.fill(0.0)
            for at in range(states):
                tangent[at, at] = 1.0
                for column in range(slopes.shape[1]):
                    tangent[at, states + handles + column] = slopes[at, column]
            wanted = carry(code, state, frame, rows.spans[source], wanted, room, columns, tangent)
            going = not np.isnan(wanted) and _spread(setting, tangent, rows.spans[source], row, memory, trace, work)
            if not going:
                penalty, failures = UNSOLVED * sensors, failures + 1
                if failures > 20 + row // 2:
                    return -1
        for term in range(terms if going else 0):
            trace.terms[row, term] = columns.terms[term]
        if not going:
            wanted = setting.dt
            _guess(setting, rows, source, mean, covariance)
        # A first row is read again about what it gave, since derivatives at a poor guess would pass for evidence.
        for _ in range(1 if going else FIRST_READINGS):
            if not going:
                for each in (slopes, trace.transition[row], trace.entries[row], trace.design[row], trace.gains[row]):
                    each.fill(0.0)
            _drive(setting, code, rows.seen, source, mean, frame)
            _sense(code, setting, columns, row, memory, trace, sensed, direct)
            if not going:
                _guess(setting, rows, source, mean, covariance)
            for at in range(size):
                for other in range(size):
                    trace.covariance[row, at, other] = covariance[at, other]
            trace.costs[row] = penalty
            _read(setting, rows, source, row, sensed, memory, trace, work)
            for at in range(states):
                mean[at] = min(max(mean[at], code.limits[0, at]), code.limits[1, at])
        if not going:
            _guess(setting, rows, source, trace.mean[row], work[0])
    return failures


@kernel
def backward(
    setting: Setting, spans: np.ndarray, trace: Trace, states: np.ndarray, pulls: np.ndarray, evidence: np.ndarray
) -> np.ndarray:
    """Fill in the smoothed `states` (row, size), and the likelihood's gradient `pulls` (row, handle) by each handle.

    Add to `evidence` (2, sensor + handle + drift) each noise's squared gradients, and what is expected of them.
    Return the information (size, size) that the rows hold on the first state. These are Durbin and Koopman's r and N.
    """
    size, sensors, handles = states.shape[1], len(setting.leeway), pulls.shape[1]
    score, information, moved = np.zeros(size), np.zeros((size, size)), np.empty(size)
    work, weighed = np.empty((2, size, size)), np.empty((handles, size))
    for row in range(len(spans) - 1, -1, -1):
        for sensor in range(sensors - 1, -1, -1):
            if trace.variances[row, sensor] == 0:
                continue
            surprise, expected = (
                trace.gaps[row, sensor] / trace.variances[row, sensor],
                1 / trace.variances[row, sensor],
            )
            moved.fill(0.0)
            for at in range(size):
                gain = trace.gains[row, sensor, at]
                if gain != 0:
                    surprise -= gain * score[at]
                    for other in range(size):
                        moved[other] += gain * information[at, other]
            for at in range(size):
                expected += trace.gains[row, sensor, at] * moved[at]
            evidence[0, sensor] += surprise**2
            evidence[1, sensor] += expected
            for at in range(size):
                slope = trace.sensing[row, sensor, at]
                if slope != 0:
                    score[at] += slope * surprise
                    for other in range(size):
                        change = slope * (expected / 2 * trace.sensing[row, sensor, other] - moved[other])
                        information[at, other] += change
                        information[other, at] += change
        for at in range(size):
            total = trace.mean[row, at]
            for other in range(size):
                total += trace.covariance[row, at, other] * score[other]
            states[row, at] = total
        _multiply(trace.entries[row], information, weighed)
        for handle in range(handles):
            pull, expected = 0.0, 0.0
            for at in range(size):
                pull += trace.entries[row, handle, at] * score[at]
                expected += trace.entries[row, handle, at] * weighed[handle, at]
            pulls[row, handle] = pull
            evidence[0, sensors + handle] += pull**2 * setting.dt / spans[row]
            evidence[1, sensors + handle] += expected * setting.dt / spans[row]
        for drift in range(len(setting.drift_noise)):
            at = len(setting.scale) + drift
            evidence[0, sensors + handles + drift] += score[at] ** 2 * (1 - trace.transition[row, at, at] ** 2)
            evidence[1, sensors + handles + drift] += information[at, at] * (1 - trace.transition[row, at, at] ** 2)
        if row:
            _transpose(trace.transition[row], work[0])
            for at in range(size):
                moved[at] = 0.0
                for other in range(size):
                    moved[at] += work[0, at, other] * score[other]
            score, moved = moved, score
            _multiply(information, trace.transition[row], work[1])
            _multiply(work[0], work[1], information)
    return information


@kernel
def run_freely(
    code: Code,
    setting: Setting,
    columns: Columns,
    rows: Rows,
    offsets: np.ndarray,
    starts: np.ndarray,
    room: Room,
    sensed: np.ndarray,
) -> None:
    """Solve each window from its state in `starts`, and fill `sensed` (row, sensor) as far as it can be solved."""
    frame, cells = setting.frame.copy(), np.empty(len(setting.leeway) + len(code.sensing_cells))
    for window in range(len(starts)):
        state, wanted = starts[window].copy(), setting.dt
        for row in range(offsets[window], offsets[window + 1]):
            if row > offsets[window]:
                _drive(setting, code, rows.acting, row - 1, state, frame)
                wanted = carry(code, state, frame, rows.spans[row], wanted, room, columns, room.forcing)
                if np.isnan(wanted):
                    break
            _drive(setting, code, rows.seen, row, state, frame)
            call(code.sensing, state, frame, cells)
            for sensor in range(sensed.shape[1]):
                sensed[row - offsets[0], sensor] = cells[sensor]
