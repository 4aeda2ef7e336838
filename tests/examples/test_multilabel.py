"""The multilabel models learn on generated data, and their metric is right."""

import multilabel
import pytest
import torch
from support.example_files import printed_test_scores


def test_multilabel_models_learn(capsys):
    multilabel.main(["--epochs", "8"])
    independent, pairwise = printed_test_scores(capsys)
    assert min(independent, pairwise) > 75


def test_example_f1():
    predicted, gold = torch.tensor([[1, 1], [0, 0], [0, 0]]).bool(), torch.tensor([[1.0, 0], [0, 0], [0, 1]])
    assert multilabel.example_f1(predicted, gold) == pytest.approx(100 * (2 / 3 + 1 + 0) / 3)


def test_multilabel_mappings_learn(capsys):
    multilabel.main(["--epochs", "6", "--models", "sparsemax", "hinge", "hourglass"])
    scores = printed_test_scores(capsys)
    assert len(scores) == 3 and min(scores) > 70
