"""The best 0/1 assignment of a graph: by HiGHS where it has explicit rows, else by branch and bound."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from sparsemap._arrays import Numbers, item_name
from sparsemap._core import Results, Task, solve_items
from sparsemap._ext.export import ExportJob
from sparsemap._ext.logic import CountOracle
from sparsemap._ext.problem import Group
from sparsemap._layout import Halves
from sparsemap.errors import ConvergenceError, InfeasibleError

MAX_NODES = 100_000


def make_integral(task: Task, settings: Sequence[Numbers], inputs: Halves, relaxed: Halves, threads: int) -> Results:
    """Search the items whose relaxation is fractional, then solve again with every variable fixed."""
    assert relaxed[0] is not None
    model, batch, count, size = task.model, task.batch, math.prod(task.batch), task.model.layout.size
    marginals = relaxed[0].reshape(count, size)
    if not ((marginals >= 0) & (marginals <= 1)).all():
        raise ValueError("solve_map(exact=True) searches 0/1 assignments, but some variables lie outside [0, 1]")
    fractional = np.flatnonzero((marginals != np.round(marginals)).any(axis=1)).tolist()
    # One count for each variable holds its bounds, which the core reads afresh at every solve.
    bounds = np.repeat(np.round(marginals)[..., None].astype(np.float64), 2, axis=2)
    bounds[fractional] = 0, 1
    clamps = Group(CountOracle(), np.arange(size, dtype=np.int32).reshape(size, 1, 1), settings=bounds)
    problem = model.problem(batch, iter(settings), False, clamps)

    def relax(item: int) -> tuple[float, Numbers]:
        (found, _), values, _, job = solve_items(problem, task, inputs, None, 1, [item])
        if job.stopped:
            raise ConvergenceError(f"{item_name(item, batch)}a relaxation in the search did not converge")
        assert found is not None
        return -np.inf if job.culprits else values.flat[item], found.reshape(count, size)[item]

    for item in fractional:
        export = ExportJob(problem, count, inputs)
        export.run([item], 1)
        where = item_name(item, batch)
        best = _branch(item, bounds[item], relax, where) if export.rows is None else _run_highs(export, size, where)
        if best is None:
            raise InfeasibleError(f"{where}the factors can be satisfied by fractions, but by no 0/1 assignment")
        bounds[item] = best[:, None]
    return solve_items(problem, task, inputs, None, threads)


def _branch(item: int, bounds: Numbers, relax: Callable[[int], tuple[float, Numbers]], where: str) -> Numbers | None:
    """Depth first, on the most undecided variable, nearer value first."""
    best, best_value = None, -np.inf
    nodes: list[tuple[float, dict[int, int]]] = [(np.inf, {})]
    for _ in range(MAX_NODES):
        while nodes and nodes[-1][0] <= best_value:
            nodes.pop()
        if not nodes:
            return best
        fixed = nodes.pop()[1]
        bounds[:] = 0, 1
        bounds[list(fixed)] = np.reshape(list(fixed.values()), (-1, 1))
        value, marginals = relax(item)
        if value <= best_value:
            continue
        variable = int(np.argmin(np.abs(marginals - 0.5)))
        nearer = round(float(marginals[variable]))
        if marginals[variable] == nearer:
            best, best_value = marginals, value + 1e-11 * abs(value)
        else:
            nodes += [(value, {**fixed, variable: 1 - nearer}), (value, {**fixed, variable: nearer})]
    raise ConvergenceError(f"{where}the search for the best 0/1 assignment gave up after {MAX_NODES} nodes")


def _run_highs(export: ExportJob, size: int, where: str) -> Numbers | None:
    assert export.rows is not None
    scores, n = np.array(export.scores), len(export.scores)
    variables, coefficients, lower, upper, penalties = zip(*export.rows, strict=True)
    starts = np.cumsum([0, *map(len, variables)])
    matrix = sparse.csr_array((np.concatenate(coefficients), np.concatenate(variables), starts), (len(lower), n))
    # A soft row gets a slack variable that costs its penalty.
    soft = np.flatnonzero(np.isfinite(penalties))
    slack = sparse.csr_array((-np.ones(len(soft)), (soft, np.arange(len(soft)))), (len(lower), len(soft)))
    allowed = scores > -np.inf
    costs = np.concatenate([-np.where(allowed, scores, 0), np.take(penalties, soft)])
    # HiGHS has absolute tolerances, so typical costs are brought to a size that dwarfs them.
    sizes = np.abs(costs)
    sizes = sizes[sizes > 1e-12 * sizes[costs < 1e6].max(initial=0)]
    if len(sizes):
        costs *= 1e3 / max(np.quantile(sizes, 0.25, method="lower"), -1e-3 * costs.min())
    result = milp(
        np.clip(costs, -1e15, 1e15),
        constraints=LinearConstraint(sparse.hstack([matrix, slack]).tocoo().tocsr(), lower, upper),
        integrality=np.arange(len(costs)) < n,
        bounds=Bounds(0, np.concatenate([allowed, np.full(len(soft), np.inf)])),
        options={"mip_rel_gap": 0, "node_limit": MAX_NODES},
    )
    if result.status == 2:
        return None
    if not result.success:
        raise ConvergenceError(f"{where}the search for the best 0/1 assignment failed: {result.message}")
    best = np.zeros(size)
    best[export.positions] = np.round(result.x[:n])
    return best
