"""Regression kriging: a trend from the covariates plus ordinary kriging of its residuals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..kriging import DEFAULT_NEIGHBOURS, Kriging, Sites, checked_neighbours
from ..progress import stage
from ..variogram import SampleVariogram, Variogram, describe_variogram, families, fit_variogram, sample_variogram
from .base import SpatialModel, require_rows
from .linear import OLS

_ALL_SAMPLES_UP_TO = 500
_SCORED_ROWS = 3000
# A Gaussian variogram with next to no nugget gives wild predictions unless the data is as smooth as it says.
_GAUSSIAN_JITTERS = (1e-6, 1e-4, 1e-2, 1e-1)


@dataclass(eq=False)
class RegressionKriging(SpatialModel):
    """Without covariates this is ordinary kriging. The variogram's parts are as in gstat, and fitted if None.

    `jitter` is the least nugget that the equations use, as a share of the partial sill; None: chosen.
    """

    trend: str = "rf"
    variogram: str = "auto"
    nugget: float | None = None
    partial_sill: float | None = None
    range: float | None = None
    neighbours: int | None = None
    jitter: float | None = None
    seed: int = 0

    def _fit(self, X: Floats, y: Floats, coords: Floats) -> None:
        require_rows(len(y), 4, "Kriging")
        families(self.variogram)
        locations = len(Sites(coords, y))
        if locations < 2:
            raise InputError("Kriging needs samples at several locations; check the coordinates.")
        default = 0 if locations <= _ALL_SAMPLES_UP_TO else DEFAULT_NEIGHBOURS
        self.neighbours_ = checked_neighbours(default if self.neighbours is None else self.neighbours, locations)
        with stage(0, 0.8):
            self.trend_ = self._trend_model(X).fit(X, y, coords)
            self.residuals_ = y - self.trend_.fitted()
        self._sample: SampleVariogram | None = None
        self._last_variance: tuple[Floats, Floats] | None = None
        with stage(0.8, 1):
            self._choose(Sites(coords, self.residuals_))

    def _trend_model(self, X: Floats) -> SpatialModel:
        if self.trend not in ("rf", "ols"):
            raise InputError(f"TREND cannot be {self.trend!r}; use rf or ols.")
        if self.trend == "ols" or not X.shape[1]:
            return OLS()
        from .forests import RandomForest

        return RandomForest(seed=self.seed)

    def _sample_variogram(self) -> SampleVariogram:
        if self._sample is None:
            self._sample = sample_variogram(self.residuals_, self.coords_)
        return self._sample

    def _variograms(self) -> list[Variogram]:
        """The fits to choose from: each allowed family, on the usual bins and on those with the short lags."""
        nugget, sill, reach = self.nugget, self.partial_sill, self.range
        if nugget is not None and sill is not None and reach is not None and min(nugget, sill, reach) >= 0:
            return [Variogram(name, nugget, sill, reach, sill > 0 and reach > 0) for name in families(self.variogram)]
        sample = self._sample_variogram()
        samples = [sample] if sample.fine is None else [replace(sample, fine=None), sample.fine]
        return [fit_variogram(bins, name, nugget, sill, reach) for bins in samples for name in families(self.variogram)]

    def _jitters(self, variogram: Variogram) -> list[float]:
        if self.jitter is not None or variogram.family != "gaussian":
            return [self.jitter or 0.0]
        share = variogram.nugget / variogram.partial_sill
        if share >= 0.01:
            return [0.0]
        return [0.0] * (share >= _GAUSSIAN_JITTERS[0]) + [jitter for jitter in _GAUSSIAN_JITTERS if jitter > share]

    def _choose(self, sites: Sites) -> None:
        """Keep the variogram with the least leave-one-out error, or the trend alone if it has no structure."""
        variograms = self._variograms()
        candidates = [(found, jitter) for found in variograms if found.structured for jitter in self._jitters(found)]
        self.kriging_: Kriging | None = None
        if not candidates:
            self.variogram_, self.jitter_ = variograms[0], 0.0
            return
        best = 0
        if len(candidates) > 1:
            rows = np.argsort(sites.of_row, kind="stable")
            rows = rows[sites.of_row[rows] % -(-len(sites) // _SCORED_ROWS) == 0]
            # The nearest samples are enough to rank them.
            neighbours = min(self.neighbours_ or len(sites), DEFAULT_NEIGHBOURS) * (len(sites) > _ALL_SAMPLES_UP_TO)
            predictions = (
                Kriging(sites, found, neighbours, jitter).leave_one_out(rows) for found, jitter in candidates
            )
            errors = np.array([np.mean((self.residuals_[rows] - predicted) ** 2) for predicted in predictions])
            best = int(np.argmax(errors <= errors.min() * (1 + 1e-6)))
        self.variogram_, self.jitter_ = candidates[best]
        self.kriging_ = Kriging(sites, self.variogram_, self.neighbours_, self.jitter_)

    def _predict(self, X: Floats, coords: Floats) -> Floats:
        trend = self.trend_.predict(X, coords)
        if self.kriging_ is None:
            return trend
        residual, variance = self.kriging_.predict(coords, with_variance=False)
        # Local kriging finds the variance on the way, and `prediction_fields` is usually asked for it next.
        self._last_variance = None if variance is None else (coords.copy(), variance)
        return trend + residual

    def prediction_fields(self, X: Floats, coords: Floats) -> dict[str, Floats]:
        """`pred_var`, the kriging variance of the residual; it leaves out the uncertainty of the trend."""
        coords, last = np.asarray(coords, dtype=float), self._last_variance
        if last is not None and np.array_equal(last[0], coords):
            return {"pred_var": last[1].copy()}
        variance = None if self.kriging_ is None else self.kriging_.predict(coords)[1]
        return {"pred_var": np.full(len(coords), self.residuals_.var()) if variance is None else variance}

    def fitted(self) -> Floats:
        """The trend plus the residual kriged from the other rows, since kriging returns a sample's own value."""
        return self.y_ - self.residuals_ + self._kriged_from_others()

    def held_out(self) -> Floats | None:
        trend = self.trend_.held_out() if self.X_.shape[1] else self.trend_.fitted()
        return None if trend is None else trend + self._kriged_from_others()

    def _kriged_from_others(self) -> Floats:
        return np.zeros(len(self.y_)) if self.kriging_ is None else self.kriging_.leave_one_out()

    def tuned_params(self) -> dict[str, Any]:
        found = self.variogram_
        return {
            "variogram": found.family,
            "nugget": found.nugget if found.structured else float(self.residuals_.var()),
            "partial_sill": found.partial_sill if found.structured else 0.0,
            "range": found.range,
            "neighbours": self.neighbours_,
            "jitter": self.jitter_,
        }

    def warnings(self, names: Sequence[str]) -> list[str]:
        found = self.trend_.design_.warnings(names) if isinstance(self.trend_, OLS) else []
        if self.kriging_ is None:
            found.append(
                "The residuals show no spatial structure, so the prediction is the trend alone."
                if self.X_.shape[1]
                else "The target shows no spatial structure, so the prediction is its mean everywhere."
            )
        elif self.jitter_ > _GAUSSIAN_JITTERS[1]:
            found.append(
                f"The Gaussian variogram is too smooth for this data, so a nugget of {self.jitter_:.0%} of the partial "
                "sill keeps the predictions stable; the exponential or spherical family may suit it better."
            )
        return found

    def summary(self, names: Sequence[str]) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "variogram": describe_variogram(self._sample_variogram(), self.variogram_),
            "neighbours": self.neighbours_,
        }
        if self.trend == "ols" and isinstance(self.trend_, OLS):
            summary["coefficients"] = self.trend_.coefficients(names)
        if self.kriging_ is not None and self.neighbours is None and self.neighbours_:
            summary["approximation"] = f"Each point is kriged from its {self.neighbours_} nearest sample locations."
        return summary
