"""Tools for authors of MAP oracles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsemap._base.arrays import Numbers, Shape
from sparsemap._ext.base.tolerances import CHECKED_GAP, CHECKED_GRADIENT, CHECKED_STEP, CHECKED_VERTEX
from sparsemap._ext.oracle import Oracle
from sparsemap.errors import InfeasibleError
from sparsemap.factors.custom import Custom


def get_include() -> str:
    """Find the include folder for building a compiled oracle.

    A compiled oracle is a Cython subclass of `sparsemap._ext.oracle.Oracle`, which you pass to `Custom`. The file
    `sparsemap/_ext/oracle.pxd` states its contract, and `examples/compiled_oracle` in the repository is a complete
    example. The oracle sees an item as a matrix: `shape.cols` is the item's last axis, and `shape.rows` is its other
    axes together. Rebuild your extension when you upgrade sparsemap.

    Returns:
        The folder to add to the include paths of both Cython and the C compiler.

    Examples:
        >>> import os
        >>> from sparsemap import get_include
        >>> os.path.isfile(os.path.join(get_include(), "sparsemap", "_ext", "oracle.pxd"))
        True
    """
    return str(Path(__file__).parent.parent)


def check_oracle(
    oracle: Callable[..., Any] | Oracle,
    shape: int | Sequence[int],
    structures: Any = None,
    *,
    extra_shape: int | Sequence[int] | None = None,
    trials: int = 20,
    seed: int = 0,
) -> None:
    """Test whether an oracle keeps the contract of `Custom`.

    The oracle is tried on scores of many sizes and signs, with ties and with forbidden parts. Each answer must be
    repeatable, and must score at least as much as every other known structure. The marginals that the oracle leads to
    must be optimal, and their gradient must match finite differences.

    If you can, list all the `structures` of a small problem. Without that list, the only known structures are the
    oracle's own answers, so the test cannot see that one is never returned.

    Args:
        oracle: A function or a compiled oracle, as `Custom` takes it.
        shape: The shape of one item's scores.
        structures: A list of all structures, each as an array of that shape. With `extra_shape`, each is a pair of its
            parts and its extra parts. Every answer must be in the list.
        extra_shape: The shape of one item's extra scores, if the oracle takes them.
        trials: How many random arrays of scores to draw. Each is tried in several variants.
        seed: The seed for those scores.

    Raises:
        AssertionError: The oracle is wrong. The message says how, and gives the scores that show it.

    Examples:
        >>> import numpy as np
        >>> from sparsemap import check_oracle
        >>> check_oracle(lambda scores: np.eye(3)[scores.argmax()], shape=3, structures=np.eye(3))
        >>> try:  # This one never chooses the last part.
        ...     check_oracle(lambda scores: np.eye(3)[scores[:2].argmax()], shape=3, structures=np.eye(3))
        ... except AssertionError as error:
        ...     print(str(error).split(":")[0])
        the oracle is wrong
    """
    shapes = [np.empty(each).shape for each in (shape, extra_shape) if each is not None]
    subject, rng = _Subject(oracle, shapes), np.random.default_rng(seed)
    probes = list(_probes(rng, sum(map(math.prod, shapes)), trials))
    answers = [subject.best(scores) for scores in probes]
    known = np.array([answer for answer in answers if answer is not None])
    if structures is not None:
        pieces = [[each] if extra_shape is None else each for each in structures]
        known = np.array([np.concatenate([np.ravel(piece) for piece in each]) for each in pieces], float)
    _require(len(known) > 0, "it never found a structure", probes[0])
    for scores, answer in zip(probes, answers, strict=True):
        _check_answer(subject, scores, answer, known)
    for scores, answer in zip(probes, answers, strict=True):
        _check_forbidding(subject, scores, answer, known)
    for _ in range(max(1, trials // 4)):
        _check_solution(subject, rng.normal(size=(2, known.shape[1])), known)


class _Subject:
    """The oracle, over scores and extra scores end to end."""

    def __init__(self, oracle: Callable[..., Any] | Oracle, shapes: list[Shape]) -> None:
        self.oracle, self.shapes, self.size = oracle, shapes, math.prod(shapes[0])

    def solve(self, scores: Numbers, temperature: float) -> tuple[Any, Numbers]:
        arrays = [
            piece.reshape(shape) for piece, shape in zip(np.split(scores, [self.size]), self.shapes, strict=False)
        ]
        solution = Custom(arrays[0], self.oracle, *arrays[1:]).solve(temperature=temperature)
        return solution, np.append(solution.marginals, solution.extra_marginals if arrays[1:] else [])

    def best(self, scores: Numbers) -> Numbers | None:
        try:
            return self.solve(scores, 0.0)[1]
        except InfeasibleError:
            return None


def _probes(rng: np.random.Generator, size: int, trials: int) -> Iterator[Numbers]:
    yield np.zeros(size)
    for _ in range(trials):
        scores = rng.normal(size=size)
        yield from (scores, 1e-6 * scores, 1e6 * scores, np.round(scores), np.abs(scores), -np.abs(scores))


def _score(vertices: Numbers, scores: Numbers) -> Numbers:
    totals: Numbers = (vertices * np.where(vertices == 0, 0, scores)).sum(-1)
    return totals


def _check_answer(subject: _Subject, scores: Numbers, answer: Numbers | None, known: Numbers) -> None:
    _require(answer is not None, "it found no structure", scores)
    assert answer is not None
    top = np.abs(known).max()
    _require(np.array_equal(subject.best(scores), answer), "it gave two different answers", scores)  # type: ignore[arg-type]
    _require(
        np.abs(known - answer).max(1).min() <= CHECKED_VERTEX * top, f"{answer} is not one of the structures", scores
    )
    slack = CHECKED_VERTEX * top * np.abs(scores).sum()
    better = known[np.argmax(known @ scores)]
    _require(answer @ scores >= better @ scores - slack, f"it returned {answer}, but {better} is better", scores)


def _check_forbidding(subject: _Subject, scores: Numbers, answer: Any, known: Numbers) -> None:
    """Forbid one of the parts in use, among those that are never negative."""
    slack = CHECKED_VERTEX * np.abs(known).max() * np.abs(scores).sum()
    for part in np.flatnonzero((answer > 0) & (known >= 0).all(0))[:1]:
        limited = np.where(np.arange(len(scores)) == part, -np.inf, scores)
        second = subject.best(limited)
        found = -np.inf if second is None else _score(second, limited)
        _require(found >= _score(known, limited).max() - slack, "it missed the best of the allowed structures", limited)


def _check_solution(subject: _Subject, random: Numbers, known: Numbers) -> None:
    spread = np.ptp(known[:, : subject.size], axis=0).max() or 1.0
    scores, direction = spread * random
    try:
        solution, point = subject.solve(scores, 1.0)
    except ValueError as error:
        raise AssertionError(f"the oracle is wrong: {error}; the first scores were {scores}") from error
    slope = scores - np.where(np.arange(len(point)) < subject.size, point, 0)
    gap = (known @ slope).max() - point @ slope
    _require(
        gap <= CHECKED_GAP * spread * np.abs(slope).sum(), "it led the solver to marginals that are not optimal", scores
    )
    direction[subject.size :] = 0
    change = (subject.solve(scores + CHECKED_STEP * direction, 1.0)[1] - point)[: subject.size] / CHECKED_STEP
    product = solution.vjp(direction[: subject.size].reshape(subject.shapes[0])).ravel()
    agrees = np.allclose(change, product, atol=CHECKED_GRADIENT * spread)
    _require(agrees, "its gradient differs from finite differences", scores)


def _require(holds: Any, fault: str, scores: Numbers) -> None:
    if not holds:
        raise AssertionError(f"the oracle is wrong: {fault}, for the flattened scores {scores.tolist()}")
