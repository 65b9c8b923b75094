"""Spatial Regression for QGIS. The statistics are in `spatialregression.core`, which needs no QGIS."""

import sys

# When QGIS unloads a plugin it misses the modules that `import_module` loaded, such as the estimators. After an update
# they would be the old code, raising errors that the new code does not know.
for _stale in [name for name in sys.modules if name.startswith(f"{__name__}.")]:
    del sys.modules[_stale]


def classFactory(iface: object) -> object:
    """Entry point that QGIS calls. Importing here keeps the package usable without QGIS."""
    from .plugin import SpatialRegressionPlugin

    return SpatialRegressionPlugin(iface)
