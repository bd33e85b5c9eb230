/* Measures and estimates errors. */
#include "probes/judge.h"

#include <math.h>

#include "weights/fit/encode.h"

/* Rounding noise reaches the output column by column, but the signal also gains or loses by the
 * correlations between columns. This ratio turns a column-weighted error into an output error. */
static double signal_ratio(const judge *subject) {
    const matrix *x = &subject->data->x;
    double uncorrelated = 0, real = 0;
    for (size_t col = 0; col < x->cols; col++) {
        double x_energy = 0, weight_energy = 0;
        for (size_t row = 0; row < x->rows; row++)
            x_energy += pow(matrix_row(x, row)[col], 2);
        for (size_t i = 0; i < subject->outputs.count; i++)
            weight_energy +=
                pow(matrix_row(&subject->from->weights, subject->outputs.rows[i])[col], 2);
        uncorrelated += x_energy * weight_energy;
    }
    for (size_t i = 0; i < x->rows * subject->outputs.count; i++)
        real += subject->products[i] * subject->products[i];
    return real > 0 ? sqrt(uncorrelated / real) : 1;
}

status judge_create(source *from, const calibration *data, judge *out) {
    *out = (judge){.from = from, .data = data, .signal_ratio = 1};
    if (!data)
        return OK;
    TRY(stripe_create(from->weights.rows, from->weights.cols, &out->outputs));
    TRY(ALLOCATE(out->products, data->x.rows * out->outputs.count));
    TRY(product_of_original(&from->weights, &data->x, &out->outputs, out->products));
    out->signal_ratio = signal_ratio(out);
    return OK;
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
    *error = products_error(subject->products, products, count);
    return OK;
}

status judge_estimate(const judge *subject, const format *wanted, double *error) {
    source *sample;
    TRY(source_sample(subject->from, &sample));
    SCOPED(encoded_free) encoded tensor = {0};
    TRY(encode(sample, wanted, &tensor));
    fidelity result;
    TRY(source_compare(sample, &tensor, &result));
    *error = subject->signal_ratio *
             (sample == subject->from ? result.weighted_error : result.drawn_error);
    return OK;
}
