"""`faultsmith monitor`: a verdict for each row of a record, its events, and a timeline."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.commands.delivery import deliver, destination
from faultsmith.errors import InputError
from faultsmith.files import write_json
from faultsmith.monitoring import events, timeline
from faultsmith.monitoring.report_text import counted
from faultsmith.monitoring.watching import Columns, Monitor, as_frame, join
from faultsmith.records.tables import Log
from faultsmith.records.tags import LABEL, labels_of
from faultsmith.records.writing import write_csv, write_table
from faultsmith.reporting.report import write_report
from faultsmith.settings.commands import MonitorCommand

log = logging.getLogger(__name__)
PACKED = 1024  # piped rows are joined when there are so many, to save memory


def frames(settings: MonitorCommand, folder: Path | None = None) -> Iterator[pd.DataFrame]:
    """Yield the verdicts. The events, the timeline and any scores go into `folder`."""
    monitor = Monitor(settings.checkpoint, settings.table)
    found = monitor.knowledge.tags.read(settings.file, settings.table)
    verdicts = join(list(monitor.judge(found, ended=True)))
    yield (table := as_frame(verdicts, found))
    if folder:
        _sum_up(monitor, found, verdicts, table, settings, folder)


def run(settings: MonitorCommand, folder: Path) -> None:
    """Write the verdicts, the events and the timeline."""
    _destinations(settings, folder)
    if settings.file == "-":
        _follow(settings, folder)
        return
    # The verdicts are safe on disk before anything is drawn.
    deliver([next(pieces := frames(settings, folder))], settings, folder, "verdicts.csv")
    next(pieces, None)


def _follow(settings: MonitorCommand, folder: Path) -> None:
    """Answer each row of standard input at once, on standard output. Write the files when it ends or is stopped."""
    monitor, parts, packed = Monitor(settings.checkpoint, settings.table), list[Columns](), list[Columns]()
    try:
        for row in monitor.reader.decoded(sys.stdin.buffer):
            for note in row.notes:
                log.warning("%s", note)
            verdict = next(monitor.judge(row))
            parts.append(
                verdict
                | {"values": row.values, "times": row.times, "label": row.texts.get(LABEL.name, np.array([""], object))}
            )
            write_csv(sys.stdout.buffer, as_frame(verdict, row), header=not packed and len(parts) == 1)
            sys.stdout.buffer.flush()
            if len(parts) == PACKED:
                packed.append(join(parts))
                parts = []
    finally:
        if packed or parts:
            verdicts = join(packed + parts)
            order = np.argsort(pd.factorize(verdicts["run"])[0], kind="stable")  # runs may have come in turn
            verdicts = {name: column[order] for name, column in verdicts.items()}
            texts = {LABEL.name: verdicts["label"]} if LABEL.name in row.texts else {}
            found = replace(row, values=verdicts["values"], times=verdicts["times"], texts=texts)
            deliver([table := as_frame(verdicts, found)], settings, folder, "verdicts.csv")
            _sum_up(monitor, found, verdicts, table, settings, folder)
    if not (packed or parts):
        raise InputError("no row of readings arrived on standard input")


def _destinations(settings: MonitorCommand, folder: Path) -> tuple[Path, Path]:
    names = {"out": "verdicts.csv", "events": "events.csv", "page": "timeline.html"}
    paths = [destination(settings, key, folder / name) for key, name in names.items()]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("out, events and page must be three different files")
    if paths[2].suffix.lower() not in (".html", ".htm"):
        raise InputError(f"page={paths[2]} must end in .html")
    return paths[1], paths[2]


def _sum_up(
    monitor: Monitor, found: Log, verdicts: Columns, table: pd.DataFrame, settings: MonitorCommand, folder: Path
) -> None:
    (listed, page), happened, scores = _destinations(settings, folder), events.events(table), None
    write_table(listed, [happened])
    if (truth := labels_of(found)) is not None:
        scores = events.score(verdicts["run"], found.times, verdicts["alarm"], verdicts["fault"], truth, monitor.faults)
        write_json(folder / "metrics.json", scores)
        main = {key: value for key, value in scores.items() if "/" not in key}
        log.info(
            "Against the labels: %s", ", ".join(f"{key.replace('_', ' ')} {value:.4g}" for key, value in main.items())
        )
    watched = timeline.Watched(monitor.knowledge, table, found.values, verdicts["expected"], verdicts["sd"])
    name = "standard input" if settings.file == "-" else Path(str(settings.file)).name
    write_report(page, f"Timeline of {name}", timeline.sections(watched, happened, scores))
    for what, rows in (
        ("a missing tag", verdicts["missing"] != ""),
        ("inputs unlike the record's", verdicts["extrapolated"]),
    ):
        if rows.any():
            log.warning("%d of %d rows have %s, and were watched less keenly", rows.sum(), len(rows), what)
    log.info("Found %s. Wrote %s and %s", counted(len(happened), "event"), listed, page)
