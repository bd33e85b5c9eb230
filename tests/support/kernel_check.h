/* Compiles a kernel, runs it in this process, and holds it to the oracle. */
#ifndef TESTS_SUPPORT_KERNEL_CHECK_H
#define TESTS_SUPPORT_KERNEL_CHECK_H

#include "device/target.h"
#include "tuner/verify/verify.h"
#include "tuner/worker/loaded_plan.h"

/* A target's compiler and device. It must not be moved. */
typedef struct {
    const target_t *target;
    const backend_t *backend;
    device_context_t where;
} rig_t;

/* Opens the first device, with only those of its features that are in `allowed`. */
status_t rig_open(const target_t *target, const backend_t *compiler, uint64_t allowed, rig_t *out);
void rig_close(rig_t *rig);

/* On patterns, and on fitted Gaussian weights at M = `batch`. A failure names the kernel. */
status_t verify_candidate(const rig_t *rig, const problem_t *problem, const candidate_t *candidate,
                          size_t batch);

/* Multiplies one row of X by a tensor, and requires exactly `expected`. */
status_t expect_exactly(const rig_t *rig, const problem_t *problem, const candidate_t *candidate,
                        const encoded_t *tensor, const float *x, const float *expected);

/* Products with known answers that every target must give, each handed to `check`. */
typedef void exact_check_t(const encoded_t *tensor, const char *activation_type, const float *x,
                           const float *expected);
void multiply_by_all_fp8_codes(exact_check_t *check);
void multiply_integer_extremes(exact_check_t *check);

#endif
