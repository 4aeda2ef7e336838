"""General solvers that take over from Newton's method when it stops."""
