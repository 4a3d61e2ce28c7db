"""The training job of a flowsheet surrogate."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.sheets import locate
from faultsmith.flowsheet.description.streams import PROPERTIES
from faultsmith.flowsheet.samples import Dataset, datasets
from faultsmith.flowsheet.surrogates.module import SurrogateModule
from faultsmith.flowsheet.surrogates.scores import score_streams
from faultsmith.flowsheet.surrogates.surrogate import build_surrogate, surrogate_class
from faultsmith.flowsheet.tables import stream_frame
from faultsmith.records.writing import write_table
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.data import FlowsheetData
from faultsmith.settings.models import SurrogateSettings
from faultsmith.settings.training import TrainCommand, TrainingSetup
from faultsmith.training import checkpoints
from faultsmith.training.folders import table_files
from faultsmith.training.job import Job, Scores

PARTS = ("ratios", "gate", "two_way", "attention", "differential", "residual", "set2set")  # of ProcGNN


class SurrogateJob(Job[SurrogateSettings]):
    """Trains on all flowsheets but the `data.unseen`, from scratch or from `pretrained` weights."""

    role, builds_on = checkpoints.SURROGATE, "pretrained"
    structure = f"network options convolution width hidden layers waves shortcuts logarithmic vapour {' '.join(PARTS)}"
    module: SurrogateModule

    def __init__(self, settings: TrainCommand[SurrogateSettings], folder: Path) -> None:
        self.splits = data = settings.data.as_a(FlowsheetData)
        trained, self.tested = divide(datasets(settings), data)
        network = build_surrogate(settings.model, [each.sheet for each in trained])
        if settings.pretrained:
            earlier = checkpoints.load(settings.pretrained, self.role)
            earlier.fill(network).cpu().train()
        train, validation = ([each.split(name, data) for each in trained] for name in ("train", "validation"))
        self.module = SurrogateModule(network, settings.seed)
        self.data = self.module.serve(train, validation)
        self.module.about["process"]["table"] = settings.table

    @classmethod
    def review(cls, settings: TrainCommand[SurrogateSettings]) -> tuple[TrainCommand[SurrogateSettings], list[Path]]:
        spec, data = settings.model, settings.data
        if settings.process.get("family") != "flowsheet" or not isinstance(data, FlowsheetData):
            raise InputError(
                f"model={spec.name} needs a flowsheet, and data=flowsheet; your own table is data.path=FILE"
            )
        trained, _ = divide(datasets(settings), data)  # which fills the cache for all ranks
        for each in trained:
            each.folds(data)
        network = surrogate_class(spec)
        if not network.transfers and (data.unseen or settings.pretrained):
            raise InputError(f"model={spec.name} cannot be carried over to another flowsheet")
        if path := settings.pretrained:
            earlier = checkpoints.load(path, cls.role)
            if changed := earlier.changes(spec, cls.structure.split()):
                changed = changed if earlier.stated.name == spec.name else [f"model={earlier.stated.name}"]
                raise InputError(f"{path} was trained with {', '.join(changed)}; fine-tune it with the same")
        return settings, source_files(settings)

    @classmethod
    def differences(cls, settings: TrainCommand[SurrogateSettings], earlier: checkpoints.Checkpoint) -> list[str]:
        now = [each.sheet.spec for each in divide(datasets(settings), settings.data.as_a(FlowsheetData))[0]]
        return [] if now == earlier.about["process"]["flowsheets"] else ["other flowsheets (pretrained=... fine-tunes)"]

    def score(self, checkpoint: checkpoints.Checkpoint, folder: Path) -> Scores:
        network = checkpoint.fill(self.module.network)
        return score_tests(network.predict, self.tested, self.splits, folder), {}


def source_files(settings: TrainingSetup) -> list[Path]:
    """Return the flowsheets' files, and the user's table."""
    return table_files(settings.data) + [locate(name) for name in settings.process["flowsheets"]]


def divide(found: dict[str, Dataset], data: FlowsheetData) -> tuple[list[Dataset], list[Dataset]]:
    """Return the flowsheets to train on, and those to test on."""
    unseen = data.unseen
    if not set(unseen) < found.keys():
        raise InputError(f"data.unseen must list by name some, but not all, of {', '.join(found)}")
    trained = [each for name, each in found.items() if name not in unseen]
    return trained, [found[name] for name in unseen] or trained


def score_tests(
    predict: Callable[[Flowsheet, np.ndarray], np.ndarray], tested: Iterable[Dataset], data: FlowsheetData, folder: Path
) -> dict[str, float]:
    """Write predictions.parquet for the test samples. Return each flowsheet's scores, and their means."""
    scores, frames = {}, []
    for each in tested:
        points, true, labels = each.split("test", data)
        predicted = predict(each.sheet, points)
        scores[each.sheet.name] = score_streams(each.sheet, predicted, true)
        truth = {f"true_{name}": true[..., index].ravel() for index, name in enumerate(PROPERTIES)}
        frames.append(stream_frame(each.sheet, labels, predicted, {}).assign(**truth))
    write_table(folder / "predictions.parquet", [pd.concat(frames)])
    return overall(scores)


def overall(scores: dict[str, dict[str, float]]) -> dict[str, float]:
    """Return the mean of each score over flowsheets, the worst balance of all, and each one's own under its name."""
    table = pd.DataFrame(scores)
    own = {
        key: value for name, found in scores.items() for key, value in prefixed(f"by_flowsheet/{name}", found).items()
    }
    return {**table.mean(axis=1), "worst_balance": table.loc["worst_balance"].max(), **own}
