/* Orders tensors, shares out time, and predicts what is left. */
#include "pipeline/schedule.h"

#include <math.h>

#include "base/clock.h"
#include "tuner/search/tuner.h"

/* However short of time, a search compiles and verifies its best guess and the untuned kernel. */
static const double min_candidates = 2;
/* A kernel a tenth slower, on less of the weights than this, costs the model under 1%. */
static const double light_share = 1.0 / 12;

static double seconds_each(pace_t measured) {
    return measured.seconds / measured.units;
}

static int compare_turns(const void *a, const void *b) {
    const turn_t *left = a, *right = b;
    if (left->leads != right->leads)
        return left->leads ? -1 : 1;
    if (left->leads && left->class_weights != right->class_weights)
        return left->class_weights > right->class_weights ? -1 : 1;
    return left->tensor < right->tensor ? -1 : 1;
}

/* Adds weights to the sum under a key, and returns the sum so far. */
static double add_to(json_t *sums, short_name_t key, double weights) {
    weights += json_real_value(json_object_get(sums, key.text));
    json_object_set_new_nocheck(sums, key.text, json_real(weights));
    return weights;
}

static short_name_t shape_key(const layer_t *subject) {
    return shape_name(subject->rows, subject->cols);
}

static short_name_t class_key(const layer_t *subject, size_t override) {
    short_name_t key = shape_key(subject);
    name_append(&key, " %zu %s", override, subject->origin);
    return key;
}

/* Classes of one shape may turn out to share a search, so they are light or not together. */
static void weigh(const selection_t *tensors, const size_t *overrides, schedule_t *out) {
    json_auto_t *sums = json_object();
    for (size_t i = 0; i < out->count; i++) {
        const layer_t *each = tensors->layers[i];
        const double weights = (double)each->rows * (double)each->cols;
        out->turns[i] = (turn_t){
            i, weights, .leads = add_to(sums, class_key(each, overrides[i]), weights) == weights};
        add_to(sums, shape_key(each), weights);
        out->weights_left += weights;
    }
    for (size_t i = 0; i < out->count; i++) {
        const layer_t *each = tensors->layers[i];
        out->turns[i].class_weights = add_to(sums, class_key(each, overrides[i]), 0);
        out->is_light[i] = add_to(sums, shape_key(each), 0) < light_share * out->weights_left;
    }
}

status_t schedule_create(const selection_t *tensors, const size_t *overrides, size_t searches_each,
                         double start, double deadline, schedule_t *out) {
    *out = (schedule_t){.count = tensors->count,
                        .searches_each = searches_each,
                        .start = start,
                        .deadline = deadline,
                        .converting = {0.5, 1 << 24},
                        .searching = {3, 1},
                        .trying = {0.25, 1}};
    TRY(ALLOCATE(out->turns, out->count));
    TRY(ALLOCATE(out->is_light, out->count));
    weigh(tensors, overrides, out);
    qsort(out->turns, out->count, sizeof *out->turns, compare_turns);
    return OK;
}

void schedule_free(schedule_t *subject) {
    free(subject->turns);
    free(subject->is_light);
    *subject = (schedule_t){0};
}

static void drop_turns(schedule_t *subject, const json_t *recalled) {
    size_t kept = 0;
    for (const turn_t *each = subject->turns; each < subject->turns + subject->count; each++) {
        if (json_is_false(json_array_get(recalled, each->tensor)))
            subject->weights_left -= each->own_weights;
        else
            subject->turns[kept++] = *each;
    }
    subject->count = kept;
}

void schedule_begin(schedule_t *subject, const json_t *recalled) {
    drop_turns(subject, recalled);
    subject->turn_start = clock_seconds();
    for (turn_t *each = subject->turns; each < subject->turns + subject->count; each++) {
        each->expects_searches =
            each->leads && !json_is_object(json_array_get(recalled, each->tensor));
        subject->follower_weights += each->leads ? 0 : each->own_weights;
        if (each->expects_searches) {
            subject->class_weights_left += each->class_weights;
            subject->searches_left += (double)subject->searches_each;
        }
    }
}

void schedule_end_turn(schedule_t *subject) {
    const turn_t *ended = schedule_turn(subject);
    const double now = clock_seconds();
    subject->converting.seconds += now - subject->turn_start - subject->turn_search_seconds;
    subject->converting.units += ended->own_weights;
    subject->weights_left -= ended->own_weights;
    subject->turn_start = now;
    subject->turn_search_seconds = 0;
    subject->current++;
}

/* A tensor is converted before its searches begin. */
static double conversion_left(const schedule_t *subject, bool is_searching) {
    const double done = is_searching ? schedule_turn(subject)->own_weights : 0;
    return (subject->weights_left - done) * seconds_each(subject->converting);
}

double schedule_begin_search(schedule_t *subject) {
    const turn_t *current = schedule_turn(subject);
    subject->search_start = clock_seconds();
    const double spare = subject->deadline - subject->search_start -
                         conversion_left(subject, true) -
                         subject->searches_left * min_candidates * seconds_each(subject->trying);
    /* A follower whose format differs from its leader's needs a search that nothing foretells, so
     * leaders leave some time over; and it can speak only for itself. */
    const double share =
        current->expects_searches
            ? current->class_weights / (subject->class_weights_left + subject->follower_weights / 2)
            : current->own_weights / subject->weights_left;
    return subject->search_start + spare * share / (double)subject->searches_each;
}

void schedule_end_search(schedule_t *subject, size_t tried) {
    const turn_t *current = schedule_turn(subject);
    if (current->expects_searches) {
        subject->class_weights_left -= current->class_weights / (double)subject->searches_each;
        subject->searches_left--;
    }
    if (!tried)
        return;
    const double seconds = clock_seconds() - subject->search_start;
    subject->turn_search_seconds += seconds;
    subject->searching.seconds += seconds;
    subject->searching.units++;
    /* A candidate's cost follows its tensor's size, so earlier searches soon cease to count. */
    subject->trying =
        (pace_t){subject->trying.seconds / 2 + seconds, subject->trying.units / 2 + (double)tried};
}

double schedule_candidate_seconds(const schedule_t *subject) {
    return seconds_each(subject->trying);
}

double schedule_progress(const schedule_t *subject) {
    const double now = clock_seconds();
    const double converting = conversion_left(subject, subject->turn_search_seconds > 0);
    const double least =
        converting + subject->searches_left * min_candidates * seconds_each(subject->trying);
    const double most = converting + subject->searches_left * seconds_each(subject->searching);
    const double left = fmin(most, fmax(least, subject->deadline - now));
    return (now - subject->start) / (now - subject->start + left);
}
