/* The number types that files hold. */
#ifndef WEIGHTS_FILES_ELEMENTS_H
#define WEIGHTS_FILES_ELEMENTS_H

#include "base/memory.h"

typedef enum {
    ELEMENT_UNSUPPORTED,
    ELEMENT_FLOAT, /* of 2, 4 or 8 bytes, or this machine's long double */
    ELEMENT_BFLOAT,
    ELEMENT_SIGNED,
    ELEMENT_UNSIGNED
} element_kind_t;

typedef struct {
    element_kind_t kind;
    size_t size;
    bool big_endian;
} element_type_t;

static inline bool element_is_float(element_type_t type) {
    return type.kind == ELEMENT_FLOAT || type.kind == ELEMENT_BFLOAT;
}

/* Knows f16, bf16, f32, f64, i8 to i64, u8 to u64 and bool, in either case; also NumPy's names. */
element_type_t element_type_named(const char *name);

/* Converts `count` adjacent elements, at any alignment, and stores them `stride` floats apart. */
void elements_to_floats(element_type_t type, const uint8_t *bytes, size_t count, float *values,
                        size_t stride);

#endif
