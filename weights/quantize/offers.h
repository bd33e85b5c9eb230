/* Picks among the formats that a kernel library has plans for. */
#ifndef WEIGHTS_QUANTIZE_OFFERS_H
#define WEIGHTS_QUANTIZE_OFFERS_H

#include "weights/formats/activations.h"
#include "weights/quantize/source.h"

#define DEFAULT_BUDGET 0.02
#define SIZE_TIE 1.03 /* sizes this close are settled by error */

/* What a kernel library has plans for, at one shape. */
typedef struct {
    format format;
    activations activations;
} offer;

typedef struct {
    size_t count;
    offer *items;
} offer_list;

/* Those of `count` offers that go by both names, either of which may be NULL for any. If there are
 * none, the failure lists them all. */
status offers_named(const offer *offers, size_t count, const format *name,
                    const activations *rounding, offer_list *out);
void offer_list_free(offer_list *list);

/* The offer of this storage with the `preferred` activations, or else with the finest. NULL if the
 * storage is not offered. `preferred` may be NULL. */
const offer *offer_of(const offer_list *list, const format *storage, const activations *preferred);

/* What became of one offered storage. */
typedef struct {
    const offer *which;
    double bits;
    double error; /* NaN if it was not measured */
    bool estimated;
    fidelity weights;
    quantization_error parts; /* of `error`, if that is no estimate */
    char outcome[96];
} tried_offer;

typedef struct {
    double budget;
    /* The error that the budget bounds. If this is NULL, it is the weights' own. */
    status (*judge)(const void *context, const encoded *tensor, const activations *rounding,
                    quantization_error *error);
    const void *context;
} offer_rule;

typedef struct {
    size_t count;
    tried_offer *tried; /* by rising size */
    const tried_offer *winner;
} offer_pick;

/* Each storage once, with its finest activations, and not yet tried. */
status list_storages(const offer_list *list, size_t rows, size_t cols, offer_pick *out);

/* Whether `outcome` is UNAVAILABLE, in which case its message becomes the offer's. */
bool pass_over(tried_offer *subject, status outcome);

/* Puts what became of each storage after the failure message, and returns `code`. */
status listing_outcomes(status code, const offer_pick *pick);

/* Encodes `from` as the smallest offer within the budget, or else as the most accurate. BAD_INPUT
 * says why fitting can make none of them. */
status pick_offer(source *from, const offer_list *list, const offer_rule *rule, offer_pick *out,
                  encoded *tensor);
void offer_pick_free(offer_pick *pick);

#endif
