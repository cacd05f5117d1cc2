"""`Trainer`."""

import json
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from . import _native, _state
from ._call import FLOAT32, Backend, Call, count, real
from ._dictionary import Dictionary, Folder, Format, load, on_host, rows_of
from ._libraries import Array

Kind = Literal["topk", "batchtopk", "matryoshka"]


@dataclass
class _Settings:
    width: int
    atoms: int
    k: int
    steps: int
    kind: str | None
    widths: list[int] | None
    skip: bool
    init: _native.Dictionary | None
    metadata: str | None
    learning_rate: float | None
    revive: bool | None
    seed: int
    log: Folder | None
    resume: Folder | None


def _examples(rows: Any, targets: Any, width: int, names: tuple[str, str]) -> tuple[Array, Array]:
    rows = rows_of(rows, names[0], width)
    if targets is not None and (targets := rows_of(targets, names[1], None)).shape[:-1] != rows.shape[:-1]:
        shapes = f"{names[0]} has the shape {tuple(rows.shape)} and {names[1]} {tuple(targets.shape)}"
        raise ValueError(f"{shapes}, but there must be a target for each row")
    return rows, targets


class Trainer:
    """A sparse autoencoder or transcoder with `atoms` atoms, which learns from `steps` batches of rows of `width`.

    The first batch gives the starting weights and the scale of the loss, so make it a typical one. It also decides
    where training runs: on that batch's GPU if it is on one, and else where `backend` says.

    - `kind`: "topk" keeps `k` codes in each row. "batchtopk" keeps `k` a row on average, and gives a threshold model.
      "matryoshka" adds a loss for each of the nested `widths`. The default is "topk", or what suits `init`.
    - `init`: a dictionary or a folder to fine-tune, whose metadata is kept. `metadata` adds to that.
    - `group`: a `torch.distributed` group whose ranks share the atoms. Each rank then makes the same calls, with its
      own rows.
    - `skip`: gives a transcoder a linear map from its row to its output.
    - `learning_rate`: the peak. The default follows from the width and the steps.
    - `revive`: whether dead atoms are restarted. By default they are, but not with `init`.
    - `heldout`, `heldout_targets`: rows to score about 16 times over the run. They are kept on the host.
    - `log`: a file that gets the run's figures as it goes, a JSON object to a line.
    - `resume`: a folder that `save` wrote with these options, to go on from if it holds a checkpoint.
    """

    def __init__(
        self,
        width: int,
        atoms: int,
        k: int,
        steps: int,
        kind: Kind | None = None,
        init: Dictionary | Folder | None = None,
        metadata: Mapping[str, Any] | None = None,
        group: Any = None,
        *,
        widths: Sequence[int] | None = None,
        skip: bool = False,
        learning_rate: float | None = None,
        revive: bool | None = None,
        seed: int = 0,
        heldout: Any = None,
        heldout_targets: Any = None,
        log: Folder | None = None,
        resume: Folder | None = None,
        backend: Backend = "auto",
        threads: int | None = None,
    ) -> None:
        if not 0 <= operator.index(seed) < 2**64:
            raise ValueError(f"seed is {seed}, but must be at least 0 and below 2**64")
        if heldout is None and heldout_targets is not None:
            raise ValueError("heldout_targets needs the heldout rows")
        if not isinstance(metadata, Mapping | None):
            raise TypeError(f"metadata must be a dict, not {metadata!r}")
        initial = init if isinstance(init, Dictionary | None) else load(init)
        self._settings = _Settings(
            width=count(width, "width"),
            atoms=count(atoms, "atoms"),
            k=count(k, "k"),
            steps=count(steps, "steps"),
            kind=kind,
            widths=None if widths is None else [count(each, "each of widths") for each in widths],
            skip=skip,
            init=None if initial is None else initial._native,
            metadata=None if metadata is None else json.dumps(dict(metadata), allow_nan=False),
            learning_rate=None if learning_rate is None else real(learning_rate, "learning_rate"),
            revive=revive,
            seed=operator.index(seed),
            log=log,
            resume=resume,
        )
        self._heldout = None
        if heldout is not None:
            examples = _examples(heldout, heldout_targets, width, ("heldout", "heldout_targets"))
            self._heldout = [None if rows is None else on_host(rows).copy() for rows in examples]
        self._collectives = None
        if group is not None:
            from ._ranks import Collectives

            self._collectives = Collectives(group)
        self._backend, self._threads = backend, threads
        self._place = Call([], backend, threads, False).backend
        # Until a step has succeeded, the trainer waits on the CPU. That checks the options, and reads `resume`.
        self._native = _native.Trainer(_state.backend("cpu", threads, None), self._settings, 0, self._collectives)
        self._is_placed = False
        # The GPU whose arrays it reads where they are.
        self._gpu: int | None = None

    def __repr__(self) -> str:
        settings = self._settings
        return f"Trainer(width: {settings.width}, atoms: {settings.atoms}, step {self.steps_done} of {settings.steps})"

    @property
    def steps_done(self) -> int:
        """The steps taken so far, with those before `resume`."""
        return self._native.steps_done()

    @property
    def heldout_fvu(self) -> list[tuple[int, float]]:
        """Pairs of steps taken and the fraction of variance unexplained in the `heldout` rows."""
        return self._native.heldout_losses()

    def step(self, x: Any, target: Any = None) -> float:
        """Learns from the rows of `x`, which is (..., width). With a `target` for each, the model is a transcoder.

        Returns the batch's squared error before the step, over the variance of the first batch. A row that is not
        finite raises a ValueError, and changes nothing.
        """
        call = Call([x, target], self._backend, self._threads, False)
        call.dtype = FLOAT32
        x, target = _examples(x, target, self._settings.width, ("x", "target"))
        native = self._native
        if not self._is_placed:
            self._gpu, self._place = call.gpu if call.is_resident else None, call.backend
            native = _native.Trainer(self._place, self._settings, math.prod(x.shape[:-1]), self._collectives)
            if self._heldout is not None:
                native.hold_out(*self._heldout)
        if call.gpu != self._gpu:
            x, target = (None if rows is None else on_host(rows) for rows in (x, target))
        call.backend = self._place
        arrays = [None if rows is None else call.export(rows) for rows in (x, target)]
        loss = native.step(arrays[0], arrays[1], call.callers_stream if call.gpu == self._gpu else None)
        self._native, self._is_placed, self._heldout = native, True, None
        return loss

    def model(self) -> Dictionary:
        """A copy of the model so far."""
        return Dictionary(self._native.model())

    def save(self, folder: Folder, format: Format = "manylane") -> None:
        """Writes the model so far. Only manylane's format can be resumed, and its folder is whole at every moment."""
        self._native.save(folder, format)
