"""What the mappings and losses ask of a device, forward and backward, beside the `entmax` package.

It counts on meta tensors, which hold no data, so it needs no device. An operation is a call to one of torch's kernels;
views are free. A pass is as many numbers read or written as there are scores. A sort counts like any other operation,
though it takes longer. A wait is a value that the host must read.
"""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import sparsemap as sm

ROWS, LENGTHS = 256, (128, 2000, 128_000)
CLASSES = torch.empty(ROWS, dtype=torch.long, device="meta")
ALPHAS = torch.empty(ROWS, 1, device="meta", requires_grad=True)


class Counts(NamedTuple):
    operations: int
    passes: int
    waits: int


class Counter(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.operations = self.numbers = self.waits = 0

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator is torch.ops.aten._local_scalar_dense.default:
            self.waits += 1
            return 1
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            read = result if operator is torch.ops.aten.gather.default else args[:1]  # A gather reads only its result.
            self.operations += 1
            self.numbers += sum(x.numel() for x in tree_leaves((read, args[1:], kwargs, result)) if torch.is_tensor(x))
            self.waits += operator.namespace == "sparsemap"  # Our compiled kernels run on the host.
        return result


def count(layer: Callable[[torch.Tensor], torch.Tensor], n: int) -> Counts:
    scores = torch.empty(ROWS, n, device="meta", requires_grad=True)
    with Counter():
        grad = torch.empty_like(layer(scores))
    with Counter() as counter:
        torch.autograd.grad(layer(scores), [scores, ALPHAS], grad, allow_unused=True)
    return Counts(counter.operations, round(counter.numbers / scores.numel()), counter.waits)


class Work(NamedTuple):
    ours: Callable[..., Any]
    peer: Callable[..., Any]  # It takes the package and the scores.


def bisected(alpha: Any) -> Work:
    return Work(partial(sm.entmax, alpha=alpha), lambda peer, x: peer.entmax_bisect(x, alpha))


def losses(name: str, ours: Any, plain: Any, module: Any) -> dict[str, Work]:
    """Ours always honours `ignore_index`. The package does so only in its modules, and only for one from 0 up."""
    return {
        name: Work(partial(ours, target=CLASSES, reduction="none"), lambda peer, x: plain(peer)(x, CLASSES)),
        f"{name}, mean with ignore_index": Work(
            partial(ours, target=CLASSES, ignore_index=0), lambda peer, x: module(peer)(ignore_index=0)(x, CLASSES)
        ),
    }


# The package's `k` only shortens its sort, and makes the host wait. It has nothing like our `sparsemax(k=)`.
WORKS = {
    "sparsemax": Work(sm.sparsemax, lambda peer, x: peer.sparsemax(x)),
    "entmax15": Work(sm.entmax15, lambda peer, x: peer.entmax15(x)),
    **{f"entmax, alpha {alpha}": bisected(alpha) for alpha in (1.05, 1.3, 1.9, 3)},
    "entmax, learned alpha": bisected(ALPHAS),
    "soft_topk": Work(partial(sm.soft_topk, k=8), lambda peer, x: peer.budget_bisect(x, 8)),
    **losses("sparsemax_loss", sm.sparsemax_loss, lambda peer: peer.sparsemax_loss, lambda peer: peer.SparsemaxLoss),
    **losses(
        "entmax15_loss",
        sm.entmax15_loss,
        lambda peer: peer.entmax15_loss,
        lambda peer: partial(peer.Entmax15Loss, None),
    ),
    **losses(
        "entmax_loss, alpha 1.3",
        partial(sm.entmax_loss, alpha=1.3),
        lambda peer: partial(peer.entmax_bisect_loss, alpha=1.3),
        lambda peer: partial(peer.EntmaxBisectLoss, 1.3),
    ),
}


def operations() -> None:
    peer = importlib.import_module("entmax") if importlib.util.find_spec("entmax") else None
    print("| Work | Row length | Operations | `entmax` | Passes | `entmax` | Waits | `entmax` |\n" + "|---" * 8 + "|")
    for name, work in WORKS.items():
        ours = {n: count(work.ours, n) for n in LENGTHS}
        for n in LENGTHS if ours[LENGTHS[0]].operations != ours[LENGTHS[-1]].operations else LENGTHS[-1:]:
            theirs = count(partial(work.peer, peer), n) if peer else ("not installed", "", "")
            cells = [str(cell) for pair in zip(ours[n], theirs, strict=True) for cell in pair]
            print(f"| {name} | {n:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    operations()
