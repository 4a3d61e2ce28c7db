import os

import numpy as np
import pandas as pd
import pytest
import torch
from reference import CHANNELS, reactor_hazard, reactor_record

import faultsmith
from faultsmith import InputError, config
from faultsmith.commands import generate
from faultsmith.records.writing import write_table

RARE = {"f": 0.55, "f_Ea": 1.55}
STATES = ["CO", "H2O", "CO2", "H2", "T"]


@pytest.fixture
def shift(tmp_path):
    frame = faultsmith.simulate(2, {"f": 0.9, "f_Ea": 1.45}).assign(run=lambda frame: frame.run.map({0: "a", 1: "b"}))
    frame.to_csv(tmp_path / "shift.csv", index=False)
    return frame, tmp_path / "shift.csv"


def test_a_seed_fixes_the_runs(generator):
    first, again, other = (faultsmith.generate(generator.checkpoint, 3, RARE, seed=seed) for seed in (1, 1, 2))
    assert list(first.columns[:11]) == ["run", "time", *STATES, "Tc", "q", "f", "f_Ea"]
    pd.testing.assert_frame_equal(first, again)
    assert not np.allclose(first["T"], other["T"])


def test_an_order_by_severity_is_met_exactly(generator):
    frame = faultsmith.generate(generator.checkpoint, 37, severity="extreme")
    assert frame.groupby("run").size().to_dict() == dict.fromkeys(range(37), 100)
    assert frame.hazard.between(0.35, 0.6).all()


def test_an_order_that_cannot_be_met_says_why_and_keeps_the_old_file(generator, tmp_path):
    (out := tmp_path / "runs.csv").write_text("precious")
    order = ["severity=normal", "runs=5", "conditions.f_Ea=1.8", "sampler.steps=1", f"out={out}"]
    with pytest.raises(InputError, match=r"only 0 of 5 normal runs .* disaster"):
        generate.run(config.load("generate", [f"checkpoint={generator.checkpoint}", *order]), tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("runs.csv", "precious")]


def test_a_recorded_shift_is_reproduced_at_its_own_conditions_and_changes_at_others(generator, shift):
    frame, path = shift
    same, fouled = (
        faultsmith.generate(generator.checkpoint, conditions=conditions, inputs=path, opening=path)
        for conditions in ({"f": 0.9, "f_Ea": 1.45}, RARE)
    )
    assert same.source.tolist() == frame.run.tolist()
    assert same[STATES].to_numpy() == pytest.approx(frame[STATES].to_numpy(), abs=0.01)
    assert fouled[["Tc", "q"]].to_numpy() == pytest.approx(frame[["Tc", "q"]].to_numpy())
    assert (fouled["T"] - frame["T"]).abs().mean() > 5


def test_a_long_record_is_followed_as_one_unbroken_run(generator, tmp_path):
    inputs = np.random.default_rng(0).uniform([400, 80], [480, 140], (25, 2)).repeat(10, axis=0)
    long = pd.DataFrame(reactor_record([1.75, 3.25, 0.2, 0.2, 525], inputs, 1, 1), columns=CHANNELS)
    pd.concat([long.assign(run="long"), long[120:].assign(run="late")]).to_csv(path := tmp_path / "a.csv", index=False)
    order = {"conditions": {"f": 0.5, "f_Ea": 1.55}, "inputs": path, "opening": path}
    made = faultsmith.generate(generator.checkpoint, **order, overrides=[f"plot={tmp_path / 'runs.png'}"])
    for (_, run), first in zip(made.groupby("run"), (0, 120), strict=True):
        true = reactor_record(long[STATES].to_numpy()[first], inputs[first:], 0.5, 1.55)
        assert run.time.to_numpy() == pytest.approx(0.1 * np.arange(250 - first))
        assert run[CHANNELS].to_numpy() == pytest.approx(true, rel=1e-3, abs=2e-3)
        assert run.hazard.to_numpy() == pytest.approx(reactor_hazard(true, start_up=not first), abs=1e-3)
        assert (run.start_up == (not first)).all()


def test_an_opening_from_the_middle_of_a_record_gets_no_exemption(generator):
    opening = pd.DataFrame([[1.4, 2.9, 0.1, 0.1, 560, 500, 150]], columns=CHANNELS)
    made = faultsmith.generate(generator.checkpoint, 2, {"f": 1, "f_Ea": 1}, opening=opening)
    for _, run in made.groupby("run"):
        assert run["T"].argmax() < 10
        assert run.overheating.to_numpy() == pytest.approx(0.25 * (run["T"].max() - 650) / 100)


@pytest.mark.parametrize("physics", ["true", "false"])
def test_opening_rows_are_kept_and_the_rest_differs_from_run_to_run(generator, shift, physics):
    frame, path = shift
    made = faultsmith.generate(
        generator.checkpoint, 4, opening=path, opening_rows=25, overrides=[f"sampler.physics={physics}"]
    )
    values = made[[*STATES, "Tc", "q"]].to_numpy().reshape(4, 100, 7)
    assert values[2, :25] == pytest.approx(frame[[*STATES, "Tc", "q"]].to_numpy()[:25])
    assert not np.allclose(values[0, 30:], values[2, 30:])


def test_conditions_are_refused_outside_their_range_and_marked_beyond_the_training(generator):
    with pytest.raises(InputError, match=r"conditions\.f=0\.1 is outside its range, 0\.3 to 1"):
        faultsmith.generate(generator.checkpoint, 1, {"f": 0.1})
    frame = faultsmith.generate(generator.checkpoint, 40, {"f": [0.3, 0.6], "f_Ea": 1.55})
    assert frame[frame.f < 0.47].extrapolated.all()
    assert not frame[frame.f > 0.48].extrapolated.any()


def test_sensor_noise_changes_the_states_but_not_the_labels(generator):
    clean, noisy = (
        faultsmith.generate(generator.checkpoint, 20, overrides=[f"noise={on}"]) for on in ("false", "true")
    )
    assert (noisy["T"] - clean["T"]).std() == pytest.approx(1, abs=0.1)
    pd.testing.assert_frame_equal(noisy[["hazard", "q"]], clean[["hazard", "q"]])


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_each_format_holds_the_whole_table(tmp_path, suffix):
    frames = [
        pd.DataFrame({"run": ["a"], "x": [0.1], "ok": [True]}),
        pd.DataFrame({"run": ["longer"], "x": [2.0], "ok": [False]}),
    ]
    write_table(path := tmp_path / f"table.{suffix}", frames)
    read = {"csv": pd.read_csv, "parquet": pd.read_parquet, "npz": lambda path: pd.DataFrame(dict(np.load(path)))}
    assert read[suffix](path).to_dict("list") == pd.concat(frames).to_dict("list")
    assert list(tmp_path.iterdir()) == [path]


def test_a_name_that_looks_like_a_formula_stays_text_in_csv(tmp_path):
    write_table(tmp_path / "table.csv", [pd.DataFrame({"run": ["=1+1", "-3", "@x", "a,b"]})])
    assert pd.read_csv(tmp_path / "table.csv").run.tolist() == ["'=1+1", "-3", "'@x", "a,b"]


def test_the_output_cannot_replace_an_input(generator, shift, tmp_path):
    _, path = shift
    settings = config.load("generate", [f"checkpoint={generator.checkpoint}", f"inputs={path}", f"out={path}"])
    with pytest.raises(InputError, match="would overwrite"):
        generate.run(settings, tmp_path)


def test_a_missing_cut_off_foreign_or_wrong_checkpoint_is_explained(generator, shift, tmp_path):
    (tmp_path / "cut").write_bytes(generator.checkpoint.read_bytes()[:20_000])
    torch.save({"state_dict": {}}, tmp_path / "foreign")
    torch.save({"faultsmith": {"format": 99}}, tmp_path / "future")
    for name, cause in {"none": "not exist", "cut": "cut off", "foreign": "not a faultsmith", "future": "99"}.items():
        with pytest.raises(InputError, match=cause):
            faultsmith.generate(tmp_path / name)
    with pytest.raises(InputError, match="holds a pgcddpm model, which is no diagnoser"):
        faultsmith.diagnose(generator.checkpoint, shift[1])


def test_a_checkpoint_cannot_run_code(generator, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    torch.save({"faultsmith": Trap()}, tmp_path / "pickled")
    with pytest.raises(InputError, match="cannot read"):
        faultsmith.generate(tmp_path / "pickled")
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    content = torch.load(generator.checkpoint, weights_only=True)
    content["faultsmith"]["process"]["file"] = str(tmp_path / "trap.py")
    torch.save(content, tmp_path / "pointing")
    faultsmith.generate(tmp_path / "pointing", 1)
    assert not (tmp_path / "sprung").exists()
