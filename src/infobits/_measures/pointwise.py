"""Measures of single outcomes: surprisal, binary entropy, and the terms of a sum."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse

from .._core.labeled import convert_value_counts, get_mapping_values, get_pandas_values
from .._core.recognition import is_mapping, is_pandas, is_sparse
from .._core.reduction import map_elements
from .._core.units import Base, get_nats_per_unit
from .._core.validation import (
    as_kernel_input,
    as_real_array,
    find_first_failure,
    format_element_name,
)
from .._jit.map_reduce import MapReduceSpec
from .._kernels.probability import terms
from .._kernels.probability.normalization import make_normalized_spec, make_unnormalized_spec
from .engine.evaluation import Result
from .engine.formulas import GENERALIZED_TERMS
from .engine.inputs import Operand, Weights, prepare_operands, translate_errors
from .engine.rows import InvalidRowError, compute_row_totals
from .engine.sparse_rows import SparseRows, map_sparse_entries

_SURPRISAL = make_unnormalized_spec(terms.compute_surprisal)
_BINARY_ENTROPY = make_unnormalized_spec(terms.compute_binary_entropy)

_CONTRIBUTION_SPECS = {
    "entropy": make_normalized_spec(terms.compute_entropy_terms, 1),
    "cross_entropy": make_normalized_spec(terms.compute_cross_entropy_terms, 2),
    "kl_divergence": make_normalized_spec(terms.compute_signed_kl_terms, 2),
    "generalized_kl_divergence": GENERALIZED_TERMS,
    "js_divergence": make_normalized_spec(terms.compute_js_terms, 2),
    "jeffreys_divergence": make_normalized_spec(terms.compute_jeffreys_terms, 2),
    "total_variation_distance": make_normalized_spec(terms.compute_total_variation_terms, 2),
}


def _has_nan(values: np.ndarray) -> bool:
    return bool(values.size and np.isnan(values.max()))


def _map_probabilities(spec: MapReduceSpec, p: Weights, base: Base) -> Result:
    unit = get_nats_per_unit(base)
    if is_sparse(p):
        raise TypeError("p is sparse; pass p.data for its stored entries, or p.toarray() for all")
    p = convert_value_counts(p, "p")
    read = get_pandas_values if is_pandas(p) else as_real_array
    array = get_mapping_values(p, "p") if is_mapping(p) else read(p, "p")
    flat = array.reshape(-1) if array.flags.c_contiguous else array
    values = map_elements(spec, [flat], [], unit).reshape(array.shape)
    if _has_nan(values):
        index = find_first_failure(values, lambda part: part == part) or ()
        key = (repr(list(p)[index[0]]),) if is_mapping(p) else index
        raise ValueError(
            f"{format_element_name('p', key)} is {array[index]}, but a probability lies between 0 "
            "and 1; divide counts by their total first"
        )
    if is_mapping(p):
        return dict(zip(p, values.tolist(), strict=True))
    return type(p)(values, *p.axes) if is_pandas(p) else values[()]


def surprisal(p: Weights, *, base: Base = 2) -> Result:
    """Compute the self-information, −log p, elementwise.

    Args:
        p: Probabilities in [0, 1], which need not sum to 1: a scalar, array-like, tensor, dict or
            pandas object.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

    Returns:
        Float64 values with the shape and labels of `p`.

    Raises:
        ValueError: An element of `p` is NaN or outside [0, 1], or `base` is invalid.
        TypeError: `p` is sparse or not real-valued.

    Examples:
        >>> surprisal([0.5, 0.125, 1, 0])
        array([ 1.,  3.,  0., inf])
    """
    return _map_probabilities(_SURPRISAL, p, base)


def binary_entropy(p: Weights, *, base: Base = 2) -> Result:
    """Compute the Bernoulli entropy, −p·log p − (1 − p)·log(1 − p), elementwise.

    Args:
        p: Probabilities in [0, 1], which need not sum to 1: a scalar, array-like, tensor, dict or
            pandas object.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

    Returns:
        Float64 values with the shape and labels of `p`.

    Raises:
        ValueError: An element of `p` is NaN or outside [0, 1], or `base` is invalid.
        TypeError: `p` is sparse or not real-valued.

    Examples:
        >>> print(binary_entropy(0.2))
        0.721928094887
    """
    return _map_probabilities(_BINARY_ENTROPY, p, base)


def _compute_sparse_contributions(
    spec: MapReduceSpec, operands: Sequence[Operand], unit: float
) -> Any:
    batch = np.broadcast_shapes(*(x.batch for x in operands))
    if len(batch) > 1:
        raise ValueError("beside a sparse array, the other one may have at most 2 dimensions")
    matrices = [
        sparse.csr_array(x.rows if x.sparse else np.atleast_2d(x.rows * 1.0)) for x in operands
    ]
    count = batch[0] if batch else 1
    matrices = [m if m.shape[0] == count else m[np.zeros(count, int)] for m in matrices]
    # One sum aligns both operands on the union of their entries, and drops stored zeros.
    with np.errstate(invalid="ignore"):  # an infinite weight is reported later
        cells = matrices[0] + 1j * matrices[1] if len(matrices) > 1 else matrices[0].copy()
    cells.sum_duplicates()
    cells.eliminate_zeros()
    rows = [
        SparseRows(cells.indptr, cells.indices, as_kernel_input(weights), cells.shape[1])
        for weights in ([cells.data.real, cells.data.imag] if len(matrices) > 1 else [cells.data])
    ]
    cells.data = values = map_sparse_entries(spec, rows, [x.bounds for x in operands], unit)
    if _has_nan(values):
        raise InvalidRowError
    return cells if batch else cells[0]


def restore_input_form(
    parts: Any, operands: Sequence[Operand], given: Sequence[Weights], axis: int
) -> Any:
    """Give `parts`, whose outcomes are on the last axis, the labels and axes of the input."""
    labels: Any = next((x.labels for x in operands if x.labels is not None), None)
    frame = next((value for value in given if is_pandas(value)), None)
    if frame is not None and not is_sparse(parts) and parts.ndim <= 2:
        if parts.ndim == 1:
            return pd.Series(parts, labels)
        rows = next((x.row_labels for x in operands if x.row_labels is not None), None)
        table = pd.DataFrame(parts, rows, labels)
        return table.T if axis % 2 == 0 else table
    if any(x.from_mapping for x in operands):
        if parts.ndim == 1:
            return dict(zip(labels, parts.tolist(), strict=True))
        if not is_sparse(parts):
            return [dict(zip(labels, row, strict=True)) for row in parts.tolist()]
        rows = parts.tolil()
        return [
            {labels[column]: value for column, value in zip(*row, strict=True)}
            for row in zip(rows.rows, rows.data, strict=True)
        ]
    if is_sparse(parts):
        return parts.T if parts.ndim == 2 and axis % 2 == 0 else parts
    return np.moveaxis(parts, -1, axis)


def contributions(
    p: Weights,
    q: Weights | None = None,
    measure: str | None = None,
    *,
    base: Base = 2,
    axis: int = -1,
    normalize: bool = False,
) -> Any:
    """Compute each outcome's term of an entropy or a divergence.

    Along `axis` the terms sum to the measure. Those of KL are p·log(p/q), which is negative where q
    exceeds p; all others are non-negative.

    Args:
        p: A distribution, in any form that `entropy` takes.
        q: The second distribution, for a divergence.
        measure: "entropy", "cross_entropy", "kl_divergence", "generalized_kl_divergence",
            "js_divergence", "jeffreys_divergence" or "total_variation_distance". It may be omitted
            only for the entropy.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        The terms in the form of the input: an array, a sparse array, dicts or a pandas object.

    Raises:
        ValueError: An input is not a distribution, the shapes do not match, or `measure` is
            unknown.
        TypeError: `q` is missing for a divergence, or is given for the entropy.

    Examples:
        >>> contributions({"sun": 2, "rain": 1, "snow": 1})
        {'sun': 0.5, 'rain': 0.5, 'snow': 0.5}
        >>> contributions([0.5, 0.5], [0.25, 0.75], "kl_divergence")
        array([ 0.5       , -0.29248125])
    """
    unit = get_nats_per_unit(base)
    if measure is None and q is None:
        measure = "entropy"
    if measure is None or measure not in _CONTRIBUTION_SPECS:
        raise ValueError(
            f"measure must be one of {', '.join(_CONTRIBUTION_SPECS)}; not {measure!r}"
        )
    if (q is None) != (measure == "entropy"):
        raise TypeError(f"{measure} takes {'p and q' if q is None else 'only p'}")
    spec = _CONTRIBUTION_SPECS[measure]
    unit = 1.0 if measure == "total_variation_distance" else unit
    given = {"p": p} if q is None else {"p": p, "q": q}
    operands = prepare_operands(given, axis, normalize)
    with translate_errors(operands, totals=bool(spec.row_field_counts)):
        if any(x.sparse for x in operands):
            parts = _compute_sparse_contributions(spec, operands, unit)
        else:
            totals = [
                compute_row_totals(x.rows, x.bounds) for x in operands if spec.row_field_counts
            ]
            parts = map_elements(spec, [x.rows for x in operands], totals, unit)
            if not spec.row_field_counts and _has_nan(parts):
                raise InvalidRowError
    return restore_input_form(parts, operands, list(given.values()), axis)
