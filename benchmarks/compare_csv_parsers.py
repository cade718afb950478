"""Compare CSV parsers: correctness on awkward quoting, and time to read a clean file as text."""

import csv
import io
import timeit

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv
from streaming import make_frame

# Each cell as it is written, and as it should be read.
CELLS = {
    "doubled quotes": ('"say ""hi"""', 'say "hi"'),
    "line break in quotes": ('"two\nlines"', "two\nlines"),
    "inch mark in an unquoted cell": ('pipe 3" wide', 'pipe 3" wide'),
    "inch mark ending a cell": ('pipe 3"', 'pipe 3"'),
    "quoted word in an unquoted cell": ('a "big" pipe', 'a "big" pipe'),
    "200,000 characters": ("x" * 200_000, "x" * 200_000),
}


def read_with_pyarrow(data):
    return arrow_csv.read_csv(
        pa.BufferReader(data),
        parse_options=arrow_csv.ParseOptions(newlines_in_values=True),
        convert_options=arrow_csv.ConvertOptions(default_column_type=pa.large_string()),
    )


def read_with_csv_module(data):
    header, *rows = csv.reader(io.StringIO(data.decode()))
    return dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))


PARSERS = {
    "PyArrow": read_with_pyarrow,
    "Polars": lambda data: pl.read_csv(data, infer_schema=False),
    "csv module": read_with_csv_module,
}


def is_read_correctly(read, written, expected):
    data = "item,count\n" + "".join(f"{x},1\n" for x in [*["bolt"] * 50, written, *["nut"] * 50])
    try:
        cells = pl.DataFrame(read(data.encode()))["item"].to_list()
    except pl.exceptions.PolarsError, pa.ArrowInvalid, csv.Error:
        return False
    return cells == [*["bolt"] * 50, expected, *["nut"] * 50]


if __name__ == "__main__":
    clean = make_frame(0, 300_000).write_csv().encode()
    print(f"| Parser | Fails on | Time for {len(clean) / 1e6:.0f} MB |\n|---|---|---|")
    for name, read in PARSERS.items():
        failures = [case for case, cell in CELLS.items() if not is_read_correctly(read, *cell)]
        seconds = min(timeit.repeat(lambda read=read: read(clean), number=1, repeat=3))
        print(f"| {name} | {'; '.join(failures) or 'none'} | {seconds * 1e3:.0f} ms |")
