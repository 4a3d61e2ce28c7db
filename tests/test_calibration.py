"""The parts of calibration, against dense algebra, SciPy and closed forms."""

import numpy as np
import pytest
import torch
from conftest import wgs
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import expm
from scipy.stats import multivariate_normal

from faultsmith import InputError, config
from faultsmith.calibration.equations import Equations
from faultsmith.calibration.findings import written_correction
from faultsmith.calibration.fitting import Estimate, Fit
from faultsmith.calibration.history import History
from faultsmith.calibration.selection import select
from faultsmith.calibration.terms import candidates
from faultsmith.plants.expressions import variables
from faultsmith.plants.loading import load_process
from faultsmith.plants.plant import Plant, load_plant
from faultsmith.plants.priors import Prior, read_priors
from faultsmith.solving.native import Library


def test_the_filter_the_smoother_and_the_regression_agree_with_dense_algebra(tmp_path):
    (tmp_path / "p.py").write_text("def equations(v):\n    return {'y': v.x - v.y, 'x': v.b * v.u - 0.5 * v.x}")
    (tmp_path / "p.yaml").write_text(
        "{dt: 0.2, time_unit: s, states: {y: {range: [-1, 1]}, x: {range: [-50, 50], measured: false}}, "
        "inputs: {u: {range: [0, 1]}}, constants: {b: 1}, uncertain: {b: {sd: 1}}}"
    )
    plant = load_plant(config.load("simulate", [f"process={tmp_path / 'p.yaml'}"]).process)
    rng, rows = np.random.default_rng(0), 9
    readings, inputs = 0.3 * rng.normal(size=rows), rng.random(rows)
    readings[4] = np.nan
    history = History.of(plant, {"y": readings, "u": inputs}, 0.2 * np.arange(rows), [0])
    fit = Fit(equations := Equations(plant, read_priors(plant.spec), history), history)
    noise = fit.estimate.noise.copy()
    noise[[0, 3, 4]] = 0.1, 0.5, 2.0  # the sensor, and the two sources
    found = fit.follow(Estimate(fit.estimate.unknowns, noise), np.array([0]))

    # Every state is linear in the first one and in the sources of the rows before.
    step = expm(0.2 * np.block([[np.array([[-1, 1], [0, -0.5]]), np.eye(2)], [np.zeros((2, 4))]]))[:2]
    linear = [np.eye(2, 2 * rows)]
    for row in range(1, rows):
        linear.append(step[:, :2] @ linear[-1] + step[:, 2:] @ np.eye(2, 2 * rows, 2 * row))
    linear, (first, first_variance) = np.array(linear), (each[0] for each in equations.guesses(history))
    prior, by_b = np.diag(np.r_[first_variance, [0.5, 2.0] * (rows - 1)]), np.r_[0, 0, np.kron(inputs[:-1], [0, 1])]
    mean, read = np.r_[first, np.zeros(2 * rows - 2)] + by_b, np.isfinite(readings)
    seen = linear[read, 0]
    covariance, gaps = seen @ prior @ seen.T + 0.1 * np.eye(rows - 1), readings[read] - seen @ mean
    cost = -multivariate_normal(cov=covariance).logpdf(gaps) - (rows - 1) * np.log(2 * np.pi) / 2
    assert found.costs.sum() == pytest.approx(cost, abs=1e-2)
    smoothed = linear @ (mean + prior @ seen.T @ np.linalg.solve(covariance, gaps))
    assert found.states == pytest.approx(smoothed, abs=2e-3)
    weighed = np.linalg.solve(covariance, seen @ by_b)
    assert (found.grams.sum(), found.pulls.sum()) == pytest.approx((weighed @ seen @ by_b, weighed @ gaps), rel=1e-2)


def test_selection_finds_the_few_terms_that_matter():
    rng, true = np.random.default_rng(0), np.zeros(40)
    design, true[[3, 17]] = rng.normal(size=(400, 40)), (1.0, -0.5)
    target = design.T @ (design @ true + rng.normal(size=400))
    weights, covariance = select(design.T @ design, target, np.full(40, -5.0), true > 9)
    assert np.flatnonzero(weights).tolist() == [3, 17]
    assert weights == pytest.approx(true, abs=0.15)
    assert covariance[3, 3] == pytest.approx(1 / 400, rel=0.2)


def random_correction(process, points, seed):
    terms, _ = candidates(Plant(process.spec), points.T.numpy(), list(process.uncertain), corrected=True)
    return process.replace(
        correction=terms.correction(np.random.default_rng(seed).normal(0, 0.02, len(terms.pairs)).tolist())
    )


@given(st.integers(0, 1000))
def test_any_correction_keeps_the_atom_balances(runs, seed):
    exact = wgs("~process.uncertain.V")  # the volume sets the flows in and out, which no correction to a reaction does
    points = torch.cat([runs.values[:, 20], runs.conditions], dim=1).T
    state, drive = points[:5], points[5:]
    change = random_correction(exact, points, seed).derivative(state, drive) - exact.derivative(state, drive)
    atoms = torch.tensor([[1, 0, 1, 0, 0], [0, 2, 0, 2, 0], [1, 1, 2, 0, 0]]).double()
    assert change[0].abs().median() > 1e-3
    assert (atoms @ change).abs().max() < 1e-9 * change.abs().max()


def test_a_correction_means_the_same_as_machine_code_as_tensors_and_as_written():
    process = load_process(config.load("simulate", ["process=daisy", "process.conserved=[{T:1,Ca:200}]"]).process)
    low, high = torch.cat([process.bounds("range"), process.corners({})], dim=1)[..., None]
    points = low + (high - low) * torch.rand(4, 20, generator=torch.Generator().manual_seed(0))
    corrected = random_correction(process, points, 0)
    points[1, 1:5], points[1, 5:9] = 5e-4, 2 - 5e-4  # at its limits, where sources fade
    plant, expected = Plant(corrected.spec), corrected.derivative(points[:2], points[2:]).T.numpy()
    library, frame = Library({"rates": plant.rates(variables(0, 2), variables(1, len(plant.slots)))}), plant.frame()
    for point, rates in zip(points.T.numpy(), expected, strict=True):
        frame[:2] = point[2:]
        assert library.evaluate("rates", point[:2], frame, 2) == pytest.approx(rates)

    # Read the equation of k0 as a person would, and compare it with the factor that the solver applies.
    lines, values = written_correction(plant), dict(zip(["T", "Ca", "qc", "f"], points[:, 0].tolist(), strict=True))
    scaled = {line.split()[0]: eval(line.split("=")[1], values) for line in lines if line[0] == "["}
    scaled |= {f"s{name}": 1.5 * np.tanh(value / 1.5) for name, value in scaled.items()}
    total = 0
    for part in lines[0].split("exp(")[1][:-1].replace("- ", "+ -").split("+ "):
        weight, *factors = part.split() or [0]
        total += float(weight) * np.prod(
            [scaled[each.split("^")[0]] ** int(f"{each}^1".split("^")[1]) for each in factors]
        )
    assert total == pytest.approx(float(corrected.correction(points[:, :1])[0, 0]), abs=1e-3)


def test_each_entry_takes_terms_only_from_its_own_equations():
    plant = load_plant(config.load("simulate", ["process=tanks"]).process)
    terms, _ = candidates(
        plant, np.random.default_rng(0).random((50, 5)), list(plant.spec["uncertain"]), corrected=True
    )
    of_k_lower = terms.factors[terms.pairs[terms.pairs[:, 0] == 2, 1]]
    names = ["y", "upper", "u", "outlet", "pump"]
    assert {names[(at - 1) % 5] for at in of_k_lower.ravel() if at} == {"y", "upper", "outlet"}


@pytest.mark.parametrize(
    ("given_value", "spec", "shift", "value"),
    [
        (2, 0.5, 2, 2 * np.e),
        (-2, {"spread": 0.5}, -2, -2 / np.e),
        (0, 0.5, -2, -1),
        (1, {"sd": 2}, -1, -1),
        (1, {"bounds": [0, 4]}, 1, 3),
        (1, {"sd": 2, "bounds": [0, 4]}, -1, 0),
    ],
)
def test_an_uncertain_constant_may_be_relative_absolute_or_bounded(given_value, spec, shift, value):
    assert Prior.parse("k", given_value, spec).value(shift) == pytest.approx(value)


@pytest.mark.parametrize("spec", [0, -1, "wide", {}, {"sd": 1, "spread": 1}, {"bound": [0, 2]}, {"bounds": [2, 3]}])
def test_a_meaningless_uncertainty_is_refused(spec):
    with pytest.raises(InputError, match=r"process\.(uncertain|constants)\.k"):
        Prior.parse("k", 1, spec)


@given(st.floats(0, 6), st.integers(0, 99))
def test_a_delay_keeps_an_inputs_integral(delay, seed):
    rng = np.random.default_rng(seed)
    times, values = np.r_[0, np.cumsum(rng.uniform(0.5, 1.5, 39))], np.r_[0, rng.random(19), np.zeros(20)]
    history = History(np.zeros((40, 1)), values[:, None], times, np.r_[np.inf, np.diff(times)], times == 0)
    spans = np.r_[np.diff(times), 1]
    assert history.mean_of(0, times - delay, times + spans - delay) @ spans == pytest.approx(values @ spans)
