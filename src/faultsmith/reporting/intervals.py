"""Bootstrap intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats
from torch import Tensor

RESAMPLES = 300


def with_interval(name: str, statistic: Callable[..., Any], *samples: Tensor, paired: bool = False) -> dict[str, float]:
    """Return a statistic as `name`, and its 95 % percentile interval over runs as `name_low` and `name_high`."""
    arrays = [sample.numpy() for sample in samples]
    value = low = high = float(statistic(*arrays))
    if min(map(len, arrays)) > 1:
        low, high = stats.bootstrap(
            arrays,
            statistic,
            paired=paired,
            n_resamples=RESAMPLES,
            method="percentile",
            rng=np.random.default_rng(0),
        ).confidence_interval
    return {name: value, f"{name}_low": float(low), f"{name}_high": float(high)}


def prefixed(prefix: str, metrics: dict[str, float]) -> dict[str, float]:
    """Put `prefix/` before every key."""
    return {f"{prefix}/{name}": value for name, value in metrics.items()}
