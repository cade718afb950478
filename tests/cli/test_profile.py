"""The options of the `profile` and `select` commands reach the functions."""

import json
import sys

import numpy as np
import pandas as pd
import pytest

import infobits as ib
from infobits._cli import main

OPTIONS = {"groups": "g", "weights": "w", "kinds": {"zip": "label"}}
ARGUMENTS = ["--target", "y", "--groups", "g", "--weights", "w", "--kinds", "zip=label", "--json"]


@pytest.fixture
def path(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(1, [6, 50, 4], (500, 3)), columns=["zip", "g", "w"])
    frame.assign(y=frame["zip"] % 2, noise=rng.random(500)).to_csv(tmp_path / "t.csv", index=False)
    return tmp_path / "t.csv"


@pytest.fixture
def run_command(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["infobits", *map(str, arguments), *ARGUMENTS])
        with pytest.raises(SystemExit, check=lambda error: not error.code):
            main()
        return json.loads(capsys.readouterr().out)

    return run


def test_profile_options(path, run_command):
    report = ib.profile(path, "y", **OPTIONS)
    assert run_command("profile", path) == report.to_dict() and report["zip"].kind == "label"
    assert run_command("profile", path, "--breakdown", "zip") == report["zip"].breakdown.to_dict()


def test_select_auto(path, run_command):
    expected = ib.select(path, "y", "auto", **OPTIONS).to_dict()
    assert run_command("select", path, "-k", "auto") == expected and expected["selected"] == ["zip"]
