/* Stands in for ggml.c when make bench is given no GGML_DIR. */
#include "bench/side.h"

status open_ggml(const char *type_name, const matrix *weights, const device *gpu, side *out) {
    (void)type_name, (void)weights, (void)gpu, (void)out;
    return FAIL(UNAVAILABLE, "ggml is left out: run make bench GGML_DIR=<where it is installed>");
}
