"""Matrices that compare every distribution with every other."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from .._core.tiling import BLOCK_SIZE
from .._core.units import Base, get_nats_per_unit
from .._kernels.probability import products
from .engine import formulas, pair_products, pairs
from .engine.evaluation import as_sparse_rows, validate_order
from .engine.inputs import Operand, Weights, prepare_operands, translate_errors
from .engine.pair_products import ProductFormula, compute_by_product
from .engine.pairs import DenseRows
from .engine.rows import (
    WEIGHTS_OR_EMPTY,
    Bounds,
    Measure,
    compute_row_totals,
)
from .engine.sparse_rows import SparseRows, evaluate_sparse_pairs, map_sparse_entries

_MIN_PRODUCT_ROWS = 4
_MAX_DENSIFIED_SIZE, _MIN_DENSIFIED_DENSITY = 1 << 24, 0.005


class _PairwiseMeasure(NamedTuple):
    measure: Measure
    product: ProductFormula | None = None
    has_unit: bool = True
    is_squared: bool = False


_MEASURES = {
    "kl_divergence": _PairwiseMeasure(formulas.KL, pair_products.multiply_kl),
    "cross_entropy": _PairwiseMeasure(formulas.CROSS_ENTROPY, pair_products.multiply_cross_entropy),
    "generalized_kl_divergence": _PairwiseMeasure(
        formulas.GENERALIZED_KL, pair_products.multiply_generalized_kl
    ),
    "js_divergence": _PairwiseMeasure(formulas.JS),
    "js_distance": _PairwiseMeasure(formulas.JS, is_squared=True),
    "jeffreys_divergence": _PairwiseMeasure(formulas.JEFFREYS),
    "hellinger_distance": _PairwiseMeasure(
        formulas.SQUARED_HELLINGER,
        pair_products.multiply_hellinger,
        has_unit=False,
        is_squared=True,
    ),
    "total_variation_distance": _PairwiseMeasure(formulas.TOTAL_VARIATION, has_unit=False),
}


def _symmetrize_matrix(matrix: np.ndarray, step: int = 128) -> None:
    """Copy the upper triangle to the lower one, whose last digits may differ."""
    for start in range(0, len(matrix), step):
        band, rest = slice(start, start + step), slice(start + step, None)
        matrix[band, band] = np.minimum(matrix[band, band], matrix[band, band].T)
        matrix[rest, band] = matrix[band, rest].T


def _compute_large(entry: _PairwiseMeasure, p: DenseRows, q: DenseRows, unit: float) -> np.ndarray:
    """Compute the matrix by a formula that shares work between pairs, if the measure has one."""
    measure = entry.measure
    compute_kl = functools.partial(compute_by_product, formulas.KL, pair_products.multiply_kl)
    if entry.product:
        out = compute_by_product(measure, entry.product, p, q, unit)
        if measure is formulas.SQUARED_HELLINGER and p is q:
            _symmetrize_matrix(out)
        return out
    if measure is formulas.JS:
        return pairs.compute_js_matrix(p, q, unit)
    if measure is formulas.TOTAL_VARIATION:
        return pairs.compute_total_variation_matrix(p, q)
    if measure is formulas.JEFFREYS:
        forward = compute_kl(p, q, unit)
        return forward + (forward if p is q else compute_kl(q, p, unit)).T
    return pairs.evaluate_all_pairs(measure, p, q, unit)


def _compute_dense(entry: _PairwiseMeasure, operands: Sequence[Operand], unit: float) -> np.ndarray:
    sides = []
    for x in operands:
        rows = np.atleast_2d(x.rows.toarray() if x.sparse else x.rows)
        bounds = x.bounds if entry.measure.normalized else WEIGHTS_OR_EMPTY
        sides.append(DenseRows(rows, compute_row_totals(rows, bounds), bounds))
    p, q = sides[0], sides[-1]
    if (
        p.rows.size * len(q.rows) > BLOCK_SIZE
        and min(len(p.rows), len(q.rows)) >= _MIN_PRODUCT_ROWS
    ):
        return _compute_large(entry, p, q, unit)
    return pairs.evaluate_all_pairs(entry.measure, p, q, unit)


def _compute_sparse_roots(side: SparseRows, bounds: Bounds) -> sparse.csr_array:
    roots = np.sqrt(map_sparse_entries(products.PROBABILITY, [side], [bounds]))
    return sparse.csr_array((roots, side.columns, side.starts), (side.count, side.length))


def _compute_sparse(measure: Measure, operands: Sequence[Operand], unit: float) -> np.ndarray:
    sides = [as_sparse_rows(x) for x in operands]
    p, q = sides[0], sides[-1]
    bounds = [operands[0].bounds, operands[-1].bounds]
    out = np.full((p.count, q.count), np.nan)
    step = max(BLOCK_SIZE // max(q.count, 1), 1)
    roots = []
    if measure is formulas.SQUARED_HELLINGER and _can_multiply_sparse(operands) and out.size:
        roots = [_compute_sparse_roots(*pair) for pair in zip(sides, bounds, strict=False)]
        roots = [roots[0], roots[-1].T.tocsr()]
    for start in range(0, p.count, step):
        band = out[start : start + step]
        if roots:  # a sequential sum's error grows with the number of its terms
            affinities = (roots[0][start : start + step] @ roots[1]).toarray()
            max_affinity = 1 / (1.01 + 1e-4 * np.diff(p.starts).max())
            np.subtract(1, affinities, out=band, where=affinities < max_affinity)
        i, j = np.divmod(np.flatnonzero(np.isnan(band)), q.count)
        band[i, j] = evaluate_sparse_pairs(measure, [p, q], bounds, [i + start, j]) / unit
    return out


def _can_multiply_sparse(operands: Sequence[Operand]) -> bool:
    """Return whether SciPy's sparse product, which indexes every column, needs little memory."""
    return all(x.sparse and x.rows.shape[1] <= max(4 * x.rows.nnz, 1 << 22) for x in operands)


def _should_use_dense(entry: _PairwiseMeasure, operands: Sequence[Operand]) -> bool:
    """Return whether the operands are dense, or small and full enough to gain from BLAS."""
    matrices = [x.rows for x in operands if x.sparse]
    if not matrices:
        return True
    size = sum(matrix.shape[0] * matrix.shape[1] for matrix in matrices)
    density = sum(matrix.nnz for matrix in matrices) / max(size, 1)
    has_sparse_product = entry.is_squared and _can_multiply_sparse(operands)
    min_density = 0.1 if has_sparse_product else _MIN_DENSIFIED_DENSITY
    has_many_rows = all(x.batch and x.batch[0] >= 16 for x in operands)
    is_small_and_full = size <= _MAX_DENSIFIED_SIZE and density >= min_density
    return bool(entry.product and has_many_rows and is_small_and_full)


def pairwise(
    P: Weights,
    Q: Weights | None = None,
    measure: str = "kl_divergence",
    *,
    order: float | None = None,
    base: Base = 2,
    axis: int = -1,
    normalize: bool = False,
) -> np.ndarray:
    """Compute the matrix whose entry [i, j] is `measure(P[i], Q[j])`.

    Each entry is as accurate as the measure itself. Large matrices use BLAS where the measure is a
    matrix product, and pairs that are too close for that are recomputed.

    Args:
        P: Distributions in rows: a matrix, dense or sparse, a DataFrame or a list of dicts.
        Q: More distributions over the same outcomes. By default `P` is compared with itself.
        measure: The name of any function of two distributions, such as "js_distance".
        order: The order of "renyi_divergence".
        base: Logarithm base, if the measure has a unit: 2 for bits, "e" for nats.
        axis: The axis of the outcomes.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 array with a row for each distribution in `P` and a column for each in `Q`.

    Raises:
        ValueError: A row is not a distribution, the outcomes differ, or `measure` is unknown.
        TypeError: `order` is given without "renyi_divergence", or is missing with it.

    Examples:
        >>> pairwise([[0.5, 0.5], [1, 0]])
        array([[ 0., inf],
               [ 1.,  0.]])
    """
    if (order is None) == (measure == "renyi_divergence"):
        raise TypeError(
            f'order is required by measure="renyi_divergence" and by no other; got {measure=}, '
            f"{order=}"
        )
    if order is not None:
        order = validate_order(order)
        has_product = 0 < order <= 8 and abs(order - 1) > 0.05
        product = functools.partial(pair_products.multiply_renyi, order) if has_product else None
        entry = _PairwiseMeasure(formulas.make_renyi_divergence(order), product)
        entry = _MEASURES["kl_divergence"] if order == 1 else entry
    elif isinstance(measure, str) and measure in _MEASURES:
        entry = _MEASURES[measure]
    else:
        names = ", ".join([*_MEASURES, "renyi_divergence"])
        raise ValueError(f"measure must be one of {names}; not {measure!r}")
    unit = get_nats_per_unit(base)
    unit = unit if entry.has_unit else 1.0
    arguments = {"P": P} if Q is None else {"P": P, "Q": Q}
    operands = prepare_operands(arguments, axis, normalize, paired=False)
    for x in operands:
        if x.values.ndim > 2:
            raise ValueError(f"{x.name} has {x.values.ndim} dimensions; reshape it into rows")
    with translate_errors(operands, totals=entry.measure.normalized):
        if _should_use_dense(entry, operands):
            out = _compute_dense(entry, operands, unit)
        else:
            out = _compute_sparse(entry.measure, operands, unit)
    return np.sqrt(out, out=out) if entry.is_squared else out
