import pytest
import shapely

from qgis_support import Refused


def test_a_package_that_is_too_old_is_named(run, monkeypatch):
    polygons = run("simulateautocorrelation", POLYGONS=20, OUTPUT="polygons.gpkg")["OUTPUT"]
    # Debian 12's Shapely, which has no functions on arrays.
    monkeypatch.setattr(shapely, "__version__", "1.8.5")
    monkeypatch.delattr(shapely, "from_wkb")
    with pytest.raises(Refused, match=r"shapely 1\.8\.5 is older than the 2\.0 needed"):
        run("moran", INPUT=polygons, FIELD="target")
