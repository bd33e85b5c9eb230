/* Derives tolerances and compares outputs. */
#include "tuner/check/answers.h"

#include <float.h>
#include <math.h>

#include "tuner/check/patterns.h"
#include "weights/formats/half.h"

static const float lap_factors[] = {1, -2, 4, -1, 2, -4};
enum { LARGEST_LAP_FACTOR = 4 };

/* Integers whose magnitudes sum to less than this add exactly in f32, in any order and on any lap.
 */
static const double exact_below = 0x1p23;

void answers_free(answers *subject) {
    matrix_free(&subject->x);
    stripe_free(&subject->outputs);
    free(subject->expected);
    free(subject->allowed);
    *subject = (answers){0};
}

static double type_limit(opscope_type type) {
    return (type == OPSCOPE_F16 ? F16_LARGEST : 0x1p120) / (2 * LARGEST_LAP_FACTOR);
}

/* Shrinks X by a power of two if `worst`, which is in proportion to it, would overflow on some lap.
 */
static bool shrink_x(answers *out, double worst) {
    const double limit = type_limit(out->type);
    const float factor = worst > limit ? ldexpf(1, ilogb(limit / worst)) : 1;
    for (size_t i = 0; i < out->x.rows * out->x.cols; i++)
        out->x.owned[i] = round_to_type(out->type, out->x.owned[i] * factor);
    out->unit *= factor;
    return factor < 1;
}

/* Leaves the sums of magnitudes in `allowed`. */
static status consult_oracle(const encoded *tensor, const activations *rounding, answers *out) {
    const size_t count = out->x.rows * out->outputs.count;
    TRY(ALLOCATE(out->expected, count));
    TRY(ALLOCATE(out->allowed, count));
    out->unit = 1;
    shrink_x(out, value_peak(out->x.values, out->x.rows * out->x.cols));
    for (int attempt = 0; attempt < 2; attempt++) {
        TRY(product_of_encoded(tensor, rounding, &out->x, &out->outputs, out->expected,
                               out->allowed));
        double largest = 0, largest_sum = 0;
        for (size_t i = 0; i < count; i++) {
            largest = fmax(largest, fabs(out->expected[i]));
            largest_sum = fmax(largest_sum, out->allowed[i]);
        }
        /* Where every output cancels, the size of one term stands in. */
        out->largest = fmax(largest, largest_sum / (double)tensor->cols);
        if (attempt > 0)
            break;
        out->overflows_f16 = out->type == OPSCOPE_F16 && largest / out->unit > F16_LARGEST;
        if (!shrink_x(out, out->type == OPSCOPE_F16 ? largest : largest_sum))
            break;
    }
    return OK;
}

/* Adding n terms in f32, in any order, errs by at most n / 2^24 of the sum of their magnitudes.
 * The few more are for scaling, and the floor for underflow. */
static double rounding_bound(const encoded *tensor, double magnitudes) {
    const double terms = (double)(tensor->cols + tensor->format.inner + 16);
    return terms * (0x1p-24 * magnitudes + FLT_MIN);
}

static bool are_multiples(const float *values, size_t count, float unit) {
    for (size_t i = 0; i < count; i++)
        if (values[i] / unit != rintf(values[i] / unit))
            return false;
    return true;
}

/* Whether every weight that reaches an output is an integer. */
static bool output_is_integral(const encoded *tensor, size_t output, float *scratch) {
    for (size_t i = 0; i < tensor->part_count; i++) {
        const part *each = &tensor->parts[i];
        const bool is_inner = tensor->format.structure == LOW_RANK && i == 0;
        const size_t last = is_inner ? min_size(each->shape.rows, PATTERN_PERIOD) : output + 1;
        for (size_t row = is_inner ? 0 : output; row < last; row++) {
            part_decode_row(each, row, scratch);
            if (!are_multiples(scratch, each->shape.cols, 1))
                return false;
        }
    }
    return true;
}

static bool input_is_integral(const answers *known, size_t row, const part *first,
                              const activations *rounding, float *scratch) {
    const float *values = matrix_row(&known->x, row);
    for (size_t col = 0; col < known->x.cols; col++)
        scratch[col] = values[col] * (first->column_scales ? first->column_scales[col] : 1);
    activations_round(rounding, scratch, known->x.cols);
    return are_multiples(values, known->x.cols, known->unit) &&
           are_multiples(scratch, known->x.cols, known->unit);
}

/* A dropped term of 4096 hides within the rounding bound, so where the arithmetic is exact no
 * error is allowed at all. */
static status tighten_exact_cases(const encoded *tensor, const activations *rounding,
                                  answers *out) {
    AUTO_FREE float *scratch = NULL;
    TRY(ALLOCATE(scratch, max_size(tensor->cols, tensor->format.inner)));
    bool integral[PATTERN_PERIOD] = {0};
    for (size_t j = 0; j < out->outputs.count; j++)
        integral[j] = output_is_integral(tensor, j, scratch);
    for (size_t i = 0; i < out->x.rows; i++) {
        const bool row_is_integral =
            input_is_integral(out, i, &tensor->parts[0], rounding, scratch);
        for (size_t j = 0; j < out->outputs.count; j++) {
            double *allowed = &out->allowed[i * out->outputs.count + j];
            const bool is_exact =
                row_is_integral && integral[j] && *allowed < exact_below * out->unit;
            *allowed = is_exact ? 0 : rounding_bound(tensor, *allowed);
        }
    }
    return OK;
}

status answers_for_patterns(const encoded *tensor, const activations *rounding, opscope_type type,
                            answers *out) {
    pattern_inputs inputs = {0};
    TRY(pattern_activations(tensor->cols, rounding, &inputs));
    *out = (answers){.type = type,
                     .rows = tensor->rows,
                     .x = inputs.x,
                     .non_finite_rows = inputs.non_finite_rows,
                     .is_periodic = true};
    TRY(stripe_of_all(min_size(tensor->rows, PATTERN_PERIOD), &out->outputs));
    TRY(consult_oracle(tensor, rounding, out));
    TRY(tighten_exact_cases(tensor, rounding, out));
    for (size_t row = out->x.rows - out->non_finite_rows; row < out->x.rows; row++)
        for (float *value = out->x.owned + row * out->x.cols; value < matrix_row(&out->x, row + 1);
             value++)
            if (*value != 0)
                *value = row % 2 ? INFINITY : NAN;
    return OK;
}

status answers_for_inputs(const encoded *tensor, const activations *rounding, opscope_type type,
                          const matrix *x, answers *out) {
    *out = (answers){.type = type, .rows = tensor->rows};
    TRY(matrix_copy(x, &out->x));
    TRY(stripe_create(tensor->rows, tensor->cols, &out->outputs));
    TRY(consult_oracle(tensor, rounding, out));
    for (size_t i = 0; i < x->rows * out->outputs.count; i++)
        out->allowed[i] = rounding_bound(tensor, out->allowed[i]);
    return OK;
}

static float lap_factor(const answers *known, size_t row) {
    return lap_factors[row / known->x.rows % COUNT_OF(lap_factors)];
}

void answers_make_x(const answers *known, size_t m, float *x) {
    for (size_t row = 0; row < m; row++) {
        const float *values = matrix_row(&known->x, row % known->x.rows),
                    factor = lap_factor(known, row);
        for (size_t col = 0; col < known->x.cols; col++)
            *x++ = factor * values[col];
    }
}

static double last_place(opscope_type type, double value) {
    static const double relative[] = {
        [OPSCOPE_F32] = 0x1p-23, [OPSCOPE_F16] = 0x1p-10, [OPSCOPE_BF16] = 0x1p-7};
    return relative[type] * fabs(value) + (type == OPSCOPE_F16 ? 0x1p-24 : 0x1p-133);
}

/* `slot` is the place of output `col` in the stripe. */
static status compare_one(const answers *known, const call *request, size_t row, size_t col,
                          size_t slot, float got) {
    const size_t pattern = row % known->x.rows, at = pattern * known->outputs.count + slot;
    if (pattern >= known->x.rows - known->non_finite_rows) {
        if (known->expected[at] != 0 && isfinite(got))
            return FAIL(CHECK_FAILED,
                        "Y[%zu][%zu] of %zu rows is %g, though X has a NaN or an "
                        "infinity that it weights",
                        row, col, request->m, got);
        return OK;
    }
    const double factor = lap_factor(known, row), product = factor * known->expected[at];
    const double extras = added_by_extras(request->extras, row, col);
    /* Never relative to the one value: cancellation would make that meaningless. */
    double allowed = fabs(factor) * fmin(known->allowed[at], 1e-3 * known->largest + FLT_MIN);
    allowed += last_place(known->type, product + extras);
    if (request->extras & (WITH_BIAS | ACCUMULATING))
        allowed += 2 * last_place(OPSCOPE_F32, fabs(product) + 16);
    if (!(fabs(got - (product + extras)) <= allowed))
        return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows is %.9g, not %.9g within %.2g", row, col,
                    request->m, got, product + extras, allowed);
    return OK;
}

status answers_compare(const answers *known, const call *request, const float *y) {
    const stripe *outputs = &known->outputs;
    for (size_t row = 0; row < request->m; row++, y += known->rows) {
        for (size_t col = 0, slot = 0; col < known->rows; col++) {
            if (known->is_periodic && slot == outputs->count)
                slot = 0;
            if (known->is_periodic || (slot < outputs->count && outputs->rows[slot] == col))
                TRY(compare_one(known, request, row, col, slot++, y[col]));
            else if (isnan(y[col]))
                return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows was not written", row, col,
                            request->m);
        }
    }
    return OK;
}
