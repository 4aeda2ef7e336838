"""The backend for NumPy arrays, which calls the compiled code directly. `dispatch.Backend` describes its functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsemap._backends import rows
from sparsemap._base.arrays import Array, Numbers, expand, is_tensor, like
from sparsemap._base.precision import wide_type
from sparsemap._base.threads import thread_count
from sparsemap._engine import solve as engine
from sparsemap._engine.mixtures import Mixtures
from sparsemap._engine.solve import Outputs, Task


def threads() -> int:
    return thread_count()


def to_numpy(array: Array) -> Numbers:
    return np.asarray(array)


def on_host(array: Array) -> bool:
    return True


def can_read(*arrays: Array) -> bool:
    return True


def refuse_tracers() -> None:
    """Nothing traces NumPy."""


def check_constant(array: Array, name: str) -> None:
    """Nothing differentiates NumPy."""


def is_followed(array: Array) -> bool:
    return False


def map_rows(name: str, settings: Sequence[float], *arrays: Array) -> Sequence[Array]:
    scores, mask, first, second = arrays
    return rows.forward(name, settings, scores, mask, first, second, threads())


def total(loss: rows.Total, scores: Array, mask: Array, gold: Array) -> Array:
    return loss.forward(rows.aligned(scores), mask, rows.aligned(gold), threads())[1]


def solve(task: Task, arrays: Sequence[Array]) -> Outputs:
    marginals, value, report, faces = engine.forward(task, _inputs(task, arrays), threads())
    first = next(array for array in arrays if array is not None)
    marginals = [like(first if array is None else array, each) for each, array in zip(marginals, arrays, strict=True)]
    if first.itemsize < value.itemsize:
        with np.errstate(over="ignore"):  # Several huge negative scores can add up to less than the lowest float.
            value = value.astype(wide_type(first))
    return Outputs(marginals, value, report, faces)


def decode(task: Task, arrays: Sequence[Array]) -> Sequence[Array]:
    return engine.decode(task, _inputs(task, arrays), threads())


def decompose(find: Callable[..., Mixtures], n_scores: int, *arrays: Array) -> tuple[Array, Mixtures]:
    mixtures = find(list(map(_read, arrays)), threads())
    return like(arrays[0], mixtures.probabilities), mixtures


def _inputs(task: Task, arrays: Sequence[Array]) -> list[Any]:
    shapes = task.model.layout.shapes
    scores = [a if a is None else expand(a, task.batch + shape) for a, shape in zip(arrays, shapes, strict=True)]
    return scores + [_read(setting.array) for setting in task.settings]


def _read(value: Any) -> Any:
    """Lengths and other settings may be tensors even where the scores are not."""
    if not is_tensor(value):
        return value
    from sparsemap._backends import torch_arrays

    return torch_arrays.to_numpy(value)
