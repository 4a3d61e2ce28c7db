"""What the steps of the absorber's models and of the flowsheets' surrogates pass between a GPU and the host."""

import pytest
from conftest import SMOKE, on_stand_in

ABSORBER = "node ss_pd node_ed node_ed_uncoupled node_context node_context_uncoupled hybrid"
ABSORBER += " absorber_rnn absorber_gru absorber_lstm"
SURROGATES = "procgnn gcn gin gat mlp balanced"
CASES = {name: (name, [*SMOKE[:2], "model.ensemble.members=2"]) for name in ABSORBER.split()}
CASES |= {name: (name, [*SMOKE[:2], "process=P04", "model.layers=1"]) for name in SURROGATES.split()}


@pytest.fixture(scope="module")
def traffic():
    return on_stand_in(CASES)


@pytest.mark.parametrize("model", CASES)
def test_a_step_neither_waits_nor_uploads_and_can_be_replayed(traffic, model):
    assert traffic[model] == {}
