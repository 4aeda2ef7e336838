"""One small instance of each factor, with all of its structures written out.

A line in CASES puts a factor through the whole contract suite: solving, gradients, losses, distributions, the k best,
extreme scores, padding, copies, plots, and graphs with other factors. `pytest -k NAME` runs all that for one case.
"""

import inspect
import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import sparsemap as sm
from support.reference import (
    Polytope,
    alignments,
    arcs_of,
    bit_vectors,
    graph_paths,
    indicator,
    label_charts,
    matchings,
    one_hot,
    segmentations,
    segments_of,
    siblings_of,
    span_trees,
    trees,
)


class Padding(NamedTuple):
    """How an item lies in a padded array.

    `place` takes the indices of the real positions: one array, or two if the factor takes `lengths=(rows, cols)`.
    For the scores and then each array of extra scores, it returns the indices of the real entries along the first
    axes. Any further axes are not padded. Positions run along the first axis of the scores and of the compact form,
    and columns along the second axis of the scores.
    """

    place: Callable
    gaps: bool = True  # A mask with gaps gives the same as closing the gaps.
    any_length: bool = True  # The case's `build` is feasible at every length, and not only at its own.
    sheds: bool = True  # In a graph, masked variables leave the structure. Otherwise they stay in it as zeros.
    blank: int = 0  # The compact form holds this at a padded position.

    @property
    def sides(self):
        return len(inspect.signature(self.place).parameters)


POSITIONS = Padding(lambda positions: [(positions,)])
SQUARE = Padding(lambda words: [(words, words)])
TWO_SIDES = Padding(lambda rows, cols: [(rows, cols)])


class Case(NamedTuple):
    name: str
    build: Callable  # It makes the factor from the scores, any extra scores, and `lengths=` or `mask=`.
    compact: list  # These are all the structures, in compact form.
    parts: list  # For the scores and each array of extra scores, this has the parts of every structure.
    padding: Padding | None  # It is None if the factor takes no lengths.
    has_oracle: bool = True  # The factor has a MAP oracle, and so distributions.
    zero_one: bool = True  # The factor knows that its parts are 0 or 1, so it has `topk` and may be negated.
    read_gold: Callable = np.asarray  # It clears the entries of a compact form that the factor ignores.
    # For a part's index, the entries of the compact form that can rule it out. By default those are in its row.
    evidence: Callable | None = None

    @property
    def has_topk(self):
        return self.has_oracle and self.zero_one

    @property
    def has_whole_parts(self):
        return all((part == np.round(part)).all() for part in self.parts)

    @property
    def vertices(self):
        return self.parts[0].reshape(len(self.compact), -1)

    def indices_of(self, structures):
        known = {np.array(compact, float).tobytes(): i for i, compact in enumerate(self.compact)}
        return np.array([known[np.asarray(structure, float).tobytes()] for structure in structures], int)

    def draw(self, rng, batch=(), scale=1.0):
        return [scale * rng.normal(size=batch + part.shape[1:]) for part in self.parts]

    def structure_scores(self, arrays, skip=0):
        total = np.zeros(len(self.compact))
        for part, array in zip(self.parts[skip:], arrays[skip:], strict=True):
            total += (part * np.where(part == 0, 0, array)).reshape(len(total), -1).sum(1)
        return total

    def polytope(self, arrays, literals=None):
        literals = np.arange(self.vertices.shape[1]) if literals is None else literals
        return Polytope(literals, self.vertices, self.structure_scores(arrays, skip=1))


def case(name, build, compact, *encoders, padding, **traits):
    """Each encoder maps one structure to its parts: first those of the scores, then those of each extra array."""
    parts = [np.array([encode(structure) for structure in compact], float) for encode in encoders]
    return Case(name, build, compact, parts, padding, **traits)


def arc_padding(layout):
    return Padding(lambda words: [(words, np.append(0, words + 1))]) if layout == "root column" else SQUARE


def tree(n, projective, single_root, layout="square"):
    name = f"tree{'-projective' * projective}{'-single' * single_root}-{layout}"
    build = partial(sm.DepTree, projective=projective, single_root=single_root)
    return case(
        name, build, trees(n, projective, single_root), partial(arcs_of, layout=layout), padding=arc_padding(layout)
    )


def matching(n, m, is_partial):
    build = partial(sm.Matching, partial=is_partial)
    return case(
        f"matching-{n}x{m}{'-partial' * is_partial}",
        build,
        matchings(n, m, is_partial),
        partial(one_hot, size=m),
        padding=TWO_SIDES._replace(blank=-1),
    )


def transport(name, shape, rows, cols, padding, **options):
    """Whole masses give whole vertices."""
    amounts = range(options.get("capacity", rows) + 1)
    lines = [line for line in itertools.product(amounts, repeat=shape[1]) if sum(line) == rows]
    plans = np.array(list(itertools.product(lines, repeat=shape[0])))
    meets_cols = plans.sum(1) == cols if options.get("exact", True) else plans.sum(1) <= cols
    plans = list(plans[meets_cols.all(1)])
    build = partial(sm.Transport, rows=rows, cols=cols, **options)
    return case(f"transport-{name}", build, plans, np.array, padding=padding, has_oracle=False, zero_one=False)


def labelled_tree(n, n_labels, projective, layout):
    return case(
        f"tree-labelled{'-projective' * projective}-{layout}",
        partial(sm.DepTree, projective=projective, labelled=True),
        [
            np.column_stack([heads, labels])
            for heads in trees(n, projective, True)
            for labels in itertools.product(range(n_labels), repeat=n)
        ],
        lambda arcs: arcs_of(arcs[:, 0], layout)[..., None] * one_hot(arcs[:, 1], n_labels)[:, None],
        padding=arc_padding(layout),
    )


def sibling_tree(n, single_root, layout, n_labels=None):
    plain = labelled_tree(n, n_labels, True, layout) if n_labels else tree(n, True, single_root, layout)
    triples = [siblings_of(np.reshape(each, (n, -1))[:, 0], layout) for each in plain.compact]

    def place(words):
        ((rows, cols),) = plain.padding.place(words)
        return [(rows, cols), (rows, cols, cols)]

    return plain._replace(
        name=plain.name.replace("tree", "tree-siblings"),
        build=lambda scores, siblings, **options: plain.build(scores, siblings=siblings, **options),
        parts=[*plain.parts, np.array(triples)],
        padding=Padding(place),
    )


def within(budget, exact):
    return lambda count: count == budget if exact else count <= budget


def budgeted_matching(n, m, budget, exact):
    return case(
        f"matching-{n}x{m}-budget{'-exact' * exact}",
        partial(sm.Matching, budget=budget, exact=exact),
        [columns for columns in matchings(n, m, True) if within(budget, exact)(sum(c >= 0 for c in columns))],
        partial(one_hot, size=m),
        padding=TWO_SIDES._replace(any_length=not exact, blank=-1),
    )


def highlights(n, budget, exact=False):
    return case(
        f"highlights-{budget}{'-exact' * exact}",
        partial(sm.Highlights, budget=budget, exact=exact),
        bit_vectors(n, lambda bits: within(n if budget is None else budget, exact)(sum(bits))),
        np.array,
        lambda bits: np.multiply(bits[:-1], bits[1:]),
        padding=Padding(lambda positions: [(positions,), (positions[1:] - 1,)], any_length=not exact),
    )


def span_tree(n):
    charts = [indicator(spans, (n, n)) for spans in span_trees(0, n - 1)]
    return case("span-tree", sm.SpanTree, charts, np.array, padding=SQUARE, read_gold=np.triu)


def labelled_span_tree(n, n_labels):
    return case(
        "span-tree-labelled",
        partial(sm.SpanTree, labelled=True),
        label_charts(n, n_labels),
        lambda chart: chart[..., None] == np.arange(n_labels),
        padding=SQUARE._replace(blank=-1),
        read_gold=lambda chart: np.triu(chart + 1) - 1,
    )


def alignment(n, m, steps="dtw", band=None):
    name = f"alignment{'-monotonic' * (steps != 'dtw')}{'-band' * (band is not None)}"
    build, paths = partial(sm.Alignment, steps=steps, band=band), alignments(n, m, steps, band)
    if steps == "dtw":
        return case(name, build, paths, np.array, padding=TWO_SIDES)
    columns = [path.argmax(1) for path in paths]
    return case(name, build, columns, partial(one_hot, size=m), padding=TWO_SIDES._replace(any_length=False))


def path():
    """The edges are out of order. One is there twice, one is a dead end, and one comes from another source."""
    edges = [(4, 5), (0, 1), (1, 4), (0, 4), (1, 2), (2, 5), (2, 4), (0, 2), (1, 4), (2, 3), (6, 1)]
    return case("path", partial(sm.Path, edges=edges, target=5), graph_paths(edges, 0, 5), np.array, padding=None)


def ranking(n):
    ranks = list(itertools.permutations(range(1, n + 1)))
    return case("ranking", sm.Ranking, ranks, np.array, padding=POSITIONS, zero_one=False)


def best_listed(parts, *scores):
    best = np.argmax(sum(np.tensordot(part, score, score.ndim) for part, score in zip(parts, scores, strict=True)))
    return parts[0][best] if len(parts) == 1 else tuple(part[best] for part in parts)


def enumerating_oracle(*parts):
    return partial(best_listed, parts)


def custom(name, *parts):
    def build(scores, *extra, **options):
        batch_dims = scores.ndim - parts[0].ndim + 1
        listed = parts[0]
        if "lengths" not in options:
            # Only lengths crop what the oracle sees. Any further variables are 0 in every structure.
            spare = np.subtract(scores.shape[batch_dims:], listed.shape[1:])
            listed = np.pad(listed, [(0, count) for count in (0, *spare)])
        return sm.Custom(scores, enumerating_oracle(listed, *parts[1:]), *extra, batch_dims=batch_dims, **options)

    extras = [()] * (len(parts) - 1)
    place = (lambda rows, cols: [(rows, cols), *extras]) if parts[0].ndim == 3 else (lambda rows: [(rows,), *extras])
    padding = Padding(place, gaps=False, any_length=False, sheds=False)
    return Case(f"custom-{name}", build, list(parts[0]), list(parts), padding, zero_one=False)


def real_vertices(count, *shapes):
    """Random parts that are sparse and not negative. Those of the scores lie on a sphere, so each is a vertex."""
    rng = np.random.default_rng(0)
    parts = [rng.random((count, *shape)) * (rng.random((count, *shape)) < 0.6) for shape in shapes]
    parts[0].reshape(count, -1)[np.arange(count), np.arange(count) % parts[0][0].size] += rng.random(count)
    parts[0] *= 2 / np.sqrt((parts[0] ** 2).sum(tuple(range(1, parts[0].ndim)), keepdims=True))
    return parts


def sequence(n, k, shared):
    def steps(tags):
        pairs = np.einsum("ti,tj->tij", one_hot(tags[:-1], k), one_hot(tags[1:], k))
        return pairs.sum(0, keepdims=True) if shared else pairs

    return case(
        f"sequence{'-shared' * shared}",
        lambda scores, start, end, transitions, **options: sm.Sequence(
            scores, transitions, start=start, end=end, **options
        ),
        list(itertools.product(range(k), repeat=n)),
        partial(one_hot, size=k),
        lambda tags: one_hot(tags, k)[0],
        lambda tags: one_hot(tags, k)[-1],
        steps,
        padding=Padding(lambda positions: [(positions,), (), (), () if shared else (positions[1:] - 1,)]),
    )


def segments(n, widths, k, with_transitions):
    def parts(compact):
        return indicator(segments_of(compact), (n, widths, k))

    def steps(compact):
        labels = one_hot([label for _, _, label in segments_of(compact)], k)
        return labels[:-1].T @ labels[1:]

    return case(
        f"segments{'-transitions' * with_transitions}",
        sm.Segments,
        segmentations(n, widths, k),
        *[parts, steps][: 1 + with_transitions],
        padding=Padding(lambda positions: [(positions,), ()][: 1 + with_transitions], gaps=False),
        evidence=lambda first, width, _: [*range(2 * first, 2 * (first + width + 1)), 2 * (first + width) + 3],
    )


def pairs(n):
    return case(
        "pair",
        lambda scores, weights, **options: sm.Pair(scores[..., 0], scores[..., 1], weights, **options),
        [np.reshape(bits, (n, 2)) for bits in bit_vectors(2 * n, lambda _: True)],
        np.array,
        lambda both: both.prod(1),
        padding=Padding(lambda positions: [(positions,), (positions,)]),
    )


def table(*sizes):
    ends = np.cumsum((0, *sizes))
    return case(
        "table",
        lambda scores, cells: sm.Table([scores[..., a:b] for a, b in itertools.pairwise(ends)], cells),
        bit_vectors(ends[-1], lambda bits: all(sum(bits[a:b]) == 1 for a, b in itertools.pairwise(ends))),
        np.array,
        lambda bits: np.prod(np.meshgrid(*np.split(bits, ends[1:-1]), indexing="ij"), axis=0),
        padding=None,
    )


def rule(build, accepts, padding=POSITIONS, **traits):
    return build, accepts, {"padding": padding, **traits}


# An input that is 0 decides these gates, so masking one in a graph is not the same as leaving it out.
GATE = POSITIONS._replace(sheds=False)
COSTS = [4, 6, -2, 8, 2, 12]
VECTOR_RULES = {
    "budget": rule(partial(sm.Budget, budget=2), lambda bits: sum(bits) <= 2),
    "budget-exact": rule(
        partial(sm.Budget, budget=2, exact=True), lambda bits: sum(bits) == 2, POSITIONS._replace(any_length=False)
    ),
    "bits": rule(sm.BitVector, lambda _: True),
    "xor": rule(sm.Xor, lambda bits: sum(bits) == 1),
    "or": rule(sm.Or, any),
    "at-most-one": rule(sm.AtMostOne, lambda bits: sum(bits) <= 1),
    "imply": rule(sm.Imply, lambda bits: bits[-1] or not all(bits[:-1]), GATE),
    "xor-out": rule(sm.XorOut, lambda bits: sum(bits[:-1]) == bits[-1], GATE),
    "or-out": rule(sm.OrOut, lambda bits: any(bits[:-1]) == bits[-1], GATE),
    "and-out": rule(sm.AndOut, lambda bits: all(bits[:-1]) == bits[-1], GATE),
    # Unit costs and a matrix of intervals have 0/1 vertices, so these can be enumerated too.
    "knapsack": rule(partial(sm.Knapsack, costs=0.5, budget=1), lambda bits: sum(bits) <= 2, has_oracle=False),
    "knapsack-integral": rule(
        lambda scores, **options: sm.Knapsack(scores, np.resize(COSTS, scores.shape[-1]), 9, True, **options),
        lambda bits: np.resize(COSTS, len(bits)) @ bits <= 9,
        POSITIONS._replace(gaps=False),
    ),
    "linear": rule(
        lambda scores, **options: sm.Linear(scores, np.tri(scores.shape[-1])[[1, -1]], [0, 1], [1, 2], **options),
        lambda bits: sum(bits[:2]) <= 1 and 1 <= sum(bits) <= 2,
        POSITIONS._replace(gaps=False, any_length=False),
        has_oracle=False,
    ),
}


def vector(name, n):
    build, accepts, traits = VECTOR_RULES[name]
    return case(name, build, bit_vectors(n, accepts), np.array, **traits)


CASES = [
    *(tree(4, projective, single_root) for projective in (False, True) for single_root in (False, True)),
    tree(4, False, True, "root column"),
    tree(3, True, False, "root column"),
    *(matching(n, m, is_partial) for n, m in ((3, 3), (2, 4), (4, 3)) for is_partial in (False, True)),
    sequence(3, 4, shared=True),
    sequence(4, 3, shared=False),
    labelled_tree(3, 2, False, "square"),
    labelled_tree(3, 2, True, "root column"),
    sibling_tree(4, True, "square"),
    sibling_tree(4, False, "root column"),
    sibling_tree(3, True, "square", n_labels=2),
    budgeted_matching(3, 4, 2, exact=False),
    budgeted_matching(4, 3, 2, exact=True),
    transport("counts", (3, 3), 4, 4, TWO_SIDES._replace(any_length=False)),
    transport("routing", (4, 3), 2, 3, TWO_SIDES._replace(any_length=False), exact=False, capacity=1),
    highlights(6, 3),
    highlights(6, 3, exact=True),
    highlights(5, None),
    span_tree(5),
    labelled_span_tree(3, 2),
    segments(4, 2, 2, with_transitions=True),
    segments(4, 3, 2, with_transitions=False),
    alignment(3, 4),
    alignment(4, 4, band=1),
    alignment(6, 3, "monotonic"),
    path(),
    ranking(4),
    custom("bits", np.array(bit_vectors(5, lambda bits: sum(bits) % 2 == 0), float)),
    custom("real", *real_vertices(14, (2, 3), (2,))),
    pairs(3),
    table(2, 3, 2),
    *(vector(name, 5) for name in VECTOR_RULES),
]


def each_case(where=lambda case: True, cases=CASES):
    """Runs a test on every case that meets the condition."""
    return pytest.mark.parametrize("case", list(filter(where, cases)), ids=lambda case: case.name)
