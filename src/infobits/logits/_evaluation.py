"""Validate the arguments of a loss, run its kernel, and report the first invalid row."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._core import dask_arrays
from .._core.units import Base, get_nats_per_unit
from .._core.validation import find_first_failure, format_element_name
from .._kernels.logits import softmax
from .._kernels.logits.driver import RowMeasure
from .._kernels.logits.elementwise import VALIDATED_BINARY_CROSS_ENTROPY
from . import _inputs
from ._engine import NARROW_DTYPES, LossOptions, measure_elements, measure_rows
from ._inputs import Logits, as_array, as_rows, widen_bfloat16


class Request(NamedTuple):
    """The validated options of a call."""

    options: LossOptions
    axis: int
    with_grad: bool


@functools.lru_cache(64, typed=True)
def _validate_request(
    temperature: float,
    base: Base,
    softcap: float | None,
    axis: int,
    beta: float,
    ignore_index: int,
    with_grad: bool,
) -> Request:
    if not isinstance(ignore_index, int | np.integer):
        raise TypeError(f"ignore_index must be an integer, not {ignore_index!r}")
    options = LossOptions(
        _inputs.validate_scale(temperature, "temperature"),
        None if softcap is None else _inputs.validate_scale(softcap, "softcap"),
        _inputs.validate_beta(beta),
        nats_per_unit=get_nats_per_unit(base),
        ignore_index=int(ignore_index),
    )
    return Request(options, axis, with_grad)


def make_request(
    temperature: float,
    base: Base,
    softcap: float | None = None,
    axis: int = -1,
    beta: float = 0.5,
    *,
    ignore_index: int = _inputs.IGNORE_INDEX,
    with_grad: bool = False,
) -> Request:
    """Validate the scalar arguments of a loss."""
    arguments = temperature, base, softcap, axis, beta, ignore_index, with_grad
    try:
        return _validate_request(*arguments)
    except TypeError:  # an unhashable argument gets its own message from the validation
        pass
    return _validate_request.__wrapped__(*arguments)


def _allocate_gradient(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    dtype = np.float32 if array.dtype in NARROW_DTYPES else np.float64
    is_dense = array.shape == shape and 0 not in array.strides
    return np.empty_like(array, dtype) if is_dense else np.empty(shape, dtype)


def _evaluate_measure(
    measure: RowMeasure,
    rows: Sequence[np.ndarray],
    names: Sequence[str],
    request: Request,
) -> tuple[Any, ...]:
    """Return the values and any gradients. The `rows` that have `names` are logits."""
    first, axis = rows[0], request.axis
    if len(rows) > 1:
        first = _inputs.broadcast_rows(first, rows[1], [*names, "target"])
    gradients = {}
    for side, name in enumerate(names):
        _inputs.reject_probabilities(rows[side], name)
        if request.with_grad:
            gradients[side] = _allocate_gradient(rows[side], first.shape)
    values, has_nan = measure_rows(measure, [first, *rows[1:]], request.options, gradients)
    if has_nan:
        index, locate = _inputs.find_first_nan_row(values), _inputs.make_index_locator(axis)
        for array, name in zip(rows, names, strict=False):
            _inputs.validate_logits_row(array, name, index, locate)
        if measure is softmax.CLASS_CROSS_ENTROPY:
            row = _inputs.get_source_row_index(rows[1], index)
            _inputs.raise_class_index_error("target", row, int(rows[1][row][0]), first.shape[-1])
        _inputs.raise_soft_target_error(rows[1], index, locate)
    if axis != -1:
        gradients = {side: np.moveaxis(gradient, -1, axis) for side, gradient in gradients.items()}
    return values[..., 0][()], *gradients.values()


def evaluate_entropy(logits: Logits, request: Request) -> tuple[Any, ...]:
    """Return the entropy and, if requested, its gradient."""
    rows = as_rows(as_array(logits, "logits"), "logits", request.axis)
    return _evaluate_measure(softmax.ENTROPY, [rows], ["logits"], request)


def evaluate_cross_entropy(logits: Logits, target: Any, request: Request) -> tuple[Any, ...]:
    """Return the cross-entropy against classes or soft targets and, if requested, its gradient."""
    names = "logits", "target"
    _inputs.check_labels(logits, target, names)
    rows = as_rows(as_array(logits, "logits"), "logits", request.axis)
    target = as_array(target, "target")
    if target.ndim < rows.ndim and (target.dtype.kind in "iub" or not target.size):
        classes = (target if target.dtype.kind in "iu" else target.astype(np.uint8))[..., None]
        return _evaluate_measure(softmax.CLASS_CROSS_ENTROPY, [rows, classes], names[:1], request)
    if target.shape == rows.shape[:-1] and (
        target.shape[-1:] != rows.shape[-1:] or (widen_bfloat16(target) % 1 == 0).all()
    ):
        raise TypeError(
            "target has one float for each row; pass class indices as integers, or soft targets "
            "in the shape of the logits"
        )
    soft_targets = as_rows(target, "target", request.axis)
    advice = "; class indices need one axis fewer than the logits"
    _inputs.check_class_counts(rows.shape[-1], soft_targets.shape[-1], names, advice)
    return _evaluate_measure(softmax.SOFT_CROSS_ENTROPY, [rows, soft_targets], names[:1], request)


def evaluate_divergence(
    measure: RowMeasure, p_logits: Logits, q_logits: Logits, request: Request
) -> tuple[Any, ...]:
    """Return a divergence and, if requested, its gradient by each side."""
    names = "p_logits", "q_logits"
    _inputs.check_labels(p_logits, q_logits, names)
    rows = [
        as_rows(as_array(logits, name), name, request.axis)
        for logits, name in zip((p_logits, q_logits), names, strict=True)
    ]
    _inputs.check_class_counts(rows[0].shape[-1], rows[1].shape[-1], names)
    return _evaluate_measure(measure, rows, names, request)


def evaluate_binary_cross_entropy(logits: Logits, target: Any, request: Request) -> tuple[Any, ...]:
    """Return the elementwise binary cross-entropy and, if requested, its gradient."""
    names = "logits", "target"
    _inputs.check_labels(logits, target, names)
    logits, target = as_array(logits, "logits"), as_array(target, "target")
    expanded = _inputs.broadcast_rows(logits[..., None], target[..., None], names)[..., 0]
    gradients = {0: _allocate_gradient(logits, expanded.shape)} if request.with_grad else {}
    losses, has_nan = measure_elements(
        VALIDATED_BINARY_CROSS_ENTROPY, [expanded, target], request.options, gradients
    )
    if has_nan:
        index = find_first_failure(widen_bfloat16(logits), lambda x: x == x)
        if index is not None:
            raise ValueError(
                f"{format_element_name('logits', index)} is nan; logits must be numbers or ±inf"
            )
        target = widen_bfloat16(target)
        index = find_first_failure(target, lambda x: (x >= 0) & (x <= 1)) or ()
        raise ValueError(
            f"{format_element_name('target', index)} is {target[index]}, but a binary target is a "
            "probability from 0 to 1; for labels of ±1, pass target > 0"
        )
    return losses[()], *(gradient[()] for gradient in gradients.values())


def _call_for_values(
    evaluate: Callable[..., tuple[Any, ...]], request: Request, *arrays: Any
) -> Any:
    return evaluate(*arrays, request)[0]


def compute_values(
    evaluate: Callable[..., tuple[Any, ...]], request: Request, rows: dict[str, Any], *per_row: Any
) -> Any:
    """Return the values of `evaluate`, lazily and in chunks of whole rows for Dask arrays."""
    arrays = *rows.values(), *per_row
    if not any(map(dask_arrays.is_dask_array, arrays)):
        return evaluate(*arrays, request)[0]
    return dask_arrays.map_whole_rows(
        functools.partial(_call_for_values, evaluate, request._replace(axis=-1)),
        dask_arrays.move_outcomes_last(rows, request.axis) if rows else [],
        *map(dask_arrays.as_dask_array, per_row),
    )
