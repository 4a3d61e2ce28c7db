"""C-DDPM and Pg-CDDPM as LightningModules."""

from collections.abc import Callable

import torch
from torch import Tensor

from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.plants.process import Process
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import draw_conditions, draw_drivers, simulate_region, stream
from faultsmith.settings.models import CddpmSettings, PgCddpmSettings
from faultsmith.solving.residual import carried_defects, row_defects
from faultsmith.training.checkpoints import GENERATOR, Checkpoint
from faultsmith.training.learner import Learner

DRIVER_WEIGHT = 0.2  # their loss is mostly irreducible, and its noise should not drown the states'
STATE_TIME_POWER = 0.3  # the states' stage matters most at high noise, where it must predict from the drivers
DEFECT_SCALE = 0.05  # scaled defect past which the physics loss grows linearly
RESIDUAL_RUNS = 8  # of a batch, which the physics loss checks
UNSEEN_WEIGHT = 20.0  # of the physics loss on the network's own runs, which must outweigh the observed ones
COLLOCATION_RUNS = 4096  # for a module that is built without data.collocation_runs


class CDDPM(Learner):
    """A conditional denoising diffusion model that learns from the observed runs alone."""

    role = GENERATOR
    network: Denoiser
    spec: CddpmSettings

    def __init__(self, process: Process, spec: CddpmSettings, seed: int = 0) -> None:
        super().__init__(spec, seed)
        self.process = process
        self.network = Denoiser(process, spec)
        self.about = {"process": process.spec, "coverage": torch.empty(0, 2, len(process.conditions))}

    @classmethod
    def described_by(cls, checkpoint: Checkpoint, seed: int) -> "CDDPM":
        process, spec = checkpoint.process, checkpoint.model.as_a(CddpmSettings)
        if isinstance(spec, PgCddpmSettings):
            return PgCDDPM(process, spec, seed, checkpoint.about.get("collocation_runs", COLLOCATION_RUNS))
        return CDDPM(process, spec, seed)

    def prepare(self, train: Runs) -> None:
        """Take the scaling from the training runs."""
        self.network.fit_scaling(train.values, train.conditions)

    def denoise(
        self, values: Tensor, conditions: Tensor, aim: Callable[[Tensor, Tensor], Tensor] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Noise runs and denoise them. Return each run's loss, its predicted clean run and how far to trust that.

        `aim` turns the last stage's clean and predicted runs into its targets, which otherwise are the clean ones.
        """
        network = self.network
        squares = torch.zeros_like(values)
        for stage in range(network.stages):
            # Generated inputs are always held, though a plant's recorded ones may not be.
            clean = network.encode(network.hold_inputs(values) if stage < network.stages - 1 else values, stage)
            time = (1 - torch.rand(len(clean), device=clean.device)) ** (STATE_TIME_POWER if stage else 1)
            alpha, sigma = network.schedule(time[:, None, None])
            current = network.stage_of == stage
            noisy = torch.where(current, alpha * clean + sigma * network.tie(torch.randn_like(clean)), clean)
            predicted = network(noisy, conditions, time, stage)
            target = aim(clean, predicted.detach()) if aim and stage == network.stages - 1 else clean
            errors = (predicted - target) * current
            squares = squares + (errors * alpha / sigma if network.prediction == "noise" else errors).square()
        if knee := self.spec.robust:
            states = squares[..., : network.states].mean(2)
            drivers = (
                squares[..., network.states :].mean(1).sum(1) / max(len(self.process.inputs), 1) + states[:, 0] / 2
            )
            losses = DRIVER_WEIGHT * drivers + pseudo_huber(states[:, 1:], knee).mean(1)
        else:
            losses = squares.mean((1, 2))
        trust = torch.ones_like(time) if network.stages > 1 else alpha.flatten().square()
        return losses, network.decode(predicted, stage), trust

    def losses(self, values: Tensor, conditions: Tensor) -> dict[str, Tensor]:
        loss = self.denoise(values, conditions)[0].mean()
        return {"loss": loss, "data": loss}

    def validation_step(self, batch: tuple[Tensor, Tensor]) -> None:
        self.reseed("validation")
        self.log("validation/loss", self.denoise(*batch)[0].mean(), batch_size=len(batch[0]))


class PgCDDPM(CDDPM):
    """C-DDPM with a physics loss, and with collocation on runs solved from the process's own equations.

    Without collocation, the physics loss is taken on runs that the network generates across the collocation region.
    That needs two stages: a network that chose its own drivers could learn one true run and repeat it.
    """

    spec: PgCddpmSettings
    solved_values: Tensor
    solved_conditions: Tensor

    def __init__(
        self, process: Process, spec: PgCddpmSettings, seed: int = 0, collocation_runs: int = COLLOCATION_RUNS
    ) -> None:
        super().__init__(process, spec, seed)
        self.collocation_runs = self.about["collocation_runs"] = collocation_runs
        self.residual_weight = spec.physics_weight * spec.residual_weight
        self.collocation_weight = spec.physics_weight * spec.collocation_weight
        self.explores = bool(self.residual_weight) and not self.collocation_weight and self.network.stages > 1

    @property
    def added_runs(self) -> int:
        """How many runs of the collocation region join this device's batch."""
        return -(-self.spec.collocation_batch // self.trainer.world_size)

    def on_fit_start(self) -> None:
        # Each rank solves its own share. Buffers would be overwritten with rank 0's.
        if self.collocation_weight:
            count = -(-self.collocation_runs // self.trainer.world_size)
            runs = simulate_region(self.process, "collocation", count, stream(self.seed, f"solved {self.global_rank}"))
            self.solved_values = runs.values.float().to(self.device)
            self.solved_conditions = runs.conditions.float().to(self.device)

    def physics_loss(self, values: Tensor, conditions: Tensor) -> Tensor:
        """Return each run's (batch,) robust mean defect, in units of the states' spread."""
        with torch.autocast(values.device.type, enabled=False):
            defects = row_defects(self.process, values, conditions) / self.network.std[1:, : self.network.states]
        return pseudo_huber(defects.square().mean(2), DEFECT_SCALE).mean(1)

    def losses(self, values: Tensor, conditions: Tensor) -> dict[str, Tensor]:
        if self.explores:
            return self._losses_with_own_runs(values, conditions)
        observed = len(values)
        if self.collocation_weight:
            chosen = torch.randint(len(self.solved_values), (self.added_runs,), device=self.device)
            values = torch.cat([values, self.solved_values[chosen]])
            conditions = torch.cat([conditions, self.solved_conditions[chosen]])
        losses, predicted, trust = self.denoise(values, conditions)
        terms = {"data": losses[:observed].mean()}
        total = terms["data"]
        if self.collocation_weight:
            terms["collocation"] = losses[observed:].mean()
            total = total + self.collocation_weight * terms["collocation"]
        if self.residual_weight:
            checked = slice(None, None, -(-len(values) // RESIDUAL_RUNS))
            terms["physics"] = (trust[checked] * self.physics_loss(predicted[checked], conditions[checked])).mean()
            total = total + self.residual_weight * terms["physics"]
        return terms | {"loss": total}

    def _losses_with_own_runs(self, values: Tensor, conditions: Tensor) -> dict[str, Tensor]:
        """Denoise generated runs beside the observed ones. Their error is the drift that their own defects imply."""
        network, observed = self.network, len(values)
        own = self._generate()

        def aim(clean: Tensor, predicted: Tensor) -> Tensor:
            mended = predicted[observed:].clone()
            with torch.autocast(clean.device.type, enabled=False):
                runs, spread = network.decode(mended, 1), network.std[-1, : network.states]
                mended[:, 1:, : network.states] -= carried_defects(self.process, runs, own.conditions, spread)
            return torch.cat([clean[:observed], mended])

        losses = self.denoise(torch.cat([values, own.values]), torch.cat([conditions, own.conditions]), aim)[0]
        data, physics = losses[:observed].mean(), UNSEEN_WEIGHT * losses[observed:].mean()
        return {"data": data, "physics": physics, "loss": data + self.residual_weight * physics}

    @torch.no_grad()
    def _generate(self) -> Runs:
        """Draw conditions and drivers at random, and let the network write the states from pure noise."""
        network, count, rng = self.network, self.added_runs, torch.default_generator
        conditions = draw_conditions(self.process, "collocation", count, rng).to(network.mean)
        drivers = network.encode(draw_drivers(self.process, count, rng).to(network.mean), 1)
        noisy = torch.where(network.stage_of == 1, torch.randn_like(drivers), drivers)
        states = network(noisy, conditions, noisy.new_ones(count), 1)
        torch.clear_autocast_cache()  # its weights were cast without gradients
        return Runs(network.decode(states, 1), conditions)


def pseudo_huber(squares: Tensor, knee: float) -> Tensor:
    """Turn squared errors into a loss that is quadratic below `knee` and linear above."""
    return (squares + knee**2).sqrt() - knee
