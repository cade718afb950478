"""Mutual information between all pairs of columns."""

import copy
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core.factorize import Codes, factorize_labels
from .._core.recognition import is_pandas, is_polars
from .._core.threads import map_parallel
from .._core.units import Base, get_nats_per_unit
from .._estimation.common.autocorrelation import Series
from .._estimation.common.columns import Column, ColumnKinds, read_columns
from .._estimation.common.kinds import screen_measurement_pairs
from .._estimation.common.samples import build_sample, get_common_length
from .._estimation.discrete.contingency import estimate_many_tables
from .._estimation.dispatch import estimate_total_correlation, resolve_column_kinds
from .._kernels.counting.pairs import add_pairs

_MAX_PACKED_LEVELS = 128
"""Columns share a byte while their levels multiply to at most this. One count of two such bytes
serves every pair of their columns, and its table stays in the first-level cache."""

_BATCH_CELLS = 1 << 13  # cells of the tables that are estimated together


class _Pack(NamedTuple):
    """The joint codes of some columns, and the levels of the columns that each code stands for."""

    codes: np.ndarray
    indicators: np.ndarray
    """A row for each joint code, and a column for each level of each column."""
    columns: np.ndarray
    """The index in the input of the column behind each column of `indicators`."""
    levels: np.ndarray


def _pack_columns(members: Sequence[tuple[int, Codes]]) -> _Pack:
    sizes = [codes.size for _, codes in members]
    joint = np.zeros(len(members[0][1].values), np.uint8)
    for _, codes in members:
        joint *= codes.size
        joint += codes.values
    digits = np.indices(sizes).reshape(len(sizes), -1)
    indicators = np.hstack([np.eye(size)[digit] for size, digit in zip(sizes, digits, strict=True)])
    columns = np.repeat([index for index, _ in members], sizes)
    return _Pack(joint, indicators, columns, np.concatenate([np.arange(size) for size in sizes]))


def _build_packs(codes_by_index: dict[int, Codes]) -> list[_Pack]:
    groups: list[list[tuple[int, Codes]]] = []
    size = _MAX_PACKED_LEVELS + 1
    for index, codes in sorted(codes_by_index.items(), key=lambda item: item[1].size):
        size *= max(codes.size, 2)
        if size > _MAX_PACKED_LEVELS:
            groups.append([])
            size = max(codes.size, 2)
        groups[-1].append((index, codes))
    return [_pack_columns(group) for group in groups]


def _fill_block(out: np.ndarray, first: _Pack, others: Sequence[_Pack], method: str | None) -> None:
    """Estimate every pair of a column of `first` and a column of `others`."""
    blocks = []
    for other in others:
        table = np.zeros((len(first.indicators), len(other.indicators)), np.uint32)
        add_pairs(first.codes, other.codes, table)
        blocks.append(first.indicators.T @ table @ other.indicators)
    counts = np.hstack(blocks)
    levels = np.concatenate([other.levels for other in others])
    left, left_ranks = np.unique(first.columns, return_inverse=True)
    right, right_ranks = np.unique(np.concatenate([x.columns for x in others]), return_inverse=True)
    i, j = np.nonzero(counts)
    pair_indices = left_ranks[i] * len(right) + right_ranks[j]
    order = np.argsort(pair_indices, kind="stable")
    starts, i, j = np.append(0, np.bincount(pair_indices).cumsum()), i[order], j[order]
    values = estimate_many_tables(first.levels[i], levels[j], counts[i, j], starts, method)
    out[np.ix_(left, right)] = values.reshape(len(left), len(right))


def _fill_packed(out: np.ndarray, codes_by_index: dict[int, Codes], method: str | None) -> None:
    packs = _build_packs(codes_by_index)
    step = max(_BATCH_CELLS // max(len(pack.levels) for pack in packs) ** 2, 1)

    def fill_task(task: tuple[int, int]) -> None:
        _fill_block(out, packs[task[0]], packs[task[1] : task[1] + step], method)

    map_parallel(fill_task, [(i, j) for i in range(len(packs)) for j in range(i, len(packs), step)])


def _encode_as_bytes(column: Column) -> Codes | None:
    """Return the codes of a column if it has few labels."""
    if column.continuous:
        return None
    data = np.ascontiguousarray(column.data) if isinstance(column.data, np.ndarray) else column.data
    codes = factorize_labels(data, column.name)
    codes = codes.drop_unused() if codes.size**2 > _MAX_PACKED_LEVELS else codes
    if codes.size > _MAX_PACKED_LEVELS:
        return None
    return Codes(codes.values.astype(np.uint8), codes.size)


def _clear_uncountable_pairs(
    out: np.ndarray, columns: Sequence[Column], codes_by_index: dict[int, Codes], method: str | None
) -> None:
    """Set to NaN the pairs that may be autocorrelated, or hold integers that are measurements."""
    has_order, is_sort_key, is_autocorrelated = np.zeros((3, len(codes_by_index)), bool)
    for index, codes in enumerate(codes_by_index.values()):
        series = Series(codes.values, categorical=True)
        if series.has_serial_structure():
            has_order[index], is_sort_key[index] = True, series.key_boundaries is not None
            is_autocorrelated[index] = series.is_autocorrelated()
    mask = np.outer(is_autocorrelated, is_autocorrelated) | np.outer(is_sort_key, has_order)
    sizes, indices = [codes.size for codes in codes_by_index.values()], list(codes_by_index)
    if method is None and (is_sparse := 10 * np.outer(sizes, sizes) > len(columns[0])).any():
        mask |= is_sparse & screen_measurement_pairs([columns[index] for index in indices])
    out[np.ix_(indices, indices)] += np.where(mask | mask.T, np.nan, 0)


def _attach_labels(values: np.ndarray, like: Any) -> Any:
    if is_pandas(like, "DataFrame"):
        return sys.modules["pandas"].DataFrame(values, like.columns, like.columns)
    if is_polars(like, "DataFrame"):
        return sys.modules["polars"].DataFrame(values, like.columns, orient="row")
    if isinstance(like, Mapping):
        rows = (dict(zip(like, row, strict=True)) for row in values.tolist())
        return dict(zip(like, rows, strict=True))
    return values


def mutual_information_matrix(
    x: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ColumnKinds = None,
    weights: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> Any:
    """Estimate the mutual information between each pair of columns.

    Each entry is the value of `mutual_information` on the rows that the pair has in full. The
    diagonal pairs a column with itself.

    Args:
        x: One sample a row: a 2-D array, a pandas or Polars frame, or a dict of columns.
        method: The estimator, as in `mutual_information`.
        k: The number of neighbors, for a pair with a continuous column.
        discrete: True if the columns are categorical, False if continuous, or one value for each.
        weights: A weight for each row. Whole numbers count rows; others are relative.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: The seed of the noise that breaks ties.

    Returns:
        A symmetric array; for a pandas or Polars frame, a frame; and for a dict, a dict of dicts.

    Raises:
        ValueError: The columns differ in length, or an option does not suit a pair of them.
        TypeError: `x` does not hold columns.

    Examples:
        >>> mutual_information_matrix({"a": "xxyy", "b": "xyxy"}, method="plugin")
        {'a': {'a': 1.0, 'b': 0.0}, 'b': {'a': 0.0, 'b': 1.0}}
    """
    unit, columns = get_nats_per_unit(base), read_columns(x, "x", discrete)
    out = np.full((len(columns),) * 2, np.nan)
    is_countable = 2 <= get_common_length(columns) < 1 << 32 and weights is None
    if is_countable and method in (None, "dirichlet", "plugin"):
        all_codes = map_parallel(_encode_as_bytes, columns)
        if codes_by_index := {index: codes for index, codes in enumerate(all_codes) if codes}:
            _fill_packed(out, codes_by_index, method)
            if method != "plugin":
                _clear_uncountable_pairs(out, columns, codes_by_index, method)

    def estimate_pair(pair: tuple[int, int]) -> None:
        first, second = (columns[index] for index in pair)
        try:
            second = copy.copy(second) if first is second else second
            sample = resolve_column_kinds(build_sample([[first], [second]], [], weights), method)
            out[pair] = estimate_total_correlation(sample, method, k, seed).value
        except ValueError as error:
            raise ValueError(f"for {first.name} and {second.name}: {error}") from None

    remaining_pairs = np.argwhere(np.triu(np.isnan(out) & np.isnan(out.T)))
    map_parallel(estimate_pair, [(i, j) for i, j in remaining_pairs.tolist()])
    return _attach_labels(np.fmax(out, out.T) / unit, x)
