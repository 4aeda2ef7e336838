"""Scores that differ too much in size for the compiled solvers."""
