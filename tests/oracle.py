"""The measures straight from their definitions, in mpmath. It shares no code with the product."""

import itertools

import mpmath
import numpy as np

mp = mpmath.mp.clone()  # so that this precision does not leak into other tests
mp.dps = 700
inf, log, mpf = mp.inf, mp.log, mp.mpf


def to_exact(weights):
    return [mpf(int(w)) if isinstance(w, int | np.integer) else mpf(float(w)) for w in weights]


def normalize_weights(weights):
    weights = to_exact(weights)
    total = sum(weights)
    return [w / total for w in weights]


def to_bits(nats):
    return nats / log(2)


def _sum_entropy_terms(p):
    return -sum(x * log(x) for x in p if x)


def _sum_kl_terms(p, q):
    return sum(x * log(x / y) if y else inf for x, y in zip(p, q, strict=True) if x)


def compute_entropy(p):
    return to_bits(_sum_entropy_terms(normalize_weights(p)))


def compute_perplexity(p):
    return 2 ** compute_entropy(p)


def compute_kl_divergence(p, q):
    return to_bits(_sum_kl_terms(normalize_weights(p), normalize_weights(q)))


def compute_cross_entropy(p, q):
    return compute_entropy(p) + compute_kl_divergence(p, q)


def compute_generalized_kl_divergence(f, g):
    f, g = to_exact(f), to_exact(g)
    return to_bits(_sum_kl_terms(f, g) - sum(f) + sum(g))


def compute_js_divergence(p, q):
    p, q = normalize_weights(p), normalize_weights(q)
    mixture = [(x + y) / 2 for x, y in zip(p, q, strict=True)]
    return to_bits(_sum_kl_terms(p, mixture) + _sum_kl_terms(q, mixture)) / 2


def compute_js_distance(p, q):
    return mp.sqrt(max(compute_js_divergence(p, q), 0))


def compute_jeffreys_divergence(p, q):
    return compute_kl_divergence(p, q) + compute_kl_divergence(q, p)


def compute_hellinger_distance(p, q):
    differences = [
        mp.sqrt(x) - mp.sqrt(y)
        for x, y in zip(normalize_weights(p), normalize_weights(q), strict=True)
    ]
    return mp.sqrt(sum(difference**2 for difference in differences) / 2)


def compute_total_variation_distance(p, q):
    return (
        sum(abs(x - y) for x, y in zip(normalize_weights(p), normalize_weights(q), strict=True)) / 2
    )


def compute_renyi_entropy(p, order):
    if order in (1, np.inf):
        return compute_entropy(p) if order == 1 else -to_bits(log(max(normalize_weights(p))))
    return to_bits(log(sum(x ** mpf(order) for x in normalize_weights(p) if x))) / (1 - mpf(order))


def compute_tsallis_entropy(p, order):
    if order in (1, np.inf):
        return _sum_entropy_terms(normalize_weights(p)) if order == 1 else 0
    return (1 - sum(x ** mpf(order) for x in normalize_weights(p) if x)) / (mpf(order) - 1)


def compute_renyi_divergence(p, q, order):
    if order == 1:
        return compute_kl_divergence(p, q)
    pairs = [(x, y) for x, y in zip(normalize_weights(p), normalize_weights(q), strict=True) if x]
    if order > 1 and not all(y for _, y in pairs):
        return inf
    if order == np.inf:
        return to_bits(log(max(x / y for x, y in pairs)))
    order = mpf(order)
    return to_bits(log(sum(x**order * y ** (1 - order) for x, y in pairs if y))) / (order - 1)


def compute_marginal(table, axes):
    """Return the distribution of the variables on `axes`, as a dict."""
    table = np.asarray(table)
    result = {}
    for index, probability in zip(
        np.ndindex(table.shape), normalize_weights(table.ravel()), strict=True
    ):
        key = tuple(index[axis] for axis in axes)
        result[key] = result.get(key, 0) + probability
    return result


def compute_marginal_entropy(table, *axes):
    return to_bits(_sum_entropy_terms(compute_marginal(table, axes).values()))


def compute_joint_entropy(table):
    return compute_marginal_entropy(table, 0, 1)


def compute_conditional_entropy(table):
    return compute_marginal_entropy(table, 0, 1) - compute_marginal_entropy(table, 1)


def compute_mutual_information(table):
    return compute_marginal_entropy(table, 0) - compute_conditional_entropy(table)


def compute_normalized_mutual_information(table):
    return (
        2
        * compute_mutual_information(table)
        / (compute_marginal_entropy(table, 0) + compute_marginal_entropy(table, 1))
    )


def compute_conditional_mutual_information(table):
    both = compute_marginal_entropy(table, 0, 2) + compute_marginal_entropy(table, 1, 2)
    return both - compute_marginal_entropy(table, 0, 1, 2) - compute_marginal_entropy(table, 2)


def compute_total_correlation(table):
    axes = range(np.ndim(table))
    return sum(compute_marginal_entropy(table, axis) for axis in axes) - compute_marginal_entropy(
        table, *axes
    )


def compute_pointwise_mutual_information(table):
    joint, x, y = (compute_marginal(table, axes) for axes in ((0, 1), (0,), (1,)))
    cells = [
        to_bits(log(joint[i + j] / x[i] / y[j])) if joint[i + j] else -inf
        for i, j in itertools.product(x, y)
    ]
    return np.array(cells, float).reshape(np.shape(table))


def assert_close(actual, expected, rtol=1e-12):
    """Assert relative agreement, down to the subnormal range."""
    np.testing.assert_allclose(
        actual, np.asarray(expected, float), rtol=rtol, atol=1e-305, equal_nan=False
    )
