"""Lists the segments and transitions that may be in use, as the arcs of a network.

An arc's *regret* is the score lost by the best segmentation that has it, under the objective's gradient. The list has
the arcs of least regret, and those that the last network used. With transitions, each boundary has a node for each
label that ends there and then for each that starts; without, it has one. An arc's score is measured from the best
scores of its two nodes, which changes all paths alike and keeps the numbers small.
"""

cdef enum:
    REGRET_LEVELS = 64  # the limits on regret that are tried


cdef struct Lister:
    Trellis past, future  # under the gradient
    const double* scores
    const double* weights
    const Network* last  # its arcs are in the order of the new ones
    double limit  # on regret
    double urgent  # an arc with less regret than this is `missing` if the last network lacks it
    int missing
    Arena* arena
    Arc* arcs
    Py_ssize_t count, room


cdef inline int node_at(const Trellis* trellis, Py_ssize_t b, int label, bint starts) noexcept nogil:
    if trellis.transitions == NULL:
        return b
    return 0 if b == 0 else (2 * b - 1) * trellis.k + (0 if b == trellis.n else starts * trellis.k + label)


cdef inline double reduced_segment(const Trellis* past, Py_ssize_t part, double score) noexcept nogil:
    cdef Py_ssize_t k = past.k, span = part // k, first = span // past.widths, end = first + span % past.widths + 1
    cdef double after
    if end == past.n:
        after = best_total(past)
    else:
        after = (past.opened if past.transitions == NULL else past.ended)[end * k + part % k]
    return (past.opened[first * k + part % k] - after) + score


cdef inline double reduced_arc(const Trellis* past, int part, const double* scores) noexcept nogil:
    """A transition's part is ~[boundary, previous, next]."""
    if part >= 0:
        return reduced_segment(past, part, scores[part])
    cdef Py_ssize_t k = past.k, b = ~part // (k * k), step = ~part % (k * k)
    return (past.ended[b * k + step // k] - past.opened[b * k + step % k]) + past.transitions[step]


cdef vectorised score_segments(
    const Trellis* past, const Trellis* future, Py_ssize_t first, double* out
) noexcept nogil:
    """Minus the regret of each segment that starts there and fits."""
    cdef Py_ssize_t width, label, k = past.k
    cdef const double* before = past.opened + first * k
    cdef const double* scores = past.scores + first * past.widths * k
    cdef const double* after = future.ended + (first + 1) * k
    cdef double best = best_total(past)
    for width in range(min(past.widths, past.n - first)):
        for label in range(k):
            out[width * k + label] = (before[label] + scores[width * k + label] + after[width * k + label]) - best


cdef inline int fitting(const Trellis* trellis, Py_ssize_t first) noexcept nogil:
    return min(trellis.widths, trellis.n - first) * trellis.k


cdef double limit_for(const Lister* self, double widest, Py_ssize_t budget, double* row, int* found) noexcept nogil:
    """The largest limit on regret, up to `widest`, that lets in about that many segments."""
    cdef Py_ssize_t[REGRET_LEVELS] counts
    cdef Py_ssize_t first, total = 0
    cdef int i, level
    memset(counts, 0, sizeof(counts))
    for first in range(self.past.n):
        score_segments(&self.past, &self.future, first, row)
        for i in found[:list_above(row, 0, fitting(&self.past, first), -widest, found)]:
            counts[<int>(sqrt(max(-row[i], 0.0) / widest) * (REGRET_LEVELS - 1))] += 1
    for level in range(REGRET_LEVELS):
        total += counts[level]
        if total > budget:
            return widest * (<double>max(level, 1) / (REGRET_LEVELS - 1)) ** 2
    return widest


cdef int list_arc(Lister* self, int tail, int head, int part) except -1 nogil:
    if self.count == self.room:
        self.room = 2 * self.count + 256
        self.arcs = <Arc*>enlarged(self.arena, self.arcs, self.count * sizeof(Arc), self.room * sizeof(Arc))
    self.arcs[self.count] = Arc(
        tail, head, part, reduced_arc(&self.past, part, self.scores), self.weights[part] if part >= 0 else 0
    )
    self.count += 1
    return 0


cdef inline void carry_over(Lister* self, Py_ssize_t arc, bint keep_all, double* score) noexcept nogil:
    """For an arc of the last network, change minus its regret so that it is not missing, and is listed if in use."""
    if keep_all or seems_in_use(self.last, arc) or score[0] > -self.urgent:
        score[0] = -(self.urgent + self.limit) / 2


cdef int list_network(Lister* self, double widest, Py_ssize_t budget, bint keep_all) except -1 nogil:
    cdef const Trellis* past = &self.past
    cdef const Arc* old = self.last.arcs
    cdef Py_ssize_t b, previous, label, base, at = 0, k = past.k, cols = past.widths * k
    cdef double* row = doubles(self.arena, cols)
    cdef int* found = ints(self.arena, cols)
    cdef char* arrives = <char*>memset(take(self.arena, (past.n + 1) * k), 0, (past.n + 1) * k)
    cdef double before, best = best_total(past)
    cdef int i
    self.limit = max(limit_for(self, widest, budget, row, found), 2 * self.urgent)
    for b in range(past.n):
        if past.transitions != NULL:
            for previous in range(k):
                if not arrives[b * k + previous]:
                    continue
                base, before = (b * k + previous) * k, past.ended[b * k + previous]
                for label in range(k):
                    row[label] = (before + past.transitions[previous * k + label] + self.future.opened[b * k + label])
                    row[label] -= best
                while at < self.last.n_arcs and old[at].part < 0 and ~old[at].part < base + k:
                    if ~old[at].part >= base:
                        carry_over(self, at, keep_all, row + (~old[at].part - base))
                    at += 1
                for i in found[:list_above(row, 0, k, -self.limit, found)]:
                    self.missing += row[i] > -self.urgent
                    list_arc(self, node_at(past, b, previous, False), node_at(past, b, i, True), ~(base + i))
            while at < self.last.n_arcs and old[at].part < 0 and ~old[at].part < (b + 1) * k * k:
                at += 1
        score_segments(past, &self.future, b, row)
        while at < self.last.n_arcs and 0 <= old[at].part < (b + 1) * cols:
            carry_over(self, at, keep_all, row + (old[at].part - b * cols))
            at += 1
        for i in found[:list_above(row, 0, fitting(past, b), -self.limit, found)]:
            self.missing += row[i] > -self.urgent
            arrives[(b + 1) * k + i] = True
            list_arc(self, node_at(past, b, i % k, True), node_at(past, b + i // k + 1, i % k, False), b * cols + i)
    return 0
