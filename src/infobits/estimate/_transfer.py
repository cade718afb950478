"""Transfer entropy between time series."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from .._core.estimate import Z_95, convert_unit
from .._core.units import Base, get_nats_per_unit
from .._estimation.common import samples
from .._estimation.common.columns import Column
from .._estimation.common.samples import ArgumentKinds, Sample, Variable, validate_integer
from .._estimation.dispatch import estimate_total_correlation, resolve_column_kinds
from .._estimation.independence import compute_p_value
from ._independence import IndependenceTest

_UNIT_ROOT_THRESHOLD = 30
"""A limit on n(1 − ρ), which recognizes 95% of pairs of independent 400-step random walks."""


@dataclass(frozen=True)
class TransferEntropy(IndependenceTest):
    """An `IndependenceTest` of a target's present against a source's past.

    Attributes:
        lag: The lag of the estimate: of several, the one with the most information.
        by_lag: Each lag that was tried, with its value.

    Examples:
        >>> import numpy as np
        >>> coin = np.random.default_rng(0).integers(2, size=1000)
        >>> result = transfer_entropy(coin, np.roll(coin, 2), lag=[1, 2, 3])
        >>> result.lag, round(dict(result.by_lag)[2], 2)
        (2, 1.0)
    """

    lag: int = 1
    by_lag: tuple[tuple[int, float], ...] = ()

    def __str__(self) -> str:
        return f"lag {self.lag}; {super().__str__()}"


def _validate_lags(lag: int | Iterable[int]) -> list[int]:
    values = lag if isinstance(lag, Iterable) else [lag]
    if not (lags := sorted({validate_integer(value, "lag") for value in values})):
        raise ValueError("lag must hold at least one lag, but is empty")
    return lags


def _build_lagged_sample(
    series: dict[str, Variable], source_lags: list[int], history: int, weights: Any, groups: Any
) -> Sample:
    """Pair the source at each of `source_lags` with the target, given the past of the rest."""
    row_count = samples.get_common_length(list(itertools.chain(*series.values())))
    depth = max(*source_lags, history)
    if row_count < depth + 2:
        raise ValueError(
            f"lag={source_lags[-1]} and {history=} need at least {depth + 2} rows, not {row_count}"
        )
    order, steps = np.arange(row_count), np.arange(depth, row_count)
    if codes := samples.read_groups(groups, row_count):  # each group is a series of its own
        order = np.argsort(codes.values, kind="stable")
        steps = steps[codes.values[order[depth:]] == codes.values[order[:-depth]]]
        groups = codes.values[order[steps]]

    def take_lagged_columns(name: str, lag: int) -> list[Column]:
        rows = order[steps - lag] if codes else slice(depth - lag, row_count - lag)
        return [column.take_rows(rows) for column in series.get(name, [])]

    source = [column for lag in source_lags for column in take_lagged_columns("source", lag)]
    lags, names = range(1, history + 1), ("target", "given")
    past = [column for lag in lags for name in names for column in take_lagged_columns(name, lag)]
    weights = None if weights is None else samples.read_weights(weights, row_count)[order[steps]]
    return samples.build_sample([source, take_lagged_columns("target", 0)], past, weights, groups)


def _has_separate_unit_roots(sample: Sample) -> bool:
    """Return whether source and target both drift like random walks, and are not cointegrated."""
    source, target, past = (
        np.array([x.encode_features()[0] for x in columns if x.continuous]).T
        for columns in (*sample.variables, sample.given)
    )

    def has_unit_root(values: np.ndarray) -> bool:
        limit = min(_UNIT_ROOT_THRESHOLD, sample.n / 5)
        return bool(((np.diff(values, axis=0) ** 2).sum(0) < 2 * limit * values.var(0)).any())

    if not (source.size and target.size and has_unit_root(target)):
        return False
    design = np.column_stack([np.ones(sample.n), past])
    return has_unit_root(source - design @ np.linalg.lstsq(design, source)[0])


def transfer_entropy(
    source: Any,
    target: Any,
    given: Any = None,
    *,
    lag: int | Iterable[int] = 1,
    history: int = 1,
    source_history: int = 1,
    permutations: int = 199,
    method: str | None = None,
    k: int | None = None,
    discrete: ArgumentKinds = None,
    weights: Any = None,
    groups: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> TransferEntropy:
    """Estimate what the source's past says of the target, beyond the target's own past.

    This is I(target[t]; source[t − lag], …, source[t − lag − source_history + 1] | target[t − 1],
    …, target[t − history]), for rows that are equally spaced in time (Schreiber, 2000).

    Args:
        source: A time series, one step a row, in any form that `mutual_information` takes.
        target: The series that the source may drive.
        given: Other series. Their last `history` steps join the condition.
        lag: The delay in rows, or several to scan, such as `range(1, 11)`. The p-value and the
            lower confidence limit then allow for the scan.
        history: The number of the target's past steps in the condition.
        source_history: The number of the source's consecutive steps, going back from `lag`.
        permutations: The number of permutations for the p-value. With 0, or with `weights`, the
            test is skipped and the p-value is NaN.
        method: The estimator, as for `mutual_information`.
        k: The number of neighbors.
        discrete: True for categorical or False for continuous columns, or a list by argument.
        weights: For labels, the weight of the step into each row.
        groups: A label for each row, if the rows are several trials. No step crosses two trials.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds the permutations and the estimator.

    Returns:
        The estimate at the best lag, with a p-value and the value at each lag.

    Raises:
        ValueError: The lengths differ, the rows are too few, or an option does not suit the data.
        TypeError: An argument is not a table of samples, or an option has the wrong type.

    Examples:
        >>> import numpy as np
        >>> coin = np.random.default_rng(0).integers(2, size=1000)
        >>> result = transfer_entropy(coin, np.roll(coin, 1))
        >>> round(result.value, 2), result.p_value
        (1.0, 0.005)
    """
    unit, lags = get_nats_per_unit(base), _validate_lags(lag)
    history = validate_integer(history, "history")
    depth = validate_integer(source_history, "source_history")
    permutations = validate_integer(permutations, "permutations", 0) * (weights is None)
    series = samples.read_variables({"source": source, "target": target, "given": given}, discrete)
    source_lags = sorted({lag + step for lag in lags for step in range(depth)})
    sample = _build_lagged_sample(series, source_lags, history, weights, groups)
    resolved = resolve_column_kinds(sample, method)
    if len(resolved.continuous) > len(sample.continuous):  # a series has one kind at every lag
        names = {column.name for column in resolved.continuous}
        for variable in series.values():
            variable[:] = [(c.name in names and c.measurement) or c for c in variable]
        sample = _build_lagged_sample(series, source_lags, history, weights, groups)
    (x, y), width = sample.variables, len(series["source"])
    starts = [source_lags.index(lag) * width for lag in lags]
    scanned = [slice(start, start + depth * width) for start in starts]
    parts = [sample.replace_variables(x[columns], y, given=sample.given) for columns in scanned]
    estimates = [convert_unit(estimate_total_correlation(p, method, k, seed), unit) for p in parts]
    index = int(np.argmax(values := [estimate.value for estimate in estimates]))
    best = estimates[index]
    if len(lags) > 1 and math.isfinite(best.value):  # Bonferroni's correction
        margin = (best.value - best.interval[0]) * -special.ndtri(0.025 / len(lags)) / Z_95
        best = replace(best, interval=(max(best.value - float(margin), 0.0), best.interval[1]))
    p_value = math.nan
    if permutations:
        if _has_separate_unit_roots(sample):
            # Their regression is spurious. One more lag of the source among the conditions leaves
            # only its stationary increments to test (Toda and Yamamoto, 1995).
            extended_lags = [*source_lags, source_lags[-1] + 1]
            sample = _build_lagged_sample(series, extended_lags, history, weights, groups)
            (x, y), past = sample.variables, sample.given
            sample = sample.replace_variables(x[:-width], y, given=[*past, *x[-width:]])
        p_value = compute_p_value(sample, method, k, permutations, seed, scanned)
    by_lag = tuple(zip(lags, values, strict=True))
    return TransferEntropy(
        **vars(best), p_value=p_value, permutations=permutations, lag=lags[index], by_lag=by_lag
    )
