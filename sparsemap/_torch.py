"""The torch bridge: autograd Functions over the NumPy core.

`Solve` keeps the face of the optimum beside the marginals. `Jacobian` multiplies by the Jacobian on that face,
which is symmetric and locally constant, so it serves as its own backward and jvp, to any order.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from sparsemap import _core
from sparsemap._arrays import Array, Numbers
from sparsemap._compiling import hide_from_compiler
from sparsemap._core import Task
from sparsemap._layout import Layout
from sparsemap._threads import thread_count

Tensors = tuple[Tensor | None, ...]
HALF_PRECISIONS = (torch.float16, torch.bfloat16)

_transforming = torch._C._are_functorch_transforms_active
_tracing = torch.compiler.is_dynamo_compiling


def run(task: Task, arrays: Sequence[Array | None], first: Tensor) -> Sequence[Array]:
    if _tracing():
        return torch.compiler.disable(_run_untraced)(task, arrays, first)  # type: ignore[no-any-return]
    inputs = list(arrays)
    for i, shape in enumerate(task.model.layout.shapes):
        array = inputs[i]
        if array is None:
            continue
        if array is not first:
            if not isinstance(array, Tensor):
                array = torch.tensor(array.copy(), dtype=first.dtype, device=first.device)
            if array.device != first.device:
                raise ValueError(f"scores must all be on one device, not on {first.device} and {array.device}")
        inputs[i] = array if array.shape == task.batch + shape else array.expand(task.batch + shape)
    for setting in task.settings:
        inputs.append(setting.array)
    if task.decoder is not None:
        return (Decode.apply if _transforming() else Decode.forward)(task, *inputs)
    if _transforming():
        return TransformedSolve.apply(task, *inputs)  # type: ignore[no-any-return]
    outputs = _apply_solve(task, *inputs)
    return (*outputs[:-1], *outputs[-1])


def _run_untraced(task: Task, arrays: Sequence[Array | None], first: Tensor) -> Sequence[Array]:
    hide_from_compiler()
    return run(task, arrays, first)


def torch_threads() -> int:
    return thread_count(torch.get_num_threads())


def to_numpy(tensor: Any) -> Numbers:
    if isinstance(tensor, Tensor):
        tensor = (tensor.float() if tensor.dtype in HALF_PRECISIONS else tensor).numpy(force=True)
    return tensor  # type: ignore[no-any-return]


def _forward(task: Task, inputs: Sequence[Any]) -> list[Any]:
    return _core.forward(task, list(map(to_numpy, inputs)), torch_threads())


def _to_tensors(arrays: list[Any], like: Sequence[Tensor | None]) -> list[Any]:
    """Make the first arrays tensors like their counterparts, or where those are None, like the first."""
    first: Any = like[0] if like[0] is not None else next(filter(torch.is_tensor, like))
    for i, model in enumerate(like):
        tensor, model = torch.from_numpy(arrays[i]), first if model is None else model
        arrays[i] = tensor if tensor.dtype == model.dtype and model.is_cpu else tensor.to(model.device, model.dtype)
    return arrays


def _mapped_first(tensors: Sequence[Any], dims: Sequence[int | None], size: int) -> list[Any]:
    """vmap's axis becomes one more batch axis."""
    return [
        None if tensor is None else tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]


def _mapped_task(size: int, dims: Sequence[int | None], args: Sequence[Any]) -> list[Any]:
    task, n = copy.copy(args[0]), len(args[0].model.layout.shapes) + 1
    task.batch, settings = (size, *task.batch), list(args[n:])
    for i, (dim, setting) in enumerate(zip(dims[n:], task.settings, strict=True)):
        if dim is not None:
            moved = settings[i].movedim(dim, 0)
            settings[i] = moved[(slice(None), *[None] * (len(task.batch) + setting.rank - moved.ndim))]
    return [task, *_mapped_first(args[1:n], dims[1:n], size), *settings]


def _face_tensors(report: Numbers, faces: bytearray) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(report), torch.from_numpy(np.frombuffer(faces))


def _product(layout: Layout, face: tuple[Any, Any], vectors: Sequence[Tensor | None]) -> list[Tensor]:
    try:
        arrays = list(map(to_numpy, vectors))
    except RuntimeError as error:
        raise RuntimeError(
            "could not read a gradient; in place of vectorize=True or is_grads_batched=True, use torch.func"
        ) from error
    return _to_tensors(_core.backward(layout, face[0], face[1], arrays, torch_threads()), vectors)


def _multiply(ctx: Any, vectors: Sequence[Tensor | None]) -> list[Any]:
    for vector in vectors:
        if vector is not None:
            if ctx.face and not (torch.is_grad_enabled() or _transforming() or forward_ad._current_level >= 0):
                return _product(ctx.layout, ctx.face, vectors)
            face = _face_tensors(*ctx.face) if ctx.face else ctx.saved_tensors[-2:]
            return list(Jacobian.apply(ctx.layout, *face, *vectors))
    return list(vectors)


def _save(ctx: Any, layout: Layout, face: tuple[Any, ...], tensors: Sequence[Tensor]) -> None:
    """The face is the report and the flat faces. If it is empty, they are the last two tensors."""
    ctx.layout, ctx.face = layout, face
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


class Solve(torch.autograd.Function):
    """Returns the marginals of each array, the value, and the face, which nothing changes."""

    @staticmethod
    def forward(ctx: Any, task: Task, *inputs: Any) -> tuple[Any, ...]:
        *outputs, report, faces = _forward(task, inputs)
        _to_tensors(outputs, (*inputs[: len(outputs) - 1], None))
        _save(ctx, task.model.layout, (report, faces), outputs[:-1])
        ctx.n_summed, ctx.weight = task.n_summed, task.weight
        return (*outputs, ctx.face)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        needed, count = ctx.needs_input_grad, len(ctx.layout.shapes)
        results, value_grad = _multiply(ctx, grads[:count]), grads[count]
        if value_grad is not None:
            # The value is a maximum, so its gradient is the maximiser.
            scale = value_grad if ctx.weight == 1 else value_grad * ctx.weight
            for i, marginals in enumerate(ctx.saved_tensors[:count]):
                if needed[i + 1]:
                    direct = marginals * (
                        scale[(..., *[None] * (marginals.ndim - scale.ndim))] if scale.ndim else scale
                    )
                    results[i] = direct if results[i] is None else results[i] + direct
        for i in range(count):
            if not needed[i + 1]:
                results[i] = None
        return (None, *results, *[None] * (len(needed) - count - 1))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        shapes = ctx.layout.shapes
        marginals, tangents = ctx.saved_tensors[: len(shapes)], tangents[1 : len(shapes) + 1]
        products = _multiply(ctx, tangents)
        value: Any = sum(
            torch.where(marginal == 0, 0, marginal * tangent)
            .unsqueeze(-1)
            .flatten(-1 - len(shape) - ctx.n_summed)
            .sum(-1)
            for marginal, tangent, shape in zip(marginals, tangents, shapes, strict=True)
            if tangent is not None
        )
        cast = [p if p is None else p.to(m.dtype) for p, m in zip(products, marginals, strict=True)]
        return (*cast, (value * ctx.weight).to(marginals[0].dtype), *[None] * (1 if ctx.face else 2))


# Outside torch.func, Function.apply only adds overhead, of about the time that a short sentence takes.
_apply_solve: Any = super(torch.autograd.Function, Solve).apply


class TransformedSolve(Solve):
    """For torch.func, which must see the face as tensors: the report has a row for each item."""

    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:  # type: ignore[override]
        *outputs, report, faces = _forward(task, inputs)
        return (*_to_tensors(outputs, (*inputs[: len(outputs) - 1], None)), *_face_tensors(report, faces))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output[-2:])
        _save(ctx, inputs[0].model.layout, (), output[:-3] + output[-2:])
        ctx.n_summed, ctx.weight = inputs[0].n_summed, inputs[0].weight

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int | None, ...]]:
        outputs = TransformedSolve.apply(*_mapped_task(info.batch_size, dims, args))
        return outputs, (*[0] * (len(outputs) - 1), None)


class Jacobian(torch.autograd.Function):
    @staticmethod
    def forward(layout: Layout, report: Tensor, faces: Tensor, *vectors: Tensor | None) -> tuple[Tensor, ...]:
        return tuple(_product(layout, (report.contiguous().numpy(), faces.numpy()), vectors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        _save(ctx, inputs[0], (), inputs[1:3])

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
        report, *vectors = _mapped_first((args[1], *args[3:]), (dims[1], *dims[3:]), info.batch_size)
        return Jacobian.apply(args[0], report, args[2], *vectors), (0,) * len(vectors)


class Decode(torch.autograd.Function):
    """A Function only so that torch.func unwraps its inputs."""

    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:
        first = inputs[0] if isinstance(inputs[0], Tensor) else next(filter(torch.is_tensor, inputs))
        outputs = tuple(map(torch.from_numpy, _forward(task, inputs)))
        return outputs if first.is_cpu else tuple(output.to(first.device) for output in outputs)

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
