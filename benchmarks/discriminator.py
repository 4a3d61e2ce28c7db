"""Tell generated windows of a record from true ones, and find copies. Windows are (window, row, tag)."""

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

LAGS = 4


def statistics(series):
    """Return each tag's moments, extremes and autocorrelations, and the correlations between tags."""
    unit = (series - series.mean(1, keepdims=True)) / (series.std(1, keepdims=True) + 1e-9)
    found = [series.mean(1), np.log(series.std(1) + 1e-6), series.min(1), series.max(1)]
    found += [(unit**3).mean(1), (unit**4).mean(1)]
    found += [(unit[:, lag:] * unit[:, :-lag]).mean(1) for lag in (1, 2, 4, 12)]
    pairs = np.triu_indices(series.shape[2], 1)
    return found, (unit.transpose(0, 2, 1) @ unit / series.shape[1])[:, *pairs]


class Discriminator:
    """It sees statistics of the levels and changes. A *keen* one also sees those of each tag's errors in two
    regressions on all others, which are fitted to true `windows` that are not judged."""

    def __init__(self, windows):
        self.mean, self.sd = windows.mean((0, 1)), windows.std((0, 1)) + 1e-12
        self.fits = [Ridge(1e-3).fit(np.concatenate(x), y.ravel()) for x, y in self._regressions(windows)]

    def _regressions(self, windows):
        scaled = (windows - self.mean) / self.sd
        past = np.concatenate([scaled[:, LAGS - lag : -lag] for lag in range(1, LAGS + 1)], axis=2)
        for tag in range(scaled.shape[2]):
            others = np.delete(scaled[:, LAGS:], tag, axis=2)
            for more in (others**2, past):
                yield np.concatenate([others, more], axis=2), scaled[:, LAGS:, tag]

    def features(self, windows, keen):
        scaled = (windows - self.mean) / self.sd
        changes = np.diff(scaled, axis=1)
        found = [(np.abs(each) < 1e-9).mean(1) for each in (changes, np.diff(changes, axis=1))]
        for series in (scaled, changes):
            by_tag, by_pair = statistics(series)
            found += [*by_tag, by_pair]
        if keen:
            problems = zip(self.fits, self._regressions(windows), strict=True)
            found += statistics(np.stack([y - x @ fit.coef_ - fit.intercept_ for fit, (x, y) in problems], 2))[0]
        return np.hstack(found).round(6)

    def auc(self, true, generated, groups, keen):
        """Return the better of boosted trees and a logistic regression. A fold holds whole `groups` (window,)."""
        features = self.features(np.concatenate([true, generated]), keen)
        labels = np.repeat([0, 1], [len(true), len(generated)])
        trees = HistGradientBoostingClassifier(
            max_iter=60, learning_rate=0.15, max_depth=3, max_features=0.3, max_bins=32, random_state=0
        )
        scores = [
            cross_val_predict(model, features, labels, groups=groups, cv=GroupKFold(4), method="predict_proba")[:, 1]
            for model in (trees, make_pipeline(StandardScaler(), LogisticRegression(C=0.02, max_iter=300)))
        ]
        return max(roc_auc_score(labels, each) for each in scores)


def copies(record, true, generated, rows=16):
    """Return the share of windows whose middle `rows` changes lie twice as near the training `record` (row, tag) as
    those of any true window do."""
    pace, middle = np.diff(record, axis=0).std(0) + 1e-12, slice(true.shape[1] // 2, true.shape[1] // 2 + rows + 1)
    stretches = np.lib.stride_tricks.sliding_window_view(np.diff(record, axis=0) / pace, rows, axis=0)
    index = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(stretches.reshape(len(stretches), -1))
    distances = [
        index.kneighbors((np.diff(each[:, middle], axis=1) / pace).transpose(0, 2, 1).reshape(len(each), -1))[0]
        for each in (true, generated)
    ]
    return (distances[1] < distances[0].min() / 2).mean()
