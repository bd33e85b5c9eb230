/* Pairs a run's tensors and kernels with the baseline's, and sums up their comparisons. */
#include "base/memory.h"
#include "pipeline/baseline/baseline.h"
#include "pipeline/baseline/compare.h"
#include "pipeline/baseline/entries.h"

enum { MAX_NAMED = 3 };

typedef struct {
    report_entries_t entries;
    comparison_t comparison;
} finding_t;

/* The comparisons with one outcome. */
typedef struct {
    size_t count;
    finding_t worst[MAX_NAMED];
} finding_list_t;

typedef struct {
    tolerances_t tolerances;
    bool is_shard;
    bool has_weights; /* without them there are no errors to compare */
    json_t *comparisons;
    finding_list_t failed, incomparable;
    bool lacks_speeds, lacks_errors; /* among the incomparable */
} baseline_check_t;

static void add_finding(finding_list_t *list, finding_t added) {
    size_t place = min_size(list->count++, MAX_NAMED);
    for (; place > 0 && list->worst[place - 1].comparison.worsening < added.comparison.worsening;
         place--)
        if (place < MAX_NAMED)
            list->worst[place] = list->worst[place - 1];
    if (place < MAX_NAMED)
        list->worst[place] = added;
}

static status_t record(baseline_check_t *check, report_entries_t entries, comparison_t comparison) {
    static const char *const outcomes[] = {[PASSED] = "passed",
                                           [FAILED] = "failed",
                                           [INCOMPARABLE] = "incomparable",
                                           [UNJUDGED] = "unjudged"};
    if (comparison.outcome == FAILED)
        add_finding(&check->failed, (finding_t){entries, comparison});
    if (comparison.outcome == INCOMPARABLE) {
        add_finding(&check->incomparable, (finding_t){entries, comparison});
        *(strcmp(comparison.measure, "speed") == 0 ? &check->lacks_speeds : &check->lacks_errors) =
            true;
    }
    json_t *entry = json_pack(
        "{s:O, s:O?, s:O?, s:O?, s:s, s:o, s:o, s:s, s:o}", "tensor",
        json_object_get(entries.tensor, "name"), "target",
        json_object_get(entries.kernel, "target"), "arch", json_object_get(entries.kernel, "arch"),
        "batch", json_object_get(entries.kernel, "batch"), "measure", comparison.measure,
        "baseline", json_from_number(comparison.before), "now", json_from_number(comparison.now),
        "outcome", outcomes[comparison.outcome], "note",
        comparison.note.text[0] ? json_from_text(comparison.note.text) : json_null());
    return json_array_append_new(check->comparisons, entry) == 0
               ? OK
               : FAIL(SYSTEM_ERROR, "out of memory");
}

static report_entries_t counterpart(const json_t *tensor, const json_t *kernel) {
    return (report_entries_t){tensor, find_kernel(tensor, json_text_of(kernel, "target"),
                                                  json_text_of(kernel, "arch"),
                                                  json_number_of(kernel, "batch"))};
}

static status_t check_kernel(baseline_check_t *check, report_entries_t before,
                             report_entries_t now) {
    const report_entries_t entries = now.kernel ? now : before;
    if (check->has_weights)
        TRY(record(check, entries, compare_output_errors(before, now, check->tolerances.error)));
    return record(check, entries, compare_speeds(before, now, check->tolerances.speed));
}

static status_t check_tensor(baseline_check_t *check, const json_t *before, const json_t *now) {
    if (check->has_weights)
        TRY(record(check, (report_entries_t){.tensor = now ? now : before},
                   compare_weight_errors((report_entries_t){.tensor = before},
                                         (report_entries_t){.tensor = now},
                                         check->tolerances.error)));
    size_t i;
    const json_t *kernels = json_object_get(now, "kernels"), *kernel;
    json_array_foreach(kernels, i, kernel) {
        TRY(check_kernel(check, counterpart(before, kernel), (report_entries_t){now, kernel}));
    }
    const bool is_weights_only = now && json_array_size(kernels) == 0;
    if (check->is_shard || is_weights_only)
        return OK;
    json_array_foreach(json_object_get(before, "kernels"), i, kernel) {
        if (!counterpart(now, kernel).kernel)
            TRY(check_kernel(check, (report_entries_t){before, kernel},
                             (report_entries_t){.tensor = now}));
    }
    return OK;
}

static status_t check_tensors(baseline_check_t *check, json_t *baseline, const json_t *tensors) {
    json_auto_t *unmatched = json_copy(baseline);
    if (!unmatched)
        return FAIL(SYSTEM_ERROR, "out of memory");
    size_t i;
    const char *name;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        name = json_text_of(tensor, "name");
        TRY(check_tensor(check, json_object_get(baseline, name), tensor));
        json_object_del(unmatched, name);
    }
    if (check->is_shard)
        return OK;
    json_object_foreach(unmatched, name, tensor) {
        TRY(check_tensor(check, tensor, NULL));
    }
    return OK;
}

static void describe(const finding_list_t *list, const char *heading, buffer_t *out) {
    if (list->count)
        buffer_printf(out, "\n%zu %s:", list->count, heading);
    for (size_t i = 0; i < min_size(list->count, MAX_NAMED); i++) {
        const finding_t *finding = &list->worst[i];
        const json_t *kernel = finding->entries.kernel;
        buffer_printf(out, "\n  %s of %.200s", finding->comparison.measure,
                      json_text_of(finding->entries.tensor, "name"));
        if (kernel)
            buffer_printf(out, ", M = %.0f on %.40s", json_number_of(kernel, "batch"),
                          json_text_of(kernel, "arch"));
        buffer_printf(out, ": %s", finding->comparison.note.text);
    }
    if (list->count > MAX_NAMED)
        buffer_printf(out, "\n  and %zu more, which --json lists", list->count - MAX_NAMED);
}

static status_t fail_run(const baseline_check_t *check, const char *name) {
    SCOPED(buffer_free) buffer_t text = {0};
    describe(&check->failed, "got worse", &text);
    describe(&check->incomparable, "could not be compared", &text);
    buffer_printf(&text, "\nIf that is as it should be, renew the baseline with --json");
    if (check->incomparable.count)
        buffer_printf(&text, ", or give%s%s", check->lacks_speeds ? " --speed-tolerance off" : "",
                      check->lacks_errors ? " --error-tolerance off" : "");
    return FAIL(CHECK_FAILED, "this run falls short of the baseline %s%s", name,
                buffer_text(&text));
}

status_t baseline_check(const baseline_t *baseline, json_t *report) {
    json_auto_t *comparisons = json_array();
    baseline_check_t check = {.tolerances = baseline->tolerances,
                              .is_shard = json_is_object(json_object_get(report, "shard")),
                              .has_weights = !json_is_false(json_object_get(report, "has_weights")),
                              .comparisons = comparisons};
    TRY(check_tensors(&check, baseline->tensors, json_object_get(report, "tensors")));
    const bool passed = check.failed.count + check.incomparable.count == 0;
    json_t *section = json_pack("{s:o, s:o, s:o, s:b, s:O}", "path", json_from_text(baseline->path),
                                "speed_tolerance", json_from_number(baseline->tolerances.speed),
                                "error_tolerance", json_from_number(baseline->tolerances.error),
                                "passed", passed, "comparisons", comparisons);
    if (json_object_set_new(report, "baseline", section) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    return passed ? OK : fail_run(&check, baseline->path);
}
