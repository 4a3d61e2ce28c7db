"""Stream tables: a row for each stream of each sample, with the sample's set-points beside it."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.agreement import check_agreement
from faultsmith.flowsheet.description.catalogue import quantity
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import COLUMNS, EMPTY, FRACTIONS, MASS, SPECIES, Samples
from faultsmith.records.cases import read_table
from faultsmith.records.tables import Column
from faultsmith.settings.rules import Names

log = logging.getLogger(__name__)
STREAM_COLUMNS = [
    Column("run", "", (0, 0), text=True),
    Column("stream", "", (0, 0), text=True, aliases=("stream name", "stream id")),
    Column("flowsheet", "", (0, 0), required=False, text=True),
    Column("T", "K", (200, 3500), aliases=("temperature",)),
    Column("P", "bar", (1e-3, 1000), aliases=("pressure",)),
    Column("mass_flow", "kg/h", (0, 1e10), aliases=("mass flows", "mass flow rate")),
    *(Column(name, "", (0, 1), 1e-6, required=False, molar=True, aliases=(f"x_{name}",)) for name in SPECIES),
    Column("vapour", "", (0, 1), 1e-6, required=False, aliases=("vapor", "vapour fraction", "vapor fraction")),
]
STRAY = 0.01  # the mole fraction past which a species that cannot be in a stream is worth a warning


def set_point_columns(sheets: Sequence[Flowsheet]) -> list[Column]:
    """Describe the flowsheets' set-points, none of them required."""
    keys = {point.name: point.key for sheet in sheets for point in sheet.set_points}
    return [Column(name, *quantity(key), required=False) for name, key in keys.items()]


def stream_frame(
    sheet: Flowsheet, labels: np.ndarray, streams: np.ndarray, by_sample: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Lay out streams (sample, stream, column), and further values (sample,)."""
    count = len(sheet.streams)
    columns = {
        "flowsheet": pd.Categorical.from_codes(np.zeros(len(labels) * count, int), [sheet.name]),
        "run": labels.repeat(count),
        "stream": pd.Categorical.from_codes(
            np.tile(np.arange(count), len(labels)), [each.name for each in sheet.streams]
        ),
        **dict(zip(COLUMNS, streams.reshape(-1, streams.shape[2]).T, strict=False)),
        **{name: values.repeat(count) for name, values in by_sample.items()},
    }
    return pd.DataFrame(columns)


def named_points(sheet: Flowsheet, points: np.ndarray) -> dict[str, np.ndarray]:
    """Return set-points (sample, set-point) by name."""
    return {point.name: column for point, column in zip(sheet.set_points, points.T, strict=True)}


def read_streams(path: str, sheets: Sequence[Flowsheet], table: Names) -> dict[str, Samples]:
    """Return the samples of those flowsheets that a user's table holds."""
    rows = read_table(path, [*STREAM_COLUMNS, *set_point_columns(sheets)], table)
    frame = pd.DataFrame(rows.values | {"run": rows.runs}, index=rows.numbers)
    by_name = {sheet.name.casefold(): sheet for sheet in sheets}
    if "flowsheet" not in frame:
        if len(sheets) > 1:
            raise InputError(
                f"{path} has no column flowsheet, so say which one it is with process=NAME or process=FILE.yaml"
            )
        frame["flowsheet"] = sheets[0].name
    names = frame.pop("flowsheet").replace("", None).ffill().fillna("").str.casefold()
    if not (known := names.isin(by_name)).any():
        raise InputError(f"{path} is of the flowsheet {names.iloc[0]!r}; give its file as process=FILE.yaml")
    if not known.all():
        log.info(
            "%s: using only the flowsheets %s", path, ", ".join(by_name[name].name for name in names[known].unique())
        )
    try:
        return {
            sheet.name: _samples(sheet, part) for name, sheet in by_name.items() if len(part := frame[names == name])
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _samples(sheet: Flowsheet, frame: pd.DataFrame) -> Samples:
    wanted = [point.name for point in sheet.set_points]
    if missing := [name for name in wanted if name not in frame]:
        raise InputError(f"no column {', '.join(missing)}; every set-point of {sheet.name} needs one")
    written, distinct = pd.factorize(frame.stream)
    folded = pd.Index([stream.name.casefold().replace(" ", "") for stream in sheet.streams])
    place = folded.get_indexer([name.casefold().replace(" ", "") for name in distinct])[written]
    if absent := [stream.name for index, stream in enumerate(sheet.streams) if index not in place]:
        raise InputError(
            f"no row is of the stream {absent[0]} of {sheet.name}; give streams your names in its YAML file"
        )
    if (place < 0).any():
        log.warning(
            "Left out the streams %s, which %s lacks", ", ".join(frame.stream[place < 0].unique()[:5]), sheet.name
        )
    frame, place = frame[place >= 0], place[place >= 0]
    if (twice := frame.assign(stream=place).duplicated(["run", "stream"])).any():
        raise InputError(f"row {frame.index[twice][0]} repeats the stream {frame.stream[twice].iloc[0]} of its run")
    by_run = frame.groupby("run", sort=False)[wanted]
    if len(varying := (by_run.max() > by_run.min()).stack().loc[lambda changes: changes]):
        raise InputError("the set-point {1} changes within run {0}".format(*varying.index[0]))
    run, labels = pd.factorize(frame.run)
    streams = np.full((len(labels), len(sheet.streams), len(COLUMNS)), np.nan)
    streams[run, place] = frame.reindex(columns=COLUMNS).to_numpy(float)

    # Exports leave an absent species blank, and an empty stream's state too.
    x, empty = np.nan_to_num(streams[..., FRACTIONS]).clip(0), streams[..., MASS] <= EMPTY
    if (wrong := ((np.abs(x.sum(2) - 1) > 0.01) & (streams[..., MASS] > EMPTY))[run, place]).any():
        whole = x.sum(2)[run, place][wrong][0]
        raise InputError(
            f"the mole fractions in row {frame.index[wrong][0]} add up to {whole:.3g}, not 1"
            + "".join(f"; no column has {name}" for name in SPECIES if name not in frame)
        )
    streams[..., FRACTIONS] = x / np.maximum(x.sum(2, keepdims=True), 1e-300)
    streams[empty, :MASS] = np.where(np.isnan(streams[empty, :MASS]), [300, 1], streams[empty, :MASS])
    for stream, species in np.argwhere((x > STRAY).any(0) & ~sheet.present)[:3]:
        log.warning(
            "%s is in %s, where the units of %s cannot bring it; it is predicted as 0",
            SPECIES[species],
            sheet.streams[stream].name,
            sheet.name,
        )
    samples = Samples(by_run.first().to_numpy(float), streams, np.asarray(labels, dtype=object))
    whole = np.isfinite(samples.points).all(1) & np.isfinite(streams[..., :-1]).all((1, 2))
    if not whole.all():
        log.warning(
            "Left out %d runs of %s that lack a value, such as run %s", (~whole).sum(), sheet.name, labels[~whole][0]
        )
    check_agreement(sheet, samples := samples.take(whole))
    return samples
