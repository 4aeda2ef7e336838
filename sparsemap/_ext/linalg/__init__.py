"""Sparse matrices, projections, and the linear algebra of faces."""
