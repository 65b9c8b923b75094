"""`./run demo [FOLDER]`: compare the models on the Meuse sample through qgis_process, then map zinc."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from osgeo import gdal

ROOT = Path(__file__).resolve().parents[1]
SAMPLE = ROOT / "resources" / "sample"
CRS = "EPSG:28992"
COVARIATES = ("dist", "ffreq", "soil")
CELL_SIZE = 40


def qgis_process(algorithm: str, **inputs: Any) -> dict[str, Any]:
    command = ["qgis_process", "run", f"spatialregression:{algorithm}", "-"]
    done = subprocess.run(command, input=json.dumps({"inputs": inputs}, default=str), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr or done.stdout)
    return json.loads(done.stdout)["results"]


def covariate_rasters(folder: Path) -> list[Path]:
    """The sample's grid is a table of cell centres; a real project would have these as rasters already."""
    options = ["X_POSSIBLE_NAMES=x", "Y_POSSIBLE_NAMES=y", "AUTODETECT_TYPE=YES", "QUOTED_FIELDS_AS_STRING=NO"]
    grid = gdal.OpenEx(str(SAMPLE / "meuse_grid.csv"), gdal.OF_VECTOR, open_options=options)
    west, east, south, north = grid.GetLayer().GetExtent()
    half = CELL_SIZE / 2
    cells = {
        "xRes": CELL_SIZE,
        "yRes": CELL_SIZE,
        "outputBounds": (west - half, south - half, east + half, north + half),
    }
    paths = [folder / f"{name}.tif" for name in COVARIATES]
    for path in paths:
        path.unlink(missing_ok=True)
        gdal.Rasterize(str(path), grid, attribute=path.stem, noData=-9999, initValues=-9999, outputSRS=CRS, **cells)
    return paths


def main() -> None:
    gdal.UseExceptions()
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "demo").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    print("Comparing the models on 155 soil samples from the Meuse flood plain ...", flush=True)
    compared = qgis_process(
        "compare",
        INPUT=SAMPLE / "meuse_points.csv",
        CRS=CRS,
        TARGET="zinc",
        COVARIATES=["dist"],
        CATEGORICAL=["ffreq", "soil"],
        TRANSFORM="log",
        MODELS=["ols", "slx", "gwr", "rf", "rfcoords", "spatialrf", "kriging", "ensemble"],
        OUTPUT=folder / "compared.gpkg",
        REPORT=folder / "report.html",
        RESULTS=folder / "results.json",
        MODEL=folder / "zinc.srmodel",
    )
    results = json.loads(Path(compared["RESULTS"]).read_text(encoding="utf-8"))
    print(f"\n{'model':<10} held-out error (ppm zinc)")
    for model, scores in results["models"].items():
        verdict = "use this" if model == results["best"] else "ties" * (model in results["tied"])
        print(f"{model:<10} {scores['rmse']:6.1f}  {verdict}".rstrip())

    rasters = covariate_rasters(folder)
    mapped = qgis_process("predictraster", MODEL=compared["MODEL"], RASTERS=rasters, OUTPUT=folder / "zinc.tif")
    print(f"\nReport: {compared['REPORT']}")
    print(f"Zinc map, with its interval and applicability: {mapped['OUTPUT']}")
    print(f"Open the map with: ./run qgis {mapped['OUTPUT']}")


if __name__ == "__main__":
    main()
