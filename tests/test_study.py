import re
from unittest import mock

import pandas as pd
import pytest
import torch
from conftest import SMOKE

import faultsmith
from faultsmith.reporting.report import Section, Table, cell, write_report
from faultsmith.training import checkpoints
from faultsmith.training import fit as train


def test_an_interrupted_study_keeps_its_finished_stages_and_ends_in_a_whole_report(tmp_path):
    fit, fitted = train.fit, []

    def fit_until_the_power_fails(settings, folder, origin):
        fitted.append(folder.name)
        if len(fitted) == 3:
            raise OSError("power cut")
        fit(settings, folder, origin)

    with mock.patch.object(train, "fit", fit_until_the_power_fails):
        with pytest.raises(OSError, match="power cut"):
            faultsmith.study(tmp_path, overrides=[*SMOKE[:2], "workers=1"])
        outcome = faultsmith.study(tmp_path, overrides=[*SMOKE[:2], "workers=1"])
    assert fitted[:4] == ["pgcddpm", "gru_case2", "gru", "gru"]
    assert {"cddpm", "physics_loss", "gru_sensors", "gru_equations"} < set(fitted[4:])
    assert outcome.metrics["gru_case1/train/runs_disaster"] == 0
    assert outcome.metrics["gru/train/runs_disaster"] == 8

    page = outcome.report.read_text()
    assert set(map(int, re.findall(r">Table (\d+)\.", page))) == set(range(8, 12))
    assert set(map(int, re.findall(r">Figure (\d+)\.", page))) == set(range(8, 19))
    for stage in ("cddpm", "physics_loss", "pgcddpm"):
        assert cell(outcome.metrics, f"{stage}/extrapolation/replay_T_median").replace("\n", "<small>") in page
    assert all(text in page for text in ("3.67", "which the paper does not", "the simulator alone is enough"))
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_the_ablation_has_a_row_for_each_term_at_equal_time_and_an_untrained_control(tmp_path):
    outcome = faultsmith.ablate(tmp_path, overrides=[*SMOKE, "seeds=1"])
    table = pd.read_csv(tmp_path / "ablation.csv").query("metric == 'extrapolation/replay_T_mean'").set_index("row")
    assert list(table.index) == [
        "untrained",
        "untrained, with physics while sampling",
        "data only",
        "data only, stopped early",
        "physics loss",
        "collocation",
        "both",
        "both, with physics while sampling",
    ]
    assert table.value.nunique() == 8
    assert table.value["both"] == pytest.approx(outcome.metrics["pgcddpm-0/extrapolation/replay_T_mean"])
    allowed = outcome.metrics["pgcddpm-0/training_cpu_seconds"]
    for name in ("cddpm", "physics_loss", "collocation"):
        pace = outcome.metrics[f"pace_of_{name}/training_cpu_seconds"] / 10
        assert checkpoints.load(tmp_path / f"{name}-0", checkpoints.GENERATOR).step == pytest.approx(
            allowed / pace, abs=1
        )
    weights = torch.load(tmp_path / "untrained-0" / checkpoints.LAST)["state_dict"]
    assert weights["network.network.head.weight"].abs().max() < 1e-9  # it starts at zero
    assert "jitter and warp" in outcome.report.read_text()


def test_users_text_stays_text_in_a_report(tmp_path):
    write_report(tmp_path / "page.html", "<i>", [Section("<i>", ["<i>", Table("<i>", ["<i>"], [["<i>\n<i>"]])])])
    assert "<i>" not in (tmp_path / "page.html").read_text()
