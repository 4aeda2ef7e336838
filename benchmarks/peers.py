"""The other libraries, each on its fastest route. A function returns None if its library is not installed."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from timing import Timed, both_passes, fastest, over_items
from workloads import Batch


def needs(module: str) -> Callable[[Callable[..., Timed]], Callable[..., Timed | None]]:
    """Passes the imported module as the first argument."""

    def decorate(function: Callable[..., Timed]) -> Callable[..., Timed | None]:
        @functools.wraps(function)
        def call(*args: Any, **options: Any) -> Timed | None:
            if importlib.util.find_spec(module.partition(".")[0]) is None:
                return None
            return function(importlib.import_module(module), *args, **options)

        return call

    return decorate


@needs("lpsmap")
def lpsmap_factor(lpsmap: Any, batch: Batch, projective: bool = False, budget: float = 3.0) -> Timed:
    """The low-level active set and its Jacobian product. Building the factor and the lists is not counted."""

    def time_item(scores: np.ndarray) -> Timed:
        if batch.transitions is None:
            factor, extra = lpsmap.ad3ext.tree.PFactorTree(), []
            factor.initialize(projective, True, len(scores))
        else:
            factor = lpsmap.ad3ext.sequence.PFactorSequence()
            factor.initialize([scores.shape[1]] * len(scores))
            extra = np.tile(batch.transitions.ravel(), len(scores) - 1).tolist()
        graph, flat = lpsmap.ad3qp.factor_graph.PFactorGraph(), scores.ravel().tolist()
        graph.declare_factor(factor, [graph.create_binary_variable() for _ in flat], owned_by_graph=True)
        factor.set_additional_log_potentials(extra)

        def solve() -> list[float]:
            marginals, _ = factor.solve_qp(flat, extra, max_iter=3000)
            factor.jacobian_vec(flat)
            return marginals

        # One call only: the factor keeps its active set, so a second would start at the answer.
        timed = fastest(solve, 0)
        return timed._replace(result=np.reshape(timed.result, scores.shape))

    return best_of_rounds(lambda: [time_item(scores) for scores in batch.items()], budget=budget)


def best_of_rounds(one_round: Callable[[], list[Timed]], most: int = 100, budget: float = 3.0) -> Timed:
    """The sum of each item's best time, over as many rounds as fit the budget in seconds."""
    rounds = [one_round()]
    while len(rounds) < most and over_items(rounds[0]).seconds * (len(rounds) + 1) < budget:
        rounds.append(one_round())
    return over_items([min(tries, key=lambda timed: timed.seconds) for tries in zip(*rounds, strict=True)])


@needs("lpsmap")
def lpsmap_graph(lpsmap: Any, script: Callable[..., torch.Tensor], items: list[list[np.ndarray]]) -> Timed:
    """The graph API at its defaults, item by item."""
    layer = functools.partial(script, lpsmap)
    return best_of_rounds(lambda: [both_passes(layer, *arrays, budget=0) for arrays in items])


@needs("torch_struct")
def dense_tree_marginals(torch_struct: Any, batch: Batch) -> Timed:
    """Matrix-Tree marginals with a single root. They are another mapping, so there is no error to report."""
    lengths = torch.tensor(batch.rows)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        timed = both_passes(lambda x: torch_struct.NonProjectiveDependencyCRF(x, lengths).marginals, batch.scores)
    return timed._replace(result=None)


@needs("clarabel")
def clarabel_time(clarabel: Any, problems: list[Any], rounds: int = 100) -> Timed:
    """Clarabel's own report of its time, at its default settings, with no backward pass."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1

    def time_item(problem: Any) -> Timed:
        cones = [clarabel.ZeroConeT(problem.n_equal), clarabel.NonnegativeConeT(len(problem.bounds) - problem.n_equal)]
        result = clarabel.DefaultSolver(*problem[:4], cones, settings).solve()
        return Timed(result.solve_time, np.reshape(result.x[: np.prod(problem.shape)], problem.shape))

    return best_of_rounds(lambda: [time_item(problem) for problem in problems], rounds)


@needs("ot")
def pot_time(ot: Any, scores: np.ndarray, budget: float) -> Timed:
    """Smoothed transport, which is a square matching. This tolerance leaves errors of 1e-9 to 1e-5."""
    ones = np.ones(len(scores))
    return fastest(lambda: ot.smooth.smooth_ot_dual(ones, ones, -scores, 1.0, stopThr=1e-12, numItermax=5000), budget)


@needs("ufal.chu_liu_edmonds")
def ufal_heads(ufal: Any, batch: Batch, budget: float = 1.0) -> Timed:
    matrices = []
    for scores in batch.items():
        matrix = np.full((len(scores) + 1,) * 2, np.nan)
        matrix[1:, 1:], matrix[1:, 0] = scores, scores.diagonal()
        np.fill_diagonal(matrix, np.nan)
        matrices.append(matrix)
    timed = fastest(lambda: [ufal.chu_liu_edmonds(matrix) for matrix in matrices], budget)
    return timed._replace(result=[np.array(heads[1:]) for heads, _ in timed.result])


def scipy_columns(batch: Batch) -> Timed:
    items = batch.items()
    timed = fastest(lambda: [linear_sum_assignment(scores, maximize=True) for scores in items])
    columns = [np.full(len(scores), -1) for scores in items]
    for chosen, (rows, cols) in zip(columns, timed.result, strict=True):
        chosen[rows] = cols
    return timed._replace(result=columns)


@needs("torchcrf")
def crf_tags(torchcrf: Any, batch: Batch, budget: float = 1.0) -> Timed:
    crf = torchcrf.CRF(len(batch.transitions), batch_first=True).double().requires_grad_(False)
    crf.transitions.copy_(torch.tensor(batch.transitions))
    crf.start_transitions.zero_()
    crf.end_transitions.zero_()
    scores, mask = torch.tensor(batch.scores), torch.tensor(np.arange(batch.scores.shape[1]) < batch.rows[:, None])
    return fastest(lambda: crf.decode(scores, mask), budget)
