"""Score an ensemble on the runs that its members did not see."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from faultsmith.absorber.column import Absorber
from faultsmith.absorber.networks.ensemble import Ensemble
from faultsmith.absorber.networks.intervals import average
from faultsmith.absorber.runs import StepRuns
from faultsmith.calibration.constants import describe_constant
from faultsmith.reporting.intervals import prefixed
from faultsmith.settings.models import Resampling


def fit_scores(predicted: Tensor, outlets: Tensor, judged: Tensor, scale: Tensor) -> dict[str, Tensor]:
    """Return R2 and the standardised MSE (member,) of `predicted` (member, run, time, species) on the `judged` runs.

    R2 is taken for each species, over runs and times, and then averaged.
    """
    shares = (judged / judged.sum(1, keepdim=True))[..., None, None] / outlets.shape[1]
    errors = (shares * (predicted - outlets).square()).sum((1, 2))
    variance = (shares * (outlets - (shares * outlets).sum((1, 2), keepdim=True)).square()).sum((1, 2))
    explained = (1 - errors / variance).where(variance > 0, (errors == 0).double())  # as scikit-learn does
    by_species = {f"r2_{name}": each for name, each in zip(Absorber.species, explained.T, strict=True)}
    return {"r2": explained.mean(1), "mse": (errors / scale.square()).mean(1), **by_species}


def score(
    network: Ensemble, runs: StepRuns, counts: Tensor, kept_out: Tensor, ensemble: Resampling
) -> tuple[dict[str, float], pd.DataFrame, pd.DataFrame]:
    """Return the metrics, the predictions for unseen runs, and each member's scores."""
    predicted, scale = network.predict(runs.inputs), network.outlet_std.flatten(1).cpu().double()
    judged = kept_out.expand_as(counts) if kept_out.any() else counts == 0
    members = pd.DataFrame(fit_scores(predicted, runs.outlets, judged, scale))
    if ensemble.resampling == "folds":
        repeat, fold = np.divmod(np.arange(len(counts)), ensemble.folds)
        splits = {"split_seed": ensemble.split_seed + repeat, "fold": fold + 1}
        member, run = np.nonzero(judged.numpy())
        keys = {name: key[member] for name, key in splits.items()} | {"run": runs.labels[run]}
        table = long_table(network.column, keys, {"measured": runs.outlets[run], "predicted": predicted[member, run]})
        return _summary(members.groupby(repeat).mean()), table, pd.DataFrame(splits).join(members)

    seen = judged.any(0)
    mean = ((judged / judged.sum(0).clamp(min=1))[..., None, None] * predicted).sum(0).clamp(min=0)
    together = fit_scores(mean[None], runs.outlets, seen[None], runs.outlets[~kept_out].std((0, 1), correction=0))
    metrics = {name: float(value) for name, value in together.items()} | prefixed("member", _summary(members))
    columns = {"measured": runs.outlets[seen], "predicted": mean[seen]}
    if kept_out.any():
        _, low, high = average(predicted[:, kept_out], network.interval)
        columns |= {"low": low, "high": high}
        metrics["coverage"] = float(
            ((low <= runs.outlets[kept_out]) & (runs.outlets[kept_out] <= high)).double().mean()
        )
    table = long_table(network.column, {"run": runs.labels[seen.numpy()]}, columns)
    return metrics | _coefficients(network), table, members


def _summary(scores: pd.DataFrame) -> dict[str, float]:
    return {**scores.mean(), **scores.std().fillna(0).add_suffix("_sd")}


def _coefficients(network: Ensemble) -> dict[str, float]:
    """Return kg, kl and KG as the members' median, with their 95 % bootstrap interval."""
    if (shifts := network.shifts()) is None:
        return {}
    column = network.column
    metrics: dict[str, float] = {}
    pairs = torch.cat([column.given[None], column.given * shifts.detach().cpu().exp()])
    values = torch.cat([pairs, column.overall_coefficient(pairs)[:, None]], dim=1).T
    priors = [*column.prior.tolist(), float(column.prior.max())]
    for name, (given, found), prior in zip(
        [*column.coefficients, "KG"], ((v[0], v[1:]) for v in values), priors, strict=True
    ):
        low, middle, high = np.quantile(found, [0.025, 0.5, 0.975])
        spread = found.log().std() if len(found) > 1 else prior
        metrics |= describe_constant(name, given, middle, spread, prior)
        metrics |= {f"constant/{name}/fitted_low": low, f"constant/{name}/fitted_high": high}
    return metrics


def long_table(column: Absorber, keys: Mapping[str, ArrayLike], values: Mapping[str, Tensor]) -> pd.DataFrame:
    """Return a row for each reading, given `keys` (run,) and `values` (run, time, species)."""
    runs = len(values["predicted"])
    return pd.DataFrame(
        {
            **{name: np.repeat(key, len(column.outputs)) for name, key in keys.items()},
            "time": np.tile(np.repeat(column.times, 2), runs),
            "species": np.tile(column.species, runs * len(column.times)),
            **{name: each.flatten().numpy() for name, each in values.items()},
        }
    )
