"""`python -m spatialregression`."""

import os
import subprocess
import sys

import pandas as pd
import pytest
from osgeo import gdal

from qgis_support import read_raster
from spatialregression.desktop.files import ROOT


@pytest.fixture
def command(tmp_path):
    def call(*arguments):
        environment = os.environ | {"QGIS_CUSTOM_CONFIG_PATH": str(tmp_path)}
        line = [sys.executable, "-m", "spatialregression", *map(str, arguments)]
        done = subprocess.run(line, env=environment, cwd=tmp_path, input="", capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done

    return call


def test_register_switches_the_plugin_on_and_keeps_other_settings(command, tmp_path):
    profile = tmp_path / "profiles" / "field work"
    settings = profile / "QGIS" / "QGIS3.ini"
    settings.parent.mkdir(parents=True)
    before = b"[PythonPlugins]\r\nother=true\r\nspatialregression=false\r\n\r\n[UI]\r\nstate=@ByteArray(\\0%\xff)\r\n"
    settings.write_bytes(before)
    stale = profile / "python" / "plugins" / "spatialregression" / "stale.py"
    stale.parent.mkdir(parents=True)
    stale.touch()
    assert command("register", "--profile", "field work").returncode == 0
    assert settings.read_bytes() == before.replace(
        b"other=true\r\nspatialregression=false", b"spatialregression=true\r\nother=true"
    )
    assert not stale.exists() and stale.with_name("metadata.txt").exists()


def test_register_refuses_an_unknown_profile_and_a_clone(command, tmp_path):
    assert "There is no QGIS profile 'typo'" in command("register", "--profile", "typo").stderr
    clone = tmp_path / "profiles" / "default" / "python" / "plugins" / "spatialregression" / ".git"
    clone.mkdir(parents=True)
    assert "never replaced" in command("register", "--profile", "default").stderr
    assert clone.exists()


def test_nothing_is_installed_where_nothing_is_missing(command, tmp_path):
    assert command("install-packages", "--profile", "default").stdout == "Every required package is installed.\n"
    assert not list(tmp_path.iterdir())


def test_the_sample_rasters_hold_the_grid_table(command, tmp_path):
    assert command("sample", "data").returncode == 0
    grid = pd.read_csv(ROOT / "resources" / "sample" / "meuse_grid.csv")
    for name in ("dist", "ffreq", "soil"):
        cells = read_raster(tmp_path / "data" / f"{name}.tif").dropna()
        assert set(map(tuple, cells.to_numpy())) == set(map(tuple, grid[["x", "y", name]].to_numpy()))
    points = gdal.OpenEx(str(tmp_path / "data" / "meuse_points.gpkg"))
    assert len(points.GetLayer()) == 155 and points.GetLayer().GetSpatialRef().GetAuthorityCode(None) == "28992"
