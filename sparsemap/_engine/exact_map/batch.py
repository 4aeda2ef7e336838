"""Exact MAP for a batch whose linear relaxations have been solved."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence

import numpy as np

from sparsemap._base.arrays import Numbers, item_name
from sparsemap._engine.description import Description
from sparsemap._engine.exact_map.integer_program import MAX_NODES, NoAssignment
from sparsemap._engine.exact_map.search import Search, check_range
from sparsemap._engine.item import Item, Unsolved
from sparsemap._engine.layout import Halves
from sparsemap._engine.model import Model
from sparsemap._engine.results import UNFINISHED, Results
from sparsemap._engine.unfinished import naming_ties, store_answer
from sparsemap._ext.driver.driver import Status
from sparsemap.errors import ConvergenceError, InfeasibleError


def make_integral(
    model: Model,
    clamp: Callable[[Numbers], Description],
    settings: Sequence[Numbers],
    inputs: Halves,
    deadline: float,
    results: Results,
) -> None:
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
    # The search branches by changing these bounds. All items share them, because they take turns.
    bounds = np.empty((1, size, 2))
    problem = model.with_factor(clamp(bounds)).problem(batch, iter(settings), False)
    for turn, index in enumerate(fractional):
        item, now, where = Item(problem, model.layout, index, inputs, count), time.monotonic(), item_name(index, batch)
        search = Search(item, bounds[0], now + (deadline - now) / (len(fractional) - turn))
        try:
            with naming_ties(item, batch):
                store_answer(item, search.run(marginals[index], results.values.flat[index]), results, True)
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
