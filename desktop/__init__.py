"""Getting the plugin into QGIS, and its menu there.

`files`, `profiles`, `site`, `interpreter` and `installer` need only the standard library, so that they work before
anything is installed.
"""
