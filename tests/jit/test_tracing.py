"""Traced operators, control flow, loads and stores, against NumPy."""

import functools
import operator

import numpy as np
import pytest

from infobits._jit.control_flow import MutableVariables, emit_if, emit_if_else, emit_range
from infobits._jit.memory import BFLOAT16, DOUBLE_DOUBLE
from infobits._jit.tracing import compile_kernel, compile_traced_function
from infobits._jit.values import F64, Value, fma, maximum, sqrt, where

LANE_COUNTS = [4, 8, 16]


def run_kernel(body, *arrays):
    compile_kernel(body, [array.dtype for array in arrays], arrays[0].ndim)(arrays)


ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]
COMPARISONS = [operator.lt, operator.le, operator.eq, operator.ne, operator.ge, operator.gt]


def emit_operators(lanes, operands, out):
    for start in emit_range(0, out.shape[1], lanes):
        count = out.shape[1] - start
        a, b = (operands.load_number([row, start], 1, count, lanes).high for row in range(2))
        results = [function(*pair) for function in ARITHMETIC for pair in ((a, b), (2.0, b))]
        for function in COMPARISONS:
            masks = function(a, b), function(a, 0), function(0, a)
            results += [where(mask, a.make_constant(1), 0) for mask in masks]
        for row, result in enumerate([*results, -a, abs(a), sqrt(a), maximum(a, b)]):
            out.store_vector([row, start], 1, count, result)


@pytest.mark.parametrize("lanes", LANE_COUNTS)
def test_operators_follow_ieee_754(lanes):
    numbers = [0.0, -0.0, 5e-324, -1.5, 3.0, np.inf, np.nan]
    a, b = operands = np.array(np.meshgrid(numbers, numbers)).reshape(2, -1)
    with np.errstate(all="ignore"):
        expected = [function(*pair) for function in ARITHMETIC for pair in ((a, b), (2.0, b))]
        expected += [f(*pair) for f in COMPARISONS for pair in ((a, b), (a, 0), (0, a))]
        expected += [-a, abs(a), np.sqrt(a), np.where(a > b, a, b)]
    out = np.empty((len(expected), len(a)))
    run_kernel(functools.partial(emit_operators, lanes), operands, out)
    np.testing.assert_array_equal(out, expected)


def test_python_branch_on_a_traced_value_raises():
    def emit_branch(out):
        if out.load_item([0]) == 0:
            out.store_item([0], out.load_item([1]))

    with pytest.raises(TypeError, match="unknown at compile time"):
        run_kernel(emit_branch, np.zeros(2))


def test_loops_branches_and_fused_multiply_add():
    def emit_body(values, out):
        total = MutableVariables([out.load_item([0])])
        for index in emit_range(1, values.shape[0], 2):
            x = values.load_item([index])
            with emit_if(x != 3):
                term = emit_if_else(x < 0, functools.partial(abs, x), functools.partial(sqrt, x))
                total.set([total.get()[0] + term])
        out.store_item([0], total.get()[0])
        x = values.load_item([0])
        out.store_item([1], fma(x, x, -(x * x)))

    out = np.array([100.0, 0.0])
    run_kernel(emit_body, np.array([1 + 2**-30, -2, 7, 3, 7, 16]), out)
    assert out.tolist() == [106, 2**-60]


def emit_copy(lanes, source, high, low):
    for start in emit_range(0, high.shape[0], lanes):
        count = high.shape[0] - start
        number = source.load_number([start], 0, count, lanes)
        high.store_rounded([start], 0, count, number.high)
        if number.low is not None:
            low.store_rounded([start], 0, count, number.low)


@pytest.mark.parametrize(
    ("lanes", "dtype"), [(4, "i8"), (4, "f8"), (8, "f2"), (8, "f8"), (16, "i1"), (16, "u4")]
)
def test_loads_and_stores_stay_within_any_view(lanes, dtype):
    source = np.arange(-40, 40).astype(dtype)
    for length in (1, lanes - 1, lanes, 2 * lanes + 1):
        for view in (source[:length], source[::-2][:length], source[7:8]):
            for step in (1, 2):
                buffer, expected = np.full((2, 99), -1.0)
                expected[: length * step : step] = view
                out = buffer[: length * step : step]
                run_kernel(functools.partial(emit_copy, lanes), view, out, np.zeros(length))
                np.testing.assert_array_equal(buffer, expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (np.array([2**63 - 1, -(2**60) - 3]), [[2.0**63, -(2.0**60)], [-1, -3]]),
        (np.array([2**64 - 1, 5], np.uint64), [[2.0**64, 5], [-1, 0]]),
        (np.array([1 + 1e-20j, 2], DOUBLE_DOUBLE), [[1, 2], [1e-20, 0]]),
    ],
)
def test_wide_dtypes_load_their_remainder(source, expected):
    out = np.zeros((2, 2))
    run_kernel(functools.partial(emit_copy, 4), source, *out)
    np.testing.assert_array_equal(out, expected)


def test_narrow_stores_round_to_nearest_even():
    source = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-11, 1 + 3 * 2**-11, -1e-7, 7e4, np.nan])
    half, bfloat, unused = np.empty(7, np.float16), np.empty(7, BFLOAT16), np.zeros(7)
    for out in (half, bfloat):
        run_kernel(functools.partial(emit_copy, 8), source, out, unused)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(half, source.astype(np.float16))
    widened = (bfloat.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    np.testing.assert_array_equal(widened[[0, 1, 2, 6]], [1, 1 + 2**-6, 1, np.nan])


def emit_shape_and_last_item(values, out):
    for axis, length in enumerate(values.shape):
        out.store_item([0, 0, axis], length.cast("sitofp", F64))
    out.store_item([0, 0, 3], values.load_item([length - 1 for length in values.shape]))


@pytest.mark.parametrize("shape", [(), (4,), (3, 4), (2, 3, 4)])
def test_missing_leading_axes_have_length_one(shape):
    values, out = np.random.default_rng(0).random(shape), np.empty(4)
    compile_kernel(emit_shape_and_last_item, [out.dtype] * 2)((values, out))
    assert out.tolist() == [*[1] * (3 - len(shape)), *shape, values.flat[-1]]


@pytest.mark.parametrize("arrays", [(np.float64(1), np.empty(4)), (np.empty(4),), None])
def test_arguments_other_than_the_arrays_raise(arrays):
    with pytest.raises(TypeError):
        compile_kernel(emit_shape_and_last_item, [np.dtype(float)] * 2)(arrays)


def test_function_of_scalars_returns_a_tuple():
    def emit_body(builder, arguments):
        count, x, y = (Value(builder, argument) for argument in arguments)
        return [count.cast("sitofp", F64) * x, x - y]

    assert compile_traced_function(emit_body, "L(dd)")((3, (0.5, 2))) == (1.5, -1.5)
