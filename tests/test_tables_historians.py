"""Tables as historians and loggers keep them: each tag with its own clock, flags and way of being filled."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import constants

from faultsmith.errors import InputError
from faultsmith.records.tables import Column, RowStream, discover, read_log, read_record, read_rows

T = Column("T", "K", (250, 1200))
Q = Column("q", "L/min", (0, 5000), held=True)
TC = Column("Tc", "K", (250, 1200), held=True)


@pytest.fixture
def saved(tmp_path):
    def save(table, **how):
        text = table if isinstance(table, str) else pd.DataFrame(table).to_csv(index=False, **how)
        (tmp_path / "plant.csv").write_text(text, encoding="utf-8")
        return tmp_path / "plant.csv"

    return save


@pytest.fixture
def read(saved):
    return lambda table, columns=(T, Q), **options: read_record(saved(table), columns, 0.1, "min", options)


def stamps(count, seconds, start="2024-01-09 10:00"):
    return pd.Series(pd.date_range(start, periods=count, freq=f"{seconds}s"))


def streamed(path, columns, **options):
    logs = list(RowStream(columns, "min", options).lines(io.StringIO(path.read_text(encoding="utf-8"))))
    return np.concatenate([log.values for log in logs]), np.concatenate([log.times for log in logs])


@pytest.mark.parametrize(
    "header",
    ["Tc Time;Tc ValueY;q Time;q ValueY", "Time;Tc;Time;q", "Time;Tc;Time.1;q", ";Tc;;q", "Tc;Tc_time;q;q_time"],
)
def test_a_step_lands_at_the_time_on_its_own_tag_s_clock(saved, read, header):
    table = pd.concat(
        [stamps(100, 6), pd.Series([400] * 100), stamps(200, 3), pd.Series([80] * 80 + [140] * 120)], axis=1
    )
    table = table[[1, 0, 3, 2]] if header.startswith("Tc;") else table
    text = f"{header}\n{table.to_csv(sep=';', header=False, index=False)}"
    assert read(text, [TC, Q]).values.tolist() == [[400, 80]] * 40 + [[400, 140]] * 60
    assert read(text, [Q]).values[39:41, 0].tolist() == [80, 140]
    assert len(discover(saved(text))[0]) == 2


def test_a_second_clock_that_belongs_to_no_tag_moves_no_reading(read):
    table = {"time": [0, 0.1, 0.2], "q": 90, "batch time": [5, 6, 7], "T": [500, 501, 502]}
    assert read(table).values[:, 0].tolist() == [500, 501, 502]


@pytest.mark.parametrize("by", ["time", "tag"])
def test_a_row_for_each_tag_and_time_gives_the_wide_table(saved, read, by):
    wide = pd.DataFrame({"time": stamps(30, 6), "T": 500.0 + np.arange(30), "q": 5.4, "other": "AUTO"})
    long = wide.melt("time", var_name="tag").sort_values(by, kind="stable")
    long = long.assign(Unit=long["tag"].map({"T": "K", "q": "m3/h"}), Quality="Good")
    long.loc[3, ["value", "Quality"]] = 0, "Bad"
    assert_allclose(read(long).values, np.c_[wide["T"], [90] * 30])
    assert np.isnan(read_log(long, [T, Q], "min").values).sum() == 1
    columns, dt, _ = discover(saved(long))
    assert ([(each.name, each.unit) for each in columns], dt) == ([("T", "K"), ("q", "m3/h")], 0.1)
    with pytest.raises(InputError, match="no column Tc; found time, T"):
        read(long, [T, TC])


def test_tags_that_are_polled_in_turn_meet_on_one_grid(read):
    seconds = 6 * np.arange(20)
    rows = [(each, "T", 500 + each) for each in seconds] + [(each + 2, "q", each) for each in seconds]
    record = read(pd.DataFrame(rows, columns=["Time (s)", "TagName", "Value"]))
    assert_allclose(record.values, np.c_[500 + seconds, seconds])


def test_a_logger_s_preamble_gives_the_units_and_the_step(read):
    preamble = "LabVIEW Measurement\t\nY_Unit_Label\tdegC\tL/min\t\nDelta_X\t3.0\t3.0\t\n***End_of_Header***\t\t\t\n"
    rows = "\t300.0\t80\n" * 80 + "\t300.0\t140\n" * 120
    for text in (f"{preamble}X_Value\tTc\tq\tComment\n{rows}", f"Sample rate: 0.3333333 Hz\n\tTc (C)\tq\n{rows}"):
        assert_allclose(read(text, [TC, Q]).values, [[573.15, 80]] * 40 + [[573.15, 140]] * 60)


def test_an_input_that_is_logged_on_change_holds_until_the_next_change_or_a_bad_word(read):
    flow = pd.Series({0: 100, 20: 120, 70: "Bad Input", 90: 80}).reindex(range(100))
    record = read({"time": stamps(100, 6), "T": 640, "q": flow})
    assert record.values[:, 1].tolist() == [100] * 20 + [120] * 50 + [80] * 10
    assert_allclose(record.times, [0, 9])


def test_an_outage_of_an_input_that_is_logged_in_every_row_is_not_held_over(read):
    assert read({"T": 640, "q": [90] * 10 + [None] * 30 + [95] * 10}).starts.tolist() == [0, 10, 20]


def test_a_table_of_inputs_may_list_only_their_changes(read):
    assert read("time,q\n0,80\n0.2,90\n1,100\n1.1,110\n", [Q]).values[:, 0].tolist() == [80] * 2 + [90] * 8 + [100, 110]


def test_a_slow_tag_stays_missing_between_its_readings_or_is_refused_by_name(saved, read):
    lab = np.where(np.arange(46) % 15, np.nan, np.arange(46) / 100)
    path, columns = saved({"T": 500, "C": lab}), [T, Column("C", "", (0, 1))]
    assert_array_equal(read_log(path, columns, "min").values[:, 1], lab)
    assert_array_equal(read_record(path, columns, 1, "min", {"max_gap": 15}, sparse=True).values[:, 1], lab)
    with pytest.raises(InputError, match="C has a reading only every 15 rows"):
        read_record(path, columns, 1, "min")


def test_finer_data_are_averaged_so_that_noise_falls_and_an_input_keeps_its_integral(read):
    rng = np.random.default_rng(0)
    flow = rng.uniform(80, 100, 6000)
    record = read({"time": stamps(6000, 1), "T": 500 + rng.normal(size=6000), "q": flow, "Tc": 400.1}, [T, Q, TC])
    assert record.values[:, 0].std() == pytest.approx(5.5**0.5 / 6, rel=0.1)  # five whole weights and two halves
    assert_allclose(record.values[:, 1], flow.reshape(-1, 6).mean(1))
    assert set(record.values[:, 2]) == {400.1}


def test_of_two_rows_with_one_stamp_the_later_wins(read):
    record = read("time,T,q\n0,500,100\n0.1,501,100\n0.1,501.5,120\n0.2,502,120\n")
    assert record.values.tolist() == [[500, 100], [501.5, 120], [502, 120]]
    assert "Took the later of two values at 1 time of q." in record.notes


def test_stamps_that_are_rounded_too_coarsely_are_not_taken_for_corrections(read):
    with pytest.raises(InputError, match="rounded too coarsely"):
        read({"time": stamps(40, 30).dt.floor("min"), "T": 500 + np.arange(40), "q": 90})


@pytest.mark.parametrize("day", ["2024-10-27 00:45", "2024-03-31 00:45"])
@pytest.mark.parametrize("newest_first", [False, True])
def test_a_change_of_summer_time_leaves_the_rows_in_order_and_unbroken(saved, read, day, newest_first):
    local = stamps(300, 6, day).dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    for form, options in (("%F %T", {"timezone": "Europe/Berlin"}), ("%F %T %Z", {}), ("%d.%m.%Y %T %Z", {})):
        table = pd.DataFrame({"time": local.dt.strftime(form), "T": 500 + np.arange(300), "q": 90})
        record = read(table[::-1] if newest_first else table, **options)
        assert (record.values[:, 0].tolist(), record.starts.tolist()) == (list(range(500, 800)), [0, 300])
        assert_allclose(np.diff(streamed(saved(table), [T], **options)[1]), 0.1)
        assert list(read_log(table, [T], "min", options).written_times()) == list(local)


def test_the_end_of_summer_time_without_a_zone_is_refused_by_name(read):
    clock = pd.concat([stamps(150, 6, "2024-10-27 02:45"), stamps(150, 6, "2024-10-27 02:00")])
    with pytest.raises(InputError, match=r"after 2024-10-27 02:59:54 in row 151.*summer time.*table\.timezone"):
        read({"time": clock, "T": 500, "q": 90})


def test_a_format_that_fits_only_some_stamps_drops_no_rows(read):
    clock = [*stamps(6, 6).dt.strftime("%d.%m.%Y %T"), *stamps(4, 6, "2024-01-09 11:00").astype(str)]
    with pytest.raises(InputError, match="in row 8 cannot be read"):
        read({"time": clock, "T": 500, "q": 90}, date_format="%d.%m.%Y %H:%M:%S")


def test_a_date_that_could_be_either_of_two_is_not_written_into_results(saved):
    with pytest.raises(InputError, match=r"table\.dayfirst"):
        read_log(saved("time,T\n01/02/2024 08:00,500\n"), [T], "min")
    assert str(read_log(saved("time,T\n01.02.2024 08:00,500\n"), [T], "min").stamps[0]).startswith("2024-02-01")


@pytest.mark.parametrize(
    ("name", "first", "step"),
    [
        ("Time_s", 0, 12),
        ("t (s)", 0, 12),
        ("Seconds", 0, 12),
        ("t", 0, 0.2),
        ("elapsed_min", 3, 0.2),
        ("t_stamp", 1_700_000_000_000, 12_000),
        ("Timestamp", 1_700_000_000, 12),
    ],
)
def test_a_clock_is_used_whatever_it_is_called(saved, name, first, step):
    path = saved({"T_min": [1, 2, 3], name: first + step * np.arange(3), "T": [500, 502, 504]})
    assert_allclose(read_record(path, [T], 0.1, "min").values[:, 0], range(500, 505))
    assert_allclose(np.diff(streamed(path, [T])[1]), 0.2, atol=1e-8)
    assert [column.name for column in discover(path)[0]] == ["T_min", "T"]


def test_a_reading_that_is_called_a_time_is_no_clock_and_two_clocks_are_a_question(read):
    assert len(read({"residence time": [5, 4, 6, 5], "T": 500, "q": 90}).values) == 4
    with pytest.raises(InputError, match="both Hours and Seconds could be the time"):
        read({"Hours": [1, 2, 3], "Seconds": [1, 2, 3], "T": 500, "q": 90})


def test_a_clock_in_seconds_or_a_spreadsheet_s_days_is_not_taken_for_minutes(saved):
    with pytest.raises(InputError, match="looks like seconds"):
        read_log(saved("time,T\n0,500\n60,500\n120,500\n"), [T], "min", dt=1)
    with pytest.raises(InputError, match="looks like days"):
        read_log(saved("time,T\n45306.416667,500\n45306.417361,500\n"), [T], "min", dt=0.5)


@pytest.mark.parametrize(
    ("header", "good", "bad", "flow"),
    [("T,T Quality,q", "Good", "Bad", 90), ("T,T.Status,q", 192, 0, 90), ("T,Quality,q", "Good", "Uncertain", np.nan)],
)
def test_a_reading_that_is_flagged_bad_is_missing(saved, header, good, bad, flow):
    path = saved(f"{header}\n500,{good},90\n0,{bad},90\n502,{good},90\n")
    for values in (read_log(path, [T, Q], "min").values, streamed(path, [T, Q])[0]):
        assert_array_equal(values, [[500, 90], [np.nan, flow], [502, 90]])
    assert [column.name for column in discover(path)[0]] == ["T", "q"]


def test_a_shutdown_is_never_bridged(read):
    assert read({"T": [500, 501, "Shutdown", 503, 504], "q": 90}, max_gap=100).starts.tolist() == [0, 2, 4]


def test_on_and_off_are_numbers_in_a_switch_but_not_in_a_temperature(saved):
    path, columns = saved("T,u\n500,OFF\nOFF,On\n502,TRUE\n503,false\n"), [T, Column("u", "", (0, 1))]
    for values in (read_log(path, columns, "min").values, streamed(path, columns)[0]):
        assert_array_equal(values, [[500, 0], [np.nan, 1], [502, 1], [503, 0]])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_byte_order_mark_is_honoured(tmp_path, encoding):
    (tmp_path / "plant.txt").write_bytes("\ufeffT (°C)\tq\r\n200\t90\r\n".encode(encoding))
    assert read_log(tmp_path, [T, Q], "min").values.tolist() == [[473.15, 90]]


@pytest.mark.parametrize(
    ("unit", "wanted", "factor"),
    [
        ("bbl/d", "m3/h", constants.bbl / 24),
        ("rpm", "1/min", 1),
        ("RPM", "Hz", 1 / 60),
        ("rpm", "rad/s", 2 * np.pi / 60),
        ("kgmole/h", "mol/s", 1 / 3.6),
        ("lbmol/h", "kmol/h", constants.lb),
        ("MMBtu/h", "kW", 1e3 * constants.Btu / 3600),
        ("KPA", "bar", 0.01),
        ("ppmv", "", 1e-6),
        ("GPM", "L/min", 1e3 * constants.gallon),
        ("M3/HR", "L/min", 1e3 / 60),
        ("Nm³/min", "Nm3/h", 60),
        ("psig", "barg", constants.psi / 1e5),
        ("MW", "kW", 1e3),
        ("mW", "kW", 1e-6),
        ("Nm3/h", "L/min", "cannot be converted"),
        ("nm3/h", "L/min", "cannot be converted"),
        ("barg", "bar", "cannot be converted"),
        ("9**9**9**9", "bar", "cannot be converted"),
        ("Mlb/h", "kg/h", "ambiguous"),
        ("MBtu/h", "kW", "ambiguous"),
        ("ton/h", "kg/h", "ambiguous"),
    ],
)
def test_a_plant_s_unit_is_converted_as_scipy_has_it_or_refused(unit, wanted, factor):
    arguments = pd.DataFrame({f"x ({unit})": [1.0]}), [Column("x", wanted, (0, 1e9))], "min"
    if isinstance(factor, str):
        with pytest.raises(InputError, match=factor):
            read_log(*arguments)
    else:
        assert read_log(*arguments).values[0, 0] == pytest.approx(factor, rel=1e-6)


def test_a_column_wholly_outside_its_range_is_refused_with_the_likely_unit(read):
    columns = [Column("qc", "L/min", (-1e12, 1e12), slack=1, held=True, range=(89, 111))]
    with pytest.raises(InputError, match=r"qc is 23 to 29 throughout.*table\.columns\.qc\.unit=gpm"):
        read("qc\n23\n29\n", columns)
    with pytest.raises(InputError, match="may be in another unit"):
        read("qc\n700\n710\n", columns)
    assert read("qc (L/min)\n23\n29\n", columns).values.tolist() == [[23], [29]]
    assert read("qc\n115\n118\n", columns).values.tolist() == [[115], [118]]


@pytest.mark.parametrize("header", ["CO2 (%)", "CO2"])
@pytest.mark.parametrize(("cell", "form"), [(0.08, "0.0%"), (8, "General"), (8, '0.0"%"')])
def test_a_workbook_s_cell_is_read_as_it_shows(tmp_path, header, cell, form):
    book = openpyxl.Workbook()
    book.active.append([header])
    book.active.cell(2, 1, cell).number_format = form
    book.save(tmp_path / "runs.xlsx")
    value = read_rows(tmp_path / "runs.xlsx", [Column("CO2", "", (0, 10))]).values["CO2"][0]
    assert value == pytest.approx(8 if (header, cell) == ("CO2", 8) else 0.08)
