import math

import numpy as np
import pytest
import torch
from conftest import wgs
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from faultsmith import InputError, NumericalError
from faultsmith.records.simulation import draw_conditions, simulate_region, simulate_runs, stream
from faultsmith.solving.dynamics import Dynamics
from faultsmith.solving.residual import row_defects
from faultsmith.solving.solve import replay, solve
from faultsmith.solving.stiff import rodas4_step


def reactor(_, state, coolant, flow, fouling, decay):
    co, h2o, co2, h2, kelvin = state
    rate = 1e10 * math.exp(-72_000 * decay / (8.314 * kelvin))
    rate *= co * h2o - co2 * h2 / math.exp(4577.8 / kelvin - 4.33)
    heat = (41_000 * rate + 500 * fouling * (coolant - kelvin)) / 239
    return flow / 100 * (np.array([1.5, 3, 0, 0, 550]) - state) + np.array([-rate, -rate, rate, rate, heat])


def test_runs_agree_with_scipy(process, runs):
    for values, conditions in zip(runs.values[:12].numpy(), runs.conditions.numpy(), strict=False):
        states = [values[0, :5]]
        for row in range(0, 100, 10):
            arguments = (*values[row, 5:], *conditions)
            hold = solve_ivp(
                reactor, (0, 1), states[-1], "LSODA", np.arange(1, 11) / 10, args=arguments, rtol=1e-10, atol=1e-10
            )
            states.extend(hold.y.T)
        rmse = np.sqrt(((np.array(states[:100]) - values[:, :5]) ** 2).mean(0))
        assert rmse[4] < 0.02
        assert rmse[:4].max() < 2e-4


def test_the_stiff_method_has_order_four():
    logistic = Dynamics(lambda x, _: x * (1 - x), torch.zeros(0, 1).double(), torch.ones(1, 1))
    errors = []
    for steps in (16, 32, 64):
        state = torch.tensor([[0.1]], dtype=torch.float64)
        for _ in range(steps):
            state, _ = rodas4_step(logistic, state, state.new_tensor([2 / steps]))
        errors.append(abs(state.item() - 1 / (1 + 9 * math.exp(-2))))
    assert np.log2(np.array(errors[:-1]) / errors[1:]) == pytest.approx(4, abs=0.4)


def test_without_reaction_the_tank_washes_out_exponentially(runs):
    values = runs.values[:2].clone()
    values[..., 6] = 120
    solved = solve(wgs("process.constants.k0=1e-30", "process.solver.atol=1e-8"), values, runs.conditions[:2])
    assert solved[0, :, 3] == pytest.approx(0.2 * np.exp(-0.12 * np.arange(100)), abs=1e-5)


def test_gradients_match_finite_differences():
    process = wgs("process.rows=11", "process.hold=4", "process.solver.rtol=1e-8", "process.solver.atol=1e-7")
    runs = simulate_runs(process, torch.tensor([[0.6, 1.5], [0.8, 1.42]]).double(), stream(0, "gradients"))

    def outcome(shift):
        values = runs.values * (1 + shift[:7])
        process.constants.update(k0=1e10 * (1 + shift[7]), Ea=7.2e4 * (1 + shift[8]))
        return solve(process, values, runs.conditions)[:, -1, 4].sum()

    shift = torch.zeros(9, dtype=torch.float64, requires_grad=True)
    (gradient,) = torch.autograd.grad(outcome(shift), shift)
    expected = torch.stack([(outcome(step) - outcome(-step)) / 2e-5 for step in 1e-5 * torch.eye(9).double()])
    torch.testing.assert_close(gradient, expected, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("corrected", [False, True])
def test_the_compiled_and_the_differentiable_path_agree(process, runs, corrected):
    if corrected:
        factors = [[0, 0, 0], [5, 0, 0], [10, 15, 0], [14, 14, 14]]
        weights = np.random.default_rng(0).normal(0, 0.02, (len(process.uncertain) + 2, len(factors)))
        middle = [1, 2, 1, 1, 600, 425, 110, 0.7, 1.4]
        form = {"middle": middle, "reach": [each / 3 for each in middle], "factors": factors}
        process = process.replace(correction=form | {"weights": weights.tolist()})
    values, conditions = runs.values[:6, 8:13], runs.conditions[:6]
    compiled = replay(process, values, conditions, tighten=30)
    tracked = replay(process, values.clone().requires_grad_(), conditions, tighten=30)
    assert tracked.requires_grad
    torch.testing.assert_close(compiled, tracked.detach(), rtol=1e-5, atol=1e-4)
    assert ((compiled - values).abs().max() > 0.5) == corrected


def test_threads_change_no_run(process, runs, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert solve(process, runs.values.repeat(5, 1, 1), runs.conditions.repeat(5, 1)).equal(runs.values.repeat(5, 1, 1))


def test_a_run_does_not_depend_on_its_batch(process, runs):
    torch.testing.assert_close(
        solve(process, runs.values[7:8], runs.conditions[7:8]), runs.values[7:8], rtol=1e-9, atol=1e-9
    )


def test_no_run_jumps_to_negative_concentrations_at_loose_tolerances():
    loose = wgs("process.solver.rtol=1e-4", "process.solver.atol=1e-4")
    rng = stream(0, "a")
    conditions = draw_conditions(loose, "rare", 4000, rng, {"f": [0.5, 1], "f_Ea": [1, 1.6]})
    assert simulate_runs(loose, conditions, rng).values.min() > 0


@given(st.floats(0.3, 1), st.floats(1, 1.8), st.integers(0, 1000))
def test_carbon_follows_its_own_balance_at_any_conditions(process, fouling, decay, seed):
    values = simulate_runs(process, torch.tensor([[fouling, decay]]).double(), stream(seed, "")).values[0]
    excess = values[:, 0] + values[:, 2] - 1.5
    expected = excess[0] * torch.exp(-(values[:-1, 6] / 1000).cumsum(0))
    torch.testing.assert_close(excess[1:], expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("method", ["dopri5", "rk4"])
def test_torchdiffeqs_methods_solve_mild_runs_and_give_up_on_stiff_ones(method):
    short = ["process.rows=12", "process.solver.max_steps=110"]
    theirs = wgs(*short, f"process.solver.method={method}")
    mild = simulate_runs(wgs(*short), torch.tensor([[1.0, 1.8]]).double(), stream(0, ""))
    torch.testing.assert_close(solve(theirs, mild.values, mild.conditions), mild.values, rtol=0, atol=0.05)
    with pytest.raises(NumericalError, match="max_steps=110"):
        solve(theirs, mild.values, torch.ones(1, 2).double())


def test_a_failed_run_is_nan_and_spares_its_neighbours(process, runs):
    values = runs.values[:3].clone()
    values[1, 40, 5] = torch.nan
    solved = replay(process, values, runs.conditions[:3])
    assert solved[1, :, :5].isnan().all()
    torch.testing.assert_close(solved[[0, 2]], runs.values[[0, 2]])
    with pytest.raises(NumericalError, match="1 of 3 runs: in the first, Tc has no value at time 4 min"):
        solve(process, values, runs.conditions[:3])


def test_row_defects_are_small_on_true_runs_and_bounded_on_nonsense(process, runs):
    assert row_defects(process, runs.values, runs.conditions)[..., 4].abs().median() < 0.05
    nonsense = runs.values + 300 * torch.randn(runs.values.shape, generator=stream(0, "")).double()
    assert row_defects(process, nonsense, runs.conditions).abs().max() < 5000


def test_the_physics_loss_and_its_gradient_are_the_same_in_machine_code_and_on_tensors(runs):
    on_tensors, found = wgs(), []
    on_tensors.constants["k0"].requires_grad_()
    for process in (wgs(), on_tensors):
        given = runs.values[:4, 10:30].clone().requires_grad_(), runs.conditions[:4].clone().requires_grad_()
        defects = row_defects(process, *given)
        found.append([defects, *torch.autograd.grad(defects.sum(), given)])
    torch.testing.assert_close(*found, rtol=1e-4, atol=1e-4)


def test_observed_runs_fill_the_papers_bands(process):
    decay = simulate_region(process, "observed", 130, stream(3, "")).conditions[:, 1]
    assert np.histogram(decay, [1, 1.2, 1.3, 1.4, 1.45, 1.5])[0].tolist() == [30, 30, 30, 30, 10]


def test_an_unknown_method_is_named(runs):
    with pytest.raises(InputError, match="'magic'"):
        solve(wgs("process.solver.method=magic"), runs.values, runs.conditions)
