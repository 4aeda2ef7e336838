"""The spanning trees that the example prints mix to its marginals."""

import re

import pytest
import spanning_tree
import torch


def test_spanning_trees_mix_to_the_printed_marginals(capsys):
    spanning_tree.main()
    marginals, trees = capsys.readouterr().out.split("]", 1)
    rows = torch.tensor([list(map(float, re.findall(r"[\d.]+", line))) for line in trees.strip().splitlines()])
    assert (rows[:, 1:].sum(1) == 8).all()
    assert (rows[:, 0] @ rows[:, 1:]).tolist() == pytest.approx(
        list(map(float, re.findall(r"[\d.]+", marginals))), abs=0.01
    )
