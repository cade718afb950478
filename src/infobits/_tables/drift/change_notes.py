"""Describe a change in words. Counts have shape (2, bins), with missing values in the last."""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy import special

from ..._measures.divergences import js_divergence
from ..._render.text import format_percent, truncate_text
from ..io.dataframes import DATE
from .cells import format_date
from .numeric_bins import NumericBins

_SIGNIFICANCE = 0.001


def format_value(value: float, kind: str, digits: int = 4) -> str:
    """Format a number or a date briefly, but an integer in full."""
    if kind == DATE:
        return format_date(value)
    return f"{value if value.is_integer() else float(f'{value:.{digits}g}'):.15g}"


def _format_change(name: str, subset: np.ndarray, totals: np.ndarray) -> str:
    before, after = np.minimum(subset / totals, 1).tolist()
    return f"{name}: {format_percent(before)} → {format_percent(after)}"


def _find_strongest_changes(subsets: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the indices of the subsets of rows that distinguish the two samples best."""
    before, after = np.stack([subsets, np.maximum(totals[:, None] - subsets, 0)], axis=-1)
    divergences = js_divergence(before, after, normalize=True)
    return np.flatnonzero(divergences >= divergences.max() * (1 - 1e-12))


def compute_excess_p_value(counts: Sequence[float], sizes: Sequence[float]) -> float:
    """Return the binomial p-value for an excess of `counts` in the second of two samples."""
    before, after = counts
    return float(special.betainc(after, before + 1, sizes[1] / sum(sizes))) if after else 1.0


def _is_significant(subset: np.ndarray, totals: np.ndarray) -> bool:
    """Apply a two-sided binomial test to one subset of rows."""
    counts, sizes = subset.tolist(), totals.tolist()
    p_values = (compute_excess_p_value(counts[::x], sizes[::x]) for x in (1, -1))
    return 2 * min(p_values) < _SIGNIFICANCE


def _format_edge(bins: NumericBins, kind: str, index: int) -> str:
    """Format an edge with enough digits to distinguish it from its neighbors."""
    edge, neighbors = (
        float(bins.edges[index]),
        set(bins.edges[max(index - 2, 0) : index + 3].tolist()),
    )
    digits = next(
        (x for x in range(3, 17) if len({f"{y:.{x}g}" for y in neighbors}) == len(neighbors)), 17
    )
    return format_value(edge, kind, digits)


def _format_tail(bins: NumericBins, kind: str, index: int, is_lower: bool) -> str:
    """Name the values below the threshold at `index`, or all the others."""
    below, above = ("before", "after") if kind == DATE else ("below", "above")
    name = _format_edge(bins, kind, index)
    if bins.is_above_edge(index):
        return f"up to {name}" if is_lower else f"{above} {name}"
    return f"{below} {name}" if is_lower else f"{name} and {above}"


def format_bin(bins: NumericBins, kind: str, index: int) -> str:
    """Name the bin at `index`."""
    if index == bins.bin_count - 1:
        return "missing"
    if not len(bins.edges):
        return "any value"
    if index in (0, len(bins.edges)):
        return _format_tail(bins, kind, max(index - 1, 0), index == 0)
    low, high = _format_edge(bins, kind, index - 1), _format_edge(bins, kind, index)
    operator = "" if bins.is_above_edge(index) else "<"
    return f"at {low}" if low == high else f"{low} to {operator}{high}"


def describe_missing_change(counts: np.ndarray) -> list[str]:
    """Describe the change in missing values, if it is significant."""
    totals, missing = counts.sum(axis=1), counts[:, -1]
    return [_format_change("missing", missing, totals)] if _is_significant(missing, totals) else []


def describe_outside_range(
    counts: np.ndarray, bins: NumericBins, kind: str, side: int
) -> list[str]:
    """Describe the values below (0) or above (1) the reference's range, if significant."""
    index = side * len(bins.edges)
    if not bins.bounded or not _is_significant(counts[:, index], counts[:, :-1].sum(axis=1)):
        return []
    name = f"{format_bin(bins, kind, index)}, outside the reference's range"
    return [_format_change(name, counts[:, index], counts.sum(axis=1))]


def describe_numeric_changes(counts: np.ndarray, bins: NumericBins, kind: str) -> list[str]:
    """Describe the tail or bin that changed most, new extremes and missing values."""
    totals, values = counts.sum(axis=1), counts[:, :-1]
    present, notes = values.sum(axis=1), describe_missing_change(counts)
    if not len(bins.edges) or not present.all():
        return notes or [_format_change("missing", counts[:, -1], totals)]
    outside = [describe_outside_range(counts, bins, kind, side) for side in (0, 1)]
    below = np.cumsum(values, axis=1)[:, :-1]
    above = np.cumsum(values[:, ::-1], axis=1)[:, -2::-1]
    is_lower = below[0] < above[0]  # name the side of each edge that was the smaller
    subsets = np.hstack([np.where(is_lower, below, above), values])
    best = int(_find_strongest_changes(subsets, present)[0])
    if best < len(is_lower):
        name = _format_tail(bins, kind, best, bool(is_lower[best]))
    else:
        name = format_bin(bins, kind, best - len(is_lower))
    strongest = [_format_change(name, subsets[:, best], totals)]
    is_outside = any(outside) and any((subsets[:, best] == values[:, x]).all() for x in (0, -1))
    if is_outside or ((notes or any(outside)) and not _is_significant(subsets[:, best], present)):
        strongest = []
    return [*strongest, *outside[0], *outside[1], *notes]


def describe_clipping(
    counts: np.ndarray, bins: NumericBins, kind: str, extremes: tuple[float, float]
) -> list[str]:
    """Describe a tail of the reference that is empty beyond the current `extremes`."""
    values, notes = counts[:, :-1], []
    low, high = np.searchsorted(bins.thresholds, extremes, side="right").tolist()
    sides = [("below", values[:, :low], low), ("above", values[:, high + 1 :], high)]
    for (word, tail, index), extreme in zip(sides, extremes, strict=True):
        if not _is_significant(tail.sum(axis=1), values.sum(axis=1)):
            continue
        fractions = values / values.sum(axis=1, keepdims=True)
        lost = tail[0].sum() / values[0].sum()
        gained = fractions[1, index] - fractions[0, index]
        if lost < 0.5 and 0.6 * lost < gained < 1.4 * lost:  # the tail's rows are in the last bin
            value = format_value(extreme, kind)
            notes.append(
                f"clipped at {value}: over {format_percent(lost)} of the reference is {word} it"
            )
    return notes


def format_label_list(labels: Sequence[str], count: int | None) -> str:
    """List the first three of `count` labels, or of an unknown number."""
    names = ", ".join(repr(truncate_text(label)) for label in labels[:3])
    if count is None:
        return names + " and more" * (len(labels) > 3)
    return names + (f" and {count - 3:,} more" if count > 3 else "")


def describe_label_changes(
    counts: np.ndarray, labels: Sequence[str], new_labels: Sequence[str]
) -> list[str]:
    """Describe the label that changed most, new labels and missing values.

    `labels` names the bins. The bin after those holds any other labels, such as `new_labels`.
    """
    totals, values = counts.sum(axis=1), counts[:, :-1]
    notes = describe_missing_change(counts)
    known, new = np.flatnonzero(values[0]), np.flatnonzero((values[0] == 0) & (values[1] > 0))
    if len(new):
        named = new[new < len(labels)].tolist()
        ranked = zip((-values[1, named]).tolist(), map(labels.__getitem__, named), strict=True)
        names = [*new_labels] * (len(named) < len(new)) + [x for _, x in heapq.nsmallest(4, ranked)]
        listed = format_label_list(names, len(new) if len(named) == len(new) else None)
        subject = f"new label{'s' * (len(names) > 1)} ({listed})"
        notes.append(_format_change(subject, values[:, new].sum(axis=1), totals))
    if known.size and values[1].any():
        present = values.sum(axis=1)
        strongest = known[_find_strongest_changes(values[:, known], present)].tolist()
        best = min(strongest, key=labels.__getitem__)
        if not notes or all(_is_significant(values[:, best], rows) for rows in (present, totals)):
            subject = repr(truncate_text(labels[best]))
            notes.insert(0, _format_change(subject, values[:, best], totals))
    return notes
