"""Call one of our functions in several fresh processes, which end when this one does."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from faultsmith import errors
from faultsmith.files import read_json, write_json
from faultsmith.garbage import collect_seldom
from faultsmith.messages import show_messages


def launch(
    function: Callable[..., None], arguments: Sequence[Any], environments: Mapping[str, Mapping[str, str]]
) -> None:
    """Run a process for each named environment, sharing out the threads. If one fails, stop the rest and raise."""
    threads = {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // len(environments), 1))}
    with tempfile.TemporaryDirectory() as scratch, FileLock(Path(scratch, "parent.lock")):
        Path(scratch, "call.pickle").write_bytes(pickle.dumps((function, arguments)))  # only we can enter the folder
        command = [sys.executable, "-m", __name__, scratch]
        workers = [
            subprocess.Popen(command, stdin=subprocess.DEVNULL, env={**os.environ, **threads, **environment})
            for environment in environments.values()
        ]
        try:
            while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
                time.sleep(0.1)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
        if (reason := Path(scratch, "error.json")).exists():
            kind, message = read_json(reason)
            raise getattr(errors, kind, errors.FaultsmithError)(message)
        for name, code in zip(environments, codes, strict=True):
            if code:
                raise errors.FaultsmithError(f"{name} ended with exit code {code}")


def _exit_with_parent(scratch: Path) -> None:
    """Wait for the parent's lock. A thread that blocked on a pipe instead would deadlock SciPy's import on Windows."""
    try:
        FileLock(scratch / "parent.lock").acquire(poll_interval=0.1)
    finally:
        os._exit(1)


def _work(scratch: Path) -> None:
    collect_seldom()
    threading.Thread(target=_exit_with_parent, args=[scratch], daemon=True).start()
    if os.environ.get("LOCAL_RANK", "0") == "0":
        show_messages()
    function, arguments = pickle.loads((scratch / "call.pickle").read_bytes())
    try:
        function(*arguments)
    except (errors.FaultsmithError, OSError) as error:
        write_json(scratch / "error.json", [type(error).__name__, str(error)])
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    _work(Path(sys.argv[1]))
