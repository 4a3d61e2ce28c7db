"""Generated records of a sump whose pump runs between two levels, against the sump itself."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import faultsmith
from faultsmith.operation.autoregression import fit_linear
from faultsmith.operation.job import Prepared
from faultsmith.operation.writer import Writer
from faultsmith.records.history import History
from faultsmith.records.tables import NamedFrame
from faultsmith.records.tags import Tags
from faultsmith.training import checkpoints

EQUATIONS = """
import numpy as np

def equations(v):
    return {"level": (v.feed - v.capacity * v.pump) / 4, "salt": (20 - v.salt) / 60}

def outputs(v):
    return {"flow": v.capacity * v.pump}

def switch(v):
    on = np.where(v.level > 1.99, 1.0, np.where(v.level < 1.01, 0.0, v.was_on))
    return {"pump": on, "was_on": on}
"""
PROCESS = """
dt: 1
time_unit: min
states: {level: {range: [0.9, 2.1]}, salt: {range: [17, 23]}}
inputs: {feed: {range: [0.07, 0.13]}, pump: {range: [0, 1], levels: [0, 1]}}
outputs: {flow: {range: [0, 0.26]}}
controllers: {pump: {function: switch, memory: {was_on: 0}}}
constants: {capacity: 0.27}
uncertain: {capacity: 0.2}
faults: {wear: {constant: capacity, kind: loss, size: [0.05, 0.3]}}
"""


def sump(rows):
    """The flow is logged in the row in which the pump starts, the level to 2 cm, and the salt every 40 rows."""
    rng, level, pump, table = np.random.default_rng(0), 1.5, 0, []
    feeds, salts = lfilter([0.3], [1, -0.95], rng.standard_normal((2, rows))) * [[0.008], [1]] + [[0.1], [20]]
    for time, (feed, salt) in enumerate(zip(feeds, salts, strict=True)):
        read = 0.02 * round(level / 0.02 + 0.2 * rng.normal())
        pump = 1 if read > 1.99 else 0 if read < 1.01 else pump
        table.append([time, read, np.nan if time % 40 else salt, feed, pump * rng.normal(0.25, 0.001), pump])
        level += (feed - 0.25 * pump) / 4
    return pd.DataFrame(table, columns=["time", "level", "salt", "feed", "flow", "pump"]).round(4)


def history_of(table):
    source = NamedFrame("table", table)
    return History.read(Tags.of_table(source, {}), source, None)


@pytest.fixture(scope="module")
def generator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sump")
    (folder / "sump.py").write_text(EQUATIONS)
    (folder / "sump.yaml").write_text(PROCESS)
    sump(2000).to_csv(folder / "healthy.csv", index=False)
    given = [f"process={folder / 'sump.yaml'}", "data=table", f"data.path={folder / 'healthy.csv'}"]
    return faultsmith.train("operation", folder / "model", overrides=[*given, "logger=csv", "model.steps=20"]).folder


@pytest.mark.parametrize(("order", "flow"), [({}, 0.25), ({"fault": "wear", "size": 0.2, "onset": 0}, 0.2)])
def test_a_pump_that_is_switched_keeps_the_level_and_the_balance(generator, order, flow):
    made = faultsmith.generate(generator, rows=4000, **order)[:-1]
    assert made["level"].between(0.9, 2.1).all()
    assert (made["flow"] - flow * made["pump"]).abs().max() < 0.01
    assert made["pump"].mean() == pytest.approx(made["feed"].mean() / flow, rel=0.03)

    def imbalance(table):
        return (table["level"].diff() - (table["feed"] - table["flow"]).shift() / 4).std()

    assert imbalance(made) == pytest.approx(imbalance(sump(2000)), rel=0.15)


def test_a_lab_reading_is_empty_between_its_samples(generator):
    made = faultsmith.generate(generator, rows=8000)
    assert made["salt"].notna().mean() == pytest.approx(1 / 40, rel=0.3)
    assert made.drop(columns="salt").notna().all(axis=None)


def test_without_equations_a_flow_still_follows_its_pump(generator):
    untrained = Prepared(history_of(sump(2000)), None, checkpoints.load(generator).model, 0)
    writer = Writer(untrained.linear, untrained.module.network)
    *_, flow, pump = writer(2000, np.random.default_rng(0)).T
    assert 0.1 < pump.mean() < 0.9 and np.abs(flow - 0.25 * pump).max() < 0.02


def test_the_scores_of_a_coarse_sensor_are_not_given_away_by_its_past():
    values = lfilter([0.5], [1, -0.98], np.random.default_rng(0).standard_normal(6000)).round()
    _, rows = fit_linear(history_of(pd.DataFrame({"time": range(6000), "x": values})), None)
    still = 1 + np.flatnonzero(np.diff(values) == 0)[10:]
    past, scores = rows.features[still, 0], rows.scores[still, 0]
    assert LinearRegression().fit(past, scores).score(past, scores) < 0.5
