"""Every record is counted, named in a note, or refused; distinct values never merge silently."""

import csv
import datetime
import io
import random
import re

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import csv as arrow_csv

from tests.tables.io.helpers import read_contents

FRAGMENTS = ["a", "Köln", "b c", '"', '""', ",", ";", "\t", "|", "\n", "\\", '\\"', "#", "'", "7"]


def make_column(rng, row_count):
    """Return the values of a random column, of which some may be None."""
    generators = {
        "integer": lambda: rng.randrange(-50, 10 ** rng.randrange(1, 12)),
        "float": lambda: float(f"{rng.gauss() * 10 ** rng.randrange(-12, 9):.12g}"),
        "boolean": lambda: rng.random() < 0.5,
        "date": lambda: datetime.date(2020, 1, 1) + datetime.timedelta(rng.randrange(999)),
        "time": lambda: datetime.time(rng.randrange(24), rng.randrange(60), rng.randrange(60)),
        "label": lambda: rng.choice(["red", "green", "dark blue"]),
        "text": lambda: (
            "".join(rng.choices(FRAGMENTS, k=4)) + "x" + rng.choice(FRAGMENTS)
        ).strip(),
    }
    generate, missing_rate = rng.choice(list(generators.values())), rng.choice([0, 0, 0.2])
    return [
        generate(),
        *(None if rng.random() < missing_rate else generate() for _ in range(row_count)),
    ]


def write_with_csv(path, columns, separator, rng):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream, delimiter=separator, quoting=rng.choice([0, 1, 2]))
        writer.writerows([list(columns), *zip(*columns.values(), strict=True)])


def write_with_xlsxwriter(path, columns, separator, rng):
    with xlsxwriter.Workbook(path, {"in_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        formats = {datetime.date: "yyyy-mm-dd", datetime.time: "hh:mm:ss"}
        for index, (name, values) in enumerate(columns.items()):
            cell_format = workbook.add_format({"num_format": formats.get(type(values[0]), "")})
            sheet.write_column(0, index, [name, *values], cell_format)


WRITERS = {
    "csv": write_with_csv,
    "pandas": lambda path, columns, separator, rng: pd.DataFrame(columns).to_csv(
        path, sep=separator, index=False
    ),
    "polars": lambda path, columns, separator, rng: pl.DataFrame(columns).write_csv(
        path, separator=separator
    ),
    "pyarrow": lambda path, columns, separator, rng: arrow_csv.write_csv(
        pa.table(columns), path, arrow_csv.WriteOptions(delimiter=separator)
    ),
    "xlsxwriter": write_with_xlsxwriter,
}


def check_round_trip(path, writer, seed):
    rng = random.Random(f"{writer} {seed}")
    row_count = rng.choice([3, 20, 90])
    columns = {f"name {k}": make_column(rng, row_count) for k in range(rng.randrange(1, 6))}
    separator = rng.choice(",,;\t|")
    WRITERS[writer](path, columns, separator, rng)
    # A file of one column does not show its separator.
    contents = read_contents(path, separator=separator if len(columns) == 1 else None)
    expected = read_contents(columns)
    assert contents.kinds == expected.kinds
    blank_row = (None,) * len(columns)
    if contents.rows != expected.rows:
        assert [x for x in contents.rows if x != blank_row] == [
            x for x in expected.rows if x != blank_row
        ]
        # An empty row at the end of a worksheet is not stored.
        dropped_count = len(expected.rows) - len(contents.rows)
        assert f"left out {dropped_count} row" in contents.notes or (
            writer == "xlsxwriter" and expected.rows[-1] == blank_row
        )


@pytest.mark.parametrize("writer", WRITERS)
def test_written_table_is_read_back(tmp_path, writer):
    for seed in range(30):
        check_round_trip(tmp_path / "data", writer, seed)


def test_written_table_is_read_back_in_batches(tmp_path, small_batches):
    for seed in range(30, 60):
        check_round_trip(tmp_path / "data", "csv", seed)


def check_damaged_file(path, seed):
    """Write rows without any quoting, with unpaired quotes and extra separators in some."""
    rng = random.Random(seed)
    separator, row_count = rng.choice(",;\t|"), rng.choice([8, 60])
    rows = [[str(k), rng.choice(["ab", "cd e"]), rng.choice(["x", "y"])] for k in range(row_count)]
    for _ in range(rng.randrange(1, 4)):
        row, index = rng.choice(rows), rng.randrange(3)
        damage = rng.choice(
            ['"{}', '{}"', '"{}', '{}"', '"{}"z', '"{}\\""', "{}" + separator + "z"]
        )
        row[index] = damage.format(row[index])
    path.write_text("".join(separator.join(row) + "\n" for row in [["id", "u", "v"], *rows]))
    try:
        contents = read_contents(path)
    except ValueError as error:
        assert re.match(r"line \d+ of ", str(error))
    else:
        assert len(contents.rows) == row_count or "look like rows" in contents.notes


def test_damaged_quoting_loses_no_row_silently(tmp_path, small_batches):
    for seed in range(150):
        check_damaged_file(tmp_path / "data.csv", seed)


TOKENS = [
    *("", " ", "NA", "-", "1", "01", "2019", "1.5", "1,5", "3.10", "1e9", "$5", "(5)", "5+", "inf"),
    *("9:30", "2 days", "PT", "1/2/2020", "2020-13-45", "5 Mar 2020", "true", "a", "b", "Total"),
    *("Source: x", "#", "# a", "é", "9" * 25, "1.", ".", "%", "()", "1e999", "1 234"),
]


def check_random_grid(path, seed):
    rng = random.Random(seed)
    width = rng.randrange(1, 5)
    vocabularies = [rng.sample(TOKENS, rng.choice([1, 2, 5, 20])) for _ in range(width)]
    rows = [
        [rng.choice(x) for x in vocabularies][: rng.choice([1, *[width] * 9])]
        for _ in range(rng.choice([1, 2, 5, 40]))
    ]
    stream = io.StringIO()
    csv.writer(stream, delimiter=";").writerows(rows)
    path.write_text(stream.getvalue(), "utf-8", newline="")
    try:
        contents = read_contents(path, separator=";")
    except ValueError as error:
        assert re.match(r"line \d+ of |.* is empty", str(error))
        return
    named_count = sum(map(int, re.findall(r"(?:skipped|left out) (\d+)", contents.notes)))
    named_count += ("looks like totals" in contents.notes) + ("no header" not in contents.notes)
    nonblank_count = sum(any(map(str.strip, row)) for row in rows)
    assert nonblank_count <= len(contents.rows) + named_count <= len(rows)


def test_fuzzed_grid_accounts_for_every_row(tmp_path):
    for seed in range(200):
        check_random_grid(tmp_path / "data.csv", seed)


def check_random_cells(path, seed):
    rng = random.Random(seed)
    vocabulary = {
        "".join(rng.choices("0011239.", k=rng.randrange(1, 5))).strip(".") or "0"
        for _ in range(rng.choice([2, 6, 40]))
    }
    cells = rng.choices(sorted(vocabulary), k=60)
    path.write_text("x,y\n" + "".join(f"{cell},a\n" for cell in cells))
    contents = read_contents(path)
    # 3 and 3.0 are how writers format one number in an integer and in a float column.
    distinct_cells = {cell.removesuffix(".0") for cell in cells}
    is_uniform = len({len(x.partition(".")[2]) for x in cells if "." in x}) == 1
    if is_uniform:
        distinct_cells = {re.sub(r"\.0+$", "", cell) for cell in cells}
    assert len(set(contents.columns["x"])) >= len(distinct_cells) or contents.notes


def test_fuzzed_numeric_codes_never_merge_silently(tmp_path):
    for seed in range(150):
        check_random_cells(tmp_path / "data.csv", seed)
