"""Tracing a system of differential equations with its events."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native, _state
from ._attempts import Adapt, Arguments, symbols
from ._trace import Complex, Tape, Value, elements_of, step_of


class _Event(NamedTuple):
    root: int
    direction: int
    # The steps of the state after it, or None if it stops the lane.
    reset: tuple[int, ...] | None


class System(NamedTuple):
    """Its states are the real ones, then a count of firings for each event that stops only after several."""

    native: _native.Ode
    counters: int
    # For each native event, the user's event that it stands for, or -1 if its firings repeat another's.
    origins: list[int]


def steps_of(values: Any, count: int, what: str, *, is_complex: bool = False) -> tuple[int, ...]:
    """The steps of the `count` values that a function has returned."""
    if values is None:
        raise TypeError(f"{what} returned None")
    if type(values) not in (list, tuple) or not all(type(value) is Value for value in values):
        array = elements_of(
            [elements_of(v).item() if np.size(v) == 1 else v for v in values]
            if type(values) in (list, tuple)
            else values
        )
        values = array.ravel().tolist() if array.size == max(array.shape, default=1) else array.shape
        if isinstance(values, tuple):
            raise ValueError(f"{what} returned an array of shape {values}, but must return {count} values")
    if len(values) != count:
        raise ValueError(f"{what} returned {len(values)} values, but must return {count}")
    if is_complex:
        values = [part for value in values for part in (value.real, value.imag)]
    return tuple(map(step_of, values))


def _firings_to_stop(event: Callable[..., Any]) -> int:
    """0 if it never stops the lane."""
    terminal = getattr(event, "terminal", None) or 0
    if not isinstance(terminal, int | float | np.number | np.bool_) or terminal < 0 or not float(terminal).is_integer():
        raise ValueError("the `terminal` of an event must be a truth value or a positive whole number")
    return int(terminal)


def trace_system(
    fun: Callable[..., Any],
    events: Sequence[Callable[..., Any]],
    arguments: Arguments,
    states: int,
    *,
    is_complex: bool = False,
    is_vectorized: bool = False,
    spare: int = 0,
) -> System:
    """A complex state is two real ones. `spare` parameters, which have no effect, follow those of the arguments."""
    stops = [_firings_to_stop(event) for event in events]
    reals, counters = states * (1 + is_complex), sum(firings > 1 for firings in stops)

    def attempt(adapt: Adapt) -> tuple[Tape, tuple[tuple[int, ...], list[tuple[int, _Event]]]]:
        tape, args = arguments.begin(1 + reals + counters, spare)
        tape.has_complex = is_complex

        def call(function: Callable[..., Any], *shape: int) -> Any:
            # Each function gets a state of its own, since it may change it.
            y = symbols(tape, 1, (reals,))
            y = elements_of([Complex(*y[k : k + 2]) for k in range(0, reals, 2)]) if is_complex else y
            return adapt(function)(Value(tape, 0), y.reshape(-1, *shape) if shape else y, *args)

        with tape:
            rates = steps_of(call(fun, 1) if is_vectorized else call(fun), states, "fun", is_complex=is_complex)
            rates += tuple(tape.constant(0) for _ in range(counters))
            traced, counter = [], reals
            for number, (event, firings) in enumerate(zip(events, stops, strict=True)):
                (root,) = steps_of(call(event), 1, "an event")
                direction = int(np.sign(getattr(event, "direction", 0)))
                after = list(range(1, 1 + reals + counters))
                if firings > 1:
                    count = Value(tape, after[counter])
                    last = np.where(count > firings - 1.5, Value(tape, root), 1.0)  # type: ignore[call-overload]
                    traced.append((-1, _Event(step_of(last), direction, None)))
                    after[counter] = step_of(count + 1)
                    counter += 1
                traced.append((number, _Event(root, direction, None if firings == 1 else tuple(after))))
        return tape, (rates, traced)

    tape, (rates, traced) = arguments.trace(attempt)
    parts = (tuple(tape.steps), arguments.parameters, rates, tuple(event for _, event in traced))
    return System(
        _state.compiled(("ode", parts), lambda: _native.Ode(*parts)), counters, [number for number, _ in traced]
    )
