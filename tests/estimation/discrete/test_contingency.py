"""The estimator, null moments and p-value of a contingency table."""

import mpmath as mp
import numpy as np
import pytest

from infobits._core.factorize import Codes
from infobits._estimation.discrete.cells import count_cells, count_clustered_cells, count_labels
from infobits._estimation.discrete.contingency import Contingency
from infobits._kernels.counting.special import compute_digamma, compute_scaled_exp1


def to_codes(values):
    return Codes(values, int(values.max()) + 1)


def build_table(x, y, z=None):
    return count_cells(to_codes(x), to_codes(y), None if z is None else to_codes(z))


def sample_zipf(rng, label_count, row_count):
    weights = np.arange(1, label_count + 1) ** -1.2
    return rng.choice(label_count, row_count, p=weights / weights.sum())


@pytest.mark.parametrize("x", [1e-6, 0.5, 1, 2.99, 3, 9.5, 10, 77.0, 1e7])
def test_special_functions_match_mpmath(x):
    assert compute_digamma(x) == pytest.approx(float(mp.digamma(x)), rel=1e-11)
    assert compute_scaled_exp1(x) == pytest.approx(float(mp.exp(x) * mp.e1(x)), rel=1e-11)


def test_noise_scores_zero_and_agreement_scores_fully():
    rng = np.random.default_rng(0)
    coin, labels = rng.integers(0, 2, 5000), rng.integers(0, 100, 1000)
    assert build_table(np.r_[np.arange(5000), 7], np.r_[coin, coin[7]]).terms.value == 0
    assert build_table(rng.integers(0, 1250, 5000), coin).terms.value < 0.01
    assert build_table(labels, labels).terms.value == pytest.approx(np.log(100), abs=0.1)
    assert build_table(labels, labels, z=labels).terms.value == 0


def test_singletons_inform_as_one_pooled_label():
    coin = np.random.default_rng(0).integers(0, 2, 2000)
    guest_or_id = np.where(coin, 0, np.arange(1, 2001))
    assert build_table(guest_or_id, coin).terms.value == pytest.approx(np.log(2), abs=0.005)


def test_log_bayes_factor_maximizes_the_marginal_likelihood():
    counts = np.array([[30, 4, 1], [2, 17, 9], [11, 12, 40], [0, 3, 1]])
    priors = counts.sum(0) / counts.sum()

    def compute_log_ratio(beta):
        cells = mp.fprod(mp.rf(beta * priors[j], n) for (_, j), n in np.ndenumerate(counts))
        rows = mp.fprod(mp.rf(beta, n) for n in counts.sum(1))
        return float(mp.log(cells / rows)) - counts.sum(0) @ np.log(priors)

    table = Contingency.from_dense(counts)
    (actual,) = table.compute_log_bayes_factors(np.arange(4)[None], np.arange(3))
    assert actual == pytest.approx(max(map(compute_log_ratio, np.geomspace(1, 10, 99))), abs=1e-3)


def test_null_moments_match_shuffled_tables():
    rng = np.random.default_rng(1)
    x, y = sample_zipf(rng, 40, 300), sample_zipf(rng, 5, 300)
    shuffled = [300 * build_table(rng.permutation(x), y).plugin for _ in range(2000)]
    statistics = build_table(x, y).statistics
    tolerance = 4 * np.std(shuffled) / 2000**0.5
    assert np.mean(shuffled) == pytest.approx(statistics.null_mean, abs=tolerance)
    assert np.var(shuffled) == pytest.approx(statistics.null_variance, rel=0.2)


@pytest.mark.parametrize(
    ("sizes", "row_count"),
    [((2, 2, 1), 30), ((200, 20, 1), 400), ((100, 2, 1), 3000), ((4, 2, 60), 500)],
)
def test_p_value_holds_its_level(sizes, row_count):
    rng = np.random.default_rng(2)
    tables = (build_table(*(sample_zipf(rng, k, row_count) for k in sizes)) for _ in range(1000))
    rate = np.mean([table.p_value < 0.05 for table in tables])
    assert 0.015 < rate < 0.071  # three standard errors above 5%


@pytest.mark.parametrize(("group_count", "label_count"), [(30, 2), (300, 12)])
def test_clustered_p_value_holds_its_level(group_count, label_count):
    rng = np.random.default_rng(3)
    groups, p_values = np.repeat(np.arange(group_count), 10), []
    for _ in range(300):
        x = rng.integers(label_count, size=group_count)[groups]
        y = rng.random(len(groups)) < rng.beta(0.5, 0.5, group_count)[groups]
        table = count_clustered_cells(to_codes(x), to_codes(y * 1), None, None, to_codes(groups))
        p_values.append(table.p_value)
    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.088


def test_duplicated_groups_count_once():
    rng = np.random.default_rng(4)
    x = rng.integers(4, size=2000)
    y, groups = (x + rng.integers(3, size=2000)) % 4, np.repeat(np.arange(2000), 5)
    expected = build_table(x, y).terms
    repeated = [to_codes(values[groups]) for values in (x, y)]
    actual = count_clustered_cells(*repeated, None, None, to_codes(groups)).terms
    assert actual.value == pytest.approx(expected.value, abs=0.002)
    assert actual.stderr == pytest.approx(expected.stderr, rel=0.3)
    counts = count_labels(repeated[0], None, to_codes(groups))
    assert counts.compute_effective_size() == pytest.approx(2000, rel=0.01)
