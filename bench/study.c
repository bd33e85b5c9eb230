/* The shapes, formats and weights that studies draw on. */
#include "bench/study.h"

#include <fnmatch.h>
#include <string.h>

#include "probes/synthetic.h"
#include "weights/files/raw.h"

const shape_list usual_shapes = {
    5, {{4096, 4096}, {14336, 4096}, {4096, 14336}, {2880, 2880}, {768, 3072}}};

const pairing pairings[] = {{"int4", NULL, "gaussian", CPU_ONLY, true, "q4_0"},
                            {"int4", "int8-row", "gaussian", CPU_ONLY, true, "q4_0"},
                            {"int4-g32", NULL, "gaussian", ON_BOTH, true, "q4_0"},
                            {"int4-g32", "int8", "gaussian", VULKAN_ONLY, false, "q4_0"},
                            {"int4-g32z", NULL, "gaussian", ON_BOTH, false, "q4_1"},
                            {"int4-g32+outliers", NULL, "outliers", CPU_ONLY, false, "q4_0"},
                            {"int8", NULL, "gaussian", ON_BOTH, true, "q8_0"},
                            {"ternary", "int8-b256", "ternary", CPU_ONLY, true, "tq2_0"},
                            {"lut4-g32", NULL, "gaussian", ON_BOTH, true, "iq4_nl"},
                            {"lut4", NULL, "palette", CPU_ONLY, true, "f16"},
                            {"sparse24-int8", NULL, "sparse24", ON_BOTH, true, "q8_0"},
                            {"lowrank-64", NULL, "lowrank", CPU_ONLY, true, "f16"},
                            {"fp8-e4m3", NULL, "gaussian", ON_BOTH, true, "f16"},
                            {"mx-e2m1", NULL, "gaussian", ON_BOTH, false, "mxfp4"},
                            {"f16", NULL, "gaussian", ON_BOTH, true, "f16"},
                            {"f32", NULL, "gaussian", CPU_ONLY, false, NULL},
                            {"f32", NULL, "gaussian", VULKAN_ONLY, false, "f32"},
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
