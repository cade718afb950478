"""Helpers shared by all Matplotlib plots."""

from typing import Any

from .._core.extras import import_optional
from .text import truncate_text


def get_or_create_axes(ax: Any, width: float = 7.0, height: float = 4.0) -> Any:
    """Return `ax`, or the axes of a new figure of `width` by `height` inches."""
    if ax is not None:
        return ax
    pyplot = import_optional("matplotlib.pyplot", "plot")
    return pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def format_plot_label(text: object, width: int = 32) -> str:
    """Truncate user text, and escape the dollar signs that would start a formula."""
    return truncate_text(text, width).replace("$", r"\$")
