/* Turns a time into rates. Operations are those of the dense product, whatever the format skips. */
#include "tuner/timing/kernel_report.h"

#include <math.h>

#include "gen/generator.h"

json_t *kernel_report_to_json(const kernel_report_t *kernel) {
    const double operations = 2 * (double)kernel->batch * (double)kernel->n * (double)kernel->k;
    const double seconds = kernel->was_measured ? kernel->seconds : NAN;
    const double reference =
        kernel->was_measured && kernel->reference_seconds > 0 ? kernel->reference_seconds : NAN;
    json_t *threads = kernel->threads ? json_integer((json_int_t)kernel->threads) : json_null();
    return json_pack(
        "{s:s, s:s, s:o, s:s?, s:I, s:o, s:s, s:s, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:s, s:s, "
        "s:s, s:I, s:I}",
        "target", kernel->target, "arch", kernel->arch, "device", json_from_text(kernel->device),
        "driver", kernel->driver, "batch", (json_int_t)kernel->batch, "threads", threads, "kernel",
        kernel->kernel, "io_type", io_type_name(kernel->io_type), "activations",
        kernel->activations.text, "remark", kernel->remark, "output_error",
        json_from_number(kernel->output_error), "microseconds", json_from_number(1e6 * seconds),
        "reference_microseconds", json_from_number(1e6 * reference), "gops",
        json_from_number(operations / seconds / 1e9), "gbps",
        json_from_number((double)kernel->weight_bytes / seconds / 1e9), "verified",
        kernel->verified, "timing", kernel->was_measured ? "measured" : "estimated", "cache",
        kernel->was_cached ? "hit" : "miss", "tried", (json_int_t)kernel->tried, "rejected",
        (json_int_t)kernel->rejected);
}
