/* Each check is one tiling of one problem. It is verified in full on synthetic weights at a ragged
 * shape, and on its proxy problem if the target has those. */
#include "bench/kit/correctness.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/random.h"
#include "bench/kit/families.h"
#include "tuner/search/round.h"
#include "tuner/verify/pairwise.h"

enum { LARGE_SIDE = 4096, CHECKS_PER_WORKER = 4, FAMILY_BATCHES = 3 };
static const size_t batches[] = {1, 16, 512, 3, 64};

typedef struct {
    problem_t problem;
    size_t batch;
    bool takes_best; /* the cost model's best tiling for a large matrix; otherwise any */
    bool has_run;
    trial_t trial;
    size_t compared, identical;
    double difference; /* the largest, relative to the largest output */
} kernel_check_t;

typedef struct {
    const tuner_t *tuner;
    double deadline;
    device_t simulator; /* unnamed if the tuner's device is simulated, or the target has none */
    size_t count;
    kernel_check_t *checks;
} check_list_t;

static void check_list_free(check_list_t *list) {
    for (size_t i = 0; i < list->count; i++)
        trial_free(&list->checks[i].trial);
    free(list->checks);
}

static status_t add_check(check_list_t *list, problem_t problem, size_t batch, bool takes_best) {
    TRY(GROW(list->checks, list->count));
    problem.failed_selftests = list->tuner->failed_selftests;
    list->checks[list->count++] =
        (kernel_check_t){.problem = problem, .batch = batch, .takes_best = takes_best};
    return OK;
}

static status_t list_checks(const correctness_options_t *options, check_list_t *list) {
    const architecture_t *arch = list->tuner->arch;
    for (size_t i = 0; families[i].name; i++) {
        problem_t problem;
        TRY(family_problem(&families[i], arch, 77, 333, &problem));
        const size_t sizes = !family_matches(&families[i], options->families) ? 0
                             : options->shares > 1                            ? 1
                                                                              : FAMILY_BATCHES;
        for (size_t j = 0; j < sizes; j++)
            TRY(add_check(list, problem, batches[(i + j + options->share) % FAMILY_BATCHES], true));
    }
    AUTO_FREE problem_t *cover = NULL;
    TRY(ALLOCATE(cover, MAX_PAIRWISE_PROBLEMS));
    const size_t count =
        options->families ? 0 : pairwise_cover((const architecture_t *[]){arch, arch}, cover);
    for (size_t i = options->share; i < count; i += options->shares)
        TRY(add_check(list, cover[i], batches[random_below(&(rng_t){i}, COUNT_OF(batches))],
                      false));
    return OK;
}

/* Any tiling is right for any shape, and only a large one has them all in its space. */
static status_t choose_tiling(const generator_t *generator, kernel_check_t *check) {
    problem_t large = check->problem;
    large.n = large.k = LARGE_SIDE;
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(generator->search_space(&large, check->batch, &space));
    if (space.count == 0)
        return FAIL(CHECK_FAILED, "no tiling fits M = %zu", check->batch);
    check->trial.candidate =
        space.candidates[check->takes_best
                             ? 0
                             : random_below(&(rng_t){check->problem.n * check->problem.k},
                                            space.count)];
    return OK;
}

static status_t run_call(worker_t *worker, const kernel_check_t *check,
                         const test_fixture_t *fixture, const test_call_t *call, float *y) {
    runner_t plan;
    worker_set_fixture(worker, fixture);
    TRY(worker_prepare(worker, &check->problem, &check->trial.plan, &plan));
    TRY(plan.run(plan.context, SYNTHETIC_WEIGHTS, call, y));
    return expected_outputs_compare(&fixture->expected[SYNTHETIC_WEIGHTS], call, plan.sum_bits, y);
}

/* Both must match the reference. Beyond that they may differ, since they round sums differently. */
static status_t compare_devices(worker_t *hardware, worker_t *simulator, kernel_check_t *check) {
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    TRY(test_fixture_create_synthetic(&check->problem, hardware->target->packer, &fixture));
    const expected_outputs_t *expected = &fixture.expected[SYNTHETIC_WEIGHTS];
    const size_t m = expected->x.rows - expected->non_finite_tokens, count = m * fixture.n;
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(y, 2 * count));
    const test_call_t call = {.m = m, .x = expected->x.values};
    TRY(run_call(hardware, check, &fixture, &call, y));
    TRY(with_context("on the simulator", run_call(simulator, check, &fixture, &call, y + count)));
    check->compared = count;
    for (size_t i = 0; i < count; i++) {
        check->identical += y[i] == y[count + i];
        check->difference =
            fmax(check->difference, fabs((double)y[i] - y[count + i]) / expected->largest);
    }
    return OK;
}

static status_t run_check(const check_list_t *list, size_t index, worker_t *worker,
                          worker_t *simulator) {
    kernel_check_t *check = &list->checks[index];
    trial_t *trial = &check->trial;
    const generator_t *generator = list->tuner->target->generator;
    TRY(choose_tiling(generator, check));
    TRY(build_plan(list->tuner, &check->problem, &trial->candidate, &trial->plan));
    if (generator->proxy_problem)
        TRY(verify_on_proxy_problem(list->tuner, worker, &check->problem, &trial->candidate,
                                    &trial->plan));
    TRY(worker_verify_small_problem(worker, &check->problem, &trial->plan));
    return list->simulator.name[0] ? compare_devices(worker, simulator, check) : OK;
}

static status_t run_range(void *context, size_t first, size_t last) {
    const check_list_t *list = context;
    SCOPED(worker_stop) worker_t worker = {.target = list->tuner->target,
                                           .device = list->tuner->device};
    SCOPED(worker_stop) worker_t simulator = {.target = list->tuner->target,
                                              .device = list->simulator};
    for (size_t i = first; i < last && clock_seconds() < list->deadline; i++) {
        list->checks[i].has_run = true;
        trial_t *trial = &list->checks[i].trial;
        TRY(trial_reject_on_failure(trial, run_check(list, i, &worker, &simulator)));
        library_plan_free(&trial->plan);
        if (trial->rejection)
            worker_stop(&worker);
    }
    return OK;
}

static json_t *describe_failure(const packer_t *packer, const kernel_check_t *check) {
    const problem_t *problem = &check->problem;
    const short_name_t signature =
        weights_signature(packer, &problem->format, problem->n, problem->k, &problem->activations);
    log_warning("%s, %s, %s %s: %s", signature.text, io_type_name(problem->io_type),
                problem->arch->name, check->trial.candidate.name, check->trial.rejection);
    return json_pack("{s:s, s:s, s:s, s:o}", "weights", signature.text, "io_type",
                     io_type_name(problem->io_type), "kernel", check->trial.candidate.name, "error",
                     json_from_text(check->trial.rejection));
}

static void add_to_report(const check_list_t *list, json_t *report, size_t *failure_count) {
    json_t *failures = json_array(), *by_instruction = json_object();
    size_t compared = 0, identical = 0, left_out = 0;
    double difference = 0;
    for (const kernel_check_t *check = list->checks; check < list->checks + list->count; check++) {
        left_out += !check->has_run;
        if (!check->has_run)
            continue;
        if (check->trial.rejection) {
            json_array_append_new(failures, describe_failure(list->tuner->target->packer, check));
            ++*failure_count;
            continue;
        }
        const char *name = check->trial.candidate.name; /* begins with its instruction */
        short_name_t instruction = {0};
        name_append(&instruction, "%.*s", (int)strcspn(name, "-"), name);
        json_object_set_new(by_instruction, instruction.text,
                            json_integer(1 + json_integer_value(json_object_get(
                                                 by_instruction, instruction.text))));
        compared += check->compared;
        identical += check->identical;
        difference = fmax(difference, check->difference);
    }
    *failure_count += left_out;
    json_object_set_new(report, "formats",
                        json_pack("{s:I, s:I, s:o, s:o}", "tried",
                                  (json_int_t)(list->count - left_out), "out_of_time",
                                  (json_int_t)left_out, "passed", by_instruction, "failures",
                                  failures));
    if (list->simulator.name[0])
        json_object_set_new(report, "simulator",
                            json_pack("{s:I, s:I, s:o}", "outputs", (json_int_t)compared,
                                      "identical", (json_int_t)identical, "largest_difference",
                                      json_from_number(difference)));
}

status_t check_correctness(const standalone_tuner_t *standalone,
                           const correctness_options_t *options, json_t *report, size_t *failures) {
    SCOPED(check_list_free) check_list_t list = {.tuner = &standalone->tuner,
                                                 .deadline = standalone->limits.deadline};
    const platform_t *platform = standalone->tuner.target->platform;
    if (platform->find_simulator && !standalone->tuner.device.is_simulated)
        TRY(platform->find_simulator(standalone->tuner.arch->features, &list.simulator));
    TRY(list_checks(options, &list));
    log_progress(0, "verifying %zu kernels on %s", list.count, standalone->tuner.device.name);
    TRY(parallel_ranges(list.count, CHECKS_PER_WORKER, run_range, &list));
    add_to_report(&list, report, failures);
    return OK;
}
