"""One factor on a padded batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import peers
import programs
import torch
from timing import HEADER, Timed, both_passes, fastest, milliseconds, print_row, unpadded
from workloads import Batch, Workloads

import sparsemap as sm

Builder = Callable[..., sm.Factor]


def tree(batch: Batch, scores: Any, **options: bool) -> sm.Factor:
    return sm.DepTree(scores, batch.rows, **options)


def sequence(batch: Batch, scores: Any, transitions: Any) -> sm.Factor:
    return sm.Sequence(scores, transitions, lengths=batch.rows)


def matching(batch: Batch, scores: Any) -> sm.Factor:
    return sm.Matching(scores, (batch.rows, batch.cols))


multi_root, projective = partial(tree, single_root=False), partial(tree, projective=True)


def arrays_of(batch: Batch) -> list[np.ndarray]:
    return [batch.scores] if batch.transitions is None else [batch.scores, batch.transitions]


def time_ours(build: Builder, batch: Batch, method: str = "auto") -> Timed:
    return unpadded(both_passes(lambda *x: build(batch, *x).solve(method=method).marginals, *arrays_of(batch)), batch)


def compare(work: str, build: Builder, batch: Batch, peer_name: str, peer: Timed | None, methods: list[str]) -> None:
    for method in methods:
        other = "auto" if method == "active-set" else "active-set"
        reference = build(batch, *arrays_of(batch)).solve(method=other, tol=1e-14).marginals
        name = work if method == "auto" else f"{work}, active set"
        items = batch._replace(scores=reference).items()
        print_row(name, batch.stage, time_ours(build, batch, method), peer_name, peer, items)


def solve(workloads: Workloads) -> None:
    print(HEADER)
    both = ["auto", "active-set"]
    for batch in workloads.arcs:
        compare("tree, multi-root", multi_root, batch, "lp-sparsemap", peers.lpsmap_factor(batch), both)
    for batch in workloads.arcs:
        compare("tree, single root", tree, batch, "torch-struct", peers.dense_tree_marginals(batch), ["auto"])
    for batch in workloads.arcs:
        # Both methods take the same route here.
        compare("projective tree", projective, batch, "lp-sparsemap", peers.lpsmap_factor(batch, True), ["auto"])
    for batch in workloads.tags:
        compare("sequence", sequence, batch, "lp-sparsemap", peers.lpsmap_factor(batch), both)
    for batch in workloads.alignments:
        peer = peers.clarabel_time([programs.matching(scores) for scores in batch.items()])
        compare("matching", matching, batch, "Clarabel", peer, ["auto"])


def distribution(workloads: Workloads) -> None:
    """Solving, listing the structures and differentiating their probabilities. The error is that of their mixture."""
    print(HEADER)
    for work, build, batches in (
        ("tree, multi-root", multi_root, workloads.arcs),
        ("projective tree", projective, workloads.arcs),
        ("sequence", sequence, workloads.tags),
    ):
        for batch in batches:
            tensors = [torch.tensor(array, requires_grad=True) for array in arrays_of(batch)]

            def step(build: Builder = build, batch: Batch = batch, tensors: Any = tensors) -> sm.Distribution:
                found = build(batch, *tensors).solve().distribution()
                torch.autograd.grad(found.probabilities, tensors, found.structures[:, 0].double())
                return found

            seconds, found = fastest(step)
            mixture = unpadded(Timed(seconds, found.expectation(found.parts).detach().numpy()), batch)
            exact = batch._replace(scores=build(batch, *arrays_of(batch)).solve(tol=1e-14).marginals).items()
            peer = peers.lpsmap_factor(batch, build is projective)
            print_row(work, batch.stage, mixture, "lp-sparsemap", peer, exact)


def argmax(workloads: Workloads) -> None:
    """The peer's structures are the reference."""
    print(HEADER)
    for work, build, batches, peer_name, decode in (
        ("tree, multi-root", multi_root, workloads.arcs, "ufal.chu_liu_edmonds", peers.ufal_heads),
        ("matching", matching, workloads.alignments, "SciPy", peers.scipy_columns),
        ("sequence", sequence, workloads.tags, "pytorch-crf", peers.crf_tags),
    ):
        for batch in batches:
            tensors, peer = [torch.tensor(array) for array in arrays_of(batch)], decode(batch)
            ours = fastest(lambda build=build, batch=batch, tensors=tensors: build(batch, *tensors).argmax())
            ours = ours._replace(result=[best[:n].numpy() for best, n in zip(ours.result, batch.rows, strict=True)])
            print_row(work, batch.stage, ours, peer_name, peer and peer._replace(result=None), peer and peer.result)


def threads(workloads: Workloads) -> None:
    print("| Work | Scores | Items | One thread, ms | Two threads, ms | Ratio |\n" + "|---" * 6 + "|")
    for work, build, method in (
        ("tree", tree, "auto"),
        ("tree, active set", tree, "active-set"),
        ("projective tree", projective, "auto"),
    ):
        trained = workloads.arcs[-1]
        for batch in (*workloads.arcs, trained.first(16), trained.first(2)):
            best = {1: np.inf, 2: np.inf}
            for count in (1, 2, 1, 2):
                torch.set_num_threads(count)
                best[count] = min(best[count], time_ours(build, batch, method).seconds)
            times = " | ".join(map(milliseconds, best.values()))
            print(f"| {work} | {batch.stage} | {len(batch.rows)} | {times} | {best[1] / best[2]:.2f} |", flush=True)
    torch.set_num_threads(1)
