/* Statistics, samples and the 2:4 view of a matrix. */
#include "weights/quantize/source.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

#include "weights/quantize/pruning.h"

enum { SAMPLE_ELEMENTS = 1 << 16, MIN_SAMPLE_ROWS = 32, MAX_COPIED_ELEMENTS = 1 << 22 };
enum { MIN_SMALL_SAMPLE_ELEMENTS = 1024, MIN_SMALL_SAMPLE_ROWS = 4 };

typedef struct {
    double *squared_norms;
    float *ranges; /* each row's minimum and maximum */
    atomic_uint types;
} row_statistics_t;

static status_t measure_block(void *context, size_t first, const matrix_t *block) {
    row_statistics_t *statistics = context;
    for (size_t i = 0, row = first; i < block->rows; i++, row++) {
        const float *values = matrix_row(block, i);
        value_range(values, block->cols, &statistics->ranges[2 * row],
                    &statistics->ranges[2 * row + 1]);
        statistics->squared_norms[row] = dot_product(values, values, block->cols);
    }
    statistics->types &=
        lossless_half_types(statistics->types, block->values, block->rows * block->cols);
    return OK;
}

static status_t measure_statistics(quant_source_t *source) {
    const size_t rows = source->weights.rows;
    AUTO_FREE float *ranges = NULL;
    TRY(ALLOCATE(ranges, 2 * rows));
    TRY(ALLOCATE(source->row_squared_norms, rows));
    row_statistics_t statistics = {source->row_squared_norms, ranges, FITS_BOTH};
    TRY(rows_for_each_block(&source->weights, measure_block, &statistics));
    source->precision = tolerance_for_types(statistics.types);
    value_range(ranges, 2 * rows, &source->min, &source->max);
    source->absmax = fmaxf(fabsf(source->min), fabsf(source->max));
    for (size_t row = 0; row < rows; row++)
        source->squared_norm += source->row_squared_norms[row];
    return OK;
}

status_t quant_source_open(const row_reader_t *weights, const float *importance,
                           quant_source_t *out) {
    *out = (quant_source_t){.weights = *weights, .importance = importance};
    if (weights->rows * weights->cols <= MAX_COPIED_ELEMENTS) {
        TRY(rows_read_all(weights, &out->f32_copy));
        out->weights = matrix_rows(&out->f32_copy);
    }
    return measure_statistics(out);
}

status_t quant_source_create(matrix_t weights, const float *importance, quant_source_t *out) {
    *out = (quant_source_t){
        .weights = matrix_rows(&weights), .f32_copy = weights, .importance = importance};
    return measure_statistics(out);
}

status_t quant_source_open_unweighted(quant_source_t *source, quant_source_t *out) {
    const size_t rows = source->weights.rows;
    *out = (quant_source_t){.weights = source->weights,
                            .precision = source->precision,
                            .squared_norm = source->squared_norm,
                            .min = source->min,
                            .max = source->max,
                            .absmax = source->absmax,
                            .owner = source};
    TRY(ALLOCATE(out->row_squared_norms, rows));
    memcpy(out->row_squared_norms, source->row_squared_norms, rows * sizeof(double));
    return OK;
}

void quant_source_free(quant_source_t *source) {
    quant_source_t *derived[] = {source->sample, source->small_sample, source->pruned};
    for (size_t i = 0; i < COUNT_OF(derived); i++) {
        if (derived[i])
            quant_source_free(derived[i]);
        free(derived[i]);
    }
    matrix_free(&source->f32_copy);
    balance_free(&source->balance);
    free(source->row_squared_norms);
    free(source->column_absmax);
    *source = (quant_source_t){0};
}

status_t quant_source_sample_rows(const quant_source_t *source, matrix_t *sampled) {
    const row_reader_t *weights = &source->weights;
    size_t row = 0;
    double cumulative = source->row_squared_norms[0];
    for (size_t i = 0; i < sampled->rows; i++) {
        const double target = source->squared_norm * ((double)i + 0.5) / (double)sampled->rows;
        while (cumulative < target && row + 1 < weights->rows)
            cumulative += source->row_squared_norms[++row];
        TRY(rows_copy(weights, row, row + 1, sampled->owned + i * sampled->cols));
    }
    return OK;
}

static status_t find_sample(quant_source_t *source, size_t count, quant_source_t **kept,
                            quant_source_t **sample) {
    if (count < source->weights.rows && !*kept) {
        TRY(ALLOCATE(*kept, 1));
        matrix_t *sampled = &(*kept)->f32_copy;
        TRY(matrix_create(count, source->weights.cols, sampled));
        TRY(quant_source_sample_rows(source, sampled));
        TRY(quant_source_create(*sampled, source->importance, *kept));
        (*kept)->precision = source->precision;
        (*kept)->parent = source;
    }
    *sample = *kept ? *kept : source;
    return OK;
}

status_t quant_source_sample(quant_source_t *source, quant_source_t **sample) {
    const size_t count = max_size(SAMPLE_ELEMENTS / source->weights.cols, MIN_SAMPLE_ROWS);
    return find_sample(source, count, &source->sample, sample);
}

status_t quant_source_small_sample(quant_source_t *source, quant_source_t **sample) {
    const size_t elements =
        min_size(source->weights.rows * source->weights.cols / 64, SAMPLE_ELEMENTS);
    const size_t count =
        max_size(max_size(elements, MIN_SMALL_SAMPLE_ELEMENTS) / source->weights.cols,
                 MIN_SMALL_SAMPLE_ROWS);
    return find_sample(source, count, &source->small_sample, sample);
}

status_t quant_source_balance(quant_source_t *source, const balance_t **balance) {
    if (source->owner)
        return quant_source_balance(source->owner, balance);
    *balance = &source->balance;
    if (source->balance.counts[ROWS_AXIS])
        return OK;
    if (!source->parent)
        return balance_create(&source->weights, &source->balance);
    const balance_t *parent_balance;
    TRY(quant_source_balance(source->parent, &parent_balance));
    return balance_create_for_sample(&source->weights, parent_balance, &source->balance);
}

status_t quant_source_column_absmax(quant_source_t *source, const float **absmax) {
    if (source->owner)
        return quant_source_column_absmax(source->owner, absmax);
    if (!source->column_absmax)
        TRY(rows_column_absmax(&source->weights, &source->column_absmax));
    *absmax = source->column_absmax;
    return OK;
}

status_t quant_source_stored_values(quant_source_t *source, const encoding_t *encoding,
                                    quant_source_t **stored) {
    if (encoding->sparse && !source->pruned) {
        TRY(ALLOCATE(source->pruned, 1));
        const row_reader_t values = pruned_rows(source);
        TRY(quant_source_open(&values, NULL, source->pruned));
        source->pruned->precision = source->precision;
    }
    *stored = encoding->sparse ? source->pruned : source;
    return OK;
}

status_t quant_source_create_output(const quant_source_t *source, const format_t *format,
                                    encoded_t *out) {
    encoded_free(out);
    TRY(encoded_create(format, source->weights.rows, source->weights.cols, out));
    const part_t *base = &out->parts[0];
    for (uint32_t col = 0; base->gather_indices && col < out->cols; col++)
        base->gather_indices[col] = col;
    for (size_t col = 0; base->column_scales && col < out->cols; col++)
        base->column_scales[col] = 1;
    return OK;
}
