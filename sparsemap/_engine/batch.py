"""Takes up, one by one, the items of a batch that the core has left, and writes their answers to the results."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, item_name
from sparsemap._engine.extreme import best_vertex, best_vertices, polytope_of, solve_extreme
from sparsemap._engine.integer_program import MAX_NODES, NoAssignment
from sparsemap._engine.integral import Search, check_range
from sparsemap._engine.item import Answer, Item, Unsolved
from sparsemap._engine.layout import Halves, Layout
from sparsemap._engine.magnitudes import Reduction, TooClose
from sparsemap._engine.model import Model
from sparsemap._engine.options import Options
from sparsemap._engine.results import UNFINISHED, Results, is_final
from sparsemap._ext.driver.driver import Column, Status
from sparsemap._ext.model.problem import Group, Problem
from sparsemap._ext.structures.logic.logic import CountOracle
from sparsemap.errors import ConvergenceError, InfeasibleError


def finish_items(
    problem: Problem, layout: Layout, inputs: Halves, gold: Numbers | None, options: Options, results: Results
) -> None:
    """Stops at the first item that fails for good, since only that one is reported."""
    count, batch = results.values.size, results.values.shape
    for index in sorted(results.culprits):
        report = results.report.reshape(count, -1)[index]
        answer = Answer(np.empty(0), 0, report, bytearray(), [])
        if answer.status not in UNFINISHED:
            return
        item, own_gold = Item(problem, layout, index, inputs, count), None if gold is None else gold[index]
        try:
            with _naming(item, batch):
                answer = item.finish(item.scores, options, own_gold, answer)
                if answer.status == Status.out_of_range:
                    answer = solve_extreme(item, options, own_gold)
        except Unsolved as failure:
            answer = failure.answer
        if not is_final(answer.status, options):
            report[:], results.culprits[index] = answer.report, answer.culprits
            return
        del results.culprits[index]
        _store(item, answer, results, options.temperature == 0)


def make_integral(model: Model, settings: Sequence[Numbers], inputs: Halves, deadline: float, results: Results) -> None:
    """Search for the best 0/1 assignment of each item whose relaxation is fractional, or was not solved."""
    unsolved = [index for index in results.culprits if results.status_of(index) in UNFINISHED]
    for index in unsolved:
        results.values.flat[index] = np.inf
        del results.culprits[index]
    if results.culprits:
        return
    assert results.marginals[0] is not None
    count, batch, size = results.values.size, results.values.shape, model.layout.size
    marginals = results.marginals[0].reshape(count, size)
    check_range(marginals)
    fractional = sorted({*unsolved, *np.flatnonzero((marginals != np.round(marginals)).any(axis=1)).tolist()})
    # One count for each variable holds its bounds. All items share them, as they take turns.
    bounds = np.empty((1, size, 2))
    clamps = Group(CountOracle(), np.arange(size, dtype=np.int32).reshape(size, 1, 1), settings=bounds)
    problem = model.problem(batch, iter(settings), False, clamps)
    for turn, index in enumerate(fractional):
        item, now, where = Item(problem, model.layout, index, inputs, count), time.monotonic(), item_name(index, batch)
        search = Search(item, bounds[0], now + (deadline - now) / (len(fractional) - turn))
        try:
            with _naming(item, batch):
                _store(item, search.run(marginals[index], results.values.flat[index]), results, True)
        except Unsolved as failure:
            if failure.answer.status != Status.infeasible:
                raise ConvergenceError(f"{where}a relaxation in the search could not be solved") from None
            results.report.reshape(count, -1)[index] = failure.answer.report
            results.culprits[index] = failure.answer.culprits
            return
        except NoAssignment as failure:
            if failure.proven:
                hint = "" if index in unsolved else ", though fractions do"
                raise InfeasibleError(f"{where}no 0/1 assignment satisfies all of the factors{hint}") from None
            if deadline < np.inf:
                raise ConvergenceError(f"{where}the search found no 0/1 assignment within the time limit") from None
            raise ConvergenceError(
                f"{where}the search for the best 0/1 assignment gave up after {MAX_NODES} nodes; "
                "with a time_limit it returns the best so far"
            ) from None


def list_structures(
    problem: Problem, layout: Layout, inputs: Halves, batch: Shape, index: int, k: int
) -> list[Halves] | None:
    """An item's k best structures, each as scores under which it is the best by far. None if it has no structure."""
    item = Item(problem, layout, index, inputs, int(np.prod(batch)))
    try:
        with _naming(item, batch):
            if k == 1:
                vertices = [best_vertex(Reduction(polytope_of(item), item.scores, 0, 1))]
            else:
                vertices = list(itertools.islice(best_vertices(item), k))
    except Unsolved:
        return None
    penalised = np.arange(layout.total) < layout.size
    return [item.halves(np.where(vertex == 0, -np.inf, 1.0 * penalised)) for vertex in vertices] or None


@contextmanager
def _naming(item: Item, batch: Shape) -> Iterator[None]:
    try:
        yield
    except TooClose:
        size = np.abs(item.scores[item.scores > -np.inf]).max()
        raise ConvergenceError(
            f"{item_name(item.index, batch)}scores of sizes up to {size:.3g} tie or nearly tie, and their rounding "
            "errors could move the marginals by more than 1e-6; use smaller scores, or a higher temperature"
        ) from None


def _store(item: Item, answer: Answer, results: Results, linear: bool) -> None:
    count = results.values.size
    for half, point in zip(results.marginals, item.halves(answer.point), strict=True):
        if half is not None and point is not None:
            row = half.reshape(count, -1)[item.index]
            row[:] = point
            if linear:  # a fraction must not pass for a 0/1 assignment
                row[(row == 1) & (point != 1)] = 1 - np.finfo(row.dtype).eps
    if answer.report[Column.FACE] >= 0:
        answer.report[Column.FACE] += len(results.faces) // answer.point.itemsize
        results.faces.extend(answer.faces)
    results.values.flat[item.index], results.report.reshape(count, -1)[item.index] = answer.value, answer.report
