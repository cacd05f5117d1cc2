"""Many small numerical problems at once, on the CPU or a GPU.

One problem is a *lane*. Leading axes of the arguments are lanes, and broadcast as in NumPy. Every call takes:

- `backend`: "auto", "cpu" or "cuda". Under "auto", arrays on a GPU are solved there, and others where it is faster.
- `threads`: how many CPU threads to use. The default is every core that the process may use.
- `progress`: True for a bar, or a function of the lanes done and the lanes in all.

Every result has a `status` for each lane, whose 0 is success. Dask arrays give lazy results.
`manylane.sae` trains and uses sparse autoencoders.
"""

import importlib
from types import ModuleType

from . import _native, sae
from ._dense import solve
from ._fit import curve_fit
from ._ivp import solve_ivp
from ._model import Model
from ._results import STATUS_NAMES, Fits, LinearSolution, Roots, Routing, Solution
from ._root import root
from ._route import Atoms, route

__all__ = [
    "STATUS_NAMES",
    "Atoms",
    "Fits",
    "LinearSolution",
    "Model",
    "Roots",
    "Routing",
    "Solution",
    "curve_fit",
    "root",
    "route",
    "sae",
    "solve",
    "solve_ivp",
]
__version__: str = _native.version()


def __getattr__(name: str) -> ModuleType:
    """`manylane.torch` imports PyTorch, so it is loaded on first use."""
    if name != "torch":
        raise AttributeError(f"module 'manylane' has no attribute {name!r}")
    return importlib.import_module(".torch", __name__)
