"""Mutual information and total correlation between labels."""

import math
from collections.abc import Sequence

import numpy as np

from ..._core.estimate import Estimate
from ..._core.factorize import Codes, combine_codes
from ..common.intervals import compute_weighted_variance, extend_interval, get_singleton_notes
from ..common.samples import Sample, combine_label_codes, validate_unused_options
from . import entropy
from .cells import WeightedCounts, count_cells, count_clustered_cells
from .contingency import Contingency, InformationTerms

METHODS = dict.fromkeys(["dirichlet", *entropy.METHODS])


def _combine_entropies(
    table: Contingency, method: str, alphabet_sizes: Sequence[int | None]
) -> float:
    """Return H(X, Z) + H(Y, Z) − H(X, Y, Z) − H(Z)."""
    variables = list(map(Codes, table.cells, table.shape, strict=True))
    counts = WeightedCounts(table.masses, table.squares if len(table.squares) else None)
    sizes = [
        size or int(np.count_nonzero(codes.count_occurrences()))
        for size, codes in zip(alphabet_sizes, variables, strict=True)
    ]
    total = 0.0
    for sign, axes in [(1, (0, 1)), (1, (0, 2)), (-1, (0, 1, 2)), (-1, (0,))]:
        margin = counts.sum_by_group(combine_codes([variables[i] for i in axes])).drop_empty()
        size = math.prod(sizes[i] for i in axes)
        total += sign * entropy.compute_entropy_value(margin, method, size)
    return total


def _compute_pointwise_variance(variables: Sequence[Codes], weights: np.ndarray | None) -> float:
    """Return the variance over the rows of ln(p(x₁, x₂, …)/(p(x₁)·p(x₂)·…))."""
    joint, *margins = (
        np.log(codes.count_occurrences(weights)[codes.values])
        for codes in [combine_codes(variables), *variables]
    )
    row_weights = np.ones(len(joint)) if weights is None else weights
    return compute_weighted_variance(joint - sum(margins), row_weights)


def _resolve_alphabet_sizes(
    sizes: int | Sequence[int] | None, variables: Sequence[Codes], method: str
) -> Sequence[int | None]:
    if method not in ("shrink", "nsb"):
        validate_unused_options(method, alphabet_size=sizes)
    if sizes is None:
        return [None] * len(variables)
    sizes = list(sizes) if isinstance(sizes, Sequence | np.ndarray) else [sizes] * len(variables)
    if len(sizes) != len(variables):
        raise ValueError(
            f"alphabet_size must be one size, or {len(variables)}: one for each variable"
        )
    label_counts = (int(np.count_nonzero(codes.count_occurrences())) for codes in variables)
    return [
        entropy.validate_alphabet_size(size, label_count, method)
        for size, label_count in zip(sizes, label_counts, strict=True)
    ]


def estimate_information(
    sample: Sample,
    method: str,
    alphabet_size: int | Sequence[int] | None = None,
    groups: Codes | None = None,
) -> Estimate:
    """Estimate Σ H(Xᵢ|Z) − H(X|Z) as the sum of what each variable shares with the earlier ones.

    The interval is the default method's, extended to contain another method's value. With
    `groups`, the default value and the interval allow for dependence within each group.
    """
    variables = [combine_codes([column.codes for column in v]) for v in sample.variables]
    given, weights = combine_label_codes(sample.given), sample.weights
    sizes = _resolve_alphabet_sizes(
        alphabet_size, [*variables, given] if given else variables, method
    )
    tables, chain, value = [], [], 0.0
    earlier, earlier_size = variables[0], sizes[0]
    for i in range(1, len(variables)):
        if i > 1:
            earlier = combine_codes([earlier, variables[i - 1]])
            earlier_size = earlier_size and earlier_size * (sizes[i - 1] or 1)
        table = count_cells(earlier, variables[i], given, weights)
        robust = groups and count_clustered_cells(earlier, variables[i], given, weights, groups)
        tables.append(table)
        chain.append((robust or table).terms)
        if method in ("dirichlet", "plugin"):
            value += chain[-1].value if method == "dirichlet" else table.statistics.plugin
        else:
            alphabet_sizes = [sizes[-1] if given else 1, earlier_size, sizes[i]]
            value += _combine_entropies(table, method, alphabet_sizes)
    terms = chain[0]
    if len(chain) > 1:  # the terms of a chain are correlated, so their slopes do not add
        terms = InformationTerms(*map(math.fsum, zip(*chain, strict=True)))
        plugin = sum(table.statistics.plugin for table in tables)
        if plugin > 1e-14:
            variance = _compute_pointwise_variance(variables, weights) / tables[0].effective_rows
            inflation = max(
                link.slope / table.terms.slope if table.terms.slope else 1.0
                for link, table in zip(chain, tables, strict=True)
            )
            terms = terms._replace(slope=variance * inflation / plugin)
    value = max(value, 0.0)
    notes = get_singleton_notes(max(table.statistics.singleton_fraction for table in tables), 1)
    interval = extend_interval(value, terms.interval)
    return Estimate(value, terms.stderr, interval, method, sample.n, (*sample.notes, *notes))
