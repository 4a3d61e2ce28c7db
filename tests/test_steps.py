"""What every model's training step must do."""

import traceback
from unittest import mock

import pytest
import torch
from conftest import SMOKE, assert_same_weights
from torch.utils._python_dispatch import TorchDispatchMode

import faultsmith
from faultsmith.training.learner import Learner
from faultsmith.training.saving import Saver

EXACT = ("/plants/", "/solving/", "column.py", "balances")
MODELS = {
    "pgcddpm": [],
    "gru": [],
    **{name: ["model.ensemble.members=2"] for name in ("node", "node_context_uncoupled", "absorber_lstm", "hybrid")},
    **{name: ["process=P04"] for name in ("procgnn", "gat", "gcn", "mlp", "balanced")},
}


class Watch(TorchDispatchMode):
    """Notes the files whose operations give half precision."""

    def __init__(self):
        super().__init__()
        self.halved = set()

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if getattr(result, "dtype", None) == torch.bfloat16:
            files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)]
            self.halved.add(next(name for name in files if "/torch/" not in name and name != __file__))
        return result


def train(model, folder, *overrides):
    settings = [*SMOKE[: 4 if model in ("pgcddpm", "gru") else 2], *MODELS[model], f"cache={folder.parent}", *overrides]
    return faultsmith.train(model, folder, overrides=settings)


@pytest.mark.parametrize("model", MODELS)
def test_a_mixed_precision_step_keeps_the_physics_exact(tmp_path, monkeypatch, model):
    monkeypatch.setattr("faultsmith.solving.damped.takes_machine_code", lambda *_: False)  # as on a GPU
    watch, step, losses = Watch(), Learner.training_step, []

    class DoneError(Exception):
        pass

    def watched(module, batch):
        with watch:
            losses.append(step(module, batch))
        raise DoneError

    with mock.patch.object(Learner, "training_step", watched), pytest.raises(DoneError):
        train(model, tmp_path / "run", "trainer.precision=bf16-mixed")
    assert losses[-1].isfinite()
    assert watch.halved or model == "hybrid"
    assert not [name for name in watch.halved if any(map(name.__contains__, EXACT))]


@pytest.mark.parametrize("model", ["hybrid", "procgnn", "balanced"])
def test_a_resumed_training_reaches_the_weights_of_an_unbroken_one(tmp_path, model):
    def interrupt(_, trainer, *__):
        if trainer.global_step == 3:
            raise OSError("power cut")

    short = ["trainer.max_steps=4", "trainer.val_check_interval=2"]
    with mock.patch.object(Saver, "on_train_batch_end", interrupt), pytest.raises(OSError, match="power cut"):
        train(model, tmp_path / "broken", *short)
    assert_same_weights(*(train(model, tmp_path / name, *short) for name in ("broken", "whole")))
