"""Fusedmax and oscarmax: sparsemax of pooled scores. Scores that cannot reach the support are dropped first."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, isfinite
from libc.string cimport memset

from sparsemap._ext.base.arrays cimport Numbers, View, rows_of, write
from sparsemap._ext.linalg.projections cimport project_count
from sparsemap._ext.mappings.packed_rows cimport PADDING, get, pad_vector, top_of
from sparsemap._ext.base.vectors cimport Doubles, Floats, Vector, lane_min, smaller
from sparsemap._ext.linalg.projections cimport pool_neighbours, pool_ranks
from sparsemap._ext.mappings.rowwise cimport RowJob
from sparsemap._ext.base.vectors cimport list_above, vectorised
from sparsemap._ext.base.memory cimport Arena, Workspace, doubles, ints

cdef double LARGEST_PENALTY = 1e280  # keeps sums over a row finite


cdef struct Row:
    double* scores  # relative to the best
    double* values  # of the listed entries, like the next two
    double* p
    int* groups
    int* indices
    double* scratch
    int n
    double top, spread  # the best score, and how far the worst lies below it


cdef vectorised widen(Vector* scores, Row* row) noexcept nogil:
    cdef Py_ssize_t i, n_vectors = pad_vector(scores, row.n, get(scores, 0))
    cdef double top = top_of(scores, n_vectors)
    cdef Vector worst = scores[0]
    for i in range(n_vectors):
        worst = smaller(worst, scores[i])
    for i in range(row.n):
        row.scores[i] = get(scores, i) - top
    row.top, row.spread = top, top - lane_min(worst)
    if top - DBL_MAX > -DBL_MAX:  # a gap may have overflowed, which must not make its score absent
        for i in range(row.n):
            if get(scores, i) > -INFINITY:
                row.scores[i] = max(row.scores[i], -DBL_MAX)


cdef vectorised list_for_fusedmax(Row row, double penalty, double threshold, int* count) noexcept nogil:
    """Fusing moves each score, and so the threshold, by at most twice the penalty.

    A run of scores that must get zero acts on its neighbours as one of them does, so one stands for the run.
    """
    cdef double floor = threshold - 4 * penalty
    cdef int i, k, start = 0, listed = 0
    cdef int* kept = row.groups
    cdef int n_kept = list_above(row.scores, 0, row.n, floor, kept)
    kept[n_kept] = row.n
    for k in range(n_kept + 1):
        for i in range(start, kept[k]):
            if row.scores[i] > -INFINITY:
                row.indices[listed], row.values[listed] = i, 2 * floor - 1
                listed += 1
                break
        if k < n_kept:
            row.indices[listed], row.values[listed] = kept[k], row.scores[kept[k]]
            listed += 1
        start = kept[k] + 1
    count[0] = listed


cdef vectorised list_for_oscarmax(Row row, double penalty, double threshold, int* count) noexcept nogil:
    """A score gains at most the penalty for each better one, which bounds the support by any bound on its size."""
    cdef int i, previous, size = row.n
    cdef double floor
    while True:
        floor, previous, size = threshold - penalty * size, size, 0
        for i in range(row.n):
            size += row.scores[i] > floor
        if size >= 0.75 * previous:
            break
    count[0] = list_above(row.scores, 0, row.n, floor, row.indices)
    for i in range(count[0]):
        row.values[i] = row.scores[row.indices[i]]


cdef double project(const double* scores, int n, double* p, double* scratch) noexcept nogil:
    cdef double threshold = -INFINITY
    project_count(scores, n, 1, 1, 0, &threshold, p, scratch)
    return threshold


cdef double plain_threshold(Row row) noexcept nogil:
    """Just below that of sparsemax."""
    return project(row.scores, row.n, row.p, row.scratch) * (1 + 1e-9)


cdef class PooledJob(RowJob):
    cdef View groups
    cdef double penalty
    cdef bint neighbours

    def __init__(self, scores, mask, out, groups, double penalty, bint neighbours):
        RowJob.__init__(self, scores, mask, out, 40)
        self.groups, self.penalty = rows_of(groups, self.n_rows), min(penalty, LARGEST_PENALTY)
        self.neighbours = neighbours

    cdef int map_rows(self, Workspace* space, Py_ssize_t first, Py_ssize_t end) except -1 nogil:
        cdef Arena* arena = &space.item
        cdef Py_ssize_t index, size = self.n + PADDING
        cdef Row row = Row(
            doubles(arena, size), doubles(arena, size), doubles(arena, size), ints(arena, size), ints(arena, size),
            doubles(arena, size), self.n, 0, 0,
        )
        cdef Arena mark = arena[0]
        for index in range(first, end):
            self.stage(self.source, index, row.scratch)
            if self.single:
                widen(<Floats*>row.scratch, &row)
            else:
                widen(<Doubles*>row.scratch, &row)
            memset(self.groups.at(index, 0), 0, self.n * sizeof(int))
            if isfinite(row.top):
                self.write_row(index, row, self.solve_row(row, arena))
                arena[0] = mark
            else:
                self.fill_output(index, 0 if row.top == -INFINITY else row.top)
        return 0

    cdef int solve_row(self, Row row, Arena* arena) except -1 nogil:
        cdef double penalty = self.penalty
        cdef int i, count = row.n
        if row.spread < penalty * (4 if self.neighbours else row.n):  # no threshold would let a list drop a score
            for i in range(row.n):
                row.indices[i], row.values[i] = i, row.scores[i]
        elif self.neighbours:
            list_for_fusedmax(row, penalty, plain_threshold(row), &count)
        else:
            list_for_oscarmax(row, penalty, plain_threshold(row), &count)
        if self.neighbours:
            pool_neighbours(row.values, count, penalty, row.groups, arena)
        else:
            pool_ranks(row.values, count, penalty, row.groups, arena)
        project(row.values, count, row.p, row.scratch)
        return count

    cdef void write_row(self, Py_ssize_t index, Row row, int count) noexcept nogil:
        """Renumbers the groups so that those of the support come first."""
        cdef Numbers out = self.out.numbers(index)
        cdef int* groups = <int*>self.groups.at(index, 0)
        cdef int* numbers = <int*>memset(row.scratch, -1, count * sizeof(int))
        cdef int i, n_groups = 0
        self.out.zero(index)
        for i in range(count):
            if row.p[i] > 0:
                if numbers[row.groups[i]] < 0:
                    numbers[row.groups[i]] = n_groups
                    n_groups += 1
                write(out, row.indices[i], row.p[i])
                groups[row.indices[i]] = numbers[row.groups[i]]
