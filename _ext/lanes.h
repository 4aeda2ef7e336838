/* Four doubles at a time, and the attribute that picks AVX2 when the module loads. */
#ifndef SPARSEMAP_LANES_H
#define SPARSEMAP_LANES_H

#include <math.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define VECTORISED __attribute__((flatten, target_clones("arch=x86-64-v3", "default")))
#else
#define VECTORISED
#endif

#if defined(__GNUC__)
typedef double Lanes __attribute__((vector_size(32)));
#define LANE(x, i) (x)[i]
#define LANES_INLINE static inline __attribute__((always_inline))
#else
typedef struct { double at[4]; } Lanes;
#define LANE(x, i) (x).at[i]
#define LANES_INLINE static inline
#endif

#define EACH_LANE(expression) \
    Lanes out; \
    for (int i = 0; i < 4; i++) LANE(out, i) = (expression); \
    return out

LANES_INLINE Lanes load(const double *from) { Lanes out; memcpy(&out, from, sizeof out); return out; }
LANES_INLINE void store(double *to, Lanes x) { memcpy(to, &x, sizeof x); }
LANES_INLINE Lanes larger(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) > LANE(b, i) ? LANE(a, i) : LANE(b, i)); }
LANES_INLINE Lanes one_if_above(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) > LANE(b, i) ? 1.0 : 0.0); }

#if defined(__GNUC__)
LANES_INLINE int lowest_bit(unsigned long long bits) { return __builtin_ctzll(bits); }
LANES_INLINE Lanes splat(double x) { return (Lanes){x, x, x, x}; }
LANES_INLINE Lanes plus(Lanes a, Lanes b) { return a + b; }
LANES_INLINE Lanes minus(Lanes a, Lanes b) { return a - b; }
LANES_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { return sum + a * b; }
#else
LANES_INLINE int lowest_bit(unsigned long long bits) { int i = 0; while (!(bits >> i & 1)) i++; return i; }
LANES_INLINE Lanes splat(double x) { EACH_LANE(x); }
LANES_INLINE Lanes plus(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) + LANE(b, i)); }
LANES_INLINE Lanes minus(Lanes a, Lanes b) { EACH_LANE(LANE(a, i) - LANE(b, i)); }
LANES_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { EACH_LANE(LANE(sum, i) + LANE(a, i) * LANE(b, i)); }
#endif

/* Bit i says whether a[i] > b[i]. */
#if defined(__GNUC__) && defined(__SSE2__)
#include <emmintrin.h>
LANES_INLINE unsigned long long lane_bits(Lanes a, Lanes b) {
    __m128d low = _mm_cmpgt_pd((__m128d){a[0], a[1]}, (__m128d){b[0], b[1]});
    __m128d high = _mm_cmpgt_pd((__m128d){a[2], a[3]}, (__m128d){b[2], b[3]});
    return (unsigned)_mm_movemask_ps(_mm_shuffle_ps(_mm_castpd_ps(low), _mm_castpd_ps(high), 0x88));
}
#else
LANES_INLINE unsigned long long lane_bits(Lanes a, Lanes b) {
    unsigned bits = 0;
    for (int i = 0; i < 4; i++) bits |= (LANE(a, i) > LANE(b, i)) << i;
    return bits;
}
#endif

/* The last n % 4 of n >= 4 numbers, with -inf in the other lanes. */
LANES_INLINE Lanes load_tail(const double *from, size_t n) {
    static const double hide[8] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY, 0, 0, 0, 0};
    return plus(load(from + n - 4), load(hide + n % 4));
}

LANES_INLINE double lane_sum(Lanes x) { return (LANE(x, 0) + LANE(x, 2)) + (LANE(x, 1) + LANE(x, 3)); }
LANES_INLINE double lane_max(Lanes x) {
    double a = LANE(x, 0) > LANE(x, 2) ? LANE(x, 0) : LANE(x, 2);
    double b = LANE(x, 1) > LANE(x, 3) ? LANE(x, 1) : LANE(x, 3);
    return a > b ? a : b;
}

#endif
