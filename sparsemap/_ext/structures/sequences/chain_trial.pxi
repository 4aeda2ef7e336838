"""Lets the active set try a short sequence with strong transitions, whose solution often mixes only a few structures.

It also takes over if the sweeps fail.
"""


cdef inline int first_reaching(const double* a, const double* b, Py_ssize_t width, double maximum) noexcept nogil:
    """The first index at which a + b has its known maximum."""
    cdef Py_ssize_t start, j
    cdef Bits bits
    for start in range(0, width, 64):
        bits = 0
        for j in range(0, min(width - start, 64), 4):
            bits |= (lane_bits(splat(maximum), plus(load(a + start + j), load(b + start + j))) ^ 15) << j
        if bits:
            return start + lowest_bit(bits)
    return 0


cdef inline void decode_padded(
    Chain* self, Py_ssize_t width, const double* scores, int* tags, double* table
) noexcept nogil:
    """As `decode`, but faster by the chain's padded matrices. The table keeps each message beside its line."""
    cdef Py_ssize_t t, j, tag, n = self.n, k = self.k
    cdef const double* ends = self.base.scope.extra
    cdef const Transitions* matrix = self.transitions
    cdef double* last = self.reduced  # Whole vectors would run past the end of the scores.
    cdef const double* own
    cdef double* line = table
    cdef double top
    store(line + width - 4, splat(-INFINITY))
    store(last + width - 4, splat(-INFINITY))
    for j in range(k):
        line[j], last[j] = scores[j] + ends[j], scores[(n - 1) * k + j] + ends[k + j]
    for t in range(1, n):
        max_plus_over(line, NULL, k, matrix.forward, width, NULL, line + width)
        own = <const double*>last if t == n - 1 else scores + t * k
        for j in range(0, width, 4):
            store(line + 2 * width + j, plus(load(line + width + j), load(own + j)))
        line, matrix = line + 2 * width, matrix + (self.stride > 0)
    top = largest(line, width)
    tag = tags[n - 1] = position_of(line, width, top) if top > -INFINITY else -1
    if top == -INFINITY:
        return
    for t in range(n - 1, 0, -1):
        line, matrix = line - 2 * width, matrix - (self.stride > 0)
        tag = tags[t - 1] = first_reaching(line, matrix.backward + tag * width, width, line[width + tag])


cdef vectorised decode_chain(Chain* self, const double* scores, int* tags, double* table) noexcept nogil:
    """With a constant width the compiler unrolls the loops, which doubles the speed for few tags."""
    if self.width == 8:
        decode_padded(self, 8, scores, tags, table)
    elif self.width == 12:
        decode_padded(self, 12, scores, tags, table)
    elif self.width == 16:
        decode_padded(self, 16, scores, tags, table)
    elif self.width == 20:
        decode_padded(self, 20, scores, tags, table)
    else:
        decode_padded(self, self.width, scores, tags, table)


cdef class PaddedOracle(Structure):
    """The oracle of a chain's own active set. Its settings are the chain."""

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef Chain* chain = <Chain*>shape.settings
        decode_chain(chain, scores, vertex, <double*>scratch)
        if vertex[chain.n - 1] < 0:
            return 0
        write_path(vertex, chain.n, chain.k, chain.stride)
        return 1


cdef PaddedOracle padded_oracle = PaddedOracle()


cdef double coupling_of(const Chain* self) noexcept nogil:
    """How far a tag's best transition stands out, from all others and from the next best, judged by a few tags.

    Strong transitions leave few sequences to mix, which suits the active set. The rules are fitted to timings.
    """
    cdef Py_ssize_t i, k = self.k, rows = min(k, tuning.COUPLING_TAGS)
    cdef const double* line
    cdef double score, top, total = 0, count = 0, lead = 0
    for i in range(rows):
        line = self.base.scope.extra + 2 * k + i * (k // rows) * k
        top = max(largest(line, k), -tolerances.HUGE)
        lead += min(top - best_other(line, k, position_of(line, k, top)), 4.0)
        for score in line[:k]:
            if score > -INFINITY:
                total, count = total + min(top - score, 4.0), count + 1
    return total / max(count, 1.0) + (lead / rows) ** 2


cdef int continue_active_set(Chain* self, const double* scores, double* marginals, long long most) except -1 nogil:
    """Until the call has taken `most` steps in all, or for -1 as many as the caller allows."""
    cdef Projector* base = &self.base
    cdef long long limit = most if base.limit < 0 or 0 <= most < base.limit else base.limit
    if self.active_set == NULL:
        self.padded = base.scope[0]
        # Without a limit, the active set may stretch the transitions, which the padded ones would not follow.
        if most >= 0 and self.k >= 2:
            self.padded.structure, self.padded.shape.settings = <void*>padded_oracle, <double*>self
            self.padded.shape.scratch = 2 * self.n * self.width * sizeof(double)
        self.active_set = &new_active_set(&self.padded, base.space, base.weights).base
    self.active_set.tolerance, self.active_set.limit = base.tolerance, limit - base.iterations if limit >= 0 else -1
    cdef int status = self.active_set.project(self.active_set, scores, marginals)
    base.iterations, base.gap = base.iterations + self.active_set.iterations, self.active_set.gap
    return status


cdef int try_active_set(Chain* self, const double* scores, double* marginals) except -1 nogil:
    """For as long as the face seems to be small."""
    cdef int status = continue_active_set(self, scores, marginals, tuning.CHAIN_TRIAL)
    if status == STOPPED and self.base.gap < tuning.CHAIN_GAP_PER_COUPLING * self.coupling:
        return continue_active_set(self, scores, marginals, tuning.CHAIN_STEPS)
    return status
