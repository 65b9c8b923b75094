"""Every algorithm on the sample through PyQGIS, for a QGIS whose qgis_process cannot be used."""

import os
import sys
from pathlib import Path

import numpy
from qgis.core import Qgis, QgsApplication, QgsProcessingContext, QgsProcessingFeedback, QgsProject

profile = Path(os.environ["QGIS_CUSTOM_CONFIG_PATH"], "profiles", "default")
sys.path.insert(0, str(profile / "python" / "plugins"))
application = QgsApplication([], False, str(profile))
application.initQgis()
plugin = __import__("spatialregression").classFactory(None)
plugin.initProcessing()
registry, ran = QgsApplication.processingRegistry(), set()


def run(name, **parameters):
    algorithm = registry.createAlgorithmById(f"spatialregression:{name}")
    outputs = {
        output.name(): str(Path(f"{name}-{output.name()}.{output.defaultFileExtension()}").absolute())
        for output in algorithm.destinationParameterDefinitions()
        if output.name() != "PREDICTIONS"
    }
    context, log = QgsProcessingContext(), QgsProcessingFeedback()
    context.setProject(QgsProject.instance())
    results, succeeded = algorithm.run(outputs | parameters, context, log)
    assert succeeded, f"{name}: {log.textLog()}"
    assert all(Path(path).is_file() for path in (outputs | parameters).values() if path in outputs.values()), name
    ran.add(name)
    return results


points = "sample/meuse_points.gpkg"
zinc = {"INPUT": points, "TARGET": "zinc", "COVARIATES": ["dist"], "CATEGORICAL": ["ffreq", "soil"], "TRANSFORM": "log"}
model = run("compare", **zinc, RESULTS=os.path.abspath("results.json"), REPORT=os.path.abspath("report.html"))["MODEL"]
run("predictraster", MODEL=model, RASTERS=[f"sample/{name}.tif" for name in ("dist", "ffreq", "soil")])
run("predictfeatures", MODEL=model, INPUT="sample/meuse_grid.gpkg")
run("folds", INPUT=points)
run("simulateheterogeneity", SAMPLES=100)
polygons = run("simulateautocorrelation")["OUTPUT"]
run("benchmarkheterogeneity", MODELS=["ols", "gwr"], SAMPLES="100", PROCESS="linear", NOISE="0.1")
run("benchmarkautocorrelation", MODELS=["ols", "pls"], NUGGET="0.1,0.5")
for name in ("moran", "losh", "variogram"):
    run(name, INPUT=polygons, FIELD="target")
algorithms = registry.providerById("spatialregression").algorithms()
for algorithm in algorithms:
    if algorithm.groupId() == "fit":
        run(algorithm.name(), **zinc, FOLDS=2)
assert len(ran) == len(algorithms)
print(f"QGIS {Qgis.version()} with NumPy {numpy.__version__} ran all {len(ran)} algorithms.")
plugin.unload()
