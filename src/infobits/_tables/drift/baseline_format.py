"""The JSON form of a baseline. `docs/baselines.md` specifies both of its versions."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from ..io.batches import Field
from ..io.dataframes import DATE, EMPTY, LABEL, NUMBER
from ..io.options import KIND_OPTIONS
from ..io.parsers import KINDS
from .autocorrelation import AutocorrelationTimes, RowOrder, TimesByColumn
from .cells import get_cell_order
from .label_bins import LabelBins, get_hash_fingerprint, make_level_bins
from .layout import TableLayout
from .numeric_bins import NumericBins, convert_exact_edges
from .reference import ReferenceColumn, ReferenceSummary
from .roles import Roles
from .sampled_column import LEVEL_COUNT, SampledColumn
from .sequences import is_sequential

type _Entry = Mapping[str, Any]

FORMAT, VERSION = "infobits-baseline", 2
_LEVEL_SYMBOLS = b"0123456789abcdef-"
_MAX_EDGES = 4096
_DAMAGE_ERRORS = ValueError, TypeError, LookupError, OverflowError, AttributeError, RecursionError
_PRESENCE_BINS = LabelBins.from_hashes(1)


def _encode_array(values: np.ndarray | None) -> Any:
    """Convert to lists, of integers if possible, and with strings for what is not finite."""
    if values is None:
        return None
    if not np.isfinite(values).all():
        return [[x if math.isfinite(x) else str(x) for x in row] for row in values.tolist()]
    is_integer = (values == np.rint(values)).all() and np.abs(values).max(initial=0) < 2**53
    return (values.astype(np.int64) if is_integer else values).tolist()


def _serialize_column(reference: ReferenceColumn) -> dict[str, Any]:
    column, bins = reference.column, reference.bins
    entry: dict[str, Any] = {
        "name": column.name,
        "kind": column.kind,
        "text_format": column.parse_format,
        "notes": reference.notes,
    }
    if isinstance(bins, NumericBins):
        entry |= {
            "edges": bins.edges.tolist(),
            "thresholds": bins.thresholds.tolist(),
            "bounded": bins.bounded,
            "summaries": _encode_array(reference.summaries),
            "peaks": _encode_array(reference.peaks),
            "discrete": reference.is_discrete,
            "sequential": reference.is_sequential,
        }
    else:
        entry |= {
            "labels": bins.labels,
            "label_bins": None if bins.is_exact else bins.codes.tolist(),
            "hash": get_hash_fingerprint() if bins.labels is None else None,
            "rare_fraction": reference.rare_fraction,
            "level_labels": reference.level_bins.labels,
        }
    return entry | {
        "counts": _encode_array(reference.counts),
        "squares": _encode_array(reference.squares),
        "group_correlation": reference.group_correlation,
        "bin_effects": _encode_array(reference.bin_effects),
        "levels": np.frombuffer(_LEVEL_SYMBOLS, np.uint8)[reference.levels].tobytes().decode(),
    }


def _to_document(reference: ReferenceSummary) -> dict[str, Any]:
    layout = reference.layout
    return {
        "format": FORMAT,
        "version": VERSION,
        "rows": layout.row_count,
        "options": asdict(reference.roles),
        "kinds": reference.kinds,
        "text_formats": reference.text_formats,
        "notes": reference.notes,
        "row_order": {x.name: getattr(reference.row_order, x.name) for x in fields(RowOrder)},
        "cells": layout.cells,
        "cell_rows": _encode_array(layout.cell_sizes),
        "cell_group_sizes": _encode_array(layout.group_sizes),
        "segment_group_sizes": _encode_array(layout.segment_group_sizes),
        "sample": {
            "rows": len(layout.sample_cells),
            "complete": layout.is_sample_complete,
            "cells": layout.sample_cells.tolist() if len(layout.cells) > 1 else None,
            "weights": _encode_array(layout.sample_weights),
        },
        "alternatives": [[formats, _to_document(x)] for formats, x in reference.alternatives],
        "columns": [_serialize_column(column) for column in reference.columns.values()],
    }


def serialize_baseline(reference: ReferenceSummary) -> str:
    """Return the text of a baseline file, with one column on each line."""
    head = _to_document(reference)
    entries = head.pop("columns")
    lines = ",\n".join(json.dumps(x, allow_nan=False, separators=(",", ":")) for x in entries)
    return f'{json.dumps(head, allow_nan=False)[:-1]}, "columns": [\n{lines}\n]}}\n'


def _require(condition: Any, entry: _Entry, key: str) -> None:
    if not condition:
        column = f" of the column {entry['name']!r}" if "name" in entry else ""
        raise ValueError(f"the entry {key!r}{column} does not add up")


def _read_array(entry: _Entry, key: str, *shape: int, minimum: float = 0) -> np.ndarray:
    """Read a finite float64 array of `shape`, in which −1 stands for any length."""
    array = np.array(entry[key], np.float64)
    _require(array.ndim == len(shape), entry, key)
    _require(all(x in (-1, y) for x, y in zip(shape, array.shape, strict=True)), entry, key)
    _require(np.isfinite(array).all() and (array >= minimum).all(), entry, key)
    return array


def _read_optional(entry: _Entry, key: str, *shape: int) -> np.ndarray | None:
    return None if entry[key] is None else _read_array(entry, key, *shape)


def _read_strings(entry: _Entry, key: str, is_distinct: bool = False) -> list[str]:
    values = entry[key]
    _require(isinstance(values, list) and all(isinstance(x, str) for x in values), entry, key)
    _require(not is_distinct or len(set(values)) == len(values), entry, key)
    return values


def _read_edges(entry: _Entry, key: str, bin_count: int) -> np.ndarray:
    edges = _read_array(entry, key, bin_count - 2, minimum=-np.inf)
    _require(2 * bool(entry["bounded"]) <= len(edges) <= _MAX_EDGES, entry, key)
    _require((edges[1:] > edges[:-1]).all(), entry, key)
    return edges


def _read_field(entry: _Entry) -> Field:
    name, kind, parse_format = entry["name"], entry["kind"], entry.get("text_format")
    _require(isinstance(name, str) and kind in (LABEL, NUMBER, DATE, EMPTY), entry, "kind")
    _require(isinstance(parse_format, str | None), entry, "text_format")
    return Field(name, kind, parse_format)


def _read_column_version_1(entry: _Entry, row_count: int) -> ReferenceColumn:
    column, counts, missing = _read_field(entry), entry["counts"], entry["missing"]
    are_counts = all(type(x) is int and x >= 0 for x in [*counts, missing])
    _require(are_counts and sum(counts) + missing == row_count, entry, "counts")
    if "labels" in entry:
        bins = LabelBins.from_labels(_read_strings(entry, "labels", is_distinct=True))
        _require(column.kind == LABEL and len(bins.codes) == len(counts), entry, "labels")
        rare_fraction = counts.count(1) / max(sum(counts), 1)
        all_counts = np.array([[*counts, 0, missing]], np.float64)
        return ReferenceColumn(column, bins, all_counts, rare_fraction=rare_fraction)
    edges, bounded = _read_edges(entry, "edges", len(counts) + 1), bool(entry["bounded"])
    if column.kind == LABEL:
        return ReferenceColumn(column, _PRESENCE_BINS, np.array([[sum(counts), 0.0, missing]]))
    numeric_bins = convert_exact_edges(edges, bounded, column.kind)
    low, high = numeric_bins.edges[[0, -1]] if bounded else (np.nan, np.nan)
    quantiles = SampledColumn(np.unique(numeric_bins.edges))
    return ReferenceColumn(
        column,
        numeric_bins,
        np.array([[*counts, missing]], np.float64),
        summaries=np.array([[low, np.nan, high]]),
        is_discrete=len(quantiles.values) < len(edges) - 2,
        is_sequential=bounded and is_sequential(column, quantiles, np.empty(0)),
    )


def _read_numeric_details(entry: _Entry, bin_count: int, segment_count: int) -> dict[str, Any]:
    edges = _read_array(entry, "edges", bin_count - 2, minimum=-np.inf)
    summaries = np.array(entry["summaries"], np.float64)
    _require(summaries.shape == (segment_count, 3), entry, "summaries")
    thresholds = _read_edges(entry, "thresholds", bin_count)
    return {
        "bins": NumericBins(edges, thresholds, bool(entry["bounded"])),
        "summaries": summaries,
        "peaks": _read_array(entry, "peaks", bin_count),
        "is_discrete": bool(entry["discrete"]),
        "is_sequential": bool(entry["sequential"]),
    }


def _read_label_details(entry: _Entry, bin_count: int) -> dict[str, Any]:
    labels = None if entry["labels"] is None else _read_strings(entry, "labels", is_distinct=True)
    stored_codes = _read_optional(entry, "label_bins", len(labels or ()))
    codes = np.arange(len(labels or ())) if stored_codes is None else stored_codes.astype(np.intp)
    _require((codes < bin_count - 2).all(), entry, "label_bins")
    _require(labels is not None or (bin_count - 2).bit_count() == 1, entry, "counts")
    level_labels = _read_strings(entry, "level_labels", is_distinct=True)
    _require(len(level_labels) < LEVEL_COUNT, entry, "level_labels")
    return {
        "bins": LabelBins(labels, codes, bin_count, is_text=entry["text_format"] is not None),
        "rare_fraction": min(float(_read_array(entry, "rare_fraction")), 1.0),
        "level_bins": make_level_bins(level_labels),
    }


def _read_column(entry: _Entry, layout: TableLayout) -> ReferenceColumn:
    column, counts = _read_field(entry), _read_array(entry, "counts", len(layout.cells), -1)
    bin_count, symbols = counts.shape[1], str(entry["levels"]).encode()
    is_complete = np.allclose(counts.sum(axis=1), layout.cell_sizes, 1e-9, 0)
    _require(bin_count >= 2 and is_complete, entry, "counts")
    _require(len(symbols) == len(layout.sample_cells), entry, "levels")
    _require(not symbols.translate(None, _LEVEL_SYMBOLS), entry, "levels")
    levels = symbols.translate(bytes.maketrans(_LEVEL_SYMBOLS, bytes(range(LEVEL_COUNT + 1))))
    if column.kind == LABEL:
        details = _read_label_details(entry, bin_count)
    else:
        details = _read_numeric_details(entry, bin_count, len(layout.segment_names))
    reference = ReferenceColumn(
        column,
        counts=counts,
        squares=_read_optional(entry, "squares", *counts.shape),
        group_correlation=float(_read_array(entry, "group_correlation")),
        bin_effects=_read_optional(entry, "bin_effects", bin_count),
        levels=np.frombuffer(levels, np.uint8),
        notes=_read_strings(entry, "notes"),
        **details,
    )
    if column.kind == LABEL and entry["labels"] is None and entry["hash"] != get_hash_fingerprint():
        return reference.regroup_bins(_PRESENCE_BINS, 2 * (np.arange(bin_count) == bin_count - 1))
    return reference


def _read_layout(document: _Entry, roles: Roles) -> TableLayout:
    cells = [(name, None if start is None else float(start)) for name, start in document["cells"]]
    for name, start in cells:
        is_segment = isinstance(name, str) if roles.by else name is None
        _require(is_segment and (roles.time or start is None), document, "cells")
    _require(cells == sorted(set(cells), key=get_cell_order), document, "cells")
    sizes, sample = _read_array(document, "cell_rows", len(cells)), document["sample"]
    _require(sizes.any() and (roles.weights or sizes.sum() == document["rows"]), document, "rows")
    sample_size = len(document["columns"][0]["levels"])
    _require(0 < sample_size == sample["rows"], document, "sample")
    indices = _read_optional(sample, "cells", sample_size)
    _require(indices is None or (indices < len(cells)).all(), document, "sample")
    return TableLayout(
        document["rows"],
        cells,
        sizes,
        _read_array(document, "cell_group_sizes", len(cells), minimum=1),
        _read_array(document, "segment_group_sizes", len({x for x, _ in cells}), minimum=1),
        np.zeros(sample_size, np.intp) if indices is None else indices.astype(np.intp),
        _read_optional(sample, "weights", sample_size),
        bool(sample["complete"]),
    )


def _read_row_order(entry: _Entry) -> RowOrder:
    def read_times(key: str) -> TimesByColumn:
        rows = {name: _read_array(entry[key], name, 3, minimum=1) for name in entry[key]}
        return {name: AutocorrelationTimes(*row.tolist()) for name, row in rows.items()}

    names = _read_strings(entry, "monotonic_columns")
    return RowOrder(names, read_times("times_in_time_order"), read_times("detected_times"))


def _read_version_2(document: _Entry) -> ReferenceSummary:
    roles = Roles.from_arguments(**document["options"])
    names = roles.time, roles.every, roles.groups, roles.weights, *roles.by
    _require(all(isinstance(x, str | None) for x in names), document, "options")
    layout = _read_layout(document, roles)
    columns = {entry["name"]: _read_column(entry, layout) for entry in document["columns"]}
    forms = {(x.squares is None, x.bin_effects is None) for x in columns.values()}
    _require(len(forms) == 1, document, "columns")
    # These three keys are optional.
    kinds, formats = dict(document.get("kinds", {})), dict(document.get("text_formats", {}))
    alternatives = [(dict(x), _read_version_2(y)) for x, y in document.get("alternatives", ())]
    _require(set(kinds.values()) <= KIND_OPTIONS.keys(), document, "kinds")
    _require(set(formats.values()) <= KINDS.keys(), document, "text_formats")
    notes, row_order = _read_strings(document, "notes"), _read_row_order(document["row_order"])
    return ReferenceSummary(columns, layout, roles, notes, row_order, kinds, formats, alternatives)


def _read_version_1(document: _Entry) -> ReferenceSummary:
    row_count, ones = document["rows"], np.ones(1)
    columns = {x["name"]: _read_column_version_1(x, row_count) for x in document["columns"]}
    layout = TableLayout(row_count, [(None, None)], row_count * ones, ones, ones, np.empty(0, int))
    return ReferenceSummary(columns, layout)


def deserialize_baseline(content: bytes, name: str) -> ReferenceSummary:
    """Parse and validate the `content` of the baseline file `name`."""
    try:
        document = json.loads(content)
        if document["format"] != FORMAT:
            raise ValueError("it has another format")
        if (version := document["version"]) <= VERSION:
            if not document["columns"] or type(document["rows"]) is not int or document["rows"] < 1:
                raise ValueError("it is empty")
            return (_read_version_2 if version == VERSION else _read_version_1)(document)
    except _DAMAGE_ERRORS as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} is damaged, or is no baseline: {reason}") from None
    raise ValueError(f"{name} is a baseline of version {version}; upgrade infobits to read it")
