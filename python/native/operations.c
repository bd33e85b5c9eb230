/* Keeps the kernel libraries, and one operation for each shape, storage and type. */
#include "python/native/operations.h"

#include "base/memory.h"
#include "runtime/failure.h"

typedef struct known_operation {
    struct known_operation *next;
    opscope_op *op; /* NULL if there are no plans */
    opscope_type io_type;
    size_t rows, cols, weight_bytes;
    char names[]; /* the storage, and then the activations */
} known_operation_t;

static known_operation_t *buckets[251];
static library_list_t libraries;

__attribute__((format(printf, 1, 2))) static void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    PyObject *text = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (!text || PyErr_WarnFormat(PyExc_UserWarning, 1, "%U", text) != 0)
        PyErr_WriteUnraisable(NULL);
    Py_XDECREF(text);
}

const library_list_t *kernel_libraries(void) {
    if (!libraries.count)
        libraries_load(&libraries, warn);
    return &libraries;
}

/* The old operations are forgotten but not freed, since calls may be using them. */
PyObject *native_add_library(PyObject *Py_UNUSED(module), PyObject *folder) {
    const char *path = PyBytes_AsString(folder);
    if (!path)
        return NULL;
    kernel_libraries();
    if (libraries_insert(&libraries, 0, path) != OPSCOPE_OK)
        return fail(opscope_last_error());
    memset((void *)buckets, 0, sizeof buckets);
    Py_RETURN_NONE;
}

static opscope_status create_operation(opscope_matrix shape, known_operation_t *out) {
    const library_list_t *list = kernel_libraries();
    const opscope_device device = {.size = sizeof device, .io_types = 1u << out->io_type};
    const opscope_op_options options = {.size = sizeof options,
                                        .libraries = list->tables,
                                        .library_count = list->count,
                                        .device = &device,
                                        .activations = out->names + strlen(out->names) + 1};
    shape.weights = NULL;
    OPSCOPE_TRY(opscope_op_create(&shape, &options, &out->op));
    opscope_info info = {.size = sizeof info};
    OPSCOPE_TRY(opscope_describe(out->op, 1, &info));
    out->weight_bytes = info.weight_bytes;
    return OPSCOPE_OK;
}

/* Many storages have no 16-bit plans, so that is remembered. Any other failure is met again, and so
 * gets its message again. */
static const known_operation_t *find_or_create(const opscope_matrix *matrix,
                                               const char *activations, opscope_type io_type) {
    const size_t size = strlen(matrix->storage) + 1, rows = matrix->rows, cols = matrix->cols;
    known_operation_t **bucket = &buckets[(rows * 31 + cols * 7 + size) % COUNT_OF(buckets)];
    for (const known_operation_t *known = *bucket; known; known = known->next)
        if (known->io_type == io_type && known->rows == rows && known->cols == cols &&
            strcmp(known->names, matrix->storage) == 0 &&
            strcmp(known->names + size, activations) == 0)
            return known;
    known_operation_t *added = malloc(sizeof *added + size + strlen(activations) + 1);
    if (!added)
        return OPSCOPE_FAIL(NULL, "out of memory");
    *added = (known_operation_t){.io_type = io_type, .rows = rows, .cols = cols};
    memcpy(mempcpy(added->names, matrix->storage, size), activations, strlen(activations) + 1);
    const opscope_status status = create_operation(*matrix, added);
    if (status != OPSCOPE_OK && (status != OPSCOPE_UNSUPPORTED || io_type == OPSCOPE_F32)) {
        free(added);
        return NULL;
    }
    added->next = *bucket;
    return *bucket = added;
}

const opscope_op *shared_operation(const opscope_matrix *matrix, const char *activations,
                                   opscope_type io_type, size_t *weight_bytes) {
    const known_operation_t *known = find_or_create(matrix, activations, io_type);
    if (!known)
        return NULL;
    *weight_bytes = known->weight_bytes;
    return known->op ? known->op : OPSCOPE_FAIL(NULL, "there is no plan with that type of X");
}
