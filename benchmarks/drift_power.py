"""How often `drift` detects each injected fault, beside KS, chi-squared and PSI.

Each peer flags a column if its score passes a threshold that is calibrated, by simulation, to flag
5% of fault-free tables. KS falls back on chi-squared for labels. Faults are small enough to miss.

Usage: python benchmarks/drift_power.py [RUNS [PART OF A NAME]]
"""

import sys

import numpy as np
import polars as pl
from scipy import special

import infobits as ib

ROW_COUNT, CALIBRATION_RUNS = 2000, 2000
SEED = 3  # the tests were tuned on other seeds
PLANS = pl.Series(["free", "basic", "plus", "team", "enterprise", "trial"])


def sample_table(rng):
    height, noise = rng.normal(size=(2, ROW_COUNT))
    return {
        "height": height,
        "weight": 0.12 + 0.7 * height + 0.78 * noise,
        "amount": rng.lognormal(3, 1, ROW_COUNT),
        "return": rng.standard_t(3, ROW_COUNT),
        "plan": np.searchsorted([0.4, 0.7, 0.85, 0.95], rng.random(ROW_COUNT)),
    }


def change_rows(rng, values, fraction, replacement):
    return np.where(rng.random(ROW_COUNT) < fraction, replacement, values)


FAULTS = {
    "shift, normal": lambda t, rng: {"height": t["height"] + 0.11},
    "shift, heavy tails": lambda t, rng: {"return": t["return"] + 0.14},
    "scale, 1.12x": lambda t, rng: {"height": t["height"] * 1.12},
    "unit change, 1.609x in a quarter of rows": lambda t, rng: {
        "amount": change_rows(rng, t["amount"], 0.25, t["amount"] * 1.609)
    },
    "clipping, top 4%": lambda t, rng: {"amount": np.minimum(t["amount"], np.exp(4.75))},
    "sentinel, 2% of rows": lambda t, rng: {"amount": change_rows(rng, t["amount"], 0.02, -999)},
    "new label, 0.5% of rows": lambda t, rng: {"plan": change_rows(rng, t["plan"], 0.005, 5)},
    "label mix": lambda t, rng: {
        "plan": change_rows(rng, t["plan"], 0.1, rng.integers(5, size=ROW_COUNT))
    },
    "swapped columns": lambda t, rng: {"height": t["weight"], "weight": t["height"]},
    "broken join, 20% of rows": lambda t, rng: {
        "weight": change_rows(rng, t["weight"], 0.2, rng.permutation(t["weight"]))
    },
}


def count_bins(name, before, after, bin_count):
    edges = (
        np.arange(1, 6)
        if name == "plan"
        else np.quantile(before, np.arange(1, bin_count) / bin_count)
    )
    counts = np.array(
        [
            np.bincount(np.searchsorted(edges, x, "right"), minlength=len(edges) + 1)
            for x in (before, after)
        ]
    )
    return counts[:, counts.any(axis=0)]


def compute_peer_scores(name, before, after):
    """Return scores that grow with drift: −log p of KS and of chi-squared, and the PSI."""
    counts = count_bins(name, before, after, 20)
    statistic = (np.diff(counts, axis=0) ** 2 / counts.sum(axis=0)).sum()
    ks = chi_squared = special.chdtrc(counts.shape[1] - 1, statistic)
    if name != "plan":
        before, after = np.sort(before), np.sort(after)
        pooled = np.concatenate([before, after])
        distance = np.abs(
            before.searchsorted(pooled, "right") - after.searchsorted(pooled, "right")
        ).max()
        ks = special.kolmogorov(distance / np.sqrt(2 * ROW_COUNT))
    p, q = np.maximum(count_bins(name, before, after, 10) / ROW_COUNT, 1e-4)
    return -np.log(ks + 1e-300), -np.log(chi_squared + 1e-300), (p - q) @ np.log(p / q)


def score_columns(before, after, names):
    return np.max([compute_peer_scores(x, before[x], after[x]) for x in names], axis=0)


def is_detected(before, after, names):
    report = ib.drift(*(x | {"plan": PLANS.gather(x["plan"])} for x in (before, after)))
    paired = {name for pair in report.joint.pairs for name in (pair.first, pair.second)}
    return bool({*report.drifted, *paired} & set(names))


if __name__ == "__main__":
    run_count, part = int("".join(sys.argv[1:2]) or 400), "".join(sys.argv[2:3])
    rng = np.random.default_rng([SEED, 0])
    pairs = ((sample_table(rng), sample_table(rng)) for _ in range(CALIBRATION_RUNS))
    thresholds = np.quantile([score_columns(*pair, pair[0]) for pair in pairs], 0.95, axis=0)
    print("| Fault | infobits | KS | Chi-squared | PSI |\n|---|---|---|---|---|")
    for name in (name for name in FAULTS if part in name):
        rng, detections = np.random.default_rng([SEED, 1]), []
        for _ in range(run_count):
            before, after = sample_table(rng), sample_table(rng)
            after |= (changes := FAULTS[name](after, rng))
            detections.append(
                [
                    is_detected(before, after, changes),
                    *(score_columns(before, after, changes) > thresholds),
                ]
            )
        print(
            f"| {name} | {' | '.join(f'{x:.0%}' for x in np.mean(detections, axis=0))} |",
            flush=True,
        )
