"""The simulators and the sweeps, in real QGIS."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from osgeo import gdal
from qgis.core import QgsGeometry, QgsRenderContext, QgsVectorLayer

from qgis_support import CancelAt, Refused, memory_layer, read_json, read_layer, read_raster
from spatialregression.core.validation import Validation
from support import case

BETAS = [f"beta{number}" for number in range(1, 6)]
SMALL = {
    "SAMPLES": "60",
    "PROCESS": "linear",
    "NONSTATIONARITY": "0,0.5",
    "NOISE": "0.1,0.3",
    "NOISE_PATTERN": "uniform",
}


def first_coefficient(u, v, strength=0.3):
    return -0.95 + strength / 2 * (np.sin(2 * np.pi * u) + np.cos(2 * np.pi * v))


def shapes(path):
    return [feature.geometry() for feature in QgsVectorLayer(str(path)).getFeatures()]


def crs_of(path):
    if str(path).endswith(".tif"):
        return f"EPSG:{gdal.Open(str(path)).GetSpatialRef().GetAuthorityCode(None)}"
    return QgsVectorLayer(str(path)).crs().authid()


def sites(name="base", crs="EPSG:32633"):
    table = pd.DataFrame(case(name)[2], columns=["x", "y"])
    return table, memory_layer(table, crs)


def charts(path):
    return Path(path).read_text(encoding="utf-8").count("<svg")


def test_points_and_surfaces_hold_the_truth(qgis_process, run):
    settings = {"SAMPLES": 300, "NONSTATIONARITY": 0.5, "NOISE": 0.2, "NOISE_PATTERN": "linear", "SEED": 3}
    made = qgis_process("simulateheterogeneity", **settings, OUTPUT="points.gpkg", SURFACES="truth.tif")
    points, cells = read_layer(made["OUTPUT"]), read_raster(made["SURFACES"])
    covariates = [f"x{number}" for number in range(1, 6)]
    assert list(points) == ["fid", "u", "v", *covariates, *BETAS, "noise_sd", "signal", "target"]
    assert np.array_equal([[*shape.asPoint()] for shape in shapes(made["OUTPUT"])], points[["u", "v"]])
    assert np.allclose(points.beta1, first_coefficient(points.u, points.v, 0.5), rtol=0, atol=1e-14)
    assert np.allclose(points.signal, (points[BETAS].to_numpy() * points[covariates]).sum(axis=1), rtol=0, atol=1e-14)
    assert (list(cells), len(cells)) == (["x", "y", *BETAS, "noise_sd"], 200**2)
    assert np.allclose(cells.beta1, first_coefficient(cells.x, cells.y, 0.5), atol=1e-6)
    assert np.allclose(cells.noise_sd, 0.2 * ((cells.x + cells.y) / 2 + 1), atol=1e-6)
    assert crs_of(made["OUTPUT"]) == crs_of(made["SURFACES"]) == "EPSG:3857"
    styled = QgsVectorLayer(made["OUTPUT"])
    assert styled.renderer().usedAttributes(QgsRenderContext()) == {"beta1"}
    # The same seed gives the same layer in another process.
    assert read_layer(run("simulateheterogeneity", **settings, OUTPUT="again.gpkg")["OUTPUT"]).equals(points)


@pytest.mark.parametrize("name", ["simulateheterogeneity", "simulateautocorrelation"])
def test_the_seed_decides_the_layer(run, name):
    first, same, other = (run(name, SEED=seed, OUTPUT=f"{at}.gpkg")["OUTPUT"] for at, seed in enumerate((1, 1, 2)))
    assert read_layer(first).equals(read_layer(same))
    assert [shape.asWkb() for shape in shapes(first)] == [shape.asWkb() for shape in shapes(same)]
    assert not np.isin(read_layer(first).target, read_layer(other).target).any()


def test_gwr_finds_the_simulated_coefficient(run):
    points = run("simulateheterogeneity", NONSTATIONARITY=0.5, OUTPUT="points.gpkg")["OUTPUT"]
    covariates = [f"x{number}" for number in range(1, 6)]
    fitted = run("gwr", INPUT=points, TARGET="target", COVARIATES=covariates, VALIDATION="none", OUTPUT="gwr.gpkg")
    table = read_layer(fitted["OUTPUT"])
    assert table.b_x1.corr(table.beta1) > 0.8
    assert fitted["BANDWIDTH"] < 0.5


@pytest.mark.parametrize(("name", "crs"), [("base", "EPSG:32633"), ("antimeridian", "EPSG:4326")])
def test_own_locations_keep_their_features_and_agree_with_the_surfaces(run, name, crs):
    table, layer = sites(name, crs)
    made = run("simulateheterogeneity", LOCATIONS=layer, OUTPUT="points.gpkg", SURFACES="truth.tif")
    points, cells = read_layer(made["OUTPUT"]), read_raster(made["SURFACES"])
    assert np.array_equal(points[["x", "y"]], table)
    assert np.array_equal([[*shape.asPoint()] for shape in shapes(made["OUTPUT"])], table)
    assert crs_of(made["OUTPUT"]) == crs_of(made["SURFACES"]) == crs
    assert points[["u", "v"]].abs().to_numpy().max() == pytest.approx(1)
    east = points.x % 360 if name == "antimeridian" else points.x
    under = [np.argmin(np.hypot(cells.x - x, cells.y - y)) for x, y in zip(east, points.y)]
    # Within half a cell a coefficient changes by up to 0.3 π / 100; between waves, by 0.6.
    assert np.abs(cells[BETAS].to_numpy()[under] - points[BETAS].to_numpy()).max() < 0.015


def test_own_polygons_keep_their_fields_and_one_without_a_shape_gets_null(run):
    table = sites()[0].head(30).assign(target="mine")
    triangles = [f"Polygon(({x} {y}, {x + 1} {y}, {x} {y + 1}, {x} {y}))" for x, y in zip(table.x, table.y)]
    layer = memory_layer(table, shapes=[None, *triangles[1:]], kind="Polygon")
    made = run("simulateheterogeneity", LOCATIONS=layer, OUTPUT="own.gpkg")["OUTPUT"]
    points = read_layer(made)
    assert set(points.target) == {"mine"}
    assert points.target_2.isna().tolist() == [True] + [False] * 29
    assert shapes(made)[1].area() == pytest.approx(0.5)
    assert "no position" in run.log.warnings[0]


def test_polygons_tile_the_square_and_average_the_surfaces(qgis_process):
    made = qgis_process("simulateautocorrelation", SIZE=20, RANGE=6, POLYGONS=15, OUTPUT="p.gpkg", SURFACES="s.tif")
    table, cells, polygons = read_layer(made["OUTPUT"]), read_raster(made["SURFACES"]), shapes(made["OUTPUT"])
    bands = [*(f"x{number}" for number in range(1, 11)), *(f"beta{number}" for number in range(1, 14))]
    assert (list(table), list(cells)) == (["fid", *bands, "target"], ["x", "y", *bands])
    assert crs_of(made["OUTPUT"]) == crs_of(made["SURFACES"]) == "EPSG:3857"
    assert all(polygon.isGeosValid() for polygon in polygons)
    assert sum(polygon.area() for polygon in polygons) == pytest.approx(400)
    assert QgsGeometry.unaryUnion(polygons).length() == pytest.approx(80)
    centres = [QgsGeometry.fromWkt(f"Point({x} {y})") for x, y in zip(cells.x, cells.y)]
    means = [cells[bands][[polygon.contains(centre) for centre in centres]].mean() for polygon in polygons]
    assert np.allclose(means, table[bands], atol=1e-6)


def test_the_heterogeneity_sweep_draws_every_figure(qgis_process, run):
    outputs = {"OUTPUT": "sweep.gpkg", "REPORT": "sweep.html", "RESULTS": "sweep.json"}
    made = qgis_process("benchmarkheterogeneity", **SMALL, MODELS="ols,gwr", REPEATS=2, **outputs)
    table, results = read_layer(made["OUTPUT"]), read_json(made["RESULTS"])
    assert {*map(str.lower, SMALL), "repeat", "model", "rmse", "train_rmse", "r2", "seconds"} < set(table)
    assert len(table) == len(table.drop_duplicates(["nonstationarity", "noise", "repeat", "model"])) == 16
    assert {row["model"]: row["rmse"] for row in results["ranking"]} == pytest.approx(
        table.groupby("model").rmse.mean().to_dict()
    )
    report = Path(made["REPORT"]).read_text(encoding="utf-8")
    assert [part.count("<svg") for part in report.split("<h2")[1:6]] == [1, 1, 1, 2, 1]
    assert not re.search(r'(src|href)="http', report)

    # The simulator, given the seed and settings of a row, makes the data set that the row was scored on.
    row = table.query("model == 'ols'").iloc[-1]
    settings = {name: row[name.lower()] for name in ("NONSTATIONARITY", "NOISE")}
    settings = {name: float(value) for name, value in settings.items()}
    points = read_layer(
        run("simulateheterogeneity", SAMPLES=60, **settings, SEED=int(row.seed), OUTPUT="p.gpkg")["OUTPUT"]
    )
    design = np.column_stack([np.ones(60), points.loc[:, "x1":"x5"]])
    held_out = Validation("random", 10, seed=int(row.seed)).split(points[["u", "v"]].to_numpy()).ids[0] == 1
    squares = np.linalg.lstsq(design[~held_out], points.target[~held_out], rcond=None)[1][0]
    assert row.train_rmse == pytest.approx(np.sqrt(squares / 54))


def test_the_autocorrelation_sweep_draws_its_three_figures(qgis_process):
    outputs = {"OUTPUT": "sweep.csv", "REPORT": "sweep.html"}
    made = qgis_process("benchmarkautocorrelation", NUGGET="0.5,0.01", MODELS="ols,gls", **outputs)
    table = pd.read_csv(made["OUTPUT"])
    assert list(zip(table.nugget, table.model)) == [(0.01, "ols"), (0.01, "gls"), (0.5, "ols"), (0.5, "gls")]
    assert table[["rmse", "train_rmse", "r2", "nrmse", "residual_moran", "seconds"]].notna().all(axis=None)
    assert table.residual_moran[1] < 0.2 < table.residual_moran[0]
    assert charts(made["REPORT"]) == 3


def test_a_sweep_on_own_locations_uses_them_all(run):
    table, layer = sites("lonlat", "EPSG:4326")
    made = run("benchmarkheterogeneity", **SMALL, MODELS=["ols"], LOCATIONS=layer, OUTPUT="s.gpkg", RESULTS="s.json")
    assert set(read_layer(made["OUTPUT"]).samples) == {len(table)}
    assert read_json(made["RESULTS"])["own_locations"]


def test_a_model_that_fails_on_some_data_sets_leaves_a_report_and_a_warning(run):
    outputs = {"OUTPUT": "s.gpkg", "REPORT": "s.html"}
    made = run("benchmarkheterogeneity", **SMALL | {"SAMPLES": "10,60"}, MODELS=["ols", "pls"], **outputs)
    failed = read_layer(made["OUTPUT"]).dropna(subset="failure")
    assert (set(failed.model), set(failed.samples), failed.rmse.isna().all()) == ({"pls"}, {10}, True)
    assert run.log.warnings[0].startswith("pls could not run on 4 of 8 data sets.")
    assert "pls could not run" in Path(made["REPORT"]).read_text(encoding="utf-8")


def test_a_cancelled_sweep_leaves_only_its_checkpoint_and_resumes(run, tmp_path):
    sweep = {**SMALL, "MODELS": ["ols", "slx"], "THREADS": 1}
    with pytest.raises(Refused, match="Cancelled"):
        run("benchmarkheterogeneity", CancelAt(40), **sweep, CHECKPOINT="kept.jsonl", OUTPUT="resumed.gpkg")
    assert [path.name for path in tmp_path.iterdir()] == ["kept.jsonl"]
    kept = pd.read_json("kept.jsonl", lines=True, precise_float=True).seconds.dropna()
    resumed = read_layer(
        run("benchmarkheterogeneity", **sweep, CHECKPOINT="kept.jsonl", OUTPUT="resumed.gpkg")["OUTPUT"]
    )
    assert "The checkpoint already holds 2 of the 4 data sets." in run.log.lines
    assert resumed.seconds.isin(kept).sum() == 4
    whole = read_layer(run("benchmarkheterogeneity", **sweep, OUTPUT="whole.gpkg")["OUTPUT"])
    assert resumed.drop(columns="seconds").equals(whole.drop(columns="seconds"))


@pytest.mark.parametrize("name", ["simulateheterogeneity", "simulateautocorrelation"])
@pytest.mark.parametrize("percent", [5, 60, 95])
def test_a_cancelled_simulation_leaves_nothing(run, tmp_path, name, percent):
    with pytest.raises(Refused, match="Cancelled"):
        run(name, CancelAt(percent), OUTPUT="layer.gpkg", SURFACES="surfaces.tif")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("simulateheterogeneity", {"SAMPLES": 3}, "SAMPLES"),
        ("simulateheterogeneity", {"SAMPLES": 10**9}, "SAMPLES"),
        ("simulateheterogeneity", {"RHO": 1}, "RHO"),
        ("simulateheterogeneity", {"PROCESS": "cubic"}, "linear, nonlinear"),
        ("simulateheterogeneity", {"SURFACES": "s.tif", "CELL_SIZE": 1e-6}, "larger CELL_SIZE"),
        ("simulateautocorrelation", {"NUGGET": 10}, "NUGGET"),
        ("simulateautocorrelation", {"POLYGONS": 0}, "POLYGONS"),
        ("benchmarkheterogeneity", {"NOISE": "0.1;0.2"}, "NOISE cannot hold"),
        ("benchmarkheterogeneity", {"MODELS": ["forest"]}, "choose from ols"),
        ("benchmarkheterogeneity", {"CHECKPOINT": "out.gpkg"}, "would overwrite"),
        ("benchmarkautocorrelation", {"NUGGET": "1,10,20"}, "NUGGET cannot be 10"),
        ("benchmarkautocorrelation", {"MODELS": ["gwrlogistic"], "NUGGET": "0.1"}, "No model could run"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run, tmp_path, name, parameters, message):
    with pytest.raises(Refused, match=message):
        run(name, **parameters, OUTPUT="out.gpkg")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["simulateheterogeneity", "benchmarkheterogeneity"])
def test_too_few_locations_are_refused(run, name):
    with pytest.raises(Refused, match="LOCATIONS needs at least 10"):
        run(name, LOCATIONS=sites("tiny_5")[1], OUTPUT="out.gpkg")
