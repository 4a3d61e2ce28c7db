"""The gradient-boosting baseline, as a stage of the study. It has a model for each result of each flowsheet."""

import logging
import time
from pathlib import Path

import numpy as np

from faultsmith.config import Config
from faultsmith.files import write_json
from faultsmith.flowsheet.tabular import boosted
from faultsmith.jobs.flowsheet.job import source_files, test
from faultsmith.jobs.flowsheet.samples import Dataset, datasets
from faultsmith.jobs.folders import claim

log = logging.getLogger(__name__)


def run(settings: Config, folder: Path) -> None:
    """Fit and score, unless `folder` holds the result."""

    def predict(each: Dataset, points: np.ndarray) -> np.ndarray:
        return boosted(each.sheet, each.split("train", settings["data"]), points, settings["model"], settings["seed"])

    with claim(folder, settings, source_files(settings)):
        if not (folder / "metrics.json").exists():
            log.info("Boosting in %s", folder)
            found, started = datasets(settings), time.monotonic()
            metrics = test(predict, found.values(), settings["data"], folder)
            write_json(folder / "metrics.json", metrics | {"training_seconds": time.monotonic() - started})
