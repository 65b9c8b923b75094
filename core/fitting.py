"""A model from the table fitted to a `Sample`: class coding, the target's transform and the way back."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .arrays import Floats
from .columns import shown
from .errors import InputError
from .metrics import rmse
from .models.table import MODELS, ModelSpec
from .progress import parallel_map
from .sample import Design, Sample
from .validation import Validation

_TRAINING_ERROR_ROWS = 1000


@dataclass(frozen=True)
class Recipe:
    """All that is needed to fit a model to any rows."""

    model: str
    params: dict[str, Any] = field(default_factory=dict)
    transform: str = "none"
    seed: int = 0

    @property
    def spec(self) -> ModelSpec:
        return MODELS[self.model]

    @property
    def family(self) -> str:
        return self.spec.fixed.get("family", "gaussian")

    def check(self, sample: Sample) -> None:
        """Refuse what cannot work, before any long work starts."""
        self.spec.build(self.params)
        if self.spec.needs_covariates and not sample.covariates:
            raise InputError(f"{self.spec.title} needs a covariate that varies; choose one under COVARIATES.")
        if self.family != "gaussian" and self.transform != "none":
            raise InputError(f"{self.spec.title} has its own link function; set TRANSFORM to none.")
        self.scaled_target(sample)

    def scaled_target(self, sample: Sample) -> Floats:
        """The target on the scale that the estimator works on."""
        if self.transform == "none":
            return sample.y
        impossible = sample.y <= 0 if self.transform == "log" else sample.y < 0
        if impossible.any():
            kind = "zero or negative" if self.transform == "log" else "negative"
            raise InputError(
                f"The {self.transform} transform is impossible because {shown(sample.target)} is {kind} in "
                f"{impossible.sum():,} rows; choose another TRANSFORM."
            )
        return np.log(sample.y) if self.transform == "log" else np.sqrt(sample.y)

    def unscaled(self, scaled: Floats) -> Floats:
        """The plain inverse of the transform, right for quantiles but too low for a mean."""
        if self.transform == "log":
            return np.exp(np.minimum(scaled, 300))
        return np.maximum(scaled, 0) ** 2 if self.transform == "sqrt" else scaled


class Fit:
    """`bias` is the smearing correction of a saved model; without it the correction is estimated."""

    def __init__(self, recipe: Recipe, sample: Sample, bias: tuple[float, float] | None = None) -> None:
        self.recipe, self.sample = recipe, sample
        self.design = Design(sample)
        extras = {name: getattr(sample, name) for name in recipe.spec.extras}
        self.estimator = recipe.spec.build(recipe.params, recipe.seed)
        self.estimator.fit(self.design(sample.values), recipe.scaled_target(sample), sample.coords, **extras)
        self.bias = bias or self._smearing()

    def tuned_recipe(self) -> Recipe:
        return replace(self.recipe, params={**self.recipe.params, **self.estimator.tuned_params()})

    def predict_scaled(self, values: Floats, coords: Floats, offset: Floats | None = None) -> Floats:
        predicted = self.estimator.predict(self.design(values), coords)
        if not np.isfinite(predicted).all():
            raise InputError(f"{self.recipe.spec.title} gave no finite prediction for some rows; try another model.")
        return predicted * offset if offset is not None and "offset" in self.recipe.spec.extras else predicted

    def in_original_units(self, scaled: Floats) -> Floats:
        """The expected value of the target, given a prediction on the transformed scale."""
        shift, addend = self.bias
        return self.recipe.unscaled(scaled + shift) + addend

    def predict(self, values: Floats, coords: Floats, offset: Floats | None = None) -> Floats:
        return self.in_original_units(self.predict_scaled(values, coords, offset))

    def fitted(self) -> Floats:
        return self.in_original_units(self.estimator.fitted())

    def training_rmse(self) -> float:
        """The error on the rows it learned from, which for a forest is far below its out-of-bag error."""
        if self.recipe.spec.linear:
            return rmse(self.sample.y, self.fitted())
        rows = evenly(len(self.sample), _TRAINING_ERROR_ROWS)
        return rmse(self.sample.y[rows], self.predict(self.sample.values[rows], self.sample.coords[rows]))

    def _smearing(self) -> tuple[float, float]:
        """Duan's correction, as a shift before and an addend after the inverse transform."""
        if self.recipe.transform == "none":
            return 0.0, 0.0
        held_out = self.estimator.held_out()
        residuals = self.estimator.y_ - (self._inner_held_out() if held_out is None else held_out)
        residuals = residuals[np.isfinite(residuals)]
        if self.recipe.transform == "log":
            return float(np.log(np.mean(np.exp(residuals)))), 0.0
        return float(residuals.mean()), float(residuals.var())

    def _inner_held_out(self) -> Floats:
        recipe, sample = self.tuned_recipe(), self.sample
        held_out = np.empty(len(sample))

        def hold_out(test: np.ndarray) -> None:
            inner = Fit(recipe, sample.subset(~test), (0.0, 0.0))
            held_out[test] = inner.predict_scaled(sample.values[test], sample.coords[test])

        folds = Validation("random", seed=recipe.seed).split(sample.coords)
        try:
            parallel_map(hold_out, [test for _, test in folds.tests()])
        except InputError:
            # What was tuned on all rows, such as a count of neighbours, may not fit four fifths of them.
            recipe = self.recipe
            parallel_map(hold_out, [test for _, test in folds.tests()])
        return held_out


def evenly(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
