/* opscope-run: uses, checks and times a bundle, with no compiler. */
#include <string.h>

#include "cli/opened.h"
#include "cli/program.h"
#include "runtime/cpu.h"

typedef struct {
    const char *folder, *name, *target, *arch;
    const char *input, *output, *decoded;
    bool verify, bench;
    size_t threads;
    batch_list batches;
} arguments;

static status check_target(const char *name) {
    size_t index;
    TRY(parse_word(name, (const char *const[]){"cpu", "c", "cuda", "ptx", "vulkan", "spirv", NULL},
                   &index));
    return index < 2 ? OK
                     : FAIL(UNAVAILABLE, "this build has no %s backend; use --target cpu", name);
}

static status read_arguments(int argc, char **argv, arguments *out) {
    const option options[] = {
        {"input", 0, "X.npy", "multiply these rows by the weights", .text = &out->input},
        {"output", 'o', "Y.npy", "and write the result here, as f32", .text = &out->output},
        {"decode", 0, "W.npy", "write the weights that the bundle holds", .text = &out->decoded},
        {"verify", 0, NULL, "check the files, and every kernel on this machine",
         .set = &out->verify},
        {"bench", 0, NULL, "time the kernels", .set = &out->bench},
        {"batch", 0, "LIST", "the sizes of M to time (1,8,64,512)", .parse = parse_batches,
         &out->batches},
        {"name", 0, "TENSOR", "which tensor; a glob for --verify and --bench (all)",
         .text = &out->name},
        {"target", 0, "T", "where to run (cpu)", .text = &out->target},
        {"arch", 0, "ARCH", "which of the bundle's architectures (the best that runs)",
         .text = &out->arch},
        {"threads", 0, "N", "threads to use (one for each CPU)", .parse = parse_threads,
         &out->threads},
        {0}};
    const program self = {"opscope-run",
                          "Usage: opscope-run BUNDLE --input X.npy --output Y.npy | --decode W.npy "
                          "| --verify | --bench\n"
                          "Runs a bundle that opscope-gen wrote. Defaults are in parentheses.",
                          options, 1};
    operands rest;
    TRY(parse_arguments(&self, argc, argv, &rest));
    if (rest.count == 0)
        return FAIL(BAD_INPUT, "no bundle was given; see opscope-run --help");
    out->folder = rest.items[0];
    if (!out->input != !out->output)
        return FAIL(BAD_INPUT, "--input and --output go together");
    if (!!out->input + !!out->decoded + out->verify + out->bench != 1)
        return FAIL(BAD_INPUT,
                    "give exactly one of --input with --output, --decode, --verify and --bench");
    return about("--target", check_target(out->target));
}

static status act(const arguments *given, const opened_bundle *bundle, json_t **report,
                  buffer *text) {
    if (given->input)
        return bundle_multiply(bundle, given->input, given->output, report, text);
    if (given->decoded)
        return bundle_decode(bundle, given->decoded, report, text);
    return given->verify ? bundle_verify(bundle, report, text)
                         : bundle_bench(bundle, &given->batches, report, text);
}

static status run(int argc, char **argv, bool as_json) {
    arguments given = {.target = "cpu", .threads = opscope_cpu_count(), .batches = DEFAULT_BATCHES};
    TRY(read_arguments(argc, argv, &given));
    const opscope_device device = {
        .size = sizeof device, .threads = (uint32_t)given.threads, .arch = given.arch};
    SCOPED(bundle_close) opened_bundle bundle = {0};
    TRY(bundle_open(given.folder, &device, given.name, given.verify, &bundle));
    json_auto_t *report = NULL;
    SCOPED(buffer_free) buffer text = {0};
    TRY(act(&given, &bundle, &report, &text));
    return as_json ? print_json(report) : print_text(&text);
}

int main(int argc, char **argv) {
    const bool as_json = wants_json(argc, argv);
    return finish("opscope-run", as_json, run(argc, argv, as_json));
}
