"""Entropy and conditional entropy."""

from typing import Any

from .._core.estimate import Estimate, convert_unit
from .._core.units import Base, get_nats_per_unit
from .._estimation import entropies
from .._estimation.common.columns import ColumnKinds
from .._estimation.common.samples import ArgumentKinds, read_sample, validate_unused_options
from .._estimation.dispatch import resolve_column_kinds


def entropy(
    x: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ColumnKinds = None,
    weights: Any = None,
    groups: Any = None,
    alphabet_size: int | None = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate the entropy of the distribution of `x`: joint, if it has several columns.

    For continuous columns this is differential entropy, which depends on their units and may be
    negative. Rounded values give the entropy of the unrounded distribution.

    Args:
        x: One sample a row. Floats are continuous; anything else, integers too, is categorical.
        method: For labels, "chao-wang-jost" (the default), "plugin", "miller-madow",
            "grassberger", "chao-shen", "shrink", "dirichlet" or "nsb"; and "autoregressive",
            the default for three or more columns whose rows seldom repeat. With a continuous
            column, "spacing", "mixture" or "kozachenko-leonenko", by default chosen from the data.
        k: The number of neighbors, on each side for "spacing". The default is 4.
        discrete: True for categorical or False for continuous columns, or a list of those.
        weights: For labels, a weight for each row. Integers are frequencies; others are relative.
        groups: A label for each row, for rows that are dependent within a group. By default
            autocorrelation is detected; False declares the rows independent.
        alphabet_size: For "shrink", "dirichlet" and "nsb", the number of possible labels. The
            default is the number that occur.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking and the folds.

    Returns:
        The estimate. With more than three continuous columns, or many categorical ones, it is an
        upper bound.

    Raises:
        ValueError: The rows are too few, a value is infinite, or an option does not suit the data.
        TypeError: `x` is not a table of samples, or an option has the wrong type.

    Examples:
        >>> print(entropy("abracadabra", method="plugin").value)
        2.0403733937
    """
    unit = get_nats_per_unit(base)
    sample = read_sample({"x": x}, discrete, weights, groups)
    if sample.continuous:
        estimate = entropies.estimate_differential_entropy(sample, method, k, seed)
        validate_unused_options(estimate.method, alphabet_size=alphabet_size)
    else:
        columns = sample.columns
        estimate = entropies.estimate_discrete_entropy(sample, columns, method, seed, alphabet_size)
    return convert_unit(estimate, unit)


def conditional_entropy(
    x: Any,
    given: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ArgumentKinds = None,
    weights: Any = None,
    groups: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate H(X | Z) = H(X) − I(X; Z): the uncertainty in `x` once `given` is known.

    Args:
        x: One sample a row. Its integers are categorical, as in `entropy`.
        given: The variable to condition on. Its kinds are inferred as in `mutual_information`.
        method: One of `entropy`'s if `x` has a continuous column, or else of `mutual_information`.
        k: The number of neighbors.
        discrete: True for categorical or False for continuous columns, or a list by argument.
        weights: For labels, a weight for each row. Integers are frequencies; others are relative.
        groups: A label for each row, for rows that are dependent within a group; or False.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking, the folds and the critic's training.

    Returns:
        The estimate. With more than three continuous columns, or many categorical ones, it is an
        upper bound.

    Raises:
        ValueError: The lengths differ, the rows are too few, or an option does not suit the data.
        TypeError: `given` is None, or an argument is not a table of samples.

    Examples:
        >>> print(conditional_entropy("abab", given="xxyy", method="plugin").value)
        1.0
    """
    unit = get_nats_per_unit(base)
    if given is None:
        raise TypeError("given must hold samples; for no condition, use entropy")
    sample = read_sample({"x": x, "given": given}, discrete, weights, groups)
    for column in sample.variables[0]:
        column.is_inferred = False
    sample = resolve_column_kinds(sample, method)
    if any(column.continuous for column in sample.variables[0]):
        return convert_unit(entropies.estimate_differential_entropy(sample, method, k, seed), unit)
    estimate = entropies.estimate_discrete_conditional_entropy(sample, method, k, seed)
    return convert_unit(estimate, unit)
