"""Turn a function on traced arrays into a kernel.

The kernel is LLVM IR that reads NumPy's array objects directly. It uses Numba's code generator and
cache, but not its compiler pipeline, which takes longer to load than a kernel takes to compile.
"""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import _dynfunc, config
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from .cache import open_library_cache
from .compiler import KernelLibrary, raise_jit_disabled_error
from .fingerprint import compute_fingerprint
from .memory import Array
from .values import F64, I32, I64, Value, call_function, where

type TracedKernel = Callable[[tuple[np.ndarray, ...]], None]
type EmitBody = Callable[[Any, list[Any]], Sequence[Value]]

_POINTER = cgutils.voidptr_t
_ARRAY_OBJECT = ir.LiteralStructType(
    [ir.ArrayType(ir.IntType(8), object.__basicsize__), _POINTER, I32, *[I64.as_pointer()] * 2]
)
"""The start of `PyArrayObject` in NumPy's C ABI: its header, data, ndim, shape and strides."""

_ARRAY_TYPE_SYMBOL = "infobits_ndarray_type"
binding.add_symbol(_ARRAY_TYPE_SYMBOL, id(np.ndarray))

_ARGUMENT_TYPES = {"O!": _ARRAY_OBJECT.as_pointer(), "L": I64, "d": F64}
_BUILTIN_SIGNATURE = ir.FunctionType(_POINTER, [_POINTER] * 3)  # self, args and kwargs
_LIBRARIES: dict[str, Any] = {}  # by symbol name, which may be defined only once


def _unpack_array(builder: Any, pointer: Any, dtype: np.dtype, ndim: int) -> Array:
    """Read the last `ndim` axes of an array object. Missing leading axes have length 1."""
    data, own_ndim, shape, strides = (
        builder.load(cgutils.gep_inbounds(builder, pointer, 0, field)) for field in range(1, 5)
    )
    axes = [Value(builder, own_ndim) - count for count in range(ndim, 0, -1)]
    one = cgutils.alloca_once_value(builder, I64(1))

    def load_entry(entries: Any, axis: Value) -> Value:
        entry = builder.select((axis >= 0).ir, builder.gep(entries, [axis.ir]), one)
        return Value(builder, builder.load(entry))

    lengths = [load_entry(shape, axis) for axis in axes]
    steps = [where(n == 1, 0, load_entry(strides, i)) for n, i in zip(lengths, axes, strict=True)]
    return Array(data, lengths, steps, dtype)


def _emit_function(function: Any, emit_body: EmitBody, argument_format: str) -> None:
    """Emit a function that parses a tuple, runs the body without the GIL, and returns a tuple."""
    module, builder = function.module, ir.IRBuilder(function.append_basic_block())

    def call_with_format(name: str, return_type: Any, first: Any, text: str, rest: Any) -> Any:
        signature = ir.FunctionType(return_type, [_POINTER] * (len(first) + 1), var_arg=True)
        constant = cpu_target.target_context.insert_const_string(module, text)
        return builder.call(ir.Function(module, signature, name), [*first, constant, *rest])

    array_type = ir.GlobalVariable(module, ir.IntType(8), _ARRAY_TYPE_SYMBOL)
    slots, targets = [], []
    for code in re.findall("O!|L|d", argument_format):
        slots.append(cgutils.alloca_once(builder, _ARGUMENT_TYPES[code]))
        targets += [array_type, slots[-1]] if code == "O!" else slots[-1:]
    is_parsed = call_with_format(
        "PyArg_ParseTuple", I32, [function.args[1]], f"({argument_format})", targets
    )
    with builder.if_then(cgutils.is_null(builder, is_parsed)):
        builder.ret(_POINTER(None))
    thread_state = call_function(builder, "PyEval_SaveThread", _POINTER, [])
    results = [x.ir for x in emit_body(builder, [builder.load(slot) for slot in slots])]
    call_function(builder, "PyEval_RestoreThread", ir.VoidType(), [thread_state])
    builder.ret(call_with_format("Py_BuildValue", _POINTER, [], f"({'d' * len(results)})", results))


def compile_traced_function(emit_body: EmitBody, argument_format: str) -> Callable[[Any], Any]:
    """Compile a function of one tuple, or load it from the cache.

    Args:
        emit_body: Takes an LLVM builder and the flattened arguments, and returns float64 scalars,
            which the function returns as a tuple. It must be covered by `compute_fingerprint`.
        argument_format: The tuple's format for `PyArg_ParseTuple`: "L" for an int64, "d" for a
            float64, "O!" for an array, and parentheses for a nested tuple.
    """
    if config.DISABLE_JIT:
        raise_jit_disabled_error()
    name = f"infobits_{compute_fingerprint((_emit_function, emit_body, argument_format))}"
    with global_compiler_lock:
        context, cache = cpu_target.target_context, open_library_cache(compile_traced_function)
        library = _LIBRARIES.get(name) or cache.load_overload(name, context)
        if library is None:
            module = context.create_module(name)
            function = ir.Function(module, _BUILTIN_SIGNATURE, name)
            _emit_function(function, emit_body, argument_format)
            library = KernelLibrary(context.codegen(), name)
            library.add_ir_module(module)
            library.finalize()
            cache.save_overload(name, library)
        _LIBRARIES[name] = library
        address, environment = library.get_pointer_to_function(name), _dynfunc.Environment({})
    return _dynfunc.make_function(sys.modules[__name__], name, "", address, environment, library)


def compile_kernel(
    body: Callable[..., None], dtypes: Sequence[np.dtype], ndim: int = 3
) -> TracedKernel:
    """Trace and compile `body(*arrays)`, or load it from the cache.

    The kernel takes one tuple of arrays with these `dtypes` and up to `ndim` axes each. It checks
    neither, which keeps a call on ten numbers within a microsecond.
    """

    def emit_body(builder: Any, pointers: list[Any]) -> list[Value]:
        body(*(_unpack_array(builder, *pair, ndim) for pair in zip(pointers, dtypes, strict=True)))
        return []

    return compile_traced_function(emit_body, "O!" * len(dtypes))
