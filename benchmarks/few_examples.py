"""Do added runs help a monitor that has only the first rows of one labelled run of each fault?

FOLDER holds the tables healthy, faults, test and truth, as for monitoring.py. The later rows of the labelled runs are
the validation. There jitter chooses its strength and C-DDPM its training length, on the first seed. The test records
are then scored once for each method and seed.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from monitoring import read

import faultsmith
from faultsmith.diffusion.samplers import multistep
from faultsmith.diffusion.schedule import cosine
from faultsmith.diffusion.unet import UNet
from faultsmith.monitoring.events import score

ADDED = 8  # runs of each fault


def jitter(runs, healthy, strength, seed):
    """Add noise that is correlated across the tags as the healthy record's changes are."""
    rng, covariance = np.random.default_rng(seed), np.cov(np.diff(healthy, axis=0).T) / 2
    copies = np.tile(runs, (ADDED, 1, 1))
    return copies + strength * rng.multivariate_normal(np.zeros(len(covariance)), covariance, copies.shape[:2])


def cddpm(runs, healthy, steps, seed):
    """Train the U-Net on runs (fault, row, tag), conditioned on the fault, in the healthy record's principal axes."""
    torch.manual_seed(seed)
    values, vectors = np.linalg.eigh(np.corrcoef(healthy.T))
    whitener = (vectors / np.sqrt(values)) @ vectors.T / healthy.std(0)[:, None]
    white = runs @ whitener
    mean, sd = white.mean(1, keepdims=True), white.std(1, keepdims=True)
    clean, labels = torch.tensor((white - mean) / sd).float(), torch.eye(len(runs))
    network = UNet(clean.shape[2], 0, len(runs), clean.shape[1], [64, 64], 0)

    def denoise(x, time):
        alpha, sigma = cosine(time[:, None, None])
        return alpha * x + sigma * network(x, labels, time, 0)

    optimizer = torch.optim.Adam(network.parameters(), 0.003)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    for _ in range(steps):
        alpha, sigma = cosine((time := 1 - torch.rand(len(clean)))[:, None, None])
        optimizer.zero_grad()
        ((denoise(alpha * clean + sigma * torch.randn_like(clean), time) - clean) / sigma).square().mean().backward()
        optimizer.step()
        decay.step()
    with torch.no_grad():
        drawn = [
            multistep(lambda x, t: denoise(x, torch.full((len(x),), t)), cosine, lambda: torch.randn_like(clean), 24)
            for _ in range(ADDED)
        ]
    return np.concatenate([(each.numpy() * sd + mean) @ np.linalg.inv(whitener) for each in drawn])


METHODS = {
    "nothing": (lambda runs, *_: runs[:0], [None]),
    "jitter": (jitter, [0.2, 0.6]),
    "C-DDPM": (cddpm, [300, 2000]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    healthy, labelled, test, truth = (read(arguments.folder, name) for name in ("healthy", "faults", "test", "truth"))
    tags, early = list(healthy.columns.drop(["run", "time"])), labelled.groupby("run").cumcount() < arguments.rows
    given = labelled[early]
    runs = given[tags].to_numpy().reshape(-1, arguments.rows, len(tags))

    def train(place, add, setting, seed):
        rows = np.concatenate([runs, add(runs, healthy[tags].to_numpy(), setting, seed)]).reshape(-1, len(tags))
        table = pd.DataFrame(rows, columns=tags).assign(run=np.arange(len(rows)) // arguments.rows)
        place.mkdir()
        table.assign(**{name: np.resize(given[name], len(rows)) for name in ("time", "fault")}).to_parquet(
            place / "faults.parquet"
        )
        data = [f"data.path={next(arguments.folder.glob('healthy.*'))}", f"data.faults={place / 'faults.parquet'}"]
        settings = ["process=none", "data=table", *data, "logger=csv", f"seed={seed}"]
        return faultsmith.train("monitor", place / "monitor", overrides=settings).folder

    def judge(monitor, table, labels):
        verdicts = faultsmith.monitor(monitor, table[["run", "time", *tags]])
        columns = [verdicts[name].to_numpy() for name in ("run", "time", "alarm", "fault")]
        return score(*columns, labels.to_numpy(object), faultsmith.Monitor(monitor).faults)

    with tempfile.TemporaryDirectory() as scratch:
        for method, (add, settings) in METHODS.items():
            for seed in range(arguments.seeds):
                monitors = {each: train(Path(scratch, f"{method}_{each}_{seed}"), add, each, seed) for each in settings}
                later = labelled["fault"].mask(early, "skip")
                named = {each: judge(monitor, labelled, later)["named"] for each, monitor in monitors.items()}
                settings = [best := max(named, key=named.get)]
                found = judge(monitors[best], test, truth["truth"])
                tried = ", ".join(f"{share:.3f} at {each}" for each, share in named.items())
                tested = ", ".join(f"{key} {found[key]:.4f}" for key in ("false_alarms", "detected", "named"))
                print(f"{method}, seed {seed}. Validation: named {tried}. Test: {tested}", flush=True)


if __name__ == "__main__":
    main()
