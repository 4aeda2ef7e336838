"""Slow, obvious references: enumeration of structures, and Clarabel on a polytope that is written out."""

import itertools
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import clarabel
import numpy as np
from scipy import sparse
from scipy.optimize import linprog, nnls


def is_tree(heads):
    for word in range(1, len(heads) + 1):
        for _ in heads:
            word = heads[word - 1] if word else 0
        if word:
            return False
    return True


def is_projective(heads):
    spans = [sorted(arc) for arc in enumerate(heads, 1)]
    return not any(a < c < b < d for (a, b), (c, d) in itertools.permutations(spans, 2))


@cache
def trees(n, projective, single_root):
    return [
        heads
        for heads in itertools.product(range(n + 1), repeat=n)
        if is_tree(heads) and (is_projective(heads) or not projective) and (heads.count(0) == 1 or not single_root)
    ]


def arcs_of(heads, layout="square"):
    n = len(heads)
    arcs = np.zeros((n, n + (layout == "root column")))
    for word, head in enumerate(heads):
        columns = {"square": head - 1 if head else word, "root column": head, "unpacked": head - (head > word)}
        arcs[word, columns[layout]] = 1
    return arcs


def matchings(n, m, partial):
    found = []
    for columns in itertools.product(range(-1, m), repeat=n):
        used = [column for column in columns if column >= 0]
        if len(set(used)) == len(used) and (partial or len(used) == min(n, m)):
            found.append(columns)
    return found


@cache
def span_trees(first, last):
    if first == last:
        return [((first, last),)]
    return [
        ((first, last), *left, *right)
        for split in range(first, last)
        for left in span_trees(first, split)
        for right in span_trees(split + 1, last)
    ]


@cache
def label_charts(n, n_labels):
    """Every labelled binary tree, as a chart of labels with -1 elsewhere."""
    charts = []
    for spans in span_trees(0, n - 1):
        for labels in itertools.product(range(n_labels), repeat=len(spans)):
            charts.append(np.full((n, n), -1))
            charts[-1][tuple(np.transpose(list(spans)))] = labels
    return charts


def siblings_of(heads, layout="square"):
    """1 for each [dependent, head, the head's dependent just before it on that side]."""
    n, shift = len(heads), layout == "root column"
    triples = np.zeros((n, n + shift, n + shift))
    for word, head in enumerate(heads, 1):
        between = [other for other in range(min(word, head) + 1, max(word, head)) if heads[other - 1] == head]
        if between:
            sibling = between[-1 if head < word else 0]
            triples[word - 1, head if shift else (head or word) - 1, sibling - 1 + shift] = 1
    return triples


def segmentations(n, widths, k):
    """Each is an array (n, 2) of labels and starts."""
    if n == 0:
        return [np.zeros((0, 2), int)]
    return [
        np.vstack([[(label, i == 0) for i in range(width)], rest])
        for width in range(1, min(widths, n) + 1)
        for rest in segmentations(n - width, widths, k)
        for label in range(k)
    ]


def segments_of(compact):
    """The first position, the width less one, and the label of each segment."""
    firsts = [*np.flatnonzero(compact[:, 1]), len(compact)]
    return [(first, end - first - 1, compact[first, 0]) for first, end in itertools.pairwise(firsts)]


def warping_paths(i, j):
    if min(i, j) < 0:
        return []
    before = [()] if i == j == 0 else warping_paths(i - 1, j) + warping_paths(i, j - 1) + warping_paths(i - 1, j - 1)
    return [(*path, (i, j)) for path in before]


def in_band(n, m, band):
    """The cells whose distance from the diagonal, along the shorter side, rounds to at most `band`."""
    if n < m:
        return in_band(m, n, band).T
    diagonal = [Fraction(i * (m - 1), max(n - 1, 1)) for i in range(n)]
    return np.array([[band is None or abs(j - at) <= band + Fraction(1, 2) for j in range(m)] for at in diagonal])


def alignments(n, m, steps="dtw", band=None):
    paths = [indicator(path, (n, m)) for path in warping_paths(n - 1, m - 1)]
    return [path for path in paths if not path[~in_band(n, m, band)].any() and (steps == "dtw" or path.sum() == n)]


def graph_paths(edges, source, target):
    """Each path as 0/1 over the edges."""
    if source == target:
        return [np.zeros(len(edges), int)]
    leaving = [(np.eye(len(edges), dtype=int)[i], head) for i, (tail, head) in enumerate(edges) if tail == source]
    return [edge + rest for edge, head in leaving for rest in graph_paths(edges, head, target)]


def grid_edges(n, m):
    nodes = np.arange(n * m).reshape(n, m)
    pairs = [(nodes[:, :-1], nodes[:, 1:]), (nodes[:-1], nodes[1:])]
    return np.concatenate([np.column_stack([tails.ravel(), heads.ravel()]) for tails, heads in pairs])


def indicator(cells, shape):
    matrix = np.zeros(shape, int)
    matrix[tuple(zip(*cells, strict=True))] = 1
    return matrix


def one_hot(choices, size):
    return (np.array(choices)[:, None] == np.arange(size)).astype(float)


def bit_vectors(n, rule):
    return [bits for bits in itertools.product((0, 1), repeat=n) if rule(bits)]


class Polytope(NamedTuple):
    """The hull of `vertices` over some variables, with a score for each vertex. ~i is variable i, negated."""

    literals: np.ndarray
    vertices: np.ndarray
    scores: np.ndarray


def local_polytope(scores, polytopes, rows):
    """Costs and constraints (A x = b, C x <= d) over the variables and then each polytope's mixture."""
    n = len(scores)
    gains = np.concatenate([scores, *(polytope.scores for polytope in polytopes)])
    equalities, targets, start = [np.eye(len(gains))[gains == -np.inf]], [np.zeros(np.sum(gains == -np.inf))], n
    for literals, vertices, _ in polytopes:
        block = np.zeros((len(literals) + 1, len(gains)))
        block[np.arange(len(literals)), np.where(literals < 0, ~literals, literals)] = np.where(literals < 0, 1, -1)
        block[:, start : start + len(vertices)] = np.vstack([vertices.T, np.ones(len(vertices))])
        equalities.append(block)
        targets.append(np.append(literals < 0, 1.0))
        start += len(vertices)
    covered = {max(literal, ~literal) for polytope in polytopes for literal in polytope.literals}
    box = np.eye(len(gains))[[i for i in range(n) if i not in covered]]
    inequalities = [-np.eye(len(gains))[n:], -box, box]
    limits = [np.zeros(len(gains) - n + len(box)), np.ones(len(box))]
    for matrix, upper in rows:
        inequalities.append(np.pad(matrix, ((0, 0), (0, len(gains) - n))))
        limits.append(upper)
    costs = np.where(gains == -np.inf, 0, -gains)
    return costs, np.vstack(equalities), np.concatenate(targets), np.vstack(inequalities), np.concatenate(limits)


def solve_lp(scores, polytopes, rows=()):
    """The optimal value without a penalty, or None if there is no feasible point."""
    costs, equalities, targets, inequalities, limits = local_polytope(scores, polytopes, rows)
    result = linprog(costs, inequalities, limits, equalities, targets)
    return -result.fun if result.success else None


def solve_qp(scores, polytopes, rows=(), temperature=1.0):
    """The marginals and the optimal value."""
    costs, equalities, targets, inequalities, limits = local_polytope(scores, polytopes, rows)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
    settings.max_step_fraction = 0.8  # The default stalls short of 1e-6 on some degenerate problems.
    result = clarabel.DefaultSolver(
        sparse.diags(float(temperature) * (np.arange(len(costs)) < len(scores))).tocsc(),
        costs,
        sparse.csc_matrix(np.vstack([equalities, inequalities])),
        np.concatenate([targets, limits]),
        [clarabel.ZeroConeT(len(targets)), clarabel.NonnegativeConeT(len(limits))],
        settings,
    ).solve()
    return np.array(result.x[: len(scores)]), -result.obj_val


def distance_to_hull(point, vertices):
    return nnls(np.vstack([vertices.T, np.ones(len(vertices))]), np.append(point, 1), maxiter=100_000)[1]


def best_path_score(scores, transitions):
    best = scores[0]
    for step, row in zip(
        np.broadcast_to(transitions, (len(scores) - 1, *transitions.shape[-2:])), scores[1:], strict=True
    ):
        best = row + np.max(best[:, None] + step, axis=0)
    return best.max()


def best_projective_score(scores, single_root):
    """In the chart, forest[i, j, h] is the best cover of words i..j - 1 by subtrees that all hang from h."""
    n = len(scores)
    arcs = np.column_stack([scores, scores.diagonal()])  # head n is the root
    subtree, forest = np.full((2, n + 1, n + 1, n + 1), -np.inf)
    forest[np.arange(n + 1), np.arange(n + 1)] = 0
    for width in range(1, n + 1):
        for i in range(n - width + 1):
            j, tops = i + width, np.arange(i, i + width)
            subtree[i, j] = np.max((forest[i, tops, tops] + forest[tops + 1, j, tops])[:, None] + arcs[tops], axis=0)
            forest[i, j] = np.max(subtree[i, i + 1 : j + 1] + forest[i + 1 : j + 1, j], axis=0)
    return (subtree if single_root else forest)[0, n, n]
