import ctypes

import numpy as np
import pytest
import torch
from conftest import wgs
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from faultsmith import config
from faultsmith.calibration.kalman import Noise, StateSpace
from faultsmith.calibration.linearise import Linearised
from faultsmith.calibration.selection import select
from faultsmith.plants.expressions import variables
from faultsmith.plants.loading import load_process
from faultsmith.plants.plant import Plant
from faultsmith.plants.tensor_correction import Correction
from faultsmith.records.simulation import stream
from faultsmith.solving.native import Library


def test_the_smoother_and_the_regression_agree_with_dense_least_squares():
    rng, rows = np.random.default_rng(0), 6
    steps, outlets = 0.6 * rng.normal(size=(rows - 1, 2, 2)), rng.normal(size=(rows - 1, 2, 1))
    defects, readings, terms = (
        rng.normal(size=(rows - 1, 2)),
        rng.normal(size=(rows, 1)),
        rng.normal(size=(rows - 1, 2)),
    )
    # Unknowns: every state, then two weights. Equations: the first state, each step, each reading.
    dynamics = np.eye(2 * rows, 2 * rows + 2)
    for row in range(rows - 1):
        dynamics[2 * row + 2 : 2 * row + 4, 2 * row : 2 * row + 2] = -steps[row]
        dynamics[2 * row + 2 : 2 * row + 4, -2:] = -outlets[row] * terms[row]
    design = np.vstack([dynamics, np.eye(2 * rows + 2)[1 : 2 * rows : 2]])
    covariance = block_diag(np.eye(2), *(0.1 * (np.eye(2) + each @ each.T) for each in outlets), 0.5 * np.eye(rows))
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    expected = np.linalg.lstsq(whiten @ design, whiten @ np.concatenate([[0, 0], defects.ravel(), readings.ravel()]))[0]

    defects, steps, outlets, readings, terms = (
        torch.from_numpy(x)[None] for x in (defects, steps, outlets, readings, terms)
    )
    ones = torch.ones(1, rows, 3, dtype=torch.float64)
    system = StateSpace(
        Linearised(defects, steps, outlets, ones[:, 1:, 0] == 0),
        residual=readings,
        measured=[1],
        first_mean=0 * ones[:, 0, :2],
        first_variance=ones[0, 0, :2],
        model_error=0.1 * ones[:, 1:],
        noise=Noise(0.5 * ones[0, 0, :1], ones[..., :1], ones[:, 1:, 0]),
    )
    gram, pulls = system.normal_equations(terms)
    weights = torch.linalg.solve(gram, pulls.sum(0))
    assert weights.numpy() == pytest.approx(expected[-2:])
    assert system.smooth(terms @ weights[:, None], learn=False).flatten().numpy() == pytest.approx(expected[:-2])


def test_selection_finds_the_few_terms_that_matter():
    rng = stream(0, "")
    design, true = torch.randn(400, 40, generator=rng).double(), torch.zeros(40).double()
    true[[3, 17]] = torch.tensor([1.0, -0.5]).double()
    target = design.T @ (design @ true + torch.randn(400, generator=rng))
    weights, draws = select(design.T @ design, target, torch.ones_like(true), torch.full_like(true, -5), true > 9)
    assert weights.nonzero().flatten().tolist() == [3, 17]
    torch.testing.assert_close(weights, true, rtol=0, atol=0.15)
    assert float(draws[:, 3].std()) == pytest.approx(400**-0.5, rel=0.5)


@given(st.integers(0, 1000))
def test_any_correction_keeps_the_atom_balances(runs, seed):
    exact = wgs(
        "~process.uncertain.V"
    )  # the volume sets the flows in and out, which no correction to the reaction does
    variables = torch.cat([runs.values[:, 20], runs.conditions], dim=1).T
    correction = Correction.blank(variables, len(exact.uncertain) + 2)
    correction.weights.normal_(0, 0.02, generator=stream(seed, ""))
    state, drive = variables[:5], variables[5:]
    change = exact.replace(correction=correction.to_spec()).derivative(state, drive) - exact.derivative(state, drive)
    atoms = torch.tensor([[1, 0, 1, 0, 0], [0, 2, 0, 2, 0], [1, 1, 2, 0, 0]]).double()
    assert change[0].abs().median() > 1e-3
    assert (atoms @ change).abs().max() < 1e-9 * change.abs().max()


def test_a_stored_correction_means_the_same_as_machine_code_and_as_tensors():
    process = load_process(config.load("simulate", ["process=daisy", "process.conserved=[{T:1,Ca:200}]"])["process"])
    rng = stream(0, "")
    low, high = torch.cat([process.bounds("range"), process.corners({})], dim=1)[..., None]
    points = low + (high - low) * torch.rand(4, 20, generator=rng)
    points[1, :10] = 1e-3 * torch.rand(10, generator=rng)  # nearly empty, where sources fade
    correction = Correction.blank(points, 3)
    correction.weights.normal_(0, 0.1, generator=rng)
    process = process.replace(correction=correction.to_spec())
    plant = Plant(process.spec)
    library = Library({"rates": plant.rates(variables(0, 2), variables(1, len(plant.slots)))})
    rates = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(library.addresses["rates"])
    for point, expected in zip(points.T.numpy(), process.derivative(points[:2], points[2:]).T, strict=True):
        state, frame, found = point[:2].copy(), plant.frame(), np.empty(2)
        frame[:2] = point[2:]
        rates(state.ctypes.data, frame.ctypes.data, found.ctypes.data)
        assert found == pytest.approx(expected.numpy())
