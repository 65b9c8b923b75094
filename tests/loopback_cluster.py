"""A real Dask scheduler and workers, as separate processes on the loopback address."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def closed_address():
    """An address that refuses connections: the port is ours, and nothing listens on it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"tcp://127.0.0.1:{reserved.getsockname()[1]}"


class LoopbackCluster:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def __enter__(self):
        contact = self.folder / "scheduler.json"
        self.scheduler = self._start(
            "scheduler", "--port=0", "--dashboard-address=127.0.0.1:0", f"--scheduler-file={contact}"
        )
        for _ in range(1200):
            try:
                self.address = json.loads(contact.read_text())["address"]
                return self
            except (OSError, ValueError):
                time.sleep(0.05)
        self.__exit__()
        raise RuntimeError("The scheduler did not start.")

    def __exit__(self, *_error):
        for process in self.processes:
            process.kill()
            process.wait()

    def staff(self, count):
        """Start workers until `count` are alive."""
        from distributed import Client

        for _ in range(count - len(self.workers())):
            self._start("worker", self.address, "--nthreads=1", "--no-nanny", "--dashboard-address=127.0.0.1:0")
        with Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)

    def workers(self):
        return [process for process in self.processes[1:] if process.poll() is None]

    def _start(self, role, *arguments):
        # With QGIS's own folders off the path, a task that imported it would fail.
        path = [part for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if "share/qgis" not in part]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *path]),
            "DASK_TEMPORARY_DIRECTORY": str(self.folder),
        }
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host=127.0.0.1", "--no-dashboard"]
        process = subprocess.Popen([*command, *arguments], env=environment, cwd=self.folder, stderr=subprocess.DEVNULL)
        self.processes.append(process)
        return process
