"""Factor graphs, with the building of the graph included. A script takes the library, so both sides run the same."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import peers
import programs
from timing import HEADER, both_passes, over_items, print_row, unpadded
from torch import Tensor
from workloads import Batch, Workloads

import sparsemap as sm
from sparsemap import lpsmap

N_ITEMS = 32  # of each batch; Clarabel needs minutes for all 128
VALENCY, PER_TAG = 2, 4
N_LABELS = 159
LEFT, RIGHT = np.triu_indices(N_LABELS, 1)


def tree_script(library: Any, scores: Tensor, budget: int | None = None, projective: bool = False) -> Tensor:
    graph = library.TorchFactorGraph()
    u = graph.variable_from(scores)
    graph.add(library.DepTree(u, packed=True, projective=projective))
    for head in range(len(scores) if budget else 0):
        graph.add(library.Budget(u[:, head], budget=budget))
    graph.solve()
    return u.value


def matching_script(library: Any, scores: Tensor) -> Tensor:
    graph, (n, m) = library.TorchFactorGraph(), scores.shape
    u = graph.variable_from(scores)
    for row in range(n):
        graph.add((library.Xor if n <= m else library.AtMostOne)(u[row, :]))
    for col in range(m):
        graph.add((library.AtMostOne if n <= m else library.Xor)(u[:, col]))
    graph.solve()
    return u.value


def sequence_script(library: Any, scores: Tensor, transitions: Tensor) -> Tensor:
    graph = library.TorchFactorGraph()
    u = graph.variable_from(scores)
    graph.add(library.Sequence(u, transitions.repeat(len(scores) - 1, 1, 1)))
    for tag in range(scores.shape[1]):
        graph.add(library.Budget(u[:, tag], budget=PER_TAG))
    graph.solve()
    return u.value


def pairs_script(library: Any, scores: Tensor, weights: Tensor) -> Tensor:
    graph = library.TorchFactorGraph()
    u = graph.variable_from(scores)
    graph.add(library.Pair(u[LEFT], u[RIGHT], weights))
    graph.solve()
    return u.value


def batched(factors: Callable[..., list[sm.Factor]], **options: Any) -> Callable[..., Tensor]:
    def layer(scores: Any, *extra: Any) -> Any:
        graph = sm.FactorGraph(batch_dims=1)
        u = graph.variable_from(scores)
        for factor in factors(u, *extra):
            graph.add(factor)
        return graph.solve(**options).marginals

    return layer


def compare(
    work: str, batch: Batch, factors: Callable[..., list[sm.Factor]], script: Callable[..., Tensor], program: Any = None
) -> None:
    extra = [] if batch.transitions is None else [batch.transitions]
    ours = unpadded(both_passes(batched(factors), batch.scores, *extra), batch)
    reference = batch._replace(scores=batched(factors, method="active-set", tol=1e-12)(batch.scores, *extra)).items()
    peer = peers.lpsmap_graph(script, [[scores, *extra] for scores in batch.items()])
    print_row(work, batch.stage, ours, "lp-sparsemap", peer, reference)
    if program is not None:
        peer = peers.clarabel_time([program(scores, *extra) for scores in batch.items()])
        print_row(work, batch.stage, ours, "Clarabel", peer, reference)


def valency(batch: Batch, projective: bool, u: sm.Variables) -> list[sm.Factor]:
    return [sm.DepTree(u, batch.rows, projective=projective, single_root=projective), sm.Budget(u, VALENCY, dim=0)]


def logic_matching(batch: Batch, u: sm.Variables) -> list[sm.Factor]:
    return [sm.AtMostOne(u, dim=1, lengths=batch.cols[:, None]), sm.Xor(u, dim=0, lengths=batch.rows[:, None])]


def tag_budgets(batch: Batch, u: sm.Variables, transitions: Any) -> list[sm.Factor]:
    return [sm.Sequence(u, transitions, lengths=batch.rows), sm.Budget(u, PER_TAG, dim=0)]


def graphs(workloads: Workloads) -> None:
    print(HEADER)
    for projective in (False, True):
        for batch in (whole.first(N_ITEMS) for whole in workloads.arcs):
            compare(
                f"{'projective ' * projective}tree, {VALENCY} per head",
                batch,
                partial(valency, batch, projective),
                partial(tree_script, budget=VALENCY, projective=projective),
                None if projective else partial(programs.tree_with_budget, budget=VALENCY),
            )
    for whole in workloads.alignments:
        # One graph serves the whole batch, so the same side must be the shorter throughout.
        tall = whole.rows > whole.cols
        batch = Batch(whole.stage, whole.scores[tall], whole.rows[tall], whole.cols[tall]).first(N_ITEMS)
        compare("matching from logic", batch, partial(logic_matching, batch), matching_script, programs.matching)
    for batch in (whole.first(N_ITEMS) for whole in workloads.tags):
        program = partial(programs.sequence_with_budget, budget=PER_TAG)
        compare(f"sequence, {PER_TAG} per tag", batch, partial(tag_budgets, batch), sequence_script, program)
    all_pairs()


def all_pairs() -> None:
    rng = np.random.default_rng(0)
    for stage, mean, spread, coupling in (("init", 0, 0.1, 0.01), ("normal", 0, 1, 0.1), ("peaked", -2, 1.5, 0.1)):
        scores, weights = rng.normal(mean, spread, (4, N_LABELS)), rng.normal(0, coupling, len(LEFT))

        def factors(u: sm.Variables, weights: Any) -> list[sm.Factor]:
            return [sm.Pair(u[LEFT], u[RIGHT], weights)]

        ours, reference = both_passes(batched(factors), scores, weights), batched(factors, tol=1e-13)(scores, weights)
        for name, peer in (
            ("lp-sparsemap", peers.lpsmap_graph(pairs_script, [[row, weights] for row in scores])),
            ("Clarabel", peers.clarabel_time([programs.all_pairs(row, weights) for row in scores])),
        ):
            print_row(f"all pairs of {N_LABELS} labels", stage, ours, name, peer, reference)


def single(workloads: Workloads) -> None:
    """One sentence with no batch, against the peer's graph API."""
    print(HEADER)

    def lone_factor(scores: Tensor) -> Tensor:
        return sm.DepTree(scores, single_root=False).solve().marginals

    for work, n, script, layer in (
        ("10 words, `DepTree`", 10, tree_script, lone_factor),
        ("10 words, graph", 10, tree_script, None),
        ("20 words, 5 per head", 20, partial(tree_script, budget=5), None),
    ):
        for batch in workloads.arcs:
            # The first n words of the shortest sentences that have them.
            sentences = sorted((scores for scores in batch.items() if len(scores) >= n), key=len)[:8]
            items = [scores[:n, :n].copy() for scores in sentences]
            ours = over_items([both_passes(layer or partial(script, lpsmap), scores, budget=0.1) for scores in items])
            peer = peers.lpsmap_graph(script, [[scores] for scores in items])
            ours, peer = (timed and timed._replace(seconds=timed.seconds / len(items)) for timed in (ours, peer))
            print_row(work, batch.stage, ours, "lp-sparsemap", peer, [script(lpsmap, scores) for scores in items])
