"""Find the files that a path, a directory or a glob pattern names."""

import errno
import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# What writers, editors and operating systems leave beside the data.
_BOOKKEEPING_PATTERN = re.compile(
    r"\..*|~\$.*|_SUCCESS|_(common_)?metadata|_(started|committed)_.*|.*_\$folder\$"
    r"|__MACOSX|Thumbs\.db|desktop\.ini"
)


def _is_excluded(name: str) -> bool:
    """Return whether a name is not data. As in Spark, `_temporary` is not, and `_id=1` is."""
    return bool(_BOOKKEEPING_PATTERN.fullmatch(name)) or (name[0] == "_" and "=" not in name)


def _reject_table_formats(directory: Path) -> None:
    """Raise if the files below `directory` are a table only together with a transaction log."""
    if (directory / "_delta_log").is_dir():
        name, remedy = "a Delta", "polars.scan_delta(path)"
    elif any(directory.glob("metadata/*.metadata.json*")):
        name, remedy = "an Iceberg", "polars.scan_iceberg(path)"
    elif (directory / ".hoodie").is_dir():
        name, remedy = "a Hudi", "a frame that a Hudi library has read"
    else:
        return
    raise ValueError(
        f"{directory} is {name} table, whose files include removed rows; "
        f"in Python pass {remedy}, or export the table to Parquet"
    )


def _walk_directory(
    directory: Path, excluded: list[Path], ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """Yield the files below a directory, following symbolic links except in a cycle."""
    if (target := directory.resolve()) in ancestors:
        return
    for path in directory.iterdir():
        if _is_excluded(path.name):
            excluded.append(path)
        elif path.is_dir():
            yield from _walk_directory(path, excluded, ancestors | {target})
        else:
            yield path


def _expand_pattern(pattern: Path, root: Path, excluded: list[Path]) -> Iterator[Path]:
    """Yield the files that a glob matches, except hidden ones that only a wildcard matches."""
    explicit_parts = [x for x in pattern.relative_to(root).parts if x[0] in "._~"]
    relative_pattern = str(pattern.relative_to(root))
    for name in glob.iglob(relative_pattern, root_dir=root, recursive=True):  # noqa: PTH207
        path, parts = root / name, Path(name).parts
        hidden = [
            index
            for index, part in enumerate(parts)
            if _is_excluded(part) and not any(map(Path(part).match, explicit_parts))
        ]
        if hidden:
            excluded.append(root.joinpath(*parts[: hidden[0] + 1]))
        elif not path.is_dir():
            yield path
        elif "**" not in relative_pattern:  # which matches the files below by itself
            yield from _walk_directory(path, excluded)


def _make_sort_key(path: Path) -> list[list[str | int]]:
    """Order part-2 before part-10, so that rows keep the order in which they were written."""
    return [
        [int(x) if k % 2 else x for k, x in enumerate(re.split("([0-9]+)", part))]
        for part in path.parts
    ]


def _describe_skipped(paths: list[Path], reason: str) -> list[str]:
    others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
    return [f"skipped {paths[0]}{others}: {reason}"] if paths else []


def list_files(name: str) -> tuple[list[Path], Path, list[str]]:
    """List the data files that a path, a directory or a glob pattern names, each once.

    Returns:
        The files, the directory below which names are partitions, and notes.

    Raises:
        FileNotFoundError: Nothing matches `name`.
        ValueError: The files belong to a Delta, Iceberg or Hudi table.
    """
    path = Path(name).expanduser()
    excluded: list[Path] = []
    if path.is_dir():
        root, paths = path, list(_walk_directory(path, excluded))
    elif path.exists():
        return [path], path.parent, []
    else:
        root = next(directory for directory in path.parents if directory.is_dir())
        paths = list(_expand_pattern(path, root, excluded))
        if not paths and not excluded:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
    directories = {
        x for parent in {x.absolute().parent for x in paths} for x in (parent, *parent.parents)
    }
    for directory in sorted(directories):
        if os.access(directory, os.R_OK):
            _reject_table_formats(directory)

    # Of several paths to one file, as in year=2024 and a link named latest, prefer the direct one.
    targets = {x: x.resolve() for x in sorted(set(paths), key=str)}
    real_root = root.resolve()
    unique_paths: dict[Path, Path] = {}
    for x in sorted(targets, key=lambda x: targets[x] != real_root / x.relative_to(root)):
        unique_paths.setdefault(targets[x], x)
    duplicates = [x for x in targets if unique_paths[targets[x]] != x]
    unexpected = sorted({x for x in excluded if not _BOOKKEEPING_PATTERN.fullmatch(x.name)})
    notes = _describe_skipped(unexpected, "a name that starts with _ marks temporary output")
    notes += _describe_skipped(duplicates, "a link to a file that was read already")
    return sorted(unique_paths.values(), key=_make_sort_key), root, notes


def parse_partition_values(path: Path, root: Path) -> dict[str, str | None]:
    """Return the columns that directory names such as year=2024 give a file."""
    pairs = (part.split("=", 1) for part in path.relative_to(root).parts[:-1] if "=" in part)
    return {unquote(k): None if x in ("", _NULL_PARTITION) else unquote(x) for k, x in pairs}
