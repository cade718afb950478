"""The commands on tables: their output, exit status and files."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as xml
from pathlib import Path

import matplotlib
import pandas as pd
import polars as pl
import pytest

import infobits as ib
from infobits import _cli

matplotlib.use("agg")
PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
MARKUP_LABELS = [
    "<script>alert(1)</script>",
    "[bold red]x[/]",
    "$\\frac{$",
    "\x1b[2Jwipe",
    "名前" * 40,
]


def run_process(*arguments, **options):
    command = [sys.executable, "-m", "infobits", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", **options)


@pytest.fixture
def run_command(monkeypatch, capsys):
    """Return a function that runs a command in this process."""
    monkeypatch.setattr(_cli.gc, "freeze", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["infobits", *map(str, arguments)])
        with pytest.raises(SystemExit) as request:
            _cli.main()
        return subprocess.CompletedProcess(arguments, request.value.code, *capsys.readouterr())

    return run


def parse_strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_profile_from_a_file_and_from_standard_input(run_command):
    table = run_command("profile", PENGUINS, "--target", "SPECIES").stdout
    assert table == f"{ib.profile(PENGUINS, 'species')}\n"
    assert max(map(len, table.splitlines())) <= 80
    piped = run_process("profile", "-", "--target", "species", "--json", input=PENGUINS.read_text())
    assert parse_strict_json(piped.stdout) == ib.profile(PENGUINS, "species").to_dict()


def test_select_prints_json(run_command):
    output = run_command("select", PENGUINS, "--target", "species", "-k", 2, "--json").stdout
    assert parse_strict_json(output) == ib.select(PENGUINS, "species", 2).to_dict()
    assert parse_strict_json(output)["columns"][1]["total"] > 1.2


def test_drift_check_and_baseline(run_command, tmp_path):
    pd.read_csv(PENGUINS).query("species != 'Gentoo'").to_csv(tmp_path / "new.csv", index=False)
    saved = tmp_path / "base.json"
    assert (
        run_command(
            "drift", PENGUINS, "--save-baseline", saved, "--bins", "year=2008,2009"
        ).returncode
        == 0
    )
    assert run_command("drift", saved, PENGUINS, "--check").returncode == 0
    result = run_command("drift", saved, tmp_path / "new.csv", "--check", "--json")
    assert result.returncode == 1 and parse_strict_json(result.stdout)["drifted"][0] == "species"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["profile", "absent.csv"], "absent.csv: No such file"),
        (["profile", PENGUINS, "--target", "specie"], "did you mean 'species'"),
        (["profile", PENGUINS, "--html", PENGUINS], "would replace"),
        (["drift", PENGUINS], "give a second table"),
    ],
)
def test_bad_input_is_one_line(run_command, arguments, expected_message):
    result = run_command(*arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert expected_message in result.stderr


@pytest.mark.parametrize(
    "error", [pl.exceptions.PanicException("boom"), RuntimeError("boom"), EOFError("boom")]
)
def test_internal_error_is_not_drift(run_command, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("infobits._tables.io.table.open_files", raise_error)
    result = run_command("drift", PENGUINS, PENGUINS, "--check")
    assert result.returncode == 2 and "boom" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [
        (["drift", PENGUINS, PENGUINS, "--check", "--html", "page.html"], 0),
        (["compress", PENGUINS, "--output", "-"], 141),
        (["--help"], 141),
    ],
)
def test_closed_pipe_is_not_drift(tmp_path, arguments, expected_status):
    read_end, write_end = os.pipe()
    os.close(read_end)
    command = [sys.executable, "-m", "infobits", *arguments]
    result = subprocess.run(command, stdout=write_end, stderr=subprocess.PIPE, cwd=tmp_path)
    os.close(write_end)
    assert (result.returncode, result.stderr) == (expected_status, b"")
    assert (tmp_path / "page.html").exists() == ("--html" in arguments)


def test_failed_command_changes_no_file(run_command, tmp_path):
    baseline, page = tmp_path / "base.json", tmp_path / "page.html"
    assert run_command("drift", PENGUINS, "--save-baseline", baseline).returncode == 0
    page.write_text("old")
    (tmp_path / "directory.html").mkdir()
    original = baseline.read_bytes()
    for arguments in [
        ("absent.csv", "--save-baseline", baseline, "--html", page),
        (PENGUINS, "--save-baseline", baseline, "--html", tmp_path / "directory.html"),
        (PENGUINS, "--save-baseline", tmp_path / "absent" / "base.json", "--html", page),
    ]:
        assert run_command("drift", PENGUINS, *arguments, "--ignore", "year").returncode == 2
        assert (baseline.read_bytes(), page.read_text()) == (original, "old")
        assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("command", ["profile", "select", "drift", "fit"])
def test_read_options_reach_every_command(run_command, tmp_path, command):
    path = tmp_path / "a.txt"
    path.write_text("u:v\nx:y\n" + "".join(f"'{k * k % 37}.5':'a:{k % 2}'\n" for k in range(60)))
    arguments = {
        "profile": ["--target", "y"],
        "select": ["--target", "y"],
        "drift": [path],
        "fit": ["--column", "x", "--families", "norm"],
    }[command]
    options = ["--separator", ":", "--header", "2", "--quote", "'", "--sheet", "1"]
    result = run_command(command, path, *arguments, *options)
    assert (result.returncode, result.stderr) == (0, "") and "60" in result.stdout


def make_markup_reports():
    table = dict.fromkeys(MARKUP_LABELS, MARKUP_LABELS * 20)
    skewed = dict.fromkeys(MARKUP_LABELS, MARKUP_LABELS[:2] * 50)
    return [
        ib.profile(table, MARKUP_LABELS[0], pairs=True),
        ib.select(table, MARKUP_LABELS[2], 2),
        ib.drift(table, skewed),
    ]


@pytest.mark.filterwarnings("ignore:Glyph")
def test_names_and_values_stay_text():
    for report in make_markup_reports():
        assert "\x1b" not in str(report)
        assert "<script" not in report._repr_html_()
        page = report.to_html()
        assert "<script" not in page and "http://" not in page and "https://" not in page
        for image in re.findall('base64,([^"]*)"', page):
            assert not xml.fromstring(base64.b64decode(image)).findall(".//{*}script")
        axes = report.plot()
        axes.figure.canvas.draw()
        matplotlib.pyplot.close(axes.figure)
    assert MARKUP_LABELS[1] in str(make_markup_reports()[0])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_page_renders_in_browser(tmp_path):
    make_markup_reports()[2].to_html(tmp_path / "page.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}/user",
        (tmp_path / "page.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert dom.count("<img") == 6 and dom.count("<tr>") == 6
    assert "&lt;script&gt;alert(1)" in dom and "<script" not in re.sub('alt="[^"]*"', "", dom)
