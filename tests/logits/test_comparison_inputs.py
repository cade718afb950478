"""What `compare` accepts beyond two aligned arrays, and the mistakes that it rejects."""

import pickle

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, logsumexp, softmax

from infobits import logits
from infobits.logits import _batch, _percentiles
from tests.logits.comparison_data import (
    CANDIDATE,
    MASK,
    REFERENCE,
    TARGETS,
    assert_same_report,
    make_causal_model,
)


@pytest.mark.parametrize("block_tokens", [7, 120, 1000])
def test_shift_matches_slicing(block_tokens, monkeypatch):
    reference, candidate, tokens = make_causal_model(6, 50)
    expected = logits.compare(reference[:, :-1], candidate[:, :-1], tokens[:, 1:], mask=MASK[:, 1:])
    monkeypatch.setattr(_batch, "_BLOCK_TOKENS", block_tokens)
    for options in ({"targets": tokens, "mask": MASK}, {"targets": np.where(MASK, tokens, -100)}):
        assert_same_report(logits.compare(reference, candidate, shift=True, **options), expected)
    flat = [
        x.reshape(300, *x.shape[2:]) for x in (reference, candidate, tokens.astype(np.uint8), MASK)
    ]
    report = logits.compare(*flat[:3], mask=flat[3], shift=True, sequence_length=50)
    assert_same_report(report, expected)
    comparison = logits.Comparison(shift=True)
    for rows in (slice(0, 2), slice(2, 6)):
        comparison.update(reference[rows], candidate[rows], tokens[rows], mask=MASK[rows])
    assert_same_report(comparison.report(), expected)


def test_shift_excludes_the_last_row_of_left_padding():
    reference, candidate, tokens = make_causal_model(2, 20)
    mask = np.arange(20) >= np.array([[0], [5]])
    reference[~mask] = np.nan
    assert logits.compare(reference, candidate, tokens, mask=mask, shift=True).tokens == 19 + 14


@pytest.mark.parametrize(("shape", "margin"), [((8, 64), 6), ((1, 12), 8), ((40, 100), 0.5)])
def test_misaligned_targets_are_rejected(shape, margin):
    reference, candidate, tokens = make_causal_model(*shape, margin=margin)
    with pytest.raises(ValueError, match=r"better when shifted.*shift=True"):
        logits.compare(reference, candidate, tokens)
    with pytest.raises(ValueError, match="better when shifted"):
        logits.compare(reference.reshape(-1, 200), candidate.reshape(-1, 200), tokens.ravel())
    assert logits.compare(reference, candidate, tokens, shift=False).tokens == tokens.size


def test_shifting_twice_is_rejected():
    reference, candidate, tokens = make_causal_model(8, 64)
    with pytest.raises(ValueError, match="already shifted"):
        logits.compare(reference, candidate, np.roll(tokens, -1, 1), shift=True)


def test_alignment_evidence_accumulates_over_small_batches():
    comparison = logits.Comparison()
    with pytest.raises(ValueError, match="better when shifted"):
        for batch in zip(*make_causal_model(20, 3), strict=True):
            comparison.update(*batch)


@pytest.mark.parametrize("token_count", [4, 12, 60])
def test_unrelated_targets_are_accepted(token_count):
    rng = np.random.default_rng(token_count)
    for scale in rng.uniform(1, 10, 100):
        scores = rng.normal(0, scale, (token_count, 5)).astype(np.float32)
        assert logits.compare(scores, scores, rng.integers(5, size=token_count)).tokens


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_probabilities_are_rejected(dtype):
    probabilities = torch.tensor(softmax(CANDIDATE, -1) * MASK[..., None]).to(dtype)
    with pytest.raises(ValueError, match="reference holds probabilities"):
        logits.compare(probabilities, CANDIDATE, mask=MASK)
    with pytest.raises(ValueError, match="candidate holds probabilities"):
        logits.compare(REFERENCE[::-1], probabilities.flip(0), mask=MASK[::-1])


def test_small_probability_vectors_are_rejected_but_one_hot_logits_are_not():
    with pytest.raises(ValueError, match="probabilities"):
        logits.compare([[0.2, 0.8]], [[0.3, 0.7]])
    assert logits.compare(np.eye(9), np.full((9, 9), 1 / 9)).tokens == 9


@pytest.mark.parametrize(
    "mask", [TARGETS, np.where(MASK, 1, -100), np.where(MASK, 0.0, -np.inf), MASK * 0.5]
)
def test_masks_with_other_values_are_rejected(mask):
    with pytest.raises(ValueError, match="only 0 and 1, but mask is"):
        logits.compare(REFERENCE, CANDIDATE, mask=mask)


def test_mappings_supply_logits_targets_and_attention_mask():
    batch = {"input_ids": TARGETS, "attention_mask": torch.tensor(MASK).float()}
    report = logits.compare({"logits": REFERENCE}, {"logits": CANDIDATE, "loss": None}, batch)
    assert_same_report(report, logits.compare(REFERENCE, CANDIDATE, TARGETS, mask=MASK))


class DeviceTensor(torch.Tensor):
    """Behaves like a CUDA tensor: NumPy can read it only through an explicit copy."""

    is_cuda, is_cpu, copied_sizes = True, False, []

    def __array__(self, *arguments, **options):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def numpy(self, *, force=False):
        if not force:
            self.__array__()
        self.copied_sizes.append(self.numel())
        return self.as_subclass(torch.Tensor).detach().clone().numpy()


def test_device_tensors_are_copied_block_by_block(monkeypatch):
    tensors = [torch.tensor(x) for x in (REFERENCE, CANDIDATE, TARGETS, MASK)]
    tensors[1] = tensors[1].bfloat16().requires_grad_()
    expected = logits.compare(*tensors[:3], mask=tensors[3])
    monkeypatch.setattr(_batch, "_BLOCK_TOKENS", 50)
    on_device = [
        x.cuda() if torch.cuda.is_available() else x.as_subclass(DeviceTensor) for x in tensors
    ]
    assert_same_report(logits.compare(*on_device[:3], mask=on_device[3]), expected)
    assert max(DeviceTensor.copied_sizes, default=0) == (
        0 if torch.cuda.is_available() else 50 * 40
    )
    np.testing.assert_array_equal(logits.entropy(on_device[0]), logits.entropy(REFERENCE))


def pad_vocabulary(array, padding):
    return np.concatenate([array, np.broadcast_to(padding, (6, 50, 24))], -1, dtype=np.float32)


@pytest.mark.parametrize("padding", [0.0, -np.inf, np.linspace(-30, -12, 24)])
def test_vocabulary_padding_is_dropped(padding):
    expected = logits.compare(REFERENCE, CANDIDATE, TARGETS)
    reference, candidate = (pad_vocabulary(x, padding) for x in (REFERENCE, CANDIDATE))
    for report in (
        logits.compare(reference, CANDIDATE, TARGETS),
        logits.compare(REFERENCE, candidate, TARGETS),
        logits.compare(reference, candidate[..., :50], TARGETS, vocab_size=40),
    ):
        assert_same_report(report, expected)
        assert "first 40 of 64 classes" in report.notes[0]


def test_probable_extra_classes_need_an_explicit_vocab_size():
    candidate = pad_vocabulary(CANDIDATE, np.linspace(-3, 1, 24))
    with pytest.raises(ValueError, match=r"candidate has a vocabulary of 64.*vocab_size="):
        logits.compare(REFERENCE, candidate)
    report = logits.compare(REFERENCE, candidate, vocab_size=40)
    assert_same_report(report, logits.compare(REFERENCE, CANDIDATE))
    with pytest.raises(ValueError, match="vocab_size=41, but"):
        logits.compare(REFERENCE, candidate, vocab_size=41)


LOG_P, LOG_Q = (log_softmax(np.float64(x), -1) for x in (REFERENCE, CANDIDATE))
TARGET_LOG_PROBS = np.take_along_axis(LOG_P, TARGETS[..., None], -1)[..., 0]


def select_topk(k):
    indices = np.argsort(-LOG_P, -1)[..., :k]
    return indices, np.take_along_axis(LOG_P, indices, -1)


def test_topk_reference_matches_the_definition():
    indices, log_probs = select_topk(5)
    indices[:, ::2, -1], log_probs[:, ::2, -1] = 0, -np.inf  # padding
    reference = logits.TopK(indices, log_probs, TARGET_LOG_PROBS)
    report = logits.compare(reference, CANDIDATE, TARGETS, mask=MASK, base="e")
    is_top = ((indices[..., None] == np.arange(40)) & (log_probs[..., None] > -np.inf)).any(-2)
    p_tail, q_tail = (logsumexp(x, -1, ~is_top) for x in (LOG_P, LOG_Q))
    for name, (p, q, p_rest, q_rest) in {
        "kl_divergence": (LOG_P, LOG_Q, p_tail, q_tail),
        "reverse_kl_divergence": (LOG_Q, LOG_P, q_tail, p_tail),
    }.items():
        expected = (is_top * np.exp(p) * (p - q)).sum(-1) + np.exp(p_rest) * (p_rest - q_rest)
        assert report[name].value == pytest.approx(expected[MASK].mean(), 1e-6)
    full = logits.compare(REFERENCE, CANDIDATE, TARGETS, mask=MASK, base="e")
    assert report.kl_divergence.value < full.kl_divergence.value
    for name in (
        "top1_agreement",
        "reference_perplexity",
        "perplexity_ratio",
        "probability_change",
    ):
        assert report[name].value == pytest.approx(full[name].value, 1e-5)
    assert "lower bounds" in report.notes[0]


def test_topk_of_the_whole_vocabulary_equals_the_logits():
    reference = torch.tensor(LOG_P).float().topk(40)
    expected = logits.compare(REFERENCE, CANDIDATE, TARGETS)
    assert_same_report(logits.compare(reference, CANDIDATE, TARGETS), expected, 1e-3)


def test_topk_tail_is_accurate_when_tiny():
    reference = logits.TopK([[0]], [[np.log1p(-1e-20)]])
    report = logits.compare(reference, np.float32([[0, -60, -61]]), base="e")
    tail = np.exp(-60) + np.exp(-61)
    expected = 1e-20 * np.log(1e-20 / tail) - 1e-20 + tail
    assert report.kl_divergence.value == pytest.approx(expected, 1e-5, 0)


@pytest.mark.parametrize(
    ("corrupt", "expected_message"),
    [
        (lambda i, v: (i, v + 3), "sum to"),
        (lambda i, v: (i, v * np.nan), "sum to nan"),
        (lambda i, v: (i * 0, v), "0 occurs 5 times"),
        (lambda i, v: (i + 39, v), "from 0 to 39"),
        (lambda i, v: (i * 0 + np.arange(5) - 1, v), "-1 occurs 1 time"),
        (lambda i, v: (i[..., :4], v), "indices have shape"),
        (lambda i, v: (i, v), "not among its top k"),
    ],
)
def test_invalid_topk_references_are_rejected(corrupt, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        logits.compare(logits.TopK(*corrupt(*select_topk(5))), CANDIDATE, TARGETS)


@pytest.mark.parametrize("max_exact_count", [60, 140, 500_000])
def test_merged_ranks_equal_one_comparison(max_exact_count, monkeypatch):
    monkeypatch.setattr(_percentiles, "MAX_EXACT_COUNT", max_exact_count)
    ranks = [logits.Comparison() for _ in range(4)]
    for comparison, rows in zip(ranks[1:], (slice(0, 2), slice(2, 3), slice(3, 6)), strict=True):
        comparison.update(REFERENCE[rows], CANDIDATE[rows], TARGETS[rows], mask=MASK[rows])
    payloads = [pickle.dumps(comparison) for comparison in ranks]
    merged = logits.Comparison().merge(*map(pickle.loads, payloads))
    expected = logits.compare(REFERENCE, CANDIDATE, TARGETS, mask=MASK)
    assert_same_report(merged.report(), expected)
    assert_same_report(ranks[1].merge(*ranks[2:]).report(), expected)
    assert pickle.dumps(ranks[3]) == payloads[3]
    assert max_exact_count < 500_000 or max(map(len, payloads)) < 20_000


def test_incompatible_merges_are_rejected_and_change_nothing():
    comparison, compatible, without_targets = (logits.Comparison() for _ in range(3))
    comparison.update(REFERENCE, CANDIDATE, TARGETS)
    compatible.update(REFERENCE, CANDIDATE, TARGETS)
    without_targets.update(REFERENCE, CANDIDATE)
    for other, expected_message in [
        (without_targets, "like the first"),
        (comparison, "twice"),
        (logits.Comparison(worst=1), "worst=1"),
        (comparison.report(), "Comparison objects"),
    ]:
        with pytest.raises((ValueError, TypeError), match=expected_message):
            comparison.merge(compatible, other)
    assert comparison.report().tokens == 300
