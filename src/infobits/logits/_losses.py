"""Entropy, cross-entropy and divergences computed directly from logits, and their gradients."""

import functools
from typing import Any

import numpy as np

from .._core import dask_arrays
from .._core.units import Base
from .._kernels.logits.jensen_shannon import JS_DIVERGENCE
from .._kernels.logits.softmax_pairs import KL_DIVERGENCE
from ._evaluation import (
    compute_values,
    evaluate_binary_cross_entropy,
    evaluate_cross_entropy,
    evaluate_divergence,
    evaluate_entropy,
    make_request,
)
from ._inputs import IGNORE_INDEX, Logits

type Result = Any
"""A float64 for one row, and an array of them for a batch."""


def entropy(
    logits: Logits,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    base: Base = 2,
    axis: int = -1,
) -> Result:
    """Compute the entropy of softmax(logits/temperature), in bits.

    Args:
        logits: Unnormalized scores: an array-like, a memory map or a tensor. -inf masks a class.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        A float64 for one row, or an array of them for a batch. Dask arrays give a lazy result.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> entropy([[3.0, 3.0, -np.inf], [1.0, 2.0, 3.0]])
        array([1.        , 1.20089298])
    """
    request = make_request(temperature, base, softcap, axis)
    return compute_values(evaluate_entropy, request, {"logits": logits})


def entropy_with_grad(
    logits: Logits,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    base: Base = 2,
    axis: int = -1,
) -> tuple[Result, np.ndarray]:
    """Compute `entropy` and its gradient.

    Args:
        logits: Unnormalized scores: an array-like, a memory map or a tensor. -inf masks a class.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        The values, and each row's gradient by its logits, in the same unit. The gradient is
        float32 for float32, float16 and bfloat16 logits, and otherwise float64.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> entropy_with_grad([1.0, -np.inf, 3.0], base="e")[1]
        array([ 0.20998717,  0.        , -0.20998717])
    """
    return evaluate_entropy(logits, make_request(temperature, base, softcap, axis, with_grad=True))


def cross_entropy(
    logits: Logits,
    target: Any,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    ignore_index: int = IGNORE_INDEX,
    base: Base = 2,
    axis: int = -1,
) -> Result:
    """Compute −Σ target·log softmax(logits/temperature), in bits.

    Args:
        logits: Unnormalized scores: an array-like, a memory map or a tensor. -inf masks a class.
        target: Class indices, as integers with one axis fewer than `logits`, or soft targets:
            probabilities that sum to 1 along `axis`, within 0.01. Batch axes broadcast.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        ignore_index: The class index of rows that get 0, whatever their logits are.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        A float64 for one row, or an array of them for a batch. Dask arrays give a lazy result.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            a target is invalid; the shapes do not broadcast; or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> cross_entropy([[2.0, 1.0, 0.1], [0.0, 5.0, 1.0]], [0, -100], base="e")
        array([0.41703002, 0.        ])
        >>> print(cross_entropy([1.0, -np.inf, 3.0], [0.25, 0.0, 0.75]))
        0.904465932526
    """
    request = make_request(temperature, base, softcap, axis, ignore_index=ignore_index)
    if not (dask_arrays.is_dask_array(logits) or dask_arrays.is_dask_array(target)):
        return evaluate_cross_entropy(logits, target, request)[0]
    logits, target = dask_arrays.as_dask_array(logits), dask_arrays.as_dask_array(target)
    if target.ndim < logits.ndim and target.dtype.kind in "iub":
        return compute_values(evaluate_cross_entropy, request, {"logits": logits}, target)
    return compute_values(evaluate_cross_entropy, request, {"logits": logits, "target": target})


def cross_entropy_with_grad(
    logits: Logits,
    target: Any,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    ignore_index: int = IGNORE_INDEX,
    base: Base = 2,
    axis: int = -1,
) -> tuple[Result, np.ndarray]:
    """Compute `cross_entropy` and its gradient, which in nats is (softmax − target)/temperature.

    Args:
        logits: Unnormalized scores: an array-like, a memory map or a tensor. -inf masks a class.
        target: Class indices, as integers with one axis fewer than `logits`, or soft targets:
            probabilities that sum to 1 along `axis`, within 0.01. Batch axes broadcast.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        ignore_index: The class index of rows that get 0, whatever their logits are.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        The values, and each row's gradient by its logits, in the same unit. The gradient is
        float32 for float32, float16 and bfloat16 logits, and otherwise float64.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            a target is invalid; the shapes do not broadcast; or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> cross_entropy_with_grad([0.0, 0.0], 1, base="e")[1]
        array([ 0.5, -0.5])
    """
    request = make_request(
        temperature, base, softcap, axis, ignore_index=ignore_index, with_grad=True
    )
    return evaluate_cross_entropy(logits, target, request)


def binary_cross_entropy(
    logits: Logits, target: Any, *, temperature: float = 1.0, base: Base = 2
) -> Result:
    """Compute −t·log σ(z) − (1 − t)·log(1 − σ(z)) elementwise, with z = logits/temperature.

    Args:
        logits: Log-odds: an array-like, a memory map or a tensor. They may be ±inf.
        target: Labels or probabilities from 0 to 1, which broadcast against `logits`.
        temperature: A positive number that divides the logits.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

    Returns:
        Float64 losses in the broadcast shape. Dask arrays give a lazy result.

    Raises:
        ValueError: A logit is NaN, a target is outside [0, 1], the shapes do not broadcast, or
            an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> binary_cross_entropy([0.0, np.inf], [1, 1])
        array([1., 0.])
    """
    request = make_request(temperature, base)
    return compute_values(evaluate_binary_cross_entropy, request, {}, logits, target)


def binary_cross_entropy_with_grad(
    logits: Logits, target: Any, *, temperature: float = 1.0, base: Base = 2
) -> tuple[Result, Result]:
    """Compute `binary_cross_entropy` and its gradient, which in nats is (σ(z) − t)/temperature.

    Args:
        logits: Log-odds: an array-like, a memory map or a tensor. They may be ±inf.
        target: Labels or probabilities from 0 to 1, which broadcast against `logits`.
        temperature: A positive number that divides the logits.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.

    Returns:
        The values, and each one's gradient by its logit, in the same unit. The gradient is
        float32 for float32, float16 and bfloat16 logits, and otherwise float64.

    Raises:
        ValueError: A logit is NaN, a target is outside [0, 1], the shapes do not broadcast, or
            an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> binary_cross_entropy_with_grad([0.0, 0.0], [0, 1], base="e")[1]
        array([ 0.5, -0.5])
    """
    request = make_request(temperature, base, with_grad=True)
    return evaluate_binary_cross_entropy(logits, target, request)


def kl_divergence(
    p_logits: Logits,
    q_logits: Logits,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    base: Base = 2,
    axis: int = -1,
) -> Result:
    """Compute KL(p‖q) between the softmaxes of two sets of logits, in bits.

    It is never negative, and it is inf if q masks a class that p does not.

    Args:
        p_logits: The logits of p: an array-like, a memory map or a tensor. -inf masks a class.
        q_logits: The logits of q. The two broadcast, except along `axis`.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        A float64 for one row, or an array of them for a batch. Dask arrays give a lazy result.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            the shapes do not broadcast; or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> print(kl_divergence([1.0, 2.0, -np.inf], [2.0, 0.5, -np.inf]))
        1.032678278315
    """
    request = make_request(temperature, base, softcap, axis)
    evaluate = functools.partial(evaluate_divergence, KL_DIVERGENCE)
    return compute_values(evaluate, request, {"p_logits": p_logits, "q_logits": q_logits})


def kl_divergence_with_grad(
    p_logits: Logits,
    q_logits: Logits,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    base: Base = 2,
    axis: int = -1,
) -> tuple[Result, np.ndarray, np.ndarray]:
    """Compute `kl_divergence` and its gradient by each side.

    Where the divergence is inf, only the gradient by `q_logits`, (q − p)/temperature, is defined.

    Args:
        p_logits: The logits of p: an array-like, a memory map or a tensor. -inf masks a class.
        q_logits: The logits of q. The two broadcast, except along `axis`.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        The values, and each row's gradients by `p_logits` and by `q_logits`, in the same unit.
        A gradient is float32 for float32, float16 and bfloat16 logits, and otherwise float64.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            the shapes do not broadcast; or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> kl_divergence_with_grad([0.0, -np.inf], [0.0, 0.0], base="e")[2]
        array([-0.5,  0.5])
    """
    request = make_request(temperature, base, softcap, axis, with_grad=True)
    return evaluate_divergence(KL_DIVERGENCE, p_logits, q_logits, request)


def js_divergence(
    p_logits: Logits,
    q_logits: Logits,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    beta: float = 0.5,
    base: Base = 2,
    axis: int = -1,
) -> Result:
    """Compute the Jensen-Shannon divergence between two softmaxes, in bits (Lin, 1991).

    It is β·KL(p‖m) + (1 − β)·KL(q‖m) with m = β·p + (1 − β)·q, and at most 1 bit.

    Args:
        p_logits: The logits of p: an array-like, a memory map or a tensor. -inf masks a class.
        q_logits: The logits of q. The two broadcast, except along `axis`.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        beta: The weight of p in the mixture, strictly between 0 and 1.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        A float64 for one row, or an array of them for a batch. Dask arrays give a lazy result.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            the shapes do not broadcast; or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> print(js_divergence([0.0, -np.inf], [-np.inf, 0.0]))
        1.0
    """
    request = make_request(temperature, base, softcap, axis, beta)
    evaluate = functools.partial(evaluate_divergence, JS_DIVERGENCE)
    return compute_values(evaluate, request, {"p_logits": p_logits, "q_logits": q_logits})


def js_divergence_with_grad(
    p_logits: Logits,
    q_logits: Logits,
    *,
    temperature: float = 1.0,
    softcap: float | None = None,
    beta: float = 0.5,
    base: Base = 2,
    axis: int = -1,
) -> tuple[Result, np.ndarray, np.ndarray]:
    """Compute `js_divergence` and its gradient by each side.

    Args:
        p_logits: The logits of p: an array-like, a memory map or a tensor. -inf masks a class.
        q_logits: The logits of q. The two broadcast, except along `axis`.
        temperature: A positive number that divides the logits.
        softcap: If given, each finite logit z first becomes softcap·tanh(z/softcap).
        beta: The weight of p in the mixture, strictly between 0 and 1.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The class axis. The other axes are batch axes.

    Returns:
        The values, and each row's gradients by `p_logits` and by `q_logits`, in the same unit.
        A gradient is float32 for float32, float16 and bfloat16 logits, and otherwise float64.

    Raises:
        ValueError: A row holds NaN or +inf, or is fully masked; the logits are probabilities;
            the shapes do not broadcast; or an option is out of range.
        TypeError: An argument is not real-valued.

    Examples:
        >>> js_divergence_with_grad([0.0, -np.inf], [0.0, 0.0])[2].round(4)
        array([-0.1981,  0.1981])
    """
    request = make_request(temperature, base, softcap, axis, beta, with_grad=True)
    return evaluate_divergence(JS_DIVERGENCE, p_logits, q_logits, request)
