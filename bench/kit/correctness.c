/* A trial is one tiling of one problem, verified whole on patterns at an awkward shape, and
 * on its miniature if the target has such. */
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

enum { LARGE_SIDE = 4096, TRIALS_A_WORKER = 4, FAMILY_BATCHES = 3 };
static const size_t batches[] = {1, 16, 512, 3, 64};

typedef struct {
    problem_t subject;
    size_t batch;
    bool takes_best; /* the tiling guessed best for a large matrix; otherwise any */
    bool has_run;
    trial_t tried;
    size_t compared, identical;
    double difference; /* the largest, relative to the largest output */
} kit_check_t;

typedef struct {
    const tuner_t *run;
    device_t
        simulator; /* has no name if the run's own device is simulated, or the target has none */
    size_t count;
    kit_check_t *trials;
    double deadline;
} trial_list_t;

static void trial_list_free(trial_list_t *list) {
    for (size_t i = 0; i < list->count; i++)
        trial_free(&list->trials[i].tried);
    free(list->trials);
}

static status_t add_trial(trial_list_t *list, problem_t subject, size_t batch, bool takes_best) {
    TRY(GROW(list->trials, list->count));
    subject.failed_selftests = list->run->failed_selftests;
    list->trials[list->count++] =
        (kit_check_t){.subject = subject, .batch = batch, .takes_best = takes_best};
    return OK;
}

static status_t list_trials(const trial_choice_t *choice, trial_list_t *list) {
    const architecture_t *arch = list->run->arch;
    for (size_t i = 0; families[i].name; i++) {
        problem_t subject;
        TRY(family_problem(&families[i], arch, 77, 333, &subject));
        const size_t sizes = !family_matches(&families[i], choice->families) ? 0
                             : choice->shares > 1                            ? 1
                                                                             : FAMILY_BATCHES;
        for (size_t j = 0; j < sizes; j++)
            TRY(add_trial(list, subject, batches[(i + j + choice->share) % FAMILY_BATCHES], true));
    }
    AUTO_FREE problem_t *cover = NULL;
    TRY(ALLOCATE(cover, MAX_PAIRWISE_PROBLEMS));
    const size_t count =
        choice->families ? 0 : pairwise_cover((const architecture_t *[]){arch, arch}, cover);
    for (size_t i = choice->share; i < count; i += choice->shares)
        TRY(add_trial(list, cover[i], batches[random_below(&(rng_t){i}, COUNT_OF(batches))],
                      false));
    return OK;
}

/* Any tiling is right for any shape, and only a large one has them all in its space. */
static status_t choose_tiling(const generator_t *source, kit_check_t *each) {
    problem_t large = each->subject;
    large.n = large.k = LARGE_SIDE;
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(source->search_space(&large, each->batch, &space));
    if (space.count == 0)
        return FAIL(CHECK_FAILED, "no tiling fits M = %zu", each->batch);
    each->tried.candidate =
        space
            .candidates[each->takes_best ? 0
                                         : random_below(&(rng_t){each->subject.n * each->subject.k},
                                                        space.count)];
    return OK;
}

static status_t run_call(worker_t *helper, const kit_check_t *each, const test_fixture_t *exam,
                         const test_call_t *request, float *y) {
    runner_t plan;
    worker_set_fixture(helper, exam);
    TRY(worker_prepare(helper, &each->subject, &each->tried.plan, &plan));
    TRY(plan.run(plan.context, SYNTHETIC_WEIGHTS, request, y));
    return expected_outputs_compare(&exam->expected[SYNTHETIC_WEIGHTS], request, plan.sum_bits, y);
}

/* Both sides must satisfy the oracle. Beyond that they may differ, as they round sums differently.
 */
static status_t compare_devices(worker_t *hardware, worker_t *simulator, kit_check_t *each) {
    SCOPED(test_fixture_free) test_fixture_t exam = {0};
    TRY(test_fixture_create_synthetic(&each->subject, hardware->target->packer, &exam));
    const expected_outputs_t *known = &exam.expected[SYNTHETIC_WEIGHTS];
    const size_t m = known->x.rows - known->non_finite_tokens, count = m * exam.n;
    AUTO_FREE float *y = NULL;
    TRY(ALLOCATE(y, 2 * count));
    const test_call_t request = {.m = m, .x = known->x.values};
    TRY(run_call(hardware, each, &exam, &request, y));
    TRY(with_context("on the simulator", run_call(simulator, each, &exam, &request, y + count)));
    each->compared = count;
    for (size_t i = 0; i < count; i++) {
        each->identical += y[i] == y[count + i];
        each->difference =
            fmax(each->difference, fabs((double)y[i] - y[count + i]) / known->largest);
    }
    return OK;
}

static status_t run_trial(const trial_list_t *list, size_t number, worker_t *own,
                          worker_t *simulator) {
    kit_check_t *each = &list->trials[number];
    trial_t *tried = &each->tried;
    const generator_t *source = list->run->target->generator;
    TRY(choose_tiling(source, each));
    TRY(build_plan(list->run, &each->subject, &tried->candidate, &tried->plan));
    if (source->proxy_problem)
        TRY(verify_on_proxy_problem(list->run, own, &each->subject, &tried->candidate,
                                    &tried->plan));
    TRY(worker_verify_small_problem(own, &each->subject, &tried->plan));
    return list->simulator.name[0] ? compare_devices(own, simulator, each) : OK;
}

static status_t run_range(void *context, size_t first, size_t last) {
    const trial_list_t *list = context;
    SCOPED(worker_stop) worker_t own = {.target = list->run->target, .device = list->run->device};
    SCOPED(worker_stop) worker_t simulator = {.target = list->run->target,
                                              .device = list->simulator};
    for (size_t i = first; i < last && clock_seconds() < list->deadline; i++) {
        list->trials[i].has_run = true;
        trial_t *tried = &list->trials[i].tried;
        TRY(trial_reject_on_failure(tried, run_trial(list, i, &own, &simulator)));
        library_plan_free(&tried->plan);
        if (tried->rejection)
            worker_stop(&own);
    }
    return OK;
}

static json_t *describe_failure(const packer_t *how, const kit_check_t *each) {
    const problem_t *subject = &each->subject;
    const short_name_t signature =
        weights_signature(how, &subject->format, subject->n, subject->k, &subject->activations);
    log_warning("%s, %s, %s %s: %s", signature.text, io_type_name(subject->io_type),
                subject->arch->name, each->tried.candidate.name, each->tried.rejection);
    return json_pack("{s:s, s:s, s:s, s:o}", "weights", signature.text, "io_type",
                     io_type_name(subject->io_type), "kernel", each->tried.candidate.name, "error",
                     json_from_text(each->tried.rejection));
}

static void add_to_report(const trial_list_t *list, json_t *report, size_t *failure_count) {
    json_t *failures = json_array(), *by_instruction = json_object();
    size_t compared = 0, identical = 0, left_out = 0;
    double difference = 0;
    for (const kit_check_t *each = list->trials; each < list->trials + list->count; each++) {
        left_out += !each->has_run;
        if (!each->has_run)
            continue;
        if (each->tried.rejection) {
            json_array_append_new(failures, describe_failure(list->run->target->packer, each));
            ++*failure_count;
            continue;
        }
        const char *name = each->tried.candidate.name; /* begins with its instruction */
        short_name_t instruction = {0};
        name_append(&instruction, "%.*s", (int)strcspn(name, "-"), name);
        json_object_set_new(by_instruction, instruction.text,
                            json_integer(1 + json_integer_value(json_object_get(
                                                 by_instruction, instruction.text))));
        compared += each->compared;
        identical += each->identical;
        difference = fmax(difference, each->difference);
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

status_t run_trials(const rig_t *self, const trial_choice_t *choice, json_t *report,
                    size_t *failures) {
    SCOPED(trial_list_free) trial_list_t list = {.run = &self->run,
                                                 .deadline = self->limits.deadline};
    const platform_t *kind = self->run.target->platform;
    if (kind->find_simulator && !self->run.device.is_simulated)
        TRY(kind->find_simulator(self->run.arch->features, &list.simulator));
    TRY(list_trials(choice, &list));
    log_progress(0, "verifying %zu kernels on %s", list.count, self->run.device.name);
    TRY(parallel_ranges(list.count, TRIALS_A_WORKER, run_range, &list));
    add_to_report(&list, report, failures);
    return OK;
}
