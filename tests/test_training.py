import json
import os
import shutil
import signal
import textwrap
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import torch
from conftest import BRIEF, SMOKE, assert_same_weights, command
from lightning.pytorch.callbacks import Timer

import faultsmith
from faultsmith import FaultsmithError, InputError, NumericalError, config
from faultsmith.calibration.source import Source
from faultsmith.training import devices
from faultsmith.training.saving import Saver

DECAYING = [*BRIEF, "model.decay=true", "trainer.log_every_n_steps=2"]
ONE_SLURM_TASK = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "job", "SLURM_NTASKS": "1", "SLURM_NTASKS_PER_NODE": "1"}
ONE_SLURM_TASK |= dict.fromkeys(["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"], "0")


def weights(outcome):
    return torch.load(outcome.checkpoint, weights_only=True)["state_dict"]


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
    with mock.patch.object(Saver, "on_train_batch_end", interrupt), pytest.raises(OSError, match="power cut"):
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


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return faultsmith.train("absorber_rnn", tmp_path_factory.mktemp("unbroken"), overrides=DECAYING)


def assert_same_log(resumed, unbroken):
    found, expected = (pd.read_csv(each.folder / "metrics.csv", index_col="step") for each in (resumed, unbroken))
    pd.testing.assert_frame_equal(found.reindex(expected.index), expected)


def test_ctrl_c_just_after_the_last_checkpoint_is_a_keyboard_interrupt_and_loses_nothing(tmp_path, unbroken):
    def save_and_interrupt(scratch, path, replace=Path.replace):
        replace(scratch, path)
        if path.name == "last.ckpt" and torch.load(path)["global_step"] == 12:
            raise KeyboardInterrupt

    on_ctrl_c = signal.getsignal(signal.SIGINT)
    with mock.patch.object(Path, "replace", save_and_interrupt), pytest.raises(KeyboardInterrupt):
        faultsmith.train("absorber_rnn", tmp_path, overrides=DECAYING)
    assert signal.getsignal(signal.SIGINT) is on_ctrl_c
    resumed = faultsmith.train("absorber_rnn", tmp_path, overrides=DECAYING)
    assert_same_weights(resumed, unbroken)
    assert_same_log(resumed, unbroken)


def test_a_training_that_runs_out_of_time_is_unfinished_and_carries_on(tmp_path, unbroken):
    def use_up_the_time(_, trainer, *__):
        if trainer.global_step in (2, 7):
            next(each for each in trainer.callbacks if isinstance(each, Timer))._offset = 3600

    limited = [*DECAYING, "+trainer.max_time=00:01:00:00"]
    with mock.patch.object(Saver, "on_train_batch_end", use_up_the_time):
        for step in (3, 8):
            with pytest.raises(FaultsmithError, match=f"max_time ran out at step {step} of 12"):
                faultsmith.train("absorber_rnn", tmp_path, overrides=limited)
            assert not (tmp_path / "metrics.json").exists()
    resumed = faultsmith.train("absorber_rnn", tmp_path, overrides=DECAYING)
    assert not (tmp_path / "replaced").exists()
    assert_same_weights(resumed, unbroken)
    assert_same_log(resumed, unbroken)


def test_a_requeued_job_ignores_the_checkpoint_that_slurm_left_of_another(tmp_path, unbroken):
    other = faultsmith.train("absorber_rnn", tmp_path, overrides=[*DECAYING, "model.steps=2", "seed=1"])
    shutil.copy(other.checkpoint, tmp_path / "hpc_ckpt_1.ckpt")
    with mock.patch.dict(os.environ, ONE_SLURM_TASK):
        assert_same_weights(faultsmith.train("absorber_rnn", tmp_path, overrides=DECAYING), unbroken)


def test_early_stopping_finishes_a_training_for_good(tmp_path, caplog):
    stopping = [*BRIEF, "callbacks=early_stopping", "callbacks.early_stopping.min_delta=1000"]
    outcome = faultsmith.train("absorber_rnn", tmp_path, overrides=stopping)
    (tmp_path / "metrics.json").unlink()  # as if it had been killed while scoring
    assert faultsmith.train("absorber_rnn", tmp_path, overrides=stopping).metrics["step"] == 2 + 3 * 2
    faultsmith.predict(outcome.checkpoint, {"NaOH_in": 5e-4, "CO2_in": 0.1})
    assert "unfinished" not in caplog.text


def test_lightnings_own_callbacks_see_the_schedule_and_save_usable_checkpoints(tmp_path):
    callbacks = [
        "+callbacks.rate._target_=lightning.pytorch.callbacks.LearningRateMonitor",
        "+callbacks.best={_target_:lightning.pytorch.callbacks.ModelCheckpoint,monitor:validation/loss}",
    ]
    faultsmith.train("absorber_rnn", tmp_path, overrides=[*DECAYING, "model.learning_rate=0.012", *callbacks])
    rates = pd.read_csv(tmp_path / "metrics.csv").set_index("step")["lr-AdamW"].dropna()
    assert rates.to_dict() == pytest.approx({step: 0.001 * (13 - step) for step in range(2, 13, 2)})
    (best,) = tmp_path.glob("lightning/**/*.ckpt")
    assert len(faultsmith.predict(best, {"NaOH_in": 5e-4, "CO2_in": 0.1})) == 8


def test_only_the_expected_warnings_of_lightning_are_hidden(tmp_path):
    with pytest.warns(UserWarning, match="16-mixed") as caught:
        faultsmith.train(
            "absorber_rnn", tmp_path, overrides=[*BRIEF, "model.steps=2", "trainer.precision=16-mixed", "device=cpu"]
        )
    assert all("16-mixed" in str(each.message) for each in caught if not issubclass(each.category, DeprecationWarning))


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("+callbacks.a._target_=lightning.pytorch.callbacks.Nothing", "callbacks.a: .*Nothing"),
        ("+callbacks.a._target_=lightning.pytorch.callbacks.EarlyStopping", "callbacks.a: .*monitor"),
        ("+callbacks.a.patience=3", "must name a Callback"),
        ("+trainer.strategy=fsdp", "several devices use DDP"),
        ("+trainer.num_nodes=2", "needs torchrun or srun"),
        ("trainer.devices=0", "must be a count"),
    ],
)
def test_a_trainer_that_cannot_work_is_refused_before_the_folder_is_touched(tmp_path, override, cause):
    with pytest.raises(InputError, match=cause):
        faultsmith.train("absorber_rnn", tmp_path, overrides=[*BRIEF, override])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("gpus", "accelerator", "wanted", "expected"),
    [
        (0, "auto", "auto", "the CPU"),
        (0, "auto", 2, "2 CPU processes"),
        (2, "cpu", -1, "the CPU"),
        (2, "auto", 1, "cuda:0 (GPU)"),
        (2, "auto", -1, "cuda:0 (GPU), cuda:1 (GPU)"),
        (4, "gpu", [3, 1], "cuda:3 (GPU), cuda:1 (GPU)"),
        (1, "auto", 2, None),
        (0, "gpu", 1, None),
        (0, "auto", [0], None),
    ],
)
def test_devices_are_named_and_missing_gpus_are_never_replaced_by_the_cpu(gpus, accelerator, wanted, expected):
    cuda = {"is_available": lambda: gpus > 0, "device_count": lambda: gpus, "get_device_name": lambda _: "GPU"}
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(devices, "default_device", devices.default_device.__wrapped__),
        nullcontext() if expected else pytest.raises(InputError, match=f"asks for GPUs, but torch finds {gpus}"),
    ):
        settings = config.load("train", [f"trainer.accelerator={accelerator}", f"trainer.devices={wanted}"])
        assert str(devices.Devices.of(settings)) == expected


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


@mock.patch.dict(os.environ, ONE_SLURM_TASK)
def test_a_sweep_on_two_devices_inside_one_slurm_task(tmp_path, spy, capfd):
    spy("""
        if "LOCAL_RANK" in os.environ:
            from faultsmith.garbage import collect_seldom
            collect_seldom()
            import torch
            from faultsmith.reporting import figures
            from faultsmith.training.learner import Learner

            figures.png = lambda _, png=figures.png: png(figures.Figure())  # other tests draw them

            def save(self, *_):
                torch.save((self.state_dict(), torch.randn(1).item()), f"rank{self.global_rank}.pt")

            Learner.on_train_batch_end = save
    """)
    sweep = [
        "-m",
        "model.physics_weight=0,1",
        "trainer.accelerator=cpu",
        "trainer.devices=2",
        "+trainer.strategy=ddp_spawn",
        *SMOKE[:1],
        *SMOKE[2:],
    ]
    result = command("train", *sweep, cwd=tmp_path)
    said = result.stderr + capfd.readouterr().err
    assert result.returncode == 0, said
    assert "on 2 CPU processes" in said
    assert ".py:" not in said, said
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
        faultsmith.train("cddpm", tmp_path / "run", overrides=[*SMOKE, "trainer.accelerator=cpu", "trainer.devices=2"])
