"""The simulated inputs. The peers import this too, so it needs NumPy alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

SIDE = 100_000.0  # of the square map, in metres
CRS = "EPSG:32633"
# What local kriging is timed with, in gstat's terms.
NUGGET, PARTIAL_SILL, RANGE, KRIGING_NEIGHBOURS = 0.25, 1.0, 10_000.0, 32
SPOT_CHECKS = 40  # the first rows, at which a large GWR is compared with exact local regressions
_TOWNS = 12
_COMPARED_VALUES = 2000


@dataclass(frozen=True)
class Data:
    """Points whose intercept and first three coefficients vary in waves across the map.

    `clustered` puts nine tenths of them in twelve towns. `pattern` is the height of the intercept's waves.
    """

    rows: int
    covariates: int = 4
    clustered: bool = False
    pattern: float = 1.0
    seed: int = 0

    @property
    def names(self) -> list[str]:
        return [f"x{number}" for number in range(1, self.covariates + 1)]

    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """X, y and coords."""
        # The legacy generator is frozen, so the peers' NumPy draws the same numbers as ours.
        random = np.random.RandomState(self.seed)
        centres, spreads = random.uniform(0.1, 0.9, (_TOWNS, 2)), np.geomspace(0.003, 0.03, _TOWNS)
        place = random.random_sample((self.rows, 2))
        if self.clustered:
            urban = np.flatnonzero(random.random_sample(self.rows) < 0.9)
            town = random.randint(_TOWNS, size=len(urban))
            place[urban] = centres[town] + spreads[town, None] * random.standard_normal((len(urban), 2))
        X = random.standard_normal((self.rows, self.covariates))
        y = self.pattern * wave(place, 0) + X.sum(axis=1) + random.normal(0, 0.5, self.rows)
        for term, column in enumerate(X.T[:3], 1):
            y += 0.5 * wave(place, term) * column
        return X, y, SIDE * place

    def folds(self) -> np.ndarray:
        """Five folds, which are random because the rows' order is."""
        return np.arange(self.rows) % 5


def wave(place: np.ndarray, term: int) -> np.ndarray:
    """A smooth surface on the unit square, of another length and phase for each term."""
    turns = 2 * np.pi * (1 + term % 3) / 2
    return np.sin(turns * place[:, 0] + term) + np.cos(turns * place[:, 1] + term)


def kriging_points(data: Data) -> np.ndarray:
    """Twice as many places to predict at as there are samples."""
    return SIDE * np.random.RandomState(data.seed + 1).random_sample((2 * data.rows, 2))


def cell_centres(side: int, rows: slice) -> np.ndarray:
    """The centres in some rows of a raster over the map, north first, on the unit square."""
    steps = (np.arange(side) + 0.5) / side
    return np.stack(np.meshgrid(steps, 1 - steps[rows]), axis=-1).reshape(-1, 2)


def voronoi_cells(data: Data) -> list:
    import shapely

    return list(shapely.voronoi_polygons(shapely.multipoints(data.arrays()[2])).geoms)


def excerpt(values: np.ndarray) -> list[float]:
    """Evenly spaced values of a long answer: enough to compare two programs by."""
    values = np.ravel(values)
    return values[:: max(1, len(values) // _COMPARED_VALUES)].tolist()
