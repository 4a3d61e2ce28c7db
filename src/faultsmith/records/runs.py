"""The container for runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Runs:
    """`values` (run, time, channel) and `conditions` (run, condition), in physical units.

    `notes` holds further facts with one value a run, such as its physics residual.
    """

    values: Tensor
    conditions: Tensor
    notes: dict[str, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Tensor | slice) -> "Runs":
        notes = {name: note[index] for name, note in self.notes.items()}
        return Runs(self.values[index], self.conditions[index], notes)

    @staticmethod
    def join(parts: Sequence["Runs"]) -> "Runs":
        """Concatenate runs, keeping the notes that all parts have."""
        shared = [name for name in parts[0].notes if all(name in part.notes for part in parts)]
        return Runs(
            torch.cat([part.values for part in parts]),
            torch.cat([part.conditions for part in parts]),
            {name: torch.cat([part.notes[name] for part in parts]) for name in shared},
        )
