"""The one reader of users' tables. See docs/tables.md."""

from faultsmith.records.tables.reader import read_record, read_rows
from faultsmith.records.tables.record import Column, Record, Rows, Windows, cut_windows

__all__ = ["Column", "Record", "Rows", "Windows", "cut_windows", "read_record", "read_rows"]
