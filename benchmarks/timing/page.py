"""The saved results as Markdown, and their place in the page."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomllib

from . import peer_environment
from .bench import Case, Row
from .data import SPOT_CHECKS
from .growth import MOST_MEMORY_GROWTH, MOST_TIME_GROWTH
from .races import PATIENCE

START, END = "<!-- timings: start -->", "<!-- timings: end -->"
_CAUSES = Path(__file__).with_name("causes.toml")
_RACE = ("Work", "Ours", "Memory", "Peer", "Its time", "Its memory", "Ratio", "Target", "Result", "Answers")
_CAPACITY = ("Work", "Time", "CPU", "Memory", "Limit", "Result", "Note")
_GROWTH = ("Algorithm", "Small input", "Python", "Its memory", "Growth", "Result", "`qgis_process`", "Its memory")


def machine() -> str:
    """The hardware and the versions, in a paragraph."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    ours = {"QGIS": _qgis_version(), "Python": platform.python_version()}
    ours |= {name: version(name) for name in ("NumPy", "SciPy", "scikit-learn")}
    listed = [", ".join(map(" ".join, found.items())) for found in (ours, peer_environment.versions())]
    return (
        f"Hardware: {os.cpu_count()} cores of {names[0] if names else platform.machine()}, {memory:.0f} GB, "
        f"{platform.system()}. Ours: {listed[0]}. Peers, on Python {peer_environment.PYTHON}: {listed[1]}."
    )


def _qgis_version() -> str:
    """From the installer's records: importing QGIS here would add its memory to every measurement."""
    return next(Path(sys.prefix, "conda-meta").glob("qgis-[0-9]*.json")).name.split("-")[1]


def tables(cases: Sequence[Case], saved: dict[str, Any], effort: str) -> str:
    results, (margin, least_seconds) = saved["cases"], PATIENCE[effort]

    def rows(table: str) -> list[Row]:
        return [row for case in cases if case.table == table for row in results.get(case.name, {}).get("rows", [])]

    def by_work(table: str) -> list[Row]:
        return sorted(rows(table), key=lambda row: row["work"].split(",")[0])

    parts = [
        f"{saved['machine']} Seed {saved['seed']}.",
        "Each measurement has its own process, and memory is that process's peak, with the interpreter and the input. "
        "Work that takes under 1.5 s is run up to five times and the fastest counts.",
        "### Against the peers",
        f"One thread each; wall time unless marked CPU. The ratio is the peer's time over ours. A peer is stopped at "
        f"{margin} times the time that meets the target, but never before {least_seconds} s, and its ratio is then "
        'shown as "more than". AICc is ours less the peer\'s. Where a GWR peer was stopped or has other data, mgwr '
        f"checks our fit at {SPOT_CHECKS} samples at our bandwidth. Differences are shares of the largest value.",
        _table(_RACE, map(_race, by_work("peers"))),
        "### Large inputs and start-up",
        "All cores.",
        _table(_CAPACITY, map(_capacity, rows("capacity"))),
        "### Every algorithm at ten times the size",
        "All cores and default settings, so a model is fitted six times: once, and on five folds. `qgis_process` also "
        "starts QGIS, reads a GeoPackage, and writes the output and the report. Growth is in time and in memory "
        f"through Python; the target is at most {MOST_TIME_GROWTH}× and {MOST_MEMORY_GROWTH}×. Both ways must give the "
        "same answer.",
        _table(_GROWTH, map(_growth, rows("growth"))),
        "### Own code against the libraries",
        "Our own code stands in for a library only where it is twice as fast, or does what the library cannot.",
        _table(_RACE, map(_race, rows("libraries"))),
    ]
    misses = _misses({case.name: results[case.name] for case in cases if missed(results.get(case.name, {}))})
    if misses:
        parts += ["### Missed targets", "\n".join(misses)]
    missing = [f"`{case.name}`" for case in cases if case.by_default and case.name not in results]
    if missing:
        parts += ["### Not measured", f"The run ended before {', '.join(missing)}."]
    return "\n\n".join(parts)


def missed(result: dict[str, Any]) -> bool:
    """Whether a case failed, disagreed with a peer or fell short."""
    return "failure" in result or not all(row["met"] for row in result.get("rows", ()))


def _misses(results: dict[str, Any]) -> list[str]:
    """A line for each cause, with the cases that it explains."""
    causes = tomllib.loads(_CAUSES.read_text(encoding="utf-8"))
    explained: dict[str, list[str]] = {}
    for name, result in results.items():
        failures = [part["failure"] for part in (result, *result.get("rows", ())) if "failure" in part]
        # A cause that is written for a pattern explains slowness, not a wrong answer or a crash.
        if not all(row.get("agree", True) for row in result.get("rows", ())):
            cause = causes.get(name, "The answers differ.")
        elif failures:
            cause = causes.get(name, failures[0].splitlines()[-1])
        else:
            cause = next((text for key, text in causes.items() if fnmatch(name, key)), "The cause is not known.")
        explained.setdefault(" ".join(cause.split()), []).append(f"`{name}`")
    return [f"- {', '.join(names)}: {cause}" for cause, names in explained.items()]


def write(path: Path, text: str) -> None:
    """Replace what lies between the markers, or add it to a page that has none."""
    page = path.read_text(encoding="utf-8") if path.exists() else "# Performance\n"
    if START not in page:
        page += f"\n{START}\n{END}\n"
    before, after = page.partition(START)[0], page.partition(END)[2]
    path.write_text(f"{before}{START}\n\n{text}\n\n{END}{after}", encoding="utf-8")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 9.95 else f"{value:.2g}"


def _seconds(figures: Row, clock: str = "wall") -> str:
    return f"{'more than ' * figures['stopped']}{_figure(figures[clock])} s{' CPU' * (clock == 'cpu')}"


def _memory(figures: Row) -> str:
    return f"{figures['megabytes']:,.0f} MB"


def _result(met: bool) -> str:
    return "met" if met else "**MISSED**"


def _race(row: Row) -> list[str]:
    ours, clock, most = row["ours"], row["clock"], row["most_megabytes"]
    cells = [row["work"], _seconds(ours, clock), _memory(ours), row["peer"]]
    target = f"{_figure(row['target'])}×" + (f"; {most / 1000:g} GB" if most else "")
    if "failure" in row:
        return [*cells, "failed", "", "", target, "no ratio", ""]
    theirs = row["theirs"]
    cells += [_seconds(theirs, clock), _memory(theirs), f"{'more than ' * theirs['stopped']}{_figure(row['ratio'])}×"]
    return [*cells, target, _result(row["met"]), "**DISAGREE**: " * (not row["agree"]) + row["evidence"]]


def _capacity(row: Row) -> list[str]:
    ours = row["ours"]
    cpu = f"{_figure(ours['cpu'])} s"
    return [row["work"], _seconds(ours), cpu, _memory(ours), row["target"], _result(row["met"]), row["note"]]


def _growth(row: Row) -> list[str]:
    def both(runs: list[Row]) -> list[str]:
        times, memories = (" → ".join(_figure(run[key]) for run in runs) for key in ("wall", "megabytes"))
        return [f"{times} s", f"{memories} MB"]

    result = _result(row["met"]) if row["agree"] else "**DISAGREE**"
    growth = ", ".join(f"{factor:.1f}×" for factor in row["growth"])
    return [f"`{row['work']}`", row["input"], *both(row["python"]), growth, result, *both(row["qgis"])]
