/* Calls an operation in hostile surroundings: every buffer is guarded, and the output and workspace
 * start poisoned. */
#ifndef TUNER_VERIFY_HARNESS_H
#define TUNER_VERIFY_HARNESS_H

#include "device/device.h"

/* What a call may do besides multiply. */
enum {
    WITH_BIAS = 1,
    ACCUMULATING = 2,
    WITH_GAPS = 4, /* between the rows of X and of Y, which then have only element alignment */
    /* Cut into as many ranges of tasks as any thread count would, and run last to first. */
    SCATTERED = 8,
    WITH_EVEN_GAPS = 16 /* which leave rows as aligned as they were */
};

typedef status_t row_taker_t(void *context, size_t row, const float *values);

typedef struct {
    size_t m;
    const float *x; /* m x K, each value one that the I/O type holds */
    unsigned extras;
    tile_sample_t sample; /* the columns of Y to compute; the rest stay as they began */
    /* If set, it gets the rows of Y in turn once nothing else can fail, and the caller's Y need
     * hold only one. */
    row_taker_t *take;
    void *taker;
} call_t;

/* Where in the caller's Y a row of `cols` outputs goes. */
static inline float *call_row(const call_t *subject, float *y, size_t row, size_t cols) {
    return subject->take ? y : y + row * cols;
}

/* What a call's bias and initial Y add to an output. */
static inline float added_by_extras(unsigned extras, size_t row, size_t col) {
    return (extras & WITH_BIAS ? (float)(col % 13) - 6 : 0) +
           (extras & ACCUMULATING ? (float)((3 * row + col) % 11) - 5 : 0);
}

/* The nearest value of an I/O type. */
float round_to_type(opscope_type type, float value);
void store_as_type(opscope_type type, const float *values, size_t count, void *out);
void load_as_type(opscope_type type, const void *stored, size_t count, float *values);

/* Gives Y as m x N floats. A write between Y's rows or in a guard band is CHECK_FAILED. */
status_t harness_call(const machine_t *where, const opscope_op *op, const call_t *request,
                      float *y);

#endif
