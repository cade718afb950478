"""A directory or a glob pattern gives each data file once, with its partition values."""

import pandas as pd
import polars as pl
import pytest

from tests.tables.io.helpers import read_contents


def write_parts(root, *names):
    for index, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"a": [index]}).write_parquet(root / name)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["NA", "US", "null", "a/b", " a"], None),
        (["01", "1"], None),
        (["3.1", "3.10"], None),
        (["1", "None"], None),
        (["01", "02", "12"], [1, 2, 12]),
        (["1970-01-02", "1970-01-03"], [86400, 172800]),
        (["x", None], None),
    ],
)
def test_partition_values_stay_distinct(tmp_path, values, expected):
    pd.DataFrame({"a": range(len(values)), "c": values}).to_parquet(tmp_path, partition_cols=["c"])
    assert sorted(read_contents(tmp_path).rows) == list(enumerate(expected or values))


def test_links_are_followed_once(tmp_path):
    write_parts(tmp_path, "t/y=1/a.parquet", "old/b.parquet")
    (tmp_path / "t/y=2").symlink_to(tmp_path / "old")
    (tmp_path / "t/latest").symlink_to(tmp_path / "t/y=1")
    (tmp_path / "t/y=1/cycle").symlink_to(tmp_path / "t")
    contents = read_contents(tmp_path / "t")
    assert contents.rows == [(0, 1), (1, 2)] and "latest" in contents.notes
    (tmp_path / "t/y=3").symlink_to(tmp_path / "absent")
    with pytest.raises(ValueError, match="y=3: No such file"):
        read_contents(tmp_path / "t")


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "*/*.parquet", "*", "**"])
def test_temporary_output_is_skipped(tmp_path, pattern):
    write_parts(tmp_path, "_id=1/a.parquet", "_temporary/b.parquet", "_id=1/.c.parquet")
    (tmp_path / "_SUCCESS").touch()
    contents = read_contents(tmp_path / pattern)
    assert contents.rows == [(0, 1)] and "_temporary" in contents.notes
    assert read_contents(tmp_path / "_temp*/*.parquet").rows == [(1,)]


def test_files_are_in_numeric_order(tmp_path):
    write_parts(tmp_path, *(f"part-{k}.parquet" for k in range(12)))
    assert read_contents(tmp_path).columns == {"a": list(range(12))}


@pytest.mark.parametrize(
    ("marker", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_table_with_transaction_log_is_rejected(tmp_path, marker, name):
    write_parts(tmp_path, "t/data/a.parquet", f"t/{marker}")
    for pattern in ("", "t", "t/data", "t/**/*.parquet"):
        with pytest.raises(ValueError, match=f"{name} table"):
            read_contents(tmp_path / pattern)
    assert read_contents(tmp_path / "t/data/a.parquet").rows == [(0,)]


def test_note_of_many_files_appears_once(tmp_path):
    for index in range(3):
        (tmp_path / f"{index}.csv").write_text('Title\nx\ty\n1\t"a\n2\tb\n3\tc"\n')
    contents = read_contents(tmp_path)
    assert len(contents.rows) == 9 and contents.notes.count("0.csv and 2 more: skipped") == 1
