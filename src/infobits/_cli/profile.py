"""The `profile` and `select` commands."""

from typing import Annotated, Any

import typer

from .._render.progress import show_progress
from .table_options import (
    Encoding,
    File,
    Header,
    Html,
    Ignore,
    Json,
    Kinds,
    Quote,
    Scheduler,
    Separator,
    Sheet,
    parse_kinds,
    show_report,
    validate_html_path,
)
lazy from .._tables.profile.analysis import profile as profile_table
lazy from .._tables.selection.search import select as select_columns

_TARGET = typer.Option(metavar="COLUMN", help="The column to explain.")

Groups = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column that identifies a customer or patient."),
]
Weights = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column of row weights or counts.")
]


def profile(
    file: File,
    target: Annotated[str | None, _TARGET] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to condition on.")
    ] = None,
    groups: Groups = None,
    weights: Weights = None,
    kinds: Kinds = None,
    breakdown: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Show the target within each bin of this column."),
    ] = None,
    ignore: Ignore = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    header: Header = "auto",
    quote: Quote = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
    json: Json = False,
    html: Html = None,
) -> None:
    """Rank columns by their information about a target.

    Without a target, list the most dependent pairs.
    """
    validate_html_path(html)
    if breakdown is not None and target is None:
        raise ValueError("--breakdown needs --target")
    with show_progress("Profiling"):
        report = profile_table(
            file,
            target,
            given,
            groups=groups,
            weights=weights,
            kinds=parse_kinds(kinds),
            pairs=True if html and breakdown is None else None,
            ignore=ignore or (),
            encoding=encoding,
            separator=separator,
            header=header,
            quote=quote,
            sheet=sheet,
            scheduler=scheduler,
        )
    show_report(report if breakdown is None else report.get_breakdown(breakdown), json, html)


def select(
    file: File,
    target: Annotated[str, _TARGET],
    k: Annotated[
        str,
        typer.Option("-k", "--k", metavar="COUNT", help="The number of columns, or auto."),
    ] = "5",
    method: Annotated[
        str, typer.Option(metavar="NAME", help="joint, mrmr, jmi or cmim.")
    ] = "joint",
    groups: Groups = None,
    weights: Weights = None,
    kinds: Kinds = None,
    ignore: Ignore = None,
    encoding: Encoding = "utf-8",
    separator: Separator = None,
    header: Header = "auto",
    quote: Quote = None,
    sheet: Sheet = None,
    scheduler: Scheduler = None,
    json: Json = False,
    html: Html = None,
) -> None:
    """Select the columns that together say the most about a target."""
    validate_html_path(html)
    count: Any = int(k) if k.isdecimal() else k
    with show_progress("Selecting"):
        report = select_columns(
            file,
            target,
            count,
            method=method,
            groups=groups,
            weights=weights,
            kinds=parse_kinds(kinds),
            ignore=ignore or (),
            encoding=encoding,
            separator=separator,
            header=header,
            quote=quote,
            sheet=sheet,
            scheduler=scheduler,
        )
    show_report(report, json, html)
