"""Measures of Dask arrays whose rows are split into chunks: first the totals, then the terms."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from ..._core.dask_arrays import call_on_chunks
from ..._core.validation import as_real_array, format_element_name
from ..._jit.map_reduce import MapReduceSpec
from ..._jit.memory import DOUBLE_DOUBLE
from .inputs import check_totals, check_weights
from .rows import (
    WEIGHTS_OR_EMPTY,
    Bounds,
    InvalidRowError,
    Measure,
    as_double_double,
    compute_row_totals,
    evaluate_rows,
)


def _compute_chunk_total(name: str, chunk: np.ndarray) -> np.ndarray:
    try:
        totals = compute_row_totals(as_real_array(chunk, name), WEIGHTS_OR_EMPTY)
        return as_double_double(totals)[..., None]
    except InvalidRowError, OverflowError:
        check_weights(chunk, partial(format_element_name, name))
        raise ValueError(f"the total of {name} is out of range; scale it down") from None


def _merge_chunk_totals(name: str, bounds: Bounds, parts: np.ndarray) -> np.ndarray:
    try:
        return compute_row_totals(parts, bounds)
    except InvalidRowError:
        check_totals(parts.real, (parts.ndim - 1,), bounds, lambda _: f"a distribution in {name}")
        raise


def _compute_totals(name: str, x: Any, bounds: Bounds) -> Any:
    """Return a Dask array of the validated totals of the rows of `x`."""
    compute_part = partial(call_on_chunks, partial(_compute_chunk_total, name))
    meta, batch_chunks = np.empty((0,) * x.ndim), x.chunks[:-1]
    parts = x.map_blocks(compute_part, chunks=(*batch_chunks, 1), meta=meta.astype(DOUBLE_DOUBLE))
    merge_parts = partial(_merge_chunk_totals, name, bounds)
    return parts.rechunk({-1: -1}).map_blocks(merge_parts, chunks=(*batch_chunks, 3), meta=meta)


def _compute_chunk_sum(spec: MapReduceSpec, *pairs: np.ndarray) -> np.ndarray:
    """Sum the terms of a chunk of each operand. Each is followed by the totals of its rows."""
    measure = Measure(lambda rows: rows.reduce_terms(spec), normalized=bool(spec.row_field_counts))
    chunks, totals = pairs[::2], pairs[1::2]
    return evaluate_rows(measure, chunks, [WEIGHTS_OR_EMPTY] * len(chunks), totals)[..., None]


def evaluate_chunked_rows(
    measure: Measure, names: Sequence[str], rows: Sequence[Any], bounds: Bounds
) -> Any:
    """Evaluate an `additive` measure in nats, without holding any complete row."""
    axes = tuple(range(max(x.ndim for x in rows)))
    arguments: list[Any] = []
    for name, x in zip(names, rows, strict=True):
        totals = _compute_totals(name, x, bounds if measure.normalized else WEIGHTS_OR_EMPTY)
        arguments += [x, axes[-x.ndim :], totals, (*axes[-x.ndim : -1], -1)]  # -1: the fields
    assert measure.additive is not None
    add = partial(_compute_chunk_sum, measure.additive)
    options = {"adjust_chunks": {axes[-1]: 1}, "meta": np.empty((0,) * len(axes))}
    values = da.blockwise(add, axes, *arguments, concatenate=True, **options).sum(axis=-1)
    return measure.clip_values(values, rows[0].shape[-1])
