/* Measures and estimates errors. */
#include "probes/judge.h"

#include <math.h>

#include "weights/fit/encode.h"

/* Rounding noise reaches the output column by column, but the signal also gains or loses by the
 * correlations between columns. This ratio turns a column-weighted error into an output error. */
static status measure_signal_ratio(judge *subject) {
    const matrix *x = &subject->data->x;
    const row_reader *weights = &subject->from->weights;
    AUTO_FREE double *x_energies = NULL;
    TRY(ALLOCATE(x_energies, x->cols));
    for (size_t row = 0; row < x->rows; row++)
        for (size_t col = 0; col < x->cols; col++)
            x_energies[col] += pow(matrix_row(x, row)[col], 2);
    double uncorrelated = 0, real = 0;
    SCOPED(row_cursor_free) row_cursor cursor = {.reader = weights};
    for (size_t row = 0; row < weights->rows; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        for (size_t col = 0; col < x->cols; col++)
            uncorrelated += x_energies[col] * pow(values[col], 2);
    }
    for (size_t i = 0; i < x->rows * weights->rows; i++)
        real += subject->products[i] * subject->products[i];
    subject->signal_ratio = real > 0 ? sqrt(uncorrelated / real) : 1;
    return OK;
}

status judge_create(source *from, const calibration *data, judge *out) {
    *out = (judge){.from = from, .data = data, .signal_ratio = 1};
    if (!data)
        return OK;
    TRY(stripe_of_all(from->weights.rows, &out->outputs));
    TRY(product_of_original(&from->weights, &data->x, &out->products));
    return measure_signal_ratio(out);
}

void judge_free(judge *subject) {
    stripe_free(&subject->outputs);
    free(subject->products);
    *subject = (judge){0};
}

status judge_error(const judge *subject, const encoded *tensor, const fidelity *weights,
                   const activations *rounding, double *error) {
    *error = weights->error;
    if (!subject->data)
        return OK;
    enum { MOST_PRODUCTS = 1 << 22 }; /* at a time */
    const matrix *x = &subject->data->x;
    const size_t width = subject->outputs.count, height = divide_up(MOST_PRODUCTS, width);
    AUTO_FREE double *products = NULL;
    TRY(ALLOCATE(products, min_size(height, x->rows) * width));
    output_gap apart = {0};
    for (size_t row = 0; row < x->rows; row += height) {
        const matrix some = {min_size(height, x->rows - row), x->cols, matrix_row(x, row), NULL};
        TRY(product_of_encoded(tensor, rounding, &some, &subject->outputs, products, NULL));
        for (size_t i = 0; i < some.rows * width; i++)
            output_gap_add(&apart, subject->products[row * width + i], (float)products[i]);
    }
    *error = relative_error(apart.error, apart.norm);
    if (*error < 0x1p-23) /* no more than storing them as f32 */
        *error = 0;
    return OK;
}

status judge_estimate(const judge *subject, const format *wanted, estimate *out) {
    source *sample;
    TRY(source_sample(subject->from, &sample));
    SCOPED(encoded_free) encoded tensor = {0};
    TRY(encode(sample, wanted, &tensor));
    fidelity result;
    TRY(source_compare(sample, &tensor, &result));
    const bool is_whole = sample == subject->from;
    out->error = subject->signal_ratio * (is_whole ? result.weighted_error : result.drawn_error);
    /* The slack is for rows that no draw met, and for what the signal ratio leaves out. */
    out->least = (subject->data ? 0.75 : 0.96) * out->error -
                 (is_whole ? 0 : 3 * subject->signal_ratio * result.drawn_spread);
    return OK;
}
