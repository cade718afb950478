"""Assign values to bins, and count the bins within each cell (segment and window) of a table."""

import math

import numpy as np

from ..._jit.cache import jit_inlined_helper, jit_kernel

_MIN_SLOT_BITS, _MAX_SLOT_BITS = 10, 16  # with fewer than 10, infinity and NaN would share a slot
_BLOCK_SIZE = 1024
_SENTINELS = np.full(3, np.nan)


@jit_inlined_helper
def _find_slot(value: float, center: float, slot_bits: int) -> int:
    """Map `value` monotonically to its distance from `center`, as the leading bits of a float32."""
    bits = np.float32(value - center + 0.0).view(np.int32)  # the sum turns −0 into 0
    ordered = np.uint32(bits ^ (np.int32(bits >> 31) | np.int32(-(2**31))))
    return np.uint32(ordered >> np.uint32(32 - slot_bits))  # type: ignore[return-value]


@jit_kernel
def _find_bins(
    values: np.ndarray,
    thresholds: np.ndarray,
    first_bins: np.ndarray,
    slot_bits: int,
    out: np.ndarray,
) -> None:
    """Look up the first bin of each value's slot, and then compare with `thresholds`.

    `thresholds` ends with three NaN sentinels. `first_bins` is scratch space for the lookup table,
    whose last slot is that of NaN.
    """
    count, nan_slot = len(thresholds) - 3, np.uint32(len(first_bins) - 1)
    center = min(max(thresholds[0], 0.0), thresholds[count - 1])
    center = center if math.isfinite(center) else 0.0
    start, is_crowded = 0, False
    for index in range(count):
        stop = int(_find_slot(thresholds[index], center, slot_bits)) + 1
        first_bins[start:stop], start = index, stop
        is_crowded |= index - first_bins[stop - 1] >= 2
    first_bins[start:], first_bins[nan_slot], one = count, count + 1, np.uint64(1)
    for start in range(0, len(values), _BLOCK_SIZE):
        block, codes = values[start : start + _BLOCK_SIZE], out[start : start + _BLOCK_SIZE]
        for row in range(len(block)):  # on its own this loop is vectorized
            slot = _find_slot(block[row], center, slot_bits)
            codes[row] = slot if block[row] == block[row] else nan_slot
        for row in range(len(block)):
            value, code = block[row], np.uint64(first_bins[codes[row]])
            is_past = value >= thresholds[code], value >= thresholds[code + one]
            codes[row] = code + np.uint64(is_past[0]) + np.uint64(is_past[1])
        for row in range(len(block) if is_crowded else 0):  # a slot has over two thresholds
            while block[row] >= thresholds[codes[row]]:
                codes[row] += 1


def find_bins(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Return the number of `thresholds` that each value reaches, or their count + 1 for NaN."""
    if not len(thresholds):
        return np.isnan(values).astype(np.uint16)
    values = np.ascontiguousarray(values).view()
    values.flags.writeable = False  # so that one compiled signature serves all arrays
    codes = np.empty(len(values), np.uint16)
    slot_bits = min(max(len(values).bit_length() + 3, _MIN_SLOT_BITS), _MAX_SLOT_BITS)
    scratch = np.empty(1 << slot_bits, np.uint16)
    _find_bins(values, np.concatenate([thresholds, _SENTINELS]), scratch, slot_bits, codes)
    return codes


@jit_kernel
def add_weights(
    codes: np.ndarray, cells: np.ndarray | None, weights: np.ndarray | None, sums: np.ndarray
) -> None:
    """Add each row's weight to `sums[cell, code]`. None stands for cell 0, and for weight 1."""
    for row in range(len(codes)):
        cell = np.uint32(0) if cells is None else cells[row]
        sums[cell, codes[row]] += 1 if weights is None else weights[row]


@jit_kernel
def update_extremes(
    values: np.ndarray,
    cells: np.ndarray | None,
    repeats: np.ndarray | None,
    inner_range: tuple[float, float],
    extremes: np.ndarray,
) -> None:
    """Update each cell's negated minimum and its maximum, `extremes[cell, :, 0]`.

    `extremes[cell, :, 1]` counts the rows that equal them, if they are outside `inner_range`. Each
    row counts `repeats` times, and a row with 0 repeats is skipped.
    """
    for start in range(0, len(values), _BLOCK_SIZE):
        block, is_relevant = values[start : start + _BLOCK_SIZE], cells is not None
        low, high = max(inner_range[0], -extremes[0, 0, 0]), min(inner_range[1], extremes[0, 1, 0])
        for row in range(len(block)):  # vectorized; few blocks of one cell hold an extreme
            is_relevant |= (block[row] < low) | (block[row] > high)
        for row in range(len(block) if is_relevant else 0):
            cell, value = np.uint32(0) if cells is None else cells[start + row], block[row]
            is_outside = value < inner_range[0], value > inner_range[1]
            is_extreme = (-value > extremes[cell, 0, 0]) | (value > extremes[cell, 1, 0])
            if is_extreme | is_outside[0] | is_outside[1]:
                count = 1.0 if repeats is None else repeats[start + row]
                for side in range(2 if count else 0):
                    signed = value if side else -value
                    if signed > extremes[cell, side, 0]:
                        extremes[cell, side, 0], extremes[cell, side, 1] = signed, 0
                    if is_outside[side] and signed == extremes[cell, side, 0]:
                        extremes[cell, side, 1] += count


@jit_kernel
def interpolate_medians(
    counts: np.ndarray,
    ranges: np.ndarray,
    thresholds: np.ndarray,
    sample: tuple[np.ndarray, np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """Estimate the median of each row of `counts`, whose last bin is that of missing values.

    The counts give the median's bin and its rank within it. The bin's distribution is that of
    `sample`, or else uniform within the row's minimum and maximum, `ranges`. `sample` holds sorted
    values, the total weight before each, and the number of values below each threshold.
    """
    (values, cumulative, bounds), last = sample, len(thresholds)
    for row in range(len(out)):
        total = out[row] = 0.0
        for index in range(last + 1):
            total += counts[row, index]
        for side in range(2):  # the two middle values of an even count
            rank, index = total / 2 * (1 + (2 * side - 1) * 1e-12), 0
            while index < last and rank > counts[row, index]:
                rank, index = rank - counts[row, index], index + 1
            fraction, low, high = rank / counts[row, index], ranges[row, 0], ranges[row, 1]
            start, stop = 0, len(values)
            if index:
                start, low = bounds[index - 1], max(low, thresholds[index - 1])
            if index < last:
                stop, high = bounds[index], min(high, thresholds[index])
            rank = cumulative[start] + fraction * (cumulative[stop] - cumulative[start])
            while start + 1 < stop and cumulative[start + 1] < rank:
                start += 1
            is_sampled = total > 0 and start < stop and low <= values[start] <= high
            out[row] += (values[start] if is_sampled else low + fraction * (high - low)) / 2
