"""Entropies of distributions of vectors and matrices, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import infobits as ib

SCALE = np.array([[2, 0.3, 0], [0.3, 1, 0.2], [0, 0.2, 3]])


@pytest.mark.parametrize("df", [3, 5.5, 1e3, 1e13])
@pytest.mark.parametrize(("family", "sign"), [(stats.wishart, 1), (stats.invwishart, -1)])
@mp.workdps(50)
def test_wishart_entropy(family, sign, df):
    shapes = [(mp.mpf(df) - k) / 2 for k in range(3)]
    expected = 2 * np.linalg.slogdet(SCALE)[1] + 6 * sign * mp.log(2) + 1.5 * mp.log(mp.pi)
    expected += sum(mp.loggamma(a) - (shapes[0] - 2 * sign) * mp.digamma(a) for a in shapes)
    actual = ib.entropy(family(df, SCALE), base="e")
    assert actual == pytest.approx(float(expected + 3 * shapes[0]), 1e-12)


def test_inverse_wishart_entropy_is_its_mean_negative_log_density():
    """SciPy's own `entropy` exceeds it by 2.77 nats."""
    p = stats.invwishart(9, SCALE)
    logs = p.logpdf(np.moveaxis(p.rvs(1000, random_state=0), 0, -1))
    assert ib.entropy(p, base="e") == pytest.approx(-logs.mean(), abs=4 * stats.sem(logs))


@pytest.mark.parametrize("kappa", [1e-10, 1, 1e3, 1e12])
@pytest.mark.parametrize("size", [2, 3, 768])
@mp.workdps(50)
def test_von_mises_fisher_entropy(size, kappa):
    order = mp.mpf(size) / 2 - 1
    bessel, next_bessel = (mp.besseli(x, kappa) for x in (order, order + 1))
    log_normalizer = mp.log(bessel) + (order + 1) * mp.log(2 * mp.pi) - order * mp.log(kappa)
    expected = float(log_normalizer - kappa * next_bessel / bessel)
    p = stats.vonmises_fisher(np.eye(1, size)[0], kappa)
    assert ib.entropy(p, base="e") == pytest.approx(expected, 1e-12)


@pytest.mark.parametrize(
    ("p", "error", "expected_message"),
    [
        (stats.ortho_group(3), ValueError, "no log density"),
        (stats.normal_inverse_gamma(), ValueError, "no log density"),
        (stats.dirichlet_multinomial([1, 2], 5), TypeError, "pass samples="),
    ],
)
def test_unsupported_families_raise(p, error, expected_message):
    with pytest.raises(ValueError, match="no closed form"):
        ib.entropy(p)
    with pytest.raises(error, match=expected_message):
        ib.monte_carlo_kl(p, p)


def test_matrix_t_is_sampled():
    p = stats.matrix_t(np.zeros((3, 3)), SCALE, SCALE, 4)
    assert ib.monte_carlo_kl(p, p, n=10).value == 0


def test_kernel_density_is_not_taken_for_a_log_density():
    with pytest.raises(TypeError, match="pass its logpdf"):
        ib.monte_carlo_kl(stats.norm(), stats.gaussian_kde([1.0, 2.0, 4.0]))
