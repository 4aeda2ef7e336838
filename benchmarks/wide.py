"""Every operation of every factor, through each interface, at three sizes and on five kinds of scores."""

from __future__ import annotations

import itertools
import statistics
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from subjects import BUDGET, SUBJECTS, Subject
from timing import both_passes, fastest, milliseconds

import sparsemap as sm

SIZES = {"small": 1, "batch": 32, "large": 1}  # and how many items each has
KINDS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "near zero": lambda normal, _: 0.05 * normal,
    "normal": lambda normal, _: normal,
    "peaked": lambda normal, _: 5 * normal,
    "tied": lambda normal, _: np.round(normal),
    "masked": lambda normal, uniform: np.where(uniform < 0.2, -1e9, normal),
}

ratio_of = attrgetter("ratio")


class Cell(NamedTuple):
    subject: str
    operation: str
    where: str  # the interface, the size and the kind of scores
    seconds: float
    peer: str | None
    ratio: float  # the peer's time over ours; without a peer, our time over that of `argmax`


def operations(subject: Subject, arrays: list[np.ndarray]) -> Iterator[tuple[str, str, Callable[[], Any]]]:
    """Building the factor or the graph is part of each."""
    build, tensors = subject.build, [torch.tensor(array, requires_grad=True) for array in arrays]
    grad, factor = torch.randn_like(tensors[0]), build(*arrays)

    def graph(given: list[Any]) -> sm.FactorGraph:
        made = sm.FactorGraph(batch_dims=1)
        made.add(build(made.variable_from(given[0]), *given[1:]))
        return made

    for interface, given in (("NumPy", arrays), ("torch", tensors)):
        yield "argmax", interface, lambda given=given: build(*given).argmax()
        if factor.describe().has_map and not factor.describe().form.valued:
            yield "topk", interface, lambda given=given: build(*given).topk(5)
    yield "solve", "NumPy", lambda: build(*arrays).solve()
    yield "backward", "NumPy", lambda: build(*arrays).solve().vjp(arrays[0])
    yield "backward", "torch", lambda: torch.autograd.grad(build(*tensors).solve().marginals, tensors, grad)
    yield "backward", "graph", lambda: torch.autograd.grad(graph(tensors).solve().marginals, tensors, grad)
    yield "solve_map", "graph", lambda: graph(arrays).solve_map()
    gold = torch.tensor(factor.argmax())
    if factor.describe().has_map:
        yield "loss", "torch", lambda: torch.autograd.grad(build(*tensors).loss(gold), tensors)
        yield "distribution", "NumPy", lambda: build(*arrays).solve().distribution().structures


class PassThrough(torch.autograd.Function):
    """What any code on NumPy arrays needs around it to be a torch layer."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(x.numpy(force=True).copy())

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(grad.numpy().copy())


@cache
def crossing(operation: str, interface: str) -> float:
    """The least seconds that the interface adds to such code."""
    if interface == "NumPy" or operation == "solve_map":
        return 0.0
    if operation in ("backward", "loss"):
        return both_passes(PassThrough.apply, np.zeros(1), budget=0.2).seconds
    tensor = torch.zeros(1, requires_grad=True)
    return fastest(lambda: torch.from_numpy(tensor.numpy(force=True)), 0.2).seconds


def measure(subject: Subject) -> Iterator[Cell]:
    rng = np.random.default_rng(0)
    for ((size, count), shape), (kind, draw) in itertools.product(
        zip(SIZES.items(), subject.shapes, strict=True), KINDS.items()
    ):
        arrays = [draw(rng.normal(size=(count, *shape)), rng.random((count, *shape)))]
        if subject.extra is not None:
            arrays.append(np.asarray(0.4 * draw(np.abs(rng.normal(size=subject.extra)), np.ones(subject.extra))))
        peers = [(peer, timed.seconds) for peer in subject.peers if (timed := peer.time(*arrays))]
        best = None
        for operation, interface, call in operations(subject, arrays):
            seconds = fastest(call, BUDGET).seconds
            best, added = best or seconds, crossing(operation, interface)
            rivals = [
                (bare if peer.takes_tensors else bare + added, peer.name)
                for peer, bare in peers
                if operation in peer.operations
            ]
            rival, name = min(rivals, default=(None, None))
            ratio = seconds / best if rival is None else rival / seconds
            yield Cell(subject.name, operation, f"{interface}, {size}, {kind}", seconds, name, ratio)


def fixed_costs() -> None:
    """Each operation on an item of one score, where there is nothing to solve."""
    print("\n| Operation | Interface | Ours, ms | The interface alone, ms |\n" + "|---" * 4 + "|")
    for operation, interface, call in operations(SUBJECTS[0], [np.zeros((1, 1, 1))]):
        times = (fastest(call, 0.2).seconds, crossing(operation, interface))
        print(
            f"| {operation} | {interface} | " + " | ".join(milliseconds(time) if time else "" for time in times) + " |"
        )


def wide() -> None:
    """One row for each factor and operation, the worst first."""
    sm.set_num_threads(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        cells = [cell for subject in SUBJECTS for cell in measure(subject)]
    fixed_costs()
    sm.set_num_threads(None)
    print("\n| Factor | Operation | Peer | Small: median | Worst | Rest: median | Worst | Worst case | Ours, ms |")
    print("|---" * 9 + "|")
    rows = [(small, rest, min(rest, key=ratio_of)) for small, rest in by_size(cell for cell in cells if cell.peer)]
    for small, rest, worst in sorted(rows, key=lambda row: row[2].ratio):
        print_fields(worst, worst.peer, *summary(small, min), *summary(rest, min))
    print(
        "\n| Factor | Operation | Median, in calls of `argmax` | Worst | Worst case | Ours, ms |\n" + "|---" * 6 + "|"
    )
    alone = [small + rest for small, rest in by_size(cell for cell in cells if not cell.peer)]
    for group in sorted(alone, key=lambda group: -max(map(ratio_of, group))):
        if group[0].operation != "argmax":
            print_fields(max(group, key=ratio_of), *summary(group, max))


def by_size(cells: Iterable[Cell]) -> list[tuple[list[Cell], list[Cell]]]:
    """For each factor and operation, the cells of one small item, which are mostly overhead, and the rest."""
    groups: dict[tuple[str, str], tuple[list[Cell], list[Cell]]] = {}
    for cell in cells:
        groups.setdefault((cell.subject, cell.operation), ([], []))["small" not in cell.where].append(cell)
    return list(groups.values())


def summary(cells: list[Cell], worst: Callable[[list[float]], float]) -> list[str]:
    ratios = list(map(ratio_of, cells))
    return [f"{ratio:,.0f}" if ratio >= 10 else f"{ratio:.2g}" for ratio in (statistics.median(ratios), worst(ratios))]


def print_fields(worst: Cell, *fields: Any) -> None:
    print("| " + " | ".join([worst.subject, worst.operation, *fields, worst.where, milliseconds(worst.seconds)]) + " |")
