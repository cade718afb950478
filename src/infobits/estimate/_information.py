"""Mutual information and total correlation."""

from collections.abc import Sequence
from typing import Any

from .._core.estimate import Estimate, convert_unit
from .._core.units import Base, get_nats_per_unit
from .._estimation.common.columns import ColumnKinds, read_columns
from .._estimation.common.samples import ArgumentKinds, build_sample, read_sample
from .._estimation.dispatch import estimate_total_correlation, resolve_column_kinds


def mutual_information(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ArgumentKinds = None,
    weights: Any = None,
    groups: Any = None,
    alphabet_size: int | Sequence[int] | None = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate the mutual information I(X; Y), or I(X; Y | Z) with `given`, from samples.

    Floats are continuous. Integers and dates are continuous if the data shows them to be
    measurements, and everything else is categorical. A missing label is a level of its own; a row
    that lacks a continuous value is dropped.

    Args:
        x: One sample a row, in any number of columns of mixed kinds: a list, array, tensor, pandas
            or Polars object, or dict of columns.
        y: The second variable, in the same forms. Rows pair up by position.
        given: The variable to condition on.
        method: The estimator; by default it is chosen from the data. For labels: "dirichlet", or
            any method of `entropy`. Otherwise: "rank-ksg", "residual-ksg", "screened-ksg",
            "infonce", "cca", "ksg", "ksg2" or "gaussian-copula".
        k: The number of neighbors: by default 3 for "ksg" and "ksg2", and otherwise 4.
        discrete: True for categorical or False for continuous columns. A list holds an entry for
            each argument, which may itself be a list with one for each column.
        weights: For labels, a weight for each row. Integers are frequencies; others are relative.
        groups: A label for each row, such as a subject's ID, for rows that are dependent within a
            group. By default autocorrelation is detected; False declares the rows independent.
        alphabet_size: For "shrink" and "nsb", the number of possible labels: one number, or one
            for each argument.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking, the folds and the critic's training.

    Returns:
        The estimate. With more than three continuous columns in `x` and `y`, it is a lower bound.

    Raises:
        ValueError: The lengths differ, the rows are too few, or an option does not suit the data.
        TypeError: An argument is not a table of samples, or an option has the wrong type.

    Examples:
        >>> import numpy as np
        >>> rng = np.random.default_rng(0)
        >>> x = rng.normal(size=5000)
        >>> low, high = mutual_information(x, np.exp(x + rng.normal(size=5000))).interval
        >>> low < 0.5 < high
        True
        >>> mutual_information(range(5000), x > 0).value
        0.0
    """
    unit = get_nats_per_unit(base)
    sample = read_sample({"x": x, "y": y, "given": given}, discrete, weights, groups)
    sample = resolve_column_kinds(sample, method)
    return convert_unit(estimate_total_correlation(sample, method, k, seed, alphabet_size), unit)


def total_correlation(
    x: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ColumnKinds = None,
    weights: Any = None,
    groups: Any = None,
    alphabet_size: int | Sequence[int] | None = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate Σ H(Xᵢ) − H(X₁, …, Xₘ) over the columns of `x`: all the dependence among them.

    Args:
        x: One sample a row, with a column for each variable.
        method: As for `mutual_information`, with "mixture" for continuous columns and
            "autoregressive" for labels in place of "infonce" and "cca".
        k: The number of neighbors.
        discrete: True for categorical or False for continuous columns, or a list of those.
        weights: For labels, a weight for each row. Integers are frequencies; others are relative.
        groups: A label for each row, for rows that are dependent within a group; or False.
        alphabet_size: For "shrink" and "nsb", the number of possible labels in each column.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking and the folds.

    Returns:
        The estimate. With more than three continuous columns, or many categorical ones, it is a
        lower bound.

    Raises:
        ValueError: `x` has one column or too few rows, or an option does not suit the data.
        TypeError: `x` is not a table of samples, or an option has the wrong type.

    Examples:
        >>> print(total_correlation([[0, 0, 0], [1, 1, 1]], method="plugin").value)
        2.0
    """
    unit = get_nats_per_unit(base)
    columns = read_columns(x, "x", discrete)
    if len(columns) < 2:
        raise ValueError("x must have at least 2 columns, one for each variable, but has 1")
    sample = resolve_column_kinds(build_sample([[c] for c in columns], [], weights, groups), method)
    return convert_unit(estimate_total_correlation(sample, method, k, seed, alphabet_size), unit)
