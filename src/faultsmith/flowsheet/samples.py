"""Each flowsheet's samples, from a user's table or the simulator, and their splits."""

import hashlib
import json
import logging
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from filelock import FileLock

from faultsmith.errors import InputError
from faultsmith.evaluation.paired import repeated_folds
from faultsmith.files import atomic
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.sheets import load_sheets
from faultsmith.flowsheet.description.streams import Samples
from faultsmith.flowsheet.simulator.steady_state import causes, feasible_samples
from faultsmith.flowsheet.tables import read_streams
from faultsmith.seeds import derive_seed
from faultsmith.settings.data import FlowsheetData
from faultsmith.settings.training import TrainingSetup

log = logging.getLogger(__name__)
MOST_SAMPLES = 100_000  # of one flowsheet, which are all held in memory


@dataclass(frozen=True)
class Dataset:
    """One flowsheet's samples, and the infeasible ones that were left out, by their cause."""

    sheet: Flowsheet
    samples: Samples
    left_out: Counter[str]

    def folds(self, data: FlowsheetData) -> np.ndarray:
        """Return each sample's fold, counted from 1."""
        if data.folds < 3 or len(self.samples.labels) < data.folds or data.fold > data.folds:
            raise InputError(
                f"{len(self.samples.labels)} samples of {self.sheet.name} cannot give fold {data.fold} of "
                f"{data.folds}; training, validation and test need a fold each"
            )
        return 1 + repeated_folds(len(self.samples.labels), data.folds, [data.split_seed])[0].argmax(0)

    def split(self, name: str, data: FlowsheetData) -> Samples:
        """Return the "train", "validation" or "test" samples."""
        after_test = (self.folds(data) - data.fold) % data.folds
        picks = np.flatnonzero({"test": after_test == 0, "validation": after_test == 1, "train": after_test > 1}[name])
        if name == "train" and data.few:
            picks = np.random.default_rng(data.split_seed).permutation(picks)[: data.few]
        return self.samples.take(picks)


def datasets(settings: TrainingSetup) -> dict[str, Dataset]:
    """Return the data of `process.flowsheets`, by name. A user's table need not hold them all."""
    sheets, data = load_sheets(settings.process["flowsheets"]), settings.data.as_a(FlowsheetData)
    if data.path:
        found = read_streams(data.path, sheets, settings.table)
        return {sheet.name: Dataset(sheet, found[sheet.name], Counter()) for sheet in sheets if sheet.name in found}
    if data.samples > MOST_SAMPLES:
        raise InputError(f"data.samples={data.samples} is past the limit of {MOST_SAMPLES:,}")
    cache = Path(settings.cache).expanduser()
    return {sheet.name: _simulated(sheet, data.samples, data.split_seed, cache) for sheet in sheets}


def _simulated(sheet: Flowsheet, count: int, seed: int, cache: Path) -> Dataset:
    key = hashlib.sha256(json.dumps([version("faultsmith"), sheet.spec, count, seed]).encode()).hexdigest()[:16]
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock((path := cache / f"{sheet.name}-{key}.npz").with_suffix(".lock")):
        if not path.exists():
            left_out: Counter[str] = Counter()
            pieces = list(feasible_samples(sheet, count, derive_seed(seed, sheet.name), left_out))
            log.info(
                "Simulated %d samples of %s, leaving out %d. %s", count, sheet.name, left_out.total(), causes(left_out)
            )
            with atomic(path) as scratch, scratch.open("wb") as file:
                np.savez(file, *map(np.concatenate, zip(*pieces, strict=True)), json.dumps(left_out))
    try:
        with np.load(path) as stored:
            *parts, counts = stored.values()
    except Exception:  # a damaged archive fails in many ways
        raise InputError(f"the cached samples in {path} are damaged; delete that file") from None
    return Dataset(sheet, Samples(*parts), Counter(json.loads(str(counts))))
