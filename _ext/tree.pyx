"""Dependency trees over [dependent, head] scores with the root arc on the diagonal."""

from libc.math cimport INFINITY

from sparsemap._ext.arborescence cimport arborescence_scratch, best_arborescence
from sparsemap._ext.chart cimport Chart
from sparsemap._ext.cuts cimport add_violated_sets
from sparsemap._ext.eisner cimport best_projective, eisner_scratch, full_chart
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.program cimport COUNT, Program, add_count, add_row
from sparsemap._ext.projector cimport Scope, Shape
from sparsemap._ext.shortlist cimport best_on_shortlist, make_shortlist, shortlist_memory
from sparsemap._ext.workspace cimport ints

cdef int LONG = 56  # words from which a projective tree gains by a shortlist


cdef inline int heads_to_parts(int* vertex, int n) noexcept nogil:
    cdef int word
    for word in range(n):
        vertex[word] += word * n
    return 1


cdef bint all_claimed(const Program* program, int n, int start) noexcept nogil:
    """Whether the variables from `start` on are n counts of their own, so that none is negated or repeated."""
    cdef int word
    for word in range(n):
        if program.blocks[program.block_of[start + word * n]].kind != COUNT:
            return False
    return True


cdef class TreeOracle(Oracle):
    cdef bint projective
    cdef bint single_root

    def __init__(self, bint projective, bint single_root):
        self.projective, self.single_root = projective, single_root

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.width = shape.rows
        shape.scratch = eisner_scratch(shape.rows) if self.projective else arborescence_scratch(shape.rows)
        if self.projective and shape.rows >= LONG:
            shape.scratch += shortlist_memory(shape.rows)

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = shape.rows
        if self.projective:
            return best_projective(scores, n, self.single_root, vertex, scratch) and heads_to_parts(vertex, n)
        return best_arborescence(scores, n, self.single_root, vertex, scratch) and heads_to_parts(vertex, n)

    cdef bint shortlist(self, const Shape* shape, const double* scores, const int* best, void* scratch) noexcept nogil:
        if not self.projective or shape.rows < LONG:
            return False
        cdef Chart chart = full_chart(shape.rows, scratch)
        cdef void* memory = <char*>scratch + eisner_scratch(shape.rows)
        make_shortlist(&chart, scores, shape.rows, self.single_root, best, memory)
        return True

    cdef int best_shortlisted(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef int n = shape.rows
        cdef void* memory = <char*>scratch + eisner_scratch(n)
        return best_on_shortlist(scores, n, self.single_root, vertex, memory) and heads_to_parts(vertex, n)

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef int word, n = scope.shape.rows, start = program.size
        cdef int* roots
        if self.projective:
            return 0
        for word in range(n):
            add_count(program, scope.literals + word * n, n, 1, 1)
        scope.start = start if program.size == start + n * n and all_claimed(program, n, start) else -1
        if self.single_root:
            roots = ints(&program.space.item, n)
            for word in range(n):
                roots[word] = scope.literals[word * (n + 1)]
            add_row(program, roots, NULL, n, 1, 1, INFINITY)
        scope.lazy = True
        return 1

    cdef int add_violated(self, Program* program, Scope* scope, double slack) except -1 nogil:
        return add_violated_sets(program, scope, slack)
