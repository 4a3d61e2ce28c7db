"""Predict a flowsheet's streams, draw it, and show which set-points matter most."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.files import write_bytes
from faultsmith.flowsheet.description.catalogue import quantity
from faultsmith.flowsheet.description.expressions import Quantities
from faultsmith.flowsheet.description.streams import MASS, PROPERTIES, SPECIES
from faultsmith.flowsheet.simulator.faults import visible_faults
from faultsmith.flowsheet.tables import named_points, set_point_columns, stream_frame
from faultsmith.flowsheet.trained import Predictor
from faultsmith.records.cases import read_cases
from faultsmith.records.writing import write_table
from faultsmith.reporting.report import Picture, Section, Table, number, write_report
from faultsmith.settings.commands import PredictCommand
from faultsmith.training.checkpoints import Checkpoint

log = logging.getLogger(__name__)
CHUNK = 4096
SIGNIFICANT = 0.01  # a change in a mole fraction is measured against at least this


def frames(checkpoint: Checkpoint, settings: PredictCommand, folder: Path | None) -> Iterator[pd.DataFrame]:
    """Yield a row for each stream of each case. Set-points that are not given lie in the middle of their ranges."""
    predictor = Predictor(checkpoint, settings.flowsheet)
    sheet, columns = predictor.sheet, set_point_columns([predictor.sheet])
    constant = [
        f"{name}.{key}" for name, numbers in sheet.settings(np.empty((0, len(columns)))).items() for key in numbers
    ]
    given, labels = read_cases(settings, columns, checkpoint.about["process"]["table"], constant)
    points = sheet.at(np.full((len(labels), len(columns)), 0.5))
    for index, column in enumerate(columns):
        points[:, index] = given.get(column.name, points[:, index])
    if settings.file and (missing := [column.name for column in columns if column.name not in given]):
        log.warning("%s lacks %s; those are set to the middle of their ranges", settings.file, ", ".join(missing))
    if settings.target and not folder:
        raise InputError("target= ranks the set-points in a report, so it needs a folder to write that in")
    if folder:
        _explain(predictor, points[:1], settings.target, folder)
    marked = {"extrapolated": 0, "infeasible": 0}
    for first in range(0, len(points), CHUNK):
        part = points[first : first + CHUNK]
        streams = predictor(part)
        faults = visible_faults(sheet, streams).values()
        marks = {
            "extrapolated": predictor.is_extrapolated(part),
            "infeasible": np.any([np.zeros(len(part), bool), *faults], 0),
        }
        marked = {name: count + marks[name].sum() for name, count in marked.items()}
        yield stream_frame(sheet, labels[first : first + CHUNK], streams, marks | named_points(sheet, part))
    for name, count in marked.items():
        if count:
            log.warning("%d of %d cases are marked %s", count, len(points), name)


def sensitivity(predictor: Predictor, point: np.ndarray, target: str | None) -> pd.DataFrame:
    """Move each set-point across its range, the others staying at `point` (1, set-point), and rank the effects."""
    sheet, count = predictor.sheet, point.shape[1]
    ends = sheet.at(np.repeat([[0.0], [1.0]], count, axis=1))
    points = np.where(np.eye(count, dtype=bool), ends[:, None], point).reshape(2 * count, count)
    streams = predictor(points)
    if target:
        names, floor = [str(target)], np.zeros(1)
        values = Quantities(sheet, points, streams).value(target)[:, None]
    else:
        flowing = [index for index in sheet.outlets if streams[:, index, MASS].min() > 1e-4 * streams[..., MASS].max()]
        names = [f"{sheet.streams[index].name}.{key}" for index in flowing or sheet.outlets for key in PROPERTIES]
        floor = np.array([SIGNIFICANT * (name.rpartition(".")[2] in SPECIES) for name in names])
        values = streams[:, flowing or sheet.outlets].reshape(len(points), -1)
    low, high = values.reshape(2, count, -1)
    changes = np.abs(high - low) / np.maximum((np.abs(high) + np.abs(low)) / 2, floor + 1e-300)
    most = np.arange(count), changes.argmax(1)
    table = {"set_point": [each.name for each in sheet.set_points], "value": point[0], "low": ends[0], "high": ends[1]}
    table |= {
        "effect": changes.mean(1),
        "quantity": np.array(names)[most[1]],
        "at_low": low[most],
        "at_high": high[most],
    }
    return pd.DataFrame(table).sort_values("effect", ascending=False)


def _explain(predictor: Predictor, point: np.ndarray, target: str | None, folder: Path) -> None:
    from faultsmith.flowsheet import drawing
    from faultsmith.reporting import figures

    sheet, streams, effects = predictor.sheet, predictor(point), sensitivity(predictor, point, target)
    picture = figures.png(drawing.flowsheet(sheet, streams[0]))
    write_bytes(folder / "flowsheet.png", picture)
    write_table(folder / "sensitivity.csv", [effects])
    notes = [f"Predicted by the surrogate {predictor.network.spec.name}. The simulator has not checked this case."]
    notes += ["It lies beyond what the model was trained on."] * int(predictor.is_extrapolated(point)[0])
    faults = visible_faults(sheet, streams).items()
    notes += [f"It looks infeasible: {cause}." for cause, where in faults if where[0]]
    rows = [[stream.name, *map(number, row)] for stream, row in zip(sheet.streams, streams[0], strict=True)]
    ranking = [
        [
            f"{row.set_point} {_unit(row.set_point)}",
            *map(number, row[2:5]),
            f"{100 * row.effect:.2f} %",
            row.quantity,
            *map(number, row[7:]),
        ]
        for row in effects.itertuples()
    ]
    measure = f"the relative change of {target}" if target else "the mean relative change of the outlets' properties"
    sections = [
        Section(
            "Flowsheet", [" ".join(notes), Picture("Beside each unit is what leaves it. Dashes are heat.", picture)]
        ),
        Section(
            "Streams", [Table("Species are mole fractions.", ["Stream", "T (K)", "P (bar)", "kg/h", *SPECIES], rows)]
        ),
        Section(
            "Set-points",
            [
                Table(
                    f"Each is moved across its range, with the others held. Its effect is {measure}.",
                    ["Set-point", "Value", "Low", "High", "Effect", "Moves most", "at low", "at high"],
                    ranking,
                )
            ],
        ),
    ]
    write_report(folder / "report.html", f"faultsmith prediction: {sheet.name}", sections)
    log.info("The set-points that matter most: %s. Wrote %s", ", ".join(effects.set_point[:3]), folder / "report.html")


def _unit(set_point: str) -> str:
    unit = quantity(set_point.partition(".")[2]).shown
    return f"({unit})" if unit else ""
