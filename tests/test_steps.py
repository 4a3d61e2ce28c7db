"""What every model's training step must do."""

import traceback
from contextlib import nullcontext
from unittest import mock

import pytest
import torch
from conftest import SMOKE
from torch.utils._python_dispatch import TorchDispatchMode

import faultsmith
from faultsmith.training.learner import Learner
from faultsmith.training.saving import Saver

aten = torch.ops.aten
EXACT = ("/plants/", "/solving/", "column.py", "balances")
MODELS = {
    "pgcddpm": [],
    "gru": [],
    **{name: ["model.ensemble.members=2"] for name in ("node", "node_context_uncoupled", "absorber_lstm", "hybrid")},
    **{name: ["process=P04"] for name in ("procgnn", "gat", "gcn", "mlp", "balanced")},
}


class Watch(TorchDispatchMode):
    """Notes the operations that would make a GPU wait for the host, and the precisions that are used."""

    def __init__(self):
        super().__init__()
        self.waits, self.halved = [], set()

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        masked = function is aten.index.Tensor and any(
            getattr(index, "dtype", 0) == torch.bool for index in arguments[1]
        )
        result = function(*arguments, **options or {})
        waits = masked or function.overloadpacket in (aten._local_scalar_dense, aten.nonzero, aten.masked_select)
        if waits or getattr(result, "dtype", None) == torch.bfloat16:
            files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)]
            caller = next(name for name in files if "/torch/" not in name and name != __file__)
            if not waits:
                self.halved.add(caller)
            elif "torchdiffeq" not in caller:  # it checks its grid of times
                self.waits.append((str(function), caller))
        return result


def train(model, folder, *overrides):
    settings = [*SMOKE[: 4 if model in ("pgcddpm", "gru") else 2], *MODELS[model], f"cache={folder.parent}", *overrides]
    return faultsmith.train(model, folder, overrides=settings)


@pytest.mark.parametrize("model", MODELS)
def test_a_mixed_precision_step_keeps_the_physics_exact_and_never_waits_for_the_host(tmp_path, monkeypatch, model):
    monkeypatch.setattr("faultsmith.solving.stiff.takes_machine_code", lambda *_: False)  # as on a GPU
    watch, step, losses = Watch(), Learner.training_step, []

    class DoneError(Exception):
        pass

    def watched(module, batch):
        if len(losses) == 2:
            raise DoneError
        # A tensor that is made without naming its device lands on this one, and cannot mix with the rest.
        with watch if losses else nullcontext(), torch.device("meta" if losses else "cpu"):
            losses.append(step(module, batch))
        return losses[-1]

    with mock.patch.object(Learner, "training_step", watched), pytest.raises(DoneError):
        train(model, tmp_path / "run", "trainer.precision=bf16-mixed")
    assert losses[-1].isfinite()
    assert watch.waits == []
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
    both = [torch.load(train(model, tmp_path / name, *short).checkpoint)["state_dict"] for name in ("broken", "whole")]
    torch.testing.assert_close(*both, rtol=0, atol=0)
