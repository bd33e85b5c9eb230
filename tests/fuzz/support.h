/* What the targets share, but for the simulator's, which stands alone. */
#ifndef TESTS_FUZZ_SUPPORT_H
#define TESTS_FUZZ_SUPPORT_H

#include "base/files.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    const uint8_t *bytes;
    size_t size;
} input_t;

/* 0 if there is none left. */
unsigned take_byte(input_t *from);

/* Takes all up to and with `separator`, or else to the end, and gives what came before it. */
input_t take_until(input_t *from, const char *separator);

/* Appends `size` bytes: `pattern` over and over, or zeros if it is empty. */
void append_repeated(buffer_t *out, input_t pattern, size_t size);

void put_file(const char *name, const void *bytes, size_t size);

/* Whether a parser took its input. Otherwise it must have called that bad, and said why. */
bool accepts(status_t outcome);

#endif
