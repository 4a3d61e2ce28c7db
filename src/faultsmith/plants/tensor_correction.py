"""A correction on batches of tensors, for the physics loss."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from faultsmith.plants.correction import SATURATION


@dataclass(frozen=True)
class Correction:
    """outlets = weights @ terms(variables). The first term is the constant 1."""

    middle: Tensor  # (variable,) of the data
    reach: Tensor  # (variable,) half the data's span
    factors: Tensor  # (term, 3) indices into: 1, the scaled variables, the saturated variables
    weights: Tensor  # (outlet, term)

    @classmethod
    def blank(cls, variables: Tensor, outlets: int) -> "Correction":
        """Return zero weights on every candidate term, scaled to the data (variable, sample)."""
        low, high = torch.from_numpy(np.quantile(variables.numpy(), [0.002, 0.998], axis=1))
        varied = (high - low > 1e-9 * high.abs()).nonzero().flatten().tolist()
        curved = [1 + len(variables) + index for index in varied]
        factors = [(0, 0, 0), *((1 + index, 0, 0) for index in varied)]
        factors += [(index, index, last) for index in curved for last in (0, index)]
        factors += [(first, second, 0) for first, second in combinations(curved, 2)]
        reach = ((high - low) / 2).clamp(min=1e-12)
        return cls((low + high) / 2, reach, torch.tensor(factors), reach.new_zeros(outlets, len(factors)))

    @classmethod
    def parse(cls, spec: Mapping[str, Any]) -> "Correction":
        """Rebuild what `to_spec` wrote."""
        return cls(**{key: torch.from_numpy(np.array(value)) for key, value in spec.items()})

    def to_spec(self) -> dict[str, list]:
        """Return the terms in use as plain lists."""
        used = self.weights.any(0) | (self.factors[:, 0] == 0)
        compact = Correction(self.middle, self.reach, self.factors[used], self.weights[:, used])
        return {part.name: getattr(compact, part.name).tolist() for part in fields(self)}

    def terms(self, variables: Tensor) -> Tensor:
        """Map variables (variable, batch) to terms (term, batch)."""
        scaled = (variables - self.middle.to(variables)[:, None]) / self.reach.to(variables)[:, None]
        table = torch.cat([torch.ones_like(scaled[:1]), scaled, SATURATION * torch.tanh(scaled / SATURATION)])
        first, second, third = (table.index_select(0, column) for column in self.factors.T.to(table.device))
        return first * second * third

    def __call__(self, variables: Tensor) -> Tensor:
        """Map variables (variable, batch) to outlets (outlet, batch)."""
        return self.weights.to(variables) @ self.terms(variables)
