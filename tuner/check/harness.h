/* Calls an operation in hostile surroundings: every buffer ends at an inaccessible page, inputs are
 * read-only, and the output and workspace start poisoned. */
#ifndef TUNER_CHECK_HARNESS_H
#define TUNER_CHECK_HARNESS_H

#include "base/memory.h"
#include "runtime/model.h"

typedef struct {
    void *mapping;
    size_t mapping_size;
    uint8_t *bytes; /* bytes[size] is the first that faults */
} guarded;

/* Copies `content` in and seals it against writes; with none, the bytes are poisoned instead. */
status guarded_create(const void *content, size_t size, guarded *out);
void guarded_free(guarded *subject);

/* What a call may do besides multiply. */
enum {
    WITH_BIAS = 1,
    ACCUMULATING = 2,
    WITH_GAPS = 4, /* between the rows of X and of Y */
    /* Cut into as many ranges of tasks as any thread count would, and run last to first. */
    SCATTERED = 8
};

typedef struct {
    size_t m;
    const float *x; /* m x K, each value one that the I/O type holds */
    unsigned extras;
} call;

/* What a call's bias and initial Y add to an output. */
float added_by_extras(unsigned extras, size_t row, size_t col);

/* The nearest value of an I/O type. */
float round_to_type(opscope_type type, float value);
void store_as_type(opscope_type type, const float *values, size_t count, void *out);
void load_as_type(opscope_type type, const void *stored, size_t count, float *values);

/* Gives Y as m x N floats. A write between or before Y's rows is CHECK_FAILED; one past a buffer's
 * end is a fault. */
status harness_call(const opscope_op *op, opscope_pool *pool, const call *request, float *y);

#endif
