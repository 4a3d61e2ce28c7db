"""A user's process and table, from two files to a report. The plant is solved by SciPy."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.integrate import odeint

import faultsmith
from faultsmith import InputError, config
from faultsmith.calibration.recordings import read_splits
from faultsmith.calibration.source import Source
from faultsmith.plants.loading import load_process

EQUATIONS = """
def equations(v):
    return {"jacket": v.power - v.k * (v.jacket - v.T), "T": v.k * (v.jacket - v.T) - v.f * v.loss * (v.T - 300)}

def hazard(run):
    return {"heat": ((run.T[:, 5:].amax(1) - 320) / 30).clamp(min=0)}
"""
SETTINGS = """
dt: 0.25
time_unit: min
rows: 30
hold: 5
states:
  T: {unit: K, range: [305, 325], limits: [250, 600]}
  jacket: {unit: K, range: [305, 340], measured: false}
  gauge: {range: [2, 12]}
inputs:
  power: {range: [0, 30]}
conditions: {f: [0.3, 1.0]}
healthy: {f: 1.0}
constants: {k: 2.0, loss: 1.3}
uncertain: {loss: 0.3}
table:
  columns: {T: {tag: TI-1, unit: degC}}
"""
OWN = ["data=table", "logger=csv"]


def plant(state, _, power, fouling, sag):
    kelvin, jacket, gauge = state
    exchange = 2 * (jacket - kelvin)
    return [exchange - fouling * (kelvin - 300), power - sag * power**2 - exchange, 2 * ((kelvin - 300) / 2 - gauge)]


def write_plant(folder, sag):
    """Write one long healthy record. With `sag`, the heater falls short in a way that the equations lack."""
    rng, states = np.random.default_rng(0), [[315, 322, 7]]
    for power in (powers := rng.uniform(0, 30, 120)):
        states.extend(odeint(plant, states[-1], np.arange(6) / 4, (power, 1, sag))[1:])
    kelvin, _, gauge = np.array(states[:-1]).T + 0.05 * rng.normal(size=(3, 600))
    columns = {"time": np.arange(600) / 4, "TI-1": kelvin - 273.15, "gauge": gauge, "power": powers.repeat(5)}
    pd.DataFrame(columns).to_csv(folder / "plant.csv", index=False, sep=";", decimal=",")
    (folder / "oven.py").write_text(EQUATIONS)
    (folder / "oven.yaml").write_text(SETTINGS)
    return [f"process={folder / 'oven.yaml'}", f"data.path={folder / 'plant.csv'}", *OWN]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oven")
    overrides = [*write_plant(folder, sag=0.01), "experiment=smoke", "data.calibration_runs=20"]
    outcome = faultsmith.study(folder / "study", overrides=overrides)
    (folder / "oven.py").unlink()  # a checkpoint must be enough
    return outcome


def test_a_mismatch_is_corrected_and_the_noise_found(study):
    found = {key.removeprefix("calibration/"): value for key, value in study.metrics.items()}
    assert found["chosen_hybrid"] == 1
    assert found["test/hybrid/rmse_T"] < found["test/given/rmse_T"] / 5
    assert (found["noise_T"], found["noise_gauge"]) == pytest.approx((0.05, 0.05), rel=0.25)
    assert found["spread_extrapolation"] > found["spread_data"]
    assert "stand in for the truth" in study.report.read_text()


def test_a_fault_that_the_record_lacks_follows_the_true_plant(study):
    frame = faultsmith.generate(study.folder / "pgcddpm", 8, {"f": 0.6})
    for _, run in frame.groupby("run"):
        states = [run[["T", "jacket", "gauge"]].to_numpy()[0]]
        for power in run.power[:-1]:
            states.append(odeint(plant, states[-1], [0, 0.25], (power, 0.6, 0.01))[1])
        assert run[["T", "gauge"]].to_numpy() == pytest.approx(np.array(states)[:, [0, 2]], abs=0.8)


def test_the_diagnoser_reads_the_plants_file_and_our_own_alike(study, tmp_path):
    verdicts = faultsmith.diagnose(study.folder / "gru", study.folder.parent / "plant.csv")
    assert verdicts.time.tolist() == [7.5 * window + 7.25 for window in range(20)]
    faultsmith.generate(study.folder / "pgcddpm", 3).to_csv(tmp_path / "made.csv", index=False)
    assert faultsmith.diagnose(study.folder / "gru", tmp_path / "made.csv").run.tolist() == ["0", "1", "2"]


def test_the_plants_units_are_kept_beside_other_options_and_a_mistyped_channel_is_refused(study):
    arguments = study.folder / "gru", study.folder.parent / "plant.csv"
    pd.testing.assert_frame_equal(
        faultsmith.diagnose(*arguments), faultsmith.diagnose(*arguments, overrides=["table.missing=[-9999]"])
    )
    with pytest.raises(InputError, match=r"table\.columns\.Power is not one of"):
        faultsmith.diagnose(*arguments, overrides=["table.columns.Power.unit=W"])


def test_a_process_with_no_equations_inputs_or_conditions_is_learned_from_data(tmp_path):
    (tmp_path / "küche (1).py").write_text("def hazard(run):\n    return {'heat': run.T.mean(1) / 100}")
    (tmp_path / "küche (1).yaml").write_text("{dt: 1, time_unit: min, rows: 12, states: {T: {range: [40, 90]}}}")
    cooling = 20 + np.linspace(20, 70, 12)[:, None] * np.exp(-0.1 * np.arange(12))
    pd.DataFrame({"run": np.arange(12).repeat(12), "T": cooling.ravel()}).to_csv(tmp_path / "März.csv", index=False)
    files = [f"process={tmp_path / 'küche (1).yaml'}", f"data.path={tmp_path / 'März.csv'}"]
    outcome = faultsmith.train("pgcddpm", tmp_path / "run", overrides=[*OWN, *files, "experiment=smoke"])
    made = faultsmith.generate(outcome.checkpoint, 1)["T"].to_numpy()
    assert made == pytest.approx(20 + (made[0] - 20) * np.exp(-0.1 * np.arange(12)), abs=0.3)


def test_a_checkpoint_remembers_that_its_data_were_private(study):
    assert torch.load(study.folder / "gru/checkpoints/last.ckpt")["faultsmith"]["private"]


def test_a_wrong_constant_is_recovered_without_a_correction(tmp_path):
    metrics = Source.of(config.load("train", write_plant(tmp_path, sag=0)), tmp_path).calibration.metrics
    assert metrics["chosen_fitted"] == 1
    assert metrics["constant/loss/fitted"] == pytest.approx(1, abs=0.01)


def test_exact_equations_are_left_alone(tmp_path):
    faultsmith.simulate(10, {"f_Ea": [1.3, 1.5]}, overrides=["process.rows=20"]).to_csv(tmp_path / "a.csv", index=False)
    settings = config.load(
        "train", [*OWN, "data.calibration_steps=3", f"data.path={tmp_path / 'a.csv'}", "process.rows=20"]
    )
    process = Source.of(settings, tmp_path).process
    assert (process.correction, process.spec["constants"]) == (None, settings.process["constants"])


def test_a_long_record_is_split_in_time_without_overlap(tmp_path):
    settings = config.load("train", write_plant(tmp_path, sag=0))
    splits, fitted = read_splits(load_process(settings.process), settings)
    powers = pd.read_csv(tmp_path / "plant.csv", sep=";", decimal=",").power.to_numpy()
    assert sorted(splits["train"].values[:, 0, 3]) == pytest.approx(sorted(powers[:480:30]))
    assert splits["test"].values[..., 3].flatten().numpy() == pytest.approx(powers[540:])
    assert (splits["train"].conditions == 1).all()
    assert fitted.drivers[:, 0] == pytest.approx(powers[:540])


def test_a_users_process_solves_as_scipy_does():
    run = faultsmith.simulate(1, {"f": 0.4}, overrides=["process=daisy"])

    def tank(state, _, coolant):
        kelvin, concentration = state
        rate = 7.2e10 * np.exp(-1e4 / kelvin) * concentration
        return [
            (350 - kelvin) * (1 + coolant / 100 * (1 - np.exp(-280 / coolant))) + 200 * rate,
            1 - concentration - rate,
        ]

    states = [run[["T", "Ca"]].to_numpy()[0]]
    for coolant in run.qc[:-1]:
        states.append(odeint(tank, states[-1], [0, 0.1], (coolant,))[1])
    assert run[["T", "Ca"]].to_numpy() == pytest.approx(np.array(states), rel=1e-3)


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("daisy.py", "v.k0", "v.k1", r"line \d+: k1 is not one of"),
        ("daisy.py", "import numpy", "import math", "torch.exp for math.exp"),
        ("daisy.py", '"Ca":', '"Cb":', "returns 'Cb'"),
        ("daisy.py", "settled.amax(1)", "settled", "one number a run"),
        ("daisy.py", "np.exp(-v.E", "np.cbrt(-v.E", "uses cbrt"),
        ("daisy.py", "(settled.amax(1) - 444)", "(settled.amax(1) - 600).sqrt()", "overheating is not finite"),
        ("daisy.py", "v.qc / v.V", "v.qc.mean() / v.V", "cannot use mean"),
        ("daisy.py", "def equations", "def equation", r"must define equations\(v\)"),
        ("daisy.yaml", "  rare:", "  Rare:", "regions: unknown key 'Rare'"),
        ("daisy.yaml", "[{f: [0.25, 0.5]}]", "{f: [0.25, 0.5]}", "rare must be a list"),
        ("daisy.yaml", "  Ca: {", "  NO: {", "put quotes around it"),
        ("daisy.yaml", "dt: 0.1", "", "must give dt"),
        ("daisy.yaml", "uncertain: {k0", "uncertain: {k9", "names 'k9'"),
        ("daisy.yaml", "sensors:", "sensor:", "unknown key 'sensor'"),
    ],
)
def test_a_mistake_in_a_process_is_named(tmp_path, file, old, new, cause):
    shutil.copytree(config.CONF / "examples", tmp_path, dirs_exist_ok=True)
    (tmp_path / file).write_text((tmp_path / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        faultsmith.simulate(1, overrides=[f"process={tmp_path / 'daisy.yaml'}"])
