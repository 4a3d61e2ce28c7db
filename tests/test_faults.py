"""Kills, a full disk, a read-only folder, rivals for one folder, and checkpoints that are damaged or hostile."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import torch
from conftest import BRIEF, STORED

import faultsmith
from faultsmith import InputError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests fork, and limit files as Linux does")
SERVER = Path(__file__).with_name("forking_server.py")
GENERATE = ["generate", f"checkpoint={STORED / 'pgcddpm.ckpt'}", "sampler.physics=false", "sampler.steps=2"]


@pytest.fixture(scope="module")
def start():
    """Start real commands, each in a process forked from one that has done the imports."""
    server = subprocess.Popen([sys.executable, SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    class Command:
        def __init__(self, folder, *arguments, largest_file=None):
            self.log = folder.with_name(f"{folder.name}-{time.monotonic_ns()}.log")
            self.code = self.log.with_suffix(".code")
            folder.mkdir(exist_ok=True)
            print(
                repr((str(folder), list(map(str, arguments)), str(self.log), largest_file)),
                file=server.stdin,
                flush=True,
            )
            self.pid = int(server.stdout.readline())

        def wait_for(self, happened):
            deadline = time.monotonic() + 200
            while not happened() and not self.code.exists():
                assert time.monotonic() < deadline
                time.sleep(0.002)

        def kill_after(self, happened, seed, number=9):
            self.wait_for(happened)
            time.sleep(random.Random(seed).uniform(0, 0.05))
            os.kill(self.pid, number)
            assert self.finish()[0] == (-9 if number == 9 else 128 + number)

        def finish(self):
            self.wait_for(lambda: False)
            return int(self.code.read_text()), self.log.read_text()

    yield Command
    server.communicate()


def weights(path):
    return torch.load(path / "checkpoints/last.ckpt")["state_dict"]


def test_a_sweep_killed_at_any_moment_carries_on_to_the_weights_of_an_unbroken_one(tmp_path, start):
    sweep = ["train", "-m", "model=node,absorber_rnn", *BRIEF, "hydra.sweep.dir=sweep"]
    assert start(tmp_path / "whole", *sweep).finish()[0] == 0
    folder = tmp_path / "broken"
    for seed, sign in enumerate(["0/config.yaml", "0/checkpoints/last.ckpt", "0/metrics.json"]):
        start(folder, *sweep).kill_after((folder / "sweep" / sign).exists, seed)
    finished = (folder / "sweep/0/checkpoints/last.ckpt").stat().st_mtime_ns
    assert start(folder, *sweep).finish()[0] == 0
    assert (folder / "sweep/0/checkpoints/last.ckpt").stat().st_mtime_ns == finished
    for job in "01":
        torch.testing.assert_close(
            weights(folder / "sweep" / job), weights(tmp_path / "whole/sweep" / job), rtol=0, atol=0
        )
    assert pd.read_csv(folder / "sweep/comparison.csv").model.tolist() == ["node", "absorber_rnn"]
    assert not list(folder.rglob("*.part"))


@pytest.mark.parametrize(
    ("number", "word", "arguments", "sign"),
    [
        (signal.SIGTERM, "terminated", ["train", "model=node", *BRIEF, "model.steps=100000"], "**/last.ckpt"),
        (signal.SIGINT, "interrupted", [*GENERATE, "runs=1000000", "out=a.npz"], ".a*.part?*"),
    ],
)
def test_a_signal_gives_its_own_exit_code_and_leaves_no_scratch_file(tmp_path, start, number, word, arguments, sign):
    job = start(tmp_path, *arguments)
    job.kill_after(lambda: list(tmp_path.glob(sign)), 0, number)
    assert job.finish()[1].endswith(f"faultsmith: {word}\n")
    assert not [*tmp_path.rglob("*.part*"), *tmp_path.rglob("metrics.json")]


def test_a_killed_study_takes_its_workers_along_and_keeps_its_finished_stages(tmp_path, start):
    study = ["study", "plan=flowsheet", "experiment=smoke", "logger=csv", "process=P08", "hydra.run.dir=."]
    study += ["~models.gat", "~models.gin", "~models.gcn"]
    start(tmp_path, *study).kill_after(lambda: list(tmp_path.glob("joint/*/metrics.json")), 0)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("joint/*/metrics.json")}
    assert not (tmp_path / "metrics.json").exists()
    code, log = start(tmp_path, *study, "workers=1").finish()
    assert code == 0, log
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    assert (tmp_path / "report.html").read_text().endswith("</html>")


def test_a_killed_generate_leaves_the_old_table_and_the_next_one_clears_up(tmp_path, start):
    (tmp_path / "runs.npz").write_text("old")
    job = start(tmp_path, *GENERATE, "runs=1000000", "out=runs.npz")
    job.kill_after(lambda: list(tmp_path.glob(".*.part*/*")), 0)
    assert (tmp_path / "runs.npz").read_text() == "old"
    assert start(tmp_path, *GENERATE, "runs=3", "out=runs.csv").finish()[0] == 0
    assert pd.read_csv(tmp_path / "runs.csv").run.nunique() == 3
    assert not list(tmp_path.glob(".runs*"))


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet", "runs.npz"])
def test_a_full_disk_is_named_and_leaves_the_old_table(tmp_path, start, name):
    (tmp_path / name).write_text("old")
    code, log = start(tmp_path, *GENERATE, "runs=50", f"out={name}", "device=cpu", largest_file=20_000).finish()
    assert (code, log.count("\n")) == (1, 1)
    assert "File too large" in log
    assert (tmp_path / name).read_text() == "old"
    assert not list(tmp_path.glob(".runs*"))


def test_a_training_on_a_full_disk_fails_plainly_and_goes_on_when_there_is_room(tmp_path, start):
    train = ["train", "model=node", *BRIEF, "hydra.run.dir=."]
    code, log = start(tmp_path, *train, largest_file=20_000).finish()
    assert (code, "File too large" in log, "Traceback" in log) == (1, True, False)
    assert not [*tmp_path.glob("checkpoints/*"), *tmp_path.glob("metrics.json")]
    assert start(tmp_path, *train).finish()[0] == 0


def test_a_read_only_folder_is_named_before_any_work(tmp_path, start):
    (tmp_path / "locked").mkdir(0o555)
    for arguments in (
        [*GENERATE, "runs=1000000", "out=locked/runs.csv"],
        ["train", "model=hybrid", "hydra.run.dir=locked"],
    ):
        code, log = start(tmp_path, *arguments, "device=cpu").finish()
        assert (code, log.count("\n")) == (1, 1)
        assert "Permission denied" in log
        assert "locked" in log


def test_jobs_started_together_get_folders_of_their_own_and_share_one_cache(tmp_path, start):
    train = ["train", "model=mlp", "process=P07", "experiment=smoke", "logger=csv"]
    results = [job.finish() for job in [start(tmp_path, *train), start(tmp_path, *train)]]
    assert [code for code, _ in results] == [0, 0]
    assert sum("Simulated 20 samples" in log for _, log in results) == 1
    torch.testing.assert_close(*map(weights, (tmp_path / "outputs/train").iterdir()), rtol=0, atol=0)


def test_a_folder_takes_one_job_at_a_time(tmp_path, start):
    first = start(tmp_path, "train", "model=node", *BRIEF, "model.steps=100000", "hydra.run.dir=.")
    first.wait_for((tmp_path / "config.yaml").exists)
    code, log = start(tmp_path, "train", "model=hybrid", "hydra.run.dir=.").finish()
    first.kill_after(lambda: True, 0)
    assert (code, "another job is running" in log) == (1, True)
    assert "name: node" in (tmp_path / "config.yaml").read_text()


def test_a_checkpoint_cut_short_is_refused_and_its_training_runs_again(tmp_path):
    outcome = faultsmith.train("absorber_rnn", tmp_path, overrides=BRIEF)
    before = weights(tmp_path)
    outcome.checkpoint.write_bytes(outcome.checkpoint.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut off"):
        faultsmith.predict(outcome.checkpoint, {"NaOH_in": 5e-4, "CO2_in": 0.1})
    faultsmith.train("absorber_rnn", tmp_path, overrides=BRIEF)
    torch.testing.assert_close(weights(tmp_path), before, rtol=0, atol=0)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_checkpoint_with_a_zeroed_block_is_refused(tmp_path, share):
    content = bytearray((STORED / "gru.ckpt").read_bytes())
    first = int(share * (len(content) - 4096))
    content[first : first + 4096] = bytes(4096)
    (tmp_path / "gru.ckpt").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        faultsmith.diagnose(tmp_path / "gru.ckpt", STORED / "runs.csv")


def test_a_strangers_checkpoint_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    for network, cause in (
        (Payload(), "not faultsmith's"),
        ("subprocess.Popen", "give trust=subprocess.Popen"),
        ("Absorber", "no absorber network"),
        ("a.b; rm x", "does not fit"),
    ):
        content = torch.load(STORED / "hybrid.ckpt")
        content["faultsmith"]["model"]["network"] = network
        torch.save(content, tmp_path / "gift.ckpt")
        with pytest.raises(InputError, match=cause):
            faultsmith.predict(tmp_path / "gift.ckpt", {"NaOH_in": 5e-4, "CO2_in": 0.1})
    assert not (tmp_path / "ran").exists()
