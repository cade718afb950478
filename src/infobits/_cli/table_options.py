"""The options and output that the commands on tables share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from .._core.extras import import_optional
from .._render.progress import show_progress
from .._render.text import to_strict_json
from .streams import publish_output

SOURCE_HELP = (
    "A CSV, TSV, JSON Lines, Parquet, Arrow or xlsx file, a directory, a glob pattern, "
    "or - for standard input."
)

File = Annotated[str, typer.Argument(help=SOURCE_HELP, show_default=False)]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Exclude a column.")]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="The encoding of text files.")]
Separator = Annotated[
    str | None,
    typer.Option(metavar="CHARACTER", help="One character, tab or space. Detected by default."),
]
Header = Annotated[
    str, typer.Option(metavar="LINE", help="The header's line, counted from 1; none; or auto.")
]
Quote = Annotated[
    str | None,
    typer.Option(
        metavar="CHARACTER",
        help='The quote character, \\" if backslashes escape it, or none. Detected by default.',
    ),
]
Sheet = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A worksheet's name or number. By default the largest."),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option(
        "--kinds",
        "--kind",
        metavar="COLUMN=KIND",
        help="label, number, date, number-point, number-comma, date-dmy or date-mdy.",
    ),
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Count on this Dask cluster.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of the table.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page with charts.")]


def parse_kinds(arguments: list[str] | None) -> dict[str, str] | None:
    """Convert COLUMN=KIND arguments to the `kinds` mapping."""
    parts = [argument.rpartition("=") for argument in arguments or ()]
    for name, _, kind in parts:
        if not name:
            raise ValueError(f"--kinds takes COLUMN=KIND, such as zip=label; got {kind!r}")
    return {name: kind for name, _, kind in parts} or None


def validate_html_path(html: Path | None) -> None:
    """Fail before any work if the page cannot be written or would replace another kind of file."""
    if html is None:
        return
    import_optional("matplotlib", "plot")
    if not html.absolute().parent.is_dir():
        raise ValueError(f"--html: the directory {html.parent} does not exist")
    if html.is_file() and html.stat().st_size and html.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--html would replace {html}; choose a name that ends in .html")


def show_report(
    report: Any, json: bool, html: Path | None, files: Mapping[Path, str] | None = None
) -> None:
    """Print a report, and write its page and the texts in `files`: all of them or none."""
    files = dict(files or {})
    if html is not None:
        with show_progress("Drawing"):
            files[html] = report.to_html()
    publish_output(to_strict_json(report.to_dict()) if json else str(report), files)
