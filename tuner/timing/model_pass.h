/* Times a model as a runtime uses it: one call of each operation in turn, with its weights cold. */
#ifndef TUNER_TIMING_MODEL_PASS_H
#define TUNER_TIMING_MODEL_PASS_H

#include "device/device.h"

typedef struct {
    double seconds;         /* with the calls queued one behind another */
    double waiting_seconds; /* with the host waiting for each; NaN on a device that has no queue */
} model_pass_time_t;

/* Gives the time of the median pass for each batch size. The operations must be bound on this
 * device. */
status_t time_model_passes(const device_context_t *device_context, const opscope_op *const *ops,
                           size_t count, const size_t *batches, size_t batch_count,
                           model_pass_time_t *out);

#endif
