"""Mean estimates of mutual information beside scikit-learn's and infomeasure's, in nats.

Usage: `python benchmarks/compare_estimate.py [labels|awkward|beyond_normal] [SEED]`.
"""

import logging
import sys
import warnings
from functools import partial

import infomeasure
import numpy as np
from beyond_normal import generate_tasks, make_pairs_task, map_task
from coverage_estimate import (
    compute_information,
    compute_normal_information,
    draw_labels,
    make_noisy_copy,
    make_uniform,
    make_zipf,
)
from scipy import special
from sklearn.feature_selection import mutual_info_regression
from sklearn.metrics import mutual_info_score

from infobits import estimate as est

ROW_COUNT, RUNS, PEER_RUNS = 2000, 100, 10


def generate_awkward_tasks():
    pair, independent = make_pairs_task(1, 0.75, 1), make_pairs_task(1, 0, 0)
    yield "Units of 1e-18", map_task(pair, lambda v: v * 1e-18)
    yield "Offset by 1e11", map_task(pair, lambda v: v + 1e11)
    yield "Log-normal, σ = 5", map_task(pair, lambda v: np.exp(5 * v))
    yield "One outlier of 1e6", map_task(pair, lambda v: np.vstack([v[:-1], [[1e6]]]), np.copy)
    yield "Rounded to 0.1", map_task(pair, partial(np.round, decimals=1))
    yield "Independent, 90% zeros", map_task(independent, lambda v: np.maximum(v - 1.28, 0))
    sample = make_pairs_task(1, 1 - 1e-8, 1)[0]
    yield "Nearly equal, ρ = 1 − 1e-8", (sample, compute_normal_information(1 - 1e-8))


def generate_label_tasks():
    yield "An ID against a coin", (lambda n, rng: (np.arange(n), rng.integers(2, size=n)), 0.0)
    for name, joint in [
        ("500 labels of noise against a coin", np.full((500, 2), 1e-3)),
        ("100 × 100, independent", make_noisy_copy(make_uniform(100), 0)),
        ("100 × 100, half copied", make_noisy_copy(make_uniform(100), 0.5)),
        ("100 × 100, copied", make_noisy_copy(make_uniform(100), 1)),
        ("10 × 10, half copied", make_noisy_copy(make_uniform(10), 0.5)),
    ]:
        yield name, (partial(draw_labels, joint), max(compute_information(joint), 0))
    words = make_zipf(5000)
    copied = (lambda n, rng: draw_labels(words, n, rng) * 2, special.entr(words).sum())
    yield "5,000 Zipf labels, copied", copied


def make_estimator(method):
    return lambda x, y: est.mutual_information(x, y, method=method, base="e").value


CONTINUOUS_ESTIMATORS = {
    **{f"`{method}`": make_estimator(method) for method in ("ksg", "ksg2", "gaussian-copula")},
    "scikit-learn": lambda x, y: mutual_info_regression(x, y[:, 0], random_state=0)[0],
    "infomeasure": partial(infomeasure.mutual_information, approach="ksg"),
}
LABEL_ESTIMATORS = {
    **{f"`{name}`": make_estimator(name) for name in ("miller-madow", "chao-wang-jost", "nsb")},
    "scikit-learn": mutual_info_score,
    "infomeasure": partial(infomeasure.mutual_information, approach="discrete"),
}


def print_means(tasks, estimators, seed):
    print("| Task | True value | Default | Its coverage | " + " | ".join(estimators) + " |")
    print("|---" * (4 + len(estimators)) + "|")
    for name, (sample, expected) in tasks:
        rng = np.random.default_rng(seed)
        samples = [sample(ROW_COUNT, rng) for _ in range(RUNS)]
        results = [est.mutual_information(x, y, base="e") for x, y in samples]
        intervals = (result.interval for result in results)
        coverage = np.mean([low - 1e-9 <= expected <= high + 1e-9 for low, high in intervals])
        cells = [f"{expected:.2f}", f"{np.mean([e.value for e in results]):.2f}", f"{coverage:.0%}"]
        for estimator in estimators.values():
            cells.append(f"{np.mean([estimator(x, y) for x, y in samples[:PEER_RUNS]]):z.2f}")
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)


def print_beyond_normal(seed, row_count=10_000):
    """Print one estimate for each task, then the mean absolute errors and the coverage."""
    print("| Task | True value | Default | Interval | Method | `gaussian-copula` |")
    print("|---" * 6 + "|")
    errors, covered_count = [], 0
    for index, (name, (sample, expected)) in enumerate(generate_tasks()):
        x, y = sample(row_count, np.random.default_rng([seed, index]))
        result = est.mutual_information(x, y, base="e")
        copula, (low, high) = make_estimator("gaussian-copula")(x, y), result.interval
        errors.append([result.value - expected, copula - expected])
        covered_count += low <= expected <= high
        cells = f"{result.value:.3f} | {low:.3f} to {high:.3f} | `{result.method}` | {copula:.3f}"
        print(f"| {name} | {expected:.3f} | {cells} |", flush=True)
    default_error, copula_error = np.abs(errors).mean(0)
    cells = f"{default_error:.4f} | {covered_count} cover | | {copula_error:.3f}"
    print(f"| Mean absolute error | | {cells} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers warn of ties and of many labels
    logging.disable()
    for name, print_table in {
        "labels": partial(print_means, generate_label_tasks(), LABEL_ESTIMATORS),
        "awkward": partial(print_means, generate_awkward_tasks(), CONTINUOUS_ESTIMATORS),
        "beyond_normal": print_beyond_normal,
    }.items():
        if sys.argv[1:2] in ([], [name]):
            print_table(int(sys.argv[2]) if sys.argv[2:] else 0)
            print()
