/* ggml's buffer interface. A buffer is two ranges of one size: the addresses that ggml sees, which
 * are for plain forms, and the memory that holds each packed form at the same offset. */
#include "integrations/ggml/buffer.h"

#include "integrations/ggml/summary.h"
#include "integrations/pages.h"

enum { ALIGNMENT = 64 };

typedef struct {
    char *plain, *packed;
    size_t size;
    weight_t *weights;
    pthread_mutex_t lock; /* guards the rest */
    size_t unset_count;   /* of weights; when none is left, the model has loaded */
    opscope_pool *pool;   /* exists only until then, since ggml lends no threads for loading */
} buffer_t;

static void destroy(buffer_t *buffer) {
    for (weight_t *weight = buffer->weights, *next; weight; weight = next) {
        next = weight->next;
        free(weight);
    }
    opscope_pool_destroy(buffer->pool);
    pages_free(buffer->plain, buffer->size);
    pages_free(buffer->packed, buffer->size);
    free(buffer);
}

static void free_buffer(ggml_backend_buffer_t handle) {
    destroy(handle->context);
}

static void *get_base(ggml_backend_buffer_t handle) {
    return ((buffer_t *)handle->context)->plain;
}

static enum ggml_status init_tensor(ggml_backend_buffer_t handle, struct ggml_tensor *tensor) {
    buffer_t *buffer = handle->context;
    if (tensor->view_src)
        return GGML_STATUS_SUCCESS;
    weight_t *weight =
        weight_create(tensor, buffer->packed + ((char *)tensor->data - buffer->plain));
    if (!weight)
        return GGML_STATUS_ALLOC_FAILED;
    tensor->extra = weight;
    weight->next = buffer->weights;
    buffer->weights = weight;
    buffer->unset_count++;
    return GGML_STATUS_SUCCESS;
}

static size_t offset_in_weight(const struct ggml_tensor *tensor, size_t offset) {
    return (tensor->view_src ? tensor->view_offs : 0) + offset;
}

static void set_tensor(ggml_backend_buffer_t handle, struct ggml_tensor *tensor, const void *data,
                       size_t offset, size_t size) {
    buffer_t *buffer = handle->context;
    pthread_mutex_lock(&buffer->lock);
    if (!buffer->pool && buffer->unset_count)
        opscope_pool_create(0, &buffer->pool);
    if (weight_set(weight_of(tensor), data, offset_in_weight(tensor, offset), size, buffer->pool) &&
        --buffer->unset_count == 0) {
        opscope_pool_destroy(buffer->pool);
        buffer->pool = NULL;
        summary_print(buffer->weights);
    }
    pthread_mutex_unlock(&buffer->lock);
}

static void get_tensor(ggml_backend_buffer_t handle, const struct ggml_tensor *tensor, void *data,
                       size_t offset, size_t size) {
    (void)handle;
    weight_get(weight_of(tensor), data, offset_in_weight(tensor, offset), size);
}

static void memset_tensor(ggml_backend_buffer_t handle, struct ggml_tensor *tensor, uint8_t value,
                          size_t offset, size_t size) {
    (void)handle;
    weight_fill(weight_of(tensor), value, offset_in_weight(tensor, offset), size);
}

static void clear(ggml_backend_buffer_t handle, uint8_t value) {
    const buffer_t *buffer = handle->context;
    for (weight_t *weight = buffer->weights; weight; weight = weight->next)
        weight_fill(weight, value, 0, weight->plain_size);
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    buffer_t *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return NULL;
    *buffer = (buffer_t){.plain = pages_reserve_addresses(size),
                         .packed = pages_allocate(size),
                         .size = size,
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!buffer->plain || !buffer->packed) {
        destroy(buffer);
        return NULL;
    }
    const struct ggml_backend_buffer_i calls = {.free_buffer = free_buffer,
                                                .get_base = get_base,
                                                .init_tensor = init_tensor,
                                                .memset_tensor = memset_tensor,
                                                .set_tensor = set_tensor,
                                                .get_tensor = get_tensor,
                                                .clear = clear};
    return host.ggml_backend_buffer_init(type, calls, buffer, size);
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    (void)type;
    return "CPU_OPSCOPE";
}

static size_t get_alignment(ggml_backend_buffer_type_t type) {
    (void)type;
    return ALIGNMENT;
}

static size_t get_alloc_size(ggml_backend_buffer_type_t type, const struct ggml_tensor *tensor) {
    (void)type;
    const kernels_t *kernels = kernels_for(tensor);
    const size_t plain_size = host.ggml_nbytes(tensor);
    return kernels ? MAX(kernels->packed_size, plain_size) : plain_size;
}

struct ggml_backend_buffer_type buffer_type = {.iface = {.get_name = get_name,
                                                         .alloc_buffer = alloc_buffer,
                                                         .get_alignment = get_alignment,
                                                         .get_alloc_size = get_alloc_size}};
