"""Data with a known truth, and the product's validation, for the tests of the forests and the ensemble."""

import numpy as np

from spatialregression.core.cleaning import build_sample
from spatialregression.core.columns import Columns
from spatialregression.core.progress import Monitor


def landscape(rows, seed=0, noise=0.2):
    """X, y, coords and the signal: a curve in the first covariate and a wave over the map. The third is idle."""
    random = np.random.RandomState(seed)
    X, coords = random.uniform(-1, 1, (rows, 3)), random.uniform(0, 1000, (rows, 2))
    signal = 2 * np.sin(2.5 * X[:, 0]) + X[:, 1] + np.sin(coords[:, 0] / 150) + np.cos(coords[:, 1] / 200)
    return X, signal + random.normal(0, noise, rows), coords, signal


def two_regions(rows, seed=0):
    """X, y and coords. The first covariate alone matters in the west, the second alone in the east."""
    random = np.random.RandomState(seed)
    X, coords = random.uniform(-1, 1, (rows, 2)), random.uniform(0, 1000, (rows, 2))
    return X, np.where(coords[:, 0] < 500, X[:, 0], X[:, 1]) + random.normal(0, 0.05, rows), coords


def sample_of(X, y, coords):
    columns = {f"x{number}": column for number, column in enumerate(X.T, 1)}
    return build_sample(Columns({**columns, "target": y}), coords, "target", list(columns))


def rmse(first, second):
    return float(np.sqrt(np.mean((first - second) ** 2)))


class CancelAfter(Monitor):
    def __init__(self, questions):
        self.left = questions

    def cancelled(self):
        self.left -= 1
        return self.left < 0
