/* Loads the OpenBLAS and LAPACKE that configure found, and limits how many OpenBLAS buffers are in
 * use. */
#include "weights/quantize/blas.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include "base/memory_limit.h"
#include "base/shared_library.h"
#include "config.h"
#include "runtime/cpu.h"

/* OpenBLAS's buffers have up to 128 MiB on x86-64 and AArch64, and it never unmaps one. Its table
 * of them has at least 50 places. */
enum { BUFFER_BYTES = 144 << 20, MAX_BUFFERS = 48 };

static blas_functions_t functions;
static struct {
    void *(*acquire)(int position);
    void (*release)(void *buffer);
} allocator;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded, has_buffers;
static sem_t free_buffers;

#define FUNCTION_ROW(name) {#name, offsetof(blas_functions_t, name)},

const library_function_t fortran_function_list[] = {
    {"dgemm_", offsetof(fortran_functions_t, dgemm_)},
    {"dtrsm_", offsetof(fortran_functions_t, dtrsm_)},
    {"dpotrf_", offsetof(fortran_functions_t, dpotrf_)},
    {0}};

/* OpenBLAS comes first and is global, so that LAPACKE calls it and not some other LAPACK. */
static status_t load_libraries(void) {
    static const library_function_t blas_list[] = {EACH_BLAS_FUNCTION(FUNCTION_ROW){0}};
    static const library_function_t lapack_list[] = {EACH_LAPACK_FUNCTION(FUNCTION_ROW){0}};
    static const library_function_t allocator_list[] = {
        {"blas_memory_alloc", offsetof(__typeof__(allocator), acquire)},
        {"blas_memory_free", offsetof(__typeof__(allocator), release)},
        {0}};
    static const shared_library_t openblas = {OPENBLAS_SONAME, OPENBLAS_LIBDIR, "libopenblas0",
                                              .is_global = true};
    static const shared_library_t lapacke = {LAPACKE_SONAME, LAPACKE_LIBDIR, "liblapacke",
                                             .is_global = false};
    void *handle;
    TRY(shared_library_load(&openblas, blas_list, &functions, &handle));
    TRY(shared_library_load(&openblas, fortran_function_list, &functions.fortran, &handle));
    TRY(shared_library_load(&openblas, allocator_list, &allocator, &handle));
    return shared_library_load(&lapacke, lapack_list, &functions, &handle);
}

status_t blas_load(const blas_functions_t **out) {
    pthread_mutex_lock(&lock);
    const status_t status = is_loaded ? OK : load_libraries();
    is_loaded = status == OK;
    pthread_mutex_unlock(&lock);
    *out = &functions;
    return status;
}

/* One is enough. More are for speed, so they are taken only while they leave most of the address
 * space. */
static status_t reserve_buffers(void) {
    if (!can_allocate(BUFFER_BYTES))
        return FAIL(SYSTEM_ERROR, "out of memory for the %d MiB that OpenBLAS needs",
                    BUFFER_BYTES >> 20);
    void *buffers[MAX_BUFFERS];
    const size_t max_count = min_size(opscope_cpu_count(), MAX_BUFFERS);
    size_t count = 0;
    do
        buffers[count++] = allocator.acquire(0);
    while (count < max_count && can_allocate(8 * (count + 1) * BUFFER_BYTES));
    for (size_t i = 0; i < count; i++)
        allocator.release(buffers[i]);
    sem_init(&free_buffers, 0, (unsigned)count);
    return OK;
}

status_t blas_prepare(void) {
    const blas_functions_t *blas;
    TRY(blas_load(&blas));
    blas->openblas_set_num_threads(1); /* for the benchmark, which links it and has it use more */
    pthread_mutex_lock(&lock);
    const status_t status = has_buffers ? OK : reserve_buffers();
    has_buffers = status == OK;
    pthread_mutex_unlock(&lock);
    return status;
}

const blas_functions_t *blas_acquire(void) {
    TEMP_FAILURE_RETRY(sem_wait(&free_buffers));
    return &functions;
}

void blas_release(const blas_functions_t *const *acquired) {
    (void)acquired;
    sem_post(&free_buffers);
}
