"""Slow, obvious solutions of the mappings' problems, and their optimality conditions. Each takes one finite row."""

import itertools
from decimal import Decimal, localcontext

import clarabel
import numpy as np
from scipy import sparse


def bisect(mass, low, high, steps=200):
    """The threshold at which a decreasing mass is 1."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if mass(middle) > 1 else (low, middle)
    return high


def entmax(z, alpha):
    """Entmax by bisection in extended precision, for alpha up to 2."""
    z, order = np.asarray(z, np.longdouble) - np.max(z), np.longdouble(alpha - 1)

    def at(t):
        with np.errstate(divide="ignore"):
            return np.exp(np.log1p(np.maximum(order * (z - t), -1)) / order if order else z - t)

    return at(bisect(lambda t: at(t).sum(), np.longdouble(0), np.longdouble(50), 70)).astype(float)


def entmax_in_decimals(z, alpha):
    """Entmax in decimal arithmetic, for any alpha above 1. It is slow, so it suits only a few scores."""
    with localcontext() as context:
        context.prec = 70
        order, z = Decimal(alpha) - 1, [Decimal(float(x)) for x in z]

        def at(threshold):
            return [float(max(order * (x - threshold), 0)) ** (1 / (alpha - 1)) for x in z]

        return np.array(at(bisect(lambda t: sum(at(t)), max(z) - 1 / order, max(z), 230)))


def regulariser(p, alpha):
    p = p[p > 0]
    return np.sum(p * np.log(p)) if alpha == 1 else (np.sum(p**alpha) - 1) / (alpha * (alpha - 1))


def fenchel_young(z, q, alpha):
    p = entmax(z, alpha) if alpha <= 2 else entmax_in_decimals(z, alpha)
    return z @ (p - q) - regulariser(p, alpha) + regulariser(q, alpha)


def top_k(z, k):
    """The best of all supports of size k."""
    candidates = []
    for support in itertools.combinations(range(len(z)), min(k, len(z))):
        candidates.append(np.zeros(len(z)))
        candidates[-1][list(support)] = entmax(z[list(support)], 2)
    return min(candidates, key=lambda p: np.sum((p - z) ** 2))


def bounded(z, lower, upper, softmax):
    z = np.asarray(z, np.longdouble)

    def at(threshold):
        return np.clip(np.exp(np.minimum(z - threshold, 1)) if softmax else z - threshold, lower, upper)

    return at(bisect(lambda t: at(t).sum(), z.min() - 1, z.max() + 100, 100)).astype(float)


def penalised(z, pairs, weight):
    """Clarabel's argmin of |p - z|^2 / 2 + weight * sum(|p[i] - p[j]|) over the simplex."""
    n, m = len(z), len(pairs)
    differences = np.zeros((m, n))
    for row, (i, j) in enumerate(pairs):
        differences[row, [i, j]] = 1, -1
    rows = np.block(
        [
            [np.ones((1, n)), np.zeros((1, m))],
            [-np.eye(n), np.zeros((n, m))],
            [differences, -np.eye(m)],
            [-differences, -np.eye(m)],
        ]
    )
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-13
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix(np.diag([1.0] * n + [0.0] * m)),
        np.concatenate([-z, np.full(m, weight)]),
        sparse.csc_matrix(rows),
        np.eye(len(rows))[0],
        [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(len(rows) - 1)],
        settings,
    )
    return np.array(solver.solve().x[:n])


def fusedmax(z, penalty):
    return penalised(z, list(itertools.pairwise(range(len(z)))), penalty)


def oscarmax(z, penalty):
    return penalised(z, list(itertools.combinations(range(len(z)), 2)), penalty / 2)


def hinge(z, gold, margin):
    within = sum(abs(a - b) for a, b in itertools.combinations(z[gold], 2))
    return within + sum(max(margin / gold.sum() - (a - b), 0) for a in z[gold] for b in z[~gold])


def exchange_violation(slopes, can_rise, can_fall):
    """At the optimum, no mass can move to an entry where the objective rises faster."""
    return np.max(slopes[can_rise], initial=-np.inf) - np.min(slopes[can_fall], initial=np.inf)


def entmax_violation(z, p, alpha, lower=0.0, upper=np.inf, tiny=1e-300):
    """Probabilities below `tiny` may have underflowed."""
    logs, order = np.log(np.maximum(p, tiny)), alpha - 1
    slopes = (z - np.max(z[(p > lower) & (p < upper)], initial=z.min())) - (
        np.expm1(order * logs) / order if order else logs
    )
    return exchange_violation(slopes, p < upper, p > np.maximum(lower, tiny))


def fusedmax_violation(z, p, penalty):
    """Follow the range of the multiplier of each difference along the row; it must end at 0."""
    residuals = (z - z.max()) - p
    signs = np.concatenate([[0], np.sign(p[:-1] - p[1:]), [0]])
    start = end = np.argmax(p)
    while end < len(p) and p[end] == p[start]:
        end += 1
    threshold = (residuals[start:end].sum() - penalty * (signs[end] - signs[start])) / (end - start)
    low = high = worst = 0.0
    for i, residual in enumerate(residuals - threshold):
        low, high = low + residual, high + residual if p[i] > 0 else np.inf
        fused = signs[i + 1] == 0 and i + 1 < len(p)
        least, most = (-penalty, penalty) if fused else [penalty * signs[i + 1]] * 2
        worst = max(worst, low - most, least - high)
        low, high = min(max(low, least), most), min(max(high, least), most)
    return worst


def oscarmax_violation(z, p, penalty):
    """At the optimum, no set of the largest entries gains from more mass, nor from less unless it splits a tie."""
    order = np.lexsort((-z, -p))
    p, size = p[order], np.count_nonzero(p)
    residuals = (z[order] - z.max()) - p + penalty * np.arange(len(p))
    gains = np.cumsum(residuals - residuals[:size].mean())
    return max(gains.max(), -gains[p > np.append(p[1:], 0)].min())
