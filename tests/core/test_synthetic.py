import numpy as np
import pytest
from scipy.spatial.distance import cdist

from spatialregression.core.errors import InputError
from spatialregression.core.geometry import distances, geocentric
from spatialregression.core.moran import global_moran
from spatialregression.core.progress import running
from spatialregression.core.synthetic import (
    autoregressive,
    gaussian_fields,
    simulate_autocorrelation,
    simulate_heterogeneity,
)
from spatialregression.core.weights import spatial_weights
from support import case

WAVE = 2 * np.pi


@pytest.mark.parametrize("process", ["linear", "nonlinear"])
@pytest.mark.parametrize("pattern", ["uniform", "trigonometric", "linear"])
def test_points_satisfy_the_formulas(process, pattern):
    fields = simulate_heterogeneity(2000, process, 0.4, 0.2, pattern, seed=1).fields()
    u, v, x1, x2, x3, x4, x5, *betas, noise_sd, signal, target = fields.values()
    for j, constant in enumerate([-0.95, 0.38, 0.66, -0.43, 0.22]):
        assert betas[j] == pytest.approx(constant + 0.2 * (np.sin(WAVE * u + j) + np.cos(WAVE * v + j)), abs=1e-14)
    terms = [x1, x2, x3, x4, x5]
    assert [(x.min(), x.max()) for x in terms] == [(-1, 1)] * 5
    if process == "nonlinear":
        terms = [x1**2 * np.sin(x2), x4 * np.sin(x2), x5 * np.log(x3**2), x4**2 * np.cos(x2), x1**2 * x4 * x5]
    assert signal == pytest.approx(sum(beta * term for beta, term in zip(betas, terms)), abs=1e-13)
    shape = {"uniform": 0 * u, "trigonometric": np.sin(WAVE * u) + np.cos(WAVE * v), "linear": u + v}[pattern]
    assert noise_sd == pytest.approx(0.2 * (0.5 * shape + 1), abs=1e-14)
    assert np.std((target - signal) / noise_sd) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("rho", [0, 0.75, 0.99])
def test_the_sparse_solve_equals_the_dense_one(rho):
    random = np.random.default_rng(2)
    coords, innovations = random.uniform(-1, 1, (400, 2)), random.uniform(-1, 1, (400, 2))
    distance = cdist(coords, coords) + np.diag(np.full(400, np.inf))
    weights = np.where(distance <= np.sort(distance)[:, 19:20], 1 / distance, 0)
    expected = np.linalg.solve(np.eye(400) - rho * weights / weights.sum(axis=1, keepdims=True), innovations)
    assert autoregressive(innovations, coords, rho) == pytest.approx(expected, abs=1e-11)


def test_covariates_have_a_moran_near_three_tenths():
    points = simulate_heterogeneity(3000)
    weights = spatial_weights(points.coords, "idw", 20)
    assert np.mean([global_moran(x, weights)["i"] for x in points.X.T]) == pytest.approx(0.3, abs=0.05)


@pytest.mark.parametrize("simulate", [simulate_heterogeneity, simulate_autocorrelation])
def test_the_seed_alone_decides_the_data(simulate):
    with running(threads=1):
        first = simulate(seed=5)
    with running(threads=3):
        assert np.array_equal(simulate(seed=5).y, first.y)
    assert not np.array_equal(simulate(seed=6).y, first.y)


@pytest.mark.parametrize("name", ["offset", "duplicate_stack", "tiny_12", "antimeridian"])
def test_own_locations_keep_their_shape(name):
    coords = case(name)[2]
    coords = geocentric(*coords.T) if name == "antimeridian" else coords
    points = simulate_heterogeneity(locations=coords)
    assert np.abs(points.coords).max() == pytest.approx(1)
    true, scaled = distances(coords, coords), cdist(points.coords, points.coords)
    assert scaled / scaled.max() == pytest.approx(true / true.max(), abs=1e-4)
    assert np.isfinite(points.y).all()


def test_a_location_gets_the_same_values_in_any_row_order():
    coords = case("base")[2]
    forwards, backwards = (simulate_heterogeneity(locations=points).y for points in (coords, coords[::-1]))
    assert backwards[::-1] == pytest.approx(forwards, abs=1e-10)


@pytest.mark.parametrize(
    ("settings", "named"),
    [({"rho": 1}, "RHO"), ({"process": "cubic"}, "PROCESS"), ({"locations": np.ones((30, 2))}, "LOCATIONS")],
)
def test_impossible_settings_are_named(settings, named):
    with pytest.raises(InputError, match=named):
        simulate_heterogeneity(**settings)


def test_fields_have_the_spherical_variogram():
    fields = gaussian_fields(600, 20, 15, 0.3, np.random.default_rng(0))
    assert np.mean(fields**2) == pytest.approx(1, abs=0.03)
    for lag in (1, 5, 10, 15, 19):
        share = min(lag / 15, 1)
        gamma = 0.5 * np.mean((fields[:, lag:] - fields[:, :-lag]) ** 2)
        assert gamma == pytest.approx(0.3 + 0.7 * (1.5 * share - 0.5 * share**3), rel=0.05)


def test_polygons_tile_the_square_and_hold_their_cells_means():
    from matplotlib.path import Path

    data = simulate_autocorrelation(polygons=150, size=20, range=6, seed=3)
    centres = np.array([(column + 0.5, 19.5 - row) for row in range(20) for column in range(20)])
    inside = np.array([Path(ring).contains_points(centres) for ring in data.rings])
    assert (inside.sum(axis=0) == 1).all()
    assert not inside.any(axis=1).all()
    cells = data.surfaces.reshape(23, -1).T
    for values, held in zip(np.hstack([data.X, data.coefficients]), inside):
        choices = cells[held].mean(axis=0, keepdims=True) if held.any() else cells
        assert np.abs(choices - values).max(axis=1).min() < 1e-13
    areas = np.array([(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2 for x, y in (ring.T for ring in data.rings)])
    assert areas.sum() == pytest.approx(400)
    assert areas @ data.coords / 400 == pytest.approx([10, 10])
    touching = [[(cdist(a, b) < 1e-9).any() and a is not b for b in data.rings] for a in data.rings]
    assert np.array_equal(data.adjacency.toarray() > 0, touching)


@pytest.mark.parametrize("polygons", [10, 11, 40, 3000])
def test_any_number_of_polygons_fills_the_square(polygons):
    for seed in range(3 if polygons > 100 else 30):
        rings = simulate_autocorrelation(polygons=polygons, size=4, range=2, seed=seed).rings
        areas = [(x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2 for x, y in (ring.T for ring in rings)]
        assert sum(areas) == pytest.approx(16, abs=1e-9)


def test_the_polygons_target_satisfies_the_formula():
    f = simulate_autocorrelation().fields()
    products = f["x1"] * f["x2"] * f["beta11"] + f["x3"] * f["x4"] * f["beta12"] + f["x5"] * f["x6"] * f["beta13"]
    assert f["target"] == pytest.approx(sum(f[f"x{j}"] * f[f"beta{j}"] for j in range(1, 11)) + products, abs=1e-13)


def test_moran_falls_with_the_nugget_within_the_published_spread():
    def mean_moran(nugget):
        draws = [simulate_autocorrelation(nugget, seed=seed) for seed in range(5)]
        weights = [spatial_weights(data.coords, "queen", adjacency=data.adjacency) for data in draws]
        return np.mean([global_moran(x, w)["i"] for data, w in zip(draws, weights) for x in data.X.T])

    # Table 5 of Santibanez et al., who do not name their weights.
    low, middle, high = map(mean_moran, (0.01, 0.3, 0.5))
    assert low > middle > high
    assert low == pytest.approx(0.675, abs=0.065)
    assert middle == pytest.approx(0.640, abs=0.081)
    assert high == pytest.approx(0.550, abs=0.084)
