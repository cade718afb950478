"""Resolve the column names that users pass as arguments."""

import difflib
import unicodedata
from collections.abc import Sequence

import numpy as np

_MAX_LISTED_NAMES = 12


def _normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def format_name_suggestions(name: str, names: Sequence[str]) -> str:
    """List the entries of `names` that resemble `name`, or else the first few, for an error."""
    keys = list(map(_normalize_name, names))
    close_keys = difflib.get_close_matches(_normalize_name(name), set(keys), 3, 0.5)
    matches = [
        x for close in close_keys for x, key in zip(names, keys, strict=True) if key == close
    ]
    if matches:
        return f"did you mean {', '.join(map(repr, matches))}?"
    ellipsis = ", …" * (len(names) > _MAX_LISTED_NAMES)
    return f"they are {', '.join(map(repr, names[:_MAX_LISTED_NAMES]))}{ellipsis}"


def resolve_column_name(name: object, names: Sequence[str], role: str) -> str:
    """Return the entry of `names` that matches `name`, ignoring case and padding if necessary.

    `role` names the argument in error messages.
    """
    if not isinstance(name, str | int | np.integer | tuple):
        raise TypeError(f"{role} must be the name of a column, not {type(name).__name__}")
    name = str(name)
    if name in names:
        return name
    matches = [x for x in names if _normalize_name(x) == _normalize_name(name)]
    if len(matches) == 1:
        return matches[0]
    raise ValueError(f"{role} {name!r} is not a column; {format_name_suggestions(name, names)}")
