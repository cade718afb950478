"""Evaluate a measure on every pair of dense rows by a matrix product, on BLAS.

A formula leaves NaN for each pair whose rounding error might be too large. Clusters of such pairs
are multiplied again around a reference of their own, and the rest are computed outcome by outcome.
"""

import itertools
from collections.abc import Callable

import numpy as np

from ..._core.reduction import map_elements, map_rows
from ..._core.tiling import BLOCK_SIZE, map_tiles
from ..._jit.map_reduce import MapReduceSpec
from ..._kernels.probability import products
from ..._kernels.probability.normalization import HIGH, LOW
from . import formulas
from .pairs import DenseRows, compute_envelope, evaluate_sides, recompute_nan_pairs
from .rows import Measure

type ProductFormula = Callable[[DenseRows, DenseRows, np.ndarray, float], None]
"""Writes the values of p against q into an array, divided by a unit."""

_MAX_COLUMNS, _MAX_FACTOR_SIZE = 2048, 1 << 22  # these bound rounding errors and memory
_CENTER_SAMPLE_SIZE = 16


def _multiply_factors(
    make_factors: Callable[[slice], tuple[np.ndarray, np.ndarray]], length: int, out: np.ndarray
) -> None:
    with np.errstate(all="ignore"):
        for start in range(0, length, _MAX_COLUMNS):
            left, right = make_factors(slice(start, start + _MAX_COLUMNS))
            if start:
                out += left @ right.T
            else:
                np.matmul(left, right.T, out=out)


def _make_factor(
    spec: MapReduceSpec, side: DenseRows, columns: slice, *parameters: np.ndarray
) -> np.ndarray:
    return map_elements(spec, [side.rows[:, columns]], [side.totals, *parameters])


def _finish_product(
    spec: MapReduceSpec, out: np.ndarray, unit: float, *arrays: np.ndarray, operand_count: int = 0
) -> None:
    """Map `out` in place. Of `arrays`, `operand_count` are operands and the rest row parameters."""

    def finish_tile(tile: np.ndarray, *views: np.ndarray) -> None:
        map_rows(spec, [tile, *views[:operand_count]], views[operand_count:], tile, unit)

    map_tiles(finish_tile, [out, *arrays])


def multiply_cross_entropy(p: DenseRows, q: DenseRows, out: np.ndarray, unit: float) -> None:
    """Write the cross-entropies."""

    def make_factors(columns: slice) -> tuple[np.ndarray, np.ndarray]:
        left = _make_factor(products.PROBABILITY, p, columns)
        return left, _make_factor(products.LOG, q, columns)

    _multiply_factors(make_factors, p.rows.shape[1], out)
    _finish_product(products.FINISH_CROSS_ENTROPY, out, unit)


def multiply_kl(p: DenseRows, q: DenseRows, out: np.ndarray, unit: float) -> None:
    """Write the KL divergences, relative to the envelope of p."""
    reference = compute_envelope(p)
    reference_kl = evaluate_sides(formulas.TWO_PASS_KL, [p, reference])

    def make_factors(columns: slice) -> tuple[np.ndarray, np.ndarray]:
        operands = [q.rows[:, columns], reference.rows[:, columns]]
        right = map_elements(products.LOG_RATIO, operands, [q.totals, reference.totals])
        return _make_factor(products.PROBABILITY, p, columns), right

    _multiply_factors(make_factors, p.rows.shape[1], out)
    _finish_product(products.FINISH_KL, out, unit, reference_kl[:, None])


def multiply_generalized_kl(p: DenseRows, q: DenseRows, out: np.ndarray, unit: float) -> None:
    """Write the generalized KL divergences, from those of the normalized rows and the totals."""
    multiply_kl(p, q, out, 1.0)
    spec, g = products.FINISH_GENERALIZED_KL, q.totals[:, HIGH] + q.totals[:, LOW]
    _finish_product(spec, out, unit, g, p.totals, operand_count=1)


def multiply_hellinger(p: DenseRows, q: DenseRows, out: np.ndarray, unit: float) -> None:
    """Write the squared Hellinger distances, with the square roots centered on a sample of p."""
    sample = p.take_rows(slice(None, None, -(-len(p.rows) // _CENTER_SAMPLE_SIZE)))
    p_norms, q_norms = np.zeros(len(p.rows)), np.zeros(len(q.rows))

    def make_factors(columns: slice) -> tuple[np.ndarray, np.ndarray]:
        center = np.sqrt(_make_factor(products.PROBABILITY, sample, columns)).mean(axis=0)
        factors = [
            map_elements(products.CENTERED_ROOT, [side.rows[:, columns], center], [side.totals])
            for side in ([p] if p is q else [p, q])
        ]
        for norms, factor in ((p_norms, factors[0]), (q_norms, factors[-1])):
            norms += np.vecdot(factor, factor)
        return factors[0], factors[-1]

    _multiply_factors(make_factors, p.rows.shape[1], out)
    spec = products.FINISH_HELLINGER
    _finish_product(spec, out, unit, q_norms, p_norms[:, None], operand_count=1)


def multiply_renyi(order: float, p: DenseRows, q: DenseRows, out: np.ndarray, unit: float) -> None:
    """Write the Rényi divergences of a finite, positive `order` other than 1."""

    def make_factors(columns: slice) -> tuple[np.ndarray, np.ndarray]:
        left = _make_factor(products.POWER, p, columns, np.array([order]))
        return left, _make_factor(products.POWER, q, columns, np.array([1 - order]))

    _multiply_factors(make_factors, p.rows.shape[1], out)
    _finish_product(products.FINISH_RENYI, out, unit, np.array([order - 1]))


_FORMULAS_WITH_REFERENCE = (multiply_kl, multiply_generalized_kl, multiply_hellinger)


def _recompute_clusters(
    formula: ProductFormula, p: DenseRows, q: DenseRows, out: np.ndarray, unit: float
) -> None:
    """Apply `formula` again to each large block of NaNs, whose rows are close to each other."""
    is_nan = np.isnan(out)
    if np.count_nonzero(is_nan) < 4 * max(out.shape):
        return
    nan_counts = is_nan.sum(axis=1, dtype=np.int32)
    while nan_counts.any():
        columns = np.flatnonzero(is_nan[nan_counts.argmax()])
        is_member = 2 * is_nan[:, columns].sum(axis=1, dtype=np.int32) > len(columns)
        rows = np.flatnonzero(is_member & (nan_counts > 0))
        block = np.empty((len(rows), len(columns)))
        if min(block.shape) < 4 or block.size * p.rows.shape[1] < BLOCK_SIZE // 2:
            return
        formula(p.take_rows(rows), q.take_rows(columns), block, unit)
        index = np.ix_(rows, columns)
        out[index] = np.where(np.isnan(block), out[index], block)
        nan_counts[rows] = 0


def compute_by_product(
    measure: Measure, formula: ProductFormula, p: DenseRows, q: DenseRows, unit: float
) -> np.ndarray:
    """Compute the matrix of `measure` by `formula`, and recompute the pairs that cancel."""
    out = np.empty((len(p.rows), len(q.rows)))
    step = _MAX_FACTOR_SIZE // min(p.rows.shape[1], _MAX_COLUMNS)
    for i, j in itertools.product(range(0, len(p.rows), step), range(0, len(q.rows), step)):
        a, block = p.take_rows(slice(i, i + step)), out[i : i + step, j : j + step]
        b = a if p is q and i == j else q.take_rows(slice(j, j + step))
        formula(a, b, block, unit)
        if np.isnan(block.max()):
            if formula in _FORMULAS_WITH_REFERENCE:
                _recompute_clusters(formula, a, b, block, unit)
            recompute_nan_pairs(measure, a, b, unit, block)
    return out
