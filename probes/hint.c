/* Applies the rule of thumb, and explains where it misleads. */
#include "probes/hint.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 4, 5))) static format_hint_t make_hint(const char *name, bool agrees,
                                                                     const format_choice_t *chosen,
                                                                     const char *caveat_format,
                                                                     ...) {
    format_hint_t out = {0};
    name_append(&out.name, "%s", name);
    char caveat[128];
    va_list arguments;
    va_start(arguments, caveat_format);
    vsnprintf(caveat, sizeof caveat, caveat_format, arguments);
    va_end(arguments);
    if (agrees)
        return out;
    snprintf(out.difference, sizeof out.difference, "%.32s is %.150s%s%s",
             format_name(&chosen->format).text, chosen->reason, chosen->exact ? "" : "; ",
             chosen->exact ? "" : caveat);
    return out;
}

format_hint_t format_hint_for(const probe_results_t *measured, size_t cols,
                              const format_choice_t *chosen) {
    const structure_t parts = chosen->format.structure;
    const encoding_t *base = &chosen->format.base;
    const bool is_integer = parts == STRUCTURE_SINGLE && base->map == MAP_AFFINE && !base->ternary;
    if (measured->sparse24_error < 0.10)
        return make_hint("sparse24", base->sparse, chosen, "2:4 pruning alone loses %.2g",
                         measured->sparse24_error);
    if (measured->cardinality <= 32)
        return make_hint("lut", base->map == MAP_TABLE, chosen,
                         "the hint counts values rounded to 1/1000, and there are %s%zu exact ones",
                         measured->exact_cardinality > MAX_DISTINCT ? "over " : "",
                         min_size(measured->exact_cardinality, MAX_DISTINCT));
    if (measured->stable_rank < (double)cols / 10)
        return make_hint("lowrank", parts == STRUCTURE_LOW_RANK, chosen,
                         "a stable rank of %.3g shows a few large directions, not that the rest "
                         "can be dropped",
                         measured->stable_rank);
    if (measured->outliers.count > 0 && measured->outliers.ratio > 8)
        return make_hint("outliers", parts == STRUCTURE_OUTLIERS, chosen,
                         "keeping %zu columns apart allows nothing smaller",
                         measured->outliers.count);
    const bool needs_rows =
        measured->channel_errors[1] < 0.05 && measured->int4_tensor_error >= 0.05;
    const unsigned bits = needs_rows ? 4 : measured->best_bits;
    if (!bits)
        return make_hint("dense", parts == STRUCTURE_SINGLE && is_wide_float(base), chosen,
                         "the hint tries only one scale a row");
    short_name_t name = {0};
    name_append(&name, "int%u", bits);
    return make_hint(name.text, is_integer && base->bits == bits, chosen,
                     "the hint tries only symmetric rounding with one scale a row");
}
