"""Sibling scores on sentences too long to enumerate, against a recursion over each head's dependents."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.reference import arcs_of, siblings_of

import sparsemap as sm


def best_score(arcs, siblings, single_root):
    """Words count from 1, and both arrays have the root in column 0."""

    @functools.cache
    def side(head, previous, first, last):
        """The best subtrees over first..last, for the head's dependents that come after `previous`."""
        if first > last:
            return 0.0
        best = -np.inf
        for cut in range(first, last + 1) if head or not single_root else [last]:
            (low, high), rest = ((first, cut), (cut + 1, last)) if head < first else ((cut, last), (first, cut - 1))
            for word in range(low, high + 1):
                score = arcs[word - 1, head] + (siblings[word - 1, head, previous] if previous else 0)
                under = side(word, 0, low, word - 1) + side(word, 0, word + 1, high)
                best = max(best, score + under + side(head, word, *rest))
        return best

    return side(0, 0, 1, len(arcs))


@pytest.mark.parametrize("single_root", [False, True])
@pytest.mark.parametrize("n", [1, 2, 3, 7, 14])
def test_the_best_tree(n, single_root, rng):
    arcs, siblings = rng.normal(size=(n, n + 1)), rng.normal(size=(n, n + 1, n + 1)) + 0.5
    dependent, head, sibling = np.ogrid[1 : n + 1, : n + 1, : n + 1]
    read = ((sibling - head) * (sibling - dependent) < 0) & ((head > 0) | (not single_root))
    tree = sm.DepTree(arcs, projective=True, single_root=single_root, siblings=np.where(read, siblings, np.nan))
    heads, solution = tree.argmax(), tree.solve(temperature=0)
    assert_allclose(solution.value, best_score(arcs, siblings, single_root))
    assert_allclose(solution.marginals, arcs_of(heads, "root column"))
    assert_allclose(solution.extra_marginals, siblings_of(heads, "root column"))


def test_what_is_refused():
    with pytest.raises(ValueError, match="siblings needs projective=True"):
        sm.DepTree(np.zeros((3, 3)), siblings=np.zeros((3, 3, 3)))
    with pytest.raises(ValueError, match=r"siblings has shape \(3, 3, 3\).*\(3, 4, 4\)"):
        sm.DepTree(np.zeros((3, 4)), projective=True, siblings=np.zeros((3, 3, 3)))
    with pytest.raises(ValueError, match="limit"):
        sm.DepTree(np.zeros((512, 512)), projective=True, siblings=0.0)
