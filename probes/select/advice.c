/* Finds the next smaller format among those that lost. */
#include "probes/select/advice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

void set_budget_advice(format_choice_t *out, size_t cols, double bits, double budget) {
    const encoding_t *base = &out->format.base;
    if (out->format.structure == STRUCTURE_LOW_RANK || base->bits < 6)
        return;
    short_name_t smaller = {0};
    name_append(&smaller, "%s%s", base->sparse ? "sparse24-" : "",
                is_wide_float(base) ? "int8"
                : cols > 32         ? "int4-g32"
                                    : "int4");
    for (const format_result_t *each = out->results; each < out->results + out->result_count;
         each++) {
        if (strcmp(each->name, smaller.text) != 0 || !(each->error > budget))
            continue;
        /* Two digits, rounded up with room for an estimate to be a little low. */
        const double unit = pow(10, floor(log10(each->error)) - 1), share = each->bits / bits;
        short_name_t size = {0};
        name_append(&size, fabs(share - 0.5) < 0.075 ? "half" : "%.0f%% of", 100 * share);
        snprintf(out->advice, sizeof out->advice, "%s at %.2g: %.16s the size", each->name,
                 ceil(1.03 * each->error / unit) * unit, size.text);
    }
}
