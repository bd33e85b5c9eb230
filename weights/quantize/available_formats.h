/* Selects among the formats that a kernel library has plans for. */
#ifndef WEIGHTS_QUANTIZE_AVAILABLE_FORMATS_H
#define WEIGHTS_QUANTIZE_AVAILABLE_FORMATS_H

#include "weights/formats/activations.h"
#include "weights/quantize/weight_error.h"

#define DEFAULT_ERROR_BUDGET 0.02
#define SIZE_TIE_RATIO 1.03 /* among sizes this close, the lower error wins */

/* A storage and activation type that a kernel library has plans for, at one shape. */
typedef struct {
    format_t format;
    activations_t activations;
} available_format_t;

typedef struct {
    size_t count;
    available_format_t *items;
} available_format_list_t;

/* Those of `count` formats that match `name` and `activations`, either of which may be NULL for
 * any. If none matches, the failure lists them all. */
status_t filter_available_formats(const available_format_t *formats, size_t count,
                                  const format_t *name, const activations_t *activations,
                                  available_format_list_t *out);
void available_format_list_free(available_format_list_t *list);

/* Gives each storage that leaves its number of outlier columns open the number that opscope-gen
 * would. Unless the format was named, a matrix with no outliers goes without those storages. */
status_t settle_outlier_columns(quant_source_t *source, bool is_named,
                                available_format_list_t *available);

/* The entry for this storage with the `preferred` activations, or else with the most precise. NULL
 * if the storage is not available. `preferred` may be NULL. */
const available_format_t *find_available_format(const available_format_list_t *list,
                                                const format_t *storage,
                                                const activations_t *preferred);

/* An open plan takes any number of outlier columns. `activations` may be NULL for any. */
bool has_plans_for(const available_format_list_t *list, const format_t *storage,
                   const activations_t *activations);

/* The result of trying one available storage. */
typedef struct {
    const available_format_t *available;
    double bits;
    double error; /* NaN if it was not measured */
    bool estimated;
    weight_error_t weight_error;
    quantization_error_t error_parts; /* of `error`, if that is no estimate */
    char outcome[96];
} storage_result_t;

typedef struct {
    double max_error;
    /* Measures the error that the budget bounds, and the weight error. If this is NULL, the budget
     * bounds the weight error. */
    status_t (*measure)(const void *context, const encoded_t *tensor,
                        const activations_t *activations, quantization_error_t *parts,
                        weight_error_t *weight_error);
    const void *context;
} error_budget_t;

typedef struct {
    size_t count;
    storage_result_t *results; /* by ascending size */
    const storage_result_t *best;
} storage_selection_t;

/* Each storage once, with its most precise activations, and not yet tried. */
status_t list_storages(const available_format_list_t *list, size_t rows, size_t cols,
                       storage_selection_t *out);

/* Whether `status` is UNAVAILABLE, in which case the failure message becomes the result's
 * outcome. */
bool skip_if_unavailable(storage_result_t *result, status_t status);

/* Appends each storage's outcome to the failure message, and returns `code`. */
status_t append_storage_outcomes(status_t code, const storage_selection_t *selection);

/* quantize_as() or scalar_quantize_as(). */
typedef status_t storage_quantizer_t(quant_source_t *source, const format_t *storage,
                                     encoded_t *out);

/* Quantizes `source` to the smallest available format within the budget, or else to the most
 * accurate. BAD_INPUT says why floats cannot be quantized to any of them. */
status_t select_available_format(quant_source_t *source, const available_format_list_t *list,
                                 const error_budget_t *budget, storage_quantizer_t *quantizer,
                                 storage_selection_t *out, encoded_t *tensor);
void storage_selection_free(storage_selection_t *selection);

#endif
