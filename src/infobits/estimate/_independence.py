"""A permutation test of independence."""

from dataclasses import dataclass
from typing import Any

from .._core.estimate import Estimate, convert_unit
from .._core.units import Base, get_nats_per_unit
from .._estimation.common.samples import ArgumentKinds, read_sample, validate_integer
from .._estimation.dispatch import estimate_total_correlation, resolve_column_kinds
from .._estimation.independence import compute_p_value


@dataclass(frozen=True)
class IndependenceTest(Estimate):
    """An `Estimate` of mutual information, with a test of whether it is 0.

    Attributes:
        p_value: The fraction of permutations, counting the identity, that are as dependent.
        permutations: The number of random permutations.

    Examples:
        >>> result = independence_test("ab" * 50, "abba" * 25, permutations=99, groups=False)
        >>> result.p_value, result.permutations
        (1.0, 99)
    """

    p_value: float = 1.0
    permutations: int = 0

    def __str__(self) -> str:
        return f"p = {self.p_value:.3g}; information {super().__str__()}"


def independence_test(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    permutations: int = 999,
    method: str | None = None,
    k: int | None = None,
    discrete: ArgumentKinds = None,
    groups: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> IndependenceTest:
    """Test whether `x` and `y` are independent, or conditionally independent given `given`.

    Independent rows are shuffled, autocorrelated rows are shifted circularly, and groups are
    exchanged whole. A continuous condition is first removed by regression.

    Args:
        x: One sample a row, in any form that `mutual_information` takes.
        y: The second variable.
        given: The variable to condition on.
        permutations: The number of random permutations.
        method: The estimator of the information, as for `mutual_information`.
        k: The number of neighbors.
        discrete: True for categorical or False for continuous columns, or a list by argument.
        groups: A label for each row, for rows that are dependent within a group. By default
            autocorrelation is detected; False declares the rows independent.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds the permutations and the estimator.

    Returns:
        The estimate of the information, with a `p_value` of at least 1 / (permutations + 1).

    Raises:
        ValueError: The lengths differ, the rows are too few, or an option does not suit the data.
        TypeError: An argument is not a table of samples, or an option has the wrong type.

    Examples:
        >>> import numpy as np
        >>> x = np.linspace(-1, 1, 200)
        >>> independence_test(x, x**2, permutations=99).p_value
        0.01
    """
    unit, permutations = get_nats_per_unit(base), validate_integer(permutations, "permutations")
    sample = read_sample({"x": x, "y": y, "given": given}, discrete, groups=groups)
    sample = resolve_column_kinds(sample, method)
    estimate = convert_unit(estimate_total_correlation(sample, method, k, seed), unit)
    # The critic trains on more rows than the test's projections, and its bound is a test too.
    is_critic = estimate.method == "infonce" and not sample.given
    if is_critic and estimate.interval[0] > 4 * estimate.stderr:
        p_value = 1 / (permutations + 1)
    else:
        p_value = compute_p_value(sample, method, k, permutations, seed)
    return IndependenceTest(**vars(estimate), p_value=p_value, permutations=permutations)
