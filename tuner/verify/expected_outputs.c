/* Derives tolerances and compares outputs. */
#include "tuner/verify/expected_outputs.h"

#include <float.h>
#include <math.h>

#include "tuner/verify/synthetic.h"
#include "weights/formats/half.h"

/* A call with more tokens than the oracle multiplied repeats them. Each repetition is a cycle, and
 * is scaled by the next of these, which changes the outputs exactly. */
static const float cycle_factors[] = {1, -2, 4, -1, 2, -4};
enum { MAX_CYCLE_FACTOR = 4 };

/* How many instructions with a narrow sum may be chained before that sum is added into f32. */
static const double max_narrow_chain = 4;

/* What an inexact sum may lose, as a fraction of its terms' magnitudes. RDNA 3's f16 instructions
 * truncate each term 24 bits below the largest product, and negate by ones' complement. That error
 * rounds away once the sum is larger than the products, so it does not grow with K. A model of it
 * loses up to 2^-23 on the synthetic integers. */
static const double inexact_sum_error = 0x1p-20;
static const float f16_min_normal = 0x1p-14f;

void expected_outputs_free(expected_outputs_t *expected) {
    matrix_free(&expected->x);
    channel_sample_free(&expected->outputs);
    free(expected->products);
    free(expected->magnitudes);
    free(expected->is_integral);
    *expected = (expected_outputs_t){0};
}

static double type_limit(opscope_type type) {
    return (type == OPSCOPE_F16 ? F16_MAX : 0x1p120) / (2 * MAX_CYCLE_FACTOR);
}

/* Shrinks X by a power of two if `worst`, which is proportional to it, would overflow in some
 * cycle. */
static bool shrink_x(expected_outputs_t *out, double worst) {
    const double limit = type_limit(out->type);
    const float factor = worst > limit ? ldexpf(1, ilogb(limit / worst)) : 1;
    for (size_t i = 0; i < out->x.rows * out->x.cols; i++)
        out->x.owned[i] = round_to_type(out->type, out->x.owned[i] * factor);
    out->unit *= factor;
    return factor < 1;
}

static status_t compute_reference(const encoded_t *tensor, const activations_t *activations,
                                  expected_outputs_t *out) {
    const size_t count = out->x.rows * out->outputs.count;
    TRY(ALLOCATE(out->products, count));
    TRY(ALLOCATE(out->magnitudes, count));
    TRY(ALLOCATE(out->is_integral, count));
    /* Rounding W to int16 errs by 2^-15, as much as this many additions. */
    enum { INT16_TERMS = 1 << (24 - 15) };
    out->extra_terms =
        tensor->format.inner_dim + (activations->kind == ACTIVATIONS_INT16 ? INT16_TERMS : 0);
    out->unit = out->x_scale = 1;
    shrink_x(out, value_absmax(out->x.values, out->x.rows * out->x.cols));
    for (int attempt = 0; attempt < 2; attempt++) {
        TRY(reference_gemm_encoded(tensor, activations, &out->x, &out->outputs, out->products,
                                   out->magnitudes));
        double largest = 0, largest_sum = 0;
        for (size_t i = 0; i < count; i++) {
            largest = fmax(largest, fabs(out->products[i]));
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
        const part_t *part = &tensor->parts[i];
        const bool is_inner = tensor->format.structure == STRUCTURE_LOW_RANK && i == 0;
        const size_t last = is_inner ? min_size(part->shape.n, SYNTHETIC_PERIOD) : output + 1;
        for (size_t channel = is_inner ? 0 : output; channel < last; channel++) {
            part_dequantize_row(part, channel, scratch);
            if (!are_multiples(scratch, part->shape.k, 1))
                return false;
        }
    }
    return true;
}

static bool input_is_integral(const expected_outputs_t *expected, size_t token, const part_t *first,
                              const activations_t *activations, float *scratch) {
    const float *values = matrix_row(&expected->x, token);
    for (size_t col = 0; col < expected->x.cols; col++)
        scratch[col] = values[first->gather_indices ? first->gather_indices[col] : col] *
                       (first->column_scales ? first->column_scales[col] : 1);
    activations_round(activations, scratch, expected->x.cols);
    return are_multiples(values, expected->x.cols, expected->unit) &&
           are_multiples(scratch, expected->x.cols, expected->unit);
}

static status_t find_integral_cases(const encoded_t *tensor, const activations_t *activations,
                                    expected_outputs_t *out) {
    AUTO_FREE float *scratch = NULL;
    TRY(ALLOCATE(scratch, max_size(tensor->cols, tensor->format.inner_dim)));
    bool integral[SYNTHETIC_PERIOD] = {0};
    for (size_t j = 0; j < out->outputs.count; j++)
        integral[j] = output_is_integral(tensor, j, scratch);
    for (size_t i = 0; i < out->x.rows; i++) {
        /* The first one-hot token may round to an integer, but by a scale that is not exact. */
        const bool token_is_integral =
            i != out->x.rows - out->one_hot_tokens &&
            input_is_integral(out, i, &tensor->parts[0], activations, scratch);
        for (size_t j = 0; j < out->outputs.count; j++)
            out->is_integral[i * out->outputs.count + j] = token_is_integral && integral[j];
    }
    return OK;
}

static float non_finite_of(size_t token) {
    return token % 2 ? INFINITY : NAN;
}

status_t expected_outputs_for_synthetic(const encoded_t *tensor, const activations_t *activations,
                                        opscope_type type, expected_outputs_t *out) {
    synthetic_inputs_t inputs = {0};
    TRY(synthetic_activations(tensor->cols, activations, &inputs));
    *out = (expected_outputs_t){.type = type,
                                .n = tensor->rows,
                                .x = inputs.x,
                                .one_hot_tokens = inputs.one_hot_tokens,
                                .non_finite_tokens = inputs.non_finite_tokens,
                                .is_periodic = true};
    TRY(channel_sample_all(min_size(tensor->rows, SYNTHETIC_PERIOD), &out->outputs));
    TRY(compute_reference(tensor, activations, out));
    TRY(find_integral_cases(tensor, activations, out));
    for (size_t token = out->x.rows - out->non_finite_tokens; token < out->x.rows; token++)
        for (float *value = out->x.owned + token * out->x.cols;
             value < matrix_row(&out->x, token + 1); value++)
            if (*value != 0)
                *value = non_finite_of(token);
    return OK;
}

status_t expected_outputs_for_inputs(const encoded_t *tensor, const activations_t *activations,
                                     opscope_type type, const matrix_t *x,
                                     expected_outputs_t *out) {
    *out = (expected_outputs_t){.type = type, .n = tensor->rows};
    TRY(matrix_copy(x, &out->x));
    TRY(channel_sample_create(tensor->rows, tensor->cols, &out->outputs));
    return compute_reference(tensor, activations, out);
}

float expected_outputs_max_x_scale(const expected_outputs_t *expected) {
    const size_t finite = (expected->x.rows - expected->non_finite_tokens) * expected->x.cols;
    return float_binade(F16_MAX / value_absmax(expected->x.values, finite));
}

static float cycle_factor(const expected_outputs_t *expected, size_t token) {
    return expected->x_scale * cycle_factors[token / expected->x.rows % COUNT_OF(cycle_factors)];
}

void expected_outputs_make_x(const expected_outputs_t *expected, size_t m, float *x) {
    for (size_t token = 0; token < m; token++) {
        const float *values = matrix_row(&expected->x, token % expected->x.rows),
                    factor = cycle_factor(expected, token);
        for (size_t col = 0; col < expected->x.cols; col++)
            *x++ = factor * values[col];
    }
}

static double ulp(double value) {
    return 0x1p-23 * fabs(value) + 0x1p-133;
}

/* What all outputs of one token share. */
typedef struct {
    size_t token, base_token, terms;
    double factor;
    unsigned sum_bits;
    double relative_error, absolute_error; /* of inexact sums; else 0 */
} token_info_t;

/* Products are aligned by their operands' exponent fields, so a subnormal f16, in X or in W, costs
 * as much precision as the smallest normal one. */
static void allow_inexact_sums(const expected_outputs_t *expected, token_info_t *info) {
    const float *x = matrix_row(&expected->x, info->base_token);
    double sum = 0, sum_as_normal = 0;
    for (size_t col = 0; col < expected->x.cols; col++) {
        sum += fabsf(x[col]);
        sum_as_normal += x[col] == 0 ? 0 : fmaxf(fabsf(x[col]), f16_min_normal);
    }
    info->relative_error = sum > 0 ? inexact_sum_error * sum_as_normal / sum : 0;
    info->absolute_error = inexact_sum_error * f16_min_normal * sum_as_normal;
}

static token_info_t token_info_of(const expected_outputs_t *expected, sum_precision_t precision,
                                  size_t token) {
    /* A matrix instruction may take its operands in pieces, which makes one product several. */
    enum { TERMS_OF_ONE_PRODUCT = 48 };
    const size_t base_token = token % expected->x.rows;
    const bool is_one_hot = base_token >= expected->x.rows - expected->one_hot_tokens;
    const size_t terms =
        is_one_hot ? min_size(expected->x.cols, TERMS_OF_ONE_PRODUCT) : expected->x.cols;
    token_info_t info = {token, base_token, terms + expected->extra_terms,
                         cycle_factor(expected, token), .sum_bits = precision.bits};
    if (precision.is_inexact)
        allow_inexact_sums(expected, &info);
    return info;
}

/* How far a sum may be from expected output number `index`, before it is stored. */
static double sum_tolerance(const expected_outputs_t *expected, size_t index, token_info_t info) {
    /* Integers add exactly, in any order and in any cycle, while their magnitudes sum to less than
     * this. A dropped term of 4096 would hide within any rounding bound, so none is allowed. */
    const double magnitudes = expected->magnitudes[index],
                 exact_below = (double)(1L << (info.sum_bits - 1));
    const bool is_integer_sum =
        expected->is_integral[index] && magnitudes < exact_below * expected->unit;
    /* Adding n terms in f32, in any order, errs by at most n / 2^24 of the sum of their magnitudes.
     * The few more are for scaling, and the floor for underflow. */
    const double rounding_error = (double)(info.terms + 16) * (0x1p-24 * magnitudes + FLT_MIN);
    /* Each instruction of a narrow chain may cut one last place off a partial sum, which is no
     * larger than the magnitudes in that chain. */
    const double cut = info.sum_bits < FLT_MANT_DIG ? max_narrow_chain / exact_below : 0;
    /* Never relative to the one value: cancellation would make that meaningless. */
    const double cap = (1e-3 + cut) * expected->largest + FLT_MIN;
    const double error = (is_integer_sum ? 0 : rounding_error + cut * magnitudes) +
                         info.relative_error * magnitudes + info.absolute_error;
    return error < cap ? error : cap;
}

/* `slot` is the output channel's place in the sample. */
static status_t compare_output(const expected_outputs_t *expected, const test_call_t *call,
                               token_info_t info, size_t channel, size_t slot, float actual) {
    const size_t token = info.token, base_token = info.base_token,
                 index = base_token * expected->outputs.count + slot;
    if (base_token >= expected->x.rows - expected->non_finite_tokens) {
        /* An infinity may become a NaN on its way, but not the reverse. */
        const float input = non_finite_of(base_token);
        if (expected->products[index] != 0 && !isnan(actual) && !(isinf(actual) && isinf(input)))
            return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows is %g, though it weights %s in X",
                        token, channel, call->m, actual, isnan(input) ? "a NaN" : "an infinity");
        return OK;
    }
    const double product = info.factor * expected->products[index];
    const double exact = product + epilogue_addend(call->flags, token, channel);
    double allowed = fabs(info.factor) * sum_tolerance(expected, index, info);
    /* An exact sum that is narrowed has one right answer, even at a tie. */
    const bool is_exact = allowed == 0 && fabs(product) + 16 < 0x1p23 * expected->unit;
    if (!is_exact || expected->type == OPSCOPE_F32) {
        allowed += ulp(exact);
        if (call->flags & (CALL_BIAS | CALL_ACCUMULATE))
            allowed += 2 * ulp(fabs(product) + 16);
    }
    if (fabs(actual - exact) <= allowed)
        return OK;
    const float lower = round_to_type(expected->type, (float)(exact - allowed));
    const float upper = round_to_type(expected->type, (float)(exact + allowed));
    if (!(actual >= lower && actual <= upper))
        return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows is %.9g, not %.9g within %.2g%s", token,
                    channel, call->m, actual, exact, allowed,
                    expected->type == OPSCOPE_F32 ? "" : " and then rounded");
    return OK;
}

static status_t require_untouched(const test_call_t *call, size_t token, size_t channel,
                                  float actual) {
    if (call->flags & CALL_ACCUMULATE ? actual == epilogue_addend(CALL_ACCUMULATE, token, channel)
                                      : isnan(actual))
        return OK;
    return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows was written by the block of another tile",
                token, channel, call->m);
}

status_t expected_outputs_compare_token(const expected_outputs_t *expected, const test_call_t *call,
                                        sum_precision_t precision, size_t token, const float *y) {
    const channel_sample_t *outputs = &expected->outputs;
    const token_info_t info = token_info_of(expected, precision, token);
    for (size_t channel = 0, slot = 0; channel < expected->n; channel++) {
        if (expected->is_periodic && slot == outputs->count)
            slot = 0;
        const bool is_known =
            expected->is_periodic || (slot < outputs->count && outputs->channels[slot] == channel);
        if (!tile_subset_has(&call->subset, channel))
            TRY(require_untouched(call, token, channel, y[channel]));
        else if (is_known)
            TRY(compare_output(expected, call, info, channel, slot, y[channel]));
        else if (isnan(y[channel]))
            return FAIL(CHECK_FAILED, "Y[%zu][%zu] of %zu rows was not written", token, channel,
                        call->m);
        slot += is_known;
    }
    return OK;
}

status_t expected_outputs_compare(const expected_outputs_t *expected, const test_call_t *call,
                                  unsigned sum_bits, const float *y) {
    for (size_t token = 0; token < call->m; token++)
        TRY(expected_outputs_compare_token(expected, call, (sum_precision_t){.bits = sum_bits},
                                           token, y + token * expected->n));
    return OK;
}
