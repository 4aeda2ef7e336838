"""Random problems of every kind, each checked by a certificate. `choose` picks one of a list of options.

Hypothesis makes the choices in engines/test_properties.py. Medium problems are in stress/.
"""

import itertools
from functools import cache, partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import sparsemap as sm
from support import cases
from support.random_graphs import RandomGraph
from support.reference import distance_to_hull, solve_lp

FILL = -1e15
SCALES = [1, 0, 1e-6, 0.05, 0.3, 4, 1e3, 1e6, 1e9, 1e15]


def custom(n):
    """One variable is on. Unlike an oracle that enumerates, this one works at any length."""
    build = partial(sm.Custom, oracle=lambda s: (s == s.max()).cumsum() * (s == s.max()) == 1)
    return cases.case(
        "custom",
        lambda s, **k: build(s, batch_dims=s.ndim - 1, **k),
        list(np.eye(n)),
        np.array,
        padding=cases.POSITIONS,
        zero_one=False,
    )


def with_rule(make, *options):
    return [lambda n, values=values: make(n, *values) for values in itertools.product(*options)]


BOTH = (False, True)
# Each function makes the case of a given length, and comes with the greatest length to try.
FAMILIES = [
    (cache(make), longest)
    for makers, longest in [
        (with_rule(cases.tree, BOTH, BOTH, ("square", "root column")), 5),
        (with_rule(cases.labelled_tree, (1, 3), BOTH, ("square",)), 3),
        (with_rule(cases.matching, (1, 3, 4), BOTH), 4),
        (with_rule(cases.budgeted_matching, (3,), (0, 1, 2), BOTH), 4),
        (with_rule(cases.sequence, (1, 3), BOTH), 5),
        (with_rule(cases.highlights, (None, 1, 3), (False,)) + with_rule(cases.highlights, (1, 3), (True,)), 7),
        (with_rule(cases.alignment, (1, 4)), 4),
        ([cases.span_tree, cases.ranking, custom], 5),
        ([cases.pairs], 3),
        ([partial(cases.vector, name) for name in cases.VECTOR_RULES if name != "linear"], 7),
    ]
    for make in makers
]


def corner(part):
    """The slices that crop an item to a case of a shorter length."""
    return tuple(map(slice, part.shape[1:]))


def draw_scores(choose, rng, case, batch):
    scale, tied, fill = choose(SCALES), choose(BOTH), choose([None, -np.inf, FILL, None])
    arrays = [scale * (np.round(array) if tied else array) for array in case.draw(rng, batch)]
    fill = None if fill == FILL and scale > 1e9 else fill  # Beside such scores, a fill is an ordinary score.
    if choose(BOTH):
        arrays = [array + rng.normal(size=array.shape) for array in arrays]
    return arrays if fill is None else [np.where(rng.random(a.shape) < 0.15, fill, a) for a in arrays]


def as_given(choose, arrays):
    """Converts the arrays to a chosen library, precision and memory layout. Also returns that precision's epsilon."""
    dtype, layout, library = choose([np.float64, np.float32]), choose(["C", "F", "gaps"]), choose(["numpy", "torch"])
    if layout == "gaps":
        arrays = [np.repeat(array.astype(dtype), 2, -1)[..., ::2] for array in arrays]
    else:
        arrays = [array.astype(dtype, order=layout) for array in arrays]
    return [torch.from_numpy(array) if library == "torch" else array for array in arrays], np.finfo(dtype).eps


def certify(case, arrays, marginals, value, temperature, eps):
    """The marginals are a mixture of allowed structures, and their value meets the dual bound."""
    totals, u = case.structure_scores(arrays), marginals.ravel()
    allowed = totals > -np.inf
    assert distance_to_hull(u, case.vertices[allowed]) <= 1e-6 + 10 * eps, "the marginals are infeasible"
    bound = np.max(totals[allowed] - temperature * case.vertices[allowed] @ u) + temperature * u @ u / 2
    # A fill that can be avoided must cost no accuracy.
    size = u @ u + sum(
        np.abs(array[(array > -np.inf) & ((abs(bound) > 1e14) | ~np.isclose(array, FILL, 1e-7))]).sum()
        for array in arrays
    )
    assert abs(bound - value) <= 1e-8 + (30 * eps + 1e-10) * size, "the duality gap is not zero"
    if len(arrays) == 1:
        primal = u @ np.where(u == 0, 0, arrays[0].ravel()) - temperature * u @ u / 2
        assert abs(primal - value) <= 1e-8 + (30 * eps + 1e-9) * size, "the value is not that of the marginals"


def try_factor(choose, rng, batch):
    """Returns how many items were solved."""
    make, longest = choose(FAMILIES)
    feasible = [n for n in range(1, longest + 1) if make(n).compact]
    n, padded = choose(feasible), choose(BOTH)
    lengths = rng.choice([0, *(length for length in feasible if length <= n)] if padded else [n], batch)
    cases_of = {item: make(int(lengths[item])) for item in np.ndindex(batch) if lengths[item]}
    arrays = draw_scores(choose, rng, make(n), batch)
    real = np.zeros(arrays[0].shape, bool)
    for item, case in cases_of.items():
        real[item][corner(case.parts[0])] = True
    given, eps = as_given(choose, [np.where(real, arrays[0], np.nan), *arrays[1:]])
    own = {
        item: [np.asarray(array[item], float)[corner(part)] for array, part in zip(given, case.parts, strict=True)]
        for item, case in cases_of.items()
    }
    options = {"temperature": choose([1.0, 0.0, 0.3]), "method": choose(["auto", "active-set"])}
    padding = (lengths, None) if make(n).padding.sides == 2 else lengths
    factor = make(n).build(*given, lengths=padding if padded else None)
    infeasible = [item for item, case in cases_of.items() if case.structure_scores(own[item]).max() == -np.inf]
    if infeasible:
        with pytest.raises(sm.InfeasibleError):
            factor.solve(**options)
        return 0
    solution = factor.solve(**options)
    marginals, values = np.asarray(solution.marginals, float), np.asarray(solution.value, float)
    assert not marginals[~real].any()
    for item, case in cases_of.items():
        certify(case, own[item], marginals[item][corner(case.parts[0])], values[item], options["temperature"], eps)
    assert np.isfinite(np.asarray(solution.vjp(np.ones(marginals.shape)))).all()
    if make(n).has_oracle and choose(BOTH):
        dist = solution.distribution(choose([None, 5]))
        assert_allclose(
            dist.expectation(dist.parts), marginals, atol=1e-6 + 30 * eps + 1e-13 * np.abs(values).max(initial=0)
        )
    return len(cases_of)


# Each takes a way to draw scores of any shape and a length, and returns the scores and a factor's builder.
LARGER = [
    lambda draw, n: (draw(n, n), sm.DepTree),
    lambda draw, n: (draw(n, n + 1), partial(sm.DepTree, single_root=False)),
    lambda draw, n: (draw(n, n), partial(sm.DepTree, projective=True)),
    lambda draw, n: (draw(n // 2, n // 2, 3), partial(sm.DepTree, labelled=True)),
    lambda draw, n: (draw(n, n), sm.Matching),
    lambda draw, n: (draw(n + 3, n), partial(sm.Matching, partial=True)),
    lambda draw, n: (draw(n, n + 3), partial(sm.Matching, budget=n // 2, exact=n % 2)),
    lambda draw, n: (draw(2 * n, 5), partial(sm.Sequence, transitions=draw(5, 5))),
    lambda draw, n: (draw(5 * n), partial(sm.Highlights, transitions=draw(5 * n - 1), budget=3 * n, exact=n % 2)),
    lambda draw, n: (draw(3 * n), partial(sm.Highlights, transitions=draw(3 * n - 1))),
    lambda draw, n: (draw(10 * n), partial(sm.Budget, budget=n, exact=n % 2)),
    lambda draw, n: (draw(3 * n), sm.OrOut),
    lambda draw, n: (draw(n, n), sm.SpanTree),
    lambda draw, n: (draw(n, n + 5), sm.Alignment),
    lambda draw, n: (n * draw(n), sm.Ranking),
]


def try_larger(choose, rng):
    """Too large to enumerate: valid structures mix to the marginals, and the MAP oracle finds no improvement."""
    make, n, scale, tied = choose(LARGER), choose([6, 9, 14, 21, 26]), choose(SCALES[:-2]), choose(BOTH)
    scores, build = make(lambda *shape: scale * np.round(rng.normal(size=shape), 0 if tied else 15), n)
    solution = build(scores).solve(method=choose(["auto", "auto", "active-set"]))
    u, dist, slack = solution.marginals, solution.distribution(choose([None, 5])), 1e-7 + 1e-12 * scale * n
    assert_allclose(dist.expectation(dist.parts), u, atol=1e-6 * np.abs(u).max(initial=1))
    assert dist.probabilities.min() >= 0
    assert_allclose(dist.probabilities.sum(), 1)
    # A structure is valid if it passes for gold. Its loss then gives its score under the objective's gradient.
    slopes = build(np.broadcast_to(scores - u, (len(dist), *u.shape)))
    regrets = slopes.loss(dist.structures, temperature=0, reduction="none")
    assert dist.probabilities @ regrets <= slack * n, "the duality gap is not zero"
    if scale == 1e-6:  # Some structures then come within the solver's tolerance of a tie.
        return 1
    grad = rng.normal(size=u.shape)
    directions = (dist.parts - dist.parts[0]).reshape(len(dist), -1).T
    product = solution.vjp(grad).ravel()
    assert_allclose(directions @ np.linalg.lstsq(directions, product, rcond=None)[0], product, atol=1e-6)
    return 1


def try_graph(choose, rng):
    case = RandomGraph.draw(rng, 1.0, n_factors=choose([1, 2, 4, 6]))
    scale, tied, forbidden = choose(SCALES), choose(BOTH), choose([0, 0.1])
    unit = [np.where(rng.random(a.shape) < forbidden, -np.inf, np.round(a) if tied else a) for a in case.arrays]
    case = case._replace(arrays=[np.where(array == -np.inf, -np.inf, scale * array.clip(-9)) for array in unit])
    (graph, _), (scores, polytopes, rows) = case.build(), case.written_out()
    temperature, method = choose([1.0, 0.0]), choose(["auto", "active-set"])
    # The reference solver has absolute tolerances, so it gets scores of a size near 1.
    size = max(scale, temperature) or 1
    polytopes = [polytope._replace(scores=polytope.scores / size) for polytope in polytopes]
    if solve_lp(scores / size, polytopes, rows) is None:
        with pytest.raises(sm.InfeasibleError):
            graph.solve(temperature=temperature, method=method)
        return 0
    solution = graph.solve(temperature=temperature, method=method)
    u = solution.marginals
    for literals, vertices, gains in polytopes:
        seen = np.where(literals < 0, 1 - u[~literals], u[literals])
        assert distance_to_hull(seen, vertices[gains > -np.inf]) <= 1e-6, "the marginals are infeasible"
    assert all((matrix @ u <= upper + 1e-6).all() for matrix, upper in rows)
    bound = solve_lp((scores - temperature * u) / size, polytopes, rows) + temperature * u @ u / 2 / size
    assert abs(solution.value / size - bound) <= 1e-6, "the duality gap is not zero"
    assert np.isfinite(solution.vjp(u)).all()
    return 1
