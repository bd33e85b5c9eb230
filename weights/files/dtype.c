/* Converts stored numbers to f32. */
#include "weights/files/dtype.h"

#include <strings.h>

#include "weights/formats/half.h"

dtype_t dtype_from_name(const char *name) {
    static const struct {
        const char *name, *numpy_name;
        dtype_kind_t kind;
        size_t size;
    } known[] = {{"f16", "float16", DTYPE_FLOAT, 2},   {"f32", "float32", DTYPE_FLOAT, 4},
                 {"f64", "float64", DTYPE_FLOAT, 8},   {"bf16", "bfloat16", DTYPE_BFLOAT, 2},
                 {"i8", "int8", DTYPE_SIGNED, 1},      {"i16", "int16", DTYPE_SIGNED, 2},
                 {"i32", "int32", DTYPE_SIGNED, 4},    {"i64", "int64", DTYPE_SIGNED, 8},
                 {"u8", "uint8", DTYPE_UNSIGNED, 1},   {"u16", "uint16", DTYPE_UNSIGNED, 2},
                 {"u32", "uint32", DTYPE_UNSIGNED, 4}, {"u64", "uint64", DTYPE_UNSIGNED, 8},
                 {"bool", "bool_", DTYPE_UNSIGNED, 1}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcasecmp(name, known[i].name) == 0 || strcasecmp(name, known[i].numpy_name) == 0)
            return (dtype_t){known[i].kind, known[i].size, false};
    return (dtype_t){0};
}

typedef union {
    uint8_t bytes[sizeof(long double)];
    uint16_t half;
    uint64_t word;
    float f32;
    double f64;
    long double longest;
} element_t;

static inline float element_value(dtype_kind_t kind, size_t size, const element_t *stored) {
    const size_t unused_bits = 64 - 8 * size;
    if (kind == DTYPE_SIGNED)
        return (float)((int64_t)(stored->word << unused_bits) >> unused_bits);
    if (kind == DTYPE_UNSIGNED)
        return (float)stored->word;
    if (size == 2)
        return kind == DTYPE_BFLOAT ? bf16_to_float(stored->half) : f16_to_float(stored->half);
    if (size == 4)
        return stored->f32;
    return size == 8 ? (float)stored->f64 : (float)stored->longest;
}

static inline void convert(dtype_t type, size_t size, const uint8_t *bytes, size_t count,
                           float *values, size_t stride) {
    for (size_t i = 0; i < count; i++, bytes += size) {
        element_t stored = {.word = 0};
        memcpy(stored.bytes, bytes, size);
        for (size_t j = 0; type.big_endian && j < size; j++)
            stored.bytes[j] = bytes[size - 1 - j];
        values[i * stride] = element_value(type.kind, size, &stored);
    }
}

void elements_to_floats(dtype_t type, const uint8_t *bytes, size_t count, float *values,
                        size_t stride) {
    /* The common sizes are spelled out so that their copies compile to plain loads. */
    if (type.size == 2)
        convert(type, 2, bytes, count, values, stride);
    else if (type.size == 4)
        convert(type, 4, bytes, count, values, stride);
    else
        convert(type, type.size, bytes, count, values, stride);
}
