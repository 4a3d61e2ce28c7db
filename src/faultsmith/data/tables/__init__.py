"""The one reader of users' tables. See docs/tables.md."""

from faultsmith.data.tables.reader import read_record
from faultsmith.data.tables.record import Column, Record, Windows, cut_windows

__all__ = ["Column", "Record", "Windows", "cut_windows", "read_record"]
