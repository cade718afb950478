import pickle

import cloudpickle
import dask.array as da
import numpy as np
import pytest

import infobits as ib
from tests.catalog import MEASURES
from tests.oracle import assert_close

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("measure", MEASURES, ids=str)
@pytest.mark.parametrize("chunks", [(4, -1), (4, 7)])
def test_lazy_result_matches_numpy(measure, chunks):
    p, q = RNG.random((2, 9, 20))
    p[0], p[1, :7] = q[0] * (1 + 1e-9 * p[0]), 0
    lazy = da.from_array(p, chunks)
    for result, expected in [
        (measure(lazy, da.from_array(q, (2, chunks[1] - 2 * (chunks[1] > 0)))), measure(p, q)),
        (measure(lazy.T, q[0], axis=0), measure(p, q[0])),
        (measure(lazy[0], q[0]), measure(p[0], q[0])),
    ]:
        assert isinstance(result, da.Array)
        assert_close(pickle.loads(cloudpickle.dumps(result)).compute(), expected)


@pytest.mark.parametrize("chunks", [-1, 2])
def test_invalid_weights_raise_when_computed(chunks):
    for weights, expected_message in [
        ([0.5, 0.7, -0.2, 0], r"is -0\.2"),
        ([1, 2, 3, 4], "normalize=True"),
    ]:
        result = ib.entropy(da.from_array(np.array(weights), chunks))
        with pytest.raises(ValueError, match=expected_message):
            result.compute()
    with pytest.raises(ValueError, match=r"p has .* and q has"):
        ib.kl_divergence(da.ones(4, chunks=chunks), [1.0])


@pytest.mark.parametrize("chunks", [(7, -1), (5, 4)])
def test_measures_of_logits_are_lazy(chunks):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 20, 11)).astype(np.float32)
    soft, classes = rng.dirichlet(np.ones(11), 20), rng.integers(11, size=20)
    for name, others in [
        ("entropy", []),
        ("kl_divergence", [b]),
        ("js_divergence", [b[0]]),
        ("cross_entropy", [classes]),
        ("cross_entropy", [soft]),
        ("binary_cross_entropy", [soft]),
    ]:
        measure = getattr(ib.logits, name)
        actual = measure(da.from_array(a, chunks), *others, temperature=2, base="e")
        assert isinstance(actual, da.Array)
        expected = measure(a, *others, temperature=2, base="e")
        np.testing.assert_allclose(actual.compute(), expected, rtol=1e-5)


def test_lazy_logits_take_an_axis_and_reject_invalid_rows_when_computed():
    a = np.random.default_rng(0).normal(size=(6, 9))
    classes = da.from_array(np.arange(9) % 6, 4)
    actual = ib.logits.cross_entropy(da.from_array(a, 3), classes, axis=0).compute()
    np.testing.assert_allclose(actual, ib.logits.cross_entropy(a, np.arange(9) % 6, axis=0), 1e-12)
    a[4, 2] = np.nan
    lazy = ib.logits.entropy(da.from_array(a, 3))
    with pytest.raises(ValueError, match=r"is nan.*within one chunk"):
        lazy.compute()
