/* ggml, given every advantage that llama.cpp gives it. On the CPU, weights in the device's extra
 * buffer type get the repacked kernels, and others its tiled ones. On Vulkan it keeps its defaults,
 * f16 sums among them, and may overlap the products of one graph. */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml-vulkan.h>
#include <ggml.h>
#include <gguf.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "bench/peer_weights.h"
#include "runtime/cpu.h"

enum { GRAPH_SIZE = 8 };

/* Tensors, and the memory that holds their data. */
typedef struct {
    struct ggml_context *context;
    ggml_backend_buffer_t memory;
} arena_t;

typedef struct {
    struct ggml_tensor *weights, *product;
    struct ggml_cgraph *graph;
} copy_t;

typedef struct {
    ggml_backend_t backend;
    ggml_threadpool_t pool; /* or it would start its threads in every call */
    arena_t weights;
    /* One for each setting so far. Mesa 22's lavapipe crashes in a later graph if one is freed. */
    arena_t *work;
    size_t work_count;
    copy_t *copies;
    size_t count, next;
    matmul_args_t args;
    struct ggml_cgraph *gpu_graph; /* on a GPU, a call is a product with each copy that is in use */
} ggml_peer_t;

static arena_t arena_create(size_t count) {
    const size_t bytes_per_product =
        2 * ggml_tensor_overhead() + ggml_graph_overhead_custom(GRAPH_SIZE, false);
    return (arena_t){
        ggml_init((struct ggml_init_params){(count + 1) * bytes_per_product, NULL, true}), NULL};
}

static void arena_free(arena_t *arena) {
    ggml_backend_buffer_free(arena->memory);
    ggml_free(arena->context);
    *arena = (arena_t){0};
}

static void use_threads(ggml_peer_t *peer, int threads) {
    struct ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    ggml_threadpool_t old = peer->pool;
    peer->pool = ggml_threadpool_new(&parameters);
    ggml_backend_cpu_set_threadpool(peer->backend, peer->pool);
    ggml_backend_cpu_set_n_threads(peer->backend, threads);
    ggml_threadpool_free(old);
}

static status_t prepare(implementation_t *implementation, const matmul_args_t *args) {
    ggml_peer_t *peer = implementation->state;
    const size_t count = args->is_cold ? peer->count : 1;
    peer->args = *args;
    peer->next = 0;
    const bool is_gpu = !ggml_backend_is_cpu(peer->backend);
    if (!is_gpu)
        use_threads(peer, (int)args->threads);
    TRY(GROW(peer->work, peer->work_count));
    arena_t *work = &peer->work[peer->work_count++];
    *work = arena_create(2 * count);
    struct ggml_context *context = work->context;
    struct ggml_tensor *x =
        ggml_new_tensor_2d(context, GGML_TYPE_F32, peer->copies->weights->ne[0], (int64_t)args->m);
    peer->gpu_graph = is_gpu ? ggml_new_graph_custom(context, GRAPH_SIZE + count, false) : NULL;
    implementation->products = is_gpu ? count : 1;
    for (copy_t *copy = peer->copies; copy < peer->copies + count; copy++) {
        copy->product = ggml_mul_mat(context, copy->weights, x);
        copy->graph = is_gpu ? peer->gpu_graph : ggml_new_graph_custom(context, GRAPH_SIZE, false);
        ggml_build_forward_expand(copy->graph, copy->product);
    }
    work->memory = ggml_backend_alloc_ctx_tensors(context, peer->backend);
    if (!work->memory)
        return FAIL(SYSTEM_ERROR, "ggml is out of memory");
    /* Only the weights are to be cold, so on the CPU all the copies share one Y. */
    for (size_t i = 1; i < count && !is_gpu; i++)
        peer->copies[i].product->data = peer->copies->product->data;
    ggml_backend_tensor_set(x, args->x, 0, ggml_nbytes(x));
    return OK;
}

static void call_ggml(implementation_t *implementation) {
    ggml_peer_t *peer = implementation->state;
    peer->next = (peer->next + peer->args.is_cold) % peer->count;
    ggml_backend_graph_compute(peer->backend, peer->copies[peer->next].graph);
}

static void collect(implementation_t *implementation) {
    const ggml_peer_t *peer = implementation->state;
    const struct ggml_tensor *product = peer->copies[peer->next].product;
    ggml_backend_tensor_get(product, peer->args.y, 0, ggml_nbytes(product));
}

static void close_ggml(implementation_t *implementation) {
    ggml_peer_t *peer = implementation->state;
    for (size_t i = 0; i < peer->work_count; i++)
        arena_free(&peer->work[i]);
    free(peer->work);
    arena_free(&peer->weights);
    ggml_backend_free(peer->backend);
    ggml_threadpool_free(peer->pool);
    free(peer->copies);
    free(peer);
}

static bool takes_weights(ggml_backend_dev_t cpu, ggml_backend_buffer_type_t buffer_type,
                          enum ggml_type type, const matrix_t *weights) {
    SCOPED(arena_free) arena_t arena = arena_create(2);
    arena.memory = ggml_backend_buft_alloc_buffer(buffer_type, 0);
    struct ggml_tensor *w =
        ggml_new_tensor_2d(arena.context, type, (int64_t)weights->cols, (int64_t)weights->rows);
    struct ggml_tensor *x =
        ggml_new_tensor_2d(arena.context, GGML_TYPE_F32, (int64_t)weights->cols, 8);
    w->buffer = arena.memory;
    return ggml_backend_dev_supports_op(cpu, ggml_mul_mat(arena.context, w, x));
}

/* NULL if none takes the weights. */
static ggml_backend_buffer_type_t repacking_buffer_type(ggml_backend_t backend, enum ggml_type type,
                                                        const matrix_t *weights) {
    ggml_backend_dev_t cpu = ggml_backend_get_device(backend);
    const ggml_backend_dev_get_extra_bufts_t list_extra =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(cpu), "ggml_backend_dev_get_extra_bufts");
    for (ggml_backend_buffer_type_t *buffer_type = list_extra ? list_extra(cpu) : NULL;
         buffer_type && *buffer_type; buffer_type++)
        if (takes_weights(cpu, *buffer_type, type, weights))
            return *buffer_type;
    return NULL;
}

static status_t start_on_cpu(ggml_backend_t *out) {
#if defined(__x86_64__)
    if (opscope_cpu_features() & OPSCOPE_CPU_AVX2 &&
        !(ggml_cpu_has_avx2() && ggml_cpu_has_llamafile()))
        return FAIL(
            BAD_INPUT,
            "this ggml would be no fair peer; build it with GGML_NATIVE and GGML_LLAMAFILE on");
#endif
    *out = ggml_backend_cpu_init();
    return OK;
}

static status_t start_on_vulkan(const device_t *gpu, ggml_backend_t *out) {
#ifdef GGML_HAS_VULKAN
    if (gpu->is_software) /* which it passes over unless told */
        setenv("GGML_VK_VISIBLE_DEVICES", "0", false);
    for (int i = 0; i < ggml_backend_vk_get_device_count(); i++) {
        char name[sizeof gpu->name];
        ggml_backend_vk_get_device_description(i, name, sizeof name);
        if (strncmp(name, gpu->name, strlen(name)) == 0 && (*out = ggml_backend_vk_init((size_t)i)))
            return OK;
    }
#endif
    (void)out;
    return FAIL(UNAVAILABLE, "this ggml has no Vulkan back end that runs on %s", gpu->name);
}

static status_t find_type(const char *name, size_t k, enum ggml_type *type) {
    for (*type = GGML_TYPE_F32; *type < GGML_TYPE_COUNT; ++*type)
        if (ggml_type_name(*type) && strcasecmp(ggml_type_name(*type), name) == 0 &&
            k % (size_t)ggml_blck_size(*type) == 0)
            return OK;
    return FAIL(UNAVAILABLE, "ggml has no %s for K = %zu", name, k);
}

static void log_errors_only(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

static void quantize_channels(const void *type, const matrix_t *weights, size_t first, size_t count,
                              uint8_t *bytes) {
    const int64_t k = (int64_t)weights->cols;
    ggml_quantize_chunk(*(const enum ggml_type *)type, weights->values, bytes, (int64_t)first * k,
                        (int64_t)count, k, NULL);
}

static status_t quantize(enum ggml_type type, const matrix_t *weights, uint8_t **blocks) {
    return quantize_for_peer((peer_quantizer_t){quantize_channels, &type, 1}, weights,
                             ggml_row_size(type, (int64_t)weights->cols) * weights->rows, blocks);
}

status_t write_gguf(const char *type_name, const matrix_t *weights, const char *path) {
    enum ggml_type type;
    TRY(find_type(type_name, weights->cols, &type));
    AUTO_FREE uint8_t *blocks = NULL;
    TRY(quantize(type, weights, &blocks));
    SCOPED(arena_free) arena_t arena = arena_create(1);
    struct ggml_tensor *tensor =
        ggml_new_tensor_2d(arena.context, type, (int64_t)weights->cols, (int64_t)weights->rows);
    tensor->data = blocks;
    struct gguf_context *file = gguf_init_empty();
    gguf_add_tensor(file, ggml_set_name(tensor, "layer.weight"));
    const bool is_written = gguf_write_to_file(file, path, false);
    gguf_free(file);
    return is_written ? OK : FAIL(SYSTEM_ERROR, "ggml cannot write %s", path);
}

static status_t upload(ggml_peer_t *peer, enum ggml_type type, const matrix_t *weights,
                       ggml_backend_buffer_type_t buffer_type, const device_t *gpu,
                       implementation_t *out) {
    const int64_t n = (int64_t)weights->rows, k = (int64_t)weights->cols;
    out->weight_bytes = ggml_row_size(type, k) * weights->rows;
    peer->count =
        cold_copy_count(out->weight_bytes, gpu ? gpu->cache_bytes : opscope_cpu_cache_bytes());
    TRY(ALLOCATE(peer->copies, peer->count));
    peer->weights = arena_create(peer->count);
    for (size_t i = 0; i < peer->count; i++)
        peer->copies[i].weights = ggml_new_tensor_2d(peer->weights.context, type, k, n);
    peer->weights.memory =
        ggml_backend_alloc_ctx_tensors_from_buft(peer->weights.context, buffer_type);
    if (!peer->weights.memory)
        return FAIL(SYSTEM_ERROR, "ggml is out of memory");
    AUTO_FREE uint8_t *quantized = NULL;
    TRY(quantize(type, weights, &quantized));
    for (size_t i = 0; i < peer->count; i++)
        ggml_backend_tensor_set(peer->copies[i].weights, quantized, 0, out->weight_bytes);
    return OK;
}

status_t open_ggml(const char *type_name, const matrix_t *weights, const device_t *gpu,
                   bool repacks, implementation_t *out) {
    ggml_log_set(log_errors_only, NULL);
    enum ggml_type type;
    TRY(find_type(type_name, weights->cols, &type));
    /* At M = 8, Mesa 22's lavapipe stalls on these. */
    if (gpu && gpu->is_software && (type == GGML_TYPE_IQ4_NL || type == GGML_TYPE_MXFP4))
        return FAIL(UNAVAILABLE, "ggml's %s can stall a software driver", ggml_type_name(type));
    ggml_backend_t backend;
    TRY(gpu ? start_on_vulkan(gpu, &backend) : start_on_cpu(&backend));
    ggml_backend_buffer_type_t buffer_type = repacks
                                                 ? repacking_buffer_type(backend, type, weights)
                                                 : ggml_backend_get_default_buffer_type(backend);
    if (!buffer_type) {
        ggml_backend_free(backend);
        return OK;
    }
    ggml_peer_t *peer;
    TRY(ALLOCATE(peer, 1));
    peer->backend = backend;
    *out = (implementation_t){.is_float = !ggml_is_quantized(type),
                              .is_bf16 = type == GGML_TYPE_BF16,
                              .state = peer,
                              .prepare = prepare,
                              .call = call_ggml,
                              .collect = collect,
                              .close = close_ggml};
    name_append(&out->version, "%s", ggml_version());
    name_append(&out->name, "ggml %s%s", ggml_type_name(type), repacks ? " repacked" : "");
    return upload(peer, type, weights, buffer_type, gpu, out);
}
