"""Entropy from the counts of labels."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.estimate import Z_95, Estimate
from ..._kernels.counting.special import compute_scaled_exp1
from ..common.intervals import compute_weighted_variance, extend_interval, get_singleton_notes
from ..common.samples import Sample, validate_integer, validate_unused_options
from .cells import WeightedCounts

_DEFAULT_METHOD = "chao-wang-jost"
_HEAD_STEPS = np.arange(1.0, 201.0)


class FrequencySpectrum(NamedTuple):
    """Each distinct count, how many labels have it, and their totals."""

    counts: np.ndarray
    multiplicities: np.ndarray
    n: float
    alphabet: float

    @classmethod
    def from_counts(cls, counts: np.ndarray, alphabet: int | None = None) -> FrequencySpectrum:
        """Build the spectrum of positive `counts`, over an alphabet of this size."""
        counts = np.sort(counts)
        lasts = np.append(np.flatnonzero(counts[1:] != counts[:-1]), len(counts) - 1)
        multiplicities = lasts + 1.0
        multiplicities[1:] -= lasts[:-1] + 1
        total, size = float(counts.sum()), float(alphabet or len(counts))
        return cls(counts[lasts].astype(np.float64), multiplicities, total, size)

    def count_rare_labels(self) -> tuple[float, float]:
        """Return the number of labels that occur once, and twice, for whole counts."""
        rarest = dict(zip(self.counts[:2].tolist(), self.multiplicities[:2].tolist(), strict=True))
        return rarest.get(1, 0.0), rarest.get(2, 0.0)

    def average_over_rows(self, values: np.ndarray) -> float:
        """Return the mean over the rows of a value for each count."""
        return float((self.multiplicities * self.counts * values).sum() / self.n)

    def append_unseen(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the counts and multiplicities, with the unseen labels of the alphabet."""
        unseen_count = self.alphabet - self.multiplicities.sum()
        return np.append(self.counts, 0), np.append(self.multiplicities, unseen_count)


def _estimate_plugin(p: FrequencySpectrum) -> float:
    other_counts = p.n - p.counts
    if p.multiplicities[-1] == 1:  # a direct sum for the commonest label avoids cancellation
        other_counts[-1] = (p.multiplicities[:-1] * p.counts[:-1]).sum()
    return p.average_over_rows(np.log1p(other_counts / p.counts))


def _estimate_miller_madow(p: FrequencySpectrum) -> float:
    return _estimate_plugin(p) + (float(p.multiplicities.sum()) - 1) / (2 * p.n)


def _estimate_grassberger(p: FrequencySpectrum) -> float:
    """Apply the estimator of Grassberger (2003), whose G(n) is ψ(⌊n/2⌋ + ½) + ln 2."""
    return math.log(p.n / 2) - p.average_over_rows(special.digamma(p.counts // 2 + 0.5))


def _estimate_chao_shen(p: FrequencySpectrum) -> float:
    fractions = (1 - min(p.count_rare_labels()[0], p.n - 1) / p.n) * p.counts / p.n
    seen_probabilities = -np.expm1(p.n * np.log1p(-fractions))
    return float((p.multiplicities * special.entr(fractions) / seen_probabilities).sum())


def _estimate_unseen_entropy(n: float, singletons: float, doubletons: float) -> float:
    """Return the unseen-label term of Chao, Wang and Jost (2013): f₁/n·Σ (1 − A)ʲ/(n − 1 + j)."""
    # The odds are (1 − A)/A.
    odds = (n - 1) * (singletons / doubletons if doubletons > 0 else singletons - 1) / 2
    if singletons <= 0 or odds <= 0:
        return 0.0
    rate, start = math.log1p(1 / odds), n - 0.5 + len(_HEAD_STEPS)
    head = np.add.reduce(np.exp(-rate * _HEAD_STEPS) / (n - 1 + _HEAD_STEPS))
    # The rest of the sum is an integral, with a midpoint correction.
    tail = compute_scaled_exp1(rate * start) - (rate + 1 / start) / (24 * start)
    return float(singletons / n * (head + math.exp(-rate * (len(_HEAD_STEPS) + 0.5)) * tail))


def _estimate_chao_wang_jost(p: FrequencySpectrum) -> float:
    seen = p.average_over_rows(special.digamma(p.n) - special.digamma(p.counts))
    return seen + _estimate_unseen_entropy(p.n, *p.count_rare_labels())


def _estimate_shrinkage(p: FrequencySpectrum) -> float:
    """Apply James-Stein shrinkage toward the uniform distribution (Hausser and Strimmer, 2009)."""
    counts, multiplicities = p.append_unseen()
    fractions = counts / p.n
    distance = (p.n - 1) * (multiplicities * (fractions - 1 / p.alphabet) ** 2).sum()
    variance = 1 - (multiplicities * fractions**2).sum()
    shrinkage = min(variance / distance, 1.0) if distance else 1.0
    fractions = shrinkage / p.alphabet + (1 - shrinkage) * fractions
    return float((multiplicities * special.entr(fractions)).sum())


def _trigamma(x: np.ndarray) -> np.ndarray:
    return special.zeta(2, x)


def _compute_posterior_moments(p: FrequencySpectrum, mixed: bool) -> tuple[float, float]:
    """Return the mean and deviation of the entropy under a symmetric Dirichlet prior.

    Its concentration maximizes the likelihood, or is `mixed` over a prior that is flat in the
    expected entropy (Nemenman, Shafee and Bialek, 2002).
    """
    low, high = math.log(1e-6 / p.alphabet), math.log(1e7)
    for _ in range(3):  # the evidence can be sharply peaked, so the grid is refined around it
        logs = np.linspace(low, high, 81)
        prior = np.exp(logs)
        log_weights = special.betaln(p.alphabet * prior, p.n)
        log_weights -= special.betaln(prior[:, None], p.counts) @ p.multiplicities
        if mixed:
            slope = p.alphabet * _trigamma(p.alphabet * prior + 1) - _trigamma(prior + 1)
            log_weights += logs + np.log(np.maximum(slope, 1e-300))
        retained = np.flatnonzero(log_weights >= log_weights.max() - 25 * mixed)
        low, high = logs[max(retained[0] - 1, 0)], logs[min(retained[-1] + 1, len(logs) - 1)]
    weights = np.exp(log_weights[retained] - log_weights.max())
    counts, multiplicities = p.append_unseen()
    a, total = prior[retained, None] + counts, p.alphabet * prior[retained] + p.n
    surprisals = special.digamma(total + 1)[:, None] - special.digamma(a + 1)
    means = (a * surprisals) @ multiplicities / total
    deviations = (surprisals - means[:, None]) ** 2 + (a + 1) * _trigamma(a + 1)
    variances = (a * deviations) @ multiplicities / total / (total + 1) - _trigamma(total + 1)
    variance = np.average(variances, weights=weights) + compute_weighted_variance(means, weights)
    return float(np.average(means, weights=weights)), math.sqrt(max(variance, 0.0))


METHODS: dict[str, Callable[[FrequencySpectrum], float]] = {
    _DEFAULT_METHOD: _estimate_chao_wang_jost,
    "plugin": _estimate_plugin,
    "miller-madow": _estimate_miller_madow,
    "grassberger": _estimate_grassberger,
    "chao-shen": _estimate_chao_shen,
    "shrink": _estimate_shrinkage,
    "dirichlet": lambda p: _compute_posterior_moments(p, mixed=False)[0],
    "nsb": lambda p: _compute_posterior_moments(p, mixed=True)[0],
}
ALPHABET_METHODS = ("shrink", "dirichlet", "nsb")


def validate_alphabet_size(size: int | None, labels: int, method: str) -> int | None:
    """Check that `method` takes an alphabet `size`, and that it covers the observed `labels`."""
    if method not in ALPHABET_METHODS:
        validate_unused_options(method, alphabet_size=size)
    if size is not None and validate_integer(size, "alphabet_size", maximum=1e100) < labels:
        raise ValueError(f"alphabet_size is {size}, but {labels} different labels occur")
    return size and int(size)


def _apply_method(observed: WeightedCounts, spectrum: FrequencySpectrum, method: str) -> float:
    if spectrum.alphabet == 1 or (len(observed.masses) == 1 and method not in ALPHABET_METHODS):
        return 0.0
    if observed.squares is None:
        return METHODS[method](spectrum)
    # The weights give the fractions, and the rows' effective numbers give the correction.
    correction = METHODS[method](spectrum) - _estimate_plugin(spectrum)
    return _estimate_plugin(FrequencySpectrum.from_counts(observed.masses)) + correction


def compute_entropy_value(
    observed: WeightedCounts, method: str, alphabet: int | None = None
) -> float:
    """Return the estimate in nats, for counts with no empty cell."""
    spectrum = FrequencySpectrum.from_counts(observed.compute_effective_counts(), alphabet)
    return _apply_method(observed, spectrum, method)


def _compute_jackknife_variance(
    observed: WeightedCounts, p: FrequencySpectrum, unseen: float
) -> float:
    """Return the variance of one row's influence on the default, whose unseen term is `unseen`."""
    singletons, doubletons = p.count_rare_labels()
    influence = -special.digamma(p.counts) - (p.counts > 1)
    for index, count in enumerate(p.counts[: 3 * bool(singletons)].tolist()):
        if count <= 3:  # without the row, its label has one row less
            one, two = (count == 2) - (count == 1), (count == 3) - (count == 2)
            without = _estimate_unseen_entropy(p.n, singletons + one, doubletons + two)
            influence[index] += p.n * (unseen - without)
    if observed.squares is None:
        return compute_weighted_variance(influence, p.counts * p.multiplicities)
    counts = observed.compute_effective_counts()
    influence = influence[p.counts.searchsorted(counts)] - np.log(observed.masses / counts)
    return compute_weighted_variance(influence, observed.masses)


def estimate_entropy(
    sample: Sample,
    observed: WeightedCounts,
    requested_method: str | None,
    alphabet: int | None = None,
) -> Estimate:
    """Estimate the entropy. The interval is the default's, extended to another method's value."""
    observed, method = observed.drop_empty(), requested_method or _DEFAULT_METHOD
    label_count, n = len(observed.masses), observed.compute_effective_size()
    alphabet = validate_alphabet_size(alphabet, label_count, method)
    p = FrequencySpectrum.from_counts(observed.compute_effective_counts(), alphabet)
    center = _apply_method(observed, p, _DEFAULT_METHOD)
    value = center if method == _DEFAULT_METHOD else _apply_method(observed, p, method)
    singletons, doubletons = p.count_rare_labels()
    unseen = _estimate_unseen_entropy(p.n, singletons, doubletons)
    jackknife = _compute_jackknife_variance(observed, p, unseen) / n
    # The jackknife counts the second-order noise, the only noise of a uniform source, twice.
    uniform_variance = (label_count - 1) / (2 * n * n)
    stderr = math.sqrt(max(jackknife - uniform_variance, jackknife / 2, uniform_variance))
    low, high = center - Z_95 * stderr, center + Z_95 * stderr + unseen / 2
    rate = min(3 / n, 0.5)  # a label this rare is absent from one sample in twenty
    high = max(high, -rate * math.log(rate) - (1 - rate) * math.log1p(-rate))
    if method == "nsb" and alphabet and alphabet > 1 and observed.squares is None:
        stderr = _compute_posterior_moments(p, mixed=True)[1]
        low, high = value - Z_95 * stderr, value + Z_95 * stderr
    if requested_method is None and not unseen:
        value = min(value, math.log(label_count))  # the maximum for this many labels
    bounds = max(low, 0.0), min(high, math.log(alphabet or math.inf))
    notes = (*sample.notes, *get_singleton_notes(singletons, sample.n))
    return Estimate(value, stderr, extend_interval(value, bounds), method, sample.n, notes)
