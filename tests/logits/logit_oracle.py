"""Measures of logits from their definitions, in mpmath, and rows that are hard to compute."""

import functools

import mpmath
import numpy as np
from mpmath import mpf

INF = np.inf


def _scale_logits(logits, temperature, softcap):
    """Return the softmax's arguments, and the derivative of each by its logit."""
    values = [mpf(float(x)) for x in logits]
    if softcap is None:
        return [x / temperature for x in values], [1 / mpf(temperature)] * len(values)
    tanh = [mpmath.tanh(x / softcap) for x in values]
    capped = [x if x == -INF else softcap * t for x, t in zip(values, tanh, strict=True)]
    return [x / temperature for x in capped], [(1 - t * t) / temperature for t in tanh]


def _compute_softmax(scaled):
    """Return the probabilities and their logarithms."""
    row_max = max(scaled)
    log_total = mpmath.log(sum(mpmath.exp(x - row_max) for x in scaled if x - row_max > -5000))
    logs = [x - row_max - log_total for x in scaled]
    return [mpmath.exp(x) if x > -1e6 else mpf(0) for x in logs], logs


def _compute_mean(p, f):
    return sum(x * y for x, y in zip(p, f, strict=True) if x)


def _apply_jacobian(p, f):
    mean = _compute_mean(p, f)
    return [x * (y - mean) if x else 0 for x, y in zip(p, f, strict=True)]


def compute_exact(name, first, second=None, temperature=1.0, softcap=None, beta=0.5):
    """Return the value in nats, and the gradient by each set of logits."""
    with mpmath.workdps(340 if len(first) < 40 else 60):
        rows = [first, second] if name.endswith("divergence") else [first]
        scaled, derivatives = zip(
            *(_scale_logits(x, temperature, softcap) for x in rows), strict=True
        )
        p, log_p = _compute_softmax(scaled[0])
        if name == "entropy":
            surprisals = [-x for x in log_p]
            value, gradients = _compute_mean(p, surprisals), [_apply_jacobian(p, surprisals)]
        elif name == "cross_entropy":
            total = mpmath.fsum(map(float, second))
            t = [float(x) / total for x in second]
            value, gradients = -_compute_mean(t, log_p), [np.subtract(p, t)]
        elif name == "kl_divergence":
            q, log_q = _compute_softmax(scaled[1])
            f = [x - y for x, y in zip(log_p, log_q, strict=True)]
            value, gradients = _compute_mean(p, f), [_apply_jacobian(p, f), np.subtract(q, p)]
        else:
            q, beta = _compute_softmax(scaled[1])[0], mpf(beta)
            mixture = [beta * x + (1 - beta) * y for x, y in zip(p, q, strict=True)]
            f, g = (
                [weight * mpmath.log(x / m) if x else 0 for x, m in zip(side, mixture, strict=True)]
                for side, weight in ((p, beta), (q, 1 - beta))
            )
            value = _compute_mean(p, f) + _compute_mean(q, g)
            gradients = [_apply_jacobian(p, f), _apply_jacobian(q, g)]
        chained = zip(gradients, derivatives, strict=True)
        return float(value), *(np.multiply(*pair).astype(float) for pair in chained)


def compute_exact_binary(z, t):
    with mpmath.workdps(340):
        z, t = mpf(float(z)), mpf(float(t))
        terms = [(t, mpmath.log1p(mpmath.exp(-z))), (1 - t, mpmath.log1p(mpmath.exp(z)))]
        return float(sum(w * x for w, x in terms if w)), float(1 / (1 + mpmath.exp(-z)) - t)


def _make_row_pairs(dtype):
    rng = np.random.default_rng(0)
    a, noise = 3 * rng.standard_normal((2, 301))
    step = 1e-9 if dtype == np.float64 else 1e-5
    masked, lowest = rng.random(301) < 0.3, np.finfo(dtype).min
    outlier = np.r_[1.0, np.zeros(999)]
    return {
        "textbook": ([0.5, -1, 2], [1, 0, 0.25]),
        "unrelated": (a, noise),
        "alike": (a, a + 0.1 * noise),
        "close": (a, a + step * noise),
        "close, short": ([0.5, -1, 2], [0.5 + 10 * step, -1, 2]),
        "close, shifted": (a, a + step * noise + 37.3),
        "close, flat": (0.01 * a, 0.01 * a + step * noise),
        "close, masked": (np.where(masked, -INF, a), np.where(masked, -INF, a + step * noise)),
        "close, lowest": (np.where(masked, lowest, a), np.where(masked, lowest, a + step * noise)),
        "shifted, both at -1e9": ([0, 1, -1e9], [22, 20, -1e9]),
        "close but for the peak": (1e-3 * outlier, 2e-3 * outlier),
        "a few outliers": (1e-3 * noise, 1e-3 * noise + np.where(a > 5, 0.08 * a, 0)),
        "one outlier": (outlier, 2 * outlier),
        "flat against peaked": (0 * outlier, 12 * outlier),
        "peaked against flat": (12 * outlier, 0 * outlier),
        "p masked": (np.where(masked, -INF, a), a + 0.1 * noise),
        "p at the lowest float": (np.where(masked, lowest, a), a + 0.01 * noise),
        "q's peak masked in p": ([1, 2, -INF], [2, 0.5, 30]),
        "nearly certain": ([18, 0, 0], [19, 1, 0.5]),
        "nearly certain, twice": ([0, 40, 1], [0, 45, 2]),
        "certain against unsure": ([18, 0, 0], [0, 1, 2]),
        "certain of different things": ([18, 0, 1], [0, 18, 2]),
        "beyond float32": ([0, -200, -210], [0, -190, -220]),
        "p underflows": ([0, -200], [0, 5]),
        "q underflows": ([0, 0], [0, -120]),
        "underflow times the lowest": ([0, 1, -89], [0, 2, np.finfo(np.float32).min]),
        "far": ([1e4, 1e4 - 1], [1e4, -1e4]),
        "large offset": ([3e7, 3e7 + 2, 3e7 - 4], [0.1, 0.7, -1.3]),
        "tied peaks": ([2, 2, 0, 2], [1, 3, 3, 0]),
    }


CASES = list(_make_row_pairs(np.float64))


@functools.cache
def make_case(name, label, dtype, temperature, **options):
    """Return two rows (for cross-entropy, logits and targets), exact results and a tolerance."""
    a, b = (np.array(x, dtype) for x in _make_row_pairs(dtype)[label])
    if name == "cross_entropy":
        weights = np.exp(np.where(a > -1e30, b.astype(float) - b[a > -1e30].max(), -INF))
        b = (weights / weights.sum()).astype(dtype)
    close = label.startswith("close") and name.endswith("divergence")
    tolerance = {np.float64: (1e-12, 1e-8), np.float32: (1e-5, 1e-3)}[dtype][close]
    return a, b, compute_exact(name, a, b, temperature, **options), tolerance


def assert_accurate(name, label, actual, expected, tolerance, floor=0.0):
    """Check values to `tolerance`, and gradients to that fraction of their largest entry."""
    np.testing.assert_allclose(actual[0], expected[0], tolerance, floor)
    for gradient, expected_gradient in zip(actual[1:], expected[1:], strict=True):
        size = np.abs(expected_gradient).max()
        if name == "cross_entropy":  # softmax − target is as good as the softmax
            size = size if "certain" in label else 1.0
        elif name == "entropy" and ("flat" in label or "peak" in label):  # it is near its maximum
            size = max(size, 1e-3)
        tiny = np.finfo(gradient.dtype).tiny * 1e3
        np.testing.assert_allclose(gradient, expected_gradient, 0, tolerance * size + tiny + floor)
