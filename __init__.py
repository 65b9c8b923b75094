"""Spatial Regression for QGIS. The statistics are in `spatialregression.core`, which needs no QGIS."""


def classFactory(iface: object) -> object:
    """Entry point that QGIS calls. Importing here keeps the package usable without QGIS."""
    from .plugin import SpatialRegressionPlugin

    return SpatialRegressionPlugin(iface)
