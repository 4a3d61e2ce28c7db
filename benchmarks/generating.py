"""Time and score generation beside a diffusers model that trains as long on the same runs, and the paper's sampler."""

import argparse
import time
from dataclasses import replace

import torch
from diffusers import DDPMScheduler, DPMSolverMultistepScheduler, UNet1DModel

import faultsmith
from faultsmith import config
from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.diffusion.generator import Generator, open_generator
from faultsmith.diffusion.scores import Replayed
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, simulate_region, stream
from faultsmith.settings.models import Sampling
from faultsmith.training import checkpoints


class Peer:
    """diffusers' 1D U-Net with v-prediction, a cosine schedule and DPM-Solver++. Conditions are further channels."""

    def __init__(self, process, channels=(32, 64, 64)):
        self.process, width = process, len(process.channels)
        self.network = UNet1DModel(
            in_channels=width + len(process.conditions),
            out_channels=width,
            block_out_channels=channels,
            down_block_types=["DownResnetBlock1D"] * len(channels),
            up_block_types=["UpResnetBlock1D"] * (len(channels) - 1),
            mid_block_type="MidResTemporalBlock1D",
            out_block_type="OutConv1DBlock",
            time_embedding_type="positional",
            use_timestep_embedding=True,
            act_fn="mish",
        )
        self.schedule = DDPMScheduler(beta_schedule="squaredcos_cap_v2", prediction_type="v_prediction")

    def velocity(self, noisy, conditions, steps):
        return self.network(
            torch.cat([noisy, conditions[..., None].expand(-1, -1, noisy.shape[2])], dim=1), steps
        ).sample

    def train(self, observed, solved, spec, seconds, rate):
        """Draw batches from the observed and the collocation runs as Pg-CDDPM does."""
        runs = Runs.join([observed, solved])
        self.scales = torch.std_mean(runs.values.float(), (0, 1)), torch.std_mean(runs.conditions.float(), 0)
        values, conditions = (
            (part.float() - mean) / std
            for part, (std, mean) in zip((runs.values, runs.conditions), self.scales, strict=True)
        )
        optimizer, start = torch.optim.AdamW(self.network.parameters(), rate, fused=True), time.perf_counter()
        while (done := (time.perf_counter() - start) / seconds) < 1:
            optimizer.param_groups[0]["lr"] = rate * min(done / 0.02, 1 - done)
            picks = torch.cat(
                [
                    torch.randint(len(observed), (spec.batch_size,)),
                    torch.randint(len(observed), len(runs), (spec.collocation_batch,)),
                ]
            )
            clean, steps = values[picks].mT, torch.randint(1000, picks.shape)
            noise = torch.randn_like(clean)
            predicted = self.velocity(self.schedule.add_noise(clean, noise, steps), conditions[picks], steps)
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(predicted, self.schedule.get_velocity(clean, noise, steps)).backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            optimizer.step()

    @torch.inference_mode()
    def sample(self, conditions, rng):
        (std, mean), (spread, centre) = self.scales
        pieces = []
        for part in ((conditions.float() - centre) / spread).split(256):
            sampler = DPMSolverMultistepScheduler.from_config(self.schedule.config)
            sampler.set_timesteps(14)  # as many as ours takes
            x = torch.randn(len(part), len(std), self.process.rows, generator=rng)
            for step in sampler.timesteps:
                x = sampler.step(self.velocity(x, part, step.expand(len(x))), step, x).prev_sample
            pieces.append(x.mT * std + mean)
        return Runs(torch.cat(pieces).double().clamp(*self.process.bounds("limits")), conditions)


def measure(label, generator, count, scored=True):
    rng, process = stream(1, "benchmark"), generator.process
    conditions = draw_conditions(process, "rare", count, rng)
    start = time.perf_counter()
    runs = generator.sample(conditions, rng)
    speed = count / (time.perf_counter() - start)
    errors = Replayed.by(process, runs).rmse[:, process.names.index("T")] if scored else None
    print(
        f"{label:<24} {speed:>8.2f} runs/s",
        f"T replay median {errors.nanmedian():.3g} K, mean {errors.nanmean():.3g} K" if scored else "",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", default="outputs/benchmark", help="where a Pg-CDDPM is trained, or already is")
    parser.add_argument("--rate", type=float, default=2e-3, help="the peer's learning rate")
    arguments, settings = parser.parse_args(), config.load("train")
    outcome = faultsmith.train("pgcddpm", arguments.folder)
    checkpoint, sampler = checkpoints.load(outcome.folder, checkpoints.GENERATOR), settings.sampler
    process, seconds = checkpoint.process, outcome.metrics["training_seconds"]
    print(f"{torch.get_num_threads()} threads; both train for {seconds:.0f} s; conditions across the rare region")
    torch.manual_seed(0)
    observed = simulate_region(process, "observed", settings.data.train_runs, stream(0, "train"))
    solved = simulate_region(process, "collocation", settings.data.collocation_runs, stream(0, "solved 0"))
    (peer := Peer(process)).train(observed, solved, settings.model, seconds, arguments.rate)
    measure("diffusers", peer, 2048)
    for label, physics in (("network alone", False), ("default", True)):
        measure(label, open_generator(checkpoint, replace(sampler, physics=physics)), 2048)
    # Speed does not depend on the weights, so the paper's network is left untrained.
    paper = config.load("train", ["experiment=paper"]).model
    measure(
        "paper, 1,000 steps",
        Generator(process, Denoiser(process, paper), Sampling(**paper.sampler.plain(), tolerance=sampler.tolerance)),
        32,
        False,
    )


if __name__ == "__main__":
    main()
