"""Measures of probabilities and joint tables."""

import os
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from harness import Work, import_peer, make_process_task
from scipy import sparse, special, stats
from scipy.spatial import distance
from sklearn.metrics import mutual_info_score

import infobits as ib

RNG = np.random.default_rng(0)
LN2 = np.log(2)
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def make_distributions(shape, axis=-1, dtype=float, zeros=0.0):
    weights = RNG.random(shape) * (RNG.random(shape) >= zeros)
    return (weights / weights.sum(axis, keepdims=True)).astype(dtype)


def benchmark_long_rows():
    p, q = make_distributions(10**7), make_distributions(10**7)
    peers = {"SciPy": lambda: stats.entropy(p, base=2), "NumPy": lambda: -p @ np.log2(p)}
    yield Work("Entropy, 1e7", lambda: ib.entropy(p), peers, (p,))
    peers = {
        "SciPy": lambda: stats.entropy(p, q, base=2),
        "NumPy": lambda: p @ np.log2(p / q),
    }
    if simsimd := import_peer("simsimd"):
        peers["SimSIMD"] = lambda: simsimd.kullbackleibler(p, q) / LN2
    yield Work("KL, 1e7", lambda: ib.kl_divergence(p, q), peers, (p, q), {"SimSIMD": None})
    peers = {"SciPy": lambda: distance.jensenshannon(p, q, base=2)}
    yield Work("Jensen-Shannon, 1e7", lambda: ib.js_distance(p, q), peers, (p, q))
    peers = {"NumPy": lambda: np.log2((p**1.5).sum()) / -0.5}
    yield Work("Rényi entropy, 1e7", lambda: ib.renyi_entropy(p, 1.5), peers, (p,))
    peers = {"NumPy": lambda: np.sqrt(((np.sqrt(p) - np.sqrt(q)) ** 2).sum() / 2)}
    yield Work("Hellinger, 1e7", lambda: ib.hellinger_distance(p, q), peers, (p, q))
    peers = {"NumPy": lambda: -np.log2(p.max())}
    yield Work("Min-entropy, 1e7", lambda: ib.renyi_entropy(p, np.inf), peers, (p,))
    log_q = np.log(q)
    peers = {"SciPy": lambda: special.logsumexp(log_q, b=p)}
    yield Work("Log evidence, 1e7", lambda: ib.evidence(p, log_q, log=True), peers, (p, log_q))


def benchmark_against_scipy(name, p, q, axis=-1, normalize=False, rtol=1e-9):
    for label, measure, inputs in [("Entropy", ib.entropy, (p,)), ("KL", ib.kl_divergence, (p, q))]:
        ours = partial(measure, *inputs, axis=axis, normalize=normalize)
        peers = {"SciPy": partial(stats.entropy, *inputs, base=2, axis=axis)}
        yield Work(f"{label}, {name}", ours, peers, inputs, rtol)


def benchmark_shapes():
    for name, shape, axis in [
        ("10 outcomes", 10, -1),
        ("30,011 outcomes", 30_011, -1),
        ("1e6 rows of 10", (10**6, 10), -1),
        ("3e6 rows of 3", (3 * 10**6, 3), -1),
        ("200 rows of 50,257", (200, 50_257), -1),
        ("1,000 × 10,000, `axis=0`", (1000, 10_000), 0),
    ]:
        yield from benchmark_against_scipy(
            name, make_distributions(shape, axis), make_distributions(shape, axis), axis
        )
    p, q = (make_distributions(10**7, dtype=np.float32) for _ in range(2))
    yield from benchmark_against_scipy("1e7 float32", p, q, rtol=1e-4)
    yield from benchmark_against_scipy(
        "1e7 counts", *RNG.integers(1, 1000, (2, 10**7)), normalize=True
    )
    yield from benchmark_against_scipy(
        "1e7, half zeros", make_distributions(10**7, zeros=0.5), make_distributions(10**7)
    )


def multiply_kl(p, q):
    return (p * np.log2(p)).sum(axis=1)[:, None] - p @ np.log2(q).T


def multiply_hellinger(p, q):
    return np.sqrt(1 - np.sqrt(p) @ np.sqrt(q).T)


def benchmark_all_pairs():
    p, q = make_distributions((300, 500)), make_distributions((400, 500))
    peers = {"`cdist`": lambda: distance.cdist(p, q, "jensenshannon")}
    yield Work(
        "All-pairs JS, 300 × 400 of 500", lambda: ib.pairwise(p, q, "js_distance", base="e"), peers
    )
    for rows, length in [(1300, 650), (2000, 1000), (3000, 50), (200, 30_000)]:
        a, b = make_distributions((rows, length)), make_distributions((rows, length))
        for label, measure, peer in [
            ("KL", "kl_divergence", multiply_kl),
            ("Hellinger", "hellinger_distance", multiply_hellinger),
        ]:
            name = f"All-pairs {label}, {rows:,} × {rows:,} of {length:,}"
            peers = {"matrix product": partial(peer, a, b)}
            yield Work(name, partial(ib.pairwise, a, b, measure), peers)


def align_and_compare(p, q):
    labels = p.keys() | q.keys()
    return distance.jensenshannon([p[x] for x in labels], [q[x] for x in labels], base=2)


def count_and_measure(column):
    return stats.entropy(column.value_counts()["count"].to_numpy(), base=2)


def estimate_entropy(column):
    return ib.estimate.entropy(column).value


def benchmark_labeled_inputs():
    for size in (300, 5000, 100_000):
        p, q = (Counter(f"word {k}" for k in RNG.zipf(1.2, 5 * size) % (3 * size)) for _ in "pq")
        name = f"Jensen-Shannon, Counters of {5 * size:,} words"
        yield Work(name, partial(ib.js_distance, p, q), {"SciPy": partial(align_and_compare, p, q)})
    for count, prefix in [(10, "w"), (1000, "w"), (1000, "a long category name "), (300_000, "w")]:
        levels = pl.Series([f"{prefix}{k}" for k in range(count)])
        column = levels.gather(RNG.integers(count, size=10**6))
        name = f"Entropy, Polars column, 1e6 rows of {count:,} {'long ' * (prefix != 'w')}strings"
        peers = {"`value_counts`": partial(count_and_measure, column)}
        # The estimate is bias-corrected, and the peer's is not.
        yield Work(name, partial(estimate_entropy, column), peers, rtol=0.05)


def benchmark_tables():
    counts = RNG.integers(0, 50, (2000, 3000))
    sparse_counts = sparse.random_array((50_000, 20_000), density=0.003, format="csr", rng=RNG)
    sparse_counts.data = np.ceil(9 * sparse_counts.data)
    for name, table in [
        ("2,000 × 3,000", counts),
        ("3 × 4", counts[:3, :4]),
        ("sparse, 3e6 cells", sparse_counts),
    ]:
        ours = partial(ib.mutual_information, table, base="e", normalize=True)
        peers = {"scikit-learn": partial(mutual_info_score, None, None, contingency=table)}
        yield Work(f"Mutual information, {name}", ours, peers)

    def compute_with_numpy():
        totals = sparse_counts.sum(axis=1)
        terms = np.add.reduceat(
            sparse_counts.data * np.log2(sparse_counts.data), sparse_counts.indptr[:-1]
        )
        return np.log2(totals) - terms / totals

    yield Work(
        "Entropy, sparse rows, 3e6 cells",
        lambda: ib.entropy(sparse_counts, normalize=True),
        {"NumPy": compute_with_numpy},
    )


def compute_entropy(p):
    return -p.ravel() @ np.log2(p.ravel())


def compute_information(joint):
    marginal_entropy = compute_entropy(joint.sum(0)) + compute_entropy(joint.sum(1))
    return marginal_entropy - compute_entropy(joint)


def compute_sparse_pointwise(table):
    row_totals = np.repeat(table.sum(1), np.diff(table.indptr))
    return np.log2(table.data * table.sum() / (row_totals * table.sum(0)[table.indices]))


def compute_sparse_kl(table, q):
    terms = table.data * np.log2(table.data / q[table.indices])
    totals = table.sum(1)
    return np.add.reduceat(terms, table.indptr[:-1]) / totals - np.log2(totals)


def benchmark_corners():
    """Yield the cases that are slowest beside a NumPy expression that validates nothing."""
    p, q = make_distributions(700_000), make_distributions(700_000)
    p32, q32 = p.astype(np.float32), q.astype(np.float32)
    joint = make_distributions(150 * 130).reshape(150, 130)
    table = sparse.random_array((5000, 6000), density=0.01, format="csr", rng=RNG)
    model = make_distributions(6000)
    few, narrow = make_distributions((60, 200)), make_distributions((800, 20))
    for name, ours, peer in [
        ("min-entropy, 7e5", lambda: ib.renyi_entropy(p, np.inf), lambda: -np.log2(p.max())),
        (
            "posterior, 7e5 float32",
            lambda: ib.posterior(p32, q32),
            lambda: np.divide(products := p32 * q32, products.sum(), out=products),
        ),
        (
            "mutual information, 150 × 130",
            lambda: ib.mutual_information(joint),
            lambda: compute_information(joint),
        ),
        (
            "pointwise information, sparse, 3e5 cells",
            lambda: ib.pointwise_mutual_information(table, normalize=True).data,
            lambda: compute_sparse_pointwise(table),
        ),
        (
            "KL, sparse rows, 3e5 cells",
            lambda: ib.kl_divergence(table, model, normalize=True),
            lambda: compute_sparse_kl(table, model),
        ),
        ("all-pairs KL, 60 × 60 of 200", lambda: ib.pairwise(few), lambda: multiply_kl(few, few)),
        (
            "all-pairs total variation, 800 × 800 of 20",
            lambda: ib.pairwise(narrow, narrow[::-1], "total_variation_distance"),
            lambda: distance.cdist(narrow, narrow[::-1], "cityblock") / 2,
        ),
    ]:
        yield Work(f"Corner: {name}", ours, {"NumPy": peer}, rtol=1e-5)


def run_with_empty_cache(code):
    with tempfile.TemporaryDirectory() as empty:
        make_process_task(code, env=os.environ | {"NUMBA_CACHE_DIR": empty})()


def benchmark_start_up():
    options = {"rtol": None, "in_process": False}
    peers = {"NumPy": make_process_task("import numpy")}
    yield Work("Start-up, import", make_process_task("import infobits"), peers, **options)
    scipy_peer = {"SciPy": make_process_task("import scipy.stats; scipy.stats.entropy([0.5, 0.5])")}
    for name, call, peers in [
        ("entropy", "entropy([0.5, 0.5])", scipy_peer),
        ("profile", f"profile({str(PENGUINS)!r}, target='species')", {}),
    ]:
        code = f"import infobits; infobits.{call}"
        yield Work(f"Start-up, first {name}", make_process_task(code), peers, **options)
        cold = partial(run_with_empty_cache, code)
        yield Work(f"Start-up, first {name}, empty kernel cache", cold, peers, **options)


def generate_works():
    for group in (
        benchmark_long_rows,
        benchmark_shapes,
        benchmark_all_pairs,
        benchmark_labeled_inputs,
        benchmark_tables,
        benchmark_corners,
        benchmark_start_up,
    ):
        yield from group()
