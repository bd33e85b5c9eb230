/* Balances a matrix by Sinkhorn's iteration: rows and columns are brought to one norm in turn. */
#include "weights/quantize/balance.h"

#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"

enum { MAX_ITERATIONS = 6 };
/* Each range of rows has column sums of its own, so these bound their memory. */
enum { MAX_RANGES = 64, MIN_RANGE_ROWS = 64 };
static const double min_reliable_length = 8, convergence_ratio = 1.5;

/* Squared norms, relative to the lower quartile's, so that many lines at once are never ignored.
 * The bar is lower for columns: a small row gives a small output, but a small column may meet a
 * large input. */
static const double negligible_ratios[AXIS_COUNT] = {0x1p-30, 0x1p-48};
/* However many they are, lines under this fraction of the largest squared norm are negligible. */
static const double vanishing_ratio = 0x1p-66;

typedef struct {
    const row_reader_t *values;
    const balance_t *balance;
    size_t range_rows;
    double *column_sums; /* ranges x VIEW_COUNT x columns */
    squared_norms_t *out;
} norm_sums_t;

VECTORIZED static double weighted_squared_norm(const float *values, const double *squared_gains,
                                               size_t count) {
    double_lanes_t lane_sums = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const double_lanes_t quad = lanes_load_f64(values + i, 4);
        const double *gains = squared_gains + i;
        lane_sums += quad * quad * (double_lanes_t){gains[0], gains[1], gains[2], gains[3]};
    }
    for (; i < count; i++)
        lane_sums[0] += (double)values[i] * values[i] * squared_gains[i];
    return lanes_sum_f64(lane_sums);
}

VECTORIZED static void add_squares(const float *values, size_t count, double squared_gain,
                                   double *restrict as_stored, double *restrict balanced) {
    for (size_t i = 0; i < count; i++) {
        const double square = (double)values[i] * values[i];
        as_stored[i] += square;
        balanced[i] += square * squared_gain;
    }
}

static status_t sum_range(void *context, size_t first, size_t last) {
    const norm_sums_t *sums = context;
    const size_t cols = sums->values->cols;
    double *const *squared_gains = sums->balance->squared_gains,
                  **row_sums = sums->out->of[ROWS_AXIS];
    double *column_sums = sums->column_sums + first / sums->range_rows * VIEW_COUNT * cols;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = sums->values};
    for (size_t row = first; row < last; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        row_sums[AS_STORED][row] = dot_product(values, values, cols);
        row_sums[BALANCED][row] = weighted_squared_norm(values, squared_gains[COLUMNS_AXIS], cols);
        add_squares(values, cols, squared_gains[ROWS_AXIS][row], column_sums, column_sums + cols);
    }
    return OK;
}

status_t squared_norms_measure(const row_reader_t *values, const balance_t *balance,
                               squared_norms_t *out) {
    const size_t rows = values->rows, cols = values->cols;
    squared_norms_free(out);
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        for (int view = 0; view < VIEW_COUNT; view++)
            TRY(ALLOCATE(out->of[axis][view], balance->counts[axis]));
    const size_t range_rows =
        round_up(max_size(divide_up(rows, MAX_RANGES), MIN_RANGE_ROWS), rows_per_block(values));
    const size_t ranges = divide_up(rows, range_rows);
    AUTO_FREE double *column_sums = NULL;
    TRY(ALLOCATE(column_sums, ranges * VIEW_COUNT * cols));
    TRY(parallel_ranges(rows, range_rows, sum_range,
                        &(norm_sums_t){values, balance, range_rows, column_sums, out}));
    for (size_t i = 0; i < ranges * VIEW_COUNT; i++)
        for (size_t col = 0; col < cols; col++)
            out->of[COLUMNS_AXIS][i % VIEW_COUNT][col] += column_sums[i * cols + col];
    return OK;
}

void squared_norms_free(squared_norms_t *squared_norms) {
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        for (int view = 0; view < VIEW_COUNT; view++)
            free(squared_norms->of[axis][view]);
    *squared_norms = (squared_norms_t){0};
}

static status_t find_thresholds(const double *squared_norms, size_t count, double negligible_ratio,
                                norm_thresholds_t *out) {
    AUTO_FREE double *nonzero = NULL;
    TRY(ALLOCATE(nonzero, count));
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, squared_norms[i]);
    size_t nonzero_count = 0;
    for (size_t i = 0; i < count; i++)
        if (squared_norms[i] > vanishing_ratio * largest)
            nonzero[nonzero_count++] = squared_norms[i];
    *out = (norm_thresholds_t){0};
    if (nonzero_count) {
        out->median = select_nth(nonzero, nonzero_count, (nonzero_count - 1) / 2);
        out->negligible =
            fmax(negligible_ratio * select_nth(nonzero, nonzero_count, (nonzero_count - 1) / 4),
                 vanishing_ratio * largest);
    }
    return OK;
}

/* The effective number of values in each line of the other axis. As stored, the largest lines of
 * `axis` dominate those norms; balanced, every line that is not negligible counts. */
static double effective_length(const balance_t *balance, matrix_axis_t axis, matrix_view_t view) {
    double sum = 0, squares = 0;
    for (size_t line = 0; line < balance->counts[axis]; line++) {
        const double share = view == AS_STORED ? balance->squared_norms.of[axis][view][line]
                                               : !line_is_negligible(balance, axis, view, line);
        sum += share;
        squares += share * share;
    }
    return squares > 0 ? sum * sum / squares : 0;
}

/* Of `count` lines of n random values, one under t times the median norm turns up with a chance of
 * about count t^n. As stored, a few large lines that cross them need not be random. */
static double find_chance_floor(const balance_t *balance, matrix_axis_t axis, matrix_view_t view) {
    static const double odds = 0.01;
    const double length = effective_length(balance, (matrix_axis_t)!axis, view);
    const double median = balance->thresholds[axis][view].median;
    if (length >= min_reliable_length)
        return median;
    if (view == AS_STORED || length == 0)
        return 0;
    return median * pow(odds / (double)balance->counts[axis], 2 / length);
}

static status_t measure_norms(const row_reader_t *values, balance_t *balance) {
    TRY(squared_norms_measure(values, balance, &balance->squared_norms));
    for (matrix_view_t view = 0; view < VIEW_COUNT; view++) {
        for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++)
            TRY(find_thresholds(balance->squared_norms.of[axis][view], balance->counts[axis],
                                negligible_ratios[axis], &balance->thresholds[axis][view]));
        for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++)
            balance->thresholds[axis][view].chance_floor = find_chance_floor(balance, axis, view);
    }
    return OK;
}

bool line_is_negligible(const balance_t *balance, matrix_axis_t axis, matrix_view_t view,
                        size_t line) {
    return balance->squared_norms.of[axis][view][line] <=
           balance->thresholds[axis][view].negligible;
}

double reference_squared_norm(const balance_t *balance, matrix_axis_t axis, matrix_view_t view,
                              size_t line) {
    const double squared_norm = balance->squared_norms.of[axis][view][line];
    const norm_thresholds_t *thresholds = &balance->thresholds[axis][view];
    return squared_norm <= thresholds->negligible || squared_norm >= thresholds->chance_floor
               ? fmax(squared_norm, thresholds->median)
               : squared_norm;
}

/* The median line gets a gain of 1. Returns whether every gain has converged. */
static bool update_gains(balance_t *balance, matrix_axis_t axis) {
    const double median = balance->thresholds[axis][BALANCED].median;
    bool has_converged = true;
    for (size_t line = 0; median > 0 && line < balance->counts[axis]; line++) {
        double *squared_gain = &balance->squared_gains[axis][line];
        const double before = *squared_gain;
        *squared_gain = median / reference_squared_norm(balance, axis, BALANCED, line);
        has_converged &= *squared_gain < convergence_ratio * before &&
                         before < convergence_ratio * *squared_gain;
    }
    return has_converged;
}

static status_t init_balance(const row_reader_t *values, const double *column_squared_gains,
                             balance_t *out) {
    *out = (balance_t){.counts = {values->rows, values->cols}};
    TRY(ALLOCATE(out->squared_gains[ROWS_AXIS], values->rows));
    TRY(ALLOCATE(out->squared_gains[COLUMNS_AXIS], values->cols));
    for (size_t row = 0; row < values->rows; row++)
        out->squared_gains[ROWS_AXIS][row] = 1;
    for (size_t col = 0; col < values->cols; col++)
        out->squared_gains[COLUMNS_AXIS][col] =
            column_squared_gains ? column_squared_gains[col] : 1;
    return measure_norms(values, out);
}

status_t balance_create(const row_reader_t *values, balance_t *out) {
    TRY(init_balance(values, NULL, out));
    bool has_converged = false;
    for (int step = 0; step < MAX_ITERATIONS * AXIS_COUNT && !has_converged; step++) {
        has_converged = update_gains(out, (matrix_axis_t)(step % AXIS_COUNT)) && step > 0;
        TRY(measure_norms(values, out));
    }
    return OK;
}

status_t balance_create_for_sample(const row_reader_t *sample, const balance_t *parent,
                                   balance_t *out) {
    return init_balance(sample, parent->squared_gains[COLUMNS_AXIS], out);
}

void balance_free(balance_t *balance) {
    free(balance->squared_gains[ROWS_AXIS]);
    free(balance->squared_gains[COLUMNS_AXIS]);
    squared_norms_free(&balance->squared_norms);
    *balance = (balance_t){0};
}

/* Kernels multiply X by the inverse, which must stay far inside f32's range. */
static double gain_of(double squared_gain) {
    return fmin(fmax(sqrt(squared_gain), 0x1p-40), 0x1p40);
}

void balancing_gains(const balance_t *balance, matrix_axis_t axis, float *gains) {
    for (size_t line = 0; line < balance->counts[axis]; line++)
        gains[line] = (float)gain_of(balance->squared_gains[axis][line]);
}

double imbalance(const balance_t *balance, matrix_axis_t axis) {
    double min = INFINITY, max = 0;
    for (size_t line = 0; line < balance->counts[axis]; line++) {
        min = fmin(min, balance->squared_gains[axis][line]);
        max = fmax(max, balance->squared_gains[axis][line]);
    }
    return gain_of(max) / gain_of(min);
}
