"""Finds and inserts several candidates at once.

On a large face nearly every candidate stays, and the time goes into reading the Cholesky factor twice for each. A
block of candidates shares those passes. Frank-Wolfe steps find them, since such steps need no factor.
"""


cdef inline bint blocks_pay(const ActiveSet* self) noexcept nogil:
    """Some of their oracle calls go to waste, and wide vertices come from costly ones."""
    cdef int least = min(max(2 * self.hull.width, tuning.BLOCKS_EARLIEST), tuning.BLOCKS_LATEST)
    return self.form.binary and self.hull.factor.size >= least


cdef vectorised sum_marks(
    const ActiveSet* self, Py_ssize_t count, const int* slots, const double* marks, double* overlaps
) noexcept nogil:
    cdef Py_ssize_t j, k, width = self.hull.width
    cdef const int* parts
    cdef Lanes a, b, c, d
    for j in range(count):
        parts, a, b, c, d = parts_of(self, j), splat(1), splat(1), splat(0), splat(0)
        for k in range(0, width - 1, 2):
            a, b = plus(a, load(marks + slots[parts[k]])), plus(b, load(marks + slots[parts[k]] + 4))
            c, d = plus(c, load(marks + slots[parts[k + 1]])), plus(d, load(marks + slots[parts[k + 1]] + 4))
        k = slots[parts[width - 1]] if width % 2 else 0
        store(overlaps + SEVERAL * j, plus(plus(a, c), load(marks + k)))
        store(overlaps + SEVERAL * j + 4, plus(plus(b, d), load(marks + k + 4)))


cdef double* find_overlaps(ActiveSet* self, int count, Arena* arena) except NULL nogil:
    """One plus the weighted overlap, as [vertex or candidate, candidate]."""
    cdef Py_ssize_t i, used = SEVERAL, first = self.hull.factor.size, size = size_of(self) + 1
    cdef Py_ssize_t room = SEVERAL * (<Py_ssize_t>count * self.hull.width + 1)
    cdef int* slots = <int*>memset(ints(arena, size), 0, size * sizeof(int)) + 1  # where a part's marks start
    cdef double* marks = <double*>memset(doubles(arena, room), 0, room * sizeof(double))
    cdef double* overlaps = doubles(arena, SEVERAL * (first + count))
    cdef int part
    for i in range(count):
        for part in parts_of(self, first + i)[:self.hull.width]:
            if part >= 0:
                slots[part], used = slots[part] or used, used + SEVERAL * (slots[part] == 0)
                marks[slots[part] + i] = self.base.weights[part]
    sum_marks(self, first + count, slots, marks, overlaps)
    return overlaps


cdef vectorised eliminate(const double* solved, Py_ssize_t n, int lane, double* row, double* rest) noexcept nogil:
    """Copy out a candidate's row of the factor, and subtract its products with all rows from `rest`."""
    cdef Lanes entry, a = splat(0), b = splat(0), c = splat(0), d = splat(0)
    cdef Py_ssize_t j
    for j in range(n):
        row[j] = solved[SEVERAL * j + lane]
        entry = splat(row[j])
        a, b, c, d = c, d, plus_product(a, entry, load(solved + SEVERAL * j)), plus_product(
            b, entry, load(solved + SEVERAL * j + 4)
        )
    store(rest, plus_product(load(rest), splat(-1), plus(a, c)))
    store(rest + 4, plus_product(load(rest + 4), splat(-1), plus(b, d)))


# Insert up to `count` candidates, which follow the active vertices, at probability zero. Stops at the first that is
# dependent, and returns how many went in.
cdef int insert_several(ActiveSet* self, int count) except -1 nogil:
    cdef Arena mark = self.base.space.temp
    cdef double* overlaps = find_overlaps(self, count, &self.base.space.temp)
    cdef double* own
    cdef double norm, distance
    cdef int i, lane, first = self.hull.factor.size
    solve_lower_several(&self.hull.factor, overlaps)
    for i in range(count):
        own = overlaps + SEVERAL * (first + i)
        norm = own[i]
        eliminate(overlaps, first + i, i, self.target, own)
        distance = diagonal_for(own[i], norm)
        if distance == 0:
            break
        for lane in range(SEVERAL):
            own[lane] /= distance
        insert(self, distance, 0)
    self.base.space.temp = mark
    return self.hull.factor.size - first


cdef vectorised shrink(ActiveSet* self, double kept) noexcept nogil:
    cdef double* marginals = self.marginals
    cdef double* gradient = self.gradient
    cdef const double* scores = self.scores
    cdef const double* weights = self.base.weights
    cdef Py_ssize_t i
    for i in range(size_of(self)):
        marginals[i] *= kept
        gradient[i] = scores[i] - weights[i] * marginals[i]


cdef int take_steps(ActiveSet* self, int count, double* steps) except -1 nogil:
    """Each goes as far towards its candidate as is best. Returns how many there were."""
    cdef double* marginals = self.marginals
    cdef const double* weights = self.base.weights
    cdef int i, j, part, first = self.hull.factor.size
    cdef double step, shared, norm, gain, square, score = 0  # the last two are those of the marginals
    for j in range(first):
        score += self.hull.mixture[j] * relative_score(self, j)
    square = score - reduced_score(self, 0)
    for i in range(count):
        if i and not call_oracle(self, i, self.has_shortlist):
            return i
        shared = norm = 0
        for part in parts_of(self, first + i)[:self.hull.width]:
            if part >= 0:
                shared, norm = shared + weights[part] * marginals[part], norm + weights[part]
        gain = (relative_score(self, first + i) - shared) - (score - square)
        if not gain > self.base.tolerance:
            return i
        step = steps[i] = gain / max(gain, norm - 2 * shared + square)
        score += step * (relative_score(self, first + i) - score)
        square += step * (2 * (shared - square) + step * (norm - 2 * shared + square))
        if i + 1 < count:
            shrink(self, 1 - step)
            for part in parts_of(self, first + i)[:self.hull.width]:
                if part >= 0:
                    marginals[part] += step
                    self.gradient[part] -= step * weights[part]
    return count


# Go on from the candidate by Frank-Wolfe steps, which need no factor, until there are `count` candidates. Insert
# them as above, with the mixture that the steps led to.
cdef int admit_block(ActiveSet* self, int count) except -1 nogil:
    cdef double[SEVERAL] steps
    cdef double kept = 1
    cdef int j, first = self.hull.factor.size
    count = insert_several(self, take_steps(self, count, steps))
    for j in range(count - 1, -1, -1):
        self.hull.mixture[first + j], kept = kept * steps[j], kept * (1 - steps[j])
    for j in range(first):
        self.hull.mixture[j] *= kept
    return count
