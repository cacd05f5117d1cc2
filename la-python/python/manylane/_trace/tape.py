"""The record of one trace."""

import math
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

# A name and what follows it: an input's number, a constant's value and sign, or the positions of the operands.
Step = tuple[Any, ...]

LEAVES = ("input", "constant")


class Untraceable(TypeError):
    """A function did something with a traced value that needs its number."""

    def __init__(self, message: str, step: int | None = None, *, axes: int = 0) -> None:
        super().__init__(message)
        # The value at fault, and how many axes it would need if it was used as an array.
        self.step = step
        self.axes = axes


class Tape:
    """Steps in the order of their recording. Within `with`, symbols record on it.

    A curve's model is recorded for one point. Its *columns* are arrays with a number for each of its `points`, which
    become further inputs.
    """

    def __init__(self, inputs: int, points: int | None = None) -> None:
        self.steps: list[Step] = [("input", k) for k in range(inputs)]
        self.inputs = inputs
        self.points = points
        self.columns: list[Any] = []
        # The inputs that are one lane of an array, and could be given its last axis instead.
        self.narrowed: set[int] = set()
        # The inputs that are the time and the states, or the unknowns.
        self.variables = range(0)
        # The lengths of the arrays that a single symbol was broadcast against.
        self.lengths_met: set[int] = set()
        self.has_complex = False
        self.has_unrolled = False
        self._column_steps: dict[Any, int] = {}

    def __enter__(self) -> Self:
        self._token = current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.reset(self._token)

    def add_inputs(self, count: int) -> range:
        """Before anything is recorded, so that an input's number is also its step."""
        added = range(self.inputs, self.inputs + count)
        self.steps += [("input", k) for k in added]
        self.inputs += count
        return added

    def add(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def constant(self, number: Any) -> int:
        # Steps are compared as a cache's key, where 0.0 equals -0.0, and NaN only the very same object.
        value = float(number)
        return self.add(("constant", value if value == value else math.nan, math.copysign(1.0, value)))

    def column(self, values: Any) -> int:
        """The step of an array that is not changed while tracing, with points as its last axis."""
        step = self._column_steps.get(id(values))
        if step is None:
            step = self._column_steps[id(values)] = self.add(("input", self.inputs + len(self.columns)))
            self.columns.append(values)
        return step

    def column_of_values(self, array: np.ndarray) -> int:
        """The step of an array of the user's, who may go on to change it."""
        key = np.asarray(array, np.float64).tobytes()
        if key not in self._column_steps:
            self._column_steps[key] = self.column(np.frombuffer(key))
        return self._column_steps[key]

    def needed_by(self, outputs: Iterable[int]) -> list[int]:
        """Those steps and all that they use, in order."""
        needed, pending = set(), list(outputs)
        while pending:
            position = pending.pop()
            if position not in needed:
                needed.add(position)
                if self.steps[position][0] not in LEAVES:
                    pending += self.steps[position][1:]
        return sorted(needed)

    def inputs_of(self, step: int) -> set[int]:
        return {self.steps[used][1] for used in self.needed_by([step]) if self.steps[used][0] == "input"}

    def keep_only(self, output: int) -> int:
        """Drops the steps and columns that `output` does not use, and returns its new position."""
        steps, columns, needed = self.steps, self.columns, self.needed_by([output])
        self.steps, self.columns, self._column_steps = [], [], {}
        moved: dict[int, int] = {}
        for position in needed:
            name, *rest = step = steps[position]
            if name == "input" and rest[0] >= self.inputs:
                moved[position] = self.column(columns[rest[0] - self.inputs])
            else:
                moved[position] = self.add(step if name in LEAVES else (name, *(moved[operand] for operand in rest)))
        return moved[output]


current: ContextVar[Tape | None] = ContextVar("tape", default=None)
