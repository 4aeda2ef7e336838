"""One item's loss, where its scores are so large that a sum would lose the costs, or a difference the loss."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sparsemap._base.arrays import Numbers
from sparsemap._engine.agreement import Agreement
from sparsemap._engine.batch import Batch
from sparsemap._engine.extreme.solve import exact_product, find_optimum, solve_extreme, split_costs
from sparsemap._engine.item import Item, Unsolved
from sparsemap._engine.layout import Halves
from sparsemap._engine.options import Options
from sparsemap._engine.results import Results
from sparsemap._engine.unfinished import naming_ties, store_answer


def solve_full_loss(
    batch: Batch, index: int, inputs: Halves, options: Options, costs: Numbers, gold: Numbers, results: Results
) -> None:
    with _opened(batch, index, inputs, results) as item:
        answer = solve_extreme(item, options, gold, batch.model.close_gaps, costs)
        store_answer(item, answer, results, False)


def solve_partial_loss(
    agreement: Agreement, index: int, options: Options, costs: Numbers, best: Results, agreeing: Results
) -> None:
    """Writes both solutions. The first gets the whole loss as its value, and the second zero."""
    batch = agreement.batch
    with _opened(batch, index, agreement.inputs, best) as item:
        bias, scores = split_costs(item, costs, options), item.scores
        first = find_optimum(item, options, bias, batch.model.close_gaps)
    with _opened(agreement.within, index, agreement.inputs, best) as item:
        item.scores, bonus = scores.copy(), np.zeros(len(scores))
        item.scores[: item.size][(agreement.codes[index] == 0) & item.real[: item.size]] = -np.inf
        _, positions, _, shares = agreement.required.of([index])
        bonus[positions] = shares
        second = find_optimum(item, options, bias, None, bonus)
        one, other = first.answer.point, second.answer.point
        loss = exact_product(scores, first.anchor - second.anchor) + first.rest - second.rest + bias @ (one - other)
        loss -= options.temperature / 2 * (one - other)[: item.size] @ (one + other)[: item.size]
        store_answer(item, first.answer._replace(value=loss), best, False)
        store_answer(item, second.answer._replace(value=0.0), agreeing, False)


@contextmanager
def _opened(batch: Batch, index: int, inputs: Halves, results: Results) -> Iterator[Item]:
    """The item, with its failures turned into errors that name it."""
    item = Item(batch.problem, batch.model.layout, index, inputs, batch.count)
    try:
        with naming_ties(item, batch.shape):
            yield item
    except Unsolved as failure:
        batch.rows(results.report)[index] = failure.answer.report
        batch.check(inputs, results._replace(culprits={index: failure.answer.culprits}))
