"""A drawing of a binary tree whose leaves are named by their paths."""

from collections.abc import Mapping
from typing import Any

from .figures import format_plot_label, get_or_create_axes


def draw_tree(leaves: Mapping[str, str], pruned: bool, ax: Any = None) -> Any:
    """Draw the root on the left. `leaves` maps paths such as "010" to their text.

    If the tree is `pruned`, each missing branch is drawn as an ellipsis.
    """
    internal = {path[:depth] for path in leaves for depth in range(len(path))}
    omitted = {path + bit for path in internal for bit in "01" if pruned} - internal - set(leaves)
    terminals = {**leaves, **dict.fromkeys(omitted, "…")}
    rows = {path: float(row) for row, path in enumerate(sorted(terminals))}
    depth = max(map(len, terminals))
    ax = get_or_create_axes(ax, min(3.5 + 0.6 * depth, 14), 1 + 0.3 * len(terminals))
    for path in sorted(internal, key=len, reverse=True):
        children = [path + bit for bit in "01" if path + bit in rows]
        rows[path] = sum(rows[child] for child in children) / len(children)
        for child in children:
            x, y = len(path), rows[child]
            ax.plot([x, x, x + 1], [rows[path], y, y], color="0.45", linewidth=1)
            ax.text(x + 0.5, y, child[-1], ha="center", va="bottom", color="0.35", size="small")
    ax.scatter([len(path) for path in leaves], [rows[path] for path in leaves], s=18, zorder=3)
    for path, text in terminals.items():
        position = len(path), rows[path]
        ax.annotate(
            format_plot_label(text, 48), position, (7, 0), textcoords="offset points", va="center"
        )
    ax.set(xlabel="bits", yticks=[], xlim=(-0.2, depth + 0.2), ylim=(len(terminals) - 0.5, -0.8))
    ax.locator_params(axis="x", integer=True)
    ax.spines[["left", "right", "top"]].set_visible(False)
    return ax
