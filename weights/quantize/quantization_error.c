/* Summarizes the errors of a matrix's rows and columns. */
#include "weights/quantize/quantization_error.h"

#include <math.h>

static double error_ratio(double squared_error, double squared_norm) {
    const double ratio = relative_error(squared_error, squared_norm);
    return isnan(ratio) ? INFINITY : ratio;
}

/* Negligible lines do not count toward the typical error. They do toward the worst, so that they
 * are not filled with noise. */
static status_t update_line_errors(const double *squared_errors, const balance_t *balance,
                                   matrix_axis_t axis, matrix_view_t view, line_errors_t *out) {
    AUTO_FREE double *errors = NULL;
    TRY(ALLOCATE(errors, balance->counts[axis]));
    size_t count = 0;
    double squares = 0;
    for (size_t line = 0; line < balance->counts[axis]; line++) {
        const double error =
            error_ratio(squared_errors[line], reference_squared_norm(balance, axis, view, line));
        out->worst = fmax(out->worst, error);
        if (!line_is_negligible(balance, axis, view, line)) {
            errors[count++] = error;
            squares += error * error;
        }
    }
    if (count) {
        const double median = select_nth(errors, count, count / 2);
        out->typical = fmax(out->typical, fmax(median, sqrt(squares / (double)count)));
    }
    return OK;
}

static double sum_of(const double *values, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    return sum;
}

status_t measure_quantization_error(const row_reader_t *differences, const balance_t *balance,
                                    quantization_error_t *out) {
    SCOPED(squared_norms_free) squared_norms_t errors = {0};
    TRY(squared_norms_measure(differences, balance, &errors));
    const size_t rows = differences->rows;
    *out = (quantization_error_t){
        .frobenius = error_ratio(sum_of(errors.of[ROWS_AXIS][AS_STORED], rows),
                                 sum_of(balance->squared_norms.of[ROWS_AXIS][AS_STORED], rows))};
    for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++)
        for (matrix_view_t view = 0; view < VIEW_COUNT; view++)
            TRY(update_line_errors(errors.of[axis][view], balance, axis, view, &out->lines[axis]));
    return OK;
}

double budgeted_error(const quantization_error_t *error) {
    double largest = error->frobenius;
    for (const line_errors_t *lines = error->lines; lines < error->lines + AXIS_COUNT; lines++)
        largest = fmax(largest, fmax(lines->typical, lines->worst / WORST_LINE_ALLOWANCE));
    return largest;
}
