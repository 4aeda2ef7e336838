# A sparse matrix that grows a row at a time: `reserve`, `append` each entry, then `close_row`.

from sparsemap._ext.base.memory cimport Arena, enlarged, ints


cdef struct Entry:
    int index
    double coefficient


cdef struct SparseMatrix:
    int count
    int size  # entries so far, the open row's included
    int* starts  # row i is entries[starts[i]:starts[i + 1]]
    int* tags  # one number for each row; its meaning is the owner's
    Entry* entries
    int row_capacity
    Py_ssize_t entry_capacity
    Arena* arena


cdef inline int open_matrix(SparseMatrix* matrix, Arena* arena) except -1 nogil:
    matrix.arena = arena
    matrix.count = matrix.size = matrix.entry_capacity = 0
    matrix.entries = NULL
    matrix.row_capacity = 32
    matrix.starts = ints(arena, matrix.row_capacity + 1)
    matrix.tags = ints(arena, matrix.row_capacity)
    matrix.starts[0] = 0
    return 0


cdef inline int reserve(SparseMatrix* matrix, Py_ssize_t entries) except -1 nogil:
    if matrix.size + entries > matrix.entry_capacity:
        matrix.entry_capacity = max(256, 2 * matrix.entry_capacity, matrix.size + entries)
        matrix.entries = <Entry*>enlarged(
            matrix.arena, matrix.entries, matrix.size * sizeof(Entry), matrix.entry_capacity * sizeof(Entry)
        )
    return 0


cdef inline void append(SparseMatrix* matrix, int index, double coefficient) noexcept nogil:
    matrix.entries[matrix.size].index = index
    matrix.entries[matrix.size].coefficient = coefficient
    matrix.size += 1


cdef inline int close_row(SparseMatrix* matrix, int tag) except -1 nogil:
    cdef size_t used = matrix.count * sizeof(int)
    if matrix.count == matrix.row_capacity:
        matrix.row_capacity *= 2
        matrix.starts = <int*>enlarged(matrix.arena, matrix.starts, used + sizeof(int), 2 * used + sizeof(int))
        matrix.tags = <int*>enlarged(matrix.arena, matrix.tags, used, 2 * used)
    matrix.tags[matrix.count] = tag
    matrix.count += 1
    matrix.starts[matrix.count] = matrix.size
    return 0


cdef inline double row_dot(const SparseMatrix* matrix, int row, const double* x) noexcept nogil:
    cdef const Entry* entry = matrix.entries + matrix.starts[row]
    cdef const Entry* last = matrix.entries + matrix.starts[row + 1] - 1
    cdef double even = 0, odd = 0
    while entry < last:
        even += entry[0].coefficient * x[entry[0].index]
        odd += entry[1].coefficient * x[entry[1].index]
        entry += 2
    return even + odd + (entry.coefficient * x[entry.index] if entry == last else 0)


cdef inline void add_entries(const Entry* entry, const Entry* end, double scale, double* x) noexcept nogil:
    while entry < end:
        x[entry.index] += scale * entry.coefficient
        entry += 1


cdef inline void add_row_to(const SparseMatrix* matrix, int row, double scale, double* x) noexcept nogil:
    add_entries(matrix.entries + matrix.starts[row], matrix.entries + matrix.starts[row + 1], scale, x)
