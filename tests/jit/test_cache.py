"""The kernel cache: its key, corrupted entries, and environments that cannot compile or write."""

import functools
import importlib
import os
import sys
import time
from dataclasses import replace

import numba
import numpy as np
import pytest

import infobits as ib
from infobits._core.reduction import reduce_rows
from infobits._jit import fingerprint, tracing
from infobits._jit.cache import jit_helper, jit_inlined_helper, jit_kernel, open_library_cache
from infobits._jit.fingerprint import compute_fingerprint
from infobits._jit.map_reduce import MapReduceSpec
from infobits._jit.row_loop import merge_maxima
from infobits._jit.values import Value
from tests.subprocesses import run_python


def add_one(x):
    return x + 1


def compile_add_one():
    """Return whether a new dispatcher loaded its code from the cache."""
    kernel = jit_kernel(add_one)
    assert kernel(41) == 42
    return bool(kernel.stats.cache_hits)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[:40],
        lambda data: data[:-1],
        lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:],
        lambda data: data[:200] + bytes(1000) + data[1200:],
    ],
    ids=["empty", "truncated", "last byte", "bit flip", "zeroed block"],
)
def test_corrupted_entry_is_recompiled(corrupt, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert not compile_add_one()
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(corrupt(path.read_bytes()))
    assert not compile_add_one()
    assert compile_add_one()


def test_entry_of_another_signature_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    for argument in (1, 0.5):
        jit_kernel(add_one)(argument)
    first, second = tmp_path.rglob("*.nbc")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1]), second.write_bytes(contents[0])
    assert not compile_add_one()


def test_bounds_checking_is_part_of_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compile_add_one()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert not compile_add_one()


def make_scaling_term(factor):
    return lambda numbers, _: [numbers[0].high * factor]


def test_specs_that_differ_get_their_own_kernels():
    spec = MapReduceSpec(make_scaling_term(2.0))
    same_name = [lambda x, _: [x[0].high], lambda x, _: [-x[0].high]]
    for variant, expected in [
        (spec, 12),
        (replace(spec, term=make_scaling_term(3.0)), 18),
        (replace(spec, merge=merge_maxima), 6),
        (replace(spec, merge=merge_maxima, start=7.0), 7),
        (replace(spec, term=same_name[0]), 6),
        (replace(spec, term=same_name[1]), -6),
    ]:
        assert reduce_rows(variant, [np.array([[[1.0, 2.0, 3.0]]])]).item() == expected
    assert compute_fingerprint(spec) != compute_fingerprint(replace(spec, width=2))
    assert compute_fingerprint(spec) == compute_fingerprint(MapReduceSpec(make_scaling_term(2.0)))


@pytest.mark.parametrize("value", [object(), np.zeros(5000)])
def test_argument_without_a_complete_repr_is_rejected(value):
    with pytest.raises(TypeError, match="no cache key"):
        compute_fingerprint(functools.partial(add_one, value))


def test_key_covers_transitive_imports_and_no_other_file(tmp_path, monkeypatch):
    sources = {
        "__init__.py": "",
        "main.py": "from .nested import (\n    helper,\n)\ndef kernel(): return helper.VALUE",
        "nested/__init__.py": "",
        "nested/helper.py": "from ..constants import VALUE",
        "constants.py": "VALUE = 1",
        "unrelated.py": "",
    }

    def write_source(name, text):
        path = tmp_path / "sample_kernels" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        os.utime(path, (1e9, 1e9))
        fingerprint._scan_source.cache_clear()
        return path

    for name, text in sources.items():
        write_source(name, text)
    monkeypatch.syspath_prepend(tmp_path)
    kernel = importlib.import_module("sample_kernels.main").kernel
    for name, text in sources.items():
        before = compute_fingerprint(kernel)
        path = write_source(name, text + "\n# edited")
        assert (compute_fingerprint(kernel) != before) == (
            name not in ("__init__.py", "unrelated.py")
        ), name

    # Code imported before an edit must not be stored under the key of the edited file.
    path = write_source("constants.py", "VALUE = 2")
    key_in_new_process = compute_fingerprint(kernel)
    os.utime(path, (time.time() - 1e-3,) * 2)
    fingerprint._scan_source.cache_clear()
    assert compute_fingerprint(kernel) != key_in_new_process
    for name in [name for name in sys.modules if name.startswith("sample_kernels")]:
        del sys.modules[name]


def test_second_process_loads_the_cache_and_imports_little():
    code = """
        import sys, infobits
        assert "numpy" not in sys.modules
        infobits.entropy(range(1, 2)), infobits.posterior([1], [1])
        infobits.kl_divergence({"a": 1}, {"a": 2})
        from infobits._jit.tracing import _LIBRARIES, KernelLibrary
        assert _LIBRARIES and KernelLibrary not in map(type, _LIBRARIES.values())
        print([x for x in ("scipy.stats", "scipy.linalg", "polars", "pandas") if x in sys.modules])
    """
    ib.entropy(range(1, 2)), ib.posterior([1], [1]), ib.kl_divergence({"a": 1}, {"a": 2})
    assert run_python(code) == "[]"


def test_no_writable_cache_directory(monkeypatch):
    def raise_permission_error(*args, **kwargs):
        raise PermissionError

    # This is how Numba tests a directory; root could write to any.
    monkeypatch.setattr("tempfile.TemporaryFile", raise_permission_error)
    assert not compile_add_one()
    assert not compile_add_one()


def test_disabled_jit_raises_a_clear_error():
    code = """
        import infobits, pytest
        for call in (lambda: infobits.entropy([1]), lambda: infobits.coding.compress(b"ab" * 99)):
            with pytest.raises(RuntimeError, match="NUMBA_DISABLE_JIT=1; unset"):
                call()
    """
    run_python(code, NUMBA_DISABLE_JIT="1")


def test_corrupted_traced_kernel_is_recompiled(tmp_path, monkeypatch):
    def compile_negation():
        """Return whether the kernel was compiled, as opposed to loaded."""
        open_library_cache.cache_clear()
        monkeypatch.setattr(tracing, "_LIBRARIES", {})
        negate = tracing.compile_traced_function(lambda builder, x: [-Value(builder, x[0])], "d")
        open_library_cache.cache_clear()
        assert negate((2.0,)) == (-2.0,)
        return tracing.KernelLibrary in map(type, tracing._LIBRARIES.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert compile_negation()
    (path,) = tmp_path.rglob("*.nbc")
    path.write_bytes(path.read_bytes()[:-1])
    assert compile_negation()
    assert not compile_negation()


@jit_helper
def divide_by(x, y):
    return x / y


@jit_inlined_helper
def divide_twice(x, y):
    return divide_by(divide_by(x, y), y)


def test_helpers_are_linked_into_the_kernel():
    kernel = jit_kernel(lambda x, y: divide_twice(x, y))
    assert kernel(8.0, 2.0) == divide_twice(8.0, 2.0) == 2
    assert kernel(8.0, 0.0) == np.inf
