/* The kit's benchmark. */
#include "bench/kit/benchmark.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "bench/kit/comparisons.h"
#include "bench/kit/families.h"
#include "tuner/worker/loaded_plan.h"

typedef struct {
    standalone_tuner_t *standalone;
    const benchmark_options_t *options;
    device_context_t device_context;                      /* opened only on hardware */
    double bandwidth, cublas_seconds[MAX_LISTED_BATCHES]; /* NaN if not measured */
    json_t *report, *kernels;
    double end; /* on clock_seconds() */
    size_t searches_left;
    size_t failures;
} benchmark_t;

static void benchmark_free(benchmark_t *benchmark) {
    device_context_close(&benchmark->device_context);
}

status_t save_report(const json_t *report, const char *name) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(report, &text));
    return file_write(name, text.data, text.size);
}

static status_t measure_comparisons(benchmark_t *benchmark, json_t *speeds) {
    const benchmark_options_t *options = benchmark->options;
    /* Eight times the f16 matrix, so that the launch hardly counts. */
    if (measure_bandwidth(&benchmark->device_context, benchmark->standalone,
                          16 * options->n * options->k, &benchmark->bandwidth) != OK)
        log_warning("the bandwidth was not measured: %s", failure_message());
    int version = 0;
    const status_t status =
        time_cublas(&benchmark->device_context, options->n, options->k, options->batches.sizes,
                    options->batches.count, benchmark->cublas_seconds, &version);
    if (status != OK)
        log_warning("there is no comparison with cuBLAS: %s", failure_message());
    json_object_set_new(speeds, "cublas",
                        status == OK
                            ? json_pack("{s:i}", "version", version)
                            : json_pack("{s:o}", "error", json_from_text(failure_message())));
    return OK;
}

static json_t *describe(const benchmark_t *benchmark, const problem_family_t *family,
                        size_t batch_index, const search_result_t *result, size_t weight_bytes,
                        double seconds) {
    const size_t batch = benchmark->options->batches.sizes[batch_index];
    const double operations = 2 * (double)(batch * benchmark->options->n * benchmark->options->k);
    const double rate = (double)weight_bytes / seconds,
                 cublas_seconds = benchmark->cublas_seconds[batch_index];
    const bool has_untuned = !isnan(seconds) && result->reference_seconds > 0;
    return json_pack("{s:s, s:I, s:s, s:I, s:I, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "family",
                     family->name, "batch", (json_int_t)batch, "kernel", result->winner.name,
                     "tried", (json_int_t)result->tried, "rejected", (json_int_t)result->rejected,
                     "microseconds", json_from_number(1e6 * seconds), "untuned_microseconds",
                     json_from_number(has_untuned ? 1e6 * result->reference_seconds : NAN),
                     "cublas_microseconds", json_from_number(1e6 * cublas_seconds), "times_cublas",
                     json_from_number(cublas_seconds / seconds), "gops",
                     json_from_number(operations / seconds / 1e9), "gbps",
                     json_from_number(rate / 1e9), "share_of_bandwidth",
                     json_from_number(rate / benchmark->bandwidth));
}

static status_t measure_batch(benchmark_t *benchmark, const problem_family_t *family,
                              const problem_t *problem, const test_fixture_t *fixture,
                              size_t batch_index) {
    const size_t *batch = &benchmark->options->batches.sizes[batch_index];
    const buffer_t *weights = &fixture->packed[REAL_WEIGHTS];
    search_result_t result;
    SCOPED(library_plan_free) library_plan_t plan = {0};
    /* An equal share of the time that is left, halved because a search ends its round first. */
    const double now = clock_seconds();
    benchmark->standalone->limits.deadline =
        now + (benchmark->end - now) / (double)benchmark->searches_left-- / 2;
    TRY(standalone_tuner_search(benchmark->standalone, problem, fixture, *batch, &result, &plan));
    benchmark->failures += result.rejected;
    double seconds = NAN;
    if (benchmark->device_context.platform) {
        SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
        TRY(loaded_plan_create(&benchmark->device_context, benchmark->standalone->tools.backend,
                               &plan, problem->n, problem->k, &loaded));
        TRY(time_batches(&benchmark->device_context, &loaded.op, weights->data, weights->size,
                         batch, 1, &seconds));
    }
    json_array_append_new(benchmark->kernels, describe(benchmark, family, batch_index, &result,
                                                       weights->size, seconds));
    return OK;
}

static status_t measure_family(benchmark_t *benchmark, const problem_family_t *family) {
    problem_t problem;
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    TRY(family_problem(family, benchmark->standalone->tuner.arch, benchmark->options->n,
                       benchmark->options->k, &problem));
    problem.failed_selftests = benchmark->standalone->tuner.failed_selftests;
    problem.multiprocessors = benchmark->standalone->tuner.device.multiprocessors;
    TRY(create_synthetic_fixture(benchmark->standalone, &problem, &fixture));
    for (size_t i = 0; i < benchmark->options->batches.count; i++)
        TRY(measure_batch(benchmark, family, &problem, &fixture, i));
    return OK;
}

static status_t measure_families(benchmark_t *benchmark) {
    size_t count = 0, done = 0;
    for (const problem_family_t *family = families; family->name; family++)
        count += family_matches(family, benchmark->options->families);
    for (const problem_family_t *family = families;
         family->name && clock_seconds() < benchmark->end; family++) {
        if (!family_matches(family, benchmark->options->families))
            continue;
        log_progress((double)done / (double)count, "tuning %s", family->name);
        benchmark->searches_left = (count - done++) * benchmark->options->batches.count;
        const status_t status = with_context(family->name, measure_family(benchmark, family));
        if (status != CHECK_FAILED) {
            TRY(status);
            TRY(save_report(benchmark->report, benchmark->options->report_path));
            continue;
        }
        log_warning("%s", failure_message());
        json_array_append_new(benchmark->kernels,
                              json_pack("{s:s, s:o}", "family", family->name, "error",
                                        json_from_text(failure_message())));
        benchmark->failures++;
    }
    return OK;
}

status_t run_benchmark(standalone_tuner_t *standalone, const benchmark_options_t *options,
                       json_t *report, size_t *failures) {
    SCOPED(benchmark_free) benchmark_t benchmark = {.standalone = standalone,
                                                    .options = options,
                                                    .bandwidth = NAN,
                                                    .report = report,
                                                    .kernels = json_array(),
                                                    .end = standalone->limits.deadline};
    for (size_t i = 0; i < options->batches.count; i++)
        benchmark.cublas_seconds[i] = NAN;
    json_t *speeds = json_pack("{s:I, s:I, s:o}", "rows", (json_int_t)options->n, "cols",
                               (json_int_t)options->k, "kernels", benchmark.kernels);
    if (json_object_set_new(report, "speeds", speeds) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    if (!standalone->tuner.device.is_simulated)
        TRY(device_context_open(standalone->tuner.target->platform, &standalone->tuner.device,
                                &benchmark.device_context));
    if (benchmark.device_context.platform == &cuda_platform)
        TRY(measure_comparisons(&benchmark, speeds));
    json_object_set_new(speeds, "read_gbps", json_from_number(benchmark.bandwidth / 1e9));
    const status_t status = measure_families(&benchmark);
    *failures += benchmark.failures;
    return status;
}
