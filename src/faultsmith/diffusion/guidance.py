"""What a predicted clean run must obey: the values that the user gave, and the equations."""

from dataclasses import dataclass

import torch
from torch import Tensor

from faultsmith.plants.process import Process
from faultsmith.solving.residual import replay_rmse
from faultsmith.solving.solve import replay


@dataclass(frozen=True)
class Guide:
    """Corrects runs (batch, time, channel) in physical units.

    `given` has the runs' shape and is NaN where they are free. Its states fill the first `opening` rows.
    """

    process: Process
    conditions: Tensor
    given: Tensor
    opening: int

    def __getitem__(self, index: Tensor) -> "Guide":
        return Guide(self.process, self.conditions[index], self.given[index], self.opening)

    @property
    def start(self) -> int:
        """The row from which the equations take over."""
        return max(self.opening - 1, 0)

    def pin(self, values: Tensor) -> Tensor:
        """Put the given values in place."""
        return torch.where(self.given.isnan(), values, self.given)

    def limit(self, values: Tensor) -> Tensor:
        """Bring the generated first row and inputs inside their ranges, and the other states inside their limits."""
        states = len(self.process.states)
        limited = values.clamp(*self.process.bounds("range").to(values))
        limited[:, 1:, :states] = values[:, 1:, :states].clamp(min=self.process.bounds("limits")[0, :states])
        return self.pin(self.process.fill_starts(self.pin(self.process.snap(limited))))

    def project(self, values: Tensor, tighten: float = 1.0) -> Tensor:
        """Move the states onto the solution for the run's own first row and inputs. A failed solve gives NaN."""
        values = self.limit(values)
        solved = replay(self.process, self.process.limited(values), self.conditions, tighten, start=self.start)
        return self.pin(torch.cat([values[:, : self.start], solved[:, self.start :]], dim=1))

    def residual(self, values: Tensor, spread: Tensor, tighten: float = 1.0) -> Tensor:
        """Return each run's (batch,) worst replay RMSE, over the states' `spread`, by a tighter solve."""
        return (replay_rmse(self.process, values, self.conditions, 10 * tighten, self.start) / spread).amax(1)
