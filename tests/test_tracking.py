"""What goes to W&B, and when. Its client is a mock here, or offline."""

import shutil
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import torch
from conftest import BRIEF, STORED

import faultsmith
from faultsmith import config
from faultsmith.training import boards, privacy
from faultsmith.training.saving import Saver


@pytest.fixture
def wandb(monkeypatch):
    """A user who is logged in."""
    client = mock.Mock(Error=LookupError, **{"login.return_value": True, "init.return_value.dir": "files"})
    monkeypatch.setitem(sys.modules, "wandb", client)
    monkeypatch.delenv("WANDB_MODE")
    return client


def is_private(*overrides, sources=(), models=()):
    return privacy.provenance(config.load("train", overrides), sources, models)["private"]


@pytest.mark.parametrize("name", ["process/wgs", "process/absorber", "process/flowsheet", "flowsheets/*"])
def test_the_digests_of_the_built_in_plants_are_up_to_date(name):
    new = {privacy.digest(file) for file in config.CONF.glob(f"{name}.yaml")} - set(privacy.BUILT_IN.split())
    assert not new, "if the change is meant to be shipped, put its digest in privacy.BUILT_IN"


@pytest.mark.parametrize(
    "overrides",
    ["seed=1", "experiment=aged", "experiment=smoke model=gru", "model=node", "model=mlp", "model=mlp process=P03"],
)
def test_built_in_plants_are_not_private(overrides):
    assert not is_private(*overrides.split())


@pytest.mark.parametrize(
    "overrides",
    [
        "process.constants.V=123",
        "process=daisy",
        "data=table data.path=plant.csv",
        "model=node data.path=runs.csv",
        "model=node process.constants.height=2",
        "model=mlp process.flowsheets=[P01,mine.yaml]",
        "table.columns.T=TI101",
        "+data.path=labels.csv",
    ],
)
def test_anything_of_the_users_own_is_private(overrides):
    assert is_private(*overrides.split())


def test_the_users_files_are_private_even_inside_conf(tmp_path, monkeypatch):
    assert is_private(sources=[Path(__file__)])
    conf = shutil.copytree(config.CONF, tmp_path / "conf")
    for module in (config, privacy):
        monkeypatch.setattr(module, "CONF", conf)
    assert not is_private()
    file = conf / "process/wgs.yaml"
    file.write_text(file.read_text() + "secret: 42\n")
    assert is_private()


def test_a_model_is_private_if_one_that_it_builds_on_may_be(tmp_path, generator):
    content = torch.load(generator.checkpoint)
    content["faultsmith"]["private"] = True
    torch.save(content, tmp_path / "own.ckpt")
    models = (generator.folder, tmp_path / "own.ckpt", STORED / "pgcddpm.ckpt")
    assert [is_private("model=gru", f"generator={path}", models=[path]) for path in models] == [False, True, True]


def test_a_training_on_own_constants_stays_offline_and_so_does_one_that_resumes_it(tmp_path, wandb):
    brief = [*BRIEF, "logger=wandb", "model.steps=2"]
    faultsmith.train("absorber_rnn", tmp_path / "a", overrides=brief)
    own = faultsmith.train("absorber_rnn", tmp_path / "b", overrides=[*brief, "process.synthetic.constants.kl=0.05"])
    faultsmith.train("absorber_rnn", own.folder, overrides=[*brief, f"checkpoint={own.folder}"])
    (own.folder / "metrics.json").unlink()  # so that it resumes once more, without being told from what
    faultsmith.train("absorber_rnn", own.folder, overrides=brief)
    assert [call.kwargs["mode"] for call in wandb.init.call_args_list] == ["online", *["offline"] * 3]


@pytest.mark.parametrize(
    ("logged_in", "private", "mode", "expected"),
    [
        (True, False, "auto", "online"),
        (False, False, "auto", "offline"),
        (True, True, "auto", "offline"),
        (True, True, "online", "online"),
        (True, False, "offline", "offline"),
    ],
)
def test_wandb_is_online_only_with_a_login_and_never_unasked_for_own_data(
    tmp_path, wandb, logged_in, private, mode, expected
):
    wandb.login.return_value = logged_in
    with (
        pytest.raises(ValueError, match="boom"),
        boards.open_board(config.load("train", [f"logger.mode={mode}"]), tmp_path, private),
    ):
        raise ValueError("boom")
    assert [call.kwargs["mode"] for call in wandb.init.call_args_list] == [expected]
    assert all(call.kwargs["prompt"] is False for call in wandb.login.call_args_list)
    wandb.init.return_value.finish.assert_called_once_with(1)


def stop_and_resume(folder, *overrides):
    def stop(_, trainer, *__):
        if trainer.global_step == 4:
            raise OSError("power cut")

    overrides = [*BRIEF, "model.steps=6", "trainer.log_every_n_steps=1", *overrides]
    with mock.patch.object(Saver, "on_train_batch_end", stop), pytest.raises(OSError, match="power cut"):
        faultsmith.train("absorber_rnn", folder, overrides=overrides)
    return faultsmith.train("absorber_rnn", folder, overrides=overrides)


def test_a_resumed_training_continues_its_wandb_run_and_another_job_starts_its_own(tmp_path, wandb):
    stop_and_resume(tmp_path, "logger=wandb")
    faultsmith.train("absorber_rnn", tmp_path, overrides=[*BRIEF, "model.steps=2", "logger=wandb"])
    first, resumed, other = (call.kwargs for call in wandb.init.call_args_list)
    assert (first["id"] == resumed["id"] != other["id"], resumed["resume"]) == (True, "allow")


def test_tensorboard_shows_each_step_of_a_resumed_training_once(tmp_path):
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    outcome = stop_and_resume(tmp_path, "logger=tensorboard")
    (folder,) = (tmp_path / "tensorboard").iterdir()
    events = reader.EventAccumulator(str(folder)).Reload()
    logged = pd.read_csv(tmp_path / "metrics.csv")["train/loss"].tolist()
    assert [each.value for each in events.Scalars("train/loss")] == pytest.approx(logged)
    assert events.Scalars("final/mse")[0].value == pytest.approx(outcome.metrics["mse"])
    assert events.Tags()["images"] == ["parity"]
