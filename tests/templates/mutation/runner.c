/* Compiles one kernel, and calls it with no verification, so that a mutant can be compared with its
 * original on any device that opscope-gen can reach.
 *
 *     mutation-runner KERNEL             prints its name and its templates, and writes its code
 *     mutation-runner KERNEL X Y         makes its calls
 *
 * KERNEL is a JSON file, which kernel_under_test.py writes. Each unit's code goes to a file named
 * by its number. X holds every call's tokens as f32. For each seed, Y gets the random weights, and
 * then every call's outputs. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "jit/cpu/clang.h"
#include "jit/cuda/object.h"
#include "pipeline/tuning_context.h"
#include "tests/templates/mutation/random_weights.h"
#include "tuner/search/round.h"
#include "tuner/verify/shared_weights.h"

static size_t count_of(const json_t *object, const char *member) {
    return (size_t)json_integer_value(json_object_get(object, member));
}

static status_t read_problem(const json_t *spec, const tuner_t *tuner, problem_t *out) {
    *out = (problem_t){.n = count_of(spec, "n"),
                       .k = count_of(spec, "k"),
                       .arch = tuner->arch,
                       .multiprocessors = (unsigned)count_of(spec, "processors")};
    while (out->io_type < OPSCOPE_BF16 &&
           !json_has_text(spec, "io_type", io_type_name(out->io_type)))
        out->io_type++;
    TRY(format_parse_storage(json_text_of(spec, "storage"), &out->format));
    return activations_parse(json_text_of(spec, "activations"), &out->activations);
}

/* The first in the space whose name fits a pattern. */
static status_t find_kernel(const json_t *spec, const tuner_t *tuner, const problem_t *problem,
                            candidate_t *out) {
    const char *pattern = json_text_of(spec, "kernel");
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(tuner->target->generator->search_space(problem, count_of(spec, "batch"), &space));
    *out = tuner->target->generator->untuned(problem);
    for (size_t i = space.count; i-- > 0;)
        if (fnmatch(pattern, space.candidates[i].name, 0) == 0)
            *out = space.candidates[i];
    return fnmatch(pattern, out->name, 0) ? FAIL(BAD_INPUT, "no kernel is like %s", pattern) : OK;
}

/* CUDA's code is its PTX. With `bitcode_only`, a CPU's is clang's bitcode, which takes a fraction
 * of the time. The definitions of the entry points' symbols are then left out, since those change
 * with the source. */
static status_t write_code(const library_plan_t *plan, size_t unit, bool bitcode_only) {
    short_name_t name = {0};
    name_append(&name, "%zu.unit", unit);
    const buffer_t *object = &plan->objects[unit];
    if (plan->target == OPSCOPE_CUDA) {
        const char *ptx = cuda_object_module(object).text;
        return file_write(name.text, ptx, strlen(ptx));
    }
    if (!bitcode_only)
        return file_write(name.text, object->data, object->size);
    SCOPED(buffer_free) buffer_t source = {0};
    SCOPED(buffer_free) buffer_t bitcode = {0};
    const char *last_symbol = strstr(buffer_text(&plan->generated.sources[unit]), "#define GEMM ");
    if (!last_symbol)
        return FAIL(CHECK_FAILED, "the source does not define GEMM");
    buffer_printf(&source, "%s", strchr(last_symbol, '\n'));
    TRY(clang_emit_bitcode(&source, plan->arch, &bitcode));
    return file_write(name.text, bitcode.data, bitcode.size);
}

static status_t describe(const tuner_t *tuner, const char *name, const library_plan_t *plan,
                         bool bitcode_only) {
    for (size_t unit = 0; unit < plan->generated.unit_count; unit++)
        TRY(write_code(plan, unit, bitcode_only));
    json_t *used = json_array();
    for (const template_set_t *entry = tuner->templates; entry->name; entry++) {
        short_name_t marker = {0};
        name_append(&marker, "#line 1 \"%s\"", entry->name);
        for (size_t unit = 0; unit < plan->generated.unit_count; unit++)
            if (strstr(buffer_text(&plan->generated.sources[unit]), marker.text))
                json_array_append_new(used, json_string(entry->name));
    }
    json_auto_t *facts = json_pack("{s:s, s:o}", "kernel", name, "templates", used);
    return json_dumpf(facts, stdout, 0) ? FAIL(SYSTEM_ERROR, "cannot print") : OK;
}

static status_t make_calls(const json_t *calls, const runner_t *plan, const problem_t *problem,
                           const float *x, buffer_t *out) {
    size_t i;
    const json_t *item;
    json_array_foreach(calls, i, item) {
        const test_call_t call = {count_of(item, "m"), x,
                                  .flags = (unsigned)count_of(item, "flags")};
        float *y = buffer_extend(out, call.m * problem->n * sizeof *y);
        TRY(buffer_status(out));
        TRY(plan->run(plan->context, REAL_WEIGHTS, &call, y));
        x += call.m * problem->k;
    }
    return OK;
}

static status_t try_weights(const json_t *spec, const tuner_t *tuner, const problem_t *problem,
                            const library_plan_t *plan, uint64_t seed, const float *x,
                            buffer_t *out) {
    SCOPED(encoded_free) encoded_t tensor = {0};
    SCOPED(matrix_free) matrix_t decoded = {0};
    TRY(random_weights(&problem->format, problem->n, problem->k, seed, &tensor));
    TRY(encoded_dequantize(&tensor, &decoded));
    buffer_append(out, decoded.values, decoded.rows * decoded.cols * sizeof(float));

    SCOPED(test_fixture_free) test_fixture_t fixture = {.n = problem->n, .k = problem->k};
    TRY(shared_weights_pack(tuner->target->packer, &tensor, &fixture.packed[REAL_WEIGHTS],
                            &fixture.descriptors[REAL_WEIGHTS]));
    SCOPED(worker_stop) worker_t worker = {
        .target = tuner->target, .device = tuner->device, .fixture = &fixture};
    runner_t runner;
    TRY(worker_prepare(&worker, problem, plan, &runner));
    return make_calls(json_object_get(spec, "calls"), &runner, problem, x, out);
}

static status_t serve(int argc, char **argv) {
    if (argc != 2 && argc != 4)
        return FAIL(BAD_INPUT, "usage: mutation-runner KERNEL [X Y]");
    json_auto_t *spec = NULL;
    TRY(json_read(argv[1], &spec));
    const char *target_name = json_text_of(spec, "target"), *arch = json_text_of(spec, "arch");
    const tuning_options_t options = {.targets = {.count = 1, .items = &target_name},
                                      .architectures = {.count = 1, .items = &arch},
                                      .threads = 2,
                                      .required_verification = REQUIRE_ANY,
                                      .builds_nothing = true,
                                      .template_folder =
                                          json_string_value(json_object_get(spec, "templates"))};
    SCOPED(tuning_context_close) tuning_context_t context = {0};
    TRY(tuning_context_open(&options, &context));
    TRY(tuning_context_find_devices(&options, &context));

    problem_t problem;
    candidate_t candidate;
    TRY(read_problem(spec, context.tuners, &problem));
    TRY(find_kernel(spec, context.tuners, &problem, &candidate));
    const bool bitcode_only = json_is_true(json_object_get(spec, "bitcode_only"));
    SCOPED(library_plan_free) library_plan_t plan = {.arch = problem.arch};
    TRY(bitcode_only
            ? cpu_generator.emit(&problem, &candidate, context.tuners->templates, &plan.generated)
            : build_plan(context.tuners, &problem, &candidate, &plan));
    if (argc == 2)
        return describe(context.tuners, candidate.name, &plan, bitcode_only);

    SCOPED(file_unmap) mapped_file_t x = {0};
    SCOPED(buffer_free) buffer_t y = {0};
    TRY(file_map(argv[2], &x));
    for (size_t seed = 0; seed < count_of(spec, "seeds"); seed++)
        TRY(try_weights(spec, context.tuners, &problem, &plan, seed, (const float *)x.bytes, &y));
    return file_write(argv[3], y.data, y.size);
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    const status_t status = serve(argc, argv);
    if (status != OK)
        fprintf(stderr, "%s\n", failure_message());
    return (int)status;
}
