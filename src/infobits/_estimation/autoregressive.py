"""The entropy and the total correlation of a categorical table whose rows seldom repeat.

By the chain rule, the total correlation is the sum of what each column shares with the earlier
ones. A held-out model of each column bounds that from below, and so the entropy from above. Each
model is a ratio to the column's marginal distribution, so an independent column costs nothing.
"""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._core.estimate import Estimate
from .._core.factorize import Codes, combine_codes
from .._render.progress import show_progress
from .common.clusters import compute_mean_variance, estimate_fitting_loss, split_into_folds
from .common.intervals import ONE_SIDED_Z_95
from .common.samples import Sample, are_counts
from .continuous.blas import limit_blas_threads
from .continuous.features import compute_critical_value, standardize_rows
from .continuous.mixture import cluster_points, cross_fit_mixtures, normalize_log_weights
from .discrete.cells import count_labels
from .discrete.entropy import estimate_entropy

_FOLD_COUNT = 4
_MAX_ROWS = 1 << 15
_MAX_INDICATORS = 4096
_MAX_LEVELS = 32
_MAX_ITERATIONS = 30
_CANDIDATE_COUNT = 4
_PAIR_WINDOW, _PAIR_ROWS = 64, 2048
_PROGRESS_VALUES = 1 << 19
_CONCENTRATIONS = 4.0 ** np.arange(-3, 6)[:, None]


class _LatentClasses:
    """A mixture of independent columns, fitted by EM to indicators with the means `frequencies`."""

    def __init__(
        self, frequencies: np.ndarray, points: np.ndarray, count: int, rng: np.random.Generator
    ) -> None:
        responsibilities, previous = cluster_points(points, count, rng), -math.inf
        concentration = len(frequencies) / frequencies.sum()  # one pseudo-row for each level
        for _ in range(_MAX_ITERATIONS):
            sizes = responsibilities.sum(1, keepdims=True)
            counts = responsibilities.astype(np.float32) @ points
            self.ratios = (counts / frequencies + concentration) / (sizes + concentration)
            self.weights = (sizes + 1) / (len(points) + count)
            responsibilities, logs = normalize_log_weights(self._compute_log_joint(points))
            if logs.mean() < previous + 1e-3:
                break
            previous = logs.mean()

    def _compute_log_joint(self, points: np.ndarray) -> np.ndarray:
        return np.log(self.ratios, dtype=np.float32) @ points.T + np.log(self.weights)

    def compute_log_densities(self, points: np.ndarray) -> np.ndarray:
        return normalize_log_weights(self._compute_log_joint(points))[1]


def _pool_rare_labels(codes: Codes, max_levels: int) -> Codes:
    """Renumber the labels by descending frequency, and merge all but the first `max_levels` − 1."""
    ranks = np.argsort(np.argsort(-codes.count_occurrences(), kind="stable"))
    return Codes(np.minimum(ranks, max_levels - 1)[codes.values], min(codes.size, max_levels))


class _Chain:
    """Cross-fitted predictions of each column from the earlier ones.

    An array of ratios has two rows: under the model that excludes each row's fold, and under one
    that includes it.
    """

    def __init__(self, sample: Sample, seed: int) -> None:
        self.sample, self.seed = sample, seed
        self.columns = [column.codes.drop_unused() for column in sample.columns]
        self.fold_rows = split_into_folds(sample, _FOLD_COUNT, seed)
        self.folds = np.empty((2, sample.n), np.intp)
        for index, rows in enumerate(self.fold_rows):
            self.folds[:, rows] = [[index], [(index + 1) % _FOLD_COUNT]]
        max_levels = min(max(_MAX_INDICATORS // len(self.columns), 2), _MAX_LEVELS)
        self.pooled = [_pool_rare_labels(codes, max_levels) for codes in self.columns]
        self.starts = np.cumsum([0, *(codes.size for codes in self.pooled[:-1])])
        indicators = [codes.values == np.c_[: codes.size] for codes in self.pooled]
        self.indicators = np.concatenate(indicators, dtype=np.float32)

    def generate_parents(self) -> Iterator[tuple[int, list[list[int]]]]:
        """Yield the columns along a maximum spanning tree (Chow and Liu, 1968).

        Each comes with the sets of earlier columns that may predict it: the most dependent ones,
        the first one's own parent, and the pair with the strongest interaction.
        """
        scores = standardize_rows(self.indicators.copy())
        squares = (scores @ scores.T) ** 2 / (self.sample.n * self.sample.design_effect)
        sizes = np.array([codes.size for codes in self.pooled])
        cell_counts = np.outer(sizes, sizes)
        sums = np.add.reduceat(np.add.reduceat(squares, self.starts), self.starts, 1)
        strengths = (sums / cell_counts - 1) * np.sqrt(np.outer(sizes - 1, sizes - 1))
        strengths *= strengths > compute_critical_value(len(sizes), 0.2) ** 2
        leading = scores[self.starts, :: self.sample.n // _PAIR_ROWS + 1]
        order, tree_parents, links = list[int](), {}, np.zeros(len(sizes))
        for _ in sizes:
            index = int(links.argmax())  # of independent columns, the first
            ranked = np.take(order, np.argsort(-strengths[index, order])[:_CANDIDATE_COUNT])
            candidates = [[int(other)] for other in ranked if strengths[index, other]]
            tree_parents[index] = candidates[:1]
            candidates[1:1] = tree_parents[candidates[0][0]] if candidates else []
            if len(recent := order[-_PAIR_WINDOW:]) > 1:
                moments = np.abs(np.triu((leading[recent] * leading[index]) @ leading[recent].T, 1))
                candidates.append([recent[i] for i in divmod(moments.argmax(), len(recent))])
            yield index, candidates
            order.append(index)
            links = np.maximum(links, strengths[index])
            links[order] = -1

    def count_training_rows(self, codes: Codes) -> np.ndarray:
        """Count the rows with each row's code, among those that each of its models is fitted to."""
        keys = codes.values.astype(np.intp) * _FOLD_COUNT + self.folds
        counts = np.bincount(keys[0], minlength=codes.size * _FOLD_COUNT).reshape(codes.size, -1)
        return (counts.sum(1, keepdims=True) - counts).take(keys)

    def refine_ratios(self, ratios: np.ndarray, target: Codes, context: Codes) -> np.ndarray:
        """Count `target` within each `context`, with `ratios` as the mean of a Dirichlet prior."""
        sizes = self.count_training_rows(context)
        counts = self.count_training_rows(combine_codes([context, target]))
        counts = counts * (self.sample.n / target.count_occurrences())[target.values]
        rows = 0, slice(None, None, self.sample.n // _PAIR_ROWS + 1)
        trials = (counts[rows] + _CONCENTRATIONS * ratios[rows]) / (sizes[rows] + _CONCENTRATIONS)
        concentration = _CONCENTRATIONS[np.log(trials).sum(1).argmax()]
        return (counts + concentration * ratios) / (sizes + concentration)

    def compute_log_ratios(self) -> Iterator[np.ndarray]:
        """Yield each column's log ratios: by latent classes, refined by counts among parents."""
        row_count, points = self.sample.n, self.indicators.T
        fit_model = functools.partial(_LatentClasses, points.mean(0))
        models = cross_fit_mixtures(fit_model, points, self.fold_rows, row_count // 30, self.seed)
        class_ratios = np.concatenate([model.ratios.T for model in models], dtype=np.float32)
        posteriors = np.array([model.weights[:, 0] for model in models], np.float32)[self.folds]
        # The best of this many useless contexts gains about the logarithm of their number.
        min_gain = (2 * math.log(len(self.columns)) + 2) * self.sample.design_effect / row_count
        for index, candidates in self.generate_parents():
            levels = self.starts[index] + self.pooled[index].values
            posteriors *= class_ratios[self.folds * points.shape[1] + levels]
            ratios = posteriors.sum(2, dtype=np.float64)
            posteriors /= ratios[..., None].astype(np.float32)
            if posteriors.shape[2] == 1 or np.log(ratios[0]).mean() < 0:
                ratios[:] = 1
            gain, parents = np.log(ratios[0]).mean(), list[int]()
            for candidate in candidates:
                added = [other for other in candidate if other not in parents]
                if added:
                    context = combine_codes([self.columns[other] for other in parents + added])
                    refined = self.refine_ratios(ratios, self.columns[index], context)
                    if (refined_gain := np.log(refined[0]).mean()) > gain + min_gain:
                        ratios, gain, parents = refined, refined_gain, parents + added
            yield np.log(ratios)

    def mix_with_repeats(self, surprisals: np.ndarray, rows: Codes) -> np.ndarray:
        """Mix a model with the frequencies of whole rows, in the proportion that predicts best."""
        counts = self.count_training_rows(rows)[0]
        sizes = self.sample.n - np.bincount(self.folds[0])[self.folds[0]]
        odds = 4.0 ** np.c_[-4:2]
        with np.errstate(divide="ignore"):
            trials = np.log1p(odds) - np.logaddexp(np.log(odds * counts / sizes), -surprisals)
        return min([surprisals, *trials], key=np.mean)


def _draw_unweighted_rows(sample: Sample, seed: int) -> Sample:
    """Draw at most `_MAX_ROWS` rows that follow the weighted distribution."""
    rng, weights = np.random.default_rng(seed), sample.weights
    if weights is None and sample.n <= _MAX_ROWS:
        return sample
    rows = np.sort(rng.choice(sample.n, min(sample.n, _MAX_ROWS), replace=False))
    if weights is not None and are_counts(weights):
        rows = weights.cumsum().searchsorted(rows, "right")
    elif weights is not None:  # rejection sampling
        keys = rng.random(len(rows)) / weights[rows]
        rows = rows[keys <= max(1 / weights.max(), np.sort(keys)[: 2 * _FOLD_COUNT][-1])]
    return replace(sample.take_rows(rows), weights=None)


def _is_equiprobable(counts: np.ndarray) -> bool:
    """Test whether no more rows occur once than if the rare ones had one Poisson rate."""
    once, twice, thrice = (int(np.count_nonzero(counts == count)) or 1 for count in (1, 2, 3))
    noise = math.sqrt(1 / once + 4 / twice + 1 / thrice)
    return thrice >= 10 and math.log(1.5 * once * thrice / twice**2) < 2 * noise


@limit_blas_threads()
def estimate_table(original: Sample, seed: int) -> tuple[Estimate, Estimate]:
    """Bound the joint entropy of categorical columns, and their total correlation, in nats."""
    original.require_rows(2 * _FOLD_COUNT, "autoregressive")
    sample = _draw_unweighted_rows(original, seed)
    chain, joint = _Chain(sample, seed), combine_codes([c.codes for c in original.columns])
    independent, information = np.zeros((2, sample.n))
    marginal_bias = fitting_loss = 0.0
    is_long = sample.n * len(sample.columns) > _PROGRESS_VALUES
    with show_progress("Fitting a model", len(sample.columns), is_long) as advance:
        for held_out, fitted in chain.compute_log_ratios():
            information += held_out
            fitting_loss += estimate_fitting_loss((fitted - held_out).mean(), held_out.mean())
            advance(1)
    for codes in chain.columns:
        surprisals = np.log(sample.n / codes.count_occurrences())[codes.values]
        independent += surprisals
        value = estimate_entropy(sample, count_labels(codes, None), "chao-wang-jost").value
        marginal_bias += (value - surprisals.mean()) * sample.design_effect
    rows = joint if sample is original else combine_codes(chain.columns)
    terms = chain.mix_with_repeats(independent - information, rows)
    counts = count_labels(joint, original.weights, original.groups)
    table, repeats = estimate_entropy(original, counts, None), counts.compute_effective_counts()
    # The table's estimate rests on the rows that occur twice, whose number has a Poisson error.
    low = max(table.interval[0] - 2 / math.sqrt(np.count_nonzero(repeats > 1) + 1), 0.0)
    value = float(terms.mean()) + marginal_bias - fitting_loss
    if _is_equiprobable(repeats) and value > table.interval[1]:
        value = table.value
    # The marginal entropies are uncertain by about half of their own bias correction.
    stderr = math.sqrt(compute_mean_variance(terms, sample.groups))
    high = float(terms.mean()) + 1.5 * marginal_bias + ONE_SIDED_Z_95 * stderr
    entropy = Estimate(
        value, stderr, (min(low, value), high), "autoregressive", original.n, original.notes
    )
    total = float(independent.mean()) + marginal_bias
    stderr = math.sqrt(compute_mean_variance(independent - terms, sample.groups))
    information_low = float((independent - terms).mean()) - ONE_SIDED_Z_95 * stderr
    margin = ONE_SIDED_Z_95 * math.sqrt(compute_mean_variance(independent, sample.groups))
    value = max(total - value, 0.0)
    interval = max(information_low, 0.0), max(total + margin + marginal_bias / 2 - low, value)
    correlation = replace(entropy, value=value, stderr=stderr, interval=interval, bound="lower")
    return replace(entropy, bound="upper"), correlation
