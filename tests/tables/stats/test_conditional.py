"""Information given other columns, against analytic values."""

import numpy as np
import pytest
from pytest import approx
from scipy import special

import infobits as ib
from infobits._tables.stats.model import target_model


def score_given(x, y, conditions, **options):
    named = {f"z{index}": column for index, column in enumerate(conditions)}
    return ib.profile(named | {"x": x, "y": y}, "y", list(named), **options)["x"]


@pytest.mark.parametrize("transform", [np.asarray, np.exp])
@pytest.mark.parametrize("condition_count", [1, 3, 12])
def test_linear_conditions(condition_count, transform):
    x, noise, *z = np.random.default_rng(0).normal(size=(2 + condition_count, 3000))
    row = score_given(transform(x), transform(sum(z) + x + noise / 2), z)
    assert row.mutual_information == approx(np.log2(5) / 2, abs=3 * row.stderr)
    assert row.stderr < 0.04


def test_a_confounded_column_adds_nothing():
    rng = np.random.default_rng(1)
    p_values = []
    for _ in range(30):
        x_noise, y_noise, *z = rng.normal(size=(4, 600))
        trend = np.sin(2 * z[0]) + z[0] * z[1]
        p_values.append(score_given(trend + x_noise / 2, trend + y_noise / 2, z).p_value)
    assert np.sum(np.less(p_values, 0.05)) <= 4


@pytest.mark.parametrize("factor_count", [3, 4])
def test_a_proxy_for_a_product_of_the_conditions_adds_nothing(factor_count):
    rng = np.random.default_rng(7)
    for _ in range(3):
        x_noise, y_noise, *z = rng.normal(size=(2 + factor_count, 1500))
        product = np.prod(z, axis=0)
        assert score_given(product + x_noise, product + y_noise / 2, z).p_value > 0.01
    row = score_given(x_noise, product + x_noise / 2 + y_noise / 2, z)
    assert row.mutual_information == approx(0.5, abs=0.08)


def test_a_binary_column_with_a_large_effect_adds_one_bit():
    rng = np.random.default_rng(2)
    x, (z, noise) = rng.integers(2, size=4000), rng.normal(size=(2, 4000))
    assert score_given(x, z + 12 * x + noise, [z]).mutual_information == approx(1, abs=0.03)


def test_three_way_parity_and_many_labels_are_learned():
    rng = np.random.default_rng(3)
    x, *z = rng.normal(size=(3, 4000))
    assert score_given(x, x * z[0] * z[1] > 0, z).mutual_information > 0.85
    labels = rng.integers(200, size=4000)
    y = (labels % 2 == 1) | (z[0] > 0)
    assert score_given(labels.astype(str), y, z).mutual_information == approx(0.5, abs=0.08)


def test_label_conditions_give_the_value_of_estimate():
    rng = np.random.default_rng(4)
    x, *z = rng.integers(3, size=(3, 3000))
    y = (x * z[0] + z[1] + rng.integers(2, size=3000)) % 4
    expected = ib.estimate.mutual_information(x, y, z).value
    assert score_given(x, y, z).mutual_information == approx(expected, rel=1e-9)


@pytest.mark.parametrize("row_count", [6, 12, 500])
def test_an_inestimable_value_has_a_wide_interval(row_count):
    x, y = np.random.default_rng(5).normal(size=(2, row_count))
    row = score_given(x, y > 0, [np.arange(row_count).astype(str)])
    assert row.interval[0] == 0 and row.interval[1] > 0.6 and row.stderr > 0.25


def test_a_sampled_model_does_not_depend_on_the_row_order(monkeypatch):
    monkeypatch.setattr(target_model, "MAX_SAMPLE_ROWS", 2000)
    rng = np.random.default_rng(6)
    x, z = rng.normal(size=(2, 40_000))
    y, order = rng.random(40_000) < special.expit(x + z - 5), rng.permutation(40_000)
    row = score_given(x, y, [z])
    assert row == score_given(x[order], y[order], [z[order]])
    assert row.mutual_information == approx(0.0098, abs=3 * row.stderr)  # by quadrature
    assert row.p_value < 1e-6
