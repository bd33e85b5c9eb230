/* ggml, given every advantage that llama.cpp gives it. On the CPU, weights go in the device's extra
 * buffer type wherever that takes them, which is what selects the repacked kernels. On Vulkan it
 * keeps its defaults, f16 sums among them, and may overlap the products of one graph. */
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <ggml-vulkan.h>
#include <ggml.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/parallel.h"
#include "bench/implementation.h"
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
    size_t settings;
    copy_t *copies;
    size_t count, next;
    matmul_args_t current;
    struct ggml_cgraph *all; /* on a GPU, a call is a product with each copy that is in use */
} ggml_side_t;

static arena_t arena_create(size_t count) {
    const size_t each = 2 * ggml_tensor_overhead() + ggml_graph_overhead_custom(GRAPH_SIZE, false);
    return (arena_t){ggml_init((struct ggml_init_params){(count + 1) * each, NULL, true}), NULL};
}

static void arena_free(arena_t *subject) {
    ggml_backend_buffer_free(subject->memory);
    ggml_free(subject->context);
    *subject = (arena_t){0};
}

static void use_threads(ggml_side_t *state, int threads) {
    struct ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
    ggml_threadpool_t old = state->pool;
    state->pool = ggml_threadpool_new(&parameters);
    ggml_backend_cpu_set_threadpool(state->backend, state->pool);
    ggml_backend_cpu_set_n_threads(state->backend, threads);
    ggml_threadpool_free(old);
}

static status_t prepare(implementation_t *self, const matmul_args_t *next) {
    ggml_side_t *state = self->state;
    const size_t count = next->is_cold ? state->count : 1;
    state->current = *next;
    state->next = 0;
    const bool is_gpu = !ggml_backend_is_cpu(state->backend);
    if (!is_gpu)
        use_threads(state, (int)next->threads);
    TRY(GROW(state->work, state->settings));
    arena_t *work = &state->work[state->settings++];
    *work = arena_create(2 * count);
    struct ggml_context *context = work->context;
    struct ggml_tensor *x =
        ggml_new_tensor_2d(context, GGML_TYPE_F32, state->copies->weights->ne[0], (int64_t)next->m);
    state->all = is_gpu ? ggml_new_graph_custom(context, GRAPH_SIZE + count, false) : NULL;
    self->products = is_gpu ? count : 1;
    for (copy_t *each = state->copies; each < state->copies + count; each++) {
        each->product = ggml_mul_mat(context, each->weights, x);
        each->graph = is_gpu ? state->all : ggml_new_graph_custom(context, GRAPH_SIZE, false);
        ggml_build_forward_expand(each->graph, each->product);
    }
    work->memory = ggml_backend_alloc_ctx_tensors(context, state->backend);
    if (!work->memory)
        return FAIL(SYSTEM_ERROR, "ggml is out of memory");
    ggml_backend_tensor_set(x, next->x, 0, ggml_nbytes(x));
    return OK;
}

static void call_ggml(implementation_t *self) {
    ggml_side_t *state = self->state;
    state->next = (state->next + state->current.is_cold) % state->count;
    ggml_backend_graph_compute(state->backend, state->copies[state->next].graph);
}

static void collect(implementation_t *self) {
    const ggml_side_t *state = self->state;
    const struct ggml_tensor *product = state->copies[state->next].product;
    ggml_backend_tensor_get(product, state->current.y, 0, ggml_nbytes(product));
}

static void close_ggml(implementation_t *self) {
    ggml_side_t *state = self->state;
    for (size_t i = 0; i < state->settings; i++)
        arena_free(&state->work[i]);
    free(state->work);
    arena_free(&state->weights);
    ggml_backend_free(state->backend);
    ggml_threadpool_free(state->pool);
    free(state->copies);
    free(state);
}

static bool takes_weights(ggml_backend_dev_t cpu, ggml_backend_buffer_type_t buffer_type,
                          enum ggml_type type, const matrix_t *weights) {
    SCOPED(arena_free) arena_t trial = arena_create(2);
    trial.memory = ggml_backend_buft_alloc_buffer(buffer_type, 0);
    struct ggml_tensor *w =
        ggml_new_tensor_2d(trial.context, type, (int64_t)weights->cols, (int64_t)weights->rows);
    struct ggml_tensor *x =
        ggml_new_tensor_2d(trial.context, GGML_TYPE_F32, (int64_t)weights->cols, 8);
    w->buffer = trial.memory;
    return ggml_backend_dev_supports_op(cpu, ggml_mul_mat(trial.context, w, x));
}

static ggml_backend_buffer_type_t best_buffer_type(ggml_backend_t peer, enum ggml_type type,
                                                   const matrix_t *weights) {
    ggml_backend_dev_t cpu = ggml_backend_get_device(peer);
    const ggml_backend_dev_get_extra_bufts_t list_extra =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(cpu), "ggml_backend_dev_get_extra_bufts");
    for (ggml_backend_buffer_type_t *each = list_extra ? list_extra(cpu) : NULL; each && *each;
         each++)
        if (takes_weights(cpu, *each, type, weights))
            return *each;
    return ggml_backend_cpu_buffer_type();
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

static status_t find_type(const char *name, size_t cols, enum ggml_type *type) {
    for (*type = GGML_TYPE_F32; *type < GGML_TYPE_COUNT; ++*type)
        if (ggml_type_name(*type) && strcasecmp(ggml_type_name(*type), name) == 0 &&
            cols % (size_t)ggml_blck_size(*type) == 0)
            return OK;
    return FAIL(UNAVAILABLE, "ggml has no %s with rows of %zu", name, cols);
}

static void log_errors_only(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR)
        fputs(text, stderr);
}

typedef struct {
    enum ggml_type type;
    const matrix_t *weights;
    char *bytes;
} quantizing_t;

static status_t quantize_rows(void *context, size_t first, size_t last) {
    const quantizing_t *job = context;
    const int64_t cols = (int64_t)job->weights->cols;
    ggml_quantize_chunk(job->type, job->weights->values, job->bytes, (int64_t)first * cols,
                        (int64_t)(last - first), cols, NULL);
    return OK;
}

static status_t upload(ggml_side_t *state, enum ggml_type type, const matrix_t *weights,
                       const device_t *gpu, implementation_t *out) {
    const int64_t rows = (int64_t)weights->rows, cols = (int64_t)weights->cols;
    ggml_backend_buffer_type_t buffer_type =
        gpu ? ggml_backend_get_default_buffer_type(state->backend)
            : best_buffer_type(state->backend, type, weights);
    name_append(&out->name, "ggml %s%s", ggml_type_name(type),
                gpu || buffer_type == ggml_backend_cpu_buffer_type() ? "" : " repacked");
    out->weight_bytes = ggml_row_size(type, cols) * weights->rows;
    state->count =
        cold_copy_count(out->weight_bytes, gpu ? gpu->cache_bytes : opscope_cpu_cache_bytes());
    TRY(ALLOCATE(state->copies, state->count));
    state->weights = arena_create(state->count);
    for (size_t i = 0; i < state->count; i++)
        state->copies[i].weights = ggml_new_tensor_2d(state->weights.context, type, cols, rows);
    state->weights.memory =
        ggml_backend_alloc_ctx_tensors_from_buft(state->weights.context, buffer_type);
    AUTO_FREE char *quantized = NULL;
    if (!state->weights.memory || ALLOCATE(quantized, out->weight_bytes) != OK)
        return FAIL(SYSTEM_ERROR, "ggml is out of memory");
    TRY(parallel_ranges(weights->rows, grain_for(weights->cols), quantize_rows,
                        &(quantizing_t){type, weights, quantized}));
    for (size_t i = 0; i < state->count; i++)
        ggml_backend_tensor_set(state->copies[i].weights, quantized, 0, out->weight_bytes);
    return OK;
}

status_t open_ggml(const char *type_name, const matrix_t *weights, const device_t *gpu,
                   implementation_t *out) {
    ggml_log_set(log_errors_only, NULL);
    enum ggml_type type;
    TRY(find_type(type_name, weights->cols, &type));
    /* At M = 8, Mesa 22's lavapipe stalls on these. */
    if (gpu && gpu->is_software && (type == GGML_TYPE_IQ4_NL || type == GGML_TYPE_MXFP4))
        return FAIL(UNAVAILABLE, "ggml's %s can stall a software driver", ggml_type_name(type));
    ggml_backend_t peer;
    TRY(gpu ? start_on_vulkan(gpu, &peer) : start_on_cpu(&peer));
    ggml_side_t *state;
    TRY(ALLOCATE(state, 1));
    state->backend = peer;
    *out = (implementation_t){.is_float = !ggml_is_quantized(type),
                              .state = state,
                              .prepare = prepare,
                              .call = call_ggml,
                              .collect = collect,
                              .close = close_ggml};
    name_append(&out->version, "%s", ggml_version());
    return upload(state, type, weights, gpu, out);
}
