"""Rankings, whose vertices are the permutations of the ranks 1 to n.

The projection pools scores that are closer than their ranks (Blondel, Teboul, Berthet and Djolonga, 2020).
"""


cdef struct Ranked:
    double score
    int part


cdef struct Pooling:
    Projector base
    Projector* general  # the active set, for weights that differ
    int n_pools
    int* members  # of each pool in turn, from the highest ranks down
    int* ends
    const double* marginals  # of the last projection
    double* ranks  # that go with the places of `members`


cdef Ranked* sort(Ranked* items, Ranked* spare, Py_ssize_t n) noexcept nogil:
    """A stable merge sort without branches on the scores. Returns the one of the two arrays that ends up sorted."""
    cdef Py_ssize_t start = 0, middle, end, left, right, out, run = 1
    cdef bint later
    while run < n:
        middle, end = min(start + run, n), min(start + 2 * run, n)
        left, right, out = start, middle, start
        while left < middle and right < end:
            later = items[right].score < items[left].score
            spare[out] = items[left + later * (right - left)]
            left, right, out = left + (1 - later), right + later, out + 1
        left = left if left < middle else right
        for out in range(out, end):
            spare[out], left = items[left], left + 1
        start = end
        if end == n:
            items, spare, start, run = spare, items, 0, 2 * run
    return items


cdef bint list_free_ranks(const double* pinned, Py_ssize_t n, double* ranks) noexcept nogil:
    """Write the ranks that no part is pinned to, from the highest down. Returns whether the pins are distinct ranks."""
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        ranks[i] = n - i
    for i in range(n):
        if pinned[i] != 0:
            if not 1 <= pinned[i] <= n or ranks[n - <int>pinned[i]] != pinned[i]:
                return False
            ranks[n - <int>pinned[i]] = 0
    for i in range(n):
        ranks[count] = ranks[i]
        count += ranks[i] != 0
    return True


cdef int pool_around(Pooling* self, const double* pinned, const double* scores, int n, double weight) except -1 nogil:
    """Pool the free parts, whose ranks have gaps. Each pinned part is then a pool of its own."""
    cdef Arena* arena = &self.base.space.temp
    cdef Ranked* order = <Ranked*>take(arena, 2 * <size_t>n * sizeof(Ranked))
    cdef double* means = doubles(arena, n)
    cdef int i, size, before, count = 0, last = -1
    for i in range(n):
        order[count] = Ranked(-scores[i], i)
        count += pinned[i] == 0
    order = sort(order, order + n, count)
    for i in range(count):
        last, size = last + 1, 1
        self.members[i], means[last] = order[i].part, -order[i].score - weight * self.ranks[i]
        while last > 0 and means[last] >= means[last - 1]:
            before = self.ends[last - 1] - (self.ends[last - 2] if last > 1 else 0)
            means[last - 1] += (means[last] - means[last - 1]) * size / (size + before)
            last, size = last - 1, size + before
        self.ends[last] = i + 1
    for i in range(n):
        if pinned[i] != 0:
            self.members[count], self.ranks[count], count, last = i, pinned[i], count + 1, last + 1
            self.ends[last] = count
    self.n_pools = last + 1
    return 0


cdef void list_members(Pooling* self, const int* pools, int n) noexcept nogil:
    cdef int i
    memset(self.ends, 0, (n + 1) * sizeof(int))
    self.n_pools = 0
    for i in range(n):
        self.ends[pools[i] + 1] += 1
        self.n_pools = max(self.n_pools, pools[i] + 1)
    for i in range(self.n_pools):
        self.ends[i + 1] += self.ends[i]
    for i in range(n):
        self.members[self.ends[pools[i]]] = i
        self.ends[pools[i]] += 1


cdef int project_ranks(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Pooling* self = <Pooling*>base
    cdef Arena* arena = &base.space.temp
    cdef Arena mark = arena[0]
    cdef int i, end, status, start = 0, n = base.scope.shape.cols
    cdef double first, mean, rank, weight = base.weights[0]
    cdef const double* pinned = base.scope.shape.settings
    cdef int* pools
    for i in range(n):
        if scores[i] == -INFINITY:
            return INFEASIBLE
        if base.weights[i] != weight and self.general == NULL:
            self.general = &new_active_set(base.scope, base.space, base.weights).base
        marginals[i] = scores[i]
    if self.general != NULL:
        status, base.gap = self.general.project(self.general, scores, marginals), self.general.gap
        return status
    if pinned == NULL:
        pools = ints(arena, n)
        pool_ranks(marginals, n, weight, pools, arena)
        list_members(self, pools, n)
    elif list_free_ranks(pinned, n, self.ranks):
        pool_around(self, pinned, scores, n, weight)
    else:
        return INFEASIBLE
    for end in self.ends[:self.n_pools]:
        first, mean, rank = scores[self.members[start]], 0, 0
        for i in range(start, end):
            mean, rank = mean + (scores[self.members[i]] - first) / (end - start), rank + self.ranks[i]
        rank /= end - start
        for i in self.members[start:end]:
            marginals[i] = ((scores[i] - first) - mean) / weight + rank
        start = end
    arena[0] = mark
    spend(base.space, 100.0 * n)
    return SOLVED


cdef int add_pool_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    cdef Pooling* self = <Pooling*>base
    cdef int i, end, start = 0
    if self.general != NULL:
        return self.general.add_face(self.general, face, positions, slots)
    for end in self.ends[:self.n_pools]:
        for i in self.members[start:end]:
            slots[i] = add_variable(face, base.weights[i], positions[i]) if end - start > 1 else -1
        if end - start > 1:
            close_cell(face, GROUP, face.size - (end - start))
        start = end
    return 0


cdef int split_pools(Pooling* self, double tie) except -1 nogil:
    """Split each pool after its highest members, wherever those have all of the ranks that they can."""
    cdef int i, end, start = 0, n = self.base.scope.shape.cols, count = self.n_pools
    cdef Ranked* items = <Ranked*>take(&self.base.space.temp, 2 * <size_t>n * sizeof(Ranked))
    cdef const int* ends = <int*>memcpy(ints(&self.base.space.temp, count), self.ends, count * sizeof(int))
    cdef const Ranked* order
    cdef double room
    self.n_pools = 0
    for end in ends[:count]:
        for i in range(start, end):
            items[i] = Ranked(-self.marginals[self.members[i]], self.members[i])
        order, room = sort(items + start, items + n, end - start), 0
        for i in range(start, end):
            self.members[i], room = order[i - start].part, room + (self.ranks[i] + order[i - start].score)
            if room <= tie * n or i + 1 == end:
                self.ends[self.n_pools] = i + 1
                self.n_pools += 1
        start = end
    return 0


cdef int finish_pools(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef Pooling* self = <Pooling*>base
    if self.general != NULL:
        self.general.coupled = base.coupled
        return self.general.finish(self.general, face, positions, slots, tie)
    if base.coupled:
        split_pools(self, tie)
    return add_pool_face(base, face, positions, slots)


cdef class RankingOracle(Structure):
    """Its settings, if any, pin some parts: they hold each real part's rank, or 0 where that is free."""

    def __init__(self):
        self.valued = self.compares_only = True

    cdef void drop_padding(self, Scope* scope, const char* real) noexcept nogil:
        drop_padded_cols(scope, real)

    cdef double largest_exchange(self, const Shape* shape) noexcept nogil:
        return shape.cols

    cdef void measure(self, Shape* shape) noexcept nogil:
        shape.scratch = shape.cols * (2 * sizeof(double) + 2 * sizeof(Ranked))

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef double* ranks = <double*>scratch
        cdef Ranked* order = <Ranked*>(ranks + shape.cols)
        cdef double* free = <double*>(order + 2 * shape.cols)
        cdef const double* pinned = shape.settings
        cdef int i
        if pinned != NULL and not list_free_ranks(pinned, shape.cols, free):
            return 0
        for i in range(shape.cols):
            order[i] = Ranked(scores[i], i)
        order = sort(order, order + shape.cols, shape.cols)
        for i in range(shape.cols - 1, -1, -1):
            if pinned == NULL:
                ranks[order[i].part] = i + 1
            elif pinned[order[i].part] != 0:
                ranks[order[i].part] = pinned[order[i].part]
            else:
                ranks[order[i].part], free = free[0], free + 1
        return order.score > -INFINITY

    cdef int describe(self, Program* program, Scope* scope) except -1 nogil:
        cdef int i
        cdef Arena* arena = &program.space.item
        cdef Block* block = add_solver_block(program, scope)
        cdef Pooling* pooling = <Pooling*>new_projector(
            sizeof(Pooling), scope, program.space, program.weights + block.start
        )
        pooling.base.project, pooling.base.add_face, pooling.base.finish = project_ranks, add_pool_face, finish_pools
        pooling.members, pooling.ends = ints(arena, scope.shape.cols), ints(arena, scope.shape.cols + 1)
        pooling.ranks = doubles(arena, scope.shape.cols)
        for i in range(scope.shape.cols):
            pooling.ranks[i] = scope.shape.cols - i
        pooling.marginals = program.marginals + block.start
        block.projector = scope.projector = &pooling.base
        return 1
