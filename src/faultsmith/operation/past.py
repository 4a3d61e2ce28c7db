"""What a record's next row may depend on: a short summary of all earlier rows, kept up row by row."""

from typing import NamedTuple

import numpy as np

from faultsmith.operation.habits import FREE, MOVES, Habits
from faultsmith.solving.native import inner_kernel, kernel

LAGS, SMOOTHINGS = 3, (3.0, 9.0, 27.0, 81.0, 243.0)  # changes that are kept, and the rows in each running mean
SCORE_SMOOTHINGS, SIZE_SMOOTHINGS = (1.0, 3.0, 9.0), (4.0, 30.0)
BREAK, LONGEST_SETTING = 3.0, 200.0  # the wobbles by which a tag leaves its setting, and the most rows in its mean
# A tag's memory: its value, changes, running means and setting; running means of its scores and their sizes; the rows
# at its setting; its mode, and the rows in that.
MEANS = 1 + LAGS
FAST_TERMS, SETTING = MEANS + 3, MEANS + len(SMOOTHINGS)
TERMS = SCORES = SETTING + 1
SIZES = SCORES + len(SCORE_SMOOTHINGS)
SETTLED = SIZES + len(SIZE_SMOOTHINGS)
MODE, AGE, MEMORY = SETTLED + 1, SETTLED + 2, SETTLED + 3
# A tag's features: its last mode, its age if still and if moving, whether it is at a bound, and how it has moved.
HABIT_FEATURES = MOVES + 4
FEATURES = HABIT_FEATURES + MODE
NEVER = -1e4  # the log-odds of a move that cannot be made


class Units(NamedTuple):
    middle: np.ndarray  # (tag,)
    spread: np.ndarray  # (tag,) a level's unit
    pace: np.ndarray  # (tag,) a change's unit
    wobble: np.ndarray  # (tag,) the sd about its setting, which is its mean since it last moved further than that
    pairs: np.ndarray  # (pair, 2) the tags whose levels are multiplied
    cycles: np.ndarray = np.empty(0)  # (cycle,) the rows in a day, if the record has several

    def waves(self, rows: np.ndarray) -> np.ndarray:
        """Return the sines and cosines (row, wave) of the cycles, at times (row,) that are counted in rows."""
        angles = 2 * np.pi * rows[:, None] / self.cycles
        return np.c_[np.sin(angles), np.cos(angles)]

    @property
    def wave_terms(self) -> np.ndarray:
        """The waves' places among a summary's terms."""
        return 1 + TERMS * len(self.middle) + len(self.pairs) + np.arange(2 * len(self.cycles))


class Summary(NamedTuple):
    """Of the rows before each row."""

    terms: np.ndarray  # (row, 1 + tag x TERMS + pair + wave + tag) for the regression, ending in the row's changes
    features: np.ndarray  # (row, tag, FEATURES) for the network
    leeway: np.ndarray  # (row, tag, mode) the logarithm of the room for each move, or NEVER

    @classmethod
    def blank(cls, rows: int, units: Units) -> "Summary":
        tags = len(units.middle)
        terms = np.zeros((rows, 1 + (TERMS + 1) * tags + len(units.pairs) + len(units.wave_terms)), np.float32)
        return cls(terms, np.zeros((rows, tags, FEATURES), np.float32), np.zeros((rows, tags, MOVES + 1), np.float32))


def summarise(
    habits: Habits, units: Units, values: np.ndarray, modes: np.ndarray, scores: np.ndarray, fresh: np.ndarray
) -> Summary:
    """Follow a record with no gaps. All are (row, tag), but `fresh` (row,), which marks where the past is forgotten."""
    found = Summary.blank(len(values), units)
    _follow(habits, units, np.ascontiguousarray(values), np.ascontiguousarray(modes), scores, fresh, found)
    return found


@kernel
def _follow(
    habits: Habits,
    units: Units,
    values: np.ndarray,
    modes: np.ndarray,
    scores: np.ndarray,
    fresh: np.ndarray,
    found: Summary,
) -> None:
    tags = values.shape[1]
    memory = np.zeros((tags, MEMORY))
    for row in range(len(values)):
        if fresh[row]:
            begin(memory, values[row])
        describe(habits, units, memory, found, row)
        for tag in range(tags):
            found.terms[row, tag - tags] = (values[row, tag] - memory[tag, 0]) / units.pace[tag]
            remember(units, memory, tag, values[row, tag], modes[row, tag], scores[row, tag])


@kernel
def begin(memory: np.ndarray, values: np.ndarray) -> None:
    """Set the memory (tag, MEMORY) as if the plant had stood at `values` (tag,)."""
    for tag in range(len(values)):
        for slot in range(MEMORY):
            memory[tag, slot] = values[tag] if slot == 0 or MEANS <= slot < SCORES else 0.8 * (SIZES <= slot < SETTLED)


@inner_kernel
def remember(units: Units, memory: np.ndarray, tag: int, value: float, mode: int, score: float) -> None:
    """Take a tag's next value, the mode of its move, and the normal score of its innovation."""
    for lag in range(LAGS, 1, -1):
        memory[tag, lag] = memory[tag, lag - 1]
    memory[tag, 1], memory[tag, 0] = value - memory[tag, 0], value
    for index in range(len(SMOOTHINGS)):
        memory[tag, MEANS + index] += (value - memory[tag, MEANS + index]) / SMOOTHINGS[index]
    if (
        abs(memory[tag, MEANS] - memory[tag, SETTING])
        > BREAK * units.wobble[tag] * min(memory[tag, SETTLED] / 12, 1) ** 0.5
    ):
        memory[tag, SETTLED] = 0
    memory[tag, SETTLED] = min(memory[tag, SETTLED] + 1, LONGEST_SETTING)
    memory[tag, SETTING] += (value - memory[tag, SETTING]) / memory[tag, SETTLED]
    for index in range(len(SCORE_SMOOTHINGS)):
        memory[tag, SCORES + index] += (score - memory[tag, SCORES + index]) / SCORE_SMOOTHINGS[index]
    for index in range(len(SIZE_SMOOTHINGS)):
        memory[tag, SIZES + index] += (abs(score) - memory[tag, SIZES + index]) / SIZE_SMOOTHINGS[index]
    memory[tag, AGE], memory[tag, MODE] = (memory[tag, AGE] + 1) * (mode == memory[tag, MODE]), mode


@kernel
def describe(habits: Habits, units: Units, memory: np.ndarray, found: Summary, row: int) -> None:
    """Fill a row of the summary, but for the waves and that row's own changes."""
    terms, features, tags = found.terms, found.features, len(memory)
    terms[row, 0] = 1
    for tag in range(tags):
        value, first, low, high = memory[tag, 0], 1 + TERMS * tag, habits.bounds[0, tag], habits.bounds[1, tag]
        features[row, tag, HABIT_FEATURES] = terms[row, first] = (value - units.middle[tag]) / units.spread[tag]
        for slot in range(1, TERMS):
            term = (memory[tag, slot] if slot < MEANS else value - memory[tag, slot]) / units.pace[tag]
            terms[row, first + slot] = term
            features[row, tag, HABIT_FEATURES + slot] = term / np.sqrt(0.2 + abs(term))
        for slot in range(SCORES, SETTLED):
            features[row, tag, HABIT_FEATURES + slot] = memory[tag, slot]
        features[row, tag, HABIT_FEATURES + SETTLED] = np.log1p(memory[tag, SETTLED])
        if np.isnan(habits.moves[tag, 0]):
            continue
        # A ramp to a target that may lie anywhere begins, and goes on, with odds in proportion to the room ahead.
        width, still = max(high - low, 1e-300), memory[tag, MODE] == 0
        for mode in range(1, MOVES):
            then = value + habits.moves[tag, mode]
            room = (high - then if then > value else then - low) / width
            fits = np.isnan(habits.levels[tag, 0]) and room > -1e-6
            for level in range(habits.levels.shape[1]):
                fits |= abs(habits.levels[tag, level] - then) < 1e-3 * width
            found.leeway[row, tag, mode] = np.log(room + abs(then - value) / width / 2) if fits else NEVER
        found.leeway[row, tag, FREE] = 0 if habits.roams[tag] else NEVER
        for mode in range(MOVES + 1):
            features[row, tag, mode] = memory[tag, MODE] == mode
        age = np.log1p(memory[tag, AGE]) / 2
        features[row, tag, MOVES + 1], features[row, tag, MOVES + 2] = still * (age - 2), (1 - still) * (age - 1)
        features[row, tag, MOVES + 3] = min(value - low, high - value) < 1e-6 * width
    for pair in range(len(units.pairs)):
        one, other = terms[row, 1 + TERMS * units.pairs[pair, 0]], terms[row, 1 + TERMS * units.pairs[pair, 1]]
        terms[row, 1 + TERMS * tags + pair] = one * other
