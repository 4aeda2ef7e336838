"""What a backend offers, and the choice of one for the caller's arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from sparsemap._backends import numpy_backend
from sparsemap._backends.rows import Total
from sparsemap._base.arrays import Array, Numbers, as_setting, is_tensor
from sparsemap._engine.mixtures import Mixtures
from sparsemap._engine.solve import Outputs, Task

REDUCTIONS = ("mean", "sum", "none")


class Backend(Protocol):
    """The modules `numpy_backend` and `torch_backend` each provide this. Results are in the backend's own library."""

    def threads(self) -> int:
        """How many threads may work on a batch."""

    def to_numpy(self, array: Array) -> Numbers:
        """The values on the host. They may share the array's memory."""

    def on_host(self, array: Array) -> bool:
        """Whether it lies in the CPU's memory."""

    def can_read(self, *arrays: Array) -> bool:
        """Whether code may branch on their values. It may not on a device, nor under a tracer or a transform."""

    def refuse_tracers(self) -> None:
        """Raise if a tracer is recording, because it would take the results of compiled code for constants."""

    def check_constant(self, array: Array, name: str) -> None:
        """Raise if a derivative with respect to the array is being asked for."""

    def is_followed(self, array: Array) -> bool:
        """Whether a derivative with respect to the array may be asked for."""

    def map_rows(self, name: str, settings: Sequence[float], *arrays: Array) -> Sequence[Array]:
        """The results of the mapping with this name. The other arguments are the fields of a `rows.Call`."""

    def total(self, loss: Total, scores: Array, mask: Array, gold: Array) -> Array:
        """The loss, for arrays that `can_read` accepts."""

    def solve(self, task: Task, arrays: Sequence[Array]) -> Outputs:
        """The outputs in the precision of the scores. Each array of scores broadcasts to the batch, or is None."""

    def decode(self, task: Task, arrays: Sequence[Array]) -> Sequence[Array]:
        """What the task's decoder gives, with no derivative. The arguments are those of `solve`."""

    def decompose(self, find: Callable[..., Mixtures], n_scores: int, *arrays: Array) -> tuple[Array, Mixtures]:
        """The probabilities and the mixtures that ``find(arrays, threads)`` makes of the arrays' values.

        The first `n_scores` arrays are the marginals, in which the probabilities are differentiable.
        """


def backend_of(*arrays: Any) -> Backend:
    """torch's if any of them is a tensor."""
    for array in arrays:
        if is_tensor(array):
            import sparsemap._backends.torch_backend as torch_backend  # NumPy users never load torch.

            return torch_backend
    return numpy_backend


def run(task: Task, arrays: Sequence[Array | None]) -> Outputs:
    backend = backend_of(*arrays)
    if backend is numpy_backend and task.model.candidates:
        parameters = [task.model.settings[each.setting].array for each in task.model.candidates]
        backend = backend_of(*(array for array in parameters if backend_of(array).is_followed(array)))
    return backend.solve(task, arrays)


def decode(task: Task, arrays: Sequence[Array | None]) -> Sequence[Array]:
    return backend_of(*arrays).decode(task, arrays)


def loss(task: Task, arrays: Sequence[Array | None], reduction: str) -> Array:
    check_reduction(reduction)
    if reduction == "none" or not task.batch:
        return run(task, arrays).value
    weight = 1 / max(math.prod(task.batch), 1) if reduction == "mean" else 1.0
    summed = Task(task.model, task.batch, task.options, task.gold, n_summed=len(task.batch), weight=weight)
    total = run(summed, arrays).value
    return total if is_tensor(total) else total[()]


def check_reduction(reduction: str, choices: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in choices:
        raise ValueError(f"reduction must be one of {choices}, not {reduction!r}")


def to_numpy(array: Array) -> Numbers:
    return backend_of(array).to_numpy(array)


def refuse_tracers(scores: Array) -> None:
    """Call this early, before a tracer's symbolic sizes can fail in some obscure way."""
    backend_of(scores).refuse_tracers()


def as_constant(value: Any, name: str) -> Array:
    """An input on which the result depends smoothly, but for which no derivative is computed."""
    _check_constant(value, name)
    return as_setting(value, name)


def as_parameter(value: Any, name: str) -> Array:
    """An input that gets a derivative if it is a tensor. Tensors within a list would lose theirs."""
    return value if is_tensor(value) else as_constant(value, name)


def _check_constant(value: Any, name: str) -> None:
    if isinstance(value, (list, tuple)):
        for piece in value:
            _check_constant(piece, name)
    else:
        backend_of(value).check_constant(value, name)
