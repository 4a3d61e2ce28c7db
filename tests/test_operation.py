import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import STORED
from scipy.signal import lfilter
from scipy.stats import iqr

import faultsmith
from faultsmith import InputError
from faultsmith.diffusion.samplers import multistep
from faultsmith.diffusion.schedule import cosine
from faultsmith.monitoring.report import ORIGINS
from faultsmith.operation.autoregression import fit_linear
from faultsmith.operation.generator import open_generator
from faultsmith.operation.habits import FREE
from faultsmith.operation.hidden_setting import find_setting
from faultsmith.operation.job import Prepared
from faultsmith.operation.network import RowDenoiser
from faultsmith.operation.past import FEATURES
from faultsmith.operation.rivals import autoregression, bootstrap
from faultsmith.operation.steadying import fit_steady, plain_writer
from faultsmith.operation.writer import SAMPLING_STEPS, Writer, draw_scores
from faultsmith.records.history import History
from faultsmith.records.tables import NamedFrame
from faultsmith.records.tags import Tags
from faultsmith.training import checkpoints

STORED_GENERATOR = STORED.parent / "format_2" / "operation.ckpt"
PLANT = ["process=jacketed", "process.constants.UA=620", "process.constants.k0=8.5e9"]
TAGS = ["T", "C", "Tc", "Q", "Ti", "Tci", "T_set", "valve", "Qc"]


def train(folder, table, model, *overrides):
    table.to_csv(folder / "healthy.csv", index=False)
    settings = ["data=table", f"data.path={folder / 'healthy.csv'}", "logger=csv", *overrides]
    return faultsmith.train(model, folder / "model", overrides=settings)


def history_of(table):
    source = NamedFrame("table", table.assign(time=np.arange(len(table))))
    return History.read(Tags.of_table(source, {}), source, None)


@pytest.fixture(scope="module")
def healthy():
    return faultsmith.simulate(rows=3000, seed=0, overrides=PLANT).round(dict.fromkeys(TAGS, 2) | {"C": 4})


@pytest.fixture(scope="module")
def jacketed(tmp_path_factory, healthy):
    return train(tmp_path_factory.mktemp("jacketed"), healthy, "pgcddpm", "process=jacketed", "model.steps=20")


@pytest.fixture(scope="module")
def pumped(tmp_path_factory):
    """A pump that is noisy only while it is on, which no autoregression of the change can express."""
    rng = np.random.default_rng(0)
    on = np.cumsum(rng.random(4000) < 0.03) % 2
    table = pd.DataFrame({"pump": on, "flow": (5 * on + (0.05 + 0.45 * on) * rng.standard_normal(4000)).round(3)})
    outcome = train(
        tmp_path_factory.mktemp("pumped"),
        table.assign(time=range(4000)),
        "operation",
        "process=none",
        "model.steps=300",
    )
    return outcome.folder, table


def test_the_network_learns_what_an_untrained_one_and_an_autoregression_miss(pumped):
    folder, table = pumped
    checkpoint, history = checkpoints.load(folder), history_of(table)
    untrained = Prepared(history, None, checkpoint.model, 0)

    def loudness(source):
        pump, flow = source(6000, np.random.default_rng(1)).T
        return iqr(flow[pump == 1]) / iqr(flow[pump == 0])

    assert 5 < loudness(open_generator(checkpoint).writer) < 15  # the plant's is 10
    assert loudness(Writer(untrained.linear, untrained.module.network)) < 1.5
    assert loudness(autoregression(history, None)) < 1.5


def test_a_switch_keeps_its_levels_and_its_pace(pumped):
    pump = faultsmith.generate(pumped[0], rows=20_000)["pump"]
    assert set(pump) == {0, 1}
    assert (pump.diff().abs() > 0).mean() == pytest.approx((pumped[1]["pump"].diff().abs() > 0).mean(), rel=0.25)


def test_without_equations_a_sensor_can_be_biased_or_frozen(pumped):
    usual = faultsmith.generate(pumped[0], rows=50)["flow"]
    biased = faultsmith.generate(pumped[0], rows=50, fault="flow_bias", size=2, onset=10)["flow"]
    frozen = faultsmith.generate(pumped[0], rows=50, fault="flow_frozen", onset=10)["flow"]
    assert (biased - usual).to_numpy() == pytest.approx(2.0 * (np.arange(50) >= 10))
    assert list(frozen) == [*usual[:10], *[usual[9]] * 40]


def test_a_switch_cannot_be_biased(pumped):
    with pytest.raises(InputError, match="pump is a switch"):
        faultsmith.generate(pumped[0], fault="pump_bias", size=0.5)


def test_the_kernel_samples_as_the_sampler_does_with_the_network(pumped):
    linear = open_generator(checkpoints.load(pumped[0])).writer.linear
    torch.manual_seed(0)
    network = RowDenoiser(2, np.array([], int), 8).requires_grad_(False)
    for part in (network.own, network.shared):
        part.last.normal_(0, 0.1), part.biases.normal_(0, 0.3)
    features, noise, modes = torch.randn(1, 2, FEATURES), torch.randn(1, 2), torch.full((1, 2), FREE)

    def sample(weight):
        def denoise(x, time):
            alpha, sigma = cosine(times := torch.tensor([time]))
            return alpha * x + weight * sigma * sum(network(features, modes, x.float(), times))

        return multistep(denoise, cosine, lambda: noise, SAMPLING_STEPS)

    writer = Writer(linear, network)
    drawn = draw_scores(writer.weights, writer.sampling, features.numpy().ravel(), modes[0].numpy(), noise[0].numpy())
    assert drawn == pytest.approx((sample(1) * noise / sample(0))[0].numpy(), abs=1e-4)
    assert drawn != pytest.approx(noise[0].numpy(), abs=0.02)


def test_the_autoregression_recovers_a_known_process():
    values = lfilter([1], [1, -1.2, 0.4], np.random.default_rng(0).standard_normal(6000))
    drawn = autoregression(history_of(pd.DataFrame({"x": values})), None)(30_000, np.random.default_rng(1))[:, 0]
    assert drawn.var() == pytest.approx(1.4 / (0.6 * (1.4**2 - 1.2**2)), rel=0.1)
    assert np.corrcoef(drawn[1:], drawn[:-1])[0, 1] == pytest.approx(1.2 / 1.4, abs=0.015)


@pytest.mark.parametrize("swing", [0, 3])
def test_a_daily_cycle_is_kept_across_a_gap_and_none_is_made_up(swing):
    hours = np.delete(np.arange(24 * 60), np.s_[700:731])
    drift = lfilter([0.5], [1, -0.8], np.random.default_rng(0).standard_normal(len(hours)))
    table = pd.DataFrame({"time": pd.to_datetime(hours, unit="h"), "air": swing * np.sin(hours * np.pi / 12) + drift})
    source = NamedFrame("table", table)
    writer = plain_writer(*fit_steady(History.read(Tags.of_table(source, {}), source, None), None))
    waves = [np.fft.rfft(writer(2400, np.random.default_rng(seed))[:, 0])[100] / 1200 for seed in range(4)]
    assert np.abs(waves) == pytest.approx([swing] * 4, abs=0.3)
    assert np.ptp(np.angle(waves)) > 1  # records begin at any hour


def test_a_tags_resolution_and_ramp_rate_are_found_and_the_bootstrap_keeps_to_recorded_rows():
    rng = np.random.default_rng(0)
    ramps = np.cumsum(np.repeat(rng.choice([*[0] * 8, 0.25, -0.25], 60), 10))
    table = pd.DataFrame(
        {"set": ramps, "converter": 3.1 + 0.0732421 * rng.integers(40, size=600), "exact": rng.random(600)}
    )
    habits = fit_linear(history := history_of(table), None)[0].habits
    assert habits.grid[1] == pytest.approx([0.25, 0.0732421, 0])
    assert list(habits.resting) == [0] and sorted(habits.moves[0, :3]) == [-0.25, 0, 0.25]
    assert np.isin(bootstrap(history, 20)(500, rng)[:, 2], table["exact"]).all()


def test_a_setting_is_found_under_noise_but_not_in_a_drift():
    rng = np.random.default_rng(0)
    setting = np.cumsum(
        np.concatenate(
            [np.r_[np.zeros(150), np.full(rows, way)] for rows, way in [(8, 1), (5, -1), (6, 1), (9, -1)] * 2]
        )
    )
    found = find_setting(setting + lfilter([0.3], [1, -0.6], rng.standard_normal(len(setting))))
    assert np.abs(found - setting).mean() < 0.15
    assert find_setting(lfilter([1], [1, -0.998], rng.standard_normal(1300))) is None


@pytest.mark.parametrize("first", [0, 700, 1400])
def test_a_short_record_gives_no_generator_that_runs_away(healthy, first):
    table = healthy[["T", "C", "Tc", "Q", "Ti", "Tci", "valve", "Qc"]][first : first + 330]
    run = plain_writer(*fit_steady(history_of(table), None))(3000, np.random.default_rng(5))
    assert (np.sqrt(np.mean((run - table.mean().to_numpy()) ** 2, axis=0)) < 1.6 * table.std()).all()


def test_the_stored_generator_gives_what_it_gave():
    found = faultsmith.generate(STORED_GENERATOR, rows=3000, fault="fouling", size=0.2, onset=1000)
    expected = pd.read_csv(STORED_GENERATOR.with_suffix(".csv"), index_col=0)
    # Another processor's last bit can change a rounding, and so the rows that follow: only their statistics last.
    assert found[TAGS].diff().std().to_numpy() == pytest.approx(expected["change"].to_numpy(), rel=0.15)
    assert (abs(found[TAGS][1000:].mean() - expected["faulty"]) < expected["sd"]).all()


def test_a_running_plants_record_gives_a_private_generator_of_records_like_it(jacketed, healthy):
    made = faultsmith.generate(jacketed.folder, rows=9000)
    assert list(made) == list(healthy) and checkpoints.load(jacketed.folder).private
    assert made[TAGS].diff().std().to_numpy() == pytest.approx(healthy[TAGS].diff().std().to_numpy(), rel=0.3)
    error = made["T"] - made["T_set"]
    assert (made["valve"].diff() - 1.3 * error + 1.2 * error.shift()).abs().max() < 0.04  # the controller's law
    assert (made["T_set"].diff() == 0).mean() > 0.85 and (made["Tc"] == made["Tc"].round(2)).all()
    assert not made[["Q", "Ti", "C"]].merge(healthy[["Q", "Ti", "C"]]).size > 30


@pytest.mark.parametrize(
    ("fault", "size"), [("fouling", 0.2), ("catalyst", 0.2), ("coolant_pressure", 0.1), ("T_bias", 2)]
)
def test_a_generated_fault_has_the_effect_that_it_has_on_the_plant(jacketed, fault, size):
    def effect(make):
        usual, faulty = make(), make(fault=fault, size=size, onset=100, ramp=30)
        assert usual[:100][TAGS].equals(faulty[:100][TAGS])
        assert list(faulty["fault"][99:101]) == ["healthy", fault] and faulty["fault_size"].iloc[-1] == size
        return (faulty[TAGS] - usual[TAGS])[200:].mean().to_numpy() * scale

    scale = np.array([1, 200, 1, 1, 1, 1, 1, 0.3, 0.1])
    true = effect(lambda **course: faultsmith.simulate(rows=3000, overrides=PLANT, **course))
    made = effect(lambda **course: faultsmith.generate(jacketed.folder, rows=3000, **course))
    assert np.linalg.norm(made - true) < 0.2 * np.linalg.norm(true)


def test_only_a_faulty_sensor_reads_past_its_limits(jacketed):
    generator, rng = open_generator(checkpoints.load(jacketed.folder)), np.random.default_rng(0)
    columns = [replace(each, limits=(0, 0.15)) if each.name == "C" else each for each in generator.tags.columns]
    generator = replace(generator, tags=replace(generator.tags, columns=columns))
    assert generator.record(rng, generator.fault("catalyst"), np.full(300, 0.6))[:, 1].max() == 0.15
    assert generator.record(rng, generator.fault("C_bias"), np.full(300, 0.2))[:, 1].min() > 0.2


def test_a_longer_record_begins_with_the_shorter_and_runs_differ(jacketed):
    short, long = (faultsmith.generate(jacketed.folder, 2, rows=rows, seed=3) for rows in (40, 5000))
    assert short.equals(long.groupby("run").head(40).reset_index(drop=True))
    assert not np.allclose(short["Q"][:40], short["Q"][40:])


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"fault": "leak"}, "unknown fault 'leak'; choose from fouling"),
        ({"fault": "Ti_bias"}, "needs size"),
        ({"fault": "fouling", "size": 2}, "at most 1"),
        ({"fault": "fouling", "rows": 10, "onset": 50}, "outside the record"),
        ({"severity": "disaster"}, "severity= is for short runs"),
        ({"overrides": ["noise=false"]}, "noise= is for short runs"),
        ({"overrides": ["region=rare"]}, "region= is for short runs"),
    ],
)
def test_a_bad_order_is_refused(jacketed, order, message):
    with pytest.raises(InputError, match=message):
        faultsmith.generate(jacketed.folder, **order)


def test_other_checkpoints_say_what_to_train():
    with pytest.raises(InputError, match="model=operation or monitor"):
        faultsmith.generate(STORED / "pgcddpm.ckpt", rows=100)
    with pytest.raises(InputError, match="holds no generator"):
        faultsmith.generate(STORED_GENERATOR.with_name("monitor.ckpt"))


def test_indices_that_do_not_fit_are_refused_before_a_kernel_sees_them(jacketed):
    checkpoint = checkpoints.load(jacketed.folder)
    checkpoint.about["operation"]["regression"]["chosen"][0, 0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        open_generator(checkpoint)


def test_a_monitor_holds_a_generator_and_reports_which_source_taught_it(tmp_path, pumped):
    small = ["process=none", "model.steps=5", "model.generated_steps=4000", "model.examples=2000"]
    outcome = train(tmp_path, pumped[1][:900].assign(time=range(900)), "monitor", *small)
    losses = {key.split("/")[1]: value for key, value in outcome.metrics.items() if re.fullmatch("source/.*/loss", key)}
    assert set(losses) == set(ORIGINS) and len(set(losses.values())) == 4
    best = min(losses, key=lambda name: losses[name] * (0.95 if name == "replay" else 1))
    assert f"added to: {ORIGINS[best].lower()}" in html.unescape(outcome.report.read_text())
    assert len(faultsmith.monitor(outcome.folder, faultsmith.generate(outcome.folder, rows=30))) == 30
