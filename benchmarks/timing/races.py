"""The cases that time us against a peer, both on one thread."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from . import checks
from .bench import Bench, Case, JobFailed, Measurement, Row
from .data import Data

# A peer is stopped at this multiple of the time that meets the target, but never before so many seconds.
PATIENCE = {"quick": (1.1, 5), "default": (1.1, 12), "full": (2.5, 120)}


@dataclass(frozen=True)
class Peer:
    """`target` is the least ratio of its time to ours."""

    name: str
    job: str
    target: float
    options: dict[str, Any] = field(default_factory=dict)
    rows: int = 0  # if it gets fewer than we do


@dataclass(frozen=True)
class Race:
    """`title` may hold {rows}. Without a `check`, the two do not work on the same data."""

    title: str
    job: str
    data: Data
    peers: tuple[Peer, ...]
    check: checks.Check | None
    options: dict[str, Any] = field(default_factory=dict)
    clock: str = "wall"
    most_megabytes: float | None = None
    needs_layer: bool = False

    def __call__(self, bench: Bench) -> list[Row]:
        data = bench.sized(self.data)
        if self.needs_layer:
            bench.run("files.layer", data)
        ours = bench.run(self.job, data, threads=1, **self.options)
        title = self.title.format(rows=f"{data.rows:,}")
        shared = {"work": title, "clock": self.clock, "most_megabytes": self.most_megabytes, "ours": ours.figures()}
        return [{**shared, **self._against(peer, bench, data, ours)} for peer in self.peers]

    def _against(self, peer: Peer, bench: Bench, data: Data, ours: Measurement) -> Row:
        margin, least_seconds = PATIENCE[bench.effort]
        limit = max(margin * peer.target * getattr(ours, self.clock), least_seconds)
        options, row = {**self.options, **peer.options}, {"peer": peer.name, "target": peer.target}
        if peer.rows:
            data = bench.sized(replace(data, rows=peer.rows))
            row["peer"] += f" on {data.rows:,} points"
        try:
            theirs = bench.run(peer.job, data, 1, limit, self.clock, **options)
        except JobFailed as failure:
            return {**row, "failure": str(failure)}
        row["theirs"] = theirs.figures()
        if self.check and not theirs.stopped:
            row["agree"], row["evidence"] = self.check(ours.answer, theirs.answer)
        elif self.check and peer is self.peers[0] and "bandwidth" in ours.answer:
            # It had no time for its search, but one fit shows whether our AICc is true.
            fit = bench.run(peer.job, data, bandwidth=ours.answer["bandwidth"], **options)
            excess = ours.answer["aicc"] - fit.answer["aicc"]
            row["agree"], row["evidence"] = abs(excess) <= 0.01, f"AICc {excess:+.3f} at our bandwidth"
        return row


def _layout(data: Data) -> str:
    return "clustered" if data.clustered else "uniform"


def gwr(rows: int) -> list[Case]:
    """By default the largest size has the two kernels that are most used."""
    peers = Peer("pygwmodel", "peers.gwr_pygwmodel", 20), Peer("mgwr", "peers.gwr_mgwr", 20)
    cases = []
    for kernel, kind in product(("exponential", "gaussian", "bisquare"), ("fixed", "adaptive")):
        data = Data(rows, clustered=kind == "adaptive" and kernel != "bisquare")
        title = f"GWR, {kind} {kernel}, {{rows}} {_layout(data)}"
        race = Race(title, "ours.gwr", data, peers, checks.aicc_no_worse, {"kernel": kernel, "bandwidth_type": kind})
        usual = rows <= 4000 or (kernel, kind) in (("exponential", "fixed"), ("bisquare", "adaptive"))
        cases.append(Case(f"gwr-{rows}-{kind}-{kernel}", "peers", race, usual))
    return cases


def gwr_million(clustered: bool) -> Case:
    data, peer = Data(1_000_000, clustered=clustered), Peer("mgwr", "peers.gwr_mgwr", 1, rows=5000)
    options = {"kernel": "exponential", "bandwidth_type": "fixed"}
    title = f"GWR, fixed exponential, {{rows}} {_layout(data)}"
    race = Race(title, "ours.gwr", data, (peer,), None, options, most_megabytes=3000)
    return Case(f"gwr-million-{_layout(data)}", "peers", race, not clustered)


def mgwr(rows: int) -> Case:
    peers = (Peer("mgwr", "peers.mgwr", 30),)
    race = Race("MGWR, 2 covariates, {rows}", "ours.mgwr", Data(rows, 2), peers, checks.same_multiscale_fit)
    return Case(f"mgwr-{rows}", "peers", race, rows <= 2000)


def seven(rows: int) -> Case:
    peers = (Peer("mgwr, PyKrige, scikit-learn", "seven.compare", 5 if rows >= 2000 else 3),)
    race = Race(
        "Seven models, five folds, {rows}", "ours.seven", Data(rows), peers, checks.errors_no_worse, clock="cpu"
    )
    return Case(f"seven-{rows}", "peers", race)


def local_moran(rows: int) -> list[Case]:
    peers = Peer("esda", "peers.moran_esda", 10), Peer("pygeoda", "peers.moran_pygeoda", 2)
    cases = []
    for name, height in (("noise", 0), ("patterned", 2)):
        data = Data(rows, 0, pattern=height)
        race = Race(f"Local Moran, {{rows}}, {name}", "ours.moran", data, peers, checks.same_local_moran)
        cases.append(Case(f"moran-{rows}-{name}", "peers", race))
    return cases


def local_kriging() -> Case:
    peers = Peer("gstat", "peers.kriging_gstat", 2), Peer("PyKrige", "peers.kriging_pykrige", 2)
    title = "Local kriging, {rows} samples to twice as many points"
    return Case("kriging-local", "peers", Race(title, "ours.kriging", Data(50_000, 0), peers, checks.equal(1e-8)))


def layer_copy() -> Case:
    peers = (Peer("native:savefeatures", "in_qgis.save_features", 1 / 3),)
    title = "Read, fit `ols` and write, {rows} points"
    race = Race(title, "in_qgis.read_and_write", Data(300_000), peers, checks.equal(0), needs_layer=True)
    return Case("layer", "peers", race)


def libraries() -> list[Case]:
    """Where we have our own code for what a library does, it must be twice as fast."""
    jobs = (
        ("lag", "Spatial lag model, {rows}", Data(3000), "spreg", 1e-5),
        ("error", "Spatial error model, {rows}", Data(3000), "spreg", 1e-5),
        ("diagnostics", "OLS with spatial tests, {rows}", Data(20_000), "spreg", 1e-8),
        ("queen", "Queen contiguity, {rows} polygons", Data(20_000, 0), "libpysal", 0),
        ("knn", "Nearest-neighbour weights, {rows}", Data(100_000, 0), "libpysal", 1e-12),
        ("losh", "LOSH, {rows}", Data(20_000, 0), "esda", 1e-9),
        ("kriging_all", "Kriging from all of {rows} samples", Data(2000, 0), "PyKrige", 1e-8),
    )
    return [
        Case(
            f"library-{job}",
            "libraries",
            Race(title, f"ours.{job}", data, (Peer(library, f"peers.{job}", 2),), checks.equal(tolerance)),
        )
        for job, title, data, library, tolerance in jobs
    ]
