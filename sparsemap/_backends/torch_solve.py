"""Factors and graphs under torch: autograd Functions over the NumPy engine.

`Solve` keeps the face of the optimum beside the marginals. `Jacobian` multiplies by the Jacobian on that face,
which is symmetric and locally constant, so it serves as its own backward and jvp, to any order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.torch_arrays import read, threads, to_tensor
from sparsemap._backends.torch_modes import (
    Function,
    Tensors,
    forward_mode,
    is_followed,
    is_unwrapped,
    mapped_first,
    refuse_tracers,
)
from sparsemap._base.arrays import Array, Numbers, expand
from sparsemap._base.eager import use_for_eager_methods
from sparsemap._base.precision import wide_type, widened
from sparsemap._engine import solve as engine
from sparsemap._engine.layout import Layout
from sparsemap._engine.solve import Outputs, Task


def solve(task: Task, arrays: Sequence[Array]) -> Outputs:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(_untraced)(solve, task, arrays)  # type: ignore[no-any-return]
    *marginals, value, report, faces = Solve.apply(task, *_inputs(task, arrays))
    if is_unwrapped(report):
        report, faces = report.numpy(), faces.numpy()
    return Outputs(marginals, value, report, faces)


def decode(task: Task, arrays: Sequence[Array]) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return torch.compiler.disable(_untraced)(decode, task, arrays)
    return Decode.apply(task, *_inputs(task, arrays))


def _untraced(function: Any, task: Task, arrays: Sequence[Array]) -> Any:
    use_for_eager_methods(torch.compiler.disable)
    return function(task, arrays)


def _inputs(task: Task, arrays: Sequence[Array]) -> list[Any]:
    """The scores as tensors with all the batch axes, and then the settings, which vmap may map over too."""
    refuse_tracers()
    first, inputs = _first_tensor(arrays), []
    for array, shape in zip(arrays, task.model.layout.shapes, strict=True):
        if array is not None:
            if not isinstance(array, Tensor):
                array = torch.tensor(array.copy(), dtype=first.dtype, device=first.device)
            if array.device != first.device:
                raise ValueError(f"scores must all be on one device, not on {first.device} and {array.device}")
            array = expand(array, task.batch + shape)
        inputs.append(array)
    return inputs + [setting.array for setting in task.settings]


def _first_tensor(values: Sequence[Any]) -> Tensor:
    return next(value for value in values if isinstance(value, Tensor))


def _to_tensors(arrays: Sequence[Numbers], like: Sequence[Tensor | None]) -> list[Tensor]:
    """Tensors like their counterparts, or where those are None, like the first."""
    models = [_first_tensor(like) if model is None else model for model in like]
    return [to_tensor(array, model, model.dtype) for array, model in zip(arrays, models, strict=True)]


def _mapped_task(size: int, dims: Sequence[int | None], args: Sequence[Any]) -> list[Any]:
    """The arguments of `Solve` or `Decode`, with vmap's axis as the first batch axis."""
    task, n = replace(args[0], batch=(size, *args[0].batch)), len(args[0].model.layout.shapes) + 1
    settings = list(args[n:])
    for i, (dim, setting) in enumerate(zip(dims[n:], task.settings, strict=True)):
        if dim is not None:
            moved = settings[i].movedim(dim, 0)
            settings[i] = moved[(slice(None), *[None] * (len(task.batch) + setting.rank - moved.ndim))]
    return [task, *mapped_first(args[1:n], dims[1:n], size), *settings]


def _multiply(ctx: Any, vectors: Sequence[Tensor | None]) -> list[Any]:
    """The product of the Jacobian with one vector for each array of scores. None stands for zeros."""
    if all(vector is None for vector in vectors):
        return list(vectors)
    refuse_tracers()
    # `apply` would add a tenth to the time of an easy batch.
    multiply = Jacobian.apply if is_followed(ctx.face[0], *vectors) else Jacobian.forward
    return list(multiply(ctx.layout, *ctx.face, *vectors))


def _keep_face(ctx: Any, layout: Layout, face: Sequence[Tensor]) -> None:
    """The face is not among the saved tensors, which cannot be read once the caller has changed the marginals."""
    ctx.layout, ctx.face = layout, face
    ctx.set_materialize_grads(False)


class Solve(Function):
    """Returns the marginals of each array, the value and the face: a report with a row for each item, and flat data."""

    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:
        arrays, value, report, faces = engine.forward(task, list(map(read, inputs)), threads())
        marginals = _to_tensors(arrays, inputs[: len(arrays)])
        value = to_tensor(value, marginals[0], wide_type(marginals[0]))
        return (*marginals, value, torch.from_numpy(report), torch.from_numpy(faces))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        task, (*marginals, _, report, faces) = inputs[0], output
        ctx.n_summed, ctx.weight = task.n_summed, task.weight
        ctx.mark_non_differentiable(report, faces)
        _keep_face(ctx, task.model.layout, (report, faces))
        ctx.save_for_backward(*marginals)
        ctx.save_for_forward(*marginals)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        needed, count = ctx.needs_input_grad[1:], len(ctx.layout.shapes)
        results, value_grad = _multiply(ctx, grads[:count]), grads[count]
        if value_grad is not None:
            # The value is a maximum, so its gradient is the maximiser.
            scale = value_grad * ctx.weight
            for i, marginals in enumerate(ctx.saved_tensors):
                if needed[i]:
                    direct = marginals * scale[(..., *[None] * (marginals.ndim - scale.ndim))]
                    results[i] = direct if results[i] is None else results[i] + direct
        return None, *(results[i] if i < count and flag else None for i, flag in enumerate(needed))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        shapes = ctx.layout.shapes
        tangents = tangents[1 : len(shapes) + 1]
        with forward_mode(ctx) as marginals:
            products = _multiply(ctx, tangents)
            value: Any = sum(
                torch.where(marginal == 0, 0, widened(marginal) * tangent)
                .unsqueeze(-1)
                .flatten(-1 - len(shape) - ctx.n_summed)
                .sum(-1)
                for marginal, tangent, shape in zip(marginals, tangents, shapes, strict=True)
                if tangent is not None
            )
            cast = [p if p is None else p.to(m.dtype) for p, m in zip(products, marginals, strict=True)]
            return (*cast, (value * ctx.weight).to(wide_type(marginals[0])), None, None)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int | None, ...]]:
        outputs = Solve.apply(*_mapped_task(info.batch_size, dims, args))
        return outputs, (*[0] * (len(outputs) - 1), None)


class Jacobian(Function):
    @staticmethod
    def forward(layout: Layout, report: Tensor, faces: Tensor, *vectors: Tensor | None) -> tuple[Tensor, ...]:
        if not all(vector is None or is_unwrapped(vector) for vector in vectors):
            raise RuntimeError(
                "could not read a gradient; in place of vectorize=True or is_grads_batched=True, use torch.func"
            )
        products = engine.backward(layout, read(report.contiguous()), read(faces), list(map(read, vectors)), threads())
        return tuple(_to_tensors(products, vectors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        _keep_face(ctx, inputs[0], inputs[1:3])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        products = (None, None, None, *_multiply(ctx, grads))
        return tuple(
            product if needed else None for product, needed in zip(products, ctx.needs_input_grad, strict=True)
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        return tuple(_multiply(ctx, tangents[3:]))

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        report, *vectors = mapped_first((args[1], *args[3:]), (dims[1], *dims[3:]), info.batch_size)
        return Jacobian.apply(args[0], report, args[2], *vectors), (0,) * len(vectors)


class Decode(Function):
    """It has no derivative, and is a Function only so that torch.func unwraps its inputs."""

    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:
        first = _first_tensor(inputs)
        return tuple(to_tensor(array, first) for array in engine.decode(task, list(map(read, inputs)), threads()))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output)
        ctx.n_outputs = len(output)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        return (None,) * int(ctx.n_outputs)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        outputs = Decode.apply(*_mapped_task(info.batch_size, dims, args))
        return outputs, (0,) * len(outputs)
