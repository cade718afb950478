"""Why classifiers are trained with cross-entropy. Needs the `torch` extra."""

import torch

import infobits.torch as losses


def measure_gradient_difference():
    """KL(p‖q) = H(p, q) − H(p), and H(p) does not depend on the model."""
    generator = torch.Generator().manual_seed(0)
    teacher, student = torch.randn(2, 16, 10, generator=generator, dtype=torch.float64)
    student.requires_grad_()
    (kl_gradient,) = torch.autograd.grad(losses.kl_divergence(teacher, student), student)
    (loss_gradient,) = torch.autograd.grad(
        losses.cross_entropy(student, teacher.softmax(-1)), student
    )
    return (kl_gradient - loss_gradient).abs().max().item()


def compute_squared_error(logit, target):
    return (logit.sigmoid() - target).square().sum() / 2


def count_learning_steps(loss):
    """Count the steps of gradient descent until a unit that starts at 0.998 falls below 0.1."""
    logit, target = torch.tensor([6.0], requires_grad=True), torch.zeros(1)
    steps = 0
    while logit.sigmoid() >= 0.1:
        (gradient,) = torch.autograd.grad(loss(logit, target), logit)
        logit = (logit - 0.5 * gradient).detach().requires_grad_()
        steps += 1
    return steps


if __name__ == "__main__":
    difference = measure_gradient_difference()
    print(f"The gradients of KL and cross-entropy differ by at most {difference:.0e}.")
    fast, slow = map(
        count_learning_steps, (losses.binary_cross_entropy_with_logits, compute_squared_error)
    )
    print(f"A saturated unit learns in {fast} steps under cross-entropy,")
    print(f"and in {slow} under squared error, whose gradient vanishes with the sigmoid's slope.")
