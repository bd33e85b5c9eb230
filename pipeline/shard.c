/* Divides a job among shards. Formats are not known until the weights have been read, so the unit
 * is one kernel of one shape, whatever formats its tensors turn out to have. The units are laid end
 * to end, shape by shape, and cut into lengths of equal expected time. A shard converts every
 * tensor of the shapes that it touches, so only a shape that is cut is converted twice. */
#include "pipeline/state.h"

/* Converting this many weights takes about as long as a search. */
static const double weights_per_search = 1 << 23;

static size_t shard_at(double place, double whole, size_t count) {
    return 1 + (size_t)(place / whole * (double)count);
}

/* A kernel goes to the shard in which its middle falls. */
static kernel_range_t range_of(const job_t *state, double start, double length, double whole) {
    const shard_t own = state->options->shard;
    const size_t kernels = kernels_per_tensor(state);
    kernel_range_t range = {0};
    for (size_t i = 0; i < kernels; i++) {
        const size_t owner =
            shard_at(start + length * ((double)i + 0.5) / (double)kernels, whole, own.count);
        range.first += owner < own.index;
        range.last += owner <= own.index;
    }
    return range;
}

/* Gives each shape its [start, length], in the order of first tensors, and returns the end. */
static double lay_out(const job_t *state, json_t *spans) {
    for (size_t i = 0; i < state->tensors.count; i++) {
        const layer_t *each = state->tensors.layers[i];
        const short_name_t shape = shape_name(each->rows, each->cols);
        if (!json_object_get(spans, shape.text))
            json_object_set_new(spans, shape.text,
                                json_pack("[f, f]", 0.0, (double)kernels_per_tensor(state)));
        json_t *length = json_array_get(json_object_get(spans, shape.text), 1);
        json_real_set(length, json_real_value(length) +
                                  (double)each->rows * (double)each->cols / weights_per_search);
    }
    double end = 0;
    const char *shape;
    json_t *span;
    json_object_foreach(spans, shape, span) {
        json_real_set(json_array_get(span, 0), end);
        end += json_real_value(json_array_get(span, 1));
    }
    return end;
}

status_t share_out(job_t *state) {
    TRY(ALLOCATE(state->shares, state->tensors.count));
    json_auto_t *spans = json_object();
    const double whole = lay_out(state, spans);
    for (size_t i = 0; i < state->tensors.count; i++) {
        const layer_t *each = state->tensors.layers[i];
        double start, length;
        if (json_unpack(json_object_get(spans, shape_name(each->rows, each->cols).text), "[f, f]",
                        &start, &length) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
        state->shares[i] = state->options->shard.count
                               ? range_of(state, start, length, whole)
                               : (kernel_range_t){0, kernels_per_tensor(state)};
    }
    return OK;
}
