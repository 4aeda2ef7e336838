"""Paths and alignments, forward and backward on one thread, beside general solvers and special ones."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import piqp
import torch
from constraints import BATCH, CHECKED, SCALES, first_items, grid, moreau_layer, reference
from peers import needs
from scipy import sparse
from subjects import grid_edges
from timing import HEADER, Timed, both_passes, fastest, print_row, use_device

import sparsemap as sm

GRIDS = (10, 20, 30)
ALIGNMENTS = ((64, 64), (256, 256), (100, 400))
BUDGET = 0.3  # seconds for each cell


def scores_of(scale: float, *shape: int) -> np.ndarray:
    return scale * np.random.default_rng(0).normal(size=shape)


def grid_paths() -> None:
    for n in GRIDS:
        rows, edges = grid(n), grid_edges(n)
        for scale in SCALES:
            scores = scores_of(scale, BATCH, len(edges))
            exact = np.array([reference(rows, item) for item in scores[:CHECKED]])
            ours = both_passes(lambda x, edges=edges: sm.Path(x, edges).solve().marginals, scores, budget=BUDGET)
            peer = moreau_layer(rows, scores, exact)
            name = f"Path, {BATCH} of {n} by {n}"
            print_row(name, f"deviation {scale:g}", first_items(ours), "Moreau", first_items(peer), exact)


def piqp_alignment(scores: np.ndarray) -> Timed:
    """The forward pass alone. A variable is a cell or a step, and as much flows into a cell as through it and out."""
    cells, size = np.arange(scores.size).reshape(scores.shape), scores.size
    pairs = (cells[:-1], cells[1:]), (cells[:, :-1], cells[:, 1:]), (cells[:-1, :-1], cells[1:, 1:])
    ends = [np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1)]
    count = len(ends[0])
    leaving, entering = (sparse.csc_matrix((np.ones(count), (end, np.arange(count))), (size, count)) for end in ends)
    matrix = sparse.bmat([[sparse.identity(size), -entering], [sparse.identity(size), -leaving]], "csc")[:-1]
    sides, costs = np.eye(1, 2 * size - 1)[0], np.append(-scores.ravel(), np.zeros(count))
    curvature = sparse.diags(np.repeat([1.0, 0.0], [size, count]), format="csc")

    def solve() -> list[np.ndarray]:
        solver = piqp.SparseSolver()
        solver.settings.eps_abs = solver.settings.eps_duality_gap_abs = 1e-9
        solver.settings.eps_rel = solver.settings.eps_duality_gap_rel = 1e-12
        solver.setup(curvature, costs, matrix, sides, x_l=np.zeros(size + count))
        solver.solve()
        return [np.reshape(solver.result.x[:size], scores.shape)]

    return fastest(solve, 0)


@needs("pysdtw.sdtw_cpu")
def soft_dtw(pysdtw: Any, scores: np.ndarray) -> Timed:
    """Soft-DTW's value and its gradient, which is its dense marginals. Those have no backward pass of their own."""
    costs, lengths = torch.tensor(-scores[None], requires_grad=True), torch.tensor([scores.shape])

    def step() -> None:
        torch.autograd.grad(pysdtw.SoftDTWcpu.apply(costs, lengths, 1.0, 0).sum(), costs)

    step()  # The first call compiles.
    return fastest(step, BUDGET)


def alignments() -> None:
    for n, m in ALIGNMENTS:
        for scale in (0, *SCALES):
            scores = scores_of(scale, n, m)
            ours = both_passes(lambda x: sm.Alignment(x).solve().marginals, scores[None], budget=BUDGET)
            name, stage, peer = f"Alignment, {n} by {m}", f"deviation {scale:g}", piqp_alignment(scores)
            # Neither is exact, so each error is the distance between the two.
            print_row(name, stage, ours._replace(result=None), "PIQP", peer, ours.result)
            if scale >= 1:
                print_row(name, stage, ours._replace(result=None), "pysdtw", soft_dtw(scores))


@needs("monotonic_alignment_search")
def alignment_search(search: Any, scores: torch.Tensor) -> Timed:
    values = scores.mT.contiguous()  # It has the phonemes first.
    mask = torch.ones_like(values)
    timed = fastest(lambda: search.maximum_path(values, mask), BUDGET)
    return timed._replace(result=timed.result.mT.numpy())


def monotonic_argmax() -> None:
    scores = torch.tensor(scores_of(1, 16, 500, 100), dtype=torch.float32)

    def columns() -> torch.Tensor:
        return sm.Alignment(scores, steps="monotonic").argmax()

    def matrix() -> torch.Tensor:
        factor = sm.Alignment(scores, steps="monotonic")
        return factor.to_parts(factor.argmax())

    for form, call in (("columns", columns), ("a 0/1 matrix", matrix)):
        name, ours = f"Monotonic `argmax` as {form}, 16 of 500 by 100", fastest(call, BUDGET)._replace(result=None)
        print_row(name, "deviation 1", ours, "monotonic-alignment-search", alignment_search(scores), matrix().numpy())


PARTS: dict[str, Callable[[], None]] = {"paths": grid_paths, "alignments": alignments, "monotonic": monotonic_argmax}


def paths(names: Any = PARTS) -> None:
    os.environ.setdefault("NUMBA_NUM_THREADS", "1")  # pysdtw reads this when it is imported.
    print(HEADER)
    for name in names:
        PARTS[name]()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="the rows to print")
    use_device("cpu")
    paths(parser.parse_args().only)
