/* Measures and estimates errors. */
#include "probes/judge.h"

#include <math.h>

#include "weights/fit/encode.h"

/* Rounding noise reaches the output column by column, but the signal also gains or loses by the
 * correlations between columns. This ratio turns a column-weighted error into an output error. */
static status measure_signal_ratio(judge *subject) {
    const matrix *x = &subject->data->x, *weights = &subject->from->weights;
    AUTO_FREE double *x_energies = NULL;
    TRY(ALLOCATE(x_energies, x->cols));
    for (size_t row = 0; row < x->rows; row++)
        for (size_t col = 0; col < x->cols; col++)
            x_energies[col] += pow(matrix_row(x, row)[col], 2);
    double uncorrelated = 0, real = 0;
    for (size_t row = 0; row < weights->rows; row++)
        for (size_t col = 0; col < x->cols; col++)
            uncorrelated += x_energies[col] * pow(matrix_row(weights, row)[col], 2);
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
    const row_reader reader = matrix_rows(&from->weights);
    TRY(product_of_original(&reader, &data->x, &out->products));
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
    const size_t count = subject->data->x.rows * subject->outputs.count;
    AUTO_FREE double *products = NULL;
    TRY(ALLOCATE(products, count));
    TRY(product_of_encoded(tensor, rounding, &subject->data->x, &subject->outputs, products, NULL));
    AUTO_FREE float *outputs = NULL;
    TRY(ALLOCATE(outputs, count));
    for (size_t i = 0; i < count; i++)
        outputs[i] = (float)products[i];
    *error = outputs_error(subject->products, outputs, count);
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
