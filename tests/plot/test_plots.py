"""The pictures show the right numbers in the right places, and any label as it was written."""

import io
import itertools
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Circle, PathPatch, Polygon
from support.cases import each_case

import sparsemap as sm
from sparsemap import plot

matplotlib.use("Agg")

AWKWARD = ["$x^$", r"\frac_%&", "Donaudampfschifffahrtsgesellschaftskapitän", "звёзды", r"\$5"]
EVEN = np.zeros((5, 5))
FORK = [(0, 1), (0, 2), (1, 3), (2, 3), (3, 4)]


def star_graph(labels):
    graph = sm.FactorGraph()
    u = graph.variable(len(labels))
    graph.add(sm.Xor(u))
    graph.add(sm.Pair(u[:-1], ~u[1:], 0.1))
    graph.solve()
    return graph


PICTURES = {
    "tree": lambda words, **options: plot.tree(sm.DepTree(EVEN).solve(), words, **options),
    "matching": lambda words, **options: plot.matching(sm.Matching(EVEN).solve(), words, words, **options),
    "spans": lambda words, **options: plot.spans(sm.Segments(np.zeros((5, 1, 5))).solve(), words, words, **options),
    "lattice": lambda words, **options: plot.lattice(sm.Sequence(EVEN, EVEN).solve(), words, words, **options),
    "path": lambda words, **options: plot.path(sm.Path(EVEN[0], FORK).solve(), words, **options),
    "distribution": lambda words, **options: plot.distribution(sm.DepTree(EVEN).solve(), words, **options),
    "factor_graph": lambda words, **options: plot.factor_graph(star_graph(words), [words], **options),
}


@pytest.fixture(params=PICTURES)
def picture(request):
    return PICTURES[request.param]


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(figsize=(4, 3), dpi=150)).figure.add_subplot()


def texts(ax):
    return [text.get_text() for text in ax.texts]


def nearest(ax, labels, axis, coordinate):
    candidates = [text for text in ax.texts if text.get_text() in labels]
    return min(candidates, key=lambda text: abs(text.get_position()[axis] - coordinate)).get_text()


@pytest.mark.parametrize("own_axes", [False, True])
def test_labels_fit_and_do_not_overlap(picture, ax, own_axes):
    drawn = picture(AWKWARD, ax=ax if own_axes else None)
    assert (drawn is ax) == own_axes
    drawn.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in drawn.texts if text.get_text() in AWKWARD]
    assert len(boxes) >= len(AWKWARD)
    assert all(drawn.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    pyplot.close("all")


def test_labels_stay_plain_text_under_usetex(picture, ax):
    saved = io.BytesIO()
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "none"}):
        picture([*AWKWARD[:-1], "\n"], ax=ax).figure.savefig(saved, format="svg")
    assert {*AWKWARD[:-1], r"\n"} <= set(ElementTree.fromstring(saved.getvalue()).itertext())


@pytest.mark.filterwarnings("error")
def test_a_font_is_found_for_characters_that_the_default_lacks(ax):
    kana = "\N{HIRAGANA LETTER NO}"  # in the STIX fonts, which come with matplotlib, but not in DejaVu Sans
    plot.tree([[1.0]], [kana], ax=ax).figure.canvas.draw()
    assert kana in texts(ax)


@pytest.mark.parametrize("form", [lambda s: s, lambda s: s.marginals, lambda s: s.marginals.detach().numpy()])
def test_arcs_join_head_to_dependent_and_thicken_with_their_marginals(ax, form):
    scores, words = torch.zeros(2, 4, 4), ["a", "b", "c"]
    scores[1, :3, :3] = torch.tensor([[0, 1, 0], [0, 1, 0], [0.25, 0.75, 0]])
    plot.tree(form(sm.DepTree(scores.requires_grad_(), lengths=[4, 3]).solve()), words, item=1, ax=ax)
    arcs = {
        "".join(nearest(ax, words, 0, x) for x in patch.get_path().vertices[[0, -1], 0]): patch.get_linewidth()
        for patch in ax.patches
        if isinstance(patch, PathPatch)
    }
    assert set(arcs) == {"bb", "ba", "bc", "ac"}
    assert arcs["ac"] < arcs["bc"] < arcs["ba"] == arcs["bb"]
    tips = [nearest(ax, words, 0, patch.get_xy()[0, 0]) for patch in ax.patches if isinstance(patch, Polygon)]
    assert sorted(tips) == ["a", "b", "c", "c"]
    assert sorted(texts(ax)) == [".25", ".75", "a", "b", "c", "root"]


def test_a_threshold_hides_faint_arcs(ax):
    plot.tree([[0.9, 0.1], [0.9, 0.1]], threshold=0.2, ax=ax)
    assert sorted(texts(ax)) == [".90", "1", "2", "root .90"]


def test_a_map_shows_each_weight_in_its_cell_and_leaves_zeros_blank(ax):
    attention = np.zeros((2, 3, 3, 4))
    attention[1, 2, :2, :3] = [[0.999, 0, 0.001], [0, 1, 0]]
    plot.matching(attention, ["a", "b"], ["x", "y", "z"], item=(1, 2), ax=ax)
    cells = {
        nearest(ax, ["a", "b"], 1, text.get_position()[1]) + nearest(ax, ["x", "y", "z"], 0, text.get_position()[0]): n
        for text in ax.texts
        if not (n := text.get_text()).isalpha()
    }
    assert cells == {"ax": ">.99", "az": "<.01", "by": "1"}
    blank = (ax.collections[0].get_array() == 1).all(-1)[::-1]
    assert blank.tolist() == [[False, True, False], [True, False, True]]


def test_a_large_map_has_a_key_in_place_of_numbers(ax):
    plot.matching(np.full((2, 30), 1 / 30), ["a", "b"], ["x"] * 30, ax=ax)
    assert set(texts(ax)) == {"a", "b", "x", "0", "1"}


def test_a_lattice_shows_marginals_as_areas(ax):
    words, tags = ["a", "b"], [f"T{i}" for i in range(20)]
    marginals = np.zeros((3, 20))
    marginals[0, 3], marginals[1, [3, 7]] = 1, (0.75, 0.25)
    plot.lattice(marginals, words, tags, ax=ax)
    areas = {
        (nearest(ax, words, 0, disc.center[0]), nearest(ax, tags, 1, disc.center[1])): disc.radius**2
        for disc in ax.patches
        if isinstance(disc, Circle)
    }
    whole = areas["a", "T3"]
    assert areas == pytest.approx({("a", "T3"): whole, ("b", "T3"): 0.75 * whole, ("b", "T7"): 0.25 * whole})
    assert set(texts(ax)) & set(tags) == {"T3", "T7"}


@pytest.mark.parametrize("alone", [True, False])
def test_a_lattice_joins_the_tags_that_occur_together(ax, alone):
    # Both tags are even at both words, but the transitions make them alternate.
    graph = sm.FactorGraph(batch_dims=1)
    u = graph.variable_from(np.zeros((2, 2, 2)))
    graph.add(sm.Sequence(u, -np.eye(2)[None]))
    graph.add(sm.Budget(u, 2))
    solution = (sm.Sequence(np.zeros((2, 2, 2)), -np.eye(2)) if alone else graph).solve()
    plot.lattice(solution, ["a", "b"], ["X", "Y"], item=1, ax=ax)
    lines = [patch.get_path().vertices for patch in ax.patches if isinstance(patch, PathPatch) and patch.zorder > 0]
    assert sorted("".join(nearest(ax, ["X", "Y"], 1, y) for y in line[:, 1]) for line in lines) == ["XY", "YX"]


def test_a_labelled_tree_has_an_arc_for_each_relation(ax):
    scores = np.zeros((2, 2, 3))
    scores[0, 0, 0], scores[1, 0, 1:] = 1, (0.75, 0.25)
    plot.tree(sm.DepTree(scores, labelled=True).solve(), ["a", "b"], ["top", "obj", "obl"], ax=ax)
    assert sorted(texts(ax)) == ["a", "b", "obj .75", "obl .25", "top"]


def table_of(ax):
    rows = itertools.groupby(ax.texts, lambda text: round(text.get_position()[1] / 22 - 0.35))
    return [" ".join(text.get_text() for text in row) for _, row in rows]


def spans(*more):
    scores = np.eye(3)
    scores[0, 2] = 1
    scores[[0, 1], [1, 2]] = more
    return scores


@pytest.mark.parametrize(
    ("factor", "columns", "rows"),
    [
        (sm.DepTree([[0, 1, 0], [0, 1, 0], [0.25, 0.75, 0]]), None, [".75 b root b", ".25 b root a:1"]),
        (sm.Matching([[1, 0], [0, 0], [-9, -9]]), ["x", "y"], [".75 x y ·", ".25 y x ·"]),
        (sm.Sequence([[9, 0], [0.5, 1], [0, 9]], EVEN[:2, :2]), ["x", "y"], [".75 x y y", ".25 x x y"]),
        (sm.SpanTree(spans(0.25, 0.75)), None, [".75 [a [b a]]", ".25 [[a b] a]"]),
        (sm.Ranking([3, 1.25, 1.75, np.nan], lengths=3), None, [".75 3 1 2", ".25 3 2 1"]),
        (sm.Xor(torch.tensor([0.5, -9, 1], requires_grad=True)), None, [".75 · · 1", ".25 1 · ·"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_distribution_lists_its_structures(ax, factor, columns, rows):
    plot.distribution(factor.solve().distribution(), ["a", "b", "a"], columns, ax=ax)
    assert table_of(ax) == ["probability a b a", *rows]


def test_the_unlisted_structures_of_an_item_are_added_up(ax):
    plot.distribution(sm.Xor([[9, 0, 0], [0.2, 0.5, 0.3]]).topk_sparsemax(3), top=1, item=1, ax=ax)
    assert table_of(ax) == ["probability 0 1 2", ".50 · 1 ·", ".50 2 more"]


def test_spans_show_their_labels_and_marginals(ax):
    scores = np.zeros((2, 4, 2, 2))
    scores[1, 0, 0, 0], scores[1, 1, 1] = 5, (5.2, 5)
    solution = sm.Segments(scores, lengths=[4, 3]).solve()
    plot.spans(solution, ["in", "New", "York"], ["LOC", "ORG"], item=1, ax=ax)
    xs = {text.get_text(): text.get_position()[0] for text in ax.texts}
    assert xs.keys() == {"in", "New", "York", "LOC", "LOC .60", "ORG .40"}
    assert xs["in"] == pytest.approx(xs["LOC"]) and xs["New"] < xs["ORG .40"] < xs["York"]
    with pytest.raises(TypeError, match="expected the Solution"):
        plot.spans(solution.marginals)


def test_a_bracketing_is_listed_without_its_null_spans(ax):
    scores = np.tile([5, 0, 0], (3, 3, 1))
    scores[0, 2, 1] = scores[1, 2, 2] = 9
    plot.distribution(sm.SpanTree(scores, labelled=True, null_label=0).solve(), [*"abc"], ["", "S", "VP"], ax=ax)
    assert table_of(ax)[1] == "1 [S a [VP b c]]"


@each_case()
def test_different_structures_of_any_factor_look_different(ax, case, rng):
    factor = case.build(*case.draw(rng, (2,), scale=0.5))
    if not case.has_oracle:
        with pytest.raises(ValueError, match="no distribution"):
            plot.distribution(factor.solve(), item=1, ax=ax)
        return
    plot.distribution(factor.solve(), item=1, top=3, ax=ax)
    rows = [row.partition(" ")[2] for row in table_of(ax)[1:]]
    assert rows and len(set(rows)) == len(rows)


def test_a_factor_graph_shows_ranks(ax):
    graph = sm.FactorGraph()
    graph.add(sm.Ranking(graph.variable_from([9.0, 0.0, 0.0, 5.0])))
    graph.solve()
    assert texts(plot.factor_graph(graph, ax=ax))[1::2] == ["4", "1.50", "1.50", "3"]


def test_a_factor_graph_shows_values_and_negations(ax):
    graph = sm.FactorGraph()
    u = graph.variable_from([1.0, 0.5, 2.0])
    graph.add(sm.Xor(u[:2]))
    graph.add(sm.Or([u[2], ~u[0]]))
    graph.solve()
    plot.factor_graph(graph, ax=ax)
    assert texts(ax) == ["u[0]", ".75", "u[1]", ".25", "u[2]", "1", "Xor", "Or"]
    styles = [patch.get_linestyle() for patch in ax.patches if isinstance(patch, PathPatch)]
    assert sorted(styles) == ["-", "-", "-", "--"]


@pytest.mark.parametrize("draw", [plot.tree, plot.matching, plot.lattice])
def test_an_empty_item_gives_an_empty_picture(ax, draw):
    draw(np.zeros((0, 0)), ax=ax).figure.canvas.draw()
    assert not texts(ax)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.tree(sm.DepTree(EVEN)), TypeError, "solve it first"),
        (lambda: plot.tree(EVEN - 1), ValueError, "if these are scores"),
        (lambda: plot.matching(EVEN + np.nan), ValueError, "finite"),
        (lambda: plot.tree(np.ones((2, 5))), ValueError, r"\(n, n \+ 1\)"),
        (lambda: plot.tree(np.ones((2, 3))), ValueError, "hangs from itself"),
        (lambda: plot.tree(sm.Matching(EVEN).solve()), ValueError, "one DepTree"),
        (lambda: plot.lattice([0.5, 0.5]), ValueError, "at least 2 axes"),
        (lambda: plot.matching(EVEN + 0.2, ["a"]), ValueError, "expected 5 row labels"),
        (lambda: plot.factor_graph(star_graph(range(300))), ValueError, "1 to 400"),
        (lambda: plot.factor_graph(star_graph("ab"), [["a"]]), ValueError, r"labels of shape \(2,\)"),
        (lambda: plot.tree(np.eye(2), None, ["a"]), ValueError, "labelled DepTree"),
        (lambda: plot.distribution(EVEN), TypeError, "expected a Distribution"),
        (lambda: plot.distribution(sm.Xor([1.0]).solve(), top=0), ValueError, "at least 1"),
        (lambda: plot.factor_graph(sm.DepTree(EVEN)), TypeError, "expected a FactorGraph"),
    ],
)
def test_bad_input(draw, error, message):
    with pytest.raises(error, match=message):
        draw()


@pytest.mark.parametrize("package", ["matplotlib", "networkx"])
def test_only_the_plots_need_their_packages(package):
    code = f"import sys; sys.modules[{package!r}] = None; import sparsemap; print('imported'); import sparsemap.plot"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.stdout == "imported\n"
    assert "pip install" in result.stderr and package in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(("mass", "numbers"), [(400, {"300", "100"}), (0.004, {".003", ".001"})])
def test_a_transport_plan_shows_masses_of_any_size(mass, numbers):
    plan = sm.Transport(mass * np.eye(2) / 2, mass, mass).solve()
    ax = plot.matching(plan, ["a", "b"], ["c", "d"], ax=Figure().subplots())
    assert {text.get_text() for text in ax.texts} == numbers | set("abcd")
