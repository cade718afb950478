"""However the rows are ordered, batched or spread over workers, the report is the same."""

import os
import pickle
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster

import infobits as ib
from infobits._tables.io import columnar
from infobits._tables.io.batches import Batch, Field
from infobits._tables.stats import value_counts


def make_frame(row_count=60_000, seed=0):
    rng = np.random.default_rng(seed)
    x, label = rng.normal(size=row_count), np.minimum(rng.zipf(1.5, row_count), 3000)
    y = (x + label % 3 + rng.normal(size=row_count) > 1).astype(float)
    return pd.DataFrame(
        {
            "x": np.where(rng.random(row_count) < 0.02, np.nan, x + 0.05 * seed),
            "label": pd.Series(label).astype(str).radd("v"),
            "id": pd.Series(rng.permutation(row_count)).astype(str).radd("u"),
            "y": np.where(rng.random(row_count) < 0.01, np.nan, y),
        }
    )


FRAME, CURRENT_FRAME = make_frame(), make_frame(20_000, seed=1)


def drop_notes(value):
    """Remove the notes from a report's dict, since they depend on row order."""
    if isinstance(value, dict):
        return {key: drop_notes(item) for key, item in value.items() if key != "notes"}
    return [drop_notes(item) for item in value] if isinstance(value, list) else value


def make_reports(table, **options):
    reports = [
        ib.profile(table, "y", pairs=True, **options),
        ib.profile(table, "y", given="label", **options),
        ib.select(table, "y", 2, **options),
        ib.drift(table, CURRENT_FRAME, **options),
        ib.drift(CURRENT_FRAME, table, **options),
    ]
    return [drop_notes(report.to_dict()) for report in reports]


@pytest.fixture(scope="module")
def expected():
    return make_reports(FRAME)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parts")
    ordered = FRAME.sort_values(["label", "x"])
    for k, (start, stop) in enumerate([(0, 3), (3, 3), (3, 40_000), (40_000, None)]):
        ordered[start:stop].to_parquet(directory / f"part-{k}.parquet", index=False)
    (directory / "_SUCCESS").touch()
    return directory


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster) as client:
        yield client


def test_directory_glob_and_lazy_frame_equal_frame(expected, directory, monkeypatch):
    monkeypatch.setattr("infobits._tables.io.batch_cache._MAX_MEMORY_BYTES", 0)
    monkeypatch.setattr(columnar, "compute_batch_rows", lambda _: 7001)
    for table in (directory, directory / "*.parquet", pl.scan_parquet(directory / "*.parquet")):
        assert make_reports(table) == expected


@pytest.mark.parametrize("kind", ["label", "number"])
def test_value_counts_past_limit_are_bounded_and_merge_exactly(kind, monkeypatch):
    monkeypatch.setattr(value_counts, "MAX_DISTINCT_LABELS", 1 << 12)
    values = pl.Series(np.random.default_rng(2).lognormal(size=200_000))
    values = values.cast(pl.String) if kind == "label" else values
    single, merged = (value_counts.ValueCounts(Field("x", kind)) for _ in range(2))
    single.add_batch(Batch({"x": values}))
    for part in (values.sort()[:100], values.sort()[100:]):
        counts = value_counts.ValueCounts(Field("x", kind))
        counts.add_batch(Batch({"x": part}))
        merged.merge_from(pickle.loads(pickle.dumps(counts)))
    assert (single.keys == merged.keys).all() and (single.counts == merged.counts).all()
    assert len(pickle.dumps(single)) < 300_000


def test_partition_directories_are_columns(tmp_path):
    frame = FRAME.dropna()
    frame.to_parquet(tmp_path, partition_cols=["y"], index=False)
    assert drop_notes(ib.profile(tmp_path, "y").to_dict()) == drop_notes(
        ib.profile(frame, "y").to_dict()
    )


def test_files_may_differ_in_order_and_width(tmp_path):
    pl.DataFrame({"a": [None, None], "b": [1, 2]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"b": [2.0, 2.5], "a": ["u", "v"]}).write_parquet(tmp_path / "2.parquet")
    assert [(x.kind, x.levels) for x in ib.profile(tmp_path)] == [("label", 2), ("number", 3)]


@pytest.mark.parametrize(
    "mismatched", [{"a": [1]}, {"a": [1], "b": ["x"]}, {"a": [1], "b": [1], "c": [1]}]
)
def test_file_with_other_schema_is_named(tmp_path, mismatched):
    pl.DataFrame({"a": [1], "b": [1]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame(mismatched).write_parquet(tmp_path / "mismatched.parquet")
    with pytest.raises(ValueError, match=r"mismatched\.parquet"):
        ib.profile(tmp_path)


def test_cluster_equals_one_machine(expected, directory, client):
    assert make_reports(dd.read_parquet(directory)) == expected
    on_files = ib.profile(directory, "y", pairs=True, scheduler=client.scheduler.address)
    assert drop_notes(on_files.to_dict()) == expected[0]


def test_text_files_on_cluster_equal_one_machine(tmp_path, client):
    for index in range(3):
        cells = ['"a', *["b"] * 40, 'c"'] if index else ["a", "b"]
        lines = [f"{k % 3}\t{cell}\n" for k, cell in enumerate(["d", "e"] * 300 + cells)]
        (tmp_path / f"{index}.tsv").write_text("y\tx\n" + "".join(lines) + "\t\n")
    report = ib.profile(tmp_path, "y", scheduler=client)
    assert report.rows == 1886 and report.to_dict() == ib.profile(tmp_path, "y").to_dict()


def test_unreadable_file_is_named_on_cluster(tmp_path, client):
    FRAME.to_parquet(tmp_path / "good.parquet")
    data = (tmp_path / "good.parquet").read_bytes()
    (tmp_path / "damaged.parquet").write_bytes(data[:4] + bytes(9000) + data[9004:])
    for scheduler in (None, client):
        with pytest.raises(ValueError, match=r"damaged\.parquet"):
            ib.profile(tmp_path, scheduler=scheduler)


def test_worker_death_does_not_change_report(expected, client, tmp_path):
    marker = tmp_path / "died"

    def exit_once(part, partition_info=None):
        if partition_info and partition_info["number"] == 5 and not marker.exists():
            time.sleep(0.3)  # so that finished accumulators are lost with the worker
            marker.touch()
            os._exit(1)
        return part

    table = dd.from_pandas(FRAME, npartitions=20).map_partitions(exit_once)
    assert drop_notes(ib.profile(table, "y", pairs=True).to_dict()) == expected[0]
    assert marker.exists()
