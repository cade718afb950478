import json

import numpy as np
import pytest

import infobits as ib
from infobits._cli import fitting

COUNTS = np.random.default_rng(0).poisson(4, 300)


def test_json_and_plot(tmp_path, capsys):
    table, plot = tmp_path / "t.csv", tmp_path / "fits.svg"
    table.write_text("id,$calls$\n" + "".join(f"a,{k}\n" for k in COUNTS) + "b,\n")
    fitting.fit(str(table), "$calls$", "norm, poisson", plot=plot, as_json=True)
    expected = ib.fit(COUNTS, ["norm", "poisson"]).to_dict() | {"missing": 1}
    assert json.loads(capsys.readouterr().out) == expected
    assert "$calls$" in plot.read_text()
    with pytest.raises(ValueError, match="not numbers"):
        fitting.fit(str(table), "id")


def test_reader_options(tmp_path, capsys):
    table = tmp_path / "t.csv"
    table.write_text("exported,today\nid|calls\n" + "".join(f"a|{k}\n" for k in COUNTS))
    fitting.fit(str(table), "calls", "poisson", separator="|", header="2")
    assert capsys.readouterr().out.strip() == str(ib.fit(COUNTS, "poisson")).strip()
