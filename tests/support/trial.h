/* Compiles a kernel, runs it in this process, and holds it to the oracle. */
#ifndef TESTS_SUPPORT_TRIAL_H
#define TESTS_SUPPORT_TRIAL_H

#include "device/target.h"
#include "tuner/verify/verify.h"
#include "tuner/worker/loaded.h"

/* A target's compiler and device. It must not be moved. */
typedef struct {
    const target *target;
    const backend *backend;
    machine where;
} rig;

/* Opens the first device, with only those of its features that are in `allowed`. */
status rig_open(const target *subject, const backend *compiler, uint64_t allowed, rig *out);
void rig_close(rig *self);

/* On patterns, and on fitted Gaussian weights at M = `batch`. A failure names the kernel. */
status verify_candidate(const rig *self, const problem *subject, const candidate *point,
                        size_t batch);

/* Multiplies one row of X by a tensor, and requires exactly `wanted`. */
status expect_exactly(const rig *self, const problem *subject, const candidate *point,
                      const encoded *tensor, const float *x, const float *wanted);

/* Products with known answers that every target must give, each handed to `check`. */
typedef void exact_check(const encoded *tensor, const char *activation_type, const float *x,
                         const float *wanted);
void multiply_by_all_fp8_codes(exact_check *check);
void multiply_integer_extremes(exact_check *check);

#endif
