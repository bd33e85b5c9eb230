/* Each check is one tiling of one problem. It is verified in full on synthetic weights at a ragged
 * shape, and on its proxy problem if the target has those. */
#include "bench/kit/correctness.h"

#include <math.h>
#include <pthread.h>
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
    /* A family takes the cost model's best tiling for a large matrix. The pairwise cover has NULL
     * here, and takes any. */
    const char *family;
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
    /* A GPU in exclusive-process mode allows one context, so threads take turns with one worker. */
    worker_t hardware;
    pthread_mutex_t hardware_lock;
} check_list_t;

static void check_list_free(check_list_t *list) {
    worker_stop(&list->hardware);
    for (size_t i = 0; i < list->count; i++)
        trial_free(&list->checks[i].trial);
    free(list->checks);
}

static status_t add_check(check_list_t *list, problem_t problem, size_t batch, const char *family) {
    TRY(GROW(list->checks, list->count));
    problem.failed_selftests = list->tuner->failed_selftests;
    list->checks[list->count++] =
        (kernel_check_t){.problem = problem, .batch = batch, .family = family};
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
            TRY(add_check(list, problem, batches[(i + j + options->share) % FAMILY_BATCHES],
                          families[i].name));
    }
    AUTO_FREE problem_t *cover = NULL;
    TRY(ALLOCATE(cover, MAX_PAIRWISE_PROBLEMS));
    const size_t count =
        options->families ? 0 : pairwise_cover((const architecture_t *[]){arch, arch}, cover);
    for (size_t i = options->share; i < count; i += options->shares)
        TRY(add_check(list, cover[i], batches[random_below(&(rng_t){i}, COUNT_OF(batches))], NULL));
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
        space.candidates[check->family ? 0
                                       : random_below(&(rng_t){check->problem.n * check->problem.k},
                                                      space.count)];
    return OK;
}

/* One call's outputs on the device, and then on the simulator. */
typedef struct {
    test_fixture_t fixture;
    test_call_t call;
    float *on_device, *on_simulator;
} comparison_t;

static void comparison_free(comparison_t *comparison) {
    test_fixture_free(&comparison->fixture);
    free(comparison->on_device);
    free(comparison->on_simulator);
}

static status_t comparison_create(const problem_t *problem, const packer_t *packer,
                                  comparison_t *out) {
    TRY(test_fixture_create_synthetic(problem, packer, &out->fixture));
    const expected_outputs_t *expected = &out->fixture.expected[SYNTHETIC_WEIGHTS];
    out->call =
        (test_call_t){.m = expected->x.rows - expected->non_finite_tokens, .x = expected->x.values};
    TRY(ALLOCATE(out->on_device, out->call.m * problem->n));
    return ALLOCATE(out->on_simulator, out->call.m * problem->n);
}

static status_t run_call(worker_t *worker, const kernel_check_t *check,
                         const comparison_t *comparison, float *y) {
    runner_t plan;
    worker_set_fixture(worker, &comparison->fixture);
    TRY(worker_prepare(worker, &check->problem, &check->trial.plan, &plan));
    TRY(plan.run(plan.context, SYNTHETIC_WEIGHTS, &comparison->call, y));
    return expected_outputs_compare(&comparison->fixture.expected[SYNTHETIC_WEIGHTS],
                                    &comparison->call, plan.sum_bits, y);
}

/* Both must match the reference. Beyond that they may differ, since they round sums differently. */
static status_t compare_with_simulator(worker_t *simulator, const comparison_t *comparison,
                                       kernel_check_t *check) {
    TRY(with_context("on the simulator",
                     run_call(simulator, check, comparison, comparison->on_simulator)));
    const double largest = comparison->fixture.expected[SYNTHETIC_WEIGHTS].largest;
    check->compared = comparison->call.m * check->problem.n;
    for (size_t i = 0; i < check->compared; i++) {
        const double difference = (double)comparison->on_device[i] - comparison->on_simulator[i];
        check->identical += comparison->on_device[i] == comparison->on_simulator[i];
        check->difference = fmax(check->difference, fabs(difference) / largest);
    }
    return OK;
}

static status_t run_on_device(const tuner_t *tuner, worker_t *worker, const kernel_check_t *check,
                              const comparison_t *comparison) {
    const trial_t *trial = &check->trial;
    if (tuner->target->generator->proxy_problem)
        TRY(verify_on_proxy_problem(tuner, worker, &check->problem, &trial->candidate,
                                    &trial->plan));
    TRY(worker_verify_small_problem(worker, &check->problem, &trial->plan));
    return comparison->on_device ? run_call(worker, check, comparison, comparison->on_device) : OK;
}

static status_t run_on_hardware(check_list_t *list, const kernel_check_t *check,
                                const comparison_t *comparison) {
    pthread_mutex_lock(&list->hardware_lock);
    const status_t outcome = run_on_device(list->tuner, &list->hardware, check, comparison);
    if (outcome != OK)
        worker_stop(&list->hardware);
    pthread_mutex_unlock(&list->hardware_lock);
    return outcome;
}

static bool runs_on_cpu(const device_t *device) {
    return device->is_simulated || device->is_software;
}

/* `own_worker` is this thread's: for the device if that runs on the CPU, else for the simulator. */
static status_t run_check(check_list_t *list, kernel_check_t *check, worker_t *own_worker) {
    const tuner_t *tuner = list->tuner;
    TRY(choose_tiling(tuner->target->generator, check));
    TRY(build_plan(tuner, &check->problem, &check->trial.candidate, &check->trial.plan));
    SCOPED(comparison_free) comparison_t comparison = {0};
    if (runs_on_cpu(&tuner->device))
        return run_on_device(tuner, own_worker, check, &comparison);
    if (list->simulator.name[0])
        TRY(comparison_create(&check->problem, tuner->target->packer, &comparison));
    TRY(run_on_hardware(list, check, &comparison));
    return list->simulator.name[0] ? compare_with_simulator(own_worker, &comparison, check) : OK;
}

static status_t run_range(void *context, size_t first, size_t last) {
    check_list_t *list = context;
    const device_t *device = &list->tuner->device;
    SCOPED(worker_stop) worker_t worker = {
        .target = list->tuner->target, .device = runs_on_cpu(device) ? *device : list->simulator};
    for (size_t i = first; i < last && clock_seconds() < list->deadline; i++) {
        list->checks[i].has_run = true;
        trial_t *trial = &list->checks[i].trial;
        TRY(trial_reject_on_failure(trial, run_check(list, &list->checks[i], &worker)));
        library_plan_free(&trial->plan);
        if (trial->rejection)
            worker_stop(&worker);
    }
    return OK;
}

static json_t *describe_cut_off(const packer_t *packer, const kernel_check_t *check) {
    const problem_t *problem = &check->problem;
    const short_name_t signature =
        weights_signature(packer, &problem->format, problem->n, problem->k, &problem->activations);
    return json_pack("{s:s?, s:s, s:I}", "family", check->family, "weights", signature.text,
                     "batch", (json_int_t)check->batch);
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
    json_t *failures = json_array(), *cut_off = json_array(), *by_instruction = json_object();
    size_t compared = 0, identical = 0;
    double difference = 0;
    for (const kernel_check_t *check = list->checks; check < list->checks + list->count; check++) {
        if (!check->has_run) {
            json_array_append_new(cut_off, describe_cut_off(list->tuner->target->packer, check));
            continue;
        }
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
    const size_t left_out = json_array_size(cut_off);
    *failure_count += left_out;
    json_object_set_new(report, "formats",
                        json_pack("{s:I, s:o, s:o, s:o}", "tried",
                                  (json_int_t)(list->count - left_out), "cut_off", cut_off,
                                  "passed", by_instruction, "failures", failures));
    if (list->simulator.name[0])
        json_object_set_new(report, "simulator",
                            json_pack("{s:I, s:I, s:o}", "outputs", (json_int_t)compared,
                                      "identical", (json_int_t)identical, "largest_difference",
                                      json_from_number(difference)));
}

status_t check_correctness(const standalone_tuner_t *standalone,
                           const correctness_options_t *options, json_t *report, size_t *failures) {
    SCOPED(check_list_free) check_list_t list = {
        .tuner = &standalone->tuner,
        .deadline = standalone->limits.deadline,
        .hardware = {.target = standalone->tuner.target, .device = standalone->tuner.device},
        .hardware_lock = PTHREAD_MUTEX_INITIALIZER};
    const platform_t *platform = standalone->tuner.target->platform;
    if (platform->find_simulator && !standalone->tuner.device.is_simulated)
        TRY(platform->find_simulator(standalone->tuner.arch->features, &list.simulator));
    TRY(list_checks(options, &list));
    log_progress(0, "verifying %zu kernels on %s", list.count, standalone->tuner.device.name);
    TRY(parallel_ranges(list.count, CHECKS_PER_WORKER, run_range, &list));
    add_to_report(&list, report, failures);
    return OK;
}
