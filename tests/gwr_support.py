"""For the GWR tests: simulated samples, and GWR written from its definition, one regression at a time."""

import numpy as np
import pytest

from spatialregression.core.geometry import distances

KERNELS = {
    "exponential": lambda u: np.exp(-u),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "bisquare": lambda u: np.clip(1 - u**2, 0, None) ** 2,
}
every_weighting = pytest.mark.parametrize(
    ("kernel", "bandwidth_type"), [(kernel, kind) for kernel in KERNELS for kind in ("fixed", "adaptive")]
)


def simulated(rows, covariates=2, clustered=False, seed=0, noise=0.5):
    """X, y and coords in a square of side 1,000. The intercept and the first slope vary."""
    random = np.random.default_rng([rows, seed])
    coords = random.random((rows, 2))
    if clustered:
        town = random.integers(8, size=rows)
        towns = random.random((8, 2))[town] + np.geomspace(0.004, 0.06, 8)[town, None] * random.normal(size=(rows, 2))
        coords = np.where(random.random((rows, 1)) < 0.9, towns, coords)
    X = random.normal(size=(rows, covariates))
    u, v = coords.T
    y = 2 * u + np.sin(6 * u) * np.cos(5 * v) * X[:, 0] + X.sum(axis=1) + noise * random.normal(size=rows)
    return X, y, 1000 * coords


def with_intercept(X):
    return np.column_stack([np.ones(len(X)), X])


def weights(points, coords, kernel, bandwidth_type, bandwidth):
    apart = distances(points, coords)
    if bandwidth_type == "adaptive":
        bandwidth = 1.0000001 * np.sort(apart, axis=1)[:, [int(bandwidth) - 1]]
    return KERNELS[kernel](apart / bandwidth)


def projections(X, weights):
    """For each row of weights, the matrix that takes y to the local coefficients."""
    roots = np.sqrt(weights)
    return np.linalg.pinv(roots[:, :, None] * with_intercept(X)) * roots[:, None]


def plain_scores(X, y, weights):
    """The search criteria for a square matrix of weights."""
    rows = len(y)
    hat = np.einsum("ij,ijk->ik", with_intercept(X), projections(X, weights))
    residual, trace = y - hat @ y, np.trace(hat)
    aicc = rows * np.log(2 * np.pi * np.mean(residual**2)) + rows * (rows + trace) / (rows - 2 - trace)
    # A row that is fitted by itself alone has only the global fit to predict it.
    alone = hat.diagonal() > 1 - 1e-7
    overall = y - with_intercept(X) @ np.linalg.lstsq(with_intercept(X), y, rcond=None)[0]
    cv = np.mean(np.where(alone, overall, residual / np.where(alone, 1, 1 - hat.diagonal())) ** 2)
    return {"aicc": aicc if trace < rows - 2 else np.inf, "cv": cv}


def stacked(fields, prefix, names):
    return np.column_stack([fields[f"{prefix}_{term}"] for term in ("const", *names)])
