/* Statistics, samples and the 2:4 view of a matrix, and its distance from an encoding. */
#include "weights/fit/source.h"

#include <math.h>

#include "base/lanes.h"
#include "base/parallel.h"

enum { SAMPLE_ELEMENTS = 1 << 16, LEAST_SAMPLE_ROWS = 32 };

status source_create(matrix weights, const float *importance, source *out) {
    *out = (source){.weights = weights, .importance = importance};
    out->precision = precision_of(&weights);
    TRY(ALLOCATE(out->row_energies, weights.rows));
    for (size_t row = 0; row < weights.rows; row++) {
        const float *values = matrix_row(&weights, row);
        out->peak = fmaxf(out->peak, value_peak(values, weights.cols));
        out->row_energies[row] = dot_product(values, values, weights.cols);
        out->energy += out->row_energies[row];
    }
    return OK;
}

status source_open(const row_reader *weights, const float *importance, source *out) {
    TRY(rows_read_all(weights, &out->weights));
    return source_create(out->weights, importance, out);
}

void source_free(source *subject) {
    source *derived[] = {subject->sample, subject->kept};
    for (size_t i = 0; i < COUNT_OF(derived); i++) {
        if (derived[i])
            source_free(derived[i]);
        free(derived[i]);
    }
    matrix_free(&subject->weights);
    free(subject->row_energies);
    free(subject->positions);
    *subject = (source){0};
}

/* Hands `weights` to a new source, leaving it empty. */
static status derive(matrix *weights, const float *importance, source **out) {
    TRY(ALLOCATE(*out, 1));
    const matrix taken = *weights;
    *weights = (matrix){0};
    return source_create(taken, importance, *out);
}

status source_sample(source *subject, source **sample) {
    const matrix *weights = &subject->weights;
    const size_t count = max_size(SAMPLE_ELEMENTS / weights->cols, LEAST_SAMPLE_ROWS);
    if (count < weights->rows && !subject->sample) {
        AUTO_FREE size_t *rows = NULL;
        TRY(ALLOCATE(rows, count));
        size_t row = 0;
        double reached = subject->row_energies[0];
        for (size_t i = 0; i < count; i++) {
            const double mark = subject->energy * ((double)i + 0.5) / (double)count;
            while (reached < mark && row + 1 < weights->rows)
                reached += subject->row_energies[++row];
            rows[i] = row;
        }
        SCOPED(matrix_free) matrix picked = {0};
        TRY(matrix_pick_rows(weights, rows, count, &picked));
        TRY(derive(&picked, subject->importance, &subject->sample));
        subject->sample->precision = subject->precision;
    }
    *sample = subject->sample ? subject->sample : subject;
    return OK;
}

typedef struct {
    const source *subject;
    matrix kept;
    _Atomic bool loses;
} pruning;

/* Keeps the two of `four` with the highest scores; returns whether that drops a non-zero. */
INLINE bool prune_four(const float four[4], const float scores[4], float *kept, uint8_t *places) {
    bool loses = false;
    size_t count = 0;
    float values[4];
    uint8_t positions[4];
    for (uint8_t i = 0; i < 4; i++) {
        int beaten_by = 0;
        for (int j = 0; j < 4; j++)
            beaten_by += j < i ? scores[j] >= scores[i] : scores[j] > scores[i];
        values[count] = four[i];
        positions[count] = i;
        count += beaten_by < 2;
        loses |= (beaten_by >= 2) & (four[i] != 0);
    }
    memcpy(kept, values, 2 * sizeof *kept);
    memcpy(places, positions, 2);
    return loses;
}

static status prune_rows(void *context, size_t first, size_t last) {
    pruning *job = context;
    const source *subject = job->subject;
    const size_t cols = subject->weights.cols;
    bool loses = false;
    for (size_t row = first; row < last; row++) {
        const float *values = matrix_row(&subject->weights, row);
        for (size_t col = 0; col < cols; col += 4) {
            float four[4] = {0}, scores[4] = {0};
            for (size_t i = 0; i < 4 && col + i < cols; i++) {
                four[i] = values[col + i];
                scores[i] = fabsf(four[i]);
                if (subject->importance)
                    scores[i] *= sqrtf(subject->importance[col + i]);
            }
            const size_t at = row * job->kept.cols + col / 2;
            loses |= prune_four(four, scores, job->kept.owned + at, subject->positions + at);
        }
    }
    if (loses)
        job->loses = true;
    return OK;
}

status source_kept(source *subject, source **kept) {
    if (!subject->kept) {
        const matrix *weights = &subject->weights;
        SCOPED(matrix_free) matrix values = {0};
        TRY(matrix_create(weights->rows, 2 * divide_up(weights->cols, 4), &values));
        TRY(ALLOCATE(subject->positions, values.rows * values.cols));
        pruning job = {subject, values, false};
        TRY(parallel_ranges(weights->rows, grain_for(weights->cols), prune_rows, &job));
        subject->pruning_loses = job.loses;
        TRY(derive(&values, NULL, &subject->kept));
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
    AUTO_FREE float *decoded = NULL;
    TRY(ALLOCATE(decoded, (last - first) * cols));
    TRY(encoded_decode_rows(job->tensor, first, last, decoded));
    for (size_t row = first; row < last; row++) {
        const float *original = matrix_row(&subject->weights, row);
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
    TRY(parallel_ranges(tensor->rows, encoded_decode_grain(tensor), compare_rows, &job));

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
