"""The progress bar."""

import sys
import time

WIDTH = 30


class Bar:
    """Redraws one line of the standard error stream."""

    def __init__(self) -> None:
        self.start = time.monotonic()

    def __call__(self, done: int, total: int) -> None:
        filled = WIDTH * done // total if total else WIDTH
        line = f"[{'#' * filled:{WIDTH}}] {done:,} of {total:,} lanes, {time.monotonic() - self.start:.1f} s"
        print(f"\r{line}", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        print(file=sys.stderr)
