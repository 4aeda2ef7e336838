"""The small factors of a graph."""
