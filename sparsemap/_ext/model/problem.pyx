"""A padded batch of lone factors or of graphs, from which the engines open one factor of one item at a time."""

import numpy as np

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, floor
from libc.string cimport memchr, memcpy, memset

from sparsemap._ext.base cimport tolerances
from sparsemap._ext.base.arrays cimport Numbers, rows_of, view_of
from sparsemap._ext.base.memory cimport close_arena, ints, open_arena, reset_arena, take
from sparsemap._ext.base.vectors cimport vectorised
from sparsemap._ext.model.program cimport CHOSEN, INVALID
from sparsemap._ext.model.scope cimport PADDING, Grid, position_of_literal
from sparsemap._ext.model.structure cimport as_structure
from sparsemap._ext.oracle cimport Oracle

include "padding.pxi"
include "encoding.pxi"


cdef void* allocate(size_t size) except NULL:
    cdef void* data = PyMem_Malloc(size)
    if data == NULL:
        raise MemoryError
    return data


cdef class Group:
    def __init__(
        self, Oracle oracle not None, literals, *, row_mask=None, col_mask=None, part_mask=None, settings=None,
        extra_sizes=(), parameter_sizes=(),
    ):
        self.structure = as_structure(oracle)
        self.count, self.rows, self.cols = literals.shape
        self.literals, self.settings = rows_of(literals, self.count), view_of(settings)
        self.row_mask, self.col_mask, self.part_mask = view_of(row_mask), view_of(col_mask), view_of(part_mask)
        self.n_extra_arrays, self.extra_size = len(extra_sizes), sum(extra_sizes)
        self.n_parameter_arrays, self.parameter_size = len(parameter_sizes), sum(parameter_sizes)
        self.extra_sizes = <int*>allocate((self.n_extra_arrays + self.n_parameter_arrays) * sizeof(int))
        self.parameter_sizes = self.extra_sizes + self.n_extra_arrays
        for array, size in enumerate([*extra_sizes, *parameter_sizes]):
            self.extra_sizes[array] = size

    def __dealloc__(self):
        PyMem_Free(self.extra_sizes)


cdef inline bint may_use_oracle(Group group) noexcept:
    return group.structure.has_map and not group.parameter_size


cdef class Scratchpad:
    """An arena for a call from Python."""

    cdef Arena arena

    def __cinit__(self):
        open_arena(&self.arena, 4096)

    def __dealloc__(self):
        close_arena(&self.arena)


cdef class Problem:
    def __init__(self, list groups, order, use_oracle, int size, mask=None, bint alone=False):
        """Factors and extra scores are numbered in the order of `groups`; they join the program in `order`."""
        cdef Group group
        cdef int turn, index, extra_start = size
        cdef list turns = [0] * len(groups)
        self.groups, self.n_members, self.size, self.mask, self.alone = groups, len(groups), size, view_of(mask), alone
        self.has_oracle = alone and may_use_oracle(groups[0])
        self.gold_rounding = tolerances.GOLD
        self.members = <Member*>allocate(self.n_members * sizeof(Member))
        for turn in range(self.n_members):
            turns[order[turn]] = turn
        for index in range(self.n_members):
            group, turn = groups[index], turns[index]
            by_oracle = use_oracle[index] and may_use_oracle(group)
            self.members[turn] = Member(<void*>group, extra_start, self.n_parameters, self.n_factors, by_oracle)
            extra_start += group.count * group.extra_size
            self.n_parameters += group.count * group.parameter_size
            self.n_factors += group.count
            self.n_parts += <size_t>group.count * group.rows * group.cols
            self.serial |= group.structure.serial
            self.valued |= group.structure.valued or group.structure.ranged

    def __dealloc__(self):
        PyMem_Free(self.members)

    cdef int find_real(self, Py_ssize_t item, Arena* arena, const char** real) except -1 nogil:
        cdef const Member* member
        cdef char* combined = NULL
        real[0] = self.mask.at(item, 0)
        if self.alone:
            return 0
        for member in self.members[:self.n_members]:
            if has_masks(<Group>member.group):
                if combined == NULL:
                    combined = <char*>memset(take(arena, self.size), 1, self.size)
                    if real[0] != NULL:
                        memcpy(combined, real[0], self.size)
                    real[0] = combined
                switch_off_masked(<Group>member.group, item, combined)
        return 0

    cdef int open_scope(
        self, Scope* scope, const Member* member, Py_ssize_t item, int index, const char* real, Arena* arena
    ) except -1 nogil:
        memset(scope, 0, sizeof(Scope))
        scope.factor, scope.item, scope.slice = member.first_factor + index, item, index
        if not select_parts(<Group>member.group, scope, item, index, real, arena):
            return 0
        select_extra(<Group>member.group, scope, index, member.extra_start, arena)
        if (<Group>member.group).parameter_size:
            select_parameters(<Group>member.group, scope, index, member.first_parameter, arena)
        return 1

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        if self.n_members == 0:
            return 1
        return 1 + max(
            count_real((<Group>self.members[0].group).row_mask, item),
            count_real((<Group>self.members[0].group).col_mask, item),
        )

    def widest(self, Py_ssize_t count):
        """The most places that a vertex of the lone factor has, in any of the items."""
        cdef Scratchpad scratch = Scratchpad()
        cdef Scope scope
        cdef Py_ssize_t item
        cdef int width = 0
        for item in range(count):
            reset_arena(&scratch.arena)
            memset(&scope, 0, sizeof(Scope))
            if select_parts(<Group>self.members.group, &scope, item, 0, NULL, &scratch.arena):
                width = max(width, scope.shape.width + scope.shape.extra_width)
        return width

    def real_rows(self, int group, Py_ssize_t count):
        """Which rows of that group's factors are not padding, as booleans (items, slices, rows)."""
        cdef Scratchpad scratch = Scratchpad()
        cdef Group chosen = self.groups[group]
        cdef Scope scope
        cdef const char* real
        cdef Py_ssize_t item
        cdef int index, row
        marks = np.zeros((count, chosen.count, chosen.rows), bool)
        cdef View view = view_of(marks)
        for item in range(count):
            reset_arena(&scratch.arena)
            self.find_real(item, &scratch.arena, &real)
            for index in range(chosen.count):
                select_lines(chosen, &scope, item, index, real, &scratch.arena)
                for row in scope.kept_rows[:scope.shape.rows]:
                    view.data[(item * chosen.count + index) * chosen.rows + row] = True
        return marks

    def items_with(self, codes, char code, Py_ssize_t count, Py_ssize_t patience):
        """The items in which a real part of the lone factor has this code; none if the first `patience` have none."""
        cdef View rows = rows_of(codes, count)
        cdef Scratchpad scratch = None
        cdef Scope scope
        cdef const char* real
        cdef const char* row
        cdef Py_ssize_t item
        cdef int literal
        cdef list found = []
        for item in range(count):
            if item == patience and not found:
                break
            row = rows.at(item, 0)
            if rows.length == 0 or memchr(row, code, rows.length) == NULL:
                continue
            scratch = Scratchpad() if scratch is None else scratch
            reset_arena(&scratch.arena)
            self.find_real(item, &scratch.arena, &real)
            if self.open_scope(&scope, self.members, item, 0, real, &scratch.arena):
                for literal in scope.literals[:scope.shape.rows * scope.shape.cols]:
                    if literal != PADDING and row[literal] == code:
                        found.append(item)
                        break
        return found

    def literals_of(self, Py_ssize_t item, int factor):
        """A factor's literals without padding, keyed by their row, for error messages."""
        cdef Scratchpad scratch = Scratchpad()
        cdef Scope scope
        if not open_factor(self, &scope, item, factor, &scratch.arena):
            return {}
        rows, cols = scope.shape.rows, scope.shape.cols
        return {scope.kept_rows[i]: [scope.literals[i * cols + j] for j in range(cols)] for i in range(rows)}

    def explain_infeasible(self, Py_ssize_t item, int factor, allowed):
        """See `Structure.explain_infeasible`. `allowed` says which of the item's scores are not -inf."""
        cdef Scratchpad scratch = Scratchpad()
        cdef Scope scope
        if not open_factor(self, &scope, item, factor, &scratch.arena):
            return None
        lines = as_array(scope.kept_rows, scope.shape.rows), as_array(scope.kept_cols, scope.shape.cols)
        return (<Structure>scope.structure).explain_infeasible(item, scope.slice, *lines, on_grid(&scope, allowed))

    def empty_rows(self, Py_ssize_t item, int factor, allowed):
        """A factor's rows that are not padding and have no part among the item's `allowed` scores."""
        cdef Scratchpad scratch = Scratchpad()
        cdef Scope scope
        if not open_factor(self, &scope, item, factor, &scratch.arena):
            return []
        return as_array(scope.kept_rows, scope.shape.rows)[~on_grid(&scope, allowed).any(1)].tolist()

    def mark_real(self, Py_ssize_t item, marks):
        """Set the booleans of the item's scores and extra scores that are not padding.

        Returns the places in the factors' vertices, which for a lone 0/1 factor bound how many parts a structure has.
        """
        cdef Scratchpad scratch = Scratchpad()
        cdef Scope scope
        cdef const Member* member
        cdef const char* real
        cdef View view = view_of(marks)
        cdef int index, position
        cdef size_t places = 0
        self.find_real(item, &scratch.arena, &real)
        if not self.alone:
            for position in range(self.size):
                view.data[position] = not hides(real, position)
        for member in self.members[:self.n_members]:
            for index in range((<Group>member.group).count):
                if self.open_scope(&scope, member, item, index, real, &scratch.arena):
                    mark_scope(&scope, view.data)
                    places += scope.shape.width + scope.shape.extra_width
        return places


cdef int open_factor(Problem problem, Scope* scope, Py_ssize_t item, int factor, Arena* arena) except -1:
    """`Problem.open_scope` for the factor of that number."""
    cdef const Member* member
    cdef const char* real
    problem.find_real(item, arena, &real)
    for member in problem.members[:problem.n_members]:
        if 0 <= factor - member.first_factor < (<Group>member.group).count:
            return problem.open_scope(scope, member, item, factor - member.first_factor, real, arena)
    return 0


cdef as_array(const int* numbers, Py_ssize_t n):
    return np.frombuffer((<const char*>numbers)[:n * sizeof(int)], np.intc)


cdef on_grid(const Scope* scope, allowed):
    """From a boolean for each of the item's scores to one for each part of the oracle's grid."""
    literals = as_array(scope.literals, scope.shape.rows * scope.shape.cols).reshape(scope.shape.rows, scope.shape.cols)
    return np.where(literals < 0, literals != PADDING, allowed.take(literals, mode="clip"))


cdef void mark_scope(const Scope* scope, char* marks) noexcept nogil:
    cdef int i, literal
    for literal in scope.literals[:scope.shape.rows * scope.shape.cols]:
        if literal != PADDING:
            marks[position_of_literal(literal)] = True
    for i in range(scope.extra_size):
        marks[scope.extra_positions[i]] = not (<Structure>scope.structure).pads_extra(scope, i)
