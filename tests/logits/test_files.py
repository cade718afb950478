import json

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file
from safetensors.torch import save_file as save_torch_file
from scipy.special import log_softmax

from infobits import logits
from infobits.logits import _batch
from tests.logits.comparison_data import CANDIDATE, MASK, REFERENCE, TARGETS, assert_same_report

SHARD_ROWS = [slice(0, 1), slice(1, 4), slice(4, 6)]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def expected():
    return logits.compare(REFERENCE, CANDIDATE, TARGETS, mask=MASK)


def append_arrays(path, arrays):
    with path.open("wb") as stream:
        for array in arrays:
            np.save(stream, array)
    return path


def test_byte_orders_layouts_and_bfloat16(tmp_path):
    half = torch.tensor(CANDIDATE).bfloat16()
    np.save("a.npy", np.asfortranarray(REFERENCE).astype(">f4"))
    np.save("b.npy", half.view(torch.int16).numpy().view("V2"))
    path = tmp_path / "b.safetensors"
    save_torch_file({"labels": torch.tensor(TARGETS), "logits": half}, path, {"format": "pt"})
    expected = logits.compare(REFERENCE, half.float(), TARGETS)
    assert_same_report(logits.compare("a.npy", str(path), path), expected)
    assert_same_report(logits.compare(REFERENCE, "b.npy", TARGETS), expected)


def test_a_stored_attention_mask_is_used(expected):
    mask = MASK.astype(np.int64)
    save_file({"logits": REFERENCE, "attention_mask": mask, "input_ids": TARGETS}, "a")
    save_file({"logits": CANDIDATE, "attention_mask": mask}, "b")
    for arguments in [("a", CANDIDATE, TARGETS), (REFERENCE, "b", TARGETS), ("a", "b", "a")]:
        assert_same_report(logits.compare(*arguments), expected)
    assert logits.compare("a", "b", mask=np.ones_like(mask)).tokens == 300
    save_file({"logits": CANDIDATE, "attention_mask": mask[:, ::-1].copy()}, "left")
    with pytest.raises(ValueError, match="attention_mask in a differs from attention_mask in left"):
        logits.compare("a", "left")
    save_file({"logits": CANDIDATE[:, :-1].copy(), "attention_mask": mask}, "sliced")
    with pytest.raises(ValueError, match=r"attention_mask in sliced has shape \(6, 50\)"):
        logits.compare("sliced", "sliced")


def test_a_tensor_is_not_taken_for_another_role():
    save_file({"input_ids": TARGETS % 2}, "tokens")
    save_file({"attention_mask": MASK.astype(np.int64)}, "mask")
    save_file({"ids": TARGETS}, "ids")
    with pytest.raises(ValueError, match=r"\['input_ids'\], but the mask must be named"):
        logits.compare(REFERENCE, CANDIDATE, mask="tokens")
    with pytest.raises(ValueError, match="but the targets must be named"):
        logits.compare(REFERENCE, CANDIDATE, "mask")
    with pytest.raises(ValueError, match="only 0 and 1, but ids in ids is"):
        logits.compare(REFERENCE, CANDIDATE, mask="ids")


@pytest.mark.parametrize("block_tokens", [30, 100, 1000])
def test_repeated_np_save_is_read_in_full(tmp_path, expected, block_tokens, monkeypatch):
    monkeypatch.setattr(_batch, "_BLOCK_TOKENS", block_tokens)
    parts = [REFERENCE[:0], *(REFERENCE[rows] for rows in SHARD_ROWS)]
    reference = append_arrays(tmp_path / "a.npy", parts)
    targets = append_arrays(tmp_path / "t.npy", [np.int16(TARGETS[:3]), TARGETS[3:]])
    assert_same_report(logits.compare(reference, CANDIDATE, targets, mask=MASK), expected)


def test_shards_may_differ_in_sequence_length(tmp_path, expected):
    paths = [
        append_arrays(tmp_path / name, [array[k : k + 1, :n] for k, n in enumerate(MASK.sum(1))])
        for name, array in {"a": REFERENCE, "b": CANDIDATE, "t": TARGETS}.items()
    ]
    assert_same_report(logits.compare(*paths), expected)
    with pytest.raises(ValueError, match="the shards of targets have shapes"):
        logits.compare(*paths[:2], TARGETS)


def test_sharded_safetensors(tmp_path, expected):
    directory = tmp_path / "reference"
    directory.mkdir()
    paths = [directory / f"logits-{k:05}-of-00003.safetensors" for k in (1, 2, 3)]
    for k, (path, rows) in enumerate(zip(paths, SHARD_ROWS, strict=True)):
        tensors = {"logits": REFERENCE[rows], "labels": TARGETS[rows], "attention_mask": MASK[rows]}
        save_file(tensors, path)
        save_file({"logits": CANDIDATE[rows]}, f"rank{k + 9}.safetensors")
    for source in (directory, "reference/logits-*", paths):
        assert_same_report(logits.compare(source, "rank*.safetensors", source), expected)
    paths[1].unlink()
    with pytest.raises(ValueError, match=r"has 2 shards .* but needs 3"):
        logits.compare(directory, CANDIDATE)


def test_an_index_of_numbered_tensors(tmp_path, expected):
    weight_map = {f"logits.{k + 7}": f"part{k % 2}.safetensors" for k in range(6)}
    for parity in range(2):
        tensors = {f"logits.{k + 7}": REFERENCE[k : k + 1] for k in range(parity, 6, 2)}
        save_file(tensors, f"part{parity}.safetensors")
    index = tmp_path / "logits.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))
    assert_same_report(logits.compare(index, CANDIDATE, TARGETS, mask=MASK), expected)
    index.write_text("[]")
    with pytest.raises(ValueError, match="weight_map"):
        logits.compare(index, CANDIDATE)


def test_a_stored_topk_reference():
    log_probs, indices = torch.tensor(log_softmax(REFERENCE, -1)).topk(5)
    save_torch_file({"topk_indices": indices.int(), "topk_log_probs": log_probs}, "top")
    expected = logits.compare(logits.TopK(indices, log_probs), CANDIDATE)
    assert_same_report(logits.compare("top", CANDIDATE), expected)


def test_invalid_files_are_rejected(tmp_path):
    np.save("a.npy", REFERENCE)
    np.savez("a.npz", REFERENCE)
    np.save("objects.npy", np.array([{}]))
    save_file({"x": np.zeros(1), "y": np.zeros(1)}, "two")
    data = (tmp_path / "a.npy").read_bytes()
    (tmp_path / "short").write_bytes(data[:-1])
    (tmp_path / "long").write_bytes(data + bytes(160))
    (tmp_path / "interrupted").write_bytes(data + data[:200])
    (tmp_path / "header").write_bytes((tmp_path / "two").read_bytes()[:20])
    (tmp_path / "empty").touch()
    (tmp_path / "directory").mkdir()
    for name, expected_message in {
        "a.npz": "archive",
        "objects.npy": "real numbers",
        "two": "2 tensors",
        "short": "cut short",
        "long": "160 bytes after its last array",
        "interrupted": "cut short",
        "header": "damaged",
        "empty": "is empty",
        "directory": "holds no .safetensors",
    }.items():
        with pytest.raises(ValueError, match=expected_message):
            logits.compare(name, REFERENCE)


@pytest.mark.filterwarnings("ignore")
def test_any_damaged_npy_header_byte_gives_an_error_that_names_the_file(tmp_path):
    path, array = tmp_path / "damaged.npy", REFERENCE[0, :12, :3]
    np.save(path, array)
    original, rejected_count = path.read_bytes(), 0
    for position in range(6, 76):
        for byte in b"\0(-9'\n,\xff":
            path.write_bytes(original[:position] + bytes([byte]) + original[position + 1 :])
            try:
                report = logits.compare(path, array)
            except ValueError as error:
                assert "damaged.npy" in str(error)
                rejected_count += 1
            else:
                assert report.kl_divergence.value == 0
    assert rejected_count > 450
