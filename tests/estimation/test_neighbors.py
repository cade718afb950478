"""The neighbor searches and the estimators on them, against all pairwise distances."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import digamma
from sklearn.feature_selection import mutual_info_regression

import infobits as ib
from infobits import estimate as est
from infobits._core.factorize import Codes
from infobits._estimation.common.samples import read_sample
from infobits._estimation.continuous.ksg import ScaledSample
from infobits._estimation.continuous.neighbor_index import NeighborIndex, sort_column


def compute_distances(columns, labels=None):
    distances = np.abs(columns[:, :, None] - columns[:, None, :]).max(0)
    return distances if labels is None else np.where(labels[:, None] == labels, distances, np.inf)


@pytest.mark.parametrize("n", [2, 15, 16, 17, 33, 500])
@pytest.mark.parametrize(("width", "k"), [(1, 3), (2, 3), (5, 3), (19, 20)])
@pytest.mark.parametrize("levels", [1, 40])
def test_searches_match_brute_force(n, width, k, levels):
    rng = np.random.default_rng(n)
    columns = rng.standard_cauchy((width, n)).round(2)
    labels = rng.geometric(0.2, n) % levels
    index = NeighborIndex(
        list(map(sort_column, columns)), Codes(labels, levels) if levels > 1 else None, n
    )
    distances = compute_distances(columns, labels)
    ranks = np.minimum(k, np.isfinite(distances).sum(1) - 1)
    assert (index.find_neighbor_distances([k])[0] == np.sort(distances)[np.arange(n), ranks]).all()
    radii = rng.integers(1, 300, n) / 100
    assert (index.count_neighbors(radii) == (distances < radii[:, None]).sum(1)).all()


@pytest.mark.parametrize("scale", [1e-300, 0.1, 1e300])
def test_counts_in_one_column_exclude_a_point_at_exactly_the_radius(scale):
    rng = np.random.default_rng(0)
    columns = scale * rng.integers(-400, 400, (1, 801))  # many values lie on the edge of a bucket
    index, distances = (
        NeighborIndex([sort_column(columns[0])], None, 801),
        compute_distances(columns),
    )
    for radii in [*distances[:20], np.full(801, np.inf)]:
        expected = np.maximum((distances < radii[:, None]).sum(1), 1)
        assert (index.count_neighbors(radii) == expected).all()


@pytest.mark.parametrize("window", [0, 7])
def test_searches_outside_clusters_match_brute_force(window):
    rng = np.random.default_rng(0)
    columns, labels, groups = rng.normal(size=(2, 300)), *rng.integers([[3], [20]], size=(2, 300))
    keys = np.arange(300) if window else groups
    distances = compute_distances(columns, labels)
    distances[np.abs(keys[:, None] - keys) <= window] = np.inf
    index = NeighborIndex(
        list(map(sort_column, columns)), Codes(labels, 3), 300, Codes(groups, 20), window
    )
    radii = index.find_neighbor_distances([4, 12])
    assert (radii == np.sort(distances)[:, [3, 11]].T).all()
    counts = index.count_neighbors(2 * radii[0]) - 1
    assert (counts == (distances < 2 * radii[0, :, None]).sum(1)).all()


def test_a_tree_built_on_threads_matches_scipy():
    from scipy.spatial import KDTree

    columns = np.random.default_rng(0).normal(size=(2, 40_001))
    actual = NeighborIndex(list(map(sort_column, columns)), None, 40_001).find_neighbor_distances(
        [3]
    )[0]
    assert (actual == KDTree(columns.T).query(columns.T, [4], p=np.inf)[0][:, 0]).all()


@pytest.fixture
def xyz():
    x, y, z = np.random.default_rng(1).normal(size=(3, 300))
    columns = np.array([x + z, 100 * (x + y), z])
    return columns, columns / columns.std(1, keepdims=True)


def test_conditional_ksg_matches_frenzel_and_pompe(xyz):
    (x, y, z), scaled = xyz
    radii = np.sort(compute_distances(scaled))[:, 3, None]
    xz, yz, z_counts = (
        (compute_distances(scaled[a]) < radii).sum(1) for a in ([0, 2], [1, 2], [2])
    )
    expected = digamma(3) + np.mean(digamma(z_counts) - digamma(xz) - digamma(yz))
    actual = est.mutual_information(x, y, z, method="ksg", base="e")
    assert actual.value == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("conditional", [False, True])
def test_ksg2_matches_its_definition(xyz, conditional):
    (x, y, z), scaled = xyz
    scaled = scaled[: 2 + conditional]
    nearest = np.argsort(compute_distances(scaled))[:, 1:4]
    distances = [compute_distances(column[None]) for column in scaled]
    near = [d <= np.take_along_axis(d, nearest, 1).max(1, keepdims=True) for d in distances]
    if conditional:
        xz, yz, z_counts = ((near[i] & near[2]).sum(1) - 1 for i in range(3))
        terms = digamma(z_counts) - digamma(xz) + 1 / xz - digamma(yz) + 1 / yz - 2 / 3
    else:
        terms = digamma(300) - 1 / 3 - sum(digamma(inside.sum(1) - 1) for inside in near)
    actual = est.mutual_information(x, y, z if conditional else None, method="ksg2", base="e")
    assert actual.value == pytest.approx(digamma(3) + terms.mean(), rel=1e-12)


def test_ksg2_skips_the_theiler_window(xyz):
    sample = read_sample({"x": xyz[0][0], "y": xyz[0][1]}, None, groups=np.arange(300) // 30)
    scaled = ScaledSample.from_sample(replace(sample, window=5), "ksg2", 0)
    is_excluded = np.abs(np.arange(300) - np.c_[:300]) <= 5
    distances = [np.where(is_excluded, np.inf, compute_distances(c[None])) for c in xyz[1][:2]]
    nearest = np.argsort(np.maximum(*distances))[:, :3]
    near = [d <= np.take_along_axis(d, nearest, 1).max(1, keepdims=True) for d in distances]
    expected = digamma(3) - 1 / 3 + digamma(301 - is_excluded.sum(1))
    expected -= sum(digamma(inside.sum(1)) for inside in near)
    assert scaled.compute_terms([3], boxes=True)[0][0] == pytest.approx(expected)


def test_ksg_matches_scikit_learn(xyz):
    x, y, _ = xyz[0]
    expected = mutual_info_regression(x[:, None], y, random_state=0)[0]
    assert est.mutual_information(x, y, method="ksg", base="e").value == pytest.approx(expected)


def test_neighbor_entropy_and_kl_match_their_definitions(xyz):
    p, q = xyz[0][0], xyz[0][2] + 1
    p_distances = np.sort(compute_distances(p[None]))[:, 4]
    q_distances = np.sort(np.abs(p[:, None] - q[:200]))[:, 3]
    entropy = digamma(300) - digamma(4) + np.log(2 * p_distances).mean()
    assert est.entropy(p, method="kozachenko-leonenko", base="e").value == pytest.approx(entropy)
    kl = np.log(q_distances / p_distances).mean() + digamma(201) - digamma(300)
    assert est.kl_divergence(p, q[:200], base="e").value == pytest.approx(kl)


def test_result_is_independent_of_thread_count():
    x, y, z = np.random.default_rng(2).normal(size=(3, 20_000))
    results = []
    for threads in (1, 3):
        ib.set_num_threads(threads)
        try:
            results.append(est.mutual_information(x.round(1), x + y, z))
        finally:
            ib.set_num_threads(None)
    assert results[0] == results[1]
