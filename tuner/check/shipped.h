/* Verifies and times a bundle's own kernels in this process, with no compiler. */
#ifndef TUNER_CHECK_SHIPPED_H
#define TUNER_CHECK_SHIPPED_H

#include "tuner/check/timing.h"

/* Holds every plan of the operation to the checks that it passed when it was made. */
status verify_shipped(const opscope_op *op, opscope_pool *pool);

status time_shipped(const opscope_op *op, opscope_pool *pool, const size_t *batches, size_t count,
                    timing *results);

#endif
