/* Keeps a weight's two forms in step. */
#include "integrations/ggml/weight.h"

#include "integrations/pages.h"
#include "libpack/opscope_pack.h"

enum { WAVE_BYTES = 16 << 20 };

static opscope_matrix matrix_of(const weight_t *weight) {
    opscope_matrix matrix = weight->kernels->matrix;
    matrix.weights = weight->packed;
    return matrix;
}

/* Packing, as a loop whose tasks read the blocks in order. */
typedef struct {
    opscope_pool *pool;
    const char *blocks;
    size_t size;
    opscope_task *task;
    void *argument;
    size_t first_task; /* of this wave */
} packing_t;

static void run_packing_task(void *context, size_t index) {
    const packing_t *packing = context;
    packing->task(packing->argument, packing->first_task + index);
}

/* A mapped file's pages are given back between waves, so that a large weight is not held twice. */
static void run_in_waves(void *context, size_t count, opscope_task *task, void *argument) {
    packing_t *packing = context;
    packing->task = task;
    packing->argument = argument;
    const size_t waves = packing->size / WAVE_BYTES + 1;
    for (size_t wave = 0; wave < waves; wave++) {
        if (wave)
            pages_unmap_cached(packing->blocks + packing->size / waves * (wave - 1),
                               packing->size / waves);
        packing->first_task = count * wave / waves;
        opscope_pool_run(packing->pool, count * (wave + 1) / waves - packing->first_task,
                         run_packing_task, packing);
    }
}

static bool pack(weight_t *weight, const void *blocks, opscope_pool *pool) {
    weight->awaits_packing = false;
    if (weight->stays_plain)
        return false;
    const opscope_matrix matrix = matrix_of(weight);
    packing_t packing = {.pool = pool, .blocks = blocks, .size = weight->plain_size};
    const opscope_pack_options options = {
        .size = sizeof options, .parallel_for = run_in_waves, .parallel_context = &packing};
    weight->is_packed =
        opscope_matrix_from_ggml(&matrix, weight->type, blocks, &options) == OPSCOPE_OK;
    return weight->is_packed;
}

static void unpack(const weight_t *weight, void *blocks) {
    opscope_pool *pool = NULL;
    opscope_pool_create(0, &pool);
    const opscope_pack_options options = {
        .size = sizeof options, .parallel_for = opscope_pool_run, .parallel_context = pool};
    const opscope_matrix matrix = matrix_of(weight);
    if (opscope_matrix_to_ggml(&matrix, weight->type, blocks, &options) != OPSCOPE_OK)
        HOST_ABORT("cannot unpack a weight: %s", opscope_last_error());
    opscope_pool_destroy(pool);
}

static void make_plain(weight_t *weight) {
    if (weight->has_plain)
        return;
    if (!pages_open(weight->plain, weight->plain_size))
        HOST_ABORT("out of memory for a weight of %zu bytes", weight->plain_size);
    if (weight->is_packed)
        unpack(weight, weight->plain);
    weight->has_plain = true;
}

static void drop_unused_plain(weight_t *weight) {
    if (!weight->has_plain || !weight->is_packed || weight->keeps_plain)
        return;
    pages_discard(weight->plain, weight->plain_size);
    weight->has_plain = false;
}

weight_t *weight_create(const struct ggml_tensor *tensor, void *packed) {
    weight_t *weight = malloc(sizeof *weight);
    if (!weight)
        return NULL;
    *weight = (weight_t){.kernels = kernels_for(tensor),
                         .packed = packed,
                         .type = host.ggml_type_name(tensor->type),
                         .plain = tensor->data,
                         .plain_size = host.ggml_nbytes(tensor),
                         .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!weight->kernels)
        weight_lend(weight, true);
    return weight;
}

/* Gives the plain form, to be changed. */
static char *edit(weight_t *weight) {
    make_plain(weight);
    weight->is_packed = false;
    weight->awaits_packing = true;
    return weight->plain;
}

static void replace(weight_t *weight, const void *data, opscope_pool *pool) {
    if (!pack(weight, data, pool) || weight->keeps_plain) {
        make_plain(weight);
        memcpy(weight->plain, data, weight->plain_size);
    }
    drop_unused_plain(weight);
    pages_unmap_cached(data, weight->plain_size);
}

bool weight_set(weight_t *weight, const void *data, size_t offset, size_t size,
                opscope_pool *pool) {
    pthread_mutex_lock(&weight->lock);
    if (size == weight->plain_size)
        replace(weight, data, pool);
    else
        memcpy(edit(weight) + offset, data, size);
    const bool is_first = !weight->was_set;
    weight->was_set = true;
    pthread_mutex_unlock(&weight->lock);
    return is_first;
}

void weight_fill(weight_t *weight, uint8_t value, size_t offset, size_t size) {
    pthread_mutex_lock(&weight->lock);
    memset(edit(weight) + offset, value, size);
    pthread_mutex_unlock(&weight->lock);
}

/* Saving a model reads each weight whole and once, which should not leave it held twice. */
void weight_get(weight_t *weight, void *data, size_t offset, size_t size) {
    pthread_mutex_lock(&weight->lock);
    if (size == weight->plain_size && weight->is_packed && !weight->has_plain) {
        unpack(weight, data);
    } else {
        make_plain(weight);
        memcpy(data, weight->plain + offset, size);
    }
    pthread_mutex_unlock(&weight->lock);
}

void weight_prepare(weight_t *weight) {
    if (weight->is_packed)
        return;
    pthread_mutex_lock(&weight->lock);
    if (weight->awaits_packing && pack(weight, weight->plain, NULL))
        drop_unused_plain(weight);
    if (!weight->is_packed)
        make_plain(weight);
    pthread_mutex_unlock(&weight->lock);
}

void weight_lend(weight_t *weight, bool will_be_written) {
    if (weight->keeps_plain && !will_be_written)
        return;
    pthread_mutex_lock(&weight->lock);
    make_plain(weight);
    weight->keeps_plain = true;
    if (will_be_written) {
        weight->stays_plain = true;
        weight->is_packed = false;
    }
    pthread_mutex_unlock(&weight->lock);
}
