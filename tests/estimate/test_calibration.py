"""Coverage of intervals and level of tests, by short runs of the simulations in benchmarks/."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from infobits import estimate as est

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
coverage, levels = map(importlib.import_module, ["coverage_estimate", "levels_estimate"])
sys.path.pop()

MODEL_GROUPS = ["conditions", "bounds", "wide_tables"]
LEVEL_CASES = {name: case for name, *case in levels.generate_cases()}


@pytest.mark.parametrize("group", [name for name in coverage.GROUPS if name not in MODEL_GROUPS])
def test_intervals_cover_the_true_value(group):
    runs = 40 if group == "dependent_rows" else 100
    cases = coverage.GROUPS[group]()
    rates = {(name, x[2]): coverage.simulate_case(*x, runs=runs)[2] for name, *x in cases}
    assert min(rates.values()) >= 0.925 - 3 * np.sqrt(0.06 / runs), rates
    assert 0.92 <= np.mean(list(rates.values())) <= 0.99


@pytest.mark.parametrize(
    "name",
    [
        "Two numbers",
        "Numbers with 90% zeros",
        "50 × 50 labels",
        "Labels given labels",
        "Labels given 2 numbers",
        "Given 1 number(s), noise 0.1",
        "Given 3 numbers, curved trend, noise 0.3",
        "AR(0.9) series",
        "Signs of AR(0.9) series",
        "Signs in 40 groups of 10",
        "Transfer entropy of signs, lags 1 to 5",
    ],
)
def test_false_positive_rate_is_near_the_level(name):
    test, sample, _ = LEVEL_CASES[name]
    assert levels.measure_rejection_rate(test, sample, 0.0, runs=60) <= 0.12


def test_transfer_entropy_of_random_walks_holds_its_level_and_detects_cointegration():
    test, sample, rho = LEVEL_CASES["Transfer entropy of random walks"]
    assert levels.measure_rejection_rate(test, sample, 0.0, runs=100) <= 0.05
    assert levels.measure_rejection_rate(test, sample, rho, runs=10) >= 0.8
    steps, noise = np.random.default_rng(0).normal(size=(2, 400))
    follower = signal.lfilter([1], [1, -0.9], 0.1 * np.append(0, steps.cumsum()[:-1]) + noise)
    assert test(steps.cumsum(), follower).p_value == 0.005


@pytest.mark.parametrize("method", [None, "gaussian-copula"])
def test_independence_test_has_power_and_never_gives_zero(method):
    x, y, z = np.random.default_rng(0).normal(size=(3, 300))
    for variables in [(x, x + y), (x + z, x + y + z, z)]:
        assert est.independence_test(*variables, permutations=99, method=method).p_value == 0.01


def test_independence_test_on_labels():
    x, y = np.random.default_rng(0).integers(2, size=(2, 200))
    result = est.independence_test(x, y, given=x ^ y, permutations=99)
    assert (result.p_value, round(result.value, 1)) == (0.01, 1)
    assert est.independence_test(range(200), y, permutations=99).p_value == 1
    assert est.independence_test(x, x, given=x, permutations=99).p_value == 1


def test_independence_test_detects_interactions_and_fine_structure():
    rng = np.random.default_rng(0)
    x, noise, z = rng.normal(size=(3, 600))
    wide = rng.normal(size=(600, 8))
    for variables in [
        (x, np.sin(15 * x) + 0.1 * noise),
        (x, x * np.sign(z) + noise, z),
        (wide, wide[:, 2] * wide[:, 5] > 0),
    ]:
        assert est.independence_test(*variables, permutations=49).p_value == 0.02
