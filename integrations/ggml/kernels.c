/* Makes operations from the kernel libraries. */
#include "integrations/ggml/kernels.h"

#include <pthread.h>

#include "libpack/opscope_pack.h"

static library_list_t libraries;

void kernels_load(void) {
    libraries_load(&libraries, say);
}

/* A library may have plans for several activations. The built-in library's are ggml's own, so they
 * are precise enough, and a finer type would be slower. */
static bool find_tuned_like_builtin(const opscope_matrix *matrix, operation_request_t request,
                                    operation_t *out) {
    operation_t builtin;
    if (libraries.count == 1 ||
        !libraries_bind(&libraries, libraries.count - 1, matrix, &request, &builtin))
        return false;
    request.activations = builtin.activations;
    if (libraries_bind(&libraries, 0, matrix, &request, out) && !out->is_tuned)
        opscope_op_destroy(out->op);
    opscope_op_destroy(builtin.op);
    return out->is_tuned;
}

/* The threads are ggml's, and each call says how many. */
static bool bind(const opscope_matrix *matrix, bool indexes_rows, operation_t *out) {
    const operation_request_t request = {.threads = 1, .indexes_rows = indexes_rows};
    return find_tuned_like_builtin(matrix, request, out) ||
           libraries_bind_any(&libraries, matrix, &request, out);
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
