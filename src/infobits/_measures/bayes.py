"""Bayes' rule over a finite set of hypotheses."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .._core.factorize import canonicalize_label
from .._core.labeled import is_mapping_sequence
from .._core.reduction import map_rows, reduce_rows
from .._core.tiling import allocate_result, map_tiles
from .._core.units import Base, get_nats_per_unit
from .._core.validation import find_first_failure
from .._kernels.probability import bayes_terms as terms
from .engine.evaluation import Result
from .engine.inputs import (
    Operand,
    Weights,
    prepare_operands,
    translate_errors,
)
from .engine.rows import Bounds, RowTile, compute_row_totals, compute_tile_totals
from .pointwise import restore_input_form

_MIN_DIRECT_SUM = 1e-20  # beside a sum of products above this, one that underflows is negligible
# Beside these gains, the rounding of the evidence, and that of an exponential, is negligible.
_MIN_DIRECT_GAIN, _MIN_DIRECT_LOG_GAIN = 1e-15, 1e-6


class _DirectSums(NamedTuple):
    """Sums for each row of the raw prior and of likelihoods that are divided by e^shift."""

    tiles: list[np.ndarray]
    shift: np.ndarray
    joint: np.ndarray
    evidence: np.ndarray


type _FillDirect = Callable[[_DirectSums, np.ndarray], bool]
"""Writes a tile of results, and returns whether they are accurate."""


def _compute_direct_sums(tiles: list[np.ndarray], log: bool, bounds: Bounds) -> _DirectSums | None:
    """Return the sums, or None if the input is invalid or may overflow or underflow."""
    shift = reduce_rows(terms.MAX_LIKELIHOOD[log], tiles) if log else np.zeros(1)
    sums = reduce_rows(terms.DIRECT_SUMS[log], tiles, shift)
    joint, total = sums[..., :1], sums[..., 1:]
    if not (joint.min() > _MIN_DIRECT_SUM and bounds.get_moderate().contains_all(total)):
        return None
    mean = joint / total
    return _DirectSums(tiles, shift, joint, mean) if mean.min() > _MIN_DIRECT_SUM else None


def _get_dense_rows(x: Operand) -> np.ndarray:
    return x.rows.toarray()[0 if x.single else ...] if x.sparse else x.rows


def _fill_absent_log_likelihoods(x: Operand, given: Weights, axis: int) -> np.ndarray:
    """Return the log-likelihoods, with −inf where aligning the labels has filled in 0."""
    if x.labels is None:
        if x.sparse:
            raise TypeError("log-likelihoods cannot be sparse, since an absent entry is not −inf")
        return _get_dense_rows(x)
    is_batch = is_mapping_sequence(given)
    rows = given if is_batch else [prepare_operands({x.name: given}, axis, True)[0].labels]
    labels = [*map(canonicalize_label, x.labels)]
    label_sets = [set(map(canonicalize_label, row)) for row in rows]
    present = np.array([[label in label_set for label in labels] for label_set in label_sets])
    return np.where(present if is_batch else present[0], _get_dense_rows(x), -np.inf)


class _InvalidLikelihoodError(Exception):
    """A tile holds an invalid likelihood, or a row whose evidence is 0."""


class _RelativeEvidence(NamedTuple):
    """The evidence of each row, relative to its maximum a posteriori (MAP) hypothesis."""

    possible: np.ndarray
    map_likelihood: np.ndarray
    log_map_prior: np.ndarray
    total: np.ndarray
    """The evidence divided by that hypothesis's term."""
    log_mean: np.ndarray
    """ln(evidence/map_likelihood)."""


def _compute_relative_evidence(
    rows: RowTile, log: bool, must_be_possible: bool = True
) -> _RelativeEvidence:
    best = rows.reduce_terms(terms.MAP_HYPOTHESIS[log])
    score, map_likelihood, log_map_prior = np.unstack(best, axis=2)
    if score.max() == np.inf or (must_be_possible and score.min() == -np.inf):
        raise _InvalidLikelihoodError
    sums = rows.reduce_terms(terms.RELATIVE_EVIDENCE[log], map_likelihood, log_map_prior)
    change, total = np.unstack(sums, axis=2)
    with np.errstate(all="ignore"):
        log_mean = np.where(np.abs(change) < 0.5, np.log1p(change), np.log(total) + log_map_prior)
    return _RelativeEvidence(score > -np.inf, map_likelihood, log_map_prior, total, log_mean)


class _BayesUpdate:
    """A prior and a likelihood, with hypotheses on the last axis."""

    def __init__(
        self, prior: Weights, likelihood: Weights, log: bool, axis: int, normalize: bool
    ) -> None:
        given = {"prior": prior, "likelihood": likelihood}
        self.operands = first, second = prepare_operands(given, axis, normalize)
        self.log, self.prior = bool(log), _get_dense_rows(first)
        if log:
            self.likelihood = _fill_absent_log_likelihoods(second, likelihood, axis)
        else:
            self.likelihood = _get_dense_rows(second)

    def compute_rows(
        self, fill_direct: _FillDirect, fill: Callable[[RowTile, np.ndarray], None], width: int = 1
    ) -> np.ndarray:
        """Compute `width` numbers a row, by `fill_direct` if the input is moderate, or `fill`."""
        arrays, bounds = [self.prior, self.likelihood], self.operands[0].bounds
        out = allocate_result(arrays, width)

        def run_tile(prior: np.ndarray, likelihood: np.ndarray, out: np.ndarray) -> None:
            tiles = [prior, likelihood]
            sums = _compute_direct_sums(tiles, self.log, bounds)
            if not (sums and fill_direct(sums, out)):
                distinct_priors = prior[:1, :1] if prior.strides[:2] == (0, 0) else prior
                fill(RowTile(tiles, [compute_tile_totals(distinct_priors, bounds)]), out)

        try:
            with translate_errors(self.operands[:1]):
                map_tiles(run_tile, [*arrays, out])
        except _InvalidLikelihoodError:
            self._raise_input_error()
        return out

    def _raise_input_error(self) -> NoReturn:
        """Raise for the first invalid element, whichever tile detected one first."""
        x, values = self.operands[1], self.likelihood
        with translate_errors(self.operands[:1]):
            compute_row_totals(self.prior, self.operands[0].bounds)
        given = np.moveaxis(np.atleast_2d(values) if x.single else values, -1, x.axis)
        if index := find_first_failure(given, lambda v: (v < np.inf) & (self.log | (v >= 0))):
            advice = "for log-likelihoods, pass log=True" if given[index] < 0 else "replace it"
            raise ValueError(
                f"{x.format_element(index)} is {given[index]}, which is no likelihood; {advice}"
            ) from None
        possible = (self.prior > 0) & (values > (-np.inf if self.log else 0))
        index = find_first_failure(np.asarray(possible.any(axis=-1)), np.asarray)
        raise ValueError(
            f"the evidence{f' at {list(index)}' if index else ''} is impossible: its "
            "likelihood is 0 under every hypothesis that the prior allows"
            + ("" if self.log else "; if a product underflowed, pass logarithms and log=True")
        ) from None


def evidence(
    prior: Weights,
    likelihood: Weights,
    *,
    log: bool = False,
    axis: int = -1,
    normalize: bool = False,
) -> Result:
    """Compute the marginal likelihood of an observation, Σ prior·likelihood.

    Args:
        prior: The probability of each hypothesis, in any form that `entropy` takes.
        likelihood: The probability or density of the observation under each. It need not sum to 1.
            Labels match the prior's, and an absent label has likelihood 0.
        log: The likelihoods, and the result, are natural logarithms.
        axis: The axis of the hypotheses. Other axes are batches, and broadcast.
        normalize: Accept counts or weights as the prior.

    Returns:
        A float64 for one observation, and an array for a batch.

    Raises:
        ValueError: `prior` is not a distribution, or a likelihood is negative, NaN or infinite.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(evidence([0.01, 0.99], [0.9, 0.05]))
        0.058500000000
    """

    def fill_direct(sums: _DirectSums, out: np.ndarray) -> bool:
        out[...] = np.log(sums.evidence) + sums.shift if log else sums.evidence
        return not log or bool((np.abs(out) > 0.01 * (1 + np.abs(sums.shift))).all())

    def fill_tile(rows: RowTile, out: np.ndarray) -> None:
        if log:
            x = _compute_relative_evidence(rows, True, must_be_possible=False)
            out[...] = -np.inf
            np.add(x.map_likelihood, x.log_mean, out=out[..., 0], where=x.possible)
        else:
            out[...] = rows.reduce_terms(terms.JOINT[False])
            if np.isnan(out).any():
                raise _InvalidLikelihoodError

    update = _BayesUpdate(prior, likelihood, log, axis, normalize)
    return update.compute_rows(fill_direct, fill_tile)[..., 0][()]


def posterior(
    prior: Weights,
    likelihood: Weights,
    *,
    log: bool = False,
    axis: int = -1,
    normalize: bool = False,
) -> Any:
    """Apply Bayes' rule: prior·likelihood/evidence.

    Args:
        prior: The probability of each hypothesis, in any form that `entropy` takes.
        likelihood: The probability or density of the observation under each. It need not sum to 1.
            Labels match the prior's, and an absent label has likelihood 0.
        log: The likelihoods are natural logarithms, such as sums over many observations.
        axis: The axis of the hypotheses. Other axes are batches, and broadcast.
        normalize: Accept counts or weights as the prior.

    Returns:
        Probabilities in the input's form: an array, dicts or a pandas object.

    Raises:
        ValueError: `prior` is not a distribution, a likelihood is invalid, or the evidence is 0.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> posterior({"ill": 0.01, "well": 0.99}, {"ill": 0.9, "well": 0.05})
        {'ill': 0.153846153846, 'well': 0.846153846154}
        >>> posterior([0.5, 0.5], [-5000, -5001], log=True)
        array([0.73105858, 0.26894142])
    """
    update = _BayesUpdate(prior, likelihood, log, axis, normalize)

    def fill_direct(sums: _DirectSums, out: np.ndarray) -> bool:
        map_rows(terms.DIRECT_POSTERIOR[update.log], sums.tiles, [sums.shift, sums.joint], out)
        return True

    def fill_tile(rows: RowTile, out: np.ndarray) -> None:
        x = _compute_relative_evidence(rows, update.log)
        parameters = rows.append_parameters([x.map_likelihood, x.log_map_prior, x.total])
        map_rows(terms.POSTERIOR[update.log], rows.operands, parameters, out)

    result = update.compute_rows(fill_direct, fill_tile, update.prior.shape[-1])
    return restore_input_form(result, update.operands, [prior, likelihood], axis)


def information_gain(
    prior: Weights,
    likelihood: Weights,
    *,
    log: bool = False,
    base: Base = 2,
    axis: int = -1,
    normalize: bool = False,
) -> Result:
    """Compute KL(posterior‖prior), the information in an observation (Lindley, 1956).

    Args:
        prior: The probability of each hypothesis, in any form that `entropy` takes.
        likelihood: The probability or density of the observation under each. It need not sum to 1.
            Labels match the prior's, and an absent label has likelihood 0.
        log: The likelihoods are natural logarithms, such as sums over many observations.
        base: Logarithm base: 2 for bits, "e" for nats, or any number above 1.
        axis: The axis of the hypotheses. Other axes are batches, and broadcast.
        normalize: Accept counts or weights as the prior.

    Returns:
        A float64 for one observation, and an array for a batch.

    Raises:
        ValueError: `prior` is not a distribution, a likelihood is invalid, or the evidence is 0.
        TypeError: An input is not real-valued, or only one has labels.

    Examples:
        >>> print(information_gain([0.5, 0.5], [1, 0]))
        1.0
    """
    unit = get_nats_per_unit(base)
    update = _BayesUpdate(prior, likelihood, log, axis, normalize)

    def fill_direct(sums: _DirectSums, out: np.ndarray) -> bool:
        spec = terms.DIRECT_GAIN[update.log]
        gains = reduce_rows(spec, sums.tiles, sums.shift, sums.evidence) / sums.joint
        np.divide(gains, unit, out=out)
        return bool(gains.min() > (_MIN_DIRECT_LOG_GAIN if log else _MIN_DIRECT_GAIN))

    def fill_tile(rows: RowTile, out: np.ndarray) -> None:
        x = _compute_relative_evidence(rows, update.log)
        gains = rows.reduce_terms(terms.GAIN[update.log], x.map_likelihood, x.log_mean)
        np.divide(gains, unit, out=out)

    return update.compute_rows(fill_direct, fill_tile)[..., 0][()]
