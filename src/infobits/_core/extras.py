"""Optional dependencies."""

import importlib
from typing import Any


def import_optional(module: str, extra: str) -> Any:
    """Import `module`, or raise an error that names the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'this needs {error.name}; install it with: pip install "infobits[{extra}]"',
            name=error.name,
        ) from None
