"""Every case, in the order of the run: the most telling for their time come first."""

from __future__ import annotations

from . import capacity, growth, races

CASES = (
    capacity.PLUGIN_LOAD,
    races.layer_copy(),
    *races.gwr(1000),
    races.local_kriging(),
    *races.local_moran(20_000),
    races.gwr_million(clustered=False),
    capacity.ADAPTIVE_GWR,
    races.mgwr(1000),
    races.seven(500),
    races.seven(2000),
    *races.gwr(4000),
    *races.local_moran(200_000),
    capacity.LARGE_RASTER,
    *growth.cases(),
    *races.libraries(),
    capacity.LARGE_COMPARISON,
    *races.gwr(20_000),
    races.mgwr(2000),
    races.mgwr(5000),
    races.gwr_million(clustered=True),
)
