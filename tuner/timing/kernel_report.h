/* A kernel's entry in a report, the same from opscope-gen and from opscope-run --bench. */
#ifndef TUNER_TIMING_KERNEL_REPORT_H
#define TUNER_TIMING_KERNEL_REPORT_H

#include "base/json.h"
#include "weights/formats/names.h"

enum { REPORT_VERSION = 1 };

typedef struct {
    const char *target, *arch, *device, *kernel;
    const char *driver, *remark; /* may be NULL */
    short_name_t activations;
    opscope_type io_type;
    size_t n, k, batch, threads, weight_bytes;
    double output_error;               /* NaN if unknown */
    double seconds, reference_seconds; /* the second is 0 if unknown */
    const char *verified;              /* "device", "simulator", "emulator" or "none" */
    bool was_measured;                 /* else the seconds are not reported */
    bool was_cached;
    size_t tried, rejected;
} kernel_report_t;

json_t *kernel_report_to_json(const kernel_report_t *kernel);

#endif
