"""Dask arrays, whose measures are Dask arrays too."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
lazy import dask.array as da

from .validation import as_array, validate_axis


def is_dask_array(value: Any) -> bool:
    """Return whether `value` is a Dask array, without importing Dask."""
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def as_dask_array(value: Any) -> Any:
    """Wrap any array-like as a Dask array."""
    return value if is_dask_array(value) else da.asarray(as_array(value, "input"))


def move_outcomes_last(arguments: dict[str, Any], axis: int) -> list[Any]:
    """Convert to Dask arrays, and move `axis`, which indexes the broadcast shape, to the end."""
    arrays = [as_dask_array(value) for value in arguments.values()]
    ndim = max(array.ndim for array in arrays)
    axis = validate_axis(axis, ndim, next(iter(arguments)))
    rows = [
        x if x.ndim == 1 else np.moveaxis(x[(None,) * (ndim - x.ndim)], axis, -1) for x in arrays
    ]
    if len({x.shape[-1] for x in rows}) > 1 or not rows[0].shape[-1] > 0:
        lengths = [f"{name} has {x.shape[-1]}" for name, x in zip(arguments, rows, strict=True)]
        raise ValueError(
            f"the outcome counts must be known, equal and positive, but {' and '.join(lengths)}"
        )
    return rows


def call_on_chunks(function: Callable[..., Any], *chunks: np.ndarray) -> np.ndarray:
    """Call `function`, and note in its errors that their indices are relative to the chunk."""
    try:
        return np.asarray(function(*chunks))
    except ValueError as error:
        raise ValueError(f"{error} (positions count within one chunk)") from None


def map_whole_rows(function: Callable[..., Any], rows: Sequence[Any], *per_row: Any) -> Any:
    """Apply `function` to chunks of complete rows, and to matching chunks of per-row values."""
    rechunked = [
        x if x.numblocks[-1] == 1 else x.rechunk(("auto",) * (x.ndim - 1) + (-1,)) for x in rows
    ]
    signature = ",".join(["(i)"] * len(rows) + ["()"] * len(per_row)) + "->()"
    call, meta = functools.partial(call_on_chunks, function), np.empty(0)
    return da.apply_gufunc(call, signature, *rechunked, *per_row, meta=meta, allow_rechunk=True)
