"""Projective decoding on few arcs.

A complete span is a chain of arcs with the spans under them. So each listed arc is scored once, and then
offered, by one vector loop, to all the complete spans that can start with it.
"""

from libc.math cimport INFINITY
from libc.string cimport memset

from sparsemap._ext.chart cimport Table, read_tree
from sparsemap._ext.counting cimport ranked
from sparsemap._ext.outside cimport score_arcs
from sparsemap._ext.vectors cimport Lanes, fill, lane_max, larger, list_above, load, plus, splat, vectorised

cdef int ARCS_PER_WORD = 12


# Tables are [first word, last word] unless said otherwise.
cdef struct Memory:
    double* right
    double* left
    double* left_by_last  # [last word, first word]
    double* right_arc  # -inf for arcs that are not listed
    double* left_arc
    double* spare
    int* ends  # for each first word, the last words of its listed arcs in ascending order, and then n
    char* listed  # 1 for the arc to the right, plus 2 for that to the left


cdef size_t shortlist_memory(size_t n) noexcept nogil:
    return (9 * n * n + 2 * n + 1) * sizeof(double) + n * n * (sizeof(int) + 1)


cdef inline Memory lay_out(void* memory, Py_ssize_t n) noexcept nogil:
    cdef double* tables = <double*>memory
    cdef Py_ssize_t size = n * n
    cdef int* ends = <int*>(tables + 9 * size + 2 * n + 1)
    return Memory(
        tables, tables + size, tables + 2 * size, tables + 3 * size, tables + 4 * size, tables + 5 * size, ends,
        <char*>(ends + size),
    )


cdef inline void list_arc(const Memory* at, Py_ssize_t n, Py_ssize_t part) noexcept nogil:
    cdef Py_ssize_t word = part // n, head = part % n
    if head != word:
        at.listed[min(word, head) * n + max(word, head)] |= 1 if head < word else 2


cdef void make_shortlist(
    const Chart* full, const double* scores, int n, bint single_root, const int* best, void* memory
) noexcept nogil:
    cdef Memory at = lay_out(memory, n)
    cdef double* promise = at.right  # [dependent, head]; the table is free between searches
    cdef int i, j, count
    memset(at.listed, 0, n * n)
    fill(at.right_arc, 2 * n * n, -INFINITY)
    for i in best[:n]:
        list_arc(&at, n, i)
    score_arcs(full, scores, n, single_root, promise, at.spare)
    count = list_above(promise, 0, n * n, ranked(promise, n * n, min(ARCS_PER_WORD, n - 1) * n, at.left), at.ends)
    for i in at.ends[:count]:
        list_arc(&at, n, i)
    for i in range(n):
        count = 0
        for j in range(i + 1, n):
            if at.listed[i * n + j]:
                at.ends[i * n + count] = j
                count += 1
        at.ends[i * n + count] = n


cdef inline double best_sum(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef Lanes lanes = splat(-INFINITY)
    cdef Py_ssize_t i
    cdef double best
    for i in range(0, n - 3, 4):
        lanes = larger(lanes, plus(load(a + i), load(b + i)))
    best = lane_max(lanes)
    for i in range(n - n % 4, n):
        best = max(best, a[i] + b[i])
    return best


cdef inline void offer(double* table, Py_ssize_t n, Py_ssize_t first, Py_ssize_t end, double arc) noexcept nogil:
    cdef double* spans = table + first * n
    cdef const double* rest = table + end * n
    cdef Py_ssize_t last
    for last in range(end, n):
        spans[last] = max(spans[last], arc + rest[last])


cdef vectorised fill_chart(const Memory* at, const double* scores, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t first, last, span
    cdef const int* end
    cdef double inside
    for first in range(n - 1, -1, -1):
        fill(at.right + first * (n + 1), n - first, -INFINITY)
        fill(at.left + first * (n + 1), n - first, -INFINITY)
        at.right[first * (n + 1)] = at.left[first * (n + 1)] = 0
        end = at.ends + first * n
        while end[0] < n:
            last, span = end[0], first * n + end[0]
            end += 1
            inside = best_sum(at.right + first * (n + 1), at.left_by_last + last * n + first + 1, last - first)
            if at.listed[span] & 1:
                at.right_arc[span] = inside + scores[last * n + first]
                offer(at.right, n, first, last, at.right_arc[span])
            if at.listed[span] & 2:
                at.left_arc[span] = inside + scores[span]
                offer(at.left, n, first, last, at.left_arc[span])
        for last in range(first, n):
            at.left_by_last[last * n + first] = at.left[first * n + last]


cdef bint best_on_shortlist(const double* scores, int n, bint single_root, int* heads, void* memory) noexcept nogil:
    cdef Memory at = lay_out(memory, n)
    cdef Chart chart = Chart(
        Table(at.right, n, 1), Table(at.left, n, 1), Table(at.right_arc, n, 1), Table(at.left_arc, n, 1),
        at.spare, at.spare + n + 1,
    )
    fill_chart(&at, scores, n)
    return read_tree(&chart, scores, n, single_root, heads)
