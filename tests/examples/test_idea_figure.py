"""The picture of the manual's first page shows what it says."""

import itertools

import idea_figure
import networkx as nx
import numpy as np
from numpy.testing import assert_allclose


def test_the_panels_match_an_enumeration_of_the_trees(tmp_path):
    trees = [
        np.eye(6)[list(heads)]
        for heads in itertools.product(range(6), repeat=5)
        if heads.count(0) == 1 and nx.is_arborescence(nx.DiGraph(zip(heads, range(1, 6), strict=True)))
    ]
    scores = idea_figure.arc_scores().numpy()
    weights = np.exp([(tree * scores).sum() for tree in trees])
    best, second = (trees[i] for i in np.argsort(-weights)[:2])
    # The two trees differ in one arc, whose scores are 0.2 apart, so sparsemax gives them 0.6 and 0.4.
    expected = [best, np.average(trees, 0, weights), 0.6 * best + 0.4 * second]
    assert_allclose([answer.numpy() for answer in idea_figure.three_answers().values()], expected, atol=1e-9)

    idea_figure.main(["--output", str(tmp_path / "idea.png")])
    assert (tmp_path / "idea.png").read_bytes().startswith(b"\x89PNG")
