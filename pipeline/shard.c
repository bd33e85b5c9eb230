/* Cuts a run into shards of equal expected time. Formats are not known until the weights have been
 * read, so the unit is one kernel of one shape, whatever formats its tensors turn out to have. The
 * units are laid end to end, shape by shape, and cut into equal lengths. A shard quantizes every
 * tensor of the shapes that it touches, so only a shape that is cut is quantized twice. */
#include "pipeline/shard.h"

#include "pipeline/string_map.h"

/* Quantizing this many weights takes about as long as a search. */
static const double weights_per_search = 1 << 23;

/* One shape's part of the run, in searches. */
typedef struct {
    double start, length;
} span_t;

/* Gives each shape its span, in the order of their first tensors. */
static status_t lay_out(const selection_t *tensors, size_t kernels, string_map_t *spans,
                        double *total) {
    for (size_t i = 0; i < tensors->count; i++) {
        const layer_t *layer = tensors->layers[i];
        span_t *span;
        TRY(MAP_ENTRY(spans, shape_name(layer->rows, layer->cols).text, span));
        if (span->length == 0)
            span->length = (double)kernels;
        span->length += (double)layer->rows * (double)layer->cols / weights_per_search;
    }
    *total = 0;
    for (size_t i = 0; i < spans->count; i++) {
        span_t *span = spans->values[i];
        span->start = *total;
        *total += span->length;
    }
    return OK;
}

/* A kernel goes to the shard in which its midpoint falls. */
static kernel_range_t range_of(shard_t shard, size_t kernels, const span_t *span, double total) {
    kernel_range_t range = {0};
    for (size_t i = 0; i < kernels; i++) {
        const double midpoint = span->start + span->length * ((double)i + 0.5) / (double)kernels;
        const size_t owner = 1 + (size_t)(midpoint / total * (double)shard.count);
        range.first += owner < shard.index;
        range.last += owner <= shard.index;
    }
    return range;
}

status_t shard_kernels(shard_t shard, const selection_t *tensors, size_t kernels_per_tensor,
                       kernel_range_t *ranges) {
    SCOPED(string_map_free) string_map_t spans = {0};
    double total;
    TRY(lay_out(tensors, kernels_per_tensor, &spans, &total));
    for (size_t i = 0; i < tensors->count; i++) {
        const layer_t *layer = tensors->layers[i];
        const span_t *span = string_map_find(&spans, shape_name(layer->rows, layer->cols).text);
        ranges[i] = shard.count ? range_of(shard, kernels_per_tensor, span, total)
                                : (kernel_range_t){0, kernels_per_tensor};
    }
    return OK;
}
