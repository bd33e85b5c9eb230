/* Cuts each operation into tiles for our own threads, and calls Fortran's interface on each, since
 * every library has that one. It is column-major, so it sees each matrix transposed. */
#include "weights/quantize/linear_algebra.h"

#include <dlfcn.h>

#include "base/parallel.h"
#include "weights/quantize/blas.h"

enum { GRAM_TILE = 96, CHOLESKY_TILE = 192 };

static fortran_functions_t borrowed;

status_t linear_algebra_borrow(const char *library) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (!handle)
        return FAIL(UNAVAILABLE, "%s is not loaded", library);
    fortran_functions_t found;
    const char *missing = opscope_find_functions(handle, fortran_function_list, &found);
    if (missing)
        return FAIL(UNAVAILABLE, "calibration needs LAPACK's %s, which %s lacks", missing, library);
    borrowed = found;
    return OK;
}

status_t linear_algebra_prepare(void) {
    return borrowed.dgemm_ ? OK : blas_prepare();
}

static const fortran_functions_t *acquire(void) {
    return borrowed.dgemm_ ? &borrowed : &blas_acquire()->fortran;
}

static void release(const fortran_functions_t *const *acquired) {
    if (*acquired != &borrowed)
        blas_release(NULL);
}

#define INT(size) (&(const int){(int)(size)})
static const double one = 1;

void add_product_with_transpose(f64_matrix_t a, f64_matrix_t b, f64_matrix_t out) {
    SCOPED(release) const fortran_functions_t *fortran = acquire();
    fortran->dgemm_("T", "N", INT(out.cols), INT(out.rows), INT(a.cols), &one, b.values,
                    INT(b.stride), a.values, INT(a.stride), &one, out.values, INT(out.stride), 1,
                    1);
}

typedef struct {
    f64_matrix_t a, out;
    double factor;
} gram_t;

static status_t add_gram_rows(void *context, size_t first, size_t last) {
    const gram_t *gram = context;
    const f64_matrix_t out =
        submatrix(gram->out, first, first, last - first, gram->out.cols - first);
    const double *columns = gram->a.values + first;
    SCOPED(release) const fortran_functions_t *fortran = acquire();
    fortran->dgemm_("N", "T", INT(out.cols), INT(out.rows), INT(gram->a.rows), &gram->factor,
                    columns, INT(gram->a.stride), columns, INT(gram->a.stride), &one, out.values,
                    INT(out.stride), 1, 1);
    return OK;
}

status_t add_gram_matrix(f64_matrix_t a, double factor, f64_matrix_t out) {
    return parallel_ranges(out.rows, GRAM_TILE, add_gram_rows, &(gram_t){a, out, factor});
}

static status_t factor_tile(f64_matrix_t tile) {
    int failed_minor;
    SCOPED(release) const fortran_functions_t *fortran = acquire();
    fortran->dpotrf_("L", INT(tile.rows), tile.values, INT(tile.stride), &failed_minor, 1);
    return failed_minor ? FAIL(SYSTEM_ERROR, "LAPACK failed to factor a matrix (%d)", failed_minor)
                        : OK;
}

/* `context` is a band of rows that starts with its factored tile. */
static status_t solve_columns(void *context, size_t first, size_t last) {
    const f64_matrix_t *band = context;
    SCOPED(release) const fortran_functions_t *fortran = acquire();
    fortran->dtrsm_("R", "L", "T", "N", INT(last - first), INT(band->rows), &one, band->values,
                    INT(band->stride), band->values + band->rows + first, INT(band->stride), 1, 1,
                    1, 1);
    return OK;
}

status_t cholesky_factor(f64_matrix_t matrix) {
    while (matrix.rows) {
        const size_t size = min_size(CHOLESKY_TILE, matrix.rows), rest = matrix.rows - size;
        f64_matrix_t band = submatrix(matrix, 0, 0, size, matrix.cols);
        TRY(factor_tile(submatrix(matrix, 0, 0, size, size)));
        if (!rest)
            break;
        TRY(parallel_ranges(rest, CHOLESKY_TILE, solve_columns, &band));
        matrix = submatrix(matrix, size, size, rest, rest);
        TRY(add_gram_matrix(submatrix(band, 0, size, size, rest), -1, matrix));
    }
    return OK;
}
