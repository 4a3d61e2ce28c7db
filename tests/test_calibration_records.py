"""Records like a real plant's, through calibration and replay. The plants are solved in closed form."""

import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from conftest import command

import faultsmith
from faultsmith import InputError, NumericalError, config
from faultsmith.calibration.calibrate import calibrate
from faultsmith.calibration.findings import remarks
from faultsmith.calibration.history import read_history
from faultsmith.calibration.likelihood import fit_observer
from faultsmith.plants.plant import load_plant
from faultsmith.records.steps import Clock

LAG = "def equations(v):\n    return {'T': (v.b + v.K * v.u - v.f * (v.T - 20)) / v.tau}\n"
HAZARD = "def hazard(run):\n    return {'high': (run.T.amax(1) - 30).clamp(min=0) / 10}\n"
OVEN = {
    "dt": 1,
    "time_unit": "min",
    "rows": 37,
    "states": {"T": {"range": [20, 30], "limits": [0, 100]}},
    "inputs": {"u": {"range": [0, 1]}},
    "conditions": {"f": [0.5, 1.0]},
    "healthy": {"f": 1.0},
    "constants": {"b": 0, "K": 8, "tau": 4},
    "uncertain": {"K": 0.3, "tau": 0.3},
}


def oven(rows=444, offset=0.0, delay=0, on_off=False, drift=0.0, controlled=False, fouling=1.0, seed=0):
    """A first-order lag with K = 10 and tau = 5, read with a noise of 0.05. A controller makes `u` a set-point."""
    rng, kept = np.random.default_rng(seed), np.exp(-fouling / 5)
    moves = (
        rng.random(rows // 5 + 1).repeat(5)[:rows]
        if not controlled
        else rng.uniform(0.3, 0.7, rows)[np.arange(rows) // 80]
    )
    inputs, readings, state, load, integral = moves.round() if on_off else moves.copy(), np.zeros(rows), 25.0, 0.0, 0.5
    for row in range(rows):
        readings[row] = state + 0.05 * rng.normal()
        if controlled:
            integral += 0.03 * (error := 20 + 10 * moves[row] - readings[row])
            inputs[row] = integral + 0.2 * error
        state = kept * state + (1 - kept) * (20 + (offset + load + 10 * inputs[max(row - delay, 0)]) / fouling)
        load = 0.98 * load + 0.2 * drift * rng.normal()
    return pd.DataFrame({"time": np.arange(rows), "T": readings, "u": inputs})


def write(folder, code=LAG + HAZARD, **changes):
    (folder / "oven.py").write_text(code)
    (folder / "oven.yaml").write_text(yaml.safe_dump(OVEN | changes, sort_keys=False))
    return folder / "oven.yaml"


def plant_of(folder, *code, **changes):
    return load_plant(config.load("simulate", [f"process={write(folder, *code, **changes)}"]).process)


def fitted(folder, frame, *code, wanted="auto", **changes):
    plant = plant_of(folder, *code, **changes)
    return calibrate(plant, read_history(plant, frame, {})[0], wanted)


@pytest.mark.parametrize(("start", "spread"), [(-0.5, 1.0), (0, 1.0), (-0.5, {"sd": 2})])
def test_a_constant_given_as_zero_or_with_the_wrong_sign_is_found(tmp_path, start, spread):
    changes = {"constants": {"b": start, "K": 10, "tau": 5}, "uncertain": OVEN["uncertain"] | {"b": spread}}
    found = fitted(tmp_path, oven(offset=1.5), wanted="fitted", **changes).plant.constants
    assert (found["b"], found["K"], found["tau"]) == pytest.approx((1.5, 10, 5), rel=0.02)


def test_a_constant_stops_at_its_bound_and_that_is_said(tmp_path):
    result = fitted(tmp_path, oven(), wanted="fitted", uncertain={"K": {"bounds": [6, 9.5]}, "tau": 0.3})
    assert result.plant.constants["K"] == 9.5
    assert "K rests at its bound." in remarks(result)


def test_the_monitors_observer_also_moves_a_constant_from_zero(tmp_path):
    plant = plant_of(tmp_path, uncertain=OVEN["uncertain"] | {"b": {"sd": 2}})
    frame = oven(offset=1.5)
    steps = Clock(1, 2).update(frame[["T", "u"]].to_numpy(), frame.time.to_numpy())
    assert fit_observer(plant, steps).plant.constants["b"] == pytest.approx(1.5, abs=0.1)


def test_a_declared_delay_is_fitted_and_an_undeclared_one_is_reported(tmp_path):
    declared = {"constants": OVEN["constants"] | {"lag": 0}, "uncertain": OVEN["uncertain"] | {"lag": {"sd": 3}}}
    result = fitted(tmp_path, oven(delay=3), delays={"u": "lag"}, **declared)
    assert (result.plant.constants["tau"], result.plant.constants["lag"]) == pytest.approx((5, 3), rel=0.01)
    assert "a delay or a lag" not in " ".join(remarks(result))
    assert "T does not follow u" in " ".join(remarks(fitted(tmp_path, oven(delay=3), wanted="fitted")))


def test_sparse_samples_and_spikes_leave_exact_equations_alone(tmp_path):
    frame = oven(900)
    frame.loc[frame.time % 15 > 0, "T"] = np.nan
    frame.loc[450, "T"] = 60
    result = fitted(tmp_path, frame, constants={"b": 0, "K": 10, "tau": 5})
    assert result.chosen == "given"
    assert result.metrics()["constant/tau/fitted"] == pytest.approx(5, rel=0.03)
    assert result.metrics()["noise_T"] == pytest.approx(0.05, rel=0.3)


def test_an_on_off_input_pins_a_gain_as_least_squares_does_and_stays_on_or_off(tmp_path):
    frame = oven(on_off=True)
    result = faultsmith.calibrate(write(tmp_path), frame, tmp_path / "out")
    lagged = frame.u.shift(fill_value=0).ewm(alpha=1 - np.exp(-0.2), adjust=False).mean()
    assert result.constants.relative_sd["K"] == pytest.approx(0.05 / np.sqrt((lagged**2).sum()) / 10, rel=0.5)
    assert set(faultsmith.simulate(3, overrides=[f"process={result.folder}"]).u) == {0, 1}


def test_a_sensor_may_be_a_function_of_hidden_states_which_keep_to_their_range(tmp_path):
    # Only the product of K and the gauge's gain shows, so the declared range alone says how large T is.
    frame, code = (
        oven().rename(columns={"T": "gauge"}),
        LAG + "def outputs(v):\n    return {'gauge': 20 + v.g * (v.T - 20)}",
    )
    states = {"T": {"range": [23, 27], "measured": False}}
    changes = {"constants": {"b": 0, "K": 1, "tau": 4, "g": 10}, "uncertain": {"K": 0.9, "tau": 0.3, "g": 0.9}}
    result = fitted(
        tmp_path, frame, code, wanted="fitted", states=states, outputs={"gauge": {"range": [20, 30]}}, **changes
    )
    found = result.plant.constants
    assert (found["K"] * found["g"], found["tau"]) == pytest.approx((10, 5), rel=0.02)
    assert 23 < np.median(result.flexible.evidence.states[:, 0]) < 27


def test_feedback_and_an_undeclared_drift_leave_honest_intervals(tmp_path):
    plant, errors = plant_of(tmp_path), []
    for seed in range(8):
        result = calibrate(plant, read_history(plant, oven(800, drift=1, controlled=True, seed=seed), {})[0], "fitted")
        found = result.metrics()
        errors += [
            np.log(found[f"constant/{name}/fitted"] / true) / found[f"constant/{name}/relative_sd"]
            for name, true in (("K", 10), ("tau", 5))
        ]
        assert result.fed_back == ["u"]
    assert 0.5 < np.sqrt(np.mean(np.square(errors))) < 1.5
    assert "The rate of T drifts" in " ".join(remarks(result))


def test_equations_that_lose_to_the_mean_are_refused_unless_forced(tmp_path):
    frame, code = oven(), "def equations(v):\n    return {'T': 20 - v.T}"
    changes = {"uncertain": {}, "conserved": [{"T": 1}]}  # nothing can be fitted
    with pytest.raises(NumericalError, match=r"No model is fit.*given equations.*lose to the mean.*T is off by"):
        fitted(tmp_path, frame, code, **changes)
    assert remarks(fitted(tmp_path, frame, code, wanted="given", **changes))[0].startswith("Forced into use")


def test_many_tags_without_equations_get_a_sparse_and_stable_model(tmp_path):
    rng, values = np.random.default_rng(0), np.zeros((400, 14))
    for row in range(1, len(values)):
        values[row] = 0.6 * values[row - 1] + 0.3 * np.roll(values[row - 1], 1) + rng.normal(size=14)
    names = [f"x{at}" for at in range(14)]
    changes = {"states": {name: {"range": [-3, 3]} for name in names}, "inputs": {}, "uncertain": {}}
    result = fitted(tmp_path, pd.DataFrame(values, columns=names), "", wanted="fitted", **changes)
    assert not result.reasons.get("fitted")
    assert np.count_nonzero(result.plant.spec["correction"]["weights"]) < 14 * 5


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """Its equations lack the oven's offset, and have no constant for it."""
    folder = tmp_path_factory.mktemp("calibrated")
    process = write(folder, faults={"weak": {"actuator": "u", "kind": "weak", "size": [0.1, 0.3]}})
    result = faultsmith.calibrate(process, oven(offset=1.5), folder / "out")
    (folder / "oven.py").unlink()
    return result


def test_the_report_has_the_intervals_the_correction_and_the_reasons(calibrated):
    table, page = calibrated.constants, calibrated.report.read_text()
    assert calibrated.metrics["chosen_hybrid"] == 1
    assert table.low["K"] < 10 < table.high["K"]
    assert "dT/dt += 0.3" in page or "dT/dt += 0.29" in page
    assert "Not used: the fitted equations" in page
    assert page.count("data:image/png") == 2


def test_a_replay_follows_another_record_from_its_first_rows_alone(calibrated):
    frame = oven(2000, offset=1.5, seed=1)
    blind = faultsmith.replay(calibrated, frame.assign(T=frame["T"].where(frame.time < 5)))
    seen = faultsmith.replay(calibrated, frame)
    assert blind["T"].tolist() == seen["T"].tolist()
    assert (seen.time.tolist(), blind.T_error.count()) == (frame.time.tolist(), 5)
    assert seen.T_error.std() < 0.055
    assert frame["T"].between(seen.T_low, seen.T_high).mean() == pytest.approx(0.9, abs=0.05)


def test_a_replay_says_what_a_fault_would_have_done(calibrated):
    frame = oven(200, offset=1.5).assign(u=0.5)
    weak = faultsmith.replay(calibrated, frame, fault="weak", size=0.2, onset=100)
    assert weak.T_effect.to_numpy() == pytest.approx(-(1 - np.exp(-(weak.time - 100).clip(lower=0) / 5)), abs=0.02)
    assert weak.fault.value_counts().to_dict() == {"healthy": 100, "weak": 100}
    assert faultsmith.replay(calibrated, frame, {"f": 0.5})["T"].iloc[-1] == pytest.approx(33, abs=0.1)
    with pytest.raises(InputError, match="unknown fault 'leak'"):
        faultsmith.replay(calibrated, frame, fault="leak")


def test_a_replay_keeps_a_files_own_clock_and_runs(calibrated, tmp_path):
    frame = oven(60, offset=1.5).assign(run=np.repeat(["a", "b"], 30))
    frame = frame.assign(time=pd.Timestamp("2024-03-01") + pd.to_timedelta(frame.time, "min"))
    frame = frame[(frame.index % 5 != 2) & (frame.index % 5 != 3)]  # the input holds meanwhile
    frame.to_csv(tmp_path / "log.csv", index=False)
    done = command("replay", f"checkpoint={calibrated.folder}", "file=log.csv", "out=replayed.csv", cwd=tmp_path)
    assert "T: RMSE 0.0" in done.stderr + done.stdout
    replayed = pd.read_csv(tmp_path / "replayed.csv", parse_dates=["time"])
    assert (replayed.run.tolist(), replayed.time.tolist()) == (frame.run.tolist(), frame.time.tolist())


def test_a_declared_controller_closes_the_loop_of_a_replay(tmp_path):
    frame = faultsmith.simulate(rows=400, overrides=["process=jacketed"])
    options = ["process.constants.UA=800", "data.calibration=fitted"]
    result = faultsmith.calibrate("jacketed", frame, tmp_path, overrides=options)
    assert result.constants.fitted["UA"] == pytest.approx(700, rel=0.01)
    effects = faultsmith.replay(result, frame, fault="fouling", size=0.2, onset=50).iloc[200:].mean(numeric_only=True)
    assert abs(effects.T_effect) < 0.1
    assert effects.valve_effect > 1


def test_a_calibrated_process_serves_other_commands_and_runs_no_code(calibrated, tmp_path):
    for process in (calibrated.folder, calibrated.folder / "process.yaml"):
        run = faultsmith.simulate(rows=300, overrides=[f"process={process}", "noise=false"])
        assert run["T"].mean() == pytest.approx(21.5 + 10 * run.u.mean(), abs=0.1)
    folder = shutil.copytree(calibrated.folder, tmp_path / "strange")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "process.yaml").write_text((folder / "process.yaml").read_text().replace("equations.json", "own.py"))
    with pytest.raises(InputError, match="not written by calibrate"):
        faultsmith.replay(folder, oven())
    assert not (tmp_path / "ran").exists()


def test_an_edit_that_would_misplace_the_correction_is_refused(calibrated):
    with pytest.raises(InputError, match=r"fitted with other process\.uncertain"):
        faultsmith.simulate(1, overrides=[f"process={calibrated.folder}", "~process.uncertain.K"])
