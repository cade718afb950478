"""Recognize identifiers and timestamps that continue from the reference into the current table."""

import re
from collections.abc import Sequence

import numpy as np

from ..io.batches import Field
from ..io.dataframes import DATE
from ..stats.column_names import has_id_name, has_time_index_name
from .sampled_column import SampledColumn

_ISO_DATE = re.compile(r"[0-9]{4}[-/](W|Q)?[0-9]")
_MIN_DISTINCT = 20
_MAX_DATE_GAP = 10 * 365 * 86_400
_EPOCH_UNITS = 1, 1e3, 1e6, 1e9  # per second, since 1970
_MAX_UNEVENNESS = 0.15  # of the deciles of a counter, as a fraction of their range
_DECILES = np.arange(1, 10) / 10


def is_sequential(column: Field, sample: SampledColumn, run_values: np.ndarray) -> bool:
    """Test whether a reference column counts rows or time. `run_values` are in row order."""
    values = sample.sorted_values
    if not len(values) or not np.abs(values[[0, -1]]).max() < 1e20:
        return False
    if column.kind == DATE or has_time_index_name(column.name):
        return True
    distinct_count = sample.distinct_count
    if distinct_count < _MIN_DISTINCT:
        return False
    deciles = sample.get_quantiles(_DECILES).tolist()
    low, high, is_integer = deciles[0], deciles[-1], all(x.is_integer() for x in deciles)
    if is_integer and has_id_name(column.name):
        return True
    is_epoch = any(3e8 < low / unit < 5e9 for unit in _EPOCH_UNITS) and high < 1.3 * low
    deviations = (x - low - (high - low) * k / 8 for k, x in enumerate(deciles))
    is_even = max(map(abs, deviations)) <= _MAX_UNEVENNESS * (high - low)
    if not (is_epoch or is_even):
        return False
    run_values = run_values[np.isfinite(run_values)]
    steps = run_values[1:] - run_values[:-1]
    is_monotonic = bool((steps >= 0).all() or (steps <= 0).all())
    if is_epoch and is_monotonic:
        return True
    if not is_even:
        return False
    if is_integer:
        return is_monotonic or is_epoch or distinct_count == len(values)
    if not (is_monotonic and len(steps)):
        return False
    return bool(np.ptp(np.quantile(steps, [0.1, 0.9])) < 1e-3 * np.abs(steps).max())


def is_numeric_continuation(
    column: Field, reference_range: np.ndarray, size_ratio: float, sample: SampledColumn
) -> bool:
    """Test whether the sample continues a sequential column, at a plausible distance and pace.

    `size_ratio` is the number of current rows per reference row.
    """
    if not len(sample.sorted_values):
        return False
    low, median, high = sample.get_quantiles(np.array([0.1, 0.5, 0.9])).tolist()
    start, end = reference_range.tolist()
    span, gap = end - start, low - end
    if not median > end:
        return False
    if column.kind == DATE:
        return gap <= _MAX_DATE_GAP + span
    if not span:
        return gap <= max(1.0, 0.01 * abs(end))
    # A change of unit multiplies the span that one row covers.
    return high - low <= 5 * span * max(size_ratio, 1) and gap <= 1000 * span


def _replace_digits(label: str) -> str:
    return re.sub("[0-9]+", "0", label)


def is_label_continuation(name: str, reference: Sequence[str], new_labels: Sequence[str]) -> bool:
    """Test whether `new_labels`, which replaced the labels `reference`, continue them."""
    if not reference or not new_labels:
        return False
    lengths, is_numerous = set(map(len, reference)), len(reference) >= _MIN_DISTINCT
    if is_numerous and has_id_name(name) and set(map(len, new_labels)) <= lengths:
        return True  # random identifiers, such as UUIDs, have no order
    last = max(zip(map(len, reference), reference, strict=True))[1]
    return (is_numerous or bool(_ISO_DATE.match(last))) and all(
        _replace_digits(x) == _replace_digits(last) and (len(x), x) > (len(last), last)
        for x in new_labels
    )
