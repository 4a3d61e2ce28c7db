"""A job touches only the files that faultsmith wrote, and loses none of them."""

import shutil
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
import torch
from conftest import BRIEF, STORED

import faultsmith
from faultsmith import InputError, cli
from faultsmith.files import write_text
from faultsmith.settings.commands import Command
from faultsmith.training import folders

RELEASED = Path(__file__).with_name("released_folder")  # release 0.1.0 was stopped here at step 6 of 12
PREDICT = ["predict", f"checkpoint={STORED / 'hybrid.ckpt'}", "conditions.NaOH_in=6e-4"]


def run(*arguments):
    with mock.patch.object(sys, "argv", ["faultsmith", *map(str, arguments)]), mock.patch.object(cli, "show_messages"):
        cli.main()


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def job(folder, seed, *names, sources=()):
    """Stand in for any job: claim the folder, and write some files."""
    with folders.claim(folder, Command(seed=seed, device="cpu"), sources):
        for name in names:
            write_text(folder / name, f"of seed {seed}")


def test_another_job_moves_aside_whatever_the_first_wrote_and_nothing_else(tmp_path):
    own = {"figures/photo.png": b"a", "checkpoints/best.ckpt": b"b", "report.html": b"c"}
    for name, content in own.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    job(tmp_path, 0, "figures/loss.png", "never/seen.before")
    job(tmp_path, 1, "figures/loss.png")
    (aside,) = (tmp_path / "replaced").iterdir()
    assert contents(aside).keys() == {"config.yaml", "figures/loss.png", "never/seen.before"}
    assert own.items() < contents(tmp_path).items()


@pytest.mark.parametrize("name", ["config.yaml", "metrics.json", "checkpoints/last.ckpt", "figures/loss.png"])
def test_a_job_refuses_to_overwrite_or_believe_the_users_own_file(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="was not written by faultsmith"):
        job(tmp_path, 0, "figures/loss.png")
    assert (tmp_path / name).read_text() == "mine"


def test_a_result_that_the_user_edited_is_never_overwritten(tmp_path):
    job(tmp_path, 0, "report.html")
    (tmp_path / "report.html").write_text("with my notes")
    job(tmp_path, 0, "report.html")
    assert [path.read_text() for path in tmp_path.glob("replaced/*/*")] == ["with my notes"]


def test_a_jobs_input_stays_in_place_even_if_an_earlier_job_wrote_it(tmp_path):
    job(tmp_path, 0, "predictions.csv", "checkpoints/last.ckpt")
    with pytest.raises(InputError, match=r"reads .*last\.ckpt"):
        job(tmp_path, 1, sources=[tmp_path / "checkpoints/last.ckpt"])
    with pytest.raises(InputError, match="would be overwritten"):
        job(tmp_path, 1, "predictions.csv", sources=[tmp_path / "predictions.csv"])
    assert (tmp_path / "predictions.csv").read_text() == "of seed 0"


@pytest.mark.parametrize("module", ["kinetics.py", "kinetics/energies.py"])
def test_an_edit_to_a_module_that_the_process_imports_makes_another_job(tmp_path, module):
    shutil.copy(faultsmith.config.CONF / "examples/daisy.yaml", tmp_path / "tank.yaml")
    equations = (faultsmith.config.CONF / "examples/daisy.py").read_text().replace("v.E", "E")
    (tmp_path / "tank.py").write_text(f"from {module[:-3].replace('/', '.')} import E\n{equations}")
    (tmp_path / module).parent.mkdir(exist_ok=True)
    kept = []
    for text in ("E = 1.0e4", "E = 1.0e4  # K", "E = 1.1e4  # K"):
        (tmp_path / module).write_text(text)
        with folders.claim(tmp_path / "run", faultsmith.config.load("train", [f"process={tmp_path / 'tank.yaml'}"])):
            kept.append((tmp_path / "run/metrics.json").exists())
            write_text(tmp_path / "run/metrics.json", "{}")
    assert kept == [False, True, False]


def test_predict_leaves_a_trainings_results_alone(tmp_path):
    job(tmp_path, 0, "predictions.csv", "report.html")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match=r"predictions\.csv is a result of the job"):
        run(*PREDICT, "conditions.CO2_in=0.1", f"hydra.run.dir={tmp_path}")
    with pytest.raises(InputError, match=r"report\.html is a result of the job"):
        faultsmith.predict(STORED / "mlp.ckpt", folder=tmp_path)
    run(*PREDICT, "conditions.CO2_in=0.1", f"hydra.run.dir={tmp_path}", f"out={tmp_path / 'new.csv'}")
    assert before.items() < contents(tmp_path).items()


def test_a_command_keeps_its_earlier_table_and_understands_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for share in (0.08, 0.1, 0.1):
        run(*PREDICT, f"conditions.CO2_in={share}", "hydra.run.dir=~/case")
    (aside,) = tmp_path.glob("home/case/replaced/*")
    earlier, later = (
        pd.read_csv(folder / "predictions.csv").predicted.iloc[-1] for folder in (aside, aside.parents[1])
    )
    assert earlier < later
    assert "CO2_in: 0.08" in (aside / "config.yaml").read_text()
    run("simulate", "runs=1", "out=~/runs.csv", "plot=~/runs.png", "hydra.run.dir=~")
    assert {"runs.csv", "runs.png"} < contents(tmp_path / "home").keys()
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_a_folder_of_the_first_release_resumes_to_the_weights_of_an_unbroken_training(tmp_path):
    overrides = [*BRIEF, "trainer.log_every_n_steps=2", "device=cpu"]  # whose random numbers it began with
    resumed = faultsmith.train("node", shutil.copytree(RELEASED, tmp_path / "old"), overrides=overrides)
    whole = faultsmith.train("node", tmp_path / "new", overrides=overrides)
    assert not (resumed.folder / "replaced").exists()
    assert pd.read_csv(resumed.folder / "metrics.csv").step.tolist() == [2, 4, 6, 8, 10, 12]
    weights = (torch.load(each.checkpoint)["state_dict"] for each in (resumed, whole))
    torch.testing.assert_close(*weights, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("change", ["seed=1", "+trainer.accumulate_grad_batches=7", "table.max_gap=17"])
def test_a_folder_of_the_first_release_is_not_taken_for_a_job_with_other_settings(tmp_path, change):
    folder = shutil.copytree(RELEASED, tmp_path / "old")
    settings = faultsmith.config.load("train", ["model=node", *BRIEF, "trainer.log_every_n_steps=2", change])
    with folders.claim(folder, settings) as ledger:
        assert contents(ledger.aside) == contents(RELEASED)
