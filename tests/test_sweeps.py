"""Launchers, Optuna's search and W&B's agent."""

import json
import sys
from unittest import mock

import pandas as pd
import pytest
import yaml
from conftest import BRIEF, SMOKE, command, command_apart

from faultsmith import config

TINY = [*SMOKE, "trainer.max_steps=1", "process.rows=20"]


def test_a_sweep_in_other_processes_reports_its_failures_and_returns_the_chosen_metric(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    (tmp_path / "spy.py").write_text(
        "from hydra.experimental.callback import Callback\n"
        "class Spy(Callback):\n"
        "    def on_job_end(self, config, job_return, **_):\n"
        "        open(f'returned{config.hydra.job.num}', 'w').write(str(job_return.return_value))\n"
    )
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "+hydra.callbacks.spy._target_=spy.Spy"]
    sweep = ["-m", "model=absorber_rnn", *BRIEF, "model.width=4,0", "optimized_metric=mse", "hydra.sweep.dir=sweep"]
    result = command_apart("train", *sweep, *launcher, cwd=tmp_path)
    assert result.returncode == 1
    assert result.stderr.endswith("faultsmith: job 1 failed: model.width must be a whole number above 0, not 0\n")
    comparison = pd.read_csv(tmp_path / "sweep/comparison.csv")
    assert comparison["model.width"].tolist() == [4]
    assert float((tmp_path / "returned0").read_text()) == pytest.approx(comparison.mse[0])


def test_optuna_searches_the_physics_weight_by_a_validation_score(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    trials = ["hydra.sweeper.n_trials=3", "hydra.sweeper.sampler.n_startup_trials=2", "hydra.sweep.dir=search"]
    with mock.patch("faultsmith.training.fit.figures"):
        done = command("train", "hparams_search=physics_weight", *TINY, *trials, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    table = pd.read_csv(tmp_path / "search/comparison.csv").set_index("model.physics_weight")
    scores, found = (
        table["validation/replay_T_mean"],
        yaml.safe_load((tmp_path / "search/optimization_results.yaml").open()),
    )
    assert scores.nunique() == 3
    assert (found["best_params"]["model.physics_weight"], found["best_value"]) == pytest.approx(
        (scores.idxmin(), scores.min())
    )
    assert "best validation/replay_T_mean came with model.physics_weight=" in done.stderr
    assert yaml.safe_load((tmp_path / "search/0/config.yaml").open())["model"]["collocation_weight"] == 0


def test_a_search_whose_jobs_all_fail_names_the_cause(tmp_path):
    pytest.importorskip("hydra_plugins.hydra_optuna_sweeper")
    done = command("train", "hparams_search=physics_weight", "model.steps=0", "hydra.sweeper.n_trials=2", cwd=tmp_path)
    assert done.stderr.endswith("faultsmith: job 0, 1 failed: model.steps must be a whole number above 0, not 0\n")


def test_a_training_under_wandb_agent_reports_the_sweeps_metric_in_the_agents_run(tmp_path, monkeypatch):
    client = mock.Mock(Error=LookupError, **{"login.return_value": True, "init.return_value.dir": "files"})
    monkeypatch.setitem(sys.modules, "wandb", client)
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_RUN_ID", "agent123")
    sweep = yaml.safe_load((config.CONF / "wandb_sweep.yaml").read_text())
    (name,), (program, *arguments, placeholder) = sweep["parameters"], sweep["command"]
    assert (program, placeholder) == ("faultsmith", "${args_no_hyphens}")
    brief = [SMOKE[0], *SMOKE[2:], "trainer.max_steps=1", "hydra.run.dir=run"]
    with mock.patch("faultsmith.training.fit.figures"):
        done = command(*arguments, f"{name}=2.5e-03", *brief, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    started, metric = client.init.call_args.kwargs, sweep["metric"]["name"]
    assert (started["mode"], started["id"], started["config"]["model"]["physics_weight"]) == (
        "online",
        "agent123",
        0.0025,
    )
    (summary,) = client.init.return_value.summary.update.call_args.args
    assert summary[metric] == json.loads((tmp_path / "run/metrics.json").read_text())[metric]
