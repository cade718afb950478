"""Time and memory on directories of growing size, on one machine and on a local cluster.

Usage: python benchmarks/streaming.py DIRECTORY [MILLIONS_OF_ROWS ...] [--csv] [--cluster]
The files are written to DIRECTORY on first use: 30 MB of Parquet for each million rows.
"""

import argparse
import json
import os
import pickle
import resource
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import infobits as ib
from infobits._tables.io import dask_scan
from infobits._tables.io.table import Table

FILE_ROWS = 2_000_000
MAX_DISTINCT_FILES = 10  # larger tables repeat these files through hard links
TASKS = {
    "profile": lambda source: ib.profile(source, "y"),
    "select": lambda source: ib.select(source, "y", 2),
    "drift": lambda source: ib.drift(source, source),
}


def make_frame(index, row_count=FILE_ROWS):
    rng = np.random.default_rng(index)
    x, count = rng.normal(size=row_count), rng.poisson(20, row_count)
    towns = pl.Series([f"town {k}" for k in range(500)])
    return pl.DataFrame(
        {
            "x": x,
            "price": rng.lognormal(3, 1, row_count).round(2),
            "count": count,
            "town": towns.gather(rng.integers(0, 500, row_count)),
            "id": "user-" + pl.Series(np.arange(row_count) + index * row_count).cast(pl.String),
            "y": x + count / 5 + rng.normal(size=row_count) > 4,
        }
    )


def prepare_directory(root, millions, suffix):
    directory = root / f"{millions}m-{suffix}"
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(millions * 10**6 // FILE_ROWS):
        original = root / f"{index % MAX_DISTINCT_FILES}.{suffix}"
        if not original.exists():
            getattr(make_frame(index), f"write_{suffix}")(original)
        if not (link := directory / f"{index}.{suffix}").exists():
            link.hardlink_to(original)
    return directory


def measure_task(task, directory):
    """Print the task's time and peak memory, and Polars' time to read the same columns."""
    TASKS[task](make_frame(0, 20_000))  # loads the kernels
    scans, iter_chunks = [], Table._iter_chunks
    Table._iter_chunks = lambda table, names: scans.append(names) or iter_chunks(table, names)
    start = time.perf_counter()
    TASKS[task](directory)
    seconds = time.perf_counter() - start
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    start = time.perf_counter()
    for names in scans:
        for path in sorted(directory.iterdir()):
            getattr(pl, f"read_{path.suffix[1:]}")(path, columns=names)
    print(json.dumps([seconds, peak_megabytes, len(scans), time.perf_counter() - start]))


def measure_one_machine(directory, millions, tasks):
    for task in tasks:
        command = [sys.executable, __file__, str(directory), "--measure", task]
        output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
        seconds, peak_megabytes, scan_count, read_seconds = json.loads(output)
        print(
            f"| `{task}` | {millions}e6 | {seconds:.2f} s | {millions / seconds:.1f}e6 "
            f"| {peak_megabytes:.0f} MB | {scan_count} | {seconds / read_seconds:.1f}x |"
        )


def measure_cluster(directory, millions):
    import dask
    from distributed import Client, LocalCluster

    os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"  # one core per worker
    first_file = min(directory.iterdir())
    for worker_count in (1, 2):
        cluster = LocalCluster(
            n_workers=worker_count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        )
        with cluster, Client(cluster) as client:
            ib.profile(directory / f"[01]{first_file.suffix}", "y", scheduler=client)
            start = time.perf_counter()
            ib.profile(directory, "y", scheduler=client)
            seconds = time.perf_counter() - start
        print(f"{worker_count} workers: {seconds:.2f} s, {millions / seconds:.1f}e6 rows a second")
    scan_partition, byte_counts = dask_scan._scan_partition, []

    def scan_and_measure(*arguments):
        result = scan_partition(*arguments)
        byte_counts.append(len(pickle.dumps(result)))
        return result

    dask_scan._scan_partition = scan_and_measure
    ib.profile(first_file, "y", scheduler=dask.get)
    dask_scan._scan_partition = scan_partition
    print(f"Bytes that a partition of {FILE_ROWS:,} rows sends in each scan: {byte_counts}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("millions", type=int, nargs="*", default=[2, 20])
    parser.add_argument("--csv", action="store_true")
    parser.add_argument("--cluster", action="store_true")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure_task(options.measure, options.directory)
        return
    for millions in options.millions:
        suffix = "csv" if options.csv else "parquet"
        directory = prepare_directory(options.directory, millions, suffix)
        if options.cluster:
            measure_cluster(directory, millions)
        else:
            measure_one_machine(directory, millions, options.tasks)


if __name__ == "__main__":
    main()
