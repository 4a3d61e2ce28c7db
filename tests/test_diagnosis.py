import numpy as np
import pytest
import torch
from conftest import SMOKE, wgs
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import faultsmith
from faultsmith import InputError, config
from faultsmith.diagnosis.network import Diagnoser
from faultsmith.diagnosis.scores import alarm_level, alarm_scores, class_scores, confusion, flagged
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


@pytest.fixture(scope="module")
def diagnoser(tmp_path_factory):
    sizes = ["data.per_class.added=150", "data.per_class.test=50", "trainer.max_steps=150", "model.source=equations"]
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
    own = load_process(config.load("simulate", [f"process={tmp_path / 'own.yaml'}"])["process"])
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


def test_a_verdict_depends_only_on_the_past(process, runs):
    network = Diagnoser(process, config.load("train", ["model=gru"])["model"])
    network.fit_scaling(runs.values, torch.rand(48, 3))
    changed = torch.cat([runs.values[:, :40], runs.values.flip(0)[:, 40:]], dim=1)
    before, after = network.judge(runs.values).logits, network.judge(changed).logits
    torch.testing.assert_close(before[:, :40], after[:, :40])
    assert not torch.allclose(before[:, 40], after[:, 40])


def test_the_diagnoser_cannot_be_given_the_conditions(process):
    with pytest.raises(InputError, match=r"model\.channels"):
        Diagnoser(process, config.load("train", ["model=gru", "model.channels=[T,f]"])["model"])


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
    assert faultsmith.diagnose(diagnoser.checkpoint, path).query("extrapolated").run.tolist() == ["2"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda frame: frame.drop(columns="Tc"), "Tc"), (lambda frame: frame.assign(q=-frame.q), "q")],
)
def test_a_missing_column_or_a_negative_flow_is_named(diagnoser, table, spoil, cause):
    frame, path = table
    spoil(frame).to_csv(path, index=False)
    with pytest.raises(InputError, match=rf"\b{cause}\b"):
        faultsmith.diagnose(diagnoser.checkpoint, path)
