import io
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import infobits as ib
from infobits._cli import compression
from infobits.coding import compress
from infobits.coding._compression import compress_stream, decompress_stream

TEXT = b"the quick_settings brown fox jumps over the lazy dog\n" * 2000
COMMAND = [sys.executable, "-m", "infobits"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, links and permissions")


@pytest.fixture(autouse=True)
def _enter_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").write_bytes(TEXT)


def get_file_names():
    return sorted(path.name for path in Path().iterdir())


def run_command(*arguments, data=b""):
    return subprocess.run([*COMMAND, *arguments], input=data, capture_output=True, check=False)


@pytest.mark.parametrize("method", ["ans", "huffman"])
def test_file_round_trip_and_report(method, capsys):
    compression.compress("in", method=method)
    assert Path("in.ib").read_bytes() == compress(TEXT, method)
    lines = [line.replace(",", "").split() for line in capsys.readouterr().err.splitlines()]
    report = {line[0]: int(line[1]) for line in lines}
    size, ideal = len(compress(TEXT, method)), round(ib.entropy(Counter(TEXT)) * len(TEXT) / 8)
    assert report == {"input": len(TEXT), "entropy": ideal, "output": size, "gap": size - ideal}
    Path("in").rename("original")
    compression.decompress("in.ib")
    assert Path("in").read_bytes() == TEXT and get_file_names() == ["in", "in.ib", "original"]


def test_pipes():
    packed = run_command("compress", data=TEXT).stdout
    assert packed == compress(TEXT)
    restored = run_command("decompress", "-", data=packed)
    assert (restored.returncode, restored.stdout, restored.stderr) == (0, TEXT, b"")


def test_empty_input(capsys):
    Path("in").write_bytes(b"")
    compression.compress("in")
    assert Path("in.ib").read_bytes() == compress(b"") and "empty" in capsys.readouterr().err
    compression.decompress("in.ib", "out")
    assert Path("out").read_bytes() == b""


def test_bad_data_is_one_line_and_status_2():
    result = run_command("decompress", "-o", "out", data=compress(TEXT)[:-1])
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert b"truncated" in result.stderr and get_file_names() == ["in"]


def test_nothing_is_overwritten_without_force_or_on_failure():
    Path("in.ib").write_bytes(b"existing")
    with pytest.raises(FileExistsError, match="--force"):
        compression.compress("in")
    for call, expected_message in [
        (lambda: compression.decompress("in", "in.ib", force=True), "foreign"),
        (lambda: compression.compress("in", "./in", force=True), "input itself"),
        (lambda: compression.compress("in", method="zip", force=True), "method"),
        (lambda: compression.decompress("in"), "--output"),
    ]:
        with pytest.raises(ValueError, match=expected_message):
            call()
    assert (Path("in").read_bytes(), Path("in.ib").read_bytes()) == (TEXT, b"existing")
    compression.compress("in", force=True)
    with pytest.raises(ValueError, match="max_size"):
        compression.decompress("in.ib", "out", max_size=len(TEXT) - 1)
    with pytest.raises(FileNotFoundError, match="nowhere/out"):
        compression.compress("in", "nowhere/out")
    assert Path("in.ib").read_bytes() == compress(TEXT) and get_file_names() == ["in", "in.ib"]


@posix
def test_permissions_links_and_devices():
    Path("in").chmod(0o640)
    compression.compress("in")
    assert Path("in.ib").stat().st_mode & 0o777 == 0o640
    Path("link").symlink_to("in")
    with pytest.raises(ValueError, match="input itself"):
        compression.compress("in", "link", force=True)
    os.mkfifo("fifo")
    end = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
    Path("short").write_bytes(b"abc")
    compression.compress("short", "fifo")
    assert os.read(end, 99) == compress(b"abc") and Path("fifo").is_fifo()
    os.close(end)


@posix
@pytest.mark.parametrize("event", ["SIGTERM", "SIGINT", "concurrent writer"])
def test_interrupted_command_leaves_no_output(event):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*COMMAND, "compress", "-o", "out"], **pipes) as process:
        while len(get_file_names()) < 2 and process.poll() is None:
            time.sleep(0.01)
        if event == "concurrent writer":
            Path("out").write_bytes(b"existing")
        else:
            process.send_signal(getattr(signal, event))
    assert process.returncode
    assert get_file_names() == (["in", "out"] if event == "concurrent writer" else ["in"])
    assert event != "concurrent writer" or Path("out").read_bytes() == b"existing"


@pytest.mark.parametrize("size", [900_000, 16_900_000])
def test_stream_matches_compress(size):
    data = (np.random.default_rng(0).integers(0, 90, size, "u1")).tobytes()
    packed = b"".join(compress_stream(io.BytesIO(data).read, "ans", np.zeros(256, int)))
    assert packed == compress(data)


def test_an_array_becomes_an_npy_file():
    values = (np.arange(6000) % 7).astype(">i4").reshape(20, 300)
    Path("a.npy.ib").write_bytes(compress(values))
    compression.decompress("a.npy.ib")
    np.testing.assert_array_equal(np.load("a.npy"), values, strict=True)


def test_stream_of_random_bytes_matches_compress():
    noise = np.random.default_rng(0).bytes(1_000_000) * 70
    packed = b"".join(compress_stream(io.BytesIO(noise).read, "ans", np.zeros(256, int)))
    assert packed == compress(noise) and len(packed) == len(noise) + 33 + 13
    assert b"".join(decompress_stream(io.BytesIO(packed).read, None)) == noise


def test_memory_does_not_grow_with_the_file():
    def measure_peak_memory(megabytes):
        with Path("big").open("wb") as file:
            file.truncate(megabytes * 10**6)
        tracemalloc.start()
        try:
            compression.compress("big", force=True, quiet=True)
            compression.decompress("big.ib", os.devnull)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_memory(200) < 1.1 * measure_peak_memory(50)
