#!/usr/bin/env python3
"""Join the JSON lines of la-bench and the peer scripts into one Markdown table of ratios.

usage: table.py RESULTS.jsonl...
Give it the files of one run on one machine. A ratio above 1 means that manylane is faster.
"""

import fileinput
import json
import sys
from collections.abc import Iterable

OURS = "manylane"

Times = dict[str, dict[str, float]]


def read(lines: Iterable[str]) -> Times:
    """Each case's time in milliseconds, by implementation. Lines without a time name the hardware."""
    times: Times = {}
    for record in (json.loads(line) for line in lines if line.strip()):
        if "ms" in record:
            times.setdefault(record["case"], {})[record["impl"]] = record["ms"]
    return times


def milliseconds(ms: float) -> str:
    return f"{ms:,.0f}" if ms >= 100 else f"{ms:.3g}"


def table(times: Times) -> str:
    rows = ["| Case | manylane, ms | Peers: ms (their time over ours) |", "| --- | ---: | --- |"]
    for case, by_name in times.items():
        if ours := by_name.get(OURS):
            peers = (f"{name} {milliseconds(ms)} ({ms / ours:.2f}×)" for name, ms in by_name.items() if name != OURS)
            rows.append(f"| `{case}` | {milliseconds(ours)} | {', '.join(peers)} |")
    return "\n".join(rows)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(table(read(fileinput.input(encoding="utf-8"))))
