/* Narrows offers by name, and tries them from the smallest. */
#include "weights/quantize/offers.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "weights/quantize/encode.h"

/* Puts the offers after the failure message. */
static status_t listing_offers(status_t code, const offer_t *offers, size_t count) {
    for (size_t i = 0; i < count; i++)
        set_failure_message("%s%s %s with %s activations", failure_message(),
                            i ? ";" : "; the kernel library offers",
                            format_storage_name(&offers[i].format).text,
                            activations_name(&offers[i].activations).text);
    return code;
}

status_t offers_named(const offer_t *offers, size_t count, const format_t *name,
                      const activations_t *rounding, offer_list_t *out) {
    *out = (offer_list_t){0};
    TRY(ALLOCATE(out->items, count));
    for (const offer_t *each = offers; each < offers + count; each++)
        if ((!name || format_matches_name(&each->format, name)) &&
            (!rounding || same_activations(&each->activations, rounding)))
            out->items[out->count++] = *each;
    if (out->count)
        return OK;
    set_failure_message("there is no plan for %s with %s activations at this shape",
                        name ? format_name(name).text : "any format",
                        rounding ? activations_name(rounding).text : "any");
    return listing_offers(BAD_INPUT, offers, count);
}

void offer_list_free(offer_list_t *list) {
    free(list->items);
    *list = (offer_list_t){0};
}

/* Floats, then int8, then small floats by their mantissas; then the fewest values to a scale. */
static double coarseness(const activations_t *subject) {
    if (subject->kind == ACTIVATIONS_FLOAT)
        return 0;
    const unsigned precise_bits =
        subject->kind == ACTIVATIONS_INT8 ? 8 : subject->type.bits - subject->type.exponent_bits;
    return 10.0 - precise_bits - (subject->block ? 1.0 / subject->block : 0);
}

const offer_t *offer_of(const offer_list_t *list, const format_t *storage,
                        const activations_t *preferred) {
    const offer_t *finest = NULL;
    for (const offer_t *each = list->items; each < list->items + list->count; each++) {
        if (!same_storage(&each->format, storage))
            continue;
        if (preferred && same_activations(&each->activations, preferred))
            return each;
        if (!finest || coarseness(&each->activations) < coarseness(&finest->activations))
            finest = each;
    }
    return finest;
}

/* The name settles ties, so that the order of a library's plans does not matter. */
static int compare_sizes(const void *left, const void *right) {
    const tried_offer_t *a = left, *b = right;
    if (a->bits != b->bits)
        return a->bits < b->bits ? -1 : 1;
    return strcmp(format_storage_name(&a->which->format).text,
                  format_storage_name(&b->which->format).text);
}

status_t list_storages(const offer_list_t *list, size_t rows, size_t cols, offer_pick_t *out) {
    *out = (offer_pick_t){0};
    TRY(ALLOCATE(out->tried, list->count));
    for (const offer_t *each = list->items; each < list->items + list->count; each++)
        if (offer_of(list, &each->format, NULL) == each)
            out->tried[out->count++] =
                (tried_offer_t){each, format_bits_per_weight(&each->format, rows, cols), NAN,
                                .outcome = "larger, so not tried"};
    qsort(out->tried, out->count, sizeof *out->tried, compare_sizes);
    return OK;
}

bool pass_over(tried_offer_t *subject, status_t outcome) {
    if (outcome == UNAVAILABLE)
        snprintf(subject->outcome, sizeof subject->outcome, "%.95s", failure_message());
    return outcome == UNAVAILABLE;
}

status_t listing_outcomes(status_t code, const offer_pick_t *pick) {
    for (const tried_offer_t *each = pick->tried; each < pick->tried + pick->count; each++)
        set_failure_message("%s; %s: %s", failure_message(),
                            format_storage_name(&each->which->format).text, each->outcome);
    return code;
}

typedef struct {
    source_t *from;
    const offer_rule_t *rule;
    encoded_t *tensor;
    const tried_offer_t *held; /* the one that `tensor` is */
} picker_t;

static status_t measure(picker_t *state, tried_offer_t *subject) {
    const offer_rule_t *rule = state->rule;
    state->held = NULL;
    TRY(encode_as(state->from, &subject->which->format, state->tensor));
    state->held = subject;
    TRY(source_compare(state->from, state->tensor, &subject->weights));
    TRY(rule->judge ? rule->judge(rule->context, state->tensor, &subject->which->activations,
                                  &subject->parts)
                    : source_error(state->from, state->tensor, &subject->parts));
    subject->error = budgeted_error(&subject->parts);
    subject->estimated = false;
    return OK;
}

/* A sample of rows spares encoding what is far over the budget. */
static status_t screen_and_measure(picker_t *state, tried_offer_t *subject) {
    const format_t *storage = &subject->which->format;
    source_t *sample;
    TRY(source_sample(state->from, &sample));
    if (sample == state->from || state->rule->judge || storage->structure == STRUCTURE_LOW_RANK)
        return measure(state, subject);
    SCOPED(encoded_free) encoded_t drawn = {0};
    fidelity_t guess;
    TRY(encode_as(sample, storage, &drawn));
    TRY(source_compare(sample, &drawn, &guess));
    subject->error = guess.drawn_error;
    subject->estimated = 0.9 * guess.drawn_error - 3 * guess.drawn_spread > state->rule->budget;
    return subject->estimated ? OK : measure(state, subject);
}

/* Whatever is within the budget is more accurate than whatever is not, so once nothing larger than
 * a tie is tried, the least error wins in either case. */
static status_t try_in_order(picker_t *state, offer_pick_t *pick, tried_offer_t **winner) {
    double limit = INFINITY;
    for (tried_offer_t *each = pick->tried; each < pick->tried + pick->count && each->bits <= limit;
         each++) {
        const status_t outcome =
            pick->count > 1 ? screen_and_measure(state, each) : measure(state, each);
        if (pass_over(each, outcome))
            continue;
        TRY(outcome);
        const bool fits = each->error <= state->rule->budget;
        if (fits)
            limit = fmin(limit, SIZE_TIE * each->bits);
        snprintf(each->outcome, sizeof each->outcome, "%s",
                 fits ? "as small, but no more accurate" : "over the budget");
        if (!*winner || each->error < (*winner)->error || isnan((*winner)->error))
            *winner = each;
    }
    return OK;
}

status_t pick_offer(source_t *from, const offer_list_t *list, const offer_rule_t *rule,
                    offer_pick_t *out, encoded_t *tensor) {
    TRY(list_storages(list, from->weights.rows, from->weights.cols, out));
    picker_t state = {from, rule, tensor, NULL};
    tried_offer_t *winner = NULL;
    TRY(try_in_order(&state, out, &winner));
    if (!winner)
        return listing_outcomes(
            FAIL(BAD_INPUT,
                 "floats cannot be fitted to what the kernel library offers at this shape"),
            out);
    out->winner = winner;
    return state.held == winner ? OK : measure(&state, winner);
}

void offer_pick_free(offer_pick_t *pick) {
    free(pick->tried);
    *pick = (offer_pick_t){0};
}
