"""The statistics of Spatial Regression. Nothing in this package imports QGIS."""
