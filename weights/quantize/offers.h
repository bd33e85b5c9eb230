/* Picks among the formats that a kernel library has plans for. */
#ifndef WEIGHTS_QUANTIZE_OFFERS_H
#define WEIGHTS_QUANTIZE_OFFERS_H

#include "weights/formats/activations.h"
#include "weights/quantize/source.h"

#define DEFAULT_BUDGET 0.02
#define SIZE_TIE 1.03 /* sizes this close are settled by error */

/* What a kernel library has plans for, at one shape. */
typedef struct {
    format_t format;
    activations_t activations;
} offer_t;

typedef struct {
    size_t count;
    offer_t *items;
} offer_list_t;

/* Those of `count` offers that go by both names, either of which may be NULL for any. If there are
 * none, the failure lists them all. */
status_t offers_named(const offer_t *offers, size_t count, const format_t *name,
                      const activations_t *rounding, offer_list_t *out);
void offer_list_free(offer_list_t *list);

/* The offer of this storage with the `preferred` activations, or else with the finest. NULL if the
 * storage is not offered. `preferred` may be NULL. */
const offer_t *offer_of(const offer_list_t *list, const format_t *storage,
                        const activations_t *preferred);

/* What became of one offered storage. */
typedef struct {
    const offer_t *which;
    double bits;
    double error; /* NaN if it was not measured */
    bool estimated;
    fidelity_t weights;
    quantization_error_t parts; /* of `error`, if that is no estimate */
    char outcome[96];
} tried_offer_t;

typedef struct {
    double budget;
    /* The error that the budget bounds. If this is NULL, it is the weights' own. */
    status_t (*judge)(const void *context, const encoded_t *tensor, const activations_t *rounding,
                      quantization_error_t *error);
    const void *context;
} offer_rule_t;

typedef struct {
    size_t count;
    tried_offer_t *tried; /* by rising size */
    const tried_offer_t *winner;
} offer_pick_t;

/* Each storage once, with its finest activations, and not yet tried. */
status_t list_storages(const offer_list_t *list, size_t rows, size_t cols, offer_pick_t *out);

/* Whether `outcome` is UNAVAILABLE, in which case its message becomes the offer's. */
bool pass_over(tried_offer_t *subject, status_t outcome);

/* Puts what became of each storage after the failure message, and returns `code`. */
status_t listing_outcomes(status_t code, const offer_pick_t *pick);

/* Encodes `from` as the smallest offer within the budget, or else as the most accurate. BAD_INPUT
 * says why fitting can make none of them. */
status_t pick_offer(source_t *from, const offer_list_t *list, const offer_rule_t *rule,
                    offer_pick_t *out, encoded_t *tensor);
void offer_pick_free(offer_pick_t *pick);

#endif
