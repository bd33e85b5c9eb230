/* Seeded random numbers that are the same on every run. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint64_t state;
} rng_t;

/* SplitMix64. */
static inline uint64_t random_bits(rng_t *rng) {
    uint64_t mixed = rng->state += 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
    return mixed ^ mixed >> 31;
}

static inline size_t random_below(rng_t *rng, size_t limit) {
    return random_bits(rng) % limit;
}

/* Strictly between 0 and 1. */
static inline double random_uniform(rng_t *rng) {
    return ((double)(random_bits(rng) >> 12) + 0.5) * 0x1p-52;
}

static inline float random_gaussian(rng_t *rng) {
    const double radius = sqrt(-2 * log(random_uniform(rng)));
    return (float)(radius * cos(2 * M_PI * random_uniform(rng)));
}

static inline void random_fill_gaussian(rng_t *rng, float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = random_gaussian(rng);
}

#endif
