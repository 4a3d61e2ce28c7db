import copy
import sys
from collections import Counter

import cantera as ct
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import faultsmith
from faultsmith import FaultsmithError, InputError
from faultsmith.flowsheet.description.balances import Balances
from faultsmith.flowsheet.description.expressions import Quantities
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.sheets import load_sheets, narrowed
from faultsmith.flowsheet.description.streams import ATOMS, SPECIES, to_states
from faultsmith.flowsheet.simulator import equilibrium, thermo
from faultsmith.flowsheet.simulator.steady_state import feasible_samples, simulate

GAS = ct.Solution(thermo="ideal-gas", species=[s for s in ct.Species.list_from_file("gri30.yaml") if s.name in SPECIES])
WATER = ct.Water()
# Units and streams of the published flowsheets.
SIZES = [(25, 38), (17, 25), (15, 25), (12, 20), (11, 17), (15, 23), (12, 17), (12, 16), (16, 27), (17, 29), (16, 27)]
NAMES = [*(f"P{number:02}" for number in range(1, 11)), "R01"]
# IEAGHG 2017-02, base case, streams 5 to 7.
SHIFT_IN = [0.2927, 0.5171, 0.0238, 0.0492, 0.1156, 0, 0.0015]
SHIFT_OUT = [0.2137, 0.5961, 0.0238, 0.1283, 0.0366, 0, 0.0015]


def feed(x, T, P, flow=100):
    return {"type": "feed", "composition": dict(zip(SPECIES, x, strict=True)), "T": T, "P": P, "flow": flow}


def solved(units, *paths):
    ends = {name: {"type": "outlet"} for path in paths for name in path.split(" > ") if name.startswith("OUT")}
    sheet = Flowsheet({"name": "test", "units": units | ends, "streams": list(paths)})
    streams, faults, _ = simulate(sheet, np.zeros((1, 0)))
    return dict(zip([stream.name for stream in sheet.streams], streams[0], strict=True)), faults[0]


@pytest.mark.parametrize(("approach", "tolerance"), [(0, 0.003), (10, 0.001)])
def test_the_adiabatic_shift_is_ieaghgs(approach, tolerance):
    units = {"IN": feed(SHIFT_IN, 593.15, 28), "HTS": {"type": "shift", "approach": approach}}
    outlet = solved(units, "IN > HTS > OUT")[0]["OUT"]
    assert outlet[0] == pytest.approx(412 + 273.15, abs=3)
    assert outlet[3:10] == pytest.approx(SHIFT_OUT, abs=tolerance)


def test_the_reformer_and_the_flash_are_ieaghgs():
    units = {"IN": feed(SHIFT_OUT, 685, 28.5), "SMR": {"type": "reformer", "T": 910 + 273.15}}
    assert solved(units, "IN > SMR > OUT")[0]["OUT"][3:10] == pytest.approx(SHIFT_IN, abs=0.002)
    units = {"IN": feed(SHIFT_OUT, 685, 25.8), "F": {"type": "flash", "T": 308.15}}
    assert solved(units, "IN > F > OUT", "F.liquid > OUT2")[0]["OUT"][3] == pytest.approx(0.0024, rel=0.15)


def test_the_reformer_converts_as_much_as_netls():
    units = {"IN": feed([2.56 / 3.56, 0, 1 / 3.56, 0, 0, 0, 0], 800, 28.3, 356)}
    outlet = solved(units | {"SMR": {"type": "reformer", "T": 871 + 273.15}}, "IN > SMR > OUT")[0]["OUT"]
    assert 1 - to_states(outlet)[2] / 100 == pytest.approx(0.777, abs=0.005)


@given(st.lists(st.sampled_from([0, 0.01, 0.3, 1, 4]), min_size=5, max_size=5), st.floats(650, 1400), st.floats(1, 60))
def test_the_reformer_is_canteras_equilibrium(amounts, T, P):
    flows = np.array([[*amounts, 0, 0.1]])
    found = equilibrium.reform(flows, np.array([T]), np.array([P]), np.zeros(1))
    GAS.TPX = T, P * 1e5, dict(zip(SPECIES, flows[0], strict=True))
    GAS.equilibrate("TP")
    assert found[0] / found.sum() == pytest.approx(GAS[SPECIES].X, abs=1e-6)
    assert found @ ATOMS == pytest.approx(flows @ ATOMS, abs=1e-12)


def test_water_is_that_of_the_steam_tables():
    P = np.array([1.01325, 10, 100])
    boiling = thermo.dew_point(np.repeat(thermo.WATER, 3, 0), P)
    assert boiling == pytest.approx([373.124, 453.03, 584.15], abs=0.15)
    rise = thermo.liquid_enthalpy(boiling, P) - thermo.liquid_enthalpy(np.full(1, 273.16), np.full(1, 0.0061))
    assert rise / 18.015 == pytest.approx([419.06, 762.5, 1408.1], rel=0.002)


@given(st.sampled_from([0, 0.01, 0.4, 0.999, 1]), st.floats(280, 1800), st.floats(1, 100))
def test_a_temperature_comes_back_from_its_enthalpy(water, T, P):
    x, T, P = np.array([[water, 0, 1 - water, 0, 0, 0, 0]]), np.array([T]), np.array([P])
    enthalpy, vapour = thermo.at_temperature(x, T, P)
    assert np.ravel(thermo.at_enthalpy(x, enthalpy, P)) == pytest.approx([T[0], vapour[0]], abs=1e-5)


def test_a_compressor_is_canteras_isentrope_over_its_efficiency():
    units = {"IN": feed([0, 0, 1, 0, 0, 0, 0], 300, 2), "C": {"type": "compressor", "P": 20, "efficiency": 0.8}}
    GAS.TPX = 300, 2e5, "CH4:1"
    before, GAS.SP = GAS.h, (GAS.s, 20e5)
    GAS.HP = before + (GAS.h - before) / 0.8, 20e5
    assert solved(units, "IN > C > OUT")[0]["OUT"][0] == pytest.approx(GAS.T, abs=1e-4)


@pytest.mark.parametrize(("T", "before", "after"), [(700, 20, 0.1), (520, 10, 1.1), (900, 20, 8)])
def test_a_steam_turbine_follows_the_steam_tables(T, before, after):
    units = {"IN": feed([1, 0, 0, 0, 0, 0, 0], T, before), "T": {"type": "turbine", "P": after, "efficiency": 1}}
    WATER.TP = T, before * 1e5
    WATER.SP = WATER.s, after * 1e5
    outlet = solved(units, "IN > T > OUT")[0]["OUT"]
    assert outlet[[0, 10]] == pytest.approx([WATER.T, WATER.Q], rel=0.015)  # our vapour is ideal


def test_what_no_plant_could_do_is_infeasible():
    air = feed([0, 0, 0, 0, 0, 0.21, 0.79], 300, 50, 2000)
    assert "leaves 200" in solved({"IN": air, "T": {"type": "turbine", "P": 1}}, "IN > T > OUT")[1]
    units = {"AIR": air, "FUEL": feed([0, 0, 1, 0, 0, 0, 0], 300, 50), "BURN": {"type": "burner", "heats": "SMR"}}
    units |= {"IN": feed(SHIFT_IN, 1200, 28), "SMR": {"type": "reformer", "T": 800}}
    assert solved(units, "AIR > BURN > OUT", "FUEL -> BURN", "IN > SMR > OUT2")[1] == "BURN would have to cool SMR"


def enthalpy(state):
    """Return kJ/h by Cantera's own objects."""
    flows, (T, P, vapour) = state[:7], state[7:]
    if not flows.any():
        return 0
    GAS.TPX = T, P * 1e5, dict(zip(SPECIES, flows, strict=True))
    whole = GAS.enthalpy_mole
    if vapour < 1:
        WATER.TQ, GAS.TPX = (T, 0), (T, P * 1e5, "H2O:1")
        whole += (1 - vapour) * (WATER.enthalpy_mole + WATER.volume_mole * (P * 1e5 - WATER.P) - GAS.enthalpy_mole)
    return flows.sum() * whole / 1e3


@pytest.mark.parametrize(("name", "size"), list(zip(NAMES, SIZES, strict=True)))
def test_every_flowsheet_keeps_its_atoms_and_its_energy(name, size):
    (sheet,) = load_sheets([name])
    assert (sum(unit["type"] not in ("feed", "outlet") for unit in sheet.units.values()), len(sheet.streams)) == size
    streams, faults, _ = simulate(sheet, sheet.at(np.random.default_rng(0).random((6, len(sheet.set_points)))))
    assert (faults == "").sum() >= 3
    streams = streams[faults == ""]
    assert not streams[..., 3:10][:, ~sheet.present].any()
    rows = torch.from_numpy(streams)
    assert max(each.max() for each in Balances([sheet], rows).residuals(rows).values()) < 1e-10

    states = to_states(streams[0])
    heat = np.array([enthalpy(state) for state in states])
    closed = [
        node
        for node in sheet.order
        if node.type in ("mixer", "splitter", "burner", "exchanger", "reformer", "shift", "flash")
    ]
    for node in (node for node in closed if not node.sets_T):
        group = [node, *(sheet.nodes[name] for name in node.follows)]
        gained = sum(heat[each.outlets].sum() - heat[each.inlets].sum() for each in group)
        assert abs(gained) < 1e-6 * 1e4 * states[node.inlets, :7].sum(), node.name  # beside 10 kJ/mol


def test_a_heavy_recycle_reaches_its_closed_form():
    units = {
        "IN": feed([0, 0.5, 0, 0, 0, 0, 0.5], 300, 5),
        "MIX": {"type": "mixer"},
        "SP": {"type": "splitter", "to_MIX": 0.98},
    }
    units["SEP"] = {"type": "separator", "H2": 0.3, "others": 0}
    streams, fault = solved(units, "IN > MIX > SEP > OUT", "SEP.tail > SP > MIX", "SP > OUT2")
    assert not fault
    assert to_states(streams["MIX>SEP"])[[1, 6]] == pytest.approx([50 / (1 - 0.7 * 0.98), 50 / 0.02], rel=1e-8)


@pytest.mark.parametrize(("flow", "fault"), [(1000, ""), (300, "HX has a pinch under 5 K")])
def test_a_pinch_is_found_where_the_water_starts_to_boil(flow, fault):
    units = {"HOT": feed([0, 0, 0, 0, 0, 0, 1], 900, 1, flow), "COLD": feed([1, 0, 0, 0, 0, 0, 0], 300, 40)}
    streams, found = solved(
        units | {"HX": {"type": "exchanger", "cold_T": 550}}, "HOT > HX.hot > OUT", "COLD > HX.cold > OUT2"
    )
    assert streams["OUT"][0] > 310  # both ends are well apart
    assert found == fault


@pytest.mark.parametrize("span", [[0, 50], [1, 50]])
def test_a_feed_can_be_shut(span):
    nitrogen = [0, 0, 0, 0, 0, 0, 1]
    units = {"GAS": feed(nitrogen, 400, 10), "PURGE": feed(nitrogen, 300, 5, span), "MIX": {"type": "mixer"}}
    sheet = Flowsheet(
        {"name": "test", "units": units | {"OUT": {"type": "outlet"}}, "streams": ["GAS > MIX > OUT", "PURGE > MIX"]}
    )
    streams, faults, _ = simulate(sheet, sheet.at(narrowed(sheet, {"PURGE.flow": 0})[:1]))
    assert faults[0] == ""
    assert streams[0, sheet.outlets[0], :3] == pytest.approx([400, 10, 2801.4], rel=1e-4)


@pytest.mark.parametrize(("drop", "fault"), [(0.01, "the pressure falls around the loop through H"), (0, "")])
def test_a_loop_that_only_loses_pressure_is_named(drop, fault):
    units = {"GAS": feed([0, 0, 0, 0, 0, 0, 1], 400, 10), "MIX": {"type": "mixer"}}
    units |= {"H": {"type": "heater", "T": 600, "drop": drop}, "SP": {"type": "splitter", "to_OUT": 0.5}}
    assert solved(units, "GAS > MIX > H > SP > OUT", "SP > MIX")[1].split(",")[0] == fault


def test_an_expression_that_is_nested_too_deeply_is_refused():
    sheet = load_sheets(["P04"])[0]
    with pytest.raises(InputError, match="nested at most 100 deep"):
        Quantities(sheet, np.zeros((1, 0)), np.zeros((1, 0, 0))).value("-" * 900 + "1")


def test_infeasible_samples_are_counted_and_left_out():
    spec = copy.deepcopy(load_sheets(["P04"])[0].spec)
    spec["units"]["AIR"]["ratio"], left_out = [8, 11], Counter()
    points = np.concatenate([part.points for part in feasible_samples(Flowsheet(spec), 30, 0, left_out)])
    assert len(points) == 30
    assert points[:, 3].min() > 2 / 0.21
    assert 20 < left_out["BURN is short of oxygen"] < 50


@pytest.mark.parametrize(
    ("units", "streams", "cause"),
    [
        ({}, {2: "PSA.tail > TALE"}, "unknown unit TALE"),
        ({}, {2: "PSA.tail >"}, "'PSA.tail >' dangles"),
        ({}, {4: "AIR > BURN > TAIL"}, "burner BURN has 2 streams going out"),
        ({"C9": {"type": "cooler", "T": 300}}, {4: "AIR > C9"}, "C9 has no stream going out, so AIR dangles"),
        ({}, {3: "FUEL > BURN > HX1 > FLUE"}, "HX1.hot or HX1.cold"),
        ({"C1": {"type": "blower"}}, {}, "unknown type 'blower'"),
        ({"SMR": {"type": "reformer", "T": [1200, 1100]}}, {}, "SMR.T must be a number or a rising range"),
        ({"COOL1": {"type": "cooler", "T": 35}}, {}, "COOL1.T must be .* 273.16 to 3000 K"),
        ({"COOL1": {"type": "cooler", "T": "40 degC"}}, {}, "COOL1.T must be .* K, not '40 degC'"),
        ({"COOL1": {"type": "cooler", "T:313": None}}, {}, "needs a space after its colon"),
        ({"HX1": {"type": "exchanger", "hot_T": 500, "cold_T": 600}}, {}, "exactly one of"),
        ({"P1": {"type": "pump", "P": "C7.P"}}, {}, "P1.P refers to C7.P"),
        ({"C1": {"type": "compressor", "P": "P1.P"}}, {}, "in terms of itself"),
    ],
)
def test_a_mistake_in_a_flowsheet_is_named(units, streams, cause):
    spec = load_sheets(["P04"])[0].spec
    paths = [streams.get(index, path) for index, path in enumerate(spec["streams"])]
    with pytest.raises(InputError, match=cause):
        Flowsheet(spec | {"units": spec["units"] | units, "streams": paths})


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    thermo._polynomials.cache_clear()
    monkeypatch.setitem(sys.modules, "cantera", None)
    with pytest.raises(FaultsmithError, match=r"pip install 'faultsmith\[flowsheet\]'"):
        faultsmith.simulate(1, overrides=["process=P07"])
