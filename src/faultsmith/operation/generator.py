"""A trained generator of a running plant's records, and its form in a checkpoint."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from faultsmith.errors import InputError
from faultsmith.operation.autoregression import KNOTS, Autoregression, Linear, seldom_logged
from faultsmith.operation.faulting import LEAD, Faulting
from faultsmith.operation.habits import MOST_LEVELS, MOVES, Habits
from faultsmith.operation.network import RowDenoiser
from faultsmith.operation.past import Summary, Units
from faultsmith.operation.switching import Switching
from faultsmith.operation.writer import Writer
from faultsmith.plants.faults import HEALTHY, HELD, Fault
from faultsmith.plants.plant import Plant
from faultsmith.records.history import History
from faultsmith.records.tables import Column
from faultsmith.records.tags import Tags
from faultsmith.solving.mending import VIEWS, Mending
from faultsmith.training.checkpoints import Checkpoint

SENSOR_FAULTS = ("bias", "frozen")  # which any tag can have, as TAG_bias


@dataclass(frozen=True)
class RecordGenerator:
    """`writer` gives healthy records, and `faulting` adds a fault if there are equations."""

    tags: Tags
    writer: Writer
    faulting: Faulting | None
    sampled: tuple[str, ...] = ()  # the sensors that are read only now and then

    def fault(self, name: Any) -> Fault | None:
        """Return the fault that a setting names, or None for none. One that is not declared has no range of sizes."""
        declared = self.faulting.plant.faults if self.faulting else {}
        if name in (None, HEALTHY) or str(name) in declared:
            return declared.get(str(name))
        tag, _, kind = str(name).rpartition("_")
        if tag not in self.tags.names or kind not in SENSOR_FAULTS:
            choices = ", ".join([*declared, f"TAG_bias or TAG_frozen for any of the tags {', '.join(self.tags.names)}"])
            raise InputError(f"unknown fault {name!r}; choose from {choices}")
        if kind == "bias" and np.isfinite(self.writer.habits.levels[self.tags.names.index(tag)]).sum() == 2:
            raise InputError(f"{tag} is a switch, which cannot be biased; try fault={tag}_frozen")
        return Fault(str(name), "sensor", tag, kind, (1.0, 1.0) if kind in HELD else (0.0, 0.0))

    def record(
        self, rng: np.random.Generator, fault: Fault | None, course: np.ndarray, sparse: bool = False
    ) -> np.ndarray:
        """Return readings (row, tag) under a fault whose size is `course` (row,).

        A sampled tag is held between its samples, or with `sparse` is NaN there.
        """
        habits, course = self.writer.habits, np.r_[np.zeros(LEAD), course]
        values = self.writer(len(course), rng)
        unread = (np.diff(values[LEAD - 1 :], axis=0) == 0) & np.isin(self.tags.names, self.sampled) & sparse
        if self.faulting and (switching := self.faulting.switching):
            solved = self.faulting.solve(values, fault, course, switching.draw(len(values), rng))
            values = habits.logged_with(switching.logged(solved), values)
        elif self.faulting and self.faulting.in_loop:
            values = self.faulting(habits.unrounded(values, rng), fault, course)
        elif self.faulting and fault:
            values = habits.logged_with(self.faulting(values, fault, course), values)
        elif fault:
            values[:, self.tags.names.index(fault.target)] += fault.action(course)[:, 1]
        if fault and fault.kind == "frozen" and course.any():
            onset, column = np.flatnonzero(course)[0], self.tags.names.index(fault.target)
            values[onset:, column] = values[onset - 1, column]
        return np.where(unread, np.nan, habits.rounded(values[LEAD:]).clip(*self._limits(fault)))

    def _limits(self, fault: Fault | None) -> np.ndarray:
        """Return the declared limits (2, tag), or the plant's readings beyond them. A faulty sensor has none."""
        (low, high), bounds = np.transpose([each.limits for each in self.tags.columns]), self.writer.habits.bounds
        sound = [not (fault and fault.place == "sensor" and fault.target == name) for name in self.tags.names]
        return np.where(sound, [np.minimum(low, bounds[0]), np.maximum(high, bounds[1])], [[-np.inf], [np.inf]])


def store(history: History, linear: Linear, faulting: Faulting | None) -> dict[str, Any]:
    """Return all but the network and the plant, as primitives and tensors."""
    parts = linear._asdict() | ({"mending": faulting.mending} if faulting else {})
    parts |= {"switching": faulting.switching} if faulting and faulting.switching else {}
    stored = {name: {key: torch.tensor(array) for key, array in part._asdict().items()} for name, part in parts.items()}
    tags, seldom = history.tags, seldom_logged(history)
    sampled = [each.name for each, rare in zip(tags.columns, seldom, strict=True) if rare and not each.held]
    return stored | {"tags": asdict(tags), "in_loop": bool(faulting and faulting.in_loop), "sampled": sampled}


def open_generator(checkpoint: Checkpoint) -> RecordGenerator:
    """Open the checkpoint of such a generator, or of a monitor."""
    if "operation" not in checkpoint.about:
        raise InputError(
            "this monitor holds no generator; train it again, or train model=operation on its healthy record"
        )
    try:
        stored = checkpoint.about["operation"]

        def part(kind: Any, name: str) -> Any:
            return kind(**{key: np.ascontiguousarray(tensor.numpy()) for key, tensor in stored[name].items()})

        tags = Tags(**stored["tags"] | {"columns": [Column(**each) for each in stored["tags"]["columns"]]})
        linear = Linear(part(Habits, "habits"), part(Units, "units"), part(Autoregression, "regression"))
        faulting = None
        if "mending" in stored:
            plant, in_loop = Plant(checkpoint.about["process"]), bool(stored["in_loop"])
            switching = part(Switching, "switching") if "switching" in stored else None
            faulting = Faulting(plant, part(Mending, "mending"), in_loop, switching)
        _check(len(tags.columns), linear, faulting)
        weights = stored.get("weights", checkpoint.weights)
        network = RowDenoiser(len(linear.habits.order), linear.habits.resting, weights["shared.second"].shape[-1])
        network.load_state_dict(weights)
        sampled = tuple(map(str, stored.get("sampled", ())))
    except (KeyError, TypeError, AttributeError, IndexError, ValueError, RuntimeError):
        raise InputError("the checkpoint is damaged: its parts do not fit one another") from None
    return RecordGenerator(tags, Writer(linear, network), faulting, sampled)


def _check(logged: int, linear: Linear, faulting: Faulting | None) -> None:
    """Kernels do not check their indices."""
    (habits, units, regression), tags = linear, logged + len(linear.habits.hidden)
    shapes = [(each, (tags,)) for each in (habits.roams, habits.order, *units[:4], regression.start)]
    shapes += [(each, (2, tags)) for each in (habits.grid, habits.bounds, habits.stops)]  # type: ignore[misc]
    widths = MOST_LEVELS, MOVES, len(KNOTS), regression.chosen.shape[1], regression.chosen.shape[1]
    tables = habits.levels, habits.moves, regression.quantiles, regression.chosen, regression.weights
    shapes += [(table, (tags, width)) for table, width in zip(tables, widths, strict=True)]  # type: ignore[misc]
    shapes += [(units.pairs, (len(units.pairs), 2)), (habits.resting, (len(habits.resting),))]  # type: ignore[list-item]
    shapes += [(units.cycles, (len(units.cycles),))]
    ranges = [(each, tags) for each in (habits.order, habits.resting, units.pairs)]
    ranges += [(regression.chosen, Summary.blank(0, units).terms.shape[1])]
    if faulting:
        plant, sensors = faulting.plant, len(faulting.plant.sensors)
        driven = len(plant.channels)
        wanted = (
            (sensors,),
            (sensors, len(plant.states)),
            (2, driven),
            (sensors,),
            (VIEWS * (2 * driven + sensors), sensors),
        )
        shapes += [*zip(faulting.mending, wanted, strict=True), (habits.logged().roams, (len(plant.tags),))]  # type: ignore[list-item]
        ranges += [(faulting.mending.sensors, len(plant.channels))]
        if switching := faulting.switching:
            shapes += [(switching.shocks, (max(len(switching.shocks), 1), sensors))]  # type: ignore[list-item]
            ranges += [(each, len(plant.tags)) for each in (switching.switches, switching.prompt)]
    if any(array.shape != shape for array, shape in shapes) or any(
        array.dtype != np.int64 or ((array < 0) | (array >= end)).any() for array, end in ranges
    ):
        raise ValueError
