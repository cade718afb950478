"""Estimates from samples of labels."""

from collections import Counter

import mpmath as mp
import numpy as np
import pytest

import infobits as ib
from infobits import estimate as est

METHODS = ["plugin", "miller-madow", "grassberger", "chao-shen", "chao-wang-jost"]
METHODS += ["shrink", "dirichlet", "nsb"]
COUNTS = [4, 2, 3, 0, 2, 4, 0, 0, 2, 1, 1]


def estimate_entropy(counts, method, **options):
    return est.entropy(range(len(counts)), weights=counts, method=method, base="e", **options).value


def estimate_information(*variables, **options):
    return est.mutual_information(*variables, base="e", **options)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("counts", [COUNTS, [1] * 50, [1] * 3 + [2] * 400, [1] * 300 + [2, 900]])
def test_entropies_match_their_definitions(counts):
    with mp.workdps(250):
        observed = [mp.mpf(count) for count in counts if count]
        n, f1, f2 = sum(observed), counts.count(1), counts.count(2)
        plugin = -sum(c / n * mp.log(c / n) for c in observed)
        fractions = [(1 - min(f1, n - 1) / n) * c / n for c in observed]
        a = 2 * f2 / ((n - 1) * f1 + 2 * f2) if f2 else 2 / ((n - 1) * (f1 - 1) + 2)
        tail = -mp.log(a) - sum((1 - a) ** r / r for r in range(1, int(n)))
    with mp.workdps(30):
        psi = mp.digamma
        g = [psi(c) + (-1) ** c * (psi((c + 1) / 2) - psi(c / 2)) / 2 for c in observed]
        expected = {
            "plugin": plugin,
            "miller-madow": plugin + (len(observed) - 1) / (2 * n),
            "grassberger": mp.log(n) - mp.fdot(observed, g) / n,
            "chao-shen": -sum(p * mp.log(p) / (1 - (1 - p) ** n) for p in fractions),
            "chao-wang-jost": sum(c / n * (psi(n) - psi(c)) for c in observed)
            + f1 / n * (1 - a) ** (1 - n) * tail,
        }
    for method, value in expected.items():
        assert estimate_entropy(counts, method) == pytest.approx(float(value), rel=1e-11), method


def test_shrinkage_matches_its_definition():
    p = np.array(COUNTS) / 19
    shrinkage = (1 - p @ p) / (18 * ((p - 1 / 11) ** 2).sum())
    expected = ib.entropy(shrinkage / 11 + (1 - shrinkage) * p, base="e")
    assert estimate_entropy(COUNTS, "shrink", alphabet_size=11) == pytest.approx(expected)


@pytest.mark.parametrize("size", [11, 1000])
@mp.workdps(40)
def test_nsb_matches_quadrature(size):
    observed = [count for count in COUNTS if count]

    def compute_weight(a):
        slope = size * mp.psi(1, size * a + 1) - mp.psi(1, a + 1)
        return slope * mp.fprod(mp.rf(a, c) for c in observed) / mp.rf(size * a, 19) * 1e20

    def compute_mean(a):
        observed_sum = sum((c + a) * mp.digamma(c + a + 1) for c in observed) + (
            size - 8
        ) * a * mp.digamma(a + 1)
        return mp.digamma(size * a + 20) - observed_sum / (size * a + 19)

    priors = [mp.exp(x) for x in np.arange(-25, 20, 0.25)]  # the trapezoid rule in ln a
    masses = [a * compute_weight(a) for a in priors]
    expected = float(mp.fdot(masses, map(compute_mean, priors)) / mp.fsum(masses))
    assert estimate_entropy(COUNTS, "nsb", alphabet_size=size) == pytest.approx(expected, rel=1e-8)


def test_a_nearly_certain_label_is_numerically_stable():
    expected = ib.entropy([1e15, 1], normalize=True, base="e")
    assert estimate_entropy([1e15, 1], "plugin") == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_converges(rng, method):
    joint = rng.dirichlet(np.ones(24)).reshape(2, 3, 4)
    x, y, z = np.unravel_index(rng.choice(24, 100_000, p=joint.ravel()), joint.shape)
    options = {"method": method}
    for actual, expected in [
        (est.entropy(np.c_[x, y, z], **options), ib.entropy(joint.ravel())),
        (est.mutual_information(x, y, z, **options), ib.conditional_mutual_information(joint)),
        (est.total_correlation(np.c_[x, y, z], **options), ib.total_correlation(joint)),
        (est.conditional_entropy(y, z, **options), ib.conditional_entropy(joint.sum(0))),
    ]:
        assert actual.method == method
        assert abs(actual.value - expected) < 4 * actual.stderr < 0.03


def test_noise_scores_zero_and_agreement_scores_fully(rng):
    coin = rng.integers(2, size=5001)
    for noise in (np.r_[:5000, 7], rng.integers(1250, size=5001), np.zeros(5001, int)):
        assert (
            estimate_information(noise, coin).value == estimate_information(coin, noise).value == 0
        )
    x = rng.integers(100, size=1000)
    assert estimate_information(x, x).value == pytest.approx(np.log(100), abs=0.02)
    assert est.mutual_information("ab" * 20, "ab" * 20).value == est.entropy("ab" * 20).value == 1


@pytest.mark.parametrize("balanced", [False, True])
def test_default_is_symmetric(rng, balanced):
    x = np.arange(600) % 30 if balanced else rng.integers(30, size=600)
    y = (
        np.r_[x[:400], rng.permutation(x[400:])]
        if balanced
        else (x + rng.integers(3, size=600)) % 7
    )
    assert estimate_information(x, y).value == pytest.approx(
        estimate_information(y, x).value, rel=1e-12
    )
    assert estimate_information(x, y).value == pytest.approx(
        estimate_information(-x, y.astype(str)).value, rel=1e-9
    )


def test_the_interval_of_a_biased_method_contains_the_true_value(rng):
    actual = estimate_information(*rng.integers(30, size=(2, 500)), method="plugin")
    assert actual.interval[0] == 0 < 0.5 < actual.value <= actual.interval[1]


@pytest.mark.parametrize("method", METHODS)
def test_whole_weights_count_rows(rng, method):
    x, noise, repeats = rng.integers(4, size=(3, 200))
    y = x + noise
    weighted = estimate_information(x, y, weights=repeats, method=method)
    repeated = estimate_information(
        np.repeat(x, repeats), np.repeat(y, repeats), method=method, groups=False
    )
    assert weighted.n == repeated.n
    assert (weighted.value, *weighted.interval) == pytest.approx(
        (repeated.value, *repeated.interval)
    )


@pytest.mark.parametrize("scale", [1e-300, 1, 1e300])
def test_relative_weights(rng, scale):
    x, y = rng.integers(2, size=(2, 4000))
    weights = np.where(x == y, 0.9, 0.1) * rng.exponential(size=4000) * scale
    table = [[weights[(x == a) & (y == b)].sum() for b in (0, 1)] for a in (0, 1)]
    exact = ib.mutual_information(table, normalize=True, base="e")
    assert estimate_information(x, y, weights=weights, method="plugin").value == pytest.approx(
        exact, rel=1e-10
    )
    assert estimate_information(x, y, weights=weights).value == pytest.approx(exact, abs=0.003)
    assert estimate_information(np.arange(4000), y, weights=weights).value == 0


def test_label_divergences():
    p, q = "a" * 600 + "b" * 300 + "c" * 100, "a" * 500 + "b" * 500 + "c" * 2000 + "d" * 100
    for name in ("kl_divergence", "cross_entropy", "js_divergence"):
        exact, measure = getattr(ib, name)(Counter(p), Counter(q)), getattr(est, name)
        assert measure(p, q, method="plugin").value == pytest.approx(exact, rel=1e-12)
        assert measure(p, q).value == pytest.approx(exact, abs=0.005)
        weights = ([600, 300, 100], [500, 500, 2000, 100])
        assert measure("abc", "abcd", weights=weights) == measure(p, q)
    assert est.kl_divergence(q, p, method="plugin").value == np.inf
    assert est.kl_divergence(q, p).interval[1] == np.inf
    assert est.js_divergence(range(100), range(100, 200), discrete=True).value == 0


@pytest.mark.parametrize("levels", [300, 1000])
def test_agreement_counts_singletons(levels):
    x = np.random.default_rng(0).integers(levels, size=1000)
    assert est.mutual_information(x, x.astype(str)).value == pytest.approx(
        np.log2(levels), abs=0.15
    )
    assert est.mutual_information(x, x % 2).value == pytest.approx(1, abs=0.01)


def test_a_few_duplicated_rows_do_not_make_an_id_informative():
    rows = np.r_[np.arange(5000), np.arange(25)]
    coin = np.random.default_rng(0).integers(2, size=5000)
    assert est.mutual_information(rows, coin[rows]).value < 0.011  # the copies themselves are 1%
