"""Tail probabilities, and corrections for testing every feature of a map."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import ndtr

from .arrays import Floats
from .errors import InputError

CORRECTIONS = ("fdr", "bonferroni", "none")


def normal_p(z: Any) -> Any:
    """The two-sided p of a standard normal statistic."""
    return 2 * ndtr(-np.abs(z))


def corrected(p: Floats, correction: str) -> Floats:
    """Adjusted p-values, as R's `p.adjust` gives them. `fdr` is Benjamini and Hochberg's. NaN is no test."""
    if correction not in CORRECTIONS:
        raise InputError(f"CORRECTION cannot be {correction!r}; use one of {', '.join(CORRECTIONS)}.")
    tested = np.flatnonzero(~np.isnan(p))
    q = p.copy()
    if correction == "bonferroni":
        q *= len(tested)
    elif correction == "fdr":
        descending = tested[np.argsort(-p[tested])]
        q[descending] = np.minimum.accumulate(p[descending] * len(tested) / np.arange(len(tested), 0, -1))
    return np.minimum(q, 1)
