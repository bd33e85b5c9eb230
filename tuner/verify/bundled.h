/* Verifies a bundle's own kernels in this process, with no compiler. */
#ifndef TUNER_VERIFY_BUNDLED_H
#define TUNER_VERIFY_BUNDLED_H

#include "base/json.h"
#include "device/target.h"

/* Runs the tests that the operation's plans passed when they were made, on those of its I/O type
 * and of every architecture that runs here; `count` says how many. `outcomes` gets true under each
 * such architecture's name, and under any other the reason why it does not run. */
status_t verify_bundled_plans(const target_t *target, const device_context_t *device_context,
                              const opscope_kernel_table *table, const opscope_op *op,
                              size_t *count, json_t *outcomes);

#endif
