/* Hands a layer's tensors to the packers, and keeps what they give. */
#include "integrations/onnxruntime/weights.h"

#include <inttypes.h>

#include "integrations/block_codes.h"
#include "integrations/pages.h"
#include "libpack/calls.h"
#include "runtime/checksum.h"
#include "runtime/cpu.h"

enum { SLAB_BYTES = 32 << 20, WEIGHTS_ALIGNMENT = 64, ACCURACY_BF16 = 3, ACCURACY_INT8 = 4 };

typedef struct weight {
    buffer_t key;
    short_name_t storage, activations;
    const void *packed;
    double error;
    struct weight *next;
} weight_t;

/* Layers of one shape share an operation, which then stays in the cache as the weights pass. */
typedef struct binding {
    const weight_t *first_user;
    size_t n, k;
    opscope_type io_type;
    operation_t operation;
    struct binding *next;
} binding_t;

/* Most weights are smaller than a huge page, so they share mappings. */
typedef struct slab {
    char *start;
    size_t size, used;
    struct slab *next;
} slab_t;

static status_t find_room(weight_store_t *store, size_t size, slab_t **out) {
    for (*out = store->slabs; *out; *out = (*out)->next)
        if ((*out)->size - (*out)->used >= size)
            return OK;
    TRY(ALLOCATE(*out, 1));
    const size_t capacity = max_size(size, SLAB_BYTES);
    char *start = pages_allocate(capacity);
    **out = (slab_t){start, start ? capacity : 0, .next = store->slabs};
    store->slabs = *out;
    return start ? OK : FAIL(SYSTEM_ERROR, "out of memory for %zu bytes of weights", capacity);
}

static status_t keep_bytes(weight_store_t *store, const buffer_t *bytes, const void **out) {
    const size_t size = round_up(bytes->size, WEIGHTS_ALIGNMENT);
    slab_t *slab;
    TRY(find_room(store, size, &slab));
    *out = memcpy(slab->start + slab->used, bytes->data, bytes->size);
    slab->used += size;
    store->packed_bytes += size;
    return OK;
}

static rounding_t rounding_of(const options_t *options, const layer_t *layer) {
    const int64_t level =
        options->has_accuracy_level ? options->accuracy_level : layer->accuracy_level;
    return level == ACCURACY_INT8   ? ROUND_TO_INT8
           : level == ACCURACY_BF16 ? ROUND_TO_BF16
                                    : ROUND_NEVER;
}

/* Two subgraphs may give one name to different weights, so the key is of their values. It leaves
 * out the gains of X, which a fused node no longer shows. */
static status_t write_key(const weight_store_t *store, const layer_t *layer, buffer_t *key) {
    buffer_printf(key, "%zu %zu %d %a %" PRId64 " %" PRId64 " %d", layer->n, layer->k,
                  layer->stores_k_by_n, (double)layer->alpha, layer->bits, layer->block_size,
                  rounding_of(store->options, layer));
    const tensor_t *tensors[] = {&layer->weights, &layer->scales, &layer->zero_points};
    for (size_t i = 0; i < COUNT_OF(tensors) && is_present(tensors[i]); i++) {
        opscope_type type;
        const size_t element = float_type_of(tensors[i]->type, &type) ? element_size(type) : 1;
        char digest[DIGEST_DIGITS + 1];
        opscope_digest(tensors[i]->data, tensors[i]->count * element, digest);
        buffer_printf(key, " %d %s", tensors[i]->type, digest);
    }
    return buffer_status(key);
}

typedef struct {
    const weight_store_t *store;
    const layer_t *layer;
    packed_matrix_t packed;
    format_choice_t choice;
} packing_t;

static void packing_free(packing_t *packing) {
    packed_matrix_free(&packing->packed);
    choice_free(&packing->choice);
}

static status_t pack_floats(void *context) {
    packing_t *packing = context;
    const layer_t *layer = packing->layer;
    AUTO_FREE float *scaled = NULL;
    if (layer->alpha != 1)
        TRY(tensor_copy_floats(&layer->weights, layer->alpha, &scaled));
    tensor_t stored_gains;
    AUTO_FREE float *gains = NULL;
    if (layer_find_input_gains(layer, &stored_gains))
        TRY(tensor_copy_floats(&stored_gains, 1, &gains));
    const float_matrix_t matrix = {.rows = layer->n,
                                   .input_gains = gains,
                                   .cols = layer->k,
                                   .floats = {.size = sizeof matrix.floats,
                                              .values = scaled ? scaled : layer->weights.data,
                                              .type = scaled ? OPSCOPE_F32 : layer->type,
                                              .transposed = layer->stores_k_by_n}};
    return pack_floats_for(packing->store->libraries, &matrix, &packing->store->options->choice,
                           &packing->choice, &packing->packed);
}

/* Those of bytes are packed as the codes are, and each row starts on a new byte. */
static status_t copy_zero_points(const layer_t *layer, float **out) {
    const tensor_t *zeros = &layer->zero_points;
    if (zeros->type != ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8)
        return tensor_copy_floats(zeros, 1, out);
    const size_t blocks = layer->scales.count / layer->n, row_bytes = zeros->count / layer->n;
    TRY(ALLOCATE(*out, layer->scales.count));
    for (size_t row = 0; row < layer->n; row++)
        for (size_t block = 0; block < blocks; block++)
            (*out)[row * blocks + block] = packed_code(
                (const uint8_t *)zeros->data + row * row_bytes, block, (unsigned)layer->bits);
    return OK;
}

static status_t pack_codes(void *context) {
    packing_t *packing = context;
    const layer_t *layer = packing->layer;
    AUTO_FREE float *scales = NULL;
    AUTO_FREE float *zero_points = NULL;
    TRY(tensor_copy_floats(&layer->scales, 1, &scales));
    if (is_present(&layer->zero_points))
        TRY(copy_zero_points(layer, &zero_points));
    const block_codes_t codes = {.rows = layer->n,
                                 .cols = layer->k,
                                 .bits = (unsigned)layer->bits,
                                 .block = (size_t)layer->block_size,
                                 .codes = layer->weights.data,
                                 .scales = scales,
                                 .zero_points = zero_points};
    return pack_block_codes_for(packing->store->libraries, &codes,
                                rounding_of(packing->store->options, layer), &packing->packed);
}

static status_t bind_operation(weight_store_t *store, const layer_t *layer, const weight_t *weight,
                               opscope_type io_type, operation_t *out) {
    for (const binding_t *known = store->bindings; known; known = known->next)
        if (known->n == layer->n && known->k == layer->k && known->io_type == io_type &&
            strcmp(known->first_user->storage.text, weight->storage.text) == 0 &&
            strcmp(known->first_user->activations.text, weight->activations.text) == 0) {
            *out = known->operation;
            return OK;
        }
    const opscope_matrix matrix = {sizeof matrix, layer->n, layer->k,
                                   .storage = weight->storage.text};
    /* A session does not say how many threads it has, so the work is cut for every CPU. */
    const operation_request_t request = {weight->activations.text, io_type,
                                         .threads = opscope_cpu_count()};
    AUTO_FREE binding_t *binding = NULL;
    TRY(ALLOCATE(binding, 1));
    if (!libraries_bind_any(store->libraries, &matrix, &request, out))
        return FAIL(UNAVAILABLE, "no kernel for %s is worth running on this CPU", matrix.storage);
    *binding = (binding_t){weight, layer->n, layer->k, io_type, *out, store->bindings};
    store->bindings = binding;
    binding = NULL;
    return OK;
}

/* If no thread can start, this one does the work. */
static status_t pack(weight_store_t *store, packing_t *packing) {
    if (!store->pool)
        opscope_pool_create(store->options->load_threads, &store->pool);
    const opscope_pack_options threads = {.parallel_for = store->pool ? opscope_pool_run : NULL,
                                          .parallel_context = store->pool};
    return run_with_options(&threads, packing->layer->bits ? pack_codes : pack_floats, packing);
}

/* The weight joins the store first, with no key, since its operation will point to it. Its bytes
 * are kept only once there is a kernel for them. */
static status_t add_weight(weight_store_t *store, const layer_t *layer, weight_t **out) {
    SCOPED(packing_free) packing_t packing = {.store = store, .layer = layer};
    TRY(pack(store, &packing));
    TRY(ALLOCATE(*out, 1));
    **out = (weight_t){.storage = format_storage_name(&packing.packed.storage),
                       .activations = activations_name(&packing.packed.activations),
                       .error = packing.choice.weight_error,
                       .next = store->weights};
    store->weights = *out;
    operation_t operation;
    if (bind_operation(store, layer, *out, OPSCOPE_F32, &operation) != OK)
        TRY(bind_operation(store, layer, *out, layer->type, &operation));
    return keep_bytes(store, &packing.packed.bytes, &(*out)->packed);
}

static status_t find_or_add_weight(weight_store_t *store, const layer_t *layer, weight_t **out) {
    SCOPED(buffer_free) buffer_t key = {0};
    TRY(write_key(store, layer, &key));
    for (*out = store->weights; *out; *out = (*out)->next)
        if (strcmp(buffer_text(&(*out)->key), key.data) == 0)
            return OK;
    TRY(add_weight(store, layer, out));
    (*out)->key = key;
    key = (buffer_t){0};
    return OK;
}

static status_t bind_weight(weight_store_t *store, const layer_t *layer, opscope_type io_type,
                            bound_weight_t *out) {
    weight_t *weight;
    TRY(find_or_add_weight(store, layer, &weight));
    *out =
        (bound_weight_t){weight->packed, weight->storage.text, weight->error, .io_type = io_type};
    if (bind_operation(store, layer, weight, io_type, &out->operation) == OK)
        return OK;
    out->io_type = OPSCOPE_F32;
    return bind_operation(store, layer, weight, OPSCOPE_F32, &out->operation);
}

status_t weights_bind(weight_store_t *store, layer_t *layer, opscope_type io_type,
                      bound_weight_t *out) {
    static const verdict_t verdicts[] = {[OK] = TAKEN,
                                         [CHECK_FAILED] = DECLINED_BUDGET,
                                         [BAD_INPUT] = DECLINED_VALUES,
                                         [UNAVAILABLE] = DECLINED_KERNEL,
                                         [SYSTEM_ERROR] = DECLINED_FAILURE};
    const status_t status = bind_weight(store, layer, io_type, out);
    layer->verdict = verdicts[status];
    return status;
}

void weights_stop_threads(weight_store_t *store) {
    opscope_pool_destroy(store->pool);
    store->pool = NULL;
}

void weights_free(weight_store_t *store) {
    weights_stop_threads(store);
    for (binding_t *binding; (binding = store->bindings); free(binding)) {
        store->bindings = binding->next;
        opscope_op_destroy(binding->operation.op);
    }
    for (weight_t *weight; (weight = store->weights); free(weight)) {
        store->weights = weight->next;
        buffer_free(&weight->key);
    }
    for (slab_t *slab; (slab = store->slabs); free(slab)) {
        store->slabs = slab->next;
        pages_free(slab->start, slab->size);
    }
}
