"""Select the columns that together say the most about a target."""

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ..._core.units import Base, get_nats_per_unit, get_unit_name
from ..._estimation.continuous.blas import limit_blas_threads
from ..io.options import HeaderOption, ReadOptions
from ..io.table import as_list, open_table
from ..profile.rows import describe_target, is_likely_leak
from ..stats.dataset import Dataset, prepare_dataset, resolve_roles
from ..stats.marginals import score_marginals
from ..stats.screening import MAX_SCREENED_COLUMNS
from .forward import METHODS, ForwardSearch
from .report import Pick, Selection


def validate_selection_options(k: object, method: object) -> float:
    """Check `k` and `method`, and return the maximum number of picks."""
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}; not {method!r}")
    if isinstance(k, str) and k == "auto":
        return math.inf
    if not hasattr(k, "__index__") or operator.index(k) < 1:
        raise ValueError(f"k must be a whole number of columns, at least 1, or 'auto'; not {k!r}")
    return operator.index(k)


def _run_search(search: ForwardSearch, max_count: float, method: str) -> list[str]:
    """Make the picks, and return notes on the search."""
    notes, must_add = [], max_count == math.inf
    if method != "joint":
        search.run_pairwise_steps(method, max_count)
    elif max_count > 1:
        search.screen_pairs()
        if len(search.remaining) > MAX_SCREENED_COLUMNS:
            notes.append(f"pairs were sought among the {MAX_SCREENED_COLUMNS} leading columns")
    while method == "joint" and search.remaining and len(search.picks) < max_count:
        if not search.run_joint_step(max_count - len(search.picks), must_add):
            break
    notes += search.scorer.collect_notes()
    count = len(search.picks)
    if must_add and search.remaining:
        notes.append(f"stopped at {count}: no other column adds significantly")
    elif not must_add and count < max_count:
        notes.append(f"no more than {count}: any others are IDs, constants or copies")
    return notes


@limit_blas_threads()
def select_columns(
    dataset: Dataset, target_name: str, max_count: float, method: str, base: Base
) -> tuple[Selection, dict[str, float]]:
    """Select up to `max_count` columns. Also return each usable column's own information."""
    unit, target_column = get_nats_per_unit(base), dataset.columns[target_name]
    columns = [
        x for x in dataset.columns.values() if not (x is target_column or x.is_id or x.is_constant)
    ]
    target, marginals = score_marginals(dataset, target_column, columns)
    usable = {x: marginal for x, marginal in marginals.items() if not x.is_id}
    search = ForwardSearch(dataset, target, usable)
    search_notes = _run_search(search, max_count, method)
    totals = itertools.accumulate(score.value for _, score in search.picks)
    picks = [
        Pick(
            name=column.name,
            kind=column.kind,
            adds=score.value / unit,
            stderr=score.stderr / unit,
            interval=(score.low / unit, score.high / unit),
            p_value=score.p_value,
            total=min(total, max(target.entropy, search.picks[0][1].value)) / unit,
            alone=usable[column].score.value / unit,
            leakage=is_likely_leak(usable[column], target),
            notes=tuple(column.collect_notes()),
        )
        for (column, score), total in zip(search.picks, totals, strict=True)
    ]
    selection = Selection(
        selected=[pick.name for pick in picks],
        columns=tuple(picks),
        target=describe_target(target, unit),
        method=method,
        rows=dataset.row_count,
        rows_left_out=dataset.rows_left_out,
        unit=get_unit_name(base),
        notes=(*dataset.table.notes, *search_notes),
    )
    return selection, {x.name: marginal.score.value / unit for x, marginal in usable.items()}


def select(
    table: Any,
    target: str,
    k: int | Literal["auto"],
    *,
    method: str = "joint",
    groups: str | None = None,
    weights: str | None = None,
    kinds: Mapping[str, str] | None = None,
    base: Base = 2,
    ignore: str | Sequence[str] = (),
    encoding: str = "utf-8",
    separator: str | None = None,
    header: HeaderOption = "auto",
    quote: str | None = None,
    sheet: str | int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Selection:
    """Select `k` columns, one by one, that together say the most about `target`.

    IDs, constants and functions of an earlier pick are never selected, so there may be fewer.

    Args:
        table: A pandas, Polars, Arrow or Dask frame, a LazyFrame, a dict of columns, or the path
            of a file, a directory or a glob pattern. "-" is standard input.
        target: The column to explain. Rows without it are left out.
        k: The number of columns, or "auto" to stop when no column adds significantly.
        method: "joint" scores a column by what it adds to all earlier picks together, and looks a
            pair ahead. "mrmr" (Peng, Long and Ding, 2005), "jmi" (Yang and Moody, 1999) and
            "cmim" (Fleuret, 2004) compare it with one earlier pick at a time.
        groups: The column that identifies a customer, patient or other unit with several rows.
            Scores, errors, p-values and held-out splits then treat each group as one observation.
        weights: A column of row weights. Whole numbers count rows; others are relative.
        kinds: "label", "number" or "date" by column name, overriding the inferred kind.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        ignore: Columns to exclude.
        encoding: The encoding of text files.
        separator: The separator of a text file. None detects it.
        header: The header's line, counted from 1; False if there is none; or "auto".
        quote: The quote character of a text file, or "none". None detects it.
        sheet: The name or number of a worksheet. None selects the largest.
        scheduler: A Dask client, or a scheduler's address, on which to read and count files.
        progress: Whether to show a progress bar if standard error is a terminal.

    Returns:
        A `Selection`, whose `selected` lists the names in order.

    Raises:
        ValueError: `k` or `method` is invalid, a named column is absent or has two roles, a weight
            is negative or missing, or the table is empty or malformed.
        TypeError: `table` is not a supported type, or `target` is not a name.
        OSError: A file cannot be read.

    Examples:
        >>> import numpy as np
        >>> a, b, c = np.random.default_rng(0).integers(0, 2, (3, 500))
        >>> sorted(select({"a": a, "b": b, "c": c, "y": a ^ c}, "y", "auto").selected)
        ['a', 'c']
    """
    get_nats_per_unit(base)
    max_count = validate_selection_options(k, method)
    options = ReadOptions(
        as_list(ignore), encoding, scheduler, progress, separator, header, quote, sheet, kinds
    )
    source = open_table(table, options)
    target = source.find_column(target, "target")
    roles = resolve_roles(source, target=[target], groups=[groups], weights=[weights])
    return select_columns(prepare_dataset(source, roles), target, max_count, method, base)[0]
