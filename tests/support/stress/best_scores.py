"""The score of the best structure, by textbook algorithms in the precision of their input."""

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.optimize import linear_sum_assignment


def tree(scores, single_root):
    """Chu, Liu and Edmonds, contracting all cycles at once. Node n is the root."""
    n = len(scores)
    arcs = np.full((n + 1, n + 1), -np.inf, scores.dtype)
    arcs[:n, :n], arcs[:n, n] = scores, scores.diagonal()
    np.fill_diagonal(arcs, -np.inf)
    total = 0
    while len(arcs) > 1:
        words = len(arcs) - 1
        # With a single root, its arcs are taken only where there is no other.
        choices = arcs[:words].copy()
        if single_root:
            choices[choices[:, :words].max(1) > -np.inf, words] = -np.inf
        heads = choices.argmax(1)
        best = choices[np.arange(words), heads]
        if best.min() == -np.inf:
            return -np.inf
        total += best.sum()
        arcs[:words] -= best[:, None]
        ahead, lowest = np.append(heads, words), np.arange(words + 1)
        for _ in range(words.bit_length() + 1):
            ahead, lowest = ahead[ahead], np.minimum(lowest, lowest[ahead])
        on_cycle = np.isin(np.arange(words + 1), ahead)
        if on_cycle.sum() == 1:
            return total if not single_root or (heads == words).sum() == 1 else -np.inf
        labels = np.where(on_cycle, lowest, np.arange(words + 1))
        order = np.argsort(labels, kind="stable")
        starts = np.flatnonzero(np.diff(labels[order], prepend=-1))
        arcs = np.maximum.reduceat(np.maximum.reduceat(arcs[order], starts, 0)[:, order], starts, 1)
        np.fill_diagonal(arcs, -np.inf)
    return total


def _ending(chart, width, first, count, length):
    """[i, k] is the item of width `width - k` that starts at i + first + k. A chart is [width, start]."""
    row, column = chart.strides
    return as_strided(chart[width, first:], (count, length), (column, column - row))


def projective_tree(scores, single_root):
    """Eisner's algorithm, with the root as word 0."""
    n = len(scores) + 1
    arcs = np.full((n, n), -np.inf, scores.dtype)
    arcs[1:, 1:], arcs[1:, 0] = scores, scores.diagonal()
    left, right, open_left, open_right = np.full((4, n, n + 1), -np.inf, scores.dtype)
    left[0] = right[0] = 0
    for width in range(1, n):
        count = n - width
        splits = right[:width, :count].T + _ending(left, width - 1, 1, count, width)
        if single_root:
            splits[0, 1:] = -np.inf
        open_left[width, :count] = splits.max(1) + arcs.diagonal(width)
        open_right[width, :count] = splits.max(1) + arcs.diagonal(-width)
        left[width, :count] = (left[:width, :count].T + _ending(open_left, width, 0, count, width)).max(1)
        right[width, :count] = (open_right[1 : width + 1, :count].T + _ending(right, width - 1, 1, count, width)).max(1)
    return right[n - 1, 0]


def sibling_tree(scores, siblings, single_root):
    """McDonald and Pereira's algorithm. The charts are [head, other end], and `between` joins two siblings."""
    n = len(scores) + 1
    complete, incomplete, between = np.full((3, n, n), -np.inf, scores.dtype)
    np.fill_diagonal(complete, 0)
    for width in range(1, n):
        for i, j in zip(range(n), range(width, n), strict=False):
            between[i, j] = between[j, i] = (complete[i, i:j] + complete[j, i + 1 : j + 1]).max()
            inner = np.arange(i + 1, j)
            for head, word, beside in [(i, j, i + 1), (j, i, j - 1)][: 2 if i else 1]:
                column = (head or word) - 1
                later = incomplete[head, inner] + between[inner, word] + siblings[word - 1, column, inner - 1]
                first = complete[word, beside]
                best = first if single_root and not head else later.max(initial=first)
                incomplete[head, word] = best + scores[word - 1, column]
                last = np.append(inner, word)
                complete[head, word] = (incomplete[head, last] + complete[last, word]).max()
    return complete[0, -1]


def span_tree(scores):
    n = len(scores)
    chart = np.zeros((n, n + 1), scores.dtype)
    chart[0, :n] = scores.diagonal()
    for width in range(1, n):
        splits = chart[:width, : n - width].T + _ending(chart, width - 1, 1, n - width, width)
        chart[width, : n - width] = splits.max(1) + scores.diagonal(width)
    return chart[n - 1, 0]


def alignment(scores):
    """Dynamic programming over antidiagonals. Each is stored by row, with -inf before its first entry."""
    n, m = scores.shape
    before, last = np.full((2, n + 1), -np.inf, scores.dtype)
    before[0] = 0
    for diagonal in range(n + m - 1):
        rows = np.arange(max(0, diagonal - m + 1), min(n, diagonal + 1))
        now = np.full(n + 1, -np.inf, scores.dtype)
        now[rows + 1] = scores[rows, diagonal - rows] + np.maximum(np.maximum(last[rows], last[rows + 1]), before[rows])
        before, last = last, now
    return last[n]


def monotonic(scores):
    row = np.full(scores.shape[1] + 1, -np.inf, scores.dtype)
    row[1] = scores[0, 0]
    for line in scores[1:]:
        row[1:] = line + np.maximum(row[:-1], row[1:])
    return row[-1]


def path(scores, edges):
    """From the first node to the last, where each edge leads to a later node."""
    values = np.full(edges.max() + 1, -np.inf, scores.dtype)
    values[0] = 0
    for i in np.argsort(edges[:, 1]):
        values[edges[i, 1]] = max(values[edges[i, 1]], values[edges[i, 0]] + scores[i])
    return values[-1]


def highlights(scores, bonuses, budget, exact):
    off, on = np.full((2, budget + 1), -np.inf, scores.dtype)
    off[0] = 0
    for score, bonus in zip(scores, np.append(0, bonuses), strict=True):
        off, on = np.maximum(off, on), np.append(-np.inf, score + np.maximum(off, on + bonus)[:-1])
    return np.maximum(off, on)[-1 if exact else 0 :].max()


def matching(scores, partial):
    if partial:
        scores = np.maximum(scores, 0)
    try:
        return scores[linear_sum_assignment(scores.astype(float), maximize=True)].sum()
    except ValueError:
        return -np.inf


def selection(scores, budget, exact):
    best = np.sort(scores)[::-1][:budget]
    return (best if exact else np.maximum(best, 0)).sum()


def ranking(scores):
    return np.sort(scores) @ np.arange(1, len(scores) + 1)


def segments(scores, transitions=0.0):
    n, widths, k = scores.shape
    opened = [np.zeros(k, scores.dtype)]
    for end in range(1, n + 1):
        ended = np.max(
            [opened[first] + scores[first, end - first - 1] for first in range(max(end - widths, 0), end)], 0
        )
        opened.append((ended[:, None] + transitions).max(0) + opened[0])
    return ended.max()
