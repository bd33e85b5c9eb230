/* Splits the cluster that gains most until there are enough, then runs Lloyd's iteration. Starting
 * from quantiles instead would leave well-separated clusters sharing a centre. */
#include "weights/quantize/kmeans.h"

#include <string.h>

#include "weights/formats/format.h"
#include "weights/matrix.h"

enum { LLOYD_ROUNDS = 60 };

/* Bins first to last - 1, once the bins hold running totals. */
static histogram_bin_t total(const histogram_t *subject, size_t first, size_t last) {
    const histogram_bin_t before = first ? subject->bins[first - 1] : (histogram_bin_t){0};
    const histogram_bin_t through = last ? subject->bins[last - 1] : (histogram_bin_t){0};
    return (histogram_bin_t){through.weight - before.weight, through.sum - before.sum};
}

/* How much of the squared values a cluster's mean accounts for. */
static double explained(histogram_bin_t cluster) {
    return cluster.weight > 0 ? cluster.sum * cluster.sum / cluster.weight : 0;
}

typedef struct {
    size_t first, last, cut;
    double gain;
} cluster_t;

static cluster_t cluster_of(const histogram_t *subject, size_t first, size_t last) {
    cluster_t out = {first, last, first, 0};
    const double whole = explained(total(subject, first, last));
    for (size_t cut = first + 1; cut < last; cut++) {
        const histogram_bin_t left = total(subject, first, cut), right = total(subject, cut, last);
        const double gain = explained(left) + explained(right) - whole;
        if (left.weight > 0 && right.weight > 0 && gain > out.gain)
            out = (cluster_t){first, last, cut, gain};
    }
    return out;
}

static void seed_centres(const histogram_t *subject, size_t count, float *centres) {
    cluster_t clusters[MAX_TABLE_ENTRIES] = {cluster_of(subject, 0, subject->count)};
    size_t made = 1;
    for (; made < count; made++) {
        size_t best = 0;
        for (size_t i = 1; i < made; i++)
            best = clusters[i].gain > clusters[best].gain ? i : best;
        const cluster_t old = clusters[best];
        if (old.gain <= 0)
            break;
        memmove(&clusters[best + 1], &clusters[best], (made - best) * sizeof *clusters);
        clusters[best] = cluster_of(subject, old.first, old.cut);
        clusters[best + 1] = cluster_of(subject, old.cut, old.last);
    }
    for (size_t i = 0; i < count; i++) {
        const cluster_t *each = &clusters[min_size(i, made - 1)];
        const histogram_bin_t sums = total(subject, each->first, each->last);
        centres[i] = sums.weight > 0 ? (float)(sums.sum / sums.weight) : 0;
    }
}

void kmeans(histogram_t *subject, size_t count, bool keep_zero, float *centres) {
    for (size_t i = 1; i < subject->count; i++) {
        subject->bins[i].weight += subject->bins[i - 1].weight;
        subject->bins[i].sum += subject->bins[i - 1].sum;
    }
    seed_centres(subject, count, centres);
    size_t pinned = keep_zero ? 0 : count;
    for (size_t i = 0; keep_zero && i < count; i++)
        pinned = fabsf(centres[i]) < fabsf(centres[pinned]) ? i : pinned;
    if (keep_zero)
        centres[pinned] = 0;

    bool moved = true;
    for (int round = 0; round < LLOYD_ROUNDS && moved; round++) {
        moved = false;
        for (size_t i = 0, first = 0; i < count; i++) {
            const double half_bin = 1 / (double)subject->count;
            const size_t last =
                i + 1 == count
                    ? subject->count
                    : max_size(first, histogram_bin(subject,
                                                    (centres[i] + centres[i + 1]) / 2 + half_bin));
            const histogram_bin_t sums = total(subject, first, last);
            if (sums.weight > 0 && i != pinned) {
                moved |= centres[i] != (float)(sums.sum / sums.weight);
                centres[i] = (float)(sums.sum / sums.weight);
            }
            first = last;
        }
    }
    qsort(centres, count, sizeof *centres, compare_floats);
}
