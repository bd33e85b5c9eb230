/* Picks among the formats that a kernel library has plans for. */
#ifndef WEIGHTS_QUANTIZE_AVAILABLE_FORMATS_H
#define WEIGHTS_QUANTIZE_AVAILABLE_FORMATS_H

#include "weights/formats/activations.h"
#include "weights/quantize/source.h"

#define DEFAULT_ERROR_BUDGET 0.02
#define SIZE_TIE_RATIO 1.03 /* sizes this close are settled by error */

/* What a kernel library has plans for, at one shape. */
typedef struct {
    format_t format;
    activations_t activations;
} available_format_t;

typedef struct {
    size_t count;
    available_format_t *items;
} available_format_list_t;

/* Those of `count` offers that go by both names, either of which may be NULL for any. If there are
 * none, the failure lists them all. */
status_t filter_available_formats(const available_format_t *offers, size_t count,
                                  const format_t *name, const activations_t *rounding,
                                  available_format_list_t *out);
void available_format_list_free(available_format_list_t *list);

/* The offer of this storage with the `preferred` activations, or else with the finest. NULL if the
 * storage is not offered. `preferred` may be NULL. */
const available_format_t *find_available_format(const available_format_list_t *list,
                                                const format_t *storage,
                                                const activations_t *preferred);

/* What became of one offered storage. */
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
    double budget;
    /* The error that the budget bounds. If this is NULL, it is the weights' own. */
    status_t (*measure)(const void *context, const encoded_t *tensor, const activations_t *rounding,
                        quantization_error_t *error);
    const void *context;
} error_budget_t;

typedef struct {
    size_t count;
    storage_result_t *results; /* by rising size */
    const storage_result_t *best;
} storage_selection_t;

/* Each storage once, with its finest activations, and not yet tried. */
status_t list_storages(const available_format_list_t *list, size_t rows, size_t cols,
                       storage_selection_t *out);

/* Whether `outcome` is UNAVAILABLE, in which case its message becomes the offer's. */
bool skip_if_unavailable(storage_result_t *subject, status_t outcome);

/* Puts what became of each storage after the failure message, and returns `code`. */
status_t append_storage_outcomes(status_t code, const storage_selection_t *pick);

/* Encodes `from` as the smallest offer within the budget, or else as the most accurate. BAD_INPUT
 * says why fitting can make none of them. */
status_t select_available_format(quant_source_t *from, const available_format_list_t *list,
                                 const error_budget_t *rule, storage_selection_t *out,
                                 encoded_t *tensor);
void storage_selection_free(storage_selection_t *pick);

#endif
