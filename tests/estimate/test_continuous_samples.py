"""Estimates from continuous and mixed samples, against population values."""

import numpy as np
import pytest
from scipy import special, stats

from infobits import estimate as est

ROW_COUNT = 3000
INFORMATION = -np.log(0.36) / 2
NORMAL_ENTROPY = stats.norm.entropy()


def estimate_nats(*variables, **options):
    return est.mutual_information(*variables, base="e", **options)


@pytest.fixture
def pair(rng):
    x, noise = rng.normal(size=(2, ROW_COUNT))
    return x, 0.8 * x + 0.6 * noise


@pytest.mark.parametrize("method", [None, "ksg", "ksg2", "gaussian-copula"])
@pytest.mark.parametrize(
    "transform", [lambda v: v * 1e-300, lambda v: v * 1e300, lambda v: v + 1e11]
)
def test_information_is_invariant_to_scale_and_offset(pair, method, transform):
    assert estimate_nats(*map(transform, pair), method=method).value == pytest.approx(
        INFORMATION, abs=0.05
    )


@pytest.mark.parametrize("digits", [1, 15])
def test_default_is_symmetric_and_invariant_to_monotone_transforms(pair, digits):
    x, y = np.round(pair, digits)
    expected = pytest.approx(estimate_nats(x, y).value, rel=1e-12)
    assert estimate_nats(np.exp(9 * x), -(y**3)).value == expected
    assert estimate_nats(y, x).value == expected
    assert estimate_nats(x, y).value == pytest.approx(INFORMATION, abs=0.05)


@pytest.mark.parametrize("method", [None, "ksg", "ksg2"])
def test_ties_and_point_masses_carry_no_information(rng, method):
    zeros = rng.exponential(size=(2, ROW_COUNT)) * (rng.random((2, ROW_COUNT)) < 0.1)
    for x, y in (
        zeros,
        rng.normal(size=(2, ROW_COUNT)).round(1),
        [np.arange(ROW_COUNT) * 1.0, zeros[0]],
    ):
        assert estimate_nats(x, y, method=method).value < 0.05


@pytest.mark.parametrize("levels", [2, 4, 20, 100])
def test_self_information_of_few_floats_is_their_entropy(levels):
    x = np.arange(ROW_COUNT) % levels * 1.0
    assert estimate_nats(x, x).value == pytest.approx(np.log(levels), abs=0.04)


def test_constants_conditions_and_ids_have_zero_information(pair):
    x, y = pair
    assert (
        estimate_nats(np.ones(ROW_COUNT), y).value
        == estimate_nats(np.ones(ROW_COUNT), y > 2).value
        == 0
    )
    assert estimate_nats(x, y, given=x).value == 0
    unique = estimate_nats(np.arange(ROW_COUNT), y)
    assert unique.value == 0
    assert unique.interval[1] == np.inf
    assert "nearly unique" in unique.notes[0]


def test_mixed_kinds(pair, rng):
    x, y = pair
    group, z = rng.integers(3, size=ROW_COUNT), rng.normal(size=ROW_COUNT)
    assert estimate_nats(1e4 * x, x > 0).value == pytest.approx(np.log(2), abs=0.01)
    given = {"group": group, "z": z}
    assert estimate_nats(x + 5 * group, y - 5 * group, given).value == pytest.approx(
        INFORMATION, abs=0.06
    )
    both = estimate_nats({"x": x, "group": group}, {"y": y, "name": group.astype(str)})
    assert both.value == pytest.approx(INFORMATION + np.log(3), abs=0.06)


def test_notes_report_degenerate_input(pair, rng):
    x, y = pair
    assert estimate_nats(x, y).notes == estimate_nats(x.round(1), y.round(1)).notes == ()
    assert "duplicated" in estimate_nats(np.repeat(x, 2), np.repeat(y, 2)).notes[0]
    assert "duplicated" in estimate_nats(np.repeat(x, 2), np.repeat(y > 0, 2)).notes[0]
    assert estimate_nats(np.round(x[:400] * 15), y[:400] > 0).notes == ()
    assert "ceiling" in estimate_nats(x, x).notes[0]
    assert "many dimensions" in estimate_nats(*rng.normal(size=(2, 300, 4)), method="ksg").notes[0]
    assert "point mass" in est.entropy(x * (y > 1)).notes[0]
    assert "duplicated" in est.entropy(np.repeat(x, 2)).notes[0]


@pytest.mark.parametrize("method", [None, "kozachenko-leonenko"])
@pytest.mark.parametrize("digits", [0, 1, 3, 15])
def test_rounded_values_give_the_unrounded_entropy(pair, method, digits):
    x, y = np.round(pair, digits)
    for values in (x, (x + y) - y):
        assert est.entropy(values, method=method, base="e").value == pytest.approx(
            NORMAL_ENTROPY, abs=0.04
        )


def test_joint_and_conditional_entropy(pair, rng):
    x, y = pair
    coin = rng.integers(2, size=ROW_COUNT)
    for actual, expected in [
        (est.entropy(np.c_[x * 1e6, y], base="e"), 2 * NORMAL_ENTROPY - INFORMATION + np.log(1e6)),
        (est.entropy({"x": x + coin, "coin": coin}, base="e"), NORMAL_ENTROPY + np.log(2)),
        (est.conditional_entropy(x, given=y, base="e"), NORMAL_ENTROPY - INFORMATION),
        (est.conditional_entropy(x > 0, given=x, base="e"), 0),
        (est.total_correlation(np.c_[x, y, rng.normal(size=ROW_COUNT)], base="e"), INFORMATION),
    ]:
        assert actual.value == pytest.approx(expected, abs=0.06)
    assert est.entropy(np.ones(10)).value == -np.inf


def test_gaussian_copula_ignores_a_repeated_column(pair):
    x, y = pair
    expected = estimate_nats(x, y, method="gaussian-copula").value
    assert estimate_nats(np.c_[x, 2 * x], y, method="gaussian-copula").value == pytest.approx(
        expected
    )


def test_transfer_entropy_is_conditional_information(pair):
    source, target = pair[0], np.roll(pair[1], 3)
    actual = est.transfer_entropy(source, target, lag=3, history=2, base="e")
    assert (
        actual.value
        == estimate_nats(source[:-3], target[3:], np.c_[target[2:-1], target[1:-2]]).value
    )
    assert actual.value == pytest.approx(INFORMATION, abs=0.08)
    assert est.transfer_entropy(target, source, lag=3).value < 0.05


def test_divergences(rng):
    p, q = rng.normal(size=ROW_COUNT), rng.normal(1, 2, 2 * ROW_COUNT)
    kl = np.log(2) - 0.25
    for digits in (1, 15):
        a, b = p.round(digits), q.round(digits)
        assert est.kl_divergence(a, b, base="e").value == pytest.approx(kl, abs=0.06)
        assert est.cross_entropy(a, b, base="e").value == pytest.approx(
            kl + NORMAL_ENTROPY, abs=0.06
        )
        assert est.js_divergence(a, b, base="e").value == pytest.approx(0.128, abs=0.02)
    assert est.js_divergence(p, q + 100).value == pytest.approx(1, abs=1e-3)
    assert est.kl_divergence(p, q + 100).interval[1] == np.inf


def test_shared_columns_add_nothing_to_a_divergence(rng):
    def make_table(values):
        zeros = rng.exponential(size=ROW_COUNT) * (rng.random(ROW_COUNT) < 0.1)
        return {
            "x": values,
            "zeros": zeros,
            "one": np.ones(ROW_COUNT),
            "coin": rng.integers(2, size=ROW_COUNT),
        }

    p, q = make_table(rng.normal(size=ROW_COUNT)), make_table(rng.normal(1, 2, ROW_COUNT))
    actual = est.kl_divergence(p, dict(reversed(q.items())), base="e")
    assert actual.value == pytest.approx(np.log(2) - 0.25, abs=0.07)


def test_kl_has_no_upper_limit_where_the_supports_differ(pair):
    x, y = pair
    actual = est.kl_divergence(x, np.abs(y))
    assert actual.interval[1] == np.inf
    assert "hardly a row" in actual.notes[0]


@pytest.mark.parametrize("row_count", [200, 5000, 300_000])
def test_grids_and_stratified_samples_have_unbiased_entropy(rng, row_count):
    stratified = stats.norm.ppf((np.arange(row_count) + rng.random(row_count)) / row_count)
    for values, expected in [(np.linspace(0, 1, row_count), 0), (stratified, NORMAL_ENTROPY)]:
        actual = est.entropy(rng.permutation(values), base="e").value
        assert actual == pytest.approx(expected, abs=0.005 + 3 / row_count)


def test_quasi_random_pair_has_unbiased_entropy():
    values = stats.norm.ppf(stats.qmc.Sobol(2, rng=0).random(4096)) @ [[1, 0.8], [0, 0.6]]
    expected = 2 * NORMAL_ENTROPY - INFORMATION
    assert est.entropy(values, base="e").value == pytest.approx(expected, abs=0.02)


def test_large_sample_entropy_matches_the_spacing_formula(rng):
    values = np.sort(rng.standard_t(3, 20_001))
    low, high = (np.clip(np.arange(20_001) + step, 0, 20_000) for step in (-4, 4))
    terms = np.log(values[high] - values[low]) - special.digamma(high - low)
    actual = est.entropy(rng.permutation(values), base="e")
    assert actual.value == pytest.approx(terms.mean() + special.digamma(20_002), rel=1e-12)
    assert actual.stderr == pytest.approx(np.sqrt((terms.var() - 1 / 12) / 20_001), rel=0.1)


def test_point_mass_beside_unique_values_stays_continuous(rng):
    x = rng.normal(size=20_000) * (rng.random(20_000) < 0.01)
    expected = stats.entropy([0.995, 0.005])
    assert estimate_nats(x, x > 0).value == pytest.approx(expected, rel=0.2)
