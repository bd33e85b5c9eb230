/* Calls an operation so that memory errors show: every buffer is guarded, and the output and
 * workspace start poisoned. */
#ifndef TUNER_VERIFY_HARNESS_H
#define TUNER_VERIFY_HARNESS_H

#include "device/device.h"

/* What a call may do besides multiply. */
enum {
    CALL_BIAS = 1,
    CALL_ACCUMULATE = 2,
    CALL_UNALIGNED_STRIDES =
        4, /* between the rows of X and of Y, which then have only element alignment */
    /* Cut into as many ranges of tasks as any thread count would, and run last to first. A
     * persistent GPU kernel gets a few blocks with ragged shares. */
    CALL_REVERSED_TASKS = 8,
    CALL_ALIGNED_STRIDES = 16, /* which leave rows as aligned as they were */
    /* X and Y have their tokens in other orders, if the plan can take that */
    CALL_INDEXED_ROWS = 32,
    /* On a GPU, the same call has already used the workspace, and may have left counters in it. */
    CALL_REPEATED = 64
};

typedef status_t y_row_callback_t(void *context, size_t token, const float *values);

typedef struct {
    size_t m;
    const float *x; /* m x K, each value one that the I/O type holds */
    unsigned flags;
    tile_subset_t subset; /* the output channels to compute; the rest stay as they began */
    /* If set, it gets each token's outputs in turn once nothing else can fail, and the caller's Y
     * need hold only one token. */
    y_row_callback_t *on_y_row;
    void *user_data;
} test_call_t;

/* Where in the caller's Y a token's outputs go. */
static inline float *test_call_y_row(const test_call_t *call, float *y, size_t token, size_t n) {
    return call->on_y_row ? y : y + token * n;
}

/* What a call's bias and initial Y add to an output. */
static inline float epilogue_addend(unsigned flags, size_t token, size_t channel) {
    return (flags & CALL_BIAS ? (float)(channel % 13) - 6 : 0) +
           (flags & CALL_ACCUMULATE ? (float)((3 * token + channel) % 11) - 5 : 0);
}

/* The nearest value of an I/O type. */
float round_to_type(opscope_type type, float value);
void store_as_type(opscope_type type, const float *values, size_t count, void *out);
void load_as_type(opscope_type type, const void *stored, size_t count, float *values);

/* Gives Y as m x N floats. A write between Y's rows or in a guard band is CHECK_FAILED. */
status_t harness_call(const device_context_t *device_context, const opscope_op *op,
                      const test_call_t *call, float *y);

#endif
