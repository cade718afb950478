import json

import numpy as np
import polars as pl
import pytest

import infobits as ib
from infobits._cli import main
from tests.tables.drift.samples import sample_orders


@pytest.fixture
def run_drift(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    sample_orders(rng, 0, 28).write_csv("before.csv")
    (current := sample_orders(rng, 28, 7)).write_csv("same.csv")
    current.with_columns(pl.col("amount") * 10).write_csv("scaled.csv")
    current.with_columns(pl.col("amount").shuffle(0)).write_csv("shuffled.csv")

    def call_main(arguments):
        monkeypatch.setattr("sys.argv", ["infobits", "drift", *arguments.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, capsys.readouterr().out

    return call_main


def test_daily_job_with_a_baseline(run_drift):
    assert (
        run_drift("before.csv --time time --every 1d --by store --save-baseline base.json")[0] == 0
    )
    assert run_drift("base.json same.csv --check")[0] == 0
    status, output = run_drift("base.json scaled.csv --check --json --target items")
    expected = ib.drift("before.csv", "scaled.csv", time="time", by="store", target="items")
    assert status == 1 and json.loads(output) == expected.to_dict()
    assert run_drift("base.json same.csv --by payment")[0] == 2


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [
        ("shuffled.csv", 1),
        ("same.csv --groups order_id --weights amount --kinds items=label --separator ,", 0),
        ("scaled.csv --bins amount=1,2 --min-effect 1", 0),
        ("scaled.csv --min-effect 1 --min-effect amount=0.01", 1),
        ("scaled.csv --min-effect much", 2),
    ],
)
def test_exit_status(run_drift, arguments, expected_status):
    assert run_drift(f"before.csv {arguments} --check")[0] == expected_status


@pytest.mark.parametrize("arguments", ["absent.csv", "same.csv --alpha 2", "same.csv --target z"])
def test_failed_command_leaves_the_baseline(run_drift, tmp_path, arguments):
    run_drift("before.csv --save-baseline base.json")
    content = (tmp_path / "base.json").read_bytes()
    assert run_drift(f"scaled.csv {arguments} --save-baseline base.json --html page.html")[0] == 2
    assert (tmp_path / "base.json").read_bytes() == content
    assert not (tmp_path / "page.html").exists()
