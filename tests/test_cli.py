import itertools

import numpy as np
import pandas as pd
import pytest
from conftest import command

import faultsmith
from faultsmith import InputError, cli, config


def options(group):
    return [path.stem for path in (config.CONF / group).glob("*.yaml")]


@pytest.mark.parametrize(("name", "experiment"), list(itertools.product(cli.COMMANDS, options("experiment"))))
def test_every_command_composes_with_every_experiment_that_is_not_a_study(name, experiment):
    required = ["checkpoint=x"] * (name in ("generate", "diagnose", "predict", "optimize", "replay", "monitor"))
    required += ["file=y"] * (name in ("diagnose", "monitor", "replay"))
    required += ["data.path=z"] * (name == "calibrate" and experiment != "aged")
    if name != "study" and experiment in options("plan"):
        with pytest.raises(InputError, match="are for faultsmith study"):
            config.load(name, [f"experiment={experiment}", *required])
    else:
        assert config.load(name, [f"experiment={experiment}", *required]).seed == 0


@pytest.mark.parametrize(
    ("group", "option"),
    [
        *((group, option) for group in ("model", "logger", "process") for option in options(group)),
        *(("process", option) for option in options("examples")),
        ("data", "aged"),
    ],
)
def test_every_option_composes(group, option):
    assert config.load("train", [f"{group}={option}"]).plain()[group]["name"] == option


def test_the_paper_experiment_holds_the_papers_tables():
    settings = config.load("study", ["experiment=paper"])
    for model in (settings.cddpm, settings.pgcddpm):
        assert (model.widths, model.batch_size, model.learning_rate) == ([64, 128, 256], 5, 1e-4)
        assert model.schedule.plain() == {"name": "linear", "beta_start": 1e-4, "beta_end": 1e-2, "steps": 1000}
    assert settings.pgcddpm.collocation_weight == 0
    assert (settings.gru.layers, settings.gru.width, settings.gru.batch_size) == (8, 64, 50)


def test_the_api_takes_numpy_values_and_joins_its_conditions_with_the_overrides():
    frame = faultsmith.simulate(np.int64(2), {"f": np.array([0.5, 0.5])}, overrides=["conditions.f_Ea=1.7"])
    assert (len(frame), set(frame.f), set(frame.f_Ea)) == (200, {0.5}, {1.7})


def test_simulate_writes_what_the_api_returns(tmp_path):
    result = command("simulate", "runs=3", "conditions.f=[0.5,0.6]", "seed=4", "out=a.csv", "plot=a.png", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    written, returned = pd.read_csv(tmp_path / "a.csv"), faultsmith.simulate(3, {"f": (0.5, 0.6)}, seed=4)
    pd.testing.assert_frame_equal(written, returned.astype({"severity": str}), check_dtype=False)
    assert written.f.between(0.5, 0.6).all()
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "model.physics_wieght=1"], "unknown setting 'model.physics_wieght'"),
        (["train", "model=lstm"], "model/lstm"),
        (["train", "model.physics_weight=-1"], "model.physics_weight must be a number, 0 or more"),
        (["generate"], "give checkpoint=..."),
        (["simulate", "runs=0"], "runs must be a whole number above 0"),
        (["simulate", "-m", "seed=1,2", "out=a.csv"], "overwrite"),
        (["simulat"], "unknown command"),
    ],
)
def test_bad_settings_end_in_one_line(tmp_path, arguments, cause):
    result = command(*arguments, cwd=tmp_path)
    assert result.returncode == 1
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("process.inputs.q.range=[-5,100]", "the range of q, -5 to 100 L/min"),
        ("process.constants.V=0", "V must be positive"),
        ("conditions.f_Ea=[1.6,1.5]", "conditions.f_Ea must be a number or a range"),
        ("conditions.g=1", "unknown condition 'g'"),
        ("region=moon", "unknown region 'moon'"),
    ],
)
def test_impossible_physics_is_refused_by_name(override, cause):
    with pytest.raises(InputError, match=cause):
        faultsmith.simulate(1, overrides=[override])
