"""Measure the constants in the estimators' intervals, and the autocorrelation detector.

Usage: calibrate_estimate.py [variances|biases|margins|sensitivity|detection ...]
The first three print a constant in the source, then the value that each simulated case calls for.
`sensitivity` varies each constant that has no direct measurement, on the cases that it is for.
`coverage_estimate.py` checks them all together.
"""

import sys
from unittest import mock

import numpy as np
from coverage_estimate import (
    compute_information,
    compute_normal_information,
    draw_ar1,
    draw_labels,
    draw_normal_pair,
    draw_repeated_measures,
    make_noisy_copy,
    make_uniform,
)
from scipy import stats

from infobits import estimate as est
from infobits._estimation import entropies
from infobits._estimation.common import clusters, intervals
from infobits._estimation.common.autocorrelation import Series, estimate_autocorrelation_time
from infobits._estimation.common.columns import Column
from infobits._estimation.common.samples import build_sample
from infobits._estimation.continuous import classifier, differential, ksg

RUNS, K = 400, 4
RNG = np.random.default_rng(0)


def compute_ksg_terms(variables):
    sample = build_sample([[Column(values, "", True)] for values in variables], [])
    scaled = ksg.ScaledSample.from_sample(sample, "rank-ksg", int(RNG.integers(1000)))
    return scaled.compute_terms((K, ksg.LARGE_K_FACTOR * K))[0]


def compute_entropy_terms(method, values):
    column, ks = Column(values, "", True), (K, 3 * K)
    if method == "spacing":
        return differential.compute_spacing_terms(column, ks, RNG).values
    return differential.compute_kozachenko_leonenko_terms([column], ks, RNG).values


def measure_variances(draw_terms):
    """Return n times the variance of the mean of the terms, and their own mean variance."""
    terms = np.array([draw_terms() for _ in range(RUNS)])
    return terms.mean(1).var() * terms.shape[1], terms.var(1).mean()


def print_values(name, values):
    print(f"{name}: " + ", ".join(f"{value:.2f}" for value in values), flush=True)


def calibrate_variances():
    ratios = [
        np.divide(
            *measure_variances(lambda r=rho: compute_ksg_terms(draw_normal_pair(r, 500, RNG))[0])
        )
        for rho in (0, 0.6, 0.9)
    ]
    print_values("KSG's variance inflation, 1.5", ratios)
    for method, constant in [("spacing", "−1/3"), ("kozachenko-leonenko", "0.7")]:
        excesses = [
            K
            * np.subtract(
                *measure_variances(lambda d=draw, m=method: compute_entropy_terms(m, d(size=500)))
            )
            for draw in (RNG.uniform, RNG.normal)
        ]
        print_values(f"k times the covariance of {method} terms, {constant}", excesses)
    excesses = []
    for row_count in (8, 16, 30):
        terms = np.array(
            [compute_ksg_terms(draw_normal_pair(0.6, row_count, RNG))[0] for _ in range(RUNS)]
        )
        error = np.mean((terms.mean(1) - compute_normal_information(0.6)) ** 2)
        excess = error - ksg.VARIANCE_INFLATION * terms.var(1).mean() / row_count
        excesses.append(np.sqrt(max(excess, 0)) * row_count / K)
    print_values("The error of a small sample in units of k/n, at most 0.8", excesses)


def calibrate_biases():
    ratios = []
    for width in (0.02, 0.1, 0.4):
        errors = []
        for _ in range(RUNS // 4):
            x = RNG.random(1000)
            terms = compute_ksg_terms([x, x + RNG.uniform(-width, width, 1000)])
            errors.append(np.mean(terms, 1) - (width - np.log(2 * width)))
        small_k, large_k = np.mean(errors, 0)
        ratios.append(small_k / (large_k - small_k))
    print_values("The bias at sharp edges over its shift with 3k, at most 2", ratios)
    ratios = []
    for shift in (1, 1.5, 2):
        samples = (RNG.normal(size=(2, 1000)) + np.c_[[0, shift]] for _ in range(RUNS // 2))
        value = np.mean([est.kl_divergence(p, q, base="e").value for p, q in samples])
        ratios.append((1 - value / (shift**2 / 2)) / np.sqrt(K / 1000))
    print_values("KL's relative bias in units of √(k/m), 1 beside the shift with 3k", ratios)
    ratios, groups = [], np.arange(1000) // 10
    for correlation in (0.5, 0.95):
        samples = (draw_repeated_measures(correlation, (1000,), RNG) for _ in range(RUNS))
        value = np.mean([est.entropy(x, groups=groups, base="e").value for x in samples])
        ratios.append((stats.norm.entropy() - value) * 1000 / (9 * correlation))
    print_values("The entropy's bias in units of (design effect − 1)/n, 3", ratios)


def calibrate_margins():
    ratios = []
    for family in (stats.norm, stats.uniform, stats.expon, stats.t(3)):
        samples = family.rvs(size=(10 * RUNS, 200), random_state=RNG)
        value = np.mean([compute_entropy_terms("spacing", x)[0] for x in samples])
        ratios.append((family.entropy() - value) * 200 / np.log(200))
    print_values("A marginal spacing entropy's bias in units of log(n)/n, at most 1", ratios)
    ratios, rates, zipf = [], [], 1 / np.arange(1, 101)
    for p in (np.array([0.9, 0.1]), make_uniform(30), zipf / zipf.sum()):
        samples, expected = RNG.choice(len(p), (10 * RUNS, 500), p=p), stats.entropy(p)
        value = np.mean([est.entropy(x, base="e").value for x in samples])
        plugin = np.mean([stats.entropy(np.bincount(x)) for x in samples])
        # The samples' own mean surprisal is unbiased, and shares the estimates' sampling error.
        ratios.append(abs(-np.log(p[samples]).mean() - value) / (value - plugin))
        pairs = (build_sample([[Column(x, "", False)]] * 2, []) for x in samples)
        rates.append(
            100 * np.mean([intervals.compute_max_information(x) < expected for x in pairs])
        )
    print_values("A marginal label entropy's bias over its correction, at most 0.5", ratios)
    print_values("The percentage of label entropies above their ceiling, far below 2.5", rates)
    rates = []
    for row_count in (50, 200):
        samples = RNG.normal(size=(RUNS // 4, 2, row_count, 4))
        lows = [est.js_divergence(p, q, method="classifier").interval[0] for p, q in samples]
        rates.append(100 * np.mean(np.array(lows) > 0))
    print_values("The percentage of classifier bounds above 0 where p = q, at most 5", rates)


def make_critic_case(width, row_count, rho):
    """Return a function that estimates the information of two pairs, and its true value."""

    def estimate_information(rng):
        x, y = rng.normal(size=(2, row_count, width))
        y[:, :2] = rho * x[:, :2] + np.sqrt(1 - rho**2) * y[:, :2]
        rotation = stats.ortho_group.rvs(width, random_state=rng)
        return est.mutual_information(x @ rotation, y @ rotation, base="e")

    return estimate_information, 2 * compute_normal_information(rho)


def make_sparse_table_case(copied_fraction):
    """Return a case whose model memorizes: three pairs of columns, with 100 × 100 cells each."""
    joint = make_noisy_copy(make_uniform(100), copied_fraction)

    def estimate_correlation(rng):
        table = np.concatenate([draw_labels(joint, 2000, rng) for _ in range(3)]).T
        return est.total_correlation(table, discrete=True, base="e")

    return estimate_correlation, 3 * compute_information(joint)


def make_divergence_case(width, row_count, distance):
    def estimate_divergence(rng):
        p, q = rng.normal(size=(2, row_count, width))
        return est.kl_divergence(p, q + distance / np.sqrt(width), base="e")

    return estimate_divergence, distance**2 / 2


def make_entropy_case(row_count, rho=None):
    def estimate_entropy(rng):
        x, z = draw_normal_pair(rho or 0, row_count, rng)
        if rho is None:
            return est.entropy(x, base="e")
        return est.conditional_entropy(x, z, method="spacing", base="e")

    return estimate_entropy, stats.norm.entropy() - compute_normal_information(rho or 0)


def calibrate_sensitivity():
    fitted = [
        make_critic_case(20, 300, 0.8),
        make_sparse_table_case(0.1),
        make_sparse_table_case(0.3),
    ]
    wide = [make_divergence_case(6, 500, distance) for distance in (1, 2, 4)]
    for module, name, values, cases, runs in [
        (clusters, "MAX_FITTING_LOSS", [0, 0.2, 1e9], fitted, 40),
        (classifier, "CEILING_OFFSETS", [(-4,), (1,), (4,), (1, 2.5, 4)], wide, 40),
        (entropies, "TAIL_VARIANCE", [0, 8], [make_entropy_case(n) for n in (30, 100)], RUNS),
        (entropies, "MAX_INFORMATION_VARIANCE", [0, 1.5], [make_entropy_case(500, 0.8)], RUNS),
    ]:
        print(f"{name}, {getattr(module, name)}. Coverage, bias and lower margin of each case:")
        for value in values:
            cells = []
            for estimate_measure, expected in cases:
                with mock.patch.object(module, name, value):
                    results = [estimate_measure(np.random.default_rng(i)) for i in range(runs)]
                points, lows, highs = np.transpose([(e.value, *e.interval) for e in results])
                coverage = np.mean((lows <= expected) & (expected <= highs))
                errors = f"{points.mean() - expected:+.3f} {lows.mean() - expected:+.3f}"
                cells.append(f"{coverage:.1%} {errors}")
            print(f"  {value}: " + " | ".join(cells), flush=True)


def calibrate_detection():
    def draw_sorted(is_key_visible, row_count):
        key = np.sort(RNG.normal(size=row_count))
        x, y = key + RNG.normal(0, 0.5, (2, row_count))
        return key if is_key_visible else x, y

    for name, draw_pair in {
        "shuffled": lambda n: RNG.normal(size=(2, n)),
        "sorted by x": lambda n: draw_sorted(True, n),
        "sorted by an absent column": lambda n: draw_sorted(False, n),
        "sorted by an absent label of 3 levels": lambda n: (
            RNG.normal(0, 2, (2, 3))[:, np.sort(RNG.integers(3, size=n))] + RNG.normal(size=(2, n))
        ),
        "AR(0.5)": lambda n: draw_ar1(0.5, (2, n), RNG),
        "AR(0.9)": lambda n: draw_ar1(0.9, (2, n), RNG),
        "AR(0.95) under equal white noise": lambda n: (
            draw_ar1(0.95, (2, n), RNG) + RNG.normal(size=(2, n))
        ),
    }.items():
        rates = [
            np.mean(
                [
                    estimate_autocorrelation_time(*map(Series, draw_pair(n))) > 1
                    for _ in range(RUNS // 4)
                ]
            )
            for n in (100, 400, 2000)
        ]
        print_values(f"Detection rate at 100, 400 and 2,000 rows, {name}", rates)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["variances", "biases", "margins", "sensitivity", "detection"]:
        globals()[f"calibrate_{part}"]()
