"""Score all pairs of coarsely binned columns from the overlaps of bit sets."""

import numpy as np
from numba import types
from numba.extending import intrinsic

from ..._jit.cache import jit_kernel


@intrinsic  # type: ignore[untyped-decorator]
def _count_ones(_: object, word: object) -> object:
    return types.int64(word), lambda context, builder, signature, words: builder.ctpop(words[0])


@jit_kernel
def score_pairs(
    bits: np.ndarray,
    bin_starts: np.ndarray,
    class_starts: np.ndarray,
    count_terms: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Write to `out[j]`, for j ≥ `first`, a sum of `count_terms` over the table of two columns.

    `class_starts` gives the first word of each class of rows. With several classes the result is
    the sum over the tables of the classes, less that over the table of all rows.
    """
    class_count = len(class_starts) - 1
    for second in range(first, len(out)):
        score = 0.0
        for a in range(bin_starts[first], bin_starts[first + 1]):
            for b in range(bin_starts[second], bin_starts[second + 1]):
                total = 0
                for c in range(class_count):
                    left = bits[a, class_starts[c] : class_starts[c + 1]]
                    right, count = bits[b, class_starts[c] : class_starts[c + 1]], 0
                    for k in range(len(left)):
                        count += _count_ones(left[k] & right[k])
                    score, total = score + count_terms[count], total + count
                if class_count > 1:
                    score -= count_terms[total]
        out[second] = score
