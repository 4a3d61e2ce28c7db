"""Train on several devices, each rank in a process of its own.

Lightning's launcher would run the user's command again, which breaks in a sweep, a study or a notebook.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lightning.fabric.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch import Trainer
from lightning.pytorch.utilities import rank_zero_only

Brief = Callable[[Any], Any]


def launched_elsewhere() -> bool:
    """Whether torchrun, SLURM or we ourselves already started this process as one rank."""
    return "LOCAL_RANK" in os.environ or _is_slurm_task()


def cluster_environment() -> ClusterEnvironment:
    """Say who started the ranks. Lightning would believe SLURM's variables even for ranks that we start in one task."""
    if TorchElasticEnvironment.detect():
        return TorchElasticEnvironment()
    return SLURMEnvironment() if _is_slurm_task() else LightningEnvironment()


@contextmanager
def briefing(trainer: Trainer) -> Iterator[Brief]:
    """Yield a function that hands rank 0's argument to the ranks that torchrun or SLURM started beside it.

    They wait in that call. If rank 0 leaves without making it, they get None.
    """
    waiting = trainer.num_devices * trainer.num_nodes > 1 and launched_elsewhere()
    if waiting:
        trainer.strategy.setup_environment()

    def brief(message: Any) -> Any:
        nonlocal waiting
        send, waiting = waiting, False
        return trainer.strategy.broadcast(message) if send else message

    try:
        yield brief
    finally:
        with suppress(RuntimeError):  # the others may have been stopped
            brief(None)


def is_leader() -> bool:
    """Whether this process is rank 0, which alone writes."""
    return vars(rank_zero_only)["rank"] == 0


def environments(count: int) -> dict[str, dict[str, str]]:
    """Return the variables by which `count` processes on this machine find each other."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(find_free_network_port()), "WORLD_SIZE": str(count)}
    return {f"rank {rank}": shared | {"LOCAL_RANK": str(rank)} for rank in range(count)}


def _is_slurm_task() -> bool:
    return int(os.environ.get("SLURM_NTASKS", 1)) > 1 and SLURMEnvironment.detect()
