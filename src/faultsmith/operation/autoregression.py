"""A sparse autoregression of each tag's change, and the normal scores of what it leaves.

A record is too short for a network to learn tight couplings, such as a controller's law, to the last digit. So each
change is regressed on the past and on the tags before it in its row, and the network learns only the rest.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.ndimage import uniform_filter1d
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from faultsmith.operation.habits import FREE, Habits, before_rounding, find_habits
from faultsmith.operation.hidden_setting import find_setting, wobble_of
from faultsmith.operation.past import FAST_TERMS, LAGS, NEVER, SETTING, TERMS, Units, summarise
from faultsmith.plants.plant import Plant
from faultsmith.records.history import History
from faultsmith.records.steps import folds
from faultsmith.records.tables.units import measures, scale_and_offset

KNOTS = np.linspace(-4.5, 4.5, 91)  # the normal scores at which innovations are tabulated
NEIGHBOURS = 13  # other tags that one may depend on
MOST_PAIRED = 12  # inputs whose products are terms
MOST_ROWS = 40_000
FEWEST_DAYS, FEWEST_ROWS_A_DAY = 3, 12  # for a daily cycle
EXPECTED, LIKELY, UNLIKELY = 2.0, 6.0, 60.0  # squared t statistics; the last is for an input that answers to a response
ECHO = 0.99  # the correlation with a switch, past which a tag repeats it
UNEVEN = 8.0  # ratio of the variances in loud and quiet spells, past which rows are weighted


class Autoregression(NamedTuple):
    chosen: np.ndarray  # (tag, term) indices into a summary's terms
    weights: np.ndarray  # (tag, term) in the tag's units; 0 where unused
    quantiles: np.ndarray  # (tag, knot) of the innovations
    start: np.ndarray  # (tag,) a usual row, from which generation settles


class Linear(NamedTuple):
    """All of a generator but its network."""

    habits: Habits
    units: Units
    regression: Autoregression


class Rows(NamedTuple):
    """What the network learns from."""

    features: np.ndarray  # (row, tag, feature)
    leeway: np.ndarray  # (row, tag, mode)
    modes: np.ndarray  # (row, tag)
    scores: np.ndarray  # (row, tag) of the free moves; else 0
    known: np.ndarray  # (row, tag) whether the move was recorded
    mirrors: np.ndarray  # (resting tag, mode) each one's opposite


def held_out(steps: int) -> np.ndarray:
    """Mark the healthy steps (step,) that no generator is fitted to: a sixth, in stretches."""
    return folds(steps, 6, int(np.clip(steps // 1500, 1, 6))) == 3


def seldom_logged(history: History) -> np.ndarray:
    """Mark the tags (tag,) that many rows lack, such as lab samples."""
    return np.isnan(history.healthy.values).mean(0) > 0.3


def filled(history: History) -> tuple[np.ndarray, np.ndarray]:
    """Return the healthy readings (step, tag) without gaps, and which were read. A seldom logged tag is held."""
    table, seldom = pd.DataFrame(history.healthy.values), seldom_logged(history)
    held = seldom | [each.held for each in history.tags.columns]
    values = np.where(held, table.ffill().bfill(), table.interpolate(limit_direction="both"))
    return np.ascontiguousarray(values), table.notna().to_numpy() | seldom


def fit_linear(
    history: History, plant: Plant | None, gaussian: bool = False, rows_a_term: int = 25
) -> tuple[Linear, Rows]:
    """Fit to the steps that are not held out, and return all rows. A `gaussian` one has no habitual moves."""
    (values, read), spans = filled(history), history.healthy.spans
    columns, given = history.tags.columns, plant.free_inputs if plant else np.zeros(values.shape[1], bool)
    lively = given & ((np.diff(values, axis=0) != 0).mean(0) > 0.5) & (not gaussian)
    settings = {tag: found for tag in np.flatnonzero(lively) if (found := find_setting(values[:, tag])) is not None}
    hidden = np.array(list(settings), np.int64)
    values, read = np.column_stack([values, *settings.values()]), np.c_[read, read[:, hidden]]
    columns, given = [*columns, *(columns[tag] for tag in hidden)], np.r_[given, given[hidden]]
    fresh, (count, tags) = np.isinf(spans), values.shape
    since = np.arange(count) - np.maximum.accumulate(np.where(fresh, np.arange(count), 0))
    known = read & np.roll(read, 1, axis=0) & ((since > LAGS) & (spans < 1.5 * np.median(spans)))[:, None]
    changes = np.where(known, values - np.roll(values, 1, axis=0), np.nan)
    echoes = _echoes(values)
    habits = find_habits(np.where(read, values, np.nan), changes, columns, given, ~echoes & (not gaussian))
    habits = habits._replace(hidden=hidden)
    spread = np.where(np.ptp(values, axis=0) > 0, values.std(0), 1)
    pace = np.sqrt(np.nansum(changes**2, axis=0) / known.sum(0).clip(min=1)).clip(min=1e-3 * spread)
    # Products of responses would feed back, and could run away where the record has never been.
    drivers = np.flatnonzero(plant.free_inputs) if plant else habits.resting
    pairs = np.array(list(combinations_with_replacement(drivers[:MOST_PAIRED], 2)), np.int64).reshape(-1, 2)
    wobble = 1.5 * np.median(np.abs(wobble_of(values)), axis=0)
    units = Units(values.mean(0), spread, pace, wobble, pairs, _cycles(history))
    modes, scores = habits.modes(values - np.roll(values, 1, axis=0)), np.zeros(values.shape)
    modes[fresh] = np.where(np.isnan(habits.moves[:, 0]), FREE, 0)
    terms = summarise(habits, units, values, modes, scores, fresh).terms
    terms[:, units.wave_terms] = units.waves(history.times / history.tags.dt)

    related, fits = np.where(echoes, -1, _relatedness(terms, tags)), []
    quantiles, seen = np.zeros((tags, len(KNOTS))), ~held_out(count)
    for tag, free in enumerate((known & (modes == FREE)).T):
        rows = np.flatnonzero(free & seen)[:: 1 + count // MOST_ROWS]
        offered = _candidates(tag, related[tag], habits, units, given)[: max(len(rows) // rows_a_term, 2)]
        needed = np.where(np.isin(offered, units.wave_terms), LIKELY, _evidence(offered, tag, given))
        kept, weights = _select(terms[np.ix_(rows, offered)].astype(float), changes[rows, tag] / pace[tag], needed)
        if alone := len(offered) == len(kept) == 2 and tag not in habits.resting:  # Yule-Walker keeps the mean and sd
            weights = np.array([0, -pace[tag] / spread[tag] / 2])
        fits.append((offered[kept], weights * pace[tag]))
        if free.any():
            left = changes[free, tag] - terms[:, offered[kept]][free] @ fits[-1][1]
            left -= alone * left.mean()
            # Equal steps of a coarse sensor would be ranked by their predictions, which the network would then undo.
            blurred = left + habits.grid[1, tag] * np.random.default_rng(tag).uniform(-0.5, 0.5, len(left))
            scores[free, tag] = ndtri((rankdata(blurred) - 0.5) / len(left))
            quantiles[tag] = left.std() * KNOTS if gaussian else np.quantile(left, ndtr(KNOTS))
            quantiles[tag] *= before_rounding(left.var(), habits.grid[1, tag])
    width = max(len(kept) for kept, _ in fits)
    chosen, weights = (
        np.array([np.pad(each, (0, width - len(each))) for each in part]) for part in zip(*fits, strict=True)
    )
    usual = (np.abs(values - np.median(values, axis=0)) / spread + 10 * ~read).sum(1).argmin()
    summary = summarise(habits, units, values, modes, scores, fresh)
    known &= np.take_along_axis(summary.leeway, modes[..., None], 2)[..., 0] > NEVER
    rows_found = Rows(summary.features, summary.leeway, modes, scores.astype(np.float32), known, habits.mirrors())
    return Linear(habits, units, Autoregression(chosen, weights, quantiles, values[usual])), rows_found


def _cycles(history: History) -> np.ndarray:
    """Return the rows in a day (1,), or nothing if the record is too short or too coarse to show a daily cycle."""
    if not measures("day", unit := history.tags.time_unit):
        return np.empty(0)
    day = scale_and_offset("time", "day", unit)[0] / history.tags.dt
    return np.array([day] * (FEWEST_ROWS_A_DAY <= day <= len(history.healthy) / FEWEST_DAYS), float)


def _echoes(values: np.ndarray) -> np.ndarray:
    """Mark the tags (tag,) that all but repeat an on/off switch, at once or a row later, as a pump's flow does.

    They follow it by regression alone. No other tag may use them, or it would magnify each slip between the two.
    """
    switches = on_off(values)
    alike = np.array([likeness(values[lag:], values[: len(values) - lag, switches]) for lag in (0, 1)])
    return (alike > ECHO).any((0, 2)) & ~switches


def on_off(values: np.ndarray) -> np.ndarray:
    """Mark the tags (tag,) that take two values in a record (step, tag)."""
    return np.array([len(np.unique(column)) == 2 for column in values.T])


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the size of the correlation of each column of one table with each of another."""
    first, second = ((each - each.mean(0)) / (each.std(0) + 1e-300) for each in (first, second))
    return np.abs(first.T @ second) / len(first)


def _relatedness(terms: np.ndarray, tags: int) -> np.ndarray:
    """Return how strongly each two tags' (tag, tag) levels or changes go together, given all others."""
    found = np.zeros((tags, tags))
    for columns in (terms[:, 1 : 1 + TERMS * tags : TERMS], terms[:, -tags:]):
        precision = np.linalg.inv(columns.T @ columns / len(columns) + 0.05 * np.eye(tags))
        found += precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    return found


def _candidates(tag: int, related: np.ndarray, habits: Habits, units: Units, given: np.ndarray) -> np.ndarray:
    """Return the terms that a tag may use, the likeliest first: the constant, its own level, and so on.

    A response gets no slow terms. With them it would follow its own past, and drift off its steady state.
    """
    tags, place = len(given), np.argsort(habits.order)
    slots = np.arange(TERMS if given[tag] and tag not in habits.hidden else FAST_TERMS)
    own = slots if given.any() else np.r_[slots, SETTING]
    near = np.array([each for each in np.argsort(-related) if each != tag and related[each] >= 0], np.int64)
    near = near[:NEIGHBOURS]
    waves = units.wave_terms[: 0 if tag in habits.resting or (given.any() and not given[tag]) else None]
    same_row = 1 + TERMS * tags + len(units.pairs) + len(units.wave_terms) + near[place[near] < place[tag]]
    earlier = 1 + TERMS * near + slots[:, None]
    products = 1 + TERMS * tags + np.flatnonzero(np.isin(units.pairs, near).all(1) & ~given[tag])
    return np.concatenate([[0], 1 + TERMS * tag + own, waves, same_row, earlier.ravel(), products])


def _evidence(offered: np.ndarray, tag: int, given: np.ndarray) -> np.ndarray:
    """Return the squared t statistic that each term needs, to be kept. `given` (tag,) marks the free inputs."""
    owner, slot = np.divmod(offered - 1, TERMS)
    if given[tag]:
        needed = np.where(np.isin(owner, np.flatnonzero(given)), LIKELY, UNLIKELY)
    else:  # levels hold the balances together, though each alone may seem to say little
        needed = np.where((owner < len(given)) & (slot == 0), 0, EXPECTED)
    return np.where(owner == tag, EXPECTED, needed) + 1e-30


def _select(design: np.ndarray, target: np.ndarray, needed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Drop the weakest term until all are significant. Return the columns that are left, and their weights."""
    rows, size = design.shape
    if rows < 2 * size:
        return np.arange(1), np.array([target.sum() / max(rows, 1)])

    def solve() -> tuple[np.ndarray, np.ndarray]:
        gram = design.T @ design
        inverse = np.linalg.inv(gram + np.diag(1e-9 * gram.diagonal() + 1e-6))
        return inverse, inverse @ (design.T @ target)

    inverse, weights = solve()
    local = uniform_filter1d((target - design @ weights) ** 2, 21).clip(min=0)
    if (loud := np.quantile(local, 0.9)) > UNEVEN * np.quantile(local, 0.1):
        trust = (loud / (local + np.median(local) + 1e-3 * loud)) ** 0.5
        design, target = design * trust[:, None], target * trust
        inverse, weights = solve()
    variance, kept = ((target - design @ weights) ** 2).sum() / (rows - size) + 1e-20, np.ones(size, bool)
    while kept.sum() > 2:
        evidence = np.where(kept, weights**2 / (inverse.diagonal() * variance * needed).clip(min=1e-200), np.inf)
        if evidence[weakest := 2 + evidence[2:].argmin()] >= 1:
            break
        share = inverse[weakest] / inverse[weakest, weakest]
        weights, inverse = weights - share * weights[weakest], inverse - np.outer(share, inverse[weakest])
        kept[weakest] = False
    design = design[:, kept]
    return np.flatnonzero(kept), solve()[1]
