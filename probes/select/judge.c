/* Measures and estimates errors. */
#include "probes/select/judge.h"

#include <math.h>

#include "weights/quantize/encode.h"

/* Rounding noise reaches the output column by column, but the signal also gains or loses by the
 * correlations between columns. This ratio turns a column-weighted error into an output error. */
static status_t measure_signal_ratio(judge_t *subject) {
    const matrix_t *x = &subject->data->x;
    const double *output_energies = subject->product_sizes.energies.of[ROWS_AXIS][AS_STORED];
    const balance_t *sizes;
    TRY(source_balance(subject->from, &sizes));
    const double *column_energies = sizes->energies.of[COLUMNS_AXIS][AS_STORED];
    double uncorrelated = 0, real = 0;
    for (size_t row = 0; row < x->rows; row++) {
        const float *token = matrix_row(x, row);
        const double energy = dot_product(token, token, x->cols);
        for (size_t col = 0; energy > 0 && col < x->cols; col++)
            uncorrelated += (double)token[col] * token[col] / energy * column_energies[col];
        real += energy > 0 ? output_energies[row] / energy : 0;
    }
    subject->signal_ratio = real > 0 ? sqrt(uncorrelated / real) : 1;
    return OK;
}

/* Of `tensor`, or with none of the original weights. */
static status_t multiply_tokens(const judge_t *subject, const encoded_t *tensor,
                                const activations_t *rounding, matrix_t *out) {
    enum { MAX_PRODUCTS = 1 << 22 }; /* at a time */
    const matrix_t *x = &subject->data->x;
    const size_t width = subject->outputs.count, height = divide_up(MAX_PRODUCTS, width);
    TRY(matrix_create(x->rows, width, out));
    for (size_t row = 0; row < x->rows; row += height) {
        const matrix_t some = {min_size(height, x->rows - row), x->cols, matrix_row(x, row), NULL};
        AUTO_FREE double *products = NULL;
        TRY(tensor ? ALLOCATE(products, some.rows * width)
                   : reference_gemm_original(&subject->from->weights, &some, &products));
        if (tensor)
            TRY(reference_gemm_encoded(tensor, rounding, &some, &subject->outputs, products, NULL));
        for (size_t i = 0; i < some.rows * width; i++)
            out->owned[row * width + i] = (float)products[i];
    }
    return OK;
}

status_t judge_create(source_t *from, const calibration_t *data, judge_t *out) {
    *out = (judge_t){.from = from, .data = data, .signal_ratio = 1};
    if (!data)
        return OK;
    TRY(channel_sample_all(from->weights.rows, &out->outputs));
    TRY(multiply_tokens(out, NULL, NULL, &out->products));
    const row_reader_t products = matrix_rows(&out->products);
    TRY(balance_create(&products, &out->product_sizes));
    return measure_signal_ratio(out);
}

void judge_free(judge_t *subject) {
    channel_sample_free(&subject->outputs);
    matrix_free(&subject->products);
    balance_free(&subject->product_sizes);
    *subject = (judge_t){0};
}

status_t judge_error(const judge_t *subject, const encoded_t *tensor, const activations_t *rounding,
                     quantization_error_t *error) {
    if (!subject->data)
        return source_error(subject->from, tensor, error);
    SCOPED(matrix_free) matrix_t differences = {0};
    TRY(multiply_tokens(subject, tensor, rounding, &differences));
    for (size_t i = 0; i < differences.rows * differences.cols; i++)
        differences.owned[i] -= subject->products.values[i];
    const row_reader_t reader = matrix_rows(&differences);
    TRY(measure_quantization_error(&reader, &subject->product_sizes, error));
    if (budgeted_error(error) < 0x1p-23) /* no more than storing them as f32 */
        *error = (quantization_error_t){0};
    return OK;
}

status_t judge_estimate(const judge_t *subject, const format_t *wanted, estimate_t *out) {
    source_t *sample;
    TRY(source_sample(subject->from, &sample));
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(encode(sample, wanted, &tensor));
    fidelity_t result;
    TRY(source_compare(sample, &tensor, &result));
    const bool is_whole = sample == subject->from;
    out->whole = subject->signal_ratio * (is_whole ? result.weighted_error : result.drawn_error);
    out->error = out->whole;
    /* The slack is for rows that no draw met, and for what the signal ratio leaves out. */
    out->least = (subject->data ? 0.75 : 0.96) * out->error -
                 (is_whole ? 0 : 3 * subject->signal_ratio * result.drawn_spread);
    if (subject->data)
        return OK;
    quantization_error_t drawn;
    TRY(source_error(sample, &tensor, &drawn));
    const double lines = is_whole ? budgeted_error(&drawn) : drawn.lines[ROWS_AXIS].typical;
    out->error = fmax(out->error, lines);
    out->least = fmax(out->least, (is_whole ? 0.96 : 0.5) * lines);
    return OK;
}
