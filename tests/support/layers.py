"""Structured layers as functions of a (batch, 4, 4) tensor of scores, for the tests of the torch bridge."""

import numpy as np
import torch

import sparsemap as sm


def tensors(arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def lengths_for(scores):
    return scores.shape[-1] - torch.arange(len(scores), device=scores.device) % 2


def tree(scores):
    return sm.DepTree(scores, lengths_for(scores)).solve().marginals


def matching(scores):
    return sm.Matching(scores, partial=True).solve().value


def sequence(scores):
    solution = sm.Sequence(scores, scores[:, :1, :, None].expand(-1, -1, -1, scores.shape[-1]).mT).solve()
    return torch.cat([solution.marginals, solution.extra_marginals[:, 0]])


def loss(scores):
    chain = torch.arange(scores.shape[-1], device=scores.device)
    return sm.DepTree(scores, lengths_for(scores), projective=True).loss(chain, margin=1.0, reduction="none")


def best(scores):
    return scores.gather(-1, sm.Matching(scores).argmax()[..., None])


def build_graph(scores):
    graph = sm.FactorGraph(batch_dims=1)
    arcs = graph.variable_from(scores)
    graph.add(sm.DepTree(arcs, lengths_for(scores)))
    graph.add(sm.Budget(arcs, 2, dim=0))
    graph.add(sm.Pair(arcs[0], ~arcs[1], scores[:, 2]))
    return graph, arcs


def graph(scores):
    graph, arcs = build_graph(scores)
    graph.solve()
    return (~arcs[1:]).value


def mixture(scores):
    distribution = sm.DepTree(scores, lengths_for(scores)).solve().distribution()
    return distribution.expectation(distribution.parts)


def k_best(scores):
    return sm.Matching(scores).topk(3)[1]


def k_best_mixture(scores):
    distribution = sm.SpanTree(scores, lengths_for(scores)).topk_sparsemax(3)
    return distribution.expectation(distribution.parts)


def ranks(scores):
    return sm.Ranking(scores).solve(temperature=0.25).marginals


def one_hot_of_best(scores):
    return np.eye(scores.size)[scores.argmax()].reshape(scores.shape)


def custom(scores):
    return sm.Custom(scores, one_hot_of_best, batch_dims=1).solve().marginals


LAYERS = [tree, matching, sequence, loss, best, graph, mixture, k_best, k_best_mixture, ranks, custom]
RAGGED = [mixture, k_best_mixture]


def weighted_sum(output):
    return (output * (torch.arange(output.numel(), device=output.device) % 5 - 2).reshape(output.shape)).sum()


def both_passes(layer, scores):
    scores = scores.detach().requires_grad_()
    output = layer(scores)
    weighted_sum(output).backward()
    return output.detach(), scores.grad
