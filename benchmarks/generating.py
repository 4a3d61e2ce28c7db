"""Time default generation beside the paper's network and sampler, and stream many runs to Parquet."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import faultsmith
from faultsmith import config
from faultsmith.data.simulation import draw_conditions, stream
from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.diffusion.generator import Generator
from faultsmith.jobs import checkpoints


def runs_per_second(generator, count):
    rng = stream(1, "benchmark")
    conditions = draw_conditions(generator.process, "rare", count, rng)
    start = time.perf_counter()
    generator.sample(conditions, rng)
    return count / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", help="a Pg-CDDPM; by default one is trained in outputs/benchmark")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1, 10_000, 100_000])
    arguments = parser.parse_args()
    path = arguments.checkpoint or faultsmith.train("pgcddpm", "outputs/benchmark").checkpoint
    checkpoint, sampler = checkpoints.load(path, checkpoints.GENERATOR), config.load("train")["sampler"]

    # Speed does not depend on the weights, so the paper's network is left untrained.
    paper = config.load("train", ["experiment=paper"])["model"]
    slow = Generator(checkpoint.process, Denoiser(checkpoint.process, paper), sampler | paper["sampler"])
    baseline = runs_per_second(slow, 32)
    print(f"{'paper, 1,000 steps':<22} {baseline:>8.2f} runs/s")
    for label, physics in (("default", True), ("network alone", False)):
        speed = runs_per_second(checkpoint.generator(sampler | {"physics": physics}), 4096)
        print(f"{label:<22} {speed:>8.0f} runs/s {speed / baseline:>6.0f}x")

    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as folder:
            settings = [f"checkpoint={path}", f"runs={size}", f"out={Path(folder, 'runs.parquet')}"]
            command = [sys.executable, "-m", "faultsmith", "generate", f"hydra.run.dir={folder}", *settings]
            start = time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stderr=subprocess.DEVNULL).pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed")
        print(f"{size:>7} runs to Parquet {time.perf_counter() - start:>7.1f} s {usage.ru_maxrss / 2**20:>6.2f} GB")


if __name__ == "__main__":
    main()
