/* Orders tensors, shares out time, and predicts what is left. */
#include "tuner/job/schedule.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

/* However short of time, a search compiles and verifies its best guess and the untuned kernel. */
enum { LEAST_CANDIDATES = 2 };

static double seconds_each(pace measured) {
    return measured.seconds / measured.units;
}

static int compare_turns(const void *a, const void *b) {
    const turn *left = a, *right = b;
    if (left->class_weights != right->class_weights)
        return left->class_weights > right->class_weights ? -1 : 1;
    return left->tensor < right->tensor ? -1 : 1;
}

static status find_classes(const selection *tensors, turn *turns) {
    json_auto_t *leaders = json_object();
    for (size_t i = 0; i < tensors->count; i++) {
        const layer *each = tensors->layers[i];
        char class[sizeof each->origin + 48];
        snprintf(class, sizeof class, "%zux%zu %s", each->rows, each->cols, each->origin);
        if (!json_object_get(leaders, class) &&
            json_object_set_new_nocheck(leaders, class, json_integer((json_int_t)i)) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
        turns[json_integer_value(json_object_get(leaders, class))].class_weights +=
            turns[i].own_weights;
    }
    return OK;
}

static bool expects_searches(const turn *subject) {
    return subject->class_weights > 0 && !subject->is_tuned;
}

status schedule_create(const selection *tensors, const bool *is_tuned, size_t searches_each,
                       double start, double deadline, schedule *out) {
    *out = (schedule){.count = tensors->count,
                      .searches_each = searches_each,
                      .start = start,
                      .deadline = deadline,
                      .turn_start = clock_seconds(),
                      .converting = {0.5, 1 << 24},
                      .searching = {3, 1},
                      .trying = {0.25, 1}};
    TRY(ALLOCATE(out->turns, out->count));
    for (size_t i = 0; i < out->count; i++) {
        const layer *each = tensors->layers[i];
        out->turns[i] = (turn){i, (double)each->rows * (double)each->cols, 0, is_tuned[i]};
    }
    TRY(find_classes(tensors, out->turns));
    qsort(out->turns, out->count, sizeof *out->turns, compare_turns);
    for (const turn *each = out->turns; each < out->turns + out->count; each++) {
        out->weights_left += each->own_weights;
        if (expects_searches(each)) {
            out->class_weights_left += each->class_weights;
            out->searches_left += (double)searches_each;
        }
    }
    return OK;
}

void schedule_free(schedule *subject) {
    free(subject->turns);
    *subject = (schedule){0};
}

void schedule_end_turn(schedule *subject) {
    const turn *ended = schedule_turn(subject);
    const double now = clock_seconds();
    subject->converting.seconds += now - subject->turn_start - subject->turn_search_seconds;
    subject->converting.units += ended->own_weights;
    subject->weights_left -= ended->own_weights;
    subject->turn_start = now;
    subject->turn_search_seconds = 0;
    subject->current++;
}

/* A tensor is converted before its searches begin. */
static double conversion_left(const schedule *subject, bool is_searching) {
    const double done = is_searching ? schedule_turn(subject)->own_weights : 0;
    return (subject->weights_left - done) * seconds_each(subject->converting);
}

double schedule_begin_search(schedule *subject) {
    const turn *current = schedule_turn(subject);
    subject->search_start = clock_seconds();
    const double spare = subject->deadline - subject->search_start -
                         conversion_left(subject, true) -
                         subject->searches_left * LEAST_CANDIDATES * seconds_each(subject->trying);
    /* One whose format differs from its leader's can speak only for itself. */
    const double share = expects_searches(current)
                             ? current->class_weights / subject->class_weights_left
                             : current->own_weights / subject->weights_left;
    return subject->search_start + spare * share / (double)subject->searches_each;
}

void schedule_end_search(schedule *subject, size_t tried) {
    const turn *current = schedule_turn(subject);
    if (expects_searches(current)) {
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
        (pace){subject->trying.seconds / 2 + seconds, subject->trying.units / 2 + (double)tried};
}

double schedule_candidate_seconds(const schedule *subject) {
    return seconds_each(subject->trying);
}

double schedule_progress(const schedule *subject) {
    const double now = clock_seconds();
    const double converting = conversion_left(subject, subject->turn_search_seconds > 0);
    const double least =
        converting + subject->searches_left * LEAST_CANDIDATES * seconds_each(subject->trying);
    const double most = converting + subject->searches_left * seconds_each(subject->searching);
    const double left = fmin(most, fmax(least, subject->deadline - now));
    return (now - subject->start) / (now - subject->start + left);
}
