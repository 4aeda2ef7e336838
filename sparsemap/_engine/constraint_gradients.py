"""The backward pass for a solved task's parameters, without autograd."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsemap._base.arrays import Numbers, expand, sum_to
from sparsemap._engine.parameters import Candidate
from sparsemap._engine.solve import Task, backward, forward


def constraint_gradients(
    task: Task,
    scores: Sequence[Numbers | None],
    settings: Sequence[Numbers],
    vectors: Sequence[Numbers | None],
    value_grad: Numbers | None,
    threads: int,
) -> list[tuple[Candidate, Numbers]]:
    """A gradient for each parameter, shaped like its setting. The first solve tracked none, so this solves again."""
    candidates = task.model.candidates
    if not candidates or task.options.integral:  # The best 0/1 assignment stays put when its constraints move a little.
        return [(each, np.zeros(settings[each.setting].shape)) for each in candidates]
    model = task.model.tracking([each.setting for each in candidates], 1)
    layout, start = model.parameters, len(scores)
    assert layout is not None
    shapes = model.layout.shapes
    arrays = [a if a is None else expand(a, task.batch + shape) for a, shape in zip(scores, shapes, strict=True)]
    slopes, _, report, faces = forward(replace(task, model=model), [*arrays, *settings], threads)
    products = backward(layout, report, faces, [*vectors, *[None] * len(candidates)], threads)
    scale = np.broadcast_to(0.0 if value_grad is None else value_grad, task.batch)
    direct = [each * scale[(..., *[None] * (each.ndim - scale.ndim))] for each in slopes]
    # The value's share of a matrix's gradient is quadratic in the slopes, so it counts half.
    halved = [product + each / 2 for product, each in zip(products, direct, strict=True)]
    matrices = iter(layout.matrix_gradients(halved, slopes, [settings[each.setting].shape for each in layout.matrices]))
    return [
        (
            each,
            next(matrices) if each.parameter.matrix else sum_to(products[i] + direct[i], settings[each.setting].shape),
        )
        for i, each in enumerate(candidates, start)
    ]
