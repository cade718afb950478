"""Numba's compiler pipeline, reduced to one optimization of each kernel.

By default Numba optimizes a function three times and generates its machine code, and then repeats
that in each caller. Here a helper stays unoptimized IR until it is linked into a kernel.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Machine code from a single run of LLVM's optimizer."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass_manager, pass_builder = self._codegen._module_pass_manager()
        pass_manager.run(self._final_module, pass_builder)


class _HelperLibrary(KernelLibrary):
    """IR that exists only to be linked, and so has no address for a Python environment."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelCompiler(Compiler):  # type: ignore[misc]
    """The pipeline of kernels, and of helpers, which are those that Python cannot call."""

    def define_pipelines(self) -> Any:
        """Select the library, and return Numba's own passes."""
        state = self.state
        library_type = _HelperLibrary if state.flags.no_cpython_wrapper else KernelLibrary
        state.library = library_type(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


def raise_jit_disabled_error(*_: object) -> None:
    """Stand in for every kernel when Numba's compiler is disabled."""
    raise RuntimeError(
        "infobits generates its kernels with Numba's compiler, and cannot run with "
        "NUMBA_DISABLE_JIT=1; unset that variable"
    )
