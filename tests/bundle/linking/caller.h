/* What the C callers share. They read X from x.f32, and write each Y in turn to y.f32. */
#ifndef TESTS_BUNDLE_LINKING_CALLER_H
#define TESTS_BUNDLE_LINKING_CALLER_H

#include <opscope.h>
#include <stdio.h>
#include <stdlib.h>

/* Enough work to be shared among threads. */
enum { M = 16, N = 256, K = 512 }; // NOLINT(performance-enum-size): C has no other size

static inline void require(int is_true, const char *complaint) {
    if (is_true)
        return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static inline void check(opscope_status status) {
    require(status == OPSCOPE_OK, opscope_last_error());
}

static inline void read_x(float *x, size_t size) {
    FILE *file = fopen("x.f32", "rb");
    require(file && fread(x, size, 1, file) == 1 && fclose(file) == 0, "cannot read x.f32");
}

static inline void write_y(const float *y, size_t size) {
    FILE *file = fopen("y.f32", "wb");
    require(file && fwrite(y, size, 1, file) == 1 && fclose(file) == 0, "cannot write y.f32");
}

#endif
