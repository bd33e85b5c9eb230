/* Verifies many small problems on a device, and compares a GPU's outputs with the simulator's. */
#ifndef BENCH_KIT_CORRECTNESS_H
#define BENCH_KIT_CORRECTNESS_H

#include "bench/kit/standalone_tuner.h"

typedef struct {
    const char *families; /* a glob, or NULL for all */
    /* Share number `share`, from 0, of the pairwise cover. With several shares, each has every
     * family at one batch size, not three. */
    size_t share, shares;
} correctness_options_t;

/* Adds "formats" to the report, and on hardware "simulator". Wrong kernels, and those that the
 * deadline left out, are counted in `failures`; they are no failure of this call. */
status_t check_correctness(const standalone_tuner_t *standalone,
                           const correctness_options_t *options, json_t *report, size_t *failures);

#endif
