"""The 40 tasks of Czyż, Grabowski, Vogt, Beerenwinkel and Marx, "Beyond Normal" (NeurIPS 2023).

They are rebuilt from the paper's definitions. `generate_tasks` yields a name, a function from a
row count and a generator to x and y, and their mutual information in nats.
"""

from functools import partial

import numpy as np
from scipy import special


def make_normal_task(covariance):
    width = len(covariance) // 2
    factor = np.linalg.cholesky(covariance)

    def sample(row_count, rng):
        return np.hsplit(rng.normal(size=(row_count, 2 * width)) @ factor.T, 2)

    parts = (covariance[:width, :width], covariance[width:, width:], covariance)
    x, y, joint = (np.linalg.slogdet(part)[1] for part in parts)
    return sample, (x + y - joint) / 2


def make_pairs_task(width, correlation, pair_count):
    """The first `pair_count` columns of x each correlate with one of y."""
    cross = np.diag(correlation * (np.arange(width) < pair_count))
    return make_normal_task(np.block([[np.eye(width), cross], [cross, np.eye(width)]]))


def make_student_task(width, degrees):
    """x and y are uncorrelated, and dependent only through their common scale."""

    def sample(row_count, rng):
        scales = np.sqrt(rng.chisquare(degrees, (row_count, 1)) / degrees)
        return rng.normal(size=(2, row_count, width)) / scales

    halves = (degrees + width * np.arange(3)) / 2
    return sample, (special.gammaln(halves) - halves * special.digamma(halves)) @ [1, -2, 1]


def make_additive_task(noise):
    def sample(row_count, rng):
        x = rng.random((row_count, 1))
        return x, x + rng.uniform(-noise, noise, (row_count, 1))

    return sample, noise - np.log(2 * noise) if noise <= 0.5 else 1 / (4 * noise)


def map_task(task, x_function, y_function=None):
    """Apply injective functions, which leave the information unchanged."""

    def sample(row_count, rng):
        x, y = task[0](row_count, rng)
        return x_function(x), (y_function or x_function)(y)

    return sample, task[1]


def make_bimodal_transform(weight, first, second):
    grid = np.linspace(-12, 16, 100_001)
    mixture = weight * special.ndtr(grid - first) + (1 - weight) * special.ndtr(grid - second)
    return lambda values: np.interp(special.ndtr(values), mixture, grid)


def make_wiggle(*waves):
    return lambda v: v + sum(size * np.sin(rate * v + phase) for size, rate, phase in waves)


def compute_half_cube(values):
    return values * np.sqrt(np.abs(values))


def compute_swiss_roll(x):
    angle = 1.5 * np.pi * (1 + 2 * special.ndtr(x))
    return np.hstack([angle * np.cos(angle), angle * np.sin(angle)]) / 21


def rotate_spirally(axis, rows):
    """Rotate two columns by an angle that grows with the distance from the origin."""
    rotated = (rows[:, axis] + 1j * rows[:, axis + 1]) * np.exp(1j * (rows**2).mean(1))
    rows = rows.copy()
    rows[:, axis], rows[:, axis + 1] = rotated.real, rotated.imag
    return rows


def generate_tasks():
    pair = make_pairs_task(1, 0.75, 1)
    yield "Normal 1 × 1", pair
    yield "Uniform margins 1 × 1", map_task(pair, special.ndtr)
    yield "Half-cube 1 × 1", map_task(pair, compute_half_cube)
    modes = make_bimodal_transform(0.3, 0, 5), make_bimodal_transform(0.5, -1, 3)
    yield "Bimodal 1 × 1", map_task(pair, *modes)
    x_wiggle = make_wiggle((0.4, 1, 0), (0.2, 1.7, 1), (0.03, 3.3, -2.5))
    y_wiggle = make_wiggle((-0.4, 0.4, 0), (0.17, 1.3, 3.5), (0.02, 4.3, -2.5))
    yield "Wiggly 1 × 1", map_task(pair, x_wiggle, y_wiggle)
    for noise in (0.75, 0.1):
        yield f"Additive uniform 1 × 1, ε = {noise}", make_additive_task(noise)
    yield "Swiss roll 2 × 1", map_task(pair, compute_swiss_roll, special.ndtr)
    for width in (2, 3, 5, 25, 50):
        yield f"Dense normal {width} × {width}", make_normal_task((np.eye(2 * width) + 1) / 2)
    for width in (2, 3, 5, 25):
        yield f"Two pairs {width} × {width}", make_pairs_task(width, 0.8, 2)
    for width, degrees in [(1, 1), (2, 1), (2, 2), (3, 2), (3, 3), (5, 2), (5, 3)]:
        yield f"Student {width} × {width}, ν = {degrees}", make_student_task(width, degrees)
    for width, degrees in [(1, 1), (2, 1), (3, 2), (5, 2)]:
        task = map_task(make_student_task(width, degrees), np.arcsinh)
        yield f"Asinh of Student {width} × {width}, ν = {degrees}", task
    spirals = partial(rotate_spirally, 0), partial(rotate_spirally, 1)
    for width in (3, 5, 25):
        pairs, size = make_pairs_task(width, 0.8, 2), f"{width} × {width}"
        yield f"Normal CDF {size}", map_task(pairs, special.ndtr)
        yield f"Half-cube {size}", map_task(pairs, compute_half_cube)
        yield f"Spiral {size}", map_task(pairs, *spirals)
        yield f"Spiral of normal CDF {size}", map_task(map_task(pairs, special.ndtr), *spirals)
