"""Compare two explanations of a noisy column's serial structure: a time series, or sorting.

Each score approximates a log Bayes factor against white noise, in nats.
"""

import functools
import math

import numpy as np
from scipy import fft

_MAX_DEGREE = 10
_MAX_STEPS = 4
"""More steps are taken for a time series that switches between regimes."""


@functools.lru_cache(4)
def _make_spectra(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return frequency bands, and the inverse and log determinant of each spectrum in a grid."""
    starts = np.unique(np.geomspace(1, size - 1, 48).astype(np.intp)) - 1
    widths = np.diff(starts, append=size - 1)
    cosines = np.cos(np.pi * (starts + (widths + 1) / 2) / size)
    coefficients = np.exp(-1 / np.geomspace(1, size / 2, 10))[:, None]
    signals = (1 - coefficients**2) / (1 + coefficients**2 - 2 * coefficients * cosines)
    spectra = 1 + np.geomspace(0.1, 10, 6)[:, None, None] * signals
    return starts, 1 / spectra, np.log(spectra) @ widths


@functools.lru_cache(2)
def _make_polynomials(size: int) -> np.ndarray:
    """Return orthonormal polynomials from degree 1 on `size` equally spaced points, one a row."""
    rows, points = np.ones((_MAX_DEGREE + 1, size)), np.linspace(-1, 1, size)
    rows[0] /= math.sqrt(size)
    norm = 0.0
    for degree in range(_MAX_DEGREE):  # the three-term recurrence of a symmetric weight
        row = points * rows[degree] - norm * rows[degree - 1]
        rows[degree + 1] = row / (norm := math.sqrt((row**2).sum()))
    return rows[1:]


def _score_autoregression(values: np.ndarray) -> float:
    """Average Whittle's likelihood of AR(1) plus white noise over a grid of its parameters."""
    starts, inverses, log_determinants = _make_spectra(len(values))
    energies = np.add.reduceat(fft.dct(values, norm="ortho")[1:] ** 2, starts)
    log_variances = np.log(inverses @ energies / energies.sum())
    gains = -((len(values) - 1) * log_variances + log_determinants) / 2
    return float(np.logaddexp.reduce(gains, axis=None)) - math.log(gains.size)


def _compute_step_gains(values: np.ndarray) -> np.ndarray:
    """Return the sum of squares that each successive step of a binary segmentation explains."""
    sums = np.append(0, values.cumsum())

    def find_best_step(low: int, high: int) -> tuple[float, int, int, int]:
        """Return the gain and position of the best step from `low` to `high`, and those bounds."""
        offsets, length = np.arange(float(high - low)), high - low
        contrasts = (sums[low:high] - sums[low]) * length - (sums[high] - sums[low]) * offsets
        squares = contrasts**2 / np.maximum(offsets * (length - offsets) * length, 1)
        return squares.max(initial=0), low + int(squares.argmax()) if length else low, low, high

    steps, gains = [find_best_step(0, len(values))], []
    for _ in range(min(_MAX_STEPS, len(values) // 16)):
        steps.remove(best := max(steps))
        gain, cut, low, high = best
        steps += [find_best_step(low, cut), find_best_step(cut, high)]
        gains.append(gain)
    return np.array(gains)


def compute_series_evidence(values: np.ndarray) -> float:
    """Return the log Bayes factor of a time series against a polynomial trend or a few steps.

    `values` are centered. By Schwarz's criterion a coefficient costs half the log of the row
    count, and a step also costs its position.
    """
    size, total, best = len(values), float((values**2).sum()), 0.0
    trend_gains = np.einsum("ij,j", _make_polynomials(size), values) ** 2
    for gains, cost in [(trend_gains, 0.5), (_compute_step_gains(values), 1.25)]:
        remainders = np.maximum(1 - gains.cumsum() / total, 1e-12)
        penalties = cost * math.log(size) * np.arange(1, len(gains) + 1)
        best = max(best, (-size / 2 * np.log(remainders) - penalties).max())
    return _score_autoregression(values) - best
