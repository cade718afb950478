"""Estimates with many columns, against analytic values."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits

import infobits as ib
from infobits import estimate as est

PAIR_INFORMATION = -np.log(0.36) / 2
NORMAL_ENTROPY = stats.norm.entropy()


def estimate_nats(*variables, **options):
    return est.mutual_information(*variables, base="e", **options)


def draw_pairs(rng, row_count, width, pair_count):
    x, y = rng.normal(size=(2, row_count, width))
    y[:, :pair_count] = 0.8 * x[:, :pair_count] + 0.6 * y[:, :pair_count]
    return x, y


def draw_rotation(rng, width):
    return np.linalg.qr(rng.normal(size=(width, width)))[0]


def assert_lower_bound(result, expected, tolerance):
    assert result.value == pytest.approx(expected, abs=tolerance)
    assert result.interval[0] <= expected + result.stderr
    assert result.bound == "lower"
    assert str(result).startswith("at least")


@pytest.mark.parametrize("is_rotated", [False, True])
def test_correlated_pairs_among_noise(rng, is_rotated):
    x, y = draw_pairs(rng, 4000, 25, 2)
    result = estimate_nats(x @ draw_rotation(rng, 25) if is_rotated else x, y)
    assert_lower_bound(result, 2 * PAIR_INFORMATION, 0.06)
    assert (result.method, result.interval[1]) == ("infonce", np.inf)


def test_more_columns_than_rows(rng):
    assert_lower_bound(estimate_nats(*draw_pairs(rng, 300, 320, 1)), PAIR_INFORMATION, 0.15)


def test_information_above_the_infonce_ceiling(rng):
    result = estimate_nats(*draw_pairs(rng, 3000, 20, 20))
    assert_lower_bound(result, 20 * PAIR_INFORMATION, 0.3)
    assert result.method == "cca"


def test_shared_clusters_are_not_taken_for_gaussian(rng):
    centers = 6 * rng.normal(size=(2, 16, 8))[:, rng.integers(16, size=2000)]
    assert_lower_bound(estimate_nats(*centers + rng.normal(size=(2, 2000, 8))), np.log(16), 0.1)


def test_nonmonotone_dependence_and_interactions(rng):
    x, y = rng.normal(size=(2, 4000, 12))
    assert_lower_bound(estimate_nats(x, x[:, 3] * x[:, 7] > 0), np.log(2), 0.06)
    y[:, 0] = np.cos(2.5 * x[:, 0]) + 0.3 * y[:, 0]
    assert_lower_bound(estimate_nats(x, y), 0.86, 0.08)
    assert_lower_bound(estimate_nats(x, y, method="screened-ksg"), 0.86, 0.08)


def test_common_scale_of_student_vectors(rng):
    x, y = rng.normal(size=(2, 4000, 5)) / np.sqrt(rng.chisquare(2, (4000, 1)) / 2)
    assert_lower_bound(estimate_nats(x, y), 0.448, 0.05)


def test_independent_heavy_tails_have_no_information(rng):
    for _ in range(5):
        x, y = rng.normal(size=(2, 500, 30)) / np.sqrt(rng.chisquare(3, (2, 500, 1)))
        assert estimate_nats(x, y).interval[0] == 0


def test_mixed_kinds_and_wide_labels(rng):
    (x, y), group = draw_pairs(rng, 3000, 6, 1), rng.integers(3, size=3000)
    result = estimate_nats({"x": x, "group": group.astype(str)}, {"y": y[:, 0], "group": group})
    assert_lower_bound(result, PAIR_INFORMATION + np.log(3), 0.06)
    bits = rng.integers(2, size=(3000, 30))
    result = estimate_nats(bits, bits[:, 4] ^ (rng.random(3000) < 0.1))
    assert_lower_bound(result, np.log(2) - stats.entropy([0.1, 0.9]), 0.04)


def test_irrelevant_labels_do_not_dilute_a_narrow_variable(rng):
    x, y = draw_pairs(rng, 3000, 2, 1)
    columns = {"x": x, "labels": rng.integers([4, 10, 2], size=(3000, 3)).astype(str)}
    assert_lower_bound(estimate_nats(columns, y[:, 0]), PAIR_INFORMATION, 0.05)


def test_interval_ends_at_the_entropy_of_the_label():
    result = est.mutual_information(*load_digits(return_X_y=True))
    assert 2.8 < result.interval[0] < result.value < result.interval[1]
    assert result.interval[1] == pytest.approx(np.log2(10), rel=1e-14)


def test_result_is_symmetric_and_independent_of_units_and_threads(rng):
    x, y = rng.normal(size=(2, 600, 4)) * rng.exponential(size=(600, 1))
    expected = estimate_nats(x, y)
    assert estimate_nats(y, x * 2.0**900) == expected
    ib.set_num_threads(1)
    try:
        assert estimate_nats(x, y) == expected
    finally:
        ib.set_num_threads(None)


def test_entropy_of_correlated_normals(rng):
    x = rng.normal(size=(3000, 20)) + rng.normal(size=(3000, 1))
    result, expected = est.entropy(x, base="e"), 20 * NORMAL_ENTROPY + np.log(21) / 2
    assert result.value == pytest.approx(expected, abs=0.2)
    assert (result.method, result.bound, result.interval[0]) == ("mixture", "upper", -np.inf)
    assert str(result).startswith("at most")
    assert_lower_bound(est.total_correlation(x, base="e"), 10 * np.log(2) - np.log(21) / 2, 0.2)


def test_entropy_of_non_gaussian_distributions(rng):
    noise, student = rng.normal(size=(2000, 5)), stats.multivariate_t(np.zeros(5), df=3)
    curved = noise.copy()
    curved[:, 1] = np.cos(2.5 * noise[:, 0]) + 0.3 * noise[:, 1]
    for values, expected in [
        (student.rvs(2000, rng), student.entropy()),
        (noise + 12 * np.eye(5)[rng.integers(3, size=2000)], 5 * NORMAL_ENTROPY + np.log(3)),
        (rng.laplace(size=(2000, 5)) @ draw_rotation(rng, 5), 5 * stats.laplace.entropy()),
        (curved, 5 * NORMAL_ENTROPY + np.log(0.3)),
    ]:
        assert est.entropy(values, base="e").value == pytest.approx(expected, abs=0.15)


def test_divergences(rng):
    p, q = rng.normal(size=(4000, 6)), rng.normal(size=(3000, 6))
    assert_lower_bound(est.kl_divergence(p, q + 1, base="e"), 3, 0.25)
    assert_lower_bound(est.kl_divergence(p, 2 * q, base="e"), 6 * (np.log(2) - 3 / 8), 0.2)
    js = est.js_divergence(p, q + 2 / np.sqrt(6), base="e")
    assert_lower_bound(js, 0.3368, 0.02)
    assert js.interval[1] == np.log(2)
    cross = est.cross_entropy(p, q + 1, base="e")
    assert cross.interval[0] < 3 + 6 * NORMAL_ENTROPY < cross.interval[1]
    assert est.kl_divergence(p, q).interval[0] == 0
