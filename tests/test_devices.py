"""What a training step does on a GPU. Those tests that need a real one are skipped without it."""

from unittest import mock

import pandas as pd
import pytest
import torch
from conftest import SMOKE, on_stand_in

import faultsmith
from faultsmith.errors import InputError
from faultsmith.training import learner
from faultsmith.training.recorded import RecordedStep

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PAPER = ["experiment=paper", "logger=csv", "model.widths=[8,8]", "model.sampler.steps=4", "data.scored_runs=4"]
CASES = {
    "Pg-CDDPM": ("pgcddpm", SMOKE),
    "the paper's": ("pgcddpm", PAPER),
    "a user's process": ("pgcddpm", [*SMOKE[:2], "process=daisy"]),
    "diagnoser": ("gru", SMOKE),
}
ALSO_RECORDED = {
    **{name: (name, SMOKE[:2]) for name in ("hybrid", "node", "ss_pd", "node_context", "absorber_lstm")},
    **{name: (name, [*SMOKE[:2], "process=P04"]) for name in ("procgnn", "mlp", "balanced")},
}


def test_a_step_neither_waits_nor_uploads_and_can_be_replayed():
    # Without collocation the physics loss solves on the CPU, which shows that the stand-in does see such traffic.
    found = on_stand_in(CASES | {"own runs": ("pgcddpm", [*SMOKE, "model.collocation_weight=0"])})
    assert {event.split()[0] for event in found.pop("own runs")} == {"wait", "upload", "change"}
    assert found == {name: {} for name in CASES}


@needs_gpu
@pytest.mark.parametrize("case", [*CASES.values(), *ALSO_RECORDED.values()], ids=[*CASES, *ALSO_RECORDED])
def test_recorded_steps_give_the_losses_of_plain_ones(tmp_path, case):
    def losses(name):
        steps = [
            "trainer.max_steps=6",
            "trainer.val_check_interval=3",
            "trainer.log_every_n_steps=1",
            f"cache={tmp_path}",
        ]
        log = faultsmith.train(case[0], tmp_path / name, overrides=[*case[1], *steps]).folder / "metrics.csv"
        return pd.read_csv(log)[["train/loss", "validation/loss"]]

    with mock.patch.object(RecordedStep, "backward", autospec=True, side_effect=RecordedStep.backward) as replayed:
        recorded = losses("recorded")
    with mock.patch.object(learner, "record_step", return_value=None):
        pd.testing.assert_frame_equal(recorded, losses("plain"), rtol=2e-3)
    assert replayed.call_count == 6


@needs_gpu
def test_a_gpu_and_a_cpu_generate_the_same_runs(generator):
    runs = [
        faultsmith.generate(generator.checkpoint, 8, overrides=["sampler.physics=false", f"device={device}"])["T"]
        for device in ("gpu", "cpu")
    ]
    assert runs[0].tolist() == pytest.approx(runs[1].tolist(), abs=0.01)


def test_a_gpu_that_is_missing_is_an_error_and_one_that_is_of_no_use_is_mentioned(generator, tmp_path, caplog):
    missing = f"device=cuda:{torch.cuda.device_count()}"
    with pytest.raises(InputError, match="asks for a GPU, but torch finds"):
        faultsmith.generate(generator.checkpoint, 1, overrides=[missing])
    with pytest.raises(InputError, match="asks for a GPU, but torch finds"):
        faultsmith.train("cddpm", tmp_path, overrides=[*SMOKE, missing])
    with pytest.raises(InputError, match="device must be auto, cpu, gpu or cuda:N"):
        faultsmith.simulate(1, overrides=["device=tpu"])
    with pytest.raises(InputError, match="contradicts"):
        faultsmith.train("cddpm", tmp_path, overrides=[*SMOKE, "device=cpu", "trainer.accelerator=gpu"])
    faultsmith.simulate(1, overrides=["device=gpu"])
    assert "device=gpu was not used" in caplog.text
