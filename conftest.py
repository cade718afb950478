"""Run the manual's examples in a temporary directory that holds the example data."""

import shutil

import matplotlib
import pytest

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def _use_temporary_directory(request, monkeypatch):
    if request.path.suffix == ".md":
        directory = request.getfixturevalue("tmp_path")
        shutil.copytree(request.config.rootpath / "examples", directory / "examples")
        monkeypatch.chdir(directory)
