import contextlib
import dataclasses
import importlib.util
import os
import warnings

import numpy as np
import pytest
import torch

from infobits.torch import _autograd, _backends, _drop_ins
from infobits.torch._backends import linear

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # which Triton reads when it is imported


@contextlib.contextmanager
def use_interpreter(monkeypatch):
    """Run the Triton kernels on CPU tensors."""
    from triton.language import core
    from triton.runtime import interpreter

    def call_function(function, *arguments, **options):
        """Patch triton.language only if it needs it. The interpreter does so at every call."""
        if core.is_builtin(core.full) and function.fn.__module__.startswith("triton."):
            interpreter._patch_lang(function.fn)
        return function.rewrite()(*arguments, **options)

    def convert_float(values, source_type, target_type, _):
        """Round to the nearest bfloat16, as a GPU does. The interpreter truncates."""
        tensor = torch.from_numpy(values.copy())
        if target_type.is_bf16():
            return tensor.bfloat16().view(torch.uint16).numpy()
        return tensor.view(torch.bfloat16).float().numpy()

    builder = interpreter.interpreter_builder
    options = dataclasses.replace(builder.options, sanitize_overflow=False)  # as in a launch
    monkeypatch.setattr(builder, "options", options)
    monkeypatch.setattr(interpreter, "_convert_float", convert_float)
    monkeypatch.setattr(interpreter.InterpretedFunction, "__call__", call_function)
    monkeypatch.setattr(_backends, "_supports_triton", lambda tensor: tensor.is_cpu)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN slice")
        yield


@pytest.fixture(params=["cpu", "eager", "triton"])
def route(request, monkeypatch):
    """Run a test on each backend, and on the GPU if there is one."""
    name = request.param
    if name == "cpu" and not _backends.HAS_CPU_KERNELS:
        pytest.skip("the CPU kernels need Python 3.15")
    if name == "triton" and not importlib.util.find_spec("triton"):
        pytest.skip("Triton is not installed")
    if name != "cpu":
        monkeypatch.setattr(_drop_ins, "HAS_CPU_KERNELS", False)  # the shortcut for small batches
    if name == "eager":
        for module in (_autograd, linear):
            monkeypatch.setattr(module, "select_backend", lambda *_: "eager")
    is_interpreted = name == "triton" and DEVICE == "cpu"
    context = use_interpreter(monkeypatch) if is_interpreted else contextlib.nullcontext()
    with torch.device("cpu" if name == "cpu" else DEVICE), context:
        torch.manual_seed(0)
        yield name


@pytest.fixture
def dtype(route):
    """The widest dtype that the route's kernels compute."""
    return torch.float32 if route == "triton" else torch.float64
