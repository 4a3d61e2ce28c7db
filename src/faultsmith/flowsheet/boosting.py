"""The gradient-boosting baseline, as a stage of the study. It has a model for each result of each flowsheet."""

import logging
import time
from pathlib import Path

import numpy as np

from faultsmith.files import write_json
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.job import score_tests, source_files
from faultsmith.flowsheet.samples import datasets
from faultsmith.flowsheet.surrogates.tabular import boosted
from faultsmith.settings.data import FlowsheetData
from faultsmith.settings.training import BoostingStage
from faultsmith.training.folders import claim

log = logging.getLogger(__name__)


def run(settings: BoostingStage, folder: Path) -> None:
    """Fit and score, unless `folder` holds the result."""
    data = settings.data.as_a(FlowsheetData)

    def predict(sheet: Flowsheet, points: np.ndarray) -> np.ndarray:
        train = found[sheet.name].split("train", data)
        return boosted(sheet, train, points, settings.model, settings.seed)

    with claim(folder, settings, source_files(settings)):
        if not (folder / "metrics.json").exists():
            log.info("Boosting in %s", folder)
            found, started, cpu_started = datasets(settings), time.monotonic(), time.process_time()
            metrics = score_tests(predict, found.values(), data, folder)
            metrics["training_seconds"] = time.monotonic() - started
            metrics["training_cpu_seconds"] = time.process_time() - cpu_started
            write_json(folder / "metrics.json", metrics)
