"""The interface between the public losses and their backends.

A backend is a module with these functions:

    compute_loss(config, tensors, grad_input_indices) -> (loss, saved)
    compute_gradients(config, tensors, grad_input_indices, grad_output, saved) -> gradients
    compute_loss_and_gradients(config, tensors, grad_input_indices, grad_output) -> both

`saved` is a list of tensors that spares `compute_gradients` some work. That function may modify
them, and must also work from an empty list. Only the last function, which serves the fused
linear layer, may write its gradients over `tensors`.

`tensors` has five slots, of which the last is a boolean mask with the shape of the rows. Unused
slots are None. Classes lie along the last axis, and pairs of inputs are already broadcast.

| `config.name`             | The first four slots                     | Result for each row   |
|---------------------------|------------------------------------------|-----------------------|
| cross_entropy             | logits, target, class weight             | scalar                |
| binary_cross_entropy      | logits, target, weight, positive weight  | scalar (per element)  |
| entropy                   | logits                                   | scalar                |
| kl_divergence             | p logits, q logits                       | scalar                |
| js_divergence             | p logits, q logits                       | scalar                |
| cross_entropy_and_entropy | logits, class indices                    | those two values      |
| bucket_logits             | logits, k class indices                  | k + 1 values          |
| sampled_kl_divergence     | ln p, ln q                               | k3 (per element)      |
| gaussian_kl_divergence    | mean, log variance, the prior's two      | scalar                |

A row that is masked, or whose class index is `ignore_index`, gives zeros and zero gradients,
whatever it holds. The mean over no rows is 0, except for the two drop-ins, which give NaN as
PyTorch's do. Softmax losses use `softcap * tanh(logits / softcap) / temperature`, in which an
infinite logit stays infinite.

`bucket_logits` gives the scaled logits at the int64 indices, then the logsumexp of all others, each
minus the row's largest scaled logit. That maximum counts as a constant in the gradient. The index
-1 is padding, and gives -inf. Any other index must be in range and unique within its row.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

type Tensors = Sequence[Tensor | None]

DROP_IN_LOSSES = ("cross_entropy", "binary_cross_entropy")
ELEMENTWISE_LOSSES = ("binary_cross_entropy", "sampled_kl_divergence")

DIFFERENTIABLE_SLOT_COUNTS = {
    "kl_divergence": 2,
    "js_divergence": 2,
    "sampled_kl_divergence": 2,
    "gaussian_kl_divergence": 4,
}
"""For how many leading slots the kernels compute gradients. The other losses have one."""


class LossConfig(NamedTuple):
    """The validated options of one call. The order of the fields is that of the operator schema."""

    name: str
    reduction: str
    dtype: torch.dtype
    """The dtype of the result."""

    temperature: float | Tensor = 1.0
    """A tensor has one element, on the device of the logits. The CPU backend gets a float."""

    softcap: float = 0.0
    """0 for no soft-capping."""

    beta: float = 0.5
    """The weight of p in the Jensen-Shannon mixture."""

    label_smoothing: float = 0.0
    ignore_index: int = -100


def get_result_shape(config: LossConfig, tensors: Tensors) -> tuple[int, ...]:
    """Return the shape of the loss."""
    first, second = tensors[:2]
    assert first is not None
    if config.reduction != "none":
        return ()
    if config.name in ELEMENTWISE_LOSSES:
        return tuple(first.shape)
    if config.name == "bucket_logits":
        assert second is not None
        return (*first.shape[:-1], second.shape[-1] + 1)
    return (*first.shape[:-1], *([2] if config.name == "cross_entropy_and_entropy" else []))


def get_row_mask(config: LossConfig, targets: Tensor | None, mask: Tensor | None) -> Tensor | None:
    """Return `mask` without the rows whose class index in `targets` is `ignore_index`."""
    if targets is None:
        return mask
    is_counted = targets.long() != config.ignore_index
    return is_counted if mask is None else mask & is_counted


def read_cpu_temperature(config: LossConfig) -> LossConfig:
    """Replace a temperature that is a CPU tensor by its value."""
    if isinstance(config.temperature, Tensor) and config.temperature.is_cpu:
        return config._replace(temperature=config.temperature.item())
    return config
