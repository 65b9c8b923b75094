"""Backfitting: each term is a local regression, at its own bandwidth, of what the other terms leave."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Callable

import numpy as np

from ..arrays import Floats, blocks
from ..progress import stage
from .radii import Weighting
from .regression import LocalFit, LocalRegression
from .search import Search, search_limits
from .smoother import Smoother

EXACT_INFERENCE_ROWS = 400
PROBES = 96
_MOST_SWEEPS = 200
_MOST_ROUNDS = 12
_MEMORY = 8  # sweeps that the acceleration remembers


class Term:
    """One column of the design with its smoother."""

    def __init__(self, column: Floats, smoother: Smoother) -> None:
        self.column, self.smoother = column[:, None], smoother
        squares = smoother.sums(self.column**2).T
        self.reciprocal = (squares > 1e-10) / np.maximum(squares, 1e-10)
        self.hat = (self.column**2 * self.reciprocal)[:, 0]

    def slopes(self, responses: Floats) -> Floats:
        """The local coefficient for each column of `responses`."""
        return self.smoother.sums(self.column * responses).T * self.reciprocal

    def variance(self) -> Floats:
        """Of the local coefficient, were this the only term."""
        return (self.smoother.sums(self.column**2, squared=True).T * self.reciprocal**2)[:, 0]


def backfit(terms: Sequence[Term], responses: Floats, tolerance: float) -> tuple[Floats, bool]:
    """Coefficients by term, sample and column of `responses`, and whether they converged."""
    design = np.hstack([term.column for term in terms])
    overall = np.linalg.lstsq(design, responses, rcond=None)[0]
    residual = responses - design @ overall

    def sweep(local: Floats) -> Floats:
        local = local.copy()
        left = residual - np.einsum("nj,jnc->nc", design, local)
        for term, slopes in zip(terms, local):
            left += term.column * slopes
            slopes[:] = term.slopes(left)
            left -= term.column * slopes
        return local

    local, converged = _fixed_point(sweep, np.zeros((len(terms), *responses.shape)), tolerance)
    return local + overall[:, None], converged


def _fixed_point(step: Callable[[Floats], Floats], state: Floats, tolerance: float) -> tuple[Floats, bool]:
    """Anderson's acceleration: go on from the mix of recent steps that would have changed the least."""
    results, changes = np.empty((2, _MEMORY, state.size))
    products = np.zeros((_MEMORY, _MEMORY))
    for sweep in range(_MOST_SWEEPS):
        with stage(1 - 0.9**sweep, 1 - 0.9 ** (sweep + 1)):
            result = step(state)
        slot, known = sweep % _MEMORY, min(sweep + 1, _MEMORY)
        results[slot], changes[slot] = result.ravel(), (result - state).ravel()
        products[slot, :known] = products[:known, slot] = changes[:known] @ changes[slot]
        if products[slot, slot] <= tolerance**2 * (results[slot] @ results[slot]):
            return result, True
        size = np.sqrt(products.diagonal()[:known])
        mix = np.linalg.solve(products[:known, :known] / np.outer(size, size) + 1e-10 * np.eye(known), 1 / size) / size
        state = (mix / mix.sum() @ results[:known]).reshape(state.shape)
    return result, False


class _PartialRegression(LocalRegression):
    """One term's regression, whose AICc also counts the parameters that the other terms use."""

    scored_rows = 8192
    other_trace = 0.0

    def aicc(self, loss: Floats, trace: Floats) -> Floats:
        return super().aicc(loss, trace + self.other_trace)


def search_bandwidths(weighting: Weighting, design: Floats, response: Floats, criterion: str) -> list[float]:
    """From the best single bandwidth, search each term's in turn until none changes any more."""
    rows, count = design.shape
    coarseness = 0.0 if rows <= 512 else 1.0
    limits = search_limits(weighting, count)
    whole = LocalRegression(weighting, design, response)
    with stage(0, 0.1):
        bandwidths = [Search(whole, criterion).run(limits).bandwidth] * count
        common = Smoother(weighting, bandwidths[0], coarseness)
        terms = [Term(column, common) for column in design.T]
        start = LocalFit(whole, common).coefficients()
    parts = np.where(np.isnan(start), 0, start) * design.T
    seen: list[list[float]] = []
    while len(seen) < _MOST_ROUNDS and not any(np.allclose(bandwidths, old, rtol=0.02, atol=0) for old in seen[1:]):
        with stage(1 - 0.9 * 0.7 ** len(seen), 1 - 0.9 * 0.7 ** (len(seen) + 1)):
            seen.append(list(bandwidths))
            for index, column in enumerate(design.T):
                with stage(index / (count + 1), (index + 1) / (count + 1)):
                    partial = response - parts.sum(axis=0) + parts[index]
                    problem = _PartialRegression(weighting, column[:, None], partial)
                    others = sum(term.hat.sum() for term in terms) - terms[index].hat.sum()
                    problem.other_trace = min(others, rows / 2)
                    bandwidths[index] = Search(problem, criterion, precise=False).run(limits).bandwidth
                    terms[index] = Term(column, Smoother(weighting, bandwidths[index], coarseness))
                    parts[index] = column * terms[index].slopes(partial[:, None])[:, 0]
            with stage(count / (count + 1), 1):
                parts = backfit(terms, response[:, None], 1e-3)[0][:, :, 0] * design.T
    return bandwidths


def uncertainty(terms: Sequence[Term], transform: Floats, seed: int) -> tuple[Floats, Floats]:
    """Each term's hat values, and the variances of the transformed coefficients for noise of variance 1.

    Both follow from backfitting the identity matrix. For many rows its columns are added up, with random
    signs, into a few probes. Neighbours fall in different probes, so little is mixed; and the error that the
    same probes make for each term alone, where the answer is known, is taken out.
    """
    rows = len(terms[0].column)
    exact = rows <= EXACT_INFERENCE_ROWS
    count = rows if exact else PROBES
    probe_of = np.arange(rows) % count
    signs = np.random.default_rng(seed).choice([-1.0, 1.0], rows)
    hats = np.array([term.hat for term in terms])
    together, alone = np.zeros((2, len(terms), rows))
    for block in blocks(count, max(4, 2_500_000 // (rows * len(terms)))):
        probes = signs[:, None] * (probe_of[:, None] == np.arange(block.start, block.stop))
        with stage(block.start / count, block.stop / count):
            full = backfit(terms, probes, 1e-8 if exact else 1e-3)[0]
        single = np.array([term.slopes(probes) for term in terms])
        hats += np.einsum("jnc,nc->jn", full - single, probes) * np.array([term.column[:, 0] for term in terms])
        together += (np.tensordot(transform, full, 1) ** 2).sum(axis=2)
        alone += (single**2).sum(axis=2)
    if exact:
        return hats, together
    known = np.array([term.variance() for term in terms])
    return hats, together * (transform**2 @ known) / np.maximum(transform**2 @ alone, 1e-300)
