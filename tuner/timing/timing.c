/* The buffers and cold weights that timed calls use. */
#include "tuner/timing/timing.h"

#include <string.h>

#include "base/random.h"
#include "weights/matrix.h"

enum { COPY_ALIGNMENT = 256 };
static const double seconds_per_batch = 0.2;

status_t weight_copies_create(const void *weights, size_t size, size_t cache_bytes,
                              weight_copies_t *out) {
    *out = (weight_copies_t){.stride = round_up(size, COPY_ALIGNMENT)};
    out->count = cold_copy_count(out->stride, cache_bytes);
    out->bytes = aligned_alloc(COPY_ALIGNMENT, out->count * out->stride);
    if (!out->bytes)
        return FAIL(SYSTEM_ERROR, "out of memory for copies of the weights");
    for (size_t i = 0; i < out->count; i++)
        memcpy(out->bytes + i * out->stride, weights, size);
    return OK;
}

status_t weight_copies_create_on_device(const device_context_t *device_context, const void *weights,
                                        size_t size, weight_copies_t *out) {
    TRY(weight_copies_create(weights, size, device_context->device.cache_bytes, out));
    if (!device_context->platform->has_own_memory)
        return OK;
    AUTO_FREE uint8_t *on_host = out->bytes;
    const status_t outcome = guarded_buffer_create(
        device_context, on_host, out->count * out->stride, FOR_INPUT, &out->uploaded);
    out->bytes = out->uploaded.bytes;
    return outcome;
}

void weight_copies_free(weight_copies_t *copies) {
    if (!copies->uploaded.bytes)
        free(copies->bytes);
    guarded_buffer_free(&copies->uploaded);
    *copies = (weight_copies_t){0};
}

status_t timing_buffers_create(const device_context_t *device_context, opscope_type type, size_t m,
                               size_t n, size_t k, size_t workspace_size, timing_buffers_t *out) {
    const size_t row_bytes = k * opscope_type_size(type);
    const size_t x_size = round_up(m * row_bytes, WEIGHTS_ALIGNMENT);
    const size_t y_size = round_up(m * n * opscope_type_size(type), WEIGHTS_ALIGNMENT);
    AUTO_FREE float *values = NULL;
    AUTO_FREE uint8_t *x = NULL;
    TRY(ALLOCATE(values, k + m));
    TRY(ALLOCATE(x, x_size));
    /* Some kernels branch on X, so tokens differ: each is another window on the same values. */
    random_fill_gaussian(&(rng_t){0}, values, k + m);
    for (size_t i = 0; i < m; i++)
        store_as_type(type, values + i, k, x + i * row_bytes);
    TRY(guarded_buffer_create(device_context, x, x_size, FOR_INPUT, &out->x));
    TRY(guarded_buffer_create(device_context, NULL, y_size, FOR_SCRATCH, &out->y));
    TRY(guarded_buffer_create(device_context, NULL, workspace_size, FOR_SCRATCH, &out->workspace));
    out->args = device_call_args(device_context, m, &out->x, &out->y, &out->workspace);
    return OK;
}

void timing_buffers_free(timing_buffers_t *buffers) {
    guarded_buffer_free(&buffers->x);
    guarded_buffer_free(&buffers->y);
    guarded_buffer_free(&buffers->workspace);
}

status_t time_batches(const device_context_t *device_context, const opscope_op *op,
                      const void *weights, size_t size, const size_t *batches, size_t count,
                      double *seconds) {
    SCOPED(weight_copies_free) weight_copies_t copies = {0};
    TRY(weight_copies_create_on_device(device_context, weights, size, &copies));
    for (size_t i = 0; i < count; i++) {
        timing_t result;
        TRY(time_interleaved(device_context, op, 1, &copies, batches[i],
                             (timing_options_t){.seconds_per_kernel = seconds_per_batch}, &result));
        seconds[i] = result.seconds;
    }
    return OK;
}
