"""`python -m tests.bench [TOPIC...]` prints a Markdown table for each bench_TOPIC.py."""

import importlib
import os
import sys
import tempfile
from pathlib import Path


def cells(row):
    ours = "not measured" if row.ours is None else f"{row.ours:.3g} s"
    theirs = f"{row.theirs:.3g} s" if row.theirs else ""
    ratio = f"{row.theirs / row.ours:.3g}×" if row.theirs and row.ours else ""
    return row.work, ours, row.against, theirs, ratio, row.target, row.note


def main(topics):
    known = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*")
    )
    print(f"{len(os.sched_getaffinity(0))} cores")
    for topic in topics or known:
        with tempfile.TemporaryDirectory() as work:
            print(f"\n## {topic}\n\n| work | ours | against | theirs | ratio | target | note |")
            print("| --- " * 7 + "|")
            for row in importlib.import_module(f"tests.bench.bench_{topic}").rows(Path(work)):
                print("|", " | ".join(cells(row)), "|", flush=True)


main(sys.argv[1:])
