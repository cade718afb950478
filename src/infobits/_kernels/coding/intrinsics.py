"""Traced functions that Numba kernels can call, and their access to one-dimensional arrays."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..._jit.values import I32, I64, Value, call_function


def call_intrinsic(name: str, result_type: Any, *operands: Value) -> Value:
    """Emit a call of the LLVM intrinsic `name`."""
    builder = operands[0].builder
    return Value(builder, call_function(builder, name, result_type, [x.ir for x in operands]))


def shift_right(x: Value, count: Value | int) -> Value:
    """Shift in zeros, where `>>` shifts in the sign bit."""
    amount = count if isinstance(count, Value) else x.make_constant(count)
    return Value(x.builder, x.builder.lshr(x.ir, amount.ir))


def build_vector(scalars: Sequence[Value]) -> Value:
    """Combine scalars of one type into a vector."""
    builder = scalars[0].builder
    vector = ir.VectorType(scalars[0].ir.type, len(scalars))(ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar.ir, I32(lane))
    return Value(builder, vector)


class Pointer:
    """A contiguous one-dimensional array. `NUMBA_BOUNDSCHECK` applies to its loads and stores."""

    def __init__(self, context: Any, builder: Any, array_type: Any, array: Any) -> None:
        fields = context.make_array(array_type)(context, builder, array)
        self._context, self._builder, self._data = context, builder, fields.data
        self.element = context.get_data_type(array_type.dtype)
        self.itemsize: int = context.get_abi_sizeof(self.element)
        self.size = Value(builder, fields.nitems)

    def check_index(self, index: Value) -> None:
        """Emit a bounds check of `index`, if bounds checks are enabled."""
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(self._context, self._builder, index.ir, self.size.ir)

    def get_address(self, index: Value, value_type: Any) -> Value:
        """Return the unchecked address of element `index`, as a pointer to `value_type`."""
        address = self._builder.gep(self._data, [index.ir])
        return Value(self._builder, self._builder.bitcast(address, value_type.as_pointer()))

    def _get_checked_address(self, index: Value | int, value_type: Any) -> Any:
        if not isinstance(index, Value):
            index = self.size.make_constant(index)
        self.check_index(index)
        self.check_index(index + (self._context.get_abi_sizeof(value_type) - 1) // self.itemsize)
        return self.get_address(index, value_type).ir

    def load(self, index: Value | int, value_type: Any = None) -> Value:
        """Load one element, or an unaligned `value_type`, starting at element `index`."""
        address = self._get_checked_address(index, value_type or self.element)
        return Value(self._builder, self._builder.load(address, align=1))

    def load_unsigned(self, index: Value | int) -> Value:
        """Load one integer element, zero-extended to 64 bits."""
        return self.load(index).cast("zext", I64)

    def store(self, index: Value | int, value: Value) -> None:
        """Store a scalar or a vector, starting at element `index`."""
        self._builder.store(value.ir, self._get_checked_address(index, value.ir.type), align=1)


def traced_intrinsic(return_type: Any) -> Callable[[Callable[..., Any]], Any]:
    """Turn a traced function into a Numba intrinsic that returns `return_type`.

    The function receives a `Pointer` for each array, a list of `Value` for each tuple, and a
    `Value` for each scalar. Integers are widened to 64 bits.
    """

    def decorate_function(function: Callable[..., Any]) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def wrap_argument(numba_type: Any, value: Any) -> Any:
                if isinstance(numba_type, types.Array):
                    return Pointer(context, builder, numba_type, value)
                if isinstance(numba_type, types.BaseTuple):
                    return [Value(builder, x) for x in cgutils.unpack_tuple(builder, value)]
                return Value(builder, value)

            result = function(*map(wrap_argument, signature.args, arguments, strict=True))
            if isinstance(result, tuple):
                return context.make_tuple(builder, return_type, [x.ir for x in result])
            return None if result is None else result.ir

        def infer_signature(_: Any, *argument_types: Any) -> Any:
            widened = (types.uint64 if isinstance(x, types.Integer) else x for x in argument_types)
            return return_type(*widened), generate_code

        names = ["typing_context", *inspect.signature(function).parameters]
        parameters = [inspect.Parameter(x, inspect.Parameter.POSITIONAL_OR_KEYWORD) for x in names]
        infer_signature.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        infer_signature.__name__ = function.__name__
        return intrinsic(infer_signature)

    return decorate_function
