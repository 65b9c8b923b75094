"""The Python packages that the plugin uses beyond those that QGIS always has."""

from __future__ import annotations

# The name to import, and the name to install.
PACKAGES = {
    "numpy": "numpy",
    "scipy": "scipy",
    "pandas": "pandas",
    "sklearn": "scikit-learn",
    "threadpoolctl": "threadpoolctl",
    "matplotlib": "matplotlib",
    "jinja2": "jinja2",
    "libpysal": "libpysal",
    "shapely": "shapely",
    "cubist": "cubist",
    "distributed": "distributed",
}


def missing_package_message(error: ImportError) -> str:
    module = (error.name or str(error)).split(".")[0]
    return (
        f"The Python package {PACKAGES.get(module, module)} is missing; in QGIS choose Plugins > Spatial Regression > "
        "Install required packages."
    )
