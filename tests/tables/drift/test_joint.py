import numpy as np
import polars as pl
import pytest

import infobits as ib


def sample_customers(seed, row_count=5000, slope=1.5):
    rng = np.random.default_rng(seed)
    income, age, noise = rng.normal(size=(3, row_count))
    city = rng.integers(30, size=row_count)
    return pl.DataFrame(
        {
            "income": income,
            "spend": np.exp(income + rng.normal(size=row_count)),
            "age": age,
            "risk": age**2 + rng.normal(size=row_count),
            "city": np.char.add("city ", city.astype(str)),
            "region": np.char.add("region ", (city % 5).astype(str)),
            "noise": noise,
            "churn": slope * income + rng.logistic(size=row_count) > 0,
        }
    )


REFERENCE = sample_customers(0)


@pytest.mark.parametrize(("name", "partner"), [("risk", "age"), ("region", "city")])
def test_broken_join_names_the_pair(name, partner):
    report = ib.drift(REFERENCE, sample_customers(1).with_columns(pl.col(name).shuffle(0)))
    assert report.drifted == [] and report.joint.drifted
    assert [{pair.first, pair.second} for pair in report.joint.pairs] == [{name, partner}]
    assert "dependence between columns changed" in str(report)


def test_marginal_changes_are_not_joint_drift():
    current = sample_customers(1).with_columns(pl.col("spend") * 100, pl.col("age") + 3)
    report = ib.drift(REFERENCE, current)
    assert sorted(report.drifted) == ["age", "spend"] and not report.joint.drifted


def test_broken_join_in_part_of_a_large_table():
    current = sample_customers(1, 100_000)
    broken = current.tail(30_000).with_columns(pl.col("spend").shuffle(0))
    report = ib.drift(sample_customers(0, 100_000), pl.concat([current.head(70_000), broken]))
    assert (report.joint.pairs[0].first, report.joint.pairs[0].second) == ("income", "spend")


def test_target_ranks_drifted_columns_by_importance():
    current = sample_customers(1).with_columns(pl.col("noise") + 2, pl.col("income") + 0.2)
    assert ib.drift(REFERENCE, current).drifted == ["noise", "income"]
    report = ib.drift(REFERENCE, current.drop("churn"), target="churn")
    assert report.drifted == [row.name for row in report][:2] == ["income", "noise"]
    assert report["income"].importance == pytest.approx(0.24, abs=0.03)  # by quadrature
    assert report["noise"].importance < 0.005


def test_changed_relation_to_the_target():
    report = ib.drift(REFERENCE, sample_customers(1, slope=-1.5), target="churn")
    assert report.drifted == ["income", "spend"] and report.joint.pairs[0].first == "churn"
    assert "relation to the target changed" in report["income"].notes[0]
