/* One side of the benchmark: something that can be timed on a matrix. */
#ifndef BENCH_SIDE_H
#define BENCH_SIDE_H

#include "probes/choice.h"
#include "tuner/search/tuning.h"

/* The call to get ready for. X is m x K and Y is m x N, both f32. */
typedef struct {
    size_t m, threads;
    const float *x;
    float *y;
    bool is_cold; /* rotate through copies of the weights that together overflow the cache */
} setting;

typedef struct side side;
struct side {
    short_name name;
    size_t weight_bytes;
    void *state;
    status (*prepare)(side *self, const setting *next);
    void (*call)(side *self);
    void (*collect)(side *self); /* puts the last result in Y, if call() does not; may be NULL */
    void (*close)(side *self);
};

typedef struct {
    const char *format, *activations; /* the second may be NULL */
    const char *weights_path;
    const size_t *batches;
    size_t batch_count, threads;
    effort effort;
} our_request;

/* Generates and tunes a bundle beside the weights, and calls it through libopscope. */
status open_ours(const our_request *request, side *out);

/* UNAVAILABLE if the benchmark was built without ggml. */
status open_ggml(const char *type_name, const matrix *weights, side *out);
status open_openblas(const matrix *weights, side *out);

/* The machine's limits. Each call reads, or computes, `weight_bytes` bytes or operations. */
status open_read_bandwidth(side *out);
status open_arithmetic_peak(bool integers, side *out);

#endif
