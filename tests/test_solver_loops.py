"""Plants in closed loop against a plain SciPy loop, and the observer against a dense Kalman filter."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from known_solutions import LEVEL, SOLVER, plant_of
from scipy.integrate import odeint
from scipy.linalg import expm

import faultsmith
from faultsmith import InputError, NumericalError, config
from faultsmith.plants.plant import load_plant
from faultsmith.records.scenarios import simulate_record
from faultsmith.solving.compiled import Machine
from faultsmith.solving.observer import Noise, Observer
from faultsmith.solving.stepper import Scenario, run_scenario

ROWS, DT, ONSET = 60, 0.5, 10.0
FAULTS = {
    "fouling": {"constant": "k", "kind": "loss", "size": 0.3},
    "faster": {"constant": "k", "kind": "gain", "size": 0.3},
    "draught": {"constant": "room", "kind": "bias", "size": 0.3},
    "late": {"constant": "lag", "kind": "gain", "size": 0.6},
    "T_bias": {"sensor": "T", "kind": "bias", "size": 0.3},
    "T_drift": {"sensor": "T", "kind": "drift", "size": 0.02},
    "T_frozen": {"sensor": "T", "kind": "frozen"},
    "duty_gain": {"sensor": "duty", "kind": "gain", "size": 0.3},
    "flow_bias": {"sensor": "flow", "kind": "bias", "size": 0.3},
    "heater_bias": {"sensor": "heater", "kind": "bias", "size": 0.3},
    "heater_stuck": {"actuator": "heater", "kind": "stuck"},
    "heater_weak": {"actuator": "heater", "kind": "weak", "size": 0.3},
    "flow_stuck": {"actuator": "flow", "kind": "stuck"},
    "leak": {"balance": "wall", "size": -0.3},
}
PID = {"measures": "T", "setpoint": 1.0, "gain": -0.8, "integral": -0.3, "derivative": -0.1, "limits": [0, 1.5]}
OWN = {"function": "hysteresis", "memory": {"on": 0}}


def equations(v):
    exchange = v.k * (v.wall - v.T)
    return {"T": exchange - v.flow * (v.T - v.room), "wall": v.heater - exchange - 0.1 * v.wall**2}


def hysteresis(v):
    on = torch.where(v.T < 0.9, 1.0, torch.where(v.T > 1.1, 0.0, v.on))
    return {"heater": 1.4 * on, "on": on}


def oven(**changes):
    span = {"range": [0, 2]}
    functions = {"outputs": lambda v: {"duty": v.k * (v.wall - v.T)}, "hysteresis": hysteresis}
    settings = {
        "states": {"T": span, "wall": span},
        "inputs": {"flow": span, "heater": span},
        "outputs": {"duty": span},
        "disturbances": {"room": {"mean": 0.2, "spread": 0.1, "time": 5}},
        "constants": {"k": 2.0, "lag": 1.2},
        "delays": {"flow": "lag"},
        "controllers": {"heater": PID},
        "faults": FAULTS,
        "dt": DT,
        "solver": SOLVER | {"rtol": 1e-8},
    }
    return plant_of(equations, functions=functions, **settings | changes)


def by_hand(scenario, controller, fault, size):
    """Return the readings and the true states. `size` (row,) is the fault's."""
    state, heater, on, readings, states, flows = scenario.start, scenario.inputs[0, 1], 0, [], [], []
    power = heater
    for row in range(ROWS):
        now = dict.fromkeys(FAULTS, 0.0) | {fault: size[row]}
        k, room = 2 * (1 - now["fouling"] + now["faster"]), scenario.disturbances[row, 0] + now["draught"]
        noise, asked = scenario.noise[row], scenario.inputs[row, 0]
        kelvin = readings[-1][0] if now["T_frozen"] else state[0] + now["T_bias"] + now["T_drift"] + noise[0]
        if controller is PID:
            error, slope = kelvin - 1, (kelvin - readings[-1][0]) / DT if row else 0
            if row == 0:
                integral = np.clip(heater + (0.8 + 0.3 * DT) * error, 0, 1.5)
            integral = np.clip(integral - 0.3 * DT * error, 0, 1.5)
            heater = np.clip(integral - 0.8 * error - 0.1 * slope, 0, 1.5)
        else:
            on = 1 if kelvin < 0.9 else 0 if kelvin > 1.1 else on
            heater = 1.4 * on
        duty = k * (state[1] - state[0]) * (1 + now["duty_gain"]) + noise[4]
        flow_read = asked + now["flow_bias"] + noise[2]
        readings.append([kelvin, state[1] + noise[1], flow_read, heater + now["heater_bias"], duty])
        states.append(state)
        power = power if now["heater_stuck"] else heater * (1 - now["heater_weak"])
        flows.append(flows[-1] if now["flow_stuck"] else asked)
        flow = np.interp(row - 1.2 * (1 + now["late"]) / DT, np.arange(row + 1), flows)

        def rates(x, _, k, flow, room, power):
            return [k * (x[1] - x[0]) - flow * (x[0] - room), power - k * (x[1] - x[0]) - 0.1 * x[1] ** 2]

        state = odeint(rates, state, [0, DT], (k, flow, room, power + now["leak"]), rtol=1e-10, atol=1e-10)[1]
    return np.array(readings), np.array(states)


@pytest.mark.parametrize("controller", [PID, OWN], ids=["PID", "own function"])
@pytest.mark.parametrize("name", [None, *FAULTS])
def test_a_closed_loop_under_each_fault_follows_scipy(controller, name):
    rng, plant, times = np.random.default_rng(0), oven(controllers={"heater": controller}), DT * np.arange(ROWS)
    inputs = np.column_stack([rng.uniform(0.3, 1.2, ROWS), np.full(ROWS, 0.5)])
    noise = rng.normal(0, 0.02, (ROWS, 5)) * [1, 1, 1, 0, 1]
    fault, ramp = plant.fault(name), 4.0 * (controller is OWN)
    size, since = FAULTS.get(name, {}).get("size", 1), times - ONSET
    shape = ((since + DT) / ramp).clip(max=1) if ramp and size != 1 else 1
    expected = size * (since >= 0) * (since if name == "T_drift" else shape)
    course = fault and fault.course(times, size, ONSET, ramp)
    room = rng.normal(0.2, 0.1, (ROWS, 1))
    scenario = Scenario(np.array([0.8, 1.0]), inputs, room, np.full(ROWS, DT), noise, fault, course)
    run, (readings, states) = run_scenario(Machine(plant), scenario), by_hand(scenario, controller, name, expected)
    assert run.readings == pytest.approx(readings, abs=1e-6)
    assert run.truth[:, :2] == pytest.approx(states, abs=1e-6)
    assert name is None or np.abs(readings - by_hand(scenario, controller, None, expected)[0]).max() > 0.01


def test_a_scenario_that_does_not_fit_its_plant_is_refused():
    fitting = {"start": np.ones(2), "inputs": np.ones((5, 2)), "disturbances": np.ones((5, 1)), "spans": np.ones(5)}
    plant = oven()
    wrongs = [{"start": np.ones(1)}, {"inputs": np.ones((4, 2))}, {"noise": np.ones((5, 9))}]
    for wrong in [*wrongs, {"fault": plant.fault("leak"), "course": np.ones(2)}]:
        with pytest.raises(InputError, match="do not fit"):
            run_scenario(Machine(plant), Scenario(**fitting | wrong))


def test_time_begins_when_a_record_does():
    plant = plant_of(lambda v: {"x": 2 * v.t}, {"x": {"range": [0, 0]}}, dt=0.1)
    found = simulate_record(Machine(plant), 30, np.random.default_rng(0)).truth[:, 0]
    assert found == pytest.approx((0.1 * np.arange(30)) ** 2, abs=1e-7)


def test_only_a_strict_machine_refuses_a_record_that_passes_a_limit():
    plant, rng = plant_of(lambda v: {"h": 0.3 * v.t}, {"h": LEVEL}), np.random.default_rng(0)
    assert simulate_record(Machine(plant), 9, rng).truth[-1] == 5
    with pytest.raises(NumericalError, match=r"h passes its upper limit, 5, at time 5\.477"):
        simulate_record(Machine(plant, strict=True), 9, rng)


def test_the_built_in_reactor_runs_as_a_plant_with_the_constants_given():
    record = faultsmith.simulate(overrides=["rows=50", "noise=false", "process.constants.CO_feed=1.2"])
    assert (record["CO"] + record["CO2"]).to_numpy() == pytest.approx(1.2, abs=1e-4)


def test_a_plant_is_built_compiled_and_observed_without_torch():
    code = """if True:
        import sys
        from faultsmith import config
        from faultsmith.plants.plant import load_plant
        from faultsmith.solving import compiled, observer, stepper
        compiled.Machine(load_plant(config.load("simulate").process))
        sys.exit("torch" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code], timeout=100).returncode == 0


def test_the_observer_is_a_kalman_filter_on_a_linear_plant():
    span = {"range": [-1, 1]}
    plant = plant_of(
        lambda v: {"x": v.z - 0.5 * v.x + v.u, "z": v.d - 0.2 * v.z - 0.3 * v.x},
        {"x": span, "z": span | {"measured": False}},
        functions={"outputs": lambda v: {"y": 2 * v.z + v.x + v.u}},
        inputs={"u": span},
        outputs={"y": span},
        disturbances={"d": {"mean": 0.0, "spread": 0.3, "time": 1e6}},
        dt=0.1,
    )
    rng, noise = np.random.default_rng(0), Noise(np.array([0.1, 0.2]), np.array([0.03, 0.01]), np.array([0.3]))
    values, spans = rng.normal(0, 0.3, (40, 3)), np.r_[np.inf, rng.uniform(0.05, 0.2, 39)]
    values[5:9, 0] = values[7:12, 2] = np.nan
    observer = Observer(Machine(plant), noise)
    parts = observer.update(values[:15], spans[:15]), observer.update(values[15:], spans[15:])
    expected, variance, innovation, spread, states = [np.concatenate(each) for each in zip(*parts, strict=True)][:5]

    rates = np.array([[-0.5, 1, 0, 1], [-0.3, -0.2, 1, 0], [0, 0, -1e-6, 0], [0, 0, 0, 0]])
    sensing, mean, covariance = np.array([[1, 0, 0], [1, 2, 0]]), np.r_[values[0, 0], 0, 0], np.diag([1, 1, 0.09])
    for row, (x, u, y) in enumerate(values):
        if row:
            moves = expm(rates * spans[row])[:3]
            mean = moves @ np.r_[mean, values[row - 1, 1]]
            covariance = moves[:, :3] @ covariance @ moves[:, :3].T + np.diag([9e-4, 1e-4, 0]) * spans[row] / 0.1
        gap, total = [x, y - u] - sensing @ mean, sensing @ covariance @ sensing.T + np.diag([0.01, 0.04])
        read = np.isfinite(gap)
        inverse = np.linalg.inv(total[read][:, read])
        if row:
            assert expected[row] == pytest.approx(sensing @ mean + [0, u], abs=1e-4)
            assert variance[row] == pytest.approx(total.diagonal(), rel=1e-3)
            distance = np.nansum(innovation[row] ** 2 / spread[row])
            assert distance == pytest.approx(gap[read] @ inverse @ gap[read], rel=2e-3, abs=1e-3)
        gain = covariance @ sensing[read].T @ inverse
        mean, covariance = mean + gain @ gap[read], covariance - gain @ sensing[read] @ covariance
        assert states[row] == pytest.approx(mean, abs=1e-4)


def fault(**entry):
    return {"faults": {"bad": entry}}


def control(**entry):
    return {"controllers": {"heater": entry}}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"disturbances": {"room": {"mean": 0, "spread": 0, "time": 1}}}, "disturbance room needs a mean"),
        ({"constants": {"k": 2, "lag": 1, "T": 3}}, "'T' is taken twice"),
        ({"constants": {"k": "big", "lag": 1}}, "constants.k must be a number"),
        (
            {"inputs": {"flow": {"range": 1, "measured": False}, "heater": {"range": 1}}},
            "only a state can be unmeasured",
        ),
        ({"states": {"T": {"range": 1, "saturates": "yes"}, "wall": {"range": 1}}}, "saturates of T must be true"),
        ({"outputs": {"duty": {"range": 1}, "loss": {"range": 1}}}, "outputs does not return 'loss'"),
        ({"delays": {"T": "lag"}}, "delays names 'T'; there is flow, heater"),
        ({"delays": {"flow": 3}}, "delays names '3'; there is k, lag"),
        ({"uncertain": {"q": 0.1}}, "uncertain names 'q'"),
        ({"controllers": {"T": PID}}, "controllers names 'T'"),
        (control(measures="T"), "needs measures and setpoint"),
        (control(**PID | {"measures": "room"}), "reads 'room'; choose from T, wall"),
        (control(measures="T", setpoint=1), "needs a number for gain, integral or derivative"),
        (control(**PID | {"limits": [2, 1]}), "the limits of the controller of heater"),
        (control(function="missing"), r"must define missing\(v\)"),
        (control(function="hysteresis", memory={"on": "no"}), "must map names to their first values"),
        ({"controllers": {"flow": OWN}}, "must return flow, on and nothing else"),
        ({"faults": {"healthy": FAULTS["leak"]}}, "cannot be called healthy"),
        (fault(constant="k", sensor="T"), "needs one of constant, sensor, actuator, balance"),
        (fault(sensor="room", size=1), "there is no sensor 'room'"),
        (fault(actuator="flow", kind="drift", size=1), "kind 'drift'.* stuck, weak"),
        (fault(constant="k"), "the size of fault bad must be a number"),
        (fault(constant="k", size=0), "its size is 0"),
        (fault(constant="k", size=[0.5, 30]), "at most 1, not 30"),
        (fault(constant="k", kind="gain", size=[0.5, 1.5], either_sign=True), "would turn k's sign"),
        (fault(constant="q", size=0.1) | {"constants": {"k": 2, "lag": 1, "q": 1}}, "no equation or output uses q"),
        (fault(constant="k", size=0.1) | {"constants": {"k": 0, "lag": 1}}, "k is 0, so give it kind: bias"),
    ],
)
def test_a_mistake_in_a_plant_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        oven(**changes)


def test_an_unknown_fault_and_a_process_with_no_equations_are_named():
    with pytest.raises(InputError, match="unknown fault 'rust'; the process declares fouling, faster"):
        oven().fault("rust")
    with pytest.raises(InputError, match="process=flowsheet has no equations in time"):
        load_plant(config.load("simulate", ["process=flowsheet"]).process)
