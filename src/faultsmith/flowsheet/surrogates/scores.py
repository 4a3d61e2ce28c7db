"""How good a predicted stream table is."""

from typing import SupportsFloat

import numpy as np
import torch

from faultsmith.flowsheet.description.balances import Balances
from faultsmith.flowsheet.description.sheet import Flowsheet
from faultsmith.flowsheet.description.streams import EMPTY, MASS, PROPERTIES

CLOSED = 0.05  # the relative residual within which ProcGNN's authors count a balance as kept


def score_streams(sheet: Flowsheet, predicted: np.ndarray, true: np.ndarray) -> dict[str, float]:
    """Score streams (sample, stream, PROPERTIES). Those that carry nothing are left out.

    sMAPE is a ratio from 0 to 2, taken for each property and then averaged. It is on the outlets unless it says `all`.
    """
    true = true[..., : len(PROPERTIES)]
    gaps = np.abs(predicted - true)
    errors = 2 * gaps / (np.abs(predicted) + np.abs(true) + 1e-8)
    flowing = true[..., MASS] > EMPTY
    outlets = flowing & np.isin(range(len(sheet.streams)), sheet.outlets)
    scores: dict[str, SupportsFloat] = {}
    for name, chosen in (("smape", outlets), ("smape_all", flowing)):
        by_property = errors[chosen].mean(0)
        scores |= {
            name: by_property.mean(),
            **{f"{name}/{key}": each for key, each in zip(PROPERTIES, by_property, strict=True)},
        }
    counts = (true[outlets] > 0).sum(0)
    scores["smape_nonzero"] = ((errors[outlets] * (true[outlets] > 0)).sum(0)[counts > 0] / counts[counts > 0]).mean()
    scores |= {f"mae/{key}": each for key, each in zip(PROPERTIES, gaps[outlets].mean(0), strict=True)}
    rows = torch.from_numpy(predicted)
    residuals = {kind: each for kind, each in Balances([sheet], rows).residuals(rows).items() if len(each)}
    scores |= {f"closed/{kind}": (each <= CLOSED).double().mean() for kind, each in residuals.items()}
    scores["worst_balance"] = max((each.max() for each in residuals.values()), default=0)
    return {name: float(value) for name, value in scores.items()}
