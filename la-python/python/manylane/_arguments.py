"""The `args` of a system of equations, which become the parameters of its lanes."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _state
from ._attempts import Attempt, Traced, near, symbols, trace
from ._call import Call, Lanes, Shape, first_lane, has_arrays
from ._fingerprint import fingerprint
from ._libraries import DASK, NUMPY, Array, NotComputed, as_array, has_dask_arrays, library_of
from ._trace import Mismatch, Tape, Untraceable

# A larger array that all lanes share is compiled in, so that its zeros cost nothing.
LARGEST_SHARED_PARAMETER = 64
# A whole number may be a size or an index, and a matrix has its own product.
PASSED_AS_THEY_ARE = (np.integer, np.bool_, np.matrix)


class Argument:
    """A number or an array. Its axes are lanes, but for the last few if the function uses it as an array."""

    def __init__(self, given: Any) -> None:
        self.given = given
        # None if the function is handed `given` itself, which is then compiled in.
        self.array: Array = None
        self.axes = 0
        self.inputs = range(0)
        if isinstance(given, float):
            self.array = np.array(given)
        elif isinstance(given, list) or hasattr(given, "shape") and not isinstance(given, PASSED_AS_THEY_ARE):
            try:
                self.array = as_array(given, "an argument")
            except (TypeError, ValueError):
                pass  # It is the function's own business.

    @property
    def lane_shape(self) -> Shape:
        return tuple(self.array.shape[: self.array.ndim - self.axes])

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape[self.array.ndim - self.axes :])

    def can_be_constant(self) -> bool:
        return not self.lane_shape and not getattr(self.given, "requires_grad", False)

    def widen(self, axes: int) -> None:
        self.axes = min(self.axes + axes, self.array.ndim)
        is_large = library_of(self.array) in (NUMPY, DASK) and self.array.size > LARGEST_SHARED_PARAMETER
        if self.can_be_constant() and is_large:
            self.array = None

    def make_whole(self) -> None:
        self.axes = self.array.ndim
        self.array = None if self.can_be_constant() else self.array


def _is_container(value: Any) -> bool:
    return type(value) in (dict, tuple) or hasattr(value, "_fields") or type(value) is list and has_arrays(value)


def _leaves(value: Any) -> Iterator[Any]:
    for item in value.values() if type(value) is dict else value:
        yield from _leaves(item) if _is_container(item) else (item,)


def _rebuilt(value: Any, leaves: Iterator[Any]) -> Any:
    """Containers like those of `value`, with other leaves."""
    if not _is_container(value):
        return next(leaves)
    if type(value) is dict:
        return {key: _rebuilt(item, leaves) for key, item in value.items()}
    items = [_rebuilt(item, leaves) for item in value]
    return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)


def _layout(value: Any) -> Any:
    """What is left of `value` without its leaves."""
    if not _is_container(value):
        return None
    is_dict = type(value) is dict
    return type(value), tuple(value) if is_dict else (), *map(_layout, value.values() if is_dict else value)


class Arguments:
    """Each number or array among them counts for itself, also inside a tuple or a dict."""

    def __init__(self, given: Any) -> None:
        if given is not None and not isinstance(given, tuple | list):
            raise TypeError("args must be a tuple, such as args=(k,)")
        self._given = tuple(given or ())
        self.leaves = list(_leaves(self._given))
        self.all = [Argument(leaf) for leaf in self.leaves]
        self.parameters = 0
        self._tape = Tape(0)

    @property
    def varied(self) -> list[Argument]:
        return [argument for argument in self.all if argument.array is not None]

    def begin(self, variables: int, spare: int = 0) -> tuple[Tape, tuple[Any, ...]]:
        """A tape whose inputs are that many variables, the parameters, and `spare` more; and what to pass as `args`."""
        self._tape = tape = Tape(variables)
        tape.variables, values = range(variables), []
        for argument in self.all:
            if argument.array is None:
                if library_of(argument.given) is DASK:
                    raise NotComputed(
                        f"the function uses an argument of shape {argument.given.shape} whole, so its numbers are "
                        "compiled in, and it cannot be a Dask array. Compute it first; for lanes, pass k[..., None]"
                    )
                values.append(argument.given)
                continue
            values.append(symbols(tape, tape.inputs, argument.shape))
            argument.inputs = tape.add_inputs(values[-1].size)
            if argument.lane_shape:
                tape.narrowed.update(argument.inputs)
        self.parameters = tape.add_inputs(spare).stop - variables
        return tape, _rebuilt(self._given, iter(values))

    def of_first_lane(self, *, is_moved: bool) -> tuple[list[float], tuple[Any, ...]]:
        """The parameters, and the `args` that SciPy would be given for that lane, or for a lane near it."""
        parameters, values = [], []
        for argument in self.all:
            values.append(argument.given)
            if argument.array is not None:
                own = first_lane(argument.array, argument.axes)
                own = near(own.ravel())[0].reshape(own.shape) if is_moved else own
                parameters += own.ravel().tolist()
                is_python = type(argument.given) in (float, list)
                values[-1] = own.tolist() if is_python else own[()]
        return parameters, _rebuilt(self._given, iter(values))

    def remembered(self, call: Call, given: Sequence[Any], make: Callable[[], Traced]) -> Traced:
        """What `make`, which traces with these arguments, has returned for the same `given` values, if it is kept."""
        constants = [argument.given for argument in self.all if argument.array is None]
        key, varied = fingerprint(*given, *constants), self.varied

        def make_and_note() -> tuple[Traced, list[tuple[int, range]] | None, int]:
            made, forms = make(), [(argument.axes, argument.inputs) for argument in varied]
            return made, forms if len(self.varied) == len(varied) else None, self.parameters

        forms: list[Any] = [None if each.array is None else (type(each.given), each.array.shape) for each in self.all]
        key = key and (key, _layout(self._given), call.lane_shape, *forms)
        made, noted, parameters = _state.traced(key, make_and_note)
        if noted is None:
            # An argument was compiled in, and the key does not hold its value.
            return made if len(self.varied) < len(varied) else make()
        self.parameters = parameters
        for argument, form in zip(varied, noted, strict=True):
            argument.axes, argument.inputs = form
        return made

    def trace(self, call: Call, attempt: Attempt[Traced], states: int) -> tuple[Tape, Traced]:
        """Repeats an attempt, which calls `begin`, until the arguments have the forms that the function needs."""
        try:
            tape, traced = self._trace_adapting(attempt)
        except (TypeError, ValueError) as error:
            # Whole numbers may be indices. After that, what is left is SciPy's own meaning: every argument whole.
            for kinds in ("biu", "biuf"):
                chosen = [
                    a for a in self.varied if a.array.ndim and library_of(a.array).dtype_of(a.array).kind in kinds
                ]
                if has_dask_arrays(argument.array for argument in chosen):
                    break
                if chosen and (found := self._try(attempt, chosen, Argument.make_whole)):
                    return found
            raise error from None
        return self._as_vectors(call, attempt, {states, *tape.lengths_met} - {1}) or (tape, traced)

    def _as_vectors(self, call: Call, attempt: Attempt[Traced], lengths: set[int]) -> tuple[Tape, Traced] | None:
        """`k * y` works for lanes of `k`, and also for a `k` with a value for each state, which is what SciPy means.

        That is taken if it leaves no lanes at all, or if the lanes would not broadcast otherwise.
        """
        chosen = [argument for argument in self.varied if lengths.intersection(argument.lane_shape[-1:])]
        if not chosen:
            return None

        def widen_fully(argument: Argument) -> None:
            while argument.array is not None and lengths.intersection(argument.lane_shape[-1:]):
                argument.widen(1)

        lanes, restore = self._lanes(call), self._saved()
        for widen in (widen_fully, lambda argument: argument.widen(1)):
            if found := self._try(attempt, chosen, widen):
                if lanes is None or self._lanes(call) == ():
                    return found
                restore()
                warnings.warn(
                    f"the last axis of an argument of shape {tuple(chosen[0].array.shape)} is taken for lanes, but "
                    "could be one value for each state. For that, write k[:]; for lanes, pass k[..., None]",
                    RuntimeWarning,
                    stacklevel=2,
                )
                break
        return None

    def _lanes(self, call: Call) -> Shape | None:
        try:
            return np.broadcast_shapes(call.lane_shape, *(argument.lane_shape for argument in self.varied))
        except ValueError:
            return None

    def _saved(self) -> Callable[[], None]:
        """A function that puts the present forms back."""
        saved = [(each, dict(vars(each))) for each in (self, *self.all)]

        def restore() -> None:
            for each, state in saved:
                vars(each).update(state)

        return restore

    def _try(
        self, attempt: Attempt[Traced], chosen: list[Argument], change: Callable[[Argument], None]
    ) -> tuple[Tape, Traced] | None:
        restore = self._saved()
        for argument in chosen:
            change(argument)
        try:
            return self._trace_adapting(attempt)
        except NotComputed:
            # To go on could give the arguments another meaning than they would have in memory.
            raise
        except Exception:
            restore()
            return None

    def _trace_adapting(self, attempt: Attempt[Traced]) -> tuple[Tape, Traced]:
        while True:
            try:
                return trace(attempt)
            except Untraceable as refusal:
                if not self._adapt(refusal):
                    raise

    def _adapt(self, refusal: Untraceable) -> bool:
        """Gives an axis to an argument that was used as an array, or compiles in those whose numbers were needed."""
        inputs = set() if refusal.step is None else self._tape.inputs_of(refusal.step)
        involved = [argument for argument in self.varied if not inputs.isdisjoint(argument.inputs)]
        if refusal.axes:
            narrowed = [argument for argument in involved if argument.lane_shape]
            if narrowed:
                max(narrowed, key=lambda argument: len(argument.lane_shape)).widen(refusal.axes)
            return bool(narrowed)
        if isinstance(refusal, Mismatch):
            involved = [argument for argument in self.varied if argument.can_be_constant()]
        elif not inputs.isdisjoint(self._tape.variables) or not all(each.can_be_constant() for each in involved):
            return False
        for argument in involved:
            argument.array = None
        return bool(involved)

    def lanes(self, call: Call) -> list[Lanes]:
        """The arguments that are not compiled in. This adds their lanes to the call's."""
        varied = self.varied
        for argument in varied:
            call.add_lanes("args", argument.lane_shape, argument.given)
        return [Lanes(argument.array, argument.axes) for argument in varied]

    def values(self, call: Call, spare: int = 0) -> Array:
        """Each lane's parameters, for a call that is not lazy. This adds their lanes to the call's."""
        return parameters_of(call, self.lanes(call), spare)


def parameters_of(call: Call, arguments: list[Lanes], spare: int = 0) -> Array:
    """Each lane's parameters: the elements of its arguments, then `spare` zeros."""
    columns = []
    for array, axes in arguments:
        lanes = array.ndim - axes
        columns.append(array.reshape(*array.shape[:lanes], math.prod(array.shape[lanes:])))
    return call.joined([*columns, np.zeros(spare)] if spare else columns)
