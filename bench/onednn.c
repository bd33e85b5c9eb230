/* oneDNN's matmul at its best: weights are prepacked, and X is converted to their type before the
 * timing. For int8, each token's scale is also applied outside the timing. */
#include <math.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <string.h>

#include "bench/implementation.h"
#include "runtime/cpu.h"
#include "weights/formats/half.h"

#if DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP
#error "the benchmark sets oneDNN's threads through OpenMP, so it needs such a build"
#endif
void omp_set_num_threads(int count);

enum { X, WEIGHTS, Y, WEIGHT_SCALES, ARGUMENT_COUNT };

/* Values in oneDNN's type. For int8, each token or output channel has a scale. */
typedef struct {
    void *values;
    float *scales;
} operand_t;

/* What depends on M and the threads, as the weights' layout may. */
typedef struct {
    matmul_args_t args;
    operand_t x;
    dnnl_primitive_attr_t attributes;
    dnnl_memory_desc_t layouts[ARGUMENT_COUNT];
    dnnl_primitive_desc_t description;
    dnnl_primitive_t matmul;
    dnnl_exec_arg_t arguments[ARGUMENT_COUNT];
    weight_copies_t copies;
} prepared_call_t;

typedef struct {
    size_t n, k;
    dnnl_data_type_t type;
    operand_t weights;
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    prepared_call_t call;
} onednn_t;

static status_t check(dnnl_status_t outcome) {
    return outcome == dnnl_success
               ? OK
               : FAIL(outcome == dnnl_unimplemented ? UNAVAILABLE : SYSTEM_ERROR, "oneDNN: %s",
                      dnnl_status2str(outcome));
}

static void operand_free(operand_t *converted) {
    free(converted->values);
    free(converted->scales);
}

static status_t convert(const matrix_t *from, dnnl_data_type_t type, operand_t *out) {
    out->values = allocate(from->rows * from->cols, dnnl_data_type_size(type));
    TRY(out->values ? ALLOCATE(out->scales, from->rows) : SYSTEM_ERROR);
    for (size_t row = 0, at = 0; row < from->rows; row++) {
        const float *values = matrix_row(from, row);
        const float scale = type == dnnl_s8 ? value_absmax(values, from->cols) / 127 : 1;
        out->scales[row] = scale;
        for (size_t col = 0; col < from->cols; col++, at++) {
            if (type == dnnl_s8)
                ((int8_t *)out->values)[at] = (int8_t)(scale > 0 ? rintf(values[col] / scale) : 0);
            else if (type == dnnl_bf16)
                ((uint16_t *)out->values)[at] = bf16_from_float(values[col]);
            else
                ((float *)out->values)[at] = values[col];
        }
    }
    return OK;
}

static void prepared_call_free(prepared_call_t *call) {
    for (int i = 0; i < ARGUMENT_COUNT; i++) {
        dnnl_memory_destroy(call->arguments[i].memory);
        dnnl_memory_desc_destroy(call->layouts[i]);
    }
    dnnl_primitive_destroy(call->matmul);
    dnnl_primitive_desc_destroy(call->description);
    dnnl_primitive_attr_destroy(call->attributes);
    weight_copies_free(&call->copies);
    operand_free(&call->x);
    *call = (prepared_call_t){0};
}

static status_t describe(size_t rows, size_t cols, dnnl_data_type_t type, dnnl_format_tag_t order,
                         dnnl_memory_desc_t *out) {
    const dnnl_dims_t dimensions = {(dnnl_dim_t)rows, (dnnl_dim_t)cols};
    return check(dnnl_memory_desc_create_with_tag(out, 2, dimensions, type, order));
}

static status_t describe_matmul(onednn_t *peer, size_t m) {
    prepared_call_t *call = &peer->call;
    dnnl_memory_desc_t *layouts = call->layouts;
    TRY(describe(m, peer->k, peer->type, dnnl_ab, &layouts[X]));
    TRY(describe(peer->k, peer->n, peer->type, dnnl_format_tag_any, &layouts[WEIGHTS]));
    TRY(describe(m, peer->n, dnnl_f32, dnnl_ab, &layouts[Y]));
    TRY(describe(1, peer->n, dnnl_f32, dnnl_ab, &layouts[WEIGHT_SCALES]));
    TRY(check(dnnl_primitive_attr_create(&call->attributes)));
    if (peer->type == dnnl_s8)
        TRY(check(dnnl_primitive_attr_set_scales_mask(call->attributes, DNNL_ARG_WEIGHTS, 1 << 1)));
    TRY(check(dnnl_matmul_primitive_desc_create(&call->description, peer->engine, layouts[X],
                                                layouts[WEIGHTS], NULL, layouts[Y],
                                                call->attributes)));
    const char *kernel;
    TRY(check(dnnl_primitive_desc_query(call->description, dnnl_query_impl_info_str, 0,
                                        (void *)&kernel)));
    return strncmp(kernel, "ref", 3) == 0 ? check(dnnl_unimplemented) : OK;
}

/* A reorder from the plain weights into the matmul's layout. */
typedef struct {
    dnnl_memory_desc_t layout;
    dnnl_memory_t plain;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
} reorder_t;

static void reorder_free(reorder_t *step) {
    dnnl_primitive_destroy(step->primitive);
    dnnl_primitive_desc_destroy(step->description);
    dnnl_memory_destroy(step->plain);
    dnnl_memory_desc_destroy(step->layout);
}

static status_t pack_weights(onednn_t *peer) {
    prepared_call_t *call = &peer->call;
    dnnl_engine_t engine = peer->engine;
    const_dnnl_memory_desc_t layout =
        dnnl_primitive_desc_query_md(call->description, dnnl_query_weights_md, 0);
    dnnl_memory_t *packed = &call->arguments[WEIGHTS].memory;
    SCOPED(reorder_free) reorder_t step = {0};
    TRY(describe(peer->k, peer->n, peer->type, dnnl_ba, &step.layout));
    TRY(check(dnnl_memory_create(&step.plain, step.layout, engine, peer->weights.values)));
    TRY(check(dnnl_memory_create(packed, layout, engine, DNNL_MEMORY_ALLOCATE)));
    TRY(check(dnnl_reorder_primitive_desc_create(&step.description, step.layout, engine, layout,
                                                 engine, NULL)));
    TRY(check(dnnl_primitive_create(&step.primitive, step.description)));
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, step.plain}, {DNNL_ARG_TO, *packed}};
    TRY(check(dnnl_primitive_execute(step.primitive, peer->stream, 2, arguments)));
    TRY(check(dnnl_stream_wait(peer->stream)));
    void *bytes;
    TRY(check(dnnl_memory_get_data_handle(*packed, &bytes)));
    return weight_copies_create(bytes, dnnl_memory_desc_get_size(layout), opscope_cpu_cache_bytes(),
                                &call->copies);
}

static status_t prepare(implementation_t *implementation, const matmul_args_t *args) {
    static const int roles[ARGUMENT_COUNT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST,
                                              DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS};
    onednn_t *peer = implementation->state;
    prepared_call_t *call = &peer->call;
    prepared_call_free(call);
    call->args = *args;
    omp_set_num_threads((int)args->threads);
    TRY(convert(&(matrix_t){args->m, peer->k, args->x, NULL}, peer->type, &call->x));
    TRY(describe_matmul(peer, args->m));
    TRY(check(dnnl_primitive_create(&call->matmul, call->description)));
    void *const data[ARGUMENT_COUNT] = {call->x.values, NULL, args->y, peer->weights.scales};
    for (int i = 0; i < ARGUMENT_COUNT; i++) {
        call->arguments[i].arg = roles[i];
        if (i != WEIGHTS)
            TRY(check(dnnl_memory_create(&call->arguments[i].memory, call->layouts[i], peer->engine,
                                         data[i])));
    }
    return pack_weights(peer);
}

static void call_onednn(implementation_t *implementation) {
    onednn_t *peer = implementation->state;
    prepared_call_t *call = &peer->call;
    dnnl_memory_set_data_handle(call->arguments[WEIGHTS].memory,
                                (void *)weight_copies_next(&call->copies, call->args.is_cold));
    const int count = peer->type == dnnl_s8 ? ARGUMENT_COUNT : WEIGHT_SCALES;
    dnnl_primitive_execute(call->matmul, peer->stream, count, call->arguments);
    dnnl_stream_wait(peer->stream);
}

static void scale_tokens(implementation_t *implementation) {
    const onednn_t *peer = implementation->state;
    const prepared_call_t *call = &peer->call;
    for (size_t i = 0; i < call->args.m * peer->n; i++)
        call->args.y[i] *= call->x.scales[i / peer->n];
}

static void close_onednn(implementation_t *implementation) {
    onednn_t *peer = implementation->state;
    prepared_call_free(&peer->call);
    dnnl_stream_destroy(peer->stream);
    dnnl_engine_destroy(peer->engine);
    operand_free(&peer->weights);
    free(peer);
}

/* Describing one call shows whether the type has a kernel here. */
static status_t start(onednn_t *peer, const matrix_t *weights) {
    TRY(check(dnnl_engine_create(&peer->engine, dnnl_cpu, 0)));
    TRY(check(dnnl_stream_create(&peer->stream, peer->engine, dnnl_stream_default_flags)));
    TRY(describe_matmul(peer, 1));
    return convert(weights, peer->type, &peer->weights);
}

status_t open_onednn(const char *type_name, const matrix_t *weights, implementation_t *out) {
    const dnnl_data_type_t type = strcmp(type_name, "s8") == 0     ? dnnl_s8
                                  : strcmp(type_name, "bf16") == 0 ? dnnl_bf16
                                                                   : dnnl_f32;
    onednn_t *peer;
    TRY(ALLOCATE(peer, 1));
    *peer = (onednn_t){.n = weights->rows, .k = weights->cols, .type = type};
    *out = (implementation_t){.is_float = type != dnnl_s8,
                              .is_bf16 = type == dnnl_bf16,
                              .weight_bytes = peer->n * peer->k * dnnl_data_type_size(type),
                              .state = peer,
                              .prepare = prepare,
                              .call = call_onednn,
                              .collect = scale_tokens,
                              .close = close_onednn};
    const dnnl_version_t *version = dnnl_version();
    name_append(&out->name, "oneDNN %s", type_name);
    name_append(&out->version, "%d.%d.%d", version->major, version->minor, version->patch);
    const status_t outcome = start(peer, weights);
    if (outcome != OK)
        implementation_free(out);
    return outcome == UNAVAILABLE
               ? FAIL(UNAVAILABLE, "oneDNN has no fast %s kernel for this CPU", type_name)
               : outcome;
}
