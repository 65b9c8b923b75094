import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control

from spatialregression.core.errors import InputError
from spatialregression.core.losh import local_heterogeneity, mean_losh
from spatialregression.core.progress import running
from spatialregression.core.weights import spatial_weights
from support import FORMULAS, case, reference_data, reference_table


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize(("kind", "count"), [("knn", 8), ("knn", 20), ("idw", 20)])
def test_losh_equals_spdep(name, kind, count):
    _, y, coords = reference_data(name)
    expected = reference_table(f"{name}_{kind}{count}" + "_allties" * (name == "baltimore"))
    found = local_heterogeneity(y, spatial_weights(coords, kind, count))
    assert_allclose([found.h, found.p], [expected.y_Hi, expected.y_p_Hi], rtol=1e-9)
    q = false_discovery_control(2 * np.minimum(expected.y_p_Hi, 1 - expected.y_p_Hi))
    unconfirmed = (q <= 0.05) & (found.classes == "ns")
    assert_allclose(found.q[~unconfirmed], q[~unconfirmed], rtol=1e-6)
    if (kind, count) == ("knn", 20):
        assert mean_losh(y, coords) == pytest.approx(expected.y_Hi.mean())


@pytest.mark.parametrize("permutations", [0, 99])
@pytest.mark.parametrize(("spread", "expected"), [(4, "high"), (0.1, "low")])
def test_a_planted_patch_is_found(permutations, spread, expected):
    random = np.random.default_rng(0)
    coords = random.random((600, 2))
    patch = np.hypot(*(coords - 0.5).T) < 0.18
    values = random.normal(size=600) * np.where(patch, spread, 1)
    classes = local_heterogeneity(values, spatial_weights(coords, "knn", 20), permutations).classes
    assert np.mean(classes[patch] == expected) > 0.4
    assert np.mean(classes[~patch] == expected) < 0.05


def test_skewed_noise_is_rarely_flagged():
    random = np.random.default_rng(0)
    weights = spatial_weights(random.random((600, 2)), "knn", 20)
    maps = (local_heterogeneity(random.lognormal(size=600), weights) for _ in range(40))
    assert sum((found.classes != "ns").any() for found in maps) <= 4


def test_pooled_p_agrees_with_each_feature_s_own_shuffles():
    _, y, coords = reference_data("meuse")
    weights = spatial_weights(coords, "knn", 20)
    found = local_heterogeneity(y, weights, 999)
    shuffled = np.random.default_rng(0).permuted(np.tile(y, (5000, 1)), axis=1).T
    squares = (shuffled - weights @ shuffled) ** 2
    assert_allclose(found.p, np.mean(weights @ squares / squares.mean(axis=0) >= found.h[:, None], axis=1), atol=0.03)


def test_order_units_and_threads_do_not_matter():
    _, y, coords = case("base")
    first = local_heterogeneity(y, spatial_weights(coords, "idw"), 199)
    with running(threads=1):
        second = local_heterogeneity(y[::-1] * 1e6, spatial_weights(coords[::-1], "idw"), 199)
    assert_allclose(first.p, second.p[::-1])


def test_islands_constants_and_tiny_layers():
    _, y, coords = case("islands")
    found = local_heterogeneity(y, spatial_weights(coords, "band", distance=250))
    assert np.flatnonzero(np.isnan(found.q)).tolist() == [117, 118, 119]
    assert found.classes[117:].tolist() == [None] * 3
    with pytest.raises(InputError, match="same value"):
        local_heterogeneity(np.ones(len(y)), spatial_weights(coords))
    assert 0 < mean_losh(*case("tiny_5")[1:]) < 5
