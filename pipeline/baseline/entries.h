/* What can be asked of a report's entries for tensors and kernels. Any of them may be NULL. */
#ifndef PIPELINE_BASELINE_ENTRIES_H
#define PIPELINE_BASELINE_ENTRIES_H

#include <math.h>
#include <string.h>

#include "base/json.h"

/* The tensor's first kernel for these, or NULL. With no `arch`, any of the target's will do. */
static inline const json_t *find_kernel(const json_t *tensor, const char *target_name,
                                        const char *arch, double batch) {
    size_t i;
    const json_t *kernel;
    json_array_foreach(json_object_get(tensor, "kernels"), i, kernel) {
        if (strcmp(json_text_of(kernel, "target"), target_name) == 0 &&
            (!arch || (strcmp(json_text_of(kernel, "arch"), arch) == 0 &&
                       json_number_of(kernel, "batch") == batch)))
            return kernel;
    }
    return NULL;
}

/* How many times faster than the reference it is; NaN unless it has both times. */
static inline double kernel_speed(const json_t *kernel) {
    const double microseconds = json_number_of(kernel, "microseconds");
    const double reference = json_number_of(kernel, "reference_microseconds");
    return microseconds > 0 && reference > 0 ? reference / microseconds : NAN;
}

#endif
