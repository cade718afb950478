"""Fit each family, score it, and rank them."""

import difflib
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from ..._core.recognition import is_distribution
from ..._core.threads import map_parallel
from ..._core.units import Base, get_nats_per_unit, get_unit_name
from ..._render.progress import show_progress
from .. import measures
from ..common.spec import DistributionSpec, get_shape_names, parse_distribution, validate_parameters
from ..integration.numerical import suppress_warnings
from .likelihood import compute_log_likelihoods
from .parameterizations import FitFailure
from .report import Fit, FitReport
from .samples import WeightedSample, make_data_sample, make_quadrature_sample
from .search import find_candidates

CONTINUOUS: tuple[str, ...] = (
    *("norm", "logistic", "laplace", "cauchy", "t", "johnsonsu", "gumbel_r", "genextreme"),
    *("expon", "gamma", "lognorm", "weibull_min", "lomax", "uniform", "beta"),
)
DISCRETE = ("poisson", "geom", "nbinom", "binom")

_BLOCK_SIZE = 1 << 15


class _ScoredFit(NamedTuple):
    """A fitted member. The measures are in nats, and `score` determines the rank."""

    parameters: np.ndarray
    parameter_count: int
    cross_entropy: float
    score: float
    losses: np.ndarray | None = None
    """The loss of each distinct value, retained only for a sample of one block."""


type _Scorer = Callable[[Any, np.ndarray, int], _ScoredFit]


def _is_family(value: Any) -> bool:
    return isinstance(value, stats.rv_continuous | stats.rv_discrete)


def _resolve_family(argument: Any) -> Any:
    family = getattr(stats, argument, None) if isinstance(argument, str) else argument
    if _is_family(family):
        return family
    if not isinstance(argument, str):
        raise TypeError(
            f"families must hold names or families, such as stats.gamma, not {argument!r:.60}"
        )
    names = [name for name, value in vars(stats).items() if _is_family(value)]
    matches = difflib.get_close_matches(argument.lower(), names, cutoff=0.5)
    advice = f"; did you mean {' or '.join(matches)}?" if matches else ""
    raise ValueError(f"scipy.stats has no one-dimensional family {argument!r}{advice}")


def _resolve_families(argument: Any) -> dict[str, Any]:
    is_single = isinstance(argument, str) or not isinstance(argument, Iterable)
    families: dict[str, Any] = {}
    for family in map(_resolve_family, [argument] if is_single else argument):
        if families.setdefault(family.name, family) is not family:
            raise ValueError(f"two families are called {family.name!r}; give each its own name=")
    if not families:
        raise ValueError("families is empty; omit it to fit the default families")
    return families


def _to_keywords(family: Any, parameters: np.ndarray) -> dict[str, float]:
    names = [*get_shape_names(family), "loc", "scale"]
    values = parameters.tolist()
    if isinstance(family, stats.rv_discrete):
        values = [int(x) if x.is_integer() and abs(x) < 2**53 else x for x in values[:-1]]
    return dict(zip(names, values, strict=False))


def _compute_losses(family: Any, parameters: np.ndarray, sample: WeightedSample) -> np.ndarray:
    """Return the negative log-likelihood of each distinct value."""

    def compute_block(block: WeightedSample) -> np.ndarray:
        with np.errstate(all="ignore"):
            return -compute_log_likelihoods(family, parameters[None], block)[0]

    if len(sample.values) <= _BLOCK_SIZE:
        return compute_block(sample)
    starts = range(0, len(sample.values), _BLOCK_SIZE)
    blocks = [sample.get_slice(start, start + _BLOCK_SIZE) for start in starts]
    return np.concatenate(map_parallel(compute_block, blocks))


def _make_data_scorer(sample: WeightedSample, n: int) -> _Scorer:
    def score_fit(family: Any, parameters: np.ndarray, count: int) -> _ScoredFit:
        if count >= n:
            raise FitFailure("it has as many parameters as there are samples")
        losses = _compute_losses(family, parameters, sample)
        nats = float((losses * sample.weights).sum())
        if not math.isfinite(nats):
            raise FitFailure("no member was found under which every value is possible")
        score = nats + count * math.log(n) / (2 * n)
        retained_losses = None if losses.size > _BLOCK_SIZE else losses
        return _ScoredFit(parameters, count, nats, score, retained_losses)

    return score_fit


def _make_distribution_scorer(p: DistributionSpec, entropy: float) -> _Scorer:
    def score_fit(family: Any, parameters: np.ndarray, count: int) -> _ScoredFit:
        q = family(**_to_keywords(family, parameters))
        nats = entropy + float(measures.kl_divergence(p.source, q, 1.0))
        if math.isinf(nats):
            raise FitFailure(
                "the divergence is infinite: its tail is too light, or its support too narrow"
            )
        return _ScoredFit(parameters, count, nats, nats + count * 1e-8)  # the simpler wins a tie

    return score_fit


def _fit_family(family: Any, sample: WeightedSample, score_fit: _Scorer) -> _ScoredFit | str:
    """Return the best member of `family`, or the reason why there is none."""
    try:
        candidates = find_candidates(family, sample)
    except FitFailure as failure:
        return str(failure)
    except (ArithmeticError, ValueError, TypeError, RuntimeError) as error:
        return f"SciPy raised {type(error).__name__}: {error}"
    fits, reason = [], ""
    for parameters, count in candidates:
        try:
            fits.append(score_fit(family, parameters, count))
        except (FitFailure, ArithmeticError, ValueError, RuntimeError) as failure:
            reason = str(failure)
    return min(fits, key=lambda x: x.score) if fits else reason


def _compute_stderrs(
    ranked: list[tuple[Any, _ScoredFit]], sample: WeightedSample, n: int
) -> list[float]:
    """Return the standard error of each fit's mean loss minus that of the first."""

    def get_centered_losses(family: Any, x: _ScoredFit) -> np.ndarray:
        losses = _compute_losses(family, x.parameters, sample) if x.losses is None else x.losses
        return losses - x.cross_entropy

    if len(ranked) == 1:
        return [0.0]
    best_losses = get_centered_losses(*ranked[0])
    differences = (get_centered_losses(*item) - best_losses for item in ranked[1:])
    return [0.0, *(math.sqrt((x * x * sample.weights).sum() / (n - 1)) for x in differences)]


def _parse_source_distribution(data: Any, resolution: float | None) -> DistributionSpec:
    p = parse_distribution(data, "data")
    validate_parameters(p)
    if p.is_multivariate or p.batch_shape:
        raise ValueError("data must be one distribution in one dimension, not a batch or a vector")
    if resolution is not None:
        raise TypeError("resolution applies to data; omit it for a distribution")
    return p


def fit(
    data: Any,
    families: Any = None,
    *,
    resolution: float | None = None,
    base: Base = 2,
    progress: bool = False,
) -> FitReport:
    """Fit families of distributions by maximum likelihood, which is minimum KL, and rank them.

    The rank is by cross-entropy per sample plus the BIC penalty, log(n)/2n for each parameter
    (Schwarz, 1978). Integers and rounded values are scored by the probability of their intervals,
    so that discrete and continuous families are comparable.

    Args:
        data: One column of numbers, in which NaN and None are missing. Or a `scipy.stats`
            distribution, to find each family's member of minimum KL divergence from it.
        families: Names such as "gamma", or families such as `stats.gamma`. By default fifteen
            continuous ones and, for integers, four discrete ones.
        resolution: The step to which the data were rounded, or 0 to score densities. By default it
            is inferred from the data.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        progress: Whether to show a progress bar in a terminal.

    Returns:
        The fits, best first, and the reason for each family that could not be fitted.

    Raises:
        ValueError: `data` has fewer than two distinct values or an infinite one, a family is
            unknown, `resolution` is invalid, or no family can be fitted.
        TypeError: `data` is not numeric, or `families` holds something other than families.

    Examples:
        >>> counts = np.random.default_rng(0).poisson(4, 1000)
        >>> report = fit(counts, ["norm", "poisson", "geom"])
        >>> report.best.dist.name, round(report["norm"].lost, 1)
        ('poisson', 0.0)
    """
    unit = get_nats_per_unit(base)
    with suppress_warnings():
        if is_distribution(data):
            p = _parse_source_distribution(data, resolution)
            sample, n, missing = make_quadrature_sample(p), None, 0
            entropy = float(measures.entropy(data, 1.0))
            score_fit = _make_distribution_scorer(p, entropy)
            defaults = DISCRETE if p.is_discrete else CONTINUOUS
        else:
            sample, n, missing = make_data_sample(data, resolution)
            score_fit, defaults = _make_data_scorer(sample, n), CONTINUOUS
            if sample.is_integer:
                defaults += DISCRETE + ("bernoulli",) * (len(sample.values) == 2)
        families = _resolve_families(defaults if families is None else families)
        ranked, failed = [], {}
        with show_progress("Fitting", len(families), progress) as advance:
            for name, family in families.items():
                if isinstance(result := _fit_family(family, sample, score_fit), str):
                    failed[name] = result
                else:
                    ranked.append((family, result))
                advance(1)
        if not ranked:
            reasons = "; ".join(f"{name}: {reason}" for name, reason in failed.items())
            raise ValueError(f"no family fits ({reasons})")
        ranked.sort(key=lambda item: item[1].score)
        stderrs = _compute_stderrs(ranked, sample, n) if n else [0.0] * len(ranked)
    best = ranked[0][1]
    fits = tuple(
        Fit(
            family.name,
            _to_keywords(family, x.parameters),
            x.parameter_count,
            x.cross_entropy / unit,
            (x.score - best.score if n else max(x.cross_entropy - best.cross_entropy, 0.0)) / unit,
            stderr / unit,
            None if n else (x.cross_entropy - entropy) / unit,
            family,
        )
        for (family, x), stderr in zip(ranked, stderrs, strict=True)
    )
    return FitReport(fits, failed, n, missing, get_unit_name(base), sample, None if n else data)
