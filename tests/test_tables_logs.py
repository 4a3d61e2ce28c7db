"""A table read as it was logged: from a file, from a DataFrame, or row by row as it comes."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from faultsmith.errors import InputError
from faultsmith.records.tables import Column, RowStream, discover, plant_options, read_log

COLUMNS = [
    Column("T", "K", (250, 1200), range=(480, 530)),
    Column("q", "L/min", (0, 5000), held=True),
    Column("fault", "", (0, 0), required=False, text=True),
]
VALUES = [[500, 90], [np.nan, 90], [510.5, np.nan]]
PLAIN = "time,T,q\n0,500,90\n0.5,,90\n2,510.5,\n"


def stamped(*stamps):
    return "Timestamp,T,q\n{},500,90\n{},Bad Input,90\n{},510.5,\n".format(*stamps)


TABLES = {
    "plain": PLAIN,
    "units": "Time (s),t [degC],Q (m3/h)\n60,226.85,5.4\n90,,5.4\n180,237.35,Bad\n",
    "a title and a unit row": "Reactor 2\n\ntime,T,q\ns,degC,L/min\n0,226.85,90\n30,,90\n120,237.35,\n",
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "placeholders": PLAIN.replace(",,", ",-9999,"),
    "a repeated header": PLAIN.replace("2,510", "time,T,q\n\n2,510"),
    "ISO": stamped("2024-02-01 23:59:00", "2024-02-01 23:59:30", "2024-02-02 00:01:00"),
    "offsets": stamped("2024-03-31T01:59:00+01:00", "2024-03-31T01:59:30+01:00", "2024-03-31T03:01:00+02:00"),
    "day first": stamped("31/01/2024 23:59:00", "31/01/2024 23:59:30", "01/02/2024 00:01:00"),
    "month first": stamped("1/31/24 11:59:00 PM", "1/31/24 11:59:30 PM", "2/1/24 12:01:00 AM"),
    "times of day": stamped("8:00:00", "8:00:30", "8:02:00"),
    "a date column": stamped("2024-02-01,23:59:00", "2024-02-01,23:59:30", "2024-02-02,00:01:00").replace(
        "Timestamp", "Date,Time"
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "plant.csv").write_text(text, encoding="utf-8")
        return tmp_path / "plant.csv"

    return save


@pytest.mark.parametrize("form", TABLES)
def test_a_file_a_frame_and_a_stream_give_the_same_readings(saved, form):
    text, options = TABLES[form], {"missing": [-9999]}

    def stream():
        return RowStream(COLUMNS, "min", options, 0.5)

    ways = [[read_log(saved(text), COLUMNS, "min", options)], list(stream().lines(io.StringIO(text)))]
    if form not in ("a title and a unit row", "a repeated header"):
        frame = pd.read_csv(io.StringIO(text), sep=";" if ";" in text else ",")
        ways += [[read_log(frame, COLUMNS, "min", options)], [stream().convert(frame)]]
        if form != "decimal commas":
            ways += [list(map(stream().convert, frame.to_dict("records")))]
            ways += [list(map(stream().convert, (row for _, row in frame.iterrows())))]
    for logs in ways:
        assert_allclose(np.concatenate([log.values for log in logs]), VALUES, rtol=1e-14)
        assert_allclose(np.diff(np.concatenate([log.times for log in logs])), [0.5, 1.5])
        assert_array_equal(np.concatenate([log.stamps for log in logs]), ways[0][0].stamps)
        assert (logs[-1].names, logs[-1].labels) == (["T", "q"], ["0"])


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
@pytest.mark.parametrize("rows", [3, 80])
def test_a_time_index_is_the_clock_and_comes_back_as_it_was(zone, rows):
    index = pd.date_range("2024-10-27 01:00", periods=rows, freq="2min", tz=zone)
    frame = pd.DataFrame({"T": 500.0, "q": [90] * (rows - 1) + ["Bad Input"]}, index)
    for log in (read_log(frame, COLUMNS, "min"), RowStream(COLUMNS, "min").convert(frame)):
        assert log.times.tolist() == list(range(0, 2 * rows, 2))
        assert list(log.written_times()) == list(index)
        assert_array_equal(log.values[-2:], [[500, 90], [500, np.nan]])


def test_without_a_clock_a_row_of_silent_sensors_still_takes_up_a_step(saved):
    frame = pd.DataFrame({"other": 7, "T": [np.nan, 500, np.nan, 502], "q": [np.nan, 1, np.nan, 1]})
    text = frame.to_csv(index=False)
    logs = [read_log(source, COLUMNS, "min") for source in (frame[["T", "q"]], saved(text))]
    logs += [read_log(saved(text.replace(",,", ",Bad,Bad")), COLUMNS, "min")]
    for log in (*logs, RowStream(COLUMNS, "min").convert(frame.to_dict("list"))):
        assert_array_equal(log.values, frame[["T", "q"]])
        assert log.times.tolist() == [0, 1, 2, 3]


def test_runs_and_labels_stay_with_their_rows(saved):
    log = read_log(saved("run,T,q,fault\nb,500,1,healthy\n007,501,2,\nb,502,3,leak\n"), COLUMNS, "min", dt=0.5)
    assert (log.labels, log.starts.tolist(), log.times.tolist()) == (["b", "007"], [0, 2, 3], [0, 0.5, 0])
    assert (log.values[:, 1].tolist(), log.texts["fault"].tolist()) == ([1, 3, 2], ["healthy", "leak", ""])


def test_a_broken_sensor_is_an_error_only_when_strict(saved):
    for text, message, value in (("T,q\n500,\n", "q holds no number", np.nan), ("T,q\n500,-40\n", "q is -40", -40)):
        with pytest.raises(InputError, match=message):
            read_log(saved(text), COLUMNS, "min")
        assert_array_equal(read_log(saved(text), COLUMNS, "min", strict=False).values, [[500, value]])


def test_a_wrong_unit_or_a_missing_tag_is_refused_even_from_a_running_plant(saved):
    for text, message in (("T,q\n227,90\n", "look like Celsius"), ("T,flow\n500,90\n500,90\n", "no column q")):
        with pytest.raises(InputError, match=message):
            read_log(saved(text), COLUMNS, "min", strict=False)
        with pytest.raises(InputError, match=message):
            list(RowStream(COLUMNS, "min").lines(io.StringIO(text)))


def test_a_sensor_that_breaks_later_does_not_stop_a_stream():
    stream = RowStream(COLUMNS, "min", dt=2)
    logs = [stream.convert({"T": value, "q": 90}) for value in (500, 227)]
    assert (logs[1].values.tolist(), logs[1].times.tolist()) == ([[227, 90]], [2])


def test_a_stream_refuses_a_time_that_does_not_rise_within_its_run():
    stream = RowStream(COLUMNS, "min")
    for run in "ab":
        assert stream.convert({"run": run, "time": 5, "T": 500, "q": 90}).labels == [run]
    with pytest.raises(InputError, match=r"time 5\.0 of run a is not later"):
        stream.convert({"run": "a", "time": 5, "T": 500, "q": 90})


def test_a_row_is_yielded_before_the_next_line_is_asked_for():
    lines = iter(PLAIN.splitlines())
    assert next(RowStream(COLUMNS, "min").lines(lines)).values.tolist() == [[500, 90]]
    assert next(lines) == "0.5,,90"


@pytest.mark.parametrize(
    ("text", "units", "dt", "time_unit"),
    [
        (",run,time,T (degC),q,fault,shift\n0,1,0,5,1,leak,A\n1,1,3,6,Bad,leak,B\n2,1,6,7,2,,B\n", ["degC", ""], 3, ""),
        ("Plant 7\nTime;T;q\ns;°C;m3/h\n0;1,5;2\n10;2,5;3\n", ["°C", "m3/h"], 10, "s"),
        ("when,T,q\n2024-01-01 00:00:00,1,2\n2024-01-01 00:00:30,1,2\n", ["", ""], 0.5, "min"),
        ("Rig\nUnits,K,gpm\nX0,0,0\nEnd\nX_Value,T,q,Comment\n0,1,2\n2,1,2\n", ["K", "gpm"], 2, "s"),
        ("Time (S)\tT\uff08K\uff09\tq\n0\t1\t2\n5\t1\t2\n", ["K", ""], 5, "s"),
        ("T,q\n1,2\n3,4\n", ["", ""], 1, ""),
    ],
)
def test_a_plant_without_a_description_is_discovered_from_its_table(saved, text, units, dt, time_unit):
    columns, *clock = discover(saved(text))
    assert ([each.name for each in columns], [each.unit for each in columns]) == (["T", "q"], units)
    assert clock == [dt, time_unit]
    assert np.diff(read_log(saved(text), columns, time_unit).times)[0] == dt


@pytest.mark.parametrize("marks", [{"fault_size": 0.0}, {"hazard": 0.1, "severity": "normal"}])
def test_a_table_of_ours_is_read_in_our_names_and_units_beside_the_plants(tmp_path, marks):
    columns = [Column("T", "K", (0, 1000))]
    plant = {"columns": {"T": {"tag": "TI°1", "unit": "degC"}}, "encoding": "cp1252", "decimal": ","}
    options, ours = plant_options(plant, {}), pd.DataFrame({"time": [0, 1], "T": [300.5, 301.5], **marks})
    (tmp_path / "a.csv").write_text("time;TI°1;hazard\n0;27,35;1\n1;28,35;1\n", "cp1252")
    ours.to_csv(tmp_path / "b.csv", index=False)
    assert read_log(tmp_path, columns, "min", options).values[:, 0] == pytest.approx([300.5, 301.5] * 2)
    assert RowStream(columns, "min", options).convert(ours).values[:, 0].tolist() == [300.5, 301.5]
    with (tmp_path / "b.csv").open() as lines:
        assert [row.values.item() for row in RowStream(columns, "min", options).lines(lines)] == [300.5, 301.5]
    # What is said of it now still applies.
    edited = plant_options(plant, {"columns": {"T": {"unit": "degC"}}})
    assert read_log(ours, columns, "min", edited).values[0, 0] == pytest.approx(573.65)
