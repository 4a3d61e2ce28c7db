"""The models in a user's own Trainer and Hydra app, and users' own networks in ours."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import SMOKE, STORED
from hydra import compose, initialize_config_dir
from hydra.utils import instantiate
from lightning.pytorch import Trainer

import faultsmith
from faultsmith import InputError, modules

INLETS = {"NaOH_in": 6e-4, "CO2_in": 0.1}
APP = """
rate: 0.01
parts:
  _target_: faultsmith.modules.assemble
  model: ???
  overrides: [experiment=smoke, 'model.learning_rate=${rate}']
trainer:
  _target_: lightning.pytorch.Trainer
  accelerator: cpu
  max_steps: 3
  enable_progress_bar: false
"""
# Each kind's module, its further overrides, and a command that uses its checkpoint.
KINDS = {
    "pgcddpm": (modules.PgCDDPM, [], lambda path, **more: faultsmith.generate(path, 1, **more)),
    "gru": (
        modules.GRUModule,
        ["model.anywhere=false"],
        lambda path, **more: faultsmith.diagnose(path, STORED / "runs.csv", **more),
    ),
    "monitor": (
        modules.MonitorModule,
        ["process=none", "data=table", "data.path=healthy.csv"],
        lambda path: faultsmith.monitor(path, "healthy.csv"),
    ),
    "operation": (
        modules.OperationModule,
        ["process=none", "data=table", "data.path=healthy.csv"],
        lambda path: faultsmith.generate(path, rows=5),
    ),
    "node": (
        modules.EnsembleModule,
        ["model.ensemble.members=3"],
        lambda path, **more: faultsmith.predict(path, INLETS, **more),
    ),
    "mlp": (modules.SurrogateModule, ["process=P08"], faultsmith.predict),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Lightning's advice on workers and logging


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("model", KINDS)
def test_a_users_hydra_app_trains_each_kind_and_its_checkpoint_serves_lightning_and_the_commands(tmp_path, model):
    kind, overrides, use = KINDS[model]
    if model in ("monitor", "operation"):
        readings = np.random.default_rng(0).normal(size=(1500, 3)).cumsum(0) % 5
        np.savetxt("healthy.csv", np.c_[np.arange(1500), readings], delimiter=",", header="time,a,b,c", comments="")
    Path("app.yaml").write_text(APP)
    with initialize_config_dir(str(tmp_path), version_base="1.3"):
        app = compose("app", [f"parts.model={model}", "rate=0.02"])
        (module, data), trainer = (
            instantiate(app.parts, overrides=[*app.parts.overrides, *overrides]),
            instantiate(app.trainer),
        )
    untrained = [weight.clone() for weight in module.parameters()]
    trainer.fit(module, datamodule=data)
    assert not all(map(torch.equal, untrained, module.parameters()))

    path = trainer.checkpoint_callback.best_model_path
    loaded = kind.load_from_checkpoint(path)
    assert (type(loaded), loaded.spec, loaded.spec.learning_rate) == (kind, module.spec, 0.02)
    torch.testing.assert_close(loaded.state_dict(), module.state_dict(), rtol=0, atol=0)
    assert len(use(path))
    assert torch.load(path, weights_only=True)["faultsmith"]["private"]


def test_a_trainer_that_counts_epochs_validates_ends_and_follows_the_schedule_to_its_end(monkeypatch):
    monkeypatch.setattr("faultsmith.training.datamodule.EPOCH", 4)
    monkeypatch.setattr("faultsmith.training.ranks.is_leader", lambda: False)  # under DDP every rank assembles
    module, data = modules.assemble("hybrid", overrides=["experiment=smoke", "model.ensemble.members=3"])
    (trainer := Trainer(accelerator="cpu", max_epochs=2, logger=False)).fit(module, datamodule=data)
    assert (trainer.global_step, trainer.optimizers[0].param_groups[0]["lr"]) == (8, 0)
    assert trainer.callback_metrics["validation/loss"].isfinite()


@pytest.mark.parametrize(
    ("kind", "file"),
    [
        (modules.CDDPM, "format_1/pgcddpm"),
        (modules.GRUModule, "format_1/gru"),
        (modules.MonitorModule, "format_2/monitor"),
        (modules.EnsembleModule, "format_1/node"),
        (modules.SurrogateModule, "format_1/balanced"),
    ],
)
def test_load_from_checkpoint_opens_what_faultsmith_train_stored(kind, file):
    path = STORED.parent / f"{file}.ckpt"
    torch.testing.assert_close(kind.load_from_checkpoint(path).state_dict(), torch.load(path)["state_dict"])
    with pytest.raises(InputError, match="which is no"):
        (modules.GRUModule if kind is modules.CDDPM else modules.CDDPM).load_from_checkpoint(path)


def test_a_module_from_a_runs_folder_trains_on(generator):
    module = modules.PgCDDPM.load_from_checkpoint(generator.folder)
    before = module.network.network.head.weight.clone()
    trainer = Trainer(accelerator="cpu", max_steps=2, logger=False)
    trainer.fit(module, datamodule=modules.assemble("pgcddpm", overrides=SMOKE).data)
    assert not torch.equal(before, module.network.network.head.weight)
    assert len(faultsmith.generate(trainer.checkpoint_callback.best_model_path, 1)) == 100


@pytest.mark.parametrize(
    ("model", "network", "more"),
    [
        ("pgcddpm", "Backbone", [*SMOKE, "+model.options.width=8", "trainer.max_steps=2"]),
        ("gru", "Judge", ["model.anywhere=true"]),
        ("node", "Lines", []),
        ("mlp", "Plane", []),
    ],
)
def test_a_users_own_network_trains_and_opens_only_with_trust(tmp_path, model, network, more):
    (kind, overrides, use), name = KINDS[model], f"own_networks.{network}"
    path = faultsmith.train(
        model, tmp_path, overrides=[*SMOKE[:2], *overrides, f"model.network={name}", *more]
    ).checkpoint
    with pytest.raises(InputError, match=f"give trust={name}$"):
        use(path)
    assert len(use(path, trust=name))
    assert network in [type(part).__name__ for part in kind.load_from_checkpoint(path, trust=[name]).modules()]
    assert torch.load(path)["faultsmith"]["private"]


@pytest.mark.parametrize(
    ("stored", "model"), [("pgcddpm", "pgcddpm"), ("gru", "gru"), ("hybrid", "node"), ("mlp", "mlp")]
)
def test_a_strangers_checkpoint_imports_nothing(tmp_path, monkeypatch, stored, model):
    Path("gift.py").write_text("open('ran', 'w').close()\n")
    monkeypatch.syspath_prepend(tmp_path)
    content, (kind, _, use) = torch.load(STORED / f"{stored}.ckpt"), KINDS[model]
    content["faultsmith"]["model"]["network"] = "gift.Net"
    torch.save(content, "gift.ckpt")
    attempts = [
        lambda: use("gift.ckpt"),
        lambda: use("gift.ckpt", trust="gift.Other"),
        lambda: kind.load_from_checkpoint("gift.ckpt"),
        lambda: faultsmith.train(stored, "run", overrides=[*SMOKE[:2], *KINDS[model][1], "checkpoint=gift.ckpt"]),
    ]
    if model == "pgcddpm":
        attempts.append(lambda: faultsmith.train("gru", "run", generator="gift.ckpt", overrides=SMOKE))
    for attempt in attempts:
        with pytest.raises(InputError, match=r"=gift\.Net"):
            attempt()
    assert not Path("ran").exists()
    with pytest.raises(InputError, match=r"cannot import the network gift\.Net"):
        use("gift.ckpt", trust="gift.Net")
    assert Path("ran").exists()
    del sys.modules["gift"]
