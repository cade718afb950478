"""KL divergence as the mean log ratio over samples."""

import math
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import stats

from .._core.estimate import Z_95, Estimate, convert_unit
from .._core.moments import Moments
from .._core.units import Base, get_nats_per_unit
from .._core.validation import as_real_array
from .common.spec import (
    DistributionSpec,
    parse_distribution,
    validate_comparable,
    validate_parameters,
)
from .integration.densities import Density, Points, make_densities
from .integration.numerical import suppress_warnings
from .integration.summation import get_pmf_table
from .integration.tails import LOG_MIN_NORMAL

_DEFAULT_SAMPLE_COUNT, _MAX_SAMPLE_COUNT = 100_000, 100_000_000
_FIRST_BLOCK_SAMPLES = 256  # the first block reveals the size of a sample
_BLOCK_SIZE = 1 << 15  # numbers in each later block
_MIN_SAMPLE_COUNT = 10_000  # before the estimated standard error can stop the sampling
_SAMPLES_LAST = {"dirichlet", "wishart", "invwishart"}  # logpdf takes samples along the last axis
_METHOD = "Monte Carlo"

type LogDensity = Callable[[np.ndarray], Any]


def _parse_argument(argument: Any, name: str) -> DistributionSpec | None:
    """Parse a single distribution, or return None for a function."""
    if isinstance(argument, stats.gaussian_kde):  # callable, but its call is not a log density
        raise TypeError(f"{name} is a gaussian_kde; pass its logpdf, and its draws as samples=")
    if callable(argument) and not hasattr(argument, "rvs") and not isinstance(argument, type):
        return None
    spec = parse_distribution(argument, name)
    validate_parameters(spec)
    if spec.batch_shape:
        raise ValueError(f"{name} is a batch of distributions; pass one at a time")
    is_unsupported = spec.family == "normal_inverse_gamma"  # whose logpdf takes two arrays
    if is_unsupported or not (spec.is_discrete or hasattr(argument, "logpdf")):
        raise ValueError(
            f"{spec.family} has no log density of one array; pass {name} as a function"
        )
    return spec


def _has_density(spec: DistributionSpec) -> bool:
    """Return whether `make_densities` can represent `spec`."""
    return not (spec.is_multivariate or (spec.is_discrete and get_pmf_table(spec)))


def _make_log_density(spec: DistributionSpec, density: Density | None) -> LogDensity:
    log_density = spec.source.logpmf if spec.is_discrete else spec.source.logpdf
    if spec.family in _SAMPLES_LAST:
        return lambda samples: log_density(np.moveaxis(samples, 0, -1))
    if density is None:
        return log_density
    component = density.components[0]

    def evaluate_log(samples: np.ndarray) -> np.ndarray:
        if spec.family and not (spec.is_discrete or spec.bounds):
            z = np.subtract(samples, component.loc, dtype=np.float64) / component.scale
            logs = component.standard_log_density(z) - math.log(abs(component.scale))
        else:
            logs = np.array(log_density(samples), np.float64)
        if logs.min() < LOG_MIN_NORMAL and spec.family != "vonmises":
            low, high = density.support
            mask = (logs < LOG_MIN_NORMAL) & (samples > low) & (samples < high)
            if spec.is_discrete:
                mask &= (samples - spec.loc) % 1 == 0
            values = density.evaluate_log(Points.from_values(samples[mask].astype(np.float64)))
            is_unknown = (values.value == -np.inf) & np.isnan(values.log_magnitude)
            logs[mask] = np.where(is_unknown, np.nan, values.value)
        return logs

    return evaluate_log


def _draw_blocks(p: DistributionSpec, seed: Any, count: float) -> Iterator[np.ndarray]:
    rng, size = np.random.default_rng(seed), _FIRST_BLOCK_SAMPLES
    while count > 0:
        if p.family == "vonmises":  # SciPy wraps its samples to ±π, whatever the scale
            block = p.loc + p.scale * p.generator.rvs(*p.shapes, size=size, random_state=rng)
        elif hasattr(p.source, "rvs"):
            block = p.source.rvs(size=size, random_state=rng)
        else:
            block = p.source.sample(size, rng=rng)
        yield block
        count -= size
        size = max(int(min(_BLOCK_SIZE * size // block.size, count)), 2)


def _iter_sample_blocks(samples: Any) -> Iterator[np.ndarray]:
    for batch in samples if isinstance(samples, Iterator) else [samples]:
        array = as_real_array(batch, "samples")
        if array.ndim == 0:
            raise ValueError("samples must be an array, or an iterator of arrays, not one number")
        step = max(_BLOCK_SIZE * len(array) // max(array.size, 1), 2)
        yield from (array[start : start + step] for start in range(0, len(array), step))


def _compute_log_ratios(
    log_densities: list[LogDensity], block: np.ndarray, offset: int
) -> np.ndarray:
    columns = []
    for name, log_density in zip("pq", log_densities, strict=True):
        logs = as_real_array(log_density(block), f"the log density of {name}").squeeze()
        if logs.ndim > 1 or logs.size != len(block):
            raise ValueError(
                f"the log density of {name} has shape {logs.shape} for samples of shape "
                f"{block.shape}; it must give one number for each sample along the first axis"
            )
        logs = logs.reshape(-1).astype(np.float64, copy=False)
        is_valid = np.isfinite(logs) if name == "p" else logs < np.inf
        if not is_valid.all():
            index = is_valid.argmin()
            raise ValueError(
                f"the log density of {name} is {logs[index]} at sample {offset + index}; samples "
                "must come from p, and must not be NaN or round to an endpoint of a support"
            )
        columns.append(logs)
    return columns[0] - columns[1]


def _make_infinite_estimate(n: int, reason: str) -> Estimate:
    return Estimate(math.inf, 0.0, (math.inf, math.inf), _METHOD, n, (reason,))


def _average_log_ratios(
    log_densities: list[LogDensity],
    blocks: Iterator[np.ndarray],
    max_count: float,
    target_stderr: float,
) -> Estimate:
    moments = Moments(["ratio"])
    for block in blocks:
        block = block[: int(min(len(block), max_count - moments.count))]
        moments.add_samples(_compute_log_ratios(log_densities, block, moments.count)[None])
        if moments.maximum[0] == math.inf:
            return _make_infinite_estimate(moments.count, "q is 0 at a sample of p")
        can_stop = target_stderr and moments.count >= _MIN_SAMPLE_COUNT
        if moments.count >= max_count or (
            can_stop and moments.compute_stderr({"ratio": 1}) <= target_stderr
        ):
            break
    if (count := moments.count) < 2:
        raise ValueError(f"samples holds {count}; a mean and its error need at least 2")
    mean, stderr = moments.compute_mean("ratio"), moments.compute_stderr({"ratio": 1})
    stderr = math.inf if math.isnan(stderr) else stderr  # the squares overflowed
    max_deviation = max(moments.maximum[0] - mean, mean - moments.minimum[0])
    notes = []
    if target_stderr and stderr > target_stderr:
        notes.append("the samples ran out before the requested error was reached")
    if count < 100:
        notes.append("with so few samples the interval is too narrow")
    elif max_deviation > stderr * math.sqrt(count * (count - 1) * max(0.05, 30 / count)):
        notes.append("a few samples dominate, so the true value may be far larger, or infinite")
    if mean < -4 * stderr - 1e-12:
        raise ValueError(
            f"the mean log ratio is {mean:.3g} ± {stderr:.2g} nats, but a divergence is never "
            "negative; the samples must come from p, and both densities must be normalized"
        )
    if mean < 0:
        notes.append("the mean log ratio was below 0, within its error")
    interval = max(mean - Z_95 * stderr, 0.0), max(mean, 0.0) + Z_95 * stderr
    return Estimate(max(mean, 0.0), stderr, interval, _METHOD, count, tuple(notes))


def monte_carlo_kl(
    p: Any,
    q: Any,
    *,
    samples: Any = None,
    n: int | None = None,
    stderr: float | None = None,
    seed: Any = 0,
    base: Base = 2,
) -> Estimate:
    """Estimate KL(p‖q), in bits, as the mean of log p − log q over samples of p.

    It processes blocks, so memory does not grow with the number of samples.

    Args:
        p: A `scipy.stats` distribution of any dimension or, with `samples`, a function that gives
            the natural log density of each sample along an array's first axis.
        q: A distribution, or such a function.
        samples: Independent samples of p: an array, or an iterator of arrays. Drawn if omitted.
        n: The maximum sample count. By default all of `samples`; or else 100,000 are drawn, or up
            to 100 million to reach `stderr`.
        stderr: Stop once the standard error, in the unit of `base`, is this small.
        seed: Anything that `numpy.random.default_rng` takes.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

    Returns:
        An `Estimate` with a standard error and a 95% interval. Its value is inf if q is 0 where p
        is not.

    Raises:
        ValueError: A parameter is invalid, a log density is NaN or has the wrong shape, or the mean
            is negative beyond its error, which means that the samples or densities are wrong.
        TypeError: `p` is a function and `samples` is omitted.

    Examples:
        >>> from scipy import stats
        >>> estimate = monte_carlo_kl(stats.norm(0, 1), stats.norm(1.5, 2), stderr=0.002)
        >>> print(round(estimate.value, 1), estimate.stderr <= 0.002)
        0.9 True
    """
    unit = get_nats_per_unit(base)
    if n is not None and not (isinstance(n, numbers.Real) and float(n) >= 2 and n % 1 == 0):
        raise ValueError(f"n must be an integer of at least 2, not {n!r}")
    if not (stderr is None or (isinstance(stderr, numbers.Real) and 0 < float(stderr) < math.inf)):
        raise ValueError(f"stderr must be a number above 0, not {stderr!r}")
    p_spec, q_spec = _parse_argument(p, "p"), _parse_argument(q, "q")
    if samples is not None:
        blocks, max_count = _iter_sample_blocks(samples), n or math.inf
    elif p_spec is None or not (hasattr(p, "rvs") or hasattr(p, "sample")):
        raise TypeError("p has no method to draw samples; pass samples= as well")
    else:
        max_count = n or (_MAX_SAMPLE_COUNT if stderr else _DEFAULT_SAMPLE_COUNT)
        blocks = _draw_blocks(p_spec, seed, max_count)
    if p_spec and q_spec:
        validate_comparable(p_spec, q_spec)
    with suppress_warnings():
        specs = [spec for spec in (p_spec, q_spec) if spec and _has_density(spec)]
        densities = dict(zip([spec.name for spec in specs], make_densities(*specs), strict=True))
        if len(densities) == 2 and not densities["q"].covers_support(densities["p"]):
            return _make_infinite_estimate(0, "p extends beyond the support of q")
        if p_spec and p_spec.family == "vonmises":
            low, high = densities["p"].support
            blocks = (low + (block - low) % (high - low) for block in blocks)
        log_densities = [
            _make_log_density(spec, densities.get(spec.name)) if spec else function
            for spec, function in ((p_spec, p), (q_spec, q))
        ]
        estimate = _average_log_ratios(log_densities, blocks, max_count, (stderr or 0.0) * unit)
    return convert_unit(estimate, unit)
