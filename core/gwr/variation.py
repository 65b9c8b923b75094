"""Does a coefficient vary at all? A parametric bootstrap under the global model.

The fitted bandwidth was chosen because the data seem to vary at that scale, so a test at that bandwidth
rejects too often. This one looks at a ladder of scales that does not depend on the target, and treats the
simulated data sets in just the same way.
"""

from __future__ import annotations

from typing import Callable

import numpy as np

from ..arrays import Floats, Ints, blocks
from ..progress import checkpoint, parallel_map
from .design import Design
from .kernels import KERNELS
from .solve import Cholesky, moments
from .sums import powered_distances
from .tree import SampleTree

DRAWS = 199
MOST_ROWS = 10_000
_PLACES = 128

# Simulated standardised residuals for some rows, a column for each draw.
Noise = Callable[[np.random.Generator, Ints], Floats]


def gaussian_noise(generator: np.random.Generator, rows: Ints) -> Floats:
    return generator.standard_normal((len(rows), DRAWS))


def variation_test(
    tree: SampleTree, design: Design, matrix: Floats, residual: Floats, seed: int, noise: Noise = gaussian_noise
) -> Floats:
    """Rows of statistics and p-values, a column per term. `matrix` and `residual` are in the tree's order.

    The statistic is the variance of the local coefficient over the map, as a standard score among the
    simulations, at the scale where that is greatest.
    """
    rows = _spread(tree.count, MOST_ROWS)
    matrix, coords = matrix[rows], tree.coords[rows]
    residuals = np.column_stack([residual[rows], noise(np.random.default_rng(seed), rows)])
    residuals -= matrix @ np.linalg.lstsq(matrix, residuals, rcond=None)[0]
    residuals /= np.maximum(np.linalg.norm(residuals, axis=0), 1e-300)
    squared = powered_distances(coords[_spread(len(rows), _PLACES)], coords, 2)
    ranked = np.sort(squared, axis=1)
    table = moments(matrix)

    def scores(count: int) -> Floats:
        radii = np.maximum(np.sqrt(ranked[:, count - 1 : count]) * 1.001, 1e-12 * tree.diameter)
        weights = KERNELS["bisquare"].weights(squared, radii)
        inverse = design.to_user @ Cholesky((weights @ table).T, design.terms).inverse()
        local = np.empty((len(weights), design.terms, DRAWS + 1))
        for block in blocks(len(weights), 4):
            checkpoint()
            near = np.flatnonzero(weights[block].any(axis=0))
            weighted = weights[block][:, None, near] * matrix[near].T
            local[block] = inverse[block] @ (weighted @ residuals[near])
        # The cube root makes a variance nearly normal, so that the scales can be compared.
        spread = np.cbrt(local.var(axis=0))
        return (spread - spread.mean(axis=1, keepdims=True)) / np.maximum(spread.std(axis=1, keepdims=True), 1e-300)

    counts = [len(rows)]
    while counts[-1] // 3 >= 6 * design.terms:
        counts.append(counts[-1] // 3)
    standard = np.max(parallel_map(scores, counts), axis=0)
    return np.array([standard[:, 0], (standard >= standard[:, :1]).mean(axis=1)])


def _spread(count: int, most: int) -> Ints:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
