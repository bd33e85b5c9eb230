/* Selects a study's cases, and makes their weights. */
#include "bench/study.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "probes/synthetic.h"
#include "weights/files/raw.h"
#include "weights/formats/ggml_blocks.h"

bool is_imported(const char *format) {
    const ggml_type_t *type = ggml_find_type(format);
    return type && type->block_size > 1;
}

status_t input_path(const char *weights_path, const char *format, path_t *out) {
    return is_imported(format) ? path_printf(out, "%s-%s.gguf", weights_path, format)
                               : path_printf(out, "%s", weights_path);
}

short_name_t case_name(const char *format, const char *activations) {
    short_name_t name = {0};
    name_append(&name, "%s", format);
    if (activations)
        name_append(&name, ", %s", activations);
    return name;
}

bool case_is_selected(const study_options_t *options, const bench_case_t *bench_case, bool on_gpu) {
    if (bench_case->targets == (on_gpu ? CPU_ONLY : VULKAN_ONLY))
        return false;
    for (size_t i = 0; i < options->formats.count; i++)
        if (fnmatch(options->formats.items[i], bench_case->format, 0) == 0)
            return true;
    return options->formats.count == 0;
}

static status_t find_or_synthesize(synthetic_set_t *weight_set, const char *kind,
                                   const synthetic_weights_t **out) {
    for (*out = weight_set->items; *out < weight_set->items + weight_set->count; ++*out)
        if (strcmp((*out)->kind, kind) == 0)
            return OK;
    if (weight_set->count == MAX_WEIGHT_KINDS)
        return FAIL(BAD_INPUT, "a study may use at most %d kinds of weights", MAX_WEIGHT_KINDS);
    synthetic_weights_t *weights = &weight_set->items[weight_set->count++];
    const weight_shape_t shape = weight_set->shape;
    path_t folder;
    weights->kind = kind;
    TRY(path_printf(&folder, "%s/%zux%zu", weight_set->folder, shape.n, shape.k));
    TRY(path_printf(&weights->file, "%s/%s.bin", folder.text, kind));
    TRY(synthesize(kind, shape.n, shape.k, 0, &weights->values));
    TRY(folder_create(folder.text, 0777));
    return bin_write(weights->file.text, &weights->values);
}

status_t synthetic_set_get(synthetic_set_t *weight_set, const bench_case_t *bench_case,
                           const synthetic_weights_t **out) {
    TRY(find_or_synthesize(weight_set, bench_case->kind, out));
    path_t file;
    TRY(input_path((*out)->file.text, bench_case->format, &file));
    return access(file.text, F_OK) == 0
               ? OK
               : write_gguf(bench_case->format, &(*out)->values, file.text);
}

void synthetic_set_free(synthetic_set_t *weight_set) {
    while (weight_set->count)
        matrix_free(&weight_set->items[--weight_set->count].values);
}

opscope_request_t cpu_request(const study_options_t *options, const bench_case_t *bench_case,
                              const synthetic_weights_t *weights, const batch_list_t *batches,
                              size_t threads) {
    return (opscope_request_t){.format = bench_case->format,
                               .activations = bench_case->activations,
                               .weights_path = weights->file.text,
                               .batches = batches->sizes,
                               .batch_count = batches->count,
                               .threads = threads,
                               .effort = options->effort,
                               .target = "cpu"};
}
