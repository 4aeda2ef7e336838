"""The best 0/1 assignment of a graph, as opposed to the optimum of its linear relaxation."""
