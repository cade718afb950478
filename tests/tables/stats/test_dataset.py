"""Weights, groups and autocorrelated rows."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import signal, special

import infobits as ib


def sample_ar1(rng, shape):
    return signal.lfilter([1], [1, -0.9], rng.normal(size=shape))[..., 100:]


def drop_notes(report):
    return report.to_dict() | {"notes": None}


def test_whole_weights_act_as_repeated_rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "z": rng.random(400)})
    frame["label"] = rng.choice(["a", "b", None], 400)
    frame["y"] = frame.x + frame.z + frame.label.isna() + rng.normal(size=400) > 1
    counts = rng.integers(4, size=400)
    repeated = frame.loc[rng.permutation(frame.index.repeat(counts))]
    for run in (
        lambda table, **options: ib.profile(table, **options),
        lambda table, **options: ib.profile(table, "y", "z", **options),
        lambda table, **options: ib.select(table, "y", 3, **options),
    ):
        assert drop_notes(run(frame.assign(w=counts), weights="w")) == drop_notes(run(repeated))


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_relative_weights_give_the_value_of_estimate(scale):
    rng = np.random.default_rng(1)
    x, y = rng.integers(2, size=(2, 4000))
    weights = np.where(x == y, 0.9, 0.1) * rng.exponential(size=4000) * np.where(x, 3, 1)
    report = ib.profile({"x": x, "y": y, "w": weights * scale}, "y", weights="w")
    expected = ib.estimate.mutual_information(x, y, weights=weights)
    assert report["x"].mutual_information == approx(expected.value, rel=1e-6)
    assert report["x"].interval == approx(expected.interval, rel=1e-6)
    assert report["x"].entropy == approx(ib.entropy(np.bincount(x, weights), normalize=True))
    assert "w" not in report and report.rows == 4000


@pytest.mark.parametrize(
    ("values", "options", "expected_message"),
    [
        ([1, -2, 1], {"weights": "w"}, "one is -2"),
        ([1, None, 1], {"weights": "w"}, "one is missing"),
        ([0, 0, 0], {"weights": "w"}, "all zero"),
        (["a", "b", "c"], {"weights": "w"}, "must hold numbers"),
        ([1, 1, 1], {"groups": "w"}, "at least 2"),
        ([1, 2, 3], {"groups": "y"}, "different columns"),
        ([1, 2, 3], {"groups": "ww"}, "did you mean 'w'"),
    ],
)
def test_invalid_weights_and_groups(values, options, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        ib.profile({"x": [1, 2, 3], "y": [0, 1, 0], "w": values}, "y", **options)


@pytest.mark.parametrize("given", [None, "z"])
@pytest.mark.parametrize("group_count", [40, 500])
def test_an_attribute_that_identifies_a_group_scores_zero(group_count, given):
    rng = np.random.default_rng(2)
    person, (x, z) = rng.integers(group_count, size=4000), rng.normal(size=(2, 4000))
    y = rng.random(4000) < special.expit(3 * rng.normal(size=group_count)[person] + x)
    table = {"height": rng.random(group_count)[person], "name": person.astype(str), "x": x, "z": z}
    report = ib.profile(table | {"person": person, "y": y}, "y", given, groups="person")
    assert report["height"].mutual_information == report["name"].mutual_information == 0
    assert report["x"].p_value < 1e-3 and report["x"].mutual_information > 0.02


def test_autocorrelated_rows_keep_the_false_positive_rate():
    rng = np.random.default_rng(3)
    p_values = []
    for _ in range(10):
        frame = pd.DataFrame(sample_ar1(rng, (11, 1600)).T)
        report = ib.profile(frame, 0)
        p_values += [row.p_value for row in report]
    assert np.mean(np.less(p_values, 0.05)) < 0.1 and "autocorrelated" in report.notes[0]
    assert ib.profile({"x": frame[1], "y": frame[1] + frame[2]}, "y")["x"].p_value < 0.01


@pytest.mark.parametrize("key", ["x", "y", "label"])
def test_sorted_rows_lose_no_power(key):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(size=3000), "label": rng.integers(9, size=3000)})
    frame["y"] = frame.x + frame.label / 3 + rng.normal(size=3000)
    rows = [ib.profile(table, "y")["x"] for table in (frame, frame.sort_values(key))]
    assert rows[0].interval == rows[1].interval


def test_pairs_of_unrelated_autocorrelated_columns_share_nothing():
    frame = pd.DataFrame(sample_ar1(np.random.default_rng(5), (8, 1600)).T)
    report = ib.profile(frame.assign(related=frame[0] + frame[1] / 2))
    dependent = [{x.first, x.second} for x in report.pairs if x.mutual_information]
    assert dependent[0] == {"0", "related"} and len(dependent) <= 3
    assert "autocorrelated" in report.notes[0]
