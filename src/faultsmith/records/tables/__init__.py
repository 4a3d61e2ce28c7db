"""The one reader of users' tables. See docs/tables.md."""

from faultsmith.records.tables.files import NamedFrame, Source
from faultsmith.records.tables.reader import discover, read_log, read_record, read_rows
from faultsmith.records.tables.record import Column, Log, Record, Rows, Windows, cut_windows
from faultsmith.records.tables.remembered import plant_options, table_settings
from faultsmith.records.tables.stream import RowStream

__all__ = [
    "Column",
    "Log",
    "NamedFrame",
    "Record",
    "RowStream",
    "Rows",
    "Source",
    "Windows",
    "cut_windows",
    "discover",
    "plant_options",
    "read_log",
    "read_record",
    "read_rows",
    "table_settings",
]
