/* ik_llama.cpp, through its graph API. Its library has the same symbols as ggml's, which may be
 * linked in too, so it is loaded privately and called only through the table below. */
#include <dlfcn.h>
#include <ggml/include/ggml.h>
#include <strings.h>

#include "bench/peer_weights.h"
#include "runtime/cpu.h"
#include "runtime/functions.h"

/* clang-format off */
#define IK_FUNCTIONS(X) \
    X(init) X(free) X(type_name) X(blck_size) X(row_size) X(cpu_has_avx2) X(quantize_chunk) \
    X(new_tensor_2d) X(mul_mat) X(new_graph_custom) X(build_forward_expand) X(graph_plan) \
    X(graph_compute)
/* clang-format on */
#define MEMBER(name) __typeof__(ggml_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
#define LISTED(name) {"ggml_" #name, offsetof(ik_functions_t, name)},

typedef struct {
    IK_FUNCTIONS(MEMBER)
} ik_functions_t;

static ik_functions_t ik;

enum { GRAPH_SIZE = 8, CONTEXT_BYTES = 1 << 16, MAX_INTERLEAVED_ROWS = 16 };

typedef struct {
    enum ggml_type type;
    int64_t n, k;
    weight_copies_t copies;
    bool is_cold;
    struct ggml_context *context;
    struct ggml_tensor *weights;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
} ik_peer_t;

static status_t load_library(void) {
    static const library_function_t list[] = {IK_FUNCTIONS(LISTED){0}};
    /* Without RTLD_DEEPBIND, its calls to its own functions would reach ggml's. A build without
     * flash attention leaves symbols undefined, so binding is lazy. */
    void *library = dlopen(IK_LLAMA_LIBRARY, RTLD_LAZY | RTLD_LOCAL | RTLD_DEEPBIND);
    if (!library)
        return FAIL(BAD_INPUT, "%s; check IK_LLAMA_DIR", dlerror());
    const char *missing = opscope_find_functions(library, list, &ik);
    if (missing)
        return FAIL(BAD_INPUT, "%s has no %s; check IK_LLAMA_DIR", IK_LLAMA_LIBRARY, missing);
    const bool lacks_avx2 = opscope_cpu_features() & OPSCOPE_CPU_AVX2 && !ik.cpu_has_avx2();
    if (lacks_avx2 || !dlsym(library, "iqk_mul_mat"))
        return FAIL(BAD_INPUT, "this ik_llama.cpp would be no fair peer; build it with GGML_NATIVE "
                               "and GGML_IQK_MUL_MAT on");
    ik.free(ik.init((struct ggml_init_params){0})); /* which fills its tables */
    return OK;
}

static void free_graph(ik_peer_t *peer) {
    if (peer->context)
        ik.free(peer->context);
    free(peer->plan.work_data);
}

static status_t prepare(implementation_t *implementation, const matmul_args_t *args) {
    ik_peer_t *peer = implementation->state;
    free_graph(peer);
    peer->is_cold = args->is_cold;
    peer->context = ik.init((struct ggml_init_params){CONTEXT_BYTES, NULL, true});
    peer->weights = ik.new_tensor_2d(peer->context, peer->type, peer->k, peer->n);
    struct ggml_tensor *x =
        ik.new_tensor_2d(peer->context, GGML_TYPE_F32, peer->k, (int64_t)args->m);
    struct ggml_tensor *product = ik.mul_mat(peer->context, peer->weights, x);
    x->data = (void *)args->x;
    product->data = args->y;
    peer->graph = ik.new_graph_custom(peer->context, GRAPH_SIZE, false);
    ik.build_forward_expand(peer->graph, product);
    peer->plan = ik.graph_plan(peer->graph, (int)args->threads);
    peer->plan.work_data =
        aligned_alloc(page_size(), round_up(peer->plan.work_size + 1, page_size()));
    return peer->plan.work_data ? OK : FAIL(SYSTEM_ERROR, "ik_llama.cpp is out of memory");
}

static void call_ik(implementation_t *implementation) {
    ik_peer_t *peer = implementation->state;
    peer->weights->data = (void *)weight_copies_next(&peer->copies, peer->is_cold);
    ik.graph_compute(peer->graph, &peer->plan);
}

static void close_ik(implementation_t *implementation) {
    AUTO_FREE ik_peer_t *peer = implementation->state;
    free_graph(peer);
    weight_copies_free(&peer->copies);
}

/* It aborts on a shape that it has no kernel for. Some kernels take longer steps than their types'
 * blocks, and those of iq2_bn and q4_1 then give wrong sums. */
static bool takes_shape(enum ggml_type type, const matrix_t *weights) {
    const bool has_long_steps =
        type == GGML_TYPE_Q8_KV_R8 || type == GGML_TYPE_IQ2_BN || type == GGML_TYPE_Q4_1;
    const size_t block = has_long_steps ? 256 : (size_t)ik.blck_size(type);
    return weights->rows % MAX_INTERLEAVED_ROWS == 0 && weights->cols % max_size(block, 32) == 0;
}

static status_t find_type(const char *name, const matrix_t *weights, enum ggml_type *type) {
    for (*type = GGML_TYPE_F32; *type < GGML_TYPE_COUNT; ++*type)
        if (ik.type_name(*type) && strcasecmp(ik.type_name(*type), name) == 0 &&
            takes_shape(*type, weights))
            return OK;
    return FAIL(UNAVAILABLE, "ik_llama.cpp has no %s for %zu x %zu", name, weights->rows,
                weights->cols);
}

static void quantize_channels(const void *type, const matrix_t *weights, size_t first, size_t count,
                              uint8_t *bytes) {
    const int64_t k = (int64_t)weights->cols;
    ik.quantize_chunk(*(const enum ggml_type *)type, weights->values, bytes, (int64_t)first * k,
                      (int64_t)count, k, NULL, NULL);
}

status_t open_ik_llama(const char *type_name, const matrix_t *weights, implementation_t *out) {
    enum ggml_type type;
    TRY(load_library());
    TRY(find_type(type_name, weights, &type));
    ik_peer_t *peer;
    TRY(ALLOCATE(peer, 1));
    *peer = (ik_peer_t){.type = type, .n = (int64_t)weights->rows, .k = (int64_t)weights->cols};
    *out = (implementation_t){.version = {IK_LLAMA_VERSION},
                              .is_float = ik.blck_size(type) == 1,
                              .is_bf16 = type == GGML_TYPE_BF16 || type == GGML_TYPE_BF16_R16,
                              .weight_bytes = ik.row_size(type, peer->k) * weights->rows,
                              .state = peer,
                              .prepare = prepare,
                              .call = call_ik,
                              .close = close_ik};
    name_append(&out->name, "ik_llama.cpp %s", ik.type_name(type));
    AUTO_FREE uint8_t *quantized = NULL;
    TRY(quantize_for_peer((peer_quantizer_t){quantize_channels, &type, MAX_INTERLEAVED_ROWS},
                          weights, out->weight_bytes, &quantized));
    return weight_copies_create(quantized, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &peer->copies);
}
