/* Limits on what a model's files may hold. Each is well above real models, and is there so that a
 * few bytes cannot ask for hours of work or for all of the memory. docs/reference/limits.md lists
 * them. */
#ifndef WEIGHTS_LIMITS_H
#define WEIGHTS_LIMITS_H

#include "base/memory.h"

enum {
    MAX_DIMENSION = 1 << 26, /* keeps every index within 32 bits, and sizes in bits within 64 */
    MAX_TENSOR_RANK = 32,
    MAX_TENSORS = 1 << 20, /* and layers, of which a few bytes of a stack make one */
    MAX_TENSOR_NAME_LENGTH = 1024,

    MAX_HEADER_BYTES = 100000000, /* safetensors' own limit; for all that describes tensors */
    MAX_NPY_HEADER_BYTES = 1 << 20,
    MAX_NESTING_DEPTH = 64,    /* of JSON, GGUF's arrays, protobuf's messages and pickles */
    MAX_JSON_VALUES = 1 << 22, /* jansson takes up to 250 bytes for each */
    MAX_PROTOBUF_VALUES = 1 << 22,
    MAX_PICKLE_OPCODES = 1 << 22, /* a tensor takes about 30 */
    MAX_PICKLE_ITEMS = 1 << 22,   /* counting a shared container's each time that it is met */

    /* Deflate cannot pass 1032 to 1, and an array of zeros comes close. */
    MAX_EXPANSION_RATIO = 1100,
    EXPANSION_ALWAYS_ALLOWED = 32 << 20,
    /* A config's lists of modules and of schemes are searched for each layer. */
    MAX_LIST_ENTRIES_TIMES_TENSORS = 1 << 28
};

/* The two thin factors of an adapter can stand for any number of weights. */
#define MAX_WEIGHTS ((size_t)1 << 35)
#define MAX_EXPANDED_BYTES ((size_t)1 << 36)

static inline status_t require_shape_within_limits(size_t rows, size_t cols) {
    if (rows > MAX_DIMENSION || cols > MAX_DIMENSION)
        return FAIL(BAD_INPUT, "%zu x %zu is past the limit of %d a side", rows, cols,
                    MAX_DIMENSION);
    if (rows * cols > MAX_WEIGHTS)
        return FAIL(BAD_INPUT, "%zu x %zu is past the limit of %zu values in a matrix", rows, cols,
                    MAX_WEIGHTS);
    return OK;
}

#endif
