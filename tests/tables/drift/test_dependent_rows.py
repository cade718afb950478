"""Autocorrelated, sorted, grouped and weighted rows."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import infobits as ib
from tests.tables.drift.samples import has_any_flag, sample_ar1, sample_table


def assert_calibrated(make_table, run_count=40, **options):
    rng = np.random.default_rng(0)
    reports = (
        ib.drift(make_table(rng, 0), make_table(rng, 1), **options) for _ in range(run_count)
    )
    assert sum(map(has_any_flag, reports)) <= stats.binom.ppf(0.95, run_count, 0.05)


@pytest.mark.parametrize("has_row_numbers", [False, True])
def test_autocorrelated_rows_are_seldom_flagged(has_row_numbers):
    def make_table(rng, index):
        table = {
            "x": sample_ar1(rng, 3000, 0.9),
            "state": np.sign(sample_ar1(rng, 3000, 0.9)).astype(str),
        }
        return table | ({"row": np.arange(3000) + 3000 * index} if has_row_numbers else {})

    assert_calibrated(make_table)


def test_interleaved_autocorrelated_segments_are_seldom_flagged():
    def make_table(rng, _):
        series = [sample_ar1(rng, 1000, 0.9) + 3 * sensor for sensor in range(3)]
        return {"x": np.stack(series, axis=1).ravel(), "sensor": np.tile([0, 1, 2], 1000)}

    assert_calibrated(make_table, by="sensor")


def test_autocorrelated_rows_show_a_shift_and_a_sentinel():
    rng = np.random.default_rng(1)
    before, after = sample_ar1(rng, 3000, 0.9), sample_ar1(rng, 3000, 0.9)
    row = ib.drift(before, after + 0.8)["value"]
    assert row.drifted and "autocorrelated" in row.notes[-1]
    assert ib.drift(before, np.where(rng.random(3000) < 0.007, -999, after)).drifted


@pytest.mark.parametrize("names", [["x"], ["x", "store"], ["x", "z", "store"]], ids="-".join)
@pytest.mark.parametrize("keys", [["x"], ["z"], ["store"], ["store", "z"]], ids="-".join)
def test_sorting_keeps_the_p_value(keys, names):
    rng = np.random.default_rng(2)

    def make_table(shift):
        z, store = rng.normal(size=5000), rng.integers(5, size=5000)
        x = z + store / 4 + rng.normal(shift, size=5000)
        return pl.DataFrame({"x": x, "z": z, "store": store.astype(str)})

    tables = [make_table(0), make_table(0.2)]
    expected = ib.drift(*(table[names] for table in tables))["x"]
    assert expected.drifted
    assert ib.drift(*(table.sort(keys)[names] for table in tables))["x"] == expected


@pytest.mark.parametrize(("row_count", "store_count"), [(3000, 3), (6000, 30), (40_000, 40)])
def test_sawtooth_from_two_absent_sort_keys_is_not_autocorrelation(row_count, store_count):
    rng = np.random.default_rng(7)
    z, store = rng.normal(size=row_count), rng.integers(store_count, size=row_count)
    trend = (rng.normal(size=store_count)[store] - 1.5 * z)[np.lexsort((z, store))]
    for coefficient in (0, 0.9):
        x = trend + sample_ar1(rng, row_count, coefficient)
        notes = ib.drift(x, rng.permutation(x))["value"].notes
        assert any("autocorrelated" in note for note in notes) == bool(coefficient)


def test_fault_that_begins_midway_does_not_hide_itself():
    before, after = np.random.default_rng(3).normal(size=(2, 5000))
    for fault in (after + 0.4, after + 10, np.zeros(5000)):
        assert ib.drift(before, np.append(after[:2500], fault[2500:])).drifted


def sample_customers(rng, _, shift=0.0):
    sizes = np.ceil(rng.lognormal(1.8, 0.8, 200)).astype(int)
    customers = rng.permutation(np.repeat(np.arange(200), sizes))
    return {
        "customer": customers + rng.integers(10**6),
        "spend": rng.normal(shift, size=200)[customers] + 0.5 * rng.normal(size=len(customers)),
        "city": rng.zipf(1.5, 200).astype(str)[customers],
        "delay": rng.normal(shift / 3, size=len(customers)),
    }


def test_grouped_rows_are_seldom_flagged():
    assert_calibrated(sample_customers, groups="customer")


def test_groups_keep_the_power_of_independent_columns():
    rng = np.random.default_rng(4)
    report = ib.drift(sample_customers(rng, 0), sample_customers(rng, 1, 0.7), groups="customer")
    assert sorted(report.drifted) == ["delay", "spend"] and "customer" not in report


def test_count_weights_equal_repeated_rows():
    rng = np.random.default_rng(5)
    tables = [pl.DataFrame(sample_table(rng, 3000)).select("count", "rare", "zipf") for _ in "ab"]
    aggregated = [table.group_by(pl.all()).len("n").sort(pl.all()) for table in tables]
    report = ib.drift(*aggregated, weights="n")
    for expected in ib.drift(*tables):
        row = report[expected.name]
        assert (row.js_divergence, row.p_value) == approx(
            (expected.js_divergence, expected.p_value)
        )
        assert row.current_median == expected.current_median


def test_relative_weights_undo_a_shift():
    def make_table(rng, index):
        x = rng.normal(0.7 * index, size=2000)
        return {"x": x, "sign": x > 0, "weight": 1000 * np.exp(-0.7 * index * x) + 0.1}

    assert_calibrated(make_table, weights="weight")
    rng = np.random.default_rng(6)
    before = make_table(rng, 0)
    assert (
        "x"
        in ib.drift(before, before | {"weight": np.exp(before["x"] / 2)}, weights="weight").drifted
    )


def test_one_table_has_relative_weights_and_the_other_counts():
    relative = {"x": ["a", "b"] * 200, "w": [0.5, 1.5] * 200}
    counted = {"x": ["a", "b", "c"], "w": [100, 300, 0]}
    assert ib.drift(relative, counted, weights="w")["x"].js_divergence == approx(0, abs=1e-12)
    assert ib.drift(counted, relative, weights="w")["x"].js_divergence == approx(0, abs=1e-12)
    assert ib.drift(relative, counted | {"w": [100, 300, 50]}, weights="w").drifted == ["x"]
