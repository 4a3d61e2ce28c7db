import json
import textwrap
from unittest import mock

import pandas as pd
import pytest
import torch
from conftest import SMOKE, command

import faultsmith
from faultsmith import FaultsmithError, InputError, NumericalError, config
from faultsmith.calibration.source import Source
from faultsmith.training.fit import Keeper


def weights(outcome):
    return torch.load(outcome.checkpoint, weights_only=True)["state_dict"]


def assert_same_weights(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)


def test_weight_zero_trains_exactly_as_the_baseline(tmp_path, generator):
    baseline = faultsmith.train("cddpm", tmp_path / "a", overrides=SMOKE)
    assert_same_weights(
        baseline, faultsmith.train("pgcddpm", tmp_path / "b", overrides=[*SMOKE, "model.physics_weight=0"])
    )
    with pytest.raises(AssertionError):
        assert_same_weights(baseline, generator)


def test_an_interrupted_training_carries_on_to_the_same_weights_and_log(tmp_path, generator):
    def interrupt(_, trainer, *__):
        if trainer.global_step == 7:
            raise OSError("power cut")

    overrides = [*SMOKE, "trainer.val_check_interval=5"]
    with mock.patch.object(Keeper, "on_train_batch_end", interrupt), pytest.raises(OSError, match="power cut"):
        faultsmith.train("pgcddpm", tmp_path, overrides=overrides)
    assert torch.load(tmp_path / "checkpoints/last.ckpt")["global_step"] == 5
    resumed = faultsmith.train("pgcddpm", tmp_path, overrides=overrides)
    assert_same_weights(resumed, generator)
    logs = [pd.read_csv(outcome.folder / "metrics.csv")[["step", "train/loss"]] for outcome in (resumed, generator)]
    pd.testing.assert_frame_equal(*logs)


def test_other_settings_in_the_same_folder_keep_the_earlier_results(tmp_path):
    first = faultsmith.train("cddpm", tmp_path, overrides=SMOKE)
    before = first.checkpoint.read_bytes()
    faultsmith.train("cddpm", tmp_path, overrides=[*SMOKE, "trainer.max_steps=15", f"checkpoint={first.checkpoint}"])
    assert [path.read_bytes() for path in tmp_path.glob("replaced/*/checkpoints/last.ckpt")] == [before]
    assert pd.read_csv(tmp_path / "metrics.csv").step.tolist() == [15]


def test_a_mistyped_setting_leaves_a_finished_model_in_place(generator):
    with pytest.raises(InputError, match=r"trainer\.max_stesp"):
        faultsmith.train("pgcddpm", generator.folder, overrides=[*SMOKE, "+trainer.max_stesp=1"])
    assert generator.checkpoint.exists()


def test_a_checkpoint_of_another_size_cannot_be_resumed(tmp_path, generator):
    with pytest.raises(InputError, match=r"trained with model\.memory=64"):
        faultsmith.train(
            "pgcddpm", tmp_path, overrides=[*SMOKE, "model.memory=32", f"checkpoint={generator.checkpoint}"]
        )


def test_a_loss_that_is_not_finite_ends_the_job_and_leaves_no_checkpoint(tmp_path):
    with pytest.raises(NumericalError, match="not finite"):
        faultsmith.train("cddpm", tmp_path, overrides=[*SMOKE, "model.learning_rate=1e30"])
    assert not list(tmp_path.glob("checkpoints/*"))


def test_the_splits_share_no_run(tmp_path):
    plant = Source.of(config.load("train", SMOKE), tmp_path)
    starts = torch.cat([plant.runs(split).values[:, 0, 4] for split in ("train", "validation", "test")])
    assert len(starts.unique()) == 130 + 8 + 8


@pytest.fixture
def spy(tmp_path, monkeypatch):
    """Run code in every rank's process, as it starts."""

    def install(code):
        (tmp_path / "sitecustomize.py").write_text("import os\n" + textwrap.dedent(code))
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return install


def test_a_sweep_on_two_devices(tmp_path, spy):
    spy("""
        if "LOCAL_RANK" in os.environ:
            import torch
            from faultsmith.training.learner import Learner

            def save(self, *_):
                torch.save((self.state_dict(), torch.randn(1).item()), f"rank{self.global_rank}.pt")

            Learner.on_train_batch_end = save
    """)
    sweep = ["-m", "model.physics_weight=0,1", "trainer.devices=2", *SMOKE[:1], *SMOKE[2:]]
    result = command("train", *sweep, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (folder,) = (tmp_path / "outputs").glob("*/*")
    assert [path.parts[-3] for path in sorted(folder.glob("*/wandb/offline-run-*"))] == ["0", "1"]
    assert all(f"group: {folder.name}" in path.read_text().replace("'", "") for path in folder.glob("*/config.yaml"))
    comparison = pd.read_csv(folder / "comparison.csv")
    assert comparison["model.physics_weight"].tolist() == [0, 1]
    assert comparison["validation/loss"][1] == pytest.approx(
        json.loads((folder / "1/metrics.json").read_text())["validation/loss"]
    )
    assert (folder / "comparison.png").read_bytes().startswith(b"\x89PNG")
    (weights0, noise0), (weights1, noise1) = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    torch.testing.assert_close(weights0, weights1, rtol=0, atol=0)
    assert noise0 != noise1


def test_a_failure_on_one_rank_ends_the_job(tmp_path, spy):
    spy('if os.environ.get("LOCAL_RANK") == "1": os._exit(7)')
    with pytest.raises(FaultsmithError, match="rank 1 ended with exit code 7"):
        faultsmith.train("cddpm", tmp_path / "run", overrides=[*SMOKE, "trainer.devices=2"])
