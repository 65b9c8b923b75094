"""Runs each job in a process of its own, and measures it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Callable

from . import peer_environment
from .data import Data
from .worker import ALARMS

_PEER_JOBS = ("peers", "seven")
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_PINNED_BLAS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024

Row = dict[str, Any]


class JobFailed(Exception):
    pass


class OutOfTime(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    """A job that was `stopped` has its limit as its time, and no answer."""

    wall: float
    cpu: float
    megabytes: float
    stopped: bool = False
    answer: dict[str, Any] = field(default_factory=dict)

    def figures(self) -> Row:
        return {name: value for name, value in asdict(self).items() if name != "answer"}


@dataclass(frozen=True)
class Case:
    """A part of the run that is saved as one. `measure` gives its rows of `table`, each with `met`."""

    name: str
    table: str
    measure: Callable[[Bench], list[Row]]
    by_default: bool = True
    minutes: float = 5  # so that one slow case cannot use up the run


@dataclass(frozen=True)
class Bench:
    """`effort` is quick, default or full. Jobs work in `folder`, and none outlives `deadline`."""

    folder: Path
    effort: str
    seed: int
    deadline: float

    def sized(self, data: Data, least: int = 150) -> Data:
        """The data of a case with this run's seed, and tiny in a quick run."""
        rows = min(data.rows, max(least, data.rows // 500)) if self.effort == "quick" else data.rows
        return replace(data, rows=rows, seed=self.seed)

    def run(
        self, job: str, data: Data, threads: int = 0, limit: float = 0, clock: str = "wall", **options: Any
    ) -> Measurement:
        """`job` is `module.function` within `timing.jobs`. No `threads` means all cores."""
        threads = threads or os.cpu_count() or 1
        timer = {"threads": threads, "limit": limit, "clock": clock}
        request = json.dumps({"job": job, "data": asdict(data), "timer": timer, "options": options})
        if time.monotonic() >= self.deadline:
            raise OutOfTime
        is_peer = job.split(".")[0] in _PEER_JOBS
        result, log = self.folder / "result.json", self.folder / "log.txt"
        with log.open("w") as stream:
            process = subprocess.Popen(
                [peer_environment.INTERPRETER if is_peer else sys.executable, "-m", "timing.worker", request, result],
                cwd=self.folder,
                env=_variables(is_peer, threads),
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                start_new_session=True,
            )
        megabytes = self._wait(process)
        if process.returncode == -ALARMS[clock][1]:
            return Measurement(limit, limit, megabytes, stopped=True)
        if process.returncode:
            raise JobFailed(f"{job} ended with status {process.returncode}:\n{log.read_text()[-1500:].strip()}")
        return Measurement(megabytes=megabytes, **json.loads(result.read_text()))

    def _wait(self, process: subprocess.Popen) -> float:
        """The peak memory of the process, or of a child of it if that is more.

        A process starts from its parent's peak, which is why this one never loads any data.
        """
        try:
            while time.monotonic() < self.deadline:
                ended, status, usage = os.wait4(process.pid, os.WNOHANG)
                if ended:
                    process.returncode = os.waitstatus_to_exitcode(status)
                    return usage.ru_maxrss * _RSS_UNIT / 1e6
                time.sleep(0.05)
            raise OutOfTime
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _variables(is_peer: bool, threads: int) -> dict[str, str]:
    variables = peer_environment.variables() if is_peer else dict(os.environ)
    # These hold OpenBLAS to an older processor's kernels, and one without the other mistunes it.
    for name in _PINNED_BLAS:
        variables.pop(name, None)
    paths = filter(None, [str(Path(__file__).parents[1]), variables.get("PYTHONPATH")])
    return {**variables, **dict.fromkeys(_THREAD_VARIABLES, str(threads)), "PYTHONPATH": os.pathsep.join(paths)}
