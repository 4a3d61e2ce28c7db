"""Train on several devices, each rank in a process of its own.

Lightning's launcher would run the user's command again, which breaks in a sweep, a study or a notebook.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import torch
from lightning.fabric.plugins.environments import SLURMEnvironment
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch.utilities import rank_zero_only

from faultsmith.config import Config
from faultsmith.errors import FaultsmithError
from faultsmith.files import read_json, write_json, write_text


def launched_elsewhere() -> bool:
    """Whether torchrun, SLURM or `launch` already started this process as one rank."""
    return "LOCAL_RANK" in os.environ or (SLURMEnvironment.detect() and int(os.environ.get("SLURM_NTASKS", 1)) > 1)


def is_leader() -> bool:
    """Whether this process is rank 0, which alone writes."""
    return vars(rank_zero_only)["rank"] == 0


def launch(settings: Config, folder: Path) -> None:
    """Run the ranks to their end. If one fails, stop the others and raise its error."""
    count = settings["trainer"]["devices"]
    shared = {
        "OMP_NUM_THREADS": str(max(torch.get_num_threads() // count, 1)),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(find_free_network_port()),
        "WORLD_SIZE": str(count),
    }
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "settings.json"), settings)
        command = [sys.executable, "-m", __name__, scratch, str(folder)]
        ranks = [
            subprocess.Popen(command, stdin=subprocess.PIPE, env=os.environ | shared | {"LOCAL_RANK": str(rank)})
            for rank in range(count)
        ]
        try:
            while None in (codes := [rank.poll() for rank in ranks]) and not any(codes):
                time.sleep(0.1)
        finally:
            for rank in ranks:
                rank.kill()
                rank.communicate()
        if any(codes):
            reason, failed = Path(scratch, "error.txt"), next(rank for rank, code in enumerate(codes) if code)
            raise FaultsmithError(
                reason.read_text("utf-8") if reason.exists() else f"rank {failed} ended with exit code {codes[failed]}"
            )


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


def _work(scratch: Path, folder: Path) -> None:
    from faultsmith.cli import show_messages
    from faultsmith.jobs.train import fit

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if is_leader():
        show_messages()
    try:
        fit(read_json(scratch / "settings.json"), folder)
    except (FaultsmithError, OSError) as error:
        write_text(scratch / "error.txt", str(error))
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    _work(*map(Path, sys.argv[1:]))
