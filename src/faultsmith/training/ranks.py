"""Train on several devices, each rank in a process of its own.

Lightning's launcher would run the user's command again, which breaks in a sweep, a study or a notebook.
"""

import os

from lightning.fabric.plugins.environments import SLURMEnvironment
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch.utilities import rank_zero_only


def launched_elsewhere() -> bool:
    """Whether torchrun, SLURM or we ourselves already started this process as one rank."""
    return "LOCAL_RANK" in os.environ or (SLURMEnvironment.detect() and int(os.environ.get("SLURM_NTASKS", 1)) > 1)


def is_leader() -> bool:
    """Whether this process is rank 0, which alone writes."""
    return vars(rank_zero_only)["rank"] == 0


def environments(count: int) -> dict[str, dict[str, str]]:
    """Return the variables by which `count` processes on this machine find each other."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port()), "WORLD_SIZE": str(count)}
    return {f"rank {rank}": shared | {"LOCAL_RANK": str(rank)} for rank in range(count)}
