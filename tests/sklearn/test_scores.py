import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.feature_selection import SelectKBest

from infobits import sklearn as ours

AVERAGES = ["arithmetic", "geometric", "min", "max"]


@pytest.mark.parametrize(("n", "levels"), [(10, 3), (300, 2), (500, 100), (30_000, 5)])
@pytest.mark.parametrize("skewed", [False, True])
def test_clustering_scores_agree_with_scikit_learn(n, levels, skewed):
    rng = np.random.default_rng(n)
    x, other = (rng.geometric(0.9, (2, n)) if skewed else rng.integers(n, size=(2, n))) % levels
    x[:2], other[:2] = (0, 1), (1, 0)
    y = np.where(np.arange(n) > n / 2, x, other).astype(str)
    expected = pytest.approx(metrics.mutual_info_score(x, y), abs=1e-12)
    assert ours.mutual_info_score(x, y) == expected
    table = metrics.cluster.contingency_matrix(x, y, sparse=skewed)
    assert ours.mutual_info_score(None, None, contingency=table) == expected
    for name in ("normalized_mutual_info_score", "adjusted_mutual_info_score"):
        for average in AVERAGES:
            actual, expected = (
                getattr(m, name)(x, y, average_method=average) for m in (ours, metrics)
            )
            assert actual == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize(
    ("x", "y", "normalized", "adjusted"),
    [([], [], 1, 1), ([0], [5], 1, 1), ([0, 0], [0, 1], 0, 0), (range(50), range(50), 1, 1)],
)
def test_degenerate_labelings(x, y, normalized, adjusted, average):
    assert ours.normalized_mutual_info_score(x, y, average_method=average) == normalized
    assert ours.adjusted_mutual_info_score(x, y, average_method=average) == adjusted


@pytest.fixture
def regression_data():
    signal, noise, other = np.random.default_rng(0).normal(size=(3, 1000))
    columns = [np.arange(1000), np.ones(1000), signal.round(1), other, signal.round(1)]
    return np.transpose(columns), signal + noise / 2


@pytest.mark.parametrize("discrete", [[0], [-5, 1], [True, False, False, False, False]])
def test_ids_and_constants_score_zero_and_copies_score_equally(regression_data, discrete):
    features, target = regression_data
    for score, y in [(ours.mutual_info_classif, target > 0), (ours.mutual_info_regression, target)]:
        actual = score(features, y, discrete_features=discrete)
        assert actual[0] == actual[1] == 0
        assert actual[2] == actual[4] > 0.3 > 0.06 > actual[3]


def test_select_k_best(regression_data):
    features, target = regression_data
    for score, y in [(ours.mutual_info_classif, target > 0), (ours.mutual_info_regression, target)]:
        assert SelectKBest(score, k=2).fit(features, y).get_support(True).tolist() == [2, 4]


def test_frames_and_sparse_features(regression_data):
    y = regression_data[1] > 0
    frame = pd.DataFrame(
        {
            "name": np.where(y, "a", "b"),
            "incomplete": np.where(regression_data[0][:, 3] > 1, np.nan, regression_data[1]),
        }
    )
    expected = np.log(2) * frame.notna().mean()  # rows that are missing at random say nothing
    np.testing.assert_allclose(ours.mutual_info_classif(frame, y), expected, atol=0.01)
    actual = ours.mutual_info_classif(sparse.csr_array(np.c_[y, y * 0.0]), y)
    np.testing.assert_allclose(actual, [np.log(2), 0], atol=0.01)


def test_bad_arguments(regression_data):
    features, target = regression_data
    for arguments, options, expected_message in [
        ((features, target[1:]), {}, "999"),
        ((target, target), {}, "reshape"),
        (regression_data, {"discrete_features": [5]}, "discrete_features"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            ours.mutual_info_regression(*arguments, **options)
    with pytest.raises(ValueError, match="average_method"):
        ours.adjusted_mutual_info_score([0], [0], average_method="median")


def test_clustering_scores_warn_on_continuous_values():
    for name in ("mutual_info_score", "normalized_mutual_info_score", "adjusted_mutual_info_score"):
        with pytest.warns(UserWarning, match="continuous values for labels_pred"):
            getattr(ours, name)([0, 0, 1], [0.1, 0.2, 0.3])
        getattr(ours, name)([0, 0, 1], [0.0, 1.0, np.nan])


def test_missingness_is_information():
    rng = np.random.default_rng(1)
    y, noise = rng.normal(size=(2, 3000))
    features = np.c_[np.where(y > 0, np.nan, noise), np.full(3000, np.nan)]
    np.testing.assert_allclose(ours.mutual_info_classif(features, y > 0), [np.log(2), 0], atol=0.02)
    np.testing.assert_allclose(ours.mutual_info_regression(features, y), [np.log(2), 0], atol=0.03)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_sparse_features_score_as_their_dense_copy(container):
    rng = np.random.default_rng(2)
    y, u = rng.integers(2, size=4000), rng.random((6, 4000))
    columns = [
        (u[0] < 0.5) * (1 + y + u[1]),
        (u[2] < 0.1) * (1 + y + u[3]),
        (u[4] < 0.04) * y * u[5],
        rng.poisson(0.05 + 0.3 * y),
        np.where(y, np.nan, 0),
        np.zeros(4000),
    ]
    features = np.transpose(columns)
    actual = ours.mutual_info_classif(container(features), y)
    np.testing.assert_allclose(actual, ours.mutual_info_classif(features, y), atol=1e-9)
    expected = np.log(2) * np.array([0.5, 0.1, 0.02, 1, 0])
    np.testing.assert_allclose(np.delete(actual, 3), expected, rtol=0.2)
    as_labels = ours.mutual_info_classif(container(features), y, discrete_features=True)
    assert as_labels[3] == pytest.approx(actual[3]) and as_labels[0] < 0.01
