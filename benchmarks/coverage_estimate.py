"""Bias and coverage of the default estimates, by simulation from known distributions.

Usage: `python benchmarks/coverage_estimate.py [GROUP ...] [--runs N]`. All values are in nats.
"""

import argparse
from functools import partial

import numpy as np
from scipy import signal, special, stats

from infobits import estimate as est

RUNS = 400


def compute_entropy(p):
    return special.entr(p).sum()


def compute_information(joint):
    return compute_entropy(joint.sum(0)) + compute_entropy(joint.sum(1)) - compute_entropy(joint)


def make_zipf(size):
    weights = 1 / np.arange(1, size + 1)
    return weights / weights.sum()


def make_uniform(size):
    return np.full(size, 1 / size)


def make_noisy_copy(p, copied_fraction):
    return copied_fraction * np.diag(p) + (1 - copied_fraction) * np.outer(p, p)


def make_random_table(shape, concentration):
    weights = np.random.default_rng(1).gamma(concentration, size=shape)
    return weights / weights.sum()


def draw_labels(joint, n, rng):
    return np.unravel_index(rng.choice(joint.size, n, p=joint.ravel()), joint.shape)


def draw_normal_pair(rho, n, rng):
    x, noise = rng.normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def compute_normal_information(rho):
    return -np.log1p(-(rho**2)) / 2


def generate_label_information():
    for name, joint, n in [
        ("2 × 2, independent", make_noisy_copy(make_uniform(2), 0), 1000),
        ("10 × 10, independent", make_noisy_copy(make_uniform(10), 0), 1000),
        ("2 × 2, weak", make_noisy_copy(make_uniform(2), 0.1), 1000),
        ("2 × 2, strong", make_noisy_copy(make_uniform(2), 0.8), 100),
        ("2 × 2, rare label", make_noisy_copy(np.array([0.97, 0.03]), 0.5), 1000),
        ("5 × 5, random", make_random_table((5, 5), 1), 200),
        ("10 × 10, weak", make_noisy_copy(make_uniform(10), 0.1), 1000),
        ("10 × 10, half copied", make_noisy_copy(make_uniform(10), 0.5), 1000),
        ("10 × 10, 90% copied", make_noisy_copy(make_uniform(10), 0.9), 1000),
        ("30 × 30 Zipf, half copied", make_noisy_copy(make_zipf(30), 0.5), 2000),
        ("100 × 100, half copied", make_noisy_copy(make_uniform(100), 0.5), 5000),
        ("100 × 100, copied", make_noisy_copy(make_uniform(100), 1), 1000),
        ("300 × 300 Zipf, 80% copied", make_noisy_copy(make_zipf(300), 0.8), 3000),
        ("500 × 500, copied", make_noisy_copy(make_uniform(500), 1), 1000),
        ("1,000 × 1,000 Zipf, half copied", make_noisy_copy(make_zipf(1000), 0.5), 1000),
        ("100 × 100, random", make_random_table((100, 100), 0.5), 5000),
        (
            "200 × 10, half determined",
            np.tile(make_noisy_copy(make_uniform(10), 0.5), (20, 1)) / 20,
            2000,
        ),
        ("50 × 20, random", make_random_table((50, 20), 0.3), 2000),
        ("1,000 × 2, random", make_random_table((1000, 2), 1), 5000),
    ]:
        yield (
            f"I, {name}",
            est.mutual_information,
            partial(draw_labels, joint),
            n,
            compute_information(joint),
        )


def generate_label_conditions():
    for shape, n in [((2, 2, 2), 500), ((3, 4, 10), 2000)]:
        joint, name = make_random_table(shape, 1), " × ".join(map(str, shape))
        given = sum(part.sum() * compute_information(part / part.sum()) for part in joint.T)
        yield (
            f"I(X; Y given Z), {name}",
            est.mutual_information,
            partial(draw_labels, joint),
            n,
            given,
        )
        total = sum(
            compute_entropy(joint.sum(axes)) for axes in [(0, 1), (0, 2), (1, 2)]
        ) - compute_entropy(joint)
        rows = lambda n, rng, joint=joint: [np.transpose(draw_labels(joint, n, rng))]  # noqa: E731
        yield f"Total correlation, {name}", est.total_correlation, rows, n, total
    for name, joint in [
        ("Zipf, half copied", make_noisy_copy(make_zipf(10), 0.5)),
        ("Zipf, 95% copied", make_noisy_copy(make_zipf(10), 0.95)),
        ("50 × 4, random", make_random_table((50, 4), 1)),
    ]:
        remainder = compute_entropy(joint) - compute_entropy(joint.sum(0))
        yield (
            f"H(X given Z), {name}",
            est.conditional_entropy,
            partial(draw_labels, joint),
            1000,
            remainder,
        )


def generate_label_entropy():
    for name, p, n in [
        ("a fair coin", make_uniform(2), 100),
        ("a 5% coin", np.array([0.95, 0.05]), 200),
        ("10 equiprobable labels", make_uniform(10), 500),
        ("1,000 equiprobable labels", make_uniform(1000), 500),
        ("10 Zipf labels", make_zipf(10), 100),
        ("1,000 Zipf labels", make_zipf(1000), 1000),
        ("10,000 Zipf labels", make_zipf(10_000), 1000),
    ]:
        yield f"H, {name}", est.entropy, partial(draw_labels, p), n, compute_entropy(p)


def draw_two_samples(p, q, ratio, n, rng):
    return draw_labels(p, n, rng)[0], draw_labels(q, int(n * ratio), rng)[0]


def generate_label_divergences():
    for name, p, q, ratio in [
        ("10 labels, equal", make_zipf(10), make_zipf(10), 1),
        ("10 labels", make_zipf(10), make_uniform(10), 1),
        ("100 labels, 4 times the rows in q", make_zipf(100), make_uniform(100), 4),
        ("100 labels, reversed", make_zipf(100), make_zipf(100)[::-1], 4),
    ]:
        sample, kl = partial(draw_two_samples, p, q, ratio), special.rel_entr(p, q).sum()
        yield f"KL, {name}", est.kl_divergence, sample, 1000, kl
        yield (
            f"Cross-entropy, {name}",
            est.cross_entropy,
            sample,
            1000,
            kl + compute_entropy(p),
        )
        yield (
            f"JS, {name}",
            est.js_divergence,
            sample,
            1000,
            compute_information(np.array([p, q]) / 2),
        )


def make_binned_normal(shift, scale=1.0):
    return np.diff(stats.norm(shift, scale).cdf(np.linspace(-12, 12, 20_001)))


def generate_continuous_information():
    mi = est.mutual_information
    for rho, n in [(0, 1000), (0.3, 100), (0.6, 1000), (0.9, 200), (0.9, 5000), (0.99, 1000)]:
        yield (
            f"I, normal, ρ = {rho}",
            mi,
            partial(draw_normal_pair, rho),
            n,
            compute_normal_information(rho),
        )

    def draw_rounded(n, rng):
        return np.round(draw_normal_pair(0.6, n, rng), 1)

    def draw_zeros(n, rng):
        return np.array(draw_normal_pair(0.6, n, rng)) * (rng.random(n) < 0.1)

    def draw_shifted(n, rng):
        label = rng.integers(2, size=n)
        return rng.normal(size=n) + 2 * label, label

    def draw_band(n, rng):
        x = rng.random(n)
        return x, x + rng.uniform(-0.1, 0.1, n)

    def draw_chained(rho, labels, n, rng):
        z = rng.integers(5, size=n) if labels else rng.normal(size=n)
        return *(np.array(draw_normal_pair(rho, n, rng)) + z), z

    yield "I, a band with sharp edges", mi, draw_band, 2000, 0.1 - np.log(0.2)
    yield "I, normal, rounded to 0.1", mi, draw_rounded, 2000, compute_normal_information(0.6)
    yield (
        "I, 90% zeros",
        mi,
        draw_zeros,
        2000,
        compute_entropy(np.array([0.9, 0.1])) + compute_normal_information(0.6) / 10,
    )
    yield (
        "I, number and label",
        mi,
        draw_shifted,
        1000,
        compute_information(np.array([make_binned_normal(0), make_binned_normal(2)]) / 2),
    )
    for rho, labels in [(0, False), (0.6, False), (0.6, True)]:
        name = f"I given {'labels' if labels else 'a number'}, ρ = {rho}"
        yield name, mi, partial(draw_chained, rho, labels), 1000, compute_normal_information(rho)


def generate_continuous_entropy():
    normal = stats.norm.entropy()
    for name, source, n in [
        ("normal", stats.norm(), 100),
        ("normal", stats.norm(), 2000),
        ("uniform", stats.uniform(), 1000),
        ("exponential", stats.expon(), 1000),
        ("Cauchy", stats.cauchy(), 1000),
    ]:
        yield (
            f"h, {name}",
            est.entropy,
            lambda n, rng, s=source: [s.rvs(n, rng)],
            n,
            source.entropy(),
        )
    for digits in (1, 3):
        sample = lambda n, rng, digits=digits: [rng.normal(size=n).round(digits)]  # noqa: E731
        yield f"h, normal, rounded to {10.0**-digits}", est.entropy, sample, 2000, normal
    pair, information = partial(draw_normal_pair, 0.8), compute_normal_information(0.8)
    yield (
        "h, normal pair",
        est.entropy,
        lambda n, rng: [np.transpose(pair(n, rng))],
        1000,
        2 * normal - information,
    )
    yield "h, uniform cube", est.entropy, lambda n, rng: [rng.random((n, 3))], 1000, 0.0
    yield "h(X given Z), normal pair", est.conditional_entropy, pair, 1000, normal - information


def generate_continuous_divergences():
    for shift, scale, ratio in [(0, 1, 1), (0.5, 1, 1), (1, 1, 1), (1, 2, 4), (1, 2, 0.25)]:
        p, q = make_binned_normal(0), make_binned_normal(shift, scale)
        kl = np.log(scale) + (1 + shift**2) / (2 * scale**2) - 0.5
        name = f"N(0, 1) to N({shift}, {scale}²), {ratio} times the rows"

        def sample(n, rng, shift=shift, scale=scale, ratio=ratio):
            return rng.normal(size=n), rng.normal(shift, scale, int(n * ratio))

        yield f"KL, {name}", est.kl_divergence, sample, 1000, kl
        yield (
            f"Cross-entropy, {name}",
            est.cross_entropy,
            sample,
            1000,
            kl + stats.norm.entropy(),
        )
        yield (
            f"JS, {name}",
            est.js_divergence,
            sample,
            1000,
            compute_information(np.array([p, q]) / 2),
        )


def generate_few_rows():
    normal, information = stats.norm.entropy(), compute_normal_information(0.6)
    for n in (8, 30):
        yield "h, normal", est.entropy, lambda n, rng: [rng.normal(size=n)], n, normal
        yield "h, exponential", est.entropy, lambda n, rng: [rng.exponential(size=n)], n, 1.0
        pair = partial(draw_normal_pair, 0.6)
        yield "h(X given Z), normal pair", est.conditional_entropy, pair, n, normal - information
        yield "I, normal, ρ = 0.6", est.mutual_information, pair, n, information
        yield (
            "H, 10 Zipf labels",
            est.entropy,
            partial(draw_labels, make_zipf(10)),
            n,
            compute_entropy(make_zipf(10)),
        )


def draw_ar1(coefficient, shape, rng):
    """Draw stationary AR(1) series with unit variance, along the last axis."""
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 500)) * np.sqrt(1 - coefficient**2)
    return signal.lfilter([1], [1, -coefficient], noise)[..., 500:]


def draw_repeated_measures(correlation, shape, rng, size=10):
    """Draw standard normals with this correlation within each run of `size` rows."""
    effects = np.repeat(rng.normal(size=(*shape[:-1], shape[-1] // size)), size, -1)
    return np.sqrt(correlation) * effects + np.sqrt(1 - correlation) * rng.normal(size=shape)


def generate_dependent_rows():
    normal, groups = stats.norm.entropy(), np.arange(1000) // 10
    agreement = 0.5 + np.arcsin(0.6) / np.pi
    sign_information = compute_information(make_noisy_copy(make_uniform(2), 2 * agreement - 1))
    for name, draw_noise, options in [
        ("AR(0.9)", partial(draw_ar1, 0.9), {}),
        ("groups, ICC 0.5", partial(draw_repeated_measures, 0.5), {"groups": groups}),
        ("groups, ICC 0.95", partial(draw_repeated_measures, 0.95), {"groups": groups}),
    ]:

        def draw_pair(rho, n, rng, draw_noise=draw_noise):
            x, noise = draw_noise((2, n), rng)
            return x, rho * x + np.sqrt(1 - rho**2) * noise

        def draw_signs(n, rng, draw_pair=draw_pair):
            return np.array(draw_pair(0.6, n, rng)) > 0

        def draw_single(n, rng, draw_noise=draw_noise):
            return draw_noise((1, n), rng)

        def draw_shifted(n, rng, draw_noise=draw_noise):
            return draw_noise((2, n), rng) + np.array([[0], [0.7]])

        mi = partial(est.mutual_information, **options)
        for rho in (0.3, 0.8):
            yield (
                f"I, {name}, ρ = {rho}",
                mi,
                partial(draw_pair, rho),
                1000,
                compute_normal_information(rho),
            )
        yield f"I of signs, {name}", mi, draw_signs, 1000, sign_information
        yield f"h, {name}", partial(est.entropy, **options), draw_single, 1000, normal
        pair_options = {key: (value, value) for key, value in options.items()}
        yield f"KL, {name}", partial(est.kl_divergence, **pair_options), draw_shifted, 1000, 0.245
        js = compute_information(np.array([make_binned_normal(0), make_binned_normal(0.7)]) / 2)
        yield f"JS, {name}", partial(est.js_divergence, **pair_options), draw_shifted, 1000, js


def compute_curved_trend(z):
    return np.sin(2 * z[:, 0]) + z[:, 0] * z[:, -1]


def compute_linear_trend(z):
    return z.sum(1) / np.sqrt(z.shape[1])


def draw_confounded(width, noise, n, rng, trend=compute_linear_trend, rho=0.0):
    """Draw x and y as a trend in z plus noise, whose two parts have correlation `rho`."""
    z = rng.normal(size=(n, width))
    return *(trend(z) + noise * np.array(draw_normal_pair(rho, n, rng))), z


def generate_conditions():
    for name, width, trend in [
        ("sin(6z)", 1, lambda z: np.sin(6 * z[:, 0])),
        ("3 linear conditions", 3, compute_linear_trend),
        ("a curved trend in 2 of 6 conditions", 6, compute_curved_trend),
    ]:
        sample = partial(draw_confounded, width, 0.3, trend=trend, rho=0.6)
        yield (
            f"I given {name}",
            est.mutual_information,
            sample,
            1000,
            compute_normal_information(0.6),
        )


def generate_integers():
    def draw_salaries(n, rng):
        return (60_000 + 15_000 * np.array(draw_normal_pair(0.7, n, rng))).astype(int)

    def draw_ages(n, rng):
        return (45 + 12 * np.array(draw_normal_pair(0.7, n, rng))).astype(int)

    def draw_shifted(n, rng):
        return (1e4 * (rng.normal(size=(2, n)) + np.array([[0], [0.7]]))).astype(int)

    information = compute_normal_information(0.7)
    yield "I, salaries", est.mutual_information, draw_salaries, 1000, information
    yield "I, ages", est.mutual_information, draw_ages, 1000, information
    yield "KL, salaries", est.kl_divergence, draw_shifted, 1000, 0.245


def generate_bounds():
    """Cases in many dimensions, where the interval is one-sided."""

    def draw_pairs(n, rng):
        x, y = rng.normal(size=(2, n, 10))
        y[:, :2] = 0.8 * x[:, :2] + 0.6 * y[:, :2]
        return x, y

    def draw_classes(n, rng):
        labels = rng.integers(2, size=n)
        return rng.normal(size=(n, 10)) + labels[:, None] * 2 / np.sqrt(10), labels

    def draw_factor(n, rng):
        return [rng.normal(size=(n, 8)) + rng.normal(size=(n, 1))]

    def draw_shifted(n, rng):
        return rng.normal(size=(n, 6)), rng.normal(size=(n, 6)) + 2 / np.sqrt(6)

    js = compute_information(np.array([make_binned_normal(0), make_binned_normal(2)]) / 2)
    pair_information, log_determinant = compute_normal_information(0.8), np.log(9)
    yield "I, two pairs in 10 × 10", est.mutual_information, draw_pairs, 1000, 2 * pair_information
    yield "I, 10 columns and a label", est.mutual_information, draw_classes, 1000, js
    yield (
        "h, 8 columns",
        est.entropy,
        draw_factor,
        1000,
        8 * stats.norm.entropy() + log_determinant / 2,
    )
    yield (
        "Total correlation, 8 columns",
        est.total_correlation,
        draw_factor,
        1000,
        4 * np.log(2) - log_determinant / 2,
    )
    yield "KL, 6 columns", est.kl_divergence, draw_shifted, 1000, 2.0
    yield "JS, 6 columns", est.js_divergence, draw_shifted, 1000, js


def generate_wide_tables():
    """Categorical tables whose rows seldom repeat."""

    def draw_chain(n, rng):
        return [(rng.random((n, 24)) < [0.5] + [0.15] * 23).cumsum(1) % 2]

    def draw_common_cause(n, rng):
        return [rng.random((n, 30)) < rng.choice([0.25, 0.75], (n, 1))]

    def draw_sums(n, rng):
        a, b = rng.choice(3, (2, n, 6), p=[0.5, 0.3, 0.2])
        return [np.c_[a, b, a + b]]

    masses = stats.binom.pmf(np.arange(31), 30, [[0.25], [0.75]]).mean(0)
    common_cause = compute_entropy(masses) + masses @ np.log(special.comb(30, np.arange(31)))
    term = compute_entropy([0.5, 0.3, 0.2])
    sum_entropy = compute_entropy(np.convolve([0.5, 0.3, 0.2], [0.5, 0.3, 0.2]))
    for name, sample, joint, marginal in [
        (
            "a Markov chain",
            draw_chain,
            np.log(2) + 23 * compute_entropy([0.15, 0.85]),
            24 * np.log(2),
        ),
        ("a common cause", draw_common_cause, common_cause, 30 * np.log(2)),
        ("terms and their sums", draw_sums, 12 * term, 12 * term + 6 * sum_entropy),
    ]:
        yield f"H, {name}", est.entropy, sample, 1000, joint
        yield f"Total correlation, {name}", est.total_correlation, sample, 1000, marginal - joint


GROUPS = {
    function.__name__.removeprefix("generate_"): function
    for function in [
        generate_label_information,
        generate_label_conditions,
        generate_label_entropy,
        generate_label_divergences,
        generate_continuous_information,
        generate_continuous_entropy,
        generate_continuous_divergences,
        generate_few_rows,
        generate_integers,
        generate_dependent_rows,
        generate_conditions,
        generate_bounds,
        generate_wide_tables,
    ]
}


def simulate_case(measure, sample, n, expected, runs=RUNS, seed=0):
    """Return the bias, the standard deviation and the coverage."""
    rng = np.random.default_rng(seed)
    estimates = [measure(*sample(n, rng), base="e") for _ in range(runs)]
    values = np.array([estimate.value for estimate in estimates])
    intervals = (estimate.interval for estimate in estimates)
    covered = [low - 1e-12 <= expected <= high + 1e-12 for low, high in intervals]
    return values.mean() - expected, values.std(), np.mean(covered)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", choices=GROUPS)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for group in options.groups or GROUPS:
        print("| Case | Rows | True value | Bias | Deviation | Coverage |\n" + "|---" * 6 + "|")
        for name, measure, sample, n, expected in GROUPS[group]():
            bias, deviation, coverage = simulate_case(
                measure, sample, n, expected, options.runs, options.seed
            )
            numbers = f"{expected:z.3f} | {bias:+z.3f} | {deviation:.3f} | {coverage:.1%}"
            print(f"| {name} | {n:,} | {numbers} |", flush=True)
        print()
