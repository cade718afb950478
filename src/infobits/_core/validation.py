"""Convert user input to arrays, and locate invalid elements."""

import contextlib
import decimal
import numbers
import operator
import struct
import sys
from collections.abc import Callable, Sequence, ValuesView
from typing import Any

import numpy as np

from .._jit.memory import BFLOAT16, DOUBLE_DOUBLE
from .recognition import is_tensor

_KERNEL_DTYPES = frozenset(map(np.dtype, "?bBhHiIlLqQefd")) | {DOUBLE_DOUBLE}
"""The dtypes that kernels read in place."""

_SCAN_BLOCK_SIZE = 1 << 16


def as_readonly_view(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, since Numba compiles a kernel again for writable arrays."""
    view = array.view()
    view.setflags(write=False)
    return view


def _convert_tensor(tensor: Any, keep_bfloat16: bool) -> np.ndarray:
    torch = sys.modules["torch"]
    if keep_bfloat16 and tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.uint16).numpy(force=True).view(BFLOAT16)
    if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype is not torch.float16:
        tensor = tensor.detach().float()
    return tensor.numpy(force=True)


def _convert_sequence(items: Sequence[Any], name: str) -> np.ndarray:
    if len(items) > 64 and (code := {int: "q", float: "d"}.get(type(items[0]))):
        with contextlib.suppress(struct.error, TypeError):  # several times faster than NumPy
            return np.frombuffer(bytearray(struct.Struct(f"{len(items)}{code}").pack(*items)), code)
    try:
        array = np.asarray(items)
    except ValueError as error:
        raise ValueError(f"{name} must have rows of equal length: {error}") from None
    except TypeError, RuntimeError:  # tensors that NumPy cannot convert
        return as_array([as_array(item, f"{name}[{i}]") for i, item in enumerate(items)], name)
    if array.ndim > 1 and "numpy.ma" in sys.modules:
        _validate_unmasked(items, name, array.ndim)
    return array


def _validate_unmasked(values: Any, name: str, ndim: int) -> None:
    """Raise for masked entries in `values` or its nested lists, whose masks NumPy would drop."""
    if hasattr(values, "_mask") and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; give their values with {name}.filled(0)")
    if isinstance(values, (list, tuple)) and (
        ndim > 2 or not {list, tuple, np.ndarray}.issuperset(map(type, values))
    ):
        for index, item in enumerate(values if ndim > 1 else ()):
            _validate_unmasked(item, f"{name}[{index}]", ndim - 1)


def as_array(values: Any, name: str, *, keep_bfloat16: bool = False) -> np.ndarray:
    """Convert an array-like or a tensor to an array of any dtype, without a copy where possible.

    Tensors are detached and copied to the host. Floats that NumPy lacks are widened to float32,
    unless `keep_bfloat16` asks for a `BFLOAT16` view. Masked entries raise `ValueError`.
    """
    if isinstance(values, (list, tuple)):
        values = _convert_sequence(values, name)
    elif type(values) is not np.ndarray:
        if isinstance(values, ValuesView):
            return as_array(list(values), name)
        if is_tensor(values):
            return _convert_tensor(values, keep_bfloat16)
        _validate_unmasked(values, name, 0)
        values = np.asarray(values)
    if values.dtype.isbuiltin == 2 and "float" in values.dtype.name:  # ml_dtypes, as in JAX
        is_viewed = keep_bfloat16 and values.dtype.name == "bfloat16"
        return values.view(BFLOAT16) if is_viewed else values.astype(np.float32)
    return values


def as_real_array(values: Any, name: str) -> np.ndarray:
    """Convert `values` to an array of real numbers, without a copy if it is one already."""
    if type(values) is np.ndarray and values.dtype.kind in "fiub":
        return values
    array = as_array(values, name)
    if array.dtype.kind in "fiub":
        return array
    if array.dtype.kind == "O":
        return _convert_objects(array, name)
    advice = "; for samples of labels, use infobits.estimate" if array.dtype.kind in "UST" else ""
    raise TypeError(f"{name} must hold real numbers, not {array.dtype}{advice}")


def _convert_objects(array: np.ndarray, name: str) -> np.ndarray:
    for index, item in np.ndenumerate(array):
        if not isinstance(item, numbers.Real | decimal.Decimal | np.bool_):
            raise TypeError(
                f"{name} must hold real numbers, but {format_element_name(name, index)} is "
                f"{item!r:.60}; for samples of labels, use infobits.estimate"
            )
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number above 1.8e308; scale it down") from None


def as_kernel_input(block: np.ndarray) -> np.ndarray:
    """Convert `block` if it is byte-swapped or of extended precision."""
    if block.dtype in _KERNEL_DTYPES:
        return block
    if block.dtype.itemsize <= 8:
        return block.astype(block.dtype.newbyteorder("="))
    with np.errstate(all="ignore"):
        pairs = block.astype(np.float64).astype(DOUBLE_DOUBLE)
        pairs.imag = block - pairs.real
    return pairs


def validate_axis(axis: int, ndim: int, name: str) -> int:
    """Check `axis`, and return it as a non-negative index."""
    if not hasattr(axis, "__index__"):
        raise TypeError(f"axis must be an integer, not {axis!r}; flatten {name} to use all of it")
    if not -ndim <= operator.index(axis) < ndim:
        raise ValueError(f"axis {axis} is out of range for {name}, which has {ndim} dimension(s)")
    return operator.index(axis) % ndim


def format_element_name(name: str, index: tuple[Any, ...]) -> str:
    """Format an element as an indexing expression, such as p[2, 5]."""
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def find_first_failure(
    array: np.ndarray, predicate: Callable[[np.ndarray], np.ndarray]
) -> tuple[int, ...] | None:
    """Return the index of the first element that fails `predicate`, in bounded memory."""
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat
    for start in range(0, array.size, _SCAN_BLOCK_SIZE):
        with np.errstate(all="ignore"):
            failures = np.flatnonzero(~predicate(flat[start : start + _SCAN_BLOCK_SIZE]))
        if failures.size:
            return tuple(map(int, np.unravel_index(start + failures[0], array.shape)))
    return None
