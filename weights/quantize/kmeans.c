/* Splits the cluster that gains most until there are enough, then runs Lloyd's iteration. Starting
 * from quantiles instead would leave well-separated clusters sharing a centroid. */
#include "weights/quantize/kmeans.h"

#include <string.h>

#include "weights/formats/format.h"
#include "weights/matrix.h"

enum { MAX_LLOYD_ITERATIONS = 60 };

/* The sum of bins first to last - 1, once the bins hold prefix sums. */
static histogram_bin_t sum_bins(const histogram_t *histogram, size_t first, size_t last) {
    const histogram_bin_t before = first ? histogram->bins[first - 1] : (histogram_bin_t){0};
    const histogram_bin_t through = last ? histogram->bins[last - 1] : (histogram_bin_t){0};
    return (histogram_bin_t){through.weight - before.weight, through.sum - before.sum};
}

/* The part of a cluster's sum of squares that its mean explains. */
static double explained_squares(histogram_bin_t cluster) {
    return cluster.weight > 0 ? cluster.sum * cluster.sum / cluster.weight : 0;
}

typedef struct {
    size_t first, last, cut;
    double gain;
} cluster_t;

static cluster_t cluster_of(const histogram_t *histogram, size_t first, size_t last) {
    cluster_t out = {first, last, first, 0};
    const double unsplit = explained_squares(sum_bins(histogram, first, last));
    for (size_t cut = first + 1; cut < last; cut++) {
        const histogram_bin_t left = sum_bins(histogram, first, cut),
                              right = sum_bins(histogram, cut, last);
        const double gain = explained_squares(left) + explained_squares(right) - unsplit;
        if (left.weight > 0 && right.weight > 0 && gain > out.gain)
            out = (cluster_t){first, last, cut, gain};
    }
    return out;
}

static void seed_centroids(const histogram_t *histogram, size_t count, float *centroids) {
    cluster_t clusters[MAX_TABLE_ENTRIES] = {cluster_of(histogram, 0, histogram->count)};
    size_t cluster_count = 1;
    for (; cluster_count < count; cluster_count++) {
        size_t best = 0;
        for (size_t i = 1; i < cluster_count; i++)
            best = clusters[i].gain > clusters[best].gain ? i : best;
        const cluster_t parent = clusters[best];
        if (parent.gain <= 0)
            break;
        memmove(&clusters[best + 1], &clusters[best], (cluster_count - best) * sizeof *clusters);
        clusters[best] = cluster_of(histogram, parent.first, parent.cut);
        clusters[best + 1] = cluster_of(histogram, parent.cut, parent.last);
    }
    for (size_t i = 0; i < count; i++) {
        const cluster_t *cluster = &clusters[min_size(i, cluster_count - 1)];
        const histogram_bin_t sums = sum_bins(histogram, cluster->first, cluster->last);
        centroids[i] = sums.weight > 0 ? (float)(sums.sum / sums.weight) : 0;
    }
}

void kmeans(histogram_t *histogram, size_t count, bool keep_zero, float *centroids) {
    for (size_t i = 1; i < histogram->count; i++) {
        histogram->bins[i].weight += histogram->bins[i - 1].weight;
        histogram->bins[i].sum += histogram->bins[i - 1].sum;
    }
    seed_centroids(histogram, count, centroids);
    size_t pinned = keep_zero ? 0 : count;
    for (size_t i = 0; keep_zero && i < count; i++)
        pinned = fabsf(centroids[i]) < fabsf(centroids[pinned]) ? i : pinned;
    if (keep_zero)
        centroids[pinned] = 0;

    bool moved = true;
    for (int iteration = 0; iteration < MAX_LLOYD_ITERATIONS && moved; iteration++) {
        moved = false;
        for (size_t i = 0, first = 0; i < count; i++) {
            const double half_bin = 1 / (double)histogram->count;
            const size_t last =
                i + 1 == count
                    ? histogram->count
                    : max_size(first,
                               histogram_bin(histogram,
                                             (centroids[i] + centroids[i + 1]) / 2 + half_bin));
            const histogram_bin_t sums = sum_bins(histogram, first, last);
            if (sums.weight > 0 && i != pinned) {
                moved |= centroids[i] != (float)(sums.sum / sums.weight);
                centroids[i] = (float)(sums.sum / sums.weight);
            }
            first = last;
        }
    }
    qsort(centroids, count, sizeof *centroids, compare_floats);
}
