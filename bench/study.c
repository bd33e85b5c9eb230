/* The shapes, formats and weights that studies draw on. */
#include "bench/study.h"

#include <fnmatch.h>
#include <string.h>

#include "probes/synthetic.h"
#include "weights/files/raw.h"

const shape_list_t default_shapes = {
    5, {{4096, 4096}, {14336, 4096}, {4096, 14336}, {2880, 2880}, {768, 3072}}};

// clang-format off
const bench_case_t bench_cases[] = {
    {"int4", .kind = "gaussian", .where = CPU_ONLY, .is_main = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g256", "int4-g32"},
     .onednn_type = "s8"},
    {"int4", .activations = "int8-row", .kind = "gaussian", .where = CPU_ONLY, .is_main = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g256", "int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32", .kind = "gaussian", .is_main = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32", .activations = "int8", .kind = "gaussian", .where = VULKAN_ONLY,
     .ggml_type = "q4_0"},
    {"lut4-g32", .kind = "gaussian", .is_main = true,
     .ggml_type = "iq4_nl", .ik_types = {"iq4_nl_r4", "iq4_nl"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"mx-e2m1", .kind = "gaussian",
     .ggml_type = "mxfp4", .ik_types = {"mxfp4_r8"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32z", .kind = "gaussian",
     .ggml_type = "q4_1", .ik_types = {"q4_1", "q4_k_r4"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32+outliers", .kind = "outliers", .where = CPU_ONLY,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"ternary", .activations = "int8-b256", .kind = "ternary", .where = CPU_ONLY, .is_main = true,
     .ggml_type = "tq2_0", .ik_types = {"iq2_bn", "iq2_bn_r4"},
     .onnx_types = {"int2-g64", "int2-g128"},
     .onednn_type = "s8"},
    {"int8", .kind = "gaussian", .is_main = true,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"int8", .activations = "int8-row", .kind = "gaussian", .where = CPU_ONLY,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"int8-g32", .kind = "gaussian", .where = CPU_ONLY,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"sparse24-int8", .kind = "sparse24", .is_main = true,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"fp8-e4m3", .kind = "gaussian", .is_main = true,
     .ggml_type = "f16", .ik_types = {"f16"},
     .onednn_type = "bf16"},
    {"lut4", .kind = "palette", .where = CPU_ONLY, .is_main = true,
     .ggml_type = "f16", .ik_types = {"f16"},
     .onednn_type = "bf16"},
    {"f16", .kind = "gaussian", .is_main = true,
     .ggml_type = "f16", .ik_types = {"f16"},
     .onednn_type = "f32"},
    {"lowrank-64", .kind = "lowrank", .where = CPU_ONLY, .is_main = true,
     .ggml_type = "f16", .ik_types = {"f16"}, .dense = "f16"},
    {"bf16", .kind = "gaussian", .where = CPU_ONLY,
     .onednn_type = "bf16"},
    {"f32", .kind = "gaussian", .where = CPU_ONLY,
     .ggml_type = "f32", .ik_types = {"f32"},
     .onednn_type = "f32"},
    {"f32", .kind = "gaussian", .where = VULKAN_ONLY,
     .ggml_type = "f32"},
    {0}};
// clang-format on

bool case_is_selected(const study_options_t *options, const bench_case_t *subject, bool on_gpu) {
    if (subject->where == (on_gpu ? CPU_ONLY : VULKAN_ONLY))
        return false;
    for (size_t i = 0; i < options->formats.count; i++)
        if (fnmatch(options->formats.items[i], subject->format, 0) == 0)
            return true;
    return options->formats.count == 0;
}

status_t synthetic_set_get(synthetic_set_t *shelf, const char *kind,
                           const synthetic_weights_t **out) {
    for (*out = shelf->items; *out < shelf->items + shelf->count; ++*out)
        if (strcmp((*out)->kind, kind) == 0)
            return OK;
    if (shelf->count == MAX_WEIGHT_KINDS)
        return FAIL(BAD_INPUT, "a study may use at most %d kinds of weights", MAX_WEIGHT_KINDS);
    synthetic_weights_t *made = &shelf->items[shelf->count++];
    const weight_shape_t shape = shelf->shape;
    path_t folder;
    made->kind = kind;
    TRY(path_printf(&folder, "%s/%zux%zu", shelf->folder, shape.rows, shape.cols));
    TRY(path_printf(&made->file, "%s/%s.bin", folder.text, kind));
    TRY(synthesize(kind, shape.rows, shape.cols, 0, &made->values));
    TRY(folder_create(folder.text, 0777));
    return bin_write(made->file.text, &made->values);
}

void synthetic_set_free(synthetic_set_t *shelf) {
    while (shelf->count)
        matrix_free(&shelf->items[--shelf->count].values);
}

opscope_request_t cpu_request(const study_options_t *options, const bench_case_t *subject,
                              const synthetic_weights_t *weights, const batch_list_t *batches,
                              size_t threads) {
    return (opscope_request_t){.format = subject->format,
                               .activations = subject->activations,
                               .weights_path = weights->file.text,
                               .batches = batches->sizes,
                               .batch_count = batches->count,
                               .threads = threads,
                               .effort = options->effort,
                               .target = "cpu"};
}
