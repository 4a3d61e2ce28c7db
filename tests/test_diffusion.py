from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from conftest import wgs

from faultsmith import NumericalError, config
from faultsmith.diffusion.denoiser import Denoiser
from faultsmith.diffusion.generator import Generator
from faultsmith.diffusion.module import PgCDDPM
from faultsmith.diffusion.samplers import SAMPLERS
from faultsmith.diffusion.schedule import cosine, linear
from faultsmith.records.simulation import draw_conditions, simulate_region, stream
from faultsmith.settings.models import Sampling
from faultsmith.solving.residual import carried_defects, replay_rmse
from faultsmith.training.muon import Muon, orthogonalise

SAMPLER = Sampling.parse({"method": "multistep", "steps": 4, "physics": True, "tolerance": 1e-3})


def model(*overrides):
    return config.load("train", overrides).model


def untrained(process, runs, *overrides):
    denoiser = Denoiser(process, model(*overrides))
    denoiser.fit_scaling(runs.values, runs.conditions)
    return denoiser


@pytest.mark.parametrize(
    ("name", "schedule", "steps"),
    [("multistep", cosine, 24), ("ancestral", cosine, 400), ("ancestral", linear(1e-4, 2e-2, 1000), 1000)],
)
def test_a_sampler_recovers_a_gaussian_from_its_analytic_denoiser(name, schedule, steps):
    mean, std, rng = 2.0, 0.7, stream(0, "gaussian")

    def denoise(x, time):
        alpha, sigma = schedule(torch.tensor(time))
        return mean + alpha * std**2 / (alpha**2 * std**2 + sigma**2) * (x - alpha * mean)

    drawn = SAMPLERS[name](denoise, schedule, lambda: torch.randn(20_000, generator=rng), steps)
    assert (float(drawn.mean()), float(drawn.std())) == pytest.approx((mean, std), abs=0.02)


def test_the_papers_schedule_keeps_the_signal_that_its_betas_imply():
    alpha, sigma = linear(1e-4, 1e-2, 1000)(torch.tensor([0, 0.001, 1]).double())
    assert alpha.square().tolist() == pytest.approx([1, 1 - 1e-4, 0.0063], abs=2e-5)
    torch.testing.assert_close(alpha**2 + sigma**2, torch.ones(3).double())


def test_the_physics_loss_is_near_zero_on_true_runs_and_reaches_the_rate_law(runs):
    process = wgs()
    module = PgCDDPM(process, model(), 0, 0)
    module.prepare(runs)
    constants = [process.constants[name].requires_grad_() for name in ("k0", "Ea")]
    true = module.physics_loss(runs.values.float(), runs.conditions.float()).median()
    wrong = module.physics_loss(runs.values.float(), runs.conditions.roll(1, 0).float()).mean()
    assert true < 0.01
    assert wrong > 10 * true
    assert all(gradient.isfinite() and gradient != 0 for gradient in torch.autograd.grad(wrong, constants))


@pytest.mark.parametrize(
    ("override", "terms"),
    [
        ("model.physics_weight=2", {"physics", "collocation"}),
        ("model.residual_weight=0", {"collocation"}),
        ("model.collocation_weight=0", {"physics"}),
        ("experiment=paper", {"physics"}),
    ],
)
def test_the_total_loss_is_the_weighted_sum_of_the_terms_that_are_on(process, runs, override, terms):
    spec = model(override)
    module = PgCDDPM(process, spec, 0, 8)
    module.trainer = SimpleNamespace(world_size=1, global_rank=0)
    module.prepare(runs)
    module.on_fit_start()
    found = module.losses(runs.values[:2].float(), runs.conditions[:2].float())
    assert set(found) == {"loss", "data", *terms}
    physics = spec.residual_weight * found.get("physics", 0) + spec.collocation_weight * found.get("collocation", 0)
    torch.testing.assert_close(found["loss"], found["data"] + spec.physics_weight * physics)


def test_carried_defects_add_up_to_the_error_against_a_whole_solve(process, runs):
    spread = runs.values[..., :5].std((0, 1))
    error = 0.01 * torch.randn(48, 1, 5, generator=stream(0, "")).double() * torch.linspace(0, 1, 100)[1:, None]
    values = runs.values.clone()
    values[:, 1:, :5] += error * spread
    missed = (carried_defects(process, values, runs.conditions, spread) - error).norm(dim=(1, 2))
    assert (missed / error.norm(dim=(1, 2))).median() < 0.1
    assert carried_defects(process, runs.values, runs.conditions, spread).abs().median() < 1e-4


def test_carried_defects_are_bounded_on_nonsense(process, runs):
    nonsense = runs.values.float() + 300 * torch.randn(runs.values.shape, generator=stream(0, ""))
    drifts = carried_defects(process, nonsense, runs.conditions.float(), runs.values[..., :5].std((0, 1)).float())
    assert drifts.norm(dim=2).max() < 2.001


@cache
def errors_after(steps, override):
    """Train on short observed runs, and return the median T error of the network alone, by region."""
    torch.manual_seed(0)
    process = wgs("process.rows=30")
    observed = simulate_region(process, "observed", 128, stream(0, "train"))
    module = PgCDDPM(process, model("model.collocation_batch=8", override), 0, 0)
    module.trainer = SimpleNamespace(world_size=1, global_rank=0)
    module.prepare(observed)
    module.on_fit_start()
    optimizer = Muon(module.parameters(), 0.0)
    for step in range(steps):
        chosen, optimizer.param_groups[0]["lr"] = torch.randint(128, (8,)), 0.02 * (1 - step / steps)
        optimizer.zero_grad()
        module.losses(observed.values[chosen].float(), observed.conditions[chosen].float())["loss"].backward()
        optimizer.step()
    generator, rng, errors = Generator(process, module.network, replace(SAMPLER, physics=False)), stream(0, "test"), {}
    for region in ("observed", "rare"):
        made = generator.sample(draw_conditions(process, region, 64, rng), rng)
        errors[region] = replay_rmse(process, made.values, made.conditions)[:, 4].median()
    return errors


def test_the_denoiser_alone_learns_to_follow_the_equations():
    before, after = (errors_after(steps, "model.physics_weight=0")["observed"] for steps in (0, 180))
    assert after < before / 4


def test_the_physics_loss_extrapolates_where_the_data_do_not_with_no_solved_run():
    with mock.patch("faultsmith.diffusion.module.simulate_region", side_effect=AssertionError("a run was solved")):
        guided = errors_after(180, "model.collocation_weight=0")["rare"]
    assert guided < errors_after(180, "model.physics_weight=0")["rare"] / 2


def test_the_drivers_stage_cannot_see_the_states(process, runs):
    denoiser = untrained(process, runs)
    torch.nn.init.normal_(denoiser.network.head.weight)
    x = torch.randn(2, 100, 7)
    other = torch.where(denoiser.stage_of == 1, torch.randn(2, 100, 7), x)
    first, second = (denoiser(each, runs.conditions[:2], torch.full((2,), 0.5), 0) for each in (x, other))
    torch.testing.assert_close(first[:, denoiser.stage_of == 0], second[:, denoiser.stage_of == 0])


@pytest.mark.parametrize("overrides", [[], ["model.drivers_first=false", "model.memory=0"]])
def test_corrected_runs_obey_the_equations_whatever_the_network(process, runs, overrides):
    denoiser = untrained(process, runs, *overrides)
    corrected = Generator(process, denoiser, SAMPLER).sample(runs.conditions, stream(0, ""))
    alone = Generator(process, denoiser, replace(SAMPLER, physics=False)).sample(runs.conditions, stream(0, ""))
    low, high = process.bounds("range")[:, 5:]
    assert replay_rmse(process, corrected.values, runs.conditions, 100)[:, 4].max() < 0.1
    assert corrected.values.min() >= 0
    assert ((corrected.values[..., 5:] >= low) & (corrected.values[..., 5:] <= high)).all()
    assert alone.notes["residual"].min() > 100 * corrected.notes["residual"].max()


def test_runs_that_miss_the_tolerance_are_corrected_further_and_not_replaced(process, runs):
    denoiser = untrained(process, runs)
    easy, strict = (Generator(process, denoiser, replace(SAMPLER, tolerance=tolerance)) for tolerance in (1, 2e-5))
    first, second = (generator.sample(runs.conditions, stream(0, "")) for generator in (easy, strict))
    assert strict.counts["corrected further"] == (first.notes["residual"] > 2e-5).sum() > 0
    assert second.notes["residual"].max() <= 2e-5
    assert strict.counts["redrawn"] == 0
    torch.testing.assert_close(first.values[..., 5:], second.values[..., 5:])


def test_a_tolerance_that_cannot_be_met_is_an_error(process, runs):
    generator = Generator(process, untrained(process, runs), replace(SAMPLER, tolerance=1e-15))
    with pytest.raises(NumericalError, match="4 of 4 runs miss"):
        generator.sample(runs.conditions[:4], stream(0, ""))


def test_muon_keeps_a_matrixs_singular_vectors_and_levels_its_singular_values():
    matrix = torch.randn(40, 20, generator=stream(0, ""))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix[None])[0] @ right.T
    torch.testing.assert_close(core, torch.eye(20), rtol=0.35, atol=1e-3)
