"""Hash the rows of a table, and derive from the hashes which rows are sampled."""

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .hash_table import GOLDEN_RATIO


@jit_helper
def _mix_bits(word: np.uint64) -> np.uint64:
    return (word ^ (word >> np.uint64(31))) * GOLDEN_RATIO


@jit_kernel
def hash_column(keys: np.ndarray, codes: np.ndarray | None, hashes: np.ndarray) -> None:
    """Mix `keys`, or `keys[codes]`, into the row `hashes`."""
    for row in range(len(hashes)):
        key = keys[row if codes is None else np.uint32(codes[row])]
        hashes[row] = _mix_bits(hashes[row] + np.uint64(key))


@jit_kernel
def finalize_hashes(hashes: np.ndarray) -> None:
    """Make every bit of each hash depend on all of them."""
    for row in range(len(hashes)):
        hashes[row] = _mix_bits(_mix_bits(_mix_bits(hashes[row])))


@jit_kernel
def assign_priorities(hashes: np.ndarray, recent: np.ndarray, out: np.ndarray) -> None:
    """Turn row `hashes` into priorities in [0, 1) that differ between the copies of a frequent row.

    Successive copies step through the interval by the golden ratio. `recent` is a direct-mapped
    cache of (hash, last priority), with a power of two as its length.
    """
    mask = np.uint64(len(recent) - 1)
    for row in range(len(hashes)):
        word = _mix_bits(hashes[row])
        slot = (word >> np.uint64(24)) & mask
        successor = recent[slot, 1] + GOLDEN_RATIO
        priority = successor if recent[slot, 0] == word else word
        recent[slot, 0], recent[slot, 1] = word, priority
        out[row] = np.int64(priority >> np.uint64(11)) * 2.0**-53


@jit_kernel
def assign_row_priorities(
    hashes: np.ndarray,
    counts: np.ndarray,
    classes: np.ndarray,
    class_rates: np.ndarray,
    bucket_rates: np.ndarray,
    bucket_counts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write each row's hash, as a uniform variable, over its sampling rate; and count its bucket.

    The low bits of a hash index `bucket_rates` and `bucket_counts`, whose lengths are powers of 2.
    """
    for i in range(len(hashes)):
        bucket_counts[hashes[i] & np.uint64(len(bucket_counts) - 1)] += counts[i]
    for i in range(len(hashes)):
        rate = class_rates[classes[i]] * bucket_rates[hashes[i] & np.uint64(len(bucket_rates) - 1)]
        out[i] = np.int64(hashes[i] >> np.uint64(11)) / 2.0**53 / rate
