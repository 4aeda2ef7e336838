"""Linear constraints, forward and backward on one thread, beside the differentiable conic solver Moreau."""

from __future__ import annotations

import argparse
import os
from typing import Any, NamedTuple

import numpy as np
import piqp
import torch
from peers import needs
from scipy import sparse
from subjects import grid_edges
from timing import HEADER, Timed, add_device_option, both_passes, print_row, use_device

import sparsemap as sm

SCALES = (0.05, 1.0, 5.0)
BATCH = 32
CHECKED = 2  # The errors are those of this many items.
ACCURACY = 1e-6


class Rows(NamedTuple):
    """matrix @ u == sides in the first `n_equal` rows and <= in the others, for u from 0 to `most`."""

    name: str
    matrix: Any
    sides: np.ndarray
    n_equal: int
    most: float

    @property
    def lower(self) -> np.ndarray:
        return np.where(np.arange(len(self.sides)) < self.n_equal, self.sides, -np.inf)


def grid(n: int) -> Rows:
    """A unit flow from one corner to the other, on edges that go right and down."""
    tails, heads = grid_edges(n).T
    edges, signs = np.arange(len(tails)), np.repeat([1.0, -1.0], len(tails))
    matrix = sparse.csr_array((signs, (np.append(tails, heads), np.tile(edges, 2))))
    sides = np.zeros(n * n)
    sides[0], sides[-1] = 1, -1
    return Rows(f"Flow, {n} by {n}", matrix, sides, n * n, 1)


def random_rows(n: int, m: int, per_row: int, n_equal: int) -> Rows:
    """Normal coefficients. A random point meets the equations, and leaves the other rows a little room."""
    rng = np.random.default_rng(n)
    columns = np.concatenate([rng.choice(n, per_row, replace=False) for _ in range(m)])
    matrix = sparse.csr_array((rng.normal(size=m * per_row), (np.repeat(np.arange(m), per_row), columns)), (m, n))
    sides = matrix @ rng.random(n) + np.where(np.arange(m) < n_equal, 0, 0.2 * rng.random(m))
    return Rows(
        f"{n_equal} equations and {m - n_equal} inequalities, {per_row} of {n:,} each", matrix, sides, n_equal, 1
    )


def reference(rows: Rows, scores: np.ndarray) -> np.ndarray:
    solver, n, k = piqp.SparseSolver(), len(scores), rows.n_equal
    settings = solver.settings
    settings.eps_abs = settings.eps_duality_gap_abs = 1e-13
    settings.eps_rel = settings.eps_duality_gap_rel = 1e-15
    equal, others = sparse.csc_matrix(rows.matrix[:k]), sparse.csc_matrix(rows.matrix[k:])
    sides = rows.sides[:k], others, rows.lower[k:], rows.sides[k:]
    solver.setup(sparse.identity(n, format="csc"), -scores, equal, *sides, np.zeros(n), np.full(n, float(rows.most)))
    solver.solve()
    return np.array(solver.result.x)


@needs("moreau.torch")
def moreau_layer(moreau_torch: Any, rows: Rows, scores: np.ndarray, exact: np.ndarray) -> Timed:
    """Non-negativity is a direct cone, and a flow needs no upper bounds. Building the solver is not counted.

    Its tolerance is the loosest that reaches the accuracy, or else the tightest.
    """
    os.environ.setdefault("RAYON_NUM_THREADS", "1")  # Moreau reads this when it first solves.
    import moreau

    n, matrix, sides = scores.shape[1], rows.matrix, rows.sides
    if not rows.name.startswith("Flow"):
        matrix, sides = sparse.vstack([matrix, sparse.identity(n)], "csr"), np.append(sides, np.full(n, rows.most))
    cones = moreau.Cones(
        num_zero_cones=rows.n_equal,
        num_nonneg_cones=len(sides) - rows.n_equal,
        dir_cones=[moreau.DirectConeSpec(kind="nonneg", indices=list(range(n)))],
    )
    pattern = [
        torch.tensor(each, dtype=torch.int64) for each in (range(n + 1), range(n), matrix.indptr, matrix.indices)
    ]

    def layer(tolerance: float, count: int) -> Any:
        limits = moreau.IPMSettings(tol_gap_abs=tolerance, tol_gap_rel=tolerance, tol_feas=tolerance)
        settings = moreau.Settings(device="cpu", batch_size=count, ipm_settings=limits)
        solver = moreau_torch.Solver(n, len(sides), *pattern, cones, settings)
        fixed, right = (torch.ones(n).double(), torch.tensor(matrix.data)), torch.tensor(sides).repeat(count, 1)
        return lambda x: solver.solve(*fixed, -x, right).x

    for tolerance in (1e-8, 1e-10, 1e-12):
        if np.abs(layer(tolerance, CHECKED)(torch.tensor(scores[:CHECKED])).numpy() - exact).max() <= ACCURACY:
            break
    return both_passes(layer(tolerance, len(scores)), scores, budget=0.2)


def problems() -> list[Rows]:
    return [
        *map(grid, (10, 20, 30)),
        random_rows(100, 40, 10, 0),
        random_rows(500, 200, 10, 100),
        random_rows(1000, 300, 5, 300),
    ]


def first_items(timed: Timed | None) -> Any:
    return timed and timed._replace(result=timed.result[:CHECKED])


def main() -> None:
    print(f"Batches of {BATCH}, forward and backward.\n\n{HEADER}")
    for rows in problems():
        for scale in SCALES:
            scores = scale * np.random.default_rng(0).normal(size=(BATCH, rows.matrix.shape[1]))
            exact = np.array([reference(rows, item) for item in scores[:CHECKED]])

            def layer(x: torch.Tensor, rows: Rows = rows) -> torch.Tensor:
                return sm.Linear(x, rows.matrix, rows.lower, rows.sides, (0, rows.most)).solve().marginals

            ours, peer = both_passes(layer, scores, budget=0.3), moreau_layer(rows, scores, exact)
            print_row(rows.name, f"deviation {scale:g}", first_items(ours), "Moreau", first_items(peer), exact)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_device_option(parser)
    use_device(parser.parse_args().device)
    main()
