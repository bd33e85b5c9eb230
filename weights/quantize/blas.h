/* OpenBLAS and LAPACKE, made safe under a limit on memory. Left to itself OpenBLAS starts a thread
 * for each CPU as it is loaded, and retries for ever when one cannot have its 128 MiB buffer. So it
 * is loaded on first use with no threads of its own, and gets its buffers before it needs them.
 *
 *     TRY(blas_prepare());
 *     SCOPED(blas_release) const blas_functions *blas = blas_acquire();
 *     blas->cblas_sgemm(...); */
#ifndef WEIGHTS_QUANTIZE_BLAS_H
#define WEIGHTS_QUANTIZE_BLAS_H

#include <cblas.h>
#include <lapacke.h>

#include "base/memory.h"
#include "runtime/functions.h"

/* clang-format off */
#define EACH_BLAS_FUNCTION(DO) DO(cblas_sgemm) DO(openblas_set_num_threads)
#define EACH_LAPACK_FUNCTION(DO) \
    DO(LAPACKE_sgeqrf) DO(LAPACKE_sorgqr) DO(LAPACKE_sgesdd) DO(LAPACKE_dsterf)
/* clang-format on */

/* Fortran passes each string's length after the other arguments. */
typedef struct {
    void (*dgemm_)(const char *transpose_a, const char *transpose_b, const int *m, const int *n,
                   const int *k, const double *alpha, const double *a, const int *lda,
                   const double *b, const int *ldb, const double *beta, double *c, const int *ldc,
                   size_t, size_t);
    void (*dtrsm_)(const char *side, const char *triangle, const char *transpose,
                   const char *diagonal, const int *m, const int *n, const double *alpha,
                   const double *a, const int *lda, double *b, const int *ldb, size_t, size_t,
                   size_t, size_t);
    void (*dpotrf_)(const char *triangle, const int *n, double *a, const int *lda, int *info,
                    size_t);
} fortran_functions_t;

extern const library_function_t fortran_function_list[];

typedef struct {
    fortran_functions_t fortran;
#define DECLARE_BLAS_FUNCTION(name) __typeof__(name) *(name);
    EACH_BLAS_FUNCTION(DECLARE_BLAS_FUNCTION)
    EACH_LAPACK_FUNCTION(DECLARE_BLAS_FUNCTION)
} blas_functions_t;

/* Enough for functions that multiply no matrices, and so take no buffer. */
status_t blas_load(const blas_functions_t **out);

/* Loads, and reserves the buffers. No other thread may be allocating much meanwhile. */
status_t blas_prepare(void);

/* After blas_prepare(), waits for a buffer. A thread may hold only one, and so must release it
 * before it starts a parallel loop. */
const blas_functions_t *blas_acquire(void);
void blas_release(const blas_functions_t *const *acquired);

#endif
