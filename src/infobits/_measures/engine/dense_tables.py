"""Joint measures of arrays, in nats. The variables are the last axes, and the others are batches.

Each is a weighted mean over rows: H(Y|X) of their entropies, and I(X; Y) of their divergences from
the marginal. No term is negative, so nothing cancels near independence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._core.reduction import map_elements
from ..._core.tiling import Arrays
from ..._kernels.probability import terms
from ..._kernels.probability.normalization import HIGH, make_normalized_spec
from . import formulas
from .rows import (
    WEIGHTS_OR_EMPTY,
    Measure,
    as_double_double,
    compute_row_totals,
    evaluate_rows,
    round_totals,
)

type Weighted = tuple[np.ndarray, np.ndarray]
"""Values, and the mass of the cells that each was computed from."""

_LOG_QUOTIENT = make_normalized_spec(terms.compute_log_quotient, 2)

_MAX_ROWS = 1 << 17  # rows whose results are held at one time


def _sum_last_axis(values: np.ndarray) -> np.ndarray:
    """Sum pairwise or, for a short axis, by einsum, whose overhead for each row is far lower."""
    return np.einsum("...i->...", values) if values.shape[-1] < 16 else values.sum(axis=-1)


def compute_weighted_mean(values: np.ndarray, masses: np.ndarray) -> Weighted:
    """Average along the last axis, ignoring the values of empty parts."""
    with np.errstate(all="ignore"):
        mass = _sum_last_axis(masses)
        mean = _sum_last_axis(np.where(masses > 0, masses / mass[..., None] * values, 0.0))
    if np.isinf(mass).any():
        raise OverflowError
    return mean, mass


def _average_over_axis(
    axis: int, function: Callable[[np.ndarray], Weighted], table: np.ndarray
) -> Weighted:
    """Average the results of `function` along `axis` of the table, in bounded memory."""
    if table.shape[axis] == 1 or table.size <= _MAX_ROWS * min(table.shape[axis + 1 :]):
        return compute_weighted_mean(*function(table))
    halves = [_average_over_axis(axis, function, half) for half in np.array_split(table, 2, axis)]
    return compute_weighted_mean(*(np.stack(parts, axis=-1) for parts in zip(*halves, strict=True)))


def _compute_totals(table: np.ndarray) -> np.ndarray:
    return compute_row_totals(table, WEIGHTS_OR_EMPTY)


def _compute_marginal(table: np.ndarray) -> np.ndarray:
    """Sum the table over its last axis, in double-double precision."""
    return as_double_double(_compute_totals(table))


def _evaluate_rows(measure: Measure, rows: np.ndarray, others: Arrays = ()) -> Weighted:
    arrays = [rows, *others]
    totals = [_compute_totals(array) for array in arrays]
    values = evaluate_rows(measure, arrays, [WEIGHTS_OR_EMPTY] * len(arrays), totals)
    return values, round_totals(totals[0])


def _compute_conditional_entropy(table: np.ndarray) -> Weighted:
    return _average_over_axis(-2, partial(_evaluate_rows, formulas.ENTROPY), table.mT)


def _compute_marginal_entropy(table: np.ndarray) -> Weighted:
    """Compute H(X), in bounded memory: that of its half, plus that within each half."""
    if table.shape[-2] <= _MAX_ROWS:
        return _evaluate_rows(formulas.ENTROPY, _compute_marginal(table))
    halves = map(_compute_marginal_entropy, np.array_split(table, 2, -2))
    values, masses = (np.stack(parts, axis=-1) for parts in zip(*halves, strict=True))
    between, mass = _evaluate_rows(formulas.ENTROPY, masses)
    return between + compute_weighted_mean(values, masses)[0], mass


def _compute_information(table: np.ndarray) -> Weighted:
    if table.shape[-2] < table.shape[-1]:  # hold the shorter marginal
        table = table.mT
    marginal = _compute_marginal(table.mT)[..., None, :]
    compute_row_kl = partial(_evaluate_rows, formulas.TWO_PASS_KL, others=[marginal])
    return _average_over_axis(-2, compute_row_kl, table)


def _transpose_to_memory_order(table: np.ndarray, variables: int) -> np.ndarray:
    first = table.ndim - variables
    order = sorted(range(first, table.ndim), key=lambda axis: -abs(table.strides[axis]))
    return table.transpose(*range(first), *order)


def _compute_joint_entropy(table: np.ndarray, variables: int) -> Weighted:
    table = _transpose_to_memory_order(table, variables)
    first = table.ndim - variables
    if variables == 1 or table[(0,) * first].flags.c_contiguous:
        return _evaluate_rows(formulas.ENTROPY, table.reshape(*table.shape[:first], -1))
    table = np.moveaxis(table, first + int(np.argmax(table.shape[first:])), -1)
    parts = (x.reshape(*table.shape[:first], -1) for x in _evaluate_rows(formulas.ENTROPY, table))
    conditional_entropy, mass = compute_weighted_mean(*parts)
    marginal_entropy, _ = _compute_joint_entropy(_compute_marginal(table), variables - 1)
    return conditional_entropy + marginal_entropy, mass


def _compute_total_correlation(table: np.ndarray, variables: int) -> Weighted:
    """Compute I(A; B) + TC(A) + TC(B), for two groups of variables of about equal size."""
    if variables == 1:
        mass = _compute_totals(table)[..., HIGH]
        return np.zeros_like(mass), mass
    table = _transpose_to_memory_order(table, variables)
    batch, sizes = table.shape[:-variables], table.shape[-variables:]
    cut = min(range(1, variables), key=lambda k: max(math.prod(sizes[:k]), math.prod(sizes[k:])))
    flat = table.reshape(*batch, math.prod(sizes[:cut]), math.prod(sizes[cut:]))
    value, mass = _compute_information(flat)
    for group, rows in ((sizes[:cut], flat), (sizes[cut:], flat.mT)):
        if len(group) > 1:
            marginal = _compute_marginal(rows).reshape(batch + group)
            value = value + _compute_total_correlation(marginal, len(group))[0]
    return value, mass


@dataclass
class DenseTable:
    """An array whose last `variables` axes are the variables."""

    cells: np.ndarray
    variables: int

    def _map_tables(self, function: Callable[[np.ndarray], Weighted]) -> Weighted:
        """Apply `function` to every table in the batch, a bounded number of tables at a time."""
        batch = self.cells.shape[: -self.variables]
        if 0 in batch:
            return np.empty(batch), np.empty(batch)
        if math.prod(batch) == 1 or self.cells.size <= 16 * _MAX_ROWS:
            return function(self.cells)
        axis = int(np.argmax(batch))
        halves = np.array_split(self.cells, 2, axis)
        first, second = (DenseTable(x, self.variables)._map_tables(function) for x in halves)
        values, masses = zip(first, second, strict=True)
        return np.concatenate(values, axis), np.concatenate(masses, axis)

    def scale_down(self) -> DenseTable:
        """Return the same distributions, with totals that do not overflow."""
        max_weight = self.cells.max(axis=tuple(range(-self.variables, 0)), keepdims=True)
        return DenseTable(self.cells * np.where(max_weight > 1e280, 2.0**-70, 1.0), self.variables)

    def compute_joint_entropy(self) -> Weighted:
        return self._map_tables(lambda table: _compute_joint_entropy(table, self.variables))

    def compute_marginal_entropy(self, axis: int) -> Weighted:
        return self._map_tables(
            lambda table: _compute_marginal_entropy(table.mT if axis else table)
        )

    def compute_conditional_entropy(self) -> Weighted:
        return self._map_tables(_compute_conditional_entropy)

    def compute_information(self) -> Weighted:
        """Compute I between the first two variables, given the third if there is one."""
        if self.variables == 2:
            return self._map_tables(_compute_information)
        return self._map_tables(
            lambda table: _average_over_axis(-3, _compute_information, np.moveaxis(table, -1, -3))
        )

    def compute_total_correlation(self) -> Weighted:
        return self._map_tables(lambda table: _compute_total_correlation(table, self.variables))

    def compute_pointwise_information(self) -> Weighted:
        marginal = _compute_marginal(self.cells.mT)[..., None, :]
        totals = [_compute_totals(self.cells), _compute_totals(marginal)]
        values = map_elements(_LOG_QUOTIENT, [self.cells, marginal], totals)
        return values, round_totals(totals[1])[..., 0]
