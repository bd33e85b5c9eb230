/* opscope-fit: fits the CUDA cost model to the trials in opscope-gen's reports. */
#include <math.h>
#include <string.h>

#include "bench/kit/fit.h"
#include "bench/kit/standalone_tuner.h"
#include "cli/option_values.h"
#include "cli/program.h"

enum { MIN_TRIALS_PER_WEIGHT = 3 };

typedef struct {
    const architecture_t *arch;
    unsigned multiprocessors;
    size_t count, left_out;
    timed_trial_t *trials;
} trial_list_t;

static void trial_list_free(trial_list_t *list) {
    free(list->trials);
}

static status_t read_size(const json_t *search, const char *member, size_t *out) {
    const json_int_t value = json_integer_value(json_object_get(search, member));
    *out = (size_t)value;
    return value > 0 && value <= INT32_MAX ? OK : FAIL(BAD_INPUT, "a search has no \"%s\"", member);
}

static status_t read_problem(const json_t *search, const trial_list_t *list, problem_t *out) {
    *out = (problem_t){
        .io_type = OPSCOPE_F16, .arch = list->arch, .multiprocessors = list->multiprocessors};
    TRY(read_size(search, "rows", &out->n));
    TRY(read_size(search, "cols", &out->k));
    TRY(format_parse_storage(json_text_of(search, "storage"), &out->format));
    return activations_parse(json_text_of(search, "activations"), &out->activations);
}

/* A name says nothing of a second part's tiling, so only formats of one part count. */
static status_t add_search(const json_t *search, trial_list_t *list) {
    problem_t problem;
    size_t batch;
    TRY(read_problem(search, list, &problem));
    TRY(read_size(search, "batch", &batch));
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(cuda_search_space(&problem, batch, &space));
    size_t i;
    const json_t *entry;
    json_array_foreach(json_object_get(search, "candidates"), i, entry) {
        const candidate_t *candidate = search_space_find(&space, json_text_of(entry, "kernel"));
        timed_trial_t trial = {.seconds = json_number_of(entry, "microseconds") / 1e6};
        cuda_kernel_t kernels[MAX_PARTS];
        if (candidate && trial.seconds > 0 && cuda_kernels(&problem, candidate, kernels) == 1 &&
            cuda_cost_terms(&kernels[0], batch, trial.terms)) {
            TRY(GROW(list->trials, list->count));
            list->trials[list->count++] = trial;
        } else {
            list->left_out++;
        }
    }
    return OK;
}

static status_t read_trials(const char *name, trial_list_t *out) {
    json_auto_t *input = NULL;
    TRY(json_read(name, &input));
    TRY(find_architecture(&cuda_target, json_text_of(input, "arch"), &out->arch));
    out->multiprocessors = (unsigned)json_integer_value(json_object_get(input, "multiprocessors"));
    size_t i;
    const json_t *search;
    json_array_foreach(json_object_get(input, "searches"), i, search) {
        TRY(add_search(search, out));
    }
    return OK;
}

static status_t run(int argc, char **argv) {
    const program_t program = {
        "opscope-fit",
        "Usage: opscope-fit TRIALS.json\n"
        "Fits the weights of the CUDA cost model, and prints them as JSON. The file holds an\n"
        "\"arch\", the GPU's \"multiprocessors\", and the \"searches\" of opscope-gen --explain\n"
        "--json, with an X of f16.",
        (const option_t[]){{0}}, 1};
    operands_t files;
    TRY(parse_arguments(&program, argc, argv, &files));
    if (files.count == 0)
        return FAIL(BAD_INPUT, "name a file of trials");
    SCOPED(trial_list_free) trial_list_t list = {0};
    TRY(with_context(files.items[0], read_trials(files.items[0], &list)));
    const size_t needed = (size_t)MIN_TRIALS_PER_WEIGHT * COST_TERM_COUNT;
    if (list.count < needed)
        return FAIL(CHECK_FAILED,
                    "only %zu trials are of kernels that this version would try; a fit needs %zu",
                    list.count, needed);
    double ones[COST_TERM_COUNT], weights[COST_TERM_COUNT];
    fit_weights(list.trials, list.count, weights);
    json_t *fitted = json_array();
    for (size_t i = 0; i < COST_TERM_COUNT; i++) {
        ones[i] = 1;
        json_array_append_new(fitted, json_from_number(weights[i]));
    }
    json_auto_t *report = json_pack("{s:o, s:I, s:I, s:f, s:f}", "weights", fitted, "trials",
                                    (json_int_t)list.count, "left_out", (json_int_t)list.left_out,
                                    "unweighted_error", fit_error(list.trials, list.count, ones),
                                    "error", fit_error(list.trials, list.count, weights));
    return print_json(report);
}

int main(int argc, char **argv) {
    return finish_program("opscope-fit", wants_json(argc, argv), run(argc, argv));
}
