"""Viterbi's algorithm, with vector loops and no back pointers."""

from libc.math cimport INFINITY

from sparsemap._ext.vectors cimport Lanes, larger, largest, load, plus, position_of, splat, store, vectorised


cdef inline void max_plus(const double* scores, const double* matrix, Py_ssize_t k, double* message) noexcept nogil:
    cdef Py_ssize_t i, j = 0
    cdef const double* line
    cdef Lanes score, a, b, c, d
    if k < 4:
        for j in range(k):
            message[j] = scores[0] + matrix[j]
            for i in range(1, k):
                message[j] = max(message[j], scores[i] + matrix[i * k + j])
        return
    while j + 16 <= k:
        a = b = c = d = splat(-INFINITY)
        for i in range(k):
            score, line = splat(scores[i]), matrix + i * k + j
            a, b = larger(a, plus(score, load(line))), larger(b, plus(score, load(line + 4)))
            c, d = larger(c, plus(score, load(line + 8))), larger(d, plus(score, load(line + 12)))
        store(message + j, a)
        store(message + j + 4, b)
        store(message + j + 8, c)
        store(message + j + 12, d)
        j += 16
    while j < k:
        j = min(j, k - 4)  # the last four may overlap the others
        a = splat(-INFINITY)
        for i in range(k):
            a = larger(a, plus(splat(scores[i]), load(matrix + i * k + j)))
        store(message + j, a)
        j += 4


cdef vectorised one_message(const double* scores, const double* matrix, int k, double* message) noexcept nogil:
    max_plus(scores, matrix, k, message)


cdef void pass_message(const double* scores, const double* matrix, int k, double* message) noexcept nogil:
    one_message(scores, matrix, k, message)


cdef inline int best_previous(const double* scores, const double* matrix, int k, int state) noexcept nogil:
    cdef int i, found = 0
    cdef double score, best = -INFINITY
    for i in range(k):
        score = scores[i] + matrix[<Py_ssize_t>i * k + state]
        found, best = i if score > best else found, max(best, score)
    return found


cdef vectorised decode(
    const double* scores, const double* ends, const double* transitions, Py_ssize_t step, Py_ssize_t n, Py_ssize_t k,
    int* tags, double* table,
) noexcept nogil:
    """Sets the last tag to -1 if every path is forbidden."""
    cdef double* line = table
    cdef Py_ssize_t t, j
    cdef double top
    for j in range(k):
        line[j] = scores[j] + (0 if ends == NULL else ends[j])
    for t in range(1, n):
        max_plus(line, transitions + (t - 1) * step, k, line + k)
        # Long chains would otherwise lose digits to their running total.
        top = max(largest(line + k, k), -1e300) if t % 8 == 0 else 0
        line += k
        for j in range(k):
            line[j] = (line[j] - top) + scores[t * k + j]
    for j in range(0 if ends == NULL else k):
        line[j] += ends[k + j]
    top = largest(line, k)
    tags[n - 1] = position_of(line, k, top) if top > -INFINITY else -1
    for t in range(n - 2 if top > -INFINITY else -1, -1, -1):
        tags[t] = best_previous(table + t * k, transitions + t * step, k, tags[t + 1])


cdef bint viterbi(
    const double* scores, const double* ends, const double* transitions, Py_ssize_t step, int n, int k, int* tags,
    double* table,
) noexcept nogil:
    decode(scores, ends, transitions, step, n, k, tags, table)
    return tags[n - 1] >= 0


cdef vectorised pass_back(const double* ahead, const double* matrix, int k, double* sums, double* out) noexcept nogil:
    cdef Py_ssize_t i, j
    for i in range(k):
        for j in range(k):
            sums[j] = matrix[i * k + j] + ahead[j]
        out[i] = largest(sums, k)


cdef void add_futures(
    const double* scores, const double* ends, const double* transitions, Py_ssize_t step, int n, int k, double* table,
    double* spare,
) noexcept nogil:
    cdef double* future = spare + k
    cdef Py_ssize_t t, j
    cdef double top
    for j in range(k):
        future[j] = ends[k + j]  # which the table's last row has already
    for t in range(n - 1, 0, -1):
        top = largest(future, k)
        for j in range(k):
            spare[j] = (future[j] - top) + scores[t * k + j]
        pass_back(spare, transitions + (t - 1) * step, k, spare + 2 * k, future)
        for j in range(k):
            table[(t - 1) * k + j] += future[j]
