"""The state of one item's solve, which the stages pass along."""


# What the caller asks of every item.
cdef struct Request:
    void* problem  # a Problem
    double tolerance  # this and the next are -1 for the engine's own
    long long limit
    Listing listing
    bint reduced  # the scores are taken as they are, whatever their sizes
    void* solver  # NULL, or a Python function that goes first; see export.pxi


cdef struct Item:
    Request request
    Py_ssize_t index  # in the problem
    Program program
    Extremes extremes
    Face face
    Outcome outcome
