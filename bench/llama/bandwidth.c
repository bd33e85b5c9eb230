/* opscope-bandwidth THREADS: prints the bytes a second of the fastest read of uncached memory. */
#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "tuner/timing/roofline.h"

enum { PIECES_PER_THREAD = 8, READS = 20, MAX_THREADS = 1024 };

static status_t measure(size_t threads, double *rate) {
    static const double seconds_to_choose = 2;
    SCOPED(cold_memory_free) cold_memory_t memory = {0};
    TRY(cold_memory_create(PIECES_PER_THREAD * threads, true, &memory));
    opscope_pool *pool;
    TRY(status_from_runtime(opscope_pool_create((uint32_t)threads, &pool)));
    cold_memory_choose_pattern(&memory, pool, seconds_to_choose);
    for (int i = 0; i < READS; i++) {
        const double start = clock_seconds();
        cold_memory_read(&memory, pool);
        *rate = fmax(*rate, (double)memory.size / (clock_seconds() - start));
    }
    opscope_pool_destroy(pool);
    return OK;
}

int main(int argc, char **argv) {
    char *end = NULL;
    const size_t threads = argc == 2 ? strtoul(argv[1], &end, 10) : 0;
    if (!threads || threads > MAX_THREADS || *end) {
        fprintf(stderr, "usage: opscope-bandwidth THREADS, from 1 to %d\n", MAX_THREADS);
        return 2;
    }
    double rate = 0;
    if (measure(threads, &rate) != OK) {
        fprintf(stderr, "opscope-bandwidth: %s\n", failure_message());
        return 1;
    }
    printf("%.0f\n", rate);
    return 0;
}
