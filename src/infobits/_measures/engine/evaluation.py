"""The one path from a public function's arguments to its result."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._core.dask_arrays import is_dask_array, map_whole_rows, move_outcomes_last
from ..._core.units import Base, get_nats_per_unit
from ..._core.validation import as_real_array
from .inputs import Operand, Weights, prepare_operands, translate_errors
from .rows import PROBABILITIES, WEIGHTS, Measure, evaluate_rows, evaluate_short_row
from .sparse_rows import SparseRows, evaluate_sparse_pairs, evaluate_sparse_rows
lazy from .dask_rows import evaluate_chunked_rows

type Result = Any
"""A float64 for one distribution, and an array of them for a batch."""


def as_sparse_rows(x: Operand) -> SparseRows:
    return SparseRows.from_matrix(x.rows) if x.sparse else SparseRows.from_dense(x.rows)


def _evaluate_sparse(measure: Measure, operands: Sequence[Operand]) -> np.ndarray:
    matrices, bounds = [as_sparse_rows(x) for x in operands], [x.bounds for x in operands]
    batch = np.broadcast_shapes(*(x.batch for x in operands))
    if len(operands) == 1:
        return evaluate_sparse_rows(measure, matrices[0], bounds[0]).reshape(batch)
    rows = [
        np.broadcast_to(np.arange(matrix.count).reshape(x.batch), batch).ravel()
        for x, matrix in zip(operands, matrices, strict=True)
    ]
    return evaluate_sparse_pairs(measure, matrices, bounds, rows).reshape(batch)


def _get_unlabeled_arrays(arguments: dict[str, Weights]) -> list[np.ndarray] | None:
    """Return the operands if they are arrays, or flat lists of numbers."""
    arrays = []
    for name, value in arguments.items():
        if type(value) is not np.ndarray and not (
            type(value) in (list, tuple) and value and type(value[0]) in (float, int)
        ):
            return None
        arrays.append(as_real_array(value, name))
    return arrays


def _evaluate_dask(
    measure: Measure, arguments: dict[str, Weights], axis: int, normalize: bool
) -> Any:
    names, rows = list(arguments), move_outcomes_last(arguments, axis)
    if measure.additive and any(x.numblocks[-1] > 1 for x in rows):
        return evaluate_chunked_rows(measure, names, rows, WEIGHTS if normalize else PROBABILITIES)
    return map_whole_rows(
        lambda *x: evaluate_measure(measure, dict(zip(names, x, strict=True)), -1, normalize), rows
    )


def evaluate_measure(
    measure: Measure, arguments: dict[str, Weights], axis: int, normalize: bool, base: Base = "e"
) -> Result:
    """Evaluate the measure on the named operands."""
    unit = get_nats_per_unit(base)
    if axis == -1 and (arrays := _get_unlabeled_arrays(arguments)):
        bounds = [WEIGHTS, WEIGHTS] if normalize else [PROBABILITIES, PROBABILITIES]
        if (value := evaluate_short_row(measure, arrays, bounds)) is not None:
            return np.float64(value / unit)
        arguments = dict(zip(arguments, arrays, strict=True))
    elif any(map(is_dask_array, arguments.values())):
        return _evaluate_dask(measure, arguments, axis, normalize) / unit
    operands = prepare_operands(arguments, axis, normalize)
    arrays, bounds = [x.rows for x in operands], [x.bounds for x in operands]
    if (value := evaluate_short_row(measure, arrays, bounds)) is not None:
        return np.float64(value / unit)
    with translate_errors(operands, totals=measure.normalized):
        if any(x.sparse for x in operands):
            return (_evaluate_sparse(measure, operands) / unit)[()]
        return evaluate_rows(measure, arrays, bounds, unit=unit)[()]


def validate_order(order: float) -> float:
    array = as_real_array(order, "order")
    if array.ndim or not float(array) >= 0:
        raise ValueError(f"order must be one number from 0 to inf, not {order!r}")
    return float(array)
