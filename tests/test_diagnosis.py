from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import SMOKE, STORED, wgs
from hypothesis import given
from hypothesis import strategies as st
from reference import CHANNELS, reactor_hazard, reactor_record
from sklearn import metrics

import faultsmith
from faultsmith import InputError, config
from faultsmith.diagnosis import doubts
from faultsmith.diagnosis.loading import build_diagnoser
from faultsmith.diagnosis.scores import alarm_level, alarm_scores, cause_scores, class_scores, confusion, flagged
from faultsmith.diffusion.scores import distribution_scores
from faultsmith.plants.hazard import CLASSES, class_counts, hazard_score, severity, thresholds
from faultsmith.plants.loading import load_process
from faultsmith.records.by_class import draw_by_class
from faultsmith.records.runs import Runs
from faultsmith.records.simulation import simulate_region, stream
from faultsmith.reporting.intervals import prefixed


def steady(hydrogen, kelvin):
    values = torch.zeros(1, 100, 7, dtype=torch.float64)
    values[..., 3], values[..., 4] = hydrogen, kelvin
    return values


def record(conditions, *inputs, start=(1.75, 3.25, 0.2, 0.2, 525)):
    """Return a table solved by SciPy, from inputs given as (rows, Tc, q)."""
    rows, *levels = np.array(inputs).T
    held = np.repeat(np.stack(levels, axis=1), rows.astype(int), axis=0)
    return pd.DataFrame(reactor_record(start, held, *conditions), columns=CHANNELS)


def late_ignition(row):
    """Return two windows of a cold reactor that ignites at about `row`."""
    return record((0.6, 1.5), (row - 9, 350, 100), (209 - row, 500, 150), start=(1.49, 2.99, 0.01, 0.01, 439))


@pytest.fixture(scope="module")
def diagnoser(tmp_path_factory):
    sizes = ["data.per_class.added=300", "data.per_class.test=50", "trainer.max_steps=500"]
    return faultsmith.train("gru", tmp_path_factory.mktemp("gru"), overrides=[*SMOKE, *sizes])


@pytest.fixture
def table(tmp_path):
    frame = faultsmith.simulate(40, {"f": [0.5, 0.7], "f_Ea": [1.35, 1.6]}, seed=5)
    frame.to_csv(tmp_path / "plant.csv", index=False)
    return frame, tmp_path / "plant.csv"


def test_the_score_adds_its_two_contributions_and_spares_the_start_up(process):
    values = steady(0.75, 600)
    values[0, 9, 4], values[0, 10, 4] = 900, 690
    assert {name: float(part) for name, part in process.hazard(values).items()} == pytest.approx(
        {"overheating": 0.1, "lost_yield": 0.375}
    )


@pytest.mark.parametrize(
    ("hydrogen", "kelvin", "expected"),
    [
        (1.21, 600, "normal"),
        (1.19, 600, "slight"),
        (0.79, 600, "extreme"),
        (0.29, 600, "disaster"),
        (2, 891, "disaster"),
    ],
)
def test_classes_begin_at_their_thresholds(process, hydrogen, kelvin, expected):
    assert CLASSES[severity(process, steady(hydrogen, kelvin))] == expected


def test_only_a_start_up_is_spared(process):
    values = steady(1.5, 600).repeat(2, 1, 1)
    values[:, 3, 4] = 730
    assert hazard_score(process, values, torch.tensor([True, False])).tolist() == pytest.approx([0, 0.2])


@pytest.mark.parametrize(
    ("written", "later"),
    [
        ("run.x[:, 20:].amax(1)", "x.max(1)"),
        ("run.x[:, 20:].amax(1) * run.u.mean(1) + run.x[:, 5:].sum(1)", "x.max(1) * u.mean(1) + x.sum(1)"),
        ("((run.x * run.u)[:, 20:] > 0.3).sum(1) / run.k", "(x * u > 0.3).sum(1) / 2"),
        ("(run.x[:, 21:] - run.x[:, 20:-1]).amax(1)", "np.diff(x).max(1)"),
        ("(run.x[:, 9:][:, 1:] * run.u[:, 10:] * run.k).mean(dim=1)", "2 * (x * u).mean(1)"),
        ("(run.x.diff(dim=1) * run.u[:, 1:]).amax(1)", "(np.diff(x) * u[:, 1:]).max(1)"),
        ("(run.x[:, 20:] - run.x[:, 0][:, None]).amin(1)", "(x - x[:, :1]).min(1)"),
        ("run.x[:, -10:].mean(1) + run.x[:, -1]", "x[:, -10:].mean(1) + x[:, -1]"),
    ],
)
def test_a_users_hazard_function_reads_every_row_of_a_later_window(tmp_path, written, later):
    (tmp_path / "own.py").write_text(f"def hazard(run):\n    return {{'risk': {written}}}")
    channels = "states: {x: {range: [0, 1]}}, inputs: {u: {range: [0, 1]}}"
    (tmp_path / "own.yaml").write_text(f"{{dt: 1, time_unit: s, rows: 30, {channels}, constants: {{k: 2}}}}")
    own = load_process(config.load("simulate", [f"process={tmp_path / 'own.yaml'}"]).process)
    values = torch.rand(20, 30, 2, generator=stream(0, ""), dtype=torch.float64)
    expected = eval(later, {"np": np, "x": values[..., 0].numpy(), "u": values[..., 1].numpy()})
    assert hazard_score(own, values, torch.zeros(20, dtype=torch.bool)).numpy() == pytest.approx(expected)


def test_thresholds_must_rise():
    with pytest.raises(InputError, match="rising"):
        thresholds(wgs("process.hazard.thresholds.slight=0.5"))


@given(st.lists(st.integers(0, 40), min_size=4, max_size=4).filter(any))
def test_runs_drawn_by_class_come_in_exactly_the_numbers_asked(process, wanted):
    rng = stream(0, "")

    def draw(count):
        return Runs(steady(0, 600) + 1.5 * torch.rand(count, 1, 1, generator=rng), torch.zeros(count, 2))

    assert class_counts(process, Runs.join(list(draw_by_class(process, draw, wanted, 5000))).values) == wanted


@pytest.mark.parametrize("anywhere", ["true", "false"])
@pytest.mark.parametrize("rows", [100, 83])
def test_a_verdict_depends_only_on_the_past(runs, anywhere, rows):
    spec = config.load("train", ["model=gru", f"model.anywhere={anywhere}"]).model
    network, values = build_diagnoser(wgs(f"process.rows={rows}"), spec), runs.values[:, :rows]
    network.fit_scaling(values, torch.rand(48, 3))
    changed = torch.cat([values[:, :42], values.flip(0)[:, 42:]], dim=1)
    before, after = network.judge(values).logits, network.judge(changed).logits
    torch.testing.assert_close(before[:, :42], after[:, :42])
    assert not torch.allclose(before[:, 42], after[:, 42])


def test_the_diagnoser_cannot_be_given_the_conditions(process):
    with pytest.raises(InputError, match=r"model\.channels"):
        build_diagnoser(process, config.load("train", ["model=gru", "model.channels=[T,f]"]).model)


def test_scores_agree_with_scikit_learn():
    rng = stream(0, "")
    probabilities, labels = torch.randn(200, 4, generator=rng).softmax(1), torch.randint(4, (200,), generator=rng)
    scores, judged = class_scores(probabilities, labels), probabilities.argmax(1)
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(labels, judged, average="macro"))
    assert scores["macro_f1_low"] < scores["macro_f1"] < scores["macro_f1_high"]
    assert scores["recall_slight"] == pytest.approx(metrics.recall_score(labels, judged, average=None)[1])
    assert (confusion(prefixed("test", scores), "test") == metrics.confusion_matrix(labels, judged)).all()


def test_an_alarm_latches_and_its_warning_time_is_what_is_left_of_the_run():
    suspicion = torch.tensor([[0, 0.9, 0, 0, 0], [0, 0, 0, 0, 0], [0.2, 0.3, 0.1, 0, 0]])
    labels = torch.tensor([3, 3, 0])
    scores = alarm_scores(flagged(suspicion, alarm_level(suspicion, labels)), labels, dt=2)
    assert (scores["false_alarms"], scores["detected"], scores["warning_time"]) == (0, 0.5, 3)


def test_a_generator_that_repeats_a_training_run_is_exposed(process):
    true, fresh, train = (simulate_region(process, "rare", 200, stream(seed, "")) for seed in range(3))
    honest = distribution_scores(process, fresh, true, train)
    repeated = distribution_scores(process, train[torch.zeros(200, dtype=torch.long)], true, train)
    assert (honest["copies"], honest["input_spread"]) == pytest.approx((0, 1), abs=0.04)
    assert (repeated["copies"], repeated["input_spread"]) == pytest.approx((1, 0), abs=1e-9)
    assert repeated["yield_distance"] > 2 * honest["yield_distance"]


def test_a_briefly_trained_diagnoser_gets_most_runs_right(diagnoser, table):
    frame, path = table
    verdicts = faultsmith.diagnose(diagnoser.checkpoint, path)
    assert list(verdicts.columns[:6]) == ["run", "severity", *(f"p_{name}" for name in CLASSES)]
    assert verdicts.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)
    assert np.mean(verdicts.severity.to_numpy() == frame.groupby("run").severity.first().to_numpy()) > 0.8
    assert diagnoser.metrics["mixed/macro_f1"] > 0.8


def test_an_unfinished_run_gets_the_verdict_of_that_step(diagnoser, table, tmp_path):
    frame, path = table
    frame[frame.time < 2.95].drop(columns=["f", "f_Ea"]).to_csv(tmp_path / "early.csv", index=False)
    steps = faultsmith.diagnose(diagnoser.checkpoint, path, per_step=True)
    early = faultsmith.diagnose(diagnoser.checkpoint, tmp_path / "early.csv")
    assert len(steps) == len(frame)
    assert early.p_disaster.to_numpy() == pytest.approx(steps[steps.rows == 30].p_disaster.to_numpy(), abs=1e-4)


def test_the_end_of_a_long_run_is_judged_with_the_rows_before_it(diagnoser, table):
    record = table[0].drop(columns=["run", "time"])[:203]
    whole, end = (faultsmith.diagnose(diagnoser.checkpoint, part) for part in (record, record[-100:]))
    assert whole.time.tolist() == [9.9, 19.9, 20.2]
    assert whole.p_disaster.iloc[-1] == pytest.approx(end.p_disaster[0], abs=1e-5)
    assert len(faultsmith.diagnose(diagnoser.checkpoint, record, per_step=True)) == 203


def test_readings_beyond_the_training_runs_are_marked(diagnoser, table):
    frame, path = table
    frame.loc[frame.run == 2, "q"] = 400
    frame.to_csv(path, index=False)
    marked = faultsmith.diagnose(diagnoser.checkpoint, path).query("extrapolated")
    assert marked.run.tolist() == ["2"]
    assert "q is beyond" in marked.reason.item()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda frame: frame.drop(columns="Tc"), "Tc"), (lambda frame: frame.assign(q=-frame.q), "q")],
)
def test_a_missing_column_or_a_negative_flow_is_named(diagnoser, table, spoil, cause):
    frame, path = table
    spoil(frame).to_csv(path, index=False)
    with pytest.raises(InputError, match=rf"\b{cause}\b"):
        faultsmith.diagnose(diagnoser.checkpoint, path)


def test_a_healthy_reactor_at_steady_state_is_normal(diagnoser):
    steady_state = record((1, 1), (300, 425, 110))
    for table in (steady_state, steady_state[100:], steady_state[:101]):
        verdicts = faultsmith.diagnose(diagnoser.checkpoint, table)
        assert (verdicts.severity == "normal").all()
        assert not verdicts.extrapolated.any()
        assert ((verdicts.f_estimate - 1).abs() < np.minimum(2 * verdicts.f_sd, 0.1)).all()


@pytest.mark.parametrize("row", [103, 115])
def test_an_ignition_counts_wherever_in_a_later_window_it_falls(diagnoser, row):
    table = late_ignition(row)
    true = reactor_hazard(table.to_numpy()[100:], start_up=False)
    for given_rows in (table, table[100:]):
        verdict = faultsmith.diagnose(diagnoser.checkpoint, given_rows).iloc[-1]
        assert verdict.hazard_estimate == pytest.approx(true, abs=0.02)
        assert verdict.severity != "normal"


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda table: table, ""),
        (lambda table: table.assign(T=550), "T looks frozen"),
        (lambda table: table.assign(T=1.4 * table["T"]), "T looks wrongly scaled"),
        (lambda table: table.assign(CO=table.H2, H2=table.CO), "CO and H2 look swapped"),
    ],
)
def test_a_faulty_sensor_is_named(diagnoser, spoil, reason):
    disaster = record((0.55, 1.58), (20, 480, 80), (30, 360, 140), (20, 450, 90), (30, 380, 120))
    verdict = faultsmith.diagnose(diagnoser.checkpoint, spoil(disaster)).iloc[0]
    assert (verdict.extrapolated, verdict.reason) == (bool(reason), reason)
    assert 0.3 - 1e-6 <= verdict.f_estimate <= 1


def test_a_stored_diagnoser_of_start_ups_marks_every_other_window():
    table = record((1, 1), (300, 425, 110))
    assert faultsmith.diagnose(STORED / "gru.ckpt", table).reason.str.contains("start-ups").tolist() == [0, 1, 1]
    assert "start-ups" in faultsmith.diagnose(STORED / "gru.ckpt", table[200:]).reason.item()


def test_a_diagnoser_of_start_ups_tells_a_later_window_from_its_few_sensors(monkeypatch):
    monkeypatch.setattr(doubts, "RECORDS", 400)
    spec = config.load("train", ["model=gru", "model.anywhere=false", "model.channels=[T,Tc,q]"]).model
    values = torch.tensor(record((1, 1), (200, 390, 110)).to_numpy()).reshape(2, 100, 7)
    assert 500 < values[1, 0, 4] < 550
    (network := build_diagnoser(wgs(), spec)).fit_scaling(values, torch.rand(2, 3))
    first, rows = torch.tensor([True, True]), (np.array([0, 1]), np.array([99, 99]))
    reasons = doubts.Doubts(network, early=True).reasons(values[..., 4:], first, *rows, torch.zeros(2, 1))
    assert reasons.tolist() == ["", "trained on start-ups only, and this is none"]


def test_always_guessing_healthy_shows_in_the_scores_of_causes(process):
    true = torch.tensor([[1.0, 1.0]] * 98 + [[0.6, 1.0]] * 2)
    scores = cause_scores(process, torch.ones(100, 2), torch.full((100, 2), 0.01), true)
    assert (scores["cause_error_f"], scores["cause_within_2sd_f"]) == pytest.approx((0.008, 0.98))
    assert (scores["faulty_cause_error_f"], scores["faulty_cause_within_2sd_f"]) == pytest.approx((0.4, 0))
    assert "faulty_cause_error_f_Ea" not in scores


def test_each_kind_of_fault_is_estimated_though_most_runs_are_healthy(tmp_path):
    own = [f"process={Path(__file__).with_name('three_faults.yaml')}"]
    sizes = ["data.per_class.added=100", "data.per_class.observed=100", "trainer.max_steps=500"]
    outcome = faultsmith.train("gru", tmp_path, overrides=[*own, *SMOKE[:2], *sizes])
    for name, size, tolerance in (("foul", 0.6, 0.06), ("act", 0.7, 0.06), ("bias", 3, 1)):
        runs = faultsmith.simulate(10, {name: size}, overrides=[*own, "noise=true"])
        verdicts = faultsmith.diagnose(outcome.checkpoint, runs)
        errors = (verdicts[f"{name}_estimate"] - size).abs()
        assert errors.mean() < tolerance
        assert (errors < 2 * verdicts[f"{name}_sd"]).mean() >= 0.8
