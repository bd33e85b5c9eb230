/* Measures a tensor's rows and columns against int16's steps. */
#include "weights/quantize/int16_rounding.h"

#include <math.h>

/* Well above the default budget, so that a library serves the fine-tunes of the weights that it was
 * made for. */
static const double max_worst_error = 0.1;

/* Each row counts alike, since each has its own output. */
static status_t measure_lines(const part_t *part, double *columns, double *worst_squared_scale) {
    const size_t k = part->shape.k, groups = groups_per_row(&part->shape);
    AUTO_FREE float *weights = NULL;
    TRY(ALLOCATE(weights, k));
    for (size_t row = 0; row < part->shape.n; row++) {
        part_dequantize_row(part, row, weights);
        const double squared_norm = dot_product(weights, weights, k);
        if (squared_norm == 0)
            continue;
        const double gain = 1 / squared_norm;
        for (size_t col = 0; col < k; col++)
            columns[col] += gain * weights[col] * weights[col];
        const float *scales = part->scales + stored_row(part, row) * groups;
        const double squared_scales = dot_product(scales, scales, groups) / (double)groups;
        *worst_squared_scale = fmax(*worst_squared_scale, gain * (double)k * squared_scales);
    }
    return OK;
}

status_t int16_rounding_measure(const encoded_t *tensor, int16_rounding_t *out) {
    const part_t *part = &tensor->parts[0];
    const encoding_t *encoding = &part->shape.encoding;
    AUTO_FREE double *columns = NULL;
    TRY(ALLOCATE(columns, part->shape.k));
    double worst_squared_scale = 0, smallest = INFINITY, sum = 0;
    TRY(measure_lines(part, columns, &worst_squared_scale));
    *out = (int16_rounding_t){0};
    for (size_t col = 0; col < part->shape.k; col++) {
        out->has_zero_columns |= columns[col] == 0;
        smallest = columns[col] > 0 ? fmin(smallest, columns[col]) : smallest;
        sum += columns[col];
    }
    out->column_ratio = sqrt(sum / (double)part->shape.k / smallest);
    if (has_int16_table(encoding))
        out->table_error = 0x1p-15 * value_absmax(part->tables, (size_t)1 << encoding->bits) *
                           sqrt(worst_squared_scale);
    return OK;
}

status_t require_suits_activations(const encoded_t *tensor, const activations_t *activations,
                                   bool are_named) {
    if (activations->kind != ACTIVATIONS_INT16)
        return OK;
    int16_rounding_t rounding;
    TRY(int16_rounding_measure(tensor, &rounding));
    const bool has_wide_table = rounding.table_error > MAX_INT16_TABLE_ERROR;
    if (!has_wide_table && (are_named || int16_worst_error(&rounding) <= max_worst_error))
        return OK;
    return FAIL(BAD_INPUT, "%s differ too much in size for int16 activations; %s",
                has_wide_table ? "its table's entries" : "its columns",
                are_named ? "use float activations"
                          : "use a kernel library that was made with --activations float");
}
