"""Windows and segments."""

import datetime
import pickle

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon

import infobits as ib
from tests.tables.drift.samples import get_day, has_any_flag, replace_values, sample_orders

OPTIONS = {"time": "time", "every": "1d", "by": "store"}
RNG = np.random.default_rng(0)
REFERENCE, CURRENT = sample_orders(RNG, 0, 56), sample_orders(RNG, 56, 21)
IS_FAULTY = (pl.col("store") == "north") & (pl.col("time") >= get_day(66))
FAULTY = replace_values(CURRENT, IS_FAULTY, "amount", pl.col("amount") * 10)


def test_report_has_a_row_for_each_column_segment_and_window():
    report = ib.drift(REFERENCE, FAULTY, **OPTIONS)
    frame = report.to_pandas()
    assert len(frame) == len(frame.drop_duplicates(["name", "segment", "window"])) == 4 * 3 * 21
    flagged = frame[frame.drifted]
    assert report.drifted == ["amount"] and set(flagged.segment) == {"north"}
    assert sorted(flagged.window) == [get_day(day) for day in range(66, 77)]
    assert set(flagged.since) == {get_day(66)} and "2026-03-12" in str(report)
    assert report.to_polars()["window"].dtype == pl.Datetime
    assert report.to_dict()["columns"][0]["since"] == "2026-03-12T00:00:00"
    assert pickle.loads(pickle.dumps(report)) == report


def test_cell_measures_match_the_filtered_tables():
    rows = (
        ib.drift(REFERENCE, FAULTY, **OPTIONS)
        .to_polars()
        .filter(segment="north", window=get_day(70))
    )
    before = REFERENCE.filter(store="north")
    after = FAULTY.filter(pl.col("time").dt.truncate("1d") == get_day(70), store="north")
    counts = [
        [(x["payment"] == label).sum() for label in ("card", "cash", "voucher")]
        for x in (before, after)
    ]
    assert rows.filter(name="payment")["js_divergence"].item() == pytest.approx(
        jensenshannon(*counts, 2) ** 2
    )
    amount = rows.filter(name="amount").row(0, named=True)
    assert amount["current_range"] == [after["amount"].min(), after["amount"].max()]
    assert amount["reference_median"] == pytest.approx(before["amount"].median(), rel=0.02)
    assert amount["current_median"] == pytest.approx(after["amount"].median(), rel=0.2)


def test_weekly_variation_is_seldom_flagged():
    rng = np.random.default_rng(1)
    pairs = [(sample_orders(rng, 0, 28, 400), sample_orders(rng, 28, 14, 400)) for _ in range(20)]
    flags = [has_any_flag(ib.drift(*pair, **OPTIONS)) for pair in pairs]
    assert sum(flags) <= stats.binom.ppf(0.95, 20, 0.05)
    reference, current = pairs[0]
    saturday = current.filter(pl.col("time").dt.truncate("1d") == get_day(33))
    assert (
        "amount" in ib.drift(reference.sample(fraction=1, shuffle=True, seed=0), saturday).drifted
    )
    assert ib.drift(reference, saturday, time="time").drifted == []


@pytest.mark.parametrize(
    ("name", "value", "expected_note"),
    [
        ("amount", -999.0, "new value -999 in "),
        ("amount", None, "missing: 0% → "),
        ("payment", "crypto", "new label ('crypto'): 0% → "),
    ],
)
def test_new_values_in_one_window_pass_min_effect(name, value, expected_note):
    is_faulty = (pl.col("time").dt.truncate("1d") == get_day(60)) & (pl.col("order_id") % 15 == 0)
    current = replace_values(CURRENT, is_faulty, name, pl.lit(value))
    report = ib.drift(REFERENCE, current, time="time", min_effect=0.5)
    assert [(row.name, row.window) for row in report if row.drifted] == [(name, get_day(60))]
    assert expected_note in " ".join(report[name].notes)


def test_separate_episodes_have_their_own_onsets():
    day = pl.col("time").dt.truncate("1d")
    is_faulty = day.is_in([get_day(x) for x in (58, 59, 70)])
    report = ib.drift(REFERENCE, replace_values(CURRENT, is_faulty, "items", 0), time="time")
    onsets = {row.window: row.since for row in report if row.drifted}
    assert onsets == {get_day(x): get_day(y) for x, y in [(58, 58), (59, 58), (70, 70)]}


@pytest.mark.parametrize("every", ["90m", "1h30m", "2d", "1w", "1mo", "1q"])
def test_windows_are_those_of_polars(every):
    tables = [table.select("time", "items") for table in (REFERENCE, CURRENT)]
    windows = {row.window for row in ib.drift(*tables, time="time", every=every)}
    assert windows == set(CURRENT["time"].dt.truncate(every))


def test_time_as_text_or_as_numbers():
    expected = ib.drift(REFERENCE, FAULTY, **OPTIONS)
    as_text = [x.with_columns(pl.col("time").cast(pl.String)) for x in (REFERENCE, FAULTY)]
    assert ib.drift(*as_text, **OPTIONS).columns == expected.columns
    report = ib.drift(REFERENCE, FAULTY, time="order_id", every="300i", by="store")
    assert (report.drifted, report["amount"].since) == (["amount"], 66 * 150)


def test_change_of_segment_mix_is_not_drift_within_segments():
    current = CURRENT.filter((pl.col("store") == "west") | (pl.col("order_id") % 4 == 0))
    assert "amount" in ib.drift(REFERENCE, current, ignore=["time", "order_id"]).drifted
    report = ib.drift(REFERENCE, current, by=["store", "payment"])
    assert not has_any_flag(report) and "west / card" in {row.segment for row in report}


def test_segments_whose_values_hold_the_separator_stay_distinct():
    table = {"first": ["a / b", "a"] * 50, "second": ["c", "b / c"] * 50, "x": [0, 1, 2, 3] * 25}
    segments = {row.segment for row in ib.drift(table, table, by=["first", "second"])}
    assert segments - {None} == {"'a / b' / c", "a / 'b / c'"}


def test_rows_that_cannot_be_compared_are_reported():
    renamed = CURRENT.with_columns(pl.col("store").replace("west", "West"))
    report = ib.drift(REFERENCE, renamed, **OPTIONS)
    assert report.drifted == ["store"]
    assert ["'West'" in note for note in report["store"].notes] == [True, False]
    untimed = replace_values(CURRENT, pl.col("order_id") % 10 == 0, "time", None)
    report = ib.drift(REFERENCE, untimed, **OPTIONS)
    assert report["time"].notes == ("rows without a time were not compared: 0% → 10.0%",)
    report = ib.drift(REFERENCE, CURRENT.with_columns(store=pl.lit("new")), **OPTIONS)
    assert report.drifted == ["store"] and "store" in report.to_html()


def test_too_many_cells_are_rejected():
    with pytest.raises(ValueError, match="more than 2,000 distinct"):
        ib.drift(REFERENCE, CURRENT, by="order_id")
    times = {"t": np.arange(400_000).astype("datetime64[s]"), "x": np.ones(400_000)}
    with pytest.raises(ValueError, match="use a longer every"):
        ib.drift(times, times, time="t", every="1s")


def test_partitions_and_row_order_do_not_change_the_report():
    options = OPTIONS | {"groups": "items"}
    expected = ib.drift(REFERENCE, FAULTY, **options)
    tables = [dd.from_pandas(x.reverse().to_pandas(), 3, sort=False) for x in (REFERENCE, FAULTY)]
    assert ib.drift(*tables, **options).columns == expected.columns
    assert isinstance(expected["amount"].window, datetime.datetime)


def test_windows_without_weight_are_not_counted():
    table = {"day": np.arange(4).repeat(50).astype("datetime64[D]"), "x": np.arange(200) % 5}
    table["w"] = np.repeat([1, 0, 0, 0], 50)
    report = ib.drift(table, table, time="day", every="1d", weights="w")
    assert len(report) == 1 and "fewer than 3 windows" in report.notes[0]
