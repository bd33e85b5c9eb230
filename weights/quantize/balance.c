/* Balances a matrix by Sinkhorn's iteration: rows and columns are brought to one norm in turn. */
#include "weights/quantize/balance.h"

#include <math.h>

#include "base/parallel.h"
#include "base/simd.h"

enum { MAX_ROUNDS = 6 };
/* Each range of rows has column sums of its own, so these bound their memory. */
enum { MAX_RANGES = 64, MIN_RANGE_ROWS = 64 };
static const double min_reliable_length = 8, settled_ratio = 1.5;

/* Energies, as shares of the lower quartile's, so that a large part of the lines is never written
 * off. A small row gives a small output, but a small column may meet a large input. */
static const double negligible_shares[AXIS_COUNT] = {0x1p-30, 0x1p-48};
/* However many they are, lines under this share of the largest one's are negligible. */
static const double vanishing_share = 0x1p-66;

typedef struct {
    const row_reader_t *values;
    const balance_t *sizes;
    size_t range_rows;
    double *column_sums; /* ranges x VIEW_COUNT x columns */
    squared_norms_t *out;
} summation_t;

VECTORIZED static double weighted_energy(const float *values, const double *weights, size_t count) {
    double_lanes_t sums = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        const double_lanes_t quad = lanes_load_f64(values + i, 4);
        const double *own = weights + i;
        sums += quad * quad * (double_lanes_t){own[0], own[1], own[2], own[3]};
    }
    for (; i < count; i++)
        sums[0] += (double)values[i] * values[i] * weights[i];
    return lanes_sum_f64(sums);
}

VECTORIZED static void add_squares(const float *values, size_t count, double weight,
                                   double *restrict as_stored, double *restrict balanced) {
    for (size_t i = 0; i < count; i++) {
        const double square = (double)values[i] * values[i];
        as_stored[i] += square;
        balanced[i] += square * weight;
    }
}

static status_t sum_range(void *context, size_t first, size_t last) {
    const summation_t *job = context;
    const size_t cols = job->values->cols;
    double *const *weights = job->sizes->squared_gains, **row_sums = job->out->of[ROWS_AXIS];
    double *column_sums = job->column_sums + first / job->range_rows * VIEW_COUNT * cols;
    SCOPED(row_cursor_free) row_cursor_t cursor = {.reader = job->values};
    for (size_t row = first; row < last; row++) {
        const float *values;
        TRY(row_cursor_get(&cursor, row, &values));
        row_sums[AS_STORED][row] = dot_product(values, values, cols);
        row_sums[BALANCED][row] = weighted_energy(values, weights[COLUMNS_AXIS], cols);
        add_squares(values, cols, weights[ROWS_AXIS][row], column_sums, column_sums + cols);
    }
    return OK;
}

status_t squared_norms_measure(const row_reader_t *values, const balance_t *sizes,
                               squared_norms_t *out) {
    const size_t rows = values->rows, cols = values->cols;
    squared_norms_free(out);
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        for (int view = 0; view < VIEW_COUNT; view++)
            TRY(ALLOCATE(out->of[axis][view], sizes->counts[axis]));
    const size_t range_rows =
        round_up(max_size(divide_up(rows, MAX_RANGES), MIN_RANGE_ROWS), rows_per_block(values));
    const size_t ranges = divide_up(rows, range_rows);
    AUTO_FREE double *column_sums = NULL;
    TRY(ALLOCATE(column_sums, ranges * VIEW_COUNT * cols));
    TRY(parallel_ranges(rows, range_rows, sum_range,
                        &(summation_t){values, sizes, range_rows, column_sums, out}));
    for (size_t i = 0; i < ranges * VIEW_COUNT; i++)
        for (size_t col = 0; col < cols; col++)
            out->of[COLUMNS_AXIS][i % VIEW_COUNT][col] += column_sums[i * cols + col];
    return OK;
}

void squared_norms_free(squared_norms_t *energies) {
    for (int axis = 0; axis < AXIS_COUNT; axis++)
        for (int view = 0; view < VIEW_COUNT; view++)
            free(energies->of[axis][view]);
    *energies = (squared_norms_t){0};
}

static status_t find_levels(const double *energies, size_t count, double negligible_share,
                            norm_thresholds_t *out) {
    AUTO_FREE double *live = NULL;
    TRY(ALLOCATE(live, count));
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, energies[i]);
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        if (energies[i] > vanishing_share * largest)
            live[found++] = energies[i];
    *out = (norm_thresholds_t){0};
    if (found) {
        out->median = select_nth(live, found, (found - 1) / 2);
        out->negligible = fmax(negligible_share * select_nth(live, found, (found - 1) / 4),
                               vanishing_share * largest);
    }
    return OK;
}

/* Of the lines that cross these. As stored, the largest of these make up their norms; balanced, all
 * that are not negligible do. */
static double effective_length(const balance_t *sizes, matrix_axis_t axis, matrix_view_t view) {
    double sum = 0, squares = 0;
    for (size_t line = 0; line < sizes->counts[axis]; line++) {
        const double share = view == AS_STORED ? sizes->squared_norms.of[axis][view][line]
                                               : !line_is_negligible(sizes, axis, view, line);
        sum += share;
        squares += share * share;
    }
    return squares > 0 ? sum * sum / squares : 0;
}

/* Of `count` lines of n random values, one under t times the median norm turns up with a chance of
 * about count t^n. As stored, a few large lines that cross them need not be random. */
static double chance_level(const balance_t *sizes, matrix_axis_t axis, matrix_view_t view) {
    static const double odds = 0.01;
    const double length = effective_length(sizes, (matrix_axis_t)!axis, view);
    const double median = sizes->thresholds[axis][view].median;
    if (length >= min_reliable_length)
        return median;
    if (view == AS_STORED || length == 0)
        return 0;
    return median * pow(odds / (double)sizes->counts[axis], 2 / length);
}

static status_t measure_sizes(const row_reader_t *values, balance_t *sizes) {
    TRY(squared_norms_measure(values, sizes, &sizes->squared_norms));
    for (matrix_view_t view = 0; view < VIEW_COUNT; view++) {
        for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++)
            TRY(find_levels(sizes->squared_norms.of[axis][view], sizes->counts[axis],
                            negligible_shares[axis], &sizes->thresholds[axis][view]));
        for (matrix_axis_t axis = 0; axis < AXIS_COUNT; axis++)
            sizes->thresholds[axis][view].chance_floor = chance_level(sizes, axis, view);
    }
    return OK;
}

bool line_is_negligible(const balance_t *sizes, matrix_axis_t axis, matrix_view_t view,
                        size_t line) {
    return sizes->squared_norms.of[axis][view][line] <= sizes->thresholds[axis][view].negligible;
}

double reference_squared_norm(const balance_t *sizes, matrix_axis_t axis, matrix_view_t view,
                              size_t line) {
    const double own = sizes->squared_norms.of[axis][view][line];
    const norm_thresholds_t *levels = &sizes->thresholds[axis][view];
    return own <= levels->negligible || own >= levels->chance_floor ? fmax(own, levels->median)
                                                                    : own;
}

/* The median line gets a weight of 1. Returns whether no weight moved much. */
static bool reweigh(balance_t *sizes, matrix_axis_t axis) {
    const double median = sizes->thresholds[axis][BALANCED].median;
    bool is_settled = true;
    for (size_t line = 0; median > 0 && line < sizes->counts[axis]; line++) {
        double *weight = &sizes->squared_gains[axis][line];
        const double before = *weight;
        *weight = median / reference_squared_norm(sizes, axis, BALANCED, line);
        is_settled &= *weight < settled_ratio * before && before < settled_ratio * *weight;
    }
    return is_settled;
}

static status_t begin_balance(const row_reader_t *values, const double *column_weights,
                              balance_t *out) {
    *out = (balance_t){.counts = {values->rows, values->cols}};
    TRY(ALLOCATE(out->squared_gains[ROWS_AXIS], values->rows));
    TRY(ALLOCATE(out->squared_gains[COLUMNS_AXIS], values->cols));
    for (size_t row = 0; row < values->rows; row++)
        out->squared_gains[ROWS_AXIS][row] = 1;
    for (size_t col = 0; col < values->cols; col++)
        out->squared_gains[COLUMNS_AXIS][col] = column_weights ? column_weights[col] : 1;
    return measure_sizes(values, out);
}

status_t balance_create(const row_reader_t *values, balance_t *out) {
    TRY(begin_balance(values, NULL, out));
    bool is_settled = false;
    for (int step = 0; step < MAX_ROUNDS * AXIS_COUNT && !is_settled; step++) {
        is_settled = reweigh(out, (matrix_axis_t)(step % AXIS_COUNT)) && step > 0;
        TRY(measure_sizes(values, out));
    }
    return OK;
}

status_t balance_create_for_sample(const row_reader_t *sample, const balance_t *whole,
                                   balance_t *out) {
    return begin_balance(sample, whole->squared_gains[COLUMNS_AXIS], out);
}

void balance_free(balance_t *sizes) {
    free(sizes->squared_gains[ROWS_AXIS]);
    free(sizes->squared_gains[COLUMNS_AXIS]);
    squared_norms_free(&sizes->squared_norms);
    *sizes = (balance_t){0};
}

/* Kernels multiply X by the inverse, which must stay far inside f32's range. */
static double gain_of(double weight) {
    return fmin(fmax(sqrt(weight), 0x1p-40), 0x1p40);
}

void balancing_gains(const balance_t *sizes, matrix_axis_t axis, float *gains) {
    for (size_t line = 0; line < sizes->counts[axis]; line++)
        gains[line] = (float)gain_of(sizes->squared_gains[axis][line]);
}

double imbalance(const balance_t *sizes, matrix_axis_t axis) {
    double least = INFINITY, greatest = 0;
    for (size_t line = 0; line < sizes->counts[axis]; line++) {
        least = fmin(least, sizes->squared_gains[axis][line]);
        greatest = fmax(greatest, sizes->squared_gains[axis][line]);
    }
    return gain_of(greatest) / gain_of(least);
}
