"""Escape and format user text and numbers."""

import json
import math
from typing import Any


def escape_unprintable(text: object) -> str:
    """Replace control characters, which a terminal would interpret, with escape sequences."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def truncate_text(text: object, width: int = 24) -> str:
    """Escape `text`, and truncate it to `width` characters with an ellipsis."""
    text = escape_unprintable(text)
    return text if len(text) <= width else text[: width - 1] + "…"


def format_percent(fraction: float) -> str:
    """Format a percentage that shows 0% or 100% only when `fraction` is exactly 0 or 1."""
    if 0 < fraction < 0.0005 or 0.9995 <= fraction < 1:
        return "<0.1%" if fraction < 0.5 else ">99.9%"
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{fraction:.1%}"


def _replace_nonfinite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_nonfinite(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def to_strict_json(document: Any) -> str:
    """Serialize to standard JSON: NaN becomes null, and infinities "inf" and "-inf"."""
    return json.dumps(_replace_nonfinite(document), indent=2, allow_nan=False)
