"""The report of a variogram."""

from __future__ import annotations

from typing import Any

from ..results import Outcome
from .charts import variogram_plot
from .page import render


def variogram_report(outcome: Outcome, units: str, **context: Any) -> str:
    results = outcome.results
    return render("variogram.html", r=results, plot=variogram_plot(results["variogram"], units), units=units, **context)
