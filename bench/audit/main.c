/* opscope-audit: checks each family's winners for what costs speed on a GPU. It needs no GPU, only
 * ptxas, nvdisasm and the simulator's counters. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "bench/audit/sass.h"
#include "bench/kit/families.h"
#include "bench/kit/standalone_tuner.h"
#include "cli/option_values.h"
#include "cli/program.h"
#include "device/cuda/devices.h"
#include "gen/cuda/kernel.h"
#include "tuner/timing/cuda_profile.h"
#include "tuner/timing/kernel_report.h"
#include "tuner/worker/loaded_plan.h"

enum { SMALL_BATCH = 16, SAMPLED_BLOCKS = 4 };
static const double max_traffic = 1.05, min_wide_share = 0.95;

typedef struct {
    const char *arch, *families, *template_folder, *cubin;
    raw_layout_t shape;
    batch_list_t batches;
    effort_t effort;
} arguments_t;

/* Of all a plan's steps, except where said. */
typedef struct {
    size_t registers, local_bytes, conflicts, launches;
    bool could_be_one_launch; /* X is read as it is, and the format has one part */
    bool is_serialized;       /* ptxas made a wgmma wait for the one before */
    bool leaves_sms_idle;
    size_t blocks;     /* of the GEMM that has fewest */
    double traffic;    /* sectors of the weights, over their size */
    double wide_share; /* bytes that 16-byte loads bring in one pass, over those of the codes */
    mainloop_t loop;   /* of the first GEMM */
} findings_t;

static bool is_gemm(const plan_descriptor_t *descriptor, size_t step) {
    return strstr(descriptor->symbols[step], "_gemm");
}

static size_t code_bytes_of(const problem_t *problem) {
    part_shape_t shapes[MAX_PARTS];
    size_t bytes = 0;
    for (size_t i = format_parts(&problem->format, problem->n, problem->k, shapes); i-- > 0;)
        bytes += shapes[i].n * stored_cols(&shapes[i]) *
                 (shapes[i].encoding.bits + 2u * shapes[i].encoding.sparse) / 8;
    return bytes;
}

static status_t read_counters(const problem_t *problem, const device_context_t *simulator,
                              const test_fixture_t *fixture, const library_plan_t *plan,
                              size_t batch, findings_t *out) {
    const buffer_t *packed = &fixture->packed[SYNTHETIC_WEIGHTS];
    SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
    SCOPED(guarded_buffer_free) guarded_buffer_t weights = {0};
    TRY(loaded_plan_create(simulator, &cuda_backend, plan, fixture->n, fixture->k, &loaded));
    TRY(guarded_buffer_create(simulator, packed->data, packed->size, FOR_INPUT, &weights));
    loaded.op.weights = weights.bytes;
    plan_profile_t profile;
    TRY(profile_plan(simulator, &loaded.op, plan, batch,
                     batch <= SMALL_BATCH ? SIZE_MAX : SAMPLED_BLOCKS, &profile));
    out->blocks = SIZE_MAX;
    out->could_be_one_launch =
        problem->io_type != OPSCOPE_F32 && problem->activations.kind == ACTIVATIONS_FLOAT &&
        problem->format.structure == STRUCTURE_SINGLE && !problem->format.base.gathered;
    for (size_t i = 0; i < profile.step_count; i++) {
        const step_profile_t *step = &profile.steps[i];
        const double grid_scale =
            step->blocks ? (double)step->blocks / (double)step->counters.blocks : 0;
        out->registers = max_size(out->registers, step->resources.registers);
        out->local_bytes += step->resources.stack_bytes + step->resources.spill_store_bytes;
        out->launches += step->blocks > 0;
        out->is_serialized |= step->resources.serializes_wgmma;
        out->conflicts += step->counters.main_loop_bank_conflicts;
        out->traffic +=
            32 * grid_scale * (double)step->weight_traffic.sectors / (double)packed->size;
        if (!is_gemm(&plan->generated.descriptor, i))
            continue;
        out->blocks = min_size(out->blocks, step->grid_blocks);
        out->wide_share += grid_scale / (double)step->m_tiles *
                           (double)step->weight_traffic.wide_bytes / (double)code_bytes_of(problem);
    }
    return OK;
}

static bool leaves_sms_idle(const problem_t *problem, const candidate_t *candidate, size_t batch) {
    cuda_kernel_t kernels[MAX_PARTS];
    for (size_t i = cuda_kernels(problem, candidate, kernels); i-- > 0;)
        if (!fills_device(&kernels[i], batch))
            return true;
    return false;
}

static status_t read_sass(const standalone_tuner_t *standalone, const library_plan_t *plan,
                          findings_t *out) {
    const opscope_module module = cuda_object_module(&plan->objects[0]);
    path_t cubin;
    TRY(path_printf(&cubin, "%s/kernel.cubin", standalone->store.folder.text));
    TRY(file_write(cubin.text, module.binary, module.binary_size));
    AUTO_FREE mainloop_t *loops = NULL;
    size_t count;
    TRY(read_mainloops(cubin.text, &loops, &count));
    for (size_t i = 0; i < count; i++)
        if (strstr(loops[i].kernel, "_gemm"))
            out->loop = loops[i];
    return OK;
}

/* Where fp8 is not native it becomes f16, in our templates or in ptxas. wgmma's opcode has its N.
 */
static bool has_intended_opcode(const problem_family_t *family, const architecture_t *arch,
                                const char *opcode) {
    const char *mma = family->instruction;
    if (has_wgmma(arch))
        return opcode[0] == mma[0] && strncmp(opcode + 1, "GMMA", 4) == 0 &&
               !strstr(opcode, ".SP") == !strstr(mma, ".SP") &&
               !strstr(opcode, ".BF16") == !strstr(mma, ".BF16");
    const bool is_lowered = mma[0] == 'Q' && !has_native_fp8(arch, false);
    return strcmp(opcode, cuda_sm(arch) < 80 ? "" : is_lowered ? "HMMA.16816.F32" : mma) == 0;
}

static json_t *list_faults(const problem_family_t *family, const architecture_t *arch, size_t batch,
                           const findings_t *findings) {
    const bool is_small = batch <= SMALL_BATCH;
    const struct {
        bool holds;
        const char *fault;
    } rules[] = {
        {findings->local_bytes == 0, "local memory"},
        {findings->conflicts == 0, "bank conflicts"},
        {findings->wide_share >= min_wide_share, "narrow loads"},
        {!is_small || findings->traffic <= max_traffic, "weights read again"},
        {!is_small || !findings->leaves_sms_idle, "idle SMs"},
        {!is_small || findings->launches == 1 || !findings->could_be_one_launch, "a second launch"},
        {!findings->is_serialized, "serialized wgmma"},
        {batch < SMALL_BATCH || has_intended_opcode(family, arch, findings->loop.mma_opcode),
         "another instruction"}};
    json_t *faults = json_array();
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (!rules[i].holds)
            json_array_append_new(faults, json_string(rules[i].fault));
    return faults;
}

static json_t *describe_loop(const mainloop_t *loop) {
    return json_pack("{s:s, s:s, s:I, s:I}", "kernel", loop->kernel, "opcode", loop->mma_opcode,
                     "instructions", (json_int_t)loop->instructions, "mma",
                     (json_int_t)loop->mma_count);
}

static status_t audit_family(standalone_tuner_t *standalone, const device_context_t *simulator,
                             const arguments_t *arguments, const problem_family_t *family,
                             json_t *rows) {
    problem_t problem;
    SCOPED(test_fixture_free) test_fixture_t fixture = {0};
    TRY(family_problem(family, standalone->tuner.arch, arguments->shape.rows, arguments->shape.cols,
                       &problem));
    TRY(create_synthetic_fixture(standalone, &problem, &fixture));
    for (size_t i = 0; i < arguments->batches.count; i++) {
        const size_t batch = arguments->batches.sizes[i];
        search_result_t result;
        findings_t findings = {0};
        SCOPED(library_plan_free) library_plan_t plan = {0};
        TRY(standalone_tuner_search(standalone, &problem, &fixture, batch, &result, &plan));
        TRY(read_counters(&problem, simulator, &fixture, &plan, batch, &findings));
        TRY(read_sass(standalone, &plan, &findings));
        findings.leaves_sms_idle = leaves_sms_idle(&problem, &result.winner, batch);
        json_t *row = describe_loop(&findings.loop);
        json_object_update_new(
            row,
            json_pack("{s:s, s:I, s:s, s:I, s:I, s:I, s:o, s:o, s:I, s:o}", "family", family->name,
                      "batch", (json_int_t)batch, "kernel", plan.name, "registers",
                      (json_int_t)findings.registers, "local_bytes",
                      (json_int_t)findings.local_bytes, "conflicts", (json_int_t)findings.conflicts,
                      "wide_share", json_from_number(findings.wide_share), "traffic",
                      json_from_number(findings.traffic), "blocks", (json_int_t)findings.blocks,
                      "faults", list_faults(family, problem.arch, batch, &findings)));
        json_array_append_new(rows, row);
    }
    return OK;
}

static status_t audit_families(const arguments_t *arguments, json_t *rows) {
    const architecture_t *arch;
    device_t simulated;
    SCOPED(standalone_tuner_close) standalone_tuner_t standalone = {0};
    SCOPED(device_context_close) device_context_t simulator = {0};
    TRY(require_family(arguments->families));
    TRY(find_architecture(&cuda_target, arguments->arch, &arch));
    TRY(standalone_tuner_open(&cuda_target, &cuda_backend, arguments->template_folder,
                              &standalone));
    TRY(cuda_find_simulator(arch->features, &simulated));
    TRY(device_context_open(&cuda_platform, &simulated, &simulator));
    standalone_tuner_set_device(&standalone, &simulated, arch);
    standalone.limits.effort = arguments->effort;
    for (const problem_family_t *family = families; family->name; family++) {
        if (!family_matches(family, arguments->families))
            continue;
        log_progress(0, "auditing %s", family->name);
        TRY(with_context(family->name,
                         audit_family(&standalone, &simulator, arguments, family, rows)));
    }
    return OK;
}

static status_t audit_cubin(const char *cubin, json_t *rows) {
    AUTO_FREE mainloop_t *loops = NULL;
    size_t count;
    TRY(with_context(cubin, read_mainloops(cubin, &loops, &count)));
    for (size_t i = 0; i < count; i++)
        json_array_append_new(rows, describe_loop(&loops[i]));
    return OK;
}

static void write_row(const json_t *row, buffer_t *out) {
    const double traffic = json_number_of(row, "traffic"), mma = json_number_of(row, "mma");
    if (json_object_get(row, "family")) {
        buffer_printf(out, "%-19s %3.0f %4.0f %5.0f %9.0f %6.1f%% ", json_text_of(row, "family"),
                      json_number_of(row, "batch"), json_number_of(row, "registers"),
                      json_number_of(row, "local_bytes"), json_number_of(row, "conflicts"),
                      100 * json_number_of(row, "wide_share"));
        buffer_printf(out, "%7.3f %6.0f ", traffic, json_number_of(row, "blocks"));
    }
    if (mma > 0)
        buffer_printf(out, "%-29s %7.2f  ", json_text_of(row, "opcode"),
                      json_number_of(row, "instructions") / mma);
    else
        buffer_printf(out, "%-29s %7s  ", "none", "-");
    buffer_printf(out, "%s", json_text_of(row, "kernel"));
    size_t i;
    const json_t *fault;
    json_array_foreach(json_object_get(row, "faults"), i, fault) {
        buffer_printf(out, "  FAULT: %s", json_string_value(fault));
    }
    buffer_printf(out, "\n");
}

static status_t run(int argc, char **argv, bool as_json, size_t *faults) {
    arguments_t arguments = {.arch = "sm_80",
                             .shape = {.rows = 4096, .cols = 4096},
                             .batches = {3, {1, 16, 512}},
                             .effort = EFFORT_NORMAL};
    const option_t options[] = {
        {"arch", 0, "ARCH", "what to compile for (sm_80)", .text = &arguments.arch},
        {"family", 0, "GLOB", "only these families", .text = &arguments.families},
        {"shape", 0, "RxC", "the matrix (4096x4096)", .parse = parse_shape, &arguments.shape},
        {"batch", 0, "LIST", "the sizes of M (1,16,512)", .parse = parse_batches,
         &arguments.batches},
        {"effort", 0, "LEVEL", "quick, normal or exhaustive (normal)", .parse = parse_effort,
         &arguments.effort},
        {"template-dir", 0, "DIR", "templates to use in place of the built-in ones",
         .text = &arguments.template_folder},
        {"cubin", 0, "PATH", "only count the main loops of this file's kernels",
         .text = &arguments.cubin},
        {0}};
    operands_t rest;
    TRY(parse_arguments(
        &(program_t){"opscope-audit",
                     "Usage: opscope-audit [OPTION]...\n"
                     "Checks each family's winners for what costs speed on a GPU. It "
                     "exits 1 if it finds any.",
                     options, 0},
        argc, argv, &rest));
    json_auto_t *rows = json_array();
    TRY(arguments.cubin ? audit_cubin(arguments.cubin, rows) : audit_families(&arguments, rows));

    SCOPED(buffer_free) buffer_t text = {0};
    if (!arguments.cubin)
        buffer_printf(&text,
                      "%s, %zu x %zu. Counters are simulated; nothing was timed.\n"
                      "family                M regs local conflicts 16-byte traffic blocks ",
                      arguments.arch, arguments.shape.rows, arguments.shape.cols);
    buffer_printf(&text, "%-29s per mma  kernel\n", "instruction");
    size_t i;
    const json_t *row;
    json_array_foreach(rows, i, row) {
        write_row(row, &text);
        *faults += json_array_size(json_object_get(row, "faults"));
    }
    json_auto_t *report = json_pack("{s:i, s:O}", "version", REPORT_VERSION, "kernels", rows);
    return as_json ? print_json(report) : print_text(&text);
}

int main(int argc, char **argv) {
    serve_if_worker_for(&cuda_target, &cuda_backend, argc, argv);
    const bool as_json = wants_json(argc, argv);
    size_t faults = 0;
    const int code = finish_program("opscope-audit", as_json, run(argc, argv, as_json, &faults));
    return code == OK && faults ? CHECK_FAILED : code;
}
