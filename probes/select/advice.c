/* Finds the next smaller format among the rejected candidates. */
#include "probes/select/advice.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

bool is_advised_format(const format_t *format, size_t cols) {
    const encoding_t *base = &format->base;
    return format->structure == STRUCTURE_SINGLE && base->map == MAP_AFFINE && base->bits == 4 &&
           !base->offsets && base->group == (cols > 32 ? 32 : 0);
}

void set_budget_advice(format_choice_t *choice, size_t cols, double bits, double budget) {
    const encoding_t *base = &choice->format.base;
    if (choice->format.structure == STRUCTURE_LOW_RANK || base->bits < 6)
        return;
    short_name_t smaller = {0};
    name_append(&smaller, "%s%s", base->sparse ? "sparse24-" : "",
                is_wide_float(base) ? "int8"
                : cols > 32         ? "int4-g32"
                                    : "int4");
    for (const format_result_t *result = choice->results;
         result < choice->results + choice->result_count; result++) {
        if (strcmp(result->name, smaller.text) != 0 || !(result->error > budget))
            continue;
        /* Two digits, rounded up with room for an estimate to be a little low. */
        const double unit = pow(10, floor(log10(result->error)) - 1),
                     size_ratio = result->bits / bits;
        short_name_t size = {0};
        name_append(&size, fabs(size_ratio - 0.5) < 0.075 ? "half" : "%.0f%% of", 100 * size_ratio);
        snprintf(choice->advice, sizeof choice->advice, "%s at %.2g: %.16s the size", result->name,
                 ceil(1.03 * result->error / unit) * unit, size.text);
    }
}
