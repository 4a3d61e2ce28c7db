"""The study of a monitor: a reactor under control, whose plant differs from the equations that the monitor is given."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith import config
from faultsmith.commands import monitor
from faultsmith.commands.labelled import RecordCourse, row_times
from faultsmith.commands.reactor.records import labelled_record
from faultsmith.errors import InputError
from faultsmith.files import read_json
from faultsmith.monitoring.report_text import by_fault, duration, percent, score_cells
from faultsmith.plants.plant import Plant, load_plant
from faultsmith.records.writing import write_table
from faultsmith.reporting.report import Section, Table, write_report
from faultsmith.seeds import derive_seed
from faultsmith.settings.commands import CalibrateCommand, MonitorCommand
from faultsmith.settings.studies import MonitorStudy
from faultsmith.solving.compiled import Machine
from faultsmith.training.stages import Stages

PROCESS = "wgs_loop"
STAGES = {"monitor": "With equations and declared faults", "data_alone": "Healthy data alone"}


def review(stages: Stages[MonitorStudy]) -> list[Path]:
    """Refuse settings that the study would ignore. Return the files that it reads."""
    if stages.settings.process["name"] != "wgs" or stages.settings.data.name != "simulated":
        raise InputError("this study has its own plant; for yours, use faultsmith train model=monitor")
    return sorted((config.CONF / "examples").glob(f"{PROCESS}*.*"))


def carry_out(stages: Stages[MonitorStudy]) -> None:
    """Record the plant, train two monitors on its healthy record, and watch its faults."""
    settings, folder = stages.settings, stages.folder
    given = config.load("calibrate", [f"process={PROCESS}", "data.path=given"]).as_a(CalibrateCommand)
    described = given.process
    changes = {key: described[key] | value for key, value in settings.hidden.items() if key != "file"}
    plant = load_plant(described | changes | {"file": str(config.CONF / "examples" / settings.hidden["file"])})
    machine, columns = Machine(plant), ["run", "time", *(tag.name for tag in plant.tags)]
    rng = np.random.default_rng(derive_seed(settings.seed, "healthy record"))
    healthy = labelled_record(machine, RecordCourse(0, row_times(plant.dt, settings.records.healthy_rows), rng))
    write_table(folder / "healthy.csv", [healthy[columns]])
    write_table(folder / "test.csv", (each[[*columns, "fault"]] for each in _test_records(machine, settings)))

    data, processes = replace(given.data, path=str(folder / "healthy.csv")), (described, {"name": "none"})
    plans = zip(STAGES, processes, strict=True)
    stages.run([[stages.plan(name, settings.monitor, data=data, process=process)] for name, process in plans])
    watching = config.load("monitor", ["checkpoint=given", "file=given"]).as_a(MonitorCommand)
    for name in STAGES:
        test = replace(watching, checkpoint=str(folder / name), file=str(folder / "test.csv"))
        monitor.run(test, folder / f"{name}_test")
        stages.metrics[f"{name}_test"] = read_json(folder / f"{name}_test" / "metrics.json")
    stages.write_metrics()
    write_report(folder / "report.html", "Watching a reactor under temperature control", _sections(stages, plant))


def _test_records(machine: Machine, settings: MonitorStudy) -> Iterator[pd.DataFrame]:
    plant, rows, runs = machine.plant, settings.records.rows, settings.records.runs
    for index, fault in enumerate([*plant.faults.values(), None, None, None] * runs):
        rng = np.random.default_rng(derive_seed(settings.seed, f"test record {index}"))
        onset, ramp = (
            plant.dt * rng.integers(rows // 4, 2 * rows // 5),
            plant.dt * rng.choice([0, rng.uniform(0, rows / 3)]),
        )
        size = fault.draw_size(rng) if fault else 0
        yield labelled_record(machine, RecordCourse(index, row_times(plant.dt, rows), rng, fault, size, onset, ramp))


def _sections(stages: Stages[MonitorStudy], plant: Plant) -> list[Section]:
    records, unit, undeclared = stages.settings.records, plant.time_unit, list(stages.settings.hidden["faults"])
    scores = {label: stages.metrics[f"{name}_test"] for name, label in STAGES.items()}
    rows = [
        [
            label,
            percent(each["false_alarms"]),
            *score_cells(each, unit),
            percent(each.get("unknown_detected")),
            percent(each.get("called_unknown")),
        ]
        for label, each in scores.items()
    ]
    header = [
        "Monitor",
        "False alarms",
        "Detected",
        "Named",
        "Median delay",
        "Untaught faults detected",
        "Called unknown",
    ]
    setting = (
        f"Each monitor learned from {duration(records.healthy_rows * plant.dt, unit)} of healthy operation, and "
        "saw no fault. "
        "The plant's catalyst is inhibited by CO2, its jacket lags and depends on the flow, and it loses heat: the "
        "equations have none of that. "
        f"The figures are of {records.runs} new records of each fault, as steps and ramps, on that plant, which is "
        "our own simulator. "
        f"No monitor was told of {' or '.join(undeclared)}."
    )
    pages = "monitor/report.html is the training's report, and monitor_test/timeline.html shows these records."
    split = (
        "The two rows split the faults differently. Detected, Named and Median delay cover those that the monitor has "
        "a name for, which from healthy data alone is only a sensor's bias. The last two columns cover all others."
    )
    naming = "A fault that a monitor has no name for counts as named where it is called unknown."
    return [
        Section("Summary", [setting, Table("Shares of rows", header, rows), split, pages]),
        Section("By fault", [naming, *(by_fault(label, each, unit) for label, each in scores.items())]),
    ]
