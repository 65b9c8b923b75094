"""The seven models of Wiedemann et al. (2023, section 2.2), written plainly on mgwr, PyKrige and scikit-learn.

Each is a function of the training rows and of the rows to predict. This runs in the peers' environment.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from mgwr.gwr import GWR
from mgwr.sel_bw import Sel_BW
from pykrige.rk import RegressionKriging
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeRegressor

from ..checks import Answer
from ..data import Data
from ..worker import Timer
from .peers import compile_mgwr

TREES, DEPTH, LAG_NEIGHBOURS = 100, 30, 20


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    coords: np.ndarray

    def only(self, keep: np.ndarray) -> Rows:
        return Rows(*(part[keep] for part in self))


def _forest() -> RandomForestRegressor:
    return RandomForestRegressor(TREES, max_depth=DEPTH, random_state=0)


def ols(train: Rows, test: Rows) -> np.ndarray:
    return LinearRegression().fit(train.X, train.y).predict(test.X)


def slx(train: Rows, test: Rows) -> np.ndarray:
    search = NearestNeighbors(n_neighbors=LAG_NEIGHBOURS).fit(train.coords)

    def with_lags(rows: Rows, distance: np.ndarray, nearest: np.ndarray) -> Rows:
        weights = 1 / distance / np.sum(1 / distance, axis=1, keepdims=True)
        return rows._replace(X=np.hstack([rows.X, np.einsum("ij,ijk->ik", weights, train.X[nearest])]))

    return ols(with_lags(train, *search.kneighbors()), with_lags(test, *search.kneighbors(test.coords)))


def gwr(train: Rows, test: Rows) -> np.ndarray:
    arrays, options = (train.coords, train.y[:, None], train.X), {"kernel": "exponential", "fixed": True, "n_jobs": 1}
    model = GWR(*arrays, Sel_BW(*arrays, **options).search(), **options)
    # Given a scale and residuals, it predicts without first fitting at every sample.
    return model.predict(test.coords, test.X, 1.0, np.zeros(len(train.y))).predictions.ravel()


def rf(train: Rows, test: Rows) -> np.ndarray:
    return _forest().fit(train.X, train.y).predict(test.X)


def rfcoords(train: Rows, test: Rows) -> np.ndarray:
    return rf(*(rows._replace(X=np.hstack([rows.X, rows.coords])) for rows in (train, test)))


def _local_trees(train: Rows, test: Rows, neighbours: int) -> np.ndarray:
    centres = KMeans(TREES, n_init=1, random_state=0).fit(train.coords).cluster_centers_
    nearest = NearestNeighbors(n_neighbors=neighbours).fit(train.coords).kneighbors(centres, return_distance=False)
    trees = [DecisionTreeRegressor(max_depth=DEPTH, random_state=0).fit(train.X[own], train.y[own]) for own in nearest]
    weights = 1 / cdist(train.coords[nearest].mean(axis=1), test.coords)
    return np.average([tree.predict(test.X) for tree in trees], axis=0, weights=weights)


def spatialrf(train: Rows, test: Rows) -> np.ndarray:
    held_out = np.arange(len(train.y)) % 10 == 0
    inner, validation = train.only(~held_out), train.only(held_out)
    counts = np.linspace(20, len(inner.y), 10).astype(int)
    errors = [np.mean((_local_trees(inner, validation, count) - validation.y) ** 2) for count in counts]
    return _local_trees(train, test, counts[np.argmin(errors)])


def kriging(train: Rows, test: Rows) -> np.ndarray:
    model = RegressionKriging(_forest(), variogram_model="exponential")
    model.fit(train.X, train.coords, train.y)
    return model.predict(test.X, test.coords)


def compare(timer: Timer, data: Data) -> Answer:
    """Each model's error over five folds."""
    compile_mgwr()
    rows, folds = Rows(*data.arrays()), data.folds()
    splits = [(rows.only(folds != fold), rows.only(folds == fold)) for fold in np.unique(folds)]

    def work() -> Answer:
        errors = {}
        for model in (ols, slx, gwr, rf, rfcoords, spatialrf, kriging):
            residuals = np.concatenate([test.y - model(train, test) for train, test in splits])
            errors[model.__name__] = np.sqrt(np.mean(residuals**2))
        return errors

    return timer(work)
