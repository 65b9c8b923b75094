"""What QGIS loads: the Processing provider and the menu."""

from __future__ import annotations

from typing import Any

from qgis.core import QgsApplication

from .algorithms.provider import Provider


class SpatialRegressionPlugin:
    def __init__(self, iface: Any) -> None:
        self.iface = iface
        self.provider: Provider | None = None

    def initProcessing(self) -> None:
        self.provider = Provider()
        QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self.provider)
        self.provider = None
