"""Draw runs from a trained denoiser."""

from collections import Counter

import torch
from torch import Tensor

from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.diffusion.guidance import Guide
from faultsmith.diffusion.samplers import SAMPLERS, USUAL_STEPS
from faultsmith.errors import NumericalError
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.settings.commands import SamplerSettings
from faultsmith.settings.models import CddpmSettings, Sampling
from faultsmith.solving.residual import replay_rmse
from faultsmith.solving.solve import solve
from faultsmith.training.checkpoints import Checkpoint

NETWORK_BATCH = 256  # runs in one forward pass; more would spill out of the cache
STEPS_PER_STATE_STEP = 6  # given their drivers, states are nearly certain and need few steps
TIGHTENINGS = (10.0, 100.0)
REDRAWS = 3
MOST_REDRAWN = 0.01  # beyond this share, redrawing could thin out the runs that are hard to solve


class Generator:
    """Samples runs. `counts` tallies the runs drawn, those corrected further and those drawn again."""

    def __init__(self, process: Process, denoiser: Denoiser, settings: Sampling) -> None:
        self.process, self.denoiser, self.settings = process, denoiser.eval(), settings
        self.spread = denoiser.std[-1, : denoiser.states].cpu()
        self.counts: Counter[str] = Counter()

    @torch.no_grad()
    def sample(self, conditions: Tensor, rng: torch.Generator, given: Tensor | None = None, opening: int = 0) -> Runs:
        """Return a run for each row of `conditions`, with its physics residual as the note "residual".

        `given` (run, time, channel) fixes every entry that is not NaN; its states fill the first `opening` rows.
        """
        if given is None:
            given = conditions.new_full((len(conditions), *self.denoiser.mean.shape), torch.nan)
        guide = Guide(self.process, conditions, given, opening)
        values, residual = self._draw(guide, rng)
        self.counts["drawn"] += len(values)
        if self.settings.physics:
            for _ in range(REDRAWS):
                failed = ~(residual <= self.settings.tolerance)
                if not 0 < failed.sum() <= max(MOST_REDRAWN * len(values), 1):
                    break
                self.counts["redrawn"] += int(failed.sum())
                values[failed], residual[failed] = self._draw(guide[failed], rng)
            if failures := int((~(residual <= self.settings.tolerance)).sum()):
                raise NumericalError(
                    f"{failures} of {len(values)} runs miss sampler.tolerance={self.settings.tolerance:g} "
                    "however they are corrected"
                )
        if not values.isfinite().all():
            raise NumericalError("the network gave values that are not finite")
        return Runs(values, conditions, {"residual": residual.nan_to_num(torch.inf)})

    @torch.no_grad()
    def carry_on(self, runs: Runs, given: Tensor, lengths: Tensor) -> Runs:
        """Make runs as long as `lengths` (run,), along the inputs of `given` (run, time, channel).

        The network makes runs of one length, so the equations take over from its last row. Later rows are NaN.
        """
        rows, values, residual = self.process.rows, given.clone(), runs.notes["residual"].clone()
        values[:, :rows] = runs.values
        for first in range(rows - 1, given.shape[1] - 1, rows):
            past = first if self.process.timed or self.process.delays else 0  # earlier rows that the equations need
            going, part = lengths > first + 1, slice(first - past, first + rows + 1)
            real = torch.arange(given.shape[1])[part] < lengths[going, None]
            piece, conditions = self.process.limited(values[going, part]), runs.conditions[going]
            # A run that ends within this piece holds its last inputs, so that it can be solved with the rest.
            piece = piece[torch.arange(len(piece))[:, None], real.cumsum(1) - 1]
            solved = solve(self.process, piece, conditions, start=past)
            values[going, first + 1 : part.stop] = solved.masked_fill(~real[..., None], torch.nan)[:, past + 1 :]
            gaps = (replay_rmse(self.process, solved, conditions, start=past) / self.spread).amax(1)
            residual[going] = torch.maximum(residual[going], gaps.nan_to_num(torch.inf))
        return Runs(values, runs.conditions, runs.notes | {"residual": residual})

    def _draw(self, guide: Guide, rng: torch.Generator) -> tuple[Tensor, Tensor]:
        """Return runs and their residuals. Runs that fail are corrected further, not replaced."""
        values = torch.zeros_like(guide.given)
        for stage in range(self.denoiser.stages):
            values = self._reverse(values, stage, guide, rng)
        residual = guide.residual(values, self.spread)
        if self.settings.physics:
            self.counts["corrected further"] += int((~(residual <= self.settings.tolerance)).sum())
            for tighten in TIGHTENINGS:
                failed = ~(residual <= self.settings.tolerance)
                if failed.any():
                    values[failed] = guide[failed].project(values[failed], tighten)
                    residual[failed] = guide[failed].residual(values[failed], self.spread, tighten)
        return values, residual

    def _reverse(self, values: Tensor, stage: int, guide: Guide, rng: torch.Generator) -> Tensor:
        """Run one stage's reverse diffusion, correcting the predicted clean run at every step."""
        denoiser, steps, device = self.denoiser, self.settings.steps, self.denoiser.mean.device
        projected = self.settings.physics and stage == denoiser.stages - 1
        if stage:
            # With the drivers settled, one projection lands on the solution and further steps would repeat it.
            steps = 1 if projected else -(-steps // STEPS_PER_STATE_STEP)
        settled, given = (denoiser.encode(each.float().to(device), stage) for each in (values, guide.given))
        current, free = denoiser.stage_of == stage, given.isnan()
        conditions = guide.conditions.float().to(device).split(NETWORK_BATCH)

        def denoise(x: Tensor, time: float) -> Tensor:
            batches = zip(torch.where(current, x, settled).split(NETWORK_BATCH), conditions, strict=True)
            clean = torch.cat([denoiser(x, c, x.new_full((len(x),), time), stage) for x, c in batches])
            if projected:
                solved = denoiser.encode(guide.project(denoiser.decode(clean, stage).cpu().double()).to(device), stage)
                clean = torch.where(solved.isnan(), clean, solved)
            return torch.where(free, clean, given)

        def noise() -> Tensor:
            return denoiser.tie(torch.randn(values.shape, generator=rng).to(device))

        clean = SAMPLERS[self.settings.method](denoise, denoiser.schedule, noise, steps)
        values = denoiser.decode(clean, stage).cpu().double()
        return guide.limit(values) if projected else guide.pin(self.process.snap(values))


def open_generator(checkpoint: Checkpoint, asked: SamplerSettings) -> Generator:
    """Build a checkpoint's generator. Sampler settings that are null take the model's own."""
    spec = checkpoint.model.as_a(CddpmSettings)
    own, method = spec.sampler, asked.method or spec.sampler.method
    settings = Sampling(
        method=method,
        steps=asked.steps or (own.steps if method == own.method else USUAL_STEPS[method]),
        physics=own.physics if asked.physics is None else asked.physics,
        tolerance=asked.tolerance,
    )
    return Generator(checkpoint.process, checkpoint.fill(Denoiser(checkpoint.process, spec)), settings)
