"""Times the product against its peers and its limits, and writes the tables of docs/performance.md.

    ./run python benchmarks/speed.py                    the default run; started again, it resumes
    ./run python benchmarks/speed.py --only 'gwr-1000-*' layer      measure these cases again
    ./run python benchmarks/speed.py --minutes 0        write the page again from the saved results

The cause of a missed target goes in timing/causes.toml, and the page shows it for as long as the target is missed.
The peers are installed on first use in an environment of their own. gstat needs Rscript on the path (on Debian,
r-cran-gstat). It runs on Linux and macOS, and the machine should be otherwise idle.
"""

from __future__ import annotations

import argparse
import json
import math
import sys
import tempfile
import time
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from timing import page, peer_environment
from timing.bench import Bench, Case, JobFailed, OutOfTime
from timing.plan import CASES

MINUTES = 35
PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    effort = parser.add_mutually_exclusive_group()
    for name, help in (("quick", "tiny inputs, to try the command"), ("full", "all cases and patient peers: hours")):
        effort.add_argument(f"--{name}", dest="effort", action="store_const", const=name, help=help)
    parser.add_argument("--only", nargs="+", metavar="CASE", help="names or patterns of cases to measure again")
    parser.add_argument("--list", action="store_true", help="print the names of the cases")
    parser.add_argument("--fresh", action="store_true", help="discard the saved results")
    parser.add_argument("--minutes", type=float, help=f"stop after this long; {MINUTES} unless --full")
    parser.add_argument("--seed", type=int, default=7919)
    parser.add_argument("--results", type=Path, help="the JSON file of results; by default beside the peers")
    parser.add_argument("--page", type=Path, help="where the tables go; a quick run prints them")
    parser.set_defaults(effort="default")
    given = parser.parse_args()
    for pattern in given.only or ():
        if not any(fnmatch(case.name, pattern) for case in CASES):
            parser.error(f"no case matches {pattern!r}; see --list")
    if given.minutes is None:
        given.minutes = math.inf if given.effort == "full" else MINUTES
    given.results = given.results or peer_environment.CACHE / f"speed-{given.effort}-{given.seed}.json"
    given.page = given.page or (None if given.effort == "quick" else PAGE)
    return given


def chosen(given: argparse.Namespace, results: dict[str, Any]) -> list[Case]:
    if given.only:
        return [case for case in CASES if any(fnmatch(case.name, pattern) for pattern in given.only)]
    wanted = [case for case in CASES if case.by_default or given.effort == "full"]
    unmeasured = [case for case in wanted if "rows" not in results.get(case.name, {})]
    return sorted(unmeasured, key=lambda case: case.name in results)  # those that failed before come last


def measure(case: Case, bench: Bench) -> dict[str, Any]:
    """`bench` may end the run; a case that overruns its own allowance ends only itself."""
    start, result = time.monotonic(), {}
    allowance = math.inf if bench.effort == "full" else 60 * case.minutes
    try:
        result["rows"] = case.measure(replace(bench, deadline=min(bench.deadline, start + allowance)))
    except OutOfTime:
        if time.monotonic() >= bench.deadline:
            raise
        result["failure"] = f"Not finished in {case.minutes:g} minutes; --full waits for it."
    except JobFailed as failure:
        result["failure"] = str(failure)
    result["seconds"] = time.monotonic() - start
    failures = [part["failure"] for part in (result, *result.get("rows", ())) if "failure" in part]
    missed = ", MISSED" * page.missed(result)
    print(f"{case.name}: {result['seconds']:.0f} s{missed}", *failures, sep="\n", file=sys.stderr)
    return result


def main() -> int:
    given = arguments()
    if given.list:
        print("\n".join(case.name + " (--full)" * (not case.by_default) for case in CASES))
        return 0
    deadline = time.monotonic() + 60 * given.minutes
    peer_environment.install()
    results = json.loads(given.results.read_text())["cases"] if given.results.exists() and not given.fresh else {}
    saved = {"machine": page.machine(), "seed": given.seed, "cases": results}

    def save() -> None:
        unfinished = given.results.with_suffix(".part")
        unfinished.write_text(json.dumps(saved, indent=1))
        unfinished.replace(given.results)
        if given.page:
            page.write(given.page, page.tables(CASES, saved, given.effort))

    save()
    with tempfile.TemporaryDirectory(prefix="spatialregression-speed-") as folder:
        bench = Bench(Path(folder), given.effort, given.seed, deadline)
        try:
            for case in chosen(given, results):
                results[case.name] = measure(case, bench)
                save()
        except OutOfTime:
            print(f"Stopped after {given.minutes:g} minutes; run it again to resume.", file=sys.stderr)
    print(f"The tables are in {given.page}." if given.page else page.tables(CASES, saved, given.effort))
    return int(any(map(page.missed, results.values())))


if __name__ == "__main__":
    sys.exit(main())
