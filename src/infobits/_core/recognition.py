"""Recognize other libraries' objects without importing those libraries."""

import functools
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np


def _is_instance(value: Any, module_name: str, class_name: str) -> bool:
    # getattr has a default because another thread may still be importing the module.
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def is_pandas(value: Any, kind: str | None = None) -> bool:
    """Return whether `value` is a pandas Series or DataFrame, or only the class named `kind`."""
    if kind is None:
        return is_pandas(value, "Series") or is_pandas(value, "DataFrame")
    return _is_instance(value, "pandas", kind)


def is_polars(value: Any, kind: str) -> bool:
    """Return whether `value` is an instance of the Polars class named `kind`."""
    return _is_instance(value, "polars", kind)


def is_tensor(value: Any) -> bool:
    """Return whether `value` is a PyTorch tensor."""
    return _is_instance(value, "torch", "Tensor")


def is_sparse(value: Any) -> bool:
    """Return whether `value` is a SciPy sparse array or matrix."""
    sparse = sys.modules.get("scipy.sparse")
    return hasattr(sparse, "issparse") and bool(sparse.issparse(value))  # type: ignore[union-attr]


def is_mapping(value: Any) -> bool:
    """Return whether `value` is a mapping, other than a DOK sparse array, which subclasses dict."""
    return isinstance(value, Mapping) and not is_sparse(value)


@functools.lru_cache(maxsize=256)
def _is_scipy_stats_type(kind: type) -> bool:
    return any(base.__module__.startswith("scipy.stats.") for base in kind.__mro__)


def is_distribution(value: Any) -> bool:
    """Return whether `value` comes from `scipy.stats`."""
    if type(value) is np.ndarray:  # the lookup would show in the time of a small measure
        return False
    return _is_scipy_stats_type(value if isinstance(value, type) else type(value))
