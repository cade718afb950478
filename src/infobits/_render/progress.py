"""A progress bar on standard error, shown only in a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

lazy from rich import progress as bars
lazy from rich.console import Console

from .text import escape_unprintable

type Advance = Callable[[float], None]


@contextlib.contextmanager
def show_progress(
    description: str, total: float | None = None, show: bool = True
) -> Iterator[Advance]:
    """Yield a callback that advances the bar. Without `total`, the bar is indeterminate."""
    if not (show and sys.stderr is not None and sys.stderr.isatty()):
        yield lambda _: None
        return
    columns = [
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    ]
    console = Console(stderr=True)
    with bars.Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape_unprintable(description), total=total)
        yield lambda amount: bar.advance(task, amount)
