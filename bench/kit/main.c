/* opscope-kit: runs the self-tests, and verifies every format on a GPU. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "bench/kit/correctness.h"
#include "bench/kit/families.h"
#include "cli/option_values.h"
#include "cli/program.h"
#include "config.h"
#include "runtime/cuda_executor.h"
#include "tuner/search/plans.h"
#include "tuner/search/selftests.h"
#include "tuner/timing/kernel_report.h"
#include "tuner/worker/loaded_plan.h"

typedef struct {
    const char *target, *arch, *output, *template_folder;
    size_t device;
    correctness_options_t correctness;
    double time_limit;
} arguments_t;

static status_t parse_time_limit(const char *text, void *seconds) {
    return parse_real_number(text, seconds);
}

static status_t parse_share(const char *text, void *into) {
    correctness_options_t *out = into;
    const char *slash = strchr(text, '/');
    if (!slash)
        return FAIL(BAD_INPUT, "'%s' is not a share such as 1/4", text);
    short_name_t first = {0};
    name_append(&first, "%.*s", (int)(slash - text), text);
    TRY(parse_whole_number(slash + 1, 1, 1000, &out->shares));
    TRY(parse_whole_number(first.text, 1, out->shares, &out->share));
    out->share--;
    return OK;
}

static status_t read_arguments(int argc, char **argv, arguments_t *out) {
    const option_t options[] = {
        {"output", 'o', "PATH", "the report to write (opscope-kit.json)", .text = &out->output},
        {"target", 0, "T", "cuda or vulkan (cuda, unless only Vulkan finds a GPU)",
         .text = &out->target},
        {"device", 0, "N", "which GPU (0)", .parse = parse_device, &out->device},
        {"arch", 0, "ARCH", "what to compile for (the GPU's; with none, sm_89)",
         .text = &out->arch},
        {"family", 0, "GLOB", "only these families, and no other formats",
         .text = &out->correctness.families},
        {"share", 0, "I/N", "verify only this share of the formats (1/1; with no GPU, 1/8)",
         .parse = parse_share, &out->correctness},
        {"time-limit", 0, "SECONDS", "begin no kernel after this; those left out fail the run",
         .parse = parse_time_limit, &out->time_limit},
        {"template-dir", 0, "DIR", "templates to use in place of the built-in ones",
         .text = &out->template_folder},
        {0}};
    const program_t program = {
        "opscope-kit",
        "Usage: opscope-kit [OPTION]...\n"
        "Runs the self-tests, and verifies every format on the GPU. On CUDA it compares the\n"
        "outputs with the simulator's. With no GPU it does less, on the simulator or on a\n"
        "software Vulkan driver.",
        options, 0};
    operands_t rest;
    TRY(parse_arguments(&program, argc, argv, &rest));
    return require_family(out->correctness.families);
}

/* NULL for the CPU, whose compiler the kit does without. */
static const backend_t *compiler_of(const target_t *target) {
#ifdef WITH_VULKAN
    if (target == &vulkan_target)
        return &vulkan_backend;
#endif
    return target == &cuda_target ? &cuda_backend : NULL;
}

static bool has_gpu(const char *name, const target_t **target) {
    device_t device;
    return target_find(name, target) == OK &&
           (*target)->platform->find_device(0, 0, &device) == OK && !device.is_software &&
           !device.is_simulated;
}

static status_t choose_target(const arguments_t *arguments, const target_t **out) {
    if (!arguments->target && !has_gpu("cuda", out) && has_gpu("vulkan", out))
        return OK;
    TRY(target_find(arguments->target ? arguments->target : "cuda", out));
    return compiler_of(*out) ? OK
                             : FAIL(BAD_INPUT, "the kit is for GPUs; use --target cuda or vulkan");
}

static status_t choose_device(const arguments_t *arguments, standalone_tuner_t *standalone) {
    const target_t *target = standalone->tuner.target;
    const platform_t *platform = target->platform;
    const uint64_t too_new = standalone->tools.compiler.missing_features;
    device_t device;
    TRY(target_find_device(target, arguments->device, 0, &device));
    if (!device.name[0] && !platform->find_simulator)
        return UNAVAILABLE;
    if (!device.name[0])
        log_info("%s, so this is a reduced run on the simulator", failure_message());
    if (device.features & too_new)
        log_warning("this kit's compiler is too old for some features of %s", device.name);
    const architecture_t *arch = target->generator->architectures;
    if (arguments->arch || !device.name[0])
        TRY(find_architecture(target, arguments->arch ? arguments->arch : "sm_89", &arch));
    while (!arguments->arch && device.name[0] && arch[1].name &&
           (arch->features & too_new || !platform->supports(&device, arch->features)))
        arch++;
    if (!device.name[0])
        TRY(platform->find_simulator(arch->features, &device));
    if (arch->features & too_new || !platform->supports(&device, arch->features))
        return FAIL(UNAVAILABLE, "%s cannot run %s kernels", device.name, arch->name);
    standalone_tuner_set_device(standalone, &device, arch);
    return OK;
}

/* opscope-gen skips these on the simulator, but a reduced run exists to test the kit itself. */
static status_t report_selftests(standalone_tuner_t *standalone, json_t *report, size_t *failures) {
    json_t *outcomes = json_array();
    json_object_set_new(report, "gates", outcomes);
    const bool is_simulated = standalone->tuner.device.is_simulated;
    standalone->tuner.device.is_simulated = false;
    const status_t status = run_selftests(&standalone->tuner, outcomes);
    standalone->tuner.device.is_simulated = is_simulated;
    *failures += (size_t)__builtin_popcount(standalone->tuner.failed_selftests);
    return status;
}

/* The runtime silently falls back to the PTX if the driver refuses a cubin, so the report says
 * which was loaded. */
static status_t report_loaded_form(const standalone_tuner_t *standalone, json_t *report) {
    problem_t problem;
    TRY(family_problem(&families[0], standalone->tuner.arch, 16, 128, &problem));
    const candidate_t candidate = cuda_generator.untuned(&problem);
    SCOPED(device_context_close) device_context_t device_context = {0};
    SCOPED(library_plan_free) library_plan_t plan = {0};
    SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
    TRY(device_context_open(&cuda_platform, &standalone->tuner.device, &device_context));
    TRY(build_plan(&standalone->tuner, &problem, &candidate, &plan));
    TRY(loaded_plan_create(&device_context, &cuda_backend, &plan, problem.n, problem.k, &loaded));
    const bool is_text = ((const cuda_session_t *)device_context.session.state)->has_loaded_text;
    if (is_text && !device_context.device.is_simulated)
        log_warning("%s did not take the %s cubin, so only PTX is tried",
                    device_context.device.name, standalone->tuner.arch->name);
    json_object_set_new(report, "loaded", json_string(is_text ? "ptx" : "cubin"));
    return OK;
}

static status_t run_checks(const arguments_t *arguments, standalone_tuner_t *standalone,
                           json_t *report, size_t *failures) {
    const bool is_reduced =
        standalone->tuner.device.is_simulated || standalone->tuner.device.is_software;
    correctness_options_t correctness = arguments->correctness;
    if (!correctness.shares)
        correctness.shares = is_reduced && !correctness.families ? 8 : 1;
    TRY(report_selftests(standalone, report, failures));
    TRY(check_correctness(standalone, &correctness, report, failures));
    return standalone->tuner.target == &cuda_target ? report_loaded_form(standalone, report) : OK;
}

static status_t save_report(const json_t *report, const char *name) {
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(report, &text));
    return file_write(name, text.data, text.size);
}

static status_t run(int argc, char **argv, bool as_json) {
    const double start = clock_seconds();
    arguments_t arguments = {.output = "opscope-kit.json", .time_limit = INFINITY};
    TRY(read_arguments(argc, argv, &arguments));
    SCOPED(standalone_tuner_close) standalone_tuner_t standalone = {0};
    const target_t *target;
    TRY(choose_target(&arguments, &target));
    TRY(standalone_tuner_open(target, compiler_of(target), arguments.template_folder, &standalone));
    TRY(choose_device(&arguments, &standalone));
    standalone.limits.deadline = start + arguments.time_limit;
    const device_t *device = &standalone.tuner.device;
    json_auto_t *report = json_pack(
        "{s:i, s:s, s:o, s:s, s:s, s:i, s:s}", "version", REPORT_VERSION, "kit", PACKAGE_VERSION,
        "device", json_from_text(device->name), "arch", standalone.tuner.arch->name, "verified",
        device->is_simulated ? "simulator" : "device", "driver", (int)device->driver_version,
        "compiler", standalone.tools.compiler.driver);

    /* GPU time is expensive, so the report is saved even if the run fails. */
    size_t failures = 0;
    const status_t status = run_checks(&arguments, &standalone, report, &failures);
    if (status != OK)
        json_object_set_new(report, "error", json_from_text(failure_message()));
    json_object_set_new(report, "passed", json_boolean(status == OK && failures == 0));
    json_object_set_new(report, "seconds", json_real(clock_seconds() - start));
    TRY(save_report(report, arguments.output));
    SCOPED(buffer_free) buffer_t text = {0};
    buffer_printf(&text, "%s, %s: %.0f kernels tried on synthetic weights.\nWrote %s.\n",
                  device->name, standalone.tuner.arch->name,
                  json_number_of(json_object_get(report, "formats"), "tried"), arguments.output);
    if (!as_json)
        TRY(print_text(&text));
    if (status != OK)
        return FAIL(status, "%s", json_text_of(report, "error"));
    if (failures)
        return FAIL(CHECK_FAILED, "%zu kernels or self-tests failed or were cut off; see %s",
                    failures, arguments.output);
    return as_json ? print_json(report) : OK;
}

int main(int argc, char **argv) {
    for (size_t i = 0; target_at(i); i++)
        serve_if_worker_for(target_at(i), compiler_of(target_at(i)), argc, argv);
    const bool as_json = wants_json(argc, argv);
    return finish_program("opscope-kit", as_json, run(argc, argv, as_json));
}
