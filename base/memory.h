/* Checked allocation, release at the end of a scope, and arithmetic on sizes. */
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdbool.h>
#include <stdlib.h>

#include "base/status.h"

/* Calls release(&variable) when the variable goes out of scope, on every path. */
#define SCOPED(release) __attribute__((cleanup(release)))
#define AUTO_FREE SCOPED(free_pointer)

/* Allocates `count` zeroed elements. Never NULL on success, even for a count of 0. */
#define ALLOCATE(pointer, count) \
    (((pointer) = allocate((count), sizeof *(pointer))) ? OK : SYSTEM_ERROR)

/* Makes room for element number `count`, and zeroes it. The array must only ever have been
 * allocated by GROW. */
#define GROW(pointer, count) grow((void *)&(pointer), (count), sizeof *(pointer))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

void *allocate(size_t count, size_t element_size);
status_t grow(void *pointer_to_array, size_t count, size_t element_size);
void free_pointer(void *pointer_to_pointer);

size_t page_size(void);

/* Reserves whole pages for `size` bytes, with a guard page on each side. All of them fault until
 * the caller maps over those from `*start`, or unprotects them. */
status_t pages_reserve(size_t size, char **start);
void pages_release(void *start, size_t size);

static inline size_t min_size(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t divide_up(size_t count, size_t unit) {
    return count / unit + (count % unit != 0);
}

static inline size_t round_up(size_t count, size_t unit) {
    return divide_up(count, unit) * unit;
}

/* SIZE_MAX on overflow, which no file or allocation can then match. */
static inline size_t saturating_product(size_t a, size_t b) {
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

/* Zero counts as a multiple of everything. */
static inline size_t greatest_common_divisor(size_t a, size_t b) {
    while (b) {
        const size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
