"""Read the current table's columns as the reference's were read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from ..io.batches import Field
from ..io.dataframes import EMPTY, LABEL, NUMBER
from ..io.format_matching import VALUE
from ..io.parsers import KINDS, TEXT
from ..io.table import Table
from .label_bins import LabelBins
from .numeric_bins import NumericBins
from .reference import ReferenceColumn, ReferenceSummary

_STRING_DTYPES = (pl.String, pl.Categorical, pl.Enum)


def _convert_to_labels(reference: ReferenceColumn) -> ReferenceColumn | None:
    """Turn a numeric column into labels, if each of its bins holds a single known value."""
    bins, totals = reference.bins, reference.counts.sum(axis=0)[:-1]
    assert isinstance(bins, NumericBins)
    used = np.flatnonzero(totals)
    if len(used):
        ends = np.append(bins.edges, np.nan)
        is_single = ends[used - 1] == ends[used]
        if reference.peaks is not None:
            is_single |= np.isclose(reference.peaks[used] * totals.sum(), totals[used], rtol=1e-12)
        is_known = bins.bounded and not any(map(bins.is_above_edge, (used - 1).tolist()))
        if reference.column.kind != NUMBER or not is_known or not is_single.all():
            return None
    label_bins = LabelBins.from_labels([f"{x:.15g}" for x in bins.edges[used - 1]], is_text=True)
    targets = np.zeros(bins.bin_count, np.intp)
    targets[used], targets[-1] = label_bins.codes, len(used) + 1
    column = Field(reference.column.name, LABEL, TEXT)
    converted = reference.regroup_bins(label_bins, targets)
    return replace(converted, column=column, summaries=None, levels=None, is_sequential=False)


def _has_huge_integers(labels: Sequence[str]) -> bool:
    """Test whether a column holds labels only because float64 cannot distinguish its integers."""
    are_integers = all(label.removeprefix("-").isdecimal() for label in labels)
    return are_integers and any(len(label) > 15 for label in labels)


def _align_labels(reference: ReferenceColumn, table: Table) -> ReferenceColumn:
    name, bins = reference.column.name, reference.bins
    assert isinstance(bins, LabelBins)
    is_text, kind = name in table.format_matches, table.fields[name].kind
    if kind == EMPTY or (kind != LABEL and (is_text or _has_huge_integers(bins.labels or ()))):
        table.read_as_labels(name)
    if is_text and not bins.is_text:
        return reference.regroup_bins(*bins.merge_for_text())
    return reference


def _align_values(reference: ReferenceColumn, table: Table) -> ReferenceColumn:
    name, parse_format = reference.column.name, reference.column.parse_format
    matches, kind = table.format_matches.get(name), table.fields[name].kind
    if reference.column.kind == EMPTY and kind == LABEL:
        return _convert_to_labels(reference) or reference
    if matches is None or not matches.best or name in table.requested_kinds:
        return reference
    is_complete = matches.counts[matches.best[0]] == matches.counts[VALUE]
    if is_complete and parse_format in matches.best:
        if table.fields[name].parse_format != parse_format:
            table.column_notes.pop(name, None)
        table.fields[name] = Field(name, reference.column.kind, parse_format)
    elif kind == LABEL and KINDS[matches.best[0]] == NUMBER and parse_format:
        return _convert_to_labels(reference) or reference
    return reference


def align_column_types(reference: ReferenceSummary, table: Table) -> ReferenceSummary:
    """Retype columns of `table` that differ from `reference` only in how they were stored.

    Returns the reference, some of whose columns are converted to match.
    """
    columns = dict(reference.columns)
    names = [name for name in columns if name in table.fields]
    if strings := [
        name
        for name in names
        if columns[name].column.parse_format and columns[name].column.kind not in (LABEL, EMPTY)
        if table.dtypes[name] in _STRING_DTYPES
        if name not in table.format_matches and name not in table.requested_kinds
    ]:
        table.infer_text_columns(strings)
    if reference.text_formats:
        table.infer_column_types(reference.text_formats)
    for name in names:
        align = _align_labels if isinstance(columns[name].bins, LabelBins) else _align_values
        columns[name] = align(columns[name], table)
    return replace(reference, columns=columns)
