"""The torch bridge: two autograd Functions over the NumPy core.

`Solve` returns the face of the optimum beside the marginals. `Jacobian` multiplies by the Jacobian on that face,
which is symmetric and locally constant, so it serves as its own backward and jvp, to any order.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from sparsemap import _core
from sparsemap._arrays import Array, Numbers, expand
from sparsemap._core import Task
from sparsemap._layout import Layout
from sparsemap._threads import thread_count

Tensors = tuple[Tensor | None, ...]
HALF_PRECISIONS = (torch.float16, torch.bfloat16)

_transforming = torch._C._are_functorch_transforms_active


def run(task: Task, arrays: Sequence[Array | None], first: Tensor) -> Sequence[Tensor]:
    inputs = list(arrays)
    for i, shape in enumerate(task.model.layout.shapes):
        array = inputs[i]
        if array is not None:
            if not isinstance(array, Tensor):
                array = torch.tensor(array.copy(), dtype=first.dtype, device=first.device)
            elif array is not first and array.device != first.device:
                raise ValueError(f"scores must all be on one device, not on {first.device} and {array.device}")
            inputs[i] = expand(array if task.labels is None else array.detach(), task.batch + shape)
    for setting in task.settings:
        inputs.append(setting.array)
    # Outside torch.func, Function.apply only adds overhead, of about the time that a short sentence takes.
    outputs: Sequence[Tensor] = (
        Solve.apply if _transforming() else _apply_solve if task.labels is None else Solve.forward
    )(task, *inputs)
    return outputs


def to_numpy(tensor: Any) -> Numbers:
    if isinstance(tensor, Tensor):
        tensor = (tensor.float() if tensor.dtype in HALF_PRECISIONS else tensor).numpy(force=True)
    array: Numbers = tensor
    return array


def _to_tensors(arrays: Sequence[Numbers], like: Sequence[Tensor | None]) -> tuple[Tensor, ...]:
    """Each array as a tensor like its counterpart, or else like the first. Those with no counterpart stay as they are."""
    tensors, first = list(map(torch.from_numpy, arrays)), like[0]
    if first is None:
        first = next(filter(torch.is_tensor, like))
    for i, model in enumerate(like):
        model = first if model is None else model
        if tensors[i].dtype != model.dtype or not model.is_cpu:
            tensors[i] = tensors[i].to(model.device, model.dtype)
    return tuple(tensors)


def _mapped_first(tensors: Sequence[Any], dims: Sequence[int | None], size: int) -> list[Any]:
    """vmap's axis becomes one more batch axis."""
    return [
        None if tensor is None else tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]


def _multiply(layout: Layout, report: Tensor, faces: Tensor, vectors: Sequence[Tensor | None]) -> Tensors:
    for vector in vectors:
        if vector is not None:
            recorded = torch.is_grad_enabled() or _transforming() or forward_ad._current_level >= 0
            products: Tensors = (Jacobian.apply if recorded else Jacobian.forward)(layout, report, faces, *vectors)
            return products
    return tuple(vectors)


class Solve(torch.autograd.Function):
    @staticmethod
    def forward(task: Task, *inputs: Any) -> tuple[Tensor, ...]:
        outputs = _core.forward(task, list(map(to_numpy, inputs)), thread_count(torch.get_num_threads()))
        if task.labels is not None:
            return (torch.from_numpy(outputs[0]).to(inputs[0].device),)
        return _to_tensors(outputs, (*inputs[: len(outputs) - 3], None))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.layout, saved = inputs[0].model.layout, output[-2:] + output[:-3]
        ctx.mark_non_differentiable(*output[-2:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved)
        ctx.save_for_forward(*saved)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        report, faces, *marginals = ctx.saved_tensors
        needed, value_grad = ctx.needs_input_grad, grads[-3]
        results: list[Tensor | None] = [None] * len(needed)
        for i, grad in enumerate(_multiply(ctx.layout, report, faces, grads[:-3])):
            if needed[i + 1] and value_grad is not None:
                # The value is a maximum, so its gradient is the maximiser.
                direct = value_grad.reshape(value_grad.shape + (1,) * len(ctx.layout.shapes[i])) * marginals[i]
                grad = direct if grad is None else grad + direct
            results[i + 1] = grad if needed[i + 1] else None
        return tuple(results)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        report, faces, *marginals = ctx.saved_tensors
        tangents = tangents[1 : len(marginals) + 1]
        value: Any = sum(
            torch.where(marginal == 0, 0, marginal * tangent).unsqueeze(-1).flatten(report.ndim - 1).sum(-1)
            for marginal, tangent in zip(marginals, tangents, strict=True)
            if tangent is not None
        )
        products = _multiply(ctx.layout, report, faces, tangents)
        cast = [None if p is None else p.to(m.dtype) for p, m in zip(products, marginals, strict=True)]
        return (*cast, value.to(marginals[0].dtype), None, None)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int | None, ...]]:
        task, n = copy.copy(args[0]), len(args[0].model.layout.shapes) + 1
        task.batch, settings = (info.batch_size, *task.batch), list(args[n:])
        for i, (dim, setting) in enumerate(zip(dims[n:], task.settings, strict=True)):
            if dim is not None:
                moved = settings[i].movedim(dim, 0)
                settings[i] = moved[(slice(None), *[None] * (len(task.batch) + setting.rank - moved.ndim))]
        outputs = Solve.apply(task, *_mapped_first(args[1:n], dims[1:n], info.batch_size), *settings)
        # The faces are one flat tensor, which the report points into.
        return outputs, (0,) if len(outputs) == 1 else (*[0] * (len(outputs) - 1), None)


class Jacobian(torch.autograd.Function):
    @staticmethod
    def forward(layout: Layout, report: Tensor, faces: Tensor, *vectors: Tensor | None) -> tuple[Tensor, ...]:
        threads = thread_count(torch.get_num_threads())
        products = _core.backward(layout, report.numpy(), faces.numpy(), list(map(to_numpy, vectors)), threads)
        return _to_tensors(products, vectors)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.layout = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:3])
        ctx.save_for_forward(*inputs[1:3])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        products = _multiply(ctx.layout, *ctx.saved_tensors, grads)
        return (None, None, None, *(p if needed else None for p, needed in zip(products, ctx.needs_input_grad[3:], strict=True)))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        return _multiply(ctx.layout, *ctx.saved_tensors, tangents[3:])

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        report, *vectors = _mapped_first((args[1], *args[3:]), (dims[1], *dims[3:]), info.batch_size)
        return Jacobian.apply(args[0], report, args[2], *vectors), (0,) * len(vectors)


_apply_solve = super(torch.autograd.Function, Solve).apply  # type: ignore[misc]
