"""Build a report: one HTML file that holds its own figures."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from faultsmith.files import write_text
from faultsmith.reporting.trends import Chart

MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Table:
    """A captioned table of text. Its first `labels` columns name the rows."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


@dataclass(frozen=True)
class Picture:
    """A captioned PNG."""

    caption: str
    png: bytes


Part = str | Table | Picture | Chart


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and pictures."""

    title: str
    parts: list[Part] = field(default_factory=list)


def write_report(path: Path, title: str, sections: Sequence[Section]) -> None:
    """Write the page atomically. All text is escaped."""
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    template = environment.get_template("report.html.j2")
    write_text(path, template.render(title=title, sections=sections))


def number(value: float | None) -> str:
    """Format a figure to three significant digits."""
    if value is None:
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 100 or value == 0 else f"{value:#.3g}"


def cell(metrics: Mapping[str, float], key: str) -> str:
    """Format a metric, with its interval on a second line if it has one."""
    text = number(metrics.get(key))
    if f"{key}_low" in metrics:
        text += f"\n{number(metrics[f'{key}_low'])} to {number(metrics[f'{key}_high'])}"
    return text
