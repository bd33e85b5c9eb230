/* Lists the ways in which one tensor of a size plan may be stored, with their estimated errors. */
#ifndef PROBES_SELECT_SIZE_OPTIONS_H
#define PROBES_SELECT_SIZE_OPTIONS_H

#include "probes/select/size_plan.h"

typedef struct {
    quant_source_t *source;
    /* That `source` was opened with, so that errors are of the outputs; or NULL. */
    const calibration_t *calibration;
    bool will_be_calibrated;
    const choice_options_t *options; /* with no format and no budget */
} size_inputs_t;

status_t list_size_options(const size_plan_t *plan, const size_inputs_t *inputs,
                           planned_tensor_t *tensor);

#endif
