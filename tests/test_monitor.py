import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import STORED, command
from hypothesis import given, settings
from hypothesis import strategies as st

import faultsmith
from faultsmith import InputError

TAGS = ["T", "C", "Tc", "Q", "Ti", "Tci", "T_set", "valve", "Qc"]
QUICK = ["data=table", "logger=csv", "model.generated_steps=100000", "model.examples=40000", "model.steps=700"]
QUICK += ["model.operation=null", "model.source=replay"]
STORED_MONITOR = STORED.parent / "format_2" / "monitor.ckpt"
# The plant's constants are not the example's.
PLANT = ["process=jacketed", "process.constants.UA=620", "process.constants.k0=8.5e9"]


def record(rows=500, seed=1, **fault):
    return faultsmith.simulate(rows=rows, seed=seed, overrides=PLANT, **fault)


def train(folder, process, table, *overrides):
    table.to_csv(folder / "healthy.csv", index=False)
    settings = [f"process={process}", f"data.path={folder / 'healthy.csv'}", *QUICK, *overrides]
    return faultsmith.train("monitor", folder / "monitor", overrides=settings)


@pytest.fixture(scope="module")
def healthy():
    return record(3800, seed=0)


@pytest.fixture(scope="module")
def trained(tmp_path_factory, healthy):
    return train(tmp_path_factory.mktemp("equations"), "jacketed", healthy)


@pytest.fixture(scope="module")
def plain(tmp_path_factory, healthy):
    return train(tmp_path_factory.mktemp("plain"), "none", healthy)


@pytest.fixture(scope="module")
def fouled():
    return record(fault="fouling", size=0.2, onset=200)


@pytest.mark.parametrize(
    ("fault", "size"),
    [("catalyst", 0.2), ("C_low", -0.015), ("Qc_gain", -0.08), ("coolant_pressure", 0.1), ("T_bias", 2)],
)
def test_a_fault_with_no_example_is_named_sized_and_dated(trained, fault, size):
    verdicts = faultsmith.monitor(trained.folder, record(fault=fault, size=size, onset=200)[["time", *TAGS]])
    (event,) = faultsmith.events(verdicts).itertuples()
    assert (event.fault, event.ongoing) == (fault, True)
    assert event.size == pytest.approx(size, rel=0.3)
    assert 200 <= event.start <= 215
    assert 185 <= event.onset <= event.start


def test_a_healthy_plant_raises_few_alarms(trained, plain):
    days = record(6000, seed=2)
    for monitor in (trained, plain):
        assert faultsmith.monitor(monitor.folder, days)["alarm"].mean() < 0.015


def test_the_report_sets_the_networks_beside_untrained_ones_and_the_usual_detectors(trained):
    metrics, page = trained.metrics, trained.report.read_text()
    assert metrics["generated/named"] > 0.65 > 0.35 > metrics["untrained_networks/generated/named"]
    assert metrics["generated/detected"] > metrics["pca/generated/detected"] > 0.4
    assert 0 < metrics["reach/fouling/smallest"] < 0.15
    assert all(words in page for words in ("Smallest caught", "Dynamic PCA", "Smoothed T2", "cannot tell apart"))


def test_what_nobody_declared_is_unknown_with_its_tag(trained):
    table = record()
    table.loc[200:, "C"] += 0.015 * np.sin(np.arange(300) / 2)
    (event,) = faultsmith.events(faultsmith.monitor(trained.folder, table)).itertuples()
    assert (event.fault, event.tags.split(", ")[0]) == ("unknown", "C")


def test_healthy_data_alone_name_a_biased_and_a_frozen_sensor(plain):
    biased, frozen = record(), record()
    biased.loc[200:, "Qc"] += 10
    frozen.loc[200:, "Ti"] = frozen["Ti"][200]
    last = faultsmith.monitor(plain.folder, biased).iloc[-1]
    assert (last["fault"], last["tags"].split(", ")[0], last["size"]) == ("Qc_bias", "Qc", pytest.approx(10, rel=0.4))
    assert faultsmith.monitor(plain.folder, frozen)["fault"][215:].eq("Ti_frozen").all()


def test_labelled_runs_teach_faults_with_no_equations(tmp_path, healthy):
    faults = {"catalyst": 0.2, "coolant_pressure": 0.12}
    runs = [
        record(400, 10 + at, fault=name, size=size).assign(run=at)
        for at, (name, size) in enumerate([*faults.items()] * 2)
    ]
    pd.concat(runs).to_csv(tmp_path / "faults.csv", index=False)
    outcome = train(tmp_path, "none", healthy, f"data.faults={tmp_path / 'faults.csv'}")
    assert outcome.metrics["recorded/named"] > 0.7
    for name, size in faults.items():
        assert (
            faultsmith.monitor(outcome.folder, record(fault=name, size=size, onset=200))["fault"][250:].eq(name).mean()
            > 0.8
        )


def test_an_alarm_clears_soon_after_its_fault(trained):
    table = record(900)
    table.loc[200:499, "C"] -= 0.02
    (event,) = faultsmith.events(faultsmith.monitor(trained.folder, table)).itertuples()
    assert event.fault == "C_low"
    assert 499 <= event.end < 560


@pytest.mark.parametrize("tag", ["Q", "T", "valve", "Qc"])
def test_a_silent_tag_and_a_gap_raise_no_alarm(trained, plain, tag):
    table = record(1500, seed=3)
    table.loc[300:900, tag] = np.nan
    table = table.drop(range(1100, 1250))
    for monitor in (trained, plain):
        verdicts = faultsmith.monitor(monitor.folder, table)
        assert verdicts["time"].tolist() == table["time"].tolist()
        assert verdicts["missing"][300:901].eq(tag).all()
        assert verdicts["alarm"].mean() < 0.03


def test_skipped_rows_raise_no_alarm_and_a_coarser_file_is_refused(trained, plain):
    table = record(1500, seed=3)
    for monitor in (trained, plain):
        assert (
            faultsmith.monitor(monitor.folder, table.sample(frac=0.8, random_state=0).sort_index())["alarm"].mean()
            < 0.02
        )
        with pytest.raises(InputError, match=r"rows are 3 .*apart"):
            faultsmith.monitor(monitor.folder, table[::3])


@pytest.mark.parametrize(
    ("tag", "value", "name"), [("Tc", 0, "Tc_bias"), ("Q", 1e9, "unknown"), ("Qc", -9999, "Qc_gain")]
)
def test_a_dead_sensor_is_blamed_and_one_glitch_is_not(trained, tag, value, name):
    table = record()
    table.loc[[100, *range(200, 300)], tag] = value
    (event,) = faultsmith.events(faultsmith.monitor(trained.folder, table)).itertuples()
    assert (event.fault, event.tags, event.onset, event.end) == (name, tag, 200, 299)


def test_an_unusual_input_hides_no_fault(trained, fouled):
    assert faultsmith.monitor(trained.folder, fouled.assign(T_set=440))["alarm"][210:].all()


def test_an_operating_point_far_from_the_record_is_marked(trained):
    moved = faultsmith.simulate(rows=400, overrides=[*PLANT, "process.inputs.Q.range=[135,140]"])
    assert faultsmith.monitor(trained.folder, moved)["extrapolated"][20:].all()
    assert not faultsmith.monitor(trained.folder, record())["extrapolated"].any()


@settings(max_examples=6)
@given(st.integers(0, 10_000))
def test_a_verdict_is_the_same_however_the_rows_are_cut(trained, fouled, seed):
    rng = np.random.default_rng(seed)
    table = fouled[150:300][["time", *TAGS]].mask(rng.random((150, 10)) < 0.03 * (np.arange(10) > 0))
    table["time"] = np.cumsum(rng.choice([0.25, 0.5, 1, 1, 2, 30], 150, p=[0.2, 0.1, 0.3, 0.3, 0.09, 0.01]))
    whole, monitor = faultsmith.monitor(trained.folder, table), faultsmith.Monitor(trained.folder)
    cuts = [0, *np.unique(rng.integers(1, 150, 40)), 150]
    pieces = [table[first:end] for first, end in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    found = [monitor.update(piece if len(piece) > 1 else piece.iloc[0].to_dict()) for piece in pieces]
    assert whole["alarm"].any()
    pd.testing.assert_frame_equal(pd.concat(found, ignore_index=True), whole, check_exact=True)


def test_a_pipe_answers_each_row_at_once_as_a_file_would(trained, fouled, tmp_path):
    table = fouled[180:230].drop(columns="run")
    table["time"] = pd.Timestamp("2026-03-01") + pd.to_timedelta(table["time"], unit="min")
    table.round(dict.fromkeys(TAGS, 4)).to_csv(tmp_path / "today.csv", index=False)
    done = command("monitor", f"checkpoint={trained.folder}", "file=today.csv", "hydra.run.dir=file", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    arguments = [
        sys.executable,
        "-m",
        "faultsmith",
        "monitor",
        f"checkpoint={trained.folder}",
        "file=-",
        "hydra.run.dir=pipe",
    ]
    header, *rows = (tmp_path / "today.csv").read_text().splitlines(keepends=True)
    with subprocess.Popen(arguments, cwd=tmp_path, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as pipe:
        answers = ""
        for row in [header + rows[0], *rows[1:]]:
            pipe.stdin.write(row)
            pipe.stdin.flush()
            answers += "".join(pipe.stdout.readline() for _ in range(row.count("\n")))
    assert pipe.returncode == 0
    assert answers == (tmp_path / "file/verdicts.csv").read_text()
    for name in ("verdicts.csv", "events.csv", "metrics.json"):
        assert (tmp_path / "pipe" / name).read_text() == (tmp_path / "file" / name).read_text()
    assert pd.read_csv(tmp_path / "file/events.csv")["start"][0].startswith("2026-03-01 03:2")
    assert json.loads((tmp_path / "file/metrics.json").read_text())["detected"] > 0.9


def test_the_page_is_offline_and_keeps_names_as_text(trained, fouled, tmp_path):
    faultsmith.monitor(
        trained.folder, pd.concat([fouled.assign(run="<script>"), record().assign(run="b")]), folder=tmp_path
    )
    page = (tmp_path / "timeline.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "http" not in page
    assert page.count("<svg") >= 2
    assert "nan" not in page


def test_a_long_record_gets_the_same_verdicts_on_two_threads(trained, fouled, monkeypatch):
    alone = faultsmith.monitor(trained.folder, fouled)
    monkeypatch.setattr("faultsmith.monitoring.watching.CELLS", 300)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    pd.testing.assert_frame_equal(faultsmith.monitor(trained.folder, fouled), alone, check_exact=True)


def test_bad_input_is_refused_with_its_cause(trained, healthy, tmp_path):
    with pytest.raises(InputError, match="no column Qc"):
        faultsmith.monitor(trained.folder, healthy.drop(columns="Qc"))
    with pytest.raises(InputError, match="look like Celsius"):
        faultsmith.monitor(trained.folder, healthy.assign(T=healthy["T"] - 273.15))
    with pytest.raises(InputError, match="no monitor"):
        faultsmith.Monitor(STORED / "gru.ckpt")
    with pytest.raises(InputError, match=r"too little healthy data.* 100 healthy steps"):
        train(tmp_path, "jacketed", healthy[:100])
    with pytest.raises(InputError, match="needs a column `fault`"):
        train(tmp_path, "jacketed", healthy[["time", *TAGS]], f"data.faults={tmp_path / 'healthy.csv'}")
    with pytest.raises(InputError, match="fouling acts on nothing"):
        train(tmp_path, "jacketed", healthy, "+process.constants.spare=1", "process.faults.fouling.constant=spare")
    with pytest.raises(InputError, match="false_alarms must be a share"):
        train(tmp_path, "jacketed", healthy, "model.false_alarms=5")
    with pytest.raises(InputError, match="data=table"):
        faultsmith.train("monitor", tmp_path)


def test_a_checkpoint_cannot_run_code_or_reach_past_an_array(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    for watched, cause in ((Payload(), "not faultsmith's"), (torch.tensor([0, 1, 2, 10**6]), "do not fit")):
        content = torch.load(STORED_MONITOR)
        content["faultsmith"]["monitor"]["regression"]["watched"] = watched
        torch.save(content, tmp_path / "gift.ckpt")
        with pytest.raises(InputError, match=cause):
            faultsmith.Monitor(tmp_path / "gift.ckpt")
    assert not (tmp_path / "ran").exists()


def test_the_stored_monitor_gives_what_it_gave():
    table = pd.read_csv(STORED_MONITOR.with_suffix(".csv"))
    verdicts = faultsmith.monitor(STORED_MONITOR, table[["time", *TAGS]])
    assert verdicts["fault"].tolist() == table["verdict"].tolist()
    assert verdicts["score"].tolist() == pytest.approx(table["score"].tolist(), rel=0.01, abs=0.01)


def test_the_study_needs_no_file(tmp_path):
    small = ["records.healthy_rows=1300", "records.runs=1", "records.rows=200", "monitor.examples=4000"]
    small += ["monitor.generated_steps=10000", "monitor.steps=60", "workers=1"]
    done = command("study", "experiment=monitor", "logger=csv", *small, "hydra.run.dir=.", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "metrics.json").read_text())["monitor_test/reaction_lost/detected"] > 0.8
    assert "reaction_lost" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "monitor_test" / "timeline.html").exists()
