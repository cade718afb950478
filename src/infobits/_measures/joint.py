"""Measures of joint tables, with X on the rows and Y on the columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._core.labeled import convert_value_counts
from .._core.recognition import is_mapping, is_pandas, is_sparse
from .._core.units import Base, get_nats_per_unit
from .engine.evaluation import Result
from .engine.inputs import Weights
from .engine.table_inputs import Axes, read_joint

AVERAGES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: np.where(a == b, a, np.sqrt(a) * np.sqrt(b)),
    "min": np.minimum,
    "max": np.maximum,
}


def mutual_information(
    joint: Weights, *, base: Base = 2, axes: Axes = None, normalize: bool = False
) -> Result:
    """Compute I(X; Y) = Σ p(x, y)·log(p(x, y)/(p(x)·p(y))), with X on rows and Y on columns.

    This is the exact value for the table. On a table of sample counts it is the plug-in estimate,
    which is positively biased; `infobits.estimate` corrects that bias.

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axes: The axes of X and Y, by default the last two. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one table, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> print(mutual_information([[0.4, 0.1], [0.1, 0.4]]))
        0.278071905113
    """
    table = read_joint(joint, axes, 2, normalize)
    return table.evaluate_measure(lambda t: t.compute_information()) / get_nats_per_unit(base)


def joint_entropy(
    joint: Weights, *, base: Base = 2, axes: Axes = None, normalize: bool = False
) -> Result:
    """Compute the joint entropy, H(X, Y) = −Σ p(x, y)·log p(x, y).

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axes: The axes of any number of variables, by default the last two. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one table, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> print(joint_entropy([[0.25, 0.25], [0.5, 0]]))
        1.5
    """
    unit = get_nats_per_unit(base)
    joint = convert_value_counts(joint, "joint")
    cannot_batch = is_mapping(joint) or is_sparse(joint) or is_pandas(joint)
    table = read_joint(joint, axes, 2 if axes is None and not cannot_batch else None, normalize)
    return table.evaluate_measure(lambda t: t.compute_joint_entropy()) / unit


def conditional_entropy(
    joint: Weights, *, base: Base = 2, axes: Axes = None, normalize: bool = False
) -> Result:
    """Compute H(X|Y) = −Σ p(x, y)·log p(x|y), the entropy of the row given the column.

    `axes=(1, 0)` gives H(Y|X).

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axes: The axes of X and Y, by default the last two. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one table, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> print(conditional_entropy([[0.25, 0.5], [0.25, 0]]))
        0.5
    """
    table = read_joint(joint, axes, 2, normalize)
    return table.evaluate_measure(lambda t: t.compute_conditional_entropy()) / get_nats_per_unit(
        base
    )


def normalized_mutual_information(
    joint: Weights, *, average: str = "arithmetic", axes: Axes = None, normalize: bool = False
) -> Result:
    """Divide I(X; Y) by an average of H(X) and H(Y), for a score from 0 to 1 with no unit.

    As in scikit-learn, two constants score 1, and one constant scores 0.

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        average: "arithmetic", "geometric", "min" or "max".
        axes: The axes of X and Y, by default the last two. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one table, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> print(normalized_mutual_information([[0, 0.3], [0.7, 0]]))
        1.0
    """
    if average not in AVERAGES:
        raise ValueError(f"average must be one of {', '.join(AVERAGES)}; not {average!r}")
    table = read_joint(joint, axes, 2, normalize)
    information = table.evaluate_measure(lambda t: t.compute_information())
    x_entropy = table.evaluate_measure(lambda t: t.compute_marginal_entropy(0))
    y_entropy = table.evaluate_measure(lambda t: t.compute_marginal_entropy(1))
    # An entropy within rounding of I is I, so that a one-to-one table scores exactly 1.
    entropies = np.array([x_entropy, y_entropy])
    x_entropy, y_entropy = np.where(entropies > information * (1 + 1e-13), entropies, information)
    with np.errstate(invalid="ignore"):
        score = np.minimum(information / AVERAGES[average](x_entropy, y_entropy), 1.0)
    return np.where(information > 0, score, x_entropy + y_entropy == 0)[()]


def pointwise_mutual_information(
    joint: Weights, *, base: Base = 2, axes: Axes = None, normalize: bool = False
) -> Any:
    """Compute log(p(x, y)/(p(x)·p(y))) for each cell (Fano, 1961).

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axes: The axes of X and Y, by default the last two. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        The values in the form of the input. A cell of weight 0 gets −inf, and a sparse result holds
        only the cells of positive weight.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> pointwise_mutual_information({("new", "york"): 1, ("los", "angeles"): 1})
        {('new', 'york'): 1.0, ('los', 'angeles'): 1.0}
    """
    unit = get_nats_per_unit(base)
    table = read_joint(joint, axes, 2, normalize)
    values = table.evaluate_measure(lambda t: t.compute_pointwise_information())
    return table.restore(np.divide(values, unit, out=values))


def conditional_mutual_information(
    joint: Weights, *, base: Base = 2, axes: Axes = None, normalize: bool = False
) -> Result:
    """Compute I(X; Y|Z) = Σ p(z)·I(X; Y|Z = z), with Z on a third axis.

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axes: The axes of X, Y and Z, by default the last three. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one table, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> exclusive_or = {(x, y, x ^ y): 1 for x in (0, 1) for y in (0, 1)}
        >>> print(conditional_mutual_information(exclusive_or))
        1.0
    """
    table = read_joint(joint, axes, 3, normalize)
    return table.evaluate_measure(lambda t: t.compute_information()) / get_nats_per_unit(base)


def total_correlation(
    joint: Weights, *, base: Base = 2, axes: Axes = None, normalize: bool = False
) -> Result:
    """Compute the total correlation, Σ H(Xᵢ) − H(X₁, …, Xₙ) (Watanabe, 1960).

    Args:
        joint: Probabilities that sum to 1, within 0.01: an array-like, a tensor, a DataFrame, a
            Series with a MultiIndex or a SciPy sparse array. A dict keyed by tuples, a dict of
            dicts, or a frame of group counts may hold any weights.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axes: The axes of the variables, by default all. Other axes are batches.
        normalize: Accept counts or weights with any positive total.

    Returns:
        A float64 for one table, and an array for a batch.

    Raises:
        ValueError: A weight is negative or not finite, a total is out of range, the table has too
            few axes, or an option is invalid.
        TypeError: `joint` is not real-valued, or its keys are not tuples of one length.

    Examples:
        >>> print(total_correlation({(0, 0, 0): 1, (1, 1, 1): 1}))
        2.0
    """
    table = read_joint(joint, axes, None, normalize)
    return table.evaluate_measure(lambda t: t.compute_total_correlation()) / get_nats_per_unit(base)
