/* opscope-probe: what structure a matrix has, and which format it would get. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "cli/import_options.h"
#include "cli/option_values.h"
#include "cli/program.h"
#include "probes/synthetic.h"
#include "report/text_probe.h"
#include "tuner/timing/kernel_report.h"
#include "weights/files/npy.h"
#include "weights/files/raw.h"

enum { SYNTHETIC_SIDE = 128 };

typedef struct {
    weights_request_t weights;
    probe_options_t probing;
    const char *kind, *output, *gap_input;
    size_t seed;
    operands_t rest;
} arguments_t;

static void arguments_free(arguments_t *given) {
    text_list_free(&given->weights.names);
    text_list_free(&given->weights.excluded);
    text_list_free(&given->weights.import_options.disregarded);
}

static status_t parse_pattern(const char *text, void *into) {
    sparsity_pattern_t *out = into;
    short_name_t kept = {0};
    const char *colon = strchr(text, ':');
    name_append(&kept, "%.*s", (int)strcspn(text, ":"), text);
    if (!colon || parse_whole_number(colon + 1, 1, MAX_SPARSITY_GROUP, &out->group) != OK ||
        parse_whole_number(kept.text, 1, out->group, &out->kept) != OK)
        return FAIL(BAD_INPUT, "'%s' is not N:M with 1 <= N <= M <= %d, such as 4:8", text,
                    MAX_SPARSITY_GROUP);
    return OK;
}

static status_t parse_seed(const char *text, void *into) {
    return parse_whole_number(text, 0, SIZE_MAX - 1, into);
}

static status_t read_arguments(int argc, char **argv, arguments_t *out) {
    weights_request_t *weights = &out->weights;
    const option_t options[] = {
        {"name", 0, "GLOB", "probe only these tensors; may be repeated",
         .parse = parse_repeated_text, &weights->names},
        {"exclude", 0, "GLOB", "leave these tensors out; may be repeated",
         .parse = parse_repeated_text, &weights->excluded},
        {"transpose", 0, NULL, "the file's rows are inputs, not outputs",
         .set = &weights->transpose},
        IMPORT_OPTION_ROWS(&weights->import_options),
        {"shape", 0, "RxC", "the shape to make, or of a file with no header", .parse = parse_shape,
         &weights->raw},
        {"dtype", 0, "T", "the element type of such a file (f32)", .parse = parse_dtype,
         &weights->raw},
        {"max-error", 0, "E",
         "the relative error allowed, of the whole and of its rows and columns (0.02)",
         .parse = parse_max_error, &out->probing.choice},
        {"nm", 0, "N:M", "also probe keeping N of each M", .parse = parse_pattern,
         &out->probing.pattern},
        {"explain", 0, NULL, "list each format's size and error, and why it lost",
         .set = &out->probing.explain},
        {"identity-gap", 0, "IN OUT", "|out - in| / |in| of a block's activations",
         .text = &out->gap_input},
        {"synth", 0, "KIND", "write a matrix of a kind that the table lists", .text = &out->kind},
        {"seed", 0, "S", "its seed (0)", .parse = parse_seed, &out->seed},
        {"output", 'o', "FILE", "where: .npy if so named, else .bin", .text = &out->output},
        {0}};
    const program_t self = {
        "opscope-probe",
        "Usage: opscope-probe [PATH [ROWS COLS]] [OPTION]...\n"
        "       opscope-probe --synth KIND --shape RxC [--seed S] -o FILE\n"
        "       opscope-probe --identity-gap IN OUT\n"
        "Measures the structure of weights, and says which format they would get. With no PATH it\n"
        "shows a table of synthetic matrices. Defaults are in parentheses.",
        options, 3};
    TRY(parse_arguments(&self, argc, argv, &out->rest));
    const operands_t *rest = &out->rest;
    if (!out->kind != !out->output || (out->kind && (rest->count || out->gap_input)))
        return FAIL(BAD_INPUT, "--synth KIND and -o FILE go together, and take no other file");
    if (rest->count == 2 || (out->gap_input && rest->count == 0))
        return FAIL(BAD_INPUT, "give PATH, PATH ROWS COLS, or --identity-gap IN OUT");
    if (rest->count == 3) {
        TRY(with_context("ROWS",
                         parse_whole_number(rest->items[1], 1, MAX_DIMENSION, &weights->raw.rows)));
        TRY(with_context("COLS",
                         parse_whole_number(rest->items[2], 1, MAX_DIMENSION, &weights->raw.cols)));
    }
    if (weights->raw.type_name && !weights->raw.rows)
        return FAIL(BAD_INPUT, "--dtype describes a file with no header, so it needs a shape");
    weights->path = rest->count ? rest->items[0] : NULL;
    return OK;
}

static status_t make_synthetic(const arguments_t *given, const char *kind, matrix_t *out) {
    const raw_layout_t *shape = &given->weights.raw;
    return synthesize(kind, shape->rows ? shape->rows : SYNTHETIC_SIDE,
                      shape->rows ? shape->cols : SYNTHETIC_SIDE, given->seed, out);
}

static status_t write_synthetic(const arguments_t *given, buffer_t *text) {
    SCOPED(matrix_free) matrix_t made = {0};
    TRY(make_synthetic(given, given->kind, &made));
    const char *extension = strrchr(given->output, '.');
    TRY(extension && strcmp(extension, ".npy") == 0
            ? npy_write(given->output, (const size_t[]){made.rows, made.cols}, 2, made.values)
            : bin_write(given->output, &made));
    buffer_printf(text, "Wrote %s: %s, %zu x %zu.\n", given->output, given->kind, made.rows,
                  made.cols);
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

static status_t probe_gap(const arguments_t *given, json_t *report, buffer_t *text) {
    SCOPED(tensor_file_close) tensor_file_t in_file = {0};
    SCOPED(tensor_file_close) tensor_file_t out_file = {0};
    SCOPED(matrix_free) matrix_t in = {0};
    SCOPED(matrix_free) matrix_t out = {0};
    TRY(load_activations(given->gap_input, &given->weights.raw, &in_file, &in));
    TRY(load_activations(given->weights.path, &given->weights.raw, &out_file, &out));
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

static status_t probe_file(const arguments_t *given, json_t *tensors, buffer_t *text) {
    SCOPED(selection_close) selection_t chosen = {0};
    TRY(selection_open(&given->weights, &chosen));
    for (size_t i = 0; i < chosen.count; i++) {
        const char *name = chosen.layers[i]->name;
        if (chosen.count > 1)
            log_progress((double)i / (double)chosen.count, "%s: probing", name);
        SCOPED(opened_layer_free) opened_layer_t opened = {0};
        SCOPED(matrix_free) matrix_t weights = {0};
        TRY(with_context(given->weights.path,
                         with_context(name, layer_open(chosen.layers[i], &opened))));
        TRY(with_context(given->weights.path,
                         with_context(name, rows_require_finite(&opened.rows))));
        TRY(rows_read_all(&opened.rows, &weights));
        TRY(with_context(name, add_probe_results(name, &weights, opened_layer_encoded(&opened),
                                                 &given->probing, tensors)));
    }
    write_probe_text(tensors, text);
    return OK;
}

static status_t probe_synthetic(const arguments_t *given, json_t *tensors, buffer_t *text) {
    for (size_t i = 0; synthetic_kind(i); i++) {
        SCOPED(matrix_free) matrix_t weights = {0};
        TRY(make_synthetic(given, synthetic_kind(i), &weights));
        TRY(add_probe_results(synthetic_kind(i), &weights, NULL, &given->probing, tensors));
    }
    buffer_printf(text, "Synthetic matrices. The columns int4 to ternary are relative errors.\n\n");
    write_probe_table_text(tensors, text);
    return OK;
}

static status_t run(int argc, char **argv, bool as_json) {
    SCOPED(arguments_free) arguments_t given = {.probing.choice.target_prefers_int8 = true};
    TRY(read_arguments(argc, argv, &given));
    json_auto_t *report = json_pack("{s:i, s:[]}", "version", REPORT_VERSION, "tensors");
    json_t *tensors = json_object_get(report, "tensors");
    SCOPED(buffer_free) buffer_t text = {0};
    if (given.kind)
        TRY(write_synthetic(&given, &text));
    else if (given.gap_input)
        TRY(probe_gap(&given, report, &text));
    else
        TRY((given.weights.path ? probe_file : probe_synthetic)(&given, tensors, &text));
    return as_json ? print_json(report) : print_text(&text);
}

int main(int argc, char **argv) {
    const bool as_json = wants_json(argc, argv);
    return finish_program("opscope-probe", as_json, run(argc, argv, as_json));
}
