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
    bool verify, bench, prints_simulator_folder;
    batch_list_t batches;
} arguments_t;

static status_t parse_io_types(const char *text, void *bits) {
    opscope_type type;
    TRY(parse_io_type(text, &type));
    *(uint64_t *)bits = 1u << type;
    return OK;
}

// clang-format off
static const char usage[] =
    "Usage: opscope-run BUNDLE --input X.npy --output Y.npy [OPTION]...\n"
    "       opscope-run BUNDLE --verify | --bench | --decode W.npy [OPTION]...\n"
    "Runs, verifies or times a bundle that opscope-gen wrote. It needs no compiler, so use it\n"
    "to check a bundle on the machine that will run it. Defaults are in parentheses.\n"
    "\n"
    "Examples:\n"
    "  # Check a bundle that was made on another machine\n"
    "  opscope-run model.opscope --verify\n"
    "  # Time decoding (M = 1) and a prompt of 64 tokens\n"
    "  opscope-run model.opscope --bench --batch 1,64\n"
    "  # Compute Y = X W^T, where X is M x K\n"
    "  opscope-run w.opscope --input x.npy --output y.npy";
// clang-format on

static status_t read_arguments(int argc, char **argv, arguments_t *out) {
    const option_t options[] = {
        OPTION_GROUP("What to do (give one)"),
        {"input", 0, "X.npy", "multiply these activations, M x K, by the weights",
         .text = &out->input},
        {"output", 'o', "Y.npy", "with --input, where to write the result, M x N, as f32",
         .text = &out->output},
        {"verify", 0, NULL, "check the files' checksums, and every kernel that runs here",
         .set = &out->verify},
        {"bench", 0, NULL, "time each kernel, and one pass through all the tensors",
         .set = &out->bench},
        {"decode", 0, "W.npy", "write the dequantized weights, N x K, as f32",
         .text = &out->decoded},
        {"simulator-folder", 0, NULL,
         "print the folder of the simulator's libcuda; needs no BUNDLE",
         .set = &out->prints_simulator_folder},

        OPTION_GROUP("Which tensors and kernels"),
        {"name", 0, "TENSOR",
         "the tensor to use, if there are several; --verify and --bench also take a glob (all)",
         .text = &out->bundle.name},
        {"batch", 0, "LIST", "the values of M that --bench times (" DEFAULT_BATCHES_TEXT ")",
         .parse = parse_batches, &out->batches},
        {"kernels", 0, "DIR",
         "take the kernels from this library or bundle. BUNDLE may then be a folder of weights "
         "alone, or a weights.opw",
         .text = &out->bundle.kernels},
        {"io-type", 0, "TYPE",
         "the kernels' type of X and Y, if there are several: f32, f16 or bf16 (f32; on CUDA, f16)",
         .parse = parse_io_types, &out->bundle.io_types},

        OPTION_GROUP("Hardware"),
        {"target", 0, "NAME", "cpu, cuda or vulkan (the bundle's first)",
         .text = &out->bundle.target},
        {"arch", 0, "ARCH", "which of the bundle's architectures (the best that runs here)",
         .text = &out->bundle.arch},
        {"device", 0, "N", "which GPU (0; on CUDA with no GPU, the simulator)",
         .parse = parse_device, &out->bundle.device},
        {"threads", 0, "N", "the number of threads (one for each CPU)", .parse = parse_threads,
         &out->bundle.threads},
        {0}};
    operands_t operands;
    TRY(parse_arguments(&(program_t){"opscope-run", usage, options, 1}, argc, argv, &operands));
    if (out->prints_simulator_folder)
        return OK;
    if (operands.count == 0)
        return FAIL(BAD_INPUT,
                    "no bundle was given; name the folder that opscope-gen wrote, or see --help");
    out->bundle.folder = operands.items[0];
    out->bundle.check_all_files = out->verify;
    out->bundle.decode_only = out->decoded;
    if (!out->input != !out->output)
        return FAIL(BAD_INPUT,
                    "--input and --output go together: give both --input X.npy and --output Y.npy");
    if (!!out->input + !!out->decoded + out->verify + out->bench != 1)
        return FAIL(BAD_INPUT,
                    "say what to do, with exactly one of --input X.npy --output Y.npy, --verify, "
                    "--bench and --decode W.npy");
    return OK;
}

static status_t check_files(const arguments_t *arguments) {
    const path_argument_t files[] = {{"the bundle", arguments->bundle.folder, BUNDLE_FOLDER},
                                     {"--kernels", arguments->bundle.kernels, BUNDLE_FOLDER},
                                     {"--input", arguments->input, FILE_READ},
                                     {"--output", arguments->output, FILE_ARRAY},
                                     {"--decode", arguments->decoded, FILE_ARRAY}};
    return check_output_paths(files, COUNT_OF(files));
}

static status_t run_action(const arguments_t *arguments, const loaded_bundle_t *bundle,
                           json_t **report, buffer_t *text) {
    if (arguments->input)
        return bundle_multiply(bundle, arguments->input, arguments->output, report, text);
    if (arguments->decoded)
        return bundle_decode(bundle, arguments->decoded, report, text);
    return arguments->verify ? bundle_verify(bundle, report, text)
                             : bundle_bench(bundle, &arguments->batches, report, text);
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
    arguments_t arguments = {.bundle.threads = opscope_cpu_count(), .batches = DEFAULT_BATCHES};
    TRY(read_arguments(argc, argv, &arguments));
    if (arguments.prints_simulator_folder)
        return print_simulator_folder(as_json);
    TRY(check_files(&arguments));
    SCOPED(bundle_unload) loaded_bundle_t bundle = {0};
    TRY(bundle_load(&arguments.bundle, &bundle));
    json_auto_t *report = NULL;
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(run_action(&arguments, &bundle, &report, &text));
    return as_json ? print_json(report) : print_text(&text);
}

int main(int argc, char **argv) {
    const bool as_json = wants_json(argc, argv);
    return finish_program("opscope-run", as_json, run(argc, argv, as_json));
}
