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
    /* A step is always an option. Of the rungs between steps, only the best that the whole model
     * could take is, since near its size it beats a mix of the steps. */
    bool is_step;
} rung_t;

/* A byte for each scale loses nothing against f16, and saves a fifth of a bit. */
#define TWO_LEVEL ",scales=two-level"
#define BYTES ",table-bytes=1"

static const rung_t ladder[] = {{"lut1" BYTES, 1, 0.61, false},
                                {"lut1-g128" BYTES, 1.13, 0.6, false},
                                {"lut1-g32" TWO_LEVEL BYTES, 1.31, 0.58, true},
                                {"ternary", 2, 0.44, false},
                                {"lut2-row" BYTES, 2, 0.34, false},
                                {"lut2-g128" BYTES, 2.13, 0.33, false},
                                {"lut2-g32" TWO_LEVEL BYTES, 2.31, 0.31, true},
                                {"lut3-row" BYTES, 3, 0.185, false},
                                {"lut3-g128" BYTES, 3.13, 0.17, false},
                                {"lut3-g32" TWO_LEVEL BYTES, 3.31, 0.152, true},
                                {"int4", 4, 0.11, false},
                                {"int4-g128", 4.13, 0.098, false},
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

/* The rung between steps that is worth listing, or NULL. Its size is judged by this tensor's shape.
 * If nothing fits, it is the smallest, so that a refusal names the true minimum. */
static const rung_t *find_rung_between_steps(const lister_t *lister) {
    const planned_tensor_t *tensor = lister->tensor;
    const double max_bits = 8 * (double)lister->plan->max_bytes / lister->plan->weight_count;
    const rung_t *best = NULL;
    for (const rung_t *rung = ladder; rung < ladder + COUNT_OF(ladder); rung++) {
        format_t storage;
        if (!find_storage(lister, rung, &storage))
            continue;
        const format_t bare = {.base = storage.base};
        const double bits =
            rung->is_step ? format_bits_per_weight(&bare, tensor->rows, tensor->cols) : rung->bits;
        if (!best || bits <= max_bits)
            best = rung;
    }
    return best && !best->is_step ? best : NULL;
}

/* Grouped steps differ only in width, so those far from the average size are not fitted. They take
 * the nearest fitted step's error, in the ratio that a Gaussian would have. */
static status_t add_ladder(lister_t *lister) {
    const double average_bits = 8 * (double)lister->plan->max_bytes / lister->plan->weight_count;
    const double centre = fmin(fmax(average_bits, 2.5), 6);
    const rung_t *between = find_rung_between_steps(lister);
    double errors[COUNT_OF(ladder)];
    format_t storages[COUNT_OF(ladder)];
    bool is_listed[COUNT_OF(ladder)], is_fitted[COUNT_OF(ladder)] = {0};
    for (size_t i = 0; i < COUNT_OF(ladder); i++) {
        const rung_t *rung = &ladder[i];
        is_listed[i] =
            (rung->is_step || rung == between) && find_storage(lister, rung, &storages[i]);
        if (!is_listed[i])
            continue;
        is_fitted[i] =
            !rung->is_step || storages[i].base.group != 32 || fabs(rung->bits - centre) <= 1;
        if (is_fitted[i])
            TRY(estimate_error(lister, storages[i], &errors[i]));
    }
    for (size_t i = 0; i < COUNT_OF(ladder); i++) {
        size_t nearest = i;
        for (size_t j = 0; j < COUNT_OF(ladder) && is_listed[i] && !is_fitted[i]; j++)
            if (is_fitted[j] && ladder[j].is_step && storages[j].base.group == 32 &&
                (nearest == i || j < i))
                nearest = j;
        if (is_listed[i] && !is_fitted[nearest])
            TRY(estimate_error(lister, storages[i], &errors[i]));
        else if (nearest != i)
            errors[i] = errors[nearest] * ladder[i].gaussian_error / ladder[nearest].gaussian_error;
        if (is_listed[i])
            TRY(add_option(lister, &storages[i], errors[i], i));
    }
    return OK;
}

static bool has_narrow_steps(const lister_t *lister) {
    format_t storage;
    for (const rung_t *rung = ladder; rung < ladder + COUNT_OF(ladder); rung++)
        if (rung->is_step && rung->bits < 8 && find_storage(lister, rung, &storage))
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

status_t list_size_options(const size_plan_t *plan, const size_inputs_t *inputs,
                           planned_tensor_t *tensor) {
    const choice_options_t *options = inputs->options;
    SCOPED(lister_free) lister_t lister = {
        plan, inputs, tensor,
        .metric = error_metric_for_estimates(inputs->source, inputs->calibration)};
    if (options->available_format_count)
        TRY(filter_available_formats(options->available_formats, options->available_format_count,
                                     NULL, options->has_activations ? &options->activations : NULL,
                                     &lister.available));
    TRY(add_usual_format(&lister));
    TRY(count_outlier_columns(&lister));
    bool is_pruning_lossy;
    TRY(check_pruning_is_lossy(inputs->source, &is_pruning_lossy));
    lister.is_sparse = !is_pruning_lossy && !lister.available.count;
    TRY(has_narrow_steps(&lister) ? add_ladder(&lister) : add_available_storages(&lister));
    if (!tensor->option_count)
        return FAIL(BAD_INPUT, "floats cannot be fitted to what the kernel library offers");
    return OK;
}
