"""The options that a process or a checkpoint remembers for its plant's files, and the tables that they do not fit.

A table that faultsmith wrote is in the process's names and units, whatever the plant's are.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from faultsmith.records.tables.options import Options
from faultsmith.records.tables.record import Column

MARKS = ({"fault_size"}, {"hazard", "severity"})  # columns by which our records and our short runs are known
OF_THE_EXPORT = ("header", "sheet", "encoding", "decimal", "date_format")


@dataclass(frozen=True, kw_only=True)
class PlantOptions(Options):
    """Those of the plant's files, and those of `ours`, which have all the columns of one of the `marks`."""

    ours: Options
    marks: Sequence[Collection[str]]


def table_settings(trained: Mapping[str, Any], table: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that a plant's files were read with in training, with any in `table` on top."""
    plain = asdict(Options())
    options = {**trained, **{key: value for key, value in table.items() if value not in (None, [], plain.get(key))}}
    Options.parse(options)
    return options | {"columns": {**trained.get("columns", {}), **options.get("columns", {})}}


def plant_options(
    trained: Mapping[str, Any], table: Mapping[str, Any] | None, marks: Collection[str] | None = None
) -> Options:
    """As `table_settings`. Of how the plant's files are laid out, only what is new applies to a table of ours.

    `marks` are further columns that, together, show such a table.
    """
    settings = table_settings(trained, table or {})
    new = {key: value for key, value in settings.items() if key not in OF_THE_EXPORT or value != trained.get(key)}
    earlier = trained.get("columns", {})
    new["columns"] = {name: entry for name, entry in settings["columns"].items() if entry != earlier.get(name)}
    options, ours = Options.parse(settings), Options.parse(new)
    if all(getattr(options, key) == getattr(ours, key) for key in ("columns", *OF_THE_EXPORT)):
        return options
    return PlantOptions(**vars(options), ours=ours, marks=[*MARKS, *filter(None, [marks])])


def options_for(options: Options, header: Iterable[Any], columns: Sequence[Column]) -> Options:
    """Return the options for a table whose first row is `header`."""
    if not isinstance(options, PlantOptions):
        return options
    names = set(header)
    named = all((options.ours.tag(each.name) or each.name) in names for each in columns if each.required)
    return options.ours if named and any(names.issuperset(each) for each in options.marks) else options
