"""SCHEDULER, with a real Dask scheduler and two workers that have no QGIS."""

import pandas as pd
import pytest
from loopback_cluster import LoopbackCluster, closed_address
from qgis.core import QgsProcessingFeedback

from qgis_support import Refused, memory_layer, read_json, read_layer
from spatialregression.core import cluster
from support import case

pytest.importorskip("distributed")

NAMES = ("compare", "benchmarkheterogeneity", "benchmarkautocorrelation")


def parameters(name):
    if name == "benchmarkautocorrelation":
        return {"MODELS": ["ols", "gls"], "NUGGET": "0.1,0.5", "REPEATS": 2}
    if name == "benchmarkheterogeneity":
        lists = {"SAMPLES": "60", "NONSTATIONARITY": "0,0.5", "NOISE": "0.1", "NOISE_PATTERN": "linear"}
        return {"MODELS": ["ols", "gwr", "rf"], **lists}
    X, y, coords = case("base")
    layer = memory_layer(pd.DataFrame({"x": coords[:, 0], "y": coords[:, 1], "a": X[:, 0], "b": X[:, 1], "z": y}))
    return {"INPUT": layer, "TARGET": "z", "COVARIATES": ["a", "b"], "MODELS": ["ols", "gwr", "rf"], "FOLDS": 3}


def untimed(content):
    if isinstance(content, dict):
        return {key: untimed(value) for key, value in content.items() if not key.startswith("seconds")}
    return [untimed(item) for item in content] if isinstance(content, list) else content


def outcome(run, name, feedback=None, **more):
    made = run(name, feedback, **parameters(name), **more, OUTPUT="out.csv", RESULTS="out.json")
    return untimed(read_layer(made["OUTPUT"]).to_dict("list")), untimed(read_json(made["RESULTS"]))


class KillsAWorker(QgsProcessingFeedback):
    """Kills it when the first result has arrived, while the others are still due."""

    def __init__(self, worker):
        super().__init__()
        self.worker, self.errors, self.sent = worker, [], False
        self.progressChanged.connect(self.on_progress)

    def pushInfo(self, info):
        self.sent |= "cluster of 2 workers" in info

    def reportError(self, error, fatalError=False):
        self.errors.append(error)

    def on_progress(self, _percent):
        if self.sent:
            self.worker.kill()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with LoopbackCluster(tmp_path_factory.mktemp("dask")) as started:
        yield started


@pytest.mark.parametrize("name", NAMES)
def test_a_cluster_gives_the_local_results_also_when_a_worker_is_killed(run, dask, monkeypatch, name):
    local = outcome(run, name)
    monkeypatch.setattr(cluster, "parallel_iter", lambda *_: pytest.fail("A task ran on this computer."))
    dask.staff(2)
    assert outcome(run, name, SCHEDULER=dask.address) == local
    assert outcome(run, name, KillsAWorker(dask.workers()[0]), SCHEDULER=dask.address) == local
    assert len(dask.workers()) == 1


@pytest.mark.parametrize("name", NAMES)
def test_a_closed_port_is_named_and_nothing_is_written(run, tmp_path, monkeypatch, name):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with closed_address() as address, pytest.raises(Refused, match=f"No Dask scheduler answers at {address}"):
        outcome(run, name, SCHEDULER=address)
    assert not list(tmp_path.iterdir())
