"""Entropy and total correlation of categorical tables whose rows seldom repeat."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from infobits import estimate as est

ROW_COUNT = 1500
FLIP_ENTROPY = stats.entropy([0.1, 0.9], base=2)


def draw_markov_chain(rng, width=20):
    """Return shuffled columns, their joint entropy and the sum of their entropies, in bits."""
    flips = rng.random((ROW_COUNT, width)) < [0.5] + [0.1] * (width - 1)
    return rng.permutation(flips.cumsum(1) % 2, 1), 1 + (width - 1) * FLIP_ENTROPY, width


def draw_independent_words(rng):
    words = pd.DataFrame(rng.choice(["a", "b", "c", None], (ROW_COUNT, 15)))
    return words, 30, 30


def draw_parities(rng):
    a, b = rng.integers(2, size=(2, ROW_COUNT, 8))
    return rng.permutation(np.c_[a, b, a ^ b], 1), 16, 24


def draw_common_cause(rng, width=25):
    counts = np.arange(width + 1)
    masses = stats.binom.pmf(counts, width, [[0.2], [0.8]]).mean(0)
    entropy = -masses @ np.log2(masses / special.comb(width, counts))
    return rng.random((ROW_COUNT, width)) < rng.choice([0.2, 0.8], (ROW_COUNT, 1)), entropy, width


def draw_codewords(rng):
    codewords = rng.integers(2, size=(800, 30))
    marginal = stats.bernoulli.entropy(codewords.mean(0)).sum() / np.log(2)
    return codewords[rng.integers(800, size=ROW_COUNT)], np.log2(800), marginal


@pytest.mark.parametrize(
    "draw_table",
    [draw_markov_chain, draw_independent_words, draw_parities, draw_common_cause, draw_codewords],
)
def test_values_are_accurate_and_bounds_hold(rng, draw_table):
    table, joint, marginal = draw_table(rng)
    for result, expected, bound in [
        (est.entropy(table), joint, "upper"),
        (est.total_correlation(table), marginal - joint, "lower"),
    ]:
        assert (result.method, result.bound) == ("autoregressive", bound)
        assert result.value == pytest.approx(expected, abs=0.25)
        assert result.interval[0] - result.stderr <= expected <= result.interval[1] + result.stderr


def test_structure_beyond_the_model_is_inside_the_interval(rng):
    bits = rng.integers(2, size=(ROW_COUNT, 15))
    table = np.c_[bits, bits.sum(1) % 2]
    assert est.entropy(table).interval[0] < 15 < est.entropy(table).interval[1]
    assert est.total_correlation(table).interval[1] > 1


def test_weights_and_conditions(rng):
    table, joint, _ = draw_markov_chain(rng)
    rows, counts = np.unique(table, axis=0, return_counts=True)
    assert est.entropy(rows, weights=counts).value == pytest.approx(joint, abs=0.3)
    weighted = est.entropy(table, weights=rng.uniform(1, 2, ROW_COUNT))
    assert weighted.value == pytest.approx(joint, abs=0.3)
    conditional = est.conditional_entropy(table[:, 1:], table[:, 0])
    assert (conditional.value, conditional.bound) == (pytest.approx(joint - 1, abs=0.3), "upper")


def test_mixed_table(rng):
    table, joint, marginal = draw_markov_chain(rng)
    columns = {"bits": table, "number": 10 * table[:, 0] + rng.normal(size=ROW_COUNT)}
    expected = joint + stats.norm.entropy() / np.log(2)
    assert est.entropy(columns).value == pytest.approx(expected, abs=0.3)
    assert est.total_correlation(columns).value == pytest.approx(marginal - joint + 1, abs=0.3)


def test_cross_entropy(rng):
    p, q = rng.random((2, ROW_COUNT, 20)) < np.array([0.5, 0.6])[:, None, None]
    assert est.cross_entropy(p, q).value == pytest.approx(-10 * np.log2(0.24), abs=0.2)


def test_method_is_available_by_name_and_dense_tables_do_not_use_it(rng):
    table, joint, _ = draw_markov_chain(rng, 3)
    assert est.entropy(table).method == "chao-wang-jost"
    assert est.entropy(table, method="autoregressive").value == pytest.approx(joint, abs=0.1)
    with pytest.raises(ValueError, match="applies to total_correlation"):
        est.mutual_information(table[:, :2], table[:, 2], method="autoregressive")
