"""Atomic file writes: a failure leaves any existing file unchanged."""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def _copy_permissions(path: Path, source: os.stat_result) -> None:
    """Give a private file the group and mode of `source`, where the file system supports them."""
    with contextlib.suppress(OSError):
        if path.stat().st_gid != source.st_gid:
            os.chown(path, -1, source.st_gid)  # if this fails, the file stays private
        path.chmod(source.st_mode & 0o777)


@contextlib.contextmanager
def open_atomic(
    path: str | os.PathLike[str], *, overwrite: bool = True, source: os.stat_result | None = None
) -> Iterator[BinaryIO]:
    """Yield a temporary binary file, and rename it to `path` if the block succeeds.

    Args:
        path: The destination. A pipe or a device cannot be replaced, and is opened directly.
        overwrite: Whether to replace an existing file, or else raise `FileExistsError`.
        source: The status of a regular file whose permissions the new one inherits. By default it
            keeps those of the file that it replaces.
    """
    target = Path(path)
    if target.exists() and not target.is_file():
        with target.open("wb") as stream:
            yield stream
        return
    exists_error = FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(path))
    if not overwrite and os.path.lexists(path):
        raise exists_error
    target = target.resolve()
    temporary = target.with_name(f".infobits-{secrets.token_hex(8)}")
    if source is None or not stat.S_ISREG(source.st_mode):
        source = target.stat() if target.exists() else None
    mode = 0o600 if source else 0o666
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            if target.exists():  # the old contents are replaced only once the new ones are durable
                file.flush()
                os.fsync(file.fileno())
        if source:
            _copy_permissions(temporary, source)
        if not overwrite:
            # A link, unlike a rename, fails if the name has been taken in the meantime.
            with contextlib.suppress(OSError):
                os.link(temporary, target)
                return
            if os.path.lexists(target):
                raise exists_error
        temporary.replace(target)
    except OSError as error:
        if str(error.filename) == str(temporary):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` atomically, as UTF-8."""
    with open_atomic(path) as file:
        file.write(text.encode())
