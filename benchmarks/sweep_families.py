"""Run every `scipy.stats` family through `entropy`, `kl_divergence` and `fit`.

    python benchmarks/sweep_families.py [KIND ...] [--slice 0/4] [--family NAME ...] [--seed 0]

Each result is compared with a reference that shares no code with infobits. A line is printed for
each case that is wrong, refused, unverified or slow. The exit status is 1 if one is wrong.
"""

import argparse
import contextlib
import math
import signal
import time
import warnings
from collections import Counter
from functools import partial

import numpy as np
from scipy import integrate, stats
from scipy.stats._distr_params import distcont, distdiscrete  # SciPy's own example shapes

import infobits as ib
from infobits._compat.scipy import get_shape_domains
from infobits._distributions.common.log_densities import SLOW_FAMILIES

EXAMPLES = [
    (name, tuple(shapes)) for name, shapes in distcont + distdiscrete if isinstance(name, str)
]
LEVELS = [1e-6, 1e-3, 0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95, 1 - 1e-3, 1 - 1e-6]
TOLERANCE = 1e-6
KINDS = ["entropy", "kl", "fit", "rounded", "projection", "extreme", "random"]


class CaseTimeout(BaseException):
    """A case exceeded its CPU time. It is no `Exception`, so that nothing under test catches it."""


def raise_timeout(*_):
    raise CaseTimeout


def is_discrete(p):
    return isinstance(p.dist, stats.rv_discrete)


def get_support(p):
    if p.dist.name != "pearson3":
        return p.support()
    bound = p.mean() - 2 * p.std() / p.args[0]  # SciPy reports the real line
    return (bound, math.inf) if p.args[0] > 0 else (-math.inf, bound)


def integrate_reference(p, q):
    """Return the entropy of p, or KL(p‖q), from SciPy's densities; NaN if it does not converge."""
    low, high = get_support(p)
    if is_discrete(p):
        if q and (q.support()[0] > low or q.support()[1] < high):
            return math.inf
        center = np.nan_to_num(p.median(), posinf=0, neginf=0)
        k = np.arange(max(low, center - 20_000), min(high, center + 20_000) + 1)
        log_p = p.logpmf(k)
        k, log_p = k[log_p > -60], log_p[log_p > -60]
        value = np.exp(log_p) @ (log_p - q.logpmf(k) if q else -log_p)
        return value if abs(np.exp(log_p).sum() - 1) < 1e-9 and value < math.inf else math.nan
    if p.dist.name == "vonmises":
        low, high = p.median() - math.pi, p.median() + math.pi
    elif q and (get_support(q)[0] > low or get_support(q)[1] < high):
        return math.inf

    def evaluate_term(x, is_mass):
        log_p = p.logpdf(x)
        factor = np.where(is_mass, 1.0, log_p - q.logpdf(x) if q else -log_p)
        return np.where(log_p > -200, np.exp(log_p) * factor, 0.0)

    quantiles, kinks = p.ppf(LEVELS), [0.0, 1.0, *p.args]
    if q:
        kinks += [q.kwds.get("loc", 0) + q.kwds.get("scale", 1) * x for x in (0, 1, *q.args)]
    kinks = [x for x in kinks if quantiles[0] < x < quantiles[-1]]
    edges = np.unique(np.clip([low, *quantiles, *kinks, high], low, high))
    is_mass, options = np.array([[False], [True]]), {"atol": 1e-10, "minlevel": 3, "maxlevel": 6}
    result = integrate.tanhsinh(evaluate_term, edges[:-1], edges[1:], args=(is_mass,), **options)
    value, mass = result.integral.sum(axis=1)
    return value if abs(mass - 1) + result.error.sum() < TOLERANCE / 10 else math.nan


def compute_reference(p, q=None):
    try:
        return integrate_reference(p, q)
    except ArithmeticError, ValueError:  # SciPy fails at some extreme shapes
        return math.nan


def compare_values(actual, expected):
    if math.isnan(expected):
        return "wrong" if math.isnan(actual) else "unverified", f"{actual:.10g}"
    is_close = math.isclose(actual, expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)
    return "correct" if is_close else "wrong", f"{actual:.10g}, expected {expected:.10g}"


def apply_loc_scale(p, options):
    return p.dist(*p.args, **options) if options else p


def check_entropy(p, options=None):
    log_scale = math.log((options or {}).get("scale", 1))
    actual = float(ib.entropy(apply_loc_scale(p, options), base="e")) - log_scale
    expected = compute_reference(p)
    # SciPy's own formulas cancel at large shapes, so they can confirm a value but not refute it.
    if math.isnan(expected) and "_entropy" in vars(type(p.dist)):
        with contextlib.suppress(ArithmeticError):
            if compare_values(actual, float(p.entropy()))[0] == "correct":
                return "correct", ""
    return compare_values(actual, expected)


def check_kl(p, q, options=None):
    actual = ib.kl_divergence(apply_loc_scale(p, options), apply_loc_scale(q, options), base="e")
    return compare_values(float(actual), compute_reference(p, q))


def compute_log_likelihoods(p, x, step):
    if is_discrete(p):
        return p.logpmf(x)
    if not step:
        return p.logpdf(x)
    values, indices = np.unique(x, return_inverse=True)
    low, high = values - step / 2, values + step / 2
    masses = np.where(p.cdf(low) < 0.5, p.cdf(high) - p.cdf(low), p.sf(low) - p.sf(high))
    return np.log(masses)[indices]


def check_fit(p, is_rounded=False):
    """The fit must report its own likelihood, and be about as likely as the true distribution."""
    x, step = p.rvs(300, random_state=1), 0
    if is_rounded:
        step = stats.iqr(x) / 8
        x = step * np.rint(x / step)
    (result,) = ib.fit(x, [p.dist], base="e", resolution=None if is_discrete(p) else step)
    fitted, true = (-compute_log_likelihoods(y, x, step).mean() for y in (result.distribution, p))
    detail = f"{result.cross_entropy:.6g}, SciPy's density {fitted:.6g}, true parameters {true:.6g}"
    if not math.isfinite(fitted + true):
        return "unverified", detail
    is_correct = abs(result.cross_entropy - fitted) < TOLERANCE and -0.1 < fitted - true < 0.02
    return "correct" if is_correct else "wrong", f"{detail}; {result.parameters}"


def check_projection(p):
    """The member of its own family that is closest to a distribution is that distribution."""
    (result,) = ib.fit(p, [p.dist], base="e")
    status = "correct" if result.kl_divergence < 1e-4 else "wrong"
    return status, f"{result.kl_divergence:.3g}; {result.parameters}"


def iter_scaled_shapes(family, shapes, factors):
    """Yield the valid shapes with one of them, or all of them, multiplied by each factor."""
    masks = dict.fromkeys(map(tuple, [*np.eye(len(shapes), dtype=bool), [True] * len(shapes)]))
    for factor in factors if shapes and not np.ndim(shapes[0]) else ():
        for mask in masks:
            scaled = [
                x * factor if selected else x for x, selected in zip(shapes, mask, strict=True)
            ]
            if not np.isnan(family.support(*scaled)[0]):
                yield scaled


def draw_shapes(family, shapes, rng):
    """Multiply each shape by a factor from 1/30 to 30, of either sign, until they are valid."""
    for _ in range(200 if shapes and not np.ndim(shapes[0]) else 0):
        factors = 30 ** rng.uniform(-1, 1, len(shapes)) * rng.choice([1, 1, -1], len(shapes))
        drawn = [
            round(x * factor) if is_integer else float(f"{x * factor:.3g}")
            for x, factor, (*_, is_integer) in zip(
                shapes, factors, get_shape_domains(family), strict=True
            )
        ]
        if not np.isnan(family.support(*drawn)[0]):
            return drawn
    return shapes


def iter_random_cases(family, shapes, seed):
    """Yield cases at random shapes, loc and scale. The references use the standard members."""
    rng = np.random.default_rng([seed, *family.name.encode()])
    first, second = (draw_shapes(family, shapes, rng) for _ in range(2))
    scale = 10.0 ** int(rng.integers(-9, 10))
    options = {"loc": scale * int(rng.choice([0, -3, 1000])), "scale": scale}
    if is_discrete(family(*shapes)):
        options = {"loc": int(rng.choice([0, -3, 10**9]))}
    elif family.name == "vonmises":
        options = {}
    p, q = family(*first), family(*second)
    yield f"entropy {first} {options}", partial(check_entropy, p, options)
    yield f"kl {first} {second} {options}", partial(check_kl, p, q, options)
    other = stats.dlaplace(0.1) if is_discrete(p) else stats.t(2.5)
    yield f"kl {first} {other.dist.name} {options}", partial(check_kl, p, other, options)
    yield f"fit {first} {options}", partial(check_fit, family(*first, **options))


def iter_cases(kind, family, shapes, seed):
    p = family(*shapes)
    if kind == "random":
        yield from iter_random_cases(family, shapes, seed)
    elif kind == "entropy":
        yield shapes, partial(check_entropy, p)
    elif kind == "fit":
        yield shapes, partial(check_fit, p)
    elif kind == "rounded":
        yield from [] if is_discrete(p) else [(shapes, partial(check_fit, p, is_rounded=True))]
    elif kind == "projection":
        yield shapes, partial(check_projection, p)
    elif kind == "extreme":
        for scaled in iter_scaled_shapes(family, shapes, [1e-2, 1e3, 1e8]):
            yield scaled, partial(check_entropy, family(*scaled))
    else:
        options = {"loc": -1} if is_discrete(p) else {"loc": -0.25, "scale": 1.5}
        if family.name == "vonmises":
            del options["scale"]
        yield options, partial(check_kl, p, family(*shapes, **options))
        for scaled in list(iter_scaled_shapes(family, shapes, [1.25]))[-1:]:
            yield scaled, partial(check_kl, p, family(*scaled))


def run_case(check, timeout):
    signal.setitimer(signal.ITIMER_VIRTUAL, timeout)
    try:
        return check()
    except CaseTimeout:
        return "timeout", ""
    except ValueError as error:
        return "refused", str(error).removeprefix("an accuracy of 1e-08 cannot be reached: ")[:60]
    except Exception as error:
        return "wrong", repr(error)[:130]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", choices=KINDS)
    parser.add_argument("--seed", type=int, default=0, help="of the random cases")
    parser.add_argument("--slice", default="0/1", help="INDEX/COUNT: every COUNT-th family")
    parser.add_argument("--family", nargs="+", help="only these families")
    parser.add_argument(
        "--skip", nargs="*", default=[*SLOW_FAMILIES, "ksone"], help="not these families"
    )
    parser.add_argument("--timeout", type=float, default=60, help="CPU seconds for one case")
    options = parser.parse_args()
    index, count = map(int, options.slice.split("/"))
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGVTALRM, raise_timeout)
    ib.kl_divergence(stats.poisson(1), stats.poisson(1, -1))  # compile outside the timeout
    ib.kl_divergence(stats.t(3), stats.t(3.001))
    totals = Counter()
    for name, shapes in EXAMPLES[index::count]:
        if name not in options.family if options.family else name in options.skip:
            continue
        for kind in options.kinds or KINDS:
            for label, check in iter_cases(kind, getattr(stats, name), shapes, options.seed):
                start = time.process_time()
                status, detail = run_case(check, options.timeout)
                totals[kind, status] += 1
                seconds = time.process_time() - start
                if status != "correct" or seconds > 1:
                    print(f"{status} {kind} {name} {label} ({seconds:.1f} s): {detail}", flush=True)
    print(*(f"{kind} {status}: {n}" for (kind, status), n in sorted(totals.items())), sep="\n")
    return any(status == "wrong" for _, status in totals)


if __name__ == "__main__":
    raise SystemExit(main())
