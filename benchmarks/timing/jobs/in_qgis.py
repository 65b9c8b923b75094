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
def application() -> Any:
    started = QgsApplication([], False)
    started.initQgis()
    return started


@cache
def _plugin() -> Any:
    plugin = import_module("spatialregression").classFactory(None)
    plugin.initProcessing()
    return plugin


def load_plugin(timer: Timer, data: Data) -> Answer:
    application()
    return {"algorithms": len(timer(_plugin, repeat=False).provider.algorithms())}


def copy_layer(timer: Timer, algorithm: Any) -> Answer:
    output = Path("output.gpkg").resolve()
    inputs = {"INPUT": str(Path(LAYER).resolve()), "OUTPUT": str(output)}

    def work() -> None:
        output.unlink(missing_ok=True)
        algorithm.run(inputs, QgsProcessingContext(), QgsProcessingFeedback(), catchExceptions=False)

    timer(work)
    return field_mean(str(output), "target")


def save_features(timer: Timer, data: Data) -> Answer:
    registry = application().processingRegistry()
    registry.addProvider(QgsNativeAlgorithms())
    return copy_layer(timer, registry.createAlgorithmById("native:savefeatures"))
