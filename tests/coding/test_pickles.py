"""pinned_pickles.json holds codes and messages written by the first release: never edit them."""

import base64
import datetime
import decimal
import json
import math
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from infobits.coding import HuffmanCode

PINNED = json.loads(Path(__file__).with_name("pinned_pickles.json").read_text())
MIXED = [None, 2, 2.5, math.inf, "é", b"a", (1, "x"), frozenset("xy")]
MIXED += [datetime.date(2020, 1, 1), decimal.Decimal(7), 2**70]
MESSAGES = {
    "text": "abracadabra é",
    "bytes": b"abracadabra",
    "array": np.arange(9, dtype="i2").reshape(3, 3),
    "series": ["to", "be", "or", "not", "to", "be"],
    "mixed": MIXED,
    "single": "kkk",
}


@pytest.mark.parametrize(
    ("name", "variant"), [(name, variant) for name in PINNED for variant in PINNED[name]["pickles"]]
)
def test_stored_code_decodes_its_stored_message(name, variant):
    stored = pickle.loads(base64.b64decode(PINNED[name]["pickles"][variant]))
    data, message = bytes.fromhex(PINNED[name]["message"]), MESSAGES[name]
    for code in (stored, pickle.loads(pickle.dumps(stored))):
        assert type(code) is HuffmanCode
        assert type(code.decode(data)) is type(message)
        np.testing.assert_equal(code.decode(data), message)
        assert code.encode(message) == data
        assert f"{code.expected_length():.4f} = entropy" in repr(code)


def test_stored_code_loads_before_infobits_is_imported():
    data = base64.b64decode(PINNED["array"]["pickles"]["unused, protocol 4"])
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).codebook[8])"
    output = subprocess.check_output([sys.executable, "-c", script], input=data)
    assert output.decode().strip() == pickle.loads(data).codebook[8]


def test_pickle_refers_to_known_module_paths():
    """If these modules move, their paths need aliases in infobits/coding/__init__.py."""
    paths = re.findall(rb"infobits[\w.]*", pickle.dumps(HuffmanCode([1, 2]), protocol=0))
    assert paths == [b"infobits.coding._huffman", b"infobits.coding._alphabets"]
