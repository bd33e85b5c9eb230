/* The shapes, formats and weights that studies draw on. */
#include "bench/study.h"

#include <fnmatch.h>
#include <string.h>

#include "probes/synthetic.h"
#include "weights/files/raw.h"

const shape_list usual_shapes = {
    5, {{4096, 4096}, {14336, 4096}, {4096, 14336}, {2880, 2880}, {768, 3072}}};

const pairing pairings[] = {
    {"int4",
     NULL,
     "gaussian",
     CPU_ONLY,
     true,
     "q4_0",
     {"q4_0_r8"},
     {"int4-g256", "int4-g32"},
     NULL},
    {"int4",
     "int8-row",
     "gaussian",
     CPU_ONLY,
     true,
     "q4_0",
     {"q4_0_r8"},
     {"int4-g256", "int4-g32"},
     NULL},
    {"int4-g32", NULL, "gaussian", ON_BOTH, true, "q4_0", {"q4_0_r8"}, {"int4-g32"}, NULL},
    {"int4-g32", "int8", "gaussian", VULKAN_ONLY, false, .ggml_type = "q4_0"},
    {"lut4-g32",
     NULL,
     "gaussian",
     ON_BOTH,
     true,
     "iq4_nl",
     {"iq4_nl_r4", "iq4_nl"},
     {"int4-g32"},
     NULL},
    {"mx-e2m1", NULL, "gaussian", ON_BOTH, false, "mxfp4", {"mxfp4_r8"}, {"int4-g32"}, NULL},
    {"int4-g32z",
     NULL,
     "gaussian",
     ON_BOTH,
     false,
     "q4_1",
     {"q4_1", "q4_k_r4"},
     {"int4-g32"},
     NULL},
    {"int4-g32+outliers",
     NULL,
     "outliers",
     CPU_ONLY,
     false,
     "q4_0",
     {"q4_0_r8"},
     {"int4-g32"},
     NULL},
    {"ternary",
     "int8-b256",
     "ternary",
     CPU_ONLY,
     true,
     "tq2_0",
     {"iq2_bn", "iq2_bn_r4"},
     {"int2-g64", "int2-g128"},
     NULL},
    {"int8", NULL, "gaussian", ON_BOTH, true, "q8_0", {"q8_0_r8", "q8_KV_r8"}, {"int8-g256"}, NULL},
    {"sparse24-int8",
     NULL,
     "sparse24",
     ON_BOTH,
     true,
     "q8_0",
     {"q8_0_r8", "q8_KV_r8"},
     {"int8-g256"},
     NULL},
    {"fp8-e4m3", NULL, "gaussian", ON_BOTH, true, "f16", .ik_types = {"f16"}},
    {"lut4", NULL, "palette", CPU_ONLY, true, "f16", .ik_types = {"f16"}},
    {"f16", NULL, "gaussian", ON_BOTH, true, "f16", .ik_types = {"f16"}},
    {"lowrank-64", NULL, "lowrank", CPU_ONLY, true, "f16", {"f16"}, .dense = "f16"},
    {"f32", NULL, "gaussian", CPU_ONLY, false, "f32", .ik_types = {"f32"}},
    {"f32", NULL, "gaussian", VULKAN_ONLY, false, .ggml_type = "f32"},
    {0}};

bool is_wanted(const study_options *options, const pairing *subject, bool on_gpu) {
    if (subject->where == (on_gpu ? CPU_ONLY : VULKAN_ONLY))
        return false;
    for (size_t i = 0; i < options->formats.count; i++)
        if (fnmatch(options->formats.items[i], subject->format, 0) == 0)
            return true;
    return options->formats.count == 0;
}

status shelf_take(weight_shelf *shelf, const char *kind, const sample_weights **out) {
    for (*out = shelf->items; *out < shelf->items + shelf->count; ++*out)
        if (strcmp((*out)->kind, kind) == 0)
            return OK;
    if (shelf->count == MOST_KINDS)
        return FAIL(BAD_INPUT, "a study may use at most %d kinds of weights", MOST_KINDS);
    sample_weights *made = &shelf->items[shelf->count++];
    const dimensions shape = shelf->shape;
    path folder;
    made->kind = kind;
    TRY(path_printf(&folder, "%s/%zux%zu", shelf->folder, shape.rows, shape.cols));
    TRY(path_printf(&made->file, "%s/%s.bin", folder.text, kind));
    TRY(synthesize(kind, shape.rows, shape.cols, 0, &made->values));
    TRY(folder_create(folder.text, 0777));
    return bin_write(made->file.text, &made->values);
}

void shelf_free(weight_shelf *shelf) {
    while (shelf->count)
        matrix_free(&shelf->items[--shelf->count].values);
}

our_request cpu_request(const study_options *options, const pairing *subject,
                        const sample_weights *weights, const batch_list *batches, size_t threads) {
    return (our_request){.format = subject->format,
                         .activations = subject->activations,
                         .weights_path = weights->file.text,
                         .batches = batches->sizes,
                         .batch_count = batches->count,
                         .threads = threads,
                         .effort = options->effort,
                         .target = "cpu"};
}
