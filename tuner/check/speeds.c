/* Turns a time into rates. Operations are those of the dense product, whatever the format skips. */
#include "tuner/check/speeds.h"

#include <math.h>

#include "gen/generator.h"

json_t *kernel_facts_to_json(const kernel_facts *facts) {
    const double operations = 2 * (double)facts->batch * (double)facts->rows * (double)facts->cols;
    const double reference = facts->reference_seconds > 0 ? facts->reference_seconds : NAN;
    return json_pack(
        "{s:s, s:s, s:o, s:I, s:I, s:s, s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:s, s:s, s:s, s:I, "
        "s:I}",
        "target", facts->target, "arch", facts->arch, "device", json_from_text(facts->device),
        "batch", (json_int_t)facts->batch, "threads", (json_int_t)facts->threads, "kernel",
        facts->kernel, "io_type", io_type_name(facts->io_type), "activations",
        facts->activations.text, "output_error", json_from_number(facts->output_error),
        "microseconds", json_from_number(1e6 * facts->seconds), "reference_microseconds",
        json_from_number(1e6 * reference), "gops",
        json_from_number(operations / facts->seconds / 1e9), "gbps",
        json_from_number((double)facts->weight_bytes / facts->seconds / 1e9), "verified", "device",
        "timing", "measured", "cache", facts->was_cached ? "hit" : "miss", "tried",
        (json_int_t)facts->tried, "rejected", (json_int_t)facts->rejected);
}
