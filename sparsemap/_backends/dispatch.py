"""Sends a task to the core, through the torch bridge if any score is a tensor."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from sparsemap import _core
from sparsemap._base.arrays import Array, Numbers, expand, is_tensor
from sparsemap._base.precision import wide_type
from sparsemap._base.threads import thread_count
from sparsemap._core import Task

REDUCTIONS = ("mean", "sum", "none")


def run(task: Task, arrays: Sequence[Array | None]) -> Sequence[Array]:
    """The outputs of `_core.forward`, in the caller's library and precision. Arrays broadcast to the batch."""
    for array in arrays:
        if is_tensor(array):
            return _bridge().run(task, arrays, array)  # type: ignore[no-any-return]
    inputs, batch = list(arrays), task.batch
    for i, shape in enumerate(task.model.layout.shapes):
        if inputs[i] is not None:
            inputs[i] = expand(inputs[i], batch + shape)
    for setting in task.settings:
        inputs.append(to_numpy(setting.array))
    outputs = _core.forward(task, inputs, thread_count())
    if task.decoder is None:
        first: Array = arrays[0] if arrays[0] is not None else next(array for array in arrays if array is not None)
        for i, array in enumerate(arrays):
            outputs[i] = outputs[i].astype((first if array is None else array).dtype, copy=False)
        if first.itemsize < outputs[-3].itemsize:
            with np.errstate(over="ignore"):  # several fills can add up to less than the lowest float
                outputs[-3] = outputs[-3].astype(wide_type(first))
    return outputs


def to_numpy(array: Array) -> Numbers:
    numbers: Numbers = _bridge().to_numpy(array) if is_tensor(array) else np.asarray(array)
    return numbers


def refuse_tracers(scores: Array) -> None:
    """Before a tracer's symbolic sizes can fail in some obscure way."""
    if is_tensor(scores):
        _bridge().refuse_tracers()


@cache
def _bridge() -> Any:
    return importlib.import_module("sparsemap._backends.torch_solve")


def check_reduction(reduction: str, choices: tuple[str, ...] = REDUCTIONS) -> None:
    if reduction not in choices:
        raise ValueError(f"reduction must be one of {choices}, not {reduction!r}")


def loss(task: Task, arrays: Sequence[Array | None], reduction: str) -> Array:
    check_reduction(reduction)
    if reduction == "none" or not task.batch:
        return run(task, arrays)[-3]
    task.n_summed, task.weight = len(task.batch), 1 / max(math.prod(task.batch), 1) if reduction == "mean" else 1.0
    total = run(task, arrays)[-3]
    return total if is_tensor(total) else total[()]
