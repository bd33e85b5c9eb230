/* opscope-kit: everything that only a GPU can tell, in one command. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "bench/kit/benchmark.h"
#include "bench/kit/correctness.h"
#include "bench/kit/families.h"
#include "cli/program.h"
#include "config.h"
#include "runtime/cuda_executor.h"
#include "tuner/search/plans.h"
#include "tuner/search/selftests.h"
#include "tuner/timing/kernel_report.h"
#include "tuner/worker/loaded_plan.h"

/* Nothing new is begun after this, which leaves a minute of eight to finish in. */
static const double working_seconds = 420;

typedef struct {
    const char *target, *arch, *output, *template_folder, *families;
    size_t device;
    trial_choice_t trials;
    raw_layout_t shape;
    batch_list_t batches;
    bool skips_speeds;
} arguments_t;

static status_t parse_share(const char *text, void *into) {
    trial_choice_t *out = into;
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
        {"family", 0, "GLOB", "only these families, and no other formats", .text = &out->families},
        {"share", 0, "I/N", "verify only this share of the formats (1/1; with no GPU, 1/8)",
         .parse = parse_share, &out->trials},
        {"shape", 0, "RxC", "the matrix to tune for (4096x4096; with no GPU, 256x512)",
         .parse = parse_shape, &out->shape},
        {"batch", 0, "LIST", "the sizes of M to tune for (1,16,512; with no GPU, 16)",
         .parse = parse_batches, &out->batches},
        {"no-speeds", 0, NULL, "stop after verifying", .set = &out->skips_speeds},
        {"template-dir", 0, "DIR", "templates to use in place of the built-in ones",
         .text = &out->template_folder},
        {0}};
    const program_t self = {
        "opscope-kit",
        "Usage: opscope-kit [OPTION]...\n"
        "Runs the gates, verifies every format on the GPU, and tunes and times each family. On "
        "CUDA\n"
        "it compares with the simulator and cuBLAS. With no GPU it does less, on the simulator or\n"
        "on a software Vulkan driver.",
        options, 0};
    operands_t rest;
    TRY(parse_arguments(&self, argc, argv, &rest));
    return require_family(out->families);
}

/* NULL for the CPU, whose compiler the kit does without. */
static const backend_t *compiler_of(const target_t *subject) {
#ifdef WITH_VULKAN
    if (subject == &vulkan_target)
        return &vulkan_backend;
#endif
    return subject == &cuda_target ? &cuda_backend : NULL;
}

static bool has_gpu(const char *name, const target_t **subject) {
    device_t found;
    return target_find(name, subject) == OK &&
           (*subject)->platform->find_device(0, 0, &found) == OK && !found.is_software &&
           !found.is_simulated;
}

static status_t choose_target(const arguments_t *given, const target_t **out) {
    if (!given->target && !has_gpu("cuda", out) && has_gpu("vulkan", out))
        return OK;
    TRY(target_find(given->target ? given->target : "cuda", out));
    return compiler_of(*out) ? OK
                             : FAIL(BAD_INPUT, "the kit is for GPUs; use --target cuda or vulkan");
}

static status_t choose_device(const arguments_t *given, rig_t *self) {
    const target_t *subject = self->run.target;
    const platform_t *kind = subject->platform;
    const uint64_t too_new = self->tools.compiler.missing_features;
    device_t found;
    TRY(target_find_device(subject, given->device, 0, &found));
    if (!found.name[0] && !kind->find_simulator)
        return UNAVAILABLE;
    if (!found.name[0])
        log_info("%s, so this is a reduced run on the simulator", failure_message());
    if (found.features & too_new)
        log_warning("this kit's compiler is too old for some features of %s", found.name);
    const architecture_t *arch = subject->generator->architectures;
    if (given->arch || !found.name[0])
        TRY(find_architecture(subject, given->arch ? given->arch : "sm_89", &arch));
    while (!given->arch && found.name[0] && arch[1].name &&
           (arch->features & too_new || !kind->supports(&found, arch->features)))
        arch++;
    if (!found.name[0])
        TRY(kind->find_simulator(arch->features, &found));
    if (arch->features & too_new || !kind->supports(&found, arch->features))
        return FAIL(UNAVAILABLE, "%s cannot run %s kernels", found.name, arch->name);
    rig_aim(self, &found, arch);
    return OK;
}

/* opscope-gen spares the simulator these, but a reduced run is there to try the kit itself. */
static status_t run_gates(rig_t *self, json_t *report, size_t *failures) {
    json_t *gates = json_array();
    json_object_set_new(report, "gates", gates);
    const bool is_simulated = self->run.device.is_simulated;
    self->run.device.is_simulated = false;
    const status_t outcome = run_selftests(&self->run, gates);
    self->run.device.is_simulated = is_simulated;
    *failures += (size_t)__builtin_popcount(self->run.failed_selftests);
    return outcome;
}

/* The runtime turns to the PTX without a word if the driver refuses a cubin, which would otherwise
 * leave that unnoticed. */
static status_t report_image(const rig_t *self, json_t *report) {
    problem_t subject;
    TRY(family_problem(&families[0], self->run.arch, 16, 128, &subject));
    const candidate_t point = cuda_generator.untuned(&subject);
    SCOPED(device_context_close) device_context_t where = {0};
    SCOPED(library_plan_free) library_plan_t plan = {0};
    SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
    TRY(device_context_open(&cuda_platform, &self->run.device, &where));
    TRY(build_plan(&self->run, &subject, &point, &plan));
    TRY(loaded_plan_create(&where, &cuda_backend, &plan, subject.n, subject.k, &loaded));
    const bool is_text = ((const cuda_session_t *)where.session.state)->has_loaded_text;
    if (is_text && !where.device.is_simulated)
        log_warning("%s did not take the %s cubin, so only PTX is tried", where.device.name,
                    self->run.arch->name);
    json_object_set_new(report, "loaded", json_string(is_text ? "ptx" : "cubin"));
    return OK;
}

static status_t run_stages(const arguments_t *given, rig_t *self, json_t *report,
                           size_t *failures) {
    const bool is_reduced = self->run.device.is_simulated || self->run.device.is_software;
    trial_choice_t trials = given->trials;
    trials.families = given->families;
    if (!trials.shares)
        trials.shares = is_reduced && !given->families ? 8 : 1;
    speed_choice_t speeds = {given->families, given->shape.rows, given->shape.cols, given->batches,
                             given->output};
    if (!speeds.rows) {
        speeds.rows = is_reduced ? 256 : 4096;
        speeds.cols = is_reduced ? 512 : 4096;
    }
    if (!speeds.batches.count)
        speeds.batches = is_reduced ? (batch_list_t){1, {16}} : (batch_list_t){3, {1, 16, 512}};
    if (is_reduced) {
        speeds.families = given->families ? given->families : "*int4-g128";
        self->limits.effort = EFFORT_QUICK;
    }
    TRY(run_gates(self, report, failures));
    TRY(save_report(report, given->output));
    TRY(run_trials(self, &trials, report, failures));
    TRY(save_report(report, given->output));
    if (self->run.target == &cuda_target)
        TRY(report_image(self, report));
    return given->skips_speeds ? OK : run_speeds(self, &speeds, report, failures);
}

static void summarize(const json_t *report, buffer_t *out) {
    buffer_printf(out, "%s, %s: %.0f kernels tried on patterns.\n", json_text_of(report, "device"),
                  json_text_of(report, "arch"),
                  json_number_of(json_object_get(report, "formats"), "tried"));
    size_t i;
    const json_t *each;
    json_array_foreach(json_object_get(json_object_get(report, "speeds"), "kernels"), i, each) {
        if (json_object_get(each, "error"))
            continue;
        buffer_printf(out, "%-20s M = %-4.0f %-44s", json_text_of(each, "family"),
                      json_number_of(each, "batch"), json_text_of(each, "kernel"));
        if (isnan(json_number_of(each, "microseconds")))
            buffer_printf(out, " not timed");
        else
            buffer_printf(out, " %9.1f us", json_number_of(each, "microseconds"));
        if (!isnan(json_number_of(each, "share_of_bandwidth")))
            buffer_printf(out, " %4.0f%% of bandwidth",
                          100 * json_number_of(each, "share_of_bandwidth"));
        if (!isnan(json_number_of(each, "times_cublas")))
            buffer_printf(out, " %5.2fx cuBLAS f16", json_number_of(each, "times_cublas"));
        buffer_printf(out, "\n");
    }
}

static status_t run(int argc, char **argv, bool as_json) {
    const double start = clock_seconds();
    arguments_t given = {.output = "opscope-kit.json"};
    TRY(read_arguments(argc, argv, &given));
    SCOPED(rig_close) rig_t self = {0};
    const target_t *subject;
    TRY(choose_target(&given, &subject));
    TRY(rig_open(subject, compiler_of(subject), given.template_folder, &self));
    TRY(choose_device(&given, &self));
    self.limits.deadline = start + working_seconds;
    const device_t *where = &self.run.device;
    json_auto_t *report =
        json_pack("{s:i, s:s, s:o, s:s, s:s, s:i, s:s}", "version", REPORT_VERSION, "kit",
                  PACKAGE_VERSION, "device", json_from_text(where->name), "arch",
                  self.run.arch->name, "verified", where->is_simulated ? "simulator" : "device",
                  "driver", (int)where->driver_version, "compiler", self.tools.compiler.driver);

    /* Time on a GPU is dear, so whatever was learned is kept, even if the run breaks off. */
    size_t failures = 0;
    const status_t outcome = run_stages(&given, &self, report, &failures);
    if (outcome != OK)
        json_object_set_new(report, "error", json_from_text(failure_message()));
    json_object_set_new(report, "passed", json_boolean(outcome == OK && failures == 0));
    json_object_set_new(report, "seconds", json_real(clock_seconds() - start));
    TRY(save_report(report, given.output));
    SCOPED(buffer_free) buffer_t text = {0};
    summarize(report, &text);
    buffer_printf(&text, "Wrote %s.\n", given.output);
    if (!as_json)
        TRY(print_text(&text));
    if (outcome != OK)
        return FAIL(outcome, "%s", json_text_of(report, "error"));
    if (failures)
        return FAIL(CHECK_FAILED, "%zu kernels or gates did not pass; see %s", failures,
                    given.output);
    return as_json ? print_json(report) : OK;
}

int main(int argc, char **argv) {
    for (size_t i = 0; target_at(i); i++)
        serve_if_worker_for(target_at(i), compiler_of(target_at(i)), argc, argv);
    const bool as_json = wants_json(argc, argv);
    return finish_program("opscope-kit", as_json, run(argc, argv, as_json));
}
