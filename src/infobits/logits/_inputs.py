"""Convert logits and targets to aligned rows, and report what is wrong with invalid ones."""

import numbers
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .._core import validation
from .._core.recognition import is_pandas
from .._core.validation import as_real_array, find_first_failure, format_element_name, validate_axis
from .._jit.memory import BFLOAT16
from .._kernels.logits.softmax import SOFT_TARGET_TOLERANCE

IGNORE_INDEX = -100
"""The target of a row that is excluded, as in PyTorch."""

_NATIVE_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd"))
_PROBABILITY_SAMPLE_ROWS = 64
_MIN_CONCLUSIVE_SIZE = 8  # fewer logits may sum to about 1 by chance

type Logits = Any
"""An array-like, a memory map or a tensor."""

type IndexLocator = Callable[[tuple[Any, ...]], tuple[Any, ...]]
"""Maps an index with the class last to the index into the caller's array."""


def as_array(values: Any, name: str) -> np.ndarray:
    """Convert `values` to a host array that the kernels can read, copying only if necessary."""
    array = validation.as_array(values, name, keep_bfloat16=True)
    if array.dtype in _NATIVE_DTYPES or array.dtype == BFLOAT16:
        return array
    array = as_real_array(array, name)
    if array.dtype.itemsize > 8:
        return array.astype(np.float64)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def validate_scale(scale: float, name: str) -> float:
    """Return a positive, finite scale as a float."""
    if not isinstance(scale, float | int | numbers.Real):
        raise TypeError(f"{name} must be a number, not {type(scale).__name__}")
    if not 1e-300 <= float(scale) <= 1e300:
        raise ValueError(f"{name} must be positive and finite, not {scale}")
    return float(scale)


def validate_beta(beta: float) -> float:
    """Return the mixture weight of a Jensen-Shannon divergence as a float."""
    if not isinstance(beta, float | int | numbers.Real):
        raise TypeError(f"beta must be a number, not {type(beta).__name__}")
    if not 0 < float(beta) < 1:
        raise ValueError(
            f"beta must be strictly between 0 and 1, not {beta}; for its limits, use kl_divergence"
        )
    return float(beta)


def check_labels(first: Any, second: Any, names: Sequence[str]) -> None:
    """Reject pandas objects whose labels disagree with pairing them by position."""
    are_labeled = is_pandas(first) and is_pandas(second)
    if are_labeled and not all(a.equals(b) for a, b in zip(first.axes, second.axes, strict=False)):
        raise ValueError(
            f"{names[0]} and {names[1]} have different labels; align them with .reindex(), "
            "or pass .to_numpy() to pair them by position"
        )


def as_rows(array: np.ndarray, name: str, axis: int) -> np.ndarray:
    """Move the class axis of `array` to the end."""
    if not array.ndim:
        raise ValueError(f"{name} must have one number for each outcome, not a single number")
    if type(axis) is not int or axis != -1:
        array = np.moveaxis(array, validate_axis(axis, array.ndim, name), -1)
    if not array.shape[-1]:
        raise ValueError(f"{name} has no outcomes along axis {axis}")
    return array


def broadcast_rows(first: np.ndarray, second: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Broadcast `first` to the batch shape that it shares with `second`."""
    if first.shape[:-1] == second.shape[:-1]:
        return first
    try:
        batch_shape = np.broadcast_shapes(first.shape[:-1], second.shape[:-1])
    except ValueError:
        raise ValueError(
            f"the rows of {names[0]} and {names[1]} must match or broadcast, but their shapes "
            f"without the outcomes are {first.shape[:-1]} and {second.shape[:-1]}"
        ) from None
    return np.broadcast_to(first, (*batch_shape, first.shape[-1]))


def check_class_counts(first: int, second: int, names: Sequence[str], advice: str = "") -> None:
    """Raise unless two arrays have the same number of classes."""
    if first != second:
        raise ValueError(
            f"{names[0]} has {first} outcomes and {names[1]} has {second}, but they must have the "
            f"same{advice}"
        )


def widen_bfloat16(array: np.ndarray) -> np.ndarray:
    """Convert bfloat16, which NumPy cannot compute with, to float32."""
    if array.dtype != BFLOAT16:
        return array
    return (np.asarray(array["bfloat16"]).astype(np.uint32) << 16).view(np.float32)


def reject_probabilities(
    rows: np.ndarray,
    name: str,
    mask: np.ndarray | None = None,
    min_size: int = _MIN_CONCLUSIVE_SIZE,
) -> None:
    """Raise if the leading unmasked rows are probability vectors rather than logits.

    One-hot and constant rows are plausible as logits, and so is a sample below `min_size`.
    """
    if rows.size < min_size:
        return
    if mask is None:
        head = rows.flat[:_MIN_CONCLUSIVE_SIZE]
        head = (widen_bfloat16(head) if head.dtype.kind == "V" else head).tolist()
        if not (min(head) >= 0 and max(head) <= 1):
            return
        row_indices = np.arange(min(rows.size // rows.shape[-1], _PROBABILITY_SAMPLE_ROWS))
    else:
        row_indices = np.flatnonzero(mask)[:_PROBABILITY_SAMPLE_ROWS]
    is_conclusive = row_indices.size * rows.shape[-1] >= _MIN_CONCLUSIVE_SIZE
    tolerance, is_informative = SOFT_TARGET_TOLERANCE if is_conclusive else 1e-6, False
    for row_index in row_indices:
        row = widen_bfloat16(
            rows[np.unravel_index(row_index, rows.shape[:-1] or 1)[: rows.ndim - 1]]
        )
        low, high = row.min(), row.max()
        if not (0 <= low <= high <= 1 and abs(row.sum(dtype=np.float64) - 1) <= tolerance):
            return
        is_informative = is_informative or bool(low < high and np.count_nonzero(row) > 1)
    if is_informative:
        raise ValueError(
            f"{name} holds probabilities, since its rows are non-negative and sum to 1, but it "
            "must hold logits; pass their logarithms instead"
        )


def find_first_nan_row(values: np.ndarray) -> tuple[int, ...]:
    """Return the index of the first row whose first value is NaN."""
    return find_first_failure(values[..., 0], lambda x: x == x) or ()


def get_source_row_index(rows: np.ndarray, index: tuple[int, ...]) -> tuple[int, ...]:
    """Return the index of the row of `rows` that broadcasts to `index`."""
    batch_shape = rows.shape[:-1]
    trailing_index = index[len(index) - len(batch_shape) :]
    return tuple(i % size for i, size in zip(trailing_index, batch_shape, strict=True))


def make_index_locator(axis: int) -> IndexLocator:
    """Return the locator for an array whose classes lie along `axis`."""

    def locate_index(index: tuple[Any, ...]) -> tuple[Any, ...]:
        class_axis = axis % len(index)
        return *index[:class_axis], index[-1], *index[class_axis:-1]

    return locate_index


def _format_row_name(name: str, row: tuple[int, ...], locate: IndexLocator) -> str:
    index = locate((*row, ":"))
    return f"the row {format_element_name(name, index)}" if len(index) > 1 else name


def validate_logits_row(
    rows: np.ndarray, name: str, index: tuple[int, ...], locate: IndexLocator
) -> None:
    """Raise if the row at `index` has no softmax."""
    row = get_source_row_index(rows, index)
    values, row_name = widen_bfloat16(rows[row]), _format_row_name(name, row, locate)
    if column := find_first_failure(values, lambda x: x < np.inf):
        raise ValueError(
            f"{format_element_name(name, locate(row + column))} is {values[column]}, so {row_name} "
            "has no softmax; logits must be finite, or -inf to mask an outcome"
        )
    if values.max() == -np.inf:
        raise ValueError(f"{row_name} is wholly masked with -inf; exclude it, or unmask an outcome")


def validate_topk_row(
    indices: np.ndarray, log_probs: np.ndarray, class_count: int, row_name: str
) -> None:
    """Raise unless one row of indices and log-probabilities is part of a distribution."""
    log_probs = widen_bfloat16(log_probs).astype(np.float64)
    with np.errstate(all="ignore"):
        total = np.exp(log_probs).sum()
    if not total <= 1 + SOFT_TARGET_TOLERANCE:
        raise ValueError(
            f"the top-k probabilities of {row_name} sum to {total:.6g}; pass log-probabilities "
            "over the full vocabulary, as from log_softmax(-1).topk(k), not logits or probabilities"
        )
    classes, counts = np.unique(indices[log_probs > -np.inf], return_counts=True)
    for index, count in zip(classes.tolist(), counts.tolist(), strict=True):
        if count > 1 or not 0 <= index < class_count:
            raise ValueError(
                f"the top-k indices of {row_name} must be distinct and from 0 to "
                f"{class_count - 1}, but {index} occurs {count} time{'s' * (count > 1)}; mark "
                "padding with a log-probability of -inf"
            )


def raise_class_index_error(
    name: str, index: tuple[Any, ...], target: int, class_count: int
) -> NoReturn:
    """Report a target that is out of range."""
    raise ValueError(
        f"{format_element_name(name, index)} is {target}, which is out of range: with "
        f"{class_count} outcomes, a class index is from 0 to {class_count - 1}"
    )


def raise_soft_target_error(
    rows: np.ndarray, index: tuple[int, ...], locate: IndexLocator
) -> NoReturn:
    """Report soft targets that are not a distribution."""
    row = get_source_row_index(rows, index)
    values = widen_bfloat16(rows[row])
    advice = "for class indices, pass integers with one for each row"
    if column := find_first_failure(values, lambda x: (x >= 0) & (x <= 1 + SOFT_TARGET_TOLERANCE)):
        raise ValueError(
            f"{format_element_name('target', locate(row + column))} is {values[column]}, but soft "
            f"targets are probabilities that sum to 1; {advice}"
        )
    raise ValueError(
        f"{_format_row_name('target', row, locate)} sums to {values.sum(dtype=np.float64):.6g}, "
        f"but soft targets must sum to 1; divide them by their sum or, {advice}"
    )
