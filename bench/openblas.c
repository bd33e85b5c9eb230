/* OpenBLAS in f32. */
#include <cblas.h>
#include <string.h>

#include "bench/side.h"
#include "runtime/cpu.h"

typedef struct {
    int rows, cols;
    weight_copies copies;
    setting current;
} openblas;

static status prepare(side *self, const setting *next) {
    ((openblas *)self->state)->current = *next;
    openblas_set_num_threads((int)next->threads);
    return OK;
}

static void call_openblas(side *self) {
    openblas *state = self->state;
    const setting *now = &state->current;
    const float *weights = weight_copies_take(&state->copies, now->is_cold);
    if (now->m == 1)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, state->rows, state->cols, 1, weights, state->cols,
                    now->x, 1, 0, now->y, 1);
    else
        cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)now->m, state->rows, state->cols,
                    1, now->x, state->cols, weights, state->cols, 0, now->y, state->rows);
}

static void close_openblas(side *self) {
    weight_copies_free(&((openblas *)self->state)->copies);
    free(self->state);
}

status open_openblas(const matrix *weights, side *out) {
    openblas *state;
    TRY(ALLOCATE(state, 1));
    *state = (openblas){.rows = (int)weights->rows, .cols = (int)weights->cols};
    *out = (side){.is_float = true,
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
