"""Random transport problems, and references for them that share no code with the library."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

import sparsemap as sm


class Plans(NamedTuple):
    """One problem. `feasible` is a plan, unless the scores' bans have been drawn without regard to it."""

    scores: np.ndarray
    rows: np.ndarray
    cols: np.ndarray
    exact: bool
    capacity: np.ndarray | float | None
    feasible: np.ndarray

    def factor(self, **changes):
        given = {name: getattr(self, name) for name in self._fields[:-1]}
        return sm.Transport(**given | changes)

    @property
    def limits(self):
        return np.where(self.scores > -np.inf, np.inf if self.capacity is None else self.capacity, 0.0)

    def violation(self, plan):
        over = plan.sum(0) - self.cols
        parts = np.abs(plan.sum(1) - self.rows), np.abs(over) if self.exact else over, -plan, plan - self.limits
        return max(part.max() for part in parts)

    def best(self, gains):
        """A plan that maximises the gains, by HiGHS; None if there is no plan."""
        (n, m), unit = gains.shape, self.rows.mean() or 1.0
        by_row, by_col = sparse.kron(sparse.eye(n), np.ones((1, m))), sparse.kron(np.ones((1, n)), sparse.eye(m))
        gains = np.where(self.limits > 0, gains, 0)
        cols = np.minimum(self.cols, 2 * self.rows.sum()) / unit
        sides = {"A_ub": by_col, "b_ub": cols, "A_eq": by_row, "b_eq": self.rows / unit}
        if self.exact:
            sides = {"A_eq": sparse.vstack([by_row, by_col]), "b_eq": np.append(self.rows / unit, cols)}
        found = optimize.linprog(
            -gains.ravel() / (np.abs(gains).max() or 1),
            **sides,
            bounds=np.stack([np.zeros(n * m), self.limits.ravel() / unit], 1),
            options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "presolve": False},
        )
        return unit * found.x.reshape(n, m) if found.status == 0 else None

    def gap(self, plan, temperature):
        """The most that any plan gains on this one under the objective's gradient, relative to the sizes of both."""
        gains = np.where(self.limits > 0, self.scores - temperature * plan, 0)
        return (gains * (self.best(gains) - plan)).sum() / ((np.abs(gains).max() * self.rows.sum()) or 1)


def random_scores(rng, n, m):
    kind = rng.choice(["normal", "normal", "points", "line", "whole", "zeros", "copies"])
    if kind in ("points", "line"):
        x, y = (rng.normal(size=(count, 2 if kind == "points" else 1)) for count in (n, m))
        return -(np.abs(x[:, None] - y - rng.integers(2)) ** rng.integers(1, 3)).sum(-1)
    if kind == "whole":
        return rng.integers(-2, 3, (n, m)).astype(float)
    scores = rng.normal(size=(n, m)) * (kind != "zeros")
    return scores[rng.integers(n, size=n)][:, rng.integers(m, size=m)] if kind == "copies" else scores


def random_plan(rng, n, m):
    kind = rng.choice(["uniform", "softmax", "sharp", "counts", "sparse", "tokens"])
    if kind == "uniform":
        return np.full((n, m), 1 / (n * m))
    if kind in ("softmax", "sharp"):
        rows, cols = (np.exp(rng.normal(size=count) * (1 if kind == "softmax" else 6)) for count in (n, m))
        return np.outer(rows / rows.sum(), cols / cols.sum())
    if kind == "tokens":
        return 1.0 * (rng.random((n, m)).argsort(1) < min(m, rng.integers(1, 3)))
    used = rng.random((n, m)) < rng.uniform(0.5, 3) / max(n, m)
    return used * (rng.integers(1, 5, (n, m)) if kind == "counts" else rng.random((n, m))) * 1.0


def random_plans(rng, largest):
    n, m = rng.integers(1, largest + 1, 2)
    m = n if rng.random() < 0.3 else m
    plan = random_plan(rng, n, m) * rng.choice([1, 1, 1, n, 1e-6, 1000])
    scores = random_scores(rng, n, m) * rng.choice([0.05, 1, 1, 5, 100])
    if rng.random() < 0.3:
        scores[(plan == 0) & (rng.random((n, m)) < rng.choice([0.3, 0.9, 1]))] = -np.inf
    exact, cols, capacity = rng.random() < 0.6, plan.sum(0), None
    if not exact:
        cols = cols * rng.choice([1, 1.001, 1.25, 3]) + rng.choice([0, plan.max(), np.inf], m, p=[0.9, 0.08, 0.02])
    if rng.random() < 0.35:
        capacity = (
            plan.max() * rng.choice([1, 1, 1.5])
            if rng.random() < 0.5
            else plan + plan.mean() * rng.integers(3, size=(n, m))
        )
    return Plans(scores, plan.sum(1), cols, exact, capacity, plan)
