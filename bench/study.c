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
    {"int4", .kind = "gaussian", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g256", "int4-g32"},
     .onednn_type = "s8"},
    {"int4", .activations = "int8-row", .kind = "gaussian", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g256", "int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32", .activations = "int8", .kind = "gaussian", .targets = VULKAN_ONLY,
     .ggml_type = "q4_0"},
    {"lut4-g32", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "iq4_nl", .ik_types = {"iq4_nl_r4", "iq4_nl"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"mx-e2m1", .kind = "gaussian",
     .ggml_type = "mxfp4", .ik_types = {"mxfp4_r8"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32z", .kind = "gaussian",
     .ggml_type = "q4_1", .ik_types = {"q4_1", "q4_k_r4"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32+outliers", .kind = "outliers", .targets = CPU_ONLY,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"ternary", .activations = "int8-b256", .kind = "ternary", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "tq2_0", .ik_types = {"iq2_bn", "iq2_bn_r4"},
     .onnx_types = {"int2-g64", "int2-g128"},
     .onednn_type = "s8"},
    {"int8", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"int8", .activations = "int8-row", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"int8-g32", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"sparse24-int8", .kind = "sparse24", .has_speed_goal = true,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"fp8-e4m3", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "f16", .ik_types = {"f16"},
     .onednn_type = "bf16"},
    {"lut4", .kind = "palette", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "f16", .ik_types = {"f16"},
     .onednn_type = "bf16"},
    {"f16", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "f16", .ik_types = {"f16"},
     .onednn_type = "f32"},
    {"lowrank-64", .kind = "lowrank", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "f16", .ik_types = {"f16"}, .dense = "f16"},
    {"bf16", .kind = "gaussian", .targets = CPU_ONLY,
     .onednn_type = "bf16"},
    {"mx-e4m3", .kind = "gaussian", .targets = CPU_ONLY,
     .onednn_type = "bf16"},
    {"sparse24-bf16", .kind = "sparse24", .targets = CPU_ONLY,
     .onednn_type = "bf16"},
    {"f32", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "f32", .ik_types = {"f32"},
     .onednn_type = "f32"},
    {"f32", .kind = "gaussian", .targets = VULKAN_ONLY,
     .ggml_type = "f32"},
    {0}};
// clang-format on

bool case_is_selected(const study_options_t *options, const bench_case_t *bench_case, bool on_gpu) {
    if (bench_case->targets == (on_gpu ? CPU_ONLY : VULKAN_ONLY))
        return false;
    for (size_t i = 0; i < options->formats.count; i++)
        if (fnmatch(options->formats.items[i], bench_case->format, 0) == 0)
            return true;
    return options->formats.count == 0;
}

status_t synthetic_set_get(synthetic_set_t *weight_set, const char *kind,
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
