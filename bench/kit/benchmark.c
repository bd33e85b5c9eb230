/* The kit's benchmark. */
#include "bench/kit/benchmark.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "bench/kit/comparisons.h"
#include "bench/kit/families.h"
#include "tuner/worker/loaded_plan.h"

typedef struct {
    rig_t *rig;
    const speed_choice_t *choice;
    device_context_t where;                               /* opened only on hardware */
    double bandwidth, cublas_seconds[MAX_LISTED_BATCHES]; /* NaN if not measured */
    json_t *report, *kernels;
    double end; /* on clock_seconds() */
    size_t searches_left;
    size_t failures;
} benchmark_t;

static void benchmark_free(benchmark_t *self) {
    device_context_close(&self->where);
}

status_t save_report(const json_t *report, const char *name) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(report, &text));
    return file_write(name, text.data, text.size);
}

static status_t measure_peers(benchmark_t *self, json_t *speeds) {
    const speed_choice_t *choice = self->choice;
    /* Eight times the f16 matrix, so that the launch hardly counts. */
    if (measure_bandwidth(&self->where, self->rig, 16 * choice->rows * choice->cols,
                          &self->bandwidth) != OK)
        log_warning("the bandwidth was not measured: %s", failure_message());
    int version = 0;
    const status_t outcome =
        time_cublas(&self->where, choice->rows, choice->cols, choice->batches.sizes,
                    choice->batches.count, self->cublas_seconds, &version);
    if (outcome != OK)
        log_warning("there is no comparison with cuBLAS: %s", failure_message());
    json_object_set_new(speeds, "cublas",
                        outcome == OK
                            ? json_pack("{s:i}", "version", version)
                            : json_pack("{s:o}", "error", json_from_text(failure_message())));
    return OK;
}

static json_t *describe(const benchmark_t *self, const family_t *kind, size_t place,
                        const search_result_t *result, size_t weight_bytes, double seconds) {
    const size_t batch = self->choice->batches.sizes[place];
    const double operations = 2 * (double)(batch * self->choice->rows * self->choice->cols);
    const double rate = (double)weight_bytes / seconds, peer = self->cublas_seconds[place];
    const bool has_baseline = !isnan(seconds) && result->reference_seconds > 0;
    return json_pack("{s:s, s:I, s:s, s:I, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "family",
                     kind->name, "batch", (json_int_t)batch, "kernel", result->winner.name, "tried",
                     (json_int_t)result->tried, "rejected", (json_int_t)result->rejected,
                     "microseconds", json_from_number(1e6 * seconds), "untuned_microseconds",
                     json_from_number(has_baseline ? 1e6 * result->reference_seconds : NAN),
                     "cublas_microseconds", json_from_number(1e6 * peer), "times_cublas",
                     json_from_number(peer / seconds), "gops",
                     json_from_number(operations / seconds / 1e9), "gbps",
                     json_from_number(rate / 1e9), "share_of_bandwidth",
                     json_from_number(rate / self->bandwidth));
}

static status_t measure_batch(benchmark_t *self, const family_t *kind, const problem_t *subject,
                              const test_fixture_t *exam, size_t place) {
    const size_t *batch = &self->choice->batches.sizes[place];
    const buffer_t *weights = &exam->packed[REAL_WEIGHTS];
    search_result_t result;
    SCOPED(library_plan_free) library_plan_t plan = {0};
    /* An equal share of the time that is left, halved because a search ends its round first. */
    const double now = clock_seconds();
    self->rig->limits.deadline = now + (self->end - now) / (double)self->searches_left-- / 2;
    TRY(rig_find_winner(self->rig, subject, exam, *batch, &result, &plan));
    self->failures += result.rejected;
    double seconds = NAN;
    if (self->where.platform) {
        SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
        TRY(loaded_plan_create(&self->where, self->rig->tools.backend, &plan, subject->n,
                               subject->k, &loaded));
        TRY(time_batches(&self->where, &loaded.op, weights->data, weights->size, batch, 1,
                         &seconds));
    }
    json_array_append_new(self->kernels,
                          describe(self, kind, place, &result, weights->size, seconds));
    return OK;
}

static status_t measure_family(benchmark_t *self, const family_t *kind) {
    problem_t subject;
    SCOPED(test_fixture_free) test_fixture_t exam = {0};
    TRY(family_problem(kind, self->rig->run.arch, self->choice->rows, self->choice->cols,
                       &subject));
    subject.failed_selftests = self->rig->run.failed_selftests;
    subject.multiprocessors = self->rig->run.device.multiprocessors;
    TRY(examine_patterns(self->rig, &subject, &exam));
    for (size_t i = 0; i < self->choice->batches.count; i++)
        TRY(measure_batch(self, kind, &subject, &exam, i));
    return OK;
}

static status_t measure_families(benchmark_t *self) {
    size_t count = 0, done = 0;
    for (const family_t *each = families; each->name; each++)
        count += family_matches(each, self->choice->families);
    for (const family_t *each = families; each->name && clock_seconds() < self->end; each++) {
        if (!family_matches(each, self->choice->families))
            continue;
        log_progress((double)done / (double)count, "tuning %s", each->name);
        self->searches_left = (count - done++) * self->choice->batches.count;
        const status_t outcome = with_context(each->name, measure_family(self, each));
        if (outcome != CHECK_FAILED) {
            TRY(outcome);
            TRY(save_report(self->report, self->choice->report_path));
            continue;
        }
        log_warning("%s", failure_message());
        json_array_append_new(self->kernels, json_pack("{s:s, s:o}", "family", each->name, "error",
                                                       json_from_text(failure_message())));
        self->failures++;
    }
    return OK;
}

status_t run_speeds(rig_t *owner, const speed_choice_t *choice, json_t *report, size_t *failures) {
    SCOPED(benchmark_free) benchmark_t self = {.rig = owner,
                                               .choice = choice,
                                               .bandwidth = NAN,
                                               .report = report,
                                               .kernels = json_array(),
                                               .end = owner->limits.deadline};
    for (size_t i = 0; i < choice->batches.count; i++)
        self.cublas_seconds[i] = NAN;
    json_t *speeds = json_pack("{s:I, s:I, s:o}", "rows", (json_int_t)choice->rows, "cols",
                               (json_int_t)choice->cols, "kernels", self.kernels);
    if (json_object_set_new(report, "speeds", speeds) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    if (!owner->run.device.is_simulated)
        TRY(device_context_open(owner->run.target->platform, &owner->run.device, &self.where));
    if (self.where.platform == &cuda_platform)
        TRY(measure_peers(&self, speeds));
    json_object_set_new(speeds, "read_gbps", json_from_number(self.bandwidth / 1e9));
    const status_t outcome = measure_families(&self);
    *failures += self.failures;
    return outcome;
}
