"""Sends a task to the core, through the torch bridge if any score is a tensor."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from sparsemap._base.arrays import Array, Numbers, expand, is_tensor
from sparsemap._base.precision import wide_type
from sparsemap._base.threads import thread_count
from sparsemap._engine import solve
from sparsemap._engine.solve import Outputs, Task

REDUCTIONS = ("mean", "sum", "none")


def run(task: Task, arrays: Sequence[Array | None]) -> Outputs:
    """The outputs of `solve.forward`, in the caller's library and precision. Arrays broadcast to the batch."""
    for array in arrays:
        if is_tensor(array):
            return _bridge().run(task, arrays, array)  # type: ignore[no-any-return]
    marginals, value, report, faces = solve.forward(task, _inputs(task, arrays), thread_count())
    first: Array = next(array for array in arrays if array is not None)
    marginals = [
        each.astype((first if array is None else array).dtype, copy=False)
        for each, array in zip(marginals, arrays, strict=True)
    ]
    if first.itemsize < value.itemsize:
        with np.errstate(over="ignore"):  # several fills can add up to less than the lowest float
            value = value.astype(wide_type(first))
    return Outputs(marginals, value, report, faces)


def decode(task: Task, arrays: Sequence[Array | None]) -> Sequence[Array]:
    """The outputs of `solve.decode`, in the caller's library."""
    for array in arrays:
        if is_tensor(array):
            return _bridge().run(task, arrays, array)  # type: ignore[no-any-return]
    return solve.decode(task, _inputs(task, arrays), thread_count())


def _inputs(task: Task, arrays: Sequence[Array | None]) -> list[Any]:
    shapes = task.model.layout.shapes
    scores = [a if a is None else expand(a, task.batch + shape) for a, shape in zip(arrays, shapes, strict=True)]
    return scores + [to_numpy(setting.array) for setting in task.settings]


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
        return run(task, arrays).value
    weight = 1 / max(math.prod(task.batch), 1) if reduction == "mean" else 1.0
    total = run(replace(task, n_summed=len(task.batch), weight=weight), arrays).value
    return total if is_tensor(total) else total[()]
