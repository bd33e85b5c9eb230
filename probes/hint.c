/* Applies the rule of thumb, and explains where it misleads. */
#include "probes/hint.h"

#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 4, 5))) static format_hint_t make_hint(const char *name, bool agrees,
                                                                     const format_choice_t *choice,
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
             format_name(&choice->format).text, choice->reason, choice->exact ? "" : "; ",
             choice->exact ? "" : caveat);
    return out;
}

format_hint_t format_hint_for(const probe_results_t *probes, size_t cols,
                              const format_choice_t *choice) {
    const structure_t structure = choice->format.structure;
    const encoding_t *base = &choice->format.base;
    const bool is_integer =
        structure == STRUCTURE_SINGLE && base->map == MAP_AFFINE && !base->ternary;
    if (probes->sparse24_error < 0.10)
        return make_hint("sparse24", base->sparse, choice, "2:4 pruning alone loses %.2g",
                         probes->sparse24_error);
    if (probes->cardinality <= 32)
        return make_hint("lut", base->map == MAP_TABLE, choice,
                         "the hint counts values rounded to 1/1000, and there are %s%zu exact ones",
                         probes->exact_cardinality > MAX_DISTINCT ? "over " : "",
                         min_size(probes->exact_cardinality, MAX_DISTINCT));
    if (probes->stable_rank < (double)cols / 10)
        return make_hint("lowrank", structure == STRUCTURE_LOW_RANK, choice,
                         "a stable rank of %.3g shows a few large directions, not that the rest "
                         "can be dropped",
                         probes->stable_rank);
    if (probes->outliers.count > 0 && probes->outliers.ratio > 8)
        return make_hint("outliers", structure == STRUCTURE_OUTLIERS, choice,
                         "keeping %zu columns apart allows nothing smaller",
                         probes->outliers.count);
    const bool needs_channel_scales =
        probes->channel_errors[1] < 0.05 && probes->int4_tensor_error >= 0.05;
    const unsigned bits = needs_channel_scales ? 4 : probes->best_bits;
    if (!bits)
        return make_hint("dense", structure == STRUCTURE_SINGLE && is_wide_float(base), choice,
                         "the hint tries only one scale a row");
    short_name_t name = {0};
    name_append(&name, "int%u", bits);
    return make_hint(name.text, is_integer && base->bits == bits, choice,
                     "the hint tries only symmetric rounding with one scale a row");
}
