import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats
from scipy.spatial.distance import jensenshannon

import infobits as ib
from tests.tables.drift.samples import has_any_flag, sample_table


@pytest.mark.parametrize(("before", "after"), [(100, 100), (100, 3000), (3000, 100)])
def test_samples_of_one_population_are_seldom_flagged(before, after):
    rng = np.random.default_rng(0)
    reports = [ib.drift(sample_table(rng, before), sample_table(rng, after)) for _ in range(100)]
    assert sum(map(has_any_flag, reports)) <= stats.binom.ppf(0.95, 100, 0.05)
    for name in ("normal", "zipf"):
        observed, expected = np.mean(
            [(x[name].js_divergence, x[name].by_chance) for x in reports], 0
        )
        assert observed == approx(expected, rel=0.15)


def test_row_measures_match_their_definitions():
    row = ib.drift({"x": list("aaab") * 100}, {"x": ["a", "b", "c", None] * 50})["x"]
    before, after = np.array([300, 100, 0, 0]), np.full(4, 50)
    assert row.js_divergence == approx(jensenshannon(before, after, 2) ** 2, rel=1e-12)
    p, q = ((x + 0.5) / (x + 0.5).sum() for x in (before, after))
    assert row.psi == approx(((p - q) * np.log(p / q)).sum(), rel=1e-12)
    assert row.drifted and row.p_value < 1e-20
    assert {"missing: 0% → 25.0%", "new label ('c'): 0% → 25.0%"} <= set(row.notes)


def replace_first(values, count, value):
    return np.where(np.arange(len(values)) < count, value, values)


@pytest.mark.parametrize(
    ("change", "expected_note"),
    [
        (lambda x: x + 0.2, "median: "),
        (lambda x: x * 1.2, "→"),
        (lambda x: replace_first(x, 40, 99), "outside the reference's range: 0% → 1.0%"),
        (lambda x: replace_first(x, 40, np.nan), "missing: 0% → 1.0%"),
        (lambda x: replace_first(x, 40, 0), "spike at 0: about 1.0%"),
        (lambda x: np.maximum(x, -1.8), "clipped at -1.8"),
        (lambda x: np.full(len(x), np.nan), "missing: 0% → 100%"),
    ],
)
def test_changes_are_flagged_and_described(change, expected_note):
    rng = np.random.default_rng(1)
    before, after = sample_table(rng, 4000), sample_table(rng, 4000)
    report = ib.drift(before, after | {"normal": change(after["normal"])})
    assert report.drifted == ["normal"]
    assert expected_note in " ".join(report["normal"].notes)


@pytest.mark.parametrize(("quantile", "bins"), [(0.96, None), (0.995, None), (0.96, 10)])
def test_clipped_tail_is_flagged_and_described(quantile, bins):
    before, after = np.random.default_rng(2).lognormal(3, 1, (2, 200_000))
    limit = round(np.quantile(before, quantile))
    row = ib.drift(before, np.minimum(after, limit), bins=bins)["value"]
    assert row.drifted and f"at {limit}:" in " ".join(row.notes)


@pytest.mark.parametrize("value", [-999, 1e9, 20, np.nan])
def test_new_sentinel_or_missing_values_pass_min_effect(value):
    before, after = np.random.default_rng(3).lognormal(3, 1, (2, 20_000))
    report = ib.drift(before, replace_first(after, 100, value), min_effect=0.01)
    assert report.drifted == ["value"] and report["value"].excess < 0.01


def test_min_effect_by_column():
    rng = np.random.default_rng(2)
    before = dict(zip("xy", rng.uniform(size=(2, 100_000)), strict=True))
    after = dict(zip("xy", rng.uniform(size=(2, 100_000)) + 0.002, strict=True))
    assert sorted(ib.drift(before, after).drifted) == ["x", "y"]
    assert ib.drift(before, after, min_effect=0.01).drifted == []
    assert ib.drift(before, after, min_effect={"X": 0.01}).drifted == ["y"]
    assert ib.drift(before, after, min_effect={"x": 0, ...: 0.01}).drifted == ["x"]


def test_fixed_bins():
    rng = np.random.default_rng(2)
    before, after = {"x": rng.normal(size=20_000)}, {"x": rng.normal(0.03, size=20_000)}
    counts = [np.histogram(t["x"], [-np.inf, -1, 0.5, np.inf])[0] for t in (before, after)]
    row = ib.drift(before, after, bins={"x": [-1, 0.5]})["x"]
    assert row.js_divergence == approx(jensenshannon(*counts, 2) ** 2, rel=1e-8)
    assert len(ib.drift(before, before, bins=5)["x"].shown().names) == 5


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"bins": 1}, "bins must be"),
        ({"bins": "many"}, "bins must be"),
        ({"bins": {"x": [1, 0]}}, "must be increasing"),
        ({"bins": {"x": ["a"]}}, "must be increasing"),
        ({"min_effect": {"x": -1}}, "min_effect must be"),
        ({"min_effect": {"z": 1}}, "'z' is not a column"),
        ({"alpha": 1}, "alpha must"),
        ({"alpha": "5%"}, "alpha must"),
        ({"every": "1d"}, "needs time"),
        ({"time": "label"}, "holds labels, not dates"),
        ({"time": "x"}, "every='1000i'"),
        ({"time": "x", "every": "1d"}, "such as '1000i'"),
        ({"time": "day", "every": "daily"}, "every must be a duration"),
        ({"time": "day", "every": "0d"}, "every must be a duration"),
        ({"by": "lable"}, "did you mean 'label'"),
        ({"by": ["x", "label", "day"]}, "no columns besides"),
        ({"weights": "label"}, "must hold numbers"),
        ({"target": "z"}, "target 'z' is not a column"),
    ],
)
def test_invalid_arguments(options, expected_message):
    table = {"x": [1, 2], "label": ["a", "b"], "day": np.array([0, 1], "datetime64[D]")}
    with pytest.raises(ValueError, match=expected_message):
        ib.drift(table, table, **options)


def test_errors_name_the_table():
    table = {"x": [1, 2], "store": ["a", "b"]}
    with pytest.raises(ValueError, match="in the current table, by 'store' is not a column"):
        ib.drift(table, {"x": [1, 2]}, by="store")
    with pytest.raises(ValueError, match="the reference has no rows"):
        ib.drift(pl.DataFrame(table).clear(), table)


@pytest.mark.parametrize("options", [{}, {"by": "key"}, {"groups": "key"}, {"weights": "weight"}])
def test_column_has_the_same_results_alone_and_among_others(options):
    rng = np.random.default_rng(7)
    tables = [
        pl.DataFrame(sample_table(rng, 900) | {"constant": rng.poisson(index / 50, 900)})
        .with_columns(key=rng.integers(4 if "by" in options else 200, size=900))
        .with_columns(weight=rng.random(900))
        for index in range(2)
    ]
    report = ib.drift(*tables, **options)
    for name in ("skewed", "zeros", "constant", "rare", "zipf"):
        alone = ib.drift(*(x.select(name, *options.values()) for x in tables), **options)
        actual, expected = (
            [(x.p_value, x.js_divergence, x.by_chance, x.psi) for x in rows if x.name == name]
            for rows in (report, alone)
        )
        np.testing.assert_allclose(sorted(actual), sorted(expected), 1e-6)


def test_current_table_with_more_labels_than_are_counted_exactly():
    before = pl.Series(["a", "b", None] * 100)
    after = pl.concat([before] * 1000 + [pl.int_range(300_000, eager=True).cast(pl.String)])
    row = ib.drift(before, after)["value"]
    expected = jensenshannon([2, 0, 1], [2, 3, 1], 2) ** 2
    assert row.drifted and row.js_divergence == approx(expected, rel=1e-3)


def test_values_between_those_of_the_reference():
    assert ib.drift({"x": [0, 1] * 50}, {"x": [0, 0.5] * 50})["x"].js_divergence == approx(0.5)


def test_added_dropped_and_retyped_columns():
    report = ib.drift(
        {"a": [1, 2], "b": [1, 2], "e": [None] * 2}, {"b": ["x", "y"], "c": [1, 2], "e": ["u"] * 2}
    )
    notes = {row.name: row.notes[0].split(":")[0] for row in report if row.notes}
    assert notes == {"a": "dropped", "b": "retyped", "c": "added"}
    assert report.drifted == ["a", "b"]
    assert report["e"].js_divergence == 1


@pytest.mark.parametrize("convert", [np.asarray, list, pd.Series, pl.Series, pa.array])
def test_series_and_arrays(convert):
    values = np.random.default_rng(4).normal(size=500)
    assert ib.drift(convert(values), convert(values + 1)).drifted == ["value"]
    named = pd.Series(values, name="price")
    assert ib.drift(ib.baseline(named), convert(values + 1)).drifted == ["price"]


@pytest.mark.parametrize(
    ("row_count", "tolerance"), [(1000, 1e-12), (1001, 1e-12), (100_000, 0.02)]
)
@pytest.mark.parametrize("factor", [1, 1000])
def test_medians_and_ranges(row_count, tolerance, factor):
    before, after = np.random.default_rng(5).lognormal(size=(2, row_count)) * [[1], [factor]]
    row = ib.drift(np.append(before, np.nan), after)["value"]
    assert (row.reference_median, row.current_median) == approx(
        (np.median(before), np.median(after)), rel=tolerance
    )
    assert row.reference_range == (before.min(), before.max())
    assert row.current_range == (after.min(), after.max())


@pytest.mark.parametrize(
    "values",
    [
        [np.inf, -np.inf, 0, 1],
        [1.7e308, -1.7e308, 5e-324, 0],
        [np.nan] * 4,
        [np.inf] * 4,
        [-0.0, 0.0, 0.0, 1],
    ],
)
def test_extreme_values(values):
    table = {"x": np.tile(values, 50), "y": np.arange(200) % 3}
    assert [row.js_divergence for row in ib.drift(table, table)] == [0, 0]
    assert ib.drift(table, table | {"x": np.full(200, 7.0)}).drifted == ["x"]


def test_report_is_independent_of_row_order_and_can_be_pickled():
    rng = np.random.default_rng(6)
    before, after = (pl.DataFrame(sample_table(rng, 20_000)) for _ in range(2))
    report = ib.drift(before, after)
    assert ib.drift(before.sort("zipf", "normal"), after.sort("skewed")) == report
    assert pickle.loads(pickle.dumps(report)) == report
