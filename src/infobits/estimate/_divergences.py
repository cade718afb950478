"""Cross-entropy and divergences between the distributions of two samples."""

from typing import Any

from .._core.estimate import Estimate, convert_unit
from .._core.units import Base, get_nats_per_unit
from .._estimation.common.columns import ColumnKinds
from .._estimation.divergences import estimate_divergence, read_samples


def kl_divergence(
    p: Any,
    q: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ColumnKinds = None,
    weights: Any = None,
    groups: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate KL(P‖Q) from a sample of the true distribution P and one of the model Q.

    Args:
        p: A sample of P, one observation a row. A column is continuous if it holds floats in either
            sample, or integers that the data shows to be measurements.
        q: A sample of Q, with the same columns and any number of rows.
        method: For labels, "digamma" (the default), which is bias-corrected, or "plugin", which
            is infinite if p has a label that q lacks. Otherwise "knn" or "classifier"; by default
            it is chosen from the data.
        k: The number of neighbors, by default 4.
        discrete: True for categorical or False for continuous columns, or a list of those.
        weights: For labels, a pair: the weights of p's rows and those of q's. Either may be None.
        groups: A pair: the groups of p's rows and those of q's. Either may be None, which detects
            autocorrelation; False declares the rows independent.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking, the folds and the classifier's training.

    Returns:
        The estimate, whose `n` counts the rows of both samples. With more than two continuous
        columns, it is a lower bound.

    Raises:
        ValueError: The columns differ, the rows are too few, or an option does not suit the data.
        TypeError: An argument is not a table of samples, or an option has the wrong type.

    Examples:
        >>> print(kl_divergence("aabb", "aaab", method="plugin").value)
        0.20751874964
    """
    unit = get_nats_per_unit(base)
    samples = read_samples("kl", p, q, method, discrete, weights, groups)
    return convert_unit(estimate_divergence("kl", *samples, method, k, seed), unit)


def cross_entropy(
    p: Any,
    q: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ColumnKinds = None,
    weights: Any = None,
    groups: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate H(P, Q) = H(P) + KL(P‖Q) from two samples. For a known model, use `log_loss`.

    Args:
        p: A sample of P, one observation a row. A column is continuous if it holds floats in either
            sample; integers are categorical, as in `entropy`.
        q: A sample of Q, with the same columns and any number of rows.
        method: As for `kl_divergence`.
        k: The number of neighbors, by default 4.
        discrete: True for categorical or False for continuous columns, or a list of those.
        weights: For labels, a pair: the weights of p's rows and those of q's. Either may be None.
        groups: A pair: the groups of p's rows and those of q's. Either may be None, which detects
            autocorrelation; False declares the rows independent.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking, the folds and the classifier's training.

    Returns:
        The estimate, whose `n` counts the rows of both samples.

    Raises:
        ValueError: The columns differ, the rows are too few, or an option does not suit the data.
        TypeError: An argument is not a table of samples, or an option has the wrong type.

    Examples:
        >>> print(cross_entropy("aabb", "abcd", method="plugin").value)
        2.0
    """
    unit = get_nats_per_unit(base)
    samples = read_samples("cross", p, q, method, discrete, weights, groups)
    return convert_unit(estimate_divergence("cross", *samples, method, k, seed), unit)


def js_divergence(
    p: Any,
    q: Any,
    *,
    method: str | None = None,
    k: int | None = None,
    discrete: ColumnKinds = None,
    weights: Any = None,
    groups: Any = None,
    base: Base = 2,
    seed: int = 0,
) -> Estimate:
    """Estimate the Jensen-Shannon divergence, from 0 to 1 bit, between two distributions.

    P and Q have equal weights, whatever the sizes of their samples.

    Args:
        p: A sample of P, one observation a row. A column is continuous if it holds floats in either
            sample, or integers that the data shows to be measurements.
        q: A sample of Q, with the same columns and any number of rows.
        method: For labels, "adjusted" (the default), which is bias-corrected, or "plugin".
            Otherwise "knn" or "classifier"; by default it is chosen from the data.
        k: The number of neighbors, by default 4.
        discrete: True for categorical or False for continuous columns, or a list of those.
        weights: For labels, a pair: the weights of p's rows and those of q's. Either may be None.
        groups: A pair: the groups of p's rows and those of q's. Either may be None, which detects
            autocorrelation; False declares the rows independent.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        seed: Seeds tie breaking, the folds and the classifier's training.

    Returns:
        The estimate, whose `n` counts the rows of both samples. With more than two continuous
        columns, it is a lower bound.

    Raises:
        ValueError: The columns differ, the rows are too few, or an option does not suit the data.
        TypeError: An argument is not a table of samples, or an option has the wrong type.

    Examples:
        >>> print(js_divergence("a" * 50, "b" * 20).value)
        1.0
    """
    unit = get_nats_per_unit(base)
    samples = read_samples("js", p, q, method, discrete, weights, groups)
    return convert_unit(estimate_divergence("js", *samples, method, k, seed), unit)
