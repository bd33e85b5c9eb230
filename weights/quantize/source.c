/* Statistics, samples and the 2:4 view of a matrix. */
#include "weights/quantize/source.h"

#include <math.h>
#include <stdatomic.h>

#include "weights/quantize/pruning.h"

enum { SAMPLE_ELEMENTS = 1 << 16, MIN_SAMPLE_ROWS = 32, MAX_HELD_ELEMENTS = 1 << 22 };

typedef struct {
    double *energies;
    float *ranges; /* each row's least and greatest */
    atomic_uint types;
} survey_t;

static status_t survey_block(void *context, size_t first, const matrix_t *block) {
    survey_t *job = context;
    for (size_t i = 0, row = first; i < block->rows; i++, row++) {
        const float *values = matrix_row(block, i);
        value_range(values, block->cols, &job->ranges[2 * row], &job->ranges[2 * row + 1]);
        job->energies[row] = dot_product(values, values, block->cols);
    }
    job->types &= lossless_half_types(job->types, block->values, block->rows * block->cols);
    return OK;
}

static status_t take_survey(quant_source_t *subject) {
    const size_t rows = subject->weights.rows;
    AUTO_FREE float *ranges = NULL;
    TRY(ALLOCATE(ranges, 2 * rows));
    TRY(ALLOCATE(subject->row_squared_norms, rows));
    survey_t job = {subject->row_squared_norms, ranges, FITS_BOTH};
    TRY(rows_for_each_block(&subject->weights, survey_block, &job));
    subject->precision = tolerance_for_types(job.types);
    value_range(ranges, 2 * rows, &subject->min, &subject->max);
    subject->absmax = fmaxf(fabsf(subject->min), fabsf(subject->max));
    for (size_t row = 0; row < rows; row++)
        subject->squared_norm += subject->row_squared_norms[row];
    return OK;
}

status_t quant_source_open(const row_reader_t *weights, const float *importance,
                           quant_source_t *out) {
    *out = (quant_source_t){.weights = *weights, .importance = importance};
    if (weights->rows * weights->cols <= MAX_HELD_ELEMENTS) {
        TRY(rows_read_all(weights, &out->f32_copy));
        out->weights = matrix_rows(&out->f32_copy);
    }
    return take_survey(out);
}

status_t quant_source_create(matrix_t weights, const float *importance, quant_source_t *out) {
    *out = (quant_source_t){
        .weights = matrix_rows(&weights), .f32_copy = weights, .importance = importance};
    return take_survey(out);
}

void quant_source_free(quant_source_t *subject) {
    quant_source_t *derived[] = {subject->sample, subject->pruned};
    for (size_t i = 0; i < COUNT_OF(derived); i++) {
        if (derived[i])
            quant_source_free(derived[i]);
        free(derived[i]);
    }
    matrix_free(&subject->f32_copy);
    balance_free(&subject->balance);
    free(subject->row_squared_norms);
    *subject = (quant_source_t){0};
}

static status_t draw_rows(const quant_source_t *subject, matrix_t *drawn) {
    const row_reader_t *weights = &subject->weights;
    size_t row = 0;
    double reached = subject->row_squared_norms[0];
    for (size_t i = 0; i < drawn->rows; i++) {
        const double mark = subject->squared_norm * ((double)i + 0.5) / (double)drawn->rows;
        while (reached < mark && row + 1 < weights->rows)
            reached += subject->row_squared_norms[++row];
        TRY(rows_copy(weights, row, row + 1, drawn->owned + i * drawn->cols));
    }
    return OK;
}

status_t quant_source_sample(quant_source_t *subject, quant_source_t **sample) {
    const size_t cols = subject->weights.cols;
    const size_t count = max_size(SAMPLE_ELEMENTS / cols, MIN_SAMPLE_ROWS);
    if (count < subject->weights.rows && !subject->sample) {
        TRY(ALLOCATE(subject->sample, 1));
        matrix_t *drawn = &subject->sample->f32_copy;
        TRY(matrix_create(count, cols, drawn));
        TRY(draw_rows(subject, drawn));
        TRY(quant_source_create(*drawn, subject->importance, subject->sample));
        subject->sample->precision = subject->precision;
        subject->sample->parent = subject;
    }
    *sample = subject->sample ? subject->sample : subject;
    return OK;
}

status_t quant_source_balance(quant_source_t *from, const balance_t **sizes) {
    *sizes = &from->balance;
    if (from->balance.counts[ROWS_AXIS])
        return OK;
    if (!from->parent)
        return balance_create(&from->weights, &from->balance);
    const balance_t *whole;
    TRY(quant_source_balance(from->parent, &whole));
    return balance_create_for_sample(&from->weights, whole, &from->balance);
}

status_t quant_source_stored_values(quant_source_t *subject, const encoding_t *axes,
                                    quant_source_t **stored) {
    if (axes->sparse && !subject->pruned) {
        TRY(ALLOCATE(subject->pruned, 1));
        const row_reader_t values = pruned_rows(subject);
        TRY(quant_source_open(&values, NULL, subject->pruned));
        subject->pruned->precision = subject->precision;
    }
    *stored = axes->sparse ? subject->pruned : subject;
    return OK;
}

status_t quant_source_create_output(const quant_source_t *subject, const format_t *wanted,
                                    encoded_t *out) {
    encoded_free(out);
    TRY(encoded_create(wanted, subject->weights.rows, subject->weights.cols, out));
    const part_t *base = &out->parts[0];
    for (uint32_t col = 0; base->gather_indices && col < out->cols; col++)
        base->gather_indices[col] = col;
    for (size_t col = 0; base->column_scales && col < out->cols; col++)
        base->column_scales[col] = 1;
    return OK;
}
