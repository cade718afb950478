"""A cross-fitted InfoNCE lower bound on the mutual information between two wide variables.

The critic is the best Gaussian one on canonical variates of several bases. A small network then
refines it, if a pilot run on one fold shows that there is more to learn.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._core.threads import map_parallel
from ..._render.progress import show_progress
from ..common.clusters import split_into_folds
from ..common.columns import Column
from ..common.samples import Sample, Variable
from .blas import limit_blas_threads
from .canonical import Basis, Variates, add_radii, make_dense_bases, make_screened_basis
from .features import Features
from .network import (
    SELECTION_CANDIDATES,
    Embeddings,
    NeuralCritic,
    compute_infonce_terms,
    round_to_tile,
)
from .screening import Screening, screen_features, select_columns

_FOLD_COUNT = 4
_PROGRESS_VALUES = 1 << 21
_MIN_NETWORK_FOLD_ROWS = 50
_MIN_GAIN = 0.004
_MAX_NETWORK_VARIATES = 60
_MAX_SELECTION_ROWS = 8192
_MAX_CANDIDATES = 4096
_NARROW_FEATURES = 10
_WIDE_FEATURES = 48


class CriticFit(NamedTuple):
    """The held-out results of a critic, in nats."""

    terms: np.ndarray
    """Each row's InfoNCE term, in the sample's row order."""
    generalization_gap: float
    """How much higher the mean term is on rows that the critic was fitted to."""
    fold_rows: list[np.ndarray]
    embeddings: Sequence[Embeddings]
    """For each fold, the embeddings of its rows."""
    variates: list[Variates]
    """For each fold, the linear canonical variates of its rows."""
    screened_columns: list[Variable]
    is_linear: bool
    """Whether no nonlinear critic did better than a Gaussian one."""


class _FoldCritic(NamedTuple):
    embed_rows: Callable[[np.ndarray], Embeddings]
    optimism: float = 0.0
    """The expected gain in a term from parameters that were estimated on the fold itself."""


class _GaussianFit(NamedTuple):
    score: float
    critics: list[_FoldCritic]
    variates: list[Variates]
    bases: list[Basis]
    sharpness: float


def _embed_variates(
    variates: Variates, sharpness: float, rows: np.ndarray | slice, spare: int = 0
) -> Embeddings:
    """Embed so that the score is `sharpness` × (log N(v; ρu, 1 − ρ²) − log N(v; 0, 1))."""
    u, v, rho = variates.x[:, rows].T, variates.y[:, rows].T, variates.correlations
    a, b = np.zeros((2, len(u), round_to_tile(len(rho) + 1 + spare)), np.float32)
    scales = np.sqrt(sharpness / (1 - rho**2)).astype(np.float32)
    a[:, : len(rho)], b[:, : len(rho)] = u * (rho * scales).astype(np.float32), v * scales
    b[:, -1] = np.einsum("ij,ij->i", v, v) * (sharpness / 2)
    return a, b


def _select_sharpness(variates: Variates, fold: slice) -> float:
    """Soften a Gaussian critic that is overconfident, as it is where the data is not Gaussian."""
    rows, best = slice(fold.start, min(fold.stop, fold.start + 1024)), (-math.inf, 1.0)
    for sharpness in 0.6 ** np.arange(8):
        embeddings = _embed_variates(variates, sharpness, rows)
        score = float(compute_infonce_terms(embeddings, SELECTION_CANDIDATES).mean())
        if score < best[0] + _MIN_GAIN:
            break
        best = score, float(sharpness)
    return best[1]


def _collect_inputs(
    side: Features, screening: Screening, variates: np.ndarray, is_wide: bool
) -> np.ndarray:
    parts, count = [side.radius, screening.directions], len(side.values)
    if count > _NARROW_FEATURES:
        parts.append(variates)
    if count <= (_WIDE_FEATURES if is_wide else _NARROW_FEATURES):
        parts.append(side.values)
    elif is_wide:
        parts += [side.values[screening.indices[:16]], side.components[0][:32]]
    elif len(screening.indices) <= _NARROW_FEATURES:
        parts.append(side.values[screening.indices])
    return np.concatenate(parts)


class _CrossFit:
    """Both sides' features, with rows arranged so that each fold is a slice."""

    def __init__(self, x: Features, y: Features, fold_sizes: Sequence[int], seed: int) -> None:
        self.x, self.y, self.seed = x, y, seed
        offsets = itertools.accumulate(fold_sizes, initial=0)
        self.folds = list(itertools.starmap(slice, itertools.pairwise(offsets)))
        map_parallel(lambda side: side.components, [x, y])
        self.screenings = screen_features(x, y, self.folds)

    def score_critics(self, critics: Sequence[_FoldCritic], shift: int = 0) -> float:
        """Return the mean term of each fold under the critic of the fold `shift` after it."""
        total = 0.0
        for index, fold in enumerate(self.folds):
            critic = critics[(index + shift) % len(critics)]
            rows = np.arange(fold.start, min(fold.stop, fold.start + _MAX_SELECTION_ROWS))
            terms = compute_infonce_terms(critic.embed_rows(rows), SELECTION_CANDIDATES)
            total += terms.mean() - critic.optimism * (not shift)
        return float(total) / len(self.folds)

    def make_screened_bases(self, expand: bool) -> list[Basis]:
        """Return each fold's screened basis. Folds that selected the same features share one."""
        bases, keys = dict[object, Basis](), []
        for index, sides in enumerate(self.screenings):
            has_directions = any(len(side.directions) for side in sides)
            keys.append(index if has_directions else tuple(frozenset(s.indices) for s in sides))
            if keys[-1] not in bases:
                bases[keys[-1]] = make_screened_basis(self.x, self.y, sides, expand)
        return [bases[key] for key in keys]

    def extend_bases(self, bases: list[Basis]) -> list[Basis]:
        """Add the radii to each distinct basis of the folds."""
        distinct = {id(basis): basis for basis in bases}
        extended = {key: add_radii(basis, self.x, self.y) for key, basis in distinct.items()}
        return [extended[id(basis)] for basis in bases]

    def select_gaussian_critics(self) -> tuple[_GaussianFit, _GaussianFit, _GaussianFit]:
        """Return the best linear fit, the best of all, and the one that a network starts from."""
        options = [[basis] * len(self.folds) for basis in make_dense_bases(self.x, self.y)]
        selected_count = sum(len(s.indices) + len(s.directions) for s in self.screenings[0])
        if 0 < selected_count < 0.8 * (len(self.x.scores) + len(self.y.scores)):
            options.append(self.make_screened_bases(expand=False))
        linear = max(map_parallel(self.fit_gaussian_critics, options), key=lambda fit: fit.score)
        # A radius or a cosine counts linear information twice, so each must add some of its own.
        with_radii = [self.extend_bases(linear.bases)] if len(self.x.radius) else []
        with_cosines = [self.make_screened_bases(expand=True)] if selected_count else []
        best = start = linear
        for index, fit in enumerate(
            map_parallel(self.fit_gaussian_critics, with_radii + with_cosines)
        ):
            if fit.score > best.score + _MIN_GAIN:
                # A network trains better without cosines, unless they carry most of the signal.
                start = fit if index < len(with_radii) or fit.score > 3 * best.score else start
                best = fit
        return linear, best, start

    def fit_gaussian_critics(self, bases: list[Basis]) -> _GaussianFit:
        variates = [bases[i].fit_variates([fold]) for i, fold in enumerate(self.folds)]
        is_empty = not any(len(part.correlations) for part in variates)
        sharpness = 1.0 if is_empty else _select_sharpness(variates[0], self.folds[0])
        critics = [
            _FoldCritic(
                functools.partial(_embed_variates, part, sharpness),
                len(part.correlations) * self.x.design_effect / 2 / (fold.stop - fold.start),
            )
            for part, fold in zip(variates, self.folds, strict=True)
        ]
        score = 0.0 if is_empty else self.score_critics(critics)
        return _GaussianFit(score, critics, variates, bases, sharpness)

    def train_network(self, start: _GaussianFit, index: int, is_wide: bool) -> NeuralCritic:
        """Train for one fold. Part of the next fold stops the training."""
        fold, following = self.folds[index], self.folds[(index + 1) % len(self.folds)]
        size = min((following.stop - following.start) // 2, 2048)
        validation = slice(following.start, following.start + size)
        variates = start.bases[index].fit_variates([validation, fold])
        variates = Variates(*(part[:_MAX_NETWORK_VARIATES] for part in variates))
        rows = np.arange(self.x.scores.shape[1])
        x_inputs = _collect_inputs(self.x, self.screenings[index][0], variates.x, is_wide)
        y_inputs = _collect_inputs(self.y, self.screenings[index][1], variates.y, is_wide)
        return NeuralCritic(
            (x_inputs, y_inputs),
            _embed_variates(variates, start.sharpness, slice(None), spare=3),
            np.delete(rows, np.r_[validation, fold]),
            rows[validation],
            np.random.default_rng([self.seed, index, is_wide]),
        )

    def fit_neural_critics(self, start: _GaussianFit) -> list[_FoldCritic] | None:
        """Return None unless a pilot network is significantly better than its starting point."""
        if min(fold.stop - fold.start for fold in self.folds) < _MIN_NETWORK_FOLD_ROWS:
            return None
        width = max(len(self.x.values), len(self.y.values))
        # If a few screened features beat all of them together, the others are left out here too.
        is_sparse = 4 * len(start.bases[0].x) < len(self.x.scores) and start.score > 0.1
        options = [False, True] if width > _NARROW_FEATURES and not is_sparse else [False]
        pilots = map_parallel(lambda is_wide: self.train_network(start, 0, is_wide), options)
        best = int(np.argmax([pilot.gains.mean() for pilot in pilots]))
        gains = pilots[best].gains
        if not gains.mean() > max(_MIN_GAIN, min(1.5 * gains.std() / math.sqrt(len(gains)), 0.02)):
            return None
        train_fold = functools.partial(self.train_network, start, is_wide=options[best])
        others = map_parallel(train_fold, range(1, len(self.folds)))
        return [_FoldCritic(network.embed_rows) for network in [pilots[best], *others]]


@limit_blas_threads()
def fit_critic(x: Sequence[Column], y: Sequence[Column], sample: Sample, seed: int) -> CriticFit:
    """Fit a critic that picks each row's `y` among candidates, given its `x`."""
    fold_rows = split_into_folds(sample, _FOLD_COUNT, seed)
    order = np.concatenate(fold_rows)
    is_long = sample.n * (len(x) + len(y) + 8) > _PROGRESS_VALUES
    with show_progress("Fitting a critic", 3, is_long) as advance:
        sides = [Features(side, order, sample.design_effect) for side in (x, y)]
        fit = _CrossFit(sides[0], sides[1], [len(rows) for rows in fold_rows], seed)
        advance(1)
        linear, best, start = fit.select_gaussian_critics()
        advance(1)
        score, critics = best.score, best.critics
        networks = fit.fit_neural_critics(start)
        if networks and (network_score := fit.score_critics(networks)) > score:
            score, critics = network_score, networks
    # K candidates lower the bound by about χ²/2K, and χ² is about exp(2·I) for a Gaussian.
    candidate_count = int(min(max(150 * math.exp(min(2 * score, 9)), 256), _MAX_CANDIDATES))

    def evaluate_fold(index: int) -> tuple[Embeddings, np.ndarray]:
        fold, critic = fit.folds[index], critics[index]
        embeddings = critic.embed_rows(np.arange(fold.start, fold.stop))
        return embeddings, compute_infonce_terms(embeddings, candidate_count) - critic.optimism

    embeddings, fold_terms = zip(*map_parallel(evaluate_fold, range(len(critics))), strict=True)
    terms = np.empty(len(order))
    terms[order] = np.concatenate(fold_terms)
    gap = max(fit.score_critics(critics, shift=1) - score, 0.0)
    folds = zip(linear.variates, fit.folds, strict=True)
    variates = [Variates(u[:, fold], v[:, fold], rho) for (u, v, rho), fold in folds]
    screened = list(map(select_columns, (x, y), sides, fit.screenings[0], strict=True))
    return CriticFit(
        terms, gap, fold_rows, embeddings, variates, screened, critics is linear.critics
    )
