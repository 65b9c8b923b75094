"""Whether two programs gave the same answer. Each check returns that, and the evidence in a few words."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

Answer = dict[str, Any]
Verdict = tuple[bool, str]
Check = Callable[[Answer, Answer], Verdict]


def equal(tolerance: float) -> Check:
    """Every part of the other's answer equals ours, to a share of its largest value."""

    def check(ours: Answer, other: Answer) -> Verdict:
        gap = np.max([_gap(ours[key], values) for key, values in other.items()])
        return bool(gap <= tolerance), f"differ by {gap:.0e}" if gap else "equal"

    return check


def _gap(ours: Any, other: Any) -> float:
    return float(np.max(np.abs(np.subtract(ours, other))) / np.max(np.abs(other)))


def aicc_no_worse(ours: Answer, peer: Answer) -> Verdict:
    """To within 0.01, far below any difference that would tell two models apart."""
    excess = ours["aicc"] - peer["aicc"]
    return excess <= 0.01, f"AICc {excess:+.3f}"


def same_multiscale_fit(ours: Answer, peer: Answer) -> Verdict:
    """Backfitting ends at a local optimum, so the bandwidths may differ. AICc within 2 is the usual tie."""
    excess, likeness = ours["aicc"] - peer["aicc"], np.corrcoef(ours["fitted"], peer["fitted"])[0, 1]
    return bool(excess <= 2 and likeness > 0.99), f"AICc {excess:+.1f}, fits correlate {likeness:.4f}"


def errors_no_worse(ours: Answer, peer: Answer) -> Verdict:
    """Each model's held-out error is at most 5% above the peer's, which allows for the forests' randomness."""
    ratios = [ours[model] / error for model, error in peer.items()]
    return bool(np.max(ratios) <= 1.05), f"RMSE {min(ratios):.2f} to {max(ratios):.2f} times the peer's"


def same_local_moran(ours: Answer, peer: Answer) -> Verdict:
    """A two-sided p from 999 permutations has a standard error of up to 0.032."""
    gap, p_gap = _gap(ours["i"], peer["i"]), np.mean(np.abs(np.subtract(ours["p"], peer["p"])))
    return bool(gap < 1e-9 and p_gap < 0.05), f"I differs by {gap:.0e}, p by {p_gap:.3f} on average"
