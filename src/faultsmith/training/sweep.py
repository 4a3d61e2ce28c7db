"""Compare the jobs of a sweep."""

import logging
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd
from omegaconf import OmegaConf
from rich.console import Console
from rich.markup import escape
from rich.table import Column, Table

from faultsmith.files import read_json
from faultsmith.process_files import read_yaml
from faultsmith.records.writing import write_table
from faultsmith.reporting import figures
from faultsmith.reporting.report import MISSING, number
from faultsmith.training.folders import guard

log = logging.getLogger(__name__)


def compare(finished: Mapping[Path, list[str]], everyones: Iterable[list[str]]) -> None:
    """Write comparison.csv and comparison.png, and print the main figures.

    `finished` has each such job's folder and overrides. `everyones` has the overrides of failed jobs too.
    """
    root = Path(os.path.commonpath([folder.parent for folder in finished]))
    shared = set.intersection(*map(set, everyones))
    varied = [[item.lstrip("+") for item in overrides if item not in shared] for overrides in finished.values()]
    labels = [" ".join(map(_shortened, items)) or folder.name for items, folder in zip(varied, finished, strict=True)]
    settings = pd.DataFrame([dict(item.split("=", 1) for item in items) for items in varied])
    metrics = pd.DataFrame([read_json(folder / "metrics.json") for folder in finished])
    names = pd.Series([folder.name for folder in finished], name="job")

    first = OmegaConf.load(next(iter(finished)) / "config.yaml")
    lead, chosen = first.process.get("headline"), re.escape(first.optimized_metric or "validation/loss")
    distances = r"extrapolation/(\w+_distance|input_spread)"
    scores = rf"validation/loss|r2|mse|smape|worst_balance|\w+/macro_f1|\w+/replay_{lead}_median"
    pattern = f"^({chosen}|{scores}|{distances})$"
    main = metrics.filter(regex=pattern)
    with guard(root):
        write_table(root / "comparison.csv", [pd.concat([names, settings.fillna(""), metrics], axis=1)])
        figures.save(figures.comparison(labels, main.to_dict("list")), root / "comparison.png")
    shown = main.set_axis(labels).map(lambda value: MISSING if pd.isna(value) else number(value))
    # The longer side runs down the screen, and headings are kept narrow.
    corner, headings = "", [re.sub("[/_]", " ", name) for name in main]
    if len(labels) <= main.shape[1]:
        shown, headings = shown.T, labels
        if settings.notna().all(axis=None) and len(settings.columns):
            corner, headings = "\n".join(settings), [re.sub(r"(^| )[\w.]+=", "\n", each).strip() for each in labels]
    columns = (Column(escape(name), overflow="fold") for name in (corner, *headings))
    table = Table(*columns, caption="Generators are scored on the network alone." if lead else None)
    for name, *cells in shown.itertuples(name=None):
        table.add_row(escape(name), *cells)
    Console().print(table)
    log.info("Wrote comparison.csv and comparison.png in %s", root)
    if (results := root / "optimization_results.yaml").is_file() and first.optimized_metric:
        best = " ".join(f"{key}={value}" for key, value in read_yaml(results).get("best_params", {}).items())
        log.info("The search's best %s came with %s", first.optimized_metric, best)


def _shortened(override: str) -> str:
    """A search draws values with 16 digits."""
    return re.sub(r"(?<==)-?\d+\.\d{9,}(e-?\d+)?$", lambda found: f"{float(found[0]):.4g}", override)
