import base64
import os
import re
import shutil
import subprocess
import xml.etree.ElementTree as xml

import numpy as np
import polars as pl
import pytest

import infobits as ib
from tests.tables.drift.samples import get_day, replace_values, sample_orders

MARKUP = "<script>alert(1)</script>$\\frac{$"
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
]


@pytest.fixture(scope="module", name="page")
def write_page(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("page"), np.random.default_rng(0)
    current = sample_orders(rng, 28, 10)
    current = replace_values(current, pl.col("time") >= get_day(33), "amount", pl.col("amount") * 9)
    for name, table in [("before", sample_orders(rng, 0, 28)), ("a&b", current)]:
        table = table.with_columns(pl.col("store").replace("west", MARKUP)).drop("order_id")
        table.rename({"items": MARKUP}).write_parquet(directory / f"{name}.parquet")
    paths = directory / "before.parquet", directory / "a&b.parquet"
    ib.drift(*paths, time="time", by="store", min_effect={MARKUP: 0.5}).to_html(
        directory / "page.html"
    )
    return directory / "page.html"


def test_monitoring_page_has_inputs_settings_and_charts(page):
    source = page.read_text("utf-8")
    settings = dict(re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", source))
    assert settings["reference"].endswith("before.parquet, 4,200 rows")
    assert settings["current"].endswith("a&amp;b.parquet, 1,500 rows")
    assert [settings[x] for x in ("time", "every", "by", "alpha")] == [
        "time",
        "1d",
        "store",
        "0.05",
    ]
    titles = re.findall('<img alt="(.*?)"', source)
    assert "by column and window" in titles[0] and {"amount", "payment"} <= set(titles)
    assert "<script" not in source and "://" not in source
    for image in re.findall('base64,([^"]*)"', source):
        assert not xml.fromstring(base64.b64decode(image)).findall(".//{*}script")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_browser_draws_the_heat_map(page):
    from matplotlib.image import imread

    screenshot = page.with_name("page.png")
    options = (
        f"--user-data-dir={page.parent}/user",
        f"--screenshot={screenshot}",
        "--window-size=1000,700",
    )
    command = ["chromium", *CHROMIUM_FLAGS, *options, page.as_uri()]
    subprocess.run(command, capture_output=True, timeout=120, check=True)
    red, green, blue = imread(screenshot)[..., :3].transpose(2, 0, 1)
    assert ((blue > red + 0.2) & (red < 0.3)).sum() > 2000  # the cells of the drifted column
    assert ((red > green + 0.5) & (red > blue + 0.4)).sum() > 50  # their dots
