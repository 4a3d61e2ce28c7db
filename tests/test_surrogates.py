import numpy as np
import pandas as pd
import pytest
import torch
import torch_geometric as geometric
from hypothesis import given
from hypothesis import strategies as st

import faultsmith
from faultsmith import InputError, config
from faultsmith.flowsheet.description.expressions import Quantities
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.sheets import load_sheets
from faultsmith.flowsheet.description.streams import PROPERTIES, SPECIES, Samples
from faultsmith.flowsheet.simulator.steady_state import simulate
from faultsmith.flowsheet.surrogates import procgnn
from faultsmith.flowsheet.surrogates.graph import build_graph
from faultsmith.flowsheet.surrogates.scores import score_streams
from faultsmith.flowsheet.surrogates.surrogate import build_surrogate
from faultsmith.flowsheet.tables import read_streams
from faultsmith.training.muon import Muon

SHEETS = load_sheets(["P01", "P02", "R01"])


def spec(model, *overrides):
    return config.load("train", [f"model={model}", *overrides]).model


@pytest.fixture(scope="module")
def samples():
    points = [sheet.at(np.random.default_rng(0).random((4, len(sheet.set_points)))) for sheet in SHEETS]
    return [
        Samples(each, simulate(sheet, each).streams, np.arange(4)) for sheet, each in zip(SHEETS, points, strict=True)
    ]


@pytest.fixture(scope="module")
def untrained(samples):
    network = build_surrogate(spec("balanced"), SHEETS)
    network.prepare(samples)
    return network


@given(st.integers(0, 2), st.integers(0, 1000), st.sampled_from([0.01, 0.3]))
def test_balances_hold_whatever_the_weights_are(samples, untrained, index, seed, size):
    torch.nn.init.normal_(untrained.last, std=size, generator=torch.Generator().manual_seed(seed))
    sheet, (points, true, _) = SHEETS[index], samples[index]
    predicted = untrained.predict(sheet, points)
    assert predicted.min() >= 0
    assert score_streams(sheet, predicted, true)["worst_balance"] < 1e-9


def test_scores_are_as_published_and_see_a_leak(samples):
    sheet, true = SHEETS[0], samples[0].streams[..., :10]
    predicted = true.copy()
    predicted[:, sheet.outlets, 2] *= 1.5
    scores = score_streams(sheet, predicted, true)
    assert (scores["smape/mass_flow"], scores["smape"], scores["worst_balance"]) == pytest.approx((0.4, 0.04, 1 / 3))


def test_procgnn_at_the_papers_size_has_about_its_parameters():
    with torch.device("meta"):
        network = build_surrogate(spec("procgnn", "experiment=paper"), [])
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(26_704_101, rel=0.03)


def test_procgnns_attention_and_readout_are_those_of_pytorch_geometric():
    torch.manual_seed(0)
    graph = build_graph(SHEETS, torch.device("cpu"))
    scores, nodes = torch.randn(len(graph.source), 2, 1), torch.randn(len(graph.node_sheet), 2, 8)
    torch.testing.assert_close(
        procgnn.shares(scores[graph.branches], graph.rivals), geometric.utils.softmax(scores, graph.source)
    )
    ours, theirs = procgnn.Set2Set(8), geometric.nn.aggr.Set2Set(8, 3)
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(ours(nodes, graph.members)[:, 1], theirs(nodes[:, 1], graph.node_sheet))


def test_a_set_point_shows_in_its_nodes_inputs_however_far_apart_the_units_of_its_kind_lie():
    units = {"IN": {"type": "feed", "composition": {"H2": 1}, "flow": [1, 2]}, "OUT": {"type": "outlet"}}
    units |= {"WARM": {"type": "heater", "T": [400, 402]}, "HOT": {"type": "heater", "T": [900, 902]}}
    sheet = Flowsheet({"name": "heaters", "units": units, "streams": ["IN > WARM > HOT > OUT"]})
    points = sheet.at(np.random.default_rng(0).random((50, 3)))
    network = build_surrogate(spec("procgnn", "model.layers=1"), [sheet])
    ((values, *_),) = network.prepare([Samples(points, simulate(sheet, points).streams, np.arange(50))])
    spreads = network._described(values, build_graph([sheet], torch.device("cpu")))[1:3].std(1)
    scores, waves = (part.amax(1) for part in spreads.chunk(2, dim=1))
    assert (scores < 0.01).all()
    assert (waves > 0.3).all()


@pytest.mark.parametrize("model", ["procgnn", "gcn", "gin", "gat", "mlp"])
def test_flowsheets_and_samples_in_one_batch_do_not_mix(samples, model):
    network = build_surrogate(spec(model), SHEETS).eval()
    *inputs, _ = (torch.cat(parts, dim=1) for parts in zip(*network.prepare(samples), strict=True))
    alone = network.codes(SHEETS[2:], *network.inputs(SHEETS[2], samples[2].points[1:2]))
    torch.testing.assert_close(network.codes(SHEETS, *inputs)[1:2, -alone.shape[1] :], alone, atol=1e-4, rtol=1e-4)
    assert ((network.predict(SHEETS[2], samples[2].points)[..., 3:] > 0) == SHEETS[2].present).all()


def test_an_empty_stream_is_taught_to_carry_next_to_nothing(samples):
    sheet, part = SHEETS[1], samples[1]
    empty = [stream.name for stream in sheet.streams].index("LIQ")
    assert not part.streams[:, empty, 2].any()
    network = build_surrogate(spec("mlp"), [sheet])
    (batch,), optimizer = network.prepare([part]), torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(60):
        optimizer.zero_grad()
        network.losses(batch, 0)["loss"].backward()
        optimizer.step()
    assert (network.predict(sheet, part.points)[:, empty, 2] < 2e-3 * part.streams[..., 2].mean(1)).all()


def test_a_graph_network_learns_how_set_points_move_the_streams():
    (sheet,) = load_sheets(["P04"])
    points = sheet.at(np.random.default_rng(0).random((200, len(sheet.set_points))))
    streams, faults, _ = simulate(sheet, points)
    points, streams = points[~faults.astype(bool)], streams[~faults.astype(bool)]
    torch.manual_seed(0)
    network = build_surrogate(spec("procgnn", "model.layers=2", "model.width=32"), [sheet])
    (examples,) = network.prepare([Samples(points[40:], streams[40:], np.arange(len(points) - 40))])
    optimizer, true, steps = Muon(network.parameters(), 0.0), streams[:40, :, :10], 120
    before = score_streams(sheet, network.predict(sheet, points[:40]), true)["smape"]
    for step in range(steps):
        chosen, optimizer.param_groups[0]["lr"] = torch.randint(len(points) - 40, (16,)), 0.012 * (1 - step / steps)
        optimizer.zero_grad()
        network.train().losses(tuple(each[chosen] for each in examples), 0)["loss"].backward()
        optimizer.step()
    after = score_streams(sheet, network.predict(sheet, points[:40]), true)["smape"]
    constant = score_streams(sheet, np.tile(streams[40:, :, :10].mean(0), (40, 1, 1)), true)["smape"]
    assert after < 0.7 * constant < before


def test_procgnns_penalties_come_in_after_a_supervised_start(samples):
    network = build_surrogate(spec("procgnn"), SHEETS)
    batch = tuple(torch.cat(parts, dim=1) for parts in zip(*network.prepare(samples), strict=True))
    early, middle, late = (network.losses(batch, progress) for progress in (0.1, 0.2, 0.5))
    physics = 0.05 * (late["mass"] + 1.5e-7 * late["component"] + 0.2 * late["atom"]).item()
    added = [(terms["loss"] - terms["data"]).item() for terms in (early, middle, late)]
    assert added == pytest.approx([0, physics / 2, physics], abs=1e-6)
    assert physics > 1e-4


@pytest.fixture(scope="module")
def table():
    return faultsmith.simulate(150, overrides=["process=P04"])


def read(tmp_path, table, **options):
    table.to_csv(tmp_path / "export.csv", index=False, **options)
    return read_streams(str(tmp_path / "export.csv"), load_sheets(["P04"]), {})["P04"]


def test_an_export_from_another_simulator_reads_as_our_own_table(tmp_path, table):
    table = table.head(60)
    ours = read(tmp_path, table)
    export = table.drop(columns="flowsheet").assign(
        T=table["T"] - 273.15, P=table.P * 100, mass_flow=table.mass_flow / 1000, stream=table.stream.str.lower()
    )
    export = export.replace({name: {0: np.nan} for name in SPECIES}).sort_values(["stream", "run"])
    names = {
        "run": "Case",
        "T": "Temperature (C)",
        "P": "Pressure [kPa]",
        "H2": "x_H2",
        "SMR.approach": "SMR.approach (°C)",
        "mass_flow": "Mass flow (MT/h)",
    }
    theirs = read(tmp_path, export.rename(columns=names), sep=";", decimal=",")
    np.testing.assert_allclose(theirs.streams, ours.streams, rtol=1e-12)
    np.testing.assert_array_equal(theirs.points, ours.points)
    np.testing.assert_allclose(ours.streams.reshape(60, -1)[:, :10], table[list(PROPERTIES)], rtol=1e-12)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda t: t.drop(columns="SMR.T"), "no column SMR.T"),
        (lambda t: t[t.stream != "TAIL"], "stream TAIL"),
        (lambda t: pd.concat([t, t.tail(1)]), "repeats the stream AIR"),
        (lambda t: t.assign(H2=t.H2 / 2), "add up to"),
        (lambda t: t.assign(**{"SMR.T": 1100 + t.index}), "SMR.T changes within run 1"),
        (lambda t: t.assign(T=t["T"] - 273.15), "look like Celsius"),
        (lambda t: t.assign(**{"SMR.T": t["SMR.T"] - 273.15}), r"SMR is set to [89]\d\d\S* K, but"),
        (lambda t: t.assign(mass_flow=t.mass_flow / 1000), "is set to .* kg/h, but"),
        (lambda t: t.assign(mass_flow=t.mass_flow * (1 + (t.stream == "FLUE"))), "kmol/h of H enter"),
        (lambda t: t.rename(columns={"mass_flow": "mass_flow (ton/h)"}), "tonne or short_ton"),
        (lambda t: t.rename(columns={"H2": "H2 (kg/kg)"}), "by mass"),
        (lambda t: t.drop(columns="N2"), "no column has N2"),
    ],
)
def test_a_bad_stream_table_is_refused_by_its_cause(tmp_path, table, spoil, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, spoil(table.head(40)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, table):
    table.to_parquet(path := tmp_path_factory.mktemp("streams") / "streams.parquet")
    overrides = ["process=P04", f"data.path={path}", "logger=csv", "model.steps=400", "model.batch_size=300"]
    return faultsmith.train("balanced", tmp_path_factory.mktemp("balanced"), overrides=overrides)


def test_a_prediction_is_near_the_simulator_and_ranks_the_set_points(tmp_path, trained):
    assert trained.metrics["smape"] < 0.01
    predicted = faultsmith.predict(trained.folder, {"SMR.T": 1150}, target="HX2.hot.CH4", folder=tmp_path)
    (sheet,) = load_sheets(["P04"])
    points = predicted[[point.name for point in sheet.set_points]].to_numpy()[:1]
    np.testing.assert_allclose(
        predicted[list(PROPERTIES)], simulate(sheet, points).streams[0, :, :10], rtol=0.05, atol=1e-3
    )
    assert set(pd.read_csv(tmp_path / "sensitivity.csv").set_point[:3]) == {"SMR.T", "C1.P", "WATER.ratio"}
    assert "data:image/png" in (tmp_path / "report.html").read_text()
    assert not predicted[["extrapolated", "infeasible"]].any(axis=None)
    assert faultsmith.predict(trained.folder, {"AIR.ratio": 5})[["extrapolated", "infeasible"]].all(axis=None)
    with pytest.raises(InputError, match="has seen no turbine"):
        faultsmith.predict(trained.folder, flowsheet="P01")


def test_cases_keep_their_ids_and_no_column_is_ignored_silently(trained):
    cases = pd.DataFrame({"Case": ["min", "max"], "TIC-1": [850, 900], "C1.P": [np.nan, 30]})
    tags = ["table.columns.SMR.T.tag=TIC-1", "table.columns.SMR.T.unit=degC"]
    predicted = faultsmith.predict(trained.folder, {"C1.P": 20}, file=cases, overrides=tags).groupby("run").first()
    assert predicted.loc[["min", "max"], ["SMR.T", "C1.P"]].to_numpy().tolist() == [[1123.15, 20], [1173.15, 20]]
    with pytest.raises(InputError, match=r"the flowsheet fixes SMR\.drop"):
        faultsmith.predict(trained.folder, file=pd.DataFrame({"SMR.T": [1150], "SMR.drop": [0.2]}))


def test_the_winners_are_the_simulators_and_keep_the_constraints(trained):
    objective, effort = "PROD.H2_flow / (CH4.flow + FUEL.flow)", ["population=48", "generations=20", "checks=32"]
    goal = {"maximize": objective, "conditions": {"C1.P": 20}, "overrides": effort}
    winners = faultsmith.optimize(trained.folder, constraints="700 < FLUE.T", **goal)
    (sheet,) = load_sheets(["P04"])
    points = winners[[point.name for point in sheet.set_points]].to_numpy()
    streams, faults, _ = simulate(sheet, points)
    true = Quantities(sheet, points, streams)
    assert not faults.any()
    assert (true.value("FLUE.T") > 700).all()
    assert winners["C1.P"].tolist() == pytest.approx([20] * len(winners))
    assert winners.objective.tolist() == pytest.approx(sorted(true.value(objective), reverse=True))
    middle = sheet.at(np.full((1, points.shape[1]), 0.5))
    assert winners.objective[0] > 1.1 * Quantities(sheet, middle, simulate(sheet, middle).streams).value(objective)
    with pytest.raises(InputError, match="no unit or stream FLU;"):
        faultsmith.optimize(trained.folder, constraints="FLU.T > 700", **goal)
    with pytest.raises(InputError, match=r"none of .* not FLUE\.T > 2500"):
        faultsmith.optimize(trained.folder, constraints="FLUE.T > 2500", **goal | {"overrides": ["generations=1"]})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').getcwd()", "cannot use"),
        ("PROD.NH3", "a stream has only"),
        ("PRODUCT.H2", "no unit or stream"),
        ("1 +", "cannot read"),
    ],
)
def test_an_expression_is_only_arithmetic_on_known_names(samples, text, cause):
    with pytest.raises(InputError, match=cause):
        Quantities(SHEETS[0], *samples[0][:2]).value(text)


@pytest.mark.parametrize("text", ['"SMR>HX2.hot.T"', '"SMR>HX2.hot.T" * "SMR.T" / "SMR.T"'])
def test_a_quoted_name_survives_the_command_line(text):
    (sheet,) = load_sheets(["P04"])
    points = sheet.at(np.full((1, len(sheet.set_points)), 0.5))
    found = Quantities(sheet, points, simulate(sheet, points).streams)
    written = config.load("optimize", ["checkpoint=any", f"maximize={text}"]).maximize
    assert found.value(written) == pytest.approx(found.value("SMR.T"))


def test_a_recycle_without_a_way_out_is_an_error_and_no_table(untrained):
    units = {"IN": {"type": "feed", "composition": {"H2": 0.5, "N2": 0.5}, "flow": [1, 2]}, "MIX": {"type": "mixer"}}
    units |= {"SEP": {"type": "separator", "H2": 0.9, "others": 0}, "OUT": {"type": "outlet"}}
    sheet = Flowsheet({"name": "trap", "units": units, "streams": ["IN > MIX > SEP > OUT", "SEP.tail > MIX"]})
    faults = simulate(sheet, np.linspace(1, 2, 200)[:, None]).faults
    assert all(faults)
    assert faults[0] == "the loops do not converge"
    for seed, size in ((0, 0.01), (11, 0.3), (13, 0.3)):  # the last two lead to a guess too large to change
        torch.nn.init.normal_(untrained.last, std=size, generator=torch.Generator().manual_seed(seed))
        with pytest.raises(faultsmith.NumericalError, match="add a purge"):
            untrained.predict(sheet, np.ones((1, 1)))


def test_the_study_tests_every_model_on_the_same_unseen_samples(tmp_path):
    overrides = ["plan=flowsheet", "experiment=smoke", "logger=csv", "workers=1", "process.flowsheets=[P07,P08]"]
    overrides += [f"cache={tmp_path / 'cache'}", "~models.gat", "~models.gin", "trainer.max_steps=2"]
    overrides += ["models.procgnn.layers=1", "models.gcn.layers=1"]
    outcome = faultsmith.study(tmp_path, overrides=overrides)
    splits = pd.read_csv(tmp_path / "splits.csv").query("fold == 1")
    for setting, sheets in {"joint": ["P07", "P08"], "zero_shot": ["P08"], "fine_tune": ["P08"]}.items():
        for model in ["procgnn", "balanced", "gcn", *["mlp", "boosting"] * (setting != "zero_shot")]:
            kept = pd.read_parquet(tmp_path / setting / model / "predictions.parquet")
            assert set(zip(kept.flowsheet, kept.run, strict=True)) == {
                (s, r) for s, r, _ in splits.to_numpy() if s in sheets
            }
            outlets = kept[kept.stream.isin(["PROD", "TAIL", "COND"])]
            errors = 2 * (outlets.P - outlets.true_P).abs() / (outlets.P + outlets.true_P)
            assert outcome.metrics[f"{setting}/{model}/smape/P"] == pytest.approx(
                errors.groupby(outlets.flowsheet).mean().mean(), abs=1e-9
            )
    assert outcome.metrics["joint/balanced/worst_balance"] < 1e-9 < outcome.metrics["single/procgnn/worst_balance"]
    seen = {name: outcome.metrics[f"joint/{name}/samples_seen"] for name in ("procgnn", "gcn", "mlp")}
    assert len(set(seen.values())) == 1
    assert outcome.metrics["equal_time/mlp/samples_seen"] > seen["mlp"]
    assert outcome.metrics["equal_time/gcn/smape"] == outcome.metrics["joint/gcn/smape"]
    assert outcome.metrics["joint/gcn/training_cpu_seconds"] > 0
    assert outcome.metrics["joint/untrained/smape"] > 0.3
    about = torch.load(tmp_path / "zero_shot/balanced/checkpoints/last.ckpt")["faultsmith"]
    assert [sheet["name"] for sheet in about["process"]["flowsheets"]] == ["P07"]
    assert all(
        text in outcome.report.read_text() for text in ("40% below", "68% below", "Gradient boosting", "Splitter")
    )
