"""Estimates from samples, each with its interval, and the scikit-learn scores."""

from functools import partial

import ennemi
import infomeasure
import numpy as np
import pandas as pd
import pyinform
from fast_select.mutual_information import calculate_mi_matrices
from harness import Work
from scipy import stats
from sklearn import feature_selection, metrics

import infobits as ib

RNG = np.random.default_rng(0)


def make_estimator(*variables, **options):
    return lambda: ib.estimate.mutual_information(*variables, base="e", **options).value


def generate_pairs():
    for power in (3, 4, 5, 6):
        x, y = RNG.normal(size=(2, 10**power))
        y += x
        peer = partial(feature_selection.mutual_info_regression, x[:, None], y)
        yield Work(
            f"KSG, 1e{power} rows",
            make_estimator(x, y, method="ksg"),
            {"scikit-learn": peer},
            rtol=1e-3,
        )
        if power in (3, 5):
            yield Work(
                f"Default, 1e{power} rows", make_estimator(x, y), {"scikit-learn": peer}, rtol=None
            )
    x, y = RNG.lognormal(size=(2, 54_321)).round(1)
    peer = partial(feature_selection.mutual_info_regression, x[:, None], y)
    yield Work(
        "Default, 54,321 rounded rows", make_estimator(x, y), {"scikit-learn": peer}, rtol=None
    )


def generate_dimensions():
    for n, conditions in [(1000, 1), (100_000, 1), (20_000, 3)]:
        z = RNG.normal(size=(n, conditions))
        x = RNG.normal(size=n) + z[:, 0]
        y = RNG.normal(size=n) + x
        peers = {"ennemi": lambda x=x, y=y, z=z: ennemi.estimate_mi(y, x, cond=z).item()}
        name = f"Conditional KSG, {conditions + 2} dimensions, {n:,} rows"
        yield Work(name, make_estimator(x, y, z, method="ksg"), peers, rtol=1e-3)
    for width in (2, 5):
        x = RNG.normal(size=(10_000, width))
        y = RNG.normal(size=x.shape) + x
        peers = {"infomeasure": partial(infomeasure.mutual_information, x, y, approach="ksg", k=3)}
        yield Work(
            f"KSG, {width} + {width} dimensions, 10,000 rows",
            make_estimator(x, y, method="ksg"),
            peers,
            rtol=None,
        )


def draw_noisy_labels(n, levels):
    x = RNG.integers(levels, size=n)
    return x, np.where(RNG.random(n) < 0.5, x, RNG.integers(levels, size=n))


def generate_labels():
    for n, levels in [(5 * 10**6, 10), (5 * 10**6, 300), (1000, 10)]:
        x, y = draw_noisy_labels(n, levels)
        peers = {
            "scikit-learn": partial(metrics.mutual_info_score, x, y),
            "pyinform": partial(pyinform.mutual_info, x, y),
        }
        yield Work(f"Labels, {n:,} rows of {levels}", make_estimator(x, y), peers, (x, y), None)
    x, y = (pd.Series(np.char.add("label ", v.astype(str))) for v in draw_noisy_labels(200_000, 50))
    peers = {"scikit-learn": partial(metrics.mutual_info_score, x, y)}
    yield Work("Labels, 200,000 pandas strings", make_estimator(x, y), peers, rtol=None)
    for name, copied in [("independent", 0), ("dependent", 0.3)]:
        table = RNG.integers(10, size=(10**5, 100))
        table = np.where(RNG.random(table.shape) < copied, table[:, :1], table)
        peers = {"fast-select": partial(calculate_mi_matrices, table, table[:, 0].copy())}
        ours = partial(ib.estimate.mutual_information_matrix, table)
        yield Work(f"All pairs, 1e5 × 100 {name} labels", ours, peers, (table,), None)


def generate_entropies():
    for power in (3, 6):
        x = RNG.normal(size=10**power)
        peers = {"SciPy": partial(stats.differential_entropy, x)}
        yield Work(
            f"Differential entropy, 1e{power} rows",
            partial(ib.estimate.entropy, x),
            peers,
            rtol=None,
        )
    for n, width in [(10**6, 5), (10**5, 100)]:
        model, y = RNG.dirichlet(np.ones(width), n), RNG.integers(width, size=n)
        peers = {
            "NumPy": lambda model=model, y=y: -np.log(model[np.arange(len(y)), y]).mean(),
            "scikit-learn": partial(metrics.log_loss, y, model),
        }
        ours = lambda model=model, y=y: ib.estimate.log_loss(y, model, base="e").value  # noqa: E731
        yield Work(f"Log loss, {n:,} × {width}", ours, peers, (model,))


def generate_scores():
    def make_comparison(name, module, function, *arguments, rtol=1e-9):
        ours, peer = (partial(getattr(m, function), *arguments) for m in (ib.sklearn, module))
        return Work(f"`{function}`, {name}", ours, {"scikit-learn": peer}, rtol=rtol)

    yield make_comparison(
        "5e6 rows", metrics, "mutual_info_score", *draw_noisy_labels(5 * 10**6, 10)
    )
    yield make_comparison(
        "1e5 rows of 1,000", metrics, "adjusted_mutual_info_score", *draw_noisy_labels(10**5, 1000)
    )
    table = RNG.normal(size=(10_000, 20))
    target = table[:, 0] + RNG.normal(size=len(table))
    yield make_comparison(
        "10,000 × 20", feature_selection, "mutual_info_regression", table, target, rtol=None
    )
    yield make_comparison(
        "10,000 × 20", feature_selection, "mutual_info_classif", table, target > 0, rtol=None
    )


def generate_works():
    for group in (
        generate_pairs,
        generate_dimensions,
        generate_labels,
        generate_entropies,
        generate_scores,
    ):
        yield from group()
