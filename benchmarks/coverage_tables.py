"""Coverage of the intervals of `profile` and `select`, and the false positive rate of `profile`.

Usage: python benchmarks/coverage_tables.py [RUNS] [PART OF A SCENARIO'S NAME ...]
Each scenario draws a table with a column x whose information about y is known, in nats.
"""

import functools
import sys

import numpy as np
from scipy import signal, special, stats

import infobits as ib

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
NODE_WEIGHTS = NODE_WEIGHTS / NODE_WEIGHTS.sum()


def compute_binary_entropy(p):
    return special.entr(p) + special.entr(1 - p)


def compute_logistic_information(known, unknown, intercept=0.0, added=1.0):
    """I(x; y | z) for logit = intercept + z + x + noise, from the three normal deviations."""

    def compute_conditional_entropy(seen, unseen):
        logits = intercept + seen * NODES[:, None] + unseen * NODES
        return NODE_WEIGHTS @ compute_binary_entropy(special.expit(logits) @ NODE_WEIGHTS)

    before = compute_conditional_entropy(known, np.hypot(added, unknown))
    return before - compute_conditional_entropy(np.hypot(known, added), unknown)


def sample_bernoulli(rng, logits):
    return rng.random(len(logits)) < special.expit(logits)


def sample_ar1(rng, row_count, coefficient=0.9):
    noise = rng.normal(size=row_count + 200) * np.sqrt(1 - coefficient**2)
    return signal.lfilter([1], [1, -coefficient], noise)[200:]


def name_conditions(z):
    return {f"z{index}": column for index, column in enumerate(z)}


def sample_copied_labels(rng, n, label_count, rate):
    y = rng.integers(label_count, size=n)
    x = np.where(rng.random(n) < rate, y, rng.integers(label_count, size=n))
    row = np.r_[rate, np.zeros(label_count - 1)] + (1 - rate) / label_count
    return {"x": x.astype(str), "y": y.astype(str)}, np.log(label_count) - stats.entropy(row)


def sample_normal_pair(rng, n, correlation, sample=None):
    x, noise = (sample(rng, n) if sample else rng.normal(size=n) for _ in range(2))
    y = correlation * x + np.sqrt(1 - correlation**2) * noise
    return {"x": np.exp(x), "y": y}, -np.log(1 - correlation**2) / 2


def sample_logistic(rng, n, slope, intercept=0.0, condition_count=0):
    x, *z = rng.normal(size=(1 + condition_count, n))
    y = sample_bernoulli(rng, intercept + slope * x + sum(z))
    truth = compute_logistic_information(np.sqrt(condition_count), 0, intercept, slope)
    return {"x": x, "y": y} | name_conditions(z), truth


def sample_weighted_rows(rng, n, slope):
    x = 1.3 * rng.normal(size=n)
    table = {"x": x, "y": sample_bernoulli(rng, slope * x), "weights": stats.norm.pdf(x)}
    table["weights"] /= stats.norm.pdf(x, scale=1.3)
    return table, compute_logistic_information(0, 0, 0, slope)


def sample_regression(rng, n, slope, trend, condition_count=3):
    z, (own, noise) = rng.normal(size=(condition_count, n)), rng.normal(size=(2, n))
    table = {"x": own + trend(z), "y": slope * own + trend(z) + noise / 2}
    return table | name_conditions(z), np.log(1 + 4 * slope**2) / 2


def sample_groups(rng, group_count, slope, condition_count=0, levels=None):
    groups = rng.permutation(np.repeat(np.arange(group_count), 8))
    x, effect = rng.normal(size=(2, group_count))[:, groups]
    z = rng.normal(size=(condition_count, len(groups)))
    y = sample_bernoulli(rng, slope * x + 2 * effect + z.sum(0))
    x = rng.integers(levels, size=group_count)[groups].astype(str) if levels else x
    truth = compute_logistic_information(np.sqrt(condition_count), 2, 0, slope)
    return {"x": x, "y": y, "groups": groups} | name_conditions(z), truth


def sample_label_conditions(rng, n, slope, level_count, condition_count):
    z, x = rng.integers(level_count, size=(condition_count, n)), rng.choice([-1, 1], n)
    y = sample_bernoulli(rng, slope * x + (z % 2 - 0.5).sum(0))
    sums = np.arange(condition_count + 1)
    p = special.expit(sums - condition_count / 2 + slope * np.c_[[-1, 1]])
    gains = compute_binary_entropy(p.mean(0)) - compute_binary_entropy(p).mean(0)
    truth = gains @ stats.binom.pmf(sums, condition_count, 0.5)
    return {"x": x.astype(str), "y": y} | name_conditions(z.astype(str)), truth


def sample_five_classes(rng, n, slope):
    def compute_probabilities(z, x):
        angles = np.arange(5) * 2 * np.pi / 5
        logits = 1.5 * z[..., None] * np.cos(angles) + slope * x[..., None] * np.sin(angles)
        return special.softmax(logits, axis=-1)

    z, x = rng.normal(size=(2, n))
    y = (compute_probabilities(z, x).cumsum(1) < rng.random((n, 1))).sum(1)
    grid = compute_probabilities(*np.meshgrid(NODES, NODES))
    without_x = special.entr(np.tensordot(NODE_WEIGHTS, grid, 1)).sum(-1)
    truth = (without_x - NODE_WEIGHTS @ special.entr(grid).sum(-1)) @ NODE_WEIGHTS
    return {"x": x, "z0": z, "y": y.astype(str)}, truth


def add_linearly(z):
    return z.sum(0)


def add_curves(z):
    return np.sin(2 * z[0]) + np.abs(z[1]) + np.tanh(3 * z[2])


def add_interaction(z):
    return np.maximum(z[0], z[1]) + z[2] * (z[0] > 0)


def multiply_conditions(z):
    return z.prod(0)


def compute_radius(z):
    return 2 * np.linalg.norm(z, axis=0)


def compute_wave(z):
    return 1.5 * np.sin(6 * z[0])


SCENARIOS = {
    "100 labels, half copied, 2,000 rows": (sample_copied_labels, 2000, 100, 0.5),
    "5 labels, a fifth copied, 1,000 rows": (sample_copied_labels, 1000, 5, 0.2),
    "normal, ρ = 0.3, 500 rows": (sample_normal_pair, 500, 0.3),
    "normal, ρ = 0.6, 5,000 rows": (sample_normal_pair, 5000, 0.6),
    "normal, ρ = 0.9, 2,000 rows": (sample_normal_pair, 2000, 0.9),
    "logistic, 2,000 rows": (sample_logistic, 2000, 1.5),
    "a 5% target, 10,000 rows": (sample_logistic, 10_000, 0.35, -3),
    "a 1% target, 10,000 rows": (sample_logistic, 10_000, 1.0, -5),
    "relative weights, 3,000 rows": (sample_weighted_rows, 3000, 1.0),
    "500 groups of 8": (sample_groups, 500, 1.5),
    "60 groups of 8": (sample_groups, 60, 2.5),
    "AR(0.9) series, ρ = 0.6, 3,000 rows": (sample_normal_pair, 3000, 0.6, sample_ar1),
    "given 2 labels, 3,000 rows": (sample_label_conditions, 3000, 0.7, 4, 2),
    "given 6 labels, 3,000 rows": (sample_label_conditions, 3000, 0.7, 4, 6),
    "given 5 numbers, logistic, 3,000 rows": (sample_logistic, 3000, 1.0, 0, 5),
    "given 2 numbers, logistic, 400 rows": (sample_logistic, 400, 1.5, 0, 2),
    "given 2 numbers, a 5% target, 5,000 rows": (sample_logistic, 5000, 0.7, -4, 2),
    "given 1 number, 5 classes, 1,500 rows": (sample_five_classes, 1500, 1.0),
    "given 3 linear trends, 2,000 rows": (sample_regression, 2000, 1.0, add_linearly),
    "given 3 curved trends, 2,000 rows": (sample_regression, 2000, 0.5, add_curves),
    "given 3 interacting trends, 2,000 rows": (sample_regression, 2000, 0.5, add_interaction),
    "given 2 numbers, 300 groups of 8": (sample_groups, 300, 1.5, 2),
    "null: normal, 500 rows": (sample_normal_pair, 500, 0.0),
    "null: a 5% target, 2,000 rows": (sample_logistic, 2000, 0.0, -3),
    "null: relative weights": (sample_weighted_rows, 2000, 0.0),
    "null: a number fixed within 200 groups": (sample_groups, 200, 0.0),
    "null: 80 labels fixed within 200 groups": (sample_groups, 200, 0.0, 0, 80),
    "null: AR(0.9) series, 1,500 rows": (sample_normal_pair, 1500, 0.0, sample_ar1),
    "null: given 3 numbers, logistic": (sample_logistic, 1000, 0.0, 0, 3),
    "null: given 1 number, 5 classes": (sample_five_classes, 1000, 0.0),
    "null: given 3 linear trends": (sample_regression, 1000, 0.0, add_linearly),
    "null: given 3 curved trends": (sample_regression, 1000, 0.0, add_curves),
    "null: given 3 interacting trends": (sample_regression, 1000, 0.0, add_interaction),
    "null: given a product of 3": (sample_regression, 1000, 0.0, multiply_conditions),
    "null: given a product of 4": (sample_regression, 1000, 0.0, multiply_conditions, 4),
    "null: given a radius": (sample_regression, 1000, 0.0, compute_radius),
    "null: given a short wave": (sample_regression, 1000, 0.0, compute_wave),
    "null: given 2 numbers, 200 groups": (sample_groups, 200, 0.0, 2),
}


def run_profile(scenario, rng):
    table, truth = scenario[0](rng, *scenario[1:])
    options = {name: name for name in ("groups", "weights") if name in table}
    given = [name for name in table if name.startswith("z")]
    row = ib.profile(table, "y", given, base="e", **options)["x"]
    return [(max(truth, 0.0), row.mutual_information, row.stderr, *row.interval, row.p_value)]


def run_selection(rng):
    features = rng.normal(size=(6, 3000))
    table = name_conditions(features) | {"y": sample_bernoulli(rng, features.sum(0))}
    return [
        (
            compute_logistic_information(np.sqrt(k), np.sqrt(5 - k)),
            x.adds,
            x.stderr,
            *x.interval,
            x.p_value,
        )
        for k, x in enumerate(ib.select(table, "y", 6, base="e"))
    ]


def run_long_selection(rng):
    """Return picks 33 to 40 of 40 equal causes of a number, whose noise has the variance 10."""
    features = rng.normal(size=(40, 3000))
    table = name_conditions(features) | {"y": features.sum(0) + rng.normal(0, 10**0.5, 3000)}
    picks = ib.select(table, "y", 40, method="mrmr", base="e").columns
    return [
        (np.log((50 - k) / (49 - k)) / 2, x.adds, x.stderr, *x.interval, x.p_value)
        for k, x in enumerate(picks)
    ][32:]


def main(run_count=200, *filters):
    # Each has a function and the number of runs that one call of it counts as.
    experiments = {name: (functools.partial(run_profile, x), 1) for name, x in SCENARIOS.items()}
    experiments["`adds` of six equal logistic features, 3,000 rows"] = run_selection, 4
    experiments["`adds` of picks 33 to 40, 3,000 rows"] = run_long_selection, 16
    print("| Source | True value | Mean | `interval` covers | ±1.96 `stderr` covers | p ≤ 0.05 |")
    print("|---|---|---|---|---|---|")
    for name, (run_once, cost) in experiments.items():
        if filters and not any(part in name for part in filters):
            continue
        rng = np.random.default_rng([int(run_count), *name.encode()])
        count = int(run_count) // cost
        results = np.array([row for _ in range(count) for row in run_once(rng)])
        truth, value, stderr, low, high, p_value = results.T
        covers = (low <= truth + 1e-12) & (truth <= high)
        rates = covers, np.abs(value - truth) <= 1.96 * stderr, p_value <= 0.05
        cells = [f"{truth.mean():.4f}", f"{value.mean():.4f}", *(f"{x.mean():.1%}" for x in rates)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
