"""Dask's protocol for collections, by which all the arrays of a result are computed together."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from .._libraries import DASK, Array, library_of

# A function, and the arguments that follow the one that Dask gives it.
Rebuilder = tuple[Callable[..., Any], tuple[Any, ...]]


class Collection:
    """The part of a result that makes it a Dask collection if its arrays are Dask's."""

    _arrays: dict[str, Array]
    _array_names: ClassVar[tuple[str, ...]]

    def compute(self, **options: Any) -> Self:
        """This result with its arrays in memory, solving each chunk once. The options are those of `dask.compute`."""
        if not self._lazy_arrays():
            return self
        import dask

        return dask.compute(self, **options)[0]

    def persist(self, **options: Any) -> Self:
        """This result with its chunks solved once and kept by Dask. The options are those of `dask.persist`."""
        if not self._lazy_arrays():
            return self
        import dask

        return dask.persist(self, **options)[0]

    def _all_arrays(self) -> dict[str, Array]:
        """Also those that have not been asked for yet."""
        return {name: self._arrays[name] for name in (*self._arrays, *self._array_names)}

    def _lazy_arrays(self) -> dict[str, Array]:
        return {name: array for name, array in self._arrays.items() if library_of(array) is DASK}

    def __dask_graph__(self) -> Any:
        graphs = [array.__dask_graph__() for array in self._lazy_arrays().values()]
        if not graphs:
            return None
        from dask.highlevelgraph import HighLevelGraph

        return HighLevelGraph.merge(*graphs)

    def __dask_keys__(self) -> list[Any]:
        return [array.__dask_keys__() for array in self._lazy_arrays().values()]

    def __dask_layers__(self) -> list[str]:
        return [array.name for array in self._lazy_arrays().values()]

    def __dask_tokenize__(self) -> Any:
        return type(self).__name__, self.__dask_layers__() or self.__getstate__()

    @property
    def __dask_optimize__(self) -> Any:
        return self._arrays["status"].__dask_optimize__

    @property
    def __dask_scheduler__(self) -> Any:
        return self._arrays["status"].__dask_scheduler__

    def __dask_postcompute__(self) -> Rebuilder:
        # A worker may put the result together. So it gets what a pickle would keep, without the graph.
        lazy = self._lazy_arrays()
        shell = copy.copy(self)._with(dict.fromkeys(lazy))
        return shell._computed, ({name: array.__dask_postcompute__() for name, array in lazy.items()},)

    def __dask_postpersist__(self) -> Rebuilder:
        return self._persisted, ()

    def _computed(self, chunks: Sequence[Any], joiners: dict[str, Rebuilder]) -> Self:
        parts = zip(joiners.items(), chunks, strict=True)
        return self._with({name: join(own, *extra) for (name, (join, extra)), own in parts})

    def _persisted(self, graph: Any, **options: Any) -> Self:
        rebuilders = {name: array.__dask_postpersist__() for name, array in self._lazy_arrays().items()}
        return self._with({name: rebuild(graph, *extra, **options) for name, (rebuild, extra) in rebuilders.items()})

    def _with(self, arrays: dict[str, Array]) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), _arrays=self._all_arrays() | arrays)
        return changed
