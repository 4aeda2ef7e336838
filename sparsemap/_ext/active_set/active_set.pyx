"""The active-set solver. It sees a structure only through `Oracle.best`."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy, memmove, memset

from sparsemap._ext.base.memory cimport Arena, doubles, enlarged, ints, spend, take
from sparsemap._ext.base.vectors cimport (
    Lanes,
    add_at,
    add_exactly,
    dot,
    fill,
    list_above,
    load,
    noise,
    plus,
    plus_product,
    splat,
    store,
    sum_at,
    vectorised,
)
from sparsemap._ext.linalg.faces cimport (
    FREE,
    HULL,
    SEVERAL,
    Face,
    Triangle,
    add_variable,
    clear_face,
    close_cell,
    column,
    enforce_rows,
    face_vector,
    fill_with_noise,
    from_coordinates,
    remove_row,
    solve_lower,
    solve_lower_several,
    solve_upper,
    to_coordinates,
)
from sparsemap._ext.linalg.sparse cimport append, close_row, reserve, row_dot
from sparsemap._ext.model.scope cimport INFEASIBLE, SOLVED, STOPPED, new_projector
from sparsemap._ext.model.structure cimport Structure

include "vertices.pxi"
include "dense_vertices.pxi"
include "to_face.pxi"
include "block_pricing.pxi"
include "dual_smoothing.pxi"
include "proximal.pxi"
include "face_completion.pxi"
include "facial_reduction.pxi"

# Wolfe's method: the projection onto any polytope that has a MAP oracle.


cdef double GAP_ROUNDING = 1e-8  # a gap under this that no step can close is rounding error
cdef int PATIENCE = 20  # steps that may fail to
cdef double STALE = 0.12  # the full oracle runs again once the shortlist's gains fall to this share of its last
cdef int LARGE_FACE = 200  # vertices from which a solve with the factor costs more than an oracle call
cdef int LONG_STALL = 6  # iterations for each vertex, after which the proximal point method takes over
cdef int RANDOM_STARTS = 4
cdef int LISTABLE = 4  # dimensions of the face for each place in a vertex, past which no shortlist holds it


cdef void rebase(ActiveSet* self, int j) noexcept nogil:
    """Measure scores from vertex j, which keeps them small."""
    cdef int k
    self.reference = self.high[j]
    for k in range(self.hull.factor.size):
        self.solved[k] = relative_score(self, k)
    solve_lower(&self.hull.factor, self.solved)


cdef void admit_candidate(ActiveSet* self) noexcept nogil:
    """Insert the candidate. If others mix to the same marginals, trade them for it until one runs out."""
    cdef double distance = distance_from_hull(self), probability = 0, step
    cdef int j, leaving
    while distance == 0:
        solve_upper(&self.hull.factor, self.target)
        step, leaving = INFINITY, 0
        for j in range(self.hull.factor.size):
            if self.target[j] > 1e-7 and self.hull.mixture[j] < step * self.target[j]:
                step, leaving = self.hull.mixture[j] / self.target[j], j
        for j in range(self.hull.factor.size):
            self.hull.mixture[j] = max(0.0, self.hull.mixture[j] - step * self.target[j])
        probability += step
        remove(self, leaving, True)
        distance = distance_from_hull(self)
    insert(self, distance, probability)


cdef void drop_negative(ActiveSet* self) noexcept nogil:
    """Drop all that are heading below zero. That spares a solve for each, but may lose a little of the objective."""
    cdef double total = 0
    cdef int j
    for j in range(self.hull.factor.size - 1, -1, -1):
        if self.target[j] < 0:
            remove(self, j, False)
        else:
            total += self.hull.mixture[j]
    for j in range(self.hull.factor.size):
        self.hull.mixture[j] = self.hull.mixture[j] / total if total else 1.0 / self.hull.factor.size


cdef vectorised optimise_mixture(ActiveSet* self, bint boldly) noexcept nogil:
    """Move to the best mixture of the active vertices, dropping those whose probability reaches zero."""
    cdef int j, count, leaving, falling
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
        step, leaving, falling = 1, -1, 0
        for j in range(count):
            falling += target[j] < 0
            if target[j] < 0 and self.hull.mixture[j] <= step * (self.hull.mixture[j] - target[j]):
                step, leaving = self.hull.mixture[j] / (self.hull.mixture[j] - target[j]), j
        if leaving < 0:
            memcpy(self.hull.mixture, target, count * sizeof(double))
            return
        for j in range(count):
            self.hull.mixture[j] = max(0.0, self.hull.mixture[j] + step * (target[j] - self.hull.mixture[j]))
        if boldly and falling <= SEVERAL:
            drop_negative(self)
        else:
            remove(self, leaving, False)
        rebased = False
    self.hull.mixture[0] = 1
    rebase(self, 0)


cdef vectorised update_marginals(ActiveSet* self) noexcept nogil:
    cdef Py_ssize_t i, j, size = size_of(self)
    cdef double* marginals = self.scratch.marginals
    cdef double* shifted = self.scratch.shifted
    cdef const double* scores = self.scores
    cdef const double* weights = self.base.weights
    fill(marginals - 1, size + 1, 0)
    for j in range(self.hull.factor.size):
        add_at(marginals, parts_of(self, j), self.hull.width, self.hull.mixture[j])
    if self.hull.length:
        mix_values(self)
    for i in range(size):
        shifted[i] = scores[i] - weights[i] * marginals[i]


cdef inline bint is_stalling(const ActiveSet* self) noexcept nogil:
    return self.base.iterations > 50 + 2 * self.hull.factor.size


cdef inline int next_burst(const ActiveSet* self, int last, int growth) noexcept nogil:
    """How many candidates to look for at once: more while they add to the hull, and one near the end."""
    if not bursts_pay(self) or self.base.iterations < SEVERAL:
        return 1
    # Only single steps are sure to end.
    if self.base.gap <= GAP_ROUNDING or is_stalling(self):
        return 1
    return min(2 * last, <int>SEVERAL) if 2 * growth >= last else max(last // 2, 1)


cdef int find_candidate(ActiveSet* self, bint may_guess) except -1 nogil:
    """Any vertex that clearly improves will do. Only the full oracle can show that there is none."""
    cdef const Scope* scope = self.base.scope
    cdef double enough = max(self.base.tolerance, STALE * self.full_gain)
    cdef double listed_gain = 0
    if may_guess and scope.extra_size and is_stalling(self) and find_steady_candidate(self):
        return 1
    if self.has_shortlist and may_guess and call_oracle(self, 0, True):
        listed_gain = candidate_gain(self)
        if listed_gain > enough:
            return 1
    if not call_oracle(self, 0, False):
        return 0
    self.full_gain = candidate_gain(self)
    if self.hull.length and self.full_gain < -GAP_ROUNDING:
        check_maximal(self)
    if self.hull.factor.size > LISTABLE * self.hull.width:
        self.has_shortlist = False
    elif self.full_gain > GAP_ROUNDING + 1.2 * listed_gain:
        self.has_shortlist = (<Structure>scope.structure).shortlist(
            &scope.shape, self.scratch.shifted, parts_of(self, self.hull.factor.size), self.scratch.oracle
        )
    return 1


cdef int start(ActiveSet* self) except -1 nogil:
    """From the best vertex, or with a seed from random ones. Returns 0 if there is none."""
    cdef bint seeded = self.base.listing.random and not self.base.map_only
    cdef unsigned int seed = self.base.listing.seed
    cdef double distance
    cdef int i, draw
    for draw in range(RANDOM_STARTS if seeded else 1):
        memcpy(self.scratch.shifted, self.scores, size_of(self) * sizeof(double))
        for i in range(size_of(self) if seeded else 0):
            self.scratch.shifted[i] += 2 * self.hull.scale * noise(i, seed * RANDOM_STARTS + draw)
        if not call_oracle(self, 0, False):
            return 0
        self.reference, distance = self.high[0], distance_from_hull(self)
        if distance > 0:
            insert(self, distance, draw == 0)
    return 1


cdef double rounding_of(const ActiveSet* self) noexcept nogil:
    """The error of a gap, from the sizes of the terms in a vertex's score."""
    cdef double size = self.hull.width + fabs(self.high[0]) + self.hull.factor.size
    cdef int part
    for part in parts_of(self, 0)[:self.hull.width]:
        size += fabs(self.scores[part]) if part >= 0 else 0
    return 2e-15 * size


cdef int iterate(ActiveSet* self, const double* scores, long long limit, bint may_pause) except -1 nogil:
    """Until base.iterations reaches the limit. If it may pause, it also stops once it has stalled for long."""
    cdef Projector* base = &self.base
    cdef int j, admitted, status = STOPPED, burst = 1, last_size = 0, record = 0, since_record = 0
    cdef double idle = 0, smallest_gap = INFINITY
    self.scores, self.centre_bound = scores, INFINITY
    if self.hull.factor.size == 0:
        if not start(self):
            return INFEASIBLE
    else:
        for j in range(self.hull.factor.size):
            score_vertex(self, j)
        rebase(self, 0)
    while True:
        # Bold drops can cycle, so they end when the hull stops growing.
        since_record = 0 if self.hull.factor.size > record else since_record + 1
        record = max(record, self.hull.factor.size)
        optimise_mixture(self, burst > 1 and record > LARGE_FACE and since_record < 3)
        update_marginals(self)
        if base.map_only:
            base.gap, status = 0, SOLVED
            break
        if not find_candidate(self, base.iterations < limit and idle < PATIENCE):
            return INFEASIBLE
        base.gap = max(0.0, candidate_gain(self))
        if smallest_gap <= base.gap <= 100 * GAP_ROUNDING:
            # A gap that the scores' rounding does not explain may just be closing slowly, so it gets longer.
            idle += 1 if base.gap <= rounding_of(self) else (base.gap <= GAP_ROUNDING) * 5.0 / (self.hull.factor.size + 5)
        else:
            idle = 0
        smallest_gap = min(smallest_gap, base.gap)
        if base.gap <= base.tolerance or idle > PATIENCE:
            status = SOLVED
            break
        if base.iterations >= limit or self.hull.factor.size >= MAX_VERTICES:
            break
        if may_pause and base.iterations > 200 + LONG_STALL * self.hull.factor.size:
            break
        burst, last_size = next_burst(self, burst, self.hull.factor.size - last_size), self.hull.factor.size
        admitted = admit_burst(self, min(burst, limit - base.iterations)) if burst > 1 else 0
        if not admitted:
            admit_candidate(self)
        base.iterations += max(admitted, 1)
    return status


cdef int project_by_wolfe(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef ActiveSet* self = <ActiveSet*>base
    cdef long long limit = base.limit if base.limit >= 0 else 1000 + 200LL * size_of(self)
    cdef bint may_pause = base.scope.shape.extra_width > 0 and base.limit < 0
    base.iterations = 0
    cdef int status = iterate(self, scores, limit, may_pause)
    if status == STOPPED and may_pause and self.centre != NULL:
        approach(self, scores, limit - base.iterations)
        status = iterate(self, scores, limit, False)
    memcpy(marginals, self.scratch.marginals, size_of(self) * sizeof(double))
    return status


cdef int add_wolfe_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    return add_hull(<ActiveSet*>base, face, positions, slots, False)


cdef int finish_wolfe(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef ActiveSet* self = <ActiveSet*>base
    cdef int j, part
    for j in range(self.hull.factor.size):
        for part in extras_of(self, j)[:base.scope.shape.extra_width]:
            if part >= 0:
                base.scope.extra_marginals[part] += self.hull.mixture[j]
    if self.hull.length:
        mix_extra_values(self, 1)
    if base.gap <= max(GAP_ROUNDING, rounding_of(self)) and not base.map_only:
        if base.coupled:
            span_minimal_face(self, tie)
        elif span(self, face, positions, tie):
            return 0
    return add_hull(self, face, positions, slots, True)


cdef ActiveSet* new_active_set(
    Scope* scope, Workspace* space, const double* weights, const Scratch* shared
) except NULL nogil:
    cdef ActiveSet* self = <ActiveSet*>new_projector(sizeof(ActiveSet), scope, space, weights)
    cdef int size = scope.shape.rows * scope.shape.cols
    self.base.project, self.base.add_face, self.base.finish = project_by_wolfe, add_wolfe_face, finish_wolfe
    self.hull.width, self.hull.scale = scope.shape.width, 1
    self.hull.length = size if (<Structure>scope.structure).valued else 0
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
