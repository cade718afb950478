import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import infobits as ib
from infobits.sklearn import InformationSelector, _selector


@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([InformationSelector(k=2)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_pandas_output_keeps_text_and_missing_values():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"noise": rng.random(500), "y": rng.choice(["a", "b", None], 500)})
    selector = InformationSelector(k=1).set_output(transform="pandas")
    assert selector.fit_transform(frame, frame["y"].isna()).equals(frame[["y"]])


@pytest.mark.parametrize("convert", [pl.DataFrame, pa.table, pl.DataFrame.to_pandas])
def test_polars_output_keeps_dtypes(convert):
    rng = np.random.default_rng(4)
    a, b = rng.integers(2, size=(2, 500))
    frame = pl.DataFrame({"a": a.astype("i1"), "noise": rng.random(500), "b": b.astype(str)})
    selector = InformationSelector(k="auto").set_output(transform="polars")
    assert selector.fit_transform(convert(frame), a + 2 * b).equals(frame.drop("noise"))
    assert selector.transform(convert(frame)).schema == frame.drop("noise").schema


def test_all_keeps_every_column_and_scores_match_the_profile():
    rng = np.random.default_rng(5)
    features = np.c_[np.ones(500), rng.normal(size=(500, 2))]
    y = features[:, 2] + rng.normal(size=500) > 0
    selector = InformationSelector(k="all").fit(features, y)
    report = ib.profile(pd.DataFrame(features).assign(y=y), "y", base="e")
    assert selector.scores_.tolist() == [report[index].mutual_information for index in range(3)]
    assert selector.get_support().all() and selector.selected_[0] == 2


@pytest.mark.parametrize("has_weights", [False, True])
def test_a_wide_sparse_array_is_screened(has_weights, monkeypatch):
    monkeypatch.setattr(_selector, "_MAX_DENSE_CELLS", 1)
    rng = np.random.default_rng(6)
    features = sparse.random_array((1000, 250), density=0.2, format="csr", rng=rng)
    y = features[:, [7, 240]].sum(axis=1) > 0
    selector = InformationSelector(k=2).fit(features, y, rng.random(1000) if has_weights else None)
    assert selector.get_support(indices=True).tolist() == [7, 240]
    assert sparse.issparse(selector.transform(features)) and selector.scores_.shape == (250,)


def test_sample_weight_and_groups_change_the_selection():
    rng = np.random.default_rng(7)
    features, is_first = rng.integers(2, size=(2000, 2)), rng.random(2000) < 0.7
    y = np.where(is_first, *features.T)
    selector = InformationSelector(k=1)
    assert selector.fit(features, y).selected_.tolist() == [0]
    assert selector.fit(features, y, np.where(is_first, 0.1, 1)).selected_.tolist() == [1]
    groups = rng.integers(100, size=2000)
    features[:, 0], y = rng.permutation(100)[groups], rng.integers(2, size=100)[groups]
    assert selector.fit(features, y).scores_[0] > 0.6
    assert selector.fit(features, y, groups=groups).scores_[0] == 0
