"""Bad input gets an error that names the argument."""

import pytest
import torch

import infobits.torch as losses


@pytest.mark.parametrize(
    ("call", "error", "expected_message"),
    [
        (lambda z, y: losses.cross_entropy(z, y + 2), IndexError, r"Target 3 .*target\[1\]"),
        (lambda z, y: losses.cross_entropy(z, y - 1, label_smoothing=0.1), IndexError, "Target -1"),
        (lambda z, y: losses.cross_entropy(z, y.float()), ValueError, "class indices"),
        (lambda z, y: losses.cross_entropy(z, y, z), ValueError, "weight"),
        (lambda z, y: losses.cross_entropy(z, z, ignore_index=0), ValueError, "ignore_index"),
        (lambda z, y: losses.cross_entropy(z, y, label_smoothing=2), ValueError, "label_smoothing"),
        (lambda z, y: losses.cross_entropy(z.long(), y), TypeError, "input"),
        (lambda z, y: losses.binary_cross_entropy_with_logits(z, z[0]), ValueError, "Target size"),
        (lambda z, y: losses.binary_cross_entropy_with_logits(z, z, y), ValueError, "broadcast"),
        (lambda z, y: losses.kl_divergence(z, z[:, :1]), ValueError, "outcomes"),
        (lambda z, y: losses.kl_divergence(z, z, mask=z > 0), ValueError, "mask"),
        (lambda z, y: losses.entropy(z, mask=y.float()), TypeError, "mask"),
        (lambda z, y: losses.entropy(z, reduction="batchmean"), ValueError, "reduction"),
        (lambda z, y: losses.entropy(z, temperature=-1), ValueError, "temperature"),
        (lambda z, y: losses.entropy(z.numpy()), TypeError, "tensor"),
        (lambda z, y: losses.entropy(z, temperature=torch.tensor(0.0)), ValueError, "temperature"),
        (lambda z, y: losses.entropy(z, temperature=torch.ones(2)), ValueError, "one element"),
        (lambda z, y: losses.entropy(z, softcap=0), ValueError, "softcap"),
        (lambda z, y: losses.js_divergence(z, z, beta=1), ValueError, "beta"),
        (lambda z, y: losses.kl_divergence(z, z, mask=y - 1), ValueError, r"mask\[0\] is -1"),
        (lambda z, y: losses.entropy(z, mask=y * 7), ValueError, r"mask\[1\] is 7"),
        (lambda z, y: losses.token_log_probs(z, y[:1]), ValueError, "one class index for each row"),
        (lambda z, y: losses.token_log_probs(z, y + 2), IndexError, "Target 3"),
        (lambda z, y: losses.linear_cross_entropy(z, z.T, y), ValueError, "hidden_size"),
        (lambda z, y: losses.linear_cross_entropy(z, z.half(), y), TypeError, "autocast"),
        (lambda z, y: losses.linear_cross_entropy(z, z, y, bias=z[0]), ValueError, "bias"),
        (lambda z, y: losses.linear_cross_entropy(z, z, y + 1), IndexError, r"targets\[1\] is 2"),
        (lambda z, y: losses.linear_kl_divergence(z, z, z, z[:1]), ValueError, "outcomes"),
        (lambda z, y: losses.linear_kl_divergence(z, z, z[:1], z), ValueError, "rows"),
        (
            lambda z, y: losses.topk_kl_divergence(y, z[0, :2], z[0]),
            ValueError,
            "log-probabilities",
        ),
        (
            lambda z, y: losses.topk_kl_divergence(y + 2, z[0, :2] - 1, z[0]),
            IndexError,
            "p_indices",
        ),
        (lambda z, y: losses.topk_kl_divergence(y * 0, z[0, :2] - 1, z[0]), ValueError, "unique"),
        (lambda z, y: losses.topk_kl_divergence(y, z[0], z[0]), ValueError, "shape"),
        (lambda z, y: losses.sampled_kl_divergence(z, z[0]), ValueError, "each token"),
        (lambda z, y: losses.sampled_kl_divergence(z, z, estimator="k4"), ValueError, "estimator"),
        (lambda z, y: losses.gaussian_kl_divergence(z, z.T), ValueError, "broadcast"),
    ],
)
def test_bad_input(call, error, expected_message):
    with pytest.raises(error, match=expected_message):
        call(torch.zeros(2, 3), torch.arange(2))


def test_labels_as_a_mask_are_rejected_when_compiled():
    compiled = torch.compile(losses.entropy, fullgraph=True, backend="aot_eager")
    assert compiled(torch.zeros(2, 1), mask=torch.tensor([1, 0])) == 0
    with pytest.raises(RuntimeError, match="mask must hold only 0 and 1"):
        compiled(torch.zeros(2, 1), mask=torch.tensor([5, -100]))
