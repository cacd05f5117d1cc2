"""The ranks of a `torch.distributed` group: the collectives of a trainer, and routing through atoms that they share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from . import _native
from ._call import Results
from ._libraries import CUDA, NUMPY, library_of
from ._results import STATUS_NAMES, Routing


class Collectives:
    """The native module reads `rank` and `size`, and calls `all_reduce` and `all_gather`."""

    def __init__(self, group: Any) -> None:
        if not isinstance(group, dist.ProcessGroup):
            raise TypeError(f"group must be a group of torch.distributed that this rank is in, not {group!r}")
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        self._needs_gpu = dist.get_backend(group) == "nccl"

    def _sendable(self, values: torch.Tensor) -> torch.Tensor:
        return values.cuda() if self._needs_gpu and not values.is_cuda else values.contiguous()

    def summed(self, values: torch.Tensor) -> torch.Tensor:
        """It may overwrite `values`."""
        sent = self._sendable(values)
        dist.all_reduce(sent, group=self._group)
        return sent.to(values.device)

    def gathered(self, values: torch.Tensor) -> torch.Tensor:
        """Every rank's `values`, along a new first axis."""
        sent = self._sendable(values)
        received = sent.new_empty((self.size, *sent.shape))
        if sent.numel():
            dist.all_gather(list(received), sent, group=self._group)
        return received.to(values.device)

    def all_reduce(self, values: _native.Array, stream: int | None) -> Any:
        return _on_lent(self.summed, values, stream)

    def all_gather(self, values: _native.Array, stream: int | None) -> Any:
        return _on_lent(self.gathered, values, stream)


def _on_lent(collective: Callable[[torch.Tensor], torch.Tensor], values: _native.Array, stream: int | None) -> Any:
    """On a GPU, the collective follows the native module's work, and its `stream` then waits for the result."""
    device_type, gpu = values.__dlpack_device__()
    library = library_of(torch.empty(0, device="cpu"))
    with library.using(gpu if device_type == CUDA else None):
        return library.export(collective(library.adopt(values)), stream)


def route_shared(
    rows: Any, blocks: int, block: int, k: int, group: Any, route_own: Callable[[torch.Tensor], Routing]
) -> Routing:
    """Routes this rank's `rows` through the atoms of all ranks. `route_own` takes rows through its own `blocks`."""
    is_numpy = library_of(rows) is NUMPY
    if not is_numpy and not torch.is_tensor(rows):
        raise TypeError("with a group, the rows must be a NumPy array or a PyTorch tensor")
    ranks, (*lanes, width) = Collectives(group), rows.shape
    own = (torch.tensor(rows.astype(np.float32)) if is_numpy else rows.detach().float()).reshape(-1, width)
    sizes = ranks.gathered(torch.tensor([len(own), blocks, width, block, k], device=own.device)).T.tolist()
    counts, blocks_of_ranks, *shared = sizes
    for name, of_ranks in zip(("the width", "block", "k"), shared, strict=True):
        if len(set(of_ranks)) > 1:
            raise ValueError(f"the ranks must agree on {name}, but have {of_ranks}")
    padded = ranks.gathered(torch.nn.functional.pad(own, (0, 0, 0, max(counts) - len(own))))
    routed = None
    try:
        routed = route_own(torch.cat([of_rank[:count] for of_rank, count in zip(padded, counts, strict=True)]))
    finally:
        have_failed = ranks.gathered(torch.tensor(int(routed is None), device=own.device)).tolist()
    if any(have_failed):
        raise ValueError(f"rank {have_failed.index(1)} could not route through its atoms, and says why")

    first, entries = sum(counts[: ranks.rank]), min(k, max(blocks_of_ranks))

    def of_own_rows(lists: torch.Tensor, filler: float) -> torch.Tensor:
        """The lists of all ranks, joined in the order of their atoms. A rank with few atoms fills its own up."""
        filled = lists.new_full((len(lists), entries, *lists.shape[2:]), filler)
        filled[:, : lists.shape[1]] = lists
        return ranks.gathered(filled)[:, first : first + len(own)].transpose(0, 1).flatten(1, 2)

    gates, codes = of_own_rows(routed.gates, -torch.inf), of_own_rows(routed.codes, 0)
    indices = of_own_rows(routed.indices + sum(blocks_of_ranks[: ranks.rank]), -1)
    has_failed = gates.isnan().any(1)
    # A stable sort gives a tie to the lower atom, as routing on one rank does.
    best = gates.sort(dim=1, descending=True, stable=True).indices[:, : min(k, sum(blocks_of_ranks))]
    merged = {
        "indices": indices.gather(1, best).masked_fill(has_failed[:, None], -1),
        "gates": gates.gather(1, best).masked_fill(has_failed[:, None], torch.nan),
        "codes": codes.take_along_dim(best[..., None], 1).masked_fill(has_failed[:, None, None], torch.nan),
        "status": has_failed.int() * STATUS_NAMES.index("not finite"),
    }
    results = Results({}, NUMPY, None, False)
    for name, array in merged.items():
        results[name] = (array.cpu().numpy() if is_numpy else array).reshape((*lanes, *array.shape[1:]))
    return Routing(results)
