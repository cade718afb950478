"""Entropies of one distribution."""

import math

import numpy as np

from .._core.units import Base
from .engine import formulas
from .engine.evaluation import Result, evaluate_measure, validate_order
from .engine.inputs import Weights


def entropy(p: Weights, *, base: Base = 2, axis: int = -1, normalize: bool = False) -> Result:
    """Compute the Shannon entropy, H(p) = −Σ p·log p (Shannon, 1948).

    Args:
        p: Probabilities that sum to 1 along `axis`, within 0.01: an array-like, a tensor, a pandas
            object or a SciPy sparse array. A dict or Counter, a list of them, or a frame from
            `value_counts` may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one distribution, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, or an option is
            invalid.
        TypeError: `p` is not real-valued.

    Examples:
        >>> print(entropy([0.8, 0.2]))
        0.721928094887
        >>> entropy([[5, 5], [7, 0]], normalize=True)
        array([1., 0.])
    """
    return evaluate_measure(formulas.ENTROPY, {"p": p}, axis, normalize, base)


def perplexity(p: Weights, *, axis: int = -1, normalize: bool = False) -> Result:
    """Compute 2^H(p), the number of equally likely outcomes with the same entropy.

    Args:
        p: A distribution, in any form that `entropy` takes.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one distribution, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, or an option is
            invalid.
        TypeError: `p` is not real-valued.

    Examples:
        >>> print(perplexity([0.25, 0.25, 0.25, 0.25]))
        4.0
    """
    return np.exp2(entropy(p, axis=axis, normalize=normalize))


def renyi_entropy(
    p: Weights, order: float, *, base: Base = 2, axis: int = -1, normalize: bool = False
) -> Result:
    """Compute the Rényi entropy, log(Σ p^α)/(1 − α) (Rényi, 1961).

    Order 0 is the logarithm of the size of the support, order 1 is `entropy`, and order inf is −log
    max p.

    Args:
        p: A distribution, in any form that `entropy` takes.
        order: The order α, from 0 to inf.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one distribution, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, or an option is
            invalid.
        TypeError: `p` is not real-valued.

    Examples:
        >>> print(renyi_entropy([0.5, 0.25, 0.25], float("inf")))
        1.0
    """
    measure = formulas.make_renyi_entropy(validate_order(order))
    return evaluate_measure(measure, {"p": p}, axis, normalize, base)


def tsallis_entropy(p: Weights, order: float, *, axis: int = -1, normalize: bool = False) -> Result:
    """Compute the Tsallis entropy, (1 − Σ p^α)/(α − 1) (Tsallis, 1988).

    It has no unit. Order 1 is the entropy in nats, and order 2 is the Gini impurity.

    Args:
        p: A distribution, in any form that `entropy` takes.
        order: The order α, from 0 to inf.
        axis: The axis of the outcomes. Other axes are batches, and broadcast.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one distribution, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, or an option is
            invalid.
        TypeError: `p` is not real-valued.

    Examples:
        >>> print(tsallis_entropy([0.5, 0.5], 2))
        0.5
    """
    order = validate_order(order)
    nats = renyi_entropy(p, order, base="e", axis=axis, normalize=normalize)
    if order in (1, math.inf):
        return nats if order == 1 else nats * 0.0
    with np.errstate(over="ignore"):
        values = np.expm1((1 - order) * nats) / (1 - order)
    return np.rint(values) if order == 0 else values
