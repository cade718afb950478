import copy

import numpy as np
import pytest

from infobits._core.moments import Moments

VALUES = np.random.default_rng(0).standard_normal((2, 600)) + np.array([[1e6], [0.0]])
VALUES[1] += VALUES[0] - 1e6


def make_moments(*blocks):
    moments = Moments(["x", "y"])
    for block in blocks:
        moments.add_samples(block)
    return moments


@pytest.mark.parametrize("split", [0, 1, 250, 600])
def test_updates_and_merges_match_numpy_despite_a_large_mean(split):
    first, second = VALUES[:, :split], VALUES[:, split:]
    merged = make_moments(first)
    merged.merge_moments(make_moments(second))
    for moments in (make_moments(first, second), merged):
        assert moments.count == moments.cluster_count == 600
        assert moments.compute_mean("x") == pytest.approx(VALUES[0].mean(), 1e-14)
        expected = VALUES[0].std(ddof=1) / 600**0.5
        assert moments.compute_stderr({"x": 1}) == pytest.approx(expected, 1e-8)
        assert moments.compute_correlation("x", "y") == pytest.approx(np.corrcoef(VALUES)[0, 1])
        np.testing.assert_array_equal(moments.minimum, VALUES.min(1))
        np.testing.assert_array_equal(moments.maximum, VALUES.max(1))


def test_equal_clusters_give_the_stderr_of_their_means():
    moments, clusters = Moments(["x", "y"]), VALUES.reshape(2, 30, 20)
    moments.add_clusters(clusters.sum(2), np.full(30, 20.0))
    expected = clusters[1].mean(1).std(ddof=1) / 30**0.5
    assert moments.compute_stderr({"y": 1}) == pytest.approx(expected, 1e-12)


def test_an_infinite_variable_leaves_the_others_finite():
    moments = make_moments(VALUES)
    snapshot = copy.copy(moments)
    moments.merge_moments(make_moments(np.array([[np.inf], [0.0]])))
    assert moments.compute_mean("x") == np.inf
    assert np.isnan(moments.compute_stderr({"x": 1}))
    expected = np.append(VALUES[1], 0).std(ddof=1) / 601**0.5
    assert moments.compute_stderr({"y": 1}) == pytest.approx(expected, 1e-12)
    assert snapshot.compute_mean("x") == pytest.approx(VALUES[0].mean())
