import pytest

from infobits._tables.io import batch_cache, delimited, layout
from tests.tables.io.helpers import read_contents


@pytest.fixture
def read_text(tmp_path):
    """Return a function that saves text as a file and reads it."""

    def save_and_read(text, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(text.encode())
        return read_contents(path, **options)

    return save_and_read


@pytest.fixture
def small_batches(monkeypatch):
    """Stream delimited text in batches of a few rows, that are cached on disk."""
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 128)
    monkeypatch.setattr(delimited, "_BLOCKS_PER_BATCH", 2)
    monkeypatch.setattr(delimited, "_HEAD_CHARACTERS", 1)
    monkeypatch.setattr(layout, "_SAMPLE_CELLS", 0)
    monkeypatch.setattr(batch_cache, "_MAX_MEMORY_BYTES", 0)
