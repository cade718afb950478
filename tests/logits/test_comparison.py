import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from infobits import logits
from infobits.logits import _batch, _percentiles
from tests.logits.comparison_data import CANDIDATE, MASK, REFERENCE, TARGETS, assert_same_report


def test_report_matches_the_definitions():
    report = logits.compare(REFERENCE, CANDIDATE, TARGETS)
    p, q = log_softmax(np.float64(REFERENCE), -1), log_softmax(np.float64(CANDIDATE), -1)
    p_loss, q_loss = (-np.take_along_axis(x, TARGETS[..., None], -1)[..., 0] for x in (p, q))
    kl, change = (np.exp(p) * (p - q)).sum(-1) / np.log(2), np.exp(-q_loss) - np.exp(-p_loss)
    p_perplexity, q_perplexity, rms = (
        np.exp(p_loss.mean()),
        np.exp(q_loss.mean()),
        np.sqrt((change**2).mean()),
    )
    for name, value, influence in [
        ("kl_divergence", None, kl),
        ("reverse_kl_divergence", None, (np.exp(q) * (q - p)).sum(-1) / np.log(2)),
        ("top1_agreement", None, REFERENCE.argmax(-1) == CANDIDATE.argmax(-1)),
        ("probability_change", None, change),
        ("log_perplexity_ratio", None, (q_loss - p_loss) / np.log(2)),
        ("reference_perplexity", p_perplexity, p_perplexity * p_loss),
        ("candidate_perplexity", q_perplexity, q_perplexity * q_loss),
        (
            "perplexity_ratio",
            q_perplexity / p_perplexity,
            q_perplexity / p_perplexity * (q_loss - p_loss),
        ),
        (
            "perplexity_difference",
            q_perplexity - p_perplexity,
            q_perplexity * q_loss - p_perplexity * p_loss,
        ),
        ("rms_probability_change", rms, change**2 / (2 * rms)),
    ]:
        actual = report[name]
        assert actual.value == pytest.approx(value or influence.mean(), 1e-5)
        assert actual.stderr == pytest.approx(influence.mean(1).std(ddof=1) / 6**0.5, 1e-5)
        assert report.token_stderr[name] == pytest.approx(influence.std(ddof=1) / 300**0.5, 1e-5)
        assert actual.interval[0] < actual.value < actual.interval[1]
    assert report.loss_correlation == pytest.approx(
        np.corrcoef(p_loss.flat, q_loss.flat)[0, 1], 1e-6
    )
    for name, values in [("kl_divergence", kl), ("probability_change", change)]:
        actual = report.percentiles[name]
        np.testing.assert_allclose([*actual.values()], np.percentile(values, [*actual]), 1e-4)
    order = np.argsort(-kl, axis=None)[:10]
    assert [token.position for token in report.worst] == [divmod(k, 50) for k in order]
    token_ids = np.stack([TARGETS, REFERENCE.argmax(-1), CANDIDATE.argmax(-1)], -1).reshape(-1, 3)
    assert [list(token[2:]) for token in report.worst] == token_ids[order].tolist()
    assert report.worst[0].kl_divergence == report.percentiles["kl_divergence"][100]


def test_tiny_differences_are_accurate():
    a = np.float64(REFERENCE)
    b = a + 1e-11 * CANDIDATE
    report = logits.compare(a, b, TARGETS, base="e")
    p, d = np.exp(log_softmax(a, -1)), b - a
    d -= (p * d).sum(-1, keepdims=True)
    log_ratio = np.take_along_axis(d, TARGETS[..., None], -1)
    assert report.kl_divergence.value == pytest.approx((p * d * d).sum(-1).mean() / 2, 1e-8, 0)
    assert report.log_perplexity_ratio.value == pytest.approx(-log_ratio.mean(), 1e-8, 0)


@pytest.mark.parametrize("tokens", [8, 120])
def test_batches_and_blocks_change_nothing(tokens, monkeypatch):
    expected = logits.compare(REFERENCE, CANDIDATE, TARGETS, mask=MASK)
    assert (expected.tokens, expected.sequences) == (MASK.sum(), 5)
    monkeypatch.setattr(_batch, "_BLOCK_TOKENS", tokens)
    padded = np.where(MASK[..., None], CANDIDATE, np.float32("nan"))
    assert_same_report(logits.compare(REFERENCE, padded, np.where(MASK, TARGETS, -100)), expected)
    for batch, options in [((300,), {"sequence_length": 50}), ((2, 3, 50), {})]:
        a, b, targets, mask = (
            x.reshape(batch + x.shape[2:]) for x in (REFERENCE, CANDIDATE, TARGETS, MASK)
        )
        assert_same_report(logits.compare(a, b, targets, mask=mask, **options), expected)
    comparison = logits.Comparison()
    for k, length in enumerate(MASK.sum(1)):
        comparison.update(
            *(torch.tensor(x[k : k + 1, :length]) for x in (REFERENCE, CANDIDATE, TARGETS))
        )
        comparison.report()
    assert_same_report(comparison.report(), expected)


def test_a_rejected_batch_leaves_the_comparison_unchanged(monkeypatch):
    monkeypatch.setattr(_batch, "_BLOCK_TOKENS", 20)
    comparison, invalid = logits.Comparison(), CANDIDATE.copy()
    comparison.update(REFERENCE[:2], CANDIDATE[:2], TARGETS[:2])
    invalid[4, 45, 7] = np.nan
    with pytest.raises(ValueError, match=r"candidate\[4, 45, 7\] is nan"):
        comparison.update(REFERENCE, invalid, TARGETS)
    with pytest.raises(ValueError, match="like the first"):
        comparison.update(REFERENCE, CANDIDATE)
    comparison.update(REFERENCE[2:], CANDIDATE[2:], TARGETS[2:])
    assert_same_report(comparison.report(), logits.compare(REFERENCE, CANDIDATE, TARGETS))


def test_identical_models_masked_targets_and_a_single_token():
    same = logits.compare(REFERENCE, REFERENCE, TARGETS)
    assert same.kl_divergence.value == same.perplexity_difference.value == 0
    assert same.top1_agreement.interval[0] < same.top1_agreement.value == 1
    masked = CANDIDATE.copy()
    masked[1, 2, TARGETS[1, 2]] = -np.inf
    report = logits.compare(REFERENCE, masked, TARGETS)
    assert report.kl_divergence.value == report.candidate_perplexity.value == np.inf
    assert report.worst[0][:2] == ((1, 2), np.inf)
    assert np.isfinite([report.reverse_kl_divergence.stderr, report.probability_change.value]).all()
    assert "masks an outcome" in str(report)
    assert logits.compare(masked, masked, TARGETS).reference_perplexity.value == np.inf
    one = logits.compare(REFERENCE[0, :1], CANDIDATE[0, :1], worst=0)
    assert (one.sequences, one.reference_perplexity, one.worst) == (None, None, ())
    assert "n/a" in one._repr_html_()
    assert logits.compare([[1, 1, 0]], [[1, 1, 1]]).top1_agreement.value == 1


def test_percentiles_of_many_tokens():
    rng = np.random.default_rng(0)
    values = rng.standard_normal(700_000) * np.exp(5 * rng.standard_normal(700_000))
    summary = _percentiles.Percentiles()
    for part in np.split(values, 7):
        summary.add_values(part)
    actual = summary.compute_percentiles([0, 0.1, 25, 50, 99.9, 100])
    np.testing.assert_allclose([*actual.values()], np.percentile(values, [*actual]), 1e-3)


def test_clustered_intervals_cover_the_true_values():
    rng = np.random.default_rng(1)

    def sample_report(sequences):
        a = 2 * rng.standard_normal((sequences, 16, 4), np.float32)
        noise_scale = np.exp(0.4 * rng.standard_normal((sequences, 1, 1), np.float32)) / 2
        b = a + noise_scale * rng.standard_normal(a.shape, np.float32)
        return logits.compare(a, b, (a + rng.gumbel(size=a.shape)).argmax(-1))

    population, reports = sample_report(40_000), [sample_report(50) for _ in range(400)]
    for name in population.token_stderr:
        covered = [
            r[name].interval[0] <= population[name].value <= r[name].interval[1] for r in reports
        ]
        assert 0.91 < np.mean(covered) < 0.98, name
    errors = np.array([r.kl_divergence.value - population.kl_divergence.value for r in reports])
    assert errors.std() > 1.5 * np.mean([r.token_stderr["kl_divergence"] for r in reports])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ((REFERENCE, CANDIDATE[..., :30]), "vocabulary"),
        ((REFERENCE, CANDIDATE, TARGETS[:, 1:]), "one entry for each row"),
        ((REFERENCE, CANDIDATE, TARGETS * 1.0), "integers"),
        (
            (REFERENCE, CANDIDATE, np.where(np.arange(50) == 9, 40, TARGETS)),
            r"targets\[0, 9\] is 40",
        ),
        ((REFERENCE, CANDIDATE, TARGETS * 0 - 100), "no tokens"),
        ((REFERENCE[:0], CANDIDATE[:0]), "no tokens"),
        ((REFERENCE[0, 0], CANDIDATE[0, 0]), "tokens, vocabulary"),
    ],
)
def test_invalid_input_is_rejected(arguments, expected_message):
    with pytest.raises((ValueError, TypeError), match=expected_message):
        logits.compare(*arguments)


def test_report_converts_to_a_frame_a_plot_and_a_page():
    report = logits.compare(REFERENCE, CANDIDATE, TARGETS)
    frame = report.to_pandas().set_index("name")
    assert len(frame) == len(report) == 10
    assert frame.loc["perplexity_ratio", "value"] == report.perplexity_ratio.value
    assert report.plot().get_xlabel() == "bits"
    assert "Top ID, candidate" in report.to_html()
    with pytest.raises(KeyError, match="perplexity_ratio"):
        logits.compare(REFERENCE, CANDIDATE)["perplexity_ratio"]


@pytest.mark.parametrize(
    ("token_count", "lengths"),
    [(0, []), (1, []), (5, [5]), (258, [257]), (300, [257, 43]), (100_000, [257] * 32)],
)
def test_the_quantization_example_splits_a_text_of_any_length(token_count, lengths):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "quantise_distilgpt2.py"))
    assert list(map(len, example["select_sequences"](range(token_count)))) == lengths
