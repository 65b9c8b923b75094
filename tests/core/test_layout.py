import subprocess
import sys


def test_core_imports_without_qgis():
    script = """
import importlib, pkgutil, sys
sys.modules.update(qgis=None, osgeo=None, PyQt5=None)
import spatialregression.core as core
names = [module.name for module in pkgutil.walk_packages(core.__path__, "spatialregression.core.")]
print(len([importlib.import_module(name) for name in names]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 50
