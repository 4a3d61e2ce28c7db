"""Machine code: what may reach it from a stored process, and how it is kept between runs."""

import copy
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from known_solutions import LEVEL, run_of, spec_of

from faultsmith import InputError, NumericalError
from faultsmith.plants.expressions import variables
from faultsmith.plants.loading import build_process
from faultsmith.plants.plant import Plant
from faultsmith.solving import cache, native
from faultsmith.solving.compiled import plant_functions
from faultsmith.solving.solve import replay


def tank(level="h", flow="u", constant="k", unit="m"):
    def equations(v):
        h, u, k = (getattr(v, name) for name in (level, flow, constant))
        return {level: torch.where(h < 2, u, 0) - k * h.clamp(min=0).sqrt()}

    channels = {"states": {level: LEVEL | {"unit": unit}}, "inputs": {flow: {"range": [0, 1]}}}
    return spec_of(equations, **channels, constants={constant: 0.5}, delays={flow: constant}, name=unit)


def test_no_name_or_text_of_a_process_reaches_its_code():
    odd = tank('")\ndeclare i32 @marker()', "marker\\00; %x", "@marker", "marker'{0}")
    plain, strange = (native.assemble(plant_functions(Plant(spec), (True,))) for spec in (tank(), odd))
    assert strange == plain
    assert set(re.findall(r'@"([^"]*)"', plain)) <= {"llvm.fabs.f64", "llvm.sqrt.f64", *(f"f{n}" for n in range(9))}
    assert run_of(build_process(odd), [1.0], 3, [0.5] * 3) == pytest.approx(1)


@pytest.mark.parametrize(
    "step",
    [
        ["system", [{"name": "h"}], {}],
        ["variable", [{"name": "h"}, 10**6], {}],
        ["exp", [{"step": 99}], {}],
        ["exp", [{"step": -1}], {}],
        ["exp", [{"name": "other"}], {}],
        ["exp", [{"name": "h"}, {"name": "h"}], {}],
        ["exp", [{"name": "h"}], {"out": {"name": "k"}}],
        ["where", [{"name": "h"}], {}],
        ["add", [{"name": "h"}, "1"], {}],
        ["mul", [[1], {"name": "h"}], {}],
        ["pow", [10**18, 10**18], {}],
        ["getitem", [{"name": "h"}, 10**6], {}],
        ["exp", [{"name": "h"}]],
        None,
    ],
)
def test_a_malformed_stored_program_is_refused(step):
    spec = tank() | {"programs": tank()["programs"] | {"equations": {"steps": [step], "results": {"h": {"step": 0}}}}}
    with pytest.raises(InputError, match="equations"):
        Plant(spec)
    with pytest.raises(InputError, match="equations"):
        run_of(build_process(spec), [1.0], 3, [0.5] * 3)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


JUNK = [None, "h", -1, 10**30, float("nan"), [], {}, [[]], {"step": 0}, {"step": 7}, {"name": 3}, {"slice": [1]}]


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.sampled_from(JUNK))
def test_a_program_damaged_anywhere_is_solved_or_refused_in_words(place, junk):
    spec = copy.deepcopy(tank())
    holders = list(places(spec["programs"]))
    holder, key = holders[place % len(holders)]
    holder[key] = junk
    try:
        level = run_of(build_process(spec), [1.0], 3, [0.5] * 3)
    except (InputError, NumericalError) as error:
        assert "equation" in str(error) or " h " in str(error)
    else:
        assert ((level >= 0) & (level <= 5)).all()


def test_shapes_and_delays_that_would_index_past_an_array_are_refused():
    process, none = build_process(tank()), torch.zeros(1, 0)
    for values, conditions, start in (((1, 5, 1), none, 0), ((1, 5, 2), torch.zeros(1, 40), 0), ((1, 5, 2), none, 5)):
        with pytest.raises(InputError, match="do not fit"):
            replay(process, torch.ones(values), conditions, start=start)
    with pytest.raises(InputError, match="a delay of 1e\\+18 s"):
        replay(process.replace(constants={"k": 1e18}), torch.ones(1, 5, 2), none)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / name)
    monkeypatch.setattr(native, "WORTH_KEEPING", 0)
    return tmp_path / "faultsmith"


def multiply(factor, description="product"):
    """Return 2 * factor, or what was kept for the description."""
    library = native.Library(lambda: {"product": [variables(0, 1)[0] * factor]}, description)
    return library.evaluate("product", np.array([2.0]), np.zeros(1), 1)[0]


def test_kept_code_is_used_again_unless_it_is_damaged_or_misplaced(folder):
    assert [multiply(3), multiply(5)] == [6, 6]
    (entry,) = (folder / "plants").iterdir()
    assert multiply(7, "another") == 14
    (other,) = set((folder / "plants").iterdir()) - {entry}
    entry.write_bytes(other.read_bytes())
    other.write_bytes(other.read_bytes()[:-9])
    assert [multiply(5), multiply(9, "another")] == [10, 18]


def test_code_in_a_folder_that_is_not_the_users_alone_is_never_loaded(folder, monkeypatch):
    multiply(3)
    folder.chmod(0o777)
    assert multiply(5) == 10
    folder.chmod(0o700)
    assert multiply(5) == 6
    monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    assert multiply(5) == 10


def test_jobs_that_keep_entries_at_once_read_each_whole_and_leave_few(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 3)

    def job(number):
        cache.keep(key := str(number % 5), key.encode() * 100_000)
        return cache.recall(key) in (None, key.encode() * 100_000)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(job, range(40)))
    cache.keep("last", b"")
    assert len(list(folder.glob("plants/[!.]*"))) == 3


def test_a_kernel_sees_a_change_in_one_that_it_imports_and_needs_no_cache(tmp_path):
    header = "from faultsmith.solving.native import kernel\n"
    (tmp_path / "outer.py").write_text(f"{header}from inner import first\n@kernel\ndef second():\n    return first()\n")

    def result(value, home):
        (tmp_path / "inner.py").write_text(f"{header}@kernel\ndef first():\n    return {value}\n")
        code = "from outer import second; print(second(), sum(second.stats.cache_hits.values()))"
        homes = {"XDG_CACHE_HOME": str(home), "HOME": str(home)}
        done = subprocess.run([sys.executable, "-Bc", code], cwd=tmp_path, env=os.environ | homes, capture_output=True)
        return done.stdout.decode().split() or done.stderr.decode()

    assert [result(value, tmp_path) for value in (1, 1, 2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert result(3, tmp_path / "outer.py") == ["3", "0"]  # no folder can be made there
    assert not (tmp_path / "__pycache__").exists()
