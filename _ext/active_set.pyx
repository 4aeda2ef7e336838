"""The active-set solver. It sees a structure only through `Oracle.best`."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove, memset

from sparsemap._ext.face cimport HULL, Cell, Face, add_variable, close_cell, from_coordinates, to_coordinates
from sparsemap._ext.oracle cimport Oracle
from sparsemap._ext.projector cimport INFEASIBLE, SOLVED, STOPPED
from sparsemap._ext.triangle cimport Triangle, column, remove_row, solve_lower, solve_upper
from sparsemap._ext.vectors cimport add_at, dot, fill, noise, sum_at, vectorised
from sparsemap._ext.workspace cimport Arena, doubles, enlarged, ints, spend, take

cdef int MAX_VERTICES = 12000  # the factor of that many fills 0.6 GB
cdef double DEPENDENT = 1e-10  # squared distance from the hull, relative to the vertex's squared norm
cdef double ROUNDING = 1e-8  # a gap under this that no step can close is rounding error


cdef inline int size_of(const ActiveSet* self) noexcept nogil:
    return self.base.scope.shape.rows * self.base.scope.shape.cols


cdef inline int* parts_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.hull.vertices + j * self.hull.width


cdef inline int* extras_of(const ActiveSet* self, Py_ssize_t j) noexcept nogil:
    return self.extras + j * self.base.scope.shape.extra_width


cdef int grow(ActiveSet* self, size_t capacity) except -1 nogil:
    cdef Arena* arena = &self.base.space.item
    cdef size_t j, count = self.hull.factor.size
    cdef size_t parts = self.hull.width * sizeof(int), extras = self.base.scope.shape.extra_width * sizeof(int)
    cdef double* vectors = doubles(arena, 6 * capacity)
    cdef double** fields[6]
    cdef Triangle factor = Triangle(doubles(arena, capacity * capacity), count, capacity, False)
    fields[:] = [&self.hull.ones, &self.mixture, &self.high, &self.low, &self.solved, &self.target]
    for j in range(6):
        if count:
            memcpy(vectors + j * capacity, fields[j][0], count * sizeof(double))
        fields[j][0] = vectors + j * capacity
    for j in range(count):
        memcpy(column(&factor, j) + j, column(&self.hull.factor, j) + j, (count - j) * sizeof(double))
    self.hull.factor, self.capacity = factor, capacity
    # The oracle writes parts and extras in one piece, so the last place has room for both.
    self.hull.vertices = <int*>enlarged(arena, self.hull.vertices, count * parts, capacity * parts + extras)
    self.extras = <int*>enlarged(arena, self.extras, count * extras, capacity * extras)
    return 0


cdef inline void accumulate(const double* scores, const int* parts, int n, double* high, double* low) noexcept nogil:
    cdef double term, total, virtual, upper = high[0], lower = low[0]
    cdef int part
    for part in parts[:n]:
        term = scores[part] if part >= 0 else 0
        total = upper + term
        virtual = total - upper
        lower += (upper - (total - virtual)) + (term - virtual)
        upper = total
    high[0], low[0] = upper, lower


cdef void score_vertex(ActiveSet* self, int j) noexcept nogil:
    cdef const Scope* scope = self.base.scope
    self.high[j] = self.low[j] = 0
    accumulate(self.scores, parts_of(self, j), self.hull.width, self.high + j, self.low + j)
    accumulate(scope.extra, extras_of(self, j), scope.shape.extra_width, self.high + j, self.low + j)


cdef inline double relative_score(const ActiveSet* self, int j) noexcept nogil:
    return (self.high[j] - self.reference) + self.low[j]


cdef void rebase(ActiveSet* self, int j) noexcept nogil:
    """Measure scores from vertex j, which keeps them small."""
    cdef int k
    self.reference = self.high[j]
    for k in range(self.hull.factor.size):
        self.solved[k] = relative_score(self, k)
    solve_lower(&self.hull.factor, self.solved)


cdef int call_oracle(ActiveSet* self) except -1 nogil:
    """Put the best vertex under the shifted scores in the candidate's place. Returns 0 if there is none."""
    cdef Scope* scope = self.base.scope
    cdef int count = self.hull.factor.size
    cdef int* vertex
    if count == self.capacity:
        grow(self, (2 * count if count < 256 else count + count // 2) // 8 * 8 + 4)
    vertex = parts_of(self, count)
    if not (<Oracle>scope.oracle).best(&scope.shape, self.scratch.shifted, scope.extra, vertex, self.scratch.oracle):
        return 0
    memcpy(extras_of(self, count), vertex + self.hull.width, scope.shape.extra_width * sizeof(int))
    score_vertex(self, count)
    spend(self.base.space, <double>count * count + size_of(self) * (10.0 + scope.shape.cols))
    return 1


cdef double reduced_score(const ActiveSet* self, int j) noexcept nogil:
    cdef double total = relative_score(self, j)
    cdef int part
    for part in parts_of(self, j)[:self.hull.width]:
        if part >= 0:
            total -= self.base.weights[part] * self.scratch.marginals[part]
    return total


cdef double distance_from_hull(ActiveSet* self) noexcept nogil:
    """The candidate's new diagonal entry, or 0 if it is dependent. Its row of the factor is left in `target`."""
    cdef Py_ssize_t j, width = self.hull.width, count = self.hull.factor.size
    cdef double* marks = self.scratch.marks
    cdef double outside, norm = 1
    cdef int part
    for part in parts_of(self, count)[:width]:
        if part >= 0:
            marks[part] = self.base.weights[part]
            norm += marks[part]
    for j in range(count):
        self.target[j] = 1 + sum_at(marks, parts_of(self, j), width)
    for part in parts_of(self, count)[:width]:
        marks[part] = 0
    solve_lower(&self.hull.factor, self.target)
    outside = norm - dot(self.target, self.target, count)
    return sqrt(outside) if outside > DEPENDENT * norm else 0


cdef vectorised insert(ActiveSet* self, double distance, double probability) noexcept nogil:
    cdef int j, count = self.hull.factor.size
    for j in range(count):
        column(&self.hull.factor, j)[count] = self.target[j]
    column(&self.hull.factor, count)[count] = 1 / distance
    self.hull.ones[count] = (1 - dot(self.target, self.hull.ones, count)) / distance
    self.solved[count] = (relative_score(self, count) - dot(self.target, self.solved, count)) / distance
    self.mixture[count] = probability
    self.hull.factor.size += 1


cdef void remove(ActiveSet* self, int j, bint with_candidate) noexcept nogil:
    cdef size_t moved = self.hull.factor.size + with_candidate - j - 1
    memmove(parts_of(self, j), parts_of(self, j + 1), moved * self.hull.width * sizeof(int))
    memmove(extras_of(self, j), extras_of(self, j + 1), moved * self.base.scope.shape.extra_width * sizeof(int))
    memmove(self.mixture + j, self.mixture + j + 1, moved * sizeof(double))
    memmove(self.high + j, self.high + j + 1, moved * sizeof(double))
    memmove(self.low + j, self.low + j + 1, moved * sizeof(double))
    remove_row(&self.hull.factor, j, self.hull.ones, self.solved)


cdef void admit_candidate(ActiveSet* self) noexcept nogil:
    """Insert the candidate. If others mix to the same marginals, trade them for it until one runs out."""
    cdef double distance = distance_from_hull(self), probability = 0, step
    cdef int j, leaving
    while distance == 0:
        solve_upper(&self.hull.factor, self.target)
        step, leaving = INFINITY, 0
        for j in range(self.hull.factor.size):
            if self.target[j] > 1e-7 and self.mixture[j] < step * self.target[j]:
                step, leaving = self.mixture[j] / self.target[j], j
        for j in range(self.hull.factor.size):
            self.mixture[j] = max(0.0, self.mixture[j] - step * self.target[j])
        probability += step
        remove(self, leaving, True)
        distance = distance_from_hull(self)
    insert(self, distance, probability)


cdef vectorised optimise_mixture(ActiveSet* self) noexcept nogil:
    """Move to the best mixture of the active vertices, dropping those whose probability reaches zero."""
    cdef int j, count, leaving
    cdef double level, step
    cdef double* target = self.target
    cdef bint rebased = False
    while self.hull.factor.size > 1:
        count = self.hull.factor.size
        level = (dot(self.hull.ones, self.solved, count) - 1) / dot(self.hull.ones, self.hull.ones, count)
        if fabs(level) > 1e3 + self.hull.width and not rebased:
            rebase(self, count - 1)
            rebased = True
            continue
        for j in range(count):
            target[j] = self.solved[j] - level * self.hull.ones[j]
        solve_upper(&self.hull.factor, target)
        step, leaving = 1, -1
        for j in range(count):
            if target[j] < 0 and self.mixture[j] <= step * (self.mixture[j] - target[j]):
                step, leaving = self.mixture[j] / (self.mixture[j] - target[j]), j
        if leaving < 0:
            memcpy(self.mixture, target, count * sizeof(double))
            return
        for j in range(count):
            self.mixture[j] = max(0.0, self.mixture[j] + step * (target[j] - self.mixture[j]))
        remove(self, leaving, False)
        rebased = False
    self.mixture[0] = 1
    rebase(self, 0)


cdef vectorised update_marginals(ActiveSet* self) noexcept nogil:
    cdef Py_ssize_t i, j, size = size_of(self)
    cdef double* marginals = self.scratch.marginals
    cdef double* shifted = self.scratch.shifted
    cdef const double* scores = self.scores
    cdef const double* weights = self.base.weights
    fill(marginals - 1, size + 1, 0)
    for j in range(self.hull.factor.size):
        add_at(marginals, parts_of(self, j), self.hull.width, self.mixture[j])
    for i in range(size):
        shifted[i] = scores[i] - weights[i] * marginals[i]


cdef int project(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef ActiveSet* self = <ActiveSet*>base
    cdef long long limit = base.limit if base.limit >= 0 else 1000 + 200LL * size_of(self)
    cdef int j, status = STOPPED, idle = 0
    cdef double smallest_gap = INFINITY
    self.scores, base.iterations = scores, 0
    if self.hull.factor.size == 0:
        memcpy(self.scratch.shifted, scores, size_of(self) * sizeof(double))
        if not call_oracle(self):
            return INFEASIBLE
        self.reference = self.high[0]
        admit_candidate(self)
    else:
        for j in range(self.hull.factor.size):
            score_vertex(self, j)
        rebase(self, 0)
    while True:
        optimise_mixture(self)
        update_marginals(self)
        if base.tolerance == INFINITY:
            base.gap, status = 0, SOLVED
            break
        if not call_oracle(self):
            return INFEASIBLE
        # All active vertices have the same reduced score, so any one of them measures the gap.
        base.gap = max(0.0, reduced_score(self, self.hull.factor.size) - reduced_score(self, 0))
        idle = idle + 1 if smallest_gap <= base.gap <= ROUNDING else 0
        smallest_gap = min(smallest_gap, base.gap)
        if base.gap <= base.tolerance or idle > 20:
            status = SOLVED
            break
        if base.iterations >= limit or self.hull.factor.size >= MAX_VERTICES:
            break
        base.iterations += 1
        admit_candidate(self)
    memcpy(marginals, self.scratch.marginals, size_of(self) * sizeof(double))
    return status


cdef vectorised fill_with_noise(double* x, int n, unsigned int seed) noexcept nogil:
    cdef int i
    for i in range(n):
        x[i] = noise(i, seed)


cdef int span_face(ActiveSet* self, double tie) except -1 nogil:
    """Add optimal vertices, at probability zero, until the hull is the whole optimal face.

    Under ties a few vertices can mix to the optimum without spanning its face, and their Jacobian would be
    wrong. A nudge orthogonal to the hull makes the oracle return an optimal vertex outside it, if any exists.
    """
    cdef Arena mark = self.base.space.temp
    cdef int i, part, size = size_of(self)
    cdef double* random = doubles(&self.base.space.temp, size + 1) + 1
    cdef double* along = doubles(&self.base.space.temp, size + 1) + 1
    cdef double distance, nudge = 100 * tie
    for part in parts_of(self, 0)[:self.hull.width]:
        if part >= 0:
            nudge += 1e-14 * fabs(self.scores[part])
    nudge += 1e-14 * fabs(self.high[0])
    while self.hull.factor.size < MAX_VERTICES:
        fill_with_noise(random, size, self.hull.factor.size)
        (random - 1)[0] = 0
        fill(along - 1, size + 1, 0)
        to_coordinates(&self.hull, random, self.target)
        from_coordinates(&self.hull, self.target, along)
        for i in range(size):
            self.scratch.shifted[i] = (
                self.scores[i] - self.base.weights[i] * (self.scratch.marginals[i] + nudge * along[i])
            ) + nudge * random[i]
        if not call_oracle(self) or reduced_score(self, self.hull.factor.size) < reduced_score(self, 0) - tie:
            break
        distance = distance_from_hull(self)
        if distance == 0:
            break
        insert(self, distance, 0)
    self.base.space.temp = mark
    return 0


cdef inline void renumber(
    Face* face, const int* parts, int n, const double* weights, const int* positions, int* slots, int* out
) noexcept nogil:
    cdef int k, part
    for k in range(n):
        part = parts[k]
        if part >= 0 and slots[part] < 0:
            slots[part] = add_variable(face, 1 if weights == NULL else weights[part], positions[part])
        out[k] = slots[part] if part >= 0 else -1


cdef int add_hull(ActiveSet* self, Face* face, const int* positions, int* slots, int extra_width) except -1 nogil:
    """The renumbered vertices are taken from the temporary arena, and last as long as the caller keeps it."""
    cdef const Scope* scope = self.base.scope
    cdef Arena* arena = &self.base.space.temp
    cdef int start = face.size, width = self.hull.width + extra_width
    cdef size_t j, count = self.hull.factor.size
    cdef int* vertices
    cdef int* extra_slots = NULL
    cdef Cell* cell
    memset(slots, -1, size_of(self) * sizeof(int))
    if count == 1:
        return 0
    vertices = ints(arena, count * width)
    if extra_width:
        extra_slots = <int*>memset(ints(arena, scope.extra_size), -1, scope.extra_size * sizeof(int))
    for j in range(count):
        renumber(face, parts_of(self, j), self.hull.width, self.base.weights, positions, slots, vertices + j * width)
        renumber(
            face, extras_of(self, j), extra_width, NULL, scope.extra_positions, extra_slots,
            vertices + j * width + self.hull.width,
        )
    cell = close_cell(face, HULL, start)
    cell.hull = Hull(self.hull.factor, self.hull.ones, vertices, width)
    return 0


cdef int add_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    return add_hull(<ActiveSet*>base, face, positions, slots, 0)


cdef int finish(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef ActiveSet* self = <ActiveSet*>base
    cdef int j, part
    for j in range(self.hull.factor.size):
        for part in extras_of(self, j)[:base.scope.shape.extra_width]:
            if part >= 0:
                base.scope.extra_marginals[part] += self.mixture[j]
    if base.gap <= ROUNDING and base.tolerance < INFINITY:
        span_face(self, tie)
    return add_hull(self, face, positions, slots, base.scope.shape.extra_width)


cdef ActiveSet* new_active_set(
    Scope* scope, Workspace* space, const double* weights, const Scratch* shared
) except NULL nogil:
    cdef ActiveSet* self = <ActiveSet*>memset(take(&space.item, sizeof(ActiveSet)), 0, sizeof(ActiveSet))
    cdef int size = scope.shape.rows * scope.shape.cols
    self.base = Projector(project, add_face, finish, scope, space, weights, 1e-12, -1, 0, 0)
    self.hull.width = scope.shape.width
    if shared != NULL:
        self.scratch = shared[0]
    else:
        self.scratch.marginals = doubles(&space.item, size + 1) + 1
        self.scratch.marks = doubles(&space.item, size + 1) + 1
        self.scratch.shifted = doubles(&space.item, size)
        self.scratch.oracle = take(&space.item, scope.shape.scratch)
        fill(self.scratch.marks - 1, size + 1, 0)
    grow(self, 4 if scope.shape.width < 4 else 28)
    return self
