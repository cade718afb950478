"""Input and output of commands. An output file is replaced only if the command succeeds."""

import contextlib
import errno
import os
import signal
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from .._core.files import open_atomic

STANDARD_STREAM = "-"
_STORAGE_FILE_TYPES = (stat.S_IFREG, stat.S_IFBLK)

type Write = Callable[[Any], int]


@contextlib.contextmanager
def open_input(name: str) -> Iterator[tuple[BinaryIO, os.stat_result]]:
    """Yield a binary file or standard input, and its status."""
    if name == STANDARD_STREAM and sys.stdin.isatty():
        raise ValueError("there is no input; name a file, or pipe one in")
    with contextlib.ExitStack() as stack:
        source = (
            sys.stdin.buffer
            if name == STANDARD_STREAM
            else stack.enter_context(Path(name).open("rb"))
        )
        yield source, os.fstat(source.fileno())


@contextlib.contextmanager
def _exit_on_signals() -> Iterator[Callable[[], None]]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that temporary files are removed.

    Yields:
        A function that raises it again, since an import or a finalizer may have swallowed it.
    """
    received: list[int] = []

    def exit_if_signaled() -> None:
        if received:
            sys.exit(128 + received[0])

    def handle_signal(number: int, _: object) -> None:
        received.append(number)
        exit_if_signaled()

    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = [x for x in signals if is_main_thread and signal.getsignal(x) == signal.SIG_DFL]
    for number in signals:
        signal.signal(number, handle_signal)
    try:
        yield exit_if_signaled
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)


def _make_exists_error(name: str) -> OSError:
    return FileExistsError(errno.EEXIST, "already exists; pass --force to replace it", name)


@contextlib.contextmanager
def open_output(name: str, source: os.stat_result, force: bool) -> Iterator[Write]:
    """Yield a function that writes to standard output, a device, a pipe or a new file."""
    try:
        status = os.fstat(sys.stdout.fileno()) if name == STANDARD_STREAM else Path(name).stat()
    except FileNotFoundError:
        status = None
    if (
        status
        and os.path.samestat(status, source)
        and stat.S_IFMT(status.st_mode) in _STORAGE_FILE_TYPES
    ):
        raise ValueError("the output is the input itself; name another with --output")
    if name != STANDARD_STREAM and (status is None or stat.S_ISREG(status.st_mode)):
        try:
            with (
                _exit_on_signals() as exit_if_signaled,
                open_atomic(name, overwrite=force, source=source) as output,
            ):
                yield output.write
                exit_if_signaled()
        except FileExistsError:
            raise _make_exists_error(name) from None
        return
    if name != STANDARD_STREAM and status and stat.S_ISBLK(status.st_mode) and not force:
        raise _make_exists_error(name)
    # Standard output is reopened, since under `python -u` its own writes may be partial.
    with open(
        sys.stdout.fileno() if name == STANDARD_STREAM else name,
        "wb",
        closefd=name != STANDARD_STREAM,
    ) as file:
        if file.isatty() and not force:
            raise ValueError("the output is a terminal; pass --output, redirect it, or use --force")
        yield file.write


def discard_stdout() -> None:
    """Redirect standard output to the null device, so that flushing it at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def publish_output(text: str, files: Mapping[Path, str] | None = None) -> None:
    """Print `text` and write each of `files`, or on an error change none of them.

    A reader that closes the pipe early, as `head` does, is not an error.
    """
    with _exit_on_signals(), contextlib.ExitStack() as stack:
        for path, content in (files or {}).items():
            file = stack.enter_context(open_atomic(path))
            file.write(content.encode())
            file.flush()
        try:
            print(text, flush=True)
        except BrokenPipeError:
            discard_stdout()
