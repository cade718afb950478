"""Atomic writes."""

import os

import pytest

from infobits._core.files import open_atomic, write_text


def test_failure_keeps_the_existing_file(tmp_path):
    path = tmp_path / "report"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_atomic(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_replacement_keeps_permissions_and_symlinks(tmp_path):
    path, link = tmp_path / "report", tmp_path / "link"
    path.touch(0o640)
    link.symlink_to(path)
    write_text(link, "é")
    assert link.is_symlink() and path.read_bytes() == "é".encode()
    assert path.stat().st_mode & 0o777 == 0o640


def test_file_created_during_the_write_is_not_overwritten(tmp_path):
    path = tmp_path / "report"
    with pytest.raises(FileExistsError), open_atomic(path, overwrite=False):
        path.write_text("other")
    assert path.read_text() == "other"


def test_error_names_the_destination(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent/report"):
        write_text(tmp_path / "absent" / "report", "")


def test_pipe_is_written_directly(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_text(path, "text")
        assert reader.read() == b"text"
