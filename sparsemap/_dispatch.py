"""Sends a task to the core, through the torch bridge if any score is a tensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sparsemap import _core
from sparsemap._arrays import Array, Numbers, Shape, expand, is_tensor
from sparsemap._core import Task
from sparsemap._threads import thread_count

REDUCTIONS = ("mean", "sum", "none")


def run(task: Task, batch: Shape, arrays: Sequence[Array | None]) -> Sequence[Array]:
    """The outputs of `_core.forward`, in the caller's library and precision. Arrays broadcast to the batch."""
    settings = [*task.model.settings, *(gold.setting for gold in task.gold)]
    shapes = task.model.layout.shapes
    if any(map(is_tensor, arrays)):
        from sparsemap import _torch

        return _torch.run(task, batch, arrays, settings)
    expanded = [None if a is None else expand(a, batch + shape) for a, shape in zip(arrays, shapes, strict=True)]
    values = [to_numpy(setting.array) for setting in settings]
    outputs = _core.forward(task, batch, expanded, values, thread_count())
    if task.labels is not None:
        return outputs
    first = next(array for array in arrays if array is not None)
    for i, array in enumerate([*arrays, first]):
        outputs[i] = outputs[i].astype((first if array is None else array).dtype, copy=False)
    return outputs


def to_numpy(array: Array) -> Numbers:
    if is_tensor(array):
        from sparsemap import _torch

        return _torch.to_numpy(array)
    return np.asarray(array)


def loss(task: Task, batch: Shape, arrays: Sequence[Array | None], reduction: str) -> Array:
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction must be one of {REDUCTIONS}, not {reduction!r}")
    losses = run(task, batch, arrays)[-3]
    if reduction == "none":
        return losses
    return losses.sum() if reduction == "sum" or 0 in batch else losses.mean()
