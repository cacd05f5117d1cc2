#!/usr/bin/env python3
"""Join the JSON lines of la-bench and the peer scripts into one Markdown table of ratios.

usage: table.py RESULTS.jsonl...
Give it the files of one run on one machine. A case that was repeated counts at its fastest, for
manylane and each peer alike. A ratio above 1 means that manylane is faster.
"""

import fileinput
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

OURS = "manylane"
# The copy rate is that of main memory, so it bounds only cases with more bytes than this.
CACHE_BYTES = 100e6

Record = dict[str, Any]


class Run:
    """The records of one run, by case and then by implementation."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.cases: dict[str, dict[str, Record]] = {}
        self.setting: Record = {}
        for record in (json.loads(line) for line in lines if line.strip()):
            if "ms" in record:
                by_name = self.cases.setdefault(record["case"], {})
                by_name[record["impl"]] = min(record, by_name.get(record["impl"], record), key=lambda one: one["ms"])
            else:
                self.setting |= record

    def ours(self, *prefixes: str) -> dict[str, Record]:
        """Our record for each case whose name starts with one of the prefixes."""
        return {case: by[OURS] for case, by in self.cases.items() if OURS in by and case.startswith(prefixes)}

    def peers(self, case: str) -> list[Record]:
        """The strongest first."""
        records = (record for name, record in self.cases[case].items() if not name.startswith((OURS, "floor")))
        return sorted(records, key=lambda record: record["ms"])

    def rate(self, case: str, field: str) -> float:
        return max((float(record[field]) for record in self.cases.get(case, {}).values()), default=0.0)

    def floor_ms(self, record: Record) -> float:
        """Bytes over the measured copy rate, or operations over the measured product rate; 0 if unknown."""
        size = record.get("bytes", 0)
        half, single, double = (1e9 * self.rate(f"limit/gemm/float{bits}", "tflops") for bits in (16, 32, 64))
        bounds = [
            (size if size > CACHE_BYTES else 0, 1e6 * self.rate("limit/copy", "gb_per_s")),
            (record.get("f16_operations", 0), half or single),
            (record.get("f32_operations", 0), single),
            (record.get("f64_operations", 0), double),
        ]
        return max((float(amount / per_ms) for amount, per_ms in bounds if per_ms), default=0.0)


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def timing(record: Record) -> str:
    error = f" [{record['error']:.0e}]" if "error" in record else ""
    return number(record["ms"]) + error


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def table(run: Run, *prefixes: str) -> str:
    """Ratios below 1 are bold. The floor's column is left out if no case has one."""

    def beside(ours: Record, peer: Record) -> str:
        ratio = peer["ms"] / ours["ms"]
        mark = "**" if ratio < 1 else ""
        return f"{peer['impl']} {timing(peer)} ({mark}{number(ratio)}×{mark})"

    rows = [["Case", "manylane", "Floor", "Peers (their time over ours)"]]
    for case, ours in run.ours(*prefixes).items():
        floor, peers = run.floor_ms(ours), ", ".join(beside(ours, peer) for peer in run.peers(case))
        rows.append([f"`{case}`", timing(ours), number(floor) if floor else "", peers])
    if not any(row[2] for row in rows[1:]):
        rows = [row[:2] + row[3:] for row in rows]
    return markdown(rows[0], rows[1:])


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    print(table(Run(fileinput.input(encoding="utf-8")), ""))
