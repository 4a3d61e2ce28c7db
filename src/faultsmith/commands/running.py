"""What surrounds every command, from the command line and from Python alike."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from faultsmith.settings.commands import Command
from faultsmith.threads import sharing_cores
from faultsmith.training.device_choice import asking_for
from faultsmith.training.folders import guard


@contextmanager
def running(settings: Command, folder: Path) -> Iterator[None]:
    """Protect the folder, share the cores, and compute on the device that was asked for."""
    with guard(folder, settings), sharing_cores(), asking_for(settings.device):
        yield
