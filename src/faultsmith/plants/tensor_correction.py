"""A correction on batches of tensors, for the physics loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faultsmith.plants.correction import SATURATION
from faultsmith.plants.resident import resident


@dataclass(frozen=True)
class Correction:
    """entries = weights @ terms(variables). The first term is the constant 1."""

    middle: Tensor  # (variable,) of the data
    reach: Tensor  # (variable,) half the data's span
    factors: Tensor  # (term, 3) indices into: 1, the scaled variables, the saturated variables
    weights: Tensor  # (entry, term)

    @classmethod
    def parse(cls, spec: Mapping[str, Any]) -> "Correction":
        """Build it from its entry in a spec."""
        return cls(**{key: torch.from_numpy(np.array(value)) for key, value in spec.items()})

    def terms(self, variables: Tensor) -> Tensor:
        """Map variables (variable, batch) to terms (term, batch)."""
        scaled = (variables - resident(self.middle, variables)[:, None]) / resident(self.reach, variables)[:, None]
        table = torch.cat([torch.ones_like(scaled[:1]), scaled, SATURATION * torch.tanh(scaled / SATURATION)])
        first, second, third = (table.index_select(0, column) for column in resident(self.factors, table).T)
        return first * second * third

    def __call__(self, variables: Tensor) -> Tensor:
        """Map variables (variable, batch) to entries (entry, batch)."""
        return resident(self.weights, variables) @ self.terms(variables)
