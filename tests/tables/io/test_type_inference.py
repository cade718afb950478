"""Distinct cells become one value only if they are spellings of it, or with a note."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

from infobits._tables.io.numeric_column import read_numeric_column
from infobits._tables.io.options import ReadOptions
from tests.tables.io.helpers import read_contents

COUNTS = [str(k) for k in range(100)]


@pytest.fixture
def read_cells(read_text):
    def read_column(cells, **options):
        text = "x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells)
        return read_text(text, "data.tsv", header=True, **options)

    return read_column


def get_timestamp(*parts):
    return datetime.datetime(*parts, tzinfo=datetime.UTC).timestamp()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *[(x, -5) for x in ("-  5", "- $5", "$-5", "(5)", "$ (5.00)", "5-", "−5", " -5e0 ")],
        *[(x, 1234.5) for x in ("1,234.5", "1 234,5", "1'234.5", "1.234,5 €", "+ 1234.5")],
        ("12.5 %", 0.125),
        ("100000000000000000000", 1e20),
        ("09:30:33", 34233),
        ("9:30", 34200),
        ("12:34.5", 754.5),
        ("12:30 AM", 1800),
        ("1:30:00.25 pm", 48600.25),
        ("36:00:00", 129600),
        ("-0:05:00", -300),
        ("3 days", 259200),
        ("0 days 01:00:00.000001", 3600.000001),
        ("-1 days +23:00:00", -3600),
        ("1 day, 1:00:00", 90000),
        ("0 days 00:00:00.000000150", 1.5e-7),
        ("P1DT2H3M4.5S", 93784.5),
        *[
            (x, get_timestamp(2021, 3, 25))
            for x in ("2021-03-25", "2021/3/25", "25 March 2021", "25-MAR-21", "Mar 25, 2021")
        ],
        *[
            (x, get_timestamp(2021, 3, 25, 14, 30))
            for x in (
                *("2021-03-25T14:30", "2021-03-25 20:00:00+05:30", "2021-03-25T14:30:00.000Z"),
                *("3/25/21 2:30 PM", "25.03.2021 14:30", "2021-03-25 15:30:00 +0100"),
                "2021-03-25 14:30:00 UTC",
            )
        ],
        ("2021-03", get_timestamp(2021, 3, 1)),
    ],
)
def test_value_formats(read_cells, cell, expected):
    contents = read_cells([cell, "", cell])
    assert contents.columns["x"] == [expected, None, expected] and not contents.notes


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "1", "001", "010"],
        ["003.1", "03.1", "250.0"],
        ["-01", "-1", "2"],
        [f"{x:,}" for x in (2**60, 2**60 + 1, 5**26)],
        [*COUNTS, "007", "042"],
        [str(2**60 + k) for k in range(20)],
        ["1", "2", "3", "4"] * 50 + ["5+"],
        ["1", "2", "3", "4"] * 50 + ["many"] * 5,
        ["1", "2", "3", "low"] * 9,
    ],
    ids=lambda cells: cells[-1],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_codes_and_open_ended_scales_stay_distinct(read_cells, request, cells, is_streamed):
    if is_streamed:
        request.getfixturevalue("small_batches")
    contents = read_cells(cells)
    assert contents.columns["x"] == cells and "read as labels" in contents.notes


@pytest.mark.parametrize(
    "cells",
    [
        [f"{k:02}" for k in range(150)],
        ["3.10", "3.25", "4.00"],
        ["3", "3.0", "3.25", "0.5", ".5", "10.0", "0", "0.0", "-0", "+3"],
        [*COUNTS, str(10**20)],
        [str(k * 10**17 + 1) for k in range(1, 30)],
    ],
    ids=lambda cells: cells[-1],
)
def test_unambiguous_numbers_have_no_note(read_cells, cells):
    contents = read_cells(cells)
    assert contents.columns["x"] == list(map(float, cells)) and not contents.notes


@pytest.mark.parametrize(
    ("cells", "expected_note"),
    [
        (
            ["1.5"] * 8999 + ["oops", "2"],
            "'oops' in data row 9,000 is not a number: read as missing",
        ),
        (["3.1"] * 900 + ["3.10"], "'3.1' and '3.10' are equal as numbers"),
        (COUNTS * 9 + ["007"], "'007' and '7' differ only by leading zeros"),
        (["0.1", "0.10000000000000000001"], "'0.10000000000000000001' are equal as float64"),
        (["0E1", "0E2", "1E2", "10E1"], "read as"),
        (["0.0", "0.00", "0.25"], "'0.0' and '0.00' are equal as numbers: read as one value"),
        (["1e999", "2e999"], "are equal as float64"),
        ([f"2024-01-01 10:00:00.00000000{k}" for k in range(3)], "are equal as float64"),
        (["None", "", "None"], "the only value is 'None': read as missing"),
        ([*COUNTS, str(2**60), str(2**60 + 1)], "are equal as float64"),
        (["$5", "€5"], "amounts in $ and €"),
        (["01/02/2020", "03/04/2020"], "ambiguous dates"),
        (["1,234", "999"], "ambiguous numbers such as 1,234"),
        (["2021-02-03"] * 30 + ["2021-02-30"], "'2021-02-30' in data row 31 is not a date"),
    ],
    ids=lambda value: value[-1][:20],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_ambiguity_is_named(read_cells, request, is_streamed, cells, expected_note):
    if is_streamed:
        request.getfixturevalue("small_batches")
    assert expected_note in read_cells(cells).notes


def test_placeholders_without_any_value_are_labels(read_cells):
    assert read_cells(["None", "?", "", "-"]).columns["x"] == ["None", "?", None, "-"]


@pytest.mark.parametrize("position", [0, 70_000, 150_000])
def test_merge_is_named_among_many_distinct_values(read_cells, position):
    cells = list(map(str, range(150_000, 0, -1)))
    cells.insert(position, "0512")
    assert "'0512' and '512' differ" in read_cells(cells).notes


@pytest.mark.parametrize("is_stored", [False, True])
def test_typed_values_that_float64_merges_are_named(tmp_path, is_stored):
    nanoseconds = np.array([0, 150, 300])
    columns = {
        "moment": (nanoseconds + 17 * 10**17).astype("M8[ns]"),
        "day": (nanoseconds * 10**12).astype("M8[ns]"),
        "latency": nanoseconds.astype("m8[ns]"),
        "amount": [decimal.Decimal(f"1.0000000000000000000{k}") for k in range(3)],
    }
    source = pd.DataFrame(columns)
    if is_stored:
        source.to_parquet(source := tmp_path / "a.parquet")
    contents = read_contents(source)
    assert contents.columns["latency"] == [0, 1.5e-7, 3e-7]
    assert contents.notes.count("are equal as float64") == 2
    assert ":20.000000150'" in contents.notes and "'1.00000000000000000001'" in contents.notes


def test_other_columns_and_separator_resolve_ambiguity(read_text):
    assert read_text("x;y\n1.234;1,5\n999;2\n").columns["x"] == [1234, 999]
    assert read_text("x;y\n1,234;a\n999;b\n").columns["x"] == [1.234, 999]
    assert "ambiguous numbers such as 1.234" in read_text("x;y\n1.234;a\n999;b\n").notes
    dates = read_text("x,y\n01/02/2020,25/02/2020\n").columns["x"]
    assert dates == [get_timestamp(2020, 2, 1)]


def test_frame_equals_its_own_csv(tmp_path):
    frame = pd.DataFrame(
        {
            "flag": [True, False, None],
            "time": [datetime.time(9, 30, 33), datetime.time(23, 0, 0, 250), None],
            "duration": pd.to_timedelta(["-1h", "2 days 3.000007s", None]),
            "moment": pd.to_datetime(["2024-01-01 10:00", "2024-06-01 00:30", None]).tz_localize(
                "+05:30"
            ),
            "count": [1, 2, 3],
        }
    )
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert read_contents(tmp_path / "a.csv") == read_contents(frame)


def test_kinds_override_inference(read_cells):
    assert read_cells(["3.1", "3.10"], kinds={"X": "label"}).columns["x"] == ["3.1", "3.10"]
    assert read_cells(["01", "1"], kinds={"x": "number"}).columns["x"] == [1, 1]
    contents = read_cells(["1", "low", "high"], kinds={"x": "number"})
    assert contents.columns["x"] == [1, None, None] and "like 1 more" in contents.notes
    with pytest.raises(ValueError, match="no value of column 'x' is a date"):
        read_cells(["1", "2"], kinds={"x": "date"})


def test_kinds_resolve_ambiguous_formats(read_text):
    text = "x,y\n01/02/1970,1.234\n02/01/1970,999\n"
    assert "kinds: date-dmy" in read_text(text).notes
    contents = read_text(text, kinds={"x": "date-dmy", "y": "number-comma"})
    assert contents.rows == [(31 * 86400, 1234), (86400, 999)] and not contents.notes


def test_cached_column_is_read_again_for_another_kind(read_text):
    cells = [f"{k}.50" for k in range(99)]
    text = "x,y\n" + "".join(f"{cell},{cell}\n" for cell in cells)
    assert read_text(text, kinds={"x": "label"}).rows == [(x, float(x)) for x in cells]


def test_kinds_apply_to_frames():
    frame = {"day": ["1970-01-02", None], "size": [1.5, float("nan")], "flag": [True, False]}
    contents = read_contents(frame, kinds={"day": "date", "size": "label", "flag": "number"})
    assert contents.columns == {"day": [86400, None], "size": ["1.5", None], "flag": [1, 0]}
    with pytest.raises(ValueError, match="'size' has the dtype Float64"):
        read_contents(frame, kinds={"size": "date"})


def test_numeric_column_rejects_ambiguity_and_returns_notes(tmp_path):
    (tmp_path / "a.csv").write_text("Title\nx,y\n" + "3.5,1\n3.50,2\n" * 20 + "4,oops\n")
    values, notes = read_numeric_column(tmp_path / "a.csv", "x", ReadOptions())
    assert values.tolist() == [3.5] * 40 + [4] and "'Title'" in notes[0]
    with pytest.raises(ValueError, match=r"'oops' in data row 41 is not a number$"):
        read_numeric_column(tmp_path / "a.csv", "y", ReadOptions())
