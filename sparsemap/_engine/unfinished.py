"""Takes up, one by one, the items of a batch that the core has left, and writes their answers to the results."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sparsemap._base.arrays import Numbers, Shape, item_name
from sparsemap._engine.extreme.reduction import Reduction, TooClose
from sparsemap._engine.extreme.solve import best_vertex, best_vertices, polytope_of, solve_extreme
from sparsemap._engine.item import Answer, Item, Unsolved
from sparsemap._engine.layout import Halves, Layout
from sparsemap._engine.model import Model
from sparsemap._engine.options import Options
from sparsemap._engine.results import UNFINISHED, Results, is_final
from sparsemap._ext.driver.driver import Column, Status
from sparsemap._ext.model.problem import Problem
from sparsemap.errors import ConvergenceError


def finish_items(
    model: Model, problem: Problem, inputs: Halves, gold: Numbers | None, options: Options, results: Results
) -> None:
    """Stops at the first item that fails for good, since only that one is reported."""
    count, batch = results.values.size, results.values.shape
    for index in sorted(results.culprits):
        report = results.report.reshape(count, -1)[index]
        answer = Answer(np.empty(0), 0, report, bytearray(), [])
        if answer.status not in UNFINISHED:
            return
        item, own_gold = Item(problem, model.layout, index, inputs, count), None if gold is None else gold[index]
        try:
            with naming_ties(item, batch):
                answer = item.finish(item.scores, options, own_gold, answer)
                if answer.status == Status.out_of_range:
                    answer = solve_extreme(item, options, own_gold, model.close_gaps)
        except Unsolved as failure:
            answer = failure.answer
        if not is_final(answer.status, options):
            report[:], results.culprits[index] = answer.report, answer.culprits
            return
        del results.culprits[index]
        store_answer(item, answer, results, options.temperature == 0)


def list_structures(problem: Problem, layout: Layout, inputs: Halves, batch: Shape, index: int, k: int) -> list[Halves]:
    """An item's k best structures, each as scores under which it is the best by far. There may be fewer, or none."""
    item = Item(problem, layout, index, inputs, int(np.prod(batch)))
    try:
        with naming_ties(item, batch):
            if k == 1:
                vertices = [best_vertex(Reduction(polytope_of(item), item.scores, 0, 1))]
            else:
                vertices = list(itertools.islice(best_vertices(item), k))
    except Unsolved:
        return []
    penalised = np.arange(layout.total) < layout.size
    return [item.halves(np.where(vertex == 0, -np.inf, 1.0 * penalised)) for vertex in vertices]


@contextmanager
def naming_ties(item: Item, batch: Shape) -> Iterator[None]:
    """Turn `TooClose` into an error that names the item."""
    try:
        yield
    except TooClose:
        size = np.abs(item.scores[item.scores > -np.inf]).max()
        raise ConvergenceError(
            f"{item_name(item.index, batch)}scores of sizes up to {size:.3g} tie or nearly tie, and their rounding "
            "errors could move the marginals by more than 1e-6; use smaller scores, or a higher temperature"
        ) from None


def store_answer(item: Item, answer: Answer, results: Results, linear: bool) -> None:
    count = results.values.size
    for half, point in zip(results.marginals, item.halves(answer.point), strict=True):
        if half is not None and point is not None:
            row = half.reshape(count, -1)[item.index]
            row[:] = point
            if linear:  # A fraction must not be rounded so that it passes for a 0/1 assignment.
                row[(row == 1) & (point != 1)] = 1 - np.finfo(row.dtype).eps
    if answer.report[Column.FACE] >= 0:
        answer.report[Column.FACE] += len(results.faces) // answer.point.itemsize
        results.faces.extend(answer.faces)
    results.values.flat[item.index], results.report.reshape(count, -1)[item.index] = answer.value, answer.report
