"""Transport against POT, and the shapes of routing and of small batches. Run it alone, or with --only."""

from __future__ import annotations

import argparse
import itertools
import warnings
from typing import Any

import numpy as np
import torch
from peers import needs
from timing import HEADER, Timed, both_passes, fastest, milliseconds, print_row, use_device

import sparsemap

SCALES = (0.05, 1.0, 5.0)
ACCURACY = 1e-6
POT_TOLERANCES = (1e-7, 1e-9, 1e-11, 1e-13, 1e-15)
POT_ITERATIONS = {100: 5000, 300: 2000, 1000: 400}  # These keep the suite short.


def draw_scores(kind: str, n: int, scale: float) -> np.ndarray:
    """Normal scores, or negated squared distances between two normal clouds in the plane, with that deviation."""
    rng = np.random.default_rng(n)
    if kind == "random":
        return scale * rng.normal(size=(n, n))
    x, y = rng.normal(size=(2, n, 2))
    distances = ((x[:, None] - y) ** 2).sum(-1)
    return np.asarray(-scale * distances / distances.std())


def exact_plan(scores: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """The optimum, by dense linear algebra on our plan's support. Its conditions of optimality are checked."""
    plan, n = sparsemap.Transport(scores, masses, masses).solve().marginals, len(scores)
    used = plan > 0
    system = np.block([[np.diag(used.sum(1)), used], [used.T, np.diag(used.sum(0))]]).astype(float)
    gains, prices = np.where(used, scores, 0), np.zeros(2 * n)
    system += 1e-9 * np.eye(2 * n)
    for _ in range(3):
        exact = np.where(used, gains - prices[:n, None] - prices[n:], 0)
        prices += np.linalg.solve(system, np.concatenate([exact.sum(1) - masses, exact.sum(0) - masses]))
    exact = np.where(used, gains - prices[:n, None] - prices[n:], 0)
    # An exchange of mass around a cycle must gain nothing, so these shortest paths must settle.
    slopes, prices = scores - exact, prices[n:]
    for _ in range(4 * n):
        last, prices = (
            prices,
            np.maximum(prices, (slopes - np.where(used, slopes - prices, np.inf).min(1)[:, None]).max(0)),
        )
        if (prices - last).max() < 1e-11:
            return exact
    raise AssertionError("the plan is not optimal")


@needs("ot")
def pot_forward(ot: Any, scores: np.ndarray, masses: np.ndarray, reference: np.ndarray) -> Timed:
    """At the loosest tolerance that gives the accuracy, or else at the tightest."""
    costs, limit = -scores, POT_ITERATIONS[len(scores)]

    def solve(tolerance: float) -> Any:
        return ot.smooth.smooth_ot_dual(masses, masses, costs, 1.0, "l2", stopThr=tolerance, numItermax=limit, log=True)

    for tolerance in POT_TOLERANCES:
        timed = fastest(lambda tolerance=tolerance: solve(tolerance), 0)
        plan, log = timed.result
        if np.abs(plan - reference).max() <= ACCURACY or log["res"].nit >= limit:
            break
    seconds = fastest(lambda: solve(tolerance), 0.05).seconds if timed.seconds < 0.05 else timed.seconds
    return Timed(min(seconds, timed.seconds), [plan])


def against_pot(sizes: list[int]) -> None:
    print("Our forward and backward pass against POT's forward pass, at temperature 1.\n\n" + HEADER)
    for n, kind, uniform, scale in itertools.product(sizes, ("random", "points"), (False, True), SCALES):
        scores, masses = draw_scores(kind, n, scale), np.full(n, 1 / n if uniform else 1.0)
        reference = exact_plan(scores, masses)
        ours = both_passes(lambda s, a=masses: sparsemap.Transport(s, a, a).solve().marginals, scores, budget=0.1)
        work, peer = f"{n} by {n}, masses {'1/n' if uniform else '1'}", pot_forward(scores, masses, reference)
        print_row(work, f"{kind}, {scale:g}", ours._replace(result=[ours.result]), "POT", peer, [reference])


def other_shapes() -> None:
    rng = np.random.default_rng(0)
    print("\nMilliseconds for both passes, and for `argmax`.\n")
    print("| Work | " + " | ".join(f"Scale {scale:g}" for scale in SCALES) + " | argmax |\n" + "|---" * 5 + "|")

    def row(work: str, scores: np.ndarray, *masses: Any, **options: Any) -> None:
        def layer(scores: torch.Tensor, *learnt: torch.Tensor) -> torch.Tensor:
            return sparsemap.Transport(scores, *(learnt or masses), **options).solve().marginals

        learnt = masses if np.ndim(masses[0]) else ()
        times = [both_passes(layer, scale * scores, *learnt, budget=0.1).seconds for scale in SCALES]
        times.append(fastest(sparsemap.Transport(scores, *masses, **options).argmax, 0.1).seconds)
        print("| " + " | ".join([work, *map(milliseconds, times)]) + " |", flush=True)

    for experts, each in itertools.product((8, 64), (1, 2)):
        scores = rng.normal(size=(4096, experts)) + rng.normal(size=experts)
        work = f"4,096 tokens, each to {each} of {experts} experts, with 25% spare room"
        row(work, scores, each, 1.25 * each * 4096 / experts, exact=False, capacity=1)
    for batch, n in ((256, 8), (64, 32), (16, 100), (1, 1000)):
        masses = torch.tensor(rng.normal(size=(2, batch, n))).softmax(-1).numpy()
        row(
            f"{batch} of {n} by {n}, with gradients for two softmaxes as masses",
            rng.normal(size=(batch, n, n)),
            *masses,
        )


def transport(sizes: list[int] | None = None) -> None:
    warnings.filterwarnings("ignore", module="ot")
    against_pot([100, 300, 1000] if sizes is None else sizes)
    other_shapes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", type=int, choices=POT_ITERATIONS, help="the sizes to compare with POT")
    use_device("cpu")
    sparsemap.set_num_threads(1)
    transport(parser.parse_args().only)
