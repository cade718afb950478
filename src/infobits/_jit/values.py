"""Scalars and vectors inside a traced kernel.

Numba's auto-vectorizer fails on logarithms, compensated sums and rare branches, so the hot loops
use explicit vectors. As in JAX, a traced function runs once, at compile time, on symbolic values:
each operation on a `Value` appends one instruction to the kernel. Nothing is reordered or fused
unless the code requests it, which makes results reproducible.
"""

from collections.abc import Callable
from typing import Any, overload

import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, config

type Operand = Value | float

CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
LANES = 8 if "+avx512f" in CPU_FEATURES else 4
"""The number of float64 elements in one vector."""
HAS_FLOAT16_CONVERSION = "+f16c" in CPU_FEATURES
"""Whether the CPU converts float16. Where it does not, LLVM's own conversion crashes."""

F64, F32 = ir.DoubleType(), ir.FloatType()
I64, I32, I16 = ir.IntType(64), ir.IntType(32), ir.IntType(16)


def _make_operator(
    float_opcode: str, integer_opcode: str, swap: bool = False
) -> Callable[..., Value]:
    def emit_operation(self: Value, other: Operand) -> Value:
        a, b = _broadcast_operands(other, self) if swap else _broadcast_operands(self, other)
        return a.wrap_instruction(
            getattr(a.builder, float_opcode if a.is_float else integer_opcode)(a.ir, b.ir)
        )

    return emit_operation


def _make_comparison(symbol: str) -> Callable[..., Value]:
    def emit_comparison(self: Value, other: Operand) -> Value:
        a, b = _broadcast_operands(self, other)
        compare = a.builder.fcmp_ordered if a.is_float else a.builder.icmp_signed
        return a.wrap_instruction(compare(symbol, a.ir, b.ir))

    return emit_comparison


class Value:
    """A float, integer or boolean, or a vector of them. NaN compares as in IEEE 754."""

    def __init__(self, builder: Any, instruction: Any) -> None:
        self.builder = builder
        self.ir = instruction
        vector = isinstance(instruction.type, ir.VectorType)
        self.lanes: int = instruction.type.count if vector else 0
        self.element = instruction.type.element if vector else instruction.type
        self.is_float = not isinstance(self.element, ir.IntType)

    __add__ = __radd__ = _make_operator("fadd", "add")
    __mul__ = __rmul__ = _make_operator("fmul", "mul")
    __sub__, __rsub__ = _make_operator("fsub", "sub"), _make_operator("fsub", "sub", swap=True)
    __truediv__, __rtruediv__ = _make_operator("fdiv", ""), _make_operator("fdiv", "", swap=True)
    __and__, __or__ = _make_operator("", "and_"), _make_operator("", "or_")
    __xor__ = _make_operator("", "xor")
    __lshift__, __rshift__ = _make_operator("", "shl"), _make_operator("", "ashr")
    __lt__, __le__, __gt__, __ge__ = map(_make_comparison, ("<", "<=", ">", ">="))
    equals = __eq__ = _make_comparison("==")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return ~self.equals(other)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is unknown at compile time; use where() or emit_if()")

    def __neg__(self) -> Value:
        return self.wrap_instruction(
            self.builder.fneg(self.ir) if self.is_float else self.builder.neg(self.ir)
        )

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return _call_intrinsic("fabs", self)

    def wrap_instruction(self, instruction: Any) -> Value:
        """Wrap an LLVM instruction of the same kernel."""
        return Value(self.builder, instruction)

    def get_type_with_element(self, element: Any) -> Any:
        """Return the LLVM type with this value's lane count and another element type."""
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def make_constant(self, constant: float) -> Value:
        """Make a constant of this value's type."""
        number = ir.Constant(self.element, float(constant) if self.is_float else int(constant))
        return self.wrap_instruction(
            ir.Constant(self.ir.type, [number] * self.lanes) if self.lanes else number
        )

    def splat(self, lanes: int) -> Value:
        """Broadcast this scalar to every lane of a vector."""
        undefined = ir.Constant(ir.VectorType(self.element, lanes), ir.Undefined)
        return self.wrap_instruction(undefined).replace_lane(0, self).shuffle_lanes([0] * lanes)

    def shuffle_lanes(self, lanes: list[int]) -> Value:
        """Make a vector of the given lanes."""
        order = ir.Constant(ir.VectorType(I32, len(lanes)), [I32(lane) for lane in lanes])
        return self.wrap_instruction(self.builder.shuffle_vector(self.ir, self.ir, order))

    def get_lane(self, index: Value | int) -> Value:
        """Extract one lane as a scalar."""
        position = index.ir if isinstance(index, Value) else I32(index)
        return self.wrap_instruction(self.builder.extract_element(self.ir, position))

    def replace_lane(self, index: Value | int, scalar: Value) -> Value:
        """Return this vector with `scalar` in one lane."""
        position = index.ir if isinstance(index, Value) else I32(index)
        return self.wrap_instruction(self.builder.insert_element(self.ir, scalar.ir, position))

    def cast(self, instruction: str, element: Any) -> Value:
        """Apply one of LLVM's conversions, such as "fpext" or "sitofp"."""
        return self.wrap_instruction(
            getattr(self.builder, instruction)(self.ir, self.get_type_with_element(element))
        )

    def to_precision(self, element: Any) -> Value:
        """Convert this float to float32 or float64."""
        if element == self.element:
            return self
        return self.cast("fpext" if element == F64 else "fptrunc", element)

    def make_lane_indices(self, lanes: int) -> Value:
        """Make the vector 0, 1, 2, … of this integer's type."""
        numbers = [self.element(lane) for lane in range(lanes)]
        return self.wrap_instruction(ir.Constant(ir.VectorType(self.element, lanes), numbers))

    def as_bits(self) -> Value:
        """Reinterpret this float as an integer."""
        return self.cast("bitcast", I64 if self.element == F64 else I32)

    def as_float(self) -> Value:
        """Reinterpret this integer as a float."""
        return self.cast("bitcast", F64 if self.element == I64 else F32)

    def any(self) -> Value:
        """Return whether any lane is true."""
        if not self.lanes:
            return self
        return self.wrap_instruction(self.builder.bitcast(self.ir, ir.IntType(self.lanes))) != 0


def _broadcast_operands(*operands: Operand) -> list[Value]:
    """Give constants and scalars the type of the widest operand."""
    widest = max((x for x in operands if isinstance(x, Value)), key=lambda x: x.lanes)
    values = [x if isinstance(x, Value) else widest.make_constant(x) for x in operands]
    return [x if x.lanes == widest.lanes else x.splat(widest.lanes) for x in values]


def call_function(builder: Any, name: str, return_type: Any, arguments: list[Any]) -> Any:
    """Declare an LLVM intrinsic or a C function, and call it on LLVM values."""
    signature = ir.FunctionType(return_type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _call_intrinsic(name: str, *operands: Operand) -> Value:
    first, *_ = values = _broadcast_operands(*operands)
    suffix = (f"v{first.lanes}" if first.lanes else "") + first.element.intrinsic_name
    result = call_function(
        first.builder, f"llvm.{name}.{suffix}", first.ir.type, [x.ir for x in values]
    )
    return first.wrap_instruction(result)


def where(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Select lane by lane, evaluating both operands."""
    if not isinstance(condition, Value):  # partial results that merge outside a kernel
        return np.where(condition, if_true, if_false)
    a, b = _broadcast_operands(if_true, if_false)
    if condition.lanes > a.lanes:
        a, b = a.splat(condition.lanes), b.splat(condition.lanes)
    return a.wrap_instruction(a.builder.select(condition.ir, a.ir, b.ir))


@overload
def maximum(a: Value, b: Operand) -> Value: ...
@overload
def maximum(a: np.ndarray, b: np.ndarray) -> np.ndarray: ...
def maximum(a: Any, b: Any) -> Any:
    """Return the larger operand, or `b` if either is NaN. Arrays merge outside a kernel."""
    return where(a > b, a, b) if isinstance(a, Value) else np.maximum(a, b)


@overload
def minimum(a: Value, b: Operand) -> Value: ...
@overload
def minimum(a: np.ndarray, b: np.ndarray) -> np.ndarray: ...
def minimum(a: Any, b: Any) -> Any:
    """Return the smaller operand, or `b` if either is NaN. Arrays merge outside a kernel."""
    return where(a < b, a, b) if isinstance(a, Value) else np.minimum(a, b)


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """Compute a·b + c with one rounding, in software where the CPU lacks the instruction."""
    return _call_intrinsic("fma", a, b, c)


def muladd(a: Operand, b: Operand, c: Operand) -> Value:
    """Compute a·b + c, fused where that is faster."""
    return _call_intrinsic("fmuladd", a, b, c)


def sqrt(x: Value) -> Value:
    """Compute the correctly rounded square root."""
    return _call_intrinsic("sqrt", x)


def call_libm_log(x: Value) -> Value:
    """Call the C library's logarithm on each lane: slow, but correct for subnormal numbers."""
    # Not llvm.log, which the optimizer would hoist out of the rare branches that use it.
    log = cgutils.get_or_insert_function(x.builder.module, ir.FunctionType(F64, [F64]), "log")
    log.attributes.add("nobuiltin")
    for lane in range(x.lanes):
        x = x.replace_lane(lane, x.wrap_instruction(x.builder.call(log, [x.get_lane(lane).ir])))
    return x
