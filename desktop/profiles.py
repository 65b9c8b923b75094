"""Finding a QGIS profile, and putting the plugin in it, without QGIS."""

from __future__ import annotations

import os
import re
import shutil
import sys
import tempfile
from configparser import ConfigParser
from pathlib import Path

from ..core.errors import InputError
from .files import NAME, ROOT, plugin_files


def find_profile(wanted: str = "") -> Path:
    """The folder of a profile given by name or path; by default the one that holds this plugin, or QGIS's default."""
    if wanted and Path(wanted).name != wanted:
        return Path(wanted).expanduser().absolute()
    if not wanted and ROOT.parts[-5:-4] + ROOT.parts[-3:-1] == ("profiles", "python", "plugins"):
        return ROOT.parents[2]
    profiles = _configuration() / "profiles"
    if not wanted:
        settings = ConfigParser(interpolation=None, strict=False)
        settings.read(profiles / "profiles.ini", encoding="utf-8")
        return profiles / settings.get("core", "defaultProfile", fallback="default")
    if wanted != "default" and not (profiles / wanted).is_dir():
        raise InputError(f"There is no QGIS profile {wanted!r} in {profiles}; give its name or the path of its folder.")
    return profiles / wanted


def _configuration() -> Path:
    if os.environ.get("QGIS_CUSTOM_CONFIG_PATH"):
        return Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"])
    variable, usual = {
        "win32": ("APPDATA", "AppData/Roaming"),
        "darwin": ("", "Library/Application Support"),
    }.get(sys.platform, ("XDG_DATA_HOME", ".local/share"))
    return Path(os.environ.get(variable) or Path.home() / usual) / "QGIS" / "QGIS3"


def register(profile: Path) -> Path:
    """Copy the plugin into the profile, in place of any earlier copy, and switch it on."""
    folder = profile / "python" / "plugins" / NAME
    if folder.resolve() != ROOT.resolve():
        if folder.is_symlink() or (folder / ".git").exists():
            raise InputError(f"{folder} is a link or a git clone, which is never replaced; move it away first.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder.parent) as staging:
            for path in plugin_files():
                copy = Path(staging, "new", path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(ROOT / path, copy)
            if folder.exists():
                folder.rename(Path(staging, "old"))
            Path(staging, "new").rename(folder)
    _switch_on(profile / ("qgis.org" if sys.platform == "darwin" else "QGIS") / "QGIS3.ini")
    return folder


def _switch_on(settings: Path) -> None:
    # As bytes and by pattern, because configparser would rewrite the user's other settings.
    text = settings.read_bytes() if settings.exists() else b""
    newline = b"\r\n" if b"\r\n" in text else b"\n"
    section = re.search(rb"(?ms)^\[PythonPlugins\]\r?\n(.*?)(?=^\[|\Z)", text)
    entry = f"{NAME}=true".encode() + newline
    if section:
        others = re.sub(rb"(?m)^%s *=.*\n?" % NAME.encode(), b"", section[1])
        text = text[: section.start(1)] + entry + others + text[section.end(1) :]
    else:
        text += newline + b"[PythonPlugins]" + newline + entry
    settings.parent.mkdir(parents=True, exist_ok=True)
    staged = settings.with_suffix(".unfinished")
    staged.write_bytes(text)
    if settings.exists():
        shutil.copymode(settings, staged)
    staged.replace(settings.resolve())
