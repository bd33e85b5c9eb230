/* opscope-probe: what structure a matrix has, and which format it would get. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "cli/import_options.h"
#include "cli/option_values.h"
#include "cli/probe_tensor.h"
#include "cli/program.h"
#include "probes/synthetic.h"
#include "report/text_probe.h"
#include "tuner/timing/kernel_report.h"
#include "weights/files/npy.h"
#include "weights/files/raw.h"
#include "weights/files/tensor_rows.h"

enum { SYNTHETIC_SIDE = 128 };

typedef struct {
    weights_request_t weights;
    probe_options_t probing;
    const char *kind, *output, *gap_input;
    size_t seed;
    operands_t operands;
} arguments_t;

static void arguments_free(arguments_t *arguments) {
    text_list_free(&arguments->weights.names);
    text_list_free(&arguments->weights.excluded);
    text_list_free(&arguments->weights.import_options.disregarded);
}

static status_t parse_pattern(const char *text, void *destination) {
    sparsity_pattern_t *out = destination;
    short_name_t kept = {0};
    const char *colon = strchr(text, ':');
    name_append(&kept, "%.*s", (int)strcspn(text, ":"), text);
    if (!colon || parse_whole_number(colon + 1, 1, MAX_SPARSITY_GROUP, &out->group) != OK ||
        parse_whole_number(kept.text, 1, out->group, &out->kept) != OK)
        return FAIL(BAD_INPUT, "'%s' is not N:M with 1 <= N <= M <= %d, such as 4:8", text,
                    MAX_SPARSITY_GROUP);
    return OK;
}

static status_t parse_seed(const char *text, void *destination) {
    return parse_whole_number(text, 0, SIZE_MAX - 1, destination);
}

// clang-format off
static const char usage[] =
    "Usage: opscope-probe [PATH [ROWS COLS]] [OPTION]...\n"
    "       opscope-probe --synth KIND --shape RxC [--seed S] -o FILE\n"
    "       opscope-probe --identity-gap IN OUT\n"
    "Measures the structure of the weights at PATH (rank, sparsity, outliers, quantization\n"
    "errors), and says which format opscope-gen would pick. It compiles nothing, so use it to\n"
    "settle on a --max-error before you tune. With no PATH it shows a table of synthetic\n"
    "matrices. ROWS and COLS are the shape of a raw file. Defaults are in parentheses.\n"
    "\n"
    "Examples:\n"
    "  # See which format wins, and why each other one lost\n"
    "  opscope-probe w.npy --explain\n"
    "  # See which formats some of a model's tensors would get with a larger error\n"
    "  opscope-probe model.safetensors --name '*.mlp.*' --max-error 0.1\n"
    "  # Make a matrix to try the other programs on\n"
    "  opscope-probe --synth sparse24 --shape 512x512 -o w.npy";
// clang-format on

static status_t read_arguments(int argc, char **argv, arguments_t *out) {
    weights_request_t *weights = &out->weights;
    const option_t options[] = {
        OPTION_GROUP("Which weights"),
        {"name", 0, "GLOB", "probe only these tensors; may be repeated",
         .parse = parse_repeated_text, &weights->names},
        {"exclude", 0, "GLOB", "leave these tensors out; may be repeated",
         .parse = parse_repeated_text, &weights->excluded},
        {"transpose", 0, NULL, "the file stores K x N, not N x K", .set = &weights->transpose},
        {"shape", 0, "RxC",
         "the rows and columns of a raw file, or of synthetic matrices (128x128)",
         .parse = parse_shape, &weights->raw},
        {"dtype", 0, "TYPE", "the element type of a raw file (f32)", .parse = parse_dtype,
         &weights->raw},

        OPTION_GROUP("What to measure"),
        {"max-error", 0, "E",
         "pick the smallest format with at most this relative error, as opscope-gen does (0.02)",
         .parse = parse_max_error, &out->probing.choice},
        {"explain", 0, NULL, "list each candidate format's size and error, and why it lost",
         .set = &out->probing.explain},
        {"nm", 0, "N:M", "also measure the error of N:M pruning, such as 4:8",
         .parse = parse_pattern, &out->probing.pattern},
        {"identity-gap", 0, "IN OUT",
         "print |OUT - IN| / |IN| for the activations that enter and leave a block; near 0, the "
         "block changes little",
         .text = &out->gap_input},

        OPTION_GROUP("Synthetic weights"),
        {"synth", 0, "KIND",
         "write a matrix of this kind, such as gaussian, lowrank or sparse24; the table that is "
         "shown with no PATH has them all",
         .text = &out->kind},
        {"seed", 0, "S", "the random seed (0)", .parse = parse_seed, &out->seed},
        {"output", 'o', "FILE", "the file to write: .npy if so named, else .bin",
         .text = &out->output},

        IMPORT_OPTION_ROWS(&weights->import_options),
        {0}};
    TRY(parse_arguments(&(program_t){"opscope-probe", usage, options, 3}, argc, argv,
                        &out->operands));
    const operands_t *operands = &out->operands;
    if (!out->kind != !out->output || (out->kind && (operands->count || out->gap_input)))
        return FAIL(
            BAD_INPUT,
            "--synth KIND and -o FILE go together: give both, and no PATH or --identity-gap");
    if (operands->count == 2 || (out->gap_input && operands->count == 0))
        return FAIL(BAD_INPUT, "give PATH, PATH ROWS COLS, or --identity-gap IN OUT");
    if (operands->count == 3) {
        TRY(with_context(
            "ROWS", parse_whole_number(operands->items[1], 1, MAX_DIMENSION, &weights->raw.rows)));
        TRY(with_context(
            "COLS", parse_whole_number(operands->items[2], 1, MAX_DIMENSION, &weights->raw.cols)));
    }
    if (weights->raw.type_name && !weights->raw.rows)
        return FAIL(BAD_INPUT, "--dtype describes a file with no header, so it needs --shape RxC");
    weights->path = operands->count ? operands->items[0] : NULL;
    return OK;
}

static status_t make_synthetic(const arguments_t *arguments, const char *kind, matrix_t *out) {
    const raw_layout_t *shape = &arguments->weights.raw;
    return synthesize(kind, shape->rows ? shape->rows : SYNTHETIC_SIDE,
                      shape->rows ? shape->cols : SYNTHETIC_SIDE, arguments->seed, out);
}

static status_t write_synthetic(const arguments_t *arguments, buffer_t *text) {
    SCOPED(matrix_free) matrix_t matrix = {0};
    TRY(make_synthetic(arguments, arguments->kind, &matrix));
    const char *extension = strrchr(arguments->output, '.');
    TRY(extension && strcmp(extension, ".npy") == 0
            ? npy_write(arguments->output, (const size_t[]){matrix.rows, matrix.cols}, 2,
                        matrix.values)
            : bin_write(arguments->output, &matrix));
    buffer_printf(text, "Wrote %s: %s, %zu x %zu.\n", arguments->output, arguments->kind,
                  matrix.rows, matrix.cols);
    return OK;
}

static status_t load_activations(const char *name, const raw_layout_t *raw, tensor_file_t *file,
                                 matrix_t *out) {
    TRY(tensor_file_open(name, raw, file));
    if (file->count != 1)
        return FAIL(BAD_INPUT, "%s holds %zu tensors; give a file of one", name, file->count);
    TRY(with_context(name, tensor_load(&file->tensors[0], out)));
    const row_reader_t reader = matrix_rows(out);
    return with_context(name, rows_require_finite(&reader));
}

static status_t probe_gap(const arguments_t *arguments, json_t *report, buffer_t *text) {
    SCOPED(tensor_file_close) tensor_file_t in_file = {0};
    SCOPED(tensor_file_close) tensor_file_t out_file = {0};
    SCOPED(matrix_free) matrix_t in = {0};
    SCOPED(matrix_free) matrix_t out = {0};
    TRY(load_activations(arguments->gap_input, &arguments->weights.raw, &in_file, &in));
    TRY(load_activations(arguments->weights.path, &arguments->weights.raw, &out_file, &out));
    double gap;
    TRY(probe_identity_gap(&in, &out, &gap));
    json_object_set_new(report, "identity_gap", json_from_number(gap));
    json_array_append_new(json_object_get(report, "tensors"),
                          json_pack("{s:o, s:I, s:I, s:o}", "name",
                                    json_from_text(in_file.tensors[0].name), "rows",
                                    (json_int_t)in.rows, "cols", (json_int_t)in.cols,
                                    "identity_gap", json_from_number(gap)));
    buffer_printf(text, "identity_gap %.6g\n", gap);
    return OK;
}

static status_t probe_file(const arguments_t *arguments, json_t *tensors, buffer_t *text) {
    SCOPED(selection_close) selection_t selection = {0};
    TRY(selection_open(&arguments->weights, &selection));
    for (size_t i = 0; i < selection.count; i++) {
        const char *name = selection.layers[i]->name;
        if (selection.count > 1)
            log_progress((double)i / (double)selection.count, "%s: probing", name);
        SCOPED(opened_layer_free) opened_layer_t layer = {0};
        SCOPED(matrix_free) matrix_t weights = {0};
        TRY(with_context(arguments->weights.path,
                         with_context(name, layer_open(selection.layers[i], &layer))));
        TRY(with_context(arguments->weights.path,
                         with_context(name, rows_require_finite(&layer.rows))));
        TRY(rows_read_all(&layer.rows, &weights));
        TRY(with_context(name, add_probe_results(name, &weights, opened_layer_encoded(&layer),
                                                 &arguments->probing, tensors)));
    }
    write_probe_text(tensors, text);
    return OK;
}

static status_t probe_synthetic(const arguments_t *arguments, json_t *tensors, buffer_t *text) {
    for (size_t i = 0; synthetic_kind(i); i++) {
        SCOPED(matrix_free) matrix_t weights = {0};
        TRY(make_synthetic(arguments, synthetic_kind(i), &weights));
        TRY(add_probe_results(synthetic_kind(i), &weights, NULL, &arguments->probing, tensors));
    }
    buffer_printf(
        text,
        "Synthetic matrices, since no PATH was given. The columns int4 to ternary are relative "
        "errors;\nformat is what opscope-gen would pick, and hint is only a rule of thumb.\n\n");
    write_probe_table_text(tensors, text);
    return OK;
}

static status_t run(int argc, char **argv, bool as_json) {
    SCOPED(arguments_free) arguments_t arguments = {.probing.choice.target_prefers_int8 = true};
    TRY(read_arguments(argc, argv, &arguments));
    json_auto_t *report = json_pack("{s:i, s:[]}", "version", REPORT_VERSION, "tensors");
    json_t *tensors = json_object_get(report, "tensors");
    SCOPED(buffer_free) buffer_t text = {0};
    if (arguments.kind)
        TRY(write_synthetic(&arguments, &text));
    else if (arguments.gap_input)
        TRY(probe_gap(&arguments, report, &text));
    else
        TRY((arguments.weights.path ? probe_file : probe_synthetic)(&arguments, tensors, &text));
    return as_json ? print_json(report) : print_text(&text);
}

int main(int argc, char **argv) {
    const bool as_json = wants_json(argc, argv);
    return finish_program("opscope-probe", as_json, run(argc, argv, as_json));
}
