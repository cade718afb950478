"""Every entry of `pairwise` is as accurate as the measure of that pair."""

import numpy as np
import pytest
from scipy import sparse

import infobits as ib
from infobits._measures.engine import pair_products
from tests.catalog import MEASURES

DIVERGENCES = [measure for measure in MEASURES if measure.operands == 2]


def assert_matches_measure(measure, p, q=None, convert=np.asarray):
    operands = [convert(p), None if q is None else convert(q)]
    actual = ib.pairwise(*operands, measure.name, order=measure.order, normalize=True)
    np.testing.assert_allclose(actual, measure(p[:, None], p if q is None else q), 1e-12, 1e-28)
    if q is None and ("distance" in measure.name or measure.name.startswith("j")):
        assert convert is not np.asarray or (actual == actual.T).all()


@pytest.mark.parametrize("measure", DIVERGENCES, ids=str)
def test_clusters_at_any_distance(measure):
    rng = np.random.default_rng(0)
    spreads = np.repeat([3, 0.3, 0.03, 1e-3, 1e-7, 0], 26)[:, None]
    p = np.repeat(rng.lognormal(0, 2, (6, 300)), 26, axis=0) * rng.lognormal(0, spreads, (156, 300))
    assert_matches_measure(measure, rng.permutation(p))
    assert_matches_measure(measure, p[40:], p[:70])


@pytest.mark.parametrize("measure", DIVERGENCES, ids=str)
def test_long_sums_of_equal_terms(measure):
    """Rounding errors that do not average out, for pairs on both sides of each threshold."""
    heads = np.linspace(0.05, 0.6, 24)
    assert_matches_measure(measure, np.repeat(np.c_[heads, 1 - heads], [1500, 2600], axis=1))


@pytest.mark.parametrize("measure", DIVERGENCES, ids=str)
def test_blocks_of_the_product(measure, monkeypatch):
    monkeypatch.setattr(pair_products, "_MAX_FACTOR_SIZE", 30 * 64)
    monkeypatch.setattr(pair_products, "_MAX_COLUMNS", 64)
    assert_matches_measure(measure, np.random.default_rng(0).random((61, 100)))


@pytest.mark.parametrize("measure", DIVERGENCES, ids=str)
@pytest.mark.parametrize("density", [0.002, 0.03])
def test_sparse_rows(measure, density):
    rng = np.random.default_rng(0)
    p = rng.random((24, 3000)) * (rng.random((24, 3000)) < density)
    p[:, 0], p[1], p[2] = 1e-3, p[0] * (1 + 1e-6 * rng.random(3000)), p[0] + p[2] * 0.01
    p[1, 0] = 1e-3
    assert_matches_measure(measure, p, convert=sparse.csr_array)
    assert_matches_measure(measure, p, p[:20] * 3, sparse.csr_array)


@pytest.mark.parametrize("measure", DIVERGENCES, ids=str)
def test_hard_rows(measure):
    rng = np.random.default_rng(3)
    p = rng.random((41, 2100)) ** 4
    p[1], p[2] = p[0] * (1 + 1e-9 * p[1]), p[0] * (1 + 0.1 * p[2])
    p[7] *= 1e-300
    p[3, :900], p[:, -1], p[4, 7], p[5, 7], p[6] = 0, 0, 1e-320, 0, np.eye(2100)[9]
    options = {"measure": measure.name, "order": measure.order, "normalize": True}
    expected = np.array([measure(row, p) for row in p])
    for actual in (ib.pairwise(p, **options), ib.pairwise(sparse.csr_array(p), **options)):
        np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-28)
    np.testing.assert_allclose(
        ib.pairwise(p[:20].T, p[15:].T, axis=0, **options), expected[:20, 15:], 1e-12, 1e-28
    )
    if "divergence" in measure.name:
        assert not ib.pairwise(p, **options).diagonal().any()


@pytest.mark.parametrize("spread", [0.01, 0.05, 0.3, 3])
@pytest.mark.parametrize(("rows", "length"), [(500, 7), (40, 3001)])
def test_js_is_accurate_at_any_distance(spread, rows, length):
    rng = np.random.default_rng(4)
    centers = rng.lognormal(0, 2, (2, length))
    p = centers[np.arange(rows) % 2]
    p *= rng.lognormal(0, spread, p.shape)
    actual = ib.pairwise(p, measure="js_divergence", normalize=True)
    np.testing.assert_allclose(actual, ib.js_divergence(p[:, None], p, normalize=True), 5e-13)
    assert (actual == actual.T).all()


def test_generalized_kl_of_empty_proportional_and_overflowing_rows():
    f = np.random.default_rng(5).random((40, 300))
    f[0], f[1], f[2], f[3] = 0, f[4] * (1 + 1e-9), f[4] * 1.01, f[3] * 1e307
    for p in (f, f * 0):
        expected = ib.generalized_kl_divergence(p[:, None], f)
        np.testing.assert_allclose(ib.pairwise(p, f, "generalized_kl_divergence"), expected, 1e-12)
