"""The absorber's batched training beside fits made one by one, and its parameter discovery on simulated runs."""

import tempfile

import numpy as np
import torch

import faultsmith
from faultsmith import config
from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import Sample, build_ensemble
from faultsmith.records.simulation import stream

SEEDS, ALONE = 100, 3  # one seed's kl is a fifth off, so a mean needs many


def batching():
    """Both go through `train`, and only the optimisation is timed."""

    def seconds(*overrides):
        with tempfile.TemporaryDirectory() as folder:
            outcome = faultsmith.train("node_ed_uncoupled", folder, overrides=["logger=csv", *overrides])
        return outcome.metrics["training_seconds"]

    together = seconds("model.ensemble.resampling=folds")
    alone = min(seconds("model.ensemble.members=1", f"seed={seed}") for seed in range(ALONE))
    print(f"500 fits: {together:.1f} s together; one takes {alone:.2f} s, so {500 * alone / together:.0f}x")


def discovery(model, gas, liquid):
    """Each seed is another 30 noisy runs, and one member of a model that starts `gas` and `liquid` times off."""
    settings = config.load("train", [f"model={model}"])
    spec, true = settings.model, settings.process["synthetic"]["constants"]
    settings.process["constants"] |= {"kg": gas * true["kg"], "kl": liquid * true["kl"]}
    column = Absorber(settings.process)
    runs = [column.simulate(30, stream(1000 + seed, "benchmark")) for seed in range(SEEDS)]
    sample = Sample(*(torch.stack(part).float() for part in zip(*runs, strict=True)), torch.ones(SEEDS, 30))
    network = build_ensemble(column, spec, SEEDS)
    network.prepare(sample)
    optimizer = torch.optim.Adam(network.parameters(), spec.learning_rate)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, spec.steps)
    for _ in range(spec.steps):
        optimizer.zero_grad()
        network.losses(sample)["loss"].sum().backward()
        optimizer.step()
        schedule.step()
    found = (column.given * network.shifts().detach().exp()).numpy() / [true["kg"], true["kl"]] - 1
    figures = " ".join(f"{value:>9.1%}" for value in [*found.mean(0), *np.abs(found).mean(0)])
    print(f"{model:8} {gas:>5.2f} {liquid:>5.2f} {figures}")


if __name__ == "__main__":
    torch.manual_seed(0)
    print(f"Over {SEEDS} seeds: start of kg, kl; error of the mean of kg, kl; mean absolute error of kg, kl")
    for name in ("node", "hybrid"):
        for start in ((3, 1 / 3), (1 / 3, 3)):
            discovery(name, *start)
    batching()
