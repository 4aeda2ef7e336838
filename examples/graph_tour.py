"""A short tour of factor graphs: constraints on a tree, logic, pairs, batches and exact decoding."""

import torch

from sparsemap import AtMostOne, Budget, DepTree, FactorGraph, Imply, InfeasibleError, Pair, Xor


def tree_with_valency() -> None:
    print("A tree in which word 2 wants every dependent, but may have two (rows are dependents):")
    scores = 0.3 * torch.randn(5, 5)
    scores[:, 1] += 1.5
    scores.requires_grad_()
    graph = FactorGraph()
    arcs = graph.variable_from(scores)
    graph.add(DepTree(arcs))
    graph.add(Budget(arcs[[0, 2, 3, 4], 1], budget=2))  # row 1 of that column is the root arc
    graph.solve()
    print(arcs.value.detach())
    arcs.value[0, 1].backward()
    print("How the arc from word 2 to word 1 responds to each score:", scores.grad, sep="\n")


def schedule() -> None:
    print("\nThree talks in four slots, for two conferences at once:")
    graph = FactorGraph(batch_dims=1)
    placed = graph.variable_from(torch.randn(2, 3, 4))
    graph.add(Xor(placed, dim=1))  # each talk gets one slot
    graph.add(AtMostOne(placed, dim=0))  # each slot holds at most one talk
    graph.add(Imply([placed[0, 0], ~placed[1, 1]]))  # if talk 0 opens, talk 1 does not come second
    follows = graph.add(Pair(placed[1, :-1], placed[2, 1:], 0.5))  # a bonus if talk 2 follows talk 1
    solution = graph.solve()
    print(placed.value)
    print("Talk 2 follows talk 1 with weight", solution.extra_marginals[follows].sum(-1))
    graph.solve_map(exact=True)
    print("The best slots:", placed.value.argmax(-1).tolist())


def conflict() -> None:
    print("\nThree talks in two slots:")
    graph = FactorGraph()
    placed = graph.variable((3, 2))
    graph.add(Xor(placed, dim=1))
    graph.add(AtMostOne(placed, dim=0))
    try:
        graph.solve()
    except InfeasibleError as error:
        print(error)


def main() -> None:
    torch.manual_seed(0)
    torch.set_printoptions(precision=2, sci_mode=False)
    tree_with_valency()
    schedule()
    conflict()


if __name__ == "__main__":
    main()
