/* Statistics, samples and the 2:4 view of a matrix, and its distance from an encoding. */
#include "weights/fit/source.h"

#include <math.h>
#include <stdatomic.h>

#include "base/lanes.h"
#include "base/parallel.h"
#include "weights/fit/pruning.h"

enum { SAMPLE_ELEMENTS = 1 << 16, LEAST_SAMPLE_ROWS = 32, MOST_HELD_ELEMENTS = 1 << 22 };

typedef struct {
    double *energies;
    float *ranges; /* each row's least and greatest */
    atomic_uint types;
} survey;

static status survey_block(void *context, size_t first, const matrix *block) {
    survey *job = context;
    for (size_t i = 0, row = first; i < block->rows; i++, row++) {
        const float *values = matrix_row(block, i);
        value_range(values, block->cols, &job->ranges[2 * row], &job->ranges[2 * row + 1]);
        job->energies[row] = dot_product(values, values, block->cols);
    }
    job->types &= types_holding(job->types, block->values, block->rows * block->cols);
    return OK;
}

static status take_survey(source *subject) {
    const size_t rows = subject->weights.rows;
    AUTO_FREE float *ranges = NULL;
    TRY(ALLOCATE(ranges, 2 * rows));
    TRY(ALLOCATE(subject->row_energies, rows));
    survey job = {subject->row_energies, ranges, HELD_BY_BOTH};
    TRY(rows_visit(&subject->weights, survey_block, &job));
    subject->precision = precision_of(job.types);
    value_range(ranges, 2 * rows, &subject->least, &subject->greatest);
    subject->peak = fmaxf(fabsf(subject->least), fabsf(subject->greatest));
    for (size_t row = 0; row < rows; row++)
        subject->energy += subject->row_energies[row];
    return OK;
}

status source_open(const row_reader *weights, const float *importance, source *out) {
    *out = (source){.weights = *weights, .importance = importance};
    if (weights->rows * weights->cols <= MOST_HELD_ELEMENTS) {
        TRY(rows_read_all(weights, &out->held));
        out->weights = matrix_rows(&out->held);
    }
    return take_survey(out);
}

status source_create(matrix weights, const float *importance, source *out) {
    *out = (source){.weights = matrix_rows(&weights), .held = weights, .importance = importance};
    return take_survey(out);
}

void source_free(source *subject) {
    source *derived[] = {subject->sample, subject->kept};
    for (size_t i = 0; i < COUNT_OF(derived); i++) {
        if (derived[i])
            source_free(derived[i]);
        free(derived[i]);
    }
    matrix_free(&subject->held);
    free(subject->row_energies);

    *subject = (source){0};
}

static status draw_rows(const source *subject, matrix *drawn) {
    const row_reader *weights = &subject->weights;
    size_t row = 0;
    double reached = subject->row_energies[0];
    for (size_t i = 0; i < drawn->rows; i++) {
        const double mark = subject->energy * ((double)i + 0.5) / (double)drawn->rows;
        while (reached < mark && row + 1 < weights->rows)
            reached += subject->row_energies[++row];
        TRY(rows_copy(weights, row, row + 1, drawn->owned + i * drawn->cols));
    }
    return OK;
}

status source_sample(source *subject, source **sample) {
    const size_t cols = subject->weights.cols;
    const size_t count = max_size(SAMPLE_ELEMENTS / cols, LEAST_SAMPLE_ROWS);
    if (count < subject->weights.rows && !subject->sample) {
        TRY(ALLOCATE(subject->sample, 1));
        matrix *drawn = &subject->sample->held;
        TRY(matrix_create(count, cols, drawn));
        TRY(draw_rows(subject, drawn));
        TRY(source_create(*drawn, subject->importance, subject->sample));
        subject->sample->precision = subject->precision;
    }
    *sample = subject->sample ? subject->sample : subject;
    return OK;
}

status source_kept(source *subject, source **kept) {
    if (!subject->kept) {
        TRY(ALLOCATE(subject->kept, 1));
        const row_reader values = pruned_rows(subject);
        TRY(source_open(&values, NULL, subject->kept));
        subject->kept->precision = subject->precision;
    }
    *kept = subject->kept;
    return OK;
}

typedef struct {
    double error, weighted_error, weighted_energy;
    bool exact;
} row_fidelity;

typedef struct {
    const source *subject;
    const encoded *tensor;
    row_fidelity *rows;
} comparison;

/* Turns `decoded` into the differences. */
VECTORIZED static bool subtract(const float *original, float *decoded, size_t count,
                                precision allowed) {
    int strays = 0;
    for (size_t i = 0; i < count; i++) {
        decoded[i] -= original[i];
        strays |= !(fabsf(decoded[i]) <= tolerance_of(allowed, original[i]));
    }
    return !strays;
}

static double weighted_energy(const float *values, const float *importance, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)values[i] * values[i] * importance[i];
    return sum;
}

static status compare_rows(void *context, size_t first, size_t last) {
    const comparison *job = context;
    const source *subject = job->subject;
    const size_t cols = subject->weights.cols;
    SCOPED(matrix_free) matrix block = {0};
    TRY(rows_read(&subject->weights, first, last, &block));
    AUTO_FREE float *decoded = NULL;
    TRY(ALLOCATE(decoded, (last - first) * cols));
    TRY(encoded_decode_rows(job->tensor, first, last, decoded));
    for (size_t row = first; row < last; row++) {
        const float *original = matrix_row(&block, row - first);
        float *difference = decoded + (row - first) * cols;
        row_fidelity *out = &job->rows[row];
        out->exact = subtract(original, difference, cols, subject->precision);
        out->error = out->weighted_error = dot_product(difference, difference, cols);
        out->weighted_energy = subject->row_energies[row];
        if (subject->importance) {
            out->weighted_error = weighted_energy(difference, subject->importance, cols);
            out->weighted_energy = weighted_energy(original, subject->importance, cols);
        }
    }
    return OK;
}

status source_compare(const source *subject, const encoded *tensor, fidelity *out) {
    AUTO_FREE row_fidelity *rows = NULL;
    TRY(ALLOCATE(rows, tensor->rows));
    comparison job = {subject, tensor, rows};
    const size_t grain = max_size(encoded_decode_grain(tensor), rows_per_block(&subject->weights));
    TRY(parallel_ranges(tensor->rows, grain, compare_rows, &job));

    row_fidelity sum = {.exact = true};
    double drawn_error = 0, drawn_squares = 0, drawn_energy = 0;
    for (size_t row = 0; row < tensor->rows; row++) {
        sum.error += rows[row].error;
        sum.weighted_error += rows[row].weighted_error;
        sum.weighted_energy += rows[row].weighted_energy;
        sum.exact &= rows[row].exact;
        if (subject->row_energies[row] > 0) { /* dividing undoes the bias of the draw */
            const double share = rows[row].weighted_error / subject->row_energies[row];
            drawn_error += share;
            drawn_squares += share * share;
            drawn_energy += rows[row].weighted_energy / subject->row_energies[row];
        }
    }
    const double estimate = relative_error(drawn_error, drawn_energy);
    const double deviation =
        sqrt(fmax(drawn_squares - drawn_error * drawn_error / (double)tensor->rows, 0));
    *out = (fidelity){relative_error(sum.error, subject->energy),
                      relative_error(sum.weighted_error, sum.weighted_energy), estimate,
                      relative_error(drawn_error + deviation, drawn_energy) - estimate, sum.exact};
    return OK;
}
