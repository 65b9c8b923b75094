"""The Processing algorithms: QGIS in and out, no statistics.

QGIS imports `provider` and the toolbox groups at start-up, so those import NumPy and the rest only in `execute`.
"""
