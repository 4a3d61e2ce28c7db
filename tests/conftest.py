import io
import json
import logging
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

# Tests run side by side, and must never reach a W&B server.
os.environ.update(OMP_NUM_THREADS="1", WANDB_MODE="offline")

import pytest
import repeats
from hypothesis import settings

import faultsmith
from faultsmith import cli, config
from faultsmith.plants.loading import build_process
from faultsmith.records.simulation import draw_conditions, simulate_runs, stream

repeats.spare()
settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
STORED = Path(__file__).parent / "format_1"
SMOKE = ["experiment=smoke", "logger=csv", "~process.probes.interpolation", "~process.probes.rare_region"]
# The cheapest real training, for model=node or absorber_rnn.
BRIEF = ["model.ensemble.members=3", "model.steps=12", "trainer.val_check_interval=2", "logger=csv", "data.runs=8"]
# The workers take a file at a time. With the slowest first, neither is left to finish a long one alone.
SLOWEST = "training faults monitor study diagnosis own_plant sweeps devices_surrogates devices calibration surrogates"


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(SLOWEST.split())}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


def assert_same_weights(*outcomes):
    """A GPU adds in no fixed order, so there they agree only to within rounding."""
    import torch

    weights = (torch.load(each.checkpoint, "cpu")["state_dict"] for each in outcomes)
    torch.testing.assert_close(*weights, rtol=0, atol=1e-4 * torch.cuda.is_available())


def wgs(*overrides):
    return build_process(config.load("simulate", overrides).process)


def command(*arguments, cwd):
    """Run the command line in this process, which spares the seconds of its imports."""
    log, ending = logging.getLogger("faultsmith"), None
    with (
        chdir(cwd),
        mock.patch.object(sys, "argv", ["faultsmith", *map(str, arguments)]),
        mock.patch.dict(os.environ),
        mock.patch.multiple(log, handlers=[], propagate=True),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
    ):
        try:
            cli.main()
        except SystemExit as error:
            if isinstance(ending := error.code, str):  # as Python does
                print(ending, file=sys.stderr)
                ending = 1
        finally:
            log.setLevel(logging.NOTSET)
    return subprocess.CompletedProcess(arguments, ending or 0, out.getvalue(), err.getvalue())


def command_apart(*arguments, cwd):
    """Run it in a process of its own, where it starts other processes or its start is what is tested."""
    return subprocess.run(
        [sys.executable, "-m", "faultsmith", *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=240
    )


def on_stand_in(cases):
    """Map names to (model, overrides). Return, by name, what a training step would pass between a GPU and the host."""
    script = [sys.executable, Path(__file__).with_name("standin.py"), json.dumps(cases)]
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    return json.loads(subprocess.run(script, stdout=subprocess.PIPE, env=no_gpu, check=True, timeout=240).stdout)


@pytest.fixture(scope="session")
def process():
    return wgs()


@pytest.fixture(scope="session")
def runs(process):
    """True runs from healthy to rare, some of which ignite late."""
    rng = stream(0, "tests")
    return simulate_runs(process, draw_conditions(process, "rare", 48, rng, {"f": [0.5, 1], "f_Ea": [1.3, 1.6]}), rng)


@pytest.fixture(scope="session")
def generator(tmp_path_factory):
    return faultsmith.train("pgcddpm", tmp_path_factory.mktemp("generator"), overrides=SMOKE)
