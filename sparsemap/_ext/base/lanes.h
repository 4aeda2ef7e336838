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

/* Kept as a loop over arrays, which the compiler turns into one instruction. Unrolled, it often does not. */
#if defined(__GNUC__) && !defined(__clang__)
#define AS_A_LOOP _Pragma("GCC unroll 1")
#else
#define AS_A_LOOP
#endif
#define EACH_LANE(a, b, expression) \
    double x[4], y[4], out[4]; \
    store(x, a); \
    store(y, b); \
    AS_A_LOOP for (int i = 0; i < 4; i++) out[i] = (expression); \
    return load(out)

LANES_INLINE Lanes load(const double *from) { Lanes out; memcpy(&out, from, sizeof out); return out; }
LANES_INLINE void store(double *to, Lanes x) { memcpy(to, &x, sizeof x); }
LANES_INLINE Lanes splat(double x) {
    double out[4];
    AS_A_LOOP for (int i = 0; i < 4; i++) out[i] = x;
    return load(out);
}
LANES_INLINE Lanes larger(Lanes a, Lanes b) { EACH_LANE(a, b, x[i] > y[i] ? x[i] : y[i]); }

#if defined(__GNUC__)
LANES_INLINE int lowest_bit(unsigned long long bits) { return __builtin_ctzll(bits); }
typedef long long LaneMask __attribute__((vector_size(32)));
LANES_INLINE Lanes if_above(Lanes a, Lanes b, Lanes value) { return (Lanes)((LaneMask)(a > b) & (LaneMask)value); }
LANES_INLINE Lanes plus(Lanes a, Lanes b) { return a + b; }
LANES_INLINE Lanes minus(Lanes a, Lanes b) { return a - b; }
LANES_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { return sum + a * b; }
#else
LANES_INLINE int lowest_bit(unsigned long long bits) { int i = 0; while (!(bits >> i & 1)) i++; return i; }
LANES_INLINE Lanes if_above(Lanes a, Lanes b, Lanes value) { EACH_LANE(a, b, x[i] > y[i] ? value.at[i] : 0); }
LANES_INLINE Lanes plus(Lanes a, Lanes b) { EACH_LANE(a, b, x[i] + y[i]); }
LANES_INLINE Lanes minus(Lanes a, Lanes b) { EACH_LANE(a, b, x[i] - y[i]); }
LANES_INLINE Lanes plus_product(Lanes sum, Lanes a, Lanes b) { EACH_LANE(a, b, sum.at[i] + x[i] * y[i]); }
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
