/* OpenBLAS in f32. */
#include <cblas.h>
#include <string.h>

#include "bench/implementation.h"
#include "runtime/cpu.h"

typedef struct {
    int rows, cols;
    weight_copies_t copies;
    matmul_args_t current;
} openblas_t;

static status_t prepare(implementation_t *self, const matmul_args_t *next) {
    ((openblas_t *)self->state)->current = *next;
    openblas_set_num_threads((int)next->threads);
    return OK;
}

static void call_openblas(implementation_t *self) {
    openblas_t *state = self->state;
    const matmul_args_t *now = &state->current;
    const float *weights = weight_copies_next(&state->copies, now->is_cold);
    if (now->m == 1)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, state->rows, state->cols, 1, weights, state->cols,
                    now->x, 1, 0, now->y, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)now->m, state->rows, state->cols,
                    1, now->x, state->cols, weights, state->cols, 0, now->y, state->rows);
}

static void close_openblas(implementation_t *self) {
    weight_copies_free(&((openblas_t *)self->state)->copies);
    free(self->state);
}

status_t open_openblas(const matrix_t *weights, implementation_t *out) {
    openblas_t *state;
    TRY(ALLOCATE(state, 1));
    *state = (openblas_t){.rows = (int)weights->rows, .cols = (int)weights->cols};
    *out = (implementation_t){.is_float = true,
                              .weight_bytes = weights->rows * weights->cols * sizeof(float),
                              .state = state,
                              .prepare = prepare,
                              .call = call_openblas,
                              .close = close_openblas};
    name_append(&out->name, "OpenBLAS f32 (%s)", openblas_get_corename());
    const char *version = openblas_get_config() + strlen("OpenBLAS ");
    name_append(&out->version, "%.*s", (int)strcspn(version, " "), version);
    return weight_copies_create(weights->values, out->weight_bytes, opscope_cpu_cache_bytes(),
                                &state->copies);
}
