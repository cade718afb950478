"""Conditional estimates, against analytic values."""

import numpy as np
import pytest
from scipy import stats

from infobits import estimate as est

ROW_COUNT = 2000
INFORMATION = np.log(5) / 2  # between x and x + noise / 2


def estimate_nats(*variables, **options):
    return est.mutual_information(*variables, base="e", **options)


@pytest.mark.parametrize(
    ("width", "compute_trend"),
    [
        (1, lambda z: np.sin(6 * z[:, 0])),
        (3, lambda z: z.sum(1)),
        (6, lambda z: np.sin(z.sum(1) / 1.5)),
        (4, lambda z: np.linalg.norm(z[:, :3], axis=1)),
        (20, lambda z: np.cos(2 * z[:, 3]) + z[:, 7] * z[:, 11]),
    ],
)
def test_trends_are_removed(rng, width, compute_trend):
    z, (x, noise) = rng.normal(size=(ROW_COUNT, width)), rng.normal(0, 0.3, (2, ROW_COUNT))
    trend = compute_trend(z)
    result = estimate_nats(x + trend, x + noise / 2 + trend, z)
    assert result.value == pytest.approx(INFORMATION, abs=0.08)
    assert result.method == "residual-ksg"
    assert estimate_nats(x + trend, noise + trend, z).value < 0.04


def test_noise_that_is_not_additive(rng):
    z, (x, noise) = rng.normal(size=(ROW_COUNT, 3)), rng.normal(size=(2, ROW_COUNT))
    y, scale = x + noise / 2, np.exp(z[:, 1] / 2)
    for first, second in [(x, y * np.sign(z[:, 2])), (np.exp(x + z[:, 0]), np.exp(y + z.sum(1)))]:
        assert estimate_nats(first, second, z).value == pytest.approx(INFORMATION, abs=0.1)
    assert estimate_nats(x * scale, noise * scale, z).value < 0.04
    assert estimate_nats(x + z.sum(1) > 0, noise + z.sum(1) > 0, z).value < 0.02


def test_function_of_the_condition_has_no_information(rng):
    z = rng.normal(size=ROW_COUNT)
    assert estimate_nats(np.sin(z), np.sin(z) ** 2, z).value == 0


def test_many_columns_given_numbers_or_many_labels(rng):
    (x, noise), z = rng.normal(size=(2, ROW_COUNT, 5)), rng.normal(size=(ROW_COUNT, 2))
    subjects, y = rng.integers(400, size=ROW_COUNT), np.c_[x[:, 0] + noise[:, 0] / 2, noise[:, 1:]]
    effects = rng.normal(size=(400, 5))[subjects]
    for given, trend in [(z, np.sin(2 * z) @ rng.normal(size=(2, 5))), (subjects, effects)]:
        result = estimate_nats(x + trend, y + trend, given)
        assert result.value == pytest.approx(INFORMATION, abs=0.1)
        assert estimate_nats(x + trend, noise + trend, given).interval[0] == 0


def test_independence_given_a_number_and_many_labels(rng):
    subjects, (x, noise, z) = rng.integers(500, size=ROW_COUNT), rng.normal(size=(3, ROW_COUNT))
    trend, given = z + rng.normal(size=500)[subjects], {"z": z, "subject": subjects.astype(str)}
    assert est.independence_test(x + trend, noise + trend, given, permutations=99).p_value > 0.01
    assert (
        est.independence_test(x + trend, x + 5 * noise + trend, given, permutations=99).p_value
        == 0.01
    )


def test_conditional_entropy_under_a_steep_trend(rng):
    z = rng.normal(size=(ROW_COUNT, 5))
    x = np.sin(6 * z[:, 0]) + 0.05 * rng.normal(size=ROW_COUNT)
    for given in (z[:, 0], z):
        actual = est.conditional_entropy(x, given, base="e").value
        assert actual == pytest.approx(stats.norm(0, 0.05).entropy(), abs=0.08)
