"""Lazy compilation, with a disk cache whose entries are verified before they are loaded."""

import contextlib
import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import llvmlite
import numba
from numba.core.caching import CodeLibraryCacheImpl, FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from .compiler import KernelCompiler, raise_jit_disabled_error
from .fingerprint import compute_fingerprint

_CHECKSUM_SIZE = 32
_CODEGEN_SETTINGS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would inherit a lock that is never released.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


class _CacheFiles(IndexDataCacheFile):  # type: ignore[misc]
    """One file for each key, named by the key's hash and prefixed with a checksum.

    Numba numbers its files through an index, so two processes that compile concurrently can leave
    one signature pointing to the other's code. It also runs corrupted machine code unchecked.
    """

    def _get_path(self, key: bytes) -> Path:
        number = int.from_bytes(hashlib.sha256(key).digest()[:8])
        return Path(self._data_path(self._data_name(number)))

    def save(self, key: bytes, data: Any) -> None:
        payload = self._dump(data)
        with self._open_for_write(self._get_path(key)) as file:
            file.write(hashlib.sha256(key + payload).digest() + payload)

    def load(self, key: bytes) -> Any:
        contents = self._get_path(key).read_bytes()
        checksum, payload = contents[:_CHECKSUM_SIZE], contents[_CHECKSUM_SIZE:]
        return pickle.loads(payload) if hashlib.sha256(key + payload).digest() == checksum else None


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache, keyed on the fingerprint of `function`, the CPU and the compiler."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(self._cache_path, self._impl.filename_base, None)

    def _index_key(self, signature: Any, codegen: Any) -> bytes:
        settings = [getattr(numba.config, name) for name in _CODEGEN_SETTINGS]
        compiler = numba.__version__, llvmlite.__version__, settings, codegen.magic_tuple()
        fingerprint = compute_fingerprint((self._py_func, KernelCompiler))
        return repr((signature, compiler, fingerprint)).encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all its implementations, which takes a quarter of a second and
        # is needed only to compile. Kernels allocate nothing, so they link without them.
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, result)


class _LibraryCacheImpl(CodeLibraryCacheImpl):  # type: ignore[misc]
    _filename_prefix = "traced"


class _LibraryCache(_KernelCache):
    _impl_class = _LibraryCacheImpl


@functools.cache
def open_library_cache(function: Callable[..., Any]) -> Any:
    """Return the cache of the LLVM libraries that `function` generates, keyed on their names."""
    with contextlib.suppress(RuntimeError):  # no directory is writable: compile in each process
        return _LibraryCache(function)
    return NullCache()


def jit_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call. The kernel releases the GIL and may not allocate."""
    if numba.config.DISABLE_JIT:
        return cast(Function, raise_jit_disabled_error)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = numba.njit(pipeline_class=KernelCompiler, **options)(function)
    with contextlib.suppress(RuntimeError):  # no directory is writable
        dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def jit_helper[Function: Callable[..., Any]](function: Function, inline: bool = False) -> Function:
    """Let kernels call `function`, which stays a Python function too."""
    options = {"forceinline": True} if inline else {}
    return cast(Function, register_jitable(pipeline_class=KernelCompiler, **options)(function))


def jit_inlined_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a `jit_helper` that is inlined regardless of its size."""
    return jit_helper(function, inline=True)
