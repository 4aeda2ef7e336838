"""The shortest-path example: its data, its losses and its regret, against all paths of a small grid."""

import re

import networkx as nx
import pytest
import shortest_paths as example
import torch
from matplotlib.image import imread


@pytest.fixture
def data():
    return example.generate(3, 20, seed=0)


@pytest.fixture
def all_paths(data):
    edges = list(map(tuple, data.edges.tolist()))
    found = nx.all_simple_edge_paths(nx.DiGraph(edges), 0, 8)
    return torch.tensor([[float(edge in path) for edge in edges] for path in found])


def test_edges_go_right_and_down():
    assert example.grid_edges(2).tolist() == [[0, 1], [0, 2], [1, 3], [2, 3]]
    grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(4, 4))
    assert sorted(map(tuple, example.grid_edges(4).tolist())) == sorted(grid.edges)


def test_costs_have_the_mean_of_their_formula():
    # An edge that reads k features has a normal term of variance k / 5, and E (3 + z)^4 = 81 + 54 v + 3 v^2.
    means = torch.tensor([(82 + 54 * k / 5 + 3 * (k / 5) ** 2) / 3.5**4 for k in range(6)])
    costs = example.generate(3, 50_000, seed=0).costs
    assert costs.min() > 0 and (costs.mean(0)[:, None] - means).abs().min(1).values.max() < 0.015


def test_regret_is_the_share_of_the_total_cost(data, all_paths):
    predicted, true = torch.randn_like(data.costs), data.costs @ all_paths.T
    paid, least = true.gather(1, (predicted @ all_paths.T).argmin(1, keepdim=True)).sum(), true.min(1).values.sum()
    assert example.regret(predicted, data) == pytest.approx(100 * float(paid / least - 1), rel=1e-4)
    assert example.regret(3 * data.costs, data) == 0


def test_spo_plus_follows_its_definition(data, all_paths):
    predicted = torch.randn_like(data.costs, requires_grad=True)
    least, best = (data.costs @ all_paths.T).min(1)
    worst = ((data.costs - 2 * predicted) @ all_paths.T).max(1).values
    expected, loss = (worst + 2 * (predicted * all_paths[best]).sum(1) - least).mean(), example.spo_plus_loss
    torch.testing.assert_close(loss(predicted, data), expected)
    torch.testing.assert_close(*(torch.autograd.grad(value, predicted) for value in (loss(predicted, data), expected)))


def test_the_sparsemap_loss_never_reads_the_costs(data):
    hidden = data._replace(costs=None)
    assert example.sparsemap_loss(-2 * data.paths, hidden) == pytest.approx(0, abs=1e-6)
    assert example.sparsemap_loss(2 * data.paths, hidden) > 1


def test_every_method_learns_and_the_paths_are_drawn(capsys, tmp_path):
    example.main(["--grid", "4", "--size", "320", "--epochs", "6", "--runs", "2", "--plot", str(tmp_path / "a.png")])
    regrets = re.findall(r"^(.*): test regret ([\d.]+) \+- ", capsys.readouterr().out, re.MULTILINE)
    assert [name for name, _ in regrets] == list(example.METHODS)
    data = example.generate(4, 1000, seed=0)
    assert max(float(regret) for _, regret in regrets) < example.regret(torch.randn_like(data.costs), data) / 2
    assert imread(tmp_path / "a.png").std() > 0


@pytest.mark.parametrize("option", [["--grid", "1"], ["--seed", "-1"]])
def test_bad_options(option, capsys):
    with pytest.raises(SystemExit):
        example.main(option)
    assert "must be at least" in capsys.readouterr().err
