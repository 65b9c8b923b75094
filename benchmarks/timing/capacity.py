"""The cases that have a limit to keep and no peer. They use all cores."""

from __future__ import annotations

from .bench import Bench, Case, Measurement, Row
from .data import Data
from .growth import prepare


def _row(work: str, ours: Measurement, target: str, met: bool, note: str = "") -> list[Row]:
    return [{"work": work, "ours": ours.figures(), "target": target, "met": met, "note": note}]


def _plugin_load(bench: Bench) -> list[Row]:
    # Only a new process loads it afresh, and the first may have to compile the source.
    ours = min((bench.run("in_qgis.load_plugin", Data(0)) for _ in range(3)), key=lambda found: found.wall)
    return _row("Loading the plugin", ours, "0.1 s", ours.wall < 0.1, f"{ours.answer['algorithms']} algorithms")


def _adaptive_gwr(bench: Bench) -> list[Row]:
    data = bench.sized(Data(200_000, clustered=True))
    ours = bench.run("ours.gwr", data, kernel="bisquare", bandwidth_type="adaptive")
    work, note = f"GWR, adaptive bisquare, {data.rows:,} clustered", f"{ours.answer['bandwidth']:,.0f} neighbours"
    return _row(work, ours, "3 GB", ours.megabytes <= 3000, note)


def _large_raster(bench: Bench) -> list[Row]:
    data = bench.sized(Data(25_000_000, 2))
    prepare(bench, "predictraster", data, "ols")
    ours = bench.run("commands.run", data, algorithm="predictraster")
    cells = ours.answer["cells"]
    work = f"`predictraster`, {cells:,.0f} cells, `ols` on 2 covariates"
    return _row(work, ours, "2 GB", ours.megabytes <= 2000 and cells >= 0.95 * data.rows)


def _large_comparison(bench: Bench) -> list[Row]:
    data = bench.sized(Data(200_000))
    prepare(bench, "compare", data)
    ours = bench.run("commands.run", data, algorithm="compare")
    work, target = f"`compare` with its defaults, {data.rows:,} rows", "6 GB; report 5 MB"
    report, failed = ours.answer["report_megabytes"], ours.answer["failed"]
    note = f"report {report:.2f} MB" + "".join(f"; {model} failed" for model in failed)
    return _row(work, ours, target, ours.megabytes <= 6000 and report <= 5 and not failed, note)


PLUGIN_LOAD = Case("plugin-load", "capacity", _plugin_load)
ADAPTIVE_GWR = Case("gwr-200000-adaptive", "capacity", _adaptive_gwr)
LARGE_RASTER = Case("raster-25-million", "capacity", _large_raster)
LARGE_COMPARISON = Case("compare-200000", "capacity", _large_comparison, minutes=30)
