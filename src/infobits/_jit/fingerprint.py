"""Hash everything that determines the code that a function generates."""

import dataclasses
import functools
import hashlib
import re
import sys
import time
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_IMPORT_TIME = time.time()
_PACKAGE_IMPORT = re.compile(
    r"^ *(?:lazy )?from (\.+|infobits\b)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE
)


@functools.cache
def _scan_source(path: Path) -> tuple[str, list[Path]]:
    """Return the hash of a source file, and the files of this package that it imports."""
    source = path.read_text("utf-8")
    imported_paths = []
    for prefix, module, names in _PACKAGE_IMPORT.findall(source):
        root = _PACKAGE_DIRECTORY if prefix == "infobits" else path.parents[len(prefix) - 1]
        base = root.joinpath(*module.split("."))
        imported_paths.append(base.with_suffix(".py"))
        if base.is_dir():  # each imported name may be a submodule
            imported_paths += [base / f"{name}.py" for name in re.findall(r"\w+", names)]
            imported_paths.append(base / "__init__.py")
    if _IMPORT_TIME < path.stat().st_mtime <= time.time():
        source += repr(_IMPORT_TIME)  # this process may be running the file's previous contents
    return hashlib.sha256(source.encode()).hexdigest(), imported_paths


def _describe_value(value: Any, functions: list[FunctionType]) -> str:
    """Serialize `value` identically in every process, and append its functions to `functions`."""
    value = getattr(value, "py_func", value)  # a Numba dispatcher stands for its Python function
    parts: Any
    match value:
        case FunctionType() if value in functions:
            return f"function {functions.index(value)}"
        case FunctionType():
            functions.append(value)
            defaults = value.__defaults__, value.__kwdefaults__
            parts = value.__module__, value.__code__, defaults, value.__closure__
        case type():
            functions += [x for x in vars(value).values() if isinstance(x, FunctionType)]
            return repr(value)
        case CodeType():
            parts = value.co_qualname, value.co_code, value.co_consts, value.co_names
        case CellType():
            parts = [value.cell_contents]
        case MethodType():
            parts = value.__func__, value.__self__
        case functools.partial():
            parts = value.func, value.args, value.keywords
        case tuple() | list():
            parts = value
        case dict():
            parts = value.items()
        case set() | frozenset():
            parts = sorted(value, key=repr)
        case _ if dataclasses.is_dataclass(value):
            parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        case _ if re.search(r" at 0x|\.\.\.,", repr(value)):  # an address, or an abridged array
            raise TypeError(f"a kernel cannot close over {value!r:.60}: its repr is no cache key")
        case _:
            return repr(value)
    return f"{type(value).__name__}({', '.join(_describe_value(x, functions) for x in parts)})"


def compute_fingerprint(value: Any) -> str:
    """Hash the functions in `value` with their bound arguments, closures and source files.

    The source files are those that define the functions, and their transitive imports in this
    package, since a kernel inlines helpers and constants from other modules.
    """
    functions: list[FunctionType] = []
    description = _describe_value(value, functions)
    modules = [sys.modules.get(function.__module__) for function in functions]
    pending_paths = [Path(getattr(module, "__file__", None) or "") for module in modules]
    source_hashes: dict[Path, str] = {}
    while pending_paths:
        path = pending_paths.pop()
        if path not in source_hashes and path.is_file():
            source_hashes[path], imported_paths = _scan_source(path)
            pending_paths += imported_paths
    return hashlib.sha256(repr((description, [*source_hashes.values()])).encode()).hexdigest()
