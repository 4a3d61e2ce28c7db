"""Short commands import only what they use, since importing is most of their time."""

import subprocess
import sys

import pytest
from conftest import SMOKE, STORED

import faultsmith

NEWER = STORED.parent / "format_2"
NEVER = "lightning torchmetrics wandb matplotlib sklearn scipy.stats pint torchdiffeq rich joblib submitit optuna"
COMPILER = "numba.np.polynomial"  # stands for all that numba needs only to compile
SHOW = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import faultsmith.__main__"


def imported(*arguments, cwd):
    done = subprocess.run([sys.executable, "-c", SHOW, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


@pytest.mark.parametrize(
    ("command", "checkpoint", "file", "unused"),
    [
        ("monitor", NEWER / "monitor.ckpt", NEWER / "monitor.csv", "torch"),
        ("replay", NEWER / "calibrated", NEWER / "calibrated.csv", "torch scipy.linalg"),
    ],
    ids=["monitor", "replay"],
)
def test_judging_a_table_imports_no_more_than_it_needs(tmp_path, command, checkpoint, file, unused):
    getattr(faultsmith, command)(checkpoint, file)  # so that its kernels are compiled
    modules = imported(command, f"checkpoint={checkpoint}", f"file={file}", cwd=tmp_path)
    assert not modules & {*NEVER.split(), *unused.split(), COMPILER}


def test_diagnosing_imports_no_solver(tmp_path):
    brief = [*SMOKE, "trainer.max_steps=1", "model.baselines=false"]
    trained = faultsmith.train("gru", tmp_path / "gru", overrides=brief)
    modules = imported("diagnose", f"checkpoint={trained.folder}", f"file={STORED / 'runs.csv'}", cwd=tmp_path)
    assert not modules & {*NEVER.split(), "numba", "scipy"}


@pytest.mark.parametrize(("process", "unused"), [("jacketed", "torch scipy.linalg"), ("wgs", "")])
def test_simulating_imports_no_more_than_it_needs(tmp_path, process, unused):
    faultsmith.simulate(1, overrides=[f"process={process}"])
    modules = imported("simulate", f"process={process}", "runs=1", cwd=tmp_path)
    assert not modules & {*NEVER.split(), *unused.split(), COMPILER}


def test_help_imports_no_library_of_numbers(tmp_path):
    printed = imported("train", "--help", cwd=tmp_path)
    assert "physics_weight:" in printed
    assert not printed & {"torch", "numpy"}
