"""Apply a traced function of several numbers to arrays that broadcast."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._jit.map_reduce import Fields, MapReduceSpec, compile_map_reduce
from .._jit.memory import Number
from .._jit.values import Value
from .reduction import map_elements, map_rows

_FLOAT64 = np.dtype(np.float64)


@functools.cache
def _make_spec(term: Callable[..., Value], broadcasts: bool) -> MapReduceSpec:
    def compute_term(numbers: list[Number], fields: list[Fields]) -> list[Value]:
        return [term(*(number.high for number in numbers)) * fields[0][0]]

    return MapReduceSpec(compute_term, row_field_counts=(1,), broadcasts=broadcasts)


def apply_elementwise(
    term: Callable[..., Value], operands: Sequence[Any], unit: float = 1.0
) -> np.ndarray:
    """Evaluate `term` elementwise and divide it by `unit`, without expanding any operand."""
    arrays = [np.asarray(x, _FLOAT64) for x in operands]
    factor, out = np.array(1 / unit, ndmin=1), np.empty(np.broadcast(*arrays).shape)
    if out.size == 1:  # with minimal overhead
        kernel = compile_map_reduce(_make_spec(term, True), False, False, *[_FLOAT64] * len(arrays))
        kernel((*arrays, factor, out))
    elif all(x.size == 1 or (x.size == out.size and x.flags.contiguous) for x in arrays):
        spec = _make_spec(term, any(x.size == 1 for x in arrays))
        map_rows(spec, [x.reshape(1, 1, -1) for x in arrays], [factor], out.reshape(1, 1, -1))
    else:
        return map_elements(_make_spec(term, True), np.broadcast_arrays(*arrays), [factor])
    return out
