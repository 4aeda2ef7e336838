"""Solves described factors on NumPy arrays. It knows no particular structure, and never sees a `Factor`.

A factor gives a `Description`, and a `Model` is one or more of those over the same variables. `solve` hands a model
to the compiled core. The folders hold the solvers for the rare item that the core leaves unfinished, and for exact
MAP. They are imported on first use, because SciPy is slow to import.
"""
