"""Convert joint tables in any form to dense or sparse tables."""

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._core.factorize import Codes, combine_codes, factorize_labels, factorize_objects
from ..._core.labeled import convert_value_counts, get_mapping_values, get_pandas_values
from ..._core.recognition import is_mapping, is_pandas, is_sparse
from ..._core.validation import as_kernel_input, as_real_array, format_element_name, validate_axis
from .dense_tables import DenseTable, Weighted
from .inputs import Weights, check_totals, check_weights
from .rows import PROBABILITIES, WEIGHTS, Bounds, InvalidRowError
from .sparse_tables import SparseTable

type Table = DenseTable | SparseTable
type Axes = Sequence[int] | None
type Restore = Callable[[np.ndarray], Any]
"""Converts one number for each cell to the form of the input."""
type Cells = tuple[list[Codes], np.ndarray, Restore]
"""The coordinates and weights of a list of cells."""

NAME = "joint"


@dataclass
class JointTable:
    """A converted table, with what is needed to validate it and to restore its input form."""

    table: Table
    bounds: Bounds
    values: np.ndarray
    axes: tuple[int, ...]
    restore: Restore

    def evaluate_measure(self, function: Callable[[Table], Weighted]) -> np.ndarray:
        """Apply `function` to the table, and raise for invalid weights or totals."""
        with contextlib.suppress(InvalidRowError):
            try:
                result, mass = function(self.table)
            except OverflowError:  # a scaled total is still out of the bounds of probabilities
                result, mass = function(self.table.scale_down())
            if self.bounds.contains_all(mass):
                return np.asarray(result)
        check_weights(self.values, _format_cell_name)
        is_batch = len(self.axes) < self.values.ndim
        check_totals(self.values, self.axes, self.bounds, lambda i: _format_cell_name(i * is_batch))
        raise ValueError(f"the total of {NAME} is out of range; scale it, or pass normalize=True")


def _format_cell_name(index: tuple[Any, ...]) -> str:
    return format_element_name(NAME, index)


def _resolve_axes(axes: Axes, ndim: int, variables: int | None) -> tuple[int, ...]:
    if (variables and ndim < variables) or not ndim:
        raise ValueError(
            f"{NAME} must be a table with {variables or 'its variables as'} axes, but it has "
            f"{ndim}; for samples of the variables, use infobits.estimate"
        )
    if axes is None:
        return tuple(range(ndim - (variables or ndim), ndim))
    if not isinstance(axes, Sequence):
        raise TypeError(f"axes must be a tuple, not {axes!r}; for samples, use infobits.estimate")
    selected_axes = tuple(validate_axis(axis, ndim, NAME) for axis in axes)
    if not len(set(selected_axes)) == len(axes) == (variables or len(axes) or 1):
        raise ValueError(f"axes must name {variables or 'one or more'} different axes, not {axes}")
    return selected_axes


def _make_sparse_table(cells: Cells, bounds: Bounds, axes: Axes, count: int | None) -> JointTable:
    coordinates, weights, restore = cells
    if not weights.size:
        raise ValueError(f"{NAME} is all zeros; a distribution needs some weight")
    selected_axes = _resolve_axes(axes, len(coordinates), count)
    if len(selected_axes) != len(coordinates):
        raise ValueError(
            f"{NAME} has {len(coordinates)} variables where {len(selected_axes)} are needed; "
            "a sparse or labeled table cannot be a batch"
        )
    widened = weights.astype(np.float64) if weights.itemsize < 4 else as_kernel_input(weights)
    table = SparseTable([coordinates[axis] for axis in selected_axes], widened)
    return JointTable(table, bounds, weights, (0,), restore)


def _encode_coordinates(keys: Sequence[Any], weights: np.ndarray) -> list[Codes]:
    if set(map(type, keys)) != {tuple} or len(set(map(len, keys))) > 1:
        for key in keys:
            if not isinstance(key, tuple) or len(key) != len(keys[0]):
                raise TypeError(
                    f"the labels of {NAME} must be tuples of one length, such as (x, y), "
                    f"not {key!r}"
                )
    check_weights(weights, lambda index: _format_cell_name((repr(keys[index[0]]),)))
    variables = []
    for axis in range(len(keys[0]) if keys else 0):
        codes, levels = factorize_objects(map(operator.itemgetter(axis), keys))
        variables.append(Codes(codes, len(levels)))
    if variables and combine_codes(variables).count_occurrences().max() > 1:
        raise ValueError(f"{NAME} lists a cell more than once; sum its weights first")
    return variables


def _read_mapping(joint: Mapping[Any, Any]) -> Cells:
    nested = bool(joint) and all(isinstance(row, Mapping) for row in joint.values())
    cells = {(x, y): w for x, row in joint.items() for y, w in row.items()} if nested else joint

    def restore_form(values: np.ndarray) -> Any:
        flat = dict(zip(cells, values.tolist(), strict=True))
        return {x: {y: flat[x, y] for y in row} for x, row in joint.items()} if nested else flat

    weights = get_mapping_values(cells, NAME)
    return _encode_coordinates(list(cells), weights), weights, restore_form


def _read_sparse(joint: Any) -> Cells:
    max_size = max(4 * joint.nnz, 256)  # of an array with an entry for each row or column
    matrix = joint
    if joint.format not in ("csr", "csc"):  # CSR sums duplicates faster than COO does
        matrix = joint.tocsr() if joint.ndim == 2 and joint.shape[0] <= max_size else joint.tocoo()
    stored = as_real_array(matrix.data, NAME)
    are_positive = stored.min(initial=1) > 0 and stored.max(initial=1) < np.inf
    if not (are_positive and matrix.has_canonical_format):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        check_weights(matrix, _format_cell_name)
    coordinates = [
        Codes(keys, size) if size <= max_size else factorize_labels(keys, NAME)
        for keys, size in zip(matrix.tocoo(copy=False).coords, joint.shape, strict=True)
        if matrix.nnz
    ]

    def restore_form(values: np.ndarray) -> Any:
        result = matrix.copy()
        result.data = values
        return result.asformat(joint.format)

    return coordinates, matrix.data, restore_form


def read_joint(joint: Weights, axes: Axes, variables: int | None, normalize: bool) -> JointTable:
    """Convert `joint`. `variables` is how many the measure needs, or None for any number."""
    bounds = WEIGHTS if normalize else PROBABILITIES
    joint = convert_value_counts(joint, NAME)
    if is_mapping(joint):
        return _make_sparse_table(_read_mapping(joint), WEIGHTS, axes, variables)
    if is_sparse(joint):
        return _make_sparse_table(_read_sparse(joint), bounds, axes, variables)
    values = get_pandas_values(joint, NAME) if is_pandas(joint) else as_real_array(joint, NAME)

    def attach_labels(result: np.ndarray) -> Any:
        return type(joint)(result, *joint.axes) if is_pandas(joint) else result

    if is_pandas(joint, "Series") and joint.index.nlevels > 1:
        coordinates = _encode_coordinates(joint.index.tolist(), values)
        return _make_sparse_table((coordinates, values, attach_labels), bounds, axes, variables)
    selected_axes = _resolve_axes(axes, values.ndim, variables)
    if any(values.shape[axis] == 0 for axis in selected_axes):
        raise ValueError(f"{NAME} is empty; a distribution needs at least one outcome")
    order = [*(axis for axis in range(values.ndim) if axis not in selected_axes), *selected_axes]
    table = DenseTable(values.transpose(order), len(selected_axes))

    def restore_form(result: np.ndarray) -> Any:
        return attach_labels(result.transpose(np.argsort(order)))

    return JointTable(table, bounds, values, selected_axes, restore_form)
