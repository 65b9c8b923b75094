"""The kernels, as functions of u = distance / radius."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats

# Smaller weights would soon give subnormal numbers, which slow a processor down many times over.
_LEAST_EXPONENT = -70.0


@dataclass(frozen=True)
class Kernel:
    """exp(-u^power / power), or (1 - u²)² within u < 1 if `compact`."""

    power: int
    compact: bool
    reach: float  # the u beyond which a weight is lost in rounding
    spread: float  # the u within which the samples that matter lie
    detail: float  # the change of u over which the kernel is close to a cubic

    def weights(self, powered: Floats, radius: Floats | float, out: Floats | None = None) -> Floats:
        """Weights for distances that are already raised to `power`."""
        out = np.multiply(powered, self._slope(radius, powered), out=out)
        if self.compact:
            out += 1
            return np.square(out.clip(0, 1, out=out), out=out)
        return np.exp(out.clip(_LEAST_EXPONENT, 0, out=out), out=out)

    def _slope(self, radius: Floats | float, powered: Floats) -> Floats:
        steepness = np.divide(1, radius) ** self.power / (1 if self.compact else self.power)
        return np.asarray(-np.minimum(steepness, 1e30), dtype=powered.dtype)

    def series(self, powered: Floats, radii: Floats, even: bool) -> Iterator[Floats]:
        """Weights for each row of `radii`, all in one buffer. It may overwrite `powered`.

        If the radii are `evenly_spaced`, each set of weights is the last one times a constant set, which is
        ten times quicker than an exponential.
        """
        if self.compact or not even:
            out = np.empty_like(powered) if len(radii) > 1 else powered
            yield from (self.weights(powered, radius[:, None], out) for radius in radii)
            return
        first, last = (self._slope(radius[:, None], powered) for radius in radii[[0, -1]])
        np.minimum(powered, _LEAST_EXPONENT / first, out=powered)
        weights = powered * first
        yield np.exp(weights, out=weights)
        powered *= (last - first) / (len(radii) - 1)
        ratio = np.exp(powered, out=powered)
        for _ in radii[1:]:
            weights *= ratio
            yield weights

    def evenly_spaced(self, radii: Floats) -> bool:
        """Whether the rows are close together and 1 / radius^power falls by equal steps."""
        if len(radii) < 3:
            return False
        steepness = (radii[0] / radii) ** self.power
        return bool(
            0.4 < steepness.min() <= steepness.max() <= 1 + 1e-9
            and np.ptp(np.diff(steepness, axis=0), axis=0).max() < 1e-9
        )

    def at(self, u: Floats) -> Floats:
        return self.weights(u**self.power, 1.0)


KERNELS = {
    "exponential": Kernel(power=1, compact=False, reach=37.0, spread=6.0, detail=1.5),
    "gaussian": Kernel(power=2, compact=False, reach=8.6, spread=3.0, detail=1.5),
    "bisquare": Kernel(power=2, compact=True, reach=1.0, spread=1.0, detail=0.7),
}
