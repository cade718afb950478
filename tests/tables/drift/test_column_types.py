"""A difference in how equal values are stored is not drift."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx

import infobits as ib

ROUNDINGS = {
    "product": lambda x: np.rint(x * 10) * 0.1,
    "sum": lambda x: x + 0.1 + 0.2 - 0.3,
    "float32": lambda x: x.astype(np.float32),
    "float32 text": lambda x: x.astype(np.float32).astype(str).astype(float),
    "15 digits": lambda x: np.array([float(f"{value:.15g}") for value in x]),
}


@pytest.mark.parametrize("bins", [None, {"x": [0.3, 0.7]}])
@pytest.mark.parametrize("level_count", [1, 3, 9, 200])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_is_not_drift(rounding, level_count, bins):
    values = np.tile(
        np.arange(-(level_count // 3), level_count) / 10 + (level_count == 1) * 0.7, 50
    )
    values = np.random.default_rng(0).permutation(values)
    exact, rounded = {"x": values}, {"x": ROUNDINGS[rounding](values)}
    assert ib.drift(exact, rounded, bins=bins)["x"].js_divergence == 0
    assert ib.drift(rounded, exact, bins=bins)["x"].js_divergence == 0
    assert ib.drift(rounded, {"x": values * 0 + 0.55}, bins=bins)["x"].js_divergence > 0


@pytest.mark.parametrize("value", [0, 0.3, 0.5])
def test_rounding_of_a_frequent_value_among_continuous_ones(value):
    rng = np.random.default_rng(1)
    values = np.where(rng.random(60_000) < 0.3, value, rng.normal(size=60_000))
    for offset in (-1e-16, 1e-16):
        assert ib.drift(values, values + offset)["value"].js_divergence < 1e-8


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([20240101], [20240102]),
        ([100_000_001, 200_000_001], [100_000_002, 200_000_001]),
        ([1e9 + 0.5, 1e9 + 1.5], [1e9 + 1, 1e9 + 1.5]),
    ],
)
def test_large_values_that_differ_are_drift(before, after):
    assert ib.drift(before * 100, after * 100).drifted == ["value"]


def test_large_integers_as_float32():
    values = np.tile([123_456_789, 987_654_321], 100)
    assert ib.drift(values, values.astype(np.float32))["value"].js_divergence == 0
    assert ib.drift(values.astype(np.float32), values)["value"].js_divergence == 0


@pytest.mark.parametrize("options", [{}, {"by": "side"}])
def test_integer_and_float_categories(options):
    values = pd.Series(np.tile([1, 2, 30], 100))
    before, after = (
        pd.DataFrame({"x": x.astype("category"), "side": 0}) for x in (values, values * 1.0)
    )
    assert ib.drift(before, after, **options)["x"].js_divergence == 0
    assert ib.drift(after, before, **options)["x"].js_divergence == 0
    assert ib.drift({"v": ["3.1"] * 50}, {"v": ["3.10"] * 50}).drifted == ["v"]


@pytest.mark.parametrize("options", [{}, {"by": "flag"}])
def test_table_equals_its_csv_and_the_baselines_of_both(tmp_path, options):
    rng = np.random.default_rng(2)
    frame = pd.DataFrame(
        {
            "flag": rng.random(600) < 0.5,
            "word": rng.choice(["TRUE", "FALSE"], 600),
            "wait": pd.to_timedelta(rng.integers(50, size=600), "h"),
            "zip": rng.choice(["01234", "10001"], 600),
            "code": rng.integers(300, size=600).astype(str),
            "day": rng.choice(["2024-01-01", "2024-01-02"], 600),
            "grade": pd.Categorical(rng.integers(4, size=600)),
            "label": rng.choice(["a", " a ", "", "NA", None, "e\u0301"], 600),
            "many": np.char.add("id ", rng.integers(5000, size=600).astype(str)),
        }
    )
    frame.to_csv(csv := tmp_path / "table.csv", index=False)
    for reference, current in [(frame, csv), (csv, frame)]:
        report = ib.drift(reference, current, **options)
        assert {row.name: row.js_divergence for row in report if row.js_divergence != 0} == {}
        ib.baseline(reference, **options).save(saved := tmp_path / "baseline.json")
        assert ib.drift(saved, current).to_dict() == report.to_dict()


def test_padding_is_drift_between_frames():
    frame = pl.DataFrame({"x": ["a", " a "] * 200})
    assert ib.drift(frame, frame.with_columns(pl.col("x").str.strip_chars())).drifted == ["x"]


def test_two_files_get_the_same_types(tmp_path):
    before, after = tmp_path / "a.csv", tmp_path / "b.csv"
    before.write_text("code,day,ok\n" + "7,01/02/2020,True\n8,03/02/2020,False\n" * 50)
    after.write_text("code,day,ok\n" + "7,01/02/2020,TRUE\nA1,13/02/2020,FALSE\n" * 50)
    report = ib.drift(before, after)
    assert [report[x].js_divergence for x in ("code", "day", "ok")] == approx([0.5, 0.5, 0])
    assert ib.drift(ib.baseline(before), after)["code"] == report["code"]


def write_csv(path, dates, amounts):
    rows = itertools.islice(zip(itertools.cycle(dates), itertools.cycle(amounts)), 120)
    path.write_text("day\tamount\tn\n" + "".join(f"{x}\t{y}\t1\n" for x, y in rows))
    return path


DATES = {
    "ambiguous": ["01/02/2020", "02/02/2020", "03/02/2020"],
    "day first": ["01/02/2020", "02/02/2020", "13/02/2020"],
    "month first": ["01/02/2020", "02/02/2020", "03/13/2020"],
}
AMOUNTS = {"ambiguous": ["1,250", "2,500"], "comma": ["1,25", "2,5"], "point": ["1250.0", "2500"]}


@pytest.mark.parametrize("options", [{}, {"time": "day", "every": "1d"}], ids=["whole", "windows"])
@pytest.mark.parametrize(
    ("dates", "amounts"),
    [("day first", "comma"), ("month first", "ambiguous"), ("ambiguous", "point")],
)
def test_either_file_decides_an_ambiguous_format_in_the_other(tmp_path, dates, amounts, options):
    ambiguous = write_csv(tmp_path / "a.csv", DATES["ambiguous"], AMOUNTS["ambiguous"])
    decisive = write_csv(tmp_path / "b.csv", DATES[dates], AMOUNTS[amounts])
    for reference, current in [(ambiguous, decisive), (decisive, ambiguous)]:
        report = ib.drift(reference, current, **options)
        ib.baseline(reference, **options).save(saved := tmp_path / "baseline.json")
        assert ib.drift(saved, current).to_dict() == report.to_dict()
        assert report["amount"].reference_range == report["amount"].current_range
        if options:
            is_day_first = {row.window.month for row in report} == {2}
            assert is_day_first == (dates == "day first")
        else:
            assert report["day"].js_divergence < 0.34


def test_reference_decides_the_format_of_times_that_are_strings():
    reference, current = (
        {"day": DATES[x] * 40, "n": [1] * 120} for x in ("day first", "ambiguous")
    )
    for source in (reference, ib.baseline(reference, time="day")):
        assert {row.window.month for row in ib.drift(source, current, time="day")} == {2}


def test_baseline_remembers_kinds(tmp_path):
    table = {"zip": [10001, 94103] * 50}
    ib.baseline(table, kinds={"zip": "label"}).save(saved := tmp_path / "baseline.json")
    assert ib.drift(saved, table) == ib.drift(table, table, kinds={"zip": "label"})
