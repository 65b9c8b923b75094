"""Kernel sums at one bandwidth, by whichever path has been chosen."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable

import numpy as np

from ..arrays import Floats
from ..progress import one_native_thread, parallel_iter
from .grid import Grid
from .radii import Weighting
from .sums import KernelSums, Precision, radius_class
from .tree import Batch

Summer = Callable[[Batch, Floats], Floats]


def batch_size(columns: int) -> int:
    """Points to solve at a time: enough to hide Python's overhead, few enough to stay in the cache."""
    return int(np.clip(100_000 // columns, 128, 2048))


@dataclass(eq=False)
class Smoother:
    """Exact by default. With some `coarseness` nodes of the tree are merged, and a `grid` goes before that."""

    weighting: Weighting
    bandwidth: float
    coarseness: float = 0.0
    grid: Grid | None = None
    precision: Precision = Precision.MIXED
    _sample_radii: Floats | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        # Single-precision weights, good to seven digits, pay off only where there are many exponentials to take.
        if self.weighting.kernel.compact or self.weighting.tree.count <= 512:
            self.precision = Precision.DOUBLE

    def radii(self, batch: Batch) -> Floats:
        return self.weighting.radii(batch, np.array([self.bandwidth]), self.coarseness)[0]

    def sample_radii(self) -> Floats:
        if self._sample_radii is None:
            batches = self.weighting.tree.sample_batches(batch_size(1))
            self._sample_radii = gather(lambda batch: self.radii(batch)[None], batches)[0]
        return self._sample_radii

    def summer(self, sums: KernelSums, squared: bool = False) -> Summer:
        """A function from a batch and its radii to the sums, by column and point."""

        def by_tree(batch: Batch, radii: Floats) -> Floats:
            return sums(batch, radii[None], self.coarseness, self.precision, squared)[:, 0]

        grid = self.grid
        if grid is None:
            if self.coarseness:
                sums.proxies()
            return by_tree
        table = grid.convolve(sums.values, squared)

        def by_grid(batch: Batch, radii: Floats) -> Floats:
            result, inside = grid.read(table, sums.values, batch, squared)
            return result if inside.all() else np.where(inside, result, by_tree(batch, radii))

        return by_grid

    def map(self, function: Callable[[Batch, Floats], Floats], columns: int, points: Floats | None = None) -> Floats:
        """`function(batch, radii)` over the points, or else the samples, joined along the last axis."""
        tree, size = self.weighting.tree, batch_size(columns)
        if points is None:
            batches, radii = tree.sample_batches(size), self.sample_radii()
        else:
            batches = tree.point_batches(points, size)
            radii = gather(lambda batch: self.radii(batch)[None], batches)[0]
            if self.coarseness and self.weighting.adaptive:
                batches = tree.point_batches(points, size, radius_class(tree, radii))
        return gather(lambda batch: function(batch, radii[batch.rows]), batches)

    def sums(self, values: Floats, squared: bool = False) -> Floats:
        """The sums at every sample, by column."""
        sums = KernelSums(self.weighting.tree, self.weighting.kernel, values)
        return self.map(self.summer(sums, squared), min(values.shape[1], 50))


def gather(function: Callable[[Batch], Floats], batches: list[Batch]) -> Floats:
    """A table with a column for each of the batches' points."""
    table = np.empty((0, 0))
    with one_native_thread():
        for part, batch in zip(parallel_iter(function, batches), batches):
            if not table.size:
                table = np.empty((len(part), sum(len(each.rows) for each in batches)))
            table[:, batch.rows] = part
    return table
