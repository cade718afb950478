"""The pinned_version_*.json files are stored data, which must always decode: never edit them."""

import json
import os
import pickle
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from infobits.coding import AnsDecoder, HuffmanCode, ans_decode, ans_encode, compress, decompress
from infobits.coding._container.checksums import compute_crc32
from tests.coding.reference_format import (
    decode_huffman,
    encode_gamma,
    encode_varints,
    parse_coded_block,
    read_bodies,
    write_frames,
)

HERE = Path(__file__).parent
TEXT = b"abracadabra, " * 12
SPREAD = np.arange(1, 4201) ** 2 * 7919 % 1009
ROWS = (SPREAD.reshape(60, 70) + 1) / 1009
MIXED = [None, 2, 2.5, "é", b"a", (1, "x"), frozenset("xy")]


def make_huffman_codec(code):
    return code.encode, code.decode


def make_ans_codec(p=None, logits=None):
    return partial(ans_encode, p=p, logits=logits), partial(ans_decode, p=p, logits=logits)


def make_compression_codec(method):
    return partial(compress, method=method), decompress


CASES = {
    "empty": (b"", *make_compression_codec("ans")),
    "stored": (b"abc", *make_compression_codec("ans")),
    "constant": (np.full(1_000_100, -3, "i4"), *make_compression_codec("ans")),
    "ans bytes": (TEXT, *make_compression_codec("ans")),
    "huffman bytes": (TEXT, *make_compression_codec("huffman")),
    "ans array": (
        (SPREAD[:120] % 5 * 99 - 200).astype(">i2").reshape(4, 30),
        *make_compression_codec("ans"),
    ),
    "huffman streams": (SPREAD % 7 == 0, *make_compression_codec("huffman")),
    "code of text": ("abracadabra", *make_huffman_codec(HuffmanCode.from_data("abracadabra"))),
    "code of anything": (MIXED, *make_huffman_codec(HuffmanCode(dict.fromkeys(MIXED, 1)))),
    "limited code": (
        bytes(range(9)),
        *make_huffman_codec(HuffmanCode([1, 1, 1, 2, 3, 5, 8, 13, 21], 4)),
    ),
    "deep code": (
        np.array([0, 79, 60]),
        *make_huffman_codec(HuffmanCode(np.ldexp(1.0, -np.arange(80)))),
    ),
    "one distribution": (SPREAD[:50] % 300, *make_ans_codec(1 / np.arange(1, 301))),
    "labelled": ("abracadabra", *make_ans_codec({"a": 5, "b": 2, "r": 2, "c": 1, "d": 1})),
    "float64 rows": (SPREAD[:60] % 70, *make_ans_codec(ROWS)),
    "float32 rows": (SPREAD[:60] % 70, *make_ans_codec(ROWS.astype("f4"))),
}


VERSION_2_CASES = {
    "ans bytes": CASES["ans bytes"],
    "vector ans": (
        bytes(np.tile(SPREAD % 128 + SPREAD[::-1] % 127, 4).tolist()),
        *make_compression_codec("ans"),
    ),
    "short labeled": CASES["labelled"],
    "short rows": CASES["float32 rows"],
    "short matrix": (SPREAD[:6].reshape(2, 3) % 300, *CASES["one distribution"][1:]),
    "short logits": (SPREAD[:60] % 70, *make_ans_codec(logits=40 * ROWS.astype("f4"))),
    "framed logits": (np.arange(20_000) // 19_990, *make_ans_codec(logits=[0.1, -7.3, -np.inf])),
}


def load_pinned(name, version=1):
    return bytes.fromhex(json.loads((HERE / f"pinned_version_{version}.json").read_text())[name])


def assert_same_message(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(actual, expected, strict=True)
    else:
        assert actual == expected


@pytest.mark.parametrize("name", CASES)
def test_version_1_decodes(name):
    message, encode, decode = CASES[name]
    assert_same_message(decode(load_pinned(name)), message)
    if "huffman" in name or "code" in name:  # these writers still use version 1
        assert encode(message) == load_pinned(name)


def test_version_1_decodes_stepwise():
    decoder = AnsDecoder(load_pinned("float64 rows"))
    assert [decoder.decode(row) for row in ROWS] == (SPREAD[:60] % 70).tolist()


@pytest.mark.parametrize("name", VERSION_2_CASES)
def test_version_2_is_written_and_decodes(name):
    message, encode, decode = VERSION_2_CASES[name]
    assert_same_message(decode(load_pinned(name, 2)), message)
    assert encode(message) == load_pinned(name, 2)


def test_cpu_without_vector_extensions_writes_the_same_bytes(tmp_path):
    script = (
        "import pickle, sys\n"
        "for data, message, encode, decode in pickle.load(sys.stdin.buffer):\n"
        "    assert encode(message) == data and list(decode(data)) == list(message)"
    )
    names = "vector ans", "short rows", "short logits"
    cases = pickle.dumps([(load_pinned(name, 2), *VERSION_2_CASES[name]) for name in names])
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-c", script]
    subprocess.run(command, input=cases, env=os.environ | settings, check=True)


@pytest.mark.parametrize("size", [0, 5, 4095, 4096, 4097, 4223, 8320, 100_003])
def test_crc32_matches_zlib(size):
    data = memoryview(np.random.default_rng(size).bytes(size + 1))[1:]
    for initial in (0, 1, 2**32 - 1):
        assert compute_crc32(data, initial) == zlib.crc32(data, initial)


def test_huffman_message_matches_the_specification():
    header, block = read_bodies(load_pinned("code of text"))
    keys, lengths = b'[[1,"a"],[1,"b"],[1,"c"],[1,"d"],[1,"r"]]', [1, 3, 3, 3, 3]
    assert header == encode_varints(1, 1, zlib.crc32(keys + np.array(lengths, "<u2").tobytes()), 11)
    _, count, checksum, _, payload = parse_coded_block(block)
    items = decode_huffman(payload, lengths, count)
    assert "".join("abcdr"[i] for i in items) == "abracadabra"
    assert checksum == zlib.crc32(bytes(items))


@pytest.mark.parametrize(
    "name", ["empty", "stored", "constant", "ans bytes", "code of text", "labelled"]
)
def test_every_truncation_and_bit_flip_is_diagnosed(name):
    data, decode = load_pinned(name), CASES[name][2]
    for size in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            decode(data[:size])
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        expected_message = (
            "foreign" if bit < 32 else "newer version" if 32 < bit < 40 else "altered"
        )
        with pytest.raises(ValueError, match=expected_message):
            decode(damaged)
    with pytest.raises(ValueError, match=r"altered.*other bytes follow"):
        decode(data + b"\0")


@pytest.mark.parametrize("name", ["short labeled", "short rows", "short matrix"])
def test_every_truncation_and_bit_flip_of_a_short_message_raises(name):
    data, decode = load_pinned(name, 2), VERSION_2_CASES[name][2]
    variants = [*(data[:size] for size in range(len(data))), data + b"\0"]
    variants += [(int.from_bytes(data) ^ 1 << k).to_bytes(len(data)) for k in range(8 * len(data))]
    for damaged in variants:
        with pytest.raises(ValueError, match=r"truncated|foreign|wrong model|shape"):
            decode(damaged)


def test_frames_cannot_be_dropped_swapped_or_spliced():
    data, other = (
        write_frames([encode_varints(0, 0, 0), *(b"\0" + bytes([x]) for x in s)])
        for s in (b"abc", b"xyz")
    )
    head, a, b, c = data[:20], data[20:34], data[34:48], data[48:]
    assert decompress(head + a + b + c) == b"abc"
    for damaged in (head + a + c, head + b + a + c, head + a + b + other[48:]):
        with pytest.raises(ValueError, match="out of order"):
            decompress(damaged)


def test_data_for_another_decoder_names_it():
    with pytest.raises(ValueError, match="ans_decode"):
        decompress(load_pinned("short rows", 2))
    for decode, name, expected_message in [
        (decompress, "labelled", "ans_decode"),
        (decompress, "code of text", "HuffmanCode"),
        (AnsDecoder, "stored", "decompress"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            decode(load_pinned(name))


def make_block(method, count, table, payload=b""):
    return encode_varints(method, count) + bytes(4) + encode_varints(len(table)) + table + payload


@pytest.mark.parametrize(
    ("bodies", "expected_message"),
    [
        ([encode_varints(0, 4, 0, 2**31 + 1)], "max_size"),
        ([encode_varints(0, 4, 0, 2**63, 2**63, 0)], "no array"),
        ([encode_varints(0, 4, 0, 5)], "shape"),
        ([encode_varints(0, 18, 0)], "header"),
        ([b"\0\0\x80\0"], "malformed"),
        ([bytes(3), make_block(2, 2**60, encode_varints(1, 0))], "max_size"),
        ([bytes(3), make_block(2, 2**21, encode_varints(1, 0))], "too long"),
        ([bytes(3), make_block(2, 9, b"")], "no table"),
        ([bytes(3), make_block(2, 9, encode_varints(2**40, 0))], "impossible size"),
        ([bytes(3), make_block(1, 9, encode_varints(2, 0) + encode_gamma(1, 1, 2))], "prefix code"),
        (
            [bytes(3), make_block(1, 9, encode_varints(3, 0) + encode_gamma(1, 1, 1, 1, 1))],
            "prefix code",
        ),
        (
            [bytes(3), make_block(1, 9, encode_varints(2, 0) + encode_gamma(1, 1, 2**63))],
            "prefix code",
        ),
        (
            [
                bytes(3),
                make_block(
                    1, 9, encode_varints(2, 0) + encode_gamma(1, 1, 1), encode_varints(2, 99)
                ),
            ],
            "streams",
        ),
        (
            [bytes(3), make_block(2, 9, encode_varints(2, 0) + encode_gamma(1, 1, 1), bytes(32))],
            "state",
        ),
        ([bytes(3), make_block(4, 9, b"")], "no method 4"),
        ([bytes(3), make_block(3, 9, encode_varints(2, 0) + encode_gamma(1, 3, 2))], "weight"),
        ([bytes(3), make_block(3, 9, encode_varints(2, 0) + encode_gamma(256, 3, 1))], "value"),
    ],
)
def test_invalid_fields_with_valid_checksums(bodies, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        decompress(write_frames(bodies))


def test_fuzzing_with_bounds_checks(tmp_path):
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-W", "error", HERE / "fuzz_decoders.py", "8000", "0"]
    subprocess.run(command, env=os.environ | settings, check=True)
