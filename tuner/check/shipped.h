/* Verifies a bundle's own kernels in this process, with no compiler. */
#ifndef TUNER_CHECK_SHIPPED_H
#define TUNER_CHECK_SHIPPED_H

#include "tuner/check/target.h"

/* Holds the operation's plans to the checks that they passed when they were made: those of every
 * architecture that runs here, which `count` tells. */
status verify_shipped(const target *subject, const machine *where,
                      const opscope_kernel_table *table, const opscope_op *op, size_t *count);

#endif
