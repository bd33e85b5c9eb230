/* opscope-run: uses, checks and times a bundle, with no compiler. */
#include "cli/output_paths.h"
#include "cli/program.h"
#include "cli/run_actions.h"
#include "cli/run_bench.h"
#include "device/cuda/devices.h"
#include "runtime/cpu.h"
#include "tuner/timing/kernel_report.h"

typedef struct {
    load_options_t bundle;
    const char *input, *output, *decoded;
    bool verify, bench, prints_folder;
    batch_list_t batches;
} arguments_t;

static status_t parse_io_types(const char *text, void *bits) {
    opscope_type type;
    TRY(parse_io_type(text, &type));
    *(uint64_t *)bits = 1u << type;
    return OK;
}

static status_t read_arguments(int argc, char **argv, arguments_t *out) {
    const option_t options[] = {
        {"input", 0, "X.npy", "multiply these rows by the weights", .text = &out->input},
        {"output", 'o', "Y.npy", "and write the result here, as f32", .text = &out->output},
        {"decode", 0, "W.npy", "write the weights that the bundle holds", .text = &out->decoded},
        {"verify", 0, NULL, "check the files, and every kernel on this machine",
         .set = &out->verify},
        {"bench", 0, NULL, "time the kernels, and a sweep of every tensor", .set = &out->bench},
        {"batch", 0, "LIST", "the sizes of M to time (1,8,64,512)", .parse = parse_batches,
         &out->batches},
        {"name", 0, "TENSOR", "which tensor; a glob for --verify and --bench (all)",
         .text = &out->bundle.name},
        {"kernels", 0, "DIR", "take the kernels from this library or bundle (the bundle's own)",
         .text = &out->bundle.kernels},
        {"io-type", 0, "TYPE", "f32, f16 or bf16, if the library has several (f32; f16 on cuda)",
         .parse = parse_io_types, &out->bundle.io_types},
        {"target", 0, "T", "cpu, cuda or vulkan (the bundle's first)", .text = &out->bundle.target},
        {"device", 0, "N", "which GPU (0; on cuda with none, the simulator)", .parse = parse_device,
         &out->bundle.device},
        {"arch", 0, "ARCH", "which of the bundle's architectures (the best that runs)",
         .text = &out->bundle.arch},
        {"threads", 0, "N", "threads to use (one for each CPU)", .parse = parse_threads,
         &out->bundle.threads},
        {"simulator-folder", 0, NULL, "print the folder of the stand-in CUDA driver, and exit",
         .set = &out->prints_folder},
        {0}};
    const program_t self = {
        "opscope-run",
        "Usage: opscope-run BUNDLE --input X.npy --output Y.npy | --decode W.npy "
        "| --verify | --bench\n"
        "Runs a bundle that opscope-gen wrote; or, with --kernels, a folder from\n"
        "--weights-only or a weights.opw. Defaults are in parentheses.",
        options, 1};
    operands_t rest;
    TRY(parse_arguments(&self, argc, argv, &rest));
    if (out->prints_folder)
        return OK;
    if (rest.count == 0)
        return FAIL(BAD_INPUT, "no bundle was given; see opscope-run --help");
    out->bundle.folder = rest.items[0];
    out->bundle.check_all_files = out->verify;
    out->bundle.decode_only = out->decoded;
    if (!out->input != !out->output)
        return FAIL(BAD_INPUT, "--input and --output go together");
    if (!!out->input + !!out->decoded + out->verify + out->bench != 1)
        return FAIL(BAD_INPUT,
                    "give exactly one of --input with --output, --decode, --verify and --bench");
    return OK;
}

static status_t check_files(const arguments_t *given) {
    const path_argument_t files[] = {{"the bundle", given->bundle.folder, FILE_READ},
                                     {"--input", given->input, FILE_READ},
                                     {"--output", given->output, FILE_ARRAY},
                                     {"--decode", given->decoded, FILE_ARRAY}};
    TRY(check_output_paths(files, COUNT_OF(files), given->bundle.folder));
    return given->bundle.kernels ? check_output_paths(files, COUNT_OF(files), given->bundle.kernels)
                                 : OK;
}

static status_t act(const arguments_t *given, const loaded_bundle_t *bundle, json_t **report,
                    buffer_t *text) {
    if (given->input)
        return bundle_multiply(bundle, given->input, given->output, report, text);
    if (given->decoded)
        return bundle_decode(bundle, given->decoded, report, text);
    return given->verify ? bundle_verify(bundle, report, text)
                         : bundle_bench(bundle, &given->batches, report, text);
}

static status_t print_simulator_folder(bool as_json) {
    path_t folder;
    TRY(find_simulator_folder(&folder));
    json_auto_t *report = json_pack("{s:i, s:o}", "version", REPORT_VERSION, "simulator_folder",
                                    json_from_text(folder.text));
    SCOPED(buffer_free) buffer_t text = {0};
    buffer_printf(&text, "%s\n", folder.text);
    return as_json ? print_json(report) : print_text(&text);
}

static status_t run(int argc, char **argv, bool as_json) {
    arguments_t given = {.bundle.threads = opscope_cpu_count(), .batches = DEFAULT_BATCHES};
    TRY(read_arguments(argc, argv, &given));
    if (given.prints_folder)
        return print_simulator_folder(as_json);
    TRY(check_files(&given));
    SCOPED(bundle_unload) loaded_bundle_t bundle = {0};
    TRY(bundle_load(&given.bundle, &bundle));
    json_auto_t *report = NULL;
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(act(&given, &bundle, &report, &text));
    return as_json ? print_json(report) : print_text(&text);
}

int main(int argc, char **argv) {
    const bool as_json = wants_json(argc, argv);
    return finish_program("opscope-run", as_json, run(argc, argv, as_json));
}
