"""Equations as people write them, against closed forms and SciPy."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from known_solutions import KNOWN, LEVEL, SOLVER, by_scipy, draining_tank, plant_of, process_of, run_of, worst_error

from faultsmith import InputError, NumericalError
from faultsmith.plants.expressions import jacobian, variables
from faultsmith.plants.interpreter import interpreter
from faultsmith.plants.program import record
from faultsmith.plants.tensor_operations import OPERATIONS
from faultsmith.solving.native import Library
from faultsmith.solving.residual import carried_defects, row_defects
from faultsmith.solving.solve import replay

FREE, TANK, FLOW = {"range": [-1, 1]}, LEVEL | {"saturates": True}, {"u": {"range": [0, 1]}}
BRISK = SOLVER | {"max_steps": 150}  # in any row, which no run that crawls keeps to
BOTH_PATHS = pytest.mark.parametrize("gradient", [False, True], ids=["compiled", "differentiable"])


@pytest.mark.parametrize("name", KNOWN)
def test_a_known_solution_is_found(name):
    assert worst_error(name) < 2e-4


def test_an_empty_tank_stays_empty():
    level = draining_tank()[0][:, 0]
    assert level.min() >= 0
    assert level[46:].max() < 1e-9


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    "outflow",
    [
        lambda h: 0.3 * h**0.5,
        lambda h: 0.3 * np.maximum(h, 0) ** 0.4,
        lambda h: 0.3 * h / (h + 1e-11),
        lambda h: 0.3 * np.tanh(h / 1e-10),
        lambda h: np.where(h > 0, 0.3, 0.0),
        lambda h: 0.6 / (1 + np.exp(-1e4 * h)) - 0.3 + 0.1 / (1 + np.exp(1e4 * (3 - h))),
    ],
)
def test_a_tank_that_ran_empty_fills_again_at_once(outflow):
    process = process_of(lambda v: {"h": v.u - outflow(v.h)}, {"h": LEVEL}, inputs=FLOW, solver=BRISK)
    level = run_of(process, [0.5], 30, np.r_[np.zeros(15), np.full(5, 1e-12), np.full(10, 0.5)])
    assert level[12:21].max() < 1e-6
    assert level[20:] == pytest.approx(by_scipy(lambda _, h: 0.5 - outflow(h), [1e-8], np.arange(10.0)), abs=1e-4)


def test_a_pump_passes_on_only_what_reaches_its_empty_tank():
    def equations(v):
        pumped = torch.where(v.a > 0, 0.3, 0.0)
        return {"a": 0.1 - pumped, "b": pumped}

    levels = run_of(process_of(equations, {"a": LEVEL, "b": LEVEL}, solver=BRISK), [0.9, 0], 20)
    assert levels[:, 0] == pytest.approx((0.9 - 0.2 * np.arange(20)).clip(min=0), abs=1e-6)
    assert levels.sum(1) == pytest.approx(0.9 + 0.1 * np.arange(20), abs=1e-6)


def test_an_overflow_fills_the_next_tank():
    def equations(v):
        spill = torch.where((v.a >= 1) & (v.u > 0.1), v.u - 0.1, 0)
        return {"a": v.u - 0.1 - spill, "b": spill}

    process = process_of(equations, {"a": LEVEL, "b": LEVEL}, inputs=FLOW, solver=BRISK)
    levels = run_of(process, [0.3, 0], 12, np.r_[np.full(6, 0.4), np.zeros(6)])
    assert levels[[2, 6, 11]] == pytest.approx(np.array([[0.9, 0], [1, 1.1], [0.5, 1.1]]), abs=1e-4)


@pytest.mark.parametrize(
    "flow", [lambda gap: gap.sign() * gap.abs().sqrt(), lambda gap: torch.where(gap > 0, gap.sqrt(), -(-gap).sqrt())]
)
def test_two_tanks_level_out_in_a_finite_time(flow):
    states = {"a": LEVEL, "b": LEVEL}
    process = process_of(lambda v: {"a": -0.1 * flow(v.a - v.b), "b": 0.1 * flow(v.a - v.b)}, states, solver=BRISK)
    gap = -np.diff(run_of(process, [1.0, 0.19], 30))[:, 0]
    assert gap == pytest.approx((0.9 - 0.1 * np.arange(30)).clip(min=0) ** 2, abs=1e-4)


@given(st.lists(st.floats(0, 1), min_size=12, max_size=12))
def test_a_thermostat_holds_its_set_point_whenever_its_heater_can(loads):
    states = {"T": {"range": [290, 300]}, "energy": {"range": [0, 5]}}
    process = process_of(
        lambda v: {"T": 0.6 * (v.T < 295) - v.u, "energy": 0.6 * (v.T < 295)}, states, inputs=FLOW, solver=BRISK
    )
    expected = [295.0]
    for load in loads[:-1]:
        expected.append(min(expected[-1] + 0.6 - load, 295))
    kelvin, energy = run_of(process, [295.0, 0], 12, loads).T
    assert kelvin == pytest.approx(expected, abs=0.01)
    assert energy == pytest.approx(kelvin - 295 + np.r_[0, np.cumsum(loads[:-1])], abs=1e-6)


def test_dry_friction_stops_a_mass_for_good():
    process = process_of(lambda v: {"x": v.w, "w": -v.x - 0.3 * v.w.sign()}, {"x": FREE, "w": FREE}, solver=BRISK)
    # Each half swing loses twice the friction: from 1 to -0.4, and on to -0.2, where the spring cannot move it.
    assert run_of(process, [1.0, 0], 20)[8:] == pytest.approx(np.tile([-0.2, 0], (12, 1)), abs=1e-4)


@BOTH_PATHS
def test_a_state_that_saturates_rests_at_both_limits(gradient):
    process = process_of(lambda v: {"h": 4 * v.u - 2}, {"h": TANK}, inputs=FLOW)
    level = run_of(process, [1.0], 9, [0, 0, 1, 1, 1, 1, 0, 0, 0], gradient)
    assert level[:, 0] == pytest.approx([1, 0, 0, 2, 4, 5, 5, 3, 1], abs=2e-4)


@BOTH_PATHS
@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (lambda v: 1.6, r"h passes its upper limit, 5, at time 2\.5\d* s"),
        (lambda v: -0.4, r"h passes its lower limit, 0, at time 2\.5\d* s"),
    ],
)
def test_a_state_driven_past_a_limit_is_named_with_the_time(rate, cause, gradient):
    with pytest.raises(NumericalError, match=cause):
        run_of(process_of(lambda v: {"x": -v.x, "h": rate(v)}, {"x": FREE, "h": LEVEL}), [1.0, 1.0], 5, None, gradient)


@pytest.mark.parametrize(
    ("equations", "cause"),
    [
        (lambda v: {"x": 0, "y": 0.4 * v.y**2}, r"y grows without bound at time 2\.(5|49)"),
        (lambda v: {"x": -0.4, "y": v.x.log()}, r"the equation of y has no finite value at time 2\.(5|49)"),
        (lambda v: {"x": -0.4, "y": v.x.sqrt()}, r"the equation of y has no finite value at time 2\.(5|49)"),
        (lambda v: {"x": 0, "y": 1e6 * torch.cos(1e6 * v.t)}, r"y changes too fast to follow at time 0\.0.*max_steps"),
    ],
)
def test_equations_that_have_no_solution_are_named_with_the_time(equations, cause):
    with pytest.raises(NumericalError, match=cause):
        run_of(process_of(equations, {"x": FREE, "y": FREE}), [1.0, 1.0], 5)


@BOTH_PATHS
def test_equations_can_read_the_time(gradient):
    process, t = process_of(lambda v: {"x": torch.cos(v.t) - v.x}, {"x": FREE}, dt=0.5), 0.5 * np.arange(8)
    assert run_of(process, [0.5], 8, None, gradient)[:, 0] == pytest.approx((np.sin(t) + np.cos(t)) / 2, abs=2e-5)


def test_a_state_called_t_is_not_the_time():
    assert run_of(process_of(lambda v: {"t": -v.t}, {"t": FREE}), [1.0], 3)[2] == pytest.approx(math.exp(-2), rel=1e-4)


@pytest.mark.parametrize(
    ("dosing", "doses"), [(lambda t: (t > 4.8) & (t < 4.81), 1), (lambda t: (t + 0.2) % 3 < 0.01, 3)]
)
def test_a_pulse_between_two_rows_is_not_missed(dosing, doses):
    process = process_of(lambda v: {"x": 100 * dosing(v.t)}, {"x": FREE})
    assert run_of(process, [0.0], 10)[-1] == pytest.approx(doses, abs=2e-3)
    with pytest.raises(InputError, match=r"a pulse in v\.t"):
        run_of(process, [0.0], 10, None, gradient=True)


@BOTH_PATHS
@pytest.mark.parametrize("delay", [0, 1.0, 1.3])
def test_a_delayed_input_acts_late_and_in_full(delay, gradient):
    settings = {"inputs": FLOW, "constants": {"late": delay}, "delays": {"u": "late"}, "dt": 0.5}
    found = run_of(process_of(lambda v: {"x": v.u}, {"x": FREE}, **settings), [0.0], 9, [0.2] * 2 + [1] * 7, gradient)
    times = 0.5 * np.arange(9)
    assert found[:, 0] == pytest.approx(0.2 * times + 0.8 * (times - 1 - delay).clip(min=0), abs=1e-9)


def test_a_run_resumed_at_a_later_row_keeps_its_clock_and_its_delayed_inputs():
    settings = {"inputs": FLOW, "constants": {"late": 1.2}, "delays": {"u": "late"}, "dt": 0.5}
    process = process_of(lambda v: {"x": v.u * torch.cos(v.t) - v.x}, {"x": FREE}, **settings)
    values, none = torch.rand(2, 12, 2, generator=torch.Generator().manual_seed(0)).double(), torch.zeros(2, 0).double()
    whole = replay(process, values, none)
    for resumed in (whole, whole.clone().requires_grad_()):
        torch.testing.assert_close(replay(process, resumed, none, start=5), whole, rtol=0, atol=3e-5)
    assert row_defects(process, whole, none, substeps=16).abs().max() < 1e-3
    assert carried_defects(process, whole, none, torch.ones(1).double()).abs().max() < 1e-4


def test_the_physics_loss_has_a_gradient_at_an_empty_tank():
    process = process_of(lambda v: {"a": -v.a.sqrt(), "b": v.a.sqrt() - v.b**0.7}, {"a": LEVEL, "b": LEVEL})
    values = torch.tensor([[[0.0, 0], [0.1, 0], [-1, 0.3], [0, 0]]], requires_grad=True)
    row_defects(process, values, torch.zeros(1, 0)).square().sum().backward()
    assert values.grad.isfinite().all()
    assert values.grad[0, 1, 0] > 0


CURVE = [0.1, 0.4, 0.5, 0.9], [3, 1, 2, 7]
WRITTEN = [
    (lambda v: torch.maximum(v.a, 0.5) + torch.minimum(1, v.b), lambda a, b: max(a, 0.5) + min(1, b)),
    (lambda v: torch.max(v.a, v.b) * torch.min(v.a, 1) - torch.max(v.b, 0), lambda a, b: max(a, b) * min(a, 1) - b),
    (lambda v: np.sqrt(2 * 9.81) * v.a + np.int64(3) / v.b, lambda a, b: math.sqrt(19.62) * a + 3 / b),
    (lambda v: torch.tensor(2.0) ** v.a - torch.tensor(1.0) / v.b, lambda a, b: 2**a - 1 / b),
    (lambda v: np.interp(v.a, *CURVE) * v.b, lambda a, b: np.interp(a, *CURVE) * b),
    (lambda v: np.interp(v.a, np.array([0, 2]), [v.b, 3]), lambda a, b: b + (3 - b) * a / 2),
    (lambda v: torch.clamp(v.a, min=0.3, max=v.b + 0.3), lambda a, b: min(max(a, 0.3), b + 0.3)),
    (lambda v: np.where(~(v.a > v.b) | (v.a == 0.5), np.exp(v.a), v.b), lambda a, b: math.exp(a) if a <= b else b),
    (lambda v: np.power(v.a, v.b) + np.log2(v.b) * np.tan(v.a), lambda a, b: a**b + math.log2(b) * math.tan(a)),
    (lambda v: v.a % 0.37 + v.b // 0.37 + abs(v.a - v.b) ** 3, lambda a, b: a % 0.37 + b // 0.37 + abs(a - b) ** 3),
    (lambda v: v.a.sigmoid() * v.b.erf() / v.a.atan(), lambda a, b: math.erf(b) / (1 + math.exp(-a)) / math.atan(a)),
    (lambda v: v.a.expm1() * v.b.log1p() - v.a.log10(), lambda a, b: math.expm1(a) * math.log1p(b) - math.log10(a)),
    (lambda v: v.a.sin() * v.b.cos() * v.b.tanh(), lambda a, b: math.sin(a) * math.cos(b) * math.tanh(b)),
    (lambda v: (v.a * v.b).sqrt() + torch.relu(v.a - 1).square(), lambda a, b: math.sqrt(a * b) + max(a - 1, 0) ** 2),
]


@pytest.fixture(scope="module")
def written():
    states = {name: {"range": [0, 1]} for name in ("a", "b", *map(str, range(len(WRITTEN))))}
    plant = plant_of(lambda v: {str(index): each(v) for index, (each, _) in enumerate(WRITTEN)}, states)
    state = variables(0, len(states))
    rates = plant.rates(state, variables(1, len(plant.slots)))[2:]
    slopes = [row.get(at, 0 * state[0]) for row in jacobian(rates, state) for at in range(2)]
    return plant, Library({"all": rates + slopes})


@given(st.integers(0, 10**6))
def test_compiled_values_match_python_and_their_slopes_match_autograd(written, seed):
    (plant, library), count, point = written, len(WRITTEN), np.random.default_rng(seed).uniform(0.01, 1.3, 2)
    found = library.evaluate("all", np.r_[point, np.zeros(count)], plant.frame(), 3 * count)
    run = interpreter(plant.programs["equations"], OPERATIONS)

    def on_tensors(x):
        return torch.stack(list(run({"a": x[0], "b": x[1]}).values()))

    assert found[:count] == pytest.approx([expected(*point) for _, expected in WRITTEN], rel=1e-10)
    assert found[:count] == pytest.approx(on_tensors(torch.tensor(point)).numpy(), rel=1e-10)
    slopes = torch.autograd.functional.jacobian(on_tensors, torch.tensor(point))
    assert found[count:] == pytest.approx(slopes.flatten().numpy(), rel=1e-9, abs=1e-12)


def test_a_hazard_can_take_a_series_extremes_in_any_spelling():
    def hazard(run):
        peaks = torch.max(run.T, 1).values, run.T.max(dim=1)[0], np.max(run.T, axis=1), -torch.min(-run.T, -1)[0]
        return {"peaks": sum(peaks), "excess": torch.max(peaks[0] - 4, 0), "spread": np.std(run.T, axis=1)}

    series = torch.tensor([[1.0, 3, 2], [6, 4, 2]])
    found = interpreter(record(hazard, ["T"], series=True), OPERATIONS)({"T": series})
    assert (found["peaks"].tolist(), found["excess"].tolist()) == ([12, 24], [0, 2])
    assert found["spread"].numpy() == pytest.approx(series.numpy().std(1))
    assert torch.max(torch.ones(2), 0).indices == 0  # torch is as it was


def test_a_constant_that_clamps_a_state_follows_it_to_its_device():
    state, constant = torch.ones(3, device="meta"), torch.tensor(0.5).double()
    for clamped in (OPERATIONS["clamp"](state, min=0, max=constant), OPERATIONS["maximum"](constant, state)):
        assert (clamped.device, clamped.dtype, clamped.shape) == (state.device, state.dtype, state.shape)


@pytest.mark.parametrize(
    ("rate", "cause"),
    [
        (lambda v: np.interp(v.x, [1, 0], [0, 1]), "rising points"),
        (lambda v: np.ones(3) * v.x, "only numbers"),
        (lambda v: torch.stack([v.x, v.x]), "stack on a list"),
        (lambda v: np.cbrt(v.x), "uses cbrt"),
        (lambda v: v.x.max(), "one moment at a time"),
    ],
)
def test_what_cannot_be_recorded_is_named(rate, cause):
    with pytest.raises(InputError, match=cause):
        process_of(lambda v: {"x": rate(v)}, {"x": FREE})
