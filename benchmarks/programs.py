"""The benchmark's problems as quadratic programs, for Clarabel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse


class Program(NamedTuple):
    """Minimise x'Px / 2 + costs'x, with matrix x = bounds in the first n_equal rows and <= in the others."""

    penalty: Any
    costs: np.ndarray
    matrix: Any
    bounds: np.ndarray
    n_equal: int
    shape: tuple[int, ...]  # of the marginals, which come first in x


def _program(
    scores: np.ndarray, extra: Any, equal: list[tuple[Any, float]], at_most: list[tuple[Any, float]]
) -> Program:
    """All variables are at least 0. A block of rows may leave out the last columns."""
    costs = -np.concatenate([scores.ravel(), np.ravel(extra)])
    rows = [*equal, *at_most, (-sparse.eye(len(costs)), 0)]
    blocks = [sparse.hstack([a, sparse.csr_matrix((a.shape[0], len(costs) - a.shape[1]))]) for a, _ in rows]
    bounds = np.concatenate([np.full(a.shape[0], float(bound)) for a, bound in rows])
    penalty = sparse.diags(1.0 * (np.arange(len(costs)) < scores.size)).tocsc()
    n_equal = sum(a.shape[0] for a, _ in equal)
    return Program(penalty, costs, sparse.vstack(blocks).tocsc(), bounds, n_equal, scores.shape)


def _sums(n: int, m: int) -> tuple[Any, Any]:
    """The row sums and the column sums of an n by m matrix."""
    return sparse.kron(sparse.eye(n), np.ones((1, m))).tocsr(), sparse.kron(np.ones((1, n)), sparse.eye(m)).tocsr()


def matching(scores: np.ndarray) -> Program:
    rows, cols = _sums(*scores.shape)
    short, long = (rows, cols) if scores.shape[0] <= scores.shape[1] else (cols, rows)
    return _program(scores, [], [(short, 1)], [(long, 1)])


def budget(scores: np.ndarray, most: int) -> Program:
    return _program(
        scores, [], [], [(sparse.csr_matrix(np.ones((1, len(scores)))), most), (sparse.eye(len(scores)), 1)]
    )


def all_pairs(scores: np.ndarray, weights: np.ndarray) -> Program:
    """Only the side of each pair's polytope that its weight pushes against."""
    n, count = len(scores), len(weights)
    left, right = (sparse.eye(n, format="csr")[side] for side in np.triu_indices(n, 1))
    both, attract = sparse.eye(count, format="csr"), weights > 0
    at_most = [(sparse.hstack([-side, both]).tocsr()[attract], 0) for side in (left, right)]
    at_most += [(sparse.hstack([left + right, -both]).tocsr()[~attract], 1), (sparse.eye(n), 1)]
    return _program(scores, weights, [], at_most)


def sequence_with_budget(scores: np.ndarray, transitions: np.ndarray, budget: int) -> Program:
    n, k = scores.shape
    equal = [(_sums(n, k)[0][:1], 1.0)]
    for shift, margin in enumerate(_sums(k, k)):
        tags = sparse.eye((n - 1) * k, n * k, shift * k)
        equal.append((sparse.hstack([-tags, sparse.kron(sparse.eye(n - 1), margin)]), 0))
    return _program(scores, np.tile(transitions.ravel(), n - 1), equal, [(_sums(n, k)[1], budget)])


def tree_with_budget(scores: np.ndarray, budget: int) -> Program:
    """The compact form of the tree polytope: for each word, a unit flow from the root within the marginals."""
    n = len(scores)
    entering, by_head = _sums(n, n)
    leaving = by_head.multiply(1 - np.eye(n).ravel())
    balance = sparse.hstack([sparse.csr_matrix((n * n, n * n)), sparse.kron(sparse.eye(n), entering - leaving)]).tocsr()
    sinks = np.eye(n, dtype=bool).ravel()
    capacity = sparse.hstack([-sparse.kron(np.ones((n, 1)), sparse.eye(n * n)), sparse.eye(n**3)])
    equal = [(entering, 1.0), (balance[sinks], 1), (balance[~sinks], 0)]
    return _program(scores, np.zeros(n**3), equal, [(capacity, 0), (by_head, budget)])
