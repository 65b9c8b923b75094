"""`./run python scripts/translate.py LANGUAGE`: start or update i18n/spatialregression_LANGUAGE.ts, and compile it.

Qt's own extractor would miss most texts, which are declared as data and translated only when shown.
"""

from __future__ import annotations

import argparse
import ast
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from qgis.PyQt.QtCore import QCoreApplication, QTranslator

from spatialregression.algorithms.provider import ALGORITHMS
from spatialregression.desktop.files import NAME, ROOT, plugin_files
from spatialregression.desktop.translation import FOLDER

_CONTEXT = "SpatialRegression"


class _Listener(QTranslator):
    """Notes every text that Qt is asked to translate."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []

    def isEmpty(self) -> bool:
        return False

    def translate(self, context: str, text: str, disambiguation: str | None = None, count: int = -1) -> None:
        if context == _CONTEXT:
            self.texts.append(text)


def source_texts() -> list[str]:
    return [text for text in dict.fromkeys([*_declared_texts(), *_literal_texts()]) if text]


def _declared_texts() -> list[str]:
    application, listener = QCoreApplication.instance() or QCoreApplication([]), _Listener()
    application.installTranslator(listener)
    for algorithm in (kind() for kind in ALGORITHMS):
        for show in (algorithm.group, algorithm.displayName, algorithm.shortHelpString, algorithm.initAlgorithm):
            show()
    application.removeTranslator(listener)
    return listener.texts


def _literal_texts() -> list[str]:
    trees = (ast.parse((ROOT / file).read_bytes()) for file in plugin_files() if file.suffix == ".py")
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    texts = (call.args[0] for call in calls if getattr(call.func, "id", "") == "tr")
    return [str(text.value) for text in texts if isinstance(text, ast.Constant)]


def update(language: str, folder: Path = FOLDER) -> Path:
    """Translations of texts that are still in use are kept."""
    path = folder / f"{NAME}_{language}.ts"
    earlier = ElementTree.parse(path).iter("message") if path.exists() else ()
    kept = {message.findtext("source"): message for message in earlier}
    root = ElementTree.Element("TS", version="2.1", language=language, sourcelanguage="en")
    context = ElementTree.SubElement(root, "context")
    ElementTree.SubElement(context, "name").text = _CONTEXT
    context.extend(kept[text] if text in kept else _untranslated(text) for text in source_texts())
    ElementTree.indent(root)
    folder.mkdir(exist_ok=True)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
    subprocess.run(["lrelease", str(path)], check=True)
    return path


def _untranslated(text: str) -> ElementTree.Element:
    message = ElementTree.Element("message")
    ElementTree.SubElement(message, "source").text = text
    ElementTree.SubElement(message, "translation", type="unfinished")
    return message


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", help="such as de or pt_BR")
    print(update(parser.parse_args().language).resolve())
