"""Findings about whole tables: changes of schema, and rows that could not be compared."""

from typing import NamedTuple

import numpy as np

from ..._render.text import format_percent
from ..io.batches import Field
from ..io.dataframes import EMPTY
from ..io.table import Table
from .change_notes import compute_excess_p_value, format_label_list
from .layout import MIN_WINDOWS
from .pairing import TablePair
from .reference import ReferenceSummary
from .report import ColumnDrift

_FEW_WINDOWS = 8


class Finding(NamedTuple):
    """A `note` on the rows of a `time` or `by` column that were not compared."""

    column: Field
    note: str
    p_value: float


def find_schema_changes(
    reference: ReferenceSummary, table: Table, role_names: list[str], target: str | None
) -> dict[str, ColumnDrift]:
    """Return a row for each column that was dropped, retyped or added."""
    changes = {}
    for name, stored in reference.columns.items():
        kind = stored.column.kind
        if name not in table.fields:
            is_target = name == target
            note = f"{'the target is' if is_target else 'dropped:'} only in the reference"
            changes[name] = ColumnDrift(name, kind, drifted=not is_target, notes=(note,))
        elif (new_kind := table.fields[name].kind) != kind and EMPTY not in (new_kind, kind):
            notes = (f"retyped: {kind} → {new_kind}", *table.column_notes.get(name, ()))
            changes[name] = ColumnDrift(name, kind, drifted=True, notes=notes)
    for name, column in table.fields.items():
        if name not in reference.columns and name not in role_names:
            changes[name] = ColumnDrift(name, column.kind, notes=("added: not in the reference",))
    return changes


def find_uncompared_rows(pair: TablePair) -> list[Finding]:
    """Describe new and absent segments, and missing times."""
    design, reference, current = pair.design, pair.reference.layout, pair.current
    if not design.has_cells:
        return []
    fractions = [x.cell_sizes / x.cell_sizes.sum() for x in (reference, current)]
    n, m = (x.row_count / x.segment_group_sizes.max() for x in (reference, current))
    findings = []
    if (is_new := pair.matched_segments < 0).any():
        names = [str(current.segment_names[x]) for x in np.unique(current.segments[is_new])]
        fraction = fractions[1][is_new].sum()
        listed = format_label_list(names, len(names))
        note = f"new segments ({listed}) were not compared: {format_percent(fraction)} of rows"
        # Segments as small as the smallest that the reference shows are easily missed by it.
        segment_sizes = reference.reduce_by_segment(fractions[0]) * n
        rare_count = segment_sizes[segment_sizes <= 1 + 1e-9].sum()
        p_value = compute_excess_p_value((2 * rare_count, fraction * m), (n, m))
        findings.append(Finding(design.by[0], note, p_value))
    if (is_absent := ~np.isin(reference.segments, pair.matched_segments)).any():
        indices = np.unique(reference.segments[is_absent])
        names = [str(reference.segment_names[x]) for x in indices]
        sizes = reference.reduce_by_segment(fractions[0])[indices] * n
        if design.time:  # a segment that skips windows in the reference may skip these
            sizes *= reference.window_counts[indices] >= reference.window_counts.max()
        p_value = compute_excess_p_value((0, sizes.max()), (m, n)) * len(reference.segment_names)
        listed, fraction = format_label_list(names, len(names)), fractions[0][is_absent].sum()
        note = f"segments without rows ({listed}): {format_percent(fraction)} of the reference"
        findings.append(Finding(design.by[0], note, min(p_value, 1.0)))
    if design.time and (after := fractions[1][np.isnan(current.windows)].sum()):
        before = fractions[0][np.isnan(reference.windows)].sum()
        change = f"{format_percent(before)} → {format_percent(after)}"
        note = f"rows without a time were not compared: {change}"
        p_value = compute_excess_p_value((2 * before * n, after * m), (n, m))
        findings.append(Finding(design.time, note, p_value))
    return findings


def describe_design(pair: TablePair) -> list[str]:
    """Return notes on what limits the tests."""
    roles, notes = pair.reference.roles, []
    counts = pair.reference.layout.window_counts[np.unique(pair.segments)]
    if roles.time is not None and len(counts):
        where = "some segments of the reference have" if len(counts) > 1 else "the reference has"
        if counts.min() < MIN_WINDOWS:
            notes.append(
                f"{where} fewer than {MIN_WINDOWS} windows of {roles.every}, "
                "so ordinary variation between windows may be flagged"
            )
        elif counts.max() < _FEW_WINDOWS:
            notes.append(
                f"the reference has only {counts.max():.0f} windows of {roles.every}; "
                "a shorter every detects smaller changes"
            )
    if roles.groups is not None:
        size = pair.current.segment_group_sizes.max()
        notes.append(f"a row's group in {roles.groups!r} has about {size:,.0f} current rows")
    return notes
