"""The baselines that know a flowsheet only as a list of set-points and a list of results."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import PROPERTIES, Samples
from faultsmith.flowsheet.surrogates.direct import Direct, decode, encode
from faultsmith.flowsheet.surrogates.surrogate import Examples
from faultsmith.settings.models import BoostingSettings, DirectSettings


class Adapter(nn.Module):
    """One flowsheet's own first and last layers, and the scaling of each of its results."""

    mean: Tensor
    std: Tensor

    def __init__(self, sheet: Flowsheet, width: int) -> None:
        super().__init__()
        shape = len(sheet.streams), len(PROPERTIES)
        self.first, self.last = nn.Linear(len(sheet.set_points), width), nn.Linear(width, shape[0] * shape[1])
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.zeros(shape))


class MLP(Direct):
    """Shared hidden layers between each flowsheet's adapters."""

    transfers = False

    def __init__(self, spec: DirectSettings, sheets: Sequence[Flowsheet]) -> None:
        super().__init__(spec, sheets)
        width = spec.width
        self.adapters: Any = nn.ModuleList(Adapter(sheet, width) for sheet in sheets)
        self.trunk = nn.ModuleList(nn.Linear(width, width) for _ in range(spec.layers))

    def inputs(self, sheet: Flowsheet, points: np.ndarray) -> Examples:
        return (torch.from_numpy(2 * sheet.places(points) - 1).float(),)

    def prepare(self, samples: Sequence[Samples]) -> list[Examples]:
        train = super().prepare(samples)
        for adapter, (_, rows) in zip(self.adapters, train, strict=True):
            if not adapter.std.any():
                adapter.std, adapter.mean = torch.std_mean(encode(rows, self.spec.logarithmic), 0, correction=0)
        return train

    def codes(self, sheets: Sequence[Flowsheet], *inputs: Tensor) -> Tensor:
        names = [sheet.name for sheet in self.sheets]
        adapters = [self.adapters[names.index(sheet.name)] for sheet in sheets]
        points = inputs[0].split([len(sheet.set_points) for sheet in sheets], dim=1)
        x = torch.stack([adapter.first(part) for adapter, part in zip(adapters, points, strict=True)])
        for layer in self.trunk:
            x = x + layer(nn.functional.gelu(x))
        scores = (
            adapter.last(part).unflatten(1, adapter.mean.shape) for adapter, part in zip(adapters, x, strict=True)
        )
        return torch.cat([adapter.mean + adapter.std * part for adapter, part in zip(adapters, scores, strict=True)], 1)


def boosted(sheet: Flowsheet, train: Samples, points: np.ndarray, spec: BoostingSettings, seed: int) -> np.ndarray:
    """Fit boosted trees to each distinct result, on top of a linear fit, and return the streams for `points`."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to load, and the MLP does not need them
    from sklearn.linear_model import RidgeCV

    codes = encode(torch.from_numpy(train.streams), logarithmic=True).flatten(1).numpy()
    known, asked = sheet.places(train.points), sheet.places(points)
    # Trees alone follow a smooth slope poorly.
    linear = RidgeCV(np.logspace(-6, 1, 8), alpha_per_target=True).fit(known, codes)
    left, where = np.unique((codes - linear.predict(known)).round(6), axis=1, return_inverse=True)
    found = np.zeros((len(points), left.shape[1]))
    for index in np.flatnonzero(left.std(0) > 1e-4):
        trees = HistGradientBoostingRegressor(
            max_iter=spec.trees,
            max_leaf_nodes=spec.leaves,
            learning_rate=spec.learning_rate,
            max_bins=32,
            early_stopping=False,
            random_state=seed,
        )
        found[:, index] = trees.fit(known, left[:, index]).predict(asked)
    codes = torch.from_numpy(linear.predict(asked) + found[:, where]).unflatten(1, (len(sheet.streams), -1))
    return decode(codes, torch.from_numpy(sheet.present), logarithmic=True).numpy()
