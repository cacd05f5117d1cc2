"""`Model`: differential equations from a model file or from SBML."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._call import FLOAT32, FLOAT64, Backend, Call, Lanes, Progress, Results, new_call
from ._compiled import Compiled
from ._ivp import Stepping, stepping_of, times_of
from ._libraries import NUMPY, as_array, to_host
from ._results import Solution

# One byte more than a model file may have, so that the reader can refuse a longer one.
MOST_BYTES_READ = (64 << 20) + 1
# No model file can have these names, so SBML's are renamed.
RENAMED = {"t": "id(t)", "pi": "id(pi)"}


class _Variation(NamedTuple):
    times: list[float]
    columns: list[tuple[str, np.ndarray]]
    is_f32: bool


def _with_outputs(file: bytes, outputs: tuple[str, ...]) -> _native.Model:
    return Compiled(_native.Model, file).native.with_outputs([RENAMED.get(name, name) for name in outputs])


class Model:
    """Differential equations with named parameters and states, and with their events and doses."""

    def __init__(self, text: str | bytes) -> None:
        """Reads the text of a model file, or its bytes."""
        if not isinstance(text, str | bytes):
            raise TypeError(f"a model is made from its text, not from {type(text).__name__}: Model.load reads a file")
        self._file = text.encode() if isinstance(text, str) else text
        self._parameter_names = frozenset(self.parameters)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Reads the TOML text of a model file."""
        return cls(text)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a model file."""
        with Path(path).open("rb") as file:
            contents = file.read(MOST_BYTES_READ)
        try:
            return cls(contents)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None

    @classmethod
    def from_sbml(cls, path: str | os.PathLike[str]) -> Self:
        """Reads an SBML file, with python-libsbml. What cannot be honoured raises a ValueError that names it."""
        from ._sbml import lower

        return cls(lower(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model file, which the `manylane` command and Rust programs read too."""
        Path(path).write_bytes(self.text.encode())

    def _native(self) -> _native.Model:
        return Compiled(_native.Model, self._file).native

    def _key(self, name: str) -> str:
        """In a model from SBML, the start of `S` is the parameter `init(S)`, which initial assignments follow."""
        name = RENAMED.get(name, name)
        is_start = f"init({name})" in self._parameter_names and name not in self._parameter_names
        return f"init({name})" if is_start else name

    @property
    def text(self) -> str:
        """The model file."""
        return _native.Model.text(self._file)

    @property
    def parameters(self) -> dict[str, float]:
        """Each parameter's value, unless it is varied."""
        return dict(self._native().parameters)

    @property
    def states(self) -> list[str]:
        """The names of the states."""
        return self._native().states

    @property
    def outputs(self) -> list[str]:
        """What `solve` reports unless it is asked for something else."""
        return self._native().outputs

    def __repr__(self) -> str:
        def listing(names: Sequence[str]) -> str:
            return f"{len(names)} ({', '.join([*names[:8], *(['...'] if names[8:] else [])])})" if names else "0"

        return f"Model(states: {listing(self.states)}, parameters: {listing(list(self.parameters))})"

    def solve(
        self,
        times: Any = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        outputs: Sequence[str] | None = None,
        method: Any = "auto",
        rtol: float | None = None,
        atol: float | None = None,
        max_step: float | None = None,
        max_steps: int | None = None,
        dtype: DTypeLike | None = None,
        backend: Backend = "auto",
        threads: int | None = None,
        progress: Progress = False,
    ) -> Solution:
        """Integrates from the first of `times`, which are the file's unless given, to give (..., times, outputs).

        `parameters` maps names of parameters, or of states for their starts, to arrays whose axes are lanes and
        broadcast. It may be a pandas DataFrame. `outputs` names states, definitions or parameters.
        """
        if parameters is not None and not hasattr(parameters, "items"):
            raise TypeError("parameters must map names to values, as in parameters={'k': k}")
        given = {} if parameters is None else {self._key(str(name)): value for name, value in parameters.items()}
        if parameters is not None and len(given) < len(parameters.keys()):
            raise ValueError("parameters names a value twice")
        asked = None if outputs is None else (outputs,) if isinstance(outputs, str) else tuple(outputs)
        model = Compiled(_native.Model, self._file) if asked is None else Compiled(_with_outputs, self._file, asked)
        native = model.native
        call = new_call([*given.values(), times], backend, threads, progress)
        stepping = stepping_of(method, rtol, atol, None, max_step, max_steps)
        call.choose_dtype(dtype, given.values(), [] if times is None else [times], stepping.rtol)
        if times is None and not native.times:
            raise ValueError("the model file has no times, so solve needs them")
        reported = np.array(native.times if times is None else to_host(times_of(times, "times")), np.float64)
        if reported.ndim != 1:
            raise ValueError(f"times has the shape {reported.shape}, but all lanes of a model share one list of times")
        values = [Lanes(as_array(value, f"the parameter {name!r}"), 0) for name, value in given.items()]
        for (name, value), (array, _) in zip(given.items(), values, strict=True):
            call.add_lanes(repr(name), array.shape, value)
        found = call.map(_solve_lanes, model, reported.tolist(), list(given), values, stepping)
        found.on_host["t"] = reported
        return Solution(found, list(asked or native.outputs))


def _solve_lanes(
    call: Call,
    model: Compiled[_native.Model],
    times: list[float],
    names: list[str],
    values: list[Lanes],
    stepping: Stepping,
) -> Results:
    # Starts and doses are formulas of the parameters, which the host evaluates.
    columns = [
        (name, NUMPY.contiguous(np.broadcast_to(to_host(array), call.lane_shape), FLOAT64).ravel())
        for name, (array, _) in zip(names, values, strict=True)
    ]
    arrays, notes = call.run(model.native.solve, _Variation(times, columns, call.dtype == FLOAT32), stepping)
    for note in notes:
        warnings.warn(note, RuntimeWarning, stacklevel=4)
    return call.results(arrays)
