"""Look up and count a table's values by their 64-bit keys."""

import math

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel

type HashTable = tuple[np.ndarray, np.ndarray, np.ndarray, int]
"""A hash table of pages of consecutive keys: prefixes, page offsets, values and the page's bits.

A prefix is a key without its low bits, and is found by open addressing. An empty slot has the
offset 0, where a page of defaults stands for every unknown key. Dense keys, such as those of
rounded continuous values, need few slots, which then stay in the cache and rarely collide.
"""

type KeyFormat = tuple[bool, int]
"""Whether 64-bit words are floats, and how many low bits their keys lack."""

SIGN = np.uint64(1 << 63)
MISSING = np.uint64(2**64 - 1)
"""The key of a missing value, under any shift."""

GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)

_INFINITY = np.uint64(0x7FF << 52)
_PAGE_BITS = 9
_BLOCK_SIZE = 1024
_MAX_SPARSE_SLOTS = 1 << 16


@jit_helper
def _find_slot(prefixes: np.ndarray, offsets: np.ndarray, prefix: np.uint64) -> np.uint64:
    """Probe linearly for `prefix`, or for the empty slot where it belongs."""
    mask = np.uint64(len(prefixes) - 1)
    slot = ((prefix ^ (prefix >> np.uint64(32))) * GOLDEN_RATIO >> np.uint64(40)) & mask
    while prefixes[slot] != prefix and offsets[slot]:
        slot = (slot + np.uint64(1)) & mask
    return slot


@jit_kernel
def _insert_keys(keys: np.ndarray, key_values: np.ndarray, table: HashTable) -> None:
    prefixes, offsets, values, page_bits = table
    page_count, low_mask = 0, np.uint64((1 << page_bits) - 1)
    for i in range(len(keys)):
        prefix = keys[i] >> np.uint64(page_bits)
        slot = _find_slot(prefixes, offsets, prefix)
        if not offsets[slot]:
            page_count += 1
            prefixes[slot], offsets[slot] = prefix, page_count << page_bits
        values[offsets[slot] + (keys[i] & low_mask)] = key_values[i]


def build_hash_table(
    keys: np.ndarray, values: np.ndarray, lookup_count: int = _MAX_SPARSE_SLOTS, default: int = -1
) -> HashTable:
    """Build the table that maps each of the sorted, distinct `keys` to its int64 value.

    Any other key has the value `default`.
    """
    page_bits, page_count = 0, len(keys)
    if len(keys) > 2 << _PAGE_BITS:
        prefix_count = int(np.count_nonzero(np.diff(keys >> np.uint64(_PAGE_BITS)))) + 1
        if prefix_count << _PAGE_BITS <= 8 * len(keys):
            page_bits, page_count = _PAGE_BITS, prefix_count
    # A collision costs a mispredicted branch, so the table is as empty as the cache allows, unless
    # clearing it would take longer than the lookups.
    sparse_size = min(max(32 * page_count, 1 << 10), _MAX_SPARSE_SLOTS, lookup_count)
    size = 1 << max(sparse_size, 2 * page_count).bit_length()
    pages = np.full(page_count + 1 << page_bits, default, np.int32)
    table = np.empty(size, np.uint64), np.zeros(size, np.uint32), pages, page_bits
    _insert_keys(keys, values, table)
    return table


@jit_helper
def _make_key(word: np.uint64, is_float: bool) -> np.uint64:
    """Return a label's hash unchanged, or a float64's bits as an ordered integer, with −0 as 0."""
    if not is_float:
        return word
    magnitude = word & ~SIGN
    if magnitude > _INFINITY:
        return MISSING
    return SIGN - magnitude if word & SIGN else SIGN + magnitude


@jit_helper
def _convert_words(words: np.ndarray, key_format: KeyFormat, out: np.ndarray) -> None:
    for i in range(len(words)):
        out[i] = _make_key(words[i], key_format[0]) >> np.uint64(key_format[1])


convert_to_keys = jit_kernel(_convert_words)


@jit_helper
def _lookup_block(
    words: np.ndarray, key_format: KeyFormat, table: HashTable, keys: np.ndarray, out: np.ndarray
) -> None:
    prefixes, offsets, values, page_bits = table
    low_mask = np.uint64((1 << page_bits) - 1)
    _convert_words(words, key_format, keys)  # on its own this loop is vectorized, and has no branch
    for i in range(len(words)):
        slot = _find_slot(prefixes, offsets, keys[i] >> np.uint64(page_bits))
        out[i] = values[offsets[slot] + (keys[i] & low_mask)]


@jit_kernel
def _lookup_keys(
    words: np.ndarray, key_format: KeyFormat, table: HashTable, keys: np.ndarray, out: np.ndarray
) -> int:
    signs = 0
    for start in range(0, len(words), _BLOCK_SIZE):
        results = out[start : start + _BLOCK_SIZE]
        _lookup_block(words[start : start + _BLOCK_SIZE], key_format, table, keys, results)
        for i in range(len(results)):
            signs |= results[i]
    return signs


def lookup_keys(
    words: np.ndarray, table: HashTable, key_format: KeyFormat = (False, 0)
) -> tuple[np.ndarray, bool]:
    """Return the value that `table` holds for each word's key, and whether none is negative."""
    keys, out = np.empty(_BLOCK_SIZE, np.uint64), np.empty(len(words), np.int32)
    return out, _lookup_keys(words, key_format, table, keys, out) >= 0


@jit_kernel
def _count_keys(
    words: np.ndarray,
    key_format: KeyFormat,
    table: HashTable,
    scratch: tuple[np.ndarray, np.ndarray],
    counts: np.ndarray,
    unknown_rows: np.ndarray,
) -> int:
    (keys, indices), unknown_count = scratch, 0
    for start in range(0, len(words), _BLOCK_SIZE):
        block = words[start : start + _BLOCK_SIZE]
        _lookup_block(block, key_format, table, keys, indices)
        for i in range(len(block)):
            if indices[i] >= 0:
                counts[np.uint32(indices[i])] += 1
            else:
                unknown_rows[unknown_count] = start + i
                unknown_count += 1
    return unknown_count


def count_keys(
    words: np.ndarray, table: HashTable, key_format: KeyFormat, counts: np.ndarray
) -> np.ndarray:
    """Add 1 to `counts` at the value of each word's key. Return the rows that `table` lacks."""
    scratch = np.empty(_BLOCK_SIZE, np.uint64), np.empty(_BLOCK_SIZE, np.int32)
    rows = np.empty(len(words), np.intp)
    return rows[: _count_keys(words, key_format, table, scratch, counts, rows)]


@jit_kernel
def find_min_shift(keys: np.ndarray, max_count: int) -> int:
    """Return how many low bits sorted `keys` must lose to leave at most `max_count` changes."""
    low, high = 0, 64
    while low < high:
        shift, count = (low + high) // 2 if low else 0, 0
        for i in range(len(keys) - 1):
            count += (keys[np.uint64(i + 1)] ^ keys[i]) >> np.uint64(shift) != 0
        low, high = (shift + 1, high) if count > max_count else (low, shift)
    return low


@jit_kernel
def merge_runs(
    keys: np.ndarray, shift: int, run_stops: np.ndarray, subset: np.ndarray, indices: np.ndarray
) -> int:
    """Shift the sorted `keys`, move the distinct ones to the front, and return their number.

    `run_stops` gets the end of each one's run, and `indices` the new index of each of `subset`.
    """
    count, bits = np.uint64(0), np.uint64(shift)
    previous = keys[0] >> bits
    for i in range(len(keys)):
        key = keys[i] >> bits
        count += np.uint64(key != previous)
        keys[count] = previous = key
        run_stops[count] = i + 1
    member = index = np.uint64(0)
    while member < len(subset):  # without a branch, which would be mispredicted
        is_match = np.uint64(keys[index] == subset[member] >> bits)
        indices[member] = index
        member, index = member + is_match, index + (np.uint64(1) - is_match)
    return np.int64(count) + 1  # type: ignore[return-value]


@jit_kernel
def extend_range(
    values: np.ndarray, low: float, high: float, is_integer: bool
) -> tuple[float, float, bool]:
    """Update the extremes, and whether all values are integers, ignoring NaN."""
    for start in range(0, len(values), _BLOCK_SIZE):
        block, is_outside, is_fractional = values[start : start + _BLOCK_SIZE], False, False
        for i in range(len(block)):  # vectorized; few blocks hold a new extreme
            is_outside |= (block[i] < low) | (block[i] > high)
            is_fractional |= np.floor(block[i]) < block[i]
        is_integer &= not is_fractional
        for i in range(len(block) if is_outside else 0):
            if not math.isnan(block[i]):
                low, high = min(low, block[i]), max(high, block[i])
    return low, high, is_integer
