"""A text file is parsed once, whatever its size, unless there is no space for its batches."""

import errno
import shutil
import tempfile
from types import SimpleNamespace

import pytest

from infobits._tables.io.delimited import DelimitedFile
from tests.tables.io.helpers import read_contents

ROWS = [(k + 0.5, f"id{k}", "ab"[k % 2]) for k in range(200)]


def raise_no_space(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    ("patch", "expected_count"),
    [
        (None, 1),
        ((tempfile, "TemporaryFile", raise_no_space), 2),
        ((shutil, "disk_usage", lambda _: SimpleNamespace(free=9)), 2),
    ],
)
def test_file_is_parsed_once(tmp_path, monkeypatch, small_batches, patch, expected_count):
    path, scans, read_chunks = tmp_path / "a.csv", [], DelimitedFile._read_chunks
    path.write_text("x,id,y\n" + "".join("{},{},{}\n".format(*row) for row in ROWS))
    monkeypatch.setattr(
        DelimitedFile, "_read_chunks", lambda *x: scans.append(x) or read_chunks(*x)
    )
    if patch:
        monkeypatch.setattr(*patch)
    assert read_contents(path).rows == ROWS and len(scans) == expected_count


def test_column_is_parsed_again_if_later_rows_change_its_format(read_text, small_batches):
    cells = [*map(str, range(100)), *(f"code {k}" for k in range(100))]
    assert read_text("x\n" + "\n".join(cells), "a.tsv").columns["x"] == cells
    numbers = read_text("x;y\n" + "".join(f"{k};a\n" for k in range(100)) + "2,5;b\n").columns["x"]
    assert numbers == [*range(100), 2.5]
