"""The longest that each algorithm goes without looking at Cancel, on a large layer.

./run python benchmarks/cancel.py [--rows 100000] [--seconds 60] [ALGORITHM ...]

Each runs on one thread with all its outputs, and is cancelled after `--seconds`. The figures are CPU seconds.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any

from qgis.core import QgsApplication, QgsProcessingContext, QgsProcessingFeedback

from spatialregression import classFactory
from spatialregression.core.models.table import MODELS

EXPLORE = ("moran", "losh", "variogram")
OUTPUTS = {"OUTPUT": "out.gpkg", "REPORT": "out.html", "MODEL": "out.srmodel"}


class Stopwatch(QgsProcessingFeedback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.start = self.last = time.process_time()
        self.seconds, self.longest, self.before = seconds, 0.0, ""

    def isCanceled(self) -> bool:
        now = time.process_time()
        if now - self.last > self.longest:
            callers = [frame for frame in traceback.extract_stack()[:-2] if Path(frame.filename).stem != "progress"]
            self.longest, self.before = now - self.last, " < ".join(frame.name for frame in callers[:-5:-1])
        self.last = now
        return now - self.start > self.seconds


def run(name: str, seconds: float, **parameters: Any) -> Stopwatch:
    algorithm = QgsApplication.processingRegistry().createAlgorithmById(f"spatialregression:{name}")
    watch = Stopwatch(seconds)
    algorithm.run({**parameters, "THREADS": 1}, QgsProcessingContext(), watch)
    return watch


def main() -> None:
    fits = [spec.id for spec in MODELS.values() if not spec.fixed]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("algorithms", nargs="*", default=[*EXPLORE, *fits, "learner", "compare"])
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=60)
    arguments = parser.parse_args()
    application = QgsApplication([], False)
    application.initQgis()
    plugin = classFactory(None)
    plugin.initProcessing()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        run("simulateheterogeneity", 600, SAMPLES=arguments.rows, OUTPUT="in.gpkg")
        for name in arguments.algorithms:
            fields = {"FIELD": "target"} if name in EXPLORE else {"TARGET": "target", "COVARIATES": "x1;x2;x3;x4;x5"}
            watch = run(name, arguments.seconds, INPUT="in.gpkg", **fields, **OUTPUTS)
            print(
                f"{name:<13} {watch.longest:5.2f} s of {watch.last - watch.start:3.0f}, before {watch.before}",
                flush=True,
            )
    plugin.unload()


if __name__ == "__main__":
    main()
