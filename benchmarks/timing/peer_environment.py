"""The peers' own Python, which lies beside the environment of `./run` and shares nothing with it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

CACHE = Path(sys.prefix).parent
PYTHON = "3.12"  # the oldest that pygwmodel has a wheel for
PACKAGES = ("mgwr", "pygwmodel", "PyKrige", "esda", "numba", "pygeoda", "libpysal", "spreg", "scikit-learn")
_PREFIX = CACHE / f"peers-{zlib.crc32(' '.join([PYTHON, *PACKAGES]).encode())}"
INTERPRETER = _PREFIX / "bin" / "python"
_PRODUCT_VARIABLES = ("PYTHONPATH", "CONDA_PREFIX", "GDAL_DATA", "GDAL_DRIVER_PATH", "PROJ_DATA")


def variables() -> dict[str, str]:
    """The environment variables, less those that point into the product's environment."""
    return {name: value for name, value in os.environ.items() if name not in _PRODUCT_VARIABLES}


def install() -> None:
    ready = _PREFIX / ".ready"
    if ready.exists():
        return
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if not installer:
        sys.exit("Install micromamba, mamba or conda: the peers need a Python of their own.")
    print(f"Installing the peers in {_PREFIX} (once) ...", file=sys.stderr)
    shutil.rmtree(_PREFIX, ignore_errors=True)
    channel = ["--override-channels", "--channel", "conda-forge"]
    _output([installer, "create", "--yes", "--prefix", _PREFIX, *channel, f"python={PYTHON}", "pip"])
    _output([INTERPRETER, "-m", "pip", "install", *PACKAGES])
    ready.touch()


def versions() -> dict[str, str]:
    listed = json.loads(_output([INTERPRETER, "-m", "pip", "list", "--format=json", "--disable-pip-version-check"]))
    found = {package["name"]: package["version"] for package in listed if package["name"] in PACKAGES}
    if shutil.which("Rscript"):
        script = 'cat(tryCatch(format(packageVersion("gstat")), error = function(error) "missing"))'
        found["gstat"] = _output(["Rscript", "-e", script])
    return found


def _output(command: list[str | Path]) -> str:
    done = subprocess.run(command, env=variables(), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\nSetting up the peers failed at: {' '.join(map(str, command))}")
    return done.stdout
