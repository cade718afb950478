import numpy as np
import pytest
from scipy import stats

from infobits._tables.drift.two_sample_tests import (
    Pairs,
    Sample,
    convert_to_p_values,
    find_holm_threshold,
    scan_histograms,
)


@pytest.mark.parametrize(
    "table", [[[0, 900], [14, 886]], [[30, 970], [60, 940]], [[500, 99_500], [6, 94]]]
)
def test_subset_test_is_close_to_the_exact_one(table):
    reference, current = np.array(table, float)[:, None]
    scores = scan_histograms(
        (reference, current) * 2, np.zeros(1, np.intp), np.zeros((1, 1, 2)), np.ones(1)
    )
    p_value = convert_to_p_values(scores[0, 0], np.array(1e12)) / 2
    assert 0.7 < p_value / stats.fisher_exact(table, "less").pvalue < 2


@pytest.mark.parametrize(
    ("sizes", "bin_count"), [((2000, 2000), 20), ((60, 60), 50), ((5000, 40), 20)]
)
def test_z_scores_have_normal_tails_under_the_null(sizes, bin_count):
    rng = np.random.default_rng(1)
    probabilities = rng.dirichlet(np.ones(bin_count))
    reference, current = (rng.multinomial(size, [*probabilities, 0], 20_000) for size in sizes)
    samples = (Sample(counts * 1.0, None, np.ones(20_000)) for counts in (reference, current))
    pairs = Pairs(*samples, np.arange(20_000), reference)
    rates = (pairs.z_scores > stats.norm.isf(0.005)).mean(axis=1)
    assert (rates < 0.009).all() and (rates[:2] > 0.001).all()


def test_holm_threshold():
    p_values = np.array([0.01, 0.5, 0.015, 0.03])
    assert (p_values <= find_holm_threshold(p_values, 0.05)).tolist() == [True, False, True, False]
    assert find_holm_threshold(np.array([0.02, 0.021, 0.022]), 0.05) < 0.02
