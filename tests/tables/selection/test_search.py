import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special

import infobits as ib
from infobits._tables.stats.model import target_model

METHODS = ["joint", "mrmr", "jmi", "cmim"]


@pytest.mark.parametrize("method", METHODS)
def test_never_an_id_a_constant_or_a_copy(method):
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 4000))
    labels = rng.integers(0, 5, 4000)
    table = {
        "id": np.argsort(np.argsort(a)),
        "one": np.ones(4000),
        "a": a,
        "a again": -np.exp(a),
        "b": b,
        "labels": labels,
        "labels again": np.array(list("edcba"))[labels],
        "y": 2 * a + b + 0.5 * labels + 0.3 * noise > 1,
    }
    selected = ib.select(table, "y", 7, method=method).selected
    assert selected[0] in ("a", "a again")
    assert sorted(name.removesuffix(" again") for name in selected) == ["a", "b", "labels"]


@pytest.mark.parametrize("kind", ["bits", "numbers", "labels"])
def test_an_exclusive_or_among_many_columns_and_a_weak_decoy(kind):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(80, 3000))
    y = (values[17] > 0) ^ (values[61] > 0) ^ (rng.random(3000) < 0.1)
    values[5] += 0.5 * y
    form = {"bits": values > 0, "numbers": values, "labels": np.floor(values).astype(str)}[kind]
    selection = ib.select(pd.DataFrame(form.T).assign(y=y), "y", 3)
    assert set(selection.selected[:2]) == {"17", "61"}
    assert selection.columns[1].total == approx(1 - ib.binary_entropy(0.1), abs=0.05)


def test_what_each_pick_adds():
    a, b, c = np.random.default_rng(2).integers(0, [[4], [2], [2]], (3, 5000))
    selection = ib.select({"c": c, "b": b, "a": a, "y": (2 * a + b).astype(str)}, "y", 3)
    assert selection.selected == ["a", "b", "c"]
    assert [pick.adds for pick in selection] == approx([2, 1, 0], abs=0.01)


def test_one_column_and_none():
    assert ib.select({"x": [0, 1] * 20, "y": [0, 1] * 20}, "y", 3).selected == ["x"]
    selection = ib.select({"x": [0] * 40, "y": [0, 1] * 20}, "y", 3)
    assert selection.selected == [] and "constants" in str(selection)


@pytest.mark.parametrize(
    "options", [{"k": 0}, {"k": 1.5}, {"k": "some"}, {"k": 1, "method": "best"}]
)
def test_bad_options(options):
    with pytest.raises(ValueError, match="must be"):
        ib.select({"x": [1], "y": [1]}, "y", **options)


def test_late_picks_still_add():
    rng = np.random.default_rng(3)
    features = rng.normal(size=(6, 5000))
    table = dict(zip("abcdef", features, strict=True))
    selection = ib.select(table | {"y": rng.random(5000) < special.expit(features.sum(0))}, "y", 6)
    expected = [0.052, 0.056, 0.064, 0.070, 0.075, 0.084]  # by Gauss-Hermite quadrature
    assert [pick.adds for pick in selection] == approx(expected, abs=0.02)


@pytest.mark.parametrize("method", METHODS)
def test_auto_stops_when_nothing_adds(method):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.normal(size=(2000, 40)))
    y = frame[3] + frame[7] ** 2 + (frame[20] > 0) + rng.normal(size=2000)
    assert sorted(ib.select(frame.assign(y=y), "y", "auto", method=method).selected) == [
        "20",
        "3",
        "7",
    ]
    assert ib.select(frame.assign(y=rng.random(2000)), "y", "auto", method=method).selected == []


@pytest.mark.parametrize("method", ["mrmr", "cmim"])
def test_lazy_evaluation_gives_the_order_of_the_full_criterion(method):
    rng = np.random.default_rng(11)
    latent = rng.normal(size=(3000, 4))
    features = np.digitize(latent @ rng.normal(size=(4, 24)) + rng.normal(size=(3000, 24)), [-1, 1])
    y = latent.sum(1) + rng.normal(size=3000) > 0
    alone = [ib.estimate.mutual_information(x, y).value for x in features.T]
    expected, values = [int(np.argmax(alone))], []
    for _ in range(3):
        pick = features[:, expected[-1]]
        others = (pick,) if method == "mrmr" else (y, pick)
        values.append([ib.estimate.mutual_information(x, *others).value for x in features.T])
        scores = alone - np.mean(values, 0) if method == "mrmr" else np.min(values, 0)
        scores[expected] = -np.inf
        expected.append(int(scores.argmax()))
    selection = ib.select(pd.DataFrame(features).assign(y=y), "y", 4, method=method)
    assert selection.selected == list(map(str, expected))


def test_a_suppressor_is_selected_among_noise():
    rng = np.random.default_rng(5)
    frame = pd.DataFrame(rng.normal(size=(1000, 50)))
    frame["twin"] = frame[0] + 0.2 * frame[1]
    y = frame[0] + 0.5 * frame.pop(1) + rng.normal(size=1000)
    assert sorted(ib.select(frame.assign(y=y), "y", 2).selected) == ["0", "twin"]


def test_a_year_is_not_an_id():
    rng = np.random.default_rng(6)
    table = {"year": np.arange(1960, 2020), "noise": rng.normal(size=60)}
    table["co2"] = 1.5 * np.arange(60) + rng.normal(size=60)
    assert ib.select(table, "co2", 1).selected == ["year"]


def test_groups_keep_an_identifying_attribute_out():
    rng = np.random.default_rng(7)
    person, signal = rng.integers(150, size=3000), rng.normal(size=3000)
    y = rng.random(3000) < special.expit(3 * rng.normal(size=150)[person] + signal)
    table = {"person": person, "height": rng.random(150)[person], "signal": signal, "y": y}
    assert ib.select(table, "y", 1, ignore="person").selected == ["height"]
    assert ib.select(table, "y", "auto", groups="person").selected == ["signal"]


@pytest.mark.parametrize("method", ["joint", "mrmr"])
def test_picks_that_extend_an_earlier_fit_add_their_conditional_information(monkeypatch, method):
    monkeypatch.setattr(target_model, "_MAX_REFITTED_CONDITIONS", 2)
    rng = np.random.default_rng(8)
    features = rng.normal(size=(3000, 7)) + rng.normal(size=(3000, 1))
    frame = pd.DataFrame(features).assign(y=features[:, :6].sum(1) + rng.normal(size=3000))
    selection = ib.select(frame, "y", 7, method=method, base="e")
    covariance, variances = np.eye(7) + 1, []
    for count in range(8):  # the variance of y given the first picks
        known, slopes = list(map(int, selection.selected[:count])), np.arange(7) < 6
        shared = (covariance @ slopes)[known]
        explained = shared @ np.linalg.solve(covariance[np.ix_(known, known)], shared)
        variances.append(slopes @ covariance @ slopes + 1 - explained)
    for pick, expected in zip(selection, -np.diff(np.log(variances)) / 2, strict=True):
        assert pick.adds == approx(expected, abs=3 * pick.stderr) and pick.stderr < 0.03


def test_contenders_of_a_large_table_are_compared_before_one_is_fitted():
    rng = np.random.default_rng(9)
    first, strong, weak, noise = rng.normal(size=(4, 20_000))
    y = rng.random(20_000) < special.expit(2 * first + strong + 0.85 * weak)
    table = {"first": first, "noise": noise, "weak": weak, "strong": strong, "y": y}
    assert ib.select(table, "y", "auto").selected == ["first", "strong", "weak"]


def test_a_streamed_table_keeps_the_notes_on_the_search(tmp_path):
    x, noise = np.random.default_rng(10).normal(size=(2, 300))
    pd.DataFrame({"x": x, "noise": noise, "y": x > 0}).to_parquet(tmp_path / "table.parquet")
    assert "stopped at 1" in str(ib.select(tmp_path / "table.parquet", "y", "auto"))
