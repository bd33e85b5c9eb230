/* The formats and shapes that each study times. */
#include "bench/study.h"

#define DEFAULT_SHAPES {4096, 4096}, {14336, 4096}, {4096, 14336}, {2880, 2880}, {768, 3072}

const weight_shapes_t default_shapes = {5, {DEFAULT_SHAPES}};

// clang-format off
const bench_case_t bench_cases[] = {
    {"int4", .kind = "gaussian", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8", "q4_0"}, .onnx_types = {"int4-g256", "int4-g32"},
     .onednn_type = "s8"},
    {"int4", .activations = "int8-row", .kind = "gaussian", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8", "q4_0"}, .onnx_types = {"int4-g256", "int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8", "q4_0"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32", .activations = "int8", .kind = "gaussian", .targets = VULKAN_ONLY,
     .ggml_type = "q4_0"},
    {"lut4-g32", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "iq4_nl", .ik_types = {"iq4_nl_r4", "iq4_nl"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"mx-e2m1", .kind = "gaussian",
     .ggml_type = "mxfp4", .ik_types = {"mxfp4_r8", "mxfp4"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"int4-g32z", .kind = "gaussian",
     .ggml_type = "q4_1", .ik_types = {"q4_1", "q4_k_r4"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"q4_k", .activations = "int8-b256", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "q4_k", .ik_types = {"q4_k_r4", "q4_k"},
     .onednn_type = "s8"},
    {"q6_k", .activations = "int8-b256", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "q6_k", .ik_types = {"q6_k_r4", "q6_k"},
     .onednn_type = "s8"},
    {"int4-g32+outliers", .kind = "outliers", .targets = CPU_ONLY,
     .ggml_type = "q4_0", .ik_types = {"q4_0_r8", "q4_0"}, .onnx_types = {"int4-g32"},
     .onednn_type = "s8"},
    {"ternary", .activations = "int8-b256", .kind = "ternary", .targets = CPU_ONLY, .has_speed_goal = true,
     .ggml_type = "tq2_0", .ik_types = {"iq2_bn", "iq2_bn_r4"},
     .onnx_types = {"int2-g64", "int2-g128"},
     .onednn_type = "s8"},
    {"int8", .kind = "gaussian", .has_speed_goal = true,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8", "q8_k_r8", "q8_k_r16"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"int8", .activations = "int8-row", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8", "q8_k_r8", "q8_k_r16"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"int8-g32", .kind = "gaussian", .targets = CPU_ONLY,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8", "q8_k_r8", "q8_k_r16"}, .onnx_types = {"int8-g256"},
     .onednn_type = "s8"},
    {"sparse24-int8", .kind = "sparse24", .has_speed_goal = true,
     .ggml_type = "q8_0", .ik_types = {"q8_0_r8", "q8_KV_r8", "q8_k_r8", "q8_k_r16"}, .onnx_types = {"int8-g256"},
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

#define GAUSSIAN(format) {format, .kind = "gaussian"}
#define PRUNED(format) {format, .kind = "sparse24"}

/* Each name of docs/reference/formats.md, and each ggml type that has a storage of its own. */
static const bench_case_t named_formats[] = {
    GAUSSIAN("int2"), GAUSSIAN("int3"), GAUSSIAN("int4"), GAUSSIAN("int5"),
    GAUSSIAN("int6"), GAUSSIAN("int7"), GAUSSIAN("int8"), GAUSSIAN("int4z"),
    GAUSSIAN("int4-g32"), GAUSSIAN("int5-g32"), GAUSSIAN("int8-g32"), GAUSSIAN("int4-g128z"),
    GAUSSIAN("q4_1"), GAUSSIAN("q5_1"), GAUSSIAN("q2_k"), GAUSSIAN("q3_k"),
    GAUSSIAN("q4_k"), GAUSSIAN("q5_k"), GAUSSIAN("q6_k"), GAUSSIAN("iq4_xs"),
    GAUSSIAN("ternary"), GAUSSIAN("ternary-g256"), GAUSSIAN("lut1"), GAUSSIAN("lut2"),
    GAUSSIAN("lut3"), GAUSSIAN("lut4"), GAUSSIAN("lut5"), GAUSSIAN("lut6"),
    GAUSSIAN("lut7"), GAUSSIAN("lut8"), GAUSSIAN("lut4-row"), GAUSSIAN("lut4-g64"),
    GAUSSIAN("fp8-e4m3"), GAUSSIAN("fp8-e5m2"), GAUSSIAN("fp8-e4m3-tensor"), GAUSSIAN("fp8-e4m3-b128"),
    GAUSSIAN("fp8-e4m3-g32"), GAUSSIAN("mx-e2m1"), GAUSSIAN("mx-e2m3"), GAUSSIAN("mx-e3m2"),
    GAUSSIAN("mx-e4m3"), GAUSSIAN("mx-e5m2"), GAUSSIAN("f16"), GAUSSIAN("bf16"),
    GAUSSIAN("f32"), PRUNED("sparse24-int8"), PRUNED("sparse24-f16"), PRUNED("sparse24-bf16"),
    {"int4-g32+outliers", .kind = "outliers"}, {"lowrank-64", .kind = "lowrank"},
    {0}};

static const bench_case_t builtin_formats[] = {
    GAUSSIAN("q4_0"), GAUSSIAN("q8_0"), GAUSSIAN("iq4_nl"), GAUSSIAN("mx-e2m1"),
    GAUSSIAN("int8"), GAUSSIAN("f16"), GAUSSIAN("bf16"),
    {"q4_k", "int8-b256", .kind = "gaussian"}, {"q6_k", "int8-b256", .kind = "gaussian"},
    {"tq2_0", "int8-b256", .kind = "ternary"},
    {0}};
// clang-format on

/* The default shapes, then an encoder's, and one with a small K. */
static const weight_shapes_t peers_shapes = {
    9, {DEFAULT_SHAPES, {384, 384}, {1536, 384}, {384, 1536}, {4096, 64}}};

/* These two lists are held out: no kernel, cost model or tile may be chosen on their shapes. */
static const weight_shapes_t formats_shapes = {3, {{1792, 2304}, {3200, 1280}, {1120, 3584}}};
static const weight_shapes_t builtin_shapes = {10,
                                               {{4864, 896},
                                                {960, 2560},
                                                {3072, 1024},
                                                {2880, 2880},
                                                {1024, 1024},
                                                {2304, 768},
                                                {640, 1792},
                                                {6144, 1536},
                                                {896, 4864},
                                                {1152, 6912}}};

const cpu_study_t peers_study = {"peers",     bench_cases,  &peers_shapes, DEFAULT_BATCH_SIZES,
                                 {2, {1, 2}}, AGAINST_PEERS},
                  formats_study = {"formats",       named_formats, &formats_shapes,
                                   {3, {1, 8, 64}}, {1, {1}},      AGAINST_LIMITS},
                  builtin_study = {"builtin",       builtin_formats,
                                   &builtin_shapes, {4, {1, 8, 64, 512}},
                                   {1, {1}},        AGAINST_OTHER_KERNELS};
