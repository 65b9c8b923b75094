"""How the advice tree's thresholds are set, and how well it then advises on other scenarios."""

from __future__ import annotations

from itertools import product

import numpy as np
import pandas as pd

from spatialregression.core.advice import THRESHOLDS, choose

from .experiments import FRESH_POINTS
from .page import Section, by_model, scope, table

CANDIDATES = {
    "dense": (5, 10, 20, 40, 80),
    "nonlinear": (0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3),
    "nonstationary": (0, 0.01, 0.02, 0.03, 0.05, 0.1),
}
MEANINGS = {
    "dense": "Samples within the variogram's range",
    "nonlinear": "Share of the OLS error that `rf` removes",
    "nonstationary": "Share of the OLS error that `gwr` removes",
}
NEAR = 0.05


class Trial:
    """Each data set's measurements, and by what share each model's error exceeds the lowest."""

    def __init__(self, rows: pd.DataFrame) -> None:
        errors = by_model(rows)
        self.excess = errors.div(errors.min(axis=1), axis=0) - 1
        self.measured = pd.DataFrame({question: by_model(rows, question).iloc[:, 0] for question in THRESHOLDS})

    def advised(self, thresholds: dict[str, float]) -> pd.Series:
        answers = self.measured >= pd.Series(thresholds)
        return pd.Series([choose(*row) for row in answers.to_numpy()], answers.index)

    def regret(self, thresholds: dict[str, float]) -> pd.Series:
        columns = self.excess.columns.get_indexer(self.advised(thresholds))
        return pd.Series(self.excess.to_numpy()[np.arange(len(columns)), columns], self.excess.index)


def best_thresholds(trial: Trial) -> dict[str, float]:
    """The candidates with the least mean excess error; among equals the highest, which favour simple models."""
    options = [dict(zip(CANDIDATES, values)) for values in product(*CANDIDATES.values())]
    return min(reversed(options), key=lambda thresholds: round(trial.regret(thresholds).mean(), 9))


def _line(name: str, excess: pd.Series) -> list[str]:
    near = excess <= NEAR
    return [name, f"{near.sum()} of {len(near)} ({near.mean():.0%})", f"{excess.mean():.1%}", f"{excess.max():.1%}"]


def sections(tables: dict[str, pd.DataFrame]) -> list[Section]:
    setting, check, real = (Trial(tables[name]) for name in ("advice-setting", "advice", "real"))
    best, regret = best_thresholds(setting), check.regret(THRESHOLDS)
    lines = [_line("**The advice**", regret)]
    lines += [_line(f"The advice, {process} process", part) for process, part in regret.groupby("process")]
    lines += [_line(f"The advice, n = {samples}", part) for samples, part in regret.groupby("samples")]
    lines += [_line(f"Always `{model}`", check.excess[model]) for model in check.excess]
    real_lines = [
        [key[0], f"`{model}`", f"`{real.excess.loc[key].idxmin()}`", f"{real.excess.loc[key, model]:.1%}"]
        for key, model in real.advised(THRESHOLDS).items()
    ]
    return [
        Section(
            "Thresholds",
            [
                "The tree advises a forest if the samples are dense and the process non-linear, and a linear model "
                "otherwise; if the process is non-stationary, `kriging` or `gwr` in place of `rf` or `ols`. Its "
                "questions are measured by five-fold validation within the n training points. The seven models are "
                f"then scored on {FRESH_POINTS:,} fresh points.",
                f"The thresholds are the candidates with the least mean excess error on {len(setting.excess)} data sets "
                f"that are not reported below: both processes; {scope(tables['advice-setting'])}",
                table(
                    ["Measurement", "Candidates", "Best", "In use"],
                    [
                        [MEANINGS[name], ", ".join(map(str, values)), f"{best[name]:g}", f"{THRESHOLDS[name]:g}"]
                        for name, values in CANDIDATES.items()
                    ],
                ),
            ],
        ),
        Section(
            "How often the advice is right",
            [
                f"Both processes; {scope(tables['advice'])} The paper gives no such figure.",
                table(["Choice", f"Within {NEAR:.0%} of the best of seven", "Mean excess RMSE", "Worst"], lines),
                "On the real data, where the same folds give the advice and score it:",
                table(["Data", "Advised", "Best", "Excess RMSE"], real_lines),
            ],
        ),
    ]
