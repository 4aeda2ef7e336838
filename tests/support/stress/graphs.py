"""Medium graphs, each with its polytope written out for a linear program that certifies the solution."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

import sparsemap as sm
from support import cases
from support.reference import bit_vectors
from support.stress.checks import TOLERANCE, check_gradient, check_value, join, product, split
from support.stress.scores import KINDS, ordinary, pick, spoil


class Sketch:
    """A graph over one array of variables, together with a linear program for the same polytope.

    The program's variables are the graph's, then the extra parts, then any auxiliary ones.
    """

    def __init__(self, shape):
        self.shapes, self.cells = [shape], np.arange(np.prod(shape)).reshape(shape)
        self.size, self.groups, self.factors, self.blocks = self.cells.size, np.array(-1), [], []
        self.has_matrix = self.has_parallel_rows = False
        self.hidden = False  # It is true if the program has auxiliary variables.

    def new(self, shape):
        self.size += int(np.prod(shape))
        return np.arange(self.size - np.prod(shape), self.size).reshape(shape)

    def extra(self, shape):
        self.shapes.append(shape)
        return self.new(shape)

    def add(self, make, n_extras=0):
        self.factors.append((make, n_extras))

    def require(self, columns, coefficients, lower, upper):
        """Adds a constraint to the program for each slice along the last axis."""
        coefficients = np.broadcast_to(coefficients, columns.shape).reshape(-1, columns.shape[-1])
        sides = [np.broadcast_to(side, len(coefficients)) for side in (lower, upper)]
        self.blocks.append((columns.reshape(coefficients.shape), coefficients, *sides))

    def require_sums(self, terms, totals):
        """Requires the terms along the last axis to add up to their total."""
        self.require(np.concatenate([terms, totals[..., None]], -1), [1] * terms.shape[-1] + [-1], 0, 0)

    def rows(self):
        columns, coefficients, lower, upper = zip(*self.blocks, strict=True)
        starts = np.append(0, np.cumsum(join([np.full(len(each), each.shape[1]) for each in columns])))
        matrix = sparse.csr_array((join(coefficients), join(columns), starts), (len(starts) - 1, self.size), float)
        matrix.sum_duplicates()
        return matrix, join(lower), join(upper)

    def build(self, flat):
        graph, (scores, *extras) = sm.FactorGraph(), split(flat, self.shapes)
        u, extras = graph.variable_from(scores), iter(extras)
        return graph, [graph.add(make(u, *itertools.islice(extras, count))) for make, count in self.factors]

    def add_count(self, axis, lower, upper):
        self.add(lambda u: sm.Budget(u, upper, exact=lower == upper, dim=axis))
        self.require(np.moveaxis(self.cells, axis, -1), 1, lower, upper)

    def add_tables(self, left, right, factor=None):
        """Adds tables over the one-hot variables at these indices."""
        first, second = self.cells[left], self.cells[right]
        joint = self.extra((*first.shape, second.shape[-1]))
        self.add(factor or (lambda u, table: sm.Table([u[left], u[right]], table)), 1)
        self.require_sums(joint, first)
        self.require_sums(joint.swapaxes(-1, -2), second)
        self.require(first, 1, 1, 1)

    def add_matrix(self, rng, point, count, tight=0.3):
        """Rows of very different sizes, which the point satisfies. The program has them all of one size."""
        size, whole, self.has_matrix = self.cells.size, rng.random() < 0.4, True
        matrix = rng.normal(size=(count, size)) * (rng.random((count, size)) < max(0.2, 4 / size))
        matrix = np.round(2 * matrix) if whole else matrix
        upper = np.ceil(matrix @ point) if whole else matrix @ point
        lower = np.where((rng.random(count) < tight) & (not whole), upper, -np.inf)
        scale = pick(rng, [2.0, 2.0 if whole else 10.0]) ** (rng.integers(-9, 10, count) * (rng.random() < 0.6))
        self.add(lambda u: sm.Linear(u, scale[:, None] * matrix, scale * lower, scale * upper))
        self.require(np.tile(self.cells.ravel(), (count, 1)), matrix, lower, upper)

    def add_parallel_rows(self, rng, point):
        """Two equations that differ by very little. The program has one of them and their difference."""
        rows, close = np.round(2 * rng.normal(size=(2, self.cells.size))), 2.0 ** -rng.integers(8, 23)
        matrix, self.has_parallel_rows = np.array([rows[0], rows[0] + close * rows[1]]), True
        self.add(lambda u: sm.Linear(u, matrix, matrix @ point, matrix @ point))
        self.require(np.tile(self.cells.ravel(), (2, 1)), rows, rows @ point, rows @ point)

    def add_mixture(self, vertices, columns):
        probabilities, self.hidden = self.new((len(vertices),)), True
        terms = np.column_stack([np.tile(probabilities, (columns.size, 1)), columns.ravel()])
        self.require(terms, np.column_stack([vertices.T, -np.ones(columns.size)]), 0, 0)
        self.require(probabilities[None], 1, 1, 1)


def assignment(rng):
    n = int(rng.integers(5, 15))
    sketch = Sketch((n, n + pick(rng, [0, 0, 3])))
    sketch.groups = np.arange(n)[:, None]
    sketch.add_count(1, 1, 1)
    sketch.add_count(0, int(sketch.cells.shape[1] == n), 1)
    if rng.random() < 0.4:
        sketch.add_matrix(rng, np.full(sketch.cells.size, 1 / sketch.cells.shape[1]), int(rng.integers(1, 4)))
    return sketch


def latin_square(rng):
    """Some cells are given, as in Sudoku, so the polytope has no interior."""
    n = int(rng.integers(4, 7))
    sketch, square = Sketch((n, n, n)), (rng.permutation(n)[:, None] + rng.permutation(n)) % n
    sketch.groups = np.arange(n * n).reshape(n, n, 1)
    for axis in range(3):
        sketch.add_count(axis, 1, 1)
    rows, columns = np.nonzero(rng.random((n, n)) < 0.3)
    if len(rows):
        clues = rows, columns, square[rows, columns]
        sketch.add(lambda u: sm.Budget(u[clues], len(rows), exact=True))
        sketch.require(sketch.cells[clues][:, None], 1, 1, 1)
    return sketch


def sequence(rng):
    n, k = pick(rng, [6, 12, 30, 40] * 4 + [140]), int(rng.integers(2, 5))
    sketch = Sketch((n, k))
    sketch.groups = np.arange(n)[:, None]
    sketch.add_tables(np.s_[:-1], np.s_[1:], sm.Sequence)
    if rng.random() < 0.2:
        sketch.add_tables(np.s_[:-1], np.s_[1:], sm.Sequence)
    if rng.random() < 0.2:
        sketch.add_matrix(rng, np.full(n * k, 1 / k), 2)
    else:
        sketch.add_count(0, 0, -(-n // k) + int(rng.integers(3)))
    return sketch


def grid(rng):
    n, m, k = (int(each) for each in rng.integers(2, [6, 7, 5]))
    sketch = Sketch((n, m, k))
    sketch.groups = np.arange(n * m).reshape(n, m, 1)
    sketch.add_tables(np.s_[:-1], np.s_[1:])
    sketch.add_tables(np.s_[:, :-1], np.s_[:, 1:])
    return sketch


def pairs(rng):
    n = int(rng.integers(30, 80))
    sketch, left = Sketch((n,)), rng.integers(n, size=2 * n)
    right = (left + rng.integers(1, n, 2 * n)) % n
    both = sketch.extra((2 * n,))
    sketch.add(lambda u, weights: sm.Pair(u[left], u[right], weights), 1)
    sketch.require(np.stack([both, left, right], -1), [1, -1, -1], -1, np.inf)
    sketch.require(np.stack([[both, left], [both, right]]).swapaxes(1, 2), [1, -1], -np.inf, 0)
    if rng.random() < 0.5:
        sketch.add_count(0, 0, n // 4)
    return sketch


def gates(rng):
    n = int(rng.integers(30, 80))
    sketch = Sketch((n,))
    for kind in rng.choice([sm.OrOut, sm.AndOut, sm.XorOut, sm.Imply], 3):
        scopes = np.argsort(rng.random((n // 5, n)))[:, :3]
        sketch.add(lambda u, kind=kind, scopes=scopes: kind(u[scopes], dim=1))
        sketch.require(scopes, [1, 1, -1], *{sm.OrOut: (0, np.inf), sm.XorOut: (0, 0)}.get(kind, (-np.inf, 1)))
        if kind in (sm.OrOut, sm.AndOut):
            sketch.require(scopes[:, [[0, 2], [1, 2]]], [1, -1] if kind is sm.OrOut else [-1, 1], -np.inf, 0)
    return sketch


def linear(rng):
    sketch = Sketch((int(rng.integers(30, 120)),))
    point = np.round(64 * rng.random(sketch.size)) / 64
    sketch.add_matrix(rng, point, int(rng.integers(2, 25)))
    if rng.random() < 0.15:
        sketch.add_parallel_rows(rng, point)
    return sketch


def tree(rng):
    """A unit of flow from the root to each word, within the arcs' marginals."""
    n = int(rng.integers(5, 10))
    sketch = Sketch((n, n))
    sketch.groups, sketch.hidden, words = np.arange(n)[:, None], True, np.arange(n)
    sketch.add(sm.DepTree)
    sketch.require(sketch.cells, 1, 1, 1)
    sketch.require(sketch.cells.diagonal()[None], 1, 1, 1)
    flows = sketch.new((n, n, n))
    sketch.require(np.stack(np.broadcast_arrays(flows, sketch.cells), -1), [1, -1], -np.inf, 0)
    signs = np.concatenate([np.ones((n, n)), np.eye(n) - 1], 1)
    sketch.require(np.concatenate([flows, flows.swapaxes(1, 2)], 2), signs, *[(words[:, None] == words).ravel()] * 2)
    sketch.add_count(0, 0, pick(rng, [2, 2, 3]))
    return sketch


def oracles(rng):
    """Small structures that only an oracle describes, on overlapping blocks of the variables."""
    sketch = Sketch((7, 5))
    for first in (0, 3):
        case = pick(rng, STRUCTURES)
        block = np.s_[first : first + 4, : case.parts[0].shape[2]]
        sketch.add(lambda u, case=case, block=block: case.build(u[block]))
        sketch.add_mixture(case.vertices, sketch.cells[block])
    sketch.add_count(0, 0, pick(rng, [3, 4]))
    return sketch


STRUCTURES = [
    *(cases.tree(4, True, single_root) for single_root in (False, True)),
    cases.tree(4, False, False),
    cases.custom("pairs", np.reshape(bit_vectors(8, lambda bits: sum(bits) in (2, 4)), (-1, 4, 2)).astype(float)),
    cases.matching(4, 4, False),
]
SKETCHES = [assignment, latin_square, sequence, grid, pairs, gates, linear, tree, oracles]
SKETCHES += [assignment, sequence, grid, linear]


def maximise(gains, rows, lower, upper, integral=False):
    gains = np.append(gains, np.zeros(len(upper) - len(gains)))
    constraints, options = LinearConstraint(*rows), {"mip_rel_gap": 0, "presolve": False}
    result = milp(-gains, constraints=constraints, bounds=Bounds(lower, upper), integrality=integral, options=options)
    return -result.fun if result.success else None


def best_face(gains, rows, lower, upper):
    """The highest score, the smallest multiplier, and the constraints, where those with a multiplier are equations."""
    matrix, sides = rows[0], np.append(-rows[1], rows[2])
    finite, costs = np.isfinite(sides), np.append(-gains, np.zeros(len(upper) - len(gains)))
    stacked, options = sparse.vstack([-matrix, matrix], format="csr")[finite], {"dual_feasibility_tolerance": 1e-10}
    result = linprog(costs, stacked, sides[finite], bounds=np.column_stack([lower, upper]), options=options)
    tight = np.zeros(len(sides), bool)
    tight[finite] = result.ineqlin.marginals < -1e-9
    at_lower, at_upper = tight.reshape(2, -1)
    rows = matrix, np.where(at_upper, rows[2], rows[1]), np.where(at_lower, rows[1], rows[2])
    rises, falls = result.upper.marginals < -1e-9, result.lower.marginals > 1e-9
    slopes = np.abs(np.concatenate([result.ineqlin.marginals, result.lower.marginals, result.upper.marginals]))
    return (
        -result.fun,
        slopes[slopes > 1e-9].min(initial=1),
        rows,
        np.where(rises, upper, lower),
        np.where(falls, lower, upper),
    )


def try_graph(rng, log):
    """Returns what was checked. `log` collects the choices."""
    make, kind, scale = pick(rng, SKETCHES), pick(rng, KINDS), pick(rng, [1, 1, 1, 2, 4, 10, 0.3, 0.05])
    temperature, method = (
        pick(rng, [1.0] * 8 + [0.3, 3.0, 1e-3, 1e-12, 0.0, 0.0]),
        pick(rng, ["auto"] * 4 + ["active-set"]),
    )
    sketch = make(rng)
    method = method if sketch.cells.size < 200 else "auto"  # a plain active set is slow on long sequences
    log.update(
        name=f"graph: {make.__name__}", n=sketch.shapes, kind=kind, scale=scale, temperature=temperature, method=method
    )
    n_parts, shapes, rows = sketch.cells.size, sketch.shapes, sketch.rows()
    moderate = join([ordinary(rng, shape, kind, scale) for shape in shapes])
    groups = np.append(np.broadcast_to(sketch.groups, shapes[0]), np.full(len(moderate) - n_parts, -1))
    scores = spoil(rng, moderate, n_parts, groups)
    log.update(levels=scores.sizes, shift=np.abs(scores.shift).max())
    lower, upper = np.zeros(sketch.size), np.append(scores.moderate > -np.inf, np.ones(sketch.size - len(moderate)))

    def solve(flat):
        graph, factors = sketch.build(flat)
        return graph.solve(temperature=temperature, method=method), factors

    if (make is oracles or not upper.all()) and maximise(np.zeros(0), rows, lower, upper) is None:
        with pytest.raises(sm.InfeasibleError):
            solve(scores.whole())
        return "infeasible"
    try:
        solution, factors = solve(scores.whole())
    except sm.ConvergenceError as error:
        # With real coefficients, one huge score can trade against the next at any rate.
        hazards = len(scores.sizes) + (0 < temperature < 1e-3) + sketch.has_parallel_rows
        if sketch.has_matrix and hazards > 1 and "nearly tie" in str(error):
            return "refused"
        raise
    scored = [factor for factor in factors if factor in solution.extra_marginals]
    point = join([solution.marginals, *(solution.extra_marginals[factor] for factor in scored)])
    assert ((point >= -TOLERANCE) & (point <= upper[: len(point)] + TOLERANCE)).all(), "the marginals are out of bounds"
    if sketch.hidden:
        near = np.append(point - 1e-7, lower[len(point) :]), np.append(point + 1e-7, upper[len(point) :])
        assert maximise(np.zeros(0), rows, *near) is not None, "the marginals are infeasible"
    else:
        assert np.maximum(rows[1] - rows[0] @ point, rows[0] @ point - rows[2]).max() <= TOLERANCE, "infeasible"
    # Each level of huge scores must be at its best, and the smaller ones choose only among such points.
    for (size, smaller), signs in zip(itertools.pairwise([*scores.sizes, 100]), scores.signs, strict=True):
        best, gentlest, rows, lower, upper = best_face(signs, rows, lower, upper)
        if size / smaller * gentlest < 10:  # Smaller scores can outweigh this level along that edge.
            return "feasible"
        assert best - signs @ point <= TOLERANCE, f"huge scores lose {best - signs @ point:.2g}"
    slopes = np.where(scores.moderate > -np.inf, scores.moderate, 0)
    slopes[:n_parts] -= temperature * point[:n_parts]
    gap = maximise(slopes, rows, lower, upper) - product(slopes, point)
    assert gap <= TOLERANCE, f"the duality gap is {gap:.2g}"
    check_value(solution.value, scores, point, n_parts, temperature)
    if temperature < 1e-3:
        return "value"

    def multiply(direction):
        first, *extras = split(direction, shapes)
        return solution.vjp(first, dict(zip(scored, extras, strict=True)))

    def both_marginals(flat):
        found = solve(flat)[0]
        return found.marginals, join([[], *found.extra_marginals.values()])

    smooth = check_gradient(rng, both_marginals, scores, solution.marginals, multiply, temperature)
    return "gradient" if smooth else "kink"
