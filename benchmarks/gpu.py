"""A training step on a GPU, replayed as a CUDA graph and launched from Python, and on the same machine's CPU.

python benchmarks/gpu.py [MODEL ...]
"""

import sys
import tempfile
import time
from contextlib import nullcontext, suppress
from unittest import mock

import torch

import faultsmith
from faultsmith.training import learner
from faultsmith.training.saving import Saver

WARM_UP, SECONDS = 10, 1.0
FEW = "data.per_class={observed:40,added:40,validation:8,test:8}"
MODELS = {
    "pgcddpm": ["data.collocation_runs=512"],
    "pgcddpm paper": ["experiment=paper"],
    "gru": [FEW],
    "node": [],
    "procgnn": ["data.samples=200"],
    "balanced": ["data.samples=200"],
}


class TimedError(Exception):
    pass


def step_time(name, device, cache, recorded=True):
    """Return the milliseconds of a whole step, with its batch, Lightning and the update."""
    stamps = []

    def end(_, trainer, *__):
        if trainer.global_step == WARM_UP or (stamps and time.perf_counter() > stamps[0][0] + SECONDS):
            torch.cuda.synchronize()
            stamps.append((time.perf_counter(), trainer.global_step))
        if len(stamps) == 2:
            raise TimedError

    settings = [
        f"device={device}",
        f"cache={cache}",
        "logger=csv",
        "trainer.max_steps=9999",
        "trainer.val_check_interval=9999",
    ]
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(Saver, "on_train_batch_end", end),
        nullcontext() if recorded else mock.patch.object(learner, "record_step", return_value=None),
        suppress(TimedError),
    ):
        faultsmith.train(name.split()[0], folder, overrides=[*MODELS[name], *settings])
    (first, begun), (last, done) = stamps
    return 1000 * (last - first) / (done - begun)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {torch.get_num_threads()} CPU threads")
    print("| Model | GPU, as a graph (ms) | GPU, from Python (ms) | CPU (ms) |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as cache:
        for name in sys.argv[1:] or MODELS:
            times = [step_time(name, "gpu", cache), step_time(name, "gpu", cache, False), step_time(name, "cpu", cache)]
            print(f"| {name} | {' | '.join(f'{each:.1f}' for each in times)} |", flush=True)
