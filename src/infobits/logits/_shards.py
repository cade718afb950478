"""Arrays that are split along their first axis over tensors, files or appended .npy records."""

import bisect
import glob
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._core.recognition import is_tensor
from ._files import UNNAMED, ArrayOpener, StoredArray, list_arrays
from ._inputs import as_array, widen_bfloat16

type BlockIndex = tuple[slice, ...]
"""A slice, with explicit bounds, for each axis but the vocabulary."""

_INDEX_SUFFIX = ".index.json"
_NUMBERED_TENSOR = re.compile(r"(.+?)[._/-](\d{1,9})")  # logits.0, logits_12
_NUMBERED_FILE = re.compile(r"(.*?)(\d+)-of-(\d+)(.*)")  # logits-00001-of-00004.safetensors


class ShardedArray:
    """The concatenation of arrays, tensors or stored arrays, copied to the host block by block."""

    def __init__(self, shards: Sequence[Any], name: str) -> None:
        shards = [
            shard if isinstance(shard, StoredArray) or is_tensor(shard) else as_array(shard, name)
            for shard in shards
        ]
        self.name = name
        self._shards = [shard for shard in shards if 0 not in shard.shape[:1]] or shards[:1]
        self._starts = [0, *itertools.accumulate((*shard.shape, 1)[0] for shard in self._shards)]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the concatenation. It is defined for each result of `split_by_shape`."""
        first_shape = tuple(self._shards[0].shape)
        return first_shape and (self._starts[-1], *first_shape[1:])

    def split_by_shape(self) -> list[ShardedArray]:
        """Return the runs of shards that can be concatenated, such as equally padded batches."""
        runs = itertools.groupby(self._shards, lambda shard: (len(shard.shape), *shard.shape[1:]))
        return [ShardedArray(list(shards), self.name) for _, shards in runs]

    def __getitem__(self, index: BlockIndex) -> np.ndarray:
        start, stop = index[0].start, index[0].stop
        first, last = bisect.bisect(self._starts, start) - 1, bisect.bisect_left(self._starts, stop)
        parts = [
            as_array(shard[slice(max(start - offset, 0), stop - offset), *index[1:]], self.name)
            for shard, offset in zip(self._shards[first:last], self._starts[first:], strict=False)
        ]
        if len({part.dtype for part in parts}) > 1:
            parts = [widen_bfloat16(part) for part in parts]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class StoredTensors(Mapping[str, ShardedArray]):
    """The arrays of one or more files, by name. Shards of one name are concatenated."""

    def __init__(self, source: Any) -> None:
        paths = _resolve_paths(source)
        self._description = str(paths[0]) + (f" (of {len(paths)} files)" if paths[1:] else "")
        numbered: dict[str, list[tuple[int, int, ArrayOpener]]] = {}
        for file_index, path in enumerate(paths):
            arrays = list_arrays(path)
            names = {name for name, _ in arrays}
            for name, opener in arrays:
                match = _NUMBERED_TENSOR.fullmatch(name)
                if match and match[1] not in names:
                    numbered.setdefault(match[1], []).append((file_index, int(match[2]), opener))
                else:
                    numbered.setdefault(name, []).append((file_index, 0, opener))
        self._openers = {name: _sort_shards(shards) for name, shards in numbered.items()}

    def __getitem__(self, name: str) -> ShardedArray:
        shards = [open_shard() for open_shard in self._openers[name]]
        return ShardedArray(shards, str(self) if name == UNNAMED else f"{name} in {self}")

    def __contains__(self, name: object) -> bool:
        return name in self._openers

    def __iter__(self) -> Iterator[str]:
        return iter(self._openers)

    def __len__(self) -> int:
        return len(self._openers)

    def __str__(self) -> str:
        return self._description


def _sort_shards(shards: list[tuple[int, int, ArrayOpener]]) -> list[ArrayOpener]:
    """Order by tensor number or, where the numbering restarts in each file, by file first."""
    has_unique_numbers = len({number for _, number, _ in shards}) == len(shards)
    shards = sorted(shards, key=lambda shard: shard[1:2] if has_unique_numbers else shard[:2])
    return [opener for _, _, opener in shards]


def is_file_source(source: Any) -> bool:
    """Return whether `source` is a path, or a list of paths."""
    items = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(item, str | os.PathLike) for item in items)


def _resolve_paths(source: Any) -> list[Path]:
    """Expand a directory, glob pattern or index file into its shards, in natural order."""
    if isinstance(source, list | tuple):
        return [path for item in source for path in _resolve_paths(item)]
    path = Path(source)
    if path.is_dir():
        matches = (list(path.glob(pattern)) for pattern in ("*.safetensors", "*.npy"))
        paths = [match for match in next(filter(None, matches), []) if match.name[0] != "."]
        if not paths:
            raise ValueError(f"the directory {path} holds no .safetensors or .npy files")
    elif path.name.endswith(_INDEX_SUFFIX):
        paths = _read_index(path)
    elif path.exists() or not (paths := [Path(name) for name in glob.glob(str(path))]):  # noqa: PTH207
        return [path]
    _check_shards_complete(paths)
    return sorted(paths, key=_make_natural_sort_key)


def _make_natural_sort_key(path: Path) -> list[Any]:
    parts = re.split(r"(\d+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _read_index(path: Path) -> list[Path]:
    try:
        paths = {
            path.parent / name for name in json.loads(path.read_bytes())["weight_map"].values()
        }
    except ValueError, KeyError, TypeError, AttributeError, RecursionError:
        paths = set()
    if not paths:
        raise ValueError(f'{path} must be a JSON object whose "weight_map" maps tensors to files')
    return list(paths)


def _check_shards_complete(paths: Sequence[Path]) -> None:
    """Raise unless files named like `logits-00001-of-00004` form exactly one complete set."""
    matches = [match for path in paths if (match := _NUMBERED_FILE.fullmatch(path.name))]
    for (prefix, total), group in itertools.groupby(sorted(match.group(1, 3) for match in matches)):
        if (count := len(list(group))) != int(total):
            raise ValueError(
                f"{paths[0].parent} has {count} shards named {prefix}*-of-{total}, but needs "
                f"{int(total)}; restore the missing files, or pass a list of the files to compare"
            )
