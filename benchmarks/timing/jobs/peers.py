"""The peers' side of each race, each called in its fastest way. This runs in the peers' environment."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import Any

import numpy as np

from ..checks import Answer
from ..data import (
    KRIGING_NEIGHBOURS,
    NUGGET,
    PARTIAL_SILL,
    RANGE,
    SPOT_CHECKS,
    Data,
    excerpt,
    kriging_points,
    voronoi_cells,
)
from ..worker import Timer

_PYKRIGE_VARIOGRAM = "exponential", {"nugget": NUGGET, "psill": PARTIAL_SILL, "range": 3 * RANGE}


def _points(coords: np.ndarray, columns: dict[str, np.ndarray]) -> Any:
    import geopandas

    return geopandas.GeoDataFrame(columns, geometry=geopandas.points_from_xy(*coords.T))


def _weights(coords: np.ndarray) -> Any:
    from libpysal.weights import KNN

    weights = KNN(coords, 8, silence_warnings=True)
    weights.transform = "r"
    return weights


def compile_mgwr() -> None:
    """numba compiles mgwr's distances on first use, which is no part of the work."""
    from mgwr.gwr import GWR

    X, y, coords = Data(50).arrays()
    GWR(coords, y[:, None], X, 40, n_jobs=1).fit()


def gwr_mgwr(timer: Timer, data: Data, kernel: str, bandwidth_type: str) -> Answer:
    from mgwr.gwr import GWR
    from mgwr.sel_bw import Sel_BW

    compile_mgwr()
    X, y, coords = data.arrays()
    arrays, options = (coords, y[:, None], X), {"kernel": kernel, "fixed": bandwidth_type == "fixed", "n_jobs": 1}
    return timer(lambda: {"aicc": GWR(*arrays, Sel_BW(*arrays, **options).search(), **options).fit().aicc})


def gwr_pygwmodel(timer: Timer, data: Data, kernel: str, bandwidth_type: str) -> Answer:
    from pygwmodel import BandwidthWeight, CRSDistance, GWRBasic

    X, y, coords = data.arrays()
    table = _points(coords, {"target": y, **dict(zip(data.names, X.T))})
    shape = getattr(BandwidthWeight.Kernel, kernel.capitalize())

    def work() -> Answer:
        # A search ignores the bandwidth that it is given.
        weight = BandwidthWeight(float(data.rows), bandwidth_type == "adaptive", shape)
        model = GWRBasic(table, "target", data.names, weight, CRSDistance())
        return {"aicc": model.fit(GWRBasic.BandwidthSelectionCriterionType.AIC).diagnostic["AICc"]}

    return timer(work)


def gwr_at_samples(timer: Timer, data: Data, kernel: str, bandwidth_type: str, bandwidth: float) -> Answer:
    """The fitted values of the first rows, each from its own exact local regression. It is not timed."""
    from mgwr.gwr import GWR

    X, y, coords = data.arrays()
    model = GWR(coords, y[:, None], X, bandwidth, kernel=kernel, fixed=bandwidth_type == "fixed", n_jobs=1)
    # Given a scale and residuals, it predicts without first fitting at every sample.
    fit = model.predict(coords[:SPOT_CHECKS], X[:SPOT_CHECKS], 1.0, np.zeros(len(y)))
    return {"first_fitted": excerpt(fit.predictions)}


def mgwr(timer: Timer, data: Data) -> Answer:
    from mgwr.gwr import MGWR
    from mgwr.sel_bw import Sel_BW

    compile_mgwr()
    X, y, coords = data.arrays()
    # It does not standardise by itself.
    arrays = coords, (y - y.mean())[:, None], (X - X.mean(axis=0)) / X.std(axis=0)

    def work() -> Answer:
        selector = Sel_BW(*arrays, multi=True, n_jobs=1)
        selector.search()
        fit = MGWR(*arrays, selector, n_jobs=1).fit()
        return {"aicc": fit.aicc, "fitted": excerpt(fit.predy)}

    return timer(work)


def _as_spdep(i: Any, one_sided_p: Any) -> Answer:
    return {"i": excerpt(np.multiply(i, len(i) / (len(i) - 1))), "p": excerpt(np.multiply(one_sided_p, 2))}


def moran_esda(timer: Timer, data: Data) -> Answer:
    from esda import Moran_Local

    _, y, coords = data.arrays()
    weights, options = _weights(coords), {"keep_simulations": False, "seed": 0, "alternative": "directed"}
    Moran_Local(y[:100], _weights(coords[:100]), **options)  # numba compiles here, outside the time
    local = timer(lambda: Moran_Local(y, weights, **options))
    return _as_spdep(local.Is, local.p_sim)


def moran_pygeoda(timer: Timer, data: Data) -> Answer:
    import pygeoda

    _, y, coords = data.arrays()
    layer = pygeoda.open(_points(coords, {"target": y}))
    weights, values = pygeoda.knn_weights(layer, 8), y.tolist()
    local = timer(lambda: pygeoda.local_moran(weights, values, permutation_method="lookup-table", cpu_threads=1))
    return _as_spdep(local.lisa_values(), local.lisa_pvalues())


def kriging_gstat(timer: Timer, data: Data) -> Answer:
    _, y, coords = data.arrays()
    np.savetxt("samples.txt", np.column_stack([coords, y]))
    np.savetxt("points.txt", kriging_points(data))
    stated = map(str, (NUGGET, PARTIAL_SILL, RANGE, KRIGING_NEIGHBOURS))
    done = subprocess.run(["Rscript", Path(__file__).with_name("gstat.R"), *stated], check=True, stdout=subprocess.PIPE)
    timer.wall, timer.cpu = map(float, done.stdout.split())
    predicted, variance = np.loadtxt("kriged.txt").T
    return {"predicted": excerpt(predicted), "variance": excerpt(variance)}


def kriging_pykrige(timer: Timer, data: Data) -> Answer:
    """Tile by tile, because PyKrige builds a matrix of all its samples: 20 GB for 50,000."""
    from pykrige import OrdinaryKriging
    from scipy.spatial import cKDTree

    (_, y, coords), points = data.arrays(), kriging_points(data)

    def work() -> np.ndarray:
        nearest, kriged = cKDTree(coords).query(points, KRIGING_NEIGHBOURS)[1], np.empty((2, len(points)))
        for tile in np.array_split(cKDTree(points).indices, max(1, len(points) // 200)):
            near = np.unique(nearest[tile])
            model = OrdinaryKriging(*coords[near].T, y[near], *_PYKRIGE_VARIOGRAM)
            kriged[:, tile] = model.execute("points", *points[tile].T, backend="C", n_closest_points=KRIGING_NEIGHBOURS)
        return kriged

    return dict(zip(("predicted", "variance"), map(excerpt, timer(work))))


def kriging_all(timer: Timer, data: Data) -> Answer:
    from pykrige import OrdinaryKriging

    (_, y, coords), points = data.arrays(), kriging_points(data)
    kriged = timer(lambda: OrdinaryKriging(*coords.T, y, *_PYKRIGE_VARIOGRAM).execute("points", *points.T))
    return dict(zip(("predicted", "variance"), map(excerpt, kriged)))


def _autoregression(timer: Timer, data: Data, model: Any) -> Answer:
    X, y, coords = data.arrays()
    return {"estimates": excerpt(timer(lambda: model(y[:, None], X, _weights(coords), method="LU")).betas)}


def lag(timer: Timer, data: Data) -> Answer:
    from spreg import ML_Lag

    return _autoregression(timer, data, ML_Lag)


def error(timer: Timer, data: Data) -> Answer:
    from spreg import ML_Error

    return _autoregression(timer, data, ML_Error)


def diagnostics(timer: Timer, data: Data) -> Answer:
    from spreg import OLS

    X, y, coords = data.arrays()
    fit = timer(lambda: OLS(y[:, None], X, _weights(coords), spat_diag=True, moran=True))
    return {"residual_moran": fit.moran_res[0], "lm_error": fit.lm_error[0], "lm_lag": fit.lm_lag[0]}


def queen(timer: Timer, data: Data) -> Answer:
    from geopandas import GeoSeries
    from libpysal.graph import Graph

    cells = GeoSeries(voronoi_cells(data))
    return {"neighbours": excerpt(timer(lambda: Graph.build_contiguity(cells, rook=False)).cardinalities.to_numpy())}


def knn(timer: Timer, data: Data) -> Answer:
    from libpysal.graph import Graph

    _, y, coords = data.arrays()
    return {"lag": excerpt(timer(lambda: Graph.build_knn(coords, 8).transform("r")).lag(y))}
