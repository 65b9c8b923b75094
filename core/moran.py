"""Moran's I: whether neighbours have similar values, over the whole map and at each feature."""

from __future__ import annotations

import math

import numpy as np
from scipy.sparse import csr_matrix

from .arrays import Floats
from .errors import InputError
from .significance import normal_p
from .weights import has_neighbours


def standard_scores(values: Floats, weights: csr_matrix) -> Floats:
    """Values with mean 0 and variance 1, after checking that they can be tested. Islands take no part and get 0."""
    values = np.asarray(values, dtype=float)
    if values.shape != weights.shape[:1] or not np.isfinite(values).all():
        raise InputError("There must be one finite value for each feature; drop the rows with missing values.")
    linked = has_neighbours(weights)
    if linked.sum() < 4:
        raise InputError("Fewer than 4 features have a neighbour; add rows, give a longer DISTANCE or use knn.")
    span = np.ptp(values[linked])
    if span == 0:
        raise InputError("The field has the same value everywhere; choose one that varies.")
    centred = (values - values[linked].mean()) / span * linked
    return centred / centred[linked].std()


def moran_test(i: float, expected: float, variance: float) -> dict[str, float]:
    """The two-sided test of an I with these moments. Where I cannot vary, there is no evidence."""
    z = (i - expected) / math.sqrt(variance) if variance > 1e-14 else 0.0
    return {"i": i, "expected": expected, "variance": max(variance, 0.0), "z": z, "p": float(normal_p(z))}


def trace_of_squares(weights: csr_matrix) -> float:
    """tr(W'W + WW), known as S1."""
    return float(weights.data @ weights.data + weights.multiply(weights.T).sum())


def global_moran(values: Floats, weights: csr_matrix) -> dict[str, float]:
    """`i`, and its `expected` value, `variance`, `z` and two-sided `p` under randomisation."""
    z = standard_scores(values, weights)
    n = int(has_neighbours(weights).sum())
    s0, s1 = float(weights.sum()), trace_of_squares(weights)
    ones = np.ones(len(z))
    s2 = float(np.sum((weights @ ones + weights.T @ ones) ** 2))
    kurtosis = float(np.sum((z * z) ** 2) / n)
    second_moment = (
        n * ((n * n - 3 * n + 3) * s1 - n * s2 + 3 * s0**2) - kurtosis * ((n * n - n) * s1 - 2 * n * s2 + 6 * s0**2)
    ) / ((n - 1) * (n - 2) * (n - 3) * s0**2)
    expected = -1 / (n - 1)
    return moran_test(float(z @ (weights @ z) / s0), expected, second_moment - expected**2)
