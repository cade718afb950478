"""Run the benchmarks: `python benchmarks/run.py [AREA [PART OF A NAME]]`."""

import importlib
import sys
from pathlib import Path

from harness import print_report

if __name__ == "__main__":
    areas = [
        path.stem.removeprefix("bench_")
        for path in sorted(Path(__file__).parent.glob("bench_*.py"))
    ]
    for area in sys.argv[1:2] or areas:
        print(f"\n## {area}\n")
        print_report(importlib.import_module(f"bench_{area}").generate_works(), *sys.argv[2:3])
