"""`faultsmith calibrate`: fit a process to a plant's record, and write the calibrated process and a report."""

import logging
from dataclasses import replace
from pathlib import Path

from faultsmith.calibration.calibrate import calibrate
from faultsmith.calibration.findings import constants_table, describe, remarks, written_correction
from faultsmith.calibration.history import read_history
from faultsmith.calibration.report import write_calibration_report
from faultsmith.calibration.stored import save_plant
from faultsmith.errors import InputError
from faultsmith.files import write_json
from faultsmith.plants.plant import load_plant
from faultsmith.records.writing import write_table
from faultsmith.settings.commands import CalibrateCommand
from faultsmith.settings.data import TableData
from faultsmith.training.folders import note_settings

log = logging.getLogger(__name__)
MOST_LINES = 30  # of the correction, in the log


def run(settings: CalibrateCommand, folder: Path) -> None:
    """Write process.yaml with equations.json, constants.csv, metrics.json and report.html."""
    data = settings.data
    if not isinstance(data, TableData):
        raise InputError(f"calibrate fits a table of your own, not data={data.name}; give data.path=FILE")
    if Path(str(data.path)).expanduser().resolve() == folder.resolve():
        raise InputError(f"the results would lie among the tables of data.path={data.path}; give another hydra.run.dir")
    given = load_plant(settings.process | {"table": settings.table})
    history, _ = read_history(given, data.path, settings.table)
    calibration = calibrate(given, history, data.calibration, data.calibration_steps, data.calibration_runs)
    plant, metrics = calibration.plant, calibration.metrics()
    correction = written_correction(plant)
    log.info(
        "\n".join([*describe(plant, metrics), *remarks(calibration), *correction * (len(correction) <= MOST_LINES)])
    )
    save_plant(folder, plant)
    write_table(folder / "constants.csv", [constants_table(plant, metrics)])
    write_json(folder / "metrics.json", metrics)
    write_calibration_report(folder / "report.html", calibration, metrics)
    note_settings(folder, replace(settings, data=replace(data, path=str(data.path))))
    log.info("Wrote %s. Give it to other commands as process=, and to replay as checkpoint=", folder)
