import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge

from faultsmith import config
from faultsmith.calibration.ridge import PENALTIES, fit_ridge
from faultsmith.monitoring.alarms import Alarm, find_levels, suspicion
from faultsmith.monitoring.baselines import Projection
from faultsmith.monitoring.events import score
from faultsmith.monitoring.evidence import EvidenceStream, fit_scales
from faultsmith.monitoring.module import Namers
from faultsmith.monitoring.naming import Network
from faultsmith.records.steps import Clock
from faultsmith.reporting.trends import Chart, Lane, Trace
from faultsmith.training.checkpoints import load_tensors


def test_the_regression_is_a_ridge_and_passes_over_missing_targets():
    rng = np.random.default_rng(0)
    terms = np.c_[np.ones(400), rng.normal(size=(400, 5))]
    targets = (terms @ [3, 1, -2, 0, 0, 0.5] + rng.normal(size=400))[:, None]
    targets[::7] = np.nan
    weights, held_out = fit_ridge(terms, targets, [np.r_[0, np.ones(5)]])
    known = np.isfinite(targets[:, 0])
    fits = [Ridge(each * known.sum()).fit(terms[known, 1:], targets[known, 0]) for each in PENALTIES]
    assert min(np.abs(np.r_[fit.intercept_, fit.coef_] - weights[:, 0]).max() for fit in fits) < 1e-9
    assert np.nanvar(targets - terms @ weights) < np.nanvar(targets - held_out) < 1.3


def test_t2_and_q_are_those_of_scikit_learns_pca():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 6)) @ rng.normal(size=(6, 6))
    scaled = (rows - rows.mean(0)) / rows.std(0)
    scores = (pca := PCA(0.9).fit(scaled)).transform(scaled)
    t2, q = (scores**2 / scores.var(0)).sum(1), ((scaled - pca.inverse_transform(scores)) ** 2).sum(1)
    assert Projection(rows, 0.9).statistics(rows) ** 2 == pytest.approx(np.c_[t2, q])


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.05])
def test_the_level_holds_on_new_correlated_steps_without_chatter(rate):
    seen, new = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2, 200_000, 1)), axis=1)
    levels = find_levels(seen[:30_000], None, rate)
    alarms = Alarm(levels).update(suspicion(new, None, levels))[0]
    assert rate / 4 < alarms.mean() < 1.4 * rate
    edges = np.flatnonzero(np.diff(np.r_[0, alarms, 0]))
    assert np.diff(edges)[:-1:2].min() >= 5


def test_the_running_means_are_exponential():
    whitened = np.random.default_rng(0).normal(size=(2000, 3)).clip(-4, 4)
    scales = fit_scales(whitened, 0, np.arange(0), patience=2000)
    found = EvidenceStream(scales).running_means(whitened)
    for index, steps in enumerate(scales.means):
        assert found[:, index] == pytest.approx(lfilter([1 / steps], [1, 1 / steps - 1], whitened, axis=0))


def test_the_networks_give_the_same_without_torch(tmp_path):
    torch.manual_seed(0)
    namers, features = Namers(7, 4, config.load("train", ["model=monitor", "model.width=10"]).model), torch.randn(50, 7)
    namers.bounds[0], namers.bounds[1] = -1, 1
    torch.save(namers.state_dict(), tmp_path / "weights.pt")
    odds, shares, sizes = Network(load_tensors(tmp_path / "weights.pt", arrays=True))(features.numpy())
    logits, expected = (each.mean(0).detach() for each in namers(features.expand(3, -1, -1)))
    assert odds == pytest.approx((logits[:, 1:].logsumexp(1) - logits[:, 0]).numpy(), abs=1e-5)
    assert shares == pytest.approx(logits[:, 1:].softmax(1).numpy(), abs=1e-5)
    assert sizes == pytest.approx(expected[:, 1:].numpy(), abs=1e-5)


@given(st.integers(1, 12), st.floats(0, 1e6))
def test_rows_finer_than_the_step_are_averaged(fineness, origin):
    values = np.random.default_rng(fineness).normal(size=(1 + 20 * fineness, 2))
    steps = Clock(2.0, 2).update(values, origin + 2 * np.arange(len(values)) / fineness)
    assert steps.values[1:] == pytest.approx(
        pd.DataFrame(values[1:]).groupby(lambda at: at // fineness).mean().to_numpy()
    )
    assert steps.spans[2:] == pytest.approx(2)


def test_a_late_alarm_earns_only_its_own_rows():
    truth = np.array(["healthy"] * 4 + ["leak"] * 4 + ["skip", "healthy", "odd", "odd"], object)
    faults = np.array(
        ["healthy", "leak"] + ["healthy"] * 3 + ["clog", "leak", "leak", "leak"] + ["healthy"] * 2 + ["unknown"]
    )
    found = score(np.zeros(12), 10.0 * np.arange(12), faults != "healthy", faults, truth, ["leak", "clog"])
    expected = {"false_alarms": 0.2, "detected": 0.75, "named": 0.5, "median_delay": 10, "unknown_detected": 0.5}
    assert found | expected | {"called_unknown": 1, "false_alarms_raised": 1} == found


def test_a_step_down_is_drawn_without_a_zigzag():
    lane = Lane("pump", "", [Trace(1.0 * (np.arange(9000) < 4507), "black")])
    path = Chart.draw("", 9000, [lane], [], {}).lanes[0]["paths"][0]["path"]
    heights = np.array(re.findall(r"[ V]([\d.]+)", path), float)
    assert "V" in path and (np.diff(heights) >= 0).all() and heights[-1] > heights[0]
