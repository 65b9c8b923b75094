"""`./run python scripts/build_zip.py [FOLDER]`: the ZIP that QGIS's plugin manager and repository take."""

from __future__ import annotations

import sys
from configparser import ConfigParser
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from spatialregression.desktop.files import NAME, ROOT, plugin_files

# The plugin repository requires these, and only whoever publishes the plugin knows them.
PUBLISHER_KEYS = ("email", "repository", "tracker", "homepage")


def read_metadata() -> dict[str, str]:
    metadata = ConfigParser(interpolation=None)
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    return dict(metadata["general"])


def build_zip(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{NAME}-{read_metadata()['version']}.zip"
    with ZipFile(path, "w") as archive:
        for file in plugin_files():
            # No dates or owners, so that the same source gives the same bytes.
            entry = ZipInfo(f"{NAME}/{file.as_posix()}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, (ROOT / file).read_bytes(), ZIP_DEFLATED)
    return path


def main() -> None:
    print(build_zip(Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT.resolve() / "dist"))
    empty = [key for key in PUBLISHER_KEYS if not read_metadata().get(key)]
    if empty:
        print(f"It installs as it is. To publish it, first add to metadata.txt: {', '.join(empty)}.", file=sys.stderr)


if __name__ == "__main__":
    main()
