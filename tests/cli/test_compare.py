import json
import subprocess
import sys

import numpy as np
import pytest

from infobits import logits
from infobits._cli import main
from tests.logits.comparison_data import make_causal_model

REFERENCE, CANDIDATE, TOKENS = make_causal_model(6, 50)


@pytest.fixture(autouse=True)
def save_arrays(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in {"a": REFERENCE, "b": CANDIDATE, "t": TOKENS}.items():
        np.save(name, array)


@pytest.fixture
def run_compare(monkeypatch, capsys):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["infobits", "compare", "a.npy", "b.npy", *arguments])
        try:
            main()
        except SystemExit as error:
            assert not error.code
        return capsys.readouterr().out

    return run_command


def test_json_matches_the_library(run_compare):
    output = run_compare("--targets", "t.npy", "--shift", "--json", "--nats")
    expected = logits.compare(REFERENCE, CANDIDATE, TOKENS, shift=True, base="e")
    assert json.loads(output) == expected.to_dict()


def test_table_shows_options_and_token_ids(run_compare):
    output = run_compare("--targets", "t.npy", "--no-shift")
    assert "300 tokens in 6 sequences" in output
    assert "Target ID" in output
    assert "first 150 of 200 classes" in run_compare("--vocab-size", "150")


def test_unshifted_targets_give_one_line_and_status_2():
    command = [sys.executable, "-m", "infobits", "compare", "a.npy", "b.npy", "--targets", "t.npy"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert "--shift" in result.stderr
