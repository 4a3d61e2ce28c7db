"""Tables as plants export them give the clean table's result, or a message that names the cause."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from faultsmith.errors import InputError
from faultsmith.records.tables import Column, Record, cut_windows, read_record
from faultsmith.records.tables.options import Options

COLUMNS = [
    Column("CO", "mol/L", (0, 10), slack=0.05),
    Column("T", "K", (250, 1200)),
    Column("q", "L/min", (0, 5000), held=True),
    Column("f", "", (0, 1), required=False, held=True),
]
CLEAN = "run,time,CO,T,q\n007,0,1.5,500,90\n007,0.1,1.25,510.5,90\n007,0.2,1.125,520,1200.5\n"
VALUES = [[1.5, 500, 90], [1.25, 510.5, 90], [1.125, 520, 1200.5]]
quick = settings(max_examples=20, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "plant.csv"

    def read_text(text, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_record(path, COLUMNS, 0.1, "min", options)

    return read_text


def timed(times):
    """One run whose T counts the rows from 500."""
    return "time,CO,T,q\n" + "".join(f"{time},1,{500 + row},90\n" for row, time in enumerate(times))


def clean_frame():
    return pd.DataFrame(VALUES, columns=["CO", "T", "q"]).assign(run="007", time=[0, 0.1, 0.2])


def test_a_clean_table_comes_back_unchanged_and_without_notes(read):
    record = read(CLEAN)
    assert (record.names, record.labels, record.notes) == (["CO", "T", "q"], ["007"], [])
    assert (record.values.tolist(), record.starts.tolist(), record.times.tolist()) == (VALUES, [0, 3], [0])


def test_a_clean_table_loads_neither_pint_nor_torch(tmp_path):
    (tmp_path / "clean.csv").write_text("time (min),T (K)\n0,500\n0.1,501\n")
    script = (
        "import sys; from faultsmith.records.tables import *;"
        "read_record(sys.argv[1], [Column('T', 'K', (0, 900))], 0.1, 'min');"
        "print({'pint', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "set()"


SAME_AS_CLEAN = {
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", "   "),
    "spaces after commas": CLEAN.replace(",", ", ").replace("007", '"007"'),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped thousands": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "a BOM and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title rows": "Reactor 2, export\nT,the bed's temperature\n\n" + CLEAN,
    "other letter case": CLEAN.replace("run,time,CO,T,q", "RUN,Time,co,t,Q"),
    "dashes for units": CLEAN.replace("q\n", "q\n-,-,-,K,-\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "a delimiter ending each row": CLEAN.replace("\n007", ",\n007").replace("q,\n", "q\n"),
    "a footer": CLEAN + "Total,0.3,3.875,1530.5,1380.5\nEnd of report\n",
    "a repeated header": CLEAN.replace("007,0.2", "run,time,CO,T,q\n007,0.2"),
    "a repeated row": CLEAN + "007,0.2,1.125,520,1200.5\n",
    "a cut-off last row": CLEAN + "007,0.3,1.1,52",
    "a run id written once": CLEAN.replace("007,0.", ",0."),
    "a unit row": "run,time,CO,T,q\n,s,mmol/L,°C,L/min\n007,0,1500,226.85,90\n007,6,1250,237.35,90\n"
    "007,12,1125,246.85,1200.5\n",
    "units in the header": "run,Time (s),CO [MOL/L],T (deg C),q (m3/h)\n007,0,1.5,226.85,5.4\n"
    "007,6,1.25,237.35,5.4\n007,12,1.125,246.85,72.03\n",
}


@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_an_export_gives_the_same_record_as_the_clean_table(read, form):
    record = read(SAME_AS_CLEAN[form])
    assert_allclose(record.values, VALUES, rtol=1e-12)
    assert (record.labels, record.starts.tolist()) == (["007"], [0, 3])


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npz"])
def test_excel_parquet_and_npz_give_the_same_record_as_csv(tmp_path, suffix):
    frame, path = clean_frame(), tmp_path / f"plant{suffix}"
    if suffix == ".xlsx":
        frame.to_excel(path, index=False, startrow=2, startcol=1)
    elif suffix == ".parquet":
        frame.set_index("time").to_parquet(path)
    else:
        np.savez(path, **{name: np.array(frame[name].tolist()) for name in frame})
    record = read_record(path, COLUMNS, 0.1, "min")
    assert (record.values.tolist(), record.labels) == (VALUES, ["007"])


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".npz"])
def test_a_broken_binary_file_is_named(tmp_path, suffix):
    (tmp_path / f"plant{suffix}").write_text(CLEAN)
    with pytest.raises(InputError, match=f"plant{suffix}: this is not a"):
        read_record(tmp_path, COLUMNS, 0.1, "min")


def test_an_npz_that_needs_pickle_is_refused(tmp_path):
    np.savez(tmp_path / "plant.npz", T=np.array([{}, {}]))
    with pytest.raises(InputError, match="one plain array a column"):
        read_record(tmp_path / "plant.npz", COLUMNS, 0.1, "min")


def test_a_workbook_with_two_fitting_sheets_needs_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "plant.xlsx") as book:
        pd.DataFrame({"About": ["Reactor 2"]}).to_excel(book, sheet_name="cover")
        clean_frame().to_excel(book, sheet_name="raw")
        clean_frame().assign(T=600).to_excel(book, sheet_name="fixed")
    with pytest.raises(InputError, match=r"sheets fixed, raw .* table\.sheet"):
        read_record(tmp_path, COLUMNS, 0.1, "min")
    assert read_record(tmp_path, COLUMNS, 0.1, "min", {"sheet": "fixed"}).values[:, 1].tolist() == [600] * 3


def test_padded_text_without_a_header_takes_its_names_from_the_options(read):
    text = "".join(f"  {row / 10 + 0.1:.16e}\t  {co:e}\t  {t:e}  {q:e}\t\n" for row, (co, t, q) in enumerate(VALUES))
    record = read(text, header=["time", "CO", "T", "q"])
    assert (record.values.tolist(), record.labels, record.notes) == (VALUES, ["plant"], [])
    with pytest.raises(InputError, match="no header row"):
        read(text)
    with pytest.raises(InputError, match="5 names, but no row"):
        read(text, header=["run", "time", "CO", "T", "q"])


def test_tags_and_units_in_the_options_win_over_the_header(read):
    columns = {"T": {"tag": "TI-1", "unit": "degC"}, "run": "Batch", "time": {"tag": "t", "unit": "s"}, "pH": "AI-9"}
    record = read("Batch,t,CO,TI-1 (K),q,f\nA,0,1,200,90,55%\nA,6,1,210,90,55%\n", columns=columns)
    assert_allclose(record.values, [[1, 473.15, 90, 0.55], [1, 483.15, 90, 0.55]])
    assert "Converted T from degC to K." in record.notes


def test_names_that_differ_only_in_case_stay_apart(read):
    assert read("t,Co,CO,T,q\n0,7,1,500,90\n").values.tolist() == [[1, 500, 90]]


@pytest.mark.parametrize(
    "stamps",
    [
        ["2024-02-01 23:59:54", "2024-02-02", "2024-02-02T00:00:06.000"],
        ["2024-03-31T01:59:54+01:00", "2024-03-31T03:00:00+02:00", "2024-03-31T03:00:06+02:00"],
        ["31.01.2024 23:59:54", "01.02.2024 00:00:00", "01.02.2024 00:00:06"],
        ["1/31/24 11:59:54 PM", "2/1/24 12:00:00 AM", "2/1/24 12:00:06 AM"],
        ["01-Feb-24 23:59:54", "02-Feb-24 00:00:00", "02-Feb-24 00:00:06"],
        ["01/02/2024 08:00:00", "01/02/2024 08:00:06", "01/02/2024 08:00:12"],
        ["1 Feb 2024 23:59:54", "2 Feb 2024", "2 Feb 2024 00:00:06"],
        ["8:00:54", "8:01:00", "8:01:06"],
    ],
)
def test_timestamps_six_seconds_apart_are_consecutive_rows(read, stamps):
    record = read(timed(stamps))
    assert (record.values[:, 1].tolist(), record.starts.tolist()) == ([500, 501, 502], [0, 3])


def test_a_separate_date_column_carries_the_clock_past_midnight(read):
    record = read("Date,Time,CO,T,q\n2024-02-01,23:59:54,1,500,90\n2024-02-02,00:00:00,1,501,90\n")
    assert (record.values[:, 1].tolist(), record.starts.tolist()) == ([500, 501], [0, 2])


def test_ambiguous_dates_need_an_option(read):
    text = timed(["01/02/2024 23:59:48", "01/02/2024 23:59:54", "02/02/2024 00:00:00", "02/02/2024 00:00:06"])
    with pytest.raises(InputError, match=r"01/02/2024 in row 2 is ambiguous.*table\.dayfirst"):
        read(text)
    assert read(text, dayfirst=True).starts.tolist() == [0, 4]
    assert read(text, date_format="%d/%m/%Y %H:%M:%S").starts.tolist() == [0, 4]
    assert read(text, dayfirst=False).starts.tolist() == [0, 2, 4]


def test_an_ambiguous_comma_needs_an_option(read):
    text = "CO;T;q\n1;500;1,200\n"
    with pytest.raises(InputError, match=r"q is '1,200' in row 2.*table\.decimal"):
        read(text)
    assert (read(text, decimal=",").values[0, 2], read(text, decimal=".").values[0, 2]) == (1.2, 1200)


def test_historian_words_are_interpolated_in_states_and_held_over_in_inputs(read):
    record = read("time,CO,T,q\n0,1,500,90\n0.1,1,Bad Input,I/O Timeout\n0.2,1,520,150\n")
    assert record.values.tolist() == [[1, 500, 90], [1, 510, 90], [1, 520, 150]]
    assert "Took 'Bad Input' as missing." in record.notes
    assert "Filled 1 missing value of q by holding the last one." in record.notes


def test_a_listed_placeholder_is_a_missing_reading(read):
    assert read(CLEAN.replace("510.5", "-9999"), missing=[-9999]).values[1, 1] == 510


def test_a_short_gap_is_filled_and_a_long_one_splits_the_run(read):
    record = read(timed([0, 0.1, 0.3, 0.4, 5000, 5000.1]))
    assert record.values[:, 1].tolist() == [500, 501, 501.5, 502, 503, 504, 505]
    assert (record.starts.tolist(), record.labels, record.times.tolist()) == ([0, 5, 7], ["plant"] * 2, [0, 5000])
    assert record.notes == [
        "Filled 1 short gap in the clock (table.max_gap=3).",
        "Split runs at 1 gap longer than 0.3 min.",
    ]


def test_a_long_outage_of_one_sensor_splits_the_run_unless_allowed(read):
    text = "time,CO,T,q\n" + "".join(f"{row / 10},1,{'Bad' if 2 <= row < 6 else 500 + row},90\n" for row in range(8))
    record = read(text)
    assert (record.values[:, 1].tolist(), record.starts.tolist()) == ([500, 501, 506, 507], [0, 2, 4])
    assert "Dropped 4 rows with no reading of T close by." in record.notes
    assert read(text, max_gap=5).values[:, 1].tolist() == list(range(500, 508))


def test_a_missing_value_is_never_filled_from_another_run(read):
    record = read("run,time,CO,T,q\na,0,1,500,90\na,0.1,1,,90\nb,0,1,700,\nb,0.1,1,710,80\n")
    assert (record.values.tolist(), record.labels) == ([[1, 500, 90], [1, 710, 80]], ["a", "b"])
    assert_allclose(record.times, [0, 0.1])


def test_finer_data_of_a_ramp_keep_its_values(read):
    record = read(timed(range(13)), columns={"time": {"unit": "s"}})
    assert record.values[:, 1].tolist() == [500, 506, 512]
    assert "Resampled rows about 0.017 min apart to 0.1 min, by averaging." in record.notes


def test_without_a_time_column_rows_are_one_step_apart(read):
    record = read("CO,T,q\n1,500,90\n1,Bad,90\n1,520,90\n")
    assert record.values[:, 1].tolist() == [500, 510, 520]
    assert "There is no time column, so rows are taken as 0.1 min apart." in record.notes


def test_noise_within_the_slack_is_kept_as_it_is(read):
    assert read(CLEAN.replace("1.25", "-0.02")).values[1, 0] == -0.02


def test_a_folder_keeps_its_runs_apart_and_only_the_columns_all_files_have(tmp_path):
    (tmp_path / "day10.csv").write_text(CLEAN + "8,0,1,600,90\n")
    (tmp_path / "day2.tsv").write_text(CLEAN.replace(",", "\t"))
    (tmp_path / "extra.csv").write_text("time,CO,T,q,f\n0,1,700,90,0.5\n")
    (tmp_path / "README.txt").write_text("Three days of Reactor 2")
    record = read_record(tmp_path, COLUMNS, 0.1, "min")
    assert (record.labels, record.starts.tolist()) == (["day2/007", "day10/007", "8", "extra"], [0, 3, 6, 7, 8])
    assert record.values[5:, 1].tolist() == [520, 600, 700]
    assert "Left out f, which only 1 of 3 files have." in record.notes


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "plant.csv: the file is empty"),
        ("run,time,CO,T,q\n", {}, "no row of data"),
        (CLEAN.replace(",T,", ",Temp,"), {}, "no column T; found run, time, CO, Temp, q"),
        ("Export\nA;B;C\n1,5;2,5;3\n", {}, "no column CO, T, q; found A, B, C"),
        (CLEAN, {"columns": {"run": "Batch"}}, r"no column Batch \(for run\)"),
        ("CO,T,T,q\n1,500,600,90\n", {}, r"both T \(column 2\) and T \(column 3\)"),
        ("CO,T,q\n1,Bad,90\n", {}, "column T holds no number"),
        ("CO,T,q\n1,500 K,90\n", {}, "T is '500 K' in row 2, which is not a number"),
        ("CO,T (bar),q\n1,500,90\n", {}, "unit 'bar' of T cannot be converted to K"),
        ("CO,T,q\n\n1,260,90\n1,230,90\n", {}, "T is 230 K in row 4.*look like Celsius"),
        ("CO,T (degC),q\n1,1100,90\n", {}, "look like kelvin"),
        ("CO,T,q,f\n1,500,90,55\n", {}, "look like percent"),
        (CLEAN.replace("510.5", "-9999"), {}, r"row 3.*table\.missing=\[-9999\]"),
        (CLEAN.replace("510.5", "510,5"), {}, "row 3 has 6 cells, but the header has 5"),
        (CLEAN.replace("510.5,", '510.5,"'), {}, "quote is unmatched"),
        (CLEAN, {"decimal": ","}, "does not fit table.decimal"),
        (timed([0, 6, 12]), {}, "looks like seconds; set table.columns.time.unit"),
        (timed([0, 1 / 600, 2 / 600]), {}, "looks like hours"),
        (timed([0, 1, 2]), {}, r"rows are 1 min apart.*table\.max_gap=10"),
        (timed([0, 0.1, 0, 0.1]), {}, "rows 2 and 4 have the same time.*add a run column"),
        (timed([0, 0.1, 0.2, 0.3, 0.01, 0.11, 0.21, 0.31]), {}, "overlap in time.*add a run column"),
        (CLEAN + "007,0,2,600,90\n", {}, "of run 007 .* two runs share the id"),
        (timed(["23:59:54", "00:00:00"]), {}, "passes midnight in row 3"),
        (timed(["13/01/2024 00:00", "01/13/2024 00:00"]), {}, "first in row 2 .* second in row 3"),
        (timed(["2024-01-01 00:00"]), {"date_format": "%d.%m.%Y"}, "in row 2 cannot be read"),
        ("CO,T (°C),q\n1,200,90\n".encode("cp1252"), {}, "not utf-8 text.*table.encoding"),
        (CLEAN, {"max_megabytes": 1e-5}, "past the limit of 1e-05 MB"),
        (CLEAN, {"maxgap": 3}, "table.maxgap is not an option"),
        (CLEAN, {"max_gap": "long"}, "table.max_gap must be at least 1"),
        (CLEAN, {"columns": {"T": {"units": "K"}}}, "table.columns.T must be a tag or"),
    ],
)
def test_what_cannot_be_read_safely_gets_a_message_with_the_cause(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_another_encoding_is_read_when_named(read):
    assert read("CO,T (°C),q\n1,200,90\n".encode("cp1252"), encoding="cp1252").values[0, 1] == 473.15


def test_the_default_config_lists_every_option_at_its_default():
    config = yaml.safe_load((Path(__file__).parents[1] / "conf/table/default.yaml").read_text())
    assert list(config) == [option.name for option in fields(Options)]
    assert Options.parse(config) == Options(missing=[])


@quick
@given(st.lists(st.floats(250, 1200), min_size=1, max_size=30))
def test_numbers_written_in_full_come_back_to_the_last_bit(read, temperatures):
    text = "time,CO,T,q\n" + "".join(f"{row * 0.1},1,{value!r},90\n" for row, value in enumerate(temperatures))
    assert read(text).values[:, 1].tolist() == temperatures


@quick
@given(st.permutations(range(24)))
def test_the_order_of_rows_does_not_change_any_run(read, order):
    record = read("run,time,CO,T,q\n" + "".join(f"{row // 8},{row % 8 / 10},1,{500 + row},90\n" for row in order))
    assert record.labels == list(dict.fromkeys(str(row // 8) for row in order))
    assert_array_equal(record.values[:, 1], [500 + 8 * int(run) + row for run in record.labels for row in range(8)])


@quick
@given(st.lists(st.floats(-0.03, 0.03), min_size=8, max_size=30))
def test_a_jittering_clock_keeps_a_ramp_exact_and_delays_no_input(read, jitter):
    grid = np.arange(len(jitter) + 2) / 10
    times = grid + np.r_[0, jitter, 0]
    record = read("time,CO,T,q\n" + "".join(f"{time},1,{500 + 10 * time},{row}\n" for row, time in enumerate(times)))
    assert_allclose(record.values[:, 1], 500 + 10 * grid, atol=2e-3)
    assert record.values[:, 2].tolist() == list(range(len(grid)))


def test_windows_pad_a_long_leftover_and_drop_a_short_one():
    values = np.arange(13.0)[:, None]
    record = Record(["T"], values, np.array([0, 7, 12, 13]), ["a", "b", "c"], np.array([0, 2, 0]), ["Read."], dt=0.5)
    windows = cut_windows(record, rows=4, shortest=2)
    assert windows.values[..., 0].tolist() == [[0, 1, 2, 3], [4, 5, 6, 6], [7, 8, 9, 10]]
    assert (windows.lengths.tolist(), windows.labels, windows.times.tolist()) == ([4, 3, 4], list("aab"), [0, 2, 2])
    assert windows.notes == ["Read.", "Dropped 2 rows in pieces shorter than 2 rows.", "Lost 1 whole run that way."]
    with pytest.raises(InputError, match="no run has 8 rows without a gap; the longest stretch has 7"):
        cut_windows(record, rows=10, shortest=8)


@quick
@given(st.lists(st.integers(1, 40), min_size=1, max_size=6), st.integers(1, 12))
def test_windows_hold_every_row_once_and_never_span_two_stretches(sizes, rows):
    stretch = np.repeat(np.arange(len(sizes)), sizes)
    values = np.c_[np.arange(len(stretch)), stretch]
    labels = list(map(str, range(len(sizes))))
    windows = cut_windows(
        Record(["row", "run"], values, np.cumsum([0, *sizes]), labels, np.zeros(len(sizes)), []), rows, 1
    )
    assert_array_equal(windows.values[np.arange(rows) < windows.lengths[:, None]], values)
    assert (windows.values[..., 1] == np.array(windows.labels, int)[:, None]).all()
