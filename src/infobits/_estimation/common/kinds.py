"""Decide from the data whether integers, dates and durations are labels or measurements.

The choice matters only where the contingency table is sparse. There, a column is a measurement
if its order predicts another variable, or if its values are nearly unique and unevenly spread.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from ..._core.factorize import Codes
from .columns import MAX_LABEL_LEVELS, Column, compute_mid_ranks
from .samples import Variable

_ROWS_PER_CELL = 10
_MIN_ROWS, _MAX_ROWS = 1 << 11, 1 << 15
_MAX_PARTNERS = 32
_BASIS_SIZE = 4
_FALSE_POSITIVE_RATE = 1e-3


def _compute_trend_p_values(levels: Codes, features: Sequence[np.ndarray]) -> np.ndarray:
    """Test each feature for a smooth trend across the sorted `levels`.

    The errors are robust to a separate effect of each level, which labels would have.
    """
    counts = levels.count_occurrences()
    ranks, weights = compute_mid_ranks(counts) + 0.5, np.sqrt(counts)[:, None]
    basis = np.linalg.qr(weights * np.cos(np.pi * np.outer(ranks, range(_BASIS_SIZE + 1))))[0]
    sums = np.array([levels.count_occurrences(row) for row in features]).T / weights
    coefficients = basis.T @ sums
    leverages = (basis**2).sum(1, keepdims=True)
    residuals = (sums - basis @ coefficients) / np.maximum(1 - leverages, 1e-3)
    errors = np.sqrt((basis**2).T @ residuals**2) + 1e-9
    statistics = np.abs(coefficients / errors)[1:].max(0)
    return 2 * _BASIS_SIZE * special.stdtr(len(counts) - _BASIS_SIZE, -statistics)


def _has_exact_matches(levels: Codes, partner: Codes) -> bool:
    """Test whether rows share a `partner` label with their own level far more than with the next.

    A noisy copy of a label is ordered like the original, but is no measurement.
    """
    keys = levels.values.astype(np.int64) * partner.size + partner.values
    cells, counts = np.unique(keys, return_counts=True)
    adjacent = np.zeros(len(cells))
    for shifted in (cells - partner.size, cells + partner.size):
        indices = np.minimum(cells.searchsorted(shifted), len(cells) - 1)
        adjacent += counts[indices] * (cells[indices] == shifted) / 2
    cell_levels, level_sizes = Codes(cells // partner.size, levels.size), levels.count_occurrences()
    log_ratios = counts * np.log((counts - 0.5) / (adjacent + 0.5))
    repeated = level_sizes > 1
    means = cell_levels.count_occurrences(log_ratios)[repeated] / level_sizes[repeated]
    return len(means) > 1 and means.mean() > 0.2 + 3 * means.std() / math.sqrt(len(means))


def _is_unevenly_spread(values: np.ndarray) -> bool:
    """Test against the uniform distribution, which consecutive and hashed identifiers follow."""
    values = np.sort(values[~np.isnan(values)])
    deviations = np.linspace(0, 1, len(values)) - (values - values[0]) / np.ptp(values)
    return bool(np.abs(deviations).max() > 0.05 + 2 / math.sqrt(len(values)))


def _encode_partner(partner: Column) -> np.ndarray:
    """Return features, one a row: the rank and its distance from the middle, or indicators."""
    if not (codes := partner.get_ordered_codes()):
        return partner.encode_features()
    ranks = compute_mid_ranks(codes.count_occurrences())[codes.values]
    return np.array([ranks, np.abs(ranks)])


def _is_measurement(column: Column, partners: Sequence[Column], is_condition: bool) -> bool:
    sizes = (_ROWS_PER_CELL if partner.continuous else partner.codes.size for partner in partners)
    is_sparse = column.codes.size * math.prod(sizes) * _ROWS_PER_CELL > len(column)
    if not (is_sparse and (codes := column.get_ordered_codes())):
        return False
    counts = codes.count_occurrences()
    if (level_count := int(np.count_nonzero(counts))) <= MAX_LABEL_LEVELS:
        return False
    singleton_fraction = int(np.count_nonzero(counts == 1)) / len(column)
    rows = slice(None, None, len(column) // min(max(4 * level_count, _MIN_ROWS), _MAX_ROWS) | 1)
    levels = Codes(codes.values[rows], codes.size).drop_unused()
    partners = [partner.take_rows(rows) for partner in partners]
    is_nearly_unique = singleton_fraction > (0.5 if is_condition else 0.8)
    if is_nearly_unique and not is_condition and column.measurement:
        is_nearly_unique = _is_unevenly_spread(column.measurement.data[rows])
    if not is_nearly_unique:
        features = [row for partner in partners for row in _encode_partner(partner)]
        if not features or levels.size <= 2 * _BASIS_SIZE:
            return False
        if _compute_trend_p_values(levels, features).min() >= _FALSE_POSITIVE_RATE / len(features):
            return False
    labels = [partner.codes for partner in partners[:4] if not partner.continuous]
    return not any(_has_exact_matches(levels, codes) for codes in labels)


def screen_measurement_pairs(columns: Sequence[Column]) -> np.ndarray:
    """Return a matrix that is False where column i is certainly no measurement beside column j.

    This is far cheaper than inferring each pair. No column may have over `_MIN_ROWS` / 4 levels.
    """
    row_count, out = len(columns[0]), np.zeros((len(columns),) * 2, bool)
    candidates = {i: x for i, x in enumerate(columns) if x.may_be_measurement()}
    rows = slice(None, None, row_count // _MIN_ROWS | 1)
    features = [_encode_partner(x.take_rows(rows)) for x in columns if candidates]
    for index, column in candidates.items():
        if codes := column.get_ordered_codes():
            levels = Codes(codes.values[rows], codes.size).drop_unused()
            if 2 * levels.size > row_count:  # it may be nearly unique
                out[index] = True
            elif levels.size > 2 * _BASIS_SIZE:
                p_values = _compute_trend_p_values(levels, [*itertools.chain(*features)])
                owners = np.repeat(np.arange(len(columns)), [*map(len, features)])
                out[index, owners[p_values < _FALSE_POSITIVE_RATE]] = True
    return out


def infer_measurements(
    variables: Sequence[Variable], has_condition: bool = False
) -> list[Variable]:
    """Replace the columns that prove to be measurements by continuous ones.

    The variables have equally many rows, and the last is a condition if `has_condition`. A missing
    value in a replaced column becomes NaN.
    """
    results = [list(variable) for variable in variables]
    for index, variable in enumerate(variables):
        others = (column for i, other in enumerate(variables) if i != index for column in other)
        partners = list(itertools.islice(others, _MAX_PARTNERS))
        is_condition = has_condition and index == len(variables) - 1
        for position, column in enumerate(variable):
            if column.may_be_measurement() and _is_measurement(column, partners, is_condition):
                results[index][position] = column.measurement or column
    return results
