/* One-dimensional k-means over a histogram, which costs the same for any number of values. */
#ifndef WEIGHTS_QUANTIZE_KMEANS_H
#define WEIGHTS_QUANTIZE_KMEANS_H

#include <math.h>

#include "base/memory.h"

typedef struct {
    double weight, sum;
} histogram_bin_t;

/* Equal bins over the values from -1 to 1. */
typedef struct {
    size_t count;
    histogram_bin_t *bins;
} histogram_t;

static inline size_t histogram_bin(const histogram_t *subject, double value) {
    const double place = (value + 1) / 2 * (double)subject->count;
    return place > 0 ? min_size((size_t)place, subject->count - 1) : 0;
}

static inline void histogram_add(histogram_t *subject, float value, float weight) {
    histogram_bin_t *found = &subject->bins[histogram_bin(subject, value)];
    found->weight += weight;
    found->sum += (double)weight * value;
}

/* Gives `count` <= 256 centres in rising order, one of them exactly 0 if `keep_zero`. The
 * histogram is used up. */
void kmeans(histogram_t *subject, size_t count, bool keep_zero, float *centres);

#endif
