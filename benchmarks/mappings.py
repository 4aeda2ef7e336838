"""The sparse mappings and their losses in float32, beside softmax and the `entmax` package."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import device, fastest, milliseconds
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import sparsemap as sm

try:
    import entmax as peer
except ImportError:
    peer = None

Layer = Callable[[Any], Any]

SHAPES = {"small": (64, 32), "attention": (4096, 100), "long": (256, 2000), "vocabulary": (16, 50_000)}
KINDS = ("near zero", "normal", "peaked", "tied", "masked")
PEER_KS = (None, 8, 64, 512, 4096)  # the package first sorts this many scores, and then more if it must
PEER_BISECTIONS = 24  # as few as float32 needs; its default is 50
BUDGET = 0.04  # seconds for each figure


class Work(NamedTuple):
    name: str
    ours: Layer
    peers: Sequence[Layer] = ()  # the package's settings, of which the fastest counts
    dense: Layer = partial(torch.softmax, dim=-1)


def scores_of(kind: str, shape: tuple[int, int]) -> np.ndarray:
    rng = np.random.default_rng(0)
    scores = rng.standard_normal(shape, np.float32)
    if kind == "masked":
        scores[np.arange(shape[1]) >= rng.integers(shape[1] // 2, shape[1], size=(shape[0], 1))] = -np.inf
    return np.round(scores) if kind == "tied" else scores * {"near zero": 0.01, "peaked": 5}.get(kind, 1)


def sorting_peers(name: str, n: int, **arguments: Any) -> list[Layer]:
    return [partial(getattr(peer, name), k=k, **arguments) for k in PEER_KS if k is None or k < n] if peer else []


def bisecting_peer(name: str, **arguments: Any) -> list[Layer]:
    return [partial(getattr(peer, name), n_iter=PEER_BISECTIONS, **arguments)] if peer else []


class ReadAndWrite(torch.autograd.Function):
    """The least that a mapping does: read the scores and write p, then read p and a gradient and write another."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(p := -x)
        return p

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        return ctx.saved_tensors[0] * grad


def main_mappings(n: int) -> list[Work]:
    return [
        Work("sparsemax", sm.sparsemax, sorting_peers("sparsemax", n) + bisecting_peer("sparsemax_bisect")),
        Work("entmax15", sm.entmax15, sorting_peers("entmax15", n) + bisecting_peer("entmax_bisect", alpha=1.5)),
    ]


def other_mappings(rows: int, n: int) -> list[Work]:
    alphas = torch.linspace(1.1, 1.9, rows, device=device())[:, None].requires_grad_()
    return [
        Work("reading and writing alone", lambda x: ReadAndWrite.apply(x) if torch.is_tensor(x) else -x),
        Work("entmax, alpha 1.25", partial(sm.entmax, alpha=1.25), bisecting_peer("entmax_bisect", alpha=1.25)),
        Work("entmax, alpha 1.3", partial(sm.entmax, alpha=1.3), bisecting_peer("entmax_bisect", alpha=1.3)),
        Work("entmax, alpha 3", partial(sm.entmax, alpha=3), bisecting_peer("entmax_bisect", alpha=3)),
        Work(
            "entmax, learned alpha",
            lambda x: sm.entmax(x, alphas if torch.is_tensor(x) else alphas.detach().numpy()),
            bisecting_peer("entmax_bisect", alpha=alphas),
        ),
        Work("sparsemax, k = 8", partial(sm.sparsemax, k=8)),
        Work("soft_topk", partial(sm.soft_topk, k=8), bisecting_peer("budget_bisect", budget=8)),
        Work("fusedmax", partial(sm.fusedmax, penalty=0.1)),
        Work("oscarmax", partial(sm.oscarmax, penalty=0.1 / n)),
        Work("constrained_softmax", partial(sm.constrained_softmax, upper=4 / n)),
        Work("constrained_sparsemax", partial(sm.constrained_sparsemax, upper=4 / n)),
        Work("sparsegen", partial(sm.sparsegen, transform=abs)),
        Work("sparsegen_lin", partial(sm.sparsegen_lin, lam=0.5)),
        Work("sparsehourglass", sm.sparsehourglass),
    ]


def losses(rows: int, n: int) -> list[Work]:
    generator = torch.Generator().manual_seed(0)
    classes = torch.randint(n // 2, (rows,), generator=generator)
    soft = torch.randn(rows, n, generator=generator).softmax(1)
    labels = torch.zeros(rows, n).scatter_(1, torch.randint(n, (rows, 5), generator=generator), 1)
    classes, soft, labels = (target.to(device()) for target in (classes, soft, labels))

    def work(name: str, loss: Any, target: torch.Tensor, peers: Sequence[Layer] = (), **options: float) -> Work:
        dense = binary_cross_entropy_with_logits if target is labels else cross_entropy
        return Work(
            name,
            lambda x: loss(x, target if torch.is_tensor(x) else target.numpy(), **options),
            [lambda x, layer=layer: layer(x).mean() for layer in peers],
            partial(dense, target=target, **options),
        )

    bisecting = bisecting_peer("entmax_bisect_loss", target=classes, alpha=1.25)
    return [
        work("sparsemax_loss", sm.sparsemax_loss, classes, sorting_peers("sparsemax_loss", n, target=classes)),
        work("entmax15_loss", sm.entmax15_loss, classes, sorting_peers("entmax15_loss", n, target=classes)),
        work("entmax_loss, alpha 1.25", partial(sm.entmax_loss, alpha=1.25), classes, bisecting),
        work("entmax15_loss, smoothed", sm.entmax15_loss, classes, label_smoothing=0.1),
        work("entmax15_loss, probabilities", sm.entmax15_loss, soft),
        work("sparsemax_hinge_loss", sm.sparsemax_hinge_loss, labels),
        work("sparsegen_lin_hinge_loss", partial(sm.sparsegen_lin_hinge_loss, lam=0.5), labels),
        work("sparsehourglass_hinge_loss", sm.sparsehourglass_hinge_loss, labels),
    ]


def seconds_of(layer: Layer, scores: np.ndarray) -> float:
    """Forward and backward, to the scores and to any other input that needs a gradient."""
    x = torch.tensor(scores, device=device(), requires_grad=True)
    grad = torch.randn_like(layer(x))

    def step() -> None:
        x.grad = None
        layer(x).backward(grad)

    step()  # the first call of all imports modules
    return fastest(step, BUDGET).seconds


def print_work(work: Work, shape: tuple[int, int], kind: str) -> None:
    scores = scores_of(kind, shape)
    ours, dense = seconds_of(work.ours, scores), seconds_of(work.dense, scores)
    cells = [work.name, f"{shape[0]:,} by {shape[1]:,}", kind, milliseconds(ours), milliseconds(dense)]
    best = min((seconds_of(layer, scores) for layer in work.peers), default=None)
    cells += ["", ""] if best is None else [milliseconds(best), f"{best / ours:.1f}"]
    print(
        "| " + " | ".join([*cells, milliseconds(fastest(lambda: work.ours(scores), BUDGET).seconds)]) + " |", flush=True
    )


def print_header(dense: str) -> None:
    names = (
        f"| Work | Shape | Scores | Ours, ms | {dense}, ms | `entmax`, ms | Ratio | Ours on NumPy, forward only, ms |"
    )
    print(names + "\n" + "|---" * 8 + "|")


def mappings() -> None:
    """Three tables on one thread: sparsemax and 1.5-entmax on every kind of scores, the other mappings, the losses."""
    sm.set_num_threads(1)
    print_header("Softmax")
    for index in range(2):
        for shape in SHAPES.values():
            for kind in KINDS:
                print_work(main_mappings(shape[1])[index], shape, kind)
    cases = [("small", "normal"), ("attention", "near zero"), ("attention", "normal"), ("vocabulary", "peaked")]
    for dense, works in (("Softmax", other_mappings), ("Cross-entropy", losses)):
        print()
        print_header(dense)
        for same_work in zip(*(works(*SHAPES[size]) for size, _ in cases), strict=True):
            for work, (size, kind) in zip(same_work, cases, strict=True):
                print_work(work, SHAPES[size], kind)
    sm.set_num_threads(None)
