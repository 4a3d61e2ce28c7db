"""Checkpoints and a calibrated process, with what each gave when it was written. Never write these again."""

import re

import pandas as pd
import pytest
import torch
from conftest import SMOKE, STORED

import faultsmith

INLETS = {"NaOH_in": 6e-4, "CO2_in": 0.1}
USES = {
    "pgcddpm": lambda path: faultsmith.generate(path, 1, overrides=["sampler.physics=false"]).iloc[::20],
    "calibrated": lambda path: faultsmith.generate(path, 1).iloc[::20],
    "gru": lambda path: faultsmith.diagnose(path, STORED / "runs.csv"),
    **dict.fromkeys(("node", "node_context", "absorber_gru", "hybrid"), lambda path: faultsmith.predict(path, INLETS)),
    **dict.fromkeys(("procgnn", "gat", "mlp", "balanced"), lambda path: faultsmith.predict(path).iloc[:, :13]),
}


@pytest.mark.parametrize("name", USES)
def test_a_stored_checkpoint_gives_what_it_gave(name):
    found, expected = USES[name](STORED / f"{name}.ckpt"), pd.read_csv(STORED / f"{name}.csv")
    numbers = expected.select_dtypes("float").columns
    assert len(numbers) >= 2
    pd.testing.assert_frame_equal(
        found[numbers].reset_index(drop=True), expected[numbers], rtol=2e-3, atol=1e-7, check_dtype=False
    )


def test_the_stored_calibrated_process_replays_as_it_did():
    folder = STORED.parent / "format_2" / "calibrated"
    record = pd.read_csv(folder.with_suffix(".csv"))
    found = faultsmith.replay(folder, record[["time", "y", "u"]])
    assert found["y"].tolist() == pytest.approx(record["replayed"].tolist(), abs=2e-3)
    assert (found["y_high"] - found["y_low"]).tolist() == pytest.approx((record.high - record.low).tolist(), rel=0.25)
    assert faultsmith.simulate(1, overrides=[f"process={folder}"])["y"].between(0, 10).all()


def test_a_stored_procgnn_is_fine_tuned_with_the_settings_that_the_error_names(tmp_path):
    overrides = [*SMOKE[:2], "process=P04", f"cache={tmp_path}", f"pretrained={STORED / 'procgnn.ckpt'}"]
    with pytest.raises(faultsmith.InputError, match=r"model\.waves=0") as refused:
        faultsmith.train("procgnn", tmp_path / "run", overrides=overrides)
    overrides += re.findall(r"model\.\w+=[\w.]+", str(refused.value))
    tuned = faultsmith.train("procgnn", tmp_path / "run", overrides=[*overrides, "model.learning_rate=1e-9"]).checkpoint
    before, after = (torch.load(each)["state_dict"] for each in (STORED / "procgnn.ckpt", tuned))
    torch.testing.assert_close(*({k: v for k, v in each.items() if k.endswith("weight")} for each in (before, after)))


def test_a_later_format_is_refused_by_its_number(tmp_path):
    content = torch.load(STORED / "gru.ckpt")
    content["faultsmith"]["format"] = 99
    torch.save(content, tmp_path / "later.ckpt")
    with pytest.raises(faultsmith.InputError, match="format version 99"):
        faultsmith.diagnose(tmp_path / "later.ckpt", STORED / "runs.csv")
