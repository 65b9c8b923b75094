import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from spatialregression.core.errors import InputError
from spatialregression.core.geometry import Neighbours, distances, geocentric
from spatialregression.core.weights import has_neighbours, lag_at, spatial_weights, weights_to
from support import CASES, FORMULAS, case, reference_data, reference_table


def brute_force(coords, count):
    distance = distances(coords, coords)
    np.fill_diagonal(distance, np.inf)
    links = distance <= np.sort(distance, axis=1)[:, [count - 1]] * (1 + 1e-9)
    return links / links.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize(("kind", "count"), [("knn", 8), ("knn", 20), ("idw", 20)])
def test_neighbours_and_lags_equal_spdep(name, kind, count):
    _, y, coords = reference_data(name)
    expected = reference_table(f"{name}_{kind}{count}" + "_allties" * (name == "baltimore"))
    weights = spatial_weights(coords, kind, count)
    assert [set(row.indices + 1) for row in weights] == [set(map(int, ids.split())) for ids in expected.neighbours]
    np.testing.assert_allclose(weights @ y, expected.y_lag, rtol=1e-9)


@pytest.mark.parametrize("name", ["grid_ties", "duplicate_pairs", "duplicate_stack"])
def test_every_tie_is_kept(name):
    coords = case(name)[2]
    np.testing.assert_allclose(spatial_weights(coords, "knn", 6).toarray(), brute_force(coords, 6))


def test_ties_survive_the_rounding_of_huge_coordinates():
    grid = np.indices((12, 12)).reshape(2, -1).T.astype(float)
    np.testing.assert_allclose(spatial_weights(grid * 0.1 + 9e6, "knn", 6).toarray(), brute_force(grid, 6))


def test_a_coincident_neighbour_weighs_twice_the_nearest_that_is_apart():
    coords = np.array([[0.0, 0], [0, 0], [1, 0], [2, 0]])
    np.testing.assert_allclose(spatial_weights(coords, "idw", 3).toarray()[0], np.array([0, 2, 1, 0.5]) / 3.5)
    np.testing.assert_allclose(spatial_weights(coords, "idw", 1).toarray()[0], [0, 1, 0, 0])


def test_band_leaves_islands_empty_and_links_coincident_points():
    assert np.flatnonzero(~has_neighbours(spatial_weights(case("islands")[2], "band", distance=250))).tolist() == [
        117,
        118,
        119,
    ]
    coords = case("duplicate_pairs")[2]
    within = (distances(coords, coords) <= 150) & ~np.eye(len(coords), dtype=bool)
    np.testing.assert_array_equal(spatial_weights(coords, "band", distance=150).toarray() > 0, within)


def test_the_default_band_leaves_no_island():
    assert has_neighbours(spatial_weights(case("islands")[2], "band")).all()


@pytest.mark.parametrize("kind", ["idw", "band"])
def test_the_antimeridian_changes_nothing(kind):
    tables = [pd.read_csv(CASES / f"{name}.csv") for name in ("lonlat", "antimeridian")]
    first, second = (spatial_weights(geocentric(t.x.to_numpy(), t.y.to_numpy()), kind).toarray() for t in tables)
    np.testing.assert_allclose(first, second, atol=1e-6)


def test_many_blocks_give_each_row_its_own_neighbours():
    coords = np.random.default_rng(0).random((9000, 2))
    weights = spatial_weights(coords, "knn", 100)
    for row in (0, 4500, 8999):
        assert set(weights[row].indices) == set(np.argsort(distances(coords[[row]], coords)[0])[1:101])


def test_adjacency_is_standardised_and_left_unchanged():
    adjacency = csr_matrix([[0, 1, 1, 0], [1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]], dtype=float)
    weights = spatial_weights(np.zeros((4, 2)), "auto", adjacency=adjacency)
    np.testing.assert_allclose(weights.toarray()[[0, 3]], [[0, 0.5, 0.5, 0], [0, 0, 0, 0]])
    assert adjacency.sum() == 4


def test_new_points_take_their_nearest_training_points():
    search = Neighbours(np.array([[0.0, 0], [3, 0], [10, 0]]))
    point = np.array([[1.0, 0]])
    np.testing.assert_allclose(weights_to(search, point, 2, inverse_distance=True).toarray(), [[2 / 3, 1 / 3, 0]])
    np.testing.assert_allclose(lag_at(search, np.array([1.0, 2, 6]), point, 50), [3])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "queen"}, "polygons"),
        ({"kind": "nearest"}, "WEIGHTS"),
        ({"neighbours": 20_000}, "NEIGHBOURS"),
        ({"neighbours": 5000}, "lower NEIGHBOURS"),
        ({"kind": "band", "distance": 5}, "shorter DISTANCE"),
    ],
)
def test_impossible_weights_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        spatial_weights(np.random.default_rng(0).random((20_000, 2)), **options)


def test_a_huge_stack_of_points_is_refused():
    with pytest.raises(InputError, match="share a location"):
        spatial_weights(np.repeat([[0.0, 0], [1, 1]], 10_000, axis=0))
