/* The number types that files hold. */
#ifndef WEIGHTS_FILES_DTYPE_H
#define WEIGHTS_FILES_DTYPE_H

#include "base/memory.h"

typedef enum {
    DTYPE_UNSUPPORTED,
    DTYPE_FLOAT, /* of 2, 4 or 8 bytes, or this machine's long double */
    DTYPE_BFLOAT,
    DTYPE_SIGNED,
    DTYPE_UNSIGNED
} dtype_kind_t;

typedef struct {
    dtype_kind_t kind;
    size_t size;
    bool big_endian;
} dtype_t;

static inline bool dtype_is_float(dtype_t type) {
    return type.kind == DTYPE_FLOAT || type.kind == DTYPE_BFLOAT;
}

/* Knows f16, bf16, f32, f64, i8 to i64, u8 to u64 and bool, in either case; also NumPy's names. */
dtype_t dtype_from_name(const char *name);

/* Converts `count` adjacent elements, at any alignment, and stores them `stride` floats apart. */
void elements_to_floats(dtype_t type, const uint8_t *bytes, size_t count, float *values,
                        size_t stride);

#endif
