/* Tries the format candidates, each on a sample of rows before the whole matrix. */
#include "probes/select/auto_format.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "probes/select/advice.h"
#include "probes/select/format_candidates.h"
#include "weights/quantize/exact.h"
#include "weights/quantize/lowrank.h"
#include "weights/quantize/outliers.h"
#include "weights/quantize/pruning.h"

enum { MAX_AUTO_RANK = 1024 };
/* The last place of bf16, which is the most that an exact format may be off by. */
static const double max_exact_error = 0x1p-7;

static bool may_try(const format_search_t *search, const format_t *format) {
    const available_format_list_t *candidates = search->options->candidates;
    for (size_t i = 0; candidates && i < candidates->count; i++)
        if (format_matches_name(&candidates->items[i].format, format) &&
            candidates->items[i].format.base.column_scaled == format->base.column_scaled)
            return true;
    return !candidates;
}

/* Kernels look up 16 entries with one shuffle. A wider palette takes many times int8's time. */
static bool is_slow_palette(const format_t *stored) {
    return stored->base.map == MAP_TABLE && stored->base.bits > 4;
}

static bool is_narrowing_of(const encoding_t *narrow, const encoding_t *wide) {
    return narrow->map == MAP_AFFINE && narrow->group == wide->group &&
           narrow->offsets == wide->offsets && narrow->sparse == wide->sparse;
}

/* Whatever narrower integers hold exactly, int8 with the same groups and f32 scales does too. */
static status_t drop_inexact_integers(quant_source_t *source, format_candidates_t *list) {
    quant_source_t *sample;
    TRY(quant_source_small_sample(source, &sample));
    SCOPED(encoded_free) encoded_t tensor = {0};
    for (size_t i = 0; i < list->count; i++) {
        format_t widest = list->items[i].format;
        if (widest.base.map != MAP_AFFINE || widest.base.bits < 8)
            continue;
        widest.base.scale_type = SCALES_F32;
        bool is_exact;
        TRY(quantize_exactly(sample, &widest, &tensor, &is_exact));
        for (size_t j = 0; j < list->count && !is_exact; j++)
            if (is_narrowing_of(&list->items[j].format.base, &widest.base))
                list->items[j].bits = INFINITY;
    }
    return OK;
}

/* `slow_format` gets the name of a palette that would have been exact. */
static status_t find_exact(format_search_t *search, short_name_t *slow_format) {
    SCOPED(format_candidates_free) format_candidates_t list = {0};
    bool is_pruning_lossy;
    TRY(check_pruning_is_lossy(search->metric.source, &is_pruning_lossy));
    TRY(list_exact_candidates(&(candidate_filter_t){search->rows, search->cols,
                                                    .dense = !search->only_sparse,
                                                    .sparse = !is_pruning_lossy},
                              &list));
    TRY(drop_inexact_integers(search->metric.source, &list));
    const level_bounds_t *bounds;
    TRY(format_search_level_bounds(search, &bounds));
    encoded_t *tensor = &search->best.tensor;
    for (const format_candidate_t *candidate = list.items; candidate < list.items + list.count;
         candidate++) {
        if (candidate->bits > MAX_EXACT_BITS ||
            level_bound(bounds, &candidate->format) > max_exact_error ||
            !may_try(search, &candidate->format))
            continue;
        bool is_exact;
        TRY(quantize_exactly(search->metric.source, &candidate->format, tensor, &is_exact));
        if (!is_exact || format_search_bits(search, &tensor->format) > MAX_EXACT_BITS)
            continue;
        search->best.requested = candidate->format;
        if (!is_slow_palette(&candidate->format))
            return format_search_measure(search, &search->best);
        encoded_free(tensor);
        *slow_format = format_name(&candidate->format);
        return format_search_record(search, slow_format->text, candidate->bits, 0, false,
                                    "exact, but slow");
    }
    encoded_free(tensor);
    return format_search_record(search, "any exact format", NAN, NAN, false,
                                "none of 9 bits or fewer holds these values");
}

/* Pruning's own error rules out every 2:4 format at once. */
static status_t check_pruning_error(format_search_t *search, bool *possible) {
    const format_t pruned = {
        .base = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8, .sparse = true}};
    error_estimate_t estimate;
    TRY(error_metric_screen(&search->metric, &pruned, search->budget, &estimate));
    *possible = estimate.lower_bound <= search->budget;
    return *possible ? OK
                     : format_search_record(search, "sparse24", NAN, estimate.error, true,
                                            "pruning alone is over the budget");
}

/* Of the candidates that tie with the best in size, the one with the lowest estimated error. */
typedef struct {
    bool exists;
    format_candidate_t candidate;
    double error;
} runner_up_t;

static status_t record_estimate(format_search_t *search, const format_candidate_t *candidate,
                                double error, const char *outcome) {
    return format_search_record(search, format_candidate_name(&candidate->format).text,
                                candidate->bits, error, true, outcome);
}

static status_t record_untried(format_search_t *search, const format_candidate_t *candidate,
                               const char *outcome) {
    return format_search_record(search, format_candidate_name(&candidate->format).text,
                                candidate->bits, NAN, false, outcome);
}

/* Without calibration data, which may forgive any error in the weights. The margin is for the few
 * runs that the bound is from. */
static status_t has_too_few_levels(format_search_t *search, const format_t *format, bool *out) {
    static const double margin = 1.25;
    const level_bounds_t *bounds;
    TRY(format_search_level_bounds(search, &bounds));
    *out = !search->metric.calibration && !is_advised_format(format, search->cols) &&
           level_bound(bounds, format) > margin * search->budget;
    return OK;
}

static status_t record_too_few_levels(format_search_t *search,
                                      const format_candidate_t *candidate) {
    if (!search->options->estimates_all)
        return OK;
    error_estimate_t estimate;
    TRY(error_metric_estimate(&search->metric, &candidate->format, &estimate));
    return record_estimate(search, candidate, estimate.error, "over the budget");
}

/* `estimate` is left alone if the candidate is not tried. */
static status_t try_candidate(format_search_t *search, const format_candidate_t *candidate,
                              runner_up_t *runner_up, error_estimate_t *estimate) {
    if (candidate->bits < search->min_bits)
        return record_untried(search, candidate, "too coarse for the weights alone");
    if (candidate->bits > SIZE_TIE_RATIO * search->smallest_bits ||
        (candidate->is_fallback && format_search_has_best(search)))
        return record_untried(search, candidate, "larger, so not tried");
    bool is_ruled_out, fits;
    TRY(has_too_few_levels(search, &candidate->format, &is_ruled_out));
    if (is_ruled_out)
        return record_too_few_levels(search, candidate);
    const double error_to_beat =
        format_search_has_best(search) ? fmin(search->best.error, search->budget) : search->budget;
    TRY(error_metric_screen(&search->metric, &candidate->format, error_to_beat, estimate));
    if (estimate->lower_bound > search->budget)
        return record_estimate(search, candidate, estimate->error, "over the budget");
    if (!format_search_has_best(search))
        return format_search_try(search, &candidate->format, search->budget, &fits);
    runner_up_t rejected = {true, *candidate, estimate->error};
    if (estimate->lower_bound < search->best.error &&
        (!runner_up->exists || estimate->error < runner_up->error)) {
        const runner_up_t previous = *runner_up;
        *runner_up = rejected;
        rejected = previous;
    }
    return rejected.exists ? record_estimate(search, &rejected.candidate, rejected.error,
                                             "as small, but no more accurate")
                           : OK;
}

/* Never with calibration data, since quantize() then decides on column scales itself. */
static status_t may_column_scales_help(format_search_t *search, const format_t *requested,
                                       bool *may_help) {
    static const double min_imbalance = 2;
    format_t scaled = *requested;
    scaled.base.column_scaled = true;
    *may_help = !search->metric.calibration && requested->structure != STRUCTURE_LOW_RANK &&
                !is_wide_float(&requested->base) && !requested->base.column_scaled &&
                may_try(search, &scaled);
    const balance_t *balance;
    if (*may_help)
        TRY(quant_source_balance(search->metric.source, &balance));
    *may_help = *may_help && imbalance(balance, COLUMNS_AXIS) >= min_imbalance;
    return OK;
}

static double typical_error(const quantization_error_t *error) {
    return fmax(error->lines[ROWS_AXIS].typical, error->lines[COLUMNS_AXIS].typical);
}

status_t try_column_scales(format_search_t *search) {
    measured_candidate_t *best = &search->best;
    format_t requested = best->requested;
    bool may_help, fits;
    TRY(may_column_scales_help(search, &requested, &may_help));
    if (!may_help)
        return OK;
    requested.base.column_scaled = true;
    error_estimate_t estimate;
    TRY(error_metric_estimate(&search->metric, &requested, &estimate));
    const measured_candidate_t plain = *best;
    const double max_error = fmax(search->budget, typical_error(&best->error_parts) / 2);
    if (estimate.lower_bound <= max_error)
        TRY(format_search_try(search, &requested, max_error, &fits));
    format_search_set_outcome(search, &plain, "over the budget");
    return OK;
}

static status_t find_smallest(format_search_t *search) {
    outlier_summary_t outliers;
    TRY(summarize_source_outliers(search->metric.source, &outliers));
    bool may_prune;
    TRY(check_pruning_error(search, &may_prune));
    SCOPED(format_candidates_free) format_candidates_t list = {0};
    TRY(list_fast_candidates(&(candidate_filter_t){search->rows, search->cols,
                                                   .dense = !search->only_sparse,
                                                   .sparse = may_prune, outliers.worth_keeping},
                             &list));
    runner_up_t runner_up = {0};
    for (size_t i = 0; i < list.count; i++) {
        const format_candidate_t next = list.items[i];
        if (!may_try(search, &next.format))
            continue;
        error_estimate_t estimate = {.frobenius = INFINITY};
        bool may_help = false;
        TRY(try_candidate(search, &next, &runner_up, &estimate));
        /* Column scales reduce the error of small columns, but do little for the Frobenius
         * error. */
        if (!format_search_has_best(search) && estimate.frobenius <= 3 * search->budget)
            TRY(may_column_scales_help(search, &next.format, &may_help));
        if (may_help)
            TRY(add_with_column_scales(&list, i, search->rows, search->cols));
    }
    bool fits;
    return runner_up.exists
               ? format_search_try(search, &runner_up.candidate.format, search->budget, &fits)
               : OK;
}

static format_t low_rank_format(size_t rank) {
    format_t format;
    format_parse("lowrank", &format);
    format.inner_dim = rank;
    return format;
}

size_t max_rank_within(const format_search_t *search, double bits) {
    const size_t max_rank = min_size(MAX_AUTO_RANK, min_size(search->rows, search->cols));
    format_t next = low_rank_format(1);
    while (next.inner_dim <= max_rank && format_search_bits(search, &next) <= bits)
        next.inner_dim++;
    return next.inner_dim - 1;
}

/* The spectrum bounds only the truncation error, so if the stored factors miss the budget, the rank
 * is found again for a smaller fraction of it. */
status_t find_low_rank(format_search_t *search, size_t max_rank) {
    static const double budget_fractions[] = {0.995, 0.97, 0.85, 0.5, 0.2};
    bool fits = false;
    size_t tried = 0;
    for (size_t i = 0; i < COUNT_OF(budget_fractions) && !fits; i++) {
        size_t rank = 0;
        if (max_rank && search->budget > 0)
            TRY(find_rank(search->metric.source, budget_fractions[i] * search->budget, max_rank,
                          &rank));
        if (!rank) {
            short_name_t outcome = {0};
            name_append(&outcome, "no rank up to %zu is within the budget", max_rank);
            return format_search_record(search, "lowrank", NAN, NAN, false, outcome.text);
        }
        const format_t requested = low_rank_format(rank);
        if (rank > tried)
            TRY(format_search_try(search, &requested, search->budget, &fits));
        tried = rank;
    }
    return OK;
}

status_t count_rounded_constants(const format_search_t *search, size_t *count) {
    const format_t *requested = &search->best.requested;
    *count = 0;
    if (!format_search_has_best(search) || requested->structure != STRUCTURE_SINGLE ||
        is_wide_float(&requested->base) || search->best.weight_error.exact)
        return OK;
    return count_constant_columns(&search->metric.source->weights, count);
}

/* Weight error does not show what quantizing constant columns costs, so they become outlier columns
 * whatever that adds in size. */
static status_t keep_constant_columns(format_search_t *search) {
    size_t constant_count;
    TRY(count_rounded_constants(search, &constant_count));
    if (!constant_count)
        return OK;
    format_t requested = search->best.requested;
    requested.structure = STRUCTURE_OUTLIERS;
    if (!may_try(search, &requested))
        TRY(format_parse("int8+outliers", &requested));
    if (!may_try(search, &requested))
        return OK;
    requested.inner_dim = constant_count;
    const measured_candidate_t plain = search->best;
    bool fits;
    search->best.bits = INFINITY;
    TRY(format_search_try(search, &requested, search->budget, &fits));
    if (!fits) {
        search->best.bits = plain.bits;
        return OK;
    }
    format_search_set_outcome(search, &plain,
                              "within the budget, but it would round constant columns");
    char *reason = search->choice->reason;
    snprintf(reason + strlen(reason), sizeof search->choice->reason - strlen(reason),
             ", with its %zu constant columns kept apart", constant_count);
    return OK;
}

static status_t find_within_budget(format_search_t *search) {
    TRY(find_smallest(search));
    const format_t low_rank = low_rank_format(0);
    if (search->only_sparse || !may_try(search, &low_rank))
        return OK;
    return find_low_rank(search,
                         max_rank_within(search, fmin(SIZE_TIE_RATIO * search->smallest_bits, 32)));
}

/* Calibration data could justify a smaller format, at the cost of a less accurate model than
 * without it. That needs an explicit budget; by default the data only improves the quantization. */
static status_t find_no_coarser_than_uncalibrated(format_search_t *search) {
    SCOPED(quant_source_free) quant_source_t unweighted = {0};
    TRY(quant_source_open_unweighted(search->metric.source, &unweighted));
    SCOPED(choice_free) format_choice_t unreported_choice = {0};
    SCOPED(format_search_free) format_search_t uncalibrated = {0};
    TRY(format_search_create(&unweighted, NULL, search->options, &unreported_choice,
                             &uncalibrated));
    TRY(find_within_budget(&uncalibrated));
    const format_t uncalibrated_format = uncalibrated.best.requested;
    bool fits;
    if (!format_search_has_best(&uncalibrated))
        return find_within_budget(search);
    encoded_free(&uncalibrated.best.tensor);
    if (uncalibrated_format.structure == STRUCTURE_LOW_RANK) {
        search->min_bits = uncalibrated.best.bits;
        TRY(format_search_try(search, &uncalibrated_format, search->budget, &fits));
    } else {
        format_t plain = {.base = uncalibrated_format.base};
        plain.base.column_scaled = false;
        search->min_bits = format_search_bits(search, &plain) / SIZE_TIE_RATIO;
    }
    return find_smallest(search);
}

status_t choose_auto_format(format_search_t *search) {
    format_choice_t *choice = search->choice;
    const bool has_budget = search->options->has_budget;
    short_name_t slow_format = {0};
    if (!has_budget)
        TRY(find_exact(search, &slow_format));
    if (format_search_has_best(search)) {
        snprintf(choice->reason, sizeof choice->reason,
                 "the format that already holds these weights exactly");
        return OK;
    }
    const bool keeps_format = search->metric.calibration && !has_budget;
    TRY(keeps_format ? find_no_coarser_than_uncalibrated(search) : find_within_budget(search));
    snprintf(choice->reason, sizeof choice->reason,
             "the smallest fast format whose %s error is within %g%s",
             search->metric.calibration ? "output" : "weight", search->budget,
             keeps_format ? ", and that is no coarser than without calibration" : "");
    if (slow_format.text[0])
        snprintf(choice->reason + strlen(choice->reason),
                 sizeof choice->reason - strlen(choice->reason),
                 "; --format %.24s would be exact, but slow", slow_format.text);
    return search->only_sparse ? OK : keep_constant_columns(search);
}
