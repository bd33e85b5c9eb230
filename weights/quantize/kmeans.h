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

static inline size_t histogram_bin(const histogram_t *histogram, double value) {
    const double position = (value + 1) / 2 * (double)histogram->count;
    return position > 0 ? min_size((size_t)position, histogram->count - 1) : 0;
}

static inline void histogram_add(histogram_t *histogram, float value, float weight) {
    histogram_bin_t *bin = &histogram->bins[histogram_bin(histogram, value)];
    bin->weight += weight;
    bin->sum += (double)weight * value;
}

/* Gives `count` <= 256 centroids in ascending order, one of them exactly 0 if `keep_zero`. The
 * histogram is overwritten. */
void kmeans(histogram_t *histogram, size_t count, bool keep_zero, float *centroids);

#endif
