"""The ListOps tagger needs its latent tree, and its data and budget are right."""

import listops
import pytest
import torch
from support.example_files import printed_test_scores


def test_listops_tags_count_the_arguments():
    for expression in listops.generate_expressions(50):
        missing = [1]  # how many arguments each open operator still needs
        for symbol, valency in expression:
            if symbol == listops.CLOSE:
                assert missing.pop() == 0
            else:
                missing[-1] -= 1
                missing += [valency] * (symbol in listops.OPERATORS)
        assert missing == [0]


def test_listops_budget_limits_dependents_but_not_the_root_arc():
    scores = torch.zeros(2, 9, 9, dtype=torch.float64)
    scores[:, :, 0] = 10  # everything wants to hang from the first token
    arcs = listops.latent_tree_with_budget(scores, torch.tensor([9, 4]))
    assert arcs[:, 1:, 0].sum(1).tolist() == pytest.approx([listops.MAX_VALENCY, 3])
    assert arcs[:, 0, 0].tolist() == pytest.approx([1, 1])


def test_listops_needs_the_latent_tree(capsys, monkeypatch):
    monkeypatch.setattr(listops, "MAX_TOKENS", 12)
    listops.main(["--size", "1000", "--epochs", "5"])
    chain, tree, budget = printed_test_scores(capsys)
    assert min(tree, budget) > chain + 15
