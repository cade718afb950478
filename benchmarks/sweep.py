"""Time the public functions on many sizes and kinds of input, and list the worst ratios.

Usage: python benchmarks/sweep.py [PART OF A NAME]

Each is timed beside a peer or the obvious NumPy code, which validates nothing and often cancels.
"""

import sys
import warnings
import zlib
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import torch
import torch.nn.functional as F
from bench_drift import run_chi_squared_loop
from bench_logits import compute_entropy, compute_js, compute_kl, compute_topk_kl, make_step
from bench_measures import benchmark_corners
from bench_tables import rank_with_scikit_learn
from harness import format_duration, measure_seconds
from scipy import sparse, special, stats
from scipy.spatial import KDTree, distance
from sklearn import feature_selection, metrics

import infobits as ib

RNG = np.random.default_rng(1)


def make_probabilities(*shape):
    weights = RNG.gamma(0.5, size=shape) + 1e-12
    return weights / weights.sum(-1, keepdims=True)


def compute_aligned_kl(p, q):
    labels = p.keys() | q.keys()
    return stats.entropy([p.get(k, 0) for k in labels], [q.get(k, 0) for k in labels])


def generate_measures():
    for shape in [(7,), (4099,), (1_000_003,), (37, 13), (20_011, 97)]:
        p, q = make_probabilities(*shape), make_probabilities(*shape)
        for name, arguments, peer in [
            ("surprisal", [p], lambda p: -np.log2(p)),
            ("binary_entropy", [p], lambda p: special.entr(p) + special.entr(1 - p)),
            ("entropy", [p], partial(stats.entropy, axis=-1)),
            ("perplexity", [p], lambda p: np.exp(stats.entropy(p, axis=-1))),
            ("renyi_entropy", [p, 0.7], lambda p, a: np.log2((p**a).sum(-1)) / (1 - a)),
            ("tsallis_entropy", [p, 2], lambda p, a: (1 - (p**a).sum(-1)) / (a - 1)),
            ("cross_entropy", [p, q], lambda p, q: -special.xlogy(p, q).sum(-1)),
            ("kl_divergence", [p, q], partial(stats.entropy, axis=-1)),
            ("generalized_kl_divergence", [p, q], lambda p, q: special.kl_div(p, q).sum(-1)),
            ("js_distance", [p, q], partial(distance.jensenshannon, axis=-1)),
            ("jeffreys_divergence", [p, q], lambda p, q: ((p - q) * np.log2(p / q)).sum(-1)),
            ("hellinger_distance", [p, q], lambda p, q: np.linalg.norm(p**0.5 - q**0.5, axis=-1)),
            ("total_variation_distance", [p, q], lambda p, q: np.abs(p - q).sum(-1) / 2),
            ("renyi_divergence", [p, q, 1.7], lambda p, q, a: np.log((q * (p / q) ** a).sum(-1))),
            ("contributions", [p], special.entr),
            ("evidence", [p, q], lambda p, q: (p * q).sum(-1)),
            ("posterior", [p, q], lambda p, q: p * q / (p * q).sum(-1, keepdims=True)),
            ("information_gain", [p, q], lambda p, q: stats.entropy(p * q, p, axis=-1)),
        ]:
            yield f"{name} {shape}", getattr(ib, name), peer, arguments
    for n in (11, 5003, 300_007):
        p, q, labels = make_probabilities(n), make_probabilities(n), [f"word {k}" for k in range(n)]
        for kind in (np.ndarray.tolist, pd.Series, pl.Series, torch.from_numpy):
            pair = [kind(p), kind(q)]
            name = f"kl_divergence {n} {type(pair[0]).__module__}"
            yield name, ib.kl_divergence, lambda *x: stats.entropy(*map(np.asarray, x)), pair
        pair = [dict(zip(labels, x.tolist(), strict=True)) for x in (p, q)]
        yield f"kl_divergence {n} dicts", ib.kl_divergence, compute_aligned_kl, pair
        counts = Counter(RNG.integers(n, size=3 * n).tolist())
        yield f"entropy {n} Counter", ib.entropy, lambda x: stats.entropy([*x.values()]), [counts]
    for rows, length in [(9, 5), (211, 33), (1013, 301)]:
        peer = partial(distance.cdist, metric="jensenshannon")
        ours = partial(ib.pairwise, measure="js_distance")
        yield f"pairwise JS {rows} of {length}", ours, peer, [make_probabilities(rows, length)] * 2


def generate_joint_tables():
    for shape in [(3, 5), (61, 47), (1511, 997)]:
        joint = make_probabilities(np.prod(shape)).reshape(shape)
        for name, peer in [
            ("joint_entropy", lambda t: stats.entropy(t.ravel())),
            ("conditional_entropy", lambda t: stats.entropy(t.ravel()) - stats.entropy(t.sum(0))),
            (
                "mutual_information",
                lambda t: special.rel_entr(t, np.outer(t.sum(1), t.sum(0))).sum(),
            ),
            ("pointwise_mutual_information", lambda t: np.log2(t / np.outer(t.sum(1), t.sum(0)))),
        ]:
            yield f"{name} {shape}", getattr(ib, name), peer, [joint]
    table = sparse.random_array((7001, 9001), density=0.002, format="csr", rng=RNG)
    table.data = np.ceil(9 * table.data)
    ours = partial(ib.mutual_information, normalize=True)
    peer = lambda table: metrics.mutual_info_score(None, None, contingency=table)  # noqa: E731
    yield "mutual_information sparse", ours, peer, [table]


def generate_corners():
    for work in benchmark_corners():
        yield work.name, work.ours, work.peers["NumPy"], []


def generate_logits():
    for shape in [(33, 7), (129, 1001), (513, 3001), (67, 32_003)]:
        a, b = torch.from_numpy(RNG.normal(size=(2, *shape)).astype(np.float32))
        y = torch.from_numpy(RNG.integers(shape[1], size=shape[0]))
        for name, arguments, peer in [
            ("entropy", [a], compute_entropy),
            ("kl_divergence", [a, b], compute_kl),
            ("js_divergence", [a, b], compute_js),
            ("cross_entropy", [a, y], partial(F.cross_entropy, reduction="none")),
            ("binary_cross_entropy", [a, (b > 0).float()], F.binary_cross_entropy_with_logits),
        ]:
            yield f"logits.{name} {shape}", getattr(ib.logits, name), peer, arguments
        for name, target in [
            ("cross_entropy", y),
            ("binary_cross_entropy_with_logits", b.sigmoid()),
        ]:
            ours, peer = (make_step(getattr(module, name), a, target) for module in (ib.torch, F))
            yield f"torch.{name} step {shape}", ours, peer, []
        steps = (
            make_step(ib.torch.kl_divergence, a, b),
            make_step(lambda a, b: compute_kl(a, b).mean(), a, b),
        )
        yield f"torch.kl_divergence step {shape}", *steps, []
        for name, peer in [
            ("sampled_kl_divergence", lambda p, q: ((q - p).exp() - 1 - (q - p)).mean()),
            ("gaussian_kl_divergence", lambda m, v: (m * m + v.exp() - 1 - v).sum(-1).mean() / 2),
        ]:
            steps = (make_step(function, a, b) for function in (getattr(ib.torch, name), peer))
            yield f"torch.{name} step {shape}", *steps, []
        ours = make_step(lambda z: ib.torch.token_log_probs(z, y).mean(), a)  # noqa: B023
        peer = make_step(lambda z: z.log_softmax(-1).gather(-1, y[:, None]).mean(), a)  # noqa: B023
        yield f"torch.token_log_probs step {shape}", ours, peer, []
        log_p, indices = b.log_softmax(-1).topk(5)
        ours = make_step(lambda z, *p: ib.torch.topk_kl_divergence(*p, z), a, indices, log_p)
        peer = make_step(compute_topk_kl, a, indices, log_p)
        yield f"torch.topk_kl_divergence step {shape}", ours, peer, []


def generate_linear_losses():
    for rows, hidden_size, class_count in [(37, 19, 211), (257, 131, 5003)]:
        hidden, other = torch.randn(2, rows, hidden_size)
        weight, y = torch.randn(class_count, hidden_size) / 9, torch.arange(rows)
        for name, ours, peer, *constants in [
            (
                "cross_entropy",
                ib.torch.linear_cross_entropy,
                lambda h, w, y: F.cross_entropy(h @ w.T, y),
                y,
            ),
            (
                "kl_divergence",
                lambda h, w, g, v: ib.torch.linear_kl_divergence(g, v, h, w),
                lambda h, w, g, v: compute_kl(g @ v.T, h @ w.T).mean(),
                other,
                weight,
            ),
        ]:
            steps = (make_step(f, (hidden, weight), *constants) for f in (ours, peer))
            yield f"torch.linear_{name} step {rows, hidden_size, class_count}", *steps, []


def compute_neighbor_kl(p, q):
    near, far = (KDTree(x).query(p, [k])[0] for x, k in ((p, 5), (q, 4)))
    return p.shape[1] * np.log(far / near).mean() + np.log(len(q) / (len(p) - 1))


def generate_samples():
    est = ib.estimate
    for n in (101, 10_007, 500_009):
        x, y = RNG.standard_t(4, size=(2, n))
        for levels in (6, n // 3):
            a, b = RNG.integers(levels, size=(2, n))
            words = [np.char.add("w", v.astype(str)) for v in (a, b)]
            for kind, pair in [
                ("integers", [a, b]),
                ("lists", [v.tolist() for v in words]),
                ("strings", words),
                ("Polars", [pl.Series(v) for v in words]),
            ]:
                name = f"estimate.mutual_information {n} {kind} of {levels}"
                yield name, est.mutual_information, metrics.mutual_info_score, pair
            peer = lambda v: stats.entropy(np.unique_counts(v).counts)  # noqa: E731
            yield f"estimate.entropy {n} of {levels}", est.entropy, peer, [a]
            for name in ("mutual_info_score", "normalized_mutual_info_score"):
                both = (getattr(module, name) for module in (ib.sklearn, metrics))
                yield f"sklearn.{name} {n} of {levels}", *both, [a, b]
        yield f"estimate.entropy {n} floats", est.entropy, stats.differential_entropy, [x]
        yield (
            f"estimate.kl_divergence {n}",
            est.kl_divergence,
            compute_neighbor_kl,
            [x[:, None], y[:, None]],
        )
        peer = lambda x, y: feature_selection.mutual_info_regression(x[:, None], y)  # noqa: E731
        yield f"estimate.mutual_information {n} floats", est.mutual_information, peer, [x, x + y]
        yield (
            f"estimate.log_loss {n}",
            est.log_loss,
            metrics.log_loss,
            [np.arange(n) % 5, make_probabilities(n, 5)],
        )


def generate_distributions():
    for n in (1, 100_003):
        p = stats.gamma(RNG.uniform(1, 9, n))
        yield f"entropy of {n} gammas", ib.entropy, lambda p: p.entropy(), [p]
    p, q = stats.norm(), stats.t(4)
    peer = lambda p, q: (p.logpdf(x := p.rvs(100_000)) - q.logpdf(x)).mean()  # noqa: E731
    yield "monte_carlo_kl", ib.monte_carlo_kl, peer, [p, q]
    for n in (203, 20_011):
        for names in (["norm"], ["gamma"], ["t"], ["lognorm", "weibull_min", "johnsonsu"]):
            peer = lambda x, names: [getattr(stats, name).fit(x) for name in names]  # noqa: E731
            yield f"fit {n} {names}", ib.fit, peer, [RNG.gamma(4, size=n), names]


def generate_codes():
    for n in (1009, 100_003, 5_000_011):
        data = np.minimum(RNG.geometric(0.1, n), 255).astype(np.uint8).tobytes()

        def round_trip_zlib(data):
            coder = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
            return zlib.decompress(coder.compress(data) + coder.flush())

        for method in ("huffman", "ans"):
            ours = lambda data, m=method: ib.coding.decompress(ib.coding.compress(data, m))  # noqa: E731
            yield f"compress and decompress {n} {method}", ours, round_trip_zlib, [data]


def make_frame(rows, width):
    words = np.array([f"word {k}" for k in range(40)], object)
    makers = [
        lambda: RNG.lognormal(size=rows),
        lambda: RNG.poisson(4, rows),
        lambda: words[RNG.integers(40, size=rows)],
    ]
    columns = {f"c{k}": makers[k % 3]() for k in range(width)}
    return pd.DataFrame(columns | {"late": columns["c0"] + RNG.normal(size=rows) > 1})


def generate_tables():
    for shape in [(307, 6), (20_011, 15), (2003, 301), (400_009, 6)]:
        a, b = make_frame(*shape), make_frame(*shape)
        yield f"profile {shape}", partial(ib.profile, target="late"), rank_with_scikit_learn, [a]
        yield f"select {shape}", partial(ib.select, target="late", k=3), rank_with_scikit_learn, [a]
        yield f"drift {shape}", ib.drift, run_chi_squared_loop, [a, b]
    a, b = make_frame(20_011, 6), make_frame(20_011, 6)
    days = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(len(b)) * 17 // len(b), "D")
    ours = partial(ib.drift, a.assign(day=days - pd.Timedelta(17, "D")), b.assign(day=days))

    def run_each_day():
        return [run_chi_squared_loop(a, rows) for _, rows in b.groupby(days)]

    yield "drift in 17 windows", partial(ours, time="day", every="1d"), run_each_day, []


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers warn of many labels
    rows = []
    for group in (
        generate_measures,
        generate_joint_tables,
        generate_corners,
        generate_logits,
        generate_linear_losses,
        generate_samples,
        generate_distributions,
        generate_codes,
        generate_tables,
    ):
        for name, ours, peer, arguments in group():
            if "".join(sys.argv[1:]) in f"{group.__name__} {name}":
                own_time, peer_time = (
                    measure_seconds(partial(f, *arguments), 0.1, 0.02) for f in (ours, peer)
                )
                rows.append((peer_time / own_time, name, own_time, peer_time))
    for ratio, name, own_time, peer_time in sorted(rows):
        durations = " | ".join(map(format_duration, (own_time, peer_time)))
        print(f"| {name} | {durations} | {ratio:.2f}x |")
