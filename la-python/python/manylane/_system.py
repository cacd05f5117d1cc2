"""Tracing a system of differential equations with its events."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arguments import Arguments
from ._attempts import Adapt, check_once, near, symbols
from ._call import Call, first_lane
from ._compiled import Compiled
from ._libraries import Array, library_of
from ._trace import Complex, Tape, Value, check, elements_of, step_of

# The shares of the span at which a trace is checked.
CHECKED_TIMES = (0.371, 0.933)


class _Event(NamedTuple):
    root: int
    direction: int
    # The steps of the state after it, or None if it stops the lane.
    reset: tuple[int, ...] | None


class System(NamedTuple):
    """Its states are the real ones, then a count of firings for each event that stops only after several."""

    ode: Compiled[_native.Ode]
    counters: int
    # For each native event, the user's event that it stands for, or -1 if its firings repeat another's.
    origins: list[int]

    @property
    def native(self) -> _native.Ode:
        return self.ode.native


def steps_of(values: Any, count: int, what: str, *, is_complex: bool = False) -> tuple[int, ...]:
    """The steps of the `count` values that a function has returned."""
    if values is None:
        raise TypeError(f"{what} returned None")
    if type(values) not in (list, tuple) or not all(type(value) is Value for value in values):
        if type(values) in (list, tuple):
            # An item such as `-k * y[:1]` is an array of one value.
            values = [item.item() if item.size == 1 else item for item in map(elements_of, values)]
        array = elements_of(values)
        if array.size != max(array.shape, default=1):
            raise ValueError(f"{what} returned an array of shape {array.shape}, but must return {count} values")
        values = array.ravel().tolist()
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
    call: Call,
    fun: Callable[..., Any],
    times: Array,
    start: Array,
    arguments: Arguments,
    *,
    events: Sequence[Callable[..., Any]] = (),
    is_vectorized: bool = False,
    spare: int = 0,
) -> System:
    """A complex state is two real ones. `spare` parameters, which have no effect, follow those of the arguments.

    This adds the lanes of the times and the start to the call's.
    """
    call.add_lanes("y0", start.shape[:-1])
    call.add_lanes("the times", times.shape[:-1])
    states, is_complex = start.shape[-1], library_of(start).dtype_of(start).kind == "c"
    stops = [_firings_to_stop(event) for event in events]
    reals, counters = states * (1 + is_complex), sum(firings > 1 for firings in stops)

    def record(tape: Tape, adapt: Adapt, args: tuple[Any, ...], function: Any, *, is_rate: bool) -> tuple[int, ...]:
        # Each function gets a state of its own, since it may change it.
        y, shape = symbols(tape, 1, (reals,)), (states, 1) if is_rate and is_vectorized else (states,)
        y = elements_of([Complex(*y[k : k + 2]) for k in range(0, reals, 2)]) if is_complex else y
        values = adapt(function)(Value(tape, 0), y.reshape(shape), *args)
        steps = steps_of(values, states, "fun", is_complex=is_complex) if is_rate else steps_of(values, 1, "an event")

        def on_numbers(t: float, y: np.ndarray, args: tuple[Any, ...]) -> Any:
            values = function(t, y.view(complex if is_complex else float).reshape(shape).copy(), *args)
            return np.ravel(values).astype(complex).view(float) if is_rate and is_complex else values

        def check_all() -> None:
            first, last = first_lane(times, 1)[[0, -1]].tolist()
            for share, y in zip(CHECKED_TIMES, near(first_lane(start, 1).view(float)), strict=True):
                t, (parameters, args) = (
                    first + share * (last - first),
                    arguments.of_first_lane(is_moved=share == CHECKED_TIMES[0]),
                )
                check(tape, [t, *y, *[0] * counters, *parameters], steps, lambda: on_numbers(t, y, args))

        check_once(function, tape, steps, check_all)
        return steps

    def attempt(adapt: Adapt) -> tuple[Tape, tuple[tuple[int, ...], list[tuple[int, _Event]]]]:
        tape, args = arguments.begin(1 + reals + counters, spare)
        tape.has_complex = is_complex
        with tape:
            rates = record(tape, adapt, args, fun, is_rate=True) + tuple(tape.constant(0) for _ in range(counters))
            traced, counter = [], reals
            for number, (event, firings) in enumerate(zip(events, stops, strict=True)):
                (root,) = record(tape, adapt, args, event, is_rate=False)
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

    def make() -> System:
        tape, (rates, traced) = arguments.trace(call, attempt, states)
        parts = (tuple(tape.steps), arguments.parameters, rates, tuple(event for _, event in traced))
        return System(Compiled(_native.Ode, *parts), counters, [number for number, _ in traced])

    given = ["ode", states, is_complex, is_vectorized, spare, len(events), fun, *events]
    return arguments.remembered(call, given, make)
