"""How often `drift` flags anything, `joint` included, between two samples of one process.

Usage: python benchmarks/drift_false_positives.py [RUNS [PART OF A NAME]]
"""

import sys
from functools import partial

import numpy as np
import polars as pl
from scipy import signal, special

import infobits as ib

WORDS = pl.Series([f"label {index}" for index in range(5000)])
START = np.datetime64("2026-01-05", "s")
DAY = 86_400
SEED = 3  # the tests were tuned on other seeds


def make_columns(latent):
    """Turn six rows of standard normal values into skewed, tied, rare and many-valued columns."""
    uniform = special.ndtr(latent)
    return {
        "normal": latent[0],
        "skewed": np.where(uniform[2] < 0.05, np.nan, np.exp(2 * latent[1] + latent[0])),
        "mostly zero": np.maximum(latent[3] - 1.3, 0),
        "count": np.floor(np.exp(1 + latent[4] / 2)),
        "rare event": uniform[5] < 0.02,
        "few labels": WORDS.gather((uniform[4] * 997 % 5 * 0.3 + uniform[1] * 3.5).astype(int)),
        "long tail": WORDS.gather((5000 ** uniform[5]).astype(int) - 1),
    }


def sample_ar1(rng, shape, coefficient):
    noise = rng.normal(size=shape) * np.sqrt(1 - coefficient**2)
    noise[..., 0] = rng.normal(size=shape[:-1])
    return signal.lfilter([1], [1, -coefficient], noise)


def sample_independent(sizes, rng):
    return [make_columns(rng.normal(size=(6, size))) for size in sizes], {}


def sample_autocorrelated(coefficient, size, rng):
    return [make_columns(sample_ar1(rng, (6, size), coefficient)) for _ in range(2)], {}


def sample_noisy_series(rng):
    """Draw a slow process under as much independent noise, which resembles a sorted table."""
    latent = (sample_ar1(rng, (2, 6, 5000), 0.99) + rng.normal(size=(2, 6, 5000))) / np.sqrt(2)
    return list(map(make_columns, latent)), {}


def sample_shuffled_reference(rng):
    (reference, current), _ = sample_autocorrelated(0.9, 3000, rng)
    return [pl.DataFrame(reference)[rng.permutation(3000)], current], {}


def sample_sorted(keys, rng, absent=()):
    tables, _ = sample_independent((3000, 3000), rng)
    return [pl.DataFrame(table).sort(keys).drop(absent) for table in tables], {}


def sample_grouped(correlation, spread, rng):
    def sample_table():
        sizes = np.ceil(8 * rng.lognormal(0, spread, 300)).astype(int)
        groups = rng.permutation(np.repeat(np.arange(300), sizes))
        latent = np.sqrt(correlation) * rng.normal(size=(6, 300))[:, groups]
        latent += np.sqrt(1 - correlation) * rng.normal(size=latent.shape)
        return make_columns(latent) | {"customer": groups + rng.integers(10**9)}

    return [sample_table(), sample_table()], {"groups": "customer"}


def sample_weighted(rng):
    """Draw the current table from a shifted distribution, with importance weights that undo it."""
    reference, current = rng.normal(size=(2, 6, 4000))
    current[0] += 0.7
    weights = np.exp(-0.7 * current[0])
    tables = (
        make_columns(reference) | {"w": rng.gamma(2, size=4000)},
        make_columns(current) | {"w": weights},
    )
    return tables, {"weights": "w"}


def sample_segmented(rng):
    def sample_table():
        segments = rng.integers(8, size=6000)
        return make_columns(rng.normal(size=(6, 6000)) + segments / 8) | {"store": segments}

    return [sample_table(), sample_table()], {"by": "store"}


def sample_windowed(make_effects, day_counts, rng, coefficient=0.0, **options):
    """Draw about 200 rows a day, with a shift by day in every column, ending partway into a day."""
    effects, tables, start = make_effects(rng, sum(day_counts)), [], 0
    for day_count in day_counts:
        days = np.sort(rng.uniform(start, start + day_count - 0.6 * bool(start), 200 * day_count))
        latent = sample_ar1(rng, (6, len(days)), coefficient) + effects[:, days.astype(int)]
        table = make_columns(latent) | {"time": START + (days * DAY).astype(int)}
        tables.append(
            table | ({"store": rng.integers(3, size=len(days))} if "by" in options else {})
        )
        start += day_count
    return tables, {"time": "time", "every": "1d"} | options


def make_no_effects(rng, day_count):
    return np.zeros((6, day_count))


def make_daily_effects(rng, day_count, coefficient=0.0):
    return 0.25 * sample_ar1(rng, (6, day_count), coefficient)


def make_weekly_effects(rng, day_count):
    return 0.6 * (np.arange(day_count) % 7 >= 5) + 0.05 * rng.normal(size=(6, day_count))


def make_seasonal_effects(rng, day_count):
    phases = 2 * np.pi * (np.arange(day_count) / 60 + rng.random((6, 1)))
    return 0.5 * np.sin(phases) + 0.05 * rng.normal(size=(6, day_count))


SCENARIOS = {
    "independent, 100 and 100 rows": partial(sample_independent, (100, 100)),
    "independent, 100 and 20,000 rows": partial(sample_independent, (100, 20_000)),
    "independent, 20,000 and 100 rows": partial(sample_independent, (20_000, 100)),
    "independent, 3,000 and 3,000 rows": partial(sample_independent, (3000, 3000)),
    "independent, 50,000 and 50,000 rows": partial(sample_independent, (50_000, 50_000)),
    "autocorrelated, AR(0.5), 3,000 rows": partial(sample_autocorrelated, 0.5, 3000),
    "autocorrelated, AR(0.9), 500 rows": partial(sample_autocorrelated, 0.9, 500),
    "autocorrelated, AR(0.9), 3,000 rows": partial(sample_autocorrelated, 0.9, 3000),
    "autocorrelated, AR(0.99), 20,000 rows": partial(sample_autocorrelated, 0.99, 20_000),
    "autocorrelated, AR(0.9), reference shuffled": sample_shuffled_reference,
    "autocorrelated, AR(0.99) under noise, 5,000 rows": sample_noisy_series,
    "sorted by a number": partial(sample_sorted, ["normal"]),
    "sorted by a label, then a number": partial(sample_sorted, ["few labels", "count"]),
    "sorted by two absent columns": partial(
        sample_sorted, ["few labels", "normal"], absent=["few labels", "normal"]
    ),
    "grouped, equal sizes, correlation 0.8": partial(sample_grouped, 0.8, 0),
    "grouped, skewed sizes, correlation 0.3": partial(sample_grouped, 0.3, 1),
    "grouped, skewed sizes, correlation 1": partial(sample_grouped, 1, 1),
    "weighted": sample_weighted,
    "segmented, 8 stores": sample_segmented,
    "windowed, 6 + 14 days, no day effect": partial(sample_windowed, make_no_effects, (6, 14)),
    "windowed, 28 + 28 days, no day effect": partial(sample_windowed, make_no_effects, (28, 28)),
    "windowed, 6 + 14 days, random days": partial(sample_windowed, make_daily_effects, (6, 14)),
    "windowed, 28 + 28 days, random days": partial(sample_windowed, make_daily_effects, (28, 28)),
    "windowed, 56 + 28 days, AR(0.7) days": partial(
        sample_windowed, partial(make_daily_effects, coefficient=0.7), (56, 28)
    ),
    "windowed, 28 + 28 days, AR(0.9) rows": partial(
        sample_windowed, make_no_effects, (28, 28), coefficient=0.9
    ),
    "windowed, 28 + 28 days, weekly": partial(sample_windowed, make_weekly_effects, (28, 28)),
    "windowed, 60 + 30 days, seasonal": partial(sample_windowed, make_seasonal_effects, (60, 30)),
    "windowed, 28 + 28 days, weekly, 3 stores": partial(
        sample_windowed, make_weekly_effects, (28, 28), by="store"
    ),
}


def iter_reports(name, run_count):
    for seed in range(run_count):
        tables, options = SCENARIOS[name](np.random.default_rng([SEED, seed]))
        yield ib.drift(*tables, **options)


if __name__ == "__main__":
    run_count, part = int("".join(sys.argv[1:2]) or 400), "".join(sys.argv[2:3])
    print("| Data | Runs with any flag |\n|---|---|")
    for name in (name for name in SCENARIOS if part in name):
        flags = [bool(x.drifted) or x.joint.drifted for x in iter_reports(name, run_count)]
        print(f"| {name} | {np.mean(flags):.1%} |", flush=True)
