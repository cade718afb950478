"""The `infobits` command. Each command's module imports the library only when it runs."""

import atexit
import contextlib
import gc
import sys
import traceback
from typing import Annotated

import typer

from .. import __version__
from .._render.text import escape_unprintable
from .compare import compare
from .compression import compress, decompress
from .drift import drift
from .fitting import fit
from .profile import profile, select
from .streams import discard_stdout

_DRIFT_STATUS, _ERROR_STATUS = 1, 2
_CLOSED_PIPE_STATUS = 141  # as a shell reports SIGPIPE

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"infobits {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure the information in tables, models and files."""


for _command in (profile, select, drift, compare, fit, compress, decompress):
    app.command()(_command)


def _report_error(error: BaseException) -> int:
    """Print why a command failed, and return its exit status."""
    with contextlib.suppress(OSError, AttributeError):  # a stream may be closed, or None
        try:
            sys.stdout.flush()
        except OSError:
            discard_stdout()
        if isinstance(error, BrokenPipeError):
            return _CLOSED_PIPE_STATUS
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        elif isinstance(error, MemoryError):
            message = "out of memory"
        elif not isinstance(error, OSError | ValueError | TypeError | ModuleNotFoundError):
            traceback.print_exception(error)
            message = f"internal error: {error!r}"
        print(f"infobits: {escape_unprintable(message)}", file=sys.stderr)
    return _ERROR_STATUS


def _run_command() -> int | str | None:
    """Run the command in `sys.argv`, and return its exit status."""
    try:
        app(prog_name="infobits")
    except SystemExit as request:
        # Typer and Rich also exit with status 1 on a closed pipe or at the end of input.
        cause = request.__context__
        if request.code == _DRIFT_STATUS and cause and not isinstance(cause, typer.Exit):
            return _report_error(cause)
        sys.stdout.flush()
        return request.code
    return 0


def main() -> None:
    """Run a command. Status 1 means drift; any failure prints its cause and gives status 2."""
    try:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        status = _run_command()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a Rust panic is not an Exception
        status = _report_error(error)
    atexit.register(gc.freeze)  # or the exit spends 0.2 s collecting the libraries' cycles
    sys.exit(status)
