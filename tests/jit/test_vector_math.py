"""Vector logarithms and exponentials against mpmath, at each vector width and precision."""

import functools
from pathlib import Path
from unittest import mock

import mpmath
import numpy as np
import pytest

from infobits._jit import vector_math
from infobits._jit.control_flow import emit_range
from infobits._jit.tracing import compile_kernel
from infobits._jit.values import F32, F64
from tests.subprocesses import run_python

# The float64 lanes of a register (AVX2 or AVX-512), the registers of a vector, and the dtype.
LAYOUTS = [(lanes, count, dtype) for lanes in (4, 8) for count in (1, 2) for dtype in ("f8", "f4")]

GENERIC_CPU_MEASURES = ["kl_divergence", "js_divergence", "renyi_divergence-7.5"]

FUNCTIONS = {
    "log_ratio": (
        lambda x, y: vector_math.compute_log_ratio(x, y).value,
        lambda x, y: mpmath.log(x / y),
    ),
    "log1p": (vector_math.log1p, mpmath.log1p),
    "exp": (lambda z: vector_math.exp(z).value, mpmath.exp),
    "expm1": (lambda z: vector_math.exp(z).minus_one, mpmath.expm1),
    "bounded_exp": (vector_math.compute_bounded_exp, mpmath.exp),
    "exp_remainder": (vector_math.compute_exp_remainder, lambda z: mpmath.expm1(z) - z),
}


def emit_functions(register_lanes, register_count, operands, out):
    element = F64 if out.dtype == np.float64 else F32
    lanes = register_lanes * register_count * 8 // out.dtype.itemsize
    with mock.patch.object(vector_math, "LANES", register_lanes):  # selects that CPU's code
        for start in emit_range(0, out.shape[1], lanes):
            count = out.shape[1] - start
            x, y = (
                operands.load_number([row, start], 1, count, lanes).high.to_precision(element)
                for row in range(2)
            )
            for row, (name, (function, _)) in enumerate(FUNCTIONS.items()):
                result = function(x, y) if name == "log_ratio" else function(x)
                out.store_rounded([row, start], 1, count, result)


def evaluate_function(name, layout, *operands):
    """Evaluate one function, with a kernel for all of them, which compiles faster."""
    arguments = np.array([operands[0], operands[-1]], layout[2])
    out = np.empty((len(FUNCTIONS), arguments.shape[1]), layout[2])
    body = functools.partial(emit_functions, *layout[:2])
    compile_kernel(body, [out.dtype] * 2, 2)((arguments, out))
    return out[list(FUNCTIONS).index(name)]


@functools.cache
def make_cases(name, dtype):
    rng, limit = np.random.default_rng(0), 705 if dtype == "f8" else 85
    wide, unit = rng.uniform(-limit, limit, 201), rng.uniform(-1, 1, 201)
    small = np.exp(-30 * rng.random(201)) * rng.choice([-1, 1], 201)
    if name == "log_ratio":
        x = np.exp(wide)
        operands = np.tile(x, 3), np.r_[x[::-1], x * 2**unit, x * (1 + small / 2)]
    elif name == "log1p":
        operands = (np.r_[0, np.exp(wide), abs(unit)],)
    else:
        operands = (np.r_[0, small, unit, [] if name == "exp_remainder" else wide],)
    operands = [x.astype(dtype) for x in operands]
    with mpmath.workdps(50):
        arguments = zip(*(map(mpmath.mpf, x.tolist()) for x in operands), strict=True)
        return operands, np.array([FUNCTIONS[name][1](*x) for x in arguments], float)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_relative_error_is_a_few_ulp(name, layout):
    operands, expected = make_cases(name, layout[2])
    tolerance = (8 if name == "exp_remainder" else 3) * np.finfo(layout[2]).eps
    np.testing.assert_allclose(evaluate_function(name, layout, *operands), expected, tolerance)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_exp_of_special_values(layout):
    arguments = [-np.inf, -800, 0, np.nan]
    bounded = evaluate_function("bounded_exp", layout, arguments)
    np.testing.assert_array_equal(bounded, [0, 0, 1, np.nan])
    saturated = evaluate_function("exp", layout, [-np.inf, 1e4, np.inf])
    assert saturated[0] == 0 and 1e38 < saturated[1] == saturated[2] < np.inf


def test_cpu_without_avx_or_fma():
    measures = Path(__file__).parents[1] / "measures"
    arguments = [
        *(
            f"{measures}/test_accuracy.py::test_hard_inputs[{name}]"
            for name in GENERIC_CPU_MEASURES
        ),
        f"{measures}/test_accuracy.py::test_every_float16_is_read_exactly",
        f"{measures}/test_pairwise.py::test_hard_rows[kl_divergence]",
        f"{Path(__file__).with_name('test_tracing.py')}::test_narrow_stores_round_to_nearest_even",
        *("-p", "no:cacheprovider"),
    ]
    code = f"import pytest, sys; sys.exit(pytest.main({arguments}))"
    assert "6 passed" in run_python(code, NUMBA_CPU_NAME="generic")
