"""The kernels, as functions of u = distance / radius."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats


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
        divisor = 1 if self.compact else self.power
        with np.errstate(over="ignore"):
            factor = np.asarray(-1 / (divisor * radius**self.power), dtype=powered.dtype)
            out = np.multiply(powered, factor, out=out)
        if self.compact:
            out += 1
            np.maximum(out, 0, out=out)
            return np.square(out, out=out)
        # Subnormal numbers slow the processor down many times over.
        np.maximum(out, -80, out=out)
        return np.exp(out, out=out)

    def at(self, u: Floats) -> Floats:
        return self.weights(u**self.power, 1.0)


KERNELS = {
    "exponential": Kernel(power=1, compact=False, reach=37.0, spread=6.0, detail=1.5),
    "gaussian": Kernel(power=2, compact=False, reach=8.6, spread=3.0, detail=1.5),
    "bisquare": Kernel(power=2, compact=True, reach=1.0, spread=1.0, detail=0.7),
}
