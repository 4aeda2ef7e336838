"""A distribution's probabilities under autograd.

On the face of the optimum they are an affine function of the marginals, so gradients go on through those.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from sparsemap._backends.torch_arrays import read, threads, to_numpy, to_tensor
from sparsemap._backends.torch_modes import Function, Tensors, refuse_tracers
from sparsemap._engine.mixtures import Mixtures


class Decompose(Function):
    """`find` takes the other arguments as NumPy arrays. The first `n_scores` of them are the marginals."""

    @staticmethod
    def forward(find: Callable[..., Mixtures], n_scores: int, *arrays: Any) -> tuple[Tensor, Mixtures]:
        mixtures = find(list(map(read, arrays)), threads())
        return to_tensor(mixtures.probabilities, arrays[0], arrays[0].dtype), mixtures

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, Mixtures]) -> None:
        ctx.mixtures, ctx.n_scores, ctx.n_others = output[1], inputs[1], len(inputs) - 2 - inputs[1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor, _: None) -> Tensors:
        return (None, None, *Weigh.apply(ctx.mixtures, True, grad), *[None] * ctx.n_others)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensors:
        return (*Weigh.apply(ctx.mixtures, False, *tangents[2 : 2 + ctx.n_scores]), None)

    @staticmethod
    def vmap(*_: Any) -> None:
        raise RuntimeError("items have different numbers of structures, so distribution() takes a batch, not vmap")


def decompose(find: Callable[..., Mixtures], n_scores: int, *arrays: Any) -> Any:
    refuse_tracers()  # Within a Function, torch.jit.trace would not show.
    return Decompose.apply(find, n_scores, *arrays)


class Weigh(Function):
    """The linear part of that function, or its transpose. Each is the other's backward."""

    @staticmethod
    def forward(mixtures: Mixtures, transposed: bool, *vectors: Tensor) -> tuple[Tensor, ...]:
        arrays = list(map(to_numpy, vectors))
        products = mixtures.pull_back(arrays[0], threads()) if transposed else [mixtures.weigh(arrays, threads())]
        return tuple(to_tensor(product, vectors[0], vectors[0].dtype) for product in products)

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: tuple[Tensor, ...]) -> None:
        ctx.mixtures, ctx.transposed = inputs[:2]

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Tensors:
        return (None, None, *Weigh.apply(ctx.mixtures, not ctx.transposed, *grads))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Any:
        return Weigh.apply(ctx.mixtures, ctx.transposed, *tangents[2:])

    @staticmethod
    def vmap(info: Any, dims: Sequence[int | None], *args: Any) -> tuple[Any, tuple[int, ...]]:
        slices = [
            Weigh.apply(*(arg if dim is None else arg.select(dim, i) for arg, dim in zip(args, dims, strict=True)))
            for i in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*slices, strict=True))), (0,) * len(slices[0])
