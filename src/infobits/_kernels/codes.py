"""Assign integer codes to hashes, and count codes."""

import numpy as np

from .._jit.cache import jit_kernel


@jit_kernel
def assign_hash_codes(
    low: np.ndarray, high: np.ndarray, slots: np.ndarray, entries: np.ndarray, codes: np.ndarray
) -> int:
    """Give each hash a code from 1 on. Return the last code, or 0 if `entries` is full.

    Args:
        low: The low 64 bits of each hash.
        high: Its high 64 bits.
        slots: An open-addressing table of codes: zeros, of a power of two more than `entries`.
        entries: Receives the two halves of each code's hash, and its first row.
        codes: Receives each row's code.
    """
    mask, count = np.uint64(len(slots) - 1), 0
    for row in range(len(low)):
        slot = low[row] & mask
        code = slots[slot]
        while code and (entries[code, 0] != low[row] or entries[code, 1] != high[row]):
            slot = (slot + np.uint64(1)) & mask
            code = slots[slot]
        if not code:
            count += 1
            if count == len(entries):
                return 0
            slots[slot] = count
            code = slots[slot]
            entries[code, 0], entries[code, 1], entries[code, 2] = low[row], high[row], row
        codes[row] = code
    return count


@jit_kernel
def count_codes(codes: np.ndarray, counts: np.ndarray, size: int, spacing: int) -> None:
    """Count unsigned codes in four tables, offset by `spacing`, so that a run does not stall.

    A table has at least 256 entries. Wider codes that are out of range are counted at `size`.
    """
    step, limit = np.uint64(spacing), np.uint64(size)
    end = np.uint64(len(codes)) & ~np.uint64(3)
    for i in range(np.uint64(0), end, np.uint64(4)):
        for table in range(np.uint64(4)):
            code = np.uint64(codes[i + table])
            counts[(code if codes.itemsize == 1 or code < limit else limit) + table * step] += 1
    for i in range(end, np.uint64(len(codes))):
        counts[codes[i] if codes[i] < limit else limit] += 1
