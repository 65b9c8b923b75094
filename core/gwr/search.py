"""The bandwidth search: scan the whole range, then look closely at each dip that could be the lowest.

A local fit changes smoothly with its radius. So a few fits at each point give, by interpolation, the score
of every bandwidth in a window, even the jagged scores of neighbour counts.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.spatial import cKDTree

from ..arrays import Floats, blocks
from ..errors import InputError
from ..geometry import location_ids, true_distance
from ..progress import parallel_map, stage
from .radii import Weighting
from .smoother import batch_size
from .solve import pair_count
from .sums import lagrange
from .tree import Batch

_EXHAUSTIVE_ROWS = 256  # up to here every neighbour count is tried, and nothing is rounded
_EXACT_ROWS = 2048  # up to here the close look merges no samples
_WINDOW = 0.13  # half the width of a close look, in the logarithm of the radius


class Problem(Protocol):
    """What the search needs of a local model."""

    weighting: Weighting
    terms: int
    scored_rows: int  # beyond this many samples, scores are estimated from a selection

    def losses(self, batch: Batch, radii: Floats, coarseness: float, single: bool) -> Floats:
        """The loss, the hat value and the leave-one-out loss, each by radius and sample."""

    def aicc(self, loss: Floats, trace: Floats) -> Floats: ...


@dataclass(frozen=True)
class Choice:
    bandwidth: float
    tried: Floats
    scores: Floats
    limits: tuple[float, float]


def fewest_neighbours(weighting: Weighting) -> int:
    """The least count that gives every sample a radius above zero."""
    return int(np.bincount(location_ids(weighting.tree.coords)).max()) + 1


def search_limits(weighting: Weighting, terms: int) -> tuple[float, float]:
    """From neighbourhoods that barely hold the terms to ones that are all but global."""
    tree = weighting.tree
    if weighting.adaptive:
        needed = terms + 2 if weighting.kernel.compact else 2
        return min(max(needed, fewest_neighbours(weighting)), tree.count), tree.count
    places = tree.coords[np.unique(location_ids(tree.coords), return_index=True)[1]]
    rank = min(terms + 1, len(places))
    spacing = cKDTree(places, balanced_tree=False).query(places[:: 1 + len(places) // 2000], [rank])[0]
    return float(true_distance(np.quantile(spacing, 0.25), places)) / weighting.kernel.spread, 4 * tree.diameter


class Search:
    def __init__(self, problem: Problem, criterion: str, exact: bool = False, precise: bool = True) -> None:
        self.precise = precise
        self.problem, self.criterion = problem, criterion
        self.weighting = problem.weighting
        self.rows = self.weighting.tree.count
        self.small = self.rows <= _EXHAUSTIVE_ROWS
        self.rough = 0.0 if self.small else 1.0
        self.fine = 0.0 if exact or self.rows <= _EXACT_ROWS else 0.4
        self.fine = self.fine if precise else self.rough
        self.size = batch_size(pair_count(problem.terms))
        self.most = self.rows if exact else problem.scored_rows
        # Counting neighbours exactly matters only while the scores come from all samples.
        self.counting = self.fine if self.rows > self.most else 0.0
        self.batches = self.weighting.tree.sample_batches(self.size, self.most)

    def run(self, limits: tuple[float, float]) -> Choice:
        tried = self._ladder(*limits)
        with stage(0, 0.5):
            scores = self._scan(tried)
        if not np.isfinite(scores).any():
            raise InputError("No bandwidth leaves enough rows to judge the fit; add rows or use fewer covariates.")
        if self.small and self.weighting.adaptive:
            return Choice(tried[scores.argmin()], tried, scores, limits)
        with stage(0.5, 1):
            score, best = min(self.descend(start, limits) for start in _dips(tried, scores))
        if not np.isfinite(score):
            score, best = scores.min(), tried[scores.argmin()]
        tried, first = np.unique(np.r_[best, tried], return_index=True)
        return Choice(best, tried, np.r_[score, scores][first], limits)

    def _ladder(self, low: float, high: float) -> Floats:
        if self.small and self.weighting.adaptive:
            return np.arange(low, high + 1.0)
        ratio = 1.2 if self.small else 2.0
        ladder = np.geomspace(low, high, int(np.ceil(np.log(high / low) / np.log(ratio))) + 1)
        return np.unique(ladder.round()) if self.weighting.adaptive else ladder

    def _scan(self, bandwidths: Floats) -> Floats:
        # Bandwidths that are scored together share their distances, but also the work of the most demanding.
        together = 32 if self.small else 1
        counting = self.rough if self.rows > _EXACT_ROWS else 0.0

        def totals(batch: Batch) -> Floats:
            radii = self.weighting.radii(batch, bandwidths, counting)
            groups = blocks(len(radii), together)
            return np.hstack([self._losses(batch, radii[group], self.rough).sum(axis=2) for group in groups])

        return self._score(parallel_map(totals, self.batches))

    def _losses(self, batch: Batch, radii: Floats, coarseness: float) -> Floats:
        return self.problem.losses(batch, radii, coarseness, not self.small)

    def _score(self, totals: list[Floats]) -> Floats:
        loss, trace, held_out = np.sum(totals, axis=0) * self.rows / sum(len(batch.rows) for batch in self.batches)
        return held_out / self.rows if self.criterion == "cv" else self.problem.aicc(loss, trace)

    def _direct(self, bandwidths: Floats) -> Floats:
        def totals(batch: Batch) -> Floats:
            radii = self.weighting.radii(batch, bandwidths, self.counting)
            return self._losses(batch, radii, self.fine).sum(axis=2)

        return self._score(parallel_map(totals, self.batches))

    def _interpolated(self, bandwidths: Floats) -> Floats:
        """Scores of close, ascending bandwidths from fits at a few radii across each sample's own range."""
        knots = np.cos(np.linspace(np.pi, 0, 5 if self.weighting.kernel.compact else 4))

        def totals(batch: Batch) -> Floats:
            wanted = bandwidths if self.weighting.adaptive else bandwidths[[0, -1]]
            logs = np.log(self.weighting.radii(batch, wanted, self.counting))
            middle, half = (logs[-1] + logs[0]) / 2, np.maximum((logs[-1] - logs[0]) / 2, 1e-9)
            losses = self._losses(batch, np.exp(middle + half * knots[:, None]), self.fine)
            if not self.weighting.adaptive:
                return losses.sum(axis=2) @ lagrange(knots, (np.log(bandwidths) - middle[0]) / half[0]).T
            polynomials = np.linalg.inv(np.vander(knots, increasing=True)) @ losses
            position, power = (logs - middle) / half, np.ones_like(logs)
            result = np.zeros((len(losses), len(bandwidths)))
            for degree in range(len(knots)):
                result += polynomials[:, degree] @ power.T
                power *= position
            return result

        return self._score(parallel_map(totals, self.batches))

    def descend(self, start: float, limits: tuple[float, float]) -> tuple[float, float]:
        """The score and bandwidth of the minimum near `start`; the window moves on while that is at its edge."""
        best = (np.inf, start)
        adaptive = self.weighting.adaptive
        width = np.exp(2 * _WINDOW if adaptive else _WINDOW)
        for _ in range(12):
            low, high = max(best[1] / width, limits[0]), min(best[1] * width, limits[1])
            if adaptive:
                low, high = np.floor(low), np.ceil(high)
                window = np.unique(np.linspace(low, high, 65 if self.counting else 1025).round())
            else:
                window = np.geomspace(low, high, 2049)
            scores = self._direct(window) if len(window) <= 6 else self._interpolated(window)
            at_edge = window[scores.argmin()] in {low, high} - set(limits)
            if len(window) > 6 and self.weighting.kernel.compact and self.precise and not at_edge:
                # A sample that enters a compact kernel puts a kink in the curve, so confirm the best few.
                window = np.sort(window[np.argsort(scores)[: 4 if adaptive else 1]])
                scores = self._direct(window)
            found = (float(scores.min()), float(window[scores.argmin()]))
            if found >= best:
                break
            best = found
            if not at_edge:
                break
        return best


def _dips(bandwidths: Floats, scores: Floats) -> list[float]:
    """The likely bottoms of those local minima of a scan that might hide the lowest score."""
    padded = np.r_[np.inf, scores, np.inf]
    logs = np.log(bandwidths)
    starts = []
    for index in np.argsort(scores):
        around = padded[[index, index + 2]]
        if not np.isfinite(scores[index]) or scores[index] > around.min():
            continue
        # Between its neighbours a curve hardly falls by more than half of what it rises to them.
        rise = np.max(around[np.isfinite(around)] - scores[index], initial=0)
        if scores[index] - rise / 2 <= scores.min():
            starts.append(float(np.exp(_bottom(logs, scores, index))))
    return starts[:3]


def _bottom(logs: Floats, scores: Floats, index: int) -> float:
    """Where a polynomial through the scores around `index` is lowest."""
    near = np.arange(max(index - 1, 0), min(index + 3, len(logs)))
    if index in (0, len(logs) - 1) or not np.isfinite(scores[near]).all():
        return logs[index]
    between = np.linspace(logs[index - 1], logs[index + 1], 65)
    return between[(lagrange(logs[near] - logs[index], between - logs[index]) @ scores[near]).argmin()]
