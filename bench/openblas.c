/* OpenBLAS in f32. */
#include <cblas.h>
#include <string.h>

#include "bench/implementation.h"
#include "runtime/cpu.h"

typedef struct {
    int n, k;
    weight_copies_t copies;
    matmul_args_t args;
} openblas_t;

static status_t prepare(implementation_t *implementation, const matmul_args_t *args) {
    ((openblas_t *)implementation->state)->args = *args;
    openblas_set_num_threads((int)args->threads);
    return OK;
}

static void call_openblas(implementation_t *implementation) {
    openblas_t *peer = implementation->state;
    const matmul_args_t *args = &peer->args;
    const float *weights = weight_copies_next(&peer->copies, args->is_cold);
    if (args->m == 1)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, peer->n, peer->k, 1, weights, peer->k, args->x, 1,
                    0, args->y, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)args->m, peer->n, peer->k, 1,
                    args->x, peer->k, weights, peer->k, 0, args->y, peer->n);
}

static void close_openblas(implementation_t *implementation) {
    weight_copies_free(&((openblas_t *)implementation->state)->copies);
    free(implementation->state);
}

status_t open_openblas(const matrix_t *weights, implementation_t *out) {
    openblas_t *peer;
    TRY(ALLOCATE(peer, 1));
    *peer = (openblas_t){.n = (int)weights->rows, .k = (int)weights->cols};
    *out = (implementation_t){.is_float = true,
                              .weight_bytes = weights->rows * weights->cols * sizeof(float),
                              .state = peer,
                              .prepare = prepare,
                              .call = call_openblas,
                              .close = close_openblas};
    name_append(&out->name, "OpenBLAS f32 (%s)", openblas_get_corename());
    const char *version = openblas_get_config() + strlen("OpenBLAS ");
    name_append(&out->version, "%.*s", (int)strcspn(version, " "), version);
    return weight_copies_create(weights->values, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &peer->copies);
}
