import datetime
import decimal
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from pytest import approx
from scipy import special, stats

import infobits as ib
from infobits._tables.stats import value_counts


def get_information(table, name="x", **options):
    return ib.profile(table, "y", **options)[name].mutual_information


def test_known_amounts_of_information():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 50_000))
    normal = -np.log2(1 - 0.8**2) / 2
    for column in (x, np.exp(9 * x), 1e11 + x, -1e-200 * x):
        assert get_information({"x": column, "y": 0.8 * x + 0.6 * noise}) == approx(
            normal, abs=0.02
        )
    u = rng.random(50_000)
    probability = 0.5 + 0.4 * np.sin(20 * np.pi * u)
    expected = 1 - stats.bernoulli(probability).entropy().mean() / np.log(2)
    assert get_information({"x": u, "y": rng.random(50_000) < probability}) == approx(
        expected, abs=0.015
    )
    codes = rng.integers(0, 3000, 50_000)  # numbers that are really labels
    assert get_information({"x": codes, "y": (rng.random(3000) < 0.5)[codes]}) == approx(
        1, abs=0.02
    )
    assert get_information({"x": np.where(noise > 0, x, np.nan), "y": noise > 0}) == approx(
        1, abs=0.01
    )


def test_row_fields():
    table = {"x": ["a", "a", "b", None] * 25, "y": [1, 1, 2, None] * 25}
    row = ib.profile(table)["x"]
    assert (row.kind, row.levels, row.missing, row.entropy) == ("label", 2, 0.25, approx(1.5))
    assert row.mutual_information is None
    report = ib.profile(table, " Y", base="e")
    assert (report.rows, report.rows_left_out, report.unit) == (75, 25, "nats")
    miller_madow = stats.entropy([2, 1]) + 1 / (2 * 75)
    assert report["x"].mutual_information == approx(miller_madow, rel=1e-4)
    assert report["x"].notes == ("determines the target",)


@pytest.mark.parametrize("rows", [300, 40_000])
def test_ids_and_constants_never_look_informative(rows):
    rng = np.random.default_rng(1)
    y = np.sort(rng.integers(0, 3, rows))
    ids = {
        "row": np.arange(rows),
        "mixed": rng.permutation(rows),
        "text": np.arange(rows).astype(str),
    }
    report = ib.profile({**ids, "year": np.full(rows, 2013), "y": y}, "y")
    assert [row.mutual_information for row in report] == [0] * 4
    assert all("unique ID" in report[name].notes for name in ids)
    assert "tracks row order" in report["row"].notes
    assert "tracks row order" not in report["mixed"].notes
    assert report["year"].notes == ("constant",)
    assert report["text"].entropy == approx(np.log2(rows))


def test_labels_past_the_limit(monkeypatch):
    monkeypatch.setattr(value_counts, "MAX_DISTINCT_LABELS", 1 << 10)
    rng = np.random.default_rng(2)
    y, ids = rng.random(20_000) < 0.5, np.arange(20_000).astype(str)
    report = ib.profile({"id": ids, "x": np.where(y, "guest", ids), "y": y}, "y")
    assert (report["id"].mutual_information, report["id"].levels) == (0, 20_000)
    assert report["x"].mutual_information == approx(1, abs=0.02)
    assert report["x"].levels is None and "lower bounds" in report["x"].notes[0]


def test_false_positive_rate_and_coverage():
    rng = np.random.default_rng(3)
    y = rng.random(1000) < 0.3
    noise = {f"n{k}": rng.normal(size=1000) for k in range(200)}
    noise |= {f"l{k}": rng.integers(0, 2 + k, 1000).astype(str) for k in range(200)}
    report = ib.profile(noise | {"y": y}, "y")
    assert np.mean([row.p_value < 0.05 for row in report]) <= 0.05
    assert np.mean([row.mutual_information > 0 for row in report]) < 0.02
    covered = []
    for _ in range(200):
        x = rng.random(1000) < 0.5
        row = ib.profile({"x": x, "y": x ^ (rng.random(1000) < 0.2)}, "y")["x"]
        covered.append(abs(row.mutual_information - 1 + ib.binary_entropy(0.2)) < 1.96 * row.stderr)
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("rows", [400, 30_000])
def test_given(rows):
    rng = np.random.default_rng(4)
    z, x = rng.normal(size=rows), rng.integers(0, 2, rows)
    table = {"z": z, "copy": z, "flipped": -np.exp(z), "x": x, "y": (z > 0.3) ^ x}
    report = ib.profile(table, "y", given="z")
    assert report["copy"].mutual_information == report["flipped"].mutual_information == 0
    assert report["x"].mutual_information > 0.75
    assert get_information(table) < 0.06
    table = {"a": x, "b": z > 0, "x": (c := rng.random(rows) < 0.5), "y": x ^ (z > 0) ^ c}
    assert get_information(table, given=["a", "b"]) == approx(1, abs=0.03)


@pytest.mark.parametrize("columns", [4, 40])
def test_without_a_target_the_dependent_pair_leads(columns):
    values = np.random.default_rng(5).normal(size=(columns, 3000))
    values[3] += np.abs(values[1]) * 2
    first = ib.profile({f"c{k}": x for k, x in enumerate(values)}).pairs[0]
    assert (first.first, first.second) == ("c1", "c3")


def make_mixed_frame():
    rng = np.random.default_rng(6)
    k = rng.integers(0, 6, 300)
    is_missing = rng.random(300) < 0.1
    frame = pd.DataFrame(
        {
            "text": pd.Series(k.astype(str)).radd("v"),
            "category": pd.Categorical(k.astype(str)),
            "nullable": pd.array(k, "Int32"),
            "boolean": pd.array(k > 2, "boolean"),
            "half": (k + rng.random(300)).astype("f4"),
            "zoned": pd.to_datetime(k * 86400, unit="s", utc=True).tz_convert("Asia/Tokyo"),
            "span": pd.to_timedelta(k, "h"),
        }
    )
    return frame.mask(np.repeat(is_missing[:, None], 7, 1)).assign(y=k % 3)


def summarize_report(report):
    return sorted(
        (x.name, x.kind, x.levels, x.missing, round(x.mutual_information, 9)) for x in report
    )


def test_every_kind_of_frame_agrees():
    frame = make_mixed_frame()
    expected = summarize_report(ib.profile(frame, "y"))
    objects = frame.astype(object).where(frame.notna(), None)
    polars = pl.from_pandas(frame)
    for table in (polars, polars.lazy(), pa.table(frame), objects, polars.to_dict(as_series=False)):
        assert summarize_report(ib.profile(table, "y")) == expected


def test_pandas_without_pyarrow():
    code = (
        "import sys; sys.modules['pyarrow'] = None\n"
        "import json, numpy as np, pandas as pd, infobits as ib\n"
        f"{get_source(make_mixed_frame)}{get_source(summarize_report)}"
        "print(json.dumps(summarize_report(ib.profile(make_mixed_frame(), 'y'))))"
    )
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    assert list(map(tuple, json.loads(output.stdout))) == summarize_report(
        ib.profile(make_mixed_frame(), "y")
    )


def get_source(function):
    import inspect

    return inspect.getsource(function)


@pytest.mark.parametrize(
    ("pair", "kind"),
    [
        ([1, "1"], "label"),
        ([2**60, 2**60 + 1], "label"),
        ([10**30, 10**30 + 1], "label"),
        ([(1, 2), (1, 3)], "label"),
        ([b"a", b"b"], "label"),
        ([decimal.Decimal("1.5"), 2], "number"),
        ([np.inf, -np.inf], "number"),
        ([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], "date"),
    ],
)
def test_distinct_values_stay_distinct(pair, kind):
    row = ib.profile({"x": pair * 50, "y": [0, 1] * 50}, "y")["x"]
    assert (row.kind, row.mutual_information) == (kind, approx(1, abs=1e-3))


def test_conversions():
    report = ib.profile(make_mixed_frame(), "y")
    names = [row.name for row in report]
    assert [row["name"] for row in report.to_dict()["columns"]] == names
    assert report.to_pandas()["name"].tolist() == report.to_polars()["name"].to_list() == names
    with pytest.raises(KeyError, match="did you mean 'text'"):
        report["txet"]


@pytest.mark.parametrize(
    ("table", "options", "expected_message"),
    [
        ({"price": [1], "y": [1]}, {"target": "prise"}, "did you mean 'price'"),
        ({"x": [1, 2], "y": [1]}, {}, "equally long"),
        ({"x": [], "y": []}, {"target": "y"}, "no rows"),
        ({}, {}, "no columns"),
        ({"x": [1], "y": [None]}, {"target": "y"}, "has no values"),
        ({"x": [1], "y": [[1]]}, {"target": "y"}, "single values"),
        ({"x": [1], "y": [1]}, {"given": "x"}, "needs a target"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), {}, "two columns named"),
        (np.ones((3, 3)), {}, "table must be"),
    ],
)
def test_bad_input(table, options, expected_message):
    with pytest.raises((ValueError, TypeError), match=expected_message):
        ib.profile(table, **options)


def test_an_unsupported_column_is_named():
    assert "'x'" in ib.profile({"x": [[1], [2]], "y": [1, 2]}).notes[0]


@given(
    sizes=st.tuples(st.integers(2, 60), st.integers(2, 40), st.integers(20, 600)),
    rate=st.floats(0, 1),
    seed=st.integers(0, 2**32 - 1),
)
@settings(max_examples=40, deadline=None, derandomize=True)
def test_every_interface_gives_one_value_for_labels(sizes, rate, seed):
    (x_size, y_size, row_count), rng = sizes, np.random.default_rng(seed)
    x = np.minimum(rng.geometric(2 / x_size, row_count), x_size)
    y = np.where(rng.random(row_count) < rate, x, rng.integers(99, size=row_count)) % y_size
    x, y = x.astype(str), y.astype(str)
    expected = ib.estimate.mutual_information(x, y, base="e")
    row = ib.profile({"x": x, "y": y}, "y", base="e")["x"]
    alone = sum(pick.alone for pick in ib.select({"x": x, "y": y}, "y", 1, base="e"))
    (score,) = ib.sklearn.mutual_info_classif(x[:, None], y)
    assert [row.mutual_information, alone, score] == approx([expected.value] * 3, abs=1e-9)
    assert row.interval == approx(expected.interval, abs=1e-9)


@given(slope=st.floats(0, 3), row_count=st.integers(500, 4000), seed=st.integers(0, 2**32 - 1))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_every_interface_agrees_within_errors_for_numbers(slope, row_count, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, row_count))
    for y in (slope * x + noise, slope * x + noise > 0):
        expected = ib.estimate.mutual_information(x, y, base="e")
        row = ib.profile({"x": x, "y": y}, "y", base="e")["x"]
        assert ib.select({"x": x, "y": y}, "y", 1, base="e")["x"].alone == row.mutual_information
        score = (
            ib.sklearn.mutual_info_classif if y.dtype == bool else ib.sklearn.mutual_info_regression
        )
        tolerance = 3 * np.hypot(expected.stderr, row.stderr)
        values = [expected.value, score(x[:, None], y)[0]]
        assert values == approx([row.mutual_information] * 2, abs=tolerance)


@pytest.mark.parametrize("class_count", [32, 100, 1000])
def test_integer_class_labels_are_not_binned(class_count):
    y = np.random.default_rng(7).integers(class_count, size=3000)
    report = ib.profile({"x": y % 2, "y": y}, "y")
    assert report["x"].mutual_information == approx(1, abs=0.05)
    assert report.target.bins is None


def test_integer_measurements_are_binned():
    x, noise = np.random.default_rng(8).normal(size=(2, 5000))
    report = ib.profile({"x": x, "y": np.rint(30 * (x + noise))}, "y")
    assert (report["x"].mutual_information, report.target.bins) == (approx(0.5, abs=0.05), 64)


def test_a_weak_signal_outranks_noise_for_a_rare_target():
    rng = np.random.default_rng(9)
    signal = rng.normal(size=10_000)
    table = {f"n{k}": rng.normal(size=10_000) for k in range(100)}
    y = rng.random(10_000) < special.expit(0.4 * signal - 3)
    assert ib.profile(table | {"signal": signal, "y": y}, "y").columns[0].name == "signal"


def test_a_counter_is_an_id_only_by_its_name_or_by_sorted_classes():
    counter, noise = np.arange(100), np.random.default_rng(10).normal(size=100)
    table = {"year": counter + 1920, "dose": counter, "row_id": counter, "y": counter + noise}
    report = ib.profile(table, "y")
    assert report["year"].share > 0.5 and report["dose"].share > 0.5
    assert report["row_id"].mutual_information == 0
    table["y"] = counter >= 50
    assert ib.profile(table, "y")["dose"].notes[0] == "unique ID"
    assert ib.profile(table, "y", kinds={"row_id": "number"})["row_id"].share > 0.9


def test_kinds_override_the_inferred_kind():
    table = {"zip": np.arange(400) % 40 + 10_000, "y": np.arange(400) % 2}
    row = ib.profile(table, "y", kinds={"zip": "label"})["zip"]
    assert (row.kind, row.levels, row.bins) == ("label", 40, None)


def test_leakage_is_flagged():
    rng = np.random.default_rng(11)
    y, x = rng.random(2000) < 0.3, rng.normal(size=2000)
    refund = np.where(y & (rng.random(2000) < 0.9), rng.random(2000), np.nan)
    report = ib.profile({"copy": y * 1.5, "refund": refund, "honest": x + 2 * y, "y": y}, "y")
    assert [row.name for row in report if row.leakage] == ["copy", "refund"]
    assert "copy, refund: likely target leakage" in str(report) and "± is one" in str(report)
