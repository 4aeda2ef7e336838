"""The best structure of a lone factor that picks at most one column in each row."""

from libc.math cimport INFINITY

from sparsemap._ext.arrays cimport Numbers, View, read, rows_of
from sparsemap._ext.fills cimport soften_fills
from sparsemap._ext.jobs cimport Job, Worker
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.problem cimport Problem
from sparsemap._ext.program cimport Softening
from sparsemap._ext.projector cimport Scope
from sparsemap._ext.screening cimport load_extra, screen
from sparsemap._ext.workspace cimport Arena, doubles, ints, spend, take


cdef class ArgmaxJob(Job):
    """For each chosen score, writes labels[its position] to its row of `choices`. Other rows are left alone."""

    cdef Problem problem
    cdef View scores, extra, labels, choices
    cdef readonly list failures  # items with bad scores or no structure

    def __init__(self, Problem problem not None, count, inputs, labels, choices):
        self.problem, self.failures = problem, []
        self.scores, self.extra = rows_of(inputs[0], count), rows_of(inputs[1], count)
        self.labels, self.choices = rows_of(labels, 1), rows_of(choices, count)

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        return self.problem.length_of(item)

    cdef int decode(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Arena* arena = &worker.space.item
        cdef Numbers source = self.scores.numbers(item)
        cdef long long* choices = <long long*>self.choices.at(item, 0)
        cdef Softening unchanged = Softening(-INFINITY, 0)
        cdef Scope scope
        cdef double* scores
        cdef int* vertex
        cdef int i, size, cols
        cdef bint fills = False
        if not self.problem.open_scope(&scope, self.problem.members, item, 0, NULL, arena):
            return True
        size, cols = scope.shape.rows * scope.shape.cols, self.scores.length // self.choices.length
        scores, vertex = doubles(arena, size), ints(arena, scope.shape.width + scope.shape.extra_width)
        spend(&worker.space, size * (10.0 + scope.shape.cols / 4.0))
        for i in range(size):
            scores[i] = read(source, scope.literals[i])
        if screen(scores, size, &fills) >= 0:
            return False
        if load_extra(&scope, self.extra.numbers(item), self.problem.size, unchanged, 1, arena, &fills) >= 0:
            return False
        if fills:
            soften_fills(&scope, scores, size)
        if not (<Oracle>scope.oracle).best(&scope.shape, scores, scope.extra, vertex, take(arena, scope.shape.scratch)):
            return False
        for i in vertex[:scope.shape.width]:
            if i >= 0:
                choices[scope.literals[i] // cols] = (<int*>self.labels.data)[scope.literals[i]]
        return True

    cdef int record_failure(self, Py_ssize_t item) except -1 with gil:
        self.failures.append(item)
        return 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        return 0 if self.decode(worker, item) else self.record_failure(item)
