/* Pairs a run's tensors and kernels with the baseline's, and sums up their comparisons. */
#include "base/memory.h"
#include "pipeline/baseline/baseline.h"
#include "pipeline/baseline/compare.h"
#include "pipeline/baseline/entries.h"

enum { MAX_NAMED = 3 };

typedef struct {
    report_entries_t subject;
    comparison_t found;
} complaint_t;

/* The comparisons with one outcome. */
typedef struct {
    size_t count;
    complaint_t worst[MAX_NAMED];
} complaints_t;

typedef struct {
    tolerances_t allowed;
    bool is_shard;
    json_t *comparisons;
    complaints_t failed, incomparable;
    bool lacks_speeds, lacks_errors; /* among the incomparable */
} hearing_t;

static void complain(complaints_t *list, complaint_t added) {
    size_t place = min_size(list->count++, MAX_NAMED);
    for (; place > 0 && list->worst[place - 1].found.worsening < added.found.worsening; place--)
        if (place < MAX_NAMED)
            list->worst[place] = list->worst[place - 1];
    if (place < MAX_NAMED)
        list->worst[place] = added;
}

static status_t record(hearing_t *state, report_entries_t subject, comparison_t found) {
    static const char *const outcomes[] = {[PASSED] = "passed",
                                           [FAILED] = "failed",
                                           [INCOMPARABLE] = "incomparable",
                                           [UNJUDGED] = "unjudged"};
    if (found.outcome == FAILED)
        complain(&state->failed, (complaint_t){subject, found});
    if (found.outcome == INCOMPARABLE) {
        complain(&state->incomparable, (complaint_t){subject, found});
        *(strcmp(found.measure, "speed") == 0 ? &state->lacks_speeds : &state->lacks_errors) = true;
    }
    json_t *entry = json_pack(
        "{s:O, s:O?, s:O?, s:O?, s:s, s:o, s:o, s:s, s:o}", "tensor",
        json_object_get(subject.tensor, "name"), "target",
        json_object_get(subject.kernel, "target"), "arch", json_object_get(subject.kernel, "arch"),
        "batch", json_object_get(subject.kernel, "batch"), "measure", found.measure, "baseline",
        json_from_number(found.before), "now", json_from_number(found.now), "outcome",
        outcomes[found.outcome], "note",
        found.note.text[0] ? json_from_text(found.note.text) : json_null());
    return json_array_append_new(state->comparisons, entry) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

static report_entries_t counterpart(const json_t *tensor, const json_t *kernel) {
    return (report_entries_t){tensor, find_kernel(tensor, json_text_of(kernel, "target"),
                                                  json_text_of(kernel, "arch"),
                                                  json_number_of(kernel, "batch"))};
}

static status_t judge_kernel(hearing_t *state, report_entries_t before, report_entries_t now) {
    const report_entries_t subject = now.kernel ? now : before;
    TRY(record(state, subject, compare_output_errors(before, now, state->allowed.error)));
    return record(state, subject, compare_speeds(before, now, state->allowed.speed));
}

static status_t judge_tensor(hearing_t *state, const json_t *before, const json_t *now) {
    TRY(record(state, (report_entries_t){.tensor = now ? now : before},
               compare_weight_errors((report_entries_t){.tensor = before},
                                     (report_entries_t){.tensor = now}, state->allowed.error)));
    size_t i;
    const json_t *kernels = json_object_get(now, "kernels"), *kernel;
    json_array_foreach(kernels, i, kernel) {
        TRY(judge_kernel(state, counterpart(before, kernel), (report_entries_t){now, kernel}));
    }
    const bool is_weights_only = now && json_array_size(kernels) == 0;
    if (state->is_shard || is_weights_only)
        return OK;
    json_array_foreach(json_object_get(before, "kernels"), i, kernel) {
        if (!counterpart(now, kernel).kernel)
            TRY(judge_kernel(state, (report_entries_t){before, kernel},
                             (report_entries_t){.tensor = now}));
    }
    return OK;
}

static status_t judge_tensors(hearing_t *state, json_t *earlier, const json_t *tensors) {
    json_auto_t *unmatched = json_copy(earlier);
    if (!unmatched)
        return FAIL(SYSTEM_ERROR, "out of memory");
    size_t i;
    const char *name;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        name = json_text_of(tensor, "name");
        TRY(judge_tensor(state, json_object_get(earlier, name), tensor));
        json_object_del(unmatched, name);
    }
    if (state->is_shard)
        return OK;
    json_object_foreach(unmatched, name, tensor) {
        TRY(judge_tensor(state, tensor, NULL));
    }
    return OK;
}

static void describe(const complaints_t *list, const char *heading, buffer_t *out) {
    if (list->count)
        buffer_printf(out, "\n%zu %s:", list->count, heading);
    for (size_t i = 0; i < min_size(list->count, MAX_NAMED); i++) {
        const complaint_t *each = &list->worst[i];
        const json_t *kernel = each->subject.kernel;
        buffer_printf(out, "\n  %s of %.200s", each->found.measure,
                      json_text_of(each->subject.tensor, "name"));
        if (kernel)
            buffer_printf(out, ", M = %.0f on %.40s", json_number_of(kernel, "batch"),
                          json_text_of(kernel, "arch"));
        buffer_printf(out, ": %s", each->found.note.text);
    }
    if (list->count > MAX_NAMED)
        buffer_printf(out, "\n  and %zu more, which --json lists", list->count - MAX_NAMED);
}

static status_t fail_run(const hearing_t *state, const char *name) {
    SCOPED(buffer_free) buffer_t text = {0};
    describe(&state->failed, "got worse", &text);
    describe(&state->incomparable, "could not be compared", &text);
    buffer_printf(&text, "\nIf that is as it should be, renew the baseline with --json");
    if (state->incomparable.count)
        buffer_printf(&text, ", or give%s%s", state->lacks_speeds ? " --speed-tolerance off" : "",
                      state->lacks_errors ? " --error-tolerance off" : "");
    return FAIL(CHECK_FAILED, "this run falls short of the baseline %s%s", name,
                buffer_text(&text));
}

status_t baseline_check(const baseline_t *earlier, json_t *report) {
    json_auto_t *comparisons = json_array();
    hearing_t state = {.allowed = earlier->tolerances,
                       .is_shard = json_is_object(json_object_get(report, "shard")),
                       .comparisons = comparisons};
    TRY(judge_tensors(&state, earlier->tensors, json_object_get(report, "tensors")));
    const bool passed = state.failed.count + state.incomparable.count == 0;
    json_t *section = json_pack("{s:o, s:o, s:o, s:b, s:O}", "path", json_from_text(earlier->path),
                                "speed_tolerance", json_from_number(earlier->tolerances.speed),
                                "error_tolerance", json_from_number(earlier->tolerances.error),
                                "passed", passed, "comparisons", comparisons);
    if (json_object_set_new(report, "baseline", section) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return passed ? OK : fail_run(&state, earlier->path);
}
