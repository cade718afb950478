import numpy as np
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from pytest import approx

import infobits as ib

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
weight = st.just(0.0) | st.floats(1e-100, 1.0)


def draw_distributions(*shape):
    return arrays(float, shape, elements=weight).filter(np.any).map(lambda w: w / w.sum())


@quick
@given(draw_distributions(6), draw_distributions(6))
def test_gibbs_pinsker_and_cross_entropy(p, q):
    kl = ib.kl_divergence(p, q, base="e")
    assert kl >= 2 * ib.total_variation_distance(p, q) ** 2 * (1 - 1e-12) >= 0
    assert ib.kl_divergence(p, p) == 0
    assert ib.cross_entropy(p, q) == approx(
        ib.entropy(p) + ib.kl_divergence(p, q), rel=1e-12, abs=0
    )


@quick
@given(draw_distributions(5), draw_distributions(5), draw_distributions(5))
def test_metrics(p, q, r):
    for distance in (ib.js_distance, ib.hellinger_distance, ib.total_variation_distance):
        assert 0 <= distance(p, q) == distance(q, p) <= 1
        assert distance(p, r) <= (distance(p, q) + distance(q, r)) * (1 + 1e-12)


@quick
@given(draw_distributions(5), draw_distributions(5))
def test_renyi_is_monotone_in_its_order(p, q):
    orders = [0, 0.3, 0.5, 0.999, 1, 1.001, 2, 50, np.inf]
    entropies = np.array([ib.renyi_entropy(p, order) for order in orders])
    divergences = np.array([ib.renyi_divergence(p, q, order) for order in orders])
    assert (entropies[1:] <= entropies[:-1] * (1 + 1e-12)).all()
    assert (divergences[:-1] <= divergences[1:] * (1 + 1e-12)).all()


@quick
@given(draw_distributions(3, 4))
def test_chain_rule_and_conditioning(joint):
    of_x, of_y, left = (
        ib.entropy(joint.sum(1)),
        ib.entropy(joint.sum(0)),
        ib.conditional_entropy(joint),
    )
    assert ib.joint_entropy(joint) == approx(of_y + left, rel=1e-12, abs=0)
    assert of_x * (1 + 1e-12) >= left >= 0
    assert ib.mutual_information(joint) + left == approx(of_x, rel=1e-12, abs=0)
    assert 0 <= ib.normalized_mutual_information(joint) <= 1


@quick
@given(draw_distributions(2, 3, 4))
def test_chain_rule_of_information_and_data_processing(joint):
    both, alone = ib.mutual_information(joint.reshape(2, 12)), ib.mutual_information(joint.sum(1))
    assert both == approx(alone + ib.conditional_mutual_information(joint), abs=1e-14)
    assert alone <= both + 1e-14
