"""Fitted densities over a histogram."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .figures import format_plot_label, get_or_create_axes


def plot_fits(
    edges: np.ndarray,
    name: str,
    heights: np.ndarray,
    curves: Mapping[str, np.ndarray],
    log: bool,
    ax: Any,
) -> Any:
    """Draw `curves`, each with one mean density per bin, over a histogram of `heights`."""
    ax = get_or_create_axes(ax)
    ax.stairs(heights, edges, fill=True, color="0.82", label=name)
    centers = (edges[:-1] + edges[1:]) / 2
    for text, curve in curves.items():
        label, marker = format_plot_label(text, 48), "o" * (len(curve) < 25)
        ax.plot(centers, curve, marker=marker, markersize=4, label=label)
    if log:
        ax.set_yscale("log")
        ax.set_ylim(heights[heights > 0].min() / 3, heights.max() * 3)
    ax.set(xlabel="value", ylabel="density")
    ax.legend(frameon=False)
    return ax
