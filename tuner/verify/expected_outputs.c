/* Derives tolerances and compares outputs. */
#include "tuner/verify/expected_outputs.h"

#include <float.h>
#include <math.h>

#include "tuner/verify/synthetic.h"
#include "weights/formats/half.h"

static const float lap_factors[] = {1, -2, 4, -1, 2, -4};
enum { LARGEST_LAP_FACTOR = 4 };

/* How many instructions with a narrow sum may be chained before that sum is added into f32. */
static const double narrow_chain = 4;

void expected_outputs_free(expected_outputs_t *subject) {
    matrix_free(&subject->x);
    channel_sample_free(&subject->outputs);
    free(subject->expected);
    free(subject->magnitudes);
    free(subject->is_integral);
    *subject = (expected_outputs_t){0};
}

static double type_limit(opscope_type type) {
    return (type == OPSCOPE_F16 ? F16_MAX : 0x1p120) / (2 * LARGEST_LAP_FACTOR);
}

/* Shrinks X by a power of two if `worst`, which is in proportion to it, would overflow on some lap.
 */
static bool shrink_x(expected_outputs_t *out, double worst) {
    const double limit = type_limit(out->type);
    const float factor = worst > limit ? ldexpf(1, ilogb(limit / worst)) : 1;
    for (size_t i = 0; i < out->x.rows * out->x.cols; i++)
        out->x.owned[i] = round_to_type(out->type, out->x.owned[i] * factor);
    out->unit *= factor;
    return factor < 1;
}

static status_t consult_oracle(const encoded_t *tensor, const activations_t *rounding,
                               expected_outputs_t *out) {
    const size_t count = out->x.rows * out->outputs.count;
    TRY(ALLOCATE(out->expected, count));
    TRY(ALLOCATE(out->magnitudes, count));
    TRY(ALLOCATE(out->is_integral, count));
    out->inner = tensor->format.inner_dim;
    out->unit = out->x_scale = 1;
    shrink_x(out, value_absmax(out->x.values, out->x.rows * out->x.cols));
    for (int attempt = 0; attempt < 2; attempt++) {
        TRY(reference_gemm_encoded(tensor, rounding, &out->x, &out->outputs, out->expected,
                                   out->magnitudes));
        double largest = 0, largest_sum = 0;
        for (size_t i = 0; i < count; i++) {
            largest = fmax(largest, fabs(out->expected[i]));
            largest_sum = fmax(largest_sum, out->magnitudes[i]);
        }
        /* Where every output cancels, the size of one term stands in. */
        out->largest = fmax(largest, largest_sum / (double)tensor->cols);
        if (attempt > 0)
            break;
        out->overflows_f16 = out->type == OPSCOPE_F16 && largest / out->unit > F16_MAX;
        if (!shrink_x(out, out->type == OPSCOPE_F16 ? largest : largest_sum))
            break;
    }
    return OK;
}

static bool are_multiples(const float *values, size_t count, float unit) {
    for (size_t i = 0; i < count; i++)
        if (values[i] / unit != rintf(values[i] / unit))
            return false;
    return true;
}

/* Whether every weight that reaches an output is an integer. */
static bool output_is_integral(const encoded_t *tensor, size_t output, float *scratch) {
    for (size_t i = 0; i < tensor->part_count; i++) {
        const part_t *each = &tensor->parts[i];
        const bool is_inner = tensor->format.structure == STRUCTURE_LOW_RANK && i == 0;
        const size_t last = is_inner ? min_size(each->shape.n, SYNTHETIC_PERIOD) : output + 1;
        for (size_t row = is_inner ? 0 : output; row < last; row++) {
            part_dequantize_row(each, row, scratch);
            if (!are_multiples(scratch, each->shape.k, 1))
                return false;
        }
    }
    return true;
}

static bool input_is_integral(const expected_outputs_t *known, size_t row, const part_t *first,
                              const activations_t *rounding, float *scratch) {
    const float *values = matrix_row(&known->x, row);
    for (size_t col = 0; col < known->x.cols; col++)
        scratch[col] = values[first->gather_indices ? first->gather_indices[col] : col] *
                       (first->column_scales ? first->column_scales[col] : 1);
    activations_round(rounding, scratch, known->x.cols);
    return are_multiples(values, known->x.cols, known->unit) &&
           are_multiples(scratch, known->x.cols, known->unit);
}

static status_t find_integral_cases(const encoded_t *tensor, const activations_t *rounding,
                                    expected_outputs_t *out) {
    AUTO_FREE float *scratch = NULL;
    TRY(ALLOCATE(scratch, max_size(tensor->cols, tensor->format.inner_dim)));
    bool integral[SYNTHETIC_PERIOD] = {0};
    for (size_t j = 0; j < out->outputs.count; j++)
        integral[j] = output_is_integral(tensor, j, scratch);
    for (size_t i = 0; i < out->x.rows; i++) {
        /* The first one-hot row may round to an integer, but by a scale that is not exact. */
        const bool row_is_integral =
            i != out->x.rows - out->one_hot_tokens &&
            input_is_integral(out, i, &tensor->parts[0], rounding, scratch);
        for (size_t j = 0; j < out->outputs.count; j++)
            out->is_integral[i * out->outputs.count + j] = row_is_integral && integral[j];
    }
    return OK;
}

static float non_finite_of(size_t row) {
    return row % 2 ? INFINITY : NAN;
}

status_t expected_outputs_for_synthetic(const encoded_t *tensor, const activations_t *rounding,
                                        opscope_type type, expected_outputs_t *out) {
    synthetic_inputs_t inputs = {0};
    TRY(synthetic_activations(tensor->cols, rounding, &inputs));
    *out = (expected_outputs_t){.type = type,
                                .n = tensor->rows,
                                .x = inputs.x,
                                .one_hot_tokens = inputs.one_hot_tokens,
                                .non_finite_tokens = inputs.non_finite_tokens,
                                .is_periodic = true};
    TRY(channel_sample_all(min_size(tensor->rows, SYNTHETIC_PERIOD), &out->outputs));
    TRY(consult_oracle(tensor, rounding, out));
    TRY(find_integral_cases(tensor, rounding, out));
    for (size_t row = out->x.rows - out->non_finite_tokens; row < out->x.rows; row++)
        for (float *value = out->x.owned + row * out->x.cols; value < matrix_row(&out->x, row + 1);
             value++)
            if (*value != 0)
                *value = non_finite_of(row);
    return OK;
}

status_t expected_outputs_for_inputs(const encoded_t *tensor, const activations_t *rounding,
                                     opscope_type type, const matrix_t *x,
                                     expected_outputs_t *out) {
    *out = (expected_outputs_t){.type = type, .n = tensor->rows};
    TRY(matrix_copy(x, &out->x));
    TRY(channel_sample_create(tensor->rows, tensor->cols, &out->outputs));
    return consult_oracle(tensor, rounding, out);
}

float expected_outputs_max_x_scale(const expected_outputs_t *known) {
    const size_t finite = (known->x.rows - known->non_finite_tokens) * known->x.cols;
    return float_binade(F16_MAX / value_absmax(known->x.values, finite));
}

static float lap_factor(const expected_outputs_t *known, size_t row) {
    return known->x_scale * lap_factors[row / known->x.rows % COUNT_OF(lap_factors)];
}

void expected_outputs_make_x(const expected_outputs_t *known, size_t m, float *x) {
    for (size_t row = 0; row < m; row++) {
        const float *values = matrix_row(&known->x, row % known->x.rows),
                    factor = lap_factor(known, row);
        for (size_t col = 0; col < known->x.cols; col++)
            *x++ = factor * values[col];
    }
}

static double last_place(double value) {
    return 0x1p-23 * fabs(value) + 0x1p-133;
}

/* What all outputs in one row of Y share. */
typedef struct {
    size_t row, pattern, terms;
    double factor;
} lap_t;

static lap_t lap_of(const expected_outputs_t *known, size_t row) {
    /* A product may be several, of the pieces that a matrix instruction takes its operands in. */
    enum { TERMS_OF_ONE_PRODUCT = 48 };
    const size_t pattern = row % known->x.rows;
    const bool is_one_hot = pattern >= known->x.rows - known->one_hot_tokens;
    const size_t terms = is_one_hot ? min_size(known->x.cols, TERMS_OF_ONE_PRODUCT) : known->x.cols;
    return (lap_t){row, pattern, terms + known->inner, lap_factor(known, row)};
}

/* How far a product may be from answer number `at`, before it is stored. */
static double sum_tolerance(const expected_outputs_t *known, size_t at, size_t terms,
                            unsigned sum_bits) {
    /* Integers add exactly, in any order and on any lap, while their magnitudes sum to less than
     * this. A dropped term of 4096 would hide within any rounding bound, so none is allowed. */
    const double magnitudes = known->magnitudes[at], exact_below = (double)(1L << (sum_bits - 1));
    if (known->is_integral[at] && magnitudes < exact_below * known->unit)
        return 0;
    /* Adding n terms in f32, in any order, errs by at most n / 2^24 of the sum of their magnitudes.
     * The few more are for scaling, and the floor for underflow. */
    const double rounding = (double)(terms + 16) * (0x1p-24 * magnitudes + FLT_MIN);
    /* Each instruction of a narrow chain may cut one last place off a partial sum, which is no
     * larger than the magnitudes in that chain. */
    const double cut = sum_bits < FLT_MANT_DIG ? narrow_chain / exact_below : 0;
    /* Never relative to the one value: cancellation would make that meaningless. */
    const double most = (1e-3 + cut) * known->largest + FLT_MIN;
    return rounding + cut * magnitudes < most ? rounding + cut * magnitudes : most;
}

/* `slot` is the place of output `col` in the stripe. */
static status_t compare_one(const expected_outputs_t *known, const test_call_t *request,
                            unsigned sum_bits, lap_t place, size_t col, size_t slot, float got) {
    const size_t row = place.row, pattern = place.pattern,
                 at = pattern * known->outputs.count + slot;
    if (pattern >= known->x.rows - known->non_finite_tokens) {
        /* An infinity may become a NaN on its way, but not the reverse. */
        const float input = non_finite_of(pattern);
        if (known->expected[at] != 0 && !isnan(got) && !(isinf(got) && isinf(input)))
            return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows is %g, though it weights %s in X",
                        row, col, request->m, got, isnan(input) ? "a NaN" : "an infinity");
        return OK;
    }
    const double product = place.factor * known->expected[at];
    const double wanted = product + epilogue_addend(request->flags, row, col);
    double allowed = fabs(place.factor) * sum_tolerance(known, at, place.terms, sum_bits);
    /* An exact sum that is narrowed has one right answer, even at a tie. */
    const bool is_exact = allowed == 0 && fabs(product) + 16 < 0x1p23 * known->unit;
    if (!is_exact || known->type == OPSCOPE_F32) {
        allowed += last_place(wanted);
        if (request->flags & (CALL_BIAS | CALL_ACCUMULATE))
            allowed += 2 * last_place(fabs(product) + 16);
    }
    if (fabs(got - wanted) <= allowed)
        return OK;
    const float least = round_to_type(known->type, (float)(wanted - allowed));
    const float most = round_to_type(known->type, (float)(wanted + allowed));
    if (!(got >= least && got <= most))
        return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows is %.9g, not %.9g within %.2g%s", row,
                    col, request->m, got, wanted, allowed,
                    known->type == OPSCOPE_F32 ? "" : " and then rounded");
    return OK;
}

static status_t require_untouched(const test_call_t *request, size_t row, size_t col, float got) {
    if (request->flags & CALL_ACCUMULATE ? got == epilogue_addend(CALL_ACCUMULATE, row, col)
                                         : isnan(got))
        return OK;
    return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows was written by the block of another tile",
                row, col, request->m);
}

status_t expected_outputs_compare_token(const expected_outputs_t *known, const test_call_t *request,
                                        unsigned sum_bits, size_t row, const float *y) {
    const channel_sample_t *outputs = &known->outputs;
    const lap_t place = lap_of(known, row);
    for (size_t col = 0, slot = 0; col < known->n; col++) {
        if (known->is_periodic && slot == outputs->count)
            slot = 0;
        const bool is_known =
            known->is_periodic || (slot < outputs->count && outputs->channels[slot] == col);
        if (!tile_subset_has(&request->subset, col))
            TRY(require_untouched(request, row, col, y[col]));
        else if (is_known)
            TRY(compare_one(known, request, sum_bits, place, col, slot, y[col]));
        else if (isnan(y[col]))
            return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows was not written", row, col,
                        request->m);
        slot += is_known;
    }
    return OK;
}

status_t expected_outputs_compare(const expected_outputs_t *known, const test_call_t *request,
                                  unsigned sum_bits, const float *y) {
    for (size_t row = 0; row < request->m; row++)
        TRY(expected_outputs_compare_token(known, request, sum_bits, row, y + row * known->n));
    return OK;
}
