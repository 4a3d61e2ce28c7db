"""Write healthy records of any length, a row at a time, in machine code."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from faultsmith.diffusion.samplers import multistep
from faultsmith.diffusion.schedule import cosine
from faultsmith.operation.autoregression import KNOTS, Linear
from faultsmith.operation.habits import FREE, Habits
from faultsmith.operation.network import CLOCK, MODES, Perceptrons, RowDenoiser, clock
from faultsmith.operation.past import FEATURES, HABIT_FEATURES, MEMORY, Summary, begin, describe, remember
from faultsmith.solving.layers import accumulate, vectorised
from faultsmith.solving.native import inner_kernel, kernel

SAMPLING_STEPS = 12
SETTLING = 1500  # rows that are written and dropped, so that a record forgets the row that all start from
CHUNK = 4096  # rows


class Sampling(NamedTuple):
    """A sampler as the linear map that it is, of the noise and the predictions so far."""

    mixes: np.ndarray  # (step + 1, 1 + step) the input of each denoising step, and then the sample
    clocks: np.ndarray  # (step, CLOCK), which begin with alpha and sigma


class Layers(NamedTuple):
    context: np.ndarray
    first: np.ndarray
    second: np.ndarray
    last: np.ndarray
    biases: np.ndarray


class Weights(NamedTuple):
    """Those of a RowDenoiser."""

    odds: Layers
    own: Layers
    shared: Layers
    habits: np.ndarray
    together: np.ndarray
    scaling: np.ndarray
    say: np.ndarray


def trace_sampler(steps: int) -> Sampling:
    """Run the sampler on unit vectors. It is scaled to give Gaussian data their exact variance."""
    basis, mixes, times = torch.eye(1 + steps, dtype=torch.float64), [], list[float]()

    def denoise(x: torch.Tensor, time: float) -> torch.Tensor:
        mixes.append(x)
        times.append(time)
        return basis[len(times)]

    sample = multistep(denoise, cosine, lambda: basis[0], steps)
    gain = multistep(lambda x, time: cosine(torch.tensor(time))[0] * x, cosine, lambda: basis[0, 0], steps)
    return Sampling(torch.stack([*mixes, sample / gain]).float().numpy(), clock(torch.tensor(times)).numpy())


class Writer:
    """Draws healthy records from an autoregression and its network."""

    def __init__(self, linear: Linear, network: RowDenoiser) -> None:
        def layers(part: Perceptrons) -> Layers:
            return Layers(*(_array(getattr(part, name)) for name in Layers._fields))

        tables = network.habit_weights(), network.together * network.earlier, network.scaling, network.say
        self.weights = Weights(layers(network.odds), layers(network.own), layers(network.shared), *map(_array, tables))
        self.linear, self.habits, self.sampling = linear, linear.habits.logged(), trace_sampler(SAMPLING_STEPS)

    def __call__(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """Return a record (row, tag). A longer one from the same random numbers begins with the same rows."""
        (_, units, regression), (for_modes, for_moves) = self.linear, rng.spawn(2)
        start, first = regression.start, for_modes.uniform(0, units.cycles).sum()
        memory, values = np.zeros((len(start), MEMORY)), np.empty((SETTLING + rows, len(start)))
        begin(memory, start)
        summary = Summary.blank(1, units)
        for row in range(0, len(values), CHUNK):
            part = values[row : row + CHUNK]
            waves = np.ascontiguousarray(units.waves(first + row + np.arange(len(part))))
            chances, noise = for_modes.random(part.shape), for_moves.standard_normal(part.shape, np.float32)
            _write(self.linear, self.weights, self.sampling, memory, summary, waves, chances, noise, part)
        return self.habits.rounded(values[SETTLING:, : len(self.habits.order)])


def _array(tensor: torch.Tensor) -> np.ndarray:
    return np.array(tensor.detach().cpu().float().numpy(), order="C")


@kernel
def _write(
    linear: Linear,
    weights: Weights,
    sampling: Sampling,
    memory: np.ndarray,
    summary: Summary,
    waves: np.ndarray,
    chances: np.ndarray,
    noise: np.ndarray,
    values: np.ndarray,
) -> None:
    (habits, units, regression), tags, terms = linear, len(memory), summary.terms[0]
    context, modes = np.zeros(weights.shared.context.shape[1], np.float32), np.full(tags, FREE)
    for row in range(len(values)):
        describe(habits, units, memory, summary, 0)
        for wave in range(waves.shape[1]):
            terms[wave - waves.shape[1] - tags] = waves[row, wave]
        for tag in range(tags):
            for index in range(FEATURES):
                feature = max(summary.features[0, tag, index], weights.scaling[0, tag, index])
                feature = min(feature, weights.scaling[1, tag, index]) - weights.scaling[2, tag, index]
                context[tag * FEATURES + index] = feature / weights.scaling[3, tag, index]
        draw_modes(weights, habits.resting, summary.leeway[0], chances[row], context, modes)
        scores = draw_scores(weights, sampling, context, modes, noise[row])
        for tag in habits.order:
            last = memory[tag, 0]
            if modes[tag] == FREE:
                place = min(max((scores[tag] - KNOTS[0]) / (KNOTS[1] - KNOTS[0]), 0.0), len(KNOTS) - 1.001)
                below, above = regression.quantiles[tag, int(place)], regression.quantiles[tag, int(place) + 1]
                value = last + below + (place - int(place)) * (above - below)
                for index in range(regression.chosen.shape[1]):
                    value += regression.weights[tag, index] * terms[regression.chosen[tag, index]]
            else:
                value = last + habits.moves[tag, modes[tag]]
            values[row, tag] = value = _logged(habits, tag, value, last, modes[tag] == FREE)
            terms[tag - tags] = (value - last) / units.pace[tag]
            remember(units, memory, tag, value, modes[tag], scores[tag])


@inner_kernel
def _logged(habits: Habits, tag: int, value: float, last: float, free: bool) -> float:
    """Return the nearest value that the tag can take. It turns back at a bound that is no stop."""
    low, high, anchor, step = habits.bounds[0, tag], habits.bounds[1, tag], habits.grid[0, tag], habits.grid[1, tag]
    if not np.isnan(habits.levels[tag, 0]):
        nearest, distance, must_move = last, np.inf, free and not np.isnan(habits.moves[tag, 0])
        for index in range(habits.levels.shape[1]):
            level = habits.levels[tag, index]
            if abs(level - value) < distance and not (must_move and level == last):
                nearest, distance = level, abs(level - value)
        return nearest
    if value < low and not habits.stops[0, tag]:
        value = 2 * low - value
    if value > high and not habits.stops[1, tag]:
        value = 2 * high - value
    value = min(max(value, low), high)
    if step > 0:
        value = anchor + step * np.rint((value - anchor) / step)
        value += step * (int(value < low - step / 100) - int(value > high + step / 100))
    return value


@vectorised
def _embed(layers: Layers, context: np.ndarray) -> np.ndarray:
    """Return what a row's context adds to the first layer (group, width)."""
    groups, size, _ = layers.context.shape
    embedded = layers.biases[0, :, 0].copy()
    for group in range(groups):
        accumulate(context[group * size : (group + 1) * size], layers.context[group], embedded[group])
    return embedded


@partial(vectorised, _nrt=False)
def _perceive(
    layers: Layers, group: int, embedded: np.ndarray, inputs: np.ndarray, work: np.ndarray, outputs: np.ndarray
) -> None:
    first, second = work[0, : embedded.shape[1]], work[1, : embedded.shape[1]]
    for index in range(len(first)):
        first[index], second[index] = embedded[group, index], layers.biases[1, group, 0, index]
    accumulate(inputs, layers.first[group], first)
    for index in range(len(first)):
        first[index] = max(first[index], np.float32(0))
    accumulate(first, layers.second[group], second)
    for index in range(len(second)):
        second[index] = max(second[index], np.float32(0))
    for index in range(len(outputs)):
        outputs[index] = 0
    accumulate(second, layers.last[group], outputs)


@kernel
def draw_modes(
    weights: Weights,
    resting: np.ndarray,
    leeway: np.ndarray,
    chances: np.ndarray,
    context: np.ndarray,
    modes: np.ndarray,
) -> None:
    """Draw the resting tags' `modes` (tag,) in turn, and mark them at the end of the `context`."""
    marks, odds = context[len(modes) * FEATURES :], np.empty(MODES)
    shared, work = np.empty(len(marks), np.float32), np.empty((2, weights.odds.second.shape[1]), np.float32)
    _perceive(weights.odds, 0, _embed(weights.odds, context), context[:0], work, shared)
    for index, tag in enumerate(resting):
        largest = -np.inf
        for mode in range(MODES):
            odds[mode] = leeway[tag, mode] + weights.say[0, tag] * shared[index * MODES + mode]
            for feature in range(HABIT_FEATURES):
                odds[mode] += context[tag * FEATURES + feature] * weights.habits[index, feature, mode]
            largest = max(largest, odds[mode])
        total = 0.0
        for mode in range(MODES):
            odds[mode] = total = total + np.exp(odds[mode] - largest)
        modes[tag] = 0
        for mode in range(MODES - 1):
            modes[tag] += odds[mode] <= chances[tag] * total
        for mode in range(MODES):
            marks[index * MODES + mode] = mode == modes[tag]
        for later in range(len(shared)):
            shared[later] += weights.together[index * MODES + modes[tag], later]


@kernel
def draw_scores(
    weights: Weights, sampling: Sampling, context: np.ndarray, modes: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Turn `noise` (tag,) into the normal scores of a row's free moves."""
    tags, steps = len(modes), len(sampling.clocks)
    by_own, by_shared = _embed(weights.own, context), _embed(weights.shared, context)
    known, x = np.zeros((1 + steps, tags), np.float32), np.zeros(tags + CLOCK, np.float32)
    alone, own, shared = np.empty(1 + CLOCK, np.float32), np.zeros(2, np.float32), np.empty(2 * tags, np.float32)
    work = np.empty((2, max(by_own.shape[1], by_shared.shape[1])), np.float32)
    for tag in range(tags):
        known[0, tag] = noise[tag] * (modes[tag] == FREE)
    for step in range(steps + 1):
        x[:] = 0
        accumulate(sampling.mixes[step], known, x)
        if step == steps:
            break
        for index in range(CLOCK):
            alone[1 + index] = x[tags + index] = sampling.clocks[step, index]
        _perceive(weights.shared, 0, by_shared, x, work, shared)
        for tag in range(tags):
            if modes[tag] == FREE:
                alone[0] = x[tag]
                if weights.say[1, tag]:
                    _perceive(weights.own, tag, by_own, alone, work, own)
                out = weights.say[1, tag] * (own[0] + own[1] * x[tag])
                out += weights.say[2, tag] * (shared[2 * tag] + shared[2 * tag + 1] * x[tag])
                known[1 + step, tag] = min(max(alone[1] * x[tag] + alone[2] * out, KNOTS[0]), KNOTS[-1])
    return x[:tags]
