"""Rankings, whose vertices are the permutations of the ranks 1 to n.

The projection pools scores that are closer than their ranks (Blondel, Teboul, Berthet and Djolonga, 2020).
"""


cdef struct Pooling:
    Projector base
    Projector* general  # the active set, for weights that differ
    int n_pools
    int* members  # of each pool in turn, from the highest ranks down
    int* ends
    const double* marginals  # of the last projection
    double* ranks  # that go with the places of `members`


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


cdef int pool_parts(Pooling* self, const double* scores, double weight, Pool* pools) except -1 nogil:
    """Returns the number of pools. Pins leave gaps in the free parts' ranks, and each pinned part is its own pool."""
    cdef const double* pinned = self.base.scope.shape.settings
    cdef int i, n_pools, count = 0, n = self.base.scope.shape.cols
    cdef double* scratch = doubles(&self.base.space.temp, 3 * <size_t>n)
    for i in range(n):
        self.members[count] = i
        count += pinned == NULL or pinned[i] == 0
    if pinned == NULL:
        return pool_ranks(scores, self.members, n, weight, pools, scratch)
    sort_by_score(scores, self.members, count, True, scratch)
    n_pools = pool_in_order(scores, self.members, self.ranks, count, weight, pools)
    for i in range(n):
        if pinned[i] != 0:
            self.members[count], self.ranks[count], pools[n_pools] = i, pinned[i], Pool(scores[i], 0, pinned[i], 1)
            count, n_pools = count + 1, n_pools + 1
    return n_pools


cdef int project_ranks(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef Pooling* self = <Pooling*>base
    cdef Arena* arena = &base.space.temp
    cdef Arena mark = arena[0]
    cdef int i, status, end = 0, n = base.scope.shape.cols
    cdef double weight = base.weights[0]
    cdef const double* pinned = base.scope.shape.settings
    for i in range(n):
        if scores[i] == -INFINITY:
            return INFEASIBLE
        if base.weights[i] != weight and self.general == NULL:
            self.general = &new_active_set(base.scope, base.space, base.weights).base
    if self.general != NULL:
        status, base.gap = self.general.project(self.general, scores, marginals), self.general.gap
        return status
    if pinned != NULL and not list_free_ranks(pinned, n, self.ranks):
        return INFEASIBLE
    cdef Pool* pools = <Pool*>take(arena, n * sizeof(Pool))
    self.n_pools = pool_parts(self, scores, weight, pools)
    write_soft_ranks(scores, self.members, pools, self.n_pools, weight, marginals)
    for i in range(self.n_pools):
        end += pools[i].size
        self.ends[i] = end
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
    cdef double* scratch = doubles(&self.base.space.temp, 3 * <size_t>n)
    cdef const int* ends = <int*>memcpy(ints(&self.base.space.temp, count), self.ends, count * sizeof(int))
    cdef double room
    self.n_pools = 0
    for end in ends[:count]:
        sort_by_score(self.marginals, self.members + start, end - start, True, scratch)
        room = 0
        for i in range(start, end):
            room += self.ranks[i] - self.marginals[self.members[i]]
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
        shape.scratch = shape.cols * (5 * sizeof(double) + sizeof(int))

    cdef int best(
        self, const Shape* shape, const double* scores, const double* extra, int* vertex, void* scratch
    ) except -1 nogil:
        cdef double* ranks = <double*>scratch
        cdef double* free = ranks + shape.cols
        cdef double* spare = free + shape.cols
        cdef int* order = <int*>(spare + 3 * <size_t>shape.cols)
        cdef const double* pinned = shape.settings
        cdef int i
        if pinned != NULL and not list_free_ranks(pinned, shape.cols, free):
            return 0
        for i in range(shape.cols):
            if scores[i] == -INFINITY:
                return 0
            order[i] = i
        sort_by_score(scores, order, shape.cols, True, spare)
        for i in range(shape.cols):
            if pinned == NULL:
                ranks[order[i]] = shape.cols - i
            elif pinned[order[i]] != 0:
                ranks[order[i]] = pinned[order[i]]
            else:
                ranks[order[i]], free = free[0], free + 1
        return 1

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
