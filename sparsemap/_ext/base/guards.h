/* An arena is one allocation, so checkers cannot see its pieces without help. */
#ifndef SPARSEMAP_GUARDS_H
#define SPARSEMAP_GUARDS_H

#include <string.h>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size)
#define ASAN_UNPOISON_MEMORY_REGION(start, size)
#endif

#ifdef SPARSEMAP_CHECKED
#define GUARD_BYTES 32
#else
#define GUARD_BYTES 0
#endif

/* The piece of that size within start..end. When checked, it and its margins hold numbers that ruin any result. */
static inline void *guarded(char *start, char *end, size_t size) {
    if (GUARD_BYTES) {
        ASAN_UNPOISON_MEMORY_REGION(start, end - start);
        memset(start, 0xC7, end - start < 1 << 20 ? end - start : 1 << 20);
        ASAN_POISON_MEMORY_REGION(start, end - start);
        ASAN_UNPOISON_MEMORY_REGION(start + GUARD_BYTES, size);
    }
    return start + GUARD_BYTES;
}

#endif
