"""Spreadsheets, JSON Lines, Parquet and Arrow IPC give the values that were saved."""

import datetime
import decimal
import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

from tests.tables.io.helpers import read_contents

FRAME = pd.DataFrame(
    {
        "label": ["a", "Köln", None, "b"],
        "number": [1e-11, 2e-11, 0.1234567890123, None],
        "count": [1, 2, 3, 10**12],
        "moment": pd.date_range("2024-01-01 10:30", periods=4, freq="7h"),
        "flag": [True, False, True, True],
    }
)
WRITERS = {
    "a.parquet": lambda path: FRAME.to_parquet(path),
    "a.parquet.gz": lambda path: path.write_bytes(gzip.compress(FRAME.to_parquet())),
    "a.feather": lambda path: FRAME.to_feather(path),
    "a.arrow": lambda path: pl.from_pandas(FRAME).write_ipc(path),
    "stream": lambda path: pl.from_pandas(FRAME).write_ipc_stream(path),
    "a.jsonl.zst": lambda path: path.write_bytes(
        pa.compress(pl.from_pandas(FRAME).write_ndjson().encode(), "zstd", asbytes=True)
    ),
    "a.xlsx": lambda path: FRAME.to_excel(
        path, index=False, startrow=2, startcol=1, engine="xlsxwriter"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_format_equals_frame_with_or_without_extension(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert read_contents(tmp_path / name) == read_contents(FRAME)
    assert read_contents((tmp_path / name).rename(tmp_path / "data")) == read_contents(FRAME)


@pytest.mark.parametrize("suffix", ["xls", "xlsb", "ods"])
def test_other_workbook_formats(tmp_path, suffix):
    """The samples were written by xlwt, pyxlsbwriter and odfpy."""
    expected = read_contents(FRAME.drop(columns="flag"))
    path = Path(__file__).with_name(f"sample.{suffix}")
    assert read_contents(path) == read_contents(path.copy(tmp_path / "data")) == expected


def test_json_lines_keys_are_optional(tmp_path):
    (tmp_path / "1.jsonl").write_text('{"a": 1, "c": null}\n{}\n\n{"a": 2}\n')
    (tmp_path / "2.jsonl").write_text('{"b": "x", "c": [1]}\r{"a": 3.5}')
    contents = read_contents(tmp_path)
    assert contents.columns == {"a": [1, None, 2, None, 3.5], "b": [None, None, None, "x", None]}
    assert "left out the column 'c'" in contents.notes


@pytest.mark.parametrize("file_count", [1, 2])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("1", "2.5", [1, 2.5]),
        ("1", '"2"', [1, 2]),
        ("1", "true", ["1", "true"]),
        ("false", '"x"', ["false", "x"]),
        ("1", '"01"', ["1", "01"]),
        ("null", "true", [None, "true"]),
        (str(2**63), str(2**63 + 1), [str(2**63), str(2**63 + 1)]),
        ("1", str(10**20), [1, 1e20]),
    ],
)
def test_json_lines_key_may_change_type(tmp_path, first, second, expected, file_count):
    for index, value in enumerate([first, second]):
        with (tmp_path / f"{index % file_count}.jsonl").open("a") as stream:
            stream.write(f'{{"a": {value}, "b": 0}}\n')
    assert read_contents(tmp_path).columns["a"] == expected


@pytest.mark.parametrize("zone", ["+05:30", "-03"])
def test_arrow_types_that_polars_rejects(tmp_path, zone):
    offset_type = pa.timestamp("s", zone)
    table = pa.table(
        {
            "moment": pa.array([60, None], offset_type),
            "nested": pa.array([[60], None], pa.list_(offset_type)),
            "wide": pa.array([decimal.Decimal("1.5"), None], pa.decimal256(50, 1)),
            "code": pa.array([7, 7]).dictionary_encode(),
        }
    )
    parquet.write_table(table, tmp_path / "a.parquet")
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write(table)
    for source in (table, table.to_pandas(types_mapper=pd.ArrowDtype), *tmp_path.iterdir()):
        expected = {"moment": [60, None], "wide": [1.5, None], "code": [7, 7]}
        assert read_contents(source).columns == expected
    zone = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    assert read_contents({"x": [datetime.datetime.fromtimestamp(60, zone)]}).columns == {"x": [60]}


def test_pandas_extension_types_in_feather(tmp_path):
    bins, months = pd.interval_range(0, 2), pd.period_range("1970-01", periods=2, freq="M")
    pd.DataFrame({"bin": bins, "month": months}).to_feather(tmp_path / "a.feather")
    contents = read_contents(tmp_path / "a.feather")
    assert contents.columns == {"month": [0, 1]} and "left out the column 'bin'" in contents.notes


@pytest.mark.parametrize("index_name", [None, "key"])
def test_stored_index_is_used_only_on_request(tmp_path, index_name):
    pd.DataFrame({"a": [1, 2, 3]}, pd.Index([5, 9, 7], name=index_name)).to_parquet(
        tmp_path / "1.pq"
    )
    contents = read_contents(tmp_path)
    assert contents.columns == {"a": [1, 2, 3]} and "stored pandas index" in contents.notes
    name = index_name or "__index_level_0__"
    contents = read_contents(tmp_path, kinds={name: "number"})
    assert contents.columns[name] == [5, 9, 7] and not contents.notes
    pd.DataFrame({"a": [4]}).to_parquet(tmp_path / "2.pq")  # a RangeIndex is not stored
    assert read_contents(tmp_path).columns == {"a": [1, 2, 3, 4]}


def test_merged_cells_fill_their_rows(tmp_path):
    frame = pd.DataFrame({"site": np.repeat(["a", "b"], 3), "n": [1, 2, 3] * 2, "y": range(6)})
    with pd.ExcelWriter(tmp_path / "a.xlsx", engine="xlsxwriter") as writer:
        frame.set_index(["site", "n"]).to_excel(writer, startrow=1)
        writer.sheets["Sheet1"].merge_range(0, 0, 0, 2, "A title")
    assert read_contents(tmp_path / "a.xlsx").columns == read_contents(frame).columns


def test_merged_cells_in_ods_fill_their_rows(tmp_path):
    def make_cell(text, attribute=""):
        start = f'<table:table-cell office:value-type="string" {attribute}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    covered = "<table:covered-table-cell/>"
    rows = [
        ("", make_cell("p") + make_cell("q") + make_cell("site")),
        ('table:number-rows-repeated="2"', make_cell("x") + make_cell("y") + make_cell("a")),
        (
            "",
            make_cell("x", 'table:number-columns-repeated="2"')
            + make_cell("b", 'table:number-rows-spanned="3"'),
        ),
        ('table:number-rows-repeated="2"', make_cell("x") + make_cell("y") + covered),
    ]
    body = "".join(f"<table:table-row {x}>{cells}</table:table-row>" for x, cells in rows)
    with (
        zipfile.ZipFile(Path(__file__).with_name("sample.ods")) as source,
        zipfile.ZipFile(tmp_path / "a.ods", "w") as archive,
    ):
        for name in source.namelist():
            contents = source.read(name).decode()
            archive.writestr(name, re.sub("<table:table-row>.*</table:table-row>", body, contents))
    assert read_contents(tmp_path / "a.ods").columns["site"] == list("aabbb")


@pytest.mark.parametrize("second_line", ["", '{"a": "another type"}'])
def test_json_lines_with_a_repeated_key_are_rejected(tmp_path, second_line):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n' + second_line + '\n{"a": 2, "b": 0, "a": 3}\n')
    with pytest.raises(ValueError, match=r"line 3 of .* has the key 'a' twice"):
        read_contents(tmp_path / "a.jsonl")


def test_sheet_selection(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        for name, row_count in [("Cover", 1), ("Data", 3), ("Secret", 9)]:
            sheet = workbook.add_worksheet(name)
            sheet.write_column(0, 0, [name, *range(row_count)])
        sheet.hide()
    (tmp_path / "~$a.xlsx").write_bytes(b"\x05owner")
    for source in (tmp_path, tmp_path / "*.xlsx"):
        contents = read_contents(source)
        assert list(contents.columns) == ["Data"] and "--sheet" in contents.notes
    assert list(read_contents(tmp_path, sheet="secret").columns) == ["Secret"]
    assert list(read_contents(tmp_path, sheet="2").columns) == ["Data"]
    assert list(read_contents(tmp_path, sheet=1).columns) == ["Cover"]
    with pytest.raises(ValueError, match="no sheet 'Date'; did you mean 'Data'"):
        read_contents(tmp_path, sheet="Date")


def test_spreadsheet_times_and_text_codes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["time", "duration", "code"])
        sheet.write_column(1, 0, [0.25, 0.5], workbook.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [0.25, 1.5], workbook.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(1, 2, ["01", 1])
    assert read_contents(tmp_path / "a.xlsx").rows == [(21600, 21600, "01"), (43200, 129600, "1")]
