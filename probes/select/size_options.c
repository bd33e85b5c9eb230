/* Every distinct storage needs kernels of its own, so all tensors choose from one short ladder.
 * Each may also keep its usual format, which knows of exact codes and low rank. */
#include "probes/select/size_options.h"

#include <math.h>

#include "probes/select/error_metric.h"
#include "weights/formats/names.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/pruning.h"
#include "weights/quantize/scalar_quantize.h"

typedef struct {
    const char *storage;
    double bits, gaussian_error;
    /* A step is always an option. A rung between steps is one only if the average size is a little
     * above it, where it beats a mix of the steps. */
    bool is_step;
} rung_t;

/* A byte for each scale loses nothing against f16, and saves a fifth of a bit. */
#define TWO_LEVEL ",scales=two-level"
#define BYTES ",table-bytes=1"

static const rung_t ladder[] = {{"lut1" BYTES, 1, 0.61, false},
                                {"lut1-g128" BYTES, 1.13, 0.6, false},
                                {"lut1-g32" TWO_LEVEL BYTES, 1.31, 0.58, true},
                                {"ternary", 2, 0.44, false},
                                {"lut2" BYTES, 2, 0.34, false},
                                {"lut2-row" BYTES, 2, 0.34, false},
                                {"lut2-g128" BYTES, 2.13, 0.33, false},
                                {"lut2-g32" TWO_LEVEL BYTES, 2.31, 0.31, true},
                                {"lut3" BYTES, 3, 0.185, false},
                                {"lut3-row" BYTES, 3, 0.185, false},
                                {"lut3-g128" BYTES, 3.13, 0.17, false},
                                {"lut3-g32" TWO_LEVEL BYTES, 3.31, 0.152, true},
                                {"int4", 4, 0.11, false},
                                {"int4-g128", 4.13, 0.098, false},
                                {"lut4" BYTES, 4, 0.097, false},
                                {"lut4-row" BYTES, 4, 0.097, false},
                                {"lut4-g128" BYTES, 4.13, 0.085, false},
                                {"lut4-g64" BYTES, 4.25, 0.079, false},
                                {"lut4-g32" TWO_LEVEL BYTES, 4.31, 0.072, true},
                                {"int5-g128", 5.13, 0.05, false},
                                {"int5-g32" TWO_LEVEL, 5.31, 0.04, true},
                                {"int6", 6, 0.031, false},
                                {"int6-g128", 6.13, 0.025, false},
                                {"int6-g32" TWO_LEVEL, 6.31, 0.02, true},
                                {"int8", 8, 0.0085, true},
                                {"int8-g128", 8.13, 0.0065, false},
                                {"int8-g32", 8.5, 0.005, true},
                                {"bf16", 16, 0.002, true},
                                {"f16", 16, 0.0002, true},
                                {"f32", 32, 0, true}};

/* Column scales take 32 / N bits a weight, and from this N they repay that. */
enum { MIN_ROWS_FOR_COLUMN_SCALES = 128 };

typedef struct {
    const size_plan_t *plan;
    const size_inputs_t *inputs;
    planned_tensor_t *tensor;
    available_format_list_t available; /* empty if any storage may be used */
    error_metric_t metric;
    bool is_sparse;
    size_t outlier_columns;
} lister_t;

static void lister_free(lister_t *lister) {
    available_format_list_free(&lister->available);
}

static bool is_available(const lister_t *lister, const format_t *storage) {
    return !lister->available.count || has_plans_for(&lister->available, storage, NULL);
}

/* The rung's storage with the details that suit the tensor, or failing that with any that there are
 * kernels for. */
static bool find_storage(const lister_t *lister, const rung_t *rung, format_t *out) {
    format_t plain;
    format_parse_storage(rung->storage, &plain);
    encoding_t *base = &plain.base;
    if (lister
            ->is_sparse) { /* which has no two-level scales, and half as many weights to a group */
        base->sparse = true;
        base->group *= 2;
        base->scale_type = base->scale_type == SCALES_TWO_LEVEL ? SCALES_F16 : base->scale_type;
    }
    if (!can_store_scales(lister->inputs->source, base))
        base->scale_type = SCALES_F32;
    const bool is_narrow = !is_wide_float(base);
    const size_t outlier_columns = is_narrow ? lister->outlier_columns : 0;
    const bool prefers_column_scales =
        is_narrow && (outlier_columns || (lister->inputs->will_be_calibrated &&
                                          lister->tensor->rows >= MIN_ROWS_FOR_COLUMN_SCALES));
    *out =
        (format_t){outlier_columns ? STRUCTURE_OUTLIERS : STRUCTURE_SINGLE, *base, outlier_columns};
    out->base.column_scaled = prefers_column_scales;
    if (!is_available(lister, out))
        out->base.column_scaled = !prefers_column_scales;
    return is_available(lister, out);
}

/* Without calibration data, column scales change the error little and take long to choose. */
static status_t estimate_error(lister_t *lister, format_t storage, double *error) {
    storage.base.column_scaled &= lister->inputs->calibration != NULL;
    error_estimate_t estimate;
    TRY(error_metric_estimate(&lister->metric, &storage, &estimate));
    *error = isfinite(estimate.error) ? estimate.error : 1;
    return OK;
}

static status_t add_option(lister_t *lister, const format_t *storage, double error, size_t rung) {
    format_t open = {STRUCTURE_OUTLIERS, storage->base, lister->tensor->cols};
    const bool takes_more_outliers = storage->structure != STRUCTURE_LOW_RANK &&
                                     !is_wide_float(&storage->base) && is_available(lister, &open);
    return size_plan_add_option(lister->plan, lister->tensor,
                                (size_option_t){*storage, 0, error, rung, takes_more_outliers});
}

/* Constant columns are always kept apart, and large ones if that halves a 4-bit format's error. */
static status_t count_outlier_columns(lister_t *lister) {
    quant_source_t *source = lister->inputs->source;
    outlier_summary_t outliers;
    TRY(count_constant_columns(&source->weights, &lister->outlier_columns));
    TRY(summarize_source_outliers(source, &outliers));
    if (!outliers.count || lister->available.count)
        return OK;
    format_t format;
    double plain, kept_apart;
    TRY(format_parse("int4-g32", &format));
    TRY(estimate_error(lister, format, &plain));
    TRY(estimate_error(lister, (format_t){STRUCTURE_OUTLIERS, format.base, outliers.worth_keeping},
                       &kept_apart));
    if (2 * kept_apart < plain)
        lister->outlier_columns = outliers.worth_keeping;
    return OK;
}

static double average_bits(const size_plan_t *plan) {
    return 8 * (double)plan->max_bytes / plan->weight_count;
}

typedef struct {
    bool is_listed, is_fitted;
    format_t storage;
    double error;
} rung_option_t;

/* The lowest rung is always listed, so that the smallest size does not depend on the limit. */
static void list_rungs(const lister_t *lister, rung_option_t *options) {
    const planned_tensor_t *tensor = lister->tensor;
    const double max_bits = average_bits(lister->plan);
    rung_option_t *lowest = NULL;
    bool has_step_that_fits = false;
    for (size_t i = COUNT_OF(ladder); i-- > 0;) {
        if (!find_storage(lister, &ladder[i], &options[i].storage))
            continue;
        lowest = &options[i];
        options[i].is_listed =
            ladder[i].is_step || (!has_step_that_fits && ladder[i].bits <= max_bits);
        const double bytes = (double)size_plan_bytes(lister->plan, tensor, &options[i].storage);
        has_step_that_fits |= ladder[i].is_step &&
                              8 * bytes <= max_bits * (double)tensor->rows * (double)tensor->cols;
    }
    if (lowest)
        lowest->is_listed = true;
}

static bool is_grouped_step(const rung_t *rung) {
    return rung->is_step && rung->bits < 8;
}

/* Grouped steps differ only in width, so those far from the average size are not fitted. Their
 * errors are a Gaussian's, times the factor that the nearest fitted step shows. That fails for
 * weights that happen to lie on its grid, and then there is no factor, and this gives 0. */
static double error_factor_near(const lister_t *lister, const rung_option_t *options, size_t rung) {
    double factor = 0;
    for (size_t i = 0; i < COUNT_OF(ladder); i++) {
        if (!options[i].is_fitted || !is_grouped_step(&ladder[i]))
            continue;
        const double own = options[i].error / ladder[i].gaussian_error;
        if (own < 0.7 * lister->metric.output_gain)
            return 0;
        factor = factor == 0 || i < rung ? own : factor;
    }
    return factor;
}

static status_t add_ladder(lister_t *lister) {
    const double centre = fmin(fmax(average_bits(lister->plan), 2.5), 6);
    rung_option_t options[COUNT_OF(ladder)] = {0};
    list_rungs(lister, options);
    for (size_t i = 0; i < COUNT_OF(ladder); i++) {
        options[i].is_fitted = options[i].is_listed &&
                               (!is_grouped_step(&ladder[i]) || fabs(ladder[i].bits - centre) <= 1);
        if (options[i].is_fitted)
            TRY(estimate_error(lister, options[i].storage, &options[i].error));
    }
    for (size_t i = 0; i < COUNT_OF(ladder); i++) {
        if (!options[i].is_listed)
            continue;
        double error = options[i].error;
        if (!options[i].is_fitted)
            error = ladder[i].gaussian_error * error_factor_near(lister, options, i);
        if (!options[i].is_fitted && error == 0)
            TRY(estimate_error(lister, options[i].storage, &error));
        TRY(add_option(lister, &options[i].storage, error, i));
    }
    return OK;
}

static bool has_grouped_steps(const lister_t *lister) {
    format_t storage;
    for (const rung_t *rung = ladder; rung < ladder + COUNT_OF(ladder); rung++)
        if (is_grouped_step(rung) && find_storage(lister, rung, &storage))
            return true;
    return false;
}

/* For a kernel library that was not made with the ladder's formats. */
static status_t add_available_storages(lister_t *lister) {
    TRY(settle_outlier_columns(lister->inputs->source, false, &lister->available));
    for (size_t i = 0; i < lister->available.count; i++) {
        const format_t *storage = &lister->available.items[i].format;
        SCOPED(encoded_free) encoded_t tensor = {0};
        weight_error_t error;
        const status_t status = scalar_quantize_as(lister->inputs->source, storage, &tensor);
        if (status == UNAVAILABLE)
            continue;
        TRY(status);
        TRY(measure_weight_error(lister->inputs->source, &tensor, &error));
        TRY(size_plan_add_option(lister->plan, lister->tensor,
                                 (size_option_t){*storage, 0, error.frobenius, NOT_A_RUNG, false}));
    }
    return OK;
}

/* An ordinary matrix's usual format is on the ladder already. */
static status_t add_usual_format(lister_t *lister) {
    quant_source_t *source = lister->inputs->source;
    SCOPED(quant_source_free) quant_source_t unweighted = {0};
    SCOPED(choice_free) format_choice_t choice = {0};
    SCOPED(encoded_free) encoded_t tensor = {0};
    TRY(quant_source_open_unweighted(source, &unweighted));
    unweighted.prequantized = source->prequantized;
    const choice_options_t *options = lister->inputs->options;
    const status_t status =
        options->available_format_count
            ? choose_usual_or_available_format(&unweighted, NULL, options, &choice, &tensor)
            : choose_format(&unweighted, NULL, options, &choice, &tensor);
    if (status != OK)
        return status == CHECK_FAILED ? OK : status;
    const format_t *storage = &choice.format;
    if (!choice.exact && storage->structure != STRUCTURE_LOW_RANK && storage->base.bits >= 8)
        return OK;
    const double error = choice.exact ? 0 : budgeted_error(&choice.error);
    return size_plan_add_option(lister->plan, lister->tensor,
                                (size_option_t){*storage, 0, error, NOT_A_RUNG, false});
}

/* The plans for ggml's K-quants round X in long blocks, which errors here would not show. They are
 * dropped unless the library has nothing else. */
static void drop_coarse_activations(available_format_list_t *available) {
    size_t kept = 0;
    for (size_t i = 0; i < available->count; i++) {
        const activations_t *activations = &available->items[i].activations;
        if (activations->kind != ACTIVATIONS_INT8 || activations->block == 32)
            available->items[kept++] = available->items[i];
    }
    available->count = kept ? kept : available->count;
}

status_t list_size_options(const size_plan_t *plan, const size_inputs_t *inputs,
                           planned_tensor_t *tensor) {
    const choice_options_t *options = inputs->options;
    SCOPED(lister_free) lister_t lister = {
        plan, inputs, tensor,
        .metric = error_metric_for_estimates(inputs->source, inputs->calibration,
                                             OUTPUTS_OF_WHITE_NOISE)};
    if (options->available_format_count)
        TRY(filter_available_formats(options->available_formats, options->available_format_count,
                                     NULL, options->has_activations ? &options->activations : NULL,
                                     &lister.available));
    drop_coarse_activations(&lister.available);
    TRY(add_usual_format(&lister));
    TRY(count_outlier_columns(&lister));
    bool is_pruning_lossy;
    TRY(check_pruning_is_lossy(inputs->source, &is_pruning_lossy));
    lister.is_sparse = !is_pruning_lossy && !lister.available.count;
    TRY(has_grouped_steps(&lister) ? add_ladder(&lister) : add_available_storages(&lister));
    if (!tensor->option_count)
        return FAIL(BAD_INPUT, "floats cannot be fitted to what the kernel library offers");
    return OK;
}
