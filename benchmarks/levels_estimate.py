"""False positive rates and power of the permutation tests, at the 5% level.

Usage: `python benchmarks/levels_estimate.py [TEXT ...] [--runs N]`, for the cases with TEXT in
their names. Each case has a null form, and one in which the noise of x and y is correlated.
"""

import argparse
from functools import partial

import numpy as np
from coverage_estimate import (
    compute_curved_trend,
    draw_ar1,
    draw_confounded,
    draw_normal_pair,
    draw_repeated_measures,
)
from scipy import signal

from infobits import estimate as est

ROW_COUNT, RUNS = 400, 400


def correlate_noise(rho, noise):
    return np.array([noise[0], rho * noise[0] + np.sqrt(1 - rho**2) * noise[1]])


def draw_sorted(rho, n, rng):
    x, y = draw_normal_pair(rho, n, rng)
    return np.sort(x), y[np.argsort(x)]


def draw_zero_inflated(rho, n, rng):
    return (np.array(draw_normal_pair(rho, n, rng)) - 1.28).clip(0)


def draw_many_labels(rho, n, rng):
    x, y = rng.geometric(0.08, (2, n)).astype(str)
    return x, np.where(rng.random(n) < rho / 3, x, y)


def draw_labels_given_labels(rho, n, rng):
    z = rng.integers(10, size=n)
    return *(z + np.digitize(draw_normal_pair(rho, n, rng), [-0.5, 0.5])), z


def draw_heavy_tails(rho, n, rng):
    x, y = rng.normal(size=(2, n, 50))
    y[:, :2] = correlate_noise(rho, [x[:, :2], y[:, :2]])[1]
    return np.array([x, y]) / np.sqrt(rng.chisquare(3, (2, n, 1)))


def draw_given_numbers(width, noise, rho, n, rng, **options):
    return draw_confounded(width, noise, n, rng, rho=rho, **options)


def draw_signs_given_numbers(rho, n, rng):
    x, y, z = draw_confounded(2, 0.5, n, rng, rho=rho)
    return x > 0, y > 0, z


def draw_common_scale(rho, n, rng):
    z = rng.normal(size=(n, 3))
    return *(np.array(draw_normal_pair(rho, n, rng)) * np.exp(z[:, 0] / 2)), z


def draw_series(coefficient, rho, n, rng):
    return correlate_noise(rho, draw_ar1(coefficient, (2, n), rng))


def draw_noisy_series(coefficient, rho, n, rng):
    return draw_series(coefficient, rho, n, rng) + rng.normal(size=(2, n))


def draw_random_walks(rho, n, rng):
    return np.cumsum(draw_normal_pair(rho, n, rng), 1)


def draw_sorted_by_third(rho, n, rng):
    key = np.sort(rng.normal(size=n))
    return np.sqrt(rho) * key + np.sqrt(1 - rho) * rng.normal(size=(2, n))


def draw_first_rows(sample, row_count, rho, n, rng):
    return sample(rho, row_count, rng)


def draw_series_given_series(rho, n, rng):
    z = draw_ar1(0.9, (n,), rng)
    return *(draw_series(0.8, rho, n, rng) + z), z


def draw_groups(rho, n, rng):
    return correlate_noise(rho, draw_repeated_measures(0.7, (2, n), rng))


def draw_coupled_walks(rho, n, rng):
    steps, noise = rng.normal(size=(2, n))
    return steps.cumsum(), (rho * np.roll(steps, 1) + noise).cumsum()


def draw_coupled_series(rho, n, rng):
    source = draw_ar1(0.9, (n,), rng)
    return source, signal.lfilter([1], [1, -0.8], rho * np.roll(source, 3) + rng.normal(size=n))


def take_signs(sample):
    return lambda rho, n, rng: np.array(sample(rho, n, rng)) > 0


def generate_cases():
    """Yield a name, the test, a function that draws its arguments, and the alternative's ρ."""
    test = est.independence_test
    yield "Two numbers", test, draw_normal_pair, 0.2
    yield "Two numbers, sorted by one", test, draw_sorted, 0.2
    yield "Two numbers, sorted by an absent one", test, draw_sorted_by_third, 0.2
    yield "Numbers with 90% zeros", test, draw_zero_inflated, 0.4
    yield "50 × 50 labels", test, draw_many_labels, 0.4
    yield "50 × 50 Student-t columns", test, draw_heavy_tails, 0.7
    yield "Labels given labels", test, draw_labels_given_labels, 0.4
    yield "Labels given 2 numbers", test, draw_signs_given_numbers, 0.4
    for width, noise in [(1, 1), (1, 0.1), (3, 0.3), (20, 0.5)]:
        yield (
            f"Given {width} number(s), noise {noise}",
            test,
            partial(draw_given_numbers, width, noise),
            0.2,
        )
    for width, noise in [(2, 0.5), (3, 0.3)]:
        sample = partial(draw_given_numbers, width, noise, trend=compute_curved_trend)
        yield f"Given {width} numbers, curved trend, noise {noise}", test, sample, 0.2
    sample = partial(draw_given_numbers, 1, 0.3, trend=lambda z: np.sin(6 * z[:, 0]))
    yield "Given sin(6z), noise 0.3", test, sample, 0.2
    yield "Given 3 numbers that set a common scale", test, draw_common_scale, 0.2
    for coefficient in (0.5, 0.9):
        yield (
            f"AR({coefficient}) series",
            test,
            partial(draw_series, coefficient),
            round(coefficient - 0.3, 1),
        )
    noisy = partial(draw_noisy_series, 0.95)
    yield "AR(0.95) series under equal noise", test, noisy, 0.8
    yield "AR(0.99) series under equal noise", test, partial(draw_noisy_series, 0.99), 0.95
    yield "Random walks", test, draw_random_walks, 0.95
    for name, sample in [
        ("AR(0.5) series", partial(draw_series, 0.5)),
        ("AR(0.95) series under equal noise", noisy),
    ]:
        yield f"{name}, 100 rows", test, partial(draw_first_rows, sample, 100), 0.5
    yield "Signs of AR(0.9) series", test, take_signs(partial(draw_series, 0.9)), 0.6
    yield "AR(0.8) series given an AR(0.9) series", test, draw_series_given_series, 0.4
    grouped = partial(test, groups=np.arange(ROW_COUNT) // 10)
    yield "40 groups of 10", grouped, draw_groups, 0.5
    yield "Signs in 40 groups of 10", grouped, take_signs(draw_groups), 0.5
    subjects = np.sort(np.random.default_rng(0).geometric(0.04, ROW_COUNT))
    yield (
        "Attributes of subjects with unequal row counts",
        partial(test, groups=subjects),
        lambda rho, n, rng: np.array(draw_normal_pair(rho, subjects[-1] + 1, rng))[:, subjects],
        0.6,
    )
    yield "Transfer entropy, lag 3", partial(est.transfer_entropy, lag=3), draw_coupled_series, 0.3
    yield "Transfer entropy of random walks", est.transfer_entropy, draw_coupled_walks, 0.3
    scan = partial(est.transfer_entropy, lag=range(1, 6))
    yield "Transfer entropy, lags 1 to 5", scan, draw_coupled_series, 0.3
    yield "Transfer entropy of signs, lags 1 to 5", scan, take_signs(draw_coupled_series), 0.5


def measure_rejection_rate(test, sample, rho, runs=RUNS, seed=0):
    rng = np.random.default_rng(seed)
    results = (test(*sample(rho, ROW_COUNT, rng), permutations=19, seed=i) for i in range(runs))
    return np.mean([result.p_value <= 0.05 for result in results])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*")
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(f"| Case, {ROW_COUNT} rows | False positive rate | Power | At ρ |\n|---|---|---|---|")
    for name, test, sample, rho in generate_cases():
        if any(text in name for text in options.texts or [""]):
            level = measure_rejection_rate(test, sample, 0.0, options.runs, options.seed)
            power = measure_rejection_rate(test, sample, rho, options.runs // 8, options.seed)
            print(f"| {name} | {level:.1%} | {power:.0%} | {rho:g} |", flush=True)
