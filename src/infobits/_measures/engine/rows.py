"""Evaluate a measure on dense rows: compute and validate their totals, then reduce the terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._core.reduction import map_rows, reduce_rows, reduce_short_row
from ..._core.tiling import BLOCK_SIZE, Arrays, get_batch_shape, map_tiles
from ..._core.validation import as_kernel_input
from ..._jit.map_reduce import MapReduceSpec
from ..._jit.memory import DOUBLE_DOUBLE
from ..._kernels.probability.normalization import HIGH, LOW, SCALE, SCALED_TOTALS, TOTALS
from ..._kernels.probability.single_pass import MAX_TOTAL, MIN_TOTAL, SinglePassSpec

_MIN_SINGLE_PASS_SIZE, _MAX_SHORT_ROW_LENGTH = 1 << 14, 1 << 15
_MAX_RECOMPUTED_FRACTION = 0.25  # above it, a second pass over all rows is faster than gathering
_SAMPLE_ROWS, _BREAK_EVEN_FRACTION = 64, 0.05  # with more to recompute, one pass gains nothing

type OptionalTotals = Sequence[np.ndarray | None]
"""The totals of each operand's rows, or None where they are yet to be computed."""


class Bounds(NamedTuple):
    """The range of totals that a row may have."""

    min_total: float
    max_total: float

    def contains_totals(self, totals: np.ndarray) -> np.ndarray:
        """Return whether each total is in range."""
        return (totals >= self.min_total) & (totals <= self.max_total)

    def contains_all(self, totals: np.ndarray) -> bool:
        """Return whether every total is in range."""
        if totals.size == 1:
            return bool(self.min_total <= totals.item() <= self.max_total)
        return bool(np.count_nonzero(self.contains_totals(totals)) == totals.size)

    def get_moderate(self) -> Bounds:
        """Return the part of the range in which no raw term overflows or underflows."""
        return Bounds(max(self.min_total, MIN_TOTAL), min(self.max_total, MAX_TOTAL))


PROBABILITIES = Bounds(0.99 - 1e-7, 1.01 + 1e-7)  # the margin lets three times 0.33 pass
WEIGHTS = Bounds(math.ulp(0.0), float(np.finfo(np.float64).max))
WEIGHTS_OR_EMPTY = Bounds(0.0, WEIGHTS.max_total)


class InvalidRowError(Exception):
    """A weight or a total is out of bounds. The caller that has the user's input locates it."""


def compute_tile_totals(tile: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Compute and validate the totals of a tile's rows."""
    totals = reduce_rows(TOTALS, (tile,))
    if bounds.contains_all(totals[..., HIGH]):
        return totals
    overflowed = totals[..., HIGH] == np.inf
    if overflowed.any():
        totals[overflowed] = reduce_rows(SCALED_TOTALS, (tile,))[overflowed]
    if not bounds.contains_all(totals[..., HIGH]):
        raise InvalidRowError
    return totals


def compute_row_totals(array: np.ndarray, bounds: Bounds) -> np.ndarray:
    """Compute and validate the totals along the last axis, as the fields HIGH, LOW and SCALE."""

    def fill_tile(tile: np.ndarray, out: np.ndarray) -> None:
        out[...] = compute_tile_totals(tile, bounds)

    fields = np.empty((3, *array.shape[:-1]))  # each field is contiguous, for vectors across rows
    totals = fields.transpose(*range(1, fields.ndim), 0)
    map_tiles(fill_tile, [array, totals])
    return totals


def round_totals(totals: np.ndarray) -> np.ndarray:
    """Round totals to float64. Raise `OverflowError` if one is too large."""
    if np.count_nonzero(totals[..., SCALE] != 1):
        raise OverflowError
    return totals[..., HIGH] + totals[..., LOW]


def as_double_double(totals: np.ndarray) -> np.ndarray:
    """Convert totals to weights without rounding them."""
    high = round_totals(totals)
    weights = np.empty(totals.shape[:-1], DOUBLE_DOUBLE)
    weights.real, weights.imag = high, totals[..., LOW] - (high - totals[..., HIGH])
    return weights


@dataclass(slots=True)
class RowTile:
    """Matching tiles of one or two operands, with the totals of their rows."""

    operands: Arrays
    totals: Arrays
    reduce: Callable[..., np.ndarray] = reduce_rows

    def reduce_terms(self, spec: MapReduceSpec, *parameters: float | np.ndarray) -> np.ndarray:
        """Return the results of `spec` for each row, along the last axis."""
        row_parameters = self.append_parameters(parameters) if parameters else self.totals
        return self.reduce(spec, self.operands, *row_parameters)

    def append_parameters(self, parameters: Sequence[float | np.ndarray]) -> list[np.ndarray]:
        """Return the totals, and then one array with a field for each parameter."""
        fields = np.empty((len(parameters), *self.operands[0].shape[:-1]))
        for index, parameter in enumerate(parameters):
            fields[index] = parameter
        return [*self.totals, fields.transpose(1, 2, 0) if fields.ndim > 1 else fields]

    def swap_operands(self) -> RowTile:
        """Return the tile with p and q exchanged."""
        return RowTile(self.operands[::-1], self.totals[::-1], self.reduce)


class Measure(NamedTuple):
    """How to compute a measure in nats.

    Attributes:
        exact: The two-pass formula, whose result has shape (outer, rows, 1).
        single_pass: A faster formula, for the rows on which it is accurate.
        normalized: Whether the weights are divided by their totals.
        upper_bound: The maximum for rows of a given length, which rounding could exceed.
        additive: A spec whose results for the parts of a row add up to the measure.
    """

    exact: Callable[[RowTile], np.ndarray]
    single_pass: SinglePassSpec | None = None
    normalized: bool = True
    upper_bound: Callable[[int], float] | None = None
    additive: MapReduceSpec | None = None

    def clip_values(self, values: np.ndarray, length: int) -> np.ndarray:
        """Limit the values of rows of `length` outcomes to the upper bound."""
        return np.minimum(values, self.upper_bound(length)) if self.upper_bound else values


def _evaluate_single_pass(
    spec: SinglePassSpec, tiles: Arrays, bounds: Sequence[Bounds]
) -> np.ndarray:
    """Return each row's value, or NaN if it is invalid or may exceed half the documented error."""
    sums = reduce_rows(spec.sums, tiles)
    is_narrow = all(tile.dtype.kind == "f" and tile.dtype.itemsize < 8 for tile in tiles)
    parameters = [1e-6 if is_narrow else 5e-13, min(1.2e-16 * (tiles[0].shape[2] + 8), 1e-14)]
    for operand_bounds in bounds:
        parameters += operand_bounds.get_moderate()
    fields = sums.transpose(2, 0, 1).reshape(-1, 1, 1, math.prod(sums.shape[:2]))
    values = np.empty(fields.shape[1:])
    map_rows(spec.correction, list(fields), [np.array(parameters, ndmin=3)], values)
    return values.reshape(*sums.shape[:2], 1)


def _evaluate_two_pass(
    measure: Measure, tiles: Arrays, bounds: Sequence[Bounds], totals: OptionalTotals
) -> np.ndarray:
    all_totals = [
        compute_tile_totals(tile, tile_bounds) if tile_totals is None else tile_totals
        for tile, tile_bounds, tile_totals in zip(tiles, bounds, totals, strict=True)
        if measure.normalized
    ]
    return measure.exact(RowTile(tiles, all_totals))


def _evaluate_tile(
    measure: Measure, tiles: Arrays, bounds: Sequence[Bounds], totals: OptionalTotals
) -> np.ndarray:
    spec = measure.single_pass
    if spec is None or tiles[0].size < _MIN_SINGLE_PASS_SIZE:
        return _evaluate_two_pass(measure, tiles, bounds, totals)
    values = _evaluate_single_pass(spec, tiles, bounds)
    needs_recompute = np.isnan(values[..., 0])
    recompute_count = np.count_nonzero(needs_recompute)
    if recompute_count > _MAX_RECOMPUTED_FRACTION * values.size:
        return _evaluate_two_pass(measure, tiles, bounds, totals)
    if recompute_count:
        indices = np.nonzero(needs_recompute)
        tiles = [tile[indices][None] for tile in tiles]
        values[indices] = _evaluate_two_pass(measure, tiles, bounds, [None] * len(tiles))[0]
    return values


def _is_single_pass_wasted(spec: SinglePassSpec, arrays: Arrays, bounds: Sequence[Bounds]) -> bool:
    """Return whether the bounds, or a sample of a large batch, predict much recomputing."""
    if not (spec.any_total or all(x is PROBABILITIES for x in bounds)):
        return True
    *batch, length = shape = arrays[0].shape
    row_count = math.prod(batch)
    if arrays[0].size < BLOCK_SIZE or length > min(row_count, 1024) or arrays[-1].shape != shape:
        return False
    index = np.unravel_index(np.arange(0, row_count, row_count // _SAMPLE_ROWS | 1), batch)
    values = _evaluate_single_pass(spec, [x[index][None] for x in arrays], bounds)
    return bool(np.isnan(values).mean() > _BREAK_EVEN_FRACTION)


def evaluate_rows(
    measure: Measure, arrays: Arrays, bounds: Sequence[Bounds], totals: Arrays = (), unit: float = 1
) -> np.ndarray:
    """Evaluate the measure on each row of `arrays`, which broadcast. `totals` may be supplied."""
    batch = get_batch_shape(arrays)
    # A broadcast row's total is computed once, not for every partner.
    shared_totals: list[np.ndarray | None] = [*totals] or [
        compute_row_totals(x, x_bounds) if measure.normalized and x.shape[:-1] != batch else None
        for x, x_bounds in zip(arrays, bounds, strict=True)
    ]
    if measure.single_pass and _is_single_pass_wasted(measure.single_pass, arrays, bounds):
        measure = measure._replace(single_pass=None)

    def fill_tile(*views: np.ndarray) -> None:
        total_views = iter(views[len(arrays) : -1])
        tile_totals = [None if x is None else next(total_views) for x in shared_totals]
        values = _evaluate_tile(measure, views[: len(arrays)], bounds, tile_totals)
        np.divide(measure.clip_values(values, views[0].shape[2]), unit, out=views[-1])

    out = np.empty((*batch, 1))
    map_tiles(fill_tile, [*arrays, *(x for x in shared_totals if x is not None), out])
    return out[..., 0]


def evaluate_short_row(measure: Measure, rows: Arrays, bounds: Sequence[Bounds]) -> float | None:
    """Evaluate one short, valid row with minimal overhead. Return None for any other input."""
    shape = rows[0].shape
    is_short_row = len(shape) == 1 and 0 < shape[0] <= _MAX_SHORT_ROW_LENGTH
    if not (is_short_row and rows[-1].shape == shape and measure.normalized):
        return None
    tiles, totals = [], []
    for index, row in enumerate(rows):
        min_total, max_total = bounds[index]
        tiles.append(tile := as_kernel_input(row))
        totals.append(total := reduce_short_row(TOTALS, (tile,)))
        if not min_total <= total.item(HIGH) <= max_total:
            return None
    value: float = measure.exact(RowTile(tiles, totals, reduce_short_row)).item()
    return min(value, measure.upper_bound(shape[0])) if measure.upper_bound else value
