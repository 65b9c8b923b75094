"""The covariance of the ensemble's Gaussian process, and the fit of its parameters.

It is the sum of a constant, a linear term, a smooth function of covariates and location, a rough spatial
field, coefficients that vary smoothly over the map, and noise. Every covariate has its own variance or
length scale in each term, so the data decide which terms and covariates count.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from ..arrays import Floats, Ints
from ..progress import checkpoint, parallel_map

CONSTANT_VARIANCE = 1.0
LEAST_NOISE = 1e-6
ITERATIONS = 25


class Inputs(NamedTuple):
    """Points as each term sees them, all of about unit scale."""

    linear: Floats
    smooth: Floats
    varying: Floats
    place: Floats

    def at(self, rows: Ints | slice) -> Inputs:
        return Inputs(*(table[rows] for table in self))


class Covariance:
    """`logs` are the logarithms of the parameters, in the order in which they are unpacked here."""

    def __init__(self, logs: Floats, like: Inputs) -> None:
        scalars, self.linear, self.relevance, self.varying = np.split(np.exp(logs), _group_starts(like))
        self.nugget, self.smooth, self.field, self.field_rate, self.varying_rate = scalars
        self.noise = self.nugget + LEAST_NOISE

    def __call__(self, first: Inputs, second: Inputs) -> Floats:
        """The covariance of the signal, without noise."""
        return self._terms(first, second, cdist(first.place, second.place))[0]

    def _terms(self, first: Inputs, second: Inputs, distance: Floats) -> tuple[Floats, ...]:
        root = np.sqrt(self.relevance)
        radius = np.sqrt(_squared_distances(first.smooth * root, second.smooth * root))
        decay = self.smooth * np.exp(-radius)
        smooth = decay * (1 + radius)
        field = self.field * np.exp(-self.field_rate * distance)
        reach = self.varying_rate * distance
        fading = np.exp(-reach)
        taper = fading * (1 + reach * (1 + reach / 3))
        slopes = (first.varying * self.varying) @ second.varying.T
        total = (first.linear * self.linear) @ second.linear.T
        total += CONSTANT_VARIANCE
        total += smooth
        total += field
        total += slopes * taper
        return total, smooth, decay, field, reach, fading, taper, slopes

    def deviance(self, points: Inputs, y: Floats, distance: Floats) -> tuple[float, Floats]:
        """Minus twice the log-likelihood, up to a constant, and its gradient in the logarithms."""
        total, smooth, decay, field, reach, fading, taper, slopes = self._terms(points, points, distance)
        precision, log_determinant = invert(total, self.noise)
        alpha = precision @ y
        pull = precision - np.outer(alpha, alpha)

        def forms(matrix: Floats, columns: Floats) -> Floats:
            return np.einsum("ij,ij->j", columns, matrix @ columns)

        decay *= pull
        slopes *= pull
        scalars = [
            self.nugget * np.trace(pull),
            np.vdot(pull, smooth),
            np.vdot(pull, field),
            -self.field_rate * np.vdot(pull, field * distance),
            -np.vdot(slopes, fading * reach * reach * (1 + reach)) / 3,
        ]
        gradient = np.r_[
            scalars,
            self.linear * forms(pull, points.linear),
            self.relevance * (forms(decay, points.smooth) - decay.sum(axis=0) @ points.smooth**2),
            self.varying * forms(pull * taper, points.varying),
        ]
        return float(y @ alpha + log_determinant), gradient


def invert(signal: Floats, noise: float) -> tuple[Floats, float]:
    """The inverse and the log-determinant of `signal` with `noise` on its diagonal."""
    factor = cholesky(signal, noise)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return np.ascontiguousarray(inverse.T), log_determinant


def cholesky(signal: Floats, noise: float) -> Floats:
    """The lower factor. Should rounding leave the matrix indefinite, the noise grows until it is not."""
    while True:
        matrix = signal.copy()
        matrix.flat[:: len(matrix) + 1] += noise
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
        checkpoint()
        noise *= 10


def fit_covariance(points: Inputs, y: Floats, groups: Sequence[Ints], start: Floats | None = None) -> Floats:
    """The most probable logarithms of the parameters, taking the groups of rows as independent."""
    centre, precision = _prior(points)
    parts = [(points.at(rows), y[rows], cdist(points.place[rows], points.place[rows])) for rows in groups]

    def objective(logs: Floats) -> tuple[float, Floats]:
        covariance = Covariance(logs, points)
        values, gradients = zip(*parallel_map(lambda part: covariance.deviance(*part), parts))
        pull = precision @ (logs - centre)
        return sum(values) + pull @ (logs - centre), sum(gradients) + 2 * pull

    bounds = np.column_stack([centre - 14, centre + 9])
    options = {"maxiter": ITERATIONS, "maxfun": ITERATIONS * 3 // 2, "maxcor": 30, "ftol": 1e-5}
    # The five shared parameters are known far more sharply than those of single covariates.
    step = np.r_[np.full(5, 0.4), np.ones(len(centre) - 5)]
    step[0] = 0.2

    def scaled(v: Floats) -> tuple[float, Floats]:
        f, g = objective(v * step)
        return f, g * step

    start = centre if start is None else start
    return (
        step
        * minimize(scaled, start / step, jac=True, method="L-BFGS-B", bounds=bounds / step[:, None], options=options).x
    )


def _prior(like: Inputs) -> tuple[Floats, Floats]:
    """Mean and precision of a normal prior on the logarithms.

    The parameters of one term share a vague level and differ from it less freely, which keeps many
    covariates from overfitting few rows.
    """
    starts = _group_starts(like)
    sizes = [table.shape[1] for table in like[:3]]
    levels = [np.full(size, np.log(whole / max(size, 1))) for size, whole in zip(sizes, (0.3, 1.0, 0.05))]
    centre = np.concatenate([np.log([0.1, 0.2, 0.1, 3.0, 3.0]), *levels])
    spread = np.diag(np.r_[3.0, 3.0, 3.0, 1.5, 1.0, np.repeat([1.0, 1.5, 1.0], sizes)] ** 2)
    for start, size, level in zip(starts, sizes, (3.0, 1.5, 3.0)):
        spread[start : start + size, start : start + size] += level**2
    return centre, np.linalg.inv(spread)


def _group_starts(like: Inputs) -> Ints:
    return np.cumsum([5, like.linear.shape[1], like.smooth.shape[1]])


def _squared_distances(first: Floats, second: Floats) -> Floats:
    squared = first @ (-2 * second.T)
    squared += (first**2).sum(axis=1)[:, None]
    squared += (second**2).sum(axis=1)
    return np.maximum(squared, 0, out=squared)


def parameter_count(like: Inputs) -> int:
    return int(_group_starts(like)[-1]) + like.varying.shape[1]
