"""The active-set method: SparseMAP over any polytope, seen only through its MAP oracle.

The problem is to maximise <scores, u> + <extra, v> - sum(weights u^2) / 2, where u and v are the parts and the extra
parts of a mixture of vertices. The method keeps a few *active* vertices, and repeats two steps. It finds their best
mixture, dropping those whose probability reaches zero. Then it asks the oracle for the best vertex under the
objective's gradient. That *candidate* joins the active ones, unless it gains nothing, which proves the optimum.

This is Wolfe's method (Finding the nearest point in a polytope, 1976), as Niculae, Martins, Blondel and Cardie use it
in SparseMAP: Differentiable Sparse Structured Inference (2018).
"""

from libc.math cimport INFINITY, fabs, floor, sqrt
from libc.string cimport memcpy, memmove, memset

from sparsemap._ext.base cimport tolerances, tuning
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
    Triangle,
    add_variable,
    add_vertex,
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
include "sparse_vertices.pxi"
include "dense_vertices.pxi"
include "mixture.pxi"
include "block_pricing.pxi"
include "dual_smoothing.pxi"
include "proximal.pxi"
include "face_completion.pxi"
include "sparse_directions.pxi"
include "facial_reduction.pxi"


# What one call remembers of its steps.
cdef struct Progress:
    double smallest_gap
    double idle  # steps that did not lower it, each counted by how sure it is that only rounding is left
    int block  # how many candidates the last step looked for
    int last_size  # of the hull before that


cdef int start(ActiveSet* self) except -1 nogil:
    """From the best vertex, or for a random listing from several random ones. Returns 0 if there is none."""
    cdef bint random = self.base.listing.random and not self.base.map_only
    cdef int i, draw, draws = tuning.RANDOM_STARTS if random else 1
    cdef double distance
    for draw in range(draws):
        memcpy(self.gradient, self.scores, size_of(self) * sizeof(double))
        if random:
            for i in range(size_of(self)):
                self.gradient[i] += 2 * self.hull.scale * noise(i, self.base.listing.seed * draws + draw)
        if not call_oracle(self, 0, False):
            return 0
        self.reference, distance = self.high[0], distance_from_hull(self)
        if distance > 0:
            insert(self, distance, draw == 0)
    return 1


cdef int resume(ActiveSet* self) except -1 nogil:
    """From the vertices of the last call, under new scores."""
    cdef int j
    for j in range(self.hull.factor.size):
        self.form.score(self, j)
    rebase(self, 0)
    return 1


cdef inline bint is_stalling(const ActiveSet* self) noexcept nogil:
    return self.base.iterations > tuning.STALL_STEPS + tuning.STALL_STEPS_PER_VERTEX * self.hull.factor.size


cdef inline bint has_stalled(const ActiveSet* self) noexcept nogil:
    return self.base.iterations > tuning.PROXIMAL_STEPS + tuning.PROXIMAL_STEPS_PER_VERTEX * self.hull.factor.size


cdef int find_candidate(ActiveSet* self, bint may_guess) except -1 nogil:
    """Any vertex that clearly improves will do. Only the full oracle can show that there is none."""
    cdef const Scope* scope = self.base.scope
    cdef double listed_gain = 0
    if may_guess and scope.extra_size and is_stalling(self) and find_smoothed_candidate(self):
        return 1
    if may_guess and self.has_shortlist and call_oracle(self, 0, True):
        listed_gain = self.gain = candidate_gain(self, 0)
        if listed_gain > max(self.base.tolerance, tuning.STALE_SHORTLIST * self.full_gain):
            return 1
    if not call_oracle(self, 0, False):
        return 0
    self.full_gain = self.gain = candidate_gain(self, 0)
    if self.full_gain < -tolerances.STUCK_GAP:
        self.form.check(self)
    if self.hull.factor.size > tuning.SHORTLIST_VERTICES * self.hull.width:
        self.has_shortlist = False
    elif self.full_gain > tolerances.STUCK_GAP + tuning.SHORTLIST_RENEWAL * listed_gain:
        self.has_shortlist = (<Structure>scope.structure).shortlist(
            &scope.shape, self.gradient, parts_of(self, self.hull.factor.size), self.oracle_scratch
        )
    return 1


cdef double gap_rounding(const ActiveSet* self) noexcept nogil:
    """The error of a gap, from the sizes of the terms in a vertex's score."""
    cdef double size = self.hull.width + fabs(self.high[0]) + self.hull.factor.size + magnitude_of_list(self)
    return 2 * tolerances.SUM_ROUNDING * size


cdef double mixture_rounding(const ActiveSet* self) noexcept nogil:
    """The error of a gap, from that of the mixture. This is the larger one on a large face.

    An exact mixture would give all active vertices the same reduced score. A candidate is nearly an affine combination
    of them, so its gain can have the errors of them all.
    """
    cdef double score, lowest = INFINITY, highest = -INFINITY
    cdef int j
    for j in range(self.hull.factor.size):
        score = reduced_score(self, j)
        lowest, highest = min(lowest, score), max(highest, score)
    return self.hull.factor.size * (highest - lowest)


cdef bint has_converged(ActiveSet* self, Progress* progress) noexcept nogil:
    """The candidate's gain is the duality gap. A tiny one that stops falling is rounding error."""
    cdef double gap = max(0.0, self.gain)
    if not progress.smallest_gap <= gap <= 100 * tolerances.STUCK_GAP:
        progress.idle = 0
    elif gap <= gap_rounding(self):
        progress.idle += 1
    elif gap <= tolerances.STUCK_GAP and gap <= mixture_rounding(self):
        progress.idle = floor(progress.idle) + 1  # whole, so that the last step is one that asks the full oracle
    elif gap <= tolerances.STUCK_GAP:  # it may just be closing slowly, so it gets longer
        progress.idle += 5.0 / (self.hull.factor.size + 5)
    self.base.gap, progress.smallest_gap = gap, min(progress.smallest_gap, gap)
    return gap <= self.base.tolerance or progress.idle > tolerances.STUCK_GAP_STEPS


cdef int next_block(const ActiveSet* self, const Progress* progress) noexcept nogil:
    """How many candidates to look for at once: more while they add to the hull, and fewer while they replace others."""
    cdef bint near_end = self.base.gap <= tolerances.STUCK_GAP or is_stalling(self)  # only single steps are sure to end
    if near_end or not blocks_pay(self) or self.base.iterations < SEVERAL:
        return 1
    if 2 * (self.hull.factor.size - progress.last_size) >= progress.block:
        return min(2 * progress.block, <int>SEVERAL)
    return max(progress.block // 2, 1)


cdef int admit(ActiveSet* self, Progress* progress, long long room) except -1 nogil:
    """Add the candidate, with up to `room` in all where that pays. Returns how many there were."""
    cdef int count = 0
    progress.block, progress.last_size = next_block(self, progress), self.hull.factor.size
    if progress.block > 1:
        count = admit_block(self, min(progress.block, room))
    if count == 0:
        admit_candidate(self)
    return max(count, 1)


cdef int iterate(ActiveSet* self, const double* scores, long long limit, bint may_pause) except -1 nogil:
    """Until base.iterations reaches the limit. If it may pause, it also stops once it has stalled."""
    cdef Projector* base = &self.base
    cdef Progress progress = Progress(INFINITY, 0, 1, 0)
    self.scores, self.centre_bound = scores, INFINITY
    if not (resume(self) if self.hull.factor.size else start(self)):
        return INFEASIBLE
    while True:
        optimise_mixture(self)
        self.form.mix(self)
        set_gradient(self, self.marginals)
        if base.map_only:
            return SOLVED
        if not find_candidate(self, base.iterations < limit and progress.idle < tolerances.STUCK_GAP_STEPS):
            return INFEASIBLE
        if has_converged(self, &progress):
            return SOLVED
        if base.iterations >= limit or self.hull.factor.size >= MAX_VERTICES or (may_pause and has_stalled(self)):
            return STOPPED
        base.iterations += admit(self, &progress, limit - base.iterations)


cdef int project(Projector* base, const double* scores, double* marginals) except -1 nogil:
    cdef ActiveSet* self = <ActiveSet*>base
    cdef long long limit = base.limit if base.limit >= 0 else 1000 + 200LL * size_of(self)
    cdef bint may_pause = base.scope.shape.extra_width > 0 and base.limit < 0
    base.iterations = 0
    cdef int status = iterate(self, scores, limit, may_pause)
    if status == STOPPED and may_pause and self.centre != NULL:
        take_proximal_steps(self, scores, limit - base.iterations)
        status = iterate(self, scores, limit, False)
    memcpy(marginals, self.marginals, size_of(self) * sizeof(double))
    return status


cdef int add_face(Projector* base, Face* face, const int* positions, int* slots) except -1 nogil:
    return add_hull(<ActiveSet*>base, face, positions, slots, False)


cdef int finish(Projector* base, Face* face, const int* positions, int* slots, double tie) except -1 nogil:
    cdef ActiveSet* self = <ActiveSet*>base
    self.form.mix_extra(self, 1)
    if not base.map_only and base.gap <= max(tolerances.STUCK_GAP, gap_rounding(self)):
        if base.coupled:
            span_minimal_face(self, tie)
        elif span_face(self, face, positions, tie):
            return 0
    return add_hull(self, face, positions, slots, True)


cdef ActiveSet* new_active_set(Scope* scope, Workspace* space, const double* weights) except NULL nogil:
    cdef ActiveSet* self = <ActiveSet*>new_projector(sizeof(ActiveSet), scope, space, weights)
    cdef int size = scope.shape.rows * scope.shape.cols
    self.base.project, self.base.add_face, self.base.finish = project, add_face, finish
    self.form, self.hull.width, self.hull.scale = &SPARSE, scope.shape.width, 1
    if (<Structure>scope.structure).valued:
        self.form, self.hull.length = &DENSE, size
    self.marginals, self.marks = doubles(&space.item, size + 1) + 1, doubles(&space.item, size + 1) + 1
    self.gradient, self.oracle_scratch = doubles(&space.item, size), take(&space.item, scope.shape.scratch)
    fill(self.marks - 1, size + 1, 0)
    grow(self, 4 if scope.shape.width < 4 else 28)
    return self


cdef int reweigh(ActiveSet* self) except -1 nogil:
    cdef Arena mark = self.base.space.temp
    cdef int j, block, count = self.hull.factor.size
    cdef double* mixture = doubles(&self.base.space.temp, count)
    cdef double total = 0
    memcpy(mixture, self.hull.mixture, count * sizeof(double))
    self.hull.factor.size = 0
    while self.hull.factor.size < count:
        block = min(<int>SEVERAL, count - self.hull.factor.size)
        if insert_several(self, block) < block:  # by rounding, so the rest are left for the oracle to find again
            break
    for j in range(self.hull.factor.size):
        total += mixture[j]
    for j in range(self.hull.factor.size):
        self.hull.mixture[j] = mixture[j] / total if total > 0 else j == 0
    self.base.space.temp = mark
    return 0
