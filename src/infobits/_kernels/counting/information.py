"""The default estimator of mutual information between labels.

The Dirichlet model is right where counts are too small to stand alone. Where they are large it can
be wrong, as for a label that is either copied or random. Its value is therefore clipped to a range
that is estimated without it, from bias-corrected pointwise information.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._jit.cache import jit_helper, jit_kernel
from .dirichlet import (
    CELL_MARGINS,
    COUNT_MARGINS,
    MASS_MARGINS,
    SPARE_MARGINS,
    Workspace,
    compute_entropy_reduction,
    compute_threshold,
    fit_concentration,
)
from .margins import (
    COLUMN,
    IS_FIRST_IN_COLUMN,
    IS_FIRST_IN_ROW,
    ROW,
    STRATUM,
    Cells,
    CellWeights,
    fill_margins,
)
from .null_moments import compute_null_moments
from .special import compute_digamma, compute_log_bias, compute_scaled_exp1


class TableStatistics(NamedTuple):
    """The estimate for one table and the parts of its uncertainty, in nats.

    A singleton is a label that occurs once; a unit cell is a cell of one row whose labels repeat.
    """

    value: float
    plugin: float
    max_value: float
    """The log of the number of labels, or infinity if singletons suggest unseen ones."""
    explained_fraction: float
    """The fraction of H(Y|Z) that the model explains; 0 if dependence is not detected."""
    free_levels: float
    """The smaller of the degrees of freedom of the two margins."""
    effective_rows: float
    pointwise_variance: float
    unit_cell_variance: float
    """The variance, times the squared rows, of the allowance for empty cells."""
    lower_margin: float
    """By how much the value may be too high, beyond its variance."""
    upper_margin: float
    singleton_fraction: float
    null_mean: float
    null_variance: float
    null_third_cumulant: float
    null_sparse_fraction: float


STATISTIC_COUNT = len(TableStatistics._fields)
_NULL_MOMENTS_INDEX = TableStatistics._fields.index("null_mean")


@jit_helper
def _estimate_unseen_surprisal(odds: float, other_rows: float) -> float:
    """Return the term of Chao, Wang and Jost (2013) by which one row stands for unseen ones."""
    rate = math.log1p(odds)
    return math.exp(-rate / 2) * compute_scaled_exp1(rate * (other_rows + 0.5))


@jit_helper
def _compute_prior_odds(margins: np.ndarray, i: int) -> float:
    prior = margins[COLUMN, i] / margins[STRATUM, i]
    return prior / max(1 - prior, 1e-9)


@jit_helper
def _compute_pointwise_information(masses: np.ndarray, margins: np.ndarray, i: int) -> float:
    observed, expected = masses[i] * margins[STRATUM, i], margins[ROW, i] * margins[COLUMN, i]
    if observed > expected / 2:
        return math.log1p((observed - expected) / expected)
    return math.log(observed / expected)


@jit_kernel
def compute_plugin(cells: Cells, masses: np.ndarray, workspace: Workspace) -> float:
    """Return the mutual information of the observed masses, in nats."""
    margins = workspace[0][MASS_MARGINS]
    fill_margins(cells, masses, workspace[3], margins)
    total = total_mass = 0.0
    for i in range(len(masses)):
        total += masses[i] * _compute_pointwise_information(masses, margins, i)
        total_mass += masses[i]
    return max(total, 0.0) / total_mass if total_mass else 0.0


@jit_helper
def _estimate_pooled_singletons(
    cells: Cells, masses: np.ndarray, sizes: np.ndarray, workspace: Workspace
) -> float:
    """Return Σ mass·ln(p(y|x is a singleton, z)/p(y|z)) over the singletons of x, without bias."""
    is_singleton, pooled = workspace[1][2], workspace[0][SPARE_MARGINS]
    for i in range(len(masses)):
        is_singleton[i] = sizes[ROW, i] == 1
    fill_margins(cells, is_singleton, workspace[3], pooled)
    total = 0.0
    for i in range(len(masses)):
        if is_singleton[i] and sizes[COLUMN, i] > 1:
            log_pooled = compute_digamma(pooled[COLUMN, i]) - compute_digamma(pooled[STRATUM, i])
            log_prior = compute_digamma(sizes[COLUMN, i]) - compute_digamma(sizes[STRATUM, i])
            total += masses[i] * (log_pooled - log_prior)
    return total


@jit_helper
def _estimate_singletons(
    cells: Cells,
    masses: np.ndarray,
    margins: tuple[np.ndarray, np.ndarray],
    information: tuple[float, float],
    workspace: Workspace,
) -> tuple[float, float, float]:
    """Return the information of the singletons of x, and its lower and upper margins.

    Singletons are taken to explain the same fraction of y as labels that occur two or three times.
    That holds in full only where those are common, so a few duplicated rows lend nothing to an ID.
    `information` is that of all repeated labels and of the rare ones; all values are sums of mass.
    """
    mass_margins, sizes = margins
    column_singletons = column_pairs = 0
    for i in range(len(masses)):
        if sizes[IS_FIRST_IN_COLUMN, i]:
            column_singletons += sizes[COLUMN, i] == 1
            column_pairs += sizes[COLUMN, i] == 2
    singleton_mass = rare_mass = total_mass = 0.0
    singleton_entropy = rare_entropy = repeated_entropy = 0.0
    for i in range(len(masses)):
        surprisal = math.log(mass_margins[STRATUM, i] / mass_margins[COLUMN, i])
        surprisal += compute_log_bias(sizes[STRATUM, i]) - compute_log_bias(sizes[COLUMN, i])
        other_rows = sizes[STRATUM, i] - 1
        if sizes[COLUMN, i] == 1 and other_rows:
            odds = (2 * column_pairs + 1) / column_singletons / other_rows
            surprisal += _estimate_unseen_surprisal(odds, other_rows)
        total_mass += masses[i]
        if sizes[ROW, i] == 1:
            singleton_mass += masses[i]
            singleton_entropy += masses[i] * surprisal
        else:
            repeated_entropy += masses[i] * surprisal
            rare_mass += masses[i] * (sizes[ROW, i] < 4)
            rare_entropy += masses[i] * surprisal * (sizes[ROW, i] < 4)
    of_repeated = information[0] / max(repeated_entropy, 1e-300)
    explained = min(max(min(information[1] / max(rare_entropy, 1e-300), of_repeated), 0.0), 1.0)
    imputed = min(2 * rare_mass / singleton_mass, 1.0) ** 2 * explained * singleton_entropy
    # Being a singleton is itself a label, whose information is a lower bound.
    pooled = _estimate_pooled_singletons(cells, masses, sizes, workspace) if information[0] else 0.0
    value = max(imputed, pooled)
    max_value = 1.1 * singleton_entropy * max(math.sqrt(explained), singleton_mass / total_mass)
    return value, (value - max(pooled, 0.0)) / 2, max(max_value - value, 0.0)


@jit_helper
def _count_y_labels(y: np.ndarray, sums: np.ndarray) -> int:
    count = 0
    for code in y:
        count += sums[0, code] == 0
        sums[0, code] = 1.0
    for code in y:
        sums[0, code] = 0.0
    return count


@jit_helper
def _estimate_y_given_x(
    cells: Cells,
    weights: CellWeights,
    y_summary: tuple[float, float],
    value_only: bool,
    workspace: Workspace,
    out: np.ndarray,
) -> None:
    """Write the `TableStatistics` but the null moments. `y_summary` is (free levels, H(Y|Z))."""
    (masses, squares), (free_levels, entropy) = weights, y_summary
    all_margins, cell_values, _, sums, _ = workspace
    # Without cells of one row the model only decides whether there is dependence.
    is_test_only = value_only and not len(squares)
    for mass in masses:
        is_test_only &= mass > 1
    threshold = compute_threshold(len(masses))
    limit = threshold if is_test_only else math.inf
    beta, log_bayes_factor = fit_concentration(cells, weights, limit, workspace)
    mass_margins = count_margins = sizes = all_margins[MASS_MARGINS]
    counts = cell_sizes = masses
    if len(squares):  # the bias corrections need a whole number of effective rows in each cell
        counts, count_margins = cell_values[0], all_margins[COUNT_MARGINS]
        cell_sizes, sizes = cell_values[1], all_margins[CELL_MARGINS]
        for i in range(len(masses)):
            cell_sizes[i] = max(np.rint(masses[i] ** 2 / squares[i]), 1.0)
        fill_margins(cells, cell_sizes, sums, sizes)

    total_mass = row_count = singleton_mass = unit_odds = 0.0
    unit_cells = double_cells = triple_cells = column_singletons = 0
    for i in range(len(masses)):
        total_mass, row_count = total_mass + masses[i], row_count + counts[i]
        singleton_mass += masses[i] * (sizes[ROW, i] == 1)
        column_singletons += sizes[COLUMN, i] == 1
        double_cells += cell_sizes[i] == 2
        triple_cells += cell_sizes[i] == 3
        if cell_sizes[i] == 1 and sizes[ROW, i] > 1 and sizes[COLUMN, i] > 1:
            unit_cells += 1
            unit_odds += (sizes[ROW, i] - 1) * _compute_prior_odds(mass_margins, i)
    explained = 1.0 if log_bayes_factor >= threshold else 0.0
    if explained and not is_test_only:
        margins = (mass_margins, count_margins)
        reduction = compute_entropy_reduction(cells[0], masses, counts, margins, beta) / total_mass
        explained = min(max(reduction, 0.0) / max(entropy, 1e-300), 1.0)
    # From f₂ cells of two rows and f₃ of three, the Poisson law expects 2·f₂²/(3·f₃) unit cells,
    # and the Dirichlet model twice that. Any more come from a background that is independent of y.
    min_triples = max(triple_cells - math.sqrt(triple_cells), 1e-9)
    expected_unit_cells = 4 * (double_cells + 1.0) ** 2 / (3 * min_triples)
    noise_fraction = max(1 - expected_unit_cells / max(unit_cells, 1), 0.0)

    plugin = model_free = rare_information = unseen = noise = unproven = 0.0
    influence_sum = influence_squares = 0.0
    single_row_cells = 0
    for i in range(len(masses)):
        fraction = masses[i] / total_mass
        pointwise = _compute_pointwise_information(masses, mass_margins, i)
        plugin += fraction * pointwise
        is_single_row = cell_sizes[i] == 1 and sizes[ROW, i] > 1
        if sizes[ROW, i] > 1 and sizes[COLUMN, i] > 1:
            pointwise += compute_log_bias(cell_sizes[i]) + compute_log_bias(sizes[STRATUM, i])
            pointwise -= compute_log_bias(sizes[ROW, i]) + compute_log_bias(sizes[COLUMN, i])
            if is_single_row:  # unit cells stand for the empty ones, with odds like those of y
                odds = _compute_prior_odds(mass_margins, i) * (2 * double_cells + 1) / unit_odds
                correction = _estimate_unseen_surprisal(odds, sizes[ROW, i] - 1)
                excess = max(pointwise - correction, 0.0) * noise_fraction
                pointwise -= correction + excess
                unseen, noise = unseen + fraction * correction, noise + fraction * excess
                unproven += fraction * max(pointwise - 1, 0.0)
        else:
            pointwise = 0.0
        single_row_cells += is_single_row
        model_free += fraction * pointwise
        rare_information += masses[i] * pointwise * (sizes[ROW, i] < 4)
        influence = pointwise - is_single_row * explained / 2
        influence_sum += fraction * influence
        influence_squares += fraction * influence**2

    # The model takes p(y) as observed, whose entropy is too low by Miller and Madow's term.
    value = explained * (entropy + free_levels / 2 / row_count)
    value = max(min(max(value, model_free - unseen), model_free), 0.0) * (explained > 0)
    # The factors of the margins are calibrated by benchmarks/coverage_estimate.py.
    lower_margin = unseen * explained / 4 + (1.5 * unproven + noise / 2) * (explained > 0)
    upper_margin = 0.0
    if singleton_mass:
        information = (value * total_mass, rare_information)
        imputed = _estimate_singletons(cells, masses, (mass_margins, sizes), information, workspace)
        value += imputed[0] / total_mass
        lower_margin, upper_margin = lower_margin + imputed[1] / total_mass, imputed[2] / total_mass
    max_value = math.inf if column_singletons else math.log(_count_y_labels(cells[2], sums))
    value = min(value, max_value)
    upper_margin += (noise + max(model_free - value, 0.0) / 4) * (explained > 0)
    out[0], out[1], out[2], out[3] = value, max(plugin, 0.0), max_value, explained
    out[4], out[5], out[6] = free_levels, row_count, max(influence_squares - influence_sum**2, 0.0)
    out[7] = math.sqrt(explained) * 1.5 * single_row_cells**2 / (double_cells + 1)
    out[8], out[9], out[10] = lower_margin, upper_margin, singleton_mass / total_mass


@jit_helper
def _summarize_margin(
    z: np.ndarray, margins: np.ndarray, axis: int, flags: int
) -> tuple[float, float]:
    """Return the degrees of freedom of a margin, and its entropy given z."""
    free_levels = entropy = total = 0.0
    for i in range(len(z)):
        free_levels -= i == 0 or z[i] != z[i - 1]
        if margins[flags, i]:
            free_levels, total = free_levels + 1, total + margins[axis, i]
            entropy += margins[axis, i] * math.log(margins[STRATUM, i] / margins[axis, i])
    return free_levels, entropy / total


@jit_kernel
def estimate_tables(
    cells: Cells,
    weights: CellWeights,
    starts: np.ndarray,
    value_only: bool,
    workspace: Workspace,
    out: np.ndarray,
) -> None:
    """Write to `out[k]` the `TableStatistics` of the cells from `starts[k]` to `starts[k + 1]`.

    The variable with more levels, or else more entropy, is the x of the model. If neither has
    more, the value is the mean of both directions. With `value_only`, only the value and the
    plug-in estimate are valid.
    """
    margins = workspace[0][MASS_MARGINS]
    for k in range(len(out)):
        start, stop = starts[k], starts[k + 1]
        z, x, y = cells[0][start:stop], cells[1][start:stop], cells[2][start:stop]
        masses, squares = table_weights = weights[0][start:stop], weights[1][start:stop]
        fill_margins((z, x, y), masses, workspace[3], margins)
        x_levels, x_entropy = _summarize_margin(z, margins, ROW, IS_FIRST_IN_ROW)
        y_levels, y_entropy = _summarize_margin(z, margins, COLUMN, IS_FIRST_IN_COLUMN)
        lead = (x_levels - y_levels) + (x_entropy - y_entropy) / 100
        summary = (min(x_levels, y_levels), x_entropy if lead < 0 else y_entropy)
        direction_count, value = 2 if abs(lead) <= 1e-14 else 1, 0.0
        for _ in range(direction_count):
            if lead < -1e-14 or direction_count == 2:
                x, y = y, x
            _estimate_y_given_x((z, x, y), table_weights, summary, value_only, workspace, out[k])
            value += out[k, 0] / direction_count
        out[k, 0] = value
        if not value_only:
            counts = workspace[1][0, : len(masses)] if len(squares) else masses
            moments = compute_null_moments((z, x, y), counts, False, workspace)
            for i in range(4):
                out[k, _NULL_MOMENTS_INDEX + i] = moments[i]
