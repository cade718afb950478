"""Delimited text gives the values that were saved, or a message that names the cause."""

import csv
import gzip
import re
import zipfile
from compression import bz2, lzma, zstd

import numpy as np
import pandas as pd
import pytest

import infobits as ib
from tests.tables.io.helpers import read_contents

RNG = np.random.default_rng(0)
CLASSES = RNG.integers(0, 4, 120)
FRAME = pd.DataFrame(
    {
        "town": np.array(["#1", "Köln", 'say "hi", twice', "two\nlines"])[CLASSES],
        "price": np.where(CLASSES == 3, np.nan, (CLASSES - 0.5 + RNG.random(120)) * 2000).round(2),
        "day": pd.Timestamp("2021-01-05")
        + pd.to_timedelta(40 * CLASSES + RNG.integers(0, 60, 120), "D"),
        "2019": RNG.random(120) < 0.5,
        "y": np.array(["None", "Mild"])[CLASSES % 2],
    }
)
CLEAN = FRAME.to_csv(index=False)
EXPECTED = read_contents(FRAME).columns


def format_prices(format_price):
    return FRAME.assign(price=FRAME.price.map(format_price, na_action="ignore"))


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": FRAME.to_csv(index=False, lineterminator="\r"),
    "no final line ending": CLEAN.rstrip(),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "spaces": FRAME.to_csv(index=False, sep=" "),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "backslash escapes": CLEAN.replace('""hi""', r"\"hi\""),
    "space after the separator": FRAME.to_csv(index=False, sep="|").replace("|", ", "),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "Excel separator line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "titles": "Sales, 2021\n\nMade by:,us,,,\n" + CLEAN,
    "comments": "# a, b, c, d, e\n" * 500 + CLEAN + "# 1, 2, 3, 4, 5, 6\n",
    "blank rows and a footnote": CLEAN.replace("Mild\n", "Mild\n\n,,,,\n") + "\nSource: us\n",
    "many trailing blank rows": CLEAN + ",,,,\nAll prices are net,,,,\n" + ",,,,\n" * 40,
    "totals": CLEAN + "Total,123456,,,\n",
    "trailing separators": FRAME.assign(**{"": ""}).to_csv(index=False),
    "trailing separators below the header": re.sub("(None|Mild)\n", "\\1,\n", CLEAN),
    "padding": format_prices(" {} ".format).rename(columns=" {} ".format).to_csv(index=False),
    "thousands": format_prices("${:,.2f}".format).to_csv(index=False),
    "German thousands": format_prices(
        lambda x: f"{x:_.2f}".replace(".", ",").replace("_", ".")
    ).to_csv(index=False),
    "two exports joined": FRAME[:60].to_csv(index=False) + FRAME[60:].to_csv(index=False),
    "no-break spaces": CLEAN.replace(" twice", "\xa0twice", 5),
    "decomposed accents": CLEAN.replace("ö", "o\u0308", 5),
    **{f"missing as {x}": FRAME.to_csv(index=False, na_rep=x) for x in ("NA", "#N/A", "-", "null")},
    **{
        f"dates as {x}": FRAME.to_csv(index=False, date_format=x)
        for x in ("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ")
    },
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_frame(read_text, variant):
    assert read_text(VARIANTS[variant], "data [1].csv").columns == EXPECTED


@pytest.mark.parametrize("variant", VARIANTS)
def test_streamed_variant_equals_frame(read_text, variant, small_batches):
    assert read_text(VARIANTS[variant]).columns == EXPECTED


def test_profile_of_file_equals_profile_of_frame(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, "utf-8")
    assert ib.profile(tmp_path / "a.csv", "y").to_dict() == ib.profile(FRAME, "y").to_dict()


@pytest.mark.parametrize("codec", [gzip, bz2, lzma, zstd])
def test_compressed_members_are_concatenated(tmp_path, codec):
    data = CLEAN.encode()
    (tmp_path / "a").write_bytes(codec.compress(data[:999]) + codec.compress(data[999:]))
    assert read_contents(tmp_path / "a").columns == EXPECTED
    (tmp_path / "a").write_bytes(codec.compress(data * 20)[:-20])
    with pytest.raises(ValueError, match="cannot read"):
        read_contents(tmp_path / "a")


def test_zip_archive_must_hold_one_file(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv.zip", index=False)
    assert read_contents(tmp_path / "a.csv.zip").columns == EXPECTED
    with zipfile.ZipFile(tmp_path / "a.csv.zip", "a") as archive:
        archive.writestr("b.csv", CLEAN)
    with pytest.raises(ValueError, match="zip archive with several files"):
        read_contents(tmp_path / "a.csv.zip")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encoding_needs_option(tmp_path, encoding):
    (tmp_path / "a.csv").write_text(CLEAN, encoding)
    with pytest.raises(ValueError, match="--encoding"):
        read_contents(tmp_path / "a.csv")
    assert read_contents(tmp_path / "a.csv", encoding=encoding).columns == EXPECTED


def test_invalid_byte_beyond_sample_names_encoding(tmp_path):
    (tmp_path / "a.csv").write_bytes(b"x,y\n" + b"1,a\n" * 9000 + b"2,\xf6\n")
    with pytest.raises(ValueError, match="--encoding"):
        read_contents(tmp_path / "a.csv")


def make_reviews(replacements, separator="\t", row_count=1000):
    cells = [replacements.get(k, f"fine {k % 5}") for k in range(row_count)]
    lines = [f"{k % 2}{separator}{cell}\n" for k, cell in enumerate(cells)]
    return f"y{separator}review\n" + "".join(lines), cells


@pytest.mark.parametrize(("first", "second"), [(0, 1), (20, 70), (500, 501), (600, 999), (900, -1)])
def test_unpaired_quotes_swallow_no_rows(read_text, first, second):
    replacements = {first: '"Great value', second: 'fits a 15"'}
    for separator in ",\t":
        text, cells = make_reviews(replacements, separator)
        contents = read_text(text)
        assert contents.columns["review"] == cells
        assert f"line {first + 2} does not follow standard quoting" in contents.notes
        assert read_text(text, quote="none").columns["review"] == cells
    with pytest.raises(ValueError, match=f"line {first + 2} of .*--quote none"):
        read_text(make_reviews(replacements, ",")[0] + '0,"quoted, cell"\n')


@pytest.mark.parametrize("index", [3, 900])
def test_text_after_closing_quote_is_named(read_text, index):
    text, cells = make_reviews({index: '"fine" 1'})
    for contents in (read_text(text), read_text(text.replace("\t", ","))):
        assert contents.columns["review"] == cells and f"line {index + 2} " in contents.notes


@pytest.mark.parametrize("index", [450, 999])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_text_after_closing_quote_is_named_among_quoted_cells(
    read_text, request, is_streamed, index
):
    if is_streamed:
        request.getfixturevalue("small_batches")
    cells = dict.fromkeys(range(1000), '"a, ""b"""') | {index: '"Great" value'}
    assert f"line {index + 2:,} does not follow" in read_text(make_reviews(cells, ",")[0]).notes


def test_other_backslashes_stay_beside_escaped_quotes(read_text):
    contents = read_text(make_reviews({0: r'"24\" wide"', 1: r"\N", 2: r'"C:\data"'}, ",")[0])
    assert contents.columns["review"][:3] == ['24" wide', None, "C:\\data"]


def test_many_unpaired_quotes_that_form_pairs_swallow_no_rows(read_text):
    replacements = {k: '"Great' if k % 4 else '15"' for k in range(2, 1000, 2)}
    text, cells = make_reviews(replacements | {998: "fine"})
    assert read_text(text).columns["review"] == cells


def test_explicit_quote_keeps_cell_that_looks_like_rows(read_text):
    text, _ = make_reviews({20: '"Great value', 70: 'fits a 15"'})
    assert len(read_text(text, quote='"').rows) == 950


@pytest.mark.parametrize("index", [3, 900])
@pytest.mark.parametrize("cell", ['24" monitor', '24"', '"a", or "b"'])
def test_backslash_escapes_at_any_position(read_text, cell, index):
    text, _ = make_reviews({index: '"{}"'.format(cell.replace('"', r"\""))}, ",")
    contents = read_text(text)
    assert contents.columns["review"] == make_reviews({index: cell})[1]
    assert "backslashes were read as escapes" in contents.notes


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('pipe 3" wide', 'pipe 3" wide'),
        ('"C:\\dir\\"', "C:\\dir\\"),
        ('"a \\ ""b"""', 'a \\ "b"'),
        ("a\0b", "a\0b"),
        ("x" * 200_000, "x" * 200_000),
        ('"' + "x\n" * 1_500_000 + 'x"', "x\n" * 1_500_000 + "x"),
    ],
    ids=[
        "inch mark",
        "final backslash",
        "backslash and quote",
        "NUL",
        "long",
        "larger than a block",
    ],
)
@pytest.mark.parametrize("index", [0, 900])
def test_valid_cells_are_unchanged(read_text, written, expected, index):
    limit = csv.field_size_limit()
    contents = read_text(make_reviews({index: written}, ",")[0])
    assert contents.columns["review"] == make_reviews({index: expected})[1]
    assert not contents.notes and csv.field_size_limit() == limit


def test_multiline_addresses_are_cells(read_text):
    contents = read_text("name,address\n" + 'Bob,"12 Main St\nSpringfield, IL"\n' * 30)
    assert contents.rows == [("Bob", "12 Main St\nSpringfield, IL")] * 30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Gewicht, kg;Länge, m\n60,5;1,7\n61,5;1,8\n", {"Gewicht, kg": 60.5, "Länge, m": 1.7}),
        ("name, full;n\nSmith, J;1\nDoe, J;2\n", {"name, full": "Smith, J", "n": 1}),
        ("id,tags\n1,a;b\n2,c;d\n", {"id": 1, "tags": "a;b"}),
        ("a, b\tc\n1,5\tx\n2,5\ty\n", {"a, b": 1.5, "c": "x"}),
        ("price\n1,5\n2,25\n3\n", {"price": 1.5}),
        ("city\nNew York\nSan Jose\nLos Angeles\n", {"city": "New York"}),
        ("full name\nAl Smith\nJo Doe\n", {"full name": "Al Smith"}),
        ("address\n12 Main St\n14 Oak Rd\n", {"address": "12 Main St"}),
        ("when\n1970-01-01 00:01\n1970-01-02 00:02\n", {"when": 60}),
        ("k mem\nk1 1.5\nk2 2.5\n", {"k": "k1", "mem": 1.5}),
        ("  a    b\n 1.5  -20\n11.5    3  \n", {"a": 1.5, "b": -20}),
        (
            '18.0   8   307.0\t"a b"\n15.0   8   350.0\t"c d"\n',
            {"(column 1)": 18, "(column 2)": 8, "(column 3)": 307, "(column 4)": "a b"},
        ),
    ],
)
def test_separator_detection(read_text, text, expected):
    columns = read_text(text, "data.txt").columns
    assert {name: values[0] for name, values in columns.items()} == expected


@pytest.mark.parametrize("header", ["", "x y"])
@pytest.mark.parametrize("options", [{}, {"fmt": "%10.4f"}, {"delimiter": ","}])
def test_numpy_savetxt(tmp_path, header, options):
    values = RNG.normal(size=(50, 2)).round(4)
    header = header.replace(" ", options.get("delimiter", " "))
    np.savetxt(tmp_path / "a.txt", values, header=header, **options)
    contents = read_contents(tmp_path / "a.txt")
    assert contents.rows == list(map(tuple, values.tolist()))
    assert list(contents.columns) == (["x", "y"] if header else ["(column 1)", "(column 2)"])


def test_options_override_detection(read_text):
    text = "title\nx:y\n'a:b':1\nc:2\n"
    contents = read_text(text, separator=":", header=2, quote="'")
    assert contents.columns == {"x": ["a:b", "c"], "y": [1, 2]} and not contents.notes
    assert read_text("a,b\nc,d\n", header=False).rows == [("a", "b"), ("c", "d")]
    assert read_text("1,5\n2,7\n", header=True).columns == {"1": [2], "5": [7]}
    assert read_text("a b\tc\n1 2\t3\n", separator="tab").columns == {"a b": ["1 2"], "c": [3]}


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"separator": '"'}, {"header": 0}, {"quote": "«"}, {"encoding": "hex"}],
)
def test_invalid_option_is_named(read_text, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        read_text("x\n1\n", **options)


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.csv", b"", "a.csv is empty"),
        ("a.csv", b"\n \n", "a.csv is empty"),
        ("a.csv", b"x,y\n", "a.csv has no rows"),
        ("a.csv", b"x,y", "a.csv has no rows"),
        ("a.csv", b"x,y\n1,2\n3,4\n5,6,7\n", "line 4 of"),
        ("a.csv", b"x,y\n" + b'1,"a\nb"\n' * 900 + b"5,6,7\n", "line 1,802 of"),
        ("a.csv", b"name,price\nab,1,5\ncd,2,5\n", "line 2 of"),
        ("a.csv", b'x,y\n1,"2,"\n3,"4\n5,6\n', "line 3 of"),
        ("a.csv", b"x,y\n1,a,b\n2,c\n", "line 2 of"),
        ("a.txt", b"x  y  z\n" + b"1  2  3\n" * 20 + b"4     6\n", "line 22 of"),
        ("a.csv.gz", gzip.compress(b"x,y\n1,2\n" * 99)[:-9], "cannot read"),
        ("a.jsonl", b'{"x": 1}\n{"x": NaN}\n', "line 2 of"),
        ("a.parquet", b"PAR1 and no more", "cannot read"),
        ("a.parquet", b"", "cannot read"),
        ("a.feather", b"ARROW1\0\0 and no more", "cannot read"),
        ("a.xlsx", b"not a workbook", "cannot read"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_unreadable_file_is_named(tmp_path, name, content, expected_message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=re.escape(expected_message)):
        ib.profile(tmp_path / name)
