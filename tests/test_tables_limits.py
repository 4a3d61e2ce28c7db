"""What is too large or too deep is refused at once, and what people type stays text."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import faultsmith
from faultsmith import config
from faultsmith.errors import InputError
from faultsmith.plants.loading import load_process
from faultsmith.process_files import read_yaml
from faultsmith.records.tables import Column, read_log, read_record
from faultsmith.records.windows import read_windows
from faultsmith.records.writing import write_table
from faultsmith.reporting import figures

T = Column("T", "K", (250, 1200))


def test_a_small_parquet_file_of_too_many_rows_is_refused_unread(tmp_path):
    piece = pa.table({"T": pa.nulls(1_000_000, pa.float32())})
    with pyarrow.parquet.ParquetWriter(tmp_path / "long.parquet", piece.schema) as writer:
        for _ in range(30):
            writer.write_table(piece)
    with pytest.raises(InputError, match="30,000,000 rows by 1 columns is past the limit"):
        read_log(tmp_path, [T], "min")


def test_a_stray_cell_far_down_a_sheet_is_refused_unread(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD2000"] = "T", "x"
    book.save(tmp_path / "plant.xlsx")
    with pytest.raises(InputError, match="2,000 rows by 16,384 columns is past the limit"):
        read_log(tmp_path, [T], "min")


def test_a_gap_is_not_filled_past_the_limit():
    with pytest.raises(InputError, match="past the limit"):
        read_record(pd.DataFrame({"time": [0, 1, 2, 1e10], "T": 500}), [T], 1, "min", {"max_gap": 1e12})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("runs=10000000000", "runs=10000000000 is past the limit"),
        ("process.hold=10000000000", "process.hold=10000000000 is past the limit"),
        ("process.rows=100000000", "process.rows=100000000 is past the limit"),
        ("process.rows=100000 runs=5000", "fewer runs or a smaller process.rows"),
        (f"conditions.f={'[' * 999}", "nested more than 20 deep"),
    ],
    ids=lambda text: text[:24],
)
def test_a_setting_past_its_limit_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        faultsmith.simulate(overrides=override.split())


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 5000 + "]" * 5000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(18)),
        "a: '" + "${" * 500 + "b" + "}" * 500 + "'",
    ],
    ids=["brackets", "a circle", "aliases", "interpolations"],
)
def test_yaml_that_is_too_deep_or_too_large_is_refused(tmp_path, text):
    (tmp_path / "plant.yaml").write_text(text)
    with pytest.raises(InputError, match="nested more than 20 deep, or has more than 100,000 values"):
        read_yaml(tmp_path / "plant.yaml")


def test_commas_accents_and_a_degree_sign_work_in_settings():
    overrides = [
        "checkpoint=modèle (1)",
        "file=Jan 5, 2024.csv",
        "table.columns.T.unit=°C",
        "table.columns.q=FI-1,PV",
        "table.columns.CO=007",
        "table.columns.Tc={tag: Kühlung, unit: °C}",
        "table.columns.Débit.unit=m³/h",
        "table.columns.Débit.tag=Zulauf",
        "table.header=[Zeit, Température,'a,b']",
        "table.date_format=%b %d, %Y",
        "table.missing=[-9999,0]",
    ]
    settings = config.load("diagnose", overrides)
    assert (settings.checkpoint, settings.file) == ("modèle (1)", "Jan 5, 2024.csv")
    assert settings.table["columns"] == {
        "T": {"unit": "°C"},
        "q": "FI-1,PV",
        "CO": "007",
        "Tc": {"tag": "Kühlung", "unit": "°C"},
        "Débit": {"unit": "m³/h", "tag": "Zulauf"},
    }
    table = [settings.table[key] for key in ("header", "date_format", "missing")]
    assert table == [["Zeit", "Température", "a,b"], "%b %d, %Y", [-9999, 0]]


def test_in_a_sweep_a_comma_parts_values_unless_it_is_in_the_name_of_a_file(tmp_path):
    (path := tmp_path / "a,b.csv").touch()
    prepared = config.prepare([f"data.path={path}", "data.path=été.csv,hiver.csv", "seed=1,2"], sweeping=True)
    assert prepared == [f"data.path='{path}'", "data.path='été.csv',hiver.csv", "seed=1,2"]


def test_headers_stay_text_in_a_spreadsheet_and_come_back_by_their_names(tmp_path):
    names = ["=1+1", "Débit, entrée", 'a "b"']
    frames = [pd.DataFrame({"time": [pd.Timestamp(2024, 1, 1, hour)]} | dict.fromkeys(names, hour)) for hour in (0, 1)]
    write_table(tmp_path / "out.csv", frames)
    written = pd.read_csv(tmp_path / "out.csv")
    assert list(written) == ["time", "'=1+1", *names[1:]]
    assert written["time"].tolist() == ["2024-01-01 00:00:00", "2024-01-01 01:00:00"]
    assert read_log(tmp_path, [Column(name, "", (0, 1)) for name in names], "h").values.tolist() == [[0] * 3, [1] * 3]


def test_a_dollar_sign_in_a_figure_is_drawn_as_it_stands():
    def drawn(label):
        figure = figures.ranked_bars({label: {label: 1, "other": 1000}})
        return figures.png(figure), figure.axes[0].get_xticklabels()[0].get_parse_math()

    assert drawn(r"cost ($\foo^$/h)")[1], "a logarithmic scale keeps its powers of ten"
    assert drawn("$a$")[0] != drawn(r"$\mathit{a}$")[0]


def test_a_unit_that_is_stated_applies_to_a_table_in_our_own_form(tmp_path):
    process, table = load_process(config.load("simulate").process), faultsmith.simulate(1)
    table.assign(q=table["q"] * 0.06).to_csv(tmp_path / "runs.csv", index=False)
    windows, *_ = read_windows(process, tmp_path, ["q"], {"columns": {"q": {"unit": "m3/h"}}}, 1)
    np.testing.assert_allclose(windows.values[0, :, 0], table["q"])


@pytest.mark.parametrize("name", ["severity", "hazard", "source"])
def test_a_name_that_one_of_our_columns_would_overwrite_is_refused(tmp_path, name):
    states = "states: {h: {range: [0, 1]}}"
    (tmp_path / "tank.yaml").write_text(f"{{dt: 1, time_unit: s, {states}, conditions: {{{name}: [0, 1]}}}}")
    with pytest.raises(InputError, match=f"writes a column called {name}"):
        config.load("simulate", [f"process={tmp_path / 'tank.yaml'}"])
