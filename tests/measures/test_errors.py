"""Bad input names the argument, the position and the remedy."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import infobits as ib
from tests.catalog import MEASURES

HALF = [0.5, 0.5]


@pytest.mark.parametrize(
    ("call", "error", "expected_message"),
    [
        (lambda: ib.entropy([0, 1, 1, 0, 2]), ValueError, "p sums to 4, not 1"),
        (lambda: ib.entropy([3, 4]), ValueError, "normalize=True"),
        (lambda: ib.entropy([3, 4]), ValueError, "infobits.estimate"),
        (lambda: ib.entropy([0.5, 0.52]), ValueError, "sums to 1.02"),
        (lambda: ib.entropy([HALF, [0.5, 0.4]]), ValueError, "p[1, :] sums to 0.9"),
        (lambda: ib.entropy([HALF, HALF, HALF], axis=0), ValueError, "p[:, 0] sums to 1.5"),
        (lambda: ib.entropy([0, 0], normalize=True), ValueError, "p is all zeros"),
        (lambda: ib.entropy([1e308, 1e308]), ValueError, "normalize=True"),
        (lambda: ib.entropy([]), ValueError, "p is empty"),
        (lambda: ib.entropy({}), ValueError, "p is empty"),
        (lambda: ib.entropy(0.5), ValueError, "binary_entropy"),
        (lambda: ib.entropy(["a", "b"]), TypeError, "infobits.estimate"),
        (lambda: ib.entropy([0.5, None]), TypeError, "p[1] is None"),
        (lambda: ib.entropy([0.5 + 0j, 0.5]), TypeError, "real numbers"),
        (lambda: ib.entropy([HALF, [1]]), ValueError, "equal length"),
        (lambda: ib.entropy(np.ma.array(HALF, mask=[0, 1])), ValueError, "masked"),
        (lambda: ib.entropy({"a": 1, "b": -1}), ValueError, "p['b'] is -1"),
        (lambda: ib.entropy(pd.Series([1, None], dtype="Int64")), ValueError, "p[1] is nan"),
        (lambda: ib.entropy(sparse.csr_array([HALF, [0, 0]])), ValueError, "p[1, :] is all zeros"),
        (lambda: ib.entropy(HALF, axis=1), ValueError, "axis 1 is out of range"),
        (lambda: ib.entropy(HALF, axis=None), TypeError, "axis must be an integer"),
        (lambda: ib.entropy(HALF, base=0.5), ValueError, "base must be"),
        (lambda: ib.entropy(HALF, base="bits"), ValueError, "base must be"),
        (lambda: ib.entropy(HALF, HALF), TypeError, "positional"),
        (lambda: ib.renyi_entropy(HALF, -1), ValueError, "order must be"),
        (lambda: ib.renyi_entropy(HALF, np.nan), ValueError, "order must be"),
        (lambda: ib.kl_divergence(HALF, [1]), ValueError, "same outcomes"),
        (lambda: ib.kl_divergence([HALF] * 2, [HALF] * 3), ValueError, "infobits.pairwise"),
        (lambda: ib.kl_divergence({"a": 1, "b": 1}, HALF), TypeError, "p has labels"),
        (lambda: ib.kl_divergence(HALF, pd.Series(HALF, [1, 0])), TypeError, "q has labels"),
        (
            lambda: ib.kl_divergence(pd.Series(HALF, ["a", "a"]), {"a": 1}),
            ValueError,
            "more than once",
        ),
        (
            lambda: ib.kl_divergence(sparse.csr_array([[1, 0, 0]]), [1, 1, -1]),
            ValueError,
            "q[2] is -1",
        ),
        (lambda: ib.surprisal([0.5, 2]), ValueError, "p[1] is 2"),
        (lambda: ib.binary_entropy(-0.1), ValueError, "p is -0.1"),
        (lambda: ib.contributions(HALF, HALF), ValueError, "measure must be"),
        (lambda: ib.pairwise([HALF], measure="cosine"), ValueError, "measure must be"),
        (lambda: ib.pairwise([HALF], [HALF, [1, 1]]), ValueError, "Q[1, :] sums to 2"),
        (lambda: ib.mutual_information([0, 1, 1]), ValueError, "infobits.estimate"),
        (lambda: ib.mutual_information([[1, 2], [3, 4]]), ValueError, "joint sums to 10"),
        (lambda: ib.mutual_information([[1, 2], [-3, 4]]), ValueError, "joint[1, 0] is -3"),
        (lambda: ib.mutual_information([[0, 0]], normalize=True), ValueError, "all zeros"),
        (lambda: ib.mutual_information({"a": 1}), TypeError, "tuples"),
        (lambda: ib.mutual_information([HALF], axes=(0, 0)), ValueError, "different axes"),
        (lambda: ib.conditional_mutual_information([HALF]), ValueError, "3 axes"),
        (lambda: ib.channel_capacity([HALF, [1, 1]]), ValueError, "channel[1, :] sums to 2"),
        (lambda: ib.channel_capacity(HALF), ValueError, "must be a matrix"),
        (lambda: ib.set_num_threads(0), ValueError, "at least 1"),
    ],
)
def test_error_message(call, error, expected_message):
    with pytest.raises(error, match=re.escape(expected_message)):
        call()


@pytest.mark.parametrize("measure", MEASURES, ids=str)
@pytest.mark.parametrize("bad", [-1e-300, np.nan, np.inf, -np.inf])
def test_one_invalid_weight_is_located(measure, bad):
    for shape, index in [((5,), (4,)), ((600_001,), (345_678,)), ((30_001, 3), (30_000, 1))]:
        for side in range(measure.operands):
            operands = np.full((2, *shape), 1 / shape[-1])
            operands[:, *index] = 0
            operands /= operands.sum(axis=-1, keepdims=True)
            operands[side][index] = bad
            with pytest.raises(ValueError, match=re.escape(f"{list(index)} is {bad}")):
                measure(*operands, normalize=False)


def test_a_total_within_the_tolerance_is_normalized_exactly():
    assert ib.entropy([0.33, 0.33, 0.33]) == pytest.approx(np.log2(3), rel=1e-15)
