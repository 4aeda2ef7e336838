"""The torch bridge: two autograd Functions over the NumPy core.

`Solve` returns the face of the optimum beside the marginals. `Jacobian` multiplies by the Jacobian on that face,
which is symmetric and locally constant, so it serves as its own backward and jvp, to any order.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap import _core
from sparsemap._arrays import Array, Numbers, Shape, expand
from sparsemap._core import Task
from sparsemap._layout import Layout
from sparsemap._model import Setting
from sparsemap._threads import thread_count

Tensors = tuple[Tensor | None, ...]


class Call:
    """The arguments that are not tensors. A class, because ``torch.func`` would look inside a tuple."""

    def __init__(self, task: Task, settings: Sequence[Setting]) -> None:
        self.task, self.settings = task, settings


class Shapes:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout


def run(task: Task, batch: Shape, arrays: Sequence[Array | None], settings: Sequence[Setting]) -> Sequence[Tensor]:
    first = next(array for array in arrays if isinstance(array, Tensor))
    inputs = []
    for array, shape in zip(arrays, task.model.layout.shapes, strict=True):
        if array is not None:
            if not isinstance(array, Tensor):
                array = torch.tensor(array.copy(), dtype=first.dtype, device=first.device)
            array = expand(array if task.labels is None else array.detach(), batch + shape)
        inputs.append(array)
    outputs: Sequence[Tensor] = Solve.apply(Call(task, settings), *inputs, *(setting.array for setting in settings))
    return outputs


def to_numpy(tensor: Any) -> Numbers:
    if isinstance(tensor, Tensor):
        if tensor.dtype in (torch.float16, torch.bfloat16):
            tensor = tensor.float()
        tensor = tensor.numpy(force=True)
    array: Numbers = tensor
    return array


def _to_tensors(arrays: Sequence[Numbers], like: Sequence[Tensor | None]) -> list[Tensor]:
    first = next(tensor for tensor in like if tensor is not None)
    tensors = []
    for array, model in zip(arrays, like, strict=False):
        tensor, model = torch.from_numpy(array), first if model is None else model
        tensors.append(tensor if tensor.dtype == model.dtype and model.is_cpu else tensor.to(model.device, model.dtype))
    return tensors


def _batch_of(tensors: Sequence[Tensor | None], layout: Layout) -> Shape:
    tensor, shape = next(pair for pair in zip(tensors, layout.shapes, strict=False) if pair[0] is not None)
    assert tensor is not None
    return tuple(tensor.shape[: tensor.ndim - len(shape)])


def _mapped_first(tensors: Sequence[Any], dims: Sequence[int | None], size: int) -> list[Any]:
    """vmap's axis becomes one more batch axis."""
    return [
        None if tensor is None else tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)
        for tensor, dim in zip(tensors, dims, strict=True)
    ]


def _multiply(shapes: Shapes, report: Tensor, faces: Tensor, vectors: Sequence[Tensor | None]) -> Tensors:
    if all(vector is None for vector in vectors):
        return tuple(vectors)
    products: Tensors = Jacobian.apply(shapes, report, faces, *vectors)
    return products


class Solve(torch.autograd.Function):
    @staticmethod
    def forward(*args: Any) -> tuple[Tensor, ...]:
        call, task = args[0], args[0].task
        n = len(task.model.layout.shapes)
        batch, arrays = _batch_of(args[1:], task.model.layout), [to_numpy(arg) for arg in args[1:]]
        outputs = _core.forward(task, batch, arrays[:n], arrays[n:], thread_count(torch.get_num_threads()))
        if call.task.labels is not None:
            return (torch.from_numpy(outputs[0]).to(args[1].device),)
        return (*_to_tensors(outputs, (*args[1 : n + 1], None)), *map(torch.from_numpy, outputs[-2:]))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.shapes, ctx.n_settings = Shapes(inputs[0].task.model.layout), len(inputs[0].settings)
        ctx.mark_non_differentiable(*output[-2:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*output[:-3], *output[-2:])
        ctx.save_for_forward(*output[:-3], *output[-2:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        *marginals, report, faces = ctx.saved_tensors
        results, value_grad = list(_multiply(ctx.shapes, report, faces, grads[:-3])), grads[-3]
        for i, (marginal, product) in enumerate(zip(marginals, results, strict=True)):
            if not ctx.needs_input_grad[i + 1]:
                results[i] = None
                continue
            if product is not None and product.device != marginal.device:
                results[i] = product = product.to(marginal.device)
            if value_grad is not None:
                # The value is a maximum, so its gradient is the maximiser.
                weight = value_grad.to(marginal.device)[(..., *[None] * (marginal.ndim - value_grad.ndim))]
                results[i] = weight * marginal if product is None else product + weight * marginal
        return (None, *results, *[None] * ctx.n_settings)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        *marginals, report, faces = ctx.saved_tensors
        tangents = tangents[1 : len(marginals) + 1]
        value: Any = sum(
            torch.where(marginal == 0, 0, marginal * tangent).unsqueeze(-1).flatten(report.ndim - 1).sum(-1)
            for marginal, tangent in zip(marginals, tangents, strict=True)
            if tangent is not None
        )
        products = _multiply(ctx.shapes, report, faces, tangents)
        cast = [None if p is None else p.to(m.dtype) for p, m in zip(products, marginals, strict=True)]
        return (*cast, value.to(marginals[0].dtype), None, None)

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int | None, ...]]:
        call, layout = args[0], args[0].task.model.layout
        n = len(layout.shapes) + 1
        arrays = _mapped_first(args[1:n], dims[1:n], info.batch_size)
        batch_rank, settings = len(_batch_of(arrays, layout)), list(args[n:])
        for i, (dim, setting) in enumerate(zip(dims[n:], call.settings, strict=True)):
            if dim is not None:
                moved = settings[i].movedim(dim, 0)
                settings[i] = moved[(slice(None), *[None] * (batch_rank + setting.rank - moved.ndim))]
        outputs = Solve.apply(call, *arrays, *settings)
        # The faces are one flat tensor, which the report points into.
        return outputs, (0,) if len(outputs) == 1 else (*[0] * (len(outputs) - 1), None)


class Jacobian(torch.autograd.Function):
    @staticmethod
    def forward(*args: Any) -> tuple[Tensor, ...]:
        report, faces, *vectors = map(to_numpy, args[1:])
        products = _core.backward(args[0].layout, faces, report, vectors, thread_count(torch.get_num_threads()))
        return tuple(_to_tensors(products, args[3:]))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.shapes = inputs[0]
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[1:3])
        ctx.save_for_forward(*inputs[1:3])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Tensors:
        products = _multiply(ctx.shapes, *ctx.saved_tensors, grads)
        return (None, None, None, *(p if needed else None for p, needed in zip(products, ctx.needs_input_grad[3:], strict=True)))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        return _multiply(ctx.shapes, *ctx.saved_tensors, tangents[3:])

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        report, *vectors = _mapped_first((args[1], *args[3:]), (dims[1], *dims[3:]), info.batch_size)
        return Jacobian.apply(args[0], report, args[2], *vectors), (0,) * len(vectors)


for _function in (Solve.forward, Jacobian.forward):
    # Function.apply asks for the signature at every call, which otherwise costs more than a small solve.
    _function.__signature__ = inspect.signature(_function)  # type: ignore[attr-defined]
