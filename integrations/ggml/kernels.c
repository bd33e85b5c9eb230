/* Loads the kernel libraries, and makes operations from them. */
#include "integrations/ggml/kernels.h"

#include <opscope-builtin.h>

#include "libpack/opscope_pack.h"

enum { MAX_LIBRARIES = 64, LARGE_BATCH = 4096 };

static const opscope_kernel_table *libraries[MAX_LIBRARIES + 1];
static size_t library_count;

static void load_folder(const char *folder) {
    if (library_count == MAX_LIBRARIES)
        say("ignoring %s: OPSCOPE_KERNELS may name at most %d folders", folder, MAX_LIBRARIES);
    else if (opscope_load_table(folder, &libraries[library_count]) == OPSCOPE_OK)
        library_count++;
    else
        say("ignoring %s in OPSCOPE_KERNELS: %s", folder, opscope_last_error());
}

void kernels_load(void) {
    const char *setting = getenv("OPSCOPE_KERNELS");
    char *folders = setting ? strdup(setting) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (*folder)
            load_folder(folder);
    free(folders);
    libraries[library_count++] = &builtin_kernels;
}

bool kernels_describe(const struct ggml_tensor *tensor, opscope_matrix *matrix, size_t *size) {
    *matrix = (opscope_matrix){.size = sizeof *matrix,
                               .rows = (size_t)tensor->ne[1],
                               .cols = (size_t)tensor->ne[0],
                               .count = (size_t)(tensor->ne[2] * tensor->ne[3]),
                               .storage = opscope_ggml_storage(host.ggml_type_name(tensor->type))};
    return matrix->storage && matrix->count && host.ggml_is_contiguous(tensor) &&
           opscope_packed_size(matrix, size) == OPSCOPE_OK;
}

opscope_op *kernels_bind(const opscope_matrix *matrix, bool indexes_rows) {
    /* The threads are ggml's, and each call says how many. Counting CPUs would read files. */
    const opscope_device device = {
        .size = sizeof device, .threads = 1, .io_types = 1 << OPSCOPE_F32};
    const opscope_op_options options = {.size = sizeof options,
                                        .libraries = libraries,
                                        .library_count = library_count,
                                        .device = &device,
                                        .indexes_rows = indexes_rows};
    opscope_op *op;
    return opscope_op_create(matrix, &options, &op) == OPSCOPE_OK ? op : NULL;
}

kernel_facts_t kernels_facts(const opscope_op *op) {
    opscope_info info = {.size = sizeof info};
    bool is_tuned = false;
    for (size_t m = 1; m <= LARGE_BATCH; m *= 2)
        is_tuned |= opscope_describe(op, m, &info) == OPSCOPE_OK && !info.is_open;
    return (kernel_facts_t){info.arch, info.activations, is_tuned};
}

bool kernels_are_precise_enough(const char *activations, const struct ggml_tensor *node) {
#if GGML_SOURCE_HAS_PRECISIONS
    const enum ggml_prec coarsest = host.ggml_prec_get_src(node, 1);
    return coarsest == GGML_PREC_UNDEFINED || coarsest >= GGML_PREC_Q8 ||
           strcmp(activations, "float") == 0 ||
           (coarsest >= GGML_PREC_BF16 && strcmp(activations, "bf16") == 0);
#else
    (void)activations;
    (void)node;
    return true;
#endif
}
