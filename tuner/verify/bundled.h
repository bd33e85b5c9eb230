/* Verifies a bundle's own kernels in this process, with no compiler. */
#ifndef TUNER_VERIFY_BUNDLED_H
#define TUNER_VERIFY_BUNDLED_H

#include "base/json.h"
#include "device/target.h"

/* Holds the operation's plans to the checks that they passed when they were made: those of its I/O
 * type and every architecture that runs here, which `count` tells. `outcomes` gets true under the
 * name of each, and under the name of any other the reason why it does not run. */
status_t verify_bundled_plans(const target_t *target, const device_context_t *device_context,
                              const opscope_kernel_table *table, const opscope_op *op,
                              size_t *count, json_t *outcomes);

#endif
