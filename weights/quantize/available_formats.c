/* Narrows offers by name, and tries them from the smallest. */
#include "weights/quantize/available_formats.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "weights/quantize/quantize.h"

/* Puts the offers after the failure message. */
static status_t listing_offers(status_t code, const available_format_t *offers, size_t count) {
    for (size_t i = 0; i < count; i++)
        set_failure_message("%s%s %s with %s activations", failure_message(),
                            i ? ";" : "; the kernel library offers",
                            format_storage_name(&offers[i].format).text,
                            activations_name(&offers[i].activations).text);
    return code;
}

status_t filter_available_formats(const available_format_t *offers, size_t count,
                                  const format_t *name, const activations_t *rounding,
                                  available_format_list_t *out) {
    *out = (available_format_list_t){0};
    TRY(ALLOCATE(out->items, count));
    for (const available_format_t *each = offers; each < offers + count; each++)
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

void available_format_list_free(available_format_list_t *list) {
    free(list->items);
    *list = (available_format_list_t){0};
}

/* Floats, then int8, then small floats by their mantissas; then the fewest values to a scale. */
static double coarseness(const activations_t *subject) {
    if (subject->kind == ACTIVATIONS_FLOAT)
        return 0;
    const unsigned precise_bits =
        subject->kind == ACTIVATIONS_INT8 ? 8 : subject->type.bits - subject->type.exponent_bits;
    return 10.0 - precise_bits - (subject->block ? 1.0 / subject->block : 0);
}

const available_format_t *find_available_format(const available_format_list_t *list,
                                                const format_t *storage,
                                                const activations_t *preferred) {
    const available_format_t *finest = NULL;
    for (const available_format_t *each = list->items; each < list->items + list->count; each++) {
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
    const storage_result_t *a = left, *b = right;
    if (a->bits != b->bits)
        return a->bits < b->bits ? -1 : 1;
    return strcmp(format_storage_name(&a->available->format).text,
                  format_storage_name(&b->available->format).text);
}

status_t list_storages(const available_format_list_t *list, size_t rows, size_t cols,
                       storage_selection_t *out) {
    *out = (storage_selection_t){0};
    TRY(ALLOCATE(out->results, list->count));
    for (const available_format_t *each = list->items; each < list->items + list->count; each++)
        if (find_available_format(list, &each->format, NULL) == each)
            out->results[out->count++] =
                (storage_result_t){each, format_bits_per_weight(&each->format, rows, cols), NAN,
                                   .outcome = "larger, so not tried"};
    qsort(out->results, out->count, sizeof *out->results, compare_sizes);
    return OK;
}

bool skip_if_unavailable(storage_result_t *subject, status_t outcome) {
    if (outcome == UNAVAILABLE)
        snprintf(subject->outcome, sizeof subject->outcome, "%.95s", failure_message());
    return outcome == UNAVAILABLE;
}

status_t append_storage_outcomes(status_t code, const storage_selection_t *pick) {
    for (const storage_result_t *each = pick->results; each < pick->results + pick->count; each++)
        set_failure_message("%s; %s: %s", failure_message(),
                            format_storage_name(&each->available->format).text, each->outcome);
    return code;
}

typedef struct {
    quant_source_t *from;
    const error_budget_t *rule;
    encoded_t *tensor;
    const storage_result_t *held; /* the one that `tensor` is */
} picker_t;

static status_t measure(picker_t *state, storage_result_t *subject) {
    const error_budget_t *rule = state->rule;
    state->held = NULL;
    TRY(quantize_as(state->from, &subject->available->format, state->tensor));
    state->held = subject;
    TRY(measure_weight_error(state->from, state->tensor, &subject->weight_error));
    TRY(rule->measure ? rule->measure(rule->context, state->tensor,
                                      &subject->available->activations, &subject->error_parts)
                      : source_error(state->from, state->tensor, &subject->error_parts));
    subject->error = budgeted_error(&subject->error_parts);
    subject->estimated = false;
    return OK;
}

/* A sample of rows spares encoding what is far over the budget. */
static status_t screen_and_measure(picker_t *state, storage_result_t *subject) {
    const format_t *storage = &subject->available->format;
    quant_source_t *sample;
    TRY(quant_source_sample(state->from, &sample));
    if (sample == state->from || state->rule->measure || storage->structure == STRUCTURE_LOW_RANK)
        return measure(state, subject);
    SCOPED(encoded_free) encoded_t drawn = {0};
    weight_error_t guess;
    TRY(quantize_as(sample, storage, &drawn));
    TRY(measure_weight_error(sample, &drawn, &guess));
    subject->error = guess.extrapolated;
    subject->estimated = 0.9 * guess.extrapolated - 3 * guess.standard_error > state->rule->budget;
    return subject->estimated ? OK : measure(state, subject);
}

/* Whatever is within the budget is more accurate than whatever is not, so once nothing larger than
 * a tie is tried, the least error wins in either case. */
static status_t try_in_order(picker_t *state, storage_selection_t *pick,
                             storage_result_t **winner) {
    double limit = INFINITY;
    for (storage_result_t *each = pick->results;
         each < pick->results + pick->count && each->bits <= limit; each++) {
        const status_t outcome =
            pick->count > 1 ? screen_and_measure(state, each) : measure(state, each);
        if (skip_if_unavailable(each, outcome))
            continue;
        TRY(outcome);
        const bool fits = each->error <= state->rule->budget;
        if (fits)
            limit = fmin(limit, SIZE_TIE_RATIO * each->bits);
        snprintf(each->outcome, sizeof each->outcome, "%s",
                 fits ? "as small, but no more accurate" : "over the budget");
        if (!*winner || each->error < (*winner)->error || isnan((*winner)->error))
            *winner = each;
    }
    return OK;
}

status_t select_available_format(quant_source_t *from, const available_format_list_t *list,
                                 const error_budget_t *rule, storage_selection_t *out,
                                 encoded_t *tensor) {
    TRY(list_storages(list, from->weights.rows, from->weights.cols, out));
    picker_t state = {from, rule, tensor, NULL};
    storage_result_t *winner = NULL;
    TRY(try_in_order(&state, out, &winner));
    if (!winner)
        return append_storage_outcomes(
            FAIL(BAD_INPUT,
                 "floats cannot be fitted to what the kernel library offers at this shape"),
            out);
    out->best = winner;
    return state.held == winner ? OK : measure(&state, winner);
}

void storage_selection_free(storage_selection_t *pick) {
    free(pick->results);
    *pick = (storage_selection_t){0};
}
