"""Sends a task to the core, through the torch bridge if any score is a tensor."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from sparsemap import _core
from sparsemap._arrays import Array, Numbers, expand, is_tensor
from sparsemap._core import Task
from sparsemap._threads import thread_count

REDUCTIONS = ("mean", "sum", "none")


def run(task: Task, arrays: Sequence[Array | None]) -> Sequence[Array]:
    """The outputs of `_core.forward`, in the caller's library and precision. Arrays broadcast to the batch."""
    for array in arrays:
        if is_tensor(array):
            return _bridge().run(task, arrays, array)  # type: ignore[no-any-return]
    shapes = task.model.layout.shapes
    inputs = [None if a is None else expand(a, task.batch + shape) for a, shape in zip(arrays, shapes, strict=True)]
    outputs = _core.forward(task, inputs + [to_numpy(setting.array) for setting in task.settings], thread_count())
    if task.decoder is not None:
        return outputs
    first = next(array for array in arrays if array is not None)
    for i, array in enumerate([*arrays, first]):
        outputs[i] = outputs[i].astype((first if array is None else array).dtype, copy=False)
    return outputs


def to_numpy(array: Array) -> Numbers:
    numbers: Numbers = _bridge().to_numpy(array) if is_tensor(array) else np.asarray(array)
    return numbers


@cache
def _bridge() -> Any:
    return importlib.import_module("sparsemap._torch")


def check_reduction(reduction: str, choices: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in choices:
        raise ValueError(f"reduction must be one of {choices}, not {reduction!r}")


def loss(task: Task, arrays: Sequence[Array | None], reduction: str) -> Array:
    check_reduction(reduction)
    losses = run(task, arrays)[-3]
    if reduction == "none" or not task.batch:
        return losses
    return losses.sum() if reduction == "sum" or 0 in task.batch else losses.mean()
