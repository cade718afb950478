import numpy as np
import pytest
from pytest import approx

import infobits as ib

ROWS = np.arange(4000)
RNG = np.random.default_rng(0)
SECONDS = 1.7e9 + np.sort(RNG.uniform(0, 86_400 * 20, 4000))
SEQUENCES = {
    "counter": ROWS,
    "with gaps": np.cumsum(RNG.integers(1, 50, 4000)),
    "with repeats": ROWS // 3,
    "epoch seconds": SECONDS,
    "timestamps": (SECONDS * 1000).astype("datetime64[ms]"),
    "snapshot date": np.repeat(np.array([0, 1], "datetime64[D]"), 2000),
    "dates as strings": SECONDS.astype("datetime64[s]").astype("datetime64[D]").astype(str),
    "prefixed": np.char.add("ORD-", (ROWS // 2).astype(str)),
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_continuing_column_is_a_sequence(name):
    row = ib.drift({"x": SEQUENCES[name][:2000]}, {"x": SEQUENCES[name][2000:]})["x"]
    assert row.sequence and not row.drifted and "sequence" in row.notes[-1]


@pytest.mark.parametrize("name", ["counter", "with gaps", "timestamps"])
def test_shuffled_sequence(name):
    before, after = map(RNG.permutation, np.split(SEQUENCES[name], 2))
    assert ib.drift(before, after)["value"].sequence


@pytest.mark.parametrize("value", [-1, np.nan])
def test_sequence_with_a_sentinel_or_missing_values_is_flagged(value):
    row = ib.drift({"id": ROWS[:2000]}, {"id": np.where(ROWS % 50, ROWS, value)[2000:]})["id"]
    assert row.sequence and row.drifted and "0% → 2.0%" in row.notes[0]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ROWS + 1, (ROWS + 4001) * 1000),
        (np.sort(RNG.normal(size=500)), np.sort(RNG.normal(10, size=500))),
        (RNG.integers(1, 6, 500), RNG.integers(6, 11, 500)),
        (SECONDS.astype("datetime64[s]"), (SECONDS * 3).astype("datetime64[s]")),
        (["v1"] * 100, ["v2"] * 100),
    ],
    ids=["unit", "sorted shift", "few values", "far future", "version"],
)
def test_disjoint_values_that_do_not_continue_are_drift(before, after):
    row = ib.drift(before, after)["value"]
    assert row.drifted and not row.sequence


def test_random_identifiers_do_not_drift():
    identifiers = RNG.permutation(4000).astype(str)
    row = ib.drift({"x": identifiers[:3000]}, {"x": identifiers[3000:]})["x"]
    assert (row.drifted, row.js_divergence, row.by_chance) == (False, approx(1), approx(1))
    assert row.notes == ("unique ID",)
