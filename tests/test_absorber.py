from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import solve_ivp
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from torchdiffeq import odeint

import faultsmith
from faultsmith import InputError, config
from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import Sample, build_ensemble
from faultsmith.absorber.networks.layers import Cell
from faultsmith.absorber.networks.neural_odes import Flow
from faultsmith.absorber.runs import StepRuns, resample
from faultsmith.evaluation.paired import compare
from faultsmith.records.simulation import stream

SETTINGS = config.load("train", ["model=node"])
COLUMN = Absorber(SETTINGS.process)
FOLDS = replace(SETTINGS.model.ensemble, resampling="folds", repeats=1)


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def spec(model, **changes):
    return replace(config.load("train", [f"model={model}"]).model, **changes)


@pytest.mark.parametrize(
    ("gas", "liquid", "outlet", "heights"),
    [
        (0.05, 1.2e-3, 0.00620554, [0.425, 0, 0]),
        (0.10, 6e-4, 0.01259033, [0.397407, 0.027593, 0]),
        (0.12, 3e-4, 0.03762791, [0.102280, 0.226648, 0.096072]),
        (0.09, 5e-5, 0.06022195, [0, 0.110374, 0.314626]),
    ],
)
def test_the_zones_have_their_reference_values_at_two_litres_of_air(gas, liquid, outlet, heights):
    column = Absorber(COLUMN.spec | {"constants": COLUMN.constants | {"gas_flow": 2 * (1 + gas)}})
    assert column.steady(doubles(liquid, gas), column.given)[1] == pytest.approx(outlet, rel=1e-6)
    assert column.heights(doubles(liquid, gas), column.given).tolist() == pytest.approx(heights, abs=1e-6)


@given(st.floats(0, 1.5e-3), st.floats(0.01, 0.2), st.floats(-1.5, 1.5), st.floats(-1.5, 1.5))
def test_the_steady_state_agrees_with_integrating_down_the_column(liquid, gas, gas_shift, liquid_shift):
    c, coefficients = COLUMN.constants, COLUMN.given * doubles(gas_shift, liquid_shift).exp()
    (kg, _), KG = coefficients.tolist(), float(COLUMN.overall_coefficient(coefficients))
    G, L = COLUMN.fluxes(gas)

    def rates(_, state):
        y, alkali = state
        flux = c["P"] * min(kg * y, KG * (y + c["m"] * (c["D_NaOH"] / c["D_CO2"] if alkali > 0 else 1) * alkali / 2))
        return flux / G, -2 * flux / L

    left, outlet = COLUMN.steady(doubles(liquid, gas), coefficients).tolist()
    inlet, alkali = solve_ivp(rates, (0, c["height"]), [outlet, liquid], rtol=1e-11, atol=1e-17).y[:, -1]
    assert (inlet, max(alkali, 0)) == pytest.approx((gas, left), rel=1e-6, abs=1e-12)


def test_gradients_pass_through_the_root_in_every_regime():
    inlets = doubles([1.2e-3, 0.05], [6e-4, 0.1], [3e-4, 0.12], [5e-5, 0.09])
    shifts = torch.zeros(4, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda s: COLUMN.steady(inlets * s[:, :2].exp(), COLUMN.given * s[:, 2:].exp()), shifts, atol=1e-9
    )


def test_no_co2_leaves_the_liquid_as_it_was():
    assert COLUMN.steady(doubles(1e-3, 0), COLUMN.given).tolist() == pytest.approx([1e-3, 0], abs=1e-13)


@pytest.mark.parametrize(
    ("model", "latent", "count"),
    [
        ("node_ed", 16, 1218),
        ("node_ed_uncoupled", 8, 1138),
        ("node_context", 8, 442),
        ("node_context_uncoupled", 8, 602),
    ],
)
def test_the_networks_have_the_published_sizes(model, latent, count):
    network = build_ensemble(COLUMN, spec(model, width=16, layers=1, latent=latent), 1)
    assert sum(weight.numel() for weight in network.parameters()) == count


@pytest.mark.parametrize(("state", "layers"), [(3, 3), (12, 1), (12, 3)])
def test_a_flow_is_rk4_on_its_field(state, layers):
    flow, start, context = (
        Flow(2, state, 2, spec("node_ed", width=5, layers=layers)),
        torch.randn(2, state, 7),
        torch.randn(2, 2, 7),
    )
    times = torch.tensor([0.25, 0.5, 1.0])
    plain = odeint(lambda t, x: flow.field(torch.cat([x, context, t.expand(2, 1, 7)], 1)), start, times, method="rk4")
    torch.testing.assert_close(torch.stack(flow(start, times, context)), plain)


@pytest.mark.parametrize(
    ("kind", "theirs"), [("rnn", torch.nn.RNNCell), ("gru", torch.nn.GRUCell), ("lstm", torch.nn.LSTMCell)]
)
def test_the_cells_are_torchs(kind, theirs):
    ours, theirs, (x, hidden, memory) = Cell(1, kind, 4, 4), theirs(4, 4), torch.randn(3, 1, 4, 6)
    weights = [ours.read.weight[0], ours.recall.weight[0], ours.read.bias[0, :, 0], ours.recall.bias[0, :, 0]]
    theirs.load_state_dict(dict(zip(theirs.state_dict(), weights, strict=True)))
    expected = theirs(x[0].T, (hidden[0].T, memory[0].T))[0] if kind == "lstm" else theirs(x[0].T, hidden[0].T)
    torch.testing.assert_close(ours(x, hidden, memory)[0][0].T, expected)


def fitted(network, sample, steps):
    network.prepare(sample)
    optimizer = torch.optim.Adam(network.parameters(), network.spec.learning_rate)
    for _ in range(steps):
        optimizer.zero_grad()
        network.losses(sample)["loss"].sum().backward()
        optimizer.step()
    return network


@pytest.mark.parametrize("model", ["ss_pd", "hybrid"])
def test_a_member_learns_as_it_would_alone_and_never_from_its_test_runs(model):
    inputs, outlets = (part.float() for part in COLUMN.simulate(13, stream(0, "tests")))
    counts, _ = resample(13, FOLDS)
    together, alone = (build_ensemble(COLUMN, spec(model), members) for members in (5, 1))
    alone.load_state_dict({k: v if k == "interval" else v[: len(v) // 5] for k, v in together.state_dict().items()})
    fitted(together, Sample.of(inputs, outlets, counts), 5)
    fitted(alone, Sample.of(inputs[counts[0] > 0], outlets[counts[0] > 0], counts[:1, counts[0] > 0]), 5)
    torch.testing.assert_close(together.predict(inputs)[0], alone.predict(inputs)[0], rtol=1e-3, atol=1e-7)


def test_gradients_find_the_coefficients_from_three_times_off():
    inputs, outlets = (part.float() for part in COLUMN.simulate(30, stream(0, "tests"), noise=False))
    column = Absorber(COLUMN.spec | {"constants": COLUMN.constants | {"kg": 9e-5, "kl": 0.055 / 3}})
    network = build_ensemble(column, spec("node", collocation_batch=10), 1)
    fitted(network, Sample.of(inputs, outlets, torch.ones(1, 30)), 120)
    assert (column.given * network.shifts()[0].exp()).tolist() == pytest.approx([3e-5, 0.055], rel=0.1)


def test_the_paired_test_is_scipys_and_its_correction_is_nadeau_and_bengios():
    first, second = np.random.default_rng(0).normal(size=(2, 20, 5)) + np.array([0.3, 0])[:, None, None]
    found, gaps = compare(first, second), first - second
    assert found["p"] == pytest.approx(stats.ttest_rel(first.mean(1), second.mean(1)).pvalue)
    assert found["d"] == pytest.approx(gaps.mean() / gaps.mean(1).std(ddof=1))
    plain = stats.ttest_1samp(gaps.ravel(), 0).statistic
    assert found["p_corrected"] == pytest.approx(2 * stats.t.sf(plain / (1 + 100 / 4) ** 0.5, 99))
    assert compare(first, first)["p"] == 1


@pytest.fixture(scope="module")
def table():
    return faultsmith.simulate(12, overrides=["process=absorber", "noise=true"])


def read(path):
    return StepRuns.of(COLUMN, replace(SETTINGS, data=replace(SETTINGS.data, path=path)))


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_runs(tmp_path, table):
    phases = {"NaOH": "Liquid", "CO2": "Gas"}
    names = [name.split("_") for name in table.columns[1:]]
    header = [f"FINAL_{phases[s]} inlet" if end == "in" else f"{phases[s]} Outlet_{end}" for s, end in names]
    text = table.iloc[:, 1:].set_axis(header, axis=1).iloc[:, ::-1].to_csv(sep=";", decimal=",", index=False)
    rows = [*text.splitlines(), *[text.splitlines()[1]] * 2]
    text = "\n".join(map("{};{}".format, ["Operator", *"AB" * 6, "Average", "St. dev."], rows))
    (tmp_path / "rig.csv").write_text(f"Column runs\n\n{text}\n\n")
    runs = read(tmp_path / "rig.csv")
    assert torch.cat([runs.inputs, runs.outlets.flatten(1)], 1).tolist() == table.iloc[:, 1:].to_numpy().tolist()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.drop(columns="CO2_8"), "no column CO2_8"),
        (lambda t: t.assign(CO2_in=100 * t.CO2_in), "look like percent"),
        (lambda t: t.rename(columns={"NaOH_in": "NaOH_in (g/kg)"}), "by mass"),
        (lambda t: t.assign(run=1), "several rows for one run"),
    ],
)
def test_a_bad_table_is_refused_by_its_cause(tmp_path, table, spoil, cause):
    spoil(table).to_csv(tmp_path / "rig.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "rig.csv")


def test_the_study_scores_what_it_predicts_and_leaves_a_model_to_use(tmp_path, table):
    table.assign(run=[f"<i>{run}" for run in table.run]).to_csv(tmp_path / "rig.csv", index=False)
    overrides = ["plan=absorber", "experiment=smoke", "logger=csv", "workers=1", "bagged=[hybrid]"]
    outcome = faultsmith.study(tmp_path, overrides=[*overrides, f"data.path={tmp_path / 'rig.csv'}"])
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert ",".join(predictions) == "model,split_seed,fold,run,time,species,measured,predicted"
    assert predictions.groupby("model").size().tolist() == [2 * 12 * 8] * 12
    by_fold = predictions.groupby(["model", "split_seed", "fold", "species"])
    for model, r2 in (
        by_fold.apply(lambda part: r2_score(part.measured, part.predicted)).groupby("model").mean().items()
    ):
        assert outcome.metrics[f"folds/{model}/r2"] == pytest.approx(r2)

    train, test = next(KFold(5, shuffle=True, random_state=42).split(table))
    scaled = table.iloc[:, 1:5] / table.iloc[:, 1:5].std()
    expected = LinearRegression().fit(scaled.iloc[train], table.iloc[train, 5:]).predict(scaled.iloc[test])
    linear = predictions.query("model == 'least_squares' and split_seed == 42 and fold == 1")
    np.testing.assert_allclose(linear.predicted, expected.ravel(), atol=1e-6)
    page = outcome.report.read_text()
    assert all(text in page for text in ("0.697", "Nadeau", "Zone equations alone", "KG"))
    assert "<i>" not in page

    predicted = faultsmith.predict(
        tmp_path / "hybrid", file=pd.DataFrame({"NaOH_in": [6e-4] * 2, "CO2_in": [0.1, 0.5]})
    )
    assert predicted.groupby("run").extrapolated.all().tolist() == [False, True]
    assert predicted.eval("low <= predicted <= high").all()
    true = COLUMN.steady(doubles(6e-4, 0.1), doubles(3e-5, 0.055))
    assert predicted.query("run == 1 and time == 16").predicted.tolist() == pytest.approx(true.tolist(), rel=0.3)
    with pytest.raises(InputError, match=r"give conditions\.CO2_in"):
        faultsmith.predict(tmp_path / "hybrid", {"NaOH_in": 6e-4})
