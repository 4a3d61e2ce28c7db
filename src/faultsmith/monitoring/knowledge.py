"""All that a trained monitor knows, and its form in a checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from faultsmith.errors import InputError
from faultsmith.monitoring.alarms import Levels
from faultsmith.monitoring.broken import Scale
from faultsmith.monitoring.evidence import EvidenceStream, Scales
from faultsmith.monitoring.frozen import Stillness
from faultsmith.monitoring.naming import Network
from faultsmith.monitoring.residuals import GROUPS, Regression, Usual, Whitening
from faultsmith.plants.plant import Plant
from faultsmith.records.tables import Column
from faultsmith.records.tags import Tags
from faultsmith.solving.observer import Noise


@dataclass(frozen=True)
class Knowledge:
    """What is settled before the networks train."""

    tags: Tags
    usual: Usual
    scales: Scales
    stillness: Stillness
    scale: Scale
    faults: dict[str, float]  # the networks' classes but healthy, each with its largest size, or NaN
    frozen: list[str]  # (tag,) the fault that each is when frozen
    broken: list[str]  # (tag,) and when off the scale
    name_memory: float  # how fast a name settles as an alarm goes on

    def store(self, tensor: Callable[[np.ndarray], Any]) -> dict[str, Any]:
        """Return primitives, and arrays as `tensor` makes them."""
        parts: dict[str, Any] = {
            "regression": self.usual.regression,
            "whitening": self.usual.whitening,
            "noise": self.usual.noise,
        }
        parts |= {"scales": self.scales, "stillness": self.stillness, "scale": self.scale}
        stored = {name: part and store_fields(part, tensor) for name, part in parts.items()}
        return (
            stored
            | {key: getattr(self, key) for key in ("faults", "frozen", "broken", "name_memory")}
            | {"tags": asdict(self.tags)}
        )

    @classmethod
    def restore(cls, stored: Mapping[str, Any], process: Mapping[str, Any]) -> "Knowledge":
        """Rebuild what `store` gave, with its arrays as NumPy's."""
        tags = Tags(**stored["tags"] | {"columns": [Column(**each) for each in stored["tags"]["columns"]]})
        plant, noise = (Plant(process), Noise(**stored["noise"])) if stored["noise"] else (None, None)
        usual = Usual(Regression(**stored["regression"]), Whitening(**stored["whitening"]), plant, noise)
        names = stored["faults"], stored["frozen"], stored["broken"], float(stored["name_memory"])
        return cls(
            tags, usual, Scales(**stored["scales"]), Stillness(**stored["stillness"]), Scale(**stored["scale"]), *names
        )

    def check(self, network: Network, levels: Levels) -> None:
        """Refuse parts that do not fit one another. Kernels do not check their indices."""
        model, white, scales, plant, noise = (
            self.usual.regression,
            self.usual.whitening,
            self.scales,
            self.usual.plant,
            self.usual.noise,
        )
        tags, count, curves = len(self.tags.columns), len(model.watched), model.curves.shape[-1]
        sums = len(scales.means) + len(scales.squares)
        shapes = [
            *(
                (each, (tags,))
                for each in (
                    model.middle,
                    model.reach,
                    model.pace,
                    white.usual_gap,
                    self.stillness.limits,
                    self.scale.leaps,
                )
            ),
            *((each, (2, tags)) for each in (model.bounds, self.stillness.spans, self.scale.spans)),
            *((each, (count,)) for each in (model.watched, model.persistence, white.usual_variance)),
            (model.curves, (1 + tags, curves)),
            (model.weights, (1 + (GROUPS + 1) * tags + curves, 2 * count)),
            (model.widths, (2, count)),
            (model.familiar, (tags, model.familiar.shape[-1])),
            (white.matrix, (count, count)),
            (white.blind, (tags, white.blind.shape[1], count)),
            (scales.spread, (sums, count)),
            (levels.standard, (2, 2 * sums)),
        ]
        if plant and noise:
            shapes += zip(
                noise, [(len(each),) for each in (plant.sensors, plant.states, plant.disturbances)], strict=True
            )
        width = EvidenceStream(scales).width
        for weights, biases in network.layers:
            shapes += [
                (weights, (len(network.layers[0][0]), width, biases.shape[-1])),
                (biases, (len(weights), biases.shape[-1])),
            ]
            width = biases.shape[-1]
        indices = np.r_[model.watched, scales.context]
        fits = width == 2 * (len(self.faults) + 1) > 2 and len(scales.means) > 1 and len(scales.squares) > 0
        fits &= not plant or (len(plant.tags), len(plant.sensors)) == (tags, count)
        if (
            not fits
            or any(array.shape != shape for array, shape in shapes)
            or not ((indices >= 0) & (indices < tags)).all()
        ):
            raise InputError("the checkpoint is damaged: its parts do not fit one another")


def store_fields(part: Any, tensor: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """Return a named tuple's fields, with arrays as `tensor` makes them."""
    return {
        key: tensor(np.ascontiguousarray(value)) if np.ndim(value) else value for key, value in part._asdict().items()
    }
