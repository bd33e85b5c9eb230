/* Makes operations from the kernel libraries. */
#include "integrations/ggml/kernels.h"

#include <pthread.h>

#include "integrations/libraries.h"
#include "libpack/opscope_pack.h"

enum { LARGE_BATCH = 4096 };

static library_list_t libraries;

void kernels_load(void) {
    libraries_load(&libraries, say);
}

/* From library number `first` and those after it. `activations` may be NULL for any. */
static bool create_operation(const opscope_matrix *matrix, bool indexes_rows, size_t first,
                             const char *activations, operation_t *out) {
    *out = (operation_t){0};
    /* The threads are ggml's, and each call says how many. */
    const opscope_device device = {
        .size = sizeof device, .threads = 1, .io_types = 1 << OPSCOPE_F32};
    const opscope_op_options options = {.size = sizeof options,
                                        .libraries = libraries.tables + first,
                                        .library_count = libraries.count - first,
                                        .activations = activations,
                                        .device = &device,
                                        .indexes_rows = indexes_rows};
    if (opscope_op_create(matrix, &options, &out->op) != OPSCOPE_OK)
        return false;
    opscope_info info = {.size = sizeof info};
    for (size_t m = 1; m <= LARGE_BATCH; m *= 2)
        out->is_tuned |= opscope_describe(out->op, m, &info) == OPSCOPE_OK && !info.is_open;
    out->arch = info.arch;
    out->activations = info.activations;
    if (out->arch && strcmp(out->arch, "portable") != 0)
        return true;
    opscope_op_destroy(out->op); /* ggml's own code is faster than the portable kernels */
    *out = (operation_t){0};
    return false;
}

/* A library may have plans for several activations. The built-in library's are ggml's own, so they
 * are precise enough, and a finer type would be slower. */
static bool find_tuned_like_builtin(const opscope_matrix *matrix, bool indexes_rows,
                                    operation_t *out) {
    operation_t builtin;
    if (libraries.count == 1 ||
        !create_operation(matrix, indexes_rows, libraries.count - 1, NULL, &builtin))
        return false;
    if (create_operation(matrix, indexes_rows, 0, builtin.activations, out) && !out->is_tuned)
        opscope_op_destroy(out->op);
    opscope_op_destroy(builtin.op);
    return out->is_tuned;
}

/* The built-in library is tried alone too, since another's portable kernels would hide it. */
static bool bind(const opscope_matrix *matrix, bool indexes_rows, operation_t *out) {
    return find_tuned_like_builtin(matrix, indexes_rows, out) ||
           create_operation(matrix, indexes_rows, 0, NULL, out) ||
           create_operation(matrix, indexes_rows, libraries.count - 1, NULL, out);
}

typedef struct known_shape {
    kernels_t kernels;
    bool is_usable;
    struct known_shape *next;
} known_shape_t;

static bool is_same_shape(const opscope_matrix *a, const opscope_matrix *b) {
    return a->rows == b->rows && a->cols == b->cols && a->count == b->count &&
           strcmp(a->storage, b->storage) == 0;
}

static known_shape_t *find_or_add(const opscope_matrix *matrix) {
    static known_shape_t *shapes;
    for (known_shape_t *shape = shapes; shape; shape = shape->next)
        if (is_same_shape(&shape->kernels.matrix, matrix))
            return shape;
    known_shape_t *shape = malloc(sizeof *shape);
    if (!shape)
        return NULL;
    *shape = (known_shape_t){.kernels.matrix = *matrix, .next = shapes};
    kernels_t *kernels = &shape->kernels;
    shape->is_usable = opscope_packed_size(matrix, &kernels->packed_size) == OPSCOPE_OK &&
                       bind(matrix, false, &kernels->strided) &&
                       bind(matrix, true, &kernels->indexed);
    return shapes = shape;
}

const kernels_t *kernels_for(const struct ggml_tensor *tensor) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    const opscope_matrix matrix = {.size = sizeof matrix,
                                   .rows = (size_t)tensor->ne[1],
                                   .cols = (size_t)tensor->ne[0],
                                   .count = (size_t)(tensor->ne[2] * tensor->ne[3]),
                                   .storage =
                                       opscope_ggml_storage(host.ggml_type_name(tensor->type))};
    if (tensor->op != GGML_OP_NONE || !matrix.storage || !matrix.count ||
        !host.ggml_is_contiguous(tensor))
        return NULL;
    pthread_mutex_lock(&lock);
    const known_shape_t *shape = find_or_add(&matrix);
    pthread_mutex_unlock(&lock);
    return shape && shape->is_usable ? &shape->kernels : NULL;
}

bool is_precise_enough(const operation_t *operation, const struct ggml_tensor *node) {
#if GGML_SOURCE_HAS_PRECISIONS
    const enum ggml_prec coarsest = host.ggml_prec_get_src(node, 1);
    return coarsest == GGML_PREC_UNDEFINED || coarsest >= GGML_PREC_Q8 ||
           strcmp(operation->activations, "float") == 0 ||
           (coarsest >= GGML_PREC_BF16 && strcmp(operation->activations, "bf16") == 0);
#else
    (void)operation;
    (void)node;
    return true;
#endif
}
