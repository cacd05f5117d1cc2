"""Between one expression for all points of a curve, and an expression for each point.

A model that indexes, sums or multiplies whole arrays is traced point by point. The points' expressions mostly differ
only in their constants, which then become columns.
"""

from collections.abc import Sequence

import numpy as np

from .tape import LEAVES, Tape, Untraceable

MOST_COLUMNS = 64
MOST_UNROLLED_STEPS = 2_000_000

COUPLED = (
    "each point of this model depends on too many other points or arrays, as in a convolution or a running sum. "
    f"A point may use the parameters and at most {MOST_COLUMNS} arrays of the data's length"
)


def unroll(tape: Tape, step: int) -> list[int]:
    """The step of each point, with the columns' values as constants."""
    points, needed = tape.points or 0, tape.needed_by([step])
    if points * len(needed) > MOST_UNROLLED_STEPS:
        raise Untraceable(f"the model uses its {points} points as a whole array, which is too large to trace", step)
    tape.has_unrolled = True
    unrolled: dict[int, list[int]] = {}
    for position in needed:
        name, *rest = tape.steps[position]
        if name == "input" and rest[0] >= tape.inputs:
            column = tape.columns[rest[0] - tape.inputs]
            if not isinstance(column, np.ndarray) or column.shape != (points,):
                message = (
                    "when x differs between lanes, the model must treat it point by point: it cannot index or sum it"
                )
                raise Untraceable(message, step, axes=1)
            unrolled[position] = [tape.constant(value) for value in column.tolist()]
        elif name not in LEAVES and any(operand in unrolled for operand in rest):
            operands = [unrolled.get(operand) or [operand] * points for operand in rest]
            unrolled[position] = [tape.add((name, *of_point)) for of_point in zip(*operands, strict=True)]
    return unrolled.get(step) or [step] * points


def roll(tape: Tape, steps: Sequence[int]) -> int:
    """One step that gives each point the value of its own."""
    tape.has_unrolled = True
    most_columns = len(tape.columns) + MOST_COLUMNS
    merged: dict[tuple[int, ...], int] = {}

    def kind(step: int) -> object:
        return tape.steps[step] if tape.steps[step][0] == "input" else tape.steps[step][0]

    def merge(group: tuple[int, ...]) -> int:
        if len(tape.columns) > most_columns or len(merged) * len(group) > 4 * MOST_UNROLLED_STEPS:
            raise Untraceable(COUPLED)
        if group not in merged:
            merged[group] = merge_afresh(group)
        return merged[group]

    def merge_afresh(group: tuple[int, ...]) -> int:
        first, recorded = group[0], [tape.steps[step] for step in group]
        if all(step == recorded[0] for step in recorded):
            return first
        is_alike = [kind(step) == kind(first) for step in group]
        if not all(is_alike):
            # Each branch is evaluated everywhere, so the points of the other one repeat one of its own.
            other = group[is_alike.index(False)]
            alike = tuple(step if flag else first for step, flag in zip(group, is_alike, strict=True))
            others = tuple(other if flag else step for step, flag in zip(group, is_alike, strict=True))
            return tape.add(("where", tape.column_of_values(np.array(is_alike)), merge(alike), merge(others)))
        if kind(first) == "constant":
            return tape.column_of_values(np.array([step[1] for step in recorded]))
        return tape.add((kind(first), *map(merge, zip(*(step[1:] for step in recorded), strict=True))))

    try:
        return merge(tuple(steps))
    except RecursionError:
        raise Untraceable(COUPLED) from None
