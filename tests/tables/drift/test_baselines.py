import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import infobits as ib
from tests.tables.drift.samples import sample_ar1, sample_orders, sample_table

VERSION_1, VERSION_2 = (Path(__file__).with_name(f"baseline-v{x}.json") for x in (1, 2))
PINNED_TABLE = {
    "size": [1.5, 1.5, 2, None] * 5,
    "colour": ["red", "grün", "red", None] * 5,
    "day": np.array(["2024-01-01", "2024-03-01"] * 10, "datetime64[D]"),
    "blank": [None] * 20,
}


def test_saved_baseline_gives_the_same_report(tmp_path):
    rng = np.random.default_rng(3)
    before, after = sample_table(rng, 30_000), sample_table(rng, 500)
    before["huge"], after["huge"] = 2**60 + np.arange(30_000) % 2, 2**60 + np.arange(500) % 3
    before["edge"], after["edge"] = np.r_[np.inf, -np.inf, np.zeros(29_998)], np.ones(500)
    before["ar1"], after["ar1"] = sample_ar1(rng, 30_000, 0.9), sample_ar1(rng, 500, 0.9)
    ib.baseline(before).save(tmp_path / "base.json")
    report = ib.drift(before, after)
    assert ib.drift(tmp_path / "base.json", after).to_dict() == report.to_dict()
    assert report["huge"].notes[-1].startswith("new label")


@pytest.mark.parametrize(
    "options",
    [
        {"time": "time"},
        {"time": "time", "every": "1w", "by": "store"},
        {"by": ["store", "payment"]},
        {"groups": "customer"},
        {"weights": "items"},
        {"time": "time", "by": "store", "groups": "customer", "weights": "amount"},
    ],
    ids=lambda options: "-".join(options),
)
def test_saved_baseline_serves_every_option(tmp_path, options):
    rng = np.random.default_rng(4)
    before, after = (
        table.with_columns(
            customer=rng.integers(900, size=len(table)).astype(str), paid=pl.col("items") > 1
        )
        for table in (sample_orders(rng, 0, 70), sample_orders(rng, 70, 10))
    )
    ib.baseline(before, **options).save(saved := tmp_path / "base.json")
    expected = ib.drift(before, after, target="paid", **options).to_dict()
    assert ib.drift(saved, after, target="paid", **options).to_dict() == expected
    assert ib.drift(saved, after, target="paid").to_dict() == expected


def test_baseline_of_more_labels_than_it_stores(tmp_path):
    labels = pl.Series(np.arange(600_000) * 7919 % 600_011).cast(pl.String) + "x"
    before, after = labels[:300_000], labels[300_000:].scatter(range(0, 300_000, 100), "unknown")
    ib.baseline(before).save(saved := tmp_path / "base.json")
    report = ib.drift(saved, after)
    assert report.drifted and report == ib.drift(before, after)
    document = json.loads(saved.read_text())
    document["columns"][0]["hash"] += 1
    saved.write_text(json.dumps(document))
    assert "only missing values" in ib.drift(saved, after)["value"].notes[0]


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_pinned_baselines_open(path, tmp_path):
    assert [row.js_divergence for row in ib.drift(path, PINNED_TABLE)] == [0] * 4
    rounded = PINNED_TABLE | {"size": np.array(PINNED_TABLE["size"], float) * (1 - 1e-15)}
    assert ib.drift(path, rounded)["size"].js_divergence == 0
    report = ib.drift(path, PINNED_TABLE | {"size": [1.75] * 20})
    assert report.drifted == ["size"] and report["size"].reference_range == (1.5, 2)
    ib.Baseline.load(path).save(tmp_path / "copy.json")
    assert (tmp_path / "copy.json").read_bytes() == path.read_bytes()


def test_pinned_baseline_with_every_option_opens():
    rows = np.arange(240)
    table = {
        "time": np.datetime64("2026-01-05", "h") + rows // 2,
        "store": np.where(rows % 7 < 3, "east", "west"),
        "customer": rows * 31 % 53,
        "weight": 0.5 + rows % 3,
        "order_id": rows,
        "amount": np.where(rows >= 192, -999, np.where(rows % 9, rows * 7919 % 101 / 4, np.nan)),
        "product": np.char.add("product ", (rows * 37 % 90).astype(str)),
    }
    report = ib.drift(VERSION_2.with_stem("baseline-v2-options"), table, target="product")
    assert report.drifted == ["amount"] and len(report) == 3 * 2 * 5
    last = {row.name: row for row in report if row.segment == "east" and row.window.day == 9}
    # The version that wrote the file gave these values.
    assert (last["amount"].reference_median, last["amount"].reference_range) == (13, (0.25, 25))
    assert last["amount"].notes[-1] == "new value -999 in 20 rows"
    measures = [(last[x].js_divergence, last[x].by_chance) for x in ("order_id", "product")]
    expected = [(0.55937543014158, 0.86010556417051), (0.38719458059641, 0.50486431287721)]
    np.testing.assert_allclose(measures, expected, 1e-10)


@pytest.mark.parametrize("option", ["time", "by", "groups", "weights", "target"])
def test_version_1_rejects_the_options_that_it_cannot_serve(option):
    with pytest.raises(ValueError, match=f"version 1, which cannot serve {option}='day'"):
        ib.drift(VERSION_1, PINNED_TABLE, **{option: "day"})


def test_baseline_rejects_other_options_than_its_own():
    baseline = ib.baseline(PINNED_TABLE, time="day", every="1mo")
    for options, expected_message in [
        ({"time": "day", "every": "1d"}, "made with every='1mo'"),
        ({"by": "colour"}, "made without by="),
        ({"bins": 5}, "has its bins already"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            ib.drift(baseline, PINNED_TABLE, **options)


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
@pytest.mark.parametrize(
    ("damage", "expected_message"),
    [
        (lambda text: text[:-40], "damaged"),
        (lambda text: text.replace('"rows": 20', '"rows": 21'), "does not add up"),
        (lambda text: text.replace('"version": ', '"version": 1'), "upgrade infobits"),
        (lambda text: text.replace('"counts"', '"count"'), "lacks 'counts'"),
    ],
)
def test_damaged_or_newer_baseline(tmp_path, path, damage, expected_message):
    (tmp_path / "base.json").write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=expected_message):
        ib.drift(tmp_path / "base.json", PINNED_TABLE)


def iter_entries(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 2)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iter_entries(node[key])


def test_any_replaced_entry_gives_a_report_or_a_value_error(tmp_path):
    document = json.loads(VERSION_2.read_text())
    for node, key in list(iter_entries(document)):
        original = node[key]
        for node[key] in (None, "x", 10**12):
            (tmp_path / "base.json").write_text(json.dumps(document))
            try:
                report = ib.drift(ib.Baseline.load(tmp_path / "base.json"), PINNED_TABLE)
            except ValueError as error:
                assert "base.json" in str(error) or "column" in str(error) or "time" in str(error)
            else:
                assert str(report)
        node[key] = original


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_reformatted_baseline(tmp_path, path):
    text = json.dumps(json.loads(path.read_text()), indent=4, sort_keys=True)
    (tmp_path / "base.json").write_text(text)
    assert ib.drift(tmp_path / "base.json", PINNED_TABLE).drifted == []


@pytest.mark.parametrize(("name", "text"), [("data.csv", "x\n1\n"), ("data.jsonl", '{"x": 1}\n')])
def test_saving_never_replaces_data(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match="not a baseline"):
        ib.baseline(path).save(path)
    assert path.read_text() == text
