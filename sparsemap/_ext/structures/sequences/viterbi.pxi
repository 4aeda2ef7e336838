"""The best tag sequence, by the algorithm of Viterbi (1967), with vector loops and no back pointers.

A sequence's extra scores are k start scores, k end scores, and then [previous, next] transition matrices:
one for all steps, or one for each.
"""


cdef inline void write_path(int* vertex, int n, int k, Py_ssize_t step) noexcept nogil:
    """Turn n tags into their parts, followed by their n - 1 transitions, their start and their end."""
    cdef int t
    for t in range(n - 1):
        vertex[n + t] = 2 * k + t * step + vertex[t] * k + vertex[t + 1]
    vertex[2 * n - 1], vertex[2 * n] = vertex[0], k + vertex[n - 1]
    for t in range(n):
        vertex[t] += t * k


cdef inline void max_plus_block(
    const double* scores, const int* rows, Py_ssize_t n_rows, const double* matrix, Py_ssize_t k, Py_ssize_t first,
    int count, const double* added, double* message,
) noexcept nogil:
    """For `count` vectors of next tags, which stay in registers. The last ones may overlap."""
    cdef Lanes[5] best
    cdef Py_ssize_t[5] starts
    cdef Py_ssize_t i, j, row
    for j in range(count):
        best[j], starts[j] = splat(-INFINITY), min(first + 4 * j, k - 4)
    for row in range(n_rows):
        i = row if rows == NULL else rows[row]
        for j in range(count):
            best[j] = larger(best[j], plus(splat(scores[i]), load(matrix + i * k + starts[j])))
    for j in range(count):
        store(message + starts[j], best[j] if added == NULL else plus(best[j], load(added + starts[j])))


cdef inline void max_plus_over(
    const double* scores, const int* rows, Py_ssize_t n_rows, const double* matrix, Py_ssize_t k, const double* added,
    double* message,
) noexcept nogil:
    """`max_plus` for at least four tags, over the listed previous ones only. NULL lists them all."""
    cdef Py_ssize_t j = 0
    while k - j > 12:
        max_plus_block(scores, rows, n_rows, matrix, k, j, 5, added, message)
        j += 20
    if k - j > 4:
        max_plus_block(scores, rows, n_rows, matrix, k, j, 3, added, message)
    elif k > j:
        max_plus_block(scores, rows, n_rows, matrix, k, j, 1, added, message)


# message[next] = max over previous of scores[previous] + matrix[previous, next], plus added[next] unless that is NULL.
cdef inline void max_plus(
    const double* scores, const double* matrix, Py_ssize_t k, const double* added, double* message
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double best
    if k >= 4:
        max_plus_over(scores, NULL, k, matrix, k, added, message)
        return
    for j in range(k):
        best = -INFINITY
        for i in range(k):
            best = max(best, scores[i] + matrix[i * k + j])
        message[j] = best if added == NULL else best + added[j]


cdef inline int best_previous(const double* scores, const double* matrix, int k, int state) noexcept nogil:
    cdef int i, found = 0
    cdef double score, best = -INFINITY
    for i in range(k):
        score = scores[i] + matrix[<Py_ssize_t>i * k + state]
        found, best = i if score > best else found, max(best, score)
    return found


cdef inline int only_tag(const double* scores, Py_ssize_t k) noexcept nogil:
    """The position's one tag that is not forbidden, as under partial gold; or else -1."""
    cdef Py_ssize_t j, count = 0, total = 0
    if k < 4 or min(scores[0], scores[1]) > -INFINITY:
        return -1
    for j in range(k):
        count, total = count + (scores[j] > -INFINITY), total + (j if scores[j] > -INFINITY else 0)
    return total if count == 1 else -1


cdef vectorised decode(
    const double* scores, const double* ends, const double* transitions, Py_ssize_t step, Py_ssize_t n, Py_ssize_t k,
    int* tags, double* table,
) noexcept nogil:
    """Sets the last tag to -1 if every path is forbidden."""
    cdef double* line = table
    cdef const double* leaving
    cdef Py_ssize_t t, j
    cdef double top
    for j in range(k):
        line[j] = scores[j] + ends[j]
    for t in range(1, n):
        tags[t - 1] = only_tag(scores + (t - 1) * k, k)
        if tags[t - 1] < 0:
            max_plus(line, transitions + (t - 1) * step, k, scores + t * k, line + k)
        else:
            top, leaving = line[tags[t - 1]], transitions + (t - 1) * step + tags[t - 1] * k
            for j in range(k):
                line[k + j] = (top + leaving[j]) + scores[t * k + j]
        line += k
        if t % 8 == 0:  # long chains would otherwise lose digits to their running total
            top = max(largest(line, k), -tolerances.HUGE)
            for j in range(k):
                line[j] -= top
    for j in range(k):
        line[j] += ends[k + j]
    top = largest(line, k)
    if top == -INFINITY:
        tags[n - 1] = -1
        return
    tags[n - 1] = position_of(line, k, top)
    for t in range(n - 2, -1, -1):
        if tags[t] < 0:
            tags[t] = best_previous(table + t * k, transitions + t * step, k, tags[t + 1])


# Writes the best tags, or returns False. `ends` is the start and then the end scores. `step` is the
# distance between transition matrices, and `table` holds n * k numbers.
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


# After that: turn the table into the best score of a path through each tag, up to a constant for each position.
# `spare` holds 3 k numbers.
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
