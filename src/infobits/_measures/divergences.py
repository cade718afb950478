"""Divergences between two distributions. The true distribution, p, always comes first."""

import numpy as np

from .._core.units import Base
from .engine import formulas
from .engine.evaluation import Result, evaluate_measure, validate_order
from .engine.inputs import Weights


def kl_divergence(
    p: Weights, q: Weights, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute KL(p‖q) = Σ p·log(p/q) (Kullback and Leibler, 1951).

    It is never negative, and it is inf if q is 0 where p is not.

    Args:
        p: The true distribution, in any form that `entropy` takes.
        q: The model distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(kl_divergence([0.5, 0.5], [0.8, 0.2]))
        0.321928094887
        >>> print(kl_divergence({"a": 1, "b": 1}, {"c": 2, "b": 1, "a": 1}))
        1.0
    """
    return evaluate_measure(formulas.KL, {"p": p, "q": q}, axis, normalize, base)


def cross_entropy(
    p: Weights, q: Weights, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the cross-entropy, H(p, q) = −Σ p·log q = H(p) + KL(p‖q).

    Args:
        p: The true distribution, in any form that `entropy` takes.
        q: The model distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(cross_entropy([0.5, 0.5], [0.8, 0.2]))
        1.321928094887
    """
    return evaluate_measure(formulas.CROSS_ENTROPY, {"p": p, "q": q}, axis, normalize, base)


def generalized_kl_divergence(f: Weights, g: Weights, *, base: Base = 2, axis: int = -1) -> Result:
    """Compute the I-divergence of non-negative weights, Σ f·ln(f/g) − f + g (Csiszár, 1991).

    Nothing is normalized, and the whole sum is converted from nats, so it equals `kl_divergence`
    when f and g sum to 1.

    Args:
        f: Non-negative weights, in any form that `entropy` takes.
        g: Non-negative weights over the same outcomes.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, the shapes do not match, or an option is
            invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(generalized_kl_divergence([2, 0], [2, 3], base="e"))
        3.0
    """
    return evaluate_measure(formulas.GENERALIZED_KL, {"f": f, "g": g}, axis, True, base)


def js_divergence(
    p: Weights, q: Weights, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the Jensen-Shannon divergence, ½·KL(p‖m) + ½·KL(q‖m) with m = (p + q)/2.

    It is symmetric, and lies between 0 and 1 bit (Lin, 1991).

    Args:
        p: A distribution, in any form that `entropy` takes.
        q: Another distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(js_divergence([1, 0], [0, 1]))
        1.0
    """
    return evaluate_measure(formulas.JS, {"p": p, "q": q}, axis, normalize, base)


def js_distance(
    p: Weights, q: Weights, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the square root of `js_divergence`, a metric (Endres and Schindelin, 2003).

    Args:
        p: A distribution, in any form that `entropy` takes.
        q: Another distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(js_distance([0.5, 0.5], [0.8, 0.2]))
        0.2703775
    """
    return np.sqrt(js_divergence(p, q, base=base, axis=axis, normalize=normalize))


def jeffreys_divergence(
    p: Weights, q: Weights, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute KL(p‖q) + KL(q‖p) = Σ (p − q)·log(p/q) (Jeffreys, 1946).

    In nats it is the population stability index (PSI).

    Args:
        p: A distribution, in any form that `entropy` takes.
        q: Another distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(jeffreys_divergence([0.5, 0.5], [0.8, 0.2]))
        0.600000000000
    """
    return evaluate_measure(formulas.JEFFREYS, {"p": p, "q": q}, axis, normalize, base)


def hellinger_distance(
    p: Weights, q: Weights, *, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the Hellinger distance, √(½·Σ (√p − √q)²), a metric from 0 to 1 with no unit.

    Args:
        p: A distribution, in any form that `entropy` takes.
        q: Another distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(hellinger_distance([1, 0], [0, 1]))
        1.0
    """
    return np.sqrt(evaluate_measure(formulas.SQUARED_HELLINGER, {"p": p, "q": q}, axis, normalize))


def total_variation_distance(
    p: Weights, q: Weights, *, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the total variation distance, ½·Σ |p − q|, from 0 to 1 with no unit.

    It is the largest difference between the probabilities that p and q give to any event.

    Args:
        p: A distribution, in any form that `entropy` takes.
        q: Another distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(total_variation_distance([0.5, 0.5], [0.75, 0.25]))
        0.25
    """
    return evaluate_measure(formulas.TOTAL_VARIATION, {"p": p, "q": q}, axis, normalize)


def renyi_divergence(
    p: Weights, q: Weights, order: float, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the Rényi divergence, log(Σ p^α·q^(1 − α))/(α − 1) (Rényi, 1961).

    Order 0 is −log of q's mass on the support of p, order 1 is `kl_divergence`, and order inf is
    log max p/q.

    Args:
        p: The true distribution, in any form that `entropy` takes.
        q: The model distribution. Labeled weights match those of `p` by label, and an absent label
            has weight 0.
        order: The order α, from 0 to inf.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one pair, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the shapes do not
            match, or an option is invalid.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(renyi_divergence([0.5, 0.5], [0.75, 0.25], float("inf")))
        1.0
    """
    measure = formulas.make_renyi_divergence(validate_order(order))
    return evaluate_measure(measure, {"p": p, "q": q}, axis, normalize, base)
