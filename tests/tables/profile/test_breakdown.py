import datetime
import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.metrics import mutual_info_score

import infobits as ib

matplotlib.use("agg")


@pytest.mark.parametrize("classes", [(0, 1), (False, True), ("good", "bad")])
def test_weight_of_evidence_matches_a_crosstab(classes):
    rng = np.random.default_rng(0)
    x = rng.choice(["own", "rent", "(missing)"], 3000)
    is_event = rng.random(3000) < np.where(x == "rent", 0.4, 0.1)
    table = {"x": np.where(x == "(missing)", None, x), "y": np.take(classes, is_event * 1)}
    breakdown = pickle.loads(pickle.dumps(ib.profile(table, "y", base="e")))["x"].breakdown
    counts = pd.crosstab(x, is_event)
    shares = counts / counts.sum()
    weights = np.log(shares[False] / shares[True])
    for name, (non_events, events) in counts.iterrows():
        assert breakdown[name].count == non_events + events
        assert breakdown[name].target_rates[1] == approx(events / (non_events + events))
        assert breakdown[name].weight_of_evidence == approx(weights[name])
    assert breakdown.information_value == approx((shares[False] - shares[True]) @ weights)
    assert sum(row.contribution for row in breakdown) == approx(mutual_info_score(x, is_event))


def test_bins_are_named_by_their_ranges():
    values = np.random.default_rng(1).permutation(1000)
    days = [datetime.date(2026, 1, 1 + value % 3) for value in values]
    table = {"x": values / 4, "day": days, "many": (values // 10).astype(str), "y": values % 500}
    report = ib.profile(table, "y")
    bins = report["x"].breakdown.bins
    assert bins[0].name.startswith("0 to <") and bins[-1].name.endswith(" to 249.8")
    assert sum(row.count for row in bins) == 1000 and bins[0].weight_of_evidence is None
    assert [row.name for row in report["day"].breakdown] == [f"2026-01-0{k}" for k in (1, 2, 3)]
    assert report["many"].breakdown["(other)"].count == 810
    assert len(report["x"].breakdown.classes) == 4


def test_a_breakdown_is_drawn_and_escaped():
    table = {"x": ["<b>", "$\\frac{$"] * 50, "one": [1] * 100, "y": ["_a", "b"] * 50}
    report = ib.profile(table, "y")
    ax = report.plot(column="x")
    ax.figure.canvas.draw()
    assert sorted(bar.get_width() for bar in ax.patches) == [0, 1]
    page = report.to_html()
    assert "&lt;b&gt;" in page and "<b>" not in page and 'alt="y by x"' in page
    with pytest.raises(ValueError, match="constant or an ID"):
        report.plot(column="one")


@pytest.mark.parametrize("target_kind", ["binary", "classes", "number"])
@pytest.mark.parametrize("condition_kind", ["label", "number"])
def test_expected_rates_follow_the_conditions(condition_kind, target_kind):
    rng = np.random.default_rng(2)
    z = rng.integers(-2, 3, 4000) if condition_kind == "label" else rng.normal(size=4000)
    proxy, cause = z + rng.normal(size=4000) > 0, rng.random(4000) < 0.5
    y = 1.5 * z + cause + rng.logistic(size=4000)
    y = {"binary": y > 0, "classes": np.digitize(y, [-1, 1]).astype(str), "number": y}[target_kind]
    table = {"proxy": proxy, "cause": cause, "z": z, "y": y}
    report, alone = ib.profile(table, "y", "z"), ib.profile(table, "y")["proxy"].breakdown
    for row, unconditional in zip(report["proxy"].breakdown, alone, strict=True):
        assert row.target_rates == unconditional.target_rates
        assert row.expected_rates == approx(row.target_rates, abs=0.025)
        assert row.contribution < 0.002 and unconditional.contribution > 0.03
    rows = report["cause"].breakdown.bins
    assert all(np.abs(np.subtract(x.target_rates, x.expected_rates)).max() > 0.04 for x in rows)
    assert "expected from z" in str(report["cause"].breakdown)
