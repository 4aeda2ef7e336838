"""Finds the parts of one factor in one item of a padded batch."""


cdef int count_real(View mask, Py_ssize_t item) noexcept nogil:
    cdef int i, count = 0
    for i in range(mask.length):
        count += mask.at(item, 0)[i] != 0
    return count


cdef inline bint has_masks(Group group) noexcept nogil:
    return group.row_mask.data != NULL or group.col_mask.data != NULL or group.part_mask.data != NULL


cdef inline bint hides(const char* mask, int index) noexcept nogil:
    return mask != NULL and not mask[index]


cdef void switch_off_masked(Group group, Py_ssize_t item, char* real) noexcept nogil:
    cdef const int* literals
    cdef const char* row_mask
    cdef const char* col_mask
    cdef const char* part_mask
    cdef int index, i, j, cols = group.cols
    for index in range(group.count):
        literals, part_mask = <int*>group.literals.at(index, 0), group.part_mask.at(item, index)
        row_mask, col_mask = group.row_mask.at(item, index), group.col_mask.at(item, index)
        for i in range(group.rows):
            for j in range(cols):
                if hides(row_mask, i) or hides(col_mask, j) or hides(part_mask, i * cols + j):
                    real[position_of_literal(literals[i * cols + j])] = False


cdef inline int list_unmasked(const char* mask, int n, int* kept) noexcept nogil:
    cdef int i, count = 0
    if mask == NULL:
        for i in range(n):
            kept[i] = i
        return n
    for i in range(n):
        if mask[i]:
            kept[count] = i
            count += 1
    return count


cdef int copy_kept(Scope* scope, const char* part_mask, Arena* arena) except -1 nogil:
    cdef int j, row, n_cols = scope.shape.cols
    cdef const int* cols = scope.kept_cols
    cdef const int* line
    cdef int* out = ints(arena, <size_t>scope.shape.rows * n_cols)
    scope.literals = out
    if part_mask == NULL and n_cols == scope.padded.cols and scope.kept_rows[scope.shape.rows - 1] < scope.shape.rows:
        memcpy(out, scope.padded.literals, <size_t>scope.shape.rows * n_cols * sizeof(int))
        return 0
    for row in scope.kept_rows[:scope.shape.rows]:
        line = scope.padded.literals + <Py_ssize_t>row * scope.padded.cols
        if cols[n_cols - 1] == n_cols - 1:
            memcpy(out, line, n_cols * sizeof(int))
        else:
            for j in range(n_cols):
                out[j] = line[cols[j]]
        if part_mask != NULL:
            for j in range(n_cols):
                out[j] = out[j] if part_mask[row * scope.padded.cols + cols[j]] else PADDING
        out += n_cols
    return 0


cdef void mark_padding(Scope* scope, const char* real) noexcept nogil:
    cdef int i
    for i in range(scope.shape.rows * scope.shape.cols):
        if scope.literals[i] != PADDING and not real[position_of_literal(scope.literals[i])]:
            scope.literals[i] = PADDING


cdef int select_lines(
    Group group, Scope* scope, Py_ssize_t item, int index, const char* real, Arena* arena
) except -1 nogil:
    """Apply the factor's own masks, and then a graph's. Returns 0 if nothing is left."""
    scope.structure, scope.shape.settings = <void*>group.structure, <double*>group.settings.at(item, index)
    scope.padded = Grid(<int*>group.literals.at(index, 0), group.rows, group.cols)
    scope.kept_rows = ints(arena, group.rows + group.cols)
    scope.kept_cols = scope.kept_rows + group.rows
    scope.shape.rows = list_unmasked(group.row_mask.at(item, index), group.rows, scope.kept_rows)
    scope.shape.cols = list_unmasked(group.col_mask.at(item, index), group.cols, scope.kept_cols)
    if real != NULL and scope.shape.rows and scope.shape.cols:
        group.structure.drop_padding(scope, real)
    return scope.shape.rows > 0 and scope.shape.cols > 0


cdef int select_parts(
    Group group, Scope* scope, Py_ssize_t item, int index, const char* real, Arena* arena
) except -1 nogil:
    """As `select_lines`, and then list the literals and measure the shape."""
    if not select_lines(group, scope, item, index, real, arena):
        return 0
    copy_kept(scope, group.part_mask.at(item, index), arena)
    if real != NULL:
        mark_padding(scope, real)
    if (real != NULL or group.part_mask.data != NULL) and group.structure.is_padding(scope):
        return 0
    group.structure.measure(&scope.shape)
    return 1


cdef int select_extra(Group group, Scope* scope, int index, int start, Arena* arena) except -1 nogil:
    cdef int array, size
    scope.extra_positions = ints(arena, group.extra_size)
    for array in range(group.n_extra_arrays):
        size = group.extra_sizes[array]
        scope.extra_size += group.structure.locate_extra(
            scope, array, start + index * size, size, scope.extra_positions + scope.extra_size
        )
        start += group.count * size
    return 0


cdef int select_parameters(Group group, Scope* scope, int index, int start, Arena* arena) except -1 nogil:
    cdef int* firsts = ints(arena, group.n_parameter_arrays)
    cdef int array, size
    for array in range(group.n_parameter_arrays):
        size = group.parameter_sizes[array]
        firsts[array] = start + index * size if size else -1
        start += group.count * size
    scope.parameters = firsts
    return 0
