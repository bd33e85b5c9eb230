/* Turns a time into rates. Operations are those of the dense product, whatever the format skips. */
#include "tuner/timing/kernel_report.h"

#include <math.h>

#include "gen/generator.h"

json_t *kernel_report_to_json(const kernel_report_t *facts) {
    const double operations = 2 * (double)facts->batch * (double)facts->n * (double)facts->k;
    const double seconds = facts->was_measured ? facts->seconds : NAN;
    const double reference =
        facts->was_measured && facts->reference_seconds > 0 ? facts->reference_seconds : NAN;
    json_t *threads = facts->threads ? json_integer((json_int_t)facts->threads) : json_null();
    return json_pack(
        "{s:s, s:s, s:o, s:s?, s:I, s:o, s:s, s:s, s:s, s:s?, s:o, s:o, s:o, s:o, s:o, s:s, s:s, "
        "s:s, s:I, s:I}",
        "target", facts->target, "arch", facts->arch, "device", json_from_text(facts->device),
        "driver", facts->driver, "batch", (json_int_t)facts->batch, "threads", threads, "kernel",
        facts->kernel, "io_type", io_type_name(facts->io_type), "activations",
        facts->activations.text, "remark", facts->remark, "output_error",
        json_from_number(facts->output_error), "microseconds", json_from_number(1e6 * seconds),
        "reference_microseconds", json_from_number(1e6 * reference), "gops",
        json_from_number(operations / seconds / 1e9), "gbps",
        json_from_number((double)facts->weight_bytes / seconds / 1e9), "verified", facts->verified,
        "timing", facts->was_measured ? "measured" : "estimated", "cache",
        facts->was_cached ? "hit" : "miss", "tried", (json_int_t)facts->tried, "rejected",
        (json_int_t)facts->rejected);
}
