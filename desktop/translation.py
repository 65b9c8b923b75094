"""Loading the translation for QGIS's language, if there is one."""

from __future__ import annotations

from qgis.core import QgsApplication
from qgis.PyQt.QtCore import QTranslator

from .files import NAME, ROOT

FOLDER = ROOT / "i18n"


def find_translator() -> QTranslator | None:
    """For pt_BR, Qt tries spatialregression_pt_BR.qm and then spatialregression_pt.qm."""
    translator = QTranslator()
    return translator if translator.load(f"{NAME}_{QgsApplication.locale()}", str(FOLDER)) else None
