"""Runs one job and writes its times and answer: `python -m timing.worker REQUEST_JSON RESULT_FILE`.

A job is a function of a `Timer`, a `Data` and its own options. It prepares, gives the work to the timer, and returns
the answer as plain values.
"""

from __future__ import annotations

import json
import resource
import signal
import sys
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Callable

from .data import Data

# The alarm of each clock. Left unhandled, it ends the process even inside compiled code.
ALARMS = {"wall": (signal.ITIMER_REAL, signal.SIGALRM), "cpu": (signal.ITIMER_PROF, signal.SIGPROF)}
_MOST_RUNS, _ENOUGH_SECONDS = 5, 1.5


@dataclass
class Timer:
    threads: int
    limit: float  # seconds by `clock` for one run of the work; 0: none
    clock: str
    wall: float = 0.0
    cpu: float = 0.0

    def __call__(self, work: Callable[[], Any], repeat: bool = True) -> Any:
        """Keep the times of the fastest run. Only short work is repeated."""
        runs: list[tuple[float, float]] = []
        while not runs or (repeat and len(runs) < _MOST_RUNS and sum(wall for wall, _ in runs) < _ENOUGH_SECONDS):
            result = None  # so that two results are never held at once
            signal.setitimer(ALARMS[self.clock][0], self.limit)
            wall, cpu = time.perf_counter(), _cpu_seconds()
            result = work()
            runs.append((time.perf_counter() - wall, _cpu_seconds() - cpu))
            signal.setitimer(ALARMS[self.clock][0], 0)
        self.wall, self.cpu = min(runs)
        return result


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def main() -> None:
    request = json.loads(sys.argv[1])
    module, name = request["job"].split(".")
    job = getattr(import_module(f".jobs.{module}", __package__), name)
    timer = Timer(**request["timer"])
    answer = job(timer, Data(**request["data"]), **request["options"])
    result = {"wall": timer.wall, "cpu": timer.cpu, "answer": answer or {}}
    Path(sys.argv[2]).write_text(json.dumps(result, default=float))


if __name__ == "__main__":
    main()
