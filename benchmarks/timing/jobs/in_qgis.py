"""Jobs inside a running QGIS, where its start-up would hide what is being measured."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from qgis.analysis import QgsNativeAlgorithms
from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

from ..checks import Answer
from ..data import Data
from ..worker import Timer
from .commands import field_mean
from .files import LAYER


@cache
def _application() -> Any:
    application = QgsApplication([], False)
    application.initQgis()
    return application


@cache
def _plugin() -> Any:
    plugin = import_module("spatialregression").classFactory(None)
    plugin.initProcessing()
    return plugin


def load_plugin(timer: Timer, data: Data) -> Answer:
    _application()
    return {"algorithms": len(timer(_plugin, repeat=False).provider.algorithms())}


def _copy(timer: Timer, id: str, **inputs: Any) -> Answer:
    output = Path("output.gpkg").resolve()
    inputs |= {"INPUT": str(Path(LAYER).resolve()), "OUTPUT": str(output)}
    algorithm = _application().processingRegistry().createAlgorithmById(id)

    def work() -> None:
        output.unlink(missing_ok=True)
        algorithm.run(inputs, QgsProcessingContext(), QgsProcessingFeedback(), catchExceptions=False)

    timer(work)
    return field_mean(str(output), "target")


def read_and_write(timer: Timer, data: Data) -> Answer:
    """Reading and writing cannot be run alone, so they come with the cheapest model."""
    _application()
    _plugin()
    for module in ("algorithms.modelling", "core.models.linear"):
        import_module(f"spatialregression.{module}")
    fit = {"TARGET": "target", "COVARIATES": data.names, "VALIDATION": "none", "THREADS": timer.threads}
    return _copy(timer, "spatialregression:ols", **fit)


def save_features(timer: Timer, data: Data) -> Answer:
    _application().processingRegistry().addProvider(QgsNativeAlgorithms())
    return _copy(timer, "native:savefeatures")
