"""Finds the parts of one factor in one item of a padded batch."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memchr, memcpy, memset

from sparsemap._ext.arrays cimport rows_of, view_of
from sparsemap._ext.program cimport CHOSEN, PADDING, all_padding, position_of_literal
from sparsemap._ext.workspace cimport close_arena, ints, open_arena, reset_arena, take


cdef class Group:
    def __init__(
        self, Oracle oracle not None, literals, row_mask=None, col_mask=None, settings=None,
        Trim trim=MASKED, tuple extra_sizes=(), int extra_per_row=0, int extra_first_row=0,
    ):
        self.oracle, self.trim = oracle, trim
        self.count, self.rows, self.cols = literals.shape
        self.literals = rows_of(literals, self.count)
        self.row_mask, self.col_mask, self.settings = view_of(row_mask), view_of(col_mask), view_of(settings)
        if extra_sizes:
            self.extra_sizes, self.extra_fixed = (*extra_sizes, 0, 0)[:3], sum(extra_sizes)
        self.extra_per_row, self.extra_first_row = extra_per_row, extra_first_row


cdef class Problem:
    def __init__(self, list groups, order, use_oracle, int size, mask=None, bint alone=False):
        """Factors and extra scores are numbered in the order of `groups`; they join the program in `order`."""
        cdef Group group
        cdef Member* member
        cdef int rank, index, extra_start = 0
        cdef list ranks = [0] * len(groups)
        self.groups, self.n_members, self.size, self.mask, self.alone = groups, len(groups), size, view_of(mask), alone
        self.members = <Member*>PyMem_Malloc(self.n_members * sizeof(Member))
        if self.members == NULL:
            raise MemoryError
        for rank in range(self.n_members):
            ranks[order[rank]] = rank
        for index in range(self.n_members):
            group, member = groups[index], self.members + <int>ranks[index]
            member[0] = Member(<void*>group, extra_start, self.n_factors, use_oracle[index] and group.oracle.has_map)
            extra_start += group.count * (group.extra_fixed + per_row_size(group))
            self.n_factors += group.count
            self.serial |= group.oracle.serial
            self.n_parts += <size_t>group.count * group.rows * group.cols

    @property
    def has_oracle(self):
        """Whether it is one factor with a MAP oracle."""
        return self.alone and (<Group>self.groups[0]).oracle.has_map

    @property
    def valued(self):
        """Whether some factor's vertices hold other numbers than 0 and 1."""
        return any([(<Group>group).oracle.valued for group in self.groups])

    @property
    def ranks(self):
        return self.alone and (<Group>self.groups[0]).oracle.ranks

    def __dealloc__(self):
        PyMem_Free(self.members)

    cdef int find_real(self, Py_ssize_t item, Arena* arena, const char** real) except -1 nogil:
        cdef const Member* member
        cdef char* combined = NULL
        real[0] = self.mask.at(item, 0)
        for member in self.members[:0 if self.alone else self.n_members]:
            if (<Group>member.group).row_mask.data == NULL and (<Group>member.group).col_mask.data == NULL:
                continue
            if combined == NULL:
                combined = <char*>take(arena, self.size)
                real[0] = <char*>(memcpy(combined, real[0], self.size) if real[0] else memset(combined, 1, self.size))
            switch_off_masked(<Group>member.group, item, combined)
        return 0

    cdef int open_scope(
        self, Scope* scope, const Member* member, Py_ssize_t item, int index, const char* real, Arena* arena
    ) except -1 nogil:
        memset(scope, 0, sizeof(Scope))
        scope.factor = member.first_factor + index
        if not select_parts(<Group>member.group, scope, item, index, real, arena):
            return 0
        if real != NULL:
            mark_padding(scope, real)
            if (<Oracle>scope.oracle).is_padding(scope):
                return 0
        return locate_extra(<Group>member.group, scope, index, self.size + member.extra_start, arena)

    cdef int count_chosen(self, const Scope* scope, const Member* member, const char* gold) noexcept nogil:
        cdef int row, literal, count = 0, cols = (<Group>member.group).cols
        cdef const int* literals = <int*>(<Group>member.group).literals.at(scope.factor - member.first_factor, 0)
        for row in scope.rows[:scope.shape.rows]:
            for literal in literals[row * cols:(row + 1) * cols]:
                count += gold[position_of_literal(literal)] == CHOSEN
        return count

    def widest(self, Py_ssize_t count):
        """The most places that a vertex of the lone factor has, in any of the items."""
        cdef Arena arena
        cdef Scope scope
        cdef Py_ssize_t item
        cdef int width = 0
        open_arena(&arena, 4096)
        try:
            for item in range(count):
                reset_arena(&arena)
                memset(&scope, 0, sizeof(Scope))
                if select_parts(<Group>self.members.group, &scope, item, 0, NULL, &arena):
                    width = max(width, scope.shape.width + scope.shape.extra_width)
            return width
        finally:
            close_arena(&arena)

    def literals_of(self, Py_ssize_t item, int factor):
        """A factor's literals without padding, keyed by their row, for error messages."""
        cdef Arena arena
        cdef Scope scope
        cdef const Member* member
        cdef const char* real
        open_arena(&arena, 4096)
        try:
            self.find_real(item, &arena, &real)
            for member in self.members[:self.n_members]:
                if 0 <= factor - member.first_factor < (<Group>member.group).count:
                    self.open_scope(&scope, member, item, factor - member.first_factor, real, &arena)
            rows, cols = scope.shape.rows, scope.shape.cols
            return {scope.rows[i]: [scope.literals[i * cols + j] for j in range(cols)] for i in range(rows)}
        finally:
            close_arena(&arena)

    def mark_real(self, Py_ssize_t item, marks):
        """Set the booleans of the item's scores and extra scores that are not padding.

        Returns the places in the factors' vertices, which for a lone 0/1 factor bound how many parts a structure has.
        """
        cdef Arena arena
        cdef Scope scope
        cdef const Member* member
        cdef const char* real
        cdef View view = view_of(marks)
        cdef int index, position
        cdef size_t places = 0
        open_arena(&arena, 4096)
        try:
            self.find_real(item, &arena, &real)
            if not self.alone:
                for position in range(self.size):
                    view.data[position] = real == NULL or real[position]
            for member in self.members[:self.n_members]:
                for index in range((<Group>member.group).count):
                    if self.open_scope(&scope, member, item, index, real, &arena):
                        mark_scope(&scope, view.data)
                        places += scope.shape.width + scope.shape.extra_width
            return places
        finally:
            close_arena(&arena)

    cdef int length_of(self, Py_ssize_t item) noexcept nogil:
        if self.n_members == 0:
            return 1
        return 1 + max(
            count_real((<Group>self.members[0].group).row_mask, item),
            count_real((<Group>self.members[0].group).col_mask, item),
        )


cdef void mark_scope(const Scope* scope, char* marks) noexcept nogil:
    cdef int i, literal
    for literal in scope.literals[:scope.shape.rows * scope.shape.cols]:
        if literal != PADDING:
            marks[position_of_literal(literal)] = True
    for i in range(scope.extra_size):
        marks[scope.extra_positions[i]] = not (<Oracle>scope.oracle).pads_extra(scope, i)


cdef inline int per_row_size(Group group) noexcept nogil:
    return group.extra_per_row * max(0, group.rows - group.extra_first_row)


cdef int count_real(View mask, Py_ssize_t item) noexcept nogil:
    cdef int i, count = 0
    for i in range(mask.length):
        count += mask.at(item, 0)[i] != 0
    return count


cdef void switch_off_masked(Group group, Py_ssize_t item, char* real) noexcept nogil:
    cdef const int* line
    cdef const char* row_mask
    cdef const char* col_mask
    cdef int index, i, j
    for index in range(group.count):
        line = <int*>group.literals.at(index, 0)
        row_mask, col_mask = group.row_mask.at(item, index), group.col_mask.at(item, index)
        for i in range(group.rows):
            for j in range(group.cols):
                if (row_mask != NULL and not row_mask[i]) or (col_mask != NULL and not col_mask[j]):
                    real[position_of_literal(line[j])] = False
            line += group.cols
            if group.trim == NOTHING and col_mask != NULL:
                col_mask += group.cols


cdef inline int list_unmasked(const char* mask, int n, int* kept) noexcept nogil:
    """Padding mostly comes last, so the places before it are listed by a vector loop."""
    cdef const char* gap = mask if mask == NULL else <const char*>memchr(mask, 0, n)
    cdef int i, count = n if gap == NULL else gap - mask
    for i in range(count):
        kept[i] = i
    for i in range(count + 1, n):
        if mask[i]:
            kept[count] = i
            count += 1
    return count


cdef int drop_padded(
    int* lines, int n, const int* literals, Py_ssize_t stride, int length, Py_ssize_t step, const char* real, int least
) noexcept nogil:
    """Keep the rows or columns that have `least` real parts."""
    cdef int line, j, found, count = 0
    for line in lines[:n]:
        found = 0
        for j in range(length):
            found += real[position_of_literal(literals[line * stride + j * step])] != 0
            if found == least:
                lines[count] = line
                count += 1
                break
    return count


cdef int list_real_spans(const int* literals, int n, const char* real, int* kept) noexcept nogil:
    """A word is real if the span of that word alone is."""
    cdef int span, first = 0, last = 0, count = 0
    for span in range(n):
        kept[count] = span
        count += (
            real[position_of_literal(literals[first * (first + 3) // 2])]
            and real[position_of_literal(literals[last * (last + 3) // 2])]
        )
        first, last = 0 if first == last else first + 1, last + (first == last)
    return count


cdef void mark_padding(Scope* scope, const char* real) noexcept nogil:
    cdef int i
    for i in range(scope.shape.rows * scope.shape.cols):
        if scope.literals[i] != PADDING and not real[position_of_literal(scope.literals[i])]:
            scope.literals[i] = PADDING


cdef int select_parts(
    Group group, Scope* scope, Py_ssize_t item, int index, const char* real, Arena* arena
) except -1 nogil:
    if group.count == 0 or group.rows == 0 or group.cols == 0:
        return 0
    cdef int* rows = ints(arena, group.rows + group.cols)
    cdef int* cols = rows + group.rows
    cdef const char* col_mask = group.col_mask.at(item, index)
    cdef int n_rows = list_unmasked(group.row_mask.at(item, index), group.rows, rows)
    cdef int n_cols = list_unmasked(col_mask, group.cols, cols) if group.trim != NOTHING else group.cols
    cdef const int* line
    cdef int* out
    cdef const int* literals = <int*>group.literals.at(index, 0)
    cdef int j, row, run
    if real != NULL and group.trim > MASKED:
        n_rows = drop_padded(
            rows, n_rows, literals, group.cols, group.cols, 1, real, group.cols if group.trim == PARTIAL_ROWS else 1
        )
        if group.trim == EMPTY_LINES:
            n_cols = drop_padded(cols, n_cols, literals, 1, group.rows, group.cols, real, 1)
        elif group.trim == EMPTY_WORDS:
            run = group.cols // group.rows
            n_cols = n_rows * run
            for j in range(n_cols):
                cols[j] = rows[j // run] * run + j % run
        elif group.trim == EMPTY_SPANS:
            n_cols = list_real_spans(literals, group.cols, real, cols)
    if n_rows == 0 or n_cols == 0:
        return 0
    out = scope.literals = ints(arena, <size_t>n_rows * n_cols)
    for row in rows[:n_rows]:
        line = literals + <Py_ssize_t>row * group.cols
        if group.trim == NOTHING:
            for j in range(n_cols):
                out[j] = line[j] if col_mask == NULL or col_mask[row * n_cols + j] else PADDING
        elif cols[n_cols - 1] == n_cols - 1:
            memcpy(out, line, n_cols * sizeof(int))
        else:
            for j in range(n_cols):
                out[j] = line[cols[j]]
        out += n_cols
    if group.trim == NOTHING and col_mask != NULL and all_padding(scope.literals, n_rows * n_cols):
        return 0
    scope.oracle, scope.shape.rows, scope.shape.cols = <void*>group.oracle, n_rows, n_cols
    scope.shape.settings = <double*>group.settings.at(item, index)
    scope.rows = rows
    group.oracle.measure(&scope.shape)
    return 1


cdef int locate_extra(Group group, Scope* scope, int index, int start, Arena* arena) except -1 nogil:
    cdef int j, row, size
    cdef int* out
    scope.extra_size = group.extra_fixed + group.extra_per_row * (scope.shape.rows - group.extra_first_row)
    if scope.extra_size == 0:
        return 1
    out = scope.extra_positions = ints(arena, scope.extra_size)
    for size in group.extra_sizes[:3]:
        for j in range(size):
            out[j] = start + index * size + j
        out, start = out + size, start + group.count * size
    start += index * per_row_size(group)
    for row in scope.rows[group.extra_first_row:scope.shape.rows if group.extra_per_row else group.extra_first_row]:
        for j in range(group.extra_per_row):
            out[j] = start + (row - group.extra_first_row) * group.extra_per_row + j
        out += group.extra_per_row
    return 1
