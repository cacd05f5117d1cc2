"""Finding how to record an operation, for whatever mix of symbols, numbers and arrays it is given."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._libraries import NUMPY, library_of
from . import symbols
from .tape import Untraceable, current

# By NumPy's name: how to record it on real values, and on values of which some are complex.
REAL: dict[str, Callable[..., Any]] = {}
COMPLEX: dict[str, Callable[..., Any]] = {}
# The functions whose own code cannot be run on symbols.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

TORCH_NAMES = {"mul": "multiply", "sub": "subtract", "div": "divide", "neg": "negative", "clamp": "clip"}
TORCH_NAMES |= {"cat": "concatenate", "pow": "power", "sigmoid": "expit", "abs": "absolute", "atan": "arctan"}

# Nobody means these for a single number.
NEED_AXES = {*"sum prod mean std var max min amax amin any all cumsum diff roll flip diag outer norm reshape".split()}

SUM_OF_TESTS = (
    "the sum of two truth values is their `or` in NumPy, but their count in Python. Write `a | b`, or `1.0 * a + b`"
)

_NUMBERS = frozenset((float, int, bool, np.float64))


def record(name: str, *operands: Any) -> Any:
    """Adds one step, whose operands are real symbols of one shape, or numbers."""
    tape, shape, step = current.get(), None, [name]
    if tape is None:
        raise Untraceable(symbols.STALE)
    for operand in operands:
        kind = type(operand)
        if kind is symbols.Points:
            shape = operand.shape
        step.append(operand.step if kind is symbols.Value and operand.tape is tape else symbols.step_of(operand))  # type: ignore[arg-type]
    position = tape.add(tuple(step))
    return symbols.Points(tape, position, shape) if shape else symbols.Value(tape, position)


def apply(name: str, *operands: Any) -> Any:
    """Records the ufunc of this name."""
    for operand in operands:
        if type(operand) is not symbols.Value and type(operand) not in _NUMBERS:
            return _apply_to_arrays(name, operands)
    return REAL[name](*operands)


def _apply_to_arrays(name: str, given: tuple[Any, ...]) -> Any:
    tape = current.get()
    if tape is None:
        raise Untraceable(symbols.STALE)
    operands, shape, fits_points, is_complex = [], None, True, False
    for operand in given:
        kind = type(operand)
        if kind is not symbols.Value and kind not in _NUMBERS:
            if kind is not symbols.Points:
                operand = _plain_operand(operand)
                is_complex |= _is_complex(operand)
                fits_points &= not isinstance(operand, np.ndarray) or (
                    operand.size == tape.points and operand.dtype != object
                )
            own = None if type(operand) is symbols.Value else getattr(operand, "shape", None)
            if own:
                fits_points &= shape in (None, own)
                shape = own
        operands.append(operand)
    if name == "add" and all(map(symbols.is_truth, operands)):
        raise Untraceable(SUM_OF_TESTS)
    if not fits_points:
        if tape.narrowed and any(type(operand) is symbols.Value for operand in operands):
            tape.lengths_met.update(shape or ())
        return each(lambda *elements: apply(name, *elements), *operands)
    if not is_complex:
        return REAL[name](*[as_points(operand) if type(operand) is np.ndarray else operand for operand in operands])
    if name not in COMPLEX:
        raise Untraceable(f"np.{name} of a complex value cannot be traced")
    tape.has_complex = True
    return COMPLEX[name](*operands)


def _plain_operand(operand: Any) -> Any:
    """A symbol, a Python number, or an array with at least one axis."""
    if isinstance(operand, symbols.Symbol):
        return operand
    if type(operand) is not np.ndarray:
        if isinstance(operand, list | tuple) and not all(type(item) in _NUMBERS for item in operand):
            operand = symbols.elements_of(operand)
        operand = np.asarray(on_host(operand))
    return operand if operand.ndim else operand.item()


def _is_complex(operand: Any) -> bool:
    if isinstance(operand, np.ndarray):
        return operand.dtype.kind == "c"
    return isinstance(operand, symbols.Symbol | complex) and not isinstance(operand, symbols.Value)


def as_points(array: np.ndarray) -> "symbols.Points":
    """A real array with a number for each point, as a column."""
    tape = current.get()
    assert tape is not None
    return symbols.Points(tape, tape.column_of_values(array), array.shape)


def on_host(constant: Any) -> Any:
    """A constant that the function has brought in, which may be another library's array."""
    if getattr(constant, "requires_grad", False):
        raise Untraceable(
            "the function uses a tensor that requires a gradient. Detach it, or pass it in `args`, "
            "by itself or in a tuple, a list or a dict"
        )
    library = library_of(constant)
    return constant if library is NUMPY else library.to_host(constant)


def each(operation: Callable[..., Any], *operands: Any) -> Any:
    """Calls `operation` on the elements of the operands, which broadcast."""
    return as_traced(np.frompyfunc(operation, len(operands), 1)(*map(plain_elements, operands)))


def plain_elements(operand: Any) -> np.ndarray:
    """An array of objects that NumPy treats as it does any other."""
    return np.asarray(symbols.elements_of(operand))


def as_traced(result: Any) -> Any:
    if isinstance(result, np.ndarray) and result.dtype == object:
        return result.view(symbols.TracedArray)
    return type(result)(map(as_traced, result)) if type(result) in (list, tuple) else result


def ufunc(called: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = called.__name__
    if method == "__call__" and not options and name in REAL:
        return apply(name, *inputs)
    options.pop("dtype", None)
    (target,) = options.pop("out", (None,))
    if method != "__call__" and name in REAL:
        if isinstance(inputs[0], symbols.Value):
            inputs[0].claim_axes(1)

        def combine(first: Any, *rest: Any) -> Any:
            # NumPy's `sum` counts truth values.
            is_counted = name == "add" and isinstance(first, symbols.Value) and first.is_test()
            return apply(name, first * 1.0 if is_counted else first, *rest)

        elementwise = np.frompyfunc(combine, called.nin, 1, identity=called.identity)
        arrays = [x if method == "at" and k == 1 else plain_elements(x) for k, x in enumerate(inputs)]
        if method == "at" and not isinstance(inputs[0], symbols.TracedArray):
            raise Untraceable(symbols.CONVERSION)
        return _written(as_traced(getattr(elementwise, method)(*arrays, **options)), target)
    if name not in REAL and called not in FUNCTIONS:
        raise Untraceable(f"the function `{name}` cannot be traced. The manual's page on Python lists those that can")
    result = apply(name, *inputs) if name in REAL else FUNCTIONS[called](*inputs)
    chosen = options.get("where", True)
    if chosen is not True:
        result = apply("where", chosen, result, np.nan if target is None else target)
    return _written(result, target)


def _written(result: Any, target: Any) -> Any:
    """Puts a result into the `out` of its operation, as in `total += term`."""
    if target is None:
        return result
    if isinstance(target, symbols.Points) or (target.dtype == object and target.flags.writeable):
        target[...] = result
        return target
    # This array cannot take the symbols, but `+=` rebinds its name to the result. If the function goes on to read
    # the array by another name, the check of the trace finds that.
    return result


def function(called: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if called in FUNCTIONS:
        return FUNCTIONS[called](*arguments, **options)
    return by_numpy(called, arguments, options)


def by_numpy(called: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Runs NumPy's own code for a function, on arrays of symbols."""

    def convert(argument: Any) -> Any:
        if type(argument) in (list, tuple):
            return type(argument)(map(convert, argument))
        return symbols.read_only(symbols.elements_of(argument)) if isinstance(argument, symbols.Symbol) else argument

    if called.__name__ in NEED_AXES and arguments and isinstance(arguments[0], symbols.Value):
        arguments[0].claim_axes(1)
    options = {name: convert(value) for name, value in options.items()}
    result = as_traced(np.empty(0).__array_function__(called, (np.ndarray,), convert(arguments), options))
    return result.item() if isinstance(result, symbols.TracedArray) and result.ndim == 0 else result


def torch_function(called: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    name = TORCH_NAMES.get(called.__name__, called.__name__)
    if name in REAL and len(arguments) <= 2 and not options and name != "where":
        return apply(name, *arguments)
    if name not in ("stack", "concatenate", "where", "clip", "sum", "matmul", "zeros_like", "ones_like"):
        raise Untraceable(f"torch.{called.__name__} cannot be traced. Write the function with NumPy")
    options = {"axis" if key == "dim" else key: value for key, value in options.items()}
    return function(getattr(np, name), tuple(map(on_host, arguments)), options)
