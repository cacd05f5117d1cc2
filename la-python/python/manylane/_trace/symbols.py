"""The objects that stand for numbers and arrays while a function is traced."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from . import dispatch
from .rolling import roll, unroll
from .tape import Tape, Untraceable, current

BRANCHING = (
    "a traced value has no truth value, so `if`, `while`, `and`, `or`, `max` and `min` cannot be used on it. "
    "Write np.where(test, a, b), `&`, `|`, np.maximum or np.minimum instead"
)
CONVERSION = (
    "a traced value is not a Python number. Write np.exp(x) instead of math.exp(x), and likewise for the rest of "
    "`math`; leave out int(); and collect results in a list, np.array([...]) or np.zeros_like(y)"
)
MASKING = "an array cannot be indexed by a traced test. Write np.where(test, a, b) instead"
STALE = "a traced value was kept from another call. The function must not store or cache what it computes"

TESTS = frozenset(
    "less less_equal greater greater_equal equal not_equal logical_and logical_or logical_not".split(),
)


class Traced:
    """Takes over NumPy's and PyTorch's functions."""

    __slots__ = ()
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return dispatch.ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any, /) -> Any:
        return dispatch.function(function, arguments, options)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        return dispatch.torch_function(function, arguments, options or {})


def _operator(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: dispatch.apply(name, self, other)


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda self, other: dispatch.apply(name, other, self)


def _unary(name: str) -> Callable[[Any], Any]:
    return lambda self: dispatch.apply(name, self)


def _in_place(name: str) -> Callable[[Any, Any], Any]:
    def update(self: "Points", other: Any) -> Any:
        self[...] = dispatch.apply(name, self, other)
        return self

    return update


class Symbol(Traced):
    """Python's operators, on a real or complex value."""

    __slots__ = ()
    __hash__ = object.__hash__

    __add__, __radd__ = _operator("add"), _reflected("add")
    __sub__, __rsub__ = _operator("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _operator("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _operator("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _operator("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _operator("power"), _reflected("power")
    __and__, __rand__ = _operator("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _operator("logical_or"), _reflected("logical_or")
    __xor__, __rxor__ = _operator("logical_xor"), _reflected("logical_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __neg__, __pos__, __abs__ = _unary("negative"), _unary("positive"), _unary("absolute")
    __invert__, conj = _unary("logical_not"), _unary("conjugate")

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __matmul__(self, other: Any) -> Any:
        return dispatch.function(np.matmul, (self, other), {})

    def __rmatmul__(self, other: Any) -> Any:
        return dispatch.function(np.matmul, (other, self), {})

    def __bool__(self) -> NoReturn:
        raise Untraceable(BRANCHING, getattr(self, "step", None))

    def __float__(self) -> NoReturn:
        raise Untraceable(CONVERSION, getattr(self, "step", None))

    __int__ = __index__ = __complex__ = __float__

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self, digits or 0)  # type: ignore[call-overload]

    def __format__(self, _: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return "<traced>"


class Value(Symbol):
    """A real number or a truth value: one step of a tape."""

    __slots__ = ("step", "tape")

    def __init__(self, tape: Tape, step: int) -> None:
        self.tape = tape
        self.step = step

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def real(self) -> "Value":
        return self.copy()

    @property
    def imag(self) -> float:
        return 0.0

    @property
    def T(self) -> Any:
        self.claim_axes(2)
        return self if self.ndim < 2 else elements_of(self).T

    def is_test(self) -> bool:
        return self.tape.steps[self.step][0] in TESTS

    def claim_axes(self, axes: int) -> None:
        """Notes its use as an array, which ends the trace if it is from an argument that was taken for lanes."""
        if self.tape.narrowed and self.tape.inputs_of(self.step) & self.tape.narrowed:
            raise Untraceable("an argument is used as an array", self.step, axes=axes)

    def copy(self) -> "Value":
        return self

    def astype(self, dtype: Any, **_: Any) -> Any:
        kind = np.dtype(dtype).kind
        if kind in "iu":
            return dispatch.apply("trunc", self)
        return self != 0 if kind == "b" else self * (1 + 0j if kind == "c" else 1.0)

    def _refuse_axes(self, axes: int) -> NoReturn:
        raise Untraceable(
            "a single traced number cannot be indexed, unpacked or measured by len()", self.step, axes=axes
        )

    def __getitem__(self, index: Any) -> Any:
        self._refuse_axes(max(1, sum(part is not None for part in index)) if isinstance(index, tuple) else 1)

    def __len__(self) -> int:
        self._refuse_axes(1)

    def __iter__(self) -> Iterator[Any]:
        self._refuse_axes(1)


def _as_function(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **options: getattr(np, name)(self, *arguments, **options)


for _name in "sum prod mean std var max min any all dot clip cumsum round squeeze".split():
    setattr(Value, _name, _as_function(_name))


class Points(Value):
    """An array with a value for each point of a curve, recorded as one expression of the columns."""

    __slots__ = ("shape",)

    def __init__(self, tape: Tape, step: int, shape: tuple[int, ...]) -> None:
        self.tape = tape
        self.step = step
        self.shape = shape  # type: ignore[misc]

    __iadd__, __isub__ = _in_place("add"), _in_place("subtract")
    __imul__, __itruediv__, __ipow__ = _in_place("multiply"), _in_place("divide"), _in_place("power")

    def claim_axes(self, axes: int) -> None:
        """It has them."""

    def copy(self) -> "Points":
        return Points(self.tape, self.step, self.shape)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        if order != "C":
            return elements_of(self).reshape(*shape, order=order)  # type: ignore[call-overload]
        return Points(self.tape, self.step, np.empty(self.shape, "V0").reshape(*shape).shape)

    def ravel(self, order: str = "C") -> Any:
        return self.reshape(-1, order=order)

    flatten = ravel

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.is_test():
            raise Untraceable(MASKING, self.step)
        return np.asarray(elements_of(self) if copy else read_only(elements_of(self)), dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(read_only(elements_of(self)))

    def __getitem__(self, index: Any) -> Any:
        return self if index is ... else read_only(elements_of(self))[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        is_whole = index is ... or (isinstance(index, slice) and index == slice(None))
        if is_whole or (is_mask(index) and np.ndim(value) == 0):
            value = dispatch.apply("where", True if is_whole else index, value, self)
        else:
            elements = elements_of(self)
            elements[index] = value
            value = elements
        if np.shape(value) != self.shape:
            raise ValueError(f"an array of shape {np.shape(value)} cannot be written into one of shape {self.shape}")
        is_rolled = isinstance(value, Points)
        self.step = value.step if is_rolled else roll(self.tape, [step_of(element) for element in value.flat])


def read_only(elements: "TracedArray") -> "TracedArray":
    """Writing to the elements of `Points` would not reach them, so it raises. `whole[a:b] = ...` is still possible."""
    elements.flags.writeable = False
    return elements


class TracedArray(Traced, np.ndarray):  # type: ignore[misc]
    """An array of symbols and numbers. NumPy does the indexing, and the arithmetic is recorded."""

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int and is_traced_mask(index):
            raise Untraceable(MASKING)
        return super().__getitem__(index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if type(index) is not int and is_traced_mask(index):
            if np.ndim(value) > 0:
                raise Untraceable(MASKING)
            index, value = ..., dispatch.apply("where", index, value, self)
        super().__setitem__(index, value)

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return dispatch.apply("real", self)

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return dispatch.apply("imag", self)

    def astype(self, dtype: Any, **_: Any) -> Any:  # type: ignore[override]
        def convert(element: Any) -> Any:
            if isinstance(element, Value):
                return element.astype(dtype)
            return (
                element
                if isinstance(element, Symbol) and np.dtype(dtype).kind == "c"
                else np.dtype(dtype).type(element)
            )

        return self.copy() if np.dtype(dtype).kind == "O" else dispatch.each(convert, self)

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(self, other)


def is_traced_mask(index: Any) -> bool:
    return isinstance(index, Value) and index.is_test() or isinstance(index, np.ndarray) and index.dtype == object


def is_truth(operand: Any) -> bool:
    return (
        operand.is_test()
        if isinstance(operand, Value)
        else isinstance(operand, np.ndarray) and operand.dtype.kind == "b"
    )


def is_mask(index: Any) -> bool:
    return is_traced_mask(index) or isinstance(index, np.ndarray) and index.dtype == bool


def step_of(element: Any) -> int:
    """The step of a real symbol or number, on the current tape."""
    tape = current.get()
    if tape is None or (isinstance(element, Value) and element.tape is not tape):
        raise Untraceable(STALE)
    if isinstance(element, Value):
        return element.step
    if isinstance(element, Symbol | complex):
        raise Untraceable("a complex value is used where a real one is needed. Take its .real, .imag or abs()")
    if not isinstance(element, int | float | np.number | np.bool_):
        raise TypeError(f"expected a number, but got {type(element).__name__}")
    return tape.constant(element)


def elements_of(operand: Any) -> TracedArray:
    """Anything that NumPy would make an array of, as an array of single symbols and numbers."""
    if isinstance(operand, Points):
        steps = unroll(operand.tape, step_of(operand))
        elements = np.fromiter((Value(operand.tape, step) for step in steps), object, len(steps))
        return elements.reshape(operand.shape).view(TracedArray)
    if isinstance(operand, Symbol):
        if not isinstance(operand, Value) and operand.ndim:  # type: ignore[attr-defined]
            return dispatch.each(type(operand), operand.real, operand.imag)  # type: ignore[attr-defined]
        return np.fromiter([operand], object, 1).reshape(()).view(TracedArray)
    if isinstance(operand, list | tuple) and operand:
        if all(type(item) in (Value, float, int) for item in operand):
            return np.fromiter(operand, object, len(operand)).view(TracedArray)
        return np.stack([np.asarray(elements_of(item)) for item in operand]).view(TracedArray)
    return np.asarray(dispatch.on_host(operand), object).view(TracedArray)
