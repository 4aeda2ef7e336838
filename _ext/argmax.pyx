"""The best structure of a lone factor, straight from its oracle."""

from libc.math cimport INFINITY, isnan

from sparsemap._ext.arrays cimport Numbers, read, rows_of
from sparsemap._ext.fills cimport Fills, common_fill, soften_fills
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport PADDING
from sparsemap._ext.screening cimport Extremes, load_extra, screen
from sparsemap._ext.vectors cimport vectorised
from sparsemap._ext.workspace cimport Arena, doubles, ints, spend, take


cdef vectorised gather(Numbers source, const Scope* scope, double* scores) noexcept nogil:
    cdef Py_ssize_t _row, j, cols = scope.shape.cols
    cdef const int* line = scope.literals
    cdef int scattered
    for _row in range(scope.shape.rows):
        scattered = line[0] < 0
        for j in range(cols):
            scattered |= line[j] ^ (line[0] + <int>j)
        if scattered:
            for j in range(cols):
                scores[j] = read(source, line[j]) if line[j] != PADDING else -INFINITY
        else:
            for j in range(cols):
                scores[j] = read(source, line[0] + j)
        line, scores = line + cols, scores + cols


cdef class OracleJob(Job):
    def __init__(self, Problem problem not None, count, inputs, labels, choices, first=None, per_item=1):
        self.problem, self.scores, self.extra = problem, rows_of(inputs[0], count), rows_of(inputs[1], count)
        self.labels, self.choices = rows_of(labels, 1), rows_of(choices, count * per_item)
        self.first, self.reduced, self.out_of_range = first or 0, first is not None, []

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        return self.problem.length_of(item)

    cdef int decode(self, Worker worker, Py_ssize_t item, Scope* scope, double* scores, Fills* fills) except -1 nogil:
        return 1

    cdef void write_choices(self, const Scope* scope, const int* vertex, Py_ssize_t row, Fills* fills) noexcept nogil:
        cdef long long* choices = <long long*>self.choices.at(row, 0)
        cdef const int* labels = <int*>self.labels.data
        cdef int i, width = scope.shape.width, cols = self.scores.length // self.choices.length
        if fills.marks != NULL:
            for i in vertex[:width]:
                fills.in_use |= i >= 0 and fills.marks[i] != 0
            for i in vertex[width:width + scope.shape.extra_width]:
                fills.in_use |= i >= 0 and scope.extra[i] == fills.stand_in
        for i in vertex[:width]:
            if i >= 0:
                i = scope.literals[i]
                choices[i if labels == NULL else i // cols] = 1 if labels == NULL else labels[i]

    cdef int set_aside(self, Py_ssize_t item) except -1 with gil:
        self.out_of_range.append(item)
        return 0

    cdef int process(self, Worker worker, Py_ssize_t item) except -1 nogil:
        cdef Arena* arena = &worker.space.item
        cdef Numbers source = self.scores.numbers(item), extra = self.extra.numbers(item)
        cdef Extremes extremes = Extremes(False, False)
        cdef Fills fills = Fills(NULL, 0, False, False)
        cdef Scope scope
        cdef double* scores
        cdef int size
        if not self.problem.open_scope(&scope, self.problem.members, self.first + item, 0, NULL, arena):
            return 0
        size, scope.shape.space = scope.shape.rows * scope.shape.cols, &worker.space
        scores = doubles(arena, size)
        spend(&worker.space, size * (10.0 + scope.shape.width / 4.0) + <double>scope.extra_size * scope.shape.rows / 4)
        gather(source, &scope, scores)
        if max(screen(scores, size, &extremes), load_extra(&scope, extra, self.problem.size, 1, arena, &extremes)) >= 0:
            self.failed = True
            return 0
        if not self.reduced and not (<Oracle>scope.oracle).ranks:  # a sort loses nothing to extreme scores
            if extremes.high:
                return self.set_aside(item)
            if extremes.low:
                soften_fills(&fills, scores, size, &scope, 1, scope.shape.width + scope.shape.extra_width, 0, arena)
        if not self.decode(worker, item, &scope, scores, &fills):
            self.failed = True
        elif fills.in_use and isnan(
            common_fill(&fills, source, scope.literals, &scope, size, extra, self.problem.size, 1)
        ):
            self.set_aside(item)
        return 0


cdef class ArgmaxJob(OracleJob):
    cdef int decode(self, Worker worker, Py_ssize_t item, Scope* scope, double* scores, Fills* fills) except -1 nogil:
        cdef Arena* arena = &worker.space.item
        cdef int* vertex = ints(arena, scope.shape.width + scope.shape.extra_width)
        cdef double* scratch = <double*>take(arena, scope.shape.scratch)
        cdef int i
        if not (<Oracle>scope.oracle).best(&scope.shape, scores, scope.extra, vertex, scratch):
            return 0
        self.write_choices(scope, vertex, item, fills)
        for i in range(scope.shape.cols if (<Oracle>scope.oracle).ranks else 0):  # they are in its scratch
            (<long long*>self.choices.at(item, 0))[scope.literals[i]] = <long long>scratch[i]
        return 1
